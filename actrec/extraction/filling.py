"""Filling the descriptor cache. For trajectories, nothing here or in a worker imports torch."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial

from actrec.cache.descriptors import DescriptorStore, Wanted, extract_together
from actrec.cache.store import readable_size
from actrec.extraction.workers import Job, Progress, Workers, execute, frame_bar
from actrec.features.base import BatchExtractor, Version
from actrec.features.outline import OUTLINE
from actrec.video.file import VideoFile
from actrec.video.info import VideoInfo
lazy from actrec.extraction.batched import extract_batched

log = logging.getLogger(__name__)

OUTLINE_COST = 0.1  # of a frame of trajectories


def expected_rows(store: DescriptorStore, info: VideoInfo, version: Version) -> int:
    frames = store.reader.length(info, version.stride)
    return store.extractor_for(info).typical_rows(frames, store.reader.shape(info)) // store.thinning


def missing_bytes(store: DescriptorStore, videos: Mapping[VideoFile, VideoInfo]) -> int:
    """About what extracting these videos will add to the cache."""
    distinct = {video.digest: video for video in videos}.values()
    rows = sum(expected_rows(store, videos[video], version) for video in distinct for version in store.missing(video))
    return rows * store.form.dtype.itemsize


def _cost(wanted: Wanted) -> float:
    return (OUTLINE_COST if wanted.store.features is OUTLINE else 1) / wanted.version.stride


def divided(wanted: Sequence[Wanted], n_parts: int) -> list[list[Wanted]]:
    """Up to so many shares of about equal work. Each share decodes the video for itself."""
    shares: list[list[Wanted]] = [[] for _ in range(min(max(n_parts, 1), len(wanted)))]
    for each in sorted(wanted, key=_cost, reverse=True):
        min(shares, key=lambda share: sum(map(_cost, share))).append(each)
    return shares


def jobs_for(stores: Sequence[DescriptorStore], videos: Mapping[VideoFile, VideoInfo], n_workers: int) -> list[Job]:
    """The jobs for what the cache lacks of these `stores`, which share a reader.

    A file's regions are extracted together. With more workers than files, a file's work is divided among them.
    """
    by_file = defaultdict[object, list[Wanted]](list)
    for video in {video.digest: video for video in videos}.values():
        for store in stores:
            whole = video.digest if isinstance(store.features, BatchExtractor) else (video.path, video.span, video.rate)
            by_file[whole, video.boxes] += [Wanted(store, video, version) for version in store.missing(video)]
    missing, jobs = list(filter(None, by_file.values())), []
    for share in (share for wanted in missing for share in divided(wanted, n_workers // len(missing))):
        frames = sum(store.reader.length(videos[video], version.stride) for store, video, version in share)
        first, *others = dict.fromkeys(each.video for each in share)
        jobs.append(Job(first, frames, partial(extract_together, share), tuple(others)))
    return jobs


def run_jobs(store: DescriptorStore, jobs: list[Job], workers: Workers, progress: Progress) -> dict[str, str]:
    """Return the cause for each video that could not be read, by its digest."""
    if not isinstance(store.features.base, BatchExtractor):
        return execute(jobs, workers=workers, progress=progress) if jobs else {}
    return extract_batched(store, [job.video for job in jobs], workers=workers.number, on_frame=partial(progress, 1))


def extract_missing(
    store: DescriptorStore, videos: Mapping[VideoFile, VideoInfo], *, workers: Workers, reserve: int = 0
) -> dict[VideoFile, str]:
    """Extract what the cache lacks, and return the videos that could not be read, with the cause.

    `reserve` is the bytes that later stages will add to the cache, for the disk estimate.
    """
    kind = type(store.features.base).__name__
    if not (jobs := jobs_for([store], videos, workers.number)):
        log.info("The descriptors of all %d videos are cached for %s.", len(videos), kind)
        return {}
    missing = dict.fromkeys(video for job in jobs for video in (job.video, *job.others))
    size, batched = missing_bytes(store, videos) + reserve, isinstance(store.features.base, BatchExtractor)
    remedy = "" if batched else " Training with cache_descriptors=false stores only the vectors."
    store.cache.require_space(size, "The cache", remedy)
    counts, cost = f"{len(missing)} of {len(videos)}", f"about {readable_size(size)} in {store.cache.root}"
    log.info("Extracting %s videos with %s: %s", counts, kind, cost)
    with frame_bar(jobs, "Extracting") as progress:
        causes = run_jobs(store, jobs, workers, progress)
    return {video: causes[video.digest] for video in videos if video.digest in causes}
