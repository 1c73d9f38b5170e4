"""What a run found, and the figures derived from it."""

import html
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from statistics import fmean
from typing import NamedTuple

import numpy as np

from actrec.core.spreadsheet import class_headings
from actrec.core.task import Curve, Task, top_is_right
from actrec.datasets.base import Clip
from actrec.evaluation.interval import interval
from actrec.evaluation.learning_curve import CurvePoint, curve_remark, mean_curve
from actrec.evaluation.timelines import TimelineResult
lazy from actrec.evaluation.outputs import report_html

N_CONFUSED_PAIRS = 5
N_SUMMARY_PAIRS = 3
N_MISTAKES = 12
COLUMNS = ("split", "path", "label", "predicted")
MAIN = "features"  # the name of the branch that every run has


class Outcome(NamedTuple):
    """One test video. If it could not be read, it has no prediction and no scores, and counts as wrong.

    Its prediction is a forced choice, even if the model would have `refused` it as unlike every class.
    """

    path: str
    labels: Sequence[str]
    predicted: Sequence[str] = ()
    scores: Sequence[float] = ()
    clip: Clip | None = None
    refused: bool = False

    @classmethod
    def of(cls, clip: Clip, task: Task, scores: Sequence[float], *, refused: bool = False) -> Outcome:
        return cls(clip.name, clip.labels, task.predicted(scores) if scores else (), scores, clip, refused)


class SplitResult(NamedTuple):
    """What one split found. `network_scores` are those of fine-tuned backbones' own classifiers, by the branch's name.

    `n_train` is None when a saved model is scored.
    """

    number: int
    n_train: int | None
    outcomes: Sequence[Outcome]
    curves: Mapping[str, Sequence[float]]
    network_scores: Mapping[str, float] = frozendict()
    val_score: float = float("nan")
    notes: Sequence[str] = ()
    learning_curve: Sequence[CurvePoint] = ()


class ClassResult(NamedTuple):
    """Percentages, which are None for a class never tested or, in precision's case, never predicted.

    Recall and precision pool the splits. Average precision treats them as the score does.
    """

    name: str
    videos: int
    recall: float | None
    precision: float | None
    average_precision: float | None


class ConfusedPair(NamedTuple):
    first: str
    second: str
    first_as_second: int
    second_as_first: int


def _percent(part: float, whole: float) -> float | None:
    return float(100 * part / whole) if whole else None


