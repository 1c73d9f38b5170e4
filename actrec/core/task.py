"""What is to be recognised, and how an answer is scored.

Letters: n videos, c classes. `targets` is (n, c) bool. `scores` is (n, c), with a row of NaN for a video that could
not be read.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

Metric = Literal["accuracy", "mAP"]

NO_ACTION = "no action"  # the note on a timeline's background
UNLIKE = "unlike every class"


class Curve(NamedTuple):
    """Recall and precision at each threshold that finds more of a class's videos, the highest first."""

    recall: np.ndarray
    precision: np.ndarray

    @property
    def area(self) -> float:
        """Average precision, without interpolation."""
        return float(np.diff(self.recall, prepend=0) @ self.precision)


def precision_recall(truth: np.ndarray, scores: np.ndarray) -> Curve:
    """The precision-recall curve for one class that has videos. Equal scores pass a threshold together, and NaN never
    does.
    """
    ranked, positives = np.sort(-scores), np.sort(-scores[truth])
    thresholds = np.unique(positives[~np.isnan(positives)])
    found, passed = (np.searchsorted(values, thresholds, side="right") for values in (positives, ranked))
    return Curve(found / len(positives), found / passed)


def top_is_right(targets: np.ndarray, scores: np.ndarray) -> np.ndarray:
    return targets[np.arange(len(targets)), scores.argmax(1)] & ~np.isnan(scores[:, 0])


@dataclass(frozen=True, kw_only=True)
class Task:
    """The classes and the metric.

    With `multi_label`, a video may show several classes. A `background` class is learnt, but left out of mAP.
    """

    classes: Sequence[str]
    metric: Metric = "accuracy"
    multi_label: bool = False
    background: str | None = None

    def targets(self, labels: Iterable[Sequence[str]]) -> np.ndarray:
        return np.array([[name in names for name in self.classes] for names in labels], bool)

    def predicted(self, scores: Sequence[float]) -> tuple[str, ...]:
        """The best class and, if there may be several, the others that are more likely than not."""
        (_, best), *rest = sorted(zip(scores, self.classes, strict=True), key=lambda pair: -pair[0])
        return best, *(name for score, name in rest if self.multi_label and score > 0.5)

    def curves(self, targets: np.ndarray, scores: np.ndarray) -> dict[str, Curve]:
        """One for each class that has videos."""
        columns = zip(self.classes, targets.T, scores.T, strict=True)
        return {name: precision_recall(truth, values) for name, truth, values in columns if truth.any()}

    def score(self, targets: np.ndarray, scores: np.ndarray) -> float:
        """The metric, in percent."""
        if self.metric == "accuracy":
            return 100 * float(top_is_right(targets, scores).mean())
        areas = [curve.area for name, curve in self.curves(targets, scores).items() if name != self.background]
        return 100 * sum(areas) / max(len(areas), 1)
