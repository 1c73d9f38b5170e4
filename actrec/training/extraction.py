"""One kind of features, extracted for a data set. This is all of `extract.py`, and the first step of `train.py`."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import ClassVar

from actrec.cache.descriptors import DescriptorStore
from actrec.cache.row_format import Precision
from actrec.cache.store import Cache
from actrec.core.share import WHOLE, JobShare
from actrec.datasets.base import Clip
from actrec.datasets.checked import CheckedVideos
from actrec.extraction.filling import extract_missing, missing_bytes
from actrec.extraction.workers import Workers
from actrec.features.base import Features
from actrec.features.outline import RECORDING_WINDOW
from actrec.lightning.options import Loggers
lazy from actrec.training.fitting import CachedBranch
lazy from actrec.training.vectors import encode


class Extraction:
    """Supplies a branch's descriptors and vectors.

    It keeps descriptors in the cache, where vectors can be made from them whenever they are needed.
    """

    keeps_descriptors: ClassVar[bool] = True
    loggers: Loggers | None = None  # for features that are trained

    def __init__(
        self, checked_videos: CheckedVideos, features: Features, *, cache: Cache, precision: Precision, workers: Workers
    ) -> None:
        self.checked_videos, self.features, self.cache = checked_videos, features, cache
        self.precision, self.workers = precision, workers

    def features_for(self, train: Sequence[Clip]) -> Features:
        return self.features

    def store(self, train: Sequence[Clip]) -> DescriptorStore:
        """The descriptors for a model trained on `train`."""
        reader, window = self.checked_videos.reader(train), self.checked_videos.dataset.recordings and RECORDING_WINDOW
        return DescriptorStore(self.cache, self.features_for(train), reader, self.precision, window=window or None)

    def validation_store(self, train: Sequence[Clip]) -> DescriptorStore | None:
        """If the features are learnt from `train`: the descriptors of features that never saw its first fold."""
        return None

    def _needs(self, share: JobShare = WHOLE) -> list[tuple[DescriptorStore, list[Clip]]]:
        """Each different store among those of the data set's models, with the clips that are read from it."""
        needs: dict[str, tuple[DescriptorStore, list[Clip]]] = {}
        dataset = self.checked_videos.dataset
        for train, test in share.staggered(dataset.models):
            read = [(self.store(train), [*train, *test]), (self.validation_store(train), train)]
            for store, clips in [(self.store(train), dataset.videos)] if dataset.recordings else read:
                if store:
                    needs.setdefault(store.key, (store, []))[1].extend(clips)
        return list(needs.values())

    def missing_bytes(self) -> int:
        return sum(missing_bytes(store, self.checked_videos.readable_infos(clips)) for store, clips in self._needs())

    def extract(self, share: JobShare = WHOLE, *, reserve: int = 0) -> None:
        """Fill the cache for every model that training on this data set will fit."""
        self.checked_videos.check()
        ours = set(share.of(self.checked_videos.dataset.videos))
        for store, clips in self._needs(share):
            videos = self.checked_videos.readable_infos([clip for clip in clips if clip in ours])
            self.checked_videos.skip(extract_missing(store, videos, workers=self.workers, reserve=reserve))

    def sampling(self) -> AbstractContextManager[object]:
        """Encoders are fitted within this."""
        return nullcontext()

    def encode(self, branches: Sequence[tuple[CachedBranch, Sequence[Clip]]], share: JobShare) -> None:
        """Cache a share of the vectors that these branches give for these clips."""
        for (encoder, store, *_), clips in branches:
            encode(encoder, store, share.of(self.checked_videos.readable(clips)), workers=self.workers.number)

    def descriptor_counts(self) -> dict[Clip, int]:
        """The number of descriptors of each readable clip, once extracted, for the first model that reads it."""
        stores = {clip: store for store, clips in reversed(self._needs()) for clip in clips}
        return {
            clip: stores[clip].count(clip) for clip in self.checked_videos.readable(self.checked_videos.dataset.videos)
        }

    def motionless(self) -> list[Clip]:
        return [clip for clip, count in self.descriptor_counts().items() if not count]

    def notes(self, train: Sequence[Clip]) -> list[str]:
        return []

    def own_score(self, train: Sequence[Clip], test: Sequence[Clip]) -> float | None:
        """That of the features' own classifier, if they have one."""
        return None
