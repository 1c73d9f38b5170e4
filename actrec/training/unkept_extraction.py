"""Training with no room for descriptors: encoders are fitted on a sample, then each video is extracted and encoded."""

import logging
import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from actrec.cache.descriptors import DescriptorStore, Sample
from actrec.cache.fitted import is_whole
from actrec.cache.store import Cache, make_key, readable_size
from actrec.core.share import WHOLE, JobShare
from actrec.core.threads import single_threaded_pool
from actrec.datasets.base import Clip
from actrec.extraction.filling import expected_rows, extract_missing
from actrec.extraction.workers import Job, execute, frame_bar
from actrec.training.extraction import Extraction
from actrec.training.fitting import CachedBranch
from actrec.training.vectors import cached_vector, vector_paths
from actrec.video.file import VideoFile

log = logging.getLogger(__name__)

SAMPLED_VIDEOS = 300
SAMPLE_MARGIN = 4


def _plain(store: DescriptorStore, cache: Cache, thinning: int = 1) -> DescriptorStore:
    return DescriptorStore(cache, store.features, store.reader, store.precision, thinning)


@dataclass(frozen=True, kw_only=True)
class _EmptyStore(DescriptorStore):
    """Holds nothing. A sample is extracted when it is asked for."""

    extraction: UnkeptExtraction

    @property
    def sample_key(self) -> str:
        return make_key(self.key, SAMPLED_VIDEOS, SAMPLE_MARGIN)

    def sample(self, videos: Sequence[VideoFile], size: int, *, seed: int) -> Sample:
        return self.extraction.sample(self, videos, size, seed=seed)


class _Order(NamedTuple):
    """One vector for a worker to make. The encoder is pickled here, or torch would pass it through shared memory."""

    encoder: bytes
    store: DescriptorStore
    path: Path


def _encode_video(cache: Cache, video: VideoFile, orders: Sequence[_Order], on_frame: Callable[[], None]) -> None:
    with cache.temporary() as scratch, single_threaded_pool(1) as pool:
        for order in orders:
            (store := replace(order.store, cache=scratch)).complete(video, on_frame)
            pool.submit(cached_vector, cache, order.path, pickle.loads(order.encoder), store.chunks(video)).result()


class UnkeptExtraction(Extraction):
    """An extraction that stores only vectors.

    `encode` does the extracting. A worker keeps the descriptors of just the video that it is on.
    """

    keeps_descriptors = False
    _samples: Cache
    _first: CachedBranch

    @classmethod
    def in_place_of(cls, kept: Extraction) -> UnkeptExtraction:
        return cls(kept.checked_videos, kept.features, cache=kept.cache, precision=kept.precision, workers=kept.workers)

    def store(self, train: Sequence[Clip]) -> DescriptorStore:
        store = super().store(train)
        return _EmptyStore(store.cache, store.features, store.reader, store.precision, extraction=self)

    def sample(self, store: DescriptorStore, videos: Sequence[VideoFile], size: int, *, seed: int) -> Sample:
        """Drawn evenly from a few hundred of the `videos`. Splits mostly pick the same ones, and so share the work."""
        chosen = sorted(videos, key=lambda video: make_key(seed, video.digest))[:SAMPLED_VIDEOS]
        infos, versions = {video: self.checked_videos.infos[video] for video in chosen}, store.features.versions
        rows = sum(expected_rows(store, info, version) for info in infos.values() for version in versions)
        thinning = 1 << max((rows // (SAMPLE_MARGIN * size)).bit_length() - 1, 0)
        while True:
            thin = _plain(store, self._samples, thinning)
            self.checked_videos.skip(extract_missing(thin, infos, workers=self.workers))
            readable = [video for video in chosen if video not in self.checked_videos.skipped]
            if (rows := sum(map(thin.count, readable))) >= size or thinning == 1:
                descriptors, owners = thin.sample(readable, size, seed=seed)
                return Sample(descriptors, np.array([videos.index(video) for video in readable], int)[owners])
            thinning = max(rows * thinning // (2 * size), 1)  # there is far less motion than is typical

    def extract(self, share: JobShare = WHOLE, *, reserve: int = 0) -> None:
        self.checked_videos.check()

    @contextmanager
    def sampling(self) -> Iterator[None]:
        with self.cache.temporary() as self._samples:
            yield

    def encode(self, branches: Sequence[tuple[CachedBranch, Sequence[Clip]]], share: JobShare) -> None:
        """Each video is extracted once, for all the branches."""
        self._first = branches[0][0]
        infos = self.checked_videos.readable_infos(share.of(self.checked_videos.dataset.clips))
        videos = list({video.digest: video for video in infos}.values())
        orders: dict[VideoFile, list[_Order]] = {}
        size = 0
        for (encoder, store, *_), _ in branches:
            pickled, vector_size = pickle.dumps(deepcopy(encoder).cpu()), 4 * len(encoder([]))
            plain = _plain(store, self.cache)
            for video, path in zip(videos, vector_paths(encoder, store, videos), strict=True):
                if not is_whole(path):
                    orders.setdefault(video, []).append(_Order(pickled, plain, path))
                    size += vector_size
        if not orders:
            log.info("The vectors of all %d videos are cached.", len(infos))
            return
        jobs, held = [], []
        for video, wanted in orders.items():
            info = infos[video]
            entries = {s.path(video, v): (s, v) for _, s, _ in wanted for v in s.features.versions}.values()
            frames = sum(store.reader.length(info, version.stride) for store, version in entries)
            held.append(sum(expected_rows(s, info, version) * s.form.dtype.itemsize for s, version in entries))
            jobs.append(Job(video, frames, partial(_encode_video, self.cache, video, wanted)))
        self.cache.require_space(size + sum(sorted(held)[-self.workers.number :]), "The vectors")
        log.info(
            "Encoding %d of %d videos: about %s in %s", len(jobs), len(infos), readable_size(size), self.cache.root
        )
        with frame_bar(jobs, "Extracting and encoding") as progress:
            causes = execute(jobs, workers=self.workers, progress=progress)
        self.checked_videos.skip({video: causes[video.digest] for video in infos if video.digest in causes})

    def motionless(self) -> list[Clip]:
        clips, (encoder, store, *_) = self.checked_videos.readable(self.checked_videos.dataset.clips), self._first
        paths = zip(clips, vector_paths(encoder, store, clips), strict=True)
        return [clip for clip, path in paths if not cached_vector(self.cache, path, encoder, store.chunks(clip)).any()]
