"""Annotated recordings, and what is true of each of their frames. Frames here are the file's own."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from actrec.core.errors import VideoError
from actrec.core.progress import readable_time
from actrec.datasets.annotations.base import Mark
from actrec.datasets.base import Clip
from actrec.datasets.own import Listing
from actrec.video.info import UNREADABLE, VideoInfo

Gaps = Literal["background", "ignore"]

_Place = tuple[Path, str]

CLIP_SECONDS = 2.2  # a file this short is one window of a timeline, and so has none to learn
OVERLAP_SHARE = 0.1  # of a class's time: less is the slack of whoever pressed the keys


class Truth(NamedTuple):
    """The classes (frames, c) bool of each frame, and whether it is `known` (frames,). With none, it is background."""

    classes: np.ndarray
    known: np.ndarray

    def part(self, frames: range) -> Truth:
        return Truth(*(array[frames.start : frames.stop] for array in self))


def _info(video: Clip) -> VideoInfo:
    try:
        return video.whole
    except VideoError:
        return UNREADABLE


def _slice(frames: range | None) -> slice:
    return slice(frames.start, frames.stop) if frames else slice(None)


@dataclass(frozen=True, eq=False)
class Recording:
    """A whole `video`, its `bouts` in the order of their starts, and the parts that are `marked` as having no class.

    Those of the bouts that are `tested` are on that side of a split that the user gave.
    """

    video: Clip
    bouts: Sequence[Clip]
    tested: frozenset[Clip]
    marked: Sequence[tuple[range | None, Mark]]
    gaps: Gaps

    @cached_property
    def info(self) -> VideoInfo:
        """A video that cannot be read lasts until its last bout ends."""
        if (info := _info(self.video)) is not UNREADABLE:
            return info
        ends = [bout.span.stop for bout in self.bouts if bout.span and bout.span.stop < info.frames]
        return info._replace(frames=max(ends, default=1))

    def span(self, bout: Clip) -> range:
        return range(self.info.frames)[_slice(bout.span)]

    def truth(self, classes: Sequence[str], *, multi_label: bool) -> Truth:
        """Unless classes may overlap, a bout takes over from any that began before it."""
        shown = np.zeros((self.info.frames, len(classes)), bool)
        known, places = np.full(len(shown), self.gaps == "background"), {name: n for n, name in enumerate(classes)}
        for frames, mark in (pair for pair in self.marked if pair[1] is not Mark.WATCHED):
            known[_slice(frames)] = mark is Mark.BACKGROUND
        for bout in self.bouts:
            shown[own := _slice(bout.span)] &= multi_label
            shown[own, [places[label] for label in bout.labels][: None if multi_label else 1]] = True
            known[own] = True
        return Truth(shown, known)

    def seconds(self, frames: range) -> tuple[float, float]:
        return self.info.second_of(frames.start), self.info.second_of(frames.stop)


class Stretch(NamedTuple):
    """Frames of a recording that are trained on, or held out, together. They are of one `group`."""

    recording: Recording
    frames: range
    group: str
    tested: bool = False

    @property
    def is_whole(self) -> bool:
        return len(self.frames) == self.recording.info.frames

    @property
    def seconds(self) -> float:
        return len(self.frames) / self.recording.info.rate

    @property
    def clip(self) -> Clip:
        return replace(self.recording.video, group=self.group, span=None if self.is_whole else self.frames)

    @property
    def bouts(self) -> list[Clip]:
        """Those whose middle lies in it, cut to fit."""
        if self.is_whole:
            return list(self.recording.bouts)
        start, stop, spans = self.frames.start, self.frames.stop, map(self.recording.span, self.recording.bouts)
        return [
            replace(bout, span=range(max(span.start, start), min(span.stop, stop)))
            for bout, span in zip(self.recording.bouts, spans, strict=True)
            if span and start <= span[len(span) // 2] < stop
        ]


class Fold(NamedTuple):
    train: Sequence[Stretch]
    test: Sequence[Stretch] = ()


class Recordings(NamedTuple):
    """A data set's recordings, the `folds` that go with its splits, and all the stretches that may be `trained` on."""

    every: Sequence[Recording]
    folds: Sequence[Fold]
    trained: Sequence[Stretch]


def is_timed(listing: Listing) -> bool:
    """Whether its clips are bouts of recordings."""
    return any(_info(clip).seconds > CLIP_SECONDS for side in listing for clip in side if clip.span)


def _place(clip: Clip) -> _Place:
    return clip.path, str(clip.region)


def recordings_of(listing: Listing, gaps: Gaps) -> list[Recording]:
    """Each region of a file is one."""
    bouts, marked, tested = defaultdict[_Place, list[Clip]](list), defaultdict(list), frozenset(listing.test)
    for clip in (*listing.train, *listing.test):
        bouts[_place(clip)].append(clip)
    for clip, mark in listing.marked:
        marked[_place(clip)].append((clip.span, mark))
    first = {_place(clip): clip for clip, _ in listing.marked} | {place: own[0] for place, own in bouts.items()}
    return [
        Recording(
            Clip(clip.path, (), clip.group or str(clip.path), rate=clip.rate, region=clip.region),
            sorted(bouts[place], key=lambda bout: (bout.span.start, -len(bout.span)) if bout.span else (-1, 0)),
            tested.intersection(bouts[place]),
            marked[place],
            gaps,
        )
        for place, clip in sorted(first.items())
    ]


def classes_overlap(recordings: Sequence[Recording], classes: Sequence[str]) -> bool:
    shared, whole = np.zeros((2, len(classes)))
    for shown, _ in (each.truth(classes, multi_label=True) for each in recordings):
        shared, whole = shared + shown[shown.sum(1) > 1].sum(0), whole + shown.sum(0)
    return bool((shared > OVERLAP_SHARE * whole).any())


def gaps_note(recordings: Sequence[Recording], classes: Sequence[str]) -> str:
    """How much time has no class, and what becomes of it."""
    background = ignored = total = 0.0
    for each in recordings:
        (shown, known), rate = each.truth(classes, multi_label=True), each.info.rate
        background += (known & ~shown.any(1)).sum() / rate
        ignored, total = ignored + (~known).sum() / rate, total + len(known) / rate

    def share(seconds: float) -> str:
        return f"{readable_time(seconds)} of {readable_time(total)} ({100 * seconds / total:.0f} %)"

    said = [f"The gaps between bouts hold {share(background)}, and are background."] * bool(background)
    said += ["If they may hold bouts that nobody marked, give dataset.gaps=ignore."] * (
        bool(background) and recordings[0].gaps == "background"
    )
    said += [f"The gaps that are ignored hold {share(ignored)}."] * bool(ignored)
    return " ".join(said) or "The bouts leave no gaps."
