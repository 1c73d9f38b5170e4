"""How good a timeline is, as the evaluation code of MS-TCN (Abu Farha and Gall, CVPR 2019) measures it.

A timeline is (frames, c) bool: the classes of each frame. A frame with none is background.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

OVERLAPS = (10, 25, 50)


def runs(marks: np.ndarray) -> np.ndarray:
    """The first frame, and the one after the last, (n, 2) of each run of True."""
    return np.flatnonzero(np.diff(marks, prepend=False, append=False)).reshape(-1, 2)


def run_edges(timeline: np.ndarray) -> np.ndarray:
    """The frames at which a row differs from the one before, with 0 and the length."""
    return np.concatenate([[0], 1 + np.flatnonzero((timeline[1:] != timeline[:-1]).any(1)), [len(timeline)]])


def _transcript(timeline: np.ndarray) -> list[bytes]:
    return [row.tobytes() for row in timeline[run_edges(timeline)[:-1]] if row.any()] if len(timeline) else []


def edit_score(truth: np.ndarray, found: np.ndarray) -> float:
    """100 less the Levenshtein distance of the two orders of segments, in percent of the longer."""
    numbers: dict[bytes, int] = {}
    one, other = (np.array([numbers.setdefault(row, len(numbers)) for row in _transcript(x)]) for x in (truth, found))
    costs = steps = np.arange(len(other) + 1)
    for row, item in enumerate(one, start=1):
        costs = np.append(row, np.minimum(costs[1:] + 1, costs[:-1] + (other != item)))
        costs = np.minimum.accumulate(costs - steps) + steps  # insertions
    return 100 * (1 - float(costs[-1]) / max(len(one), len(other), 1))


def hits(truth: np.ndarray, found: np.ndarray) -> np.ndarray:
    """For each of the `OVERLAPS`, how many of one class's true runs (n, 2) are the best match of a found one."""
    best = np.zeros(len(truth))
    for start, stop in found:
        near = slice(np.searchsorted(truth[:, 1], start, side="right"), np.searchsorted(truth[:, 0], stop))
        if len(others := truth[near]):
            shared = np.minimum(others[:, 1], stop) - np.maximum(others[:, 0], start)
            shares = 100 * shared / (others[:, 1] - others[:, 0] + stop - start - shared)
            place = near.start + shares.argmax()
            best[place] = max(best[place], shares.max())
    return (best[:, None] >= OVERLAPS).sum(0)


class Tally(NamedTuple):
    """Counts that add up over timelines.

    For each class, `frames` (c, 3) are the true ones, the found ones, and those that are both. `segments` (c, 5) are
    the true ones, the found ones, and the hits at each of the `OVERLAPS`. `background` is as `frames`.
    """

    n_frames: int
    n_right: int
    n_timelines: int
    edits: float
    frames: np.ndarray
    background: np.ndarray
    segments: np.ndarray

    @classmethod
    def of(cls, truth: np.ndarray, found: np.ndarray, known: np.ndarray) -> Tally:
        """Frames that are not `known` count for nothing, but still part the segments on either side."""
        truth, found = truth & known[:, None], found & known[:, None]
        pairs = [(runs(one), runs(other)) for one, other in zip(truth.T, found.T, strict=True)]
        empty = known & ~truth.any(1), known & ~found.any(1)
        return cls(
            int(known.sum()),
            int((known & (truth == found).all(1)).sum()),
            int(known.any()),
            edit_score(truth, found) * bool(known.any()),
            np.stack([truth.sum(0), found.sum(0), (truth & found).sum(0)], 1),
            np.array([empty[0].sum(), empty[1].sum(), (empty[0] & empty[1]).sum()]),
            np.array([[len(one), len(other), *hits(one, other)] for one, other in pairs]),
        )

    @classmethod
    def total(cls, tallies: Iterable[Tally]) -> Tally:
        return cls(*map(sum, zip(*tallies, strict=True)))  # type: ignore[arg-type]

    def scores(self) -> dict[str, float]:
        """In percent."""
        accuracy, edit = 100 * self.n_right / max(self.n_frames, 1), self.edits / max(self.n_timelines, 1)
        return {"accuracy": accuracy, "edit": edit, **f1_scores(self.segments.sum(0).tolist())}


def f1_scores(segments: Sequence[int]) -> dict[str, float]:
    """From a row of `Tally.segments`. Finding nothing where there is nothing is right."""
    n_true, n_found, *n_hits = segments
    return {
        f"f1_{overlap}": 200 * count / (n_true + n_found) if n_true + n_found else 100.0
        for overlap, count in zip(OVERLAPS, n_hits, strict=True)
    }
