"""ELAN's .eaf files. A class is an annotation's value or, where the values tell nothing, its tier's name."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote
from xml.etree import ElementTree

from actrec.core.errors import ActrecError
from actrec.datasets.annotations.base import Bout, Mark, Reading, number
from actrec.video.paths import VIDEO_SUFFIXES


class _Annotation(NamedTuple):
    tier: str
    value: str
    bout: Bout


def _annotations(path: Path, reading: Reading) -> Iterator[_Annotation]:
    try:
        document = ElementTree.parse(path).getroot()
    except ElementTree.ParseError as error:
        raise ActrecError(f"it is not a whole ELAN file ({error}).") from error
    media = [
        each for each in document.iter("MEDIA_DESCRIPTOR") if each.get("MEDIA_URL", "").lower().endswith(VIDEO_SUFFIXES)
    ]
    first = media[0].attrib if media else {}
    links = [first.get("RELATIVE_MEDIA_URL", ""), first.get("MEDIA_URL", "").removeprefix("file://")]
    if not (video := reading.video_of(path, [*map(unquote, links), *links])):
        return
    reading.notes += ["Only the first video that a file links is read."] * (len(media) > 1)
    origin = number(first.get("TIME_ORIGIN", 0), "the video's offset")
    region = document.findtext("HEADER/PROPERTY[@NAME='region']", "")
    slots = {each.get("TIME_SLOT_ID"): each.get("TIME_VALUE") for each in document.iter("TIME_SLOT")}
    by_id = {each.get("ANNOTATION_ID"): each for each in document.iterfind("TIER/ANNOTATION/*")}
    for tier in (tier for tier in document.iter("TIER") if reading.wants(tier.get("TIER_ID", ""))):
        for annotation in tier.iterfind("ANNOTATION/*"):
            timed, row, name = annotation, f"annotation {annotation.get('ANNOTATION_ID')}", tier.get("TIER_ID", "")
            for _ in by_id:  # one that refers to another has that one's times
                if "ANNOTATION_REF" not in timed.attrib:
                    break
                timed = by_id[timed.get("ANNOTATION_REF")]
            times = [slots.get(timed.get(f"TIME_SLOT_REF{side}")) for side in (1, 2)]
            if None in times:
                raise ActrecError(f"{row} of {name!r} has no times. Align it, or choose tiers with dataset.only=[A,B].")
            start, end = ((origin + number(time, f"{row}: a time")) / 1000 for time in times)
            value = annotation.findtext("ANNOTATION_VALUE", "").strip()
            yield _Annotation(
                name, value, Bout(video, value, start, end, f"{name}, {row}", subject=name, region=region)
            )


def _named_by_tier(annotations: Sequence[_Annotation], reading: Reading) -> set[str]:
    """The tiers whose values are empty, or are all one mark that another tier uses likewise, such as `x`."""
    values = defaultdict[str, set[str]](set)
    for tier, value, _ in (each for each in annotations if each.tier not in reading.region_names):
        values[tier] |= {value} - {""}
    if reading.class_from:
        return set(values) if reading.class_from == "tier" else set()
    sole = Counter(min(own) for own in values.values() if len(own) == 1)
    return {tier for tier, own in values.items() if not own or (len(own) == 1 and sole[min(own)] > 1)}


def read_files(paths: Sequence[Path], reading: Reading) -> Iterator[tuple[Path, Bout]]:
    """They are read together, so that a tier means the same in all."""
    found: list[tuple[Path, _Annotation]] = []
    for path in paths:
        with reading.naming(path):
            found += [(path, each) for each in _annotations(path, reading)]
    named = _named_by_tier([each for _, each in found], reading)
    for tiers, how in ((named, "names"), ({each.tier for _, each in found} - named, "annotations' values")):
        if tiers:
            reading.notes.append(f"Tiers whose {how} give the class: {', '.join(sorted(tiers))}.")
    for path, (tier, value, bout) in found:
        reading.left_out["annotations with no value, whose time is not scored"] += not (value or tier in named)
        yield path, bout._replace(label=tier if tier in named else value or Mark.UNKNOWN)
