"""What each of a table's columns means, by its heading or by the user's setting."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Literal, NamedTuple

from pydantic.dataclasses import dataclass

from actrec.core.errors import ActrecError
from actrec.core.settings import STRICT
from actrec.datasets.own import SIDES
from actrec.datasets.sheet import Sheet, plain
from actrec.datasets.times import TIME, Unit
from actrec.video.regions import is_rectangle

Heading = str | Literal[False] | int | None

TIMES = ("start", "end", "duration")


@dataclass(frozen=True, kw_only=True, config=STRICT)
class Columns:
    """The heading of each column. With None it is found by its usual names, and with False the table has none."""

    path: Heading = None
    label: Heading = None
    group: Heading = None
    split: Heading = None
    start: Heading = None
    end: Heading = None
    duration: Heading = None
    rate: Heading = None
    region: Heading = None


# For each role, patterns of `plain` headings. One counts only if no heading matches an earlier one.
_USUAL = {
    "path": (
        "path|file|filename|filepath|video|videopath",
        "(video|media|clip|movie|recording)(file)?(name|path)?|framedir",
    ),
    "label": ("labels?|class|classes|action", "(label|class|action)name|behaviou?r|activity|gesture", "category|event"),
    "group": (
        "(group|person|subject|participant)(id)?",
        "(person|subject|participant|actor|performer|signer|user|patient|animal|individual)(id|name|no|number)?",
        "session(id|name|no|number)?",
    ),
    "split": ("split|subset", "set|partition|dataset"),
    "rate": ("fps|framerate|framespersecond",),
    "region": ("region|roi",),
}
_UNITS: dict[str, Unit] = {
    "s|secs?|seconds?|ssmsec": "seconds",
    "(?:hh?)?mm?ss(?:ms)?|hms": "seconds",
    "ms|msecs?|millis|milliseconds?": "milliseconds",
    "frames?": "frames",
    "mins?|minutes?": "minutes",
}
_WORDS = {
    "start": "start|begin|from|onset|first(?=frame)",
    "end": "end|stop|finish|to|offset|last(?=frame)",
    "duration": "duration|dur|length",
}
_FILLER = "(?:t|time|timestamp|segment|action|event|bout|in|number|index|idx)*"
_TIMELY_HEADING = re.compile(r"time|frame|sec|segment|span|range|interval|period|^t\d?$")
_EDGE_HEADING = re.compile(r"start|begin|onset|offset|stop|(^|[^a-z])(end|in|out|t ?0|t ?min)([^a-z]|$)")
_RANGE = re.compile(rf"{TIME.pattern}\s*(-|\u2013|to)\s*{TIME.pattern}")


class Column(NamedTuple):
    """A column of a table. `unit` is that of a time, if its heading gives one."""

    place: int
    heading: str
    unit: Unit | None = None


def _timed(heading: str, words: str) -> tuple[int, Unit | None] | None:
    """If it names this time: how much its unit is preferred, and the unit."""
    for rank, (pattern, unit) in enumerate([("", None), *_UNITS.items()]):
        unit_first, unit_last = f"(?:{pattern}){_FILLER}(?:{words})", f"(?:{words}){_FILLER}(?:{pattern})"
        if re.fullmatch(f"{_FILLER}(?:{unit_first}|{unit_last}){_FILLER}", plain(heading)):
            return max(rank, 1), unit
    return None


def _stated_unit(heading: str) -> Unit | None:
    """Of a heading that the user has named, whatever else it says."""
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading).lower())
    endings = ["".join(words[first:]) for first in range(len(words))]
    return next((unit for text in (*endings, *words) for own, unit in _UNITS.items() if re.fullmatch(own, text)), None)


def _candidates(heading: Sequence[str], role: str, given: Heading) -> list[Column]:
    """The best matches for a role."""
    ranked = defaultdict[int, list[Column]](list)
    for place, cell in enumerate(heading):
        if given is not None:
            if given is not False and plain(cell) == plain(str(given)):
                ranked[cell.strip() != given].append(Column(place, cell, _stated_unit(cell)))
        elif role in TIMES:
            if found := _timed(cell, _WORDS[role]):
                ranked[found[0]].append(Column(place, cell, found[1]))
        else:
            for rank, pattern in enumerate(_USUAL[role]):
                ranked[rank] += [Column(place, cell)] * bool(re.fullmatch(pattern, plain(cell)))
    return next((ranked[rank] for rank in sorted(ranked) if ranked[rank]), [])


def is_heading(cells: Sequence[str], given: Columns) -> bool:
    return all(_candidates(cells, role, getattr(given, role)) for role in ("path", "label"))


def setting(role: str) -> str:
    return f"dataset.columns.{role}=HEADING (for evaluate, --column {role}=HEADING)"


def find_columns(sheet: Sheet, given: Columns, *, has_regions: bool = False) -> dict[str, Column]:
    """The columns that a table has, by role. Errors do not name the file."""
    heading, found = list(sheet.heading), dict[str, Column]()
    for role, name in sorted(asdict(given).items(), key=lambda item: item[1] is None):
        best = _candidates(heading, role, name)
        if role == "split" and name is None:  # a `set` may also be one of exercises
            unsure = [each for each in best if not re.fullmatch(_USUAL[role][0], plain(each.heading))]
            best = [x for x in best if x not in unsure or SIDES.keys() & map(str.lower, sheet.column(x.place))]
        if role == "region" and name is None and not has_regions:  # a `region` may also be one of a country
            best = [each for each in best if any(map(is_rectangle, sheet.column(each.place)))]
        if len(best) > 1:
            both = " and ".join(repr(each.heading) for each in best)
            raise ActrecError(f"{both} could each be the {role}. Rename one, or choose with {setting(role)}.")
        if best:
            found[role], heading[best[0].place] = best[0], ""
        elif name not in (None, False):
            raise ActrecError(f"there is no column {name!r} for the {role}. It has {', '.join(sheet.heading)}.")
    if "start" not in found and "end" not in found:
        found.pop("duration", None)  # then it is the video's own
    elif "start" not in found and given.end is None and "offset" in plain(found["end"].heading):
        if "duration" not in found:
            raise ActrecError(f"{found['end'].heading!r} could be the start or the end. Say which: {setting('start')}.")
        found["start"] = found.pop("end")
    return found


def unused(sheet: Sheet, columns: Mapping[str, Column]) -> list[Column]:
    used = {column.place for column in columns.values()}
    return [
        Column(place, cell) for place, cell in enumerate(sheet.heading) if place not in used and sheet.column(place)
    ]


def _mostly(pattern: re.Pattern[str], cells: Sequence[str]) -> bool:
    return 2 * sum(bool(pattern.fullmatch(cell)) for cell in cells) > len(cells)


def _doubts(sheet: Sheet, columns: dict[str, Column]) -> Iterator[str]:
    others = {column: sheet.column(column.place) for column in unused(sheet, columns)}
    for column, cells in others.items():
        if (marks := set(map(plain, cells))) & {"start", "begin", "onset"} and marks & {"stop", "end", "offset"}:
            yield f"{column.heading!r} marks START and STOP rows, and each segment needs one row with both its times"
        if _mostly(_RANGE, cells) and _TIMELY_HEADING.search(plain(column.heading)) and "start" not in columns:
            yield f"{column.heading!r} holds ranges, and a start and an end need a column each"
    numeric = [column for column, cells in others.items() if _mostly(TIME, cells)]
    by_video = defaultdict(list)
    for row in sheet.rows:
        by_video[row.cells[columns["path"].place]].append(row.cells)

    def varies(column: Column) -> bool:
        return any(len({cells[column.place] for cells in rows}) > 1 for rows in by_video.values())

    if len(read := [columns[role] for role in TIMES if role in columns]) > 1:
        return
    varying = list(filter(varies, numeric))
    suspects = [column for column in numeric if _EDGE_HEADING.search(column.heading.lower().replace("_", " "))]
    suspects += [x for x in varying if len(varying) > 1 or _TIMELY_HEADING.search(plain(x.heading))]
    suspects += [x for x in numeric if read and _TIMELY_HEADING.search(plain(x.heading))]
    if suspects:
        yield f"{' and '.join(repr(x.heading) for x in dict.fromkeys(suspects))} may say where the segments lie"
    if read and varies(read[0]):
        yield f"a video has several segments, and only {read[0].heading!r} to bound them"


def check_times_are_read(sheet: Sheet, columns: dict[str, Column], given: Columns) -> None:
    """Refuse times that are not understood, or whole recordings would be labelled."""
    if given.start is not False and given.end is not False and (doubt := next(_doubts(sheet, columns), None)):
        raise ActrecError(
            f"{doubt}. For segments, name the columns start and end, or give {setting('start')} and likewise the end. "
            "If there are no such times, give dataset.columns.start=false or dataset.columns.end=false."
        )
