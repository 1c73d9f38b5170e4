"""A row for each frame: a column of 0 and 1 for each class, a column of names, or just a name on each line."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from actrec.core.errors import ActrecError
from actrec.datasets.annotations.base import Bout, Mark, Reading, number
from actrec.datasets.columns import TIMES, Columns, find_columns
from actrec.datasets.sheet import Row, Sheet, plain

MAX_ROWS = 2 * 10**6
SPARE_FRAMES = 3  # by which decoders differ in their counts

_NUMBERING = re.compile(r"|unnamed0|index|frames?(id|idx|index|no|num|number)?")
_CLOCK = re.compile(r"time(s|stamp|ms|sec)?|seconds")
_MARKS = {"1": True, "1.0": True, "1,0": True, "true": True, "0": False, "0.0": False, "0,0": False, "false": False}
_MARKS_UNKNOWN = {"-1", "-1.0", "-1,0", "nan", ""}

Labels = tuple[str | Mark, ...]


class _Frame(NamedTuple):
    place: int
    line: int
    labels: Labels


def _named(name: str) -> Labels:
    return (Mark.BACKGROUND,) if plain(normalize("NFKC", name)) in {"", "background"} else (normalize("NFC", name),)


def may_be_heading(cells: Sequence[str]) -> bool:
    """It has two names, or one after the unnamed column of numbers that pandas writes."""
    named = [bool(cell.strip()) for cell in cells]
    return sum(named) > 1 or named == [False, True]


def _flagged(sheet: Sheet, classes: Sequence[int], row: Row) -> Labels:
    cells = {sheet.heading[place]: row.cells[place].lower() for place in classes}
    if wrong := [name for name, cell in cells.items() if cell not in _MARKS and cell not in _MARKS_UNKNOWN]:
        raise ActrecError(f"line {row.line}: {wrong[0]!r} is {cells[wrong[0]]!r}. Expected 1, 0, or -1 for unknown.")
    names = tuple(name for name, cell in cells.items() if _MARKS.get(cell) and plain(name) != "background")
    return names or (Mark.BACKGROUND if any(cell in _MARKS for cell in cells.values()) else Mark.UNKNOWN,)


def _bouts(video: Path, frames: Sequence[_Frame], reading: Reading) -> Iterator[Bout]:
    """The rows are the video's own frames if they are as many, or are numbered and leave some out."""
    info, first, count = reading.info(video), frames[0].place, frames[-1].place - frames[0].place + 1
    is_whole = first <= 1 and count == len(frames)
    first, rate = first if is_whole else 0, None
    if reading.annotation_rate or (is_whole and abs(count - info.frames) > SPARE_FRAMES):
        rate = reading.stated_rate(
            f"it has {count} rows, and {video.name} {info.frames} frames, so its rate is unknown."
        )
    for label in dict.fromkeys(label for frame in frames for label in frame.labels):
        own = enumerate(frame for frame in frames if label in frame.labels)
        for _, pairs in groupby(own, lambda pair: pair[1].place - pair[0]):
            run = [frame for _, frame in pairs]
            edges = run[0].place - first, run[-1].place - first + 1
            if rate or not is_whole or edges[0] < info.frames:
                start, end = (info.start + edge / rate if rate else info.second_of(edge) for edge in edges)
                yield Bout(video, label, start, end, f"lines {run[0].line}-{run[-1].line}")


def read_names(path: Path, text: str, reading: Reading) -> Iterator[Bout]:
    if video := reading.video_of(path):
        names = text.rstrip().split("\n")
        yield from _bouts(video, [_Frame(n, n + 1, _named(name.strip())) for n, name in enumerate(names)], reading)


def is_per_frame(sheet: Sheet) -> bool:
    """Its first row tells: it has a frame's number beside a name, or else mostly flags."""
    headings, flags = list(map(plain, sheet.heading)), _flag_columns(sheet)
    numbered = any(name.startswith("frame") and name != "frames" and _NUMBERING.fullmatch(name) for name in headings)
    if not (numbered or 2 * len(flags) >= len(headings)):
        return False
    if "label" in (columns := find_columns(sheet, Columns())):
        return numbered and not columns.keys() & TIMES
    return bool(flags) and (numbered or "path" not in columns)


def _flag_columns(sheet: Sheet) -> list[int]:
    return [
        place
        for place, (name, cell) in enumerate(zip(map(plain, sheet.heading), sheet.rows[0].cells, strict=True))
        if cell.lower() in _MARKS.keys() | _MARKS_UNKNOWN and not (_NUMBERING.fullmatch(name) or _CLOCK.fullmatch(name))
    ]


def read_rows(path: Path, sheet: Sheet, reading: Reading) -> Iterator[Bout]:
    columns = find_columns(sheet, Columns())
    classes = [place for place in _flag_columns(sheet) if "path" not in columns or place != columns["path"].place]
    if "label" not in columns:
        reading.notes.append(f"Its columns of classes: {', '.join(sheet.heading[place] for place in classes)}.")
    numbering = [place for place, name in enumerate(sheet.heading) if _NUMBERING.fullmatch(plain(name))]
    by_video = defaultdict[str, dict[int, _Frame]](dict)
    for row in sheet.rows:
        frames = by_video[row.cells[columns["path"].place] if "path" in columns else ""]
        place = int(number(row.cells[numbering[-1]], f"line {row.line}: the frame")) if numbering else len(frames)
        labels = _named(row.cells[columns["label"].place]) if "label" in columns else _flagged(sheet, classes, row)
        frames[place] = _Frame(place, row.line, frames[place].labels + labels if place in frames else labels)
    for link, frames in by_video.items():
        if video := reading.video([link], path) if link else reading.video_of(path):
            yield from _bouts(video, sorted(frames.values()), reading)
