"""The user's own videos, or segments of them, listed in a table."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from functools import cache, partial
from itertools import product
from pathlib import Path
from unicodedata import normalize

from pydantic.dataclasses import dataclass

from actrec.datasets.base import Clip
from actrec.datasets.own import SIDES, Listing, OwnSource, class_name
from actrec.datasets.sheet import Row, read_sheet
from actrec.errors import ActrecError, VideoError, first_few
from actrec.settings import STRICT
from actrec.video.decoders import probe
from actrec.video.file import VIDEO_SUFFIXES
from actrec.video.info import ASSUMED_RATE, VideoInfo

END_TOLERANCE_SECONDS = 1

_HEADINGS = {
    "path": ("path", "file", "filename", "filepath", "video", "videopath"),
    "label": ("label", "labels", "class", "classes", "action"),
    "group": tuple(word + end for word in ("group", "person", "subject", "participant") for end in ("", "id")),
    "split": ("split", "subset"),
    **{
        name: tuple(map("".join, product(("", "t", "time"), words, ("", "time"), ("", "s", "sec", "seconds", "mmss"))))
        for name, words in {"start": ("start", "begin", "from"), "end": ("end", "stop", "finish", "to")}.items()
    },
    "start in other units": ("startframe", "firstframe", "startms", "startmin"),
}
_COLUMNS = {heading: column for column, headings in _HEADINGS.items() for heading in headings}
_TIME = re.compile(r"(?:(?:(\d+):)?(\d+):)?((?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d\d?)?)\s*s?")
_UNREADABLE = VideoInfo((1, 1), 1, ASSUMED_RATE, 2**40)


def _look_like_segments(row: Row, other: Row) -> bool:
    """Whether they differ in two unread columns of times, as segments of one recording would."""
    return sum(a != b and bool(_TIME.fullmatch(a)) for a, b in zip(row.others, other.others, strict=False)) > 1


def _parts(cell: str) -> tuple[str, ...]:
    return tuple(sorted({part.strip() for part in re.split(r"[;|,]", cell)} - {""}))


def split_labels(cells: Iterable[str], known: Collection[str] = ()) -> dict[str, tuple[str, ...]]:
    """The labels in each cell. A class's own name may hold a separator, so the other cells decide.

    `;` and `|` separate if one of the parts occurs elsewhere. Commas do so only if all the parts stand alone elsewhere.
    """
    names = {*cells, *known}
    counts = Counter(part for name in names for part in _parts(name))

    def labels(cell: str) -> tuple[str, ...]:
        parts = _parts(cell)
        several = names.issuperset(parts) if "," in cell else any(counts[part] > 1 for part in parts)
        return parts if parts and several and cell not in known else (cell,)

    return {cell: labels(cell) for cell in names}


@dataclass(frozen=True, kw_only=True, config=STRICT)
class Table(OwnSource):
    """`root` is the table. Its paths start from `videos`, or else from its own folder.

    `classes` are names known beforehand, such as a model's, which help to tell how many labels a cell holds.
    """

    videos: Path | None = None
    classes: tuple[str, ...] = ()

    def _error(self, row: Row, problem: str) -> ActrecError:
        return ActrecError(f"{self.root}, line {row.line}: {problem}")

    def _paths(self, rows: list[Row]) -> dict[str, Path]:
        folder = (self.videos or self.root.parent).expanduser().absolute()

        def find(cell: str) -> Path:
            path = folder / os.path.expanduser(cell)  # noqa: PTH111 (unlike Path's, these never raise)
            return path if os.path.isfile(path) else folder / cell.replace("\\", "/")  # noqa: PTH113

        paths = {row.cells["path"]: find(row.cells["path"]) for row in rows}
        if missing := [cell for cell, path in paths.items() if not os.path.isfile(path)]:  # noqa: PTH113
            raise ActrecError(
                f"{len(missing)} of the {len(paths)} videos in {self.root} are missing:\n{first_few(missing)}\n"
                f"Expected paths that are absolute, or start from {folder}. "
                "Name another folder with dataset.videos=DIR or, for evaluate, --videos DIR."
            )
        return {cell: path.parent.resolve() / path.name for cell, path in paths.items()}

    def _second(self, row: Row, column: str) -> float | None:
        if (cell := row.cells.get(column)) is None:
            return None
        if not (match := _TIME.fullmatch(cell)):
            raise self._error(row, f"{column} is {cell!r}. Expected seconds, as in 75.5 or 1:15.5.")
        hours, minutes, seconds = (float(part.replace(",", ".")) for part in match.groups("0"))
        return 3600 * hours + 60 * minutes + seconds

    def _span(self, row: Row, info: Callable[[], VideoInfo]) -> range | None:
        start, end = self._second(row, "start"), self._second(row, "end")
        if start is None and end is None:
            return None
        video, start = info(), start or 0
        if end is not None and end <= start:
            raise self._error(row, f"it ends at {end:g} s, which is not after its start at {start:g} s.")
        if (first := video.frame_at(start)) >= video.frames or (end or 0) > video.seconds + END_TOLERANCE_SECONDS:
            raise self._error(row, f"the video lasts only {video.seconds:.1f} s. Expected start and end in seconds.")
        return range(first, max(video.frames if end is None else min(video.frame_at(end), video.frames), first + 1))

    def _side(self, row: Row, given: bool) -> str:
        if given and (cell := row.cells.get("split", "")).lower() not in SIDES:
            raise self._error(row, f"the split is {cell!r}. Expected train, val or test in every row, or in none.")
        return SIDES[cell.lower()] if given else "train"

    def _rows(self) -> list[Row]:
        rows = read_sheet(self.root, _COLUMNS, ("path", "label"))
        for row in rows:
            if "start in other units" in row.cells and "start" not in row.cells:
                raise self._error(row, "segments must be given in seconds, in columns named start and end.")
            for column in ("path", "label"):
                if column not in row.cells:
                    raise self._error(row, f"there is no {column}. Give one, or remove the row.")
            row.cells["label"] = class_name(" ".join(row.cells["label"].split()))
        return rows

    def _labels(self, rows: list[Row]) -> dict[str, tuple[str, ...]]:
        labels = split_labels([row.cells["label"] for row in rows], self.classes)
        spellings = defaultdict(set)
        for name in (name for names in labels.values() for name in names):
            spellings["".join(filter(str.isprintable, normalize("NFKC", name))).casefold().rstrip(".")].add(name)
        if mixed := [sorted(names) for names in spellings.values() if len(names) > 1]:
            raise ActrecError(f"{self.root}: the labels {' and '.join(map(repr, mixed[0]))} are nearly alike. Use one.")
        return labels

    def listing(self, suffixes: tuple[str, ...] = VIDEO_SUFFIXES) -> Listing:
        rows = self._rows()
        paths, labels, given = self._paths(rows), self._labels(rows), any("split" in row.cells for row in rows)

        @cache
        def info(path: Path) -> VideoInfo:
            if suffixes != VIDEO_SUFFIXES:
                raise ActrecError(f"{self.root} has a start or end, which needs videos, not files of descriptors.")
            try:
                return probe(path)
            except VideoError:  # it is reported with the other unreadable ones
                return _UNREADABLE

        sides: dict[str, dict[tuple[Path, range | None], Clip]] = defaultdict(dict)
        first: dict[Path, Row] = {}
        for row in rows:
            path, names = paths[row.cells["path"]], labels[row.cells["label"]]
            span, side = self._span(row, partial(info, path)), sides[self._side(row, given)]
            group = row.cells.get("group", "").casefold()
            clip = side.setdefault((path, span), Clip(path, names, group, span=span))
            if not span and _look_like_segments(row, first.setdefault(path, row)):
                raise self._error(
                    row, f"line {first[path].line} has this video too. For segments, name the columns start and end."
                )
            side[path, span] = replace(clip, labels=tuple(sorted({*clip.labels, *names})))
        return Listing.of(**{name: sorted(side.values(), key=_place) for name, side in sides.items()})


def _place(clip: Clip) -> tuple[Path, int]:
    """Clips are sorted, so that the order of the rows cannot change the folds."""
    return clip.path, clip.span.start if clip.span else 0
