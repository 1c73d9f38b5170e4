"""Filling the descriptor cache, in parallel over videos. Nothing here, or in a worker, imports torch."""

import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Mapping
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor, ThreadPoolExecutor, wait
from typing import Any, NamedTuple

import cv2
import numpy as np
from tqdm import tqdm

from actrec.cache.descriptors import DescriptorStore
from actrec.cache.store import readable_size
from actrec.errors import ActrecError, VideoError
from actrec.video.decoders import VideoInfo
from actrec.video.file import VideoFile

log = logging.getLogger(__name__)

_STOP = -1
_worker = threading.local()


class _Job(NamedTuple):
    video: VideoFile
    stride: int
    frames: int
    rows: int


def _exit_with_parent() -> None:
    """A parent killed outright cannot stop its workers, which would otherwise wait for jobs forever."""
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)


def _start_thread(progress: Any) -> None:
    _worker.progress = progress
    cv2.setNumThreads(1)


def _start_process(progress: Any) -> None:
    _start_thread(progress)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C, and stops us through `progress`
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _run(store: DescriptorStore, job: _Job, index: int) -> str | None:
    """Extract, and return the cause if the video cannot be read."""

    def on_frame() -> None:
        if _worker.progress[_STOP]:
            raise InterruptedError
        _worker.progress[index] += 1

    try:
        store.extract(job.video, job.stride, on_frame)
    except VideoError as error:
        return str(error)
    return None


def _plan(store: DescriptorStore, videos: Mapping[VideoFile, VideoInfo]) -> list[_Job]:
    """The missing entries, longest first so that no worker is left with a long video at the end."""
    jobs = {}
    for video, info in videos.items():
        for stride in store.missing_strides(video):
            frames = store.reader.length(info, stride)
            rows = store.features.base.typical_rows(frames, store.reader.shape(info))
            jobs[video.digest, stride] = _Job(video, stride, frames, rows)
    return sorted(jobs.values(), key=lambda job: -job.frames)


def _pool(workers: int, progress: Any) -> Executor:
    if workers == 1:
        return ThreadPoolExecutor(1, initializer=_start_thread, initargs=(progress,))
    # Spawned, because a fork would inherit the state of torch's threads, CUDA and decord.
    return ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _start_process, (progress,))


def _execute(store: DescriptorStore, jobs: list[_Job], workers: int) -> dict[str, str]:
    # The frames done in each job, then a flag to stop. It needs no lock, which a dying worker could take with it.
    progress = multiprocessing.RawArray("q", len(jobs) + 1)
    done = np.ctypeslib.as_array(progress)
    total = sum(job.frames for job in jobs)
    bar = tqdm(total=total, desc="Extracting", unit="frame", smoothing=0.02, mininterval=0.5)
    pool, causes = _pool(min(workers, len(jobs)), progress), {}
    try:
        futures = [pool.submit(_run, store, job, index) for index, job in enumerate(jobs)]
        for index, (job, future) in enumerate(zip(jobs, futures, strict=True)):
            finished = False
            while not finished:
                if finished := bool(wait([future], timeout=0.5).done):
                    done[index] = job.frames  # which was an estimate
                bar.update(min(int(done.sum()), total) - int(bar.n))
            if cause := future.result():
                causes[job.video.digest] = cause
    except BrokenExecutor as error:
        raise ActrecError(
            "An extraction worker died, perhaps for lack of memory. Finished videos are cached, so the same command "
            "will resume; a lower `workers` needs less memory."
        ) from error
    finally:
        progress[_STOP] = 1
        pool.shutdown(cancel_futures=True)
        bar.close()
    return causes


def extract_missing(
    store: DescriptorStore, videos: Mapping[VideoFile, VideoInfo], *, workers: int, reserve: int = 0
) -> dict[VideoFile, str]:
    """Extract what the cache lacks, and return the videos that could not be read, with the cause.

    `reserve` is the bytes that later stages will add to the cache, for the disk estimate.
    """
    if not (jobs := _plan(store, videos)):
        log.info("The descriptors of all %d videos are cached.", len(videos))
        return {}
    size = sum(job.rows for job in jobs) * store.form.dtype.itemsize + reserve
    store.cache.require_space(size, "The cache")
    n_videos = len({job.video for job in jobs})
    log.info("Extracting %d of %d videos: about %s in %s", n_videos, len(videos), readable_size(size), store.cache.root)
    causes = _execute(store, jobs, workers)
    return {video: causes[video.digest] for video in videos if video.digest in causes}
