"""Reading a file once for all its segments, until it changes."""

import time
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

MAX_FILES = 2**14
SETTLED_SECONDS = 2
LISTING_SHARE = 0.02


class _State(NamedTuple):
    changed: float
    stamp: int
    valid_until: float = 0


_folders: dict[Path, _State] = {}


def _state(path: Path) -> _State:
    """A folder's covers its files. A huge one is looked through only so often that this takes a share of the time."""
    start = time.monotonic()
    if (known := _folders.get(path)) and start < known.valid_until:
        return known
    every = [each.stat() for each in (path, *(path.iterdir() if path.is_dir() else ()))]
    stamps = tuple((each.st_ino, each.st_size, each.st_mtime_ns, each.st_ctime_ns) for each in every)
    state = _State(max(each.st_ctime for each in every), hash(stamps))
    if len(every) > MAX_FILES // 16:
        _folders[path] = state._replace(valid_until=start + (time.monotonic() - start) / LISTING_SHARE)
    return state


def remembered[T](read: Callable[[Path], T]) -> Callable[[Path], T]:
    """A file that was just written is read each time, since it could change again within a tick of the clock."""
    cached = lru_cache(MAX_FILES)(lambda path, _: read(path))

    def recall(path: Path) -> T:
        try:
            changed, stamp, _ = _state(path)
        except OSError:
            return read(path)
        return read(path) if abs(time.time() - changed) < SETTLED_SECONDS else cached(path, stamp)

    return recall
