"""Looking at many videos before any work on them."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from actrec.core.errors import VideoError
from actrec.core.hardware import available_cores
from actrec.core.progress import progress_bar
from actrec.video.file import VideoFile

MAX_THREADS = 8  # more would only wait for Python's lock


def for_each[R, V: VideoFile](look: Callable[[V], R], videos: Sequence[V], title: str) -> list[R]:
    pool = ThreadPoolExecutor(min(available_cores(), MAX_THREADS))
    try:
        return list(progress_bar(pool.map(look, videos), title=title, total=len(videos), unit="video", delay=2))
    finally:
        pool.shutdown(cancel_futures=True)


def readable_files[V: VideoFile](videos: Sequence[V]) -> list[V]:
    """One for each file that can be read. Each is hashed and indexed now, which later steps find remembered."""

    def is_readable(video: V) -> bool:
        with suppress(VideoError):
            return bool(video.content and video.index)
        return False

    files = list({video.path: video for video in videos}.values())
    return [video for video, good in zip(files, for_each(is_readable, files, "Checking videos"), strict=True) if good]
