"""From a table's times to a video's frames. Errors name neither the file nor the line."""

import re
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

from actrec.core.errors import ActrecError
from actrec.video.info import VideoInfo

Unit = Literal["seconds", "milliseconds", "minutes", "frames"]

END_TOLERANCE_SECONDS = 1
TIME = re.compile(r"(?:(?:(\d+):)?(\d+):)?((?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d\d?)?)\s*(?:s|secs?)?")

_SECONDS = {"seconds": 1, "milliseconds": 1e-3, "minutes": 60}
_GROUPED = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """Those that these cells prove to be in use: the comma of 1,5 but not that of 1,500."""
    return {mark for cell in cells if not _GROUPED.fullmatch(cell) for mark in ".," if mark in cell}


class Clock(NamedTuple):
    """How a table gives its times: the unit of each of start, end and duration, and its `decimal_marks`."""

    units: Mapping[str, Unit]
    marks: set[str]

    def _number(self, role: str, cell: str, video: VideoInfo) -> float:
        unit = self.units[role]
        if not (match := TIME.fullmatch(cell)) or (unit != "seconds" and match[3] != cell):
            raise ActrecError(f"{role} is {cell!r}. Expected {unit}{', as in 75.5 or 1:15.5' * (unit == 'seconds')}.")
        hours, minutes, number = (float(part.replace(",", ".")) for part in match.groups("0"))
        if (match[2] and number >= 60) or (match[1] and minutes >= 60):
            raise ActrecError(f"{role} is {cell!r}. Expected minutes and seconds under 60, as in 1:15.5.")
        if (grouped := _GROUPED.fullmatch(cell)) and grouped[1] not in self.marks:
            whole = video.frames if unit == "frames" else (video.start + video.seconds) / _SECONDS[unit]
            usual_point = grouped[1] == "." and not self.marks and unit in {"seconds", "minutes"}
            if 1000 * number <= 1.05 * whole and not usual_point:
                raise ActrecError(
                    f"{role} is {cell!r}, which may or may not be in the thousands. Write it as 1234 or 1.2340."
                )
        if unit == "frames" and not number.is_integer():
            raise ActrecError(f"{role} is {cell!r}. Expected a whole number of frames.")
        return 3600 * hours + 60 * minutes + number

    def _second(self, role: str, number: float, video: VideoInfo) -> float:
        """Frames count from 0, and the one at the end is included."""
        if (unit := self.units[role]) != "frames":
            if not video.rated:
                raise ActrecError(
                    "the video states no rate, so its seconds are unknown. Give dataset.rate (for evaluate, --rate), "
                    "or a column fps, or times in frames."
                )
            return number * _SECONDS[unit]
        return number / video.rate if role == "duration" else video.second_of(number + (role == "end"))

    def span(self, cells: Mapping[str, str], video: VideoInfo) -> range:
        """`cells` are the times that a row gives, by role."""
        times = {role: self._second(role, self._number(role, cell, video), video) for role, cell in cells.items()}
        last, duration = video.start + video.seconds, times.get("duration")
        if "start" not in self.units and duration is not None and "end" in times:
            times["start"] = times["end"] - duration
        start = times.get("start", 0)
        # Beside a column of ends, a duration may be the whole video's.
        if duration is not None and ("end" not in self.units or start + duration <= last):
            times.setdefault("end", start + duration)
        unit = self.units[next(iter(cells))]
        advice = (
            f"Its times were taken as {unit}; name another unit with dataset.time_unit (for evaluate, --time-unit)."
        )
        return span_of(start, times.get("end"), video, advice)


def span_of(start: float, end: float | None, video: VideoInfo, advice: str) -> range:
    """The frames between two of a player's seconds, and at least one. The `advice` is for times past the end."""
    last = video.start + video.seconds
    if end is not None and end <= start:
        raise ActrecError(f"it ends at {end:g} s, which is not after its start at {start:g} s.")
    if (first := video.frame_at(start)) >= video.frames + (start < last) or (end or 0) > last + END_TOLERANCE_SECONDS:
        raise ActrecError(f"the video lasts only {last:.1f} s. {advice}")
    if end is not None and end <= video.start:
        raise ActrecError(f"it ends at {end:g} s, and the video's picture begins only at {video.start:g} s.")
    first = min(first, video.frames - 1)
    return range(first, max(video.frames if end is None else min(video.frame_at(end), video.frames), first + 1))
