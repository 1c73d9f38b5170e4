"""BORIS: a project, and its exports of tabular and of aggregated events, in their old and new forms."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple
from unicodedata import normalize

from actrec.core.errors import ActrecError
from actrec.datasets.annotations.base import Bout, Reading, number
from actrec.datasets.sheet import Sheet, plain
from actrec.video.regions import is_rectangle

LENGTH_TOLERANCE_SECONDS = 1

_MEDIA = ("source", "mediafile", "mediafilepath", "mediafilename")


class Event(NamedTuple):
    """`status` is START, STOP, POINT, or STATE for either of the first two. An aggregated one has its `stop`."""

    time: float
    subject: str
    behaviour: str
    modifier: str
    status: str
    row: str
    stop: float | None = None


@dataclass
class Observation:
    """The `files` of the first player run on one clock, which is `offset` ahead of the first one's own.

    `total` is their length together, where only the files that hold events are named.
    """

    name: str
    files: list[str]
    lengths: Mapping[str, float]
    offset: float = 0
    group: str = ""
    total: float | None = None
    region: str = ""
    events: list[Event] = field(default_factory=list)


def _paired(events: Sequence[Event]) -> Iterator[Event]:
    """A state's two events as one. Those of one behaviour may overlap if their modifiers differ."""
    counts = Counter(event[1:4] for event in events)
    mixed = {key[:2] for key, count in counts.items() if count % 2}
    begun: dict[tuple[Any, ...], Event] = {}
    for event in sorted(events, key=lambda event: event.time):
        key = event[1:3] if event[1:3] in mixed else event[1:4]
        if event.status == ("START" if key in begun else "STOP"):
            other = begun.get(key, event)
            break
        if key in begun:
            yield begun.pop(key)._replace(stop=event.time)
        else:
            begun[key] = event
    else:
        if not begun:
            return
        other = next(iter(begun.values()))
    raise ActrecError(
        f"{other.row}: the state events of {other.behaviour!r} are not paired, at or before {other.time:g} s. "
        "Pair them in BORIS, whose Observations menu can fix unpaired events."
    )


def _files_on_the_clock(
    observation: Observation, videos: Sequence[Path], reading: Reading
) -> Iterator[tuple[Path, float, float]]:
    """Each video, with the time at which it begins and its length."""
    begins, several = observation.offset, len(videos) > 1
    for link, video in zip(observation.files, videos, strict=True):
        length = observation.lengths.get(link) or (reading.info(video).seconds if several or observation.total else 0)
        yield video, begins, length if several else float("inf")
        begins += length
    if observation.total and observation.total - (begins - observation.offset) > LENGTH_TOLERANCE_SECONDS * len(videos):
        raise ActrecError(
            f"{observation.name!r} lasts {observation.total:g} s, which is longer than the videos that this export "
            "names, so their times are unknown. Give the .boris project instead."
        )


def _bouts(observation: Observation, path: Path, reading: Reading) -> Iterator[Bout]:
    if not reading.wants(observation.name):
        return
    if not (observation.files and observation.events):
        reading.left_out[f"observations with no {'events' if observation.files else 'video'}"] += 1
        return
    videos = [video for link in observation.files if (video := reading.video([link], path))]
    if len(videos) < len(observation.files):
        return
    files = list(_files_on_the_clock(observation, videos, reading))
    whole = [event for event in observation.events if event.status == "POINT" or event.stop is not None]
    halves = [event for event in observation.events if event.status != "POINT" and event.stop is None]
    if observation.offset:
        reading.notes.append("Each observation's time offset is taken off its events.")
    for event in (*whole, *_paired(halves)):
        if not (times := reading.point(event.time) if event.stop in (None, event.time) else (event.time, event.stop)):
            continue
        parts = [
            (video, max(times[0] - begins, 0), min(times[1] - begins, length))
            for video, begins, length in files
            if times[0] < begins + length and times[1] > begins
        ]
        if not parts:
            raise ActrecError(f"{event.row}: {event.time:g} s lies outside the observation's videos.")
        for video, start, end in parts:
            yield Bout(
                video,
                event.behaviour,
                start,
                end,
                event.row,
                observation.name,
                event.subject,
                observation.group,
                "",
                observation.region,
            )


def _all_bouts(observations: Sequence[Observation], path: Path, reading: Reading) -> Iterator[Bout]:
    events = [event for observation in observations for event in observation.events]
    if len({event.subject for event in events}) > 1:
        reading.notes.append("A behaviour counts whichever subject shows it. Subjects are not groups.")
    if any(event.modifier for event in events):
        reading.notes.append("Modifiers are not read.")
    for observation in observations:
        yield from _bouts(observation, path, reading)


def _region(variables: Mapping[str, Any]) -> str:
    """actrec's own projects keep it in a variable."""
    return text if is_rectangle(text := str(variables.get("region", ""))) else ""


