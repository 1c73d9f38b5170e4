"""Filling the descriptor cache. For trajectories, nothing here or in a worker imports torch."""

import logging
from collections.abc import Mapping, Sequence
from functools import partial

from actrec.cache.descriptors import DescriptorStore
from actrec.cache.store import readable_size
from actrec.extraction.workers import Job, Workers, execute, frame_bar
from actrec.features.base import BatchExtractor, Version
from actrec.video.file import VideoFile
from actrec.video.info import VideoInfo

log = logging.getLogger(__name__)


def expected_rows(store: DescriptorStore, info: VideoInfo, version: Version) -> int:
    frames = store.reader.length(info, version.stride)
    return store.features.base.typical_rows(frames, store.reader.shape(info)) // store.thinning


def divided(versions: Sequence[Version], n_parts: int) -> list[list[Version]]:
    """Up to so many shares of about equal work. Each share decodes the video for itself."""
    shares: list[list[Version]] = [[] for _ in range(min(max(n_parts, 1), len(versions)))]
    for version in sorted(versions, key=lambda version: version.stride):
        min(shares, key=lambda share: sum(1 / each.stride for each in share)).append(version)
    return shares


def extract_missing(
    store: DescriptorStore, videos: Mapping[VideoFile, VideoInfo], *, workers: Workers, reserve: int = 0
) -> dict[VideoFile, str]:
    """Extract what the cache lacks, and return the videos that could not be read, with the cause.

    `reserve` is the bytes that later stages will add to the cache, for the disk estimate.
    """
    distinct = {video.digest: video for video in videos}.values()
    missing = {video: versions for video in distinct if (versions := store.missing(video))}
    jobs, rows = [], 0
    for video, versions in missing.items():
        rows += sum(expected_rows(store, videos[video], version) for version in versions)
        for share in divided(versions, workers.number // len(missing)):
            frames = sum(store.reader.length(videos[video], version.stride) for version in share)
            jobs.append(Job(video, frames, partial(store.extract, video, share)))
    if not jobs:
        log.info("The descriptors of all %d videos are cached.", len(videos))
        return {}
    size = rows * store.form.dtype.itemsize + reserve
    batched = isinstance(store.features.base, BatchExtractor)
    remedy = "" if batched else " Training with cache_descriptors=false stores only the vectors."
    store.cache.require_space(size, "The cache", remedy)
    log.info(
        "Extracting %d of %d videos: about %s in %s", len(missing), len(videos), readable_size(size), store.cache.root
    )
    if batched:
        from actrec.extraction.batched import extract_batched  # noqa: PLC0415

        with frame_bar(jobs, "Extracting") as bar:
            causes = extract_batched(store, [job.video for job in jobs], workers=workers.number, on_frame=bar.update)
    else:
        causes = execute(jobs, workers=workers, title="Extracting")
    return {video: causes[video.digest] for video in videos if video.digest in causes}
