"""A video file, or a part of one, identified by its content."""

import hashlib
import math
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from pathlib import Path

from actrec.core.errors import ActrecError, VideoError
from actrec.core.remembered import remembered
from actrec.video.images import numbered_series
from actrec.video.index import Index, index_of
from actrec.video.info import MAX_RATE, VideoInfo
from actrec.video.paths import visible
from actrec.video.regions import Region

_EMPTY_SIZE = 20  # what gzip makes of nothing


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@remembered
def content_of(path: Path) -> str:
    """SHA-256 of a file, or of a folder's frames. One that cannot be opened has none, and is reported when probed."""
    with suppress(OSError):
        if path.is_dir():
            frames = (frame for series in numbered_series(visible(path)) for frame in series)
            return hashlib.sha256("".join(map(_sha256, frames)).encode()).hexdigest()
        if path.is_file():
            return _sha256(path)
    return ""


def check_rate(rate: float | None) -> None:
    if rate is not None and not (math.isfinite(rate) and 1 / MAX_RATE <= rate <= MAX_RATE):
        raise ActrecError(f"rate is {rate}. Expected frames a second, up to {MAX_RATE}.")


@dataclass(frozen=True)
class VideoFile:
    """A video on disk, or a part of one.

    `span` is the frames to use, counted from 0, and `boxes` a .bb file that says where the people are.

    `rate` is the true number of frames a second, for a file that states none or a wrong one. A published set's
    video is read `as_it_is`: frame for frame, at its own size. A `region` is cut out of each frame.
    """

    path: Path
    _: KW_ONLY
    span: range | None = None
    boxes: Path | None = None
    rate: float | None = None
    region: Region | None = None
    as_it_is: bool = field(default=False, compare=False)

    def __post_init__(self) -> None:
        if self.span is not None and not (self.span and self.span.start >= 0 and self.span.step == 1):
            raise ActrecError(f"Expected a run of consecutive frames, counted from 0, and got {self.span}.")
        check_rate(self.rate)

    @property
    def name(self) -> str:
        region = f" [{self.region.name}]" if self.region else ""
        return f"{self.path}#{self.span[0]}-{self.span[-1]}{region}" if self.span else f"{self.path}{region}"

    @cached_property
    def index(self) -> Index:
        """Once it is known, it travels with this object to a worker."""
        return index_of(self.path)

    @property
    def whole(self) -> VideoInfo:
        """Of all the file, at its true rate, and of the size of any region."""
        info = self.index.info.at(self.rate)
        return self.region.of(info) if self.region else info

    @cached_property
    def content(self) -> str:
        return content_of(self.path)

    @cached_property
    def identity(self) -> str:
        """Equal for copies of one video. Files with nothing in them are not copies of each other."""
        telling = self.content and (self.path.is_dir() or self.path.stat().st_size > _EMPTY_SIZE)
        return self.content if telling else f"empty {self.path}"

    @cached_property
    def digest(self) -> str:
        """Stands for all here that decides the descriptors."""
        parts = [self.content]
        if self.span:
            parts.append(f"frames {self.span.start}:{self.span.stop}")
        if self.boxes:
            parts.append(f"boxes {content_of(self.boxes)}")
        if self.region:
            parts.append(f"region {self.region.numbers}")
        with suppress(VideoError):  # a file of descriptors
            if self.index.info.at(self.rate) is not self.index.info:
                parts.append(f"rate {self.whole.rate}")
            first, start = self.index.revised_from, self.span.start if self.span else 0
            if (first is not None and first <= start) or (self.index.revised_working and not self.as_it_is):
                parts.append("revised")
        return " ".join(parts)
