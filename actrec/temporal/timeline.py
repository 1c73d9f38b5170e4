"""A long video as segments: overlapping windows are labelled wherever something moves, and their votes are joined."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from actrec.core.task import Task

OVERLAP = 4
NO_ACTION = "no action"


class Segment(NamedTuple):
    """From `start` to `end`, in seconds. `scores` are the mean probabilities there.

    With no action, `labels` is empty, and so is `scores` if nothing moved.
    """

    start: float
    end: float
    labels: tuple[str, ...]
    scores: dict[str, float]

    @property
    def label(self) -> str | None:
        return self.labels[0] if self.labels else None


class Cell(NamedTuple):
    """Frames that share their probabilities (c,), which are None where no motion was seen."""

    frames: range
    scores: np.ndarray | None


Judge = Callable[[Sequence[range]], Sequence[Sequence[float] | None]]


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
        votes = [(length / 2 - abs(starts[index] - level), found[index]) for index in over]
        if any(scores is None for _, scores in votes):  # one window with no trajectories shows that the cell has none
            yield Cell(range(first, stop), None)
        else:
            weights, rows = zip(*votes, strict=True)
            yield Cell(range(first, stop), np.average(rows, axis=0, weights=np.add(weights, 1e-6)))


def cells(stretches: Sequence[range], n_frames: int, length: int, judge: Judge) -> Iterator[Cell]:
    """The whole video. `judge` gives the probabilities of windows, which have `length` frames where there is room."""
    done = 0
    for stretch in [*stretches, range(n_frames, n_frames)]:
        if done < stretch.start:
            yield Cell(range(done, stretch.start), None)
        if stretch:
            yield from _vote(stretch, length, judge)
        done = stretch.stop


def segments(
    found: Iterator[Cell], task: Task, second_of: Callable[[int], float], threshold: float = 0
) -> list[Segment]:
    """Neighbouring cells with the same classes, joined. A best class under the `threshold` counts as no action."""

    def classes(cell: Cell) -> frozenset[str]:
        sure = cell.scores is not None and cell.scores.max() >= threshold
        return frozenset(task.predicted(cell.scores.tolist()) if sure and cell.scores is not None else ())

    joined = []
    for names, group in groupby(found, classes):
        run, scores = list(group), {}
        if scored := [(cell.scores, len(cell.frames)) for cell in run if cell.scores is not None]:
            rows, weights = zip(*scored, strict=True)
            scores = dict(zip(task.classes, np.average(rows, axis=0, weights=weights).tolist(), strict=True))
        start, end = (round(second_of(frame), 3) for frame in (run[0].frames.start, run[-1].frames.stop))
        joined.append(Segment(start, end, tuple(sorted(names, key=lambda name: -scores[name])), scores))
    return joined
