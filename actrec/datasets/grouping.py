"""Which of a user's clips belong together, as their folders and names tell."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from unicodedata import normalize

from actrec.datasets.base import Clip
from actrec.datasets.sources import ucf_source

N_SHOWN = 3

_PEOPLE = [
    re.compile(rf"(?<![^\W\d_])({word}) ?(\d{{1,3}})(?!\d)")
    for word in ("person|subject|subj|sub|participant|actor|user|animal|mouse", "p", "s")
]
_COUNTED = "take|trial|rep|run|part|pt|seg|segment|chunk|clip|cam|camera"
_PART = re.compile(r"(.+?) ?(?<![^\W\d_])(?:part|pt|seg|segment|chunk) ?\d+")
_NO_NAME = re.compile(rf"(?:(?:{_COUNTED}|vid|video|img|mov|movie|rec|recording|sample|example|file|train|test) ?)*")


def group_name(text: str) -> str:
    """Anna, anna and `Anna.` are one person."""
    return " ".join(re.split(r"[\W_]+", normalize("NFKC", text).casefold())).strip() or text


def named_group(path: Path, label: str) -> str:
    """The person or source in a file's name, or nothing."""
    if ucf := ucf_source(path):
        return ucf
    name, own = group_name(path.name if path.is_dir() else path.stem), group_name(label)
    # The label must be whole, so that class 1 is not found in IMG_1234.
    whole = r"(?!\d)" if own[-1].isdigit() else r"(?![^\W\d_])"
    around = re.fullmatch(rf"(?:(.+) |){re.escape(own)}{whole}(.*)", name)
    rest = " ".join(around.groups("")) if around else name
    if person := next(filter(None, (pattern.search(rest) for pattern in _PEOPLE)), None):
        return person[1] + person[2]
    if around and not (own.isdigit() and not around[2]):  # IMG_1 is no clip of class 1 by a person IMG
        before = re.sub(rf"(?<=.)( ({_COUNTED}|t|c) ?\d+)+$", "", around[1] or "")
        after = re.sub(rf"( ({_COUNTED}|t|c) ?\d+| \d+)+$", "", re.sub(r"^\d+", "", around[2])).strip()
        if named := next((text for text in (before, after) if not _NO_NAME.fullmatch(text)), ""):
            return named
    return part[1] if (part := _PART.fullmatch(name)) else ""


def _subfolder(clip: Clip) -> str:
    folders = [normalize("NFC", part) for part in clip.path.parent.parts]
    inner = next((inner for outer, inner in reversed(list(pairwise(folders))) if outer == clip.labels[0]), "")
    return inner and group_name(inner)


def _summary(ways: dict[str, list[str]], n_clips: int) -> str:
    """`ways` holds the group of each clip that was grouped in that way."""
    if not ways:
        return (
            "Videos are not grouped, so if several show one person or scene, the score flatters the model. "
            "Give groups by subfolders, names or a table's column."
        )
    parts = []
    for way, groups in ways.items():
        names = sorted(set(groups))
        shown = ", ".join([*names[:N_SHOWN], *["..."] * (len(names) > N_SHOWN)])
        parts.append(f"{way} ({len(names)}: {shown})")
    alone = n_clips - sum(map(len, ways.values()))
    return f"Videos are grouped {', and '.join(parts)}." + f" In no group: {alone} of {n_clips}." * bool(alone)


def with_groups(clips: Sequence[Clip]) -> tuple[list[Clip], str]:
    """The clips, each with a group, and a sentence that says how.

    That is the one given; or the subfolder under the class's folder, if any class has several; or the source in the
    file's name, if the names give more than one; or else the file's own path.
    """
    open_ = [clip for clip in clips if not clip.group]
    folders = {clip: _subfolder(clip) for clip in open_}
    counts = Counter(label for label, _ in {(clip.labels[0], name) for clip, name in folders.items() if name})
    names = {clip: named_group(clip.path, clip.labels[0]) for clip in open_}
    found: dict[Path, tuple[str, str]] = {}  # a recording has one, whatever its segments' classes
    for way, groups, telling in (
        ("by their subfolders", folders, max(counts.values(), default=0) > 1),
        ("by their names", names, len(set(filter(None, names.values()))) > 1),
    ):
        for clip, group in groups.items():
            if telling and group:
                found.setdefault(clip.path, (way, group))
    segments, ways, grouped = Counter(clip.path for clip in open_), dict[str, list[str]](), []
    for clip in clips:
        way, group = ("as given", clip.group) if clip.group else found.get(clip.path, ("", str(clip.path)))
        if way or segments[clip.path] > 1:
            ways.setdefault(way or "by their recordings", []).append(group if way else clip.path.name)
        grouped.append(replace(clip, group=group))
    return grouped, _summary(ways, len(clips))
