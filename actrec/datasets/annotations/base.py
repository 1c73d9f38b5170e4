"""What the readers of annotation files share: the bouts that they give, and the way to a bout's video."""

import math
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import Enum
from itertools import takewhile
from pathlib import Path, PurePosixPath
from typing import Any, Literal, NamedTuple
from unicodedata import normalize

from actrec.core.errors import ActrecError, VideoError
from actrec.datasets.sheet import plain
from actrec.video.file import VideoFile
from actrec.video.info import VideoInfo
from actrec.video.paths import bare_name, find_files, is_frame_folder


class Mark(Enum):
    """What a file says of time that has no class. A `WATCHED` video may have no bouts at all."""

    BACKGROUND = "background"
    UNKNOWN = "not annotated"
    WATCHED = "watched"


class Bout(NamedTuple):
    """From `start` to `end`, in a player's seconds. `row` says where the file has it.

    `source` is the observation or annotator that it comes from, and `subject` whom that watched.
    """

    video: Path
    label: str | Mark
    start: float
    end: float
    row: str
    source: str = ""
    subject: str = ""
    group: str = ""
    split: str = ""
    region: str = ""


def number(value: Any, what: str) -> float:
    """A time or a rate, which a spreadsheet may have saved with a decimal comma."""
    try:
        found = float(str(value).replace(",", "."))
    except ValueError:
        found = math.nan
    if not math.isfinite(found):
        raise ActrecError(f"{what} is {value!r}. Expected a number, as in 75.5.")
    return found


def _shared_folders(a: Sequence[str], b: Sequence[str]) -> int:
    return len(list(takewhile(lambda pair: pair[0] == pair[1], zip(a[-2::-1], b[-2::-1], strict=False))))


@dataclass(kw_only=True)
class Reading:
    """The user's settings, which docs/recordings.md explains, and what the readers find to say about the files.

    `videos` is a folder to search, or the one video. `left_out` counts things by the reason.
    """

    videos: Path
    rate: float | None = None
    annotation_rate: float | None = None
    point_seconds: float | None = None
    class_from: Literal["value", "tier"] | None = None
    only: Sequence[str] = ()
    group: str | None = None
    region_names: Sequence[str] = ()
    encoding: str = "utf-8"
    sheet: str | None = None
    notes: list[str] = field(default_factory=list)
    left_out: Counter[str] = field(default_factory=Counter)
    missing: list[str] = field(default_factory=list)
    offered: set[str] = field(default_factory=set)
    _by_name: dict[str, list[Path]] | None = None

    @contextmanager
    def naming(self, path: Path) -> Iterator[None]:
        """Errors get the file's name. One that lacks what its format promises is named as damaged."""
        try:
            yield
        except ActrecError as error:
            raise error if str(error).startswith(str(path)) else ActrecError(f"{path}: {error}") from None
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise ActrecError(f"{path} is not as its tool writes it ({error!r}). Export it again.") from error

    def wants(self, name: str) -> bool:
        """Whether this observation, tier or annotator is to be read."""
        self.offered.add(name)
        return not self.only or name in self.only

    @property
    def is_one_video(self) -> bool:
        return self.videos.is_file() or is_frame_folder(self.videos)

    def _named(self, link: PurePosixPath) -> list[Path]:
        """The videos of this name. Tools change a name's punctuation, and people its container."""
        if self._by_name is None:
            self._by_name = defaultdict(list)
            for path in [self.videos] if self.is_one_video else find_files(self.videos):
                self._by_name[plain(normalize("NFC", bare_name(path)))].append(path)
        stem = bare_name(Path(link.name))
        alike = self._by_name.get(plain(normalize("NFC", stem)), [])

        def likeness(path: Path) -> tuple[bool, bool, int]:
            return path.name == link.name, path.stem == stem, _shared_folders(path.parts, link.parts)

        return [path for path in alike if likeness(path) == max(map(likeness, alike))]

    def video(self, links: Iterable[str], beside: Path) -> Path | None:
        """The first of these `links` that can be found. They are often another machine's, so the name is enough."""
        paths = [PurePosixPath(re.sub(r"\\+", "/", link)) for link in links if link]
        for link in paths:
            given = (folder / link for folder in (self.videos, beside.parent))
            found = [path for path in given if link.suffix and os.path.exists(path)][:1] or self._named(link)  # noqa: PTH110
            if len(found) > 1:
                raise ActrecError(
                    f"{link.name} could be {found[0]} or {found[1]}. Name a folder with only one of them."
                )
            if found:
                return found[0].parent.resolve() / found[0].name
        self.missing.append(str(paths[0]))
        return None

    def video_of(self, file: Path, links: Iterable[str] = ()) -> Path | None:
        """For a file of one video's annotations, whose own name may be all that tells which."""
        if self.is_one_video:
            return self.videos.resolve()
        stem = re.sub(r"(?i)[ _.-]+(labels?|annotations?|gt|groundtruth)$", "", file.stem)
        return self.video([*links, str(file.parent / file.stem), str(file.parent / stem)], file)

    def info(self, video: Path) -> VideoInfo:
        try:
            return VideoFile(video, rate=self.rate).whole
        except VideoError as error:
            raise ActrecError(f"its times depend on {video}, which cannot be read: {error}") from error

    def stated_rate(self, why: str) -> float:
        if not self.annotation_rate:
            raise ActrecError(f"{why} Give it with dataset.annotation_rate=FPS (for evaluate, --annotation-rate).")
        self.notes.append(f"Its frames are taken as {self.annotation_rate:g} a second.")
        return self.annotation_rate

    def point(self, time: float) -> tuple[float, float] | None:
        """The start and end of an event that has no length."""
        if self.point_seconds:
            return time - self.point_seconds / 2, time + self.point_seconds / 2
        self.left_out["point events, which have no length until dataset.point_seconds gives one"] += 1
        return None
