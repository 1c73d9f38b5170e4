"""Label Studio's JSON and JSON-MIN exports, and single annotations.

Timeline labels count frames from 1, with the end included, at a rate that only the project's labelling config holds.
"""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from actrec.core.errors import ActrecError
from actrec.datasets.annotations.base import Bout, Mark, Reading, number
from actrec.video.paths import VIDEO_SUFFIXES

Json = Mapping[str, Any]

_NO_RATE = (
    "Label Studio counts frames at the frameRate of the project's <Video> tag, or 24 if that has none, and its export "
    "does not hold that rate."
)


def is_task(found: Any) -> bool:
    return isinstance(found, dict) and bool(found.keys() & {"annotations", "result", "annotation_id"})


def _data_and_annotations(task: Json) -> tuple[Json, list[Json]]:
    if "annotations" in task:
        return task["data"], task["annotations"]
    if "result" in task:
        return task["task"]["data"] if isinstance(task.get("task"), dict) else {}, [task]
    values = [value for each in task.values() if isinstance(each, list) for value in each if isinstance(value, dict)]
    return task, [{"result": [{"value": value} for value in values], "completed_by": task.get("annotator")}]


def _links(data: Json) -> Iterator[str]:
    """An upload's name gets a prefix, and a local file's path is a query."""
    for url in (urlsplit(value) for value in data.values() if isinstance(value, str)):
        if (link := parse_qs(url.query).get("d", [unquote(url.path)])[0]).lower().endswith(VIDEO_SUFFIXES):
            yield from (link, re.sub(r"^[0-9a-f]{8}-", "", PurePosixPath(link).name))


def _times(value: Json, reading: Reading) -> Iterator[tuple[Any, float, float]]:
    """Labels, start and end. Labels on a video's sound track are in seconds."""
    if "timelinelabels" in value:
        for frames in value["ranges"]:
            first, last = (number(frames[key], f"a range's {key}") for key in ("start", "end"))
            rate = reading.stated_rate(_NO_RATE)
            yield value["timelinelabels"], max(first - 1, 0) / rate, last / rate
    elif value.keys() >= {"labels", "start", "end"}:
        yield value["labels"], number(value["start"], "a start"), number(value["end"], "an end")
    else:
        reading.left_out["results that are no stretches of time"] += 1


def _annotator(annotation: Json) -> str:
    who = annotation.get("completed_by")
    return str(who.get("email") or who["id"] if isinstance(who, dict) else who)


def read_tasks(path: Path, tasks: list[Json], reading: Reading) -> Iterator[Bout]:
    for index, task in enumerate(tasks, start=1):
        data, every = _data_and_annotations(task)
        reading.left_out["cancelled annotations"] += sum(bool(each.get("was_cancelled")) for each in every)
        done = [each for each in every if not each.get("was_cancelled") and reading.wants(_annotator(each))]
        if not (annotations := [each for each in done if each.get("ground_truth")] or done):
            reading.left_out["tasks with no annotation"] += 1
            continue
        links, row = list(_links(data)), f"task {task.get('id', index)}"
        if not (video := reading.video(links, path) if links else reading.video_of(path)):
            continue
        if reading.group and reading.group not in data:
            raise ActrecError(f"{row} has no {reading.group!r} for the group. Its data has: {', '.join(data)}.")
        for annotation in annotations:
            watched = Bout(
                video, Mark.WATCHED, 0, 0, row, _annotator(annotation), group=str(data.get(reading.group or "", ""))
            )
            yield watched
            for place, result in enumerate(annotation["result"], start=1):
                for labels, start, end in _times(result.get("value", {}), reading):
                    where = f"{row}, region {result.get('id', place)}"
                    for label in map(str, labels) if labels else [Mark.UNKNOWN]:
                        yield watched._replace(label=label, start=start, end=end, row=where)
