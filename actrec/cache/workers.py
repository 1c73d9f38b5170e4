"""Work on videos, in parallel and with a progress bar. Nothing here imports torch."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor, ThreadPoolExecutor, wait
from typing import Any, NamedTuple

import cv2
import numpy as np
from tqdm import tqdm

from actrec.errors import ActrecError, VideoError
from actrec.video.file import VideoFile

_STOP = -1
_worker = threading.local()


class Workers(NamedTuple):
    """Processes scale further than threads, but they import the main script again, which a user's may not bear."""

    number: int
    processes: bool = False


class Job(NamedTuple):
    """`work` must be picklable. It is given a function to call for each of about `frames` frames."""

    video: VideoFile
    frames: int
    work: Callable[[Callable[[], None]], None]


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


def _run(job: Job, index: int) -> str | None:
    """Return the cause if the video cannot be read."""

    def on_frame() -> None:
        if _worker.progress[_STOP]:
            raise InterruptedError
        _worker.progress[index] += 1

    try:
        job.work(on_frame)
    except VideoError as error:
        return str(error)
    return None


def _pool(workers: int, processes: bool, progress: Any) -> Executor:
    if workers == 1 or not processes:
        return ThreadPoolExecutor(workers, initializer=_start_thread, initargs=(progress,))
    # Spawned, because a fork would inherit the state of torch's threads, CUDA and decord.
    return ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _start_process, (progress,))


def frame_bar(jobs: list[Job], title: str) -> tqdm:
    return tqdm(total=sum(job.frames for job in jobs), desc=title, unit="frame", smoothing=0.02, mininterval=0.5)


def execute(jobs: list[Job], *, workers: Workers, title: str) -> dict[str, str]:
    """Do the jobs, and return the cause for each video that could not be read, by its digest."""
    jobs = sorted(jobs, key=lambda job: -job.frames)  # so that no worker is left with a long video at the end
    # The frames done in each job, then a flag to stop. It needs no lock, which a dying worker could take with it.
    progress = multiprocessing.RawArray("q", len(jobs) + 1)
    done = np.ctypeslib.as_array(progress)
    bar = frame_bar(jobs, title)
    pool, causes = _pool(min(workers.number, len(jobs)), workers.processes, progress), {}
    try:
        futures = [pool.submit(_run, job, index) for index, job in enumerate(jobs)]
        for index, (job, future) in enumerate(zip(jobs, futures, strict=True)):
            finished = False
            while not finished:
                if finished := bool(wait([future], timeout=0.5).done):
                    done[index] = job.frames  # which was an estimate
                bar.update(min(int(done.sum()), int(bar.total or 0)) - int(bar.n))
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