@dataclass(frozen=True, kw_only=True, repr=False)
class Result:
    """A `pooled` score is that of all the splits' test videos together. Published protocols take the splits' mean.

    `data_notes` say how the data was understood, and `notes` what the run chose or found. With a `timeline`, the test
    videos are the bouts of recordings.
    """

    dataset: str
    task: Task
    splits: Sequence[SplitResult]
    skipped: Mapping[str, str]
    motionless: Sequence[str]
    notes: Sequence[str]
    data_notes: Sequence[str] = ()
    pooled: bool = False
    timeline: TimelineResult | None = None

    @property
    def outcomes(self) -> list[Outcome]:
        return [outcome for split in self.splits for outcome in split.outcomes]

    def _arrays(self, outcomes: Sequence[Outcome]) -> tuple[np.ndarray, np.ndarray]:
        """Targets and scores, as `Task` takes them."""
        scores = [outcome.scores or [np.nan] * len(self.task.classes) for outcome in outcomes]
        return self.task.targets(outcome.labels for outcome in outcomes), np.array(scores)

    @cached_property
    def split_scores(self) -> dict[int, float]:
        return {split.number: self.task.score(*self._arrays(split.outcomes)) for split in self.splits}

    @cached_property
    def score(self) -> float:
        return self.task.score(*self._arrays(self.outcomes)) if self.pooled else fmean(self.split_scores.values())

    @cached_property
    def interval(self) -> tuple[float, float]:
        """Of the score, at 95 % confidence."""
        outcomes = self.outcomes
        targets, scores = self._arrays(outcomes)
        right = top_is_right(targets, scores)

        def score(kept: np.ndarray) -> float:
            return (
                100 * right[kept].mean()
                if self.task.metric == "accuracy"
                else self.task.score(targets[kept], scores[kept])
            )

        groups = [outcome.clip.group if outcome.clip else outcome.path for outcome in outcomes]
        return interval(self.score, len({outcome.path for outcome in outcomes}), groups, score)

    @property
    def refused(self) -> float:
        """The percentage of the test videos that would get no label, as unlike every class."""
        return 100 * fmean(outcome.refused for outcome in self.outcomes)

    def mistakes(self) -> list[Outcome]:
        """The videos whose best class is wrong, the most confident first. Still ones are listed apart."""
        still = set(self.motionless)
        wrong = {each.path: each for each in self.outcomes if each.scores and each.predicted[0] not in each.labels}
        return sorted((each for each in wrong.values() if each.path not in still), key=lambda each: -max(each.scores))[
            :N_MISTAKES
        ]

    @property
    def network_scores(self) -> dict[str, float]:
        names, sizes = self.splits[0].network_scores, [len(each.outcomes) if self.pooled else 1 for each in self.splits]
        return {name: fmean([split.network_scores[name] for split in self.splits], sizes) for name in names}

    @property
    def learning_curve(self) -> list[CurvePoint]:
        """Empty unless it was asked for."""
        splits = [split for split in self.splits if split.learning_curve]
        sizes = [len(split.outcomes) if self.pooled else 1 for split in splits]
        return mean_curve([split.learning_curve for split in splits], sizes) if splits else []

    @cached_property
    def precision_recall(self) -> dict[str, list[Curve]]:
        """For each class, a curve from each split that tests it, or one from them all if they are pooled."""
        parts = [self.outcomes] if self.pooled else [split.outcomes for split in self.splits]
        by_split = [self.task.curves(*self._arrays(outcomes)) for outcomes in parts]
        return {name: [curves[name] for curves in by_split if name in curves] for name in self.task.classes}

    @cached_property
    def confusion(self) -> np.ndarray:
        """Counts (c, c + 1) over all splits, by true class and prediction. The last column is for unreadable videos.

        Each class of a multi-label video competes only with the classes that the video does not show.
        """
        targets, scores = self._arrays(self.outcomes)
        videos, classes = np.nonzero(targets)
        rivals = ~targets[videos] | np.eye(targets.shape[1], dtype=bool)[classes]
        winners = np.where(rivals, scores[videos], -np.inf).argmax(1)
        counts = np.zeros((targets.shape[1], targets.shape[1] + 1), int)
        np.add.at(counts, (classes, np.where(np.isnan(scores[videos, 0]), -1, winners)), 1)
        return counts

    def confused_pairs(self) -> list[ConfusedPair]:
        """The pairs with the most mistakes, in either direction."""
        counts, names = self.confusion[:, :-1], self.task.classes
        both = np.triu(counts + counts.T, 1)
        worst = sorted(np.argwhere(both).tolist(), key=lambda pair: -both[*pair])[:N_CONFUSED_PAIRS]
        return [ConfusedPair(names[a], names[b], int(counts[a, b]), int(counts[b, a])) for a, b in worst]

    def per_class(self) -> list[ClassResult]:
        truth = self.task.targets(outcome.labels for outcome in self.outcomes)
        named = self.task.targets(outcome.predicted for outcome in self.outcomes)
        rows = []
        for (name, curves), shown, said in zip(self.precision_recall.items(), truth.T, named.T, strict=True):
            recall, precision = (_percent((shown & said).sum(), whole.sum()) for whole in (shown, said))
            average = _percent(sum(curve.area for curve in curves), len(curves))
            rows.append(ClassResult(name, int(shown.sum()), recall, precision, average))
        return rows

    @property
    def basis(self) -> str:
        """What the score counts."""
        if len(self.splits) > 1 and not self.pooled:
            return f"It is the mean of {len(self.splits)} splits."
        count, folds = len(self.outcomes), f", over {len(self.splits)} folds" * (len(self.splits) > 1)
        kind = "bouts" if self.timeline else "test videos"
        if self.task.metric == "mAP":
            return f"It ranks {count} {kind}{folds}."
        return f"{round(self.score * count / 100)} of {count} {kind} were right{folds}."

    @property
    def refusals(self) -> str:
        return f"{self.refused:.1f} % would get no label, as unlike every class."

    def remarks(self) -> list[str]:
        """The summary's, and then what each split chose or found."""
        return [*self._main_remarks(), *(f"Split {each.number}: {note}" for each in self.splits for note in each.notes)]

    def _main_remarks(self) -> list[str]:
        """All that a reader should know before trusting the score."""
        remarks = [*self.data_notes, *self.notes]
        if self.timeline and self.timeline.untested:
            names = ", ".join(self.timeline.untested)
            remarks.append(f"Untested classes, with no held-out bout under a model that had learnt them: {names}.")
        elif untested := [name for name, curves in self.precision_recall.items() if not curves]:
            remarks.append(f"Classes with no test video, of which the score says nothing: {', '.join(untested)}.")
        for name, score in self.network_scores.items():
            remarks.append(f"The fine-tuned network{'' if name == MAIN else f' of {name}'} alone scores {score:.1f} %.")
        if self.learning_curve:
            remarks.append(curve_remark(self.learning_curve, "bouts" if self.timeline else "videos"))
        if self.task.background:
            remarks.append(f"The class {self.task.background} is left out of the mean.")
        if self.motionless:
            remarks.append(f"Videos with no trajectories: {len(self.motionless)}. They stay in, as zero vectors.")
        if self.skipped:
            tested = len({outcome.path for outcome in self.outcomes if not outcome.scores})
            remarks.append(f"Unreadable videos: {len(self.skipped)}. Test videos among them count as wrong: {tested}.")
        return remarks

    def table(self) -> list[dict[str, object]]:
        """A row for each test video and split, as in predictions.csv. `pandas.DataFrame` takes it as it is."""
        headings, rows = class_headings(self.task.classes, COLUMNS), []
        for split in self.splits:
            for path, labels, predicted, scores, *_ in split.outcomes:
                cells = [split.number, path, ";".join(labels), ";".join(predicted), *(scores or [])]
                rows.append(dict(zip_longest([*COLUMNS, *headings], cells)))
        return rows

    def _repr_html_(self) -> str:
        """The report, in a notebook. A frame keeps its style to itself."""
        page = html.escape(report_html(self, {}))
        return f'<pre>{html.escape(str(self))}</pre><iframe sandbox srcdoc="{page}" width="100%" height="600"></iframe>'

    def __repr__(self) -> str:
        return str(self)

    def __str__(self) -> str:
        """The summary that the commands print."""
        low, high = self.interval
        score = f"{self.task.metric} {self.score:.1f} % (95 % interval: {low:.1f} to {high:.1f})"
        lines = [f"{self.basis} {self.refusals}"]
        if self.timeline:
            as_clips = [f"Bouts as clips: {score}. {lines[0]}"] * (len(self.task.classes) > 1)
            score, lines = self.timeline.headline, [self.timeline.details, *as_clips]
        if len(self.splits) > 1 and not self.pooled:
            own = ", ".join(f"{each:.1f}" for each in self.split_scores.values())
            lines[0] = f"{self.basis} They are {own} %. {self.refusals}"
        if pairs := self.confused_pairs()[:N_SUMMARY_PAIRS]:
            listed = (f"{first} and {second} ({one_way + other_way})" for first, second, one_way, other_way in pairs)
            lines.append(f"Most confused: {'; '.join(listed)}.")
        lines += [*self._main_remarks(), *(f"  {path}: {cause}" for path, cause in self.skipped.items())]
        return "\n  ".join([f"{self.dataset}, {len(self.task.classes)} classes: {score}", *lines])
