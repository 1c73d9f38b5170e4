"""A long video as segments. A model of clips labels overlapping windows wherever something moves, and they vote."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import compress, pairwise
from typing import NamedTuple

import numpy as np

from actrec.core.task import NO_ACTION, UNLIKE, Task
from actrec.temporal.scores import run_edges, runs
from actrec.video.regions import Region

OVERLAP = 4
KEEPING_BAR = 0.7  # a label must reach the bar once, and this share throughout: a window may hold two actions


class _Span(NamedTuple):
    start: float
    end: float
    labels: tuple[str, ...]
    scores: dict[str, float]


class Segment(_Span):
    """From `start` to `end`, in seconds, of a video or of a `region` of it. `scores` are the mean probabilities there.

    Where `labels` is empty, `note` says why. `scores` is empty too if nothing moved.
    """

    note: str | None = None
    region: Region | None = None

    @property
    def label(self) -> str | None:
        return self.labels[0] if self.labels else None


class Cell(NamedTuple):
    """Frames that share their probabilities (c,), which are None where no motion was seen."""

    frames: range
    scores: np.ndarray | None
    familiarity: float = math.inf


# For each window, its probabilities and its familiarity, which is under 1 if it is unlike every class.
Judge = Callable[[Sequence[range]], Sequence[tuple | None]]


def _vote(stretch: range, length: int, judge: Judge) -> Iterator[Cell]:
    """Each cell gets the mean of the windows over it, weighted by how near to their middle it lies."""
    length = min(length, len(stretch))
    hop = max(length / OVERLAP, 1)
    starts = np.linspace(stretch.start, stretch.stop - length, 1 + math.ceil((len(stretch) - length) / hop)).round()
    found = judge([range(int(start), int(start) + length) for start in starts])
    edges = np.linspace(stretch.start, stretch.stop, 1 + math.ceil(len(stretch) / max(hop / 2, 1))).round().astype(int)
    for first, stop in pairwise(edges.tolist()):
        level = (first + stop - length) / 2  # the start of a window that is centred on the cell
        over = range(*np.searchsorted(starts, [level - length / 2, level + length / 2]))
        if len(votes := [own for index in over if (own := found[index])]) < len(over):
            yield Cell(range(first, stop), None)  # one window with no trajectories shows that the cell has none
        else:
            weights = length / 2 - np.abs(starts[over.start : over.stop] - level) + 1e-6
            scores, familiarity = (np.average([vote[field] for vote in votes], 0, weights) for field in (0, 1))
            yield Cell(range(first, stop), scores, float(familiarity))


def cells(stretches: Sequence[range], n_frames: int, length: int, judge: Judge) -> Iterator[Cell]:
    """The whole video. `judge` gives the probabilities of windows, which have `length` frames where there is room."""
    done = 0
    for stretch in [*stretches, range(n_frames, n_frames)]:
        if done < stretch.start:
            yield Cell(range(done, stretch.start), None)
        if stretch:
            yield from _vote(stretch, length, judge)
        done = stretch.stop


class Timeline(NamedTuple):
    """Cells that begin at these `seconds` (n + 1,), with the classes `shown` (n, c) in each and their `scores` (n, c).

    The scores are NaN where no motion was seen. Cells that are `unlike` (n,) every class show none.
    """

    seconds: np.ndarray
    shown: np.ndarray
    scores: np.ndarray
    unlike: np.ndarray | None = None

    @classmethod
    def voted(cls, found: Iterable[Cell], task: Task, seconds: Sequence[float], window: int = 0) -> Timeline:
        """`seconds` are those of the frames, and of the last one's end.

        A dip in familiarity that lasts under half a `window`, in frames, rests on too few windows to end a label.
        """
        frames, rows, familiarity = zip(*found, strict=True)
        shown = task.targets(() if row is None else task.predicted(row.tolist()) for row in rows)
        scores = np.array([np.full(len(task.classes), np.nan) if row is None else row for row in rows])
        edges, starts = np.array([*(each.start for each in frames), frames[-1].stop]), run_edges(shown)
        best = np.maximum.reduceat(familiarity, starts[:-1]).repeat(np.diff(starts))
        unlike = best < 1
        for start, stop in runs(np.array(familiarity) < KEEPING_BAR).tolist():
            unlike[start:stop] |= 2 * (edges[stop] - edges[start]) >= window
        return cls(np.take(seconds, edges), shown, scores).without(unlike)

    def without(self, unlike: np.ndarray) -> Timeline:
        return self._replace(shown=self.shown & ~unlike[:, None], unlike=unlike)

    def above(self, threshold: float) -> Timeline:
        """With no action where the best class is under this probability."""
        return self._replace(shown=self.shown & (self.scores.max(1, keepdims=True) >= threshold))

    def segments(self, classes: Sequence[str], region: Region | None = None) -> list[Segment]:
        """Neighbouring cells with the same classes, joined."""
        joined, lengths = [], np.diff(self.seconds) + 1e-9
        unlike = np.zeros(len(lengths), bool) if self.unlike is None else self.unlike
        for start, stop in pairwise(run_edges(np.column_stack([self.shown, unlike])).tolist()):
            scored, scores = start + np.flatnonzero(~np.isnan(self.scores[start:stop, 0])), {}
            if len(scored):
                scores = dict(zip(classes, np.average(self.scores[scored], 0, lengths[scored]).tolist(), strict=True))
            names = sorted(compress(classes, self.shown[start]), key=lambda name: -scores[name])
            first, last = self.seconds[[start, stop]].round(3).tolist()
            joined.append(segment := Segment(first, last, tuple(names), scores))
            segment.note, segment.region = None if names else UNLIKE if unlike[start] else NO_ACTION, region
        return joined
