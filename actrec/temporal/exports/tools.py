"""Timelines as other programs read them: a BORIS project, ELAN's files, and SubRip subtitles."""

import json
import mimetypes
import os
import re
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from actrec.datasets.annotations.segments import WORD_JOINER
from actrec.temporal.exports.bouts import Labelled

N_PLAYERS = 8

_REGION = {"label": "region", "description": "", "type": "text", "default value": "", "possible values": ""}
_SCHEMA = {
    "xmlns:xsi": "http://www.w3.org/2001/XMLSchema-instance",
    "xsi:noNamespaceSchemaLocation": "http://www.mpi.nl/tools/elan/EAFv3.0.xsd",
}


def _observation(recording: Labelled, date: str) -> dict[str, object]:
    link, info = str(recording.video.path), recording.video.whole
    media = {"length": recording.segments[-1].end, "fps": info.rate, "hasVideo": True, "hasAudio": False}
    events = sorted(
        (time, is_start, bout.label) for bout in recording.bouts for is_start, time in enumerate(bout[1::-1])
    )
    return {
        "type": "MEDIA",
        "date": date,
        "description": "Predicted by actrec",
        "file": {str(player): [link] * (player == 1) for player in range(1, N_PLAYERS + 1)},
        "media_info": {key: {link: value} for key, value in media.items()} | {"offset": {"1": 0.0}},
        "time offset": 0.0,
        "events": [[time, "", label, "", ""] for time, _, label in events],
        "independent_variables": {"region": str(recording.video.region)} if recording.video.region else {},
        "close_behaviors_between_videos": False,
        "visualize_spectrogram": False,
    }


def boris_project(recordings: Sequence[Labelled], classes: Sequence[str]) -> str:
    """An observation for each recording, and a state event for each class."""
    date, empty = (
        datetime.now().isoformat(timespec="seconds"),
        ("key", "description", "category", "excluded", "coding map"),
    )
    project = {
        "project_format_version": "7.0",
        "project_name": "actrec's timelines",
        "project_description": "",
        "project_date": date,
        "time_format": "hh:mm:ss",
        "behaviors_conf": {
            str(number): {"type": "State event", "code": name, "modifiers": {}} | dict.fromkeys(empty, "")
            for number, name in enumerate(classes)
        },
        "behavioral_categories": [],
        **{key: {} for key in ("subjects_conf", "coding_map", "converters")},
        "independent_variables": {"0": _REGION} if any(each.video.region for each in recordings) else {},
        "observations": {each.name.as_posix(): _observation(each, date) for each in recordings},
    }
    return json.dumps(project, indent=1) + "\n"


def elan_document(recording: Labelled, classes: Sequence[str], folder: Path, *, multi_label: bool) -> str:
    """For a file in the `folder`. A tier's annotations may not overlap, so classes that can each get their own."""
    now, video, bouts = datetime.now().astimezone().isoformat(timespec="seconds"), recording.video.path, recording.bouts
    document = Element("ANNOTATION_DOCUMENT", _SCHEMA, AUTHOR="actrec", DATE=now, FORMAT="3.0", VERSION="3.0")
    header = SubElement(document, "HEADER", MEDIA_FILE="", TIME_UNITS="milliseconds")
    media = SubElement(header, "MEDIA_DESCRIPTOR", MEDIA_URL=video.as_uri())
    media.set("MIME_TYPE", mimetypes.guess_type(video.name)[0] or "video/*")
    if video.drive == folder.absolute().drive:
        media.set("RELATIVE_MEDIA_URL", quote(os.fsencode("./" + Path(os.path.relpath(video, folder)).as_posix())))
    SubElement(header, "PROPERTY", NAME="lastUsedAnnotationId").text = str(len(bouts))
    if recording.video.region:
        SubElement(header, "PROPERTY", NAME="region").text = str(recording.video.region)
    order, slots = SubElement(document, "TIME_ORDER"), dict[tuple[int, ...], str]()
    for time, *key in sorted(
        (time, index, side) for index, bout in enumerate(bouts) for side, time in enumerate(bout[:2])
    ):
        slots[*key] = f"ts{len(slots) + 1}"
        SubElement(order, "TIME_SLOT", TIME_SLOT_ID=slots[*key], TIME_VALUE=str(round(1000 * time)))
    names = classes if multi_label else ["actions"]
    tiers = {name: SubElement(document, "TIER", LINGUISTIC_TYPE_REF="action", TIER_ID=name) for name in names}
    for index, bout in enumerate(bouts):
        times = {f"TIME_SLOT_REF{side + 1}": slots[index, side] for side in (0, 1)}
        holder = SubElement(tiers[bout.label if multi_label else "actions"], "ANNOTATION")
        annotation = SubElement(holder, "ALIGNABLE_ANNOTATION", times, ANNOTATION_ID=f"a{index + 1}")
        SubElement(annotation, "ANNOTATION_VALUE").text = bout.label
    SubElement(
        document, "LINGUISTIC_TYPE", LINGUISTIC_TYPE_ID="action", TIME_ALIGNABLE="true", GRAPHIC_REFERENCES="false"
    )
    indent(document)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(document, "unicode")}\n'


def _clock(seconds: float) -> str:
    minutes, milliseconds = divmod(round(1000 * seconds), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds // 1000:02},{milliseconds % 1000:03}"


def subtitles(recording: Labelled) -> str:
    """One for each bout."""
    texts = (re.sub(r"[<{&\\]|--", rf"\g<0>{WORD_JOINER}", bout.label) for bout in recording.bouts)
    cues = enumerate(zip(recording.bouts, texts, strict=True), start=1)
    return "".join(
        f"{number}\n{_clock(bout.start)} --> {_clock(bout.end)}\n{text}\n\n" for number, (bout, text) in cues
    )
