"""A video file, or a part of one, identified by its content."""

import hashlib
import time
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TypeVar

from actrec.errors import ActrecError, first_few

VIDEO_SUFFIXES = (
    *(".3gp", ".avi", ".flv", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg"),
    *(".mts", ".mxf", ".nut", ".ogv", ".seq", ".ts", ".vob", ".webm", ".wmv", ".y4m"),
)
SETTLED_SECONDS = 2
_EMPTY_SIZE = 20  # what gzip makes of nothing

T = TypeVar("T")


def remembered(read: Callable[[Path], T]) -> Callable[[Path], T]:
    """Read a file once for all its segments, until it changes. One just written could change within a clock tick."""
    cached = lru_cache(1024)(lambda path, *_: read(path))

    def recall(path: Path) -> T:
        try:
            stat = path.stat()
        except OSError:
            return read(path)
        if abs(time.time() - stat.st_ctime) < SETTLED_SECONDS:
            return read(path)
        return cached(path, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)

    return recall


@remembered
def _hash(path: Path) -> str:
    """A file that cannot be opened has none, and is reported when it is probed."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return ""


@dataclass(frozen=True)
class VideoFile:
    """`span` is the frames to use, counted from 0, and `boxes` a .bb file that says where the people are."""

    path: Path
    _: KW_ONLY
    span: range | None = None
    boxes: Path | None = None

    def __post_init__(self) -> None:
        if self.span is not None and not (self.span and self.span.start >= 0 and self.span.step == 1):
            raise ActrecError(f"Expected a run of consecutive frames, counted from 0, and got {self.span}.")

    @property
    def name(self) -> str:
        return f"{self.path}#{self.span[0]}-{self.span[-1]}" if self.span else str(self.path)

    @cached_property
    def content(self) -> str:
        """SHA-256 of the file's bytes."""
        return _hash(self.path)

    @cached_property
    def identity(self) -> str:
        """Equal for copies of one video. Files with nothing in them are not copies of each other."""
        telling = self.content and self.path.stat().st_size > _EMPTY_SIZE
        return self.content if telling else f"empty {self.path}"

    @cached_property
    def digest(self) -> str:
        """Stands for all here that decides the descriptors."""
        span = f" frames {self.span.start}:{self.span.stop}" if self.span else ""
        return self.content + span + (f" boxes {_hash(self.boxes)}" if self.boxes else "")


def visible(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX")))


def find_files(folder: Path, suffixes: tuple[str, ...] = VIDEO_SUFFIXES) -> list[Path]:
    """Every such file under `folder`, at any depth, in a fixed order."""
    found = []
    for path in visible(folder):
        if path.is_dir():
            found += find_files(path, suffixes)
        elif path.suffix.lower() in suffixes:
            found.append(path)
    return found


def files_in(places: Sequence[Path], suffixes: tuple[str, ...]) -> list[Path]:
    """These files, and those with the `suffixes` in these folders."""
    if missing := [place for place in places if not place.exists()]:
        raise ActrecError(f"There is no such file or folder:\n{first_few(missing)}")
    if not (
        found := [path for place in places for path in (find_files(place, suffixes) if place.is_dir() else [place])]
    ):
        raise ActrecError(f"Found no files that end in {', '.join(suffixes)} under:\n{first_few(places)}")
    return found


def is_table(path: Path) -> bool:
    """Whether a user's data is a table, rather than a folder."""
    return path.expanduser().is_file() or (path.suffix.lower() in {".csv", ".tsv"} and not path.expanduser().is_dir())


def bare_name(path: Path, suffixes: tuple[str, ...] = ()) -> str:
    """The name of the clip behind `clip.avi` or, given their `suffixes`, behind `clip.txt.gz` and `clip.avi.bb`."""
    while path.suffix.lower() in suffixes:
        path = path.with_suffix("")
    return path.stem if path.suffix.lower() in VIDEO_SUFFIXES else path.name
