"""Recordings' timelines as bouts, and the tables of those."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from actrec.core.spreadsheet import as_csv
from actrec.temporal.timeline import Segment
from actrec.video.file import VideoFile

_TOTALS = ("label", "bouts", "total_seconds", "share", "mean_seconds", "latency_seconds")


class Bout(NamedTuple):
    """An unbroken run of one class, in a player's seconds, with its mean probability."""

    start: float
    end: float
    label: str
    probability: float


class Labelled(NamedTuple):
    """A recording with its timeline. `name` is a path without a suffix, which no other recording of the set has."""

    video: VideoFile
    name: Path
    segments: Sequence[Segment]

    @property
    def place(self) -> tuple[str, str]:
        return str(self.video.path), str(self.video.region or "")

    @property
    def bouts(self) -> list[Bout]:
        """In the order of their starts. Those of different classes may overlap."""
        found = []
        for label in {name for segment in self.segments for name in segment.labels}:
            for shown, run in groupby(self.segments, lambda segment, label=label: label in segment.labels):  # type: ignore[misc]
                if shown and (own := [each for each in run if each.end > each.start]):
                    mean = fmean([x.scores[label] for x in own], [x.end - x.start for x in own])
                    found.append(Bout(own[0].start, own[-1].end, label, round(mean, 4)))
        return sorted(found)


def _table(rows: Sequence[Sequence[object]]) -> str:
    """The second column, of regions, is left out if it is empty."""
    return as_csv(rows if any(row[1] for row in rows[1:]) else ((row[0], *row[2:]) for row in rows))


def bouts_csv(recordings: Sequence[Labelled]) -> str:
    """It is also a table to train on."""
    rows = (
        (*each.place, label, start, end, round(end - start, 3), probability)
        for each in recordings
        for start, end, label, probability in each.bouts
    )
    return _table([("path", "region", "label", "start", "end", "duration", "probability"), *rows])


def _totals(bouts: Sequence[Bout], classes: Sequence[str], start: float, end: float) -> Iterator[Sequence[object]]:
    """Time counts where it lies. A bout counts, with its whole length, where it begins."""
    touching = [bout for bout in bouts if bout.start < end and bout.end > start]
    for label in classes:
        own = [bout for bout in touching if bout.label == label]
        begun, total = [x for x in own if x.start >= start], sum(min(x.end, end) - max(x.start, start) for x in own)
        of_begun = (fmean(x.end - x.start for x in begun), begun[0].start - start) if begun else (None, None)
        figures = total, total / (end - start) if end > start else None, *of_begun
        yield label, len(begun), *(None if figure is None else round(figure, 4) for figure in figures)


def totals_csv(recordings: Sequence[Labelled], classes: Sequence[str]) -> str:
    rows = (
        (*each.place, *row) for each in recordings for row in _totals(each.bouts, classes, 0, each.segments[-1].end)
    )
    return _table([("path", "region", *_TOTALS), *rows])


def bins_csv(recordings: Sequence[Labelled], classes: Sequence[str], seconds: float) -> str:
    rows: list[Sequence[object]] = [("path", "region", "bin_start", "bin_end", *_TOTALS)]
    for each in recordings:
        bouts, last = each.bouts, each.segments[-1].end
        edges = [*(round(seconds * number, 3) for number in range(math.ceil(round(last / seconds, 6)))), last]
        rows += [(*each.place, *pair, *row) for pair in pairwise(edges) for row in _totals(bouts, classes, *pair)]
    return _table(rows)
