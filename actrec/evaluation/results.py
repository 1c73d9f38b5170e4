"""What a run found, and the figures derived from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np


class Outcome(NamedTuple):
    """One test video. If it could not be read, it has no prediction and no scores, and counts as wrong."""

    path: Path
    label: str
    predicted: str | None = None
    scores: Sequence[float] = ()


class SplitResult(NamedTuple):
    number: int
    n_train: int
    outcomes: Sequence[Outcome]
    curves: Mapping[str, Sequence[float]]

    @property
    def score(self) -> float:
        return 100 * fmean(outcome.predicted == outcome.label for outcome in self.outcomes)


class ClassResult(NamedTuple):
    """Percentages, over all splits. Recall is None for a class never tested, and precision for one never predicted."""

    name: str
    videos: int
    recall: float | None
    precision: float | None


@dataclass(frozen=True, kw_only=True)
class Result:
    dataset: str
    classes: Sequence[str]
    splits: Sequence[SplitResult]
    skipped: Mapping[Path, str]
    motionless: Sequence[Path]
    notes: Sequence[str]
    metric: str = "accuracy"

    @property
    def score(self) -> float:
        return fmean(split.score for split in self.splits)

    @property
    def outcomes(self) -> list[Outcome]:
        return [outcome for split in self.splits for outcome in split.outcomes]

    def confusion(self) -> np.ndarray:
        """Counts (c, c + 1) over all splits, by true class and prediction. The last column is for unreadable videos."""
        index = {name: position for position, name in enumerate([*self.classes, None])}
        counts = np.zeros((len(self.classes), len(index)), int)
        for outcome in self.outcomes:
            counts[index[outcome.label], index[outcome.predicted]] += 1
        return counts

    def per_class(self) -> list[ClassResult]:
        counts = self.confusion()
        rows = zip(
            self.classes, counts.diagonal().tolist(), counts.sum(1).tolist(), counts.sum(0).tolist(), strict=False
        )
        return [
            ClassResult(name, videos, 100 * right / videos if videos else None, 100 * right / named if named else None)
            for name, right, videos, named in rows
        ]

    def remarks(self) -> list[str]:
        """All that a reader should know before trusting the score."""
        remarks = list(self.notes)
        if self.motionless:
            remarks.append(f"Videos with no trajectories: {len(self.motionless)}. They stay in, as zero vectors.")
        if self.skipped:
            tested = len({outcome.path for outcome in self.outcomes if outcome.predicted is None})
            remarks.append(f"Unreadable videos: {len(self.skipped)}. Test videos among them count as wrong: {tested}.")
        return remarks
