"""Predicting for many videos, several at a time and under one progress bar."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from threading import Event

from actrec.core.errors import VideoError
from actrec.core.progress import progress_bar
from actrec.core.threads import map_ahead, single_threaded_pool
from actrec.extraction.workers import one_opencv_thread
from actrec.model.described import Progress
from actrec.video.file import VideoFile
from actrec.video.source import keeping_places


@contextmanager
def share_bar(total: int, title: str) -> Iterator[Progress]:
    """It is told of shares of a unit. A terminal's is erased at the end."""
    with progress_bar(total=total, title=title, leave=False, bar_format="{l_bar}{bar}| {elapsed}<{remaining}") as bar:
        yield lambda share: bar.update(min(share, max(total - bar.n, 0)))


def for_each[T](
    files: Sequence[VideoFile], work: Callable[[VideoFile, int, Progress], T], workers: int
) -> Iterator[T | VideoError]:
    """In order. The `work` is told how many workers it may use."""
    at_once, stopped = max(min(workers, len(files)), 1), Event()

    def progress(share: float) -> None:
        if stopped.is_set():
            raise InterruptedError
        advance(share)

    def tried(file: VideoFile) -> T | VideoError:
        try:
            return work(file, workers // at_once, progress)
        except VideoError as error:
            return error

    with (
        share_bar(len(files), "Predicting") as advance,
        keeping_places(),
        one_opencv_thread(),
        single_threaded_pool(at_once) as pool,
    ):
        try:
            yield from map(tried, files) if at_once == 1 else map_ahead(pool, tried, files, ahead=8 * at_once)
        finally:
            stopped.set()
