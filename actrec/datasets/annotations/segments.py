"""Formats that plainly list segments in seconds: ActivityNet's JSON, SubRip subtitles, and `predict --json`."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from actrec.core.errors import ActrecError
from actrec.datasets.annotations.base import Bout, Mark, Reading, number

WORD_JOINER = "\u2060"  # it shows as nothing, and keeps a player from taking a name for markup

_TIME = r"(\d+):(\d\d):(\d\d[.,]\d+)"


def is_activitynet(found: Any) -> bool:
    videos = found.get("database", found) if isinstance(found, dict) else None
    return bool(videos) and all(
        isinstance(each, dict) and "annotations" in each for each in dict(videos or {}).values()
    )


def read_activitynet(path: Path, found: Mapping[str, Any], reading: Reading) -> Iterator[Bout]:
    videos = found.get("database", found)
    annotated = {name: each for name, each in videos.items() if each["annotations"]}
    reading.left_out["videos with no annotations"] += len(videos) - len(annotated)
    has_split = len({each.get("subset") for each in annotated.values()}) > 1
    for name, each in annotated.items():
        if video := reading.video([name, f"v_{name}", name.removeprefix("v_")], path):
            group, split = str(each[reading.group]) if reading.group else "", each.get("subset", "") * has_split
            for index, annotation in enumerate(each["annotations"], start=1):
                row = f"{name}, annotation {index}"
                start, end = (number(time, f"{row}: a time") for time in annotation["segment"])
                yield Bout(video, str(annotation["label"]), start, end, row, group=group, split=split)


def read_subtitles(path: Path, text: str, reading: Reading) -> Iterator[Bout]:
    """Each line of a subtitle is a class."""
    if not (video := reading.video_of(path)):
        return
    for index, block in enumerate(filter(None, re.split(r"\n\s*\n", text.strip())), start=1):
        if not (cue := re.fullmatch(rf"(?:\d+\s*\n)?{_TIME} *--> *{_TIME}[^\n]*\n(.+)", block.strip(), re.DOTALL)):
            raise ActrecError(f"subtitle {index} is not a number, two times and a class's name.")
        parts = [number(part, "a time") for part in cue.groups()[:6]]
        start, end = (3600 * hours + 60 * minutes + seconds for hours, minutes, seconds in (parts[:3], parts[3:]))
        for label in cue[7].replace(WORD_JOINER, "").splitlines():
            yield Bout(video, label, start, end, f"subtitle {index}")


def is_prediction(found: Any) -> bool:
    return isinstance(found, dict) and found.keys() >= {"path", "labels", "scores"}


def read_predictions(path: Path, rows: list[Mapping[str, Any]], reading: Reading) -> Iterator[Bout]:
    for line, row in enumerate(rows, start=1):
        if "error" not in row and (video := reading.video([row["path"]], path)):
            for label in row["labels"] or [Mark.BACKGROUND]:
                yield Bout(
                    video,
                    label,
                    number(row["start"], "a start"),
                    number(row["end"], "an end"),
                    f"line {line}",
                    region=row.get("rectangle", ""),
                )
