"""Work on videos, in parallel and with a progress bar. Nothing here imports torch."""

import multiprocessing
import os
import signal
import sys
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NamedTuple

import cv2
import numpy as np

from actrec.core.errors import ActrecError, VideoError
from actrec.core.progress import progress_bar
from actrec.video.file import VideoFile
from actrec.video.source import keeping_places

MAX_WINDOWS_PROCESSES = 61
BATCHES_A_WORKER = 4
STARTING_FRAMES = 200

Progress = Callable[[int], object]  # it is told of so many further frames

_STOP = -1
_worker = threading.local()


class Workers(NamedTuple):
    """Processes scale further than threads, but they import the main script again, which a user's may not bear."""

    number: int
    processes: bool = False


class Job(NamedTuple):
    """A piece of work for a worker.

    `work` must be picklable. It is given a function to call for each of about `frames` frames. It may also
    do `others` of the video's regions.
    """

    video: VideoFile
    frames: int
    work: Callable[[Callable[[], None]], None]
    others: tuple[VideoFile, ...] = ()


def _exit_with_parent() -> None:
    """A parent killed outright cannot stop its workers, which would otherwise wait for jobs forever."""
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)


def _start_thread(progress: Any) -> None:
    _worker.progress = progress


def _start_process(progress: Any) -> None:
    _start_thread(progress)
    cv2.setNumThreads(1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C, and stops us through `progress`
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _run(batch: Sequence[Job], index: int) -> dict[str, str]:
    """Return the cause for each video that cannot be read, by its digest."""

    def on_frame() -> None:
        if _worker.progress[_STOP]:
            raise InterruptedError
        _worker.progress[index] += 1

    causes: dict[str, str] = {}
    with keeping_places():
        for job in batch:
            try:
                job.work(on_frame)
            except VideoError as error:
                causes |= {video.digest: str(error) for video in (job.video, *job.others)}
    return causes


def _batches(jobs: Sequence[Job], n_workers: int) -> list[list[Job]]:
    """Runs of one file's segments, in order, for which a worker opens it once. The longest run comes first, so that
    no worker is left with a long one at the end.
    """
    most = sum(job.frames for job in jobs) / (BATCHES_A_WORKER * n_workers)
    by_file, batches = defaultdict(list), list[list[Job]]()
    for job in jobs:
        by_file[job.video.path].append(job)
    for own in by_file.values():
        frames = np.inf
        for job in sorted(own, key=lambda job: job.video.span.start if job.video.span else 0):
            if frames + job.frames > most or job.video == batches[-1][-1].video:  # a video's shares go apart
                batches.append([])
                frames = 0
            batches[-1].append(job)
            frames += job.frames
    return sorted(batches, key=lambda batch: -sum(job.frames for job in batch))


@contextmanager
def one_opencv_thread() -> Iterator[None]:
    """Keep OpenCV to one thread, for work that is already spread over the cores."""
    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        yield
    finally:
        cv2.setNumThreads(threads)


def _pool(workers: int, processes: bool, progress: Any) -> Executor:
    if workers == 1 or not processes:
        return ThreadPoolExecutor(workers, initializer=_start_thread, initargs=(progress,))
    workers = min(workers, MAX_WINDOWS_PROCESSES) if sys.platform == "win32" else workers
    # Spawned, because a fork would inherit the state of torch's threads, CUDA and decord.
    return ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _start_process, (progress,))


@contextmanager
def frame_bar(jobs: Sequence[Job], title: str) -> Iterator[Progress]:
    """The time left is not judged from the first frames, which wait for workers to start and for Numba to compile."""
    total, lock = sum(job.frames for job in jobs), threading.Lock()  # a backbone's frames come from several threads
    options: dict[str, Any] = {"unit": "frame", "smoothing": 0.02, "mininterval": 0.5}
    with ExitStack() as stack:
        bar = starting = stack.enter_context(progress_bar(title="Starting", leave=False, **options))

        def update(count: int) -> None:
            nonlocal bar
            with lock:
                bar.update(count)
                if bar is starting and bar.n >= min(STARTING_FRAMES, total):
                    bar.close()
                    bar = stack.enter_context(progress_bar(title=title, initial=bar.n, total=total, **options))

        yield update


@one_opencv_thread()
def execute(jobs: list[Job], *, workers: Workers, progress: Progress) -> dict[str, str]:
    """Do the jobs, and return the cause for each video that could not be read, by its digest."""
    batches = _batches(jobs, workers.number)
    entered = Counter(batch[0].video.path for batch in batches if batch[0].video.span)
    for video in (batch[0].video for batch in batches if entered[batch[0].video.path] > 2):
        with suppress(VideoError):  # such as a file of descriptors
            video.index.source.prepare(video.path)  # once here, and not in each worker
    # The frames done in each batch, then a flag to stop. It needs no lock, which a dying worker could take with it.
    counters, told, total = multiprocessing.RawArray("q", len(batches) + 1), 0, sum(job.frames for job in jobs)
    done = np.ctypeslib.as_array(counters)
    pool, causes = _pool(min(workers.number, len(batches)), workers.processes, counters), dict[str, str]()
    try:
        futures = [pool.submit(_run, batch, index) for index, batch in enumerate(batches)]
        for index, (batch, future) in enumerate(zip(batches, futures, strict=True)):
            finished = False
            while not finished:
                if finished := bool(wait([future], timeout=0.5).done):
                    done[index] = sum(job.frames for job in batch)  # which was an estimate
                progress(further := max(min(int(done.sum()), total) - told, 0))
                told += further
            causes |= future.result()
    except BrokenExecutor as error:
        raise ActrecError(
            "An extraction worker died, perhaps for lack of memory. Finished videos are cached, so the same command "
            "will resume; a lower `workers` needs less memory."
        ) from error
    finally:
        counters[_STOP] = 1
        pool.shutdown(cancel_futures=True)
    return causes