def _group(variables: Mapping[str, Any], reading: Reading) -> str:
    if not reading.group:
        return ""
    if (found := {plain(name): value for name, value in variables.items()}.get(plain(reading.group))) is None:
        raise ActrecError(f"there is no variable {reading.group!r} for the group. It has: {', '.join(variables)}.")
    return str(found)


def read_project(path: Path, project: Mapping[str, Any], reading: Reading) -> Iterator[Bout]:
    kinds = {each["code"]: each["type"].upper()[:5] for each in project["behaviors_conf"].values()}
    observations = []
    for name, found in project["observations"].items():
        players = found["file"] if found["type"] == "MEDIA" else {}
        if any(files for player, files in players.items() if player != "1"):
            reading.notes.append("Only the first player's videos are read.")
        lengths, offset = (
            found.get("media_info", {}).get("length", {}),
            number(found.get("time offset", 0), "an offset"),
        )
        group = _group(found.get("independent_variables", {}), reading) if players else ""
        observations.append(observation := Observation(name, players.get("1", []), lengths, offset, group))
        observation.region = _region(found.get("independent_variables", {}))
        for index, (time, subject, code, modifier, *_) in enumerate(found["events"] if players else [], start=1):
            if code not in kinds:
                raise ActrecError(f"{name}, event {index}: {code!r} is not in the ethogram. Add it there.")
            row = f"{name}, event {index}"
            observation.events.append(
                Event(number(time, f"{row}: the time"), subject, code, modifier, kinds[code], row)
            )
    return _all_bouts(observations, path, reading)


def is_heading(cells: Sequence[str]) -> bool:
    names = set(map(plain, cells))
    timed = "time" in names or {"starts", "stops"} <= names
    return timed and "behavior" in names and bool(names & {"status", "behaviortype"} and names & set(_MEDIA))


def _observation(name: str, cells: Mapping[str, str], above: Sequence[Sequence[str]], reading: Reading) -> Observation:
    """The new forms describe it in every row. The old tabular one does so above the heading."""
    settings = {plain(row[0]): row[1] for row in above if len(row) > 1} | dict(cells)
    offset, group = number(settings.get("timeoffsets") or 0, "the time offset"), _group(settings, reading)
    if (source := cells.get("source")) is None:
        files = [row[1] for row in above if len(row) > 1 and plain(row[0]) == "player1"]
        total = None if files or cells.get("totallength", "NA") in {"", "NA"} else cells["totallength"]
        return Observation(name, files, {}, offset, group, None if total is None else number(total, "the total length"))
    first = re.match(r"(?i)player #1: ?(.*?)(?:\|player #|$)", source)
    files, stated = first[1].split(";") if first else [], cells.get("mediadurations", "").partition("|")[0].split(";")
    lengths = {file: number(x, "the duration") for file, x in zip(files, stated, strict=False) if x not in {"", "NA"}}
    return Observation(name, files, lengths, offset, group)


def read_export(path: Path, sheet: Sheet, reading: Reading) -> Iterator[Bout]:
    observations, named = dict[str, Observation](), defaultdict[str, dict[str, float]](dict)
    own_name = next((row[1] for row in sheet.above if len(row) > 1 and plain(row[0]) == "observationid"), path.stem)
    for line, row in sheet.rows:
        cells, where = dict(zip(map(plain, sheet.heading), row, strict=True)), f"line {line}"
        if (name := cells.get("observationid", own_name)) not in observations:
            observations[name] = _observation(name, cells, sheet.above, reading)
            observations[name].region = _region({row[0]: row[1] for row in sheet.above if len(row) > 1} | cells)
        status = (cells.get("status") or cells.get("behaviortype", "")).upper()
        if status not in {"START", "STOP", "POINT", "STATE"}:
            raise ActrecError(f"{where}: the type is {status!r}. Expected START, STOP, STATE or POINT.")
        time = number(cells["starts"] if "starts" in cells else cells["time"], f"{where}: the time")
        stop = number(cells["stops"], f"{where}: the stop") if "stops" in cells and status != "POINT" else None
        modifier = "|".join(cell for heading, cell in cells.items() if heading.startswith("modifier") and cell)
        subject = cells.get("subject", "").removeprefix("No focal subject")
        observations[name].events.append(
            Event(time, subject, normalize("NFC", cells["behavior"]), modifier, status, where, stop)
        )
        if (file := next((cells[key] for key in _MEDIA[1:] if key in cells), "")) not in {
            "",
            "NA",
            "LIVE",
            "Not found",
        }:
            named[name][file] = min(time, named[name].get(file, time))
    for name, observation in observations.items():
        observation.files = observation.files or sorted(named[name], key=named[name].__getitem__)
    return _all_bouts(list(observations.values()), path, reading)
