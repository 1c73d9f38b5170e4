"""What a video file offers once it is opened, whatever its format: pictures, by their numbers."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from threading import Lock
from typing import NamedTuple

import numpy as np

MAX_PAUSED = 16

# Gives one frame upright, as RGB of a (height, width). It is uint8, unless the file's own levels have to be measured.
Picture = Callable[[tuple[int, int]], np.ndarray]


class Source(ABC):
    """A way to read one video's frames.

    It holds no open file, so it can be kept, and sent to a worker. Copies of a file share one.
    """

    @abstractmethod
    def pictures(self, path: Path, start: int) -> Iterator[Picture]:
        """From frame `start` on, exactly as a read from the beginning gives them."""

    def entry(self, start: int) -> int:
        """The frame at which `pictures` has to begin its work."""
        return start

    def prepare(self, path: Path) -> None:  # noqa: B027 (most need nothing)
        """Get ready to be entered at many places."""

    def part(self, path: Path, span: range) -> Iterator[Picture]:
        """Within `keeping_places`, it goes on from where an earlier part stopped, if that is nearer."""
        paused = _places.take(self, path, range(self.entry(span.start), span.start + 1))
        position, pictures = paused[2:] if paused else (span.start, self.pictures(path, span.start))
        yield from islice(pictures, span.start - position, span.stop - position)
        _places.keep(_Paused(self, path, span.stop, pictures))


class _Paused(NamedTuple):
    source: Source
    path: Path
    position: int
    pictures: Iterator[Picture]


class _Places:
    def __init__(self) -> None:
        self.lock, self.users, self.paused = Lock(), 0, deque[_Paused](maxlen=MAX_PAUSED)

    def take(self, source: Source, path: Path, useful: range) -> _Paused | None:
        with self.lock:
            own = [each for each in self.paused if each[:2] == (source, path) and each.position in useful]
            if nearest := max(own, key=lambda each: each.position, default=None):
                self.paused.remove(nearest)
            return nearest

    def keep(self, paused: _Paused) -> None:
        with self.lock:
            if self.users:
                self.paused.append(paused)


_places = _Places()


@contextmanager
def keeping_places() -> Iterator[None]:
    """Files stay open between their parts, so a recording's segments cost one pass, even if it cannot be sought."""
    with _places.lock:
        _places.users += 1
    try:
        yield
    finally:
        with _places.lock:
            _places.users -= 1
            if not _places.users:
                _places.paused.clear()
