"""Filling the descriptor cache. For trajectories, nothing here or in a worker imports torch."""

import logging
from collections.abc import Mapping
from functools import partial

from actrec.cache.descriptors import DescriptorStore
from actrec.cache.store import readable_size
from actrec.cache.workers import Job, execute, frame_bar
from actrec.features.base import BatchExtractor, Version
from actrec.video.decoders import VideoInfo
from actrec.video.file import VideoFile

log = logging.getLogger(__name__)


def expected_rows(store: DescriptorStore, info: VideoInfo, version: Version) -> int:
    frames = store.reader.length(info, version.stride)
    return store.features.base.typical_rows(frames, store.reader.shape(info)) // store.thinning


def extract_missing(
    store: DescriptorStore, videos: Mapping[VideoFile, VideoInfo], *, workers: int, reserve: int = 0
) -> dict[VideoFile, str]:
    """Extract what the cache lacks, and return the videos that could not be read, with the cause.

    `reserve` is the bytes that later stages will add to the cache, for the disk estimate.
    """
    jobs, rows = [], 0
    for video in {video.digest: video for video in videos}.values():
        for version in store.missing(video):
            frames = store.reader.length(videos[video], version.stride)
            jobs.append(Job(video, frames, partial(store.extract, video, version)))
            rows += expected_rows(store, videos[video], version)
    if not jobs:
        log.info("The descriptors of all %d videos are cached.", len(videos))
        return {}
    size = rows * store.form.dtype.itemsize + reserve
    batched = isinstance(store.features.base, BatchExtractor)
    remedy = "" if batched else " Training with cache_descriptors=false stores only the vectors."
    store.cache.require_space(size, "The cache", remedy)
    n_videos = len({job.video for job in jobs})
    log.info("Extracting %d of %d videos: about %s in %s", n_videos, len(videos), readable_size(size), store.cache.root)
    if batched:
        from actrec.cache.batched import extract_batched  # noqa: PLC0415

        with frame_bar(jobs, "Extracting") as bar:
            causes = extract_batched(store, [job.video for job in jobs], workers=workers, on_frame=bar.update)
    else:
        causes = execute(jobs, workers=workers, title="Extracting")
    return {video: causes[video.digest] for video in videos if video.digest in causes}
