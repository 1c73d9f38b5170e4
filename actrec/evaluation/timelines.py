"""Timelines beside their annotations: the scores, and where the two most disagree. Frames here are the files' own."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, pairwise
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from actrec.core.progress import readable_time
from actrec.core.task import Task, precision_recall
from actrec.datasets.recordings import Recording, Stretch, Truth
from actrec.temporal.scores import Tally, f1_scores, run_edges, runs
from actrec.temporal.timeline import Timeline

N_DISAGREEMENTS = 20
BLOCKS_OF_ONE_STRETCH = 5
NAMES = {"accuracy": "frame accuracy", "edit": "edit", "f1_10": "F1@10", "f1_25": "F1@25", "f1_50": "F1@50"}


class Judged(NamedTuple):
    """A held-out stretch, and its timeline if it could be read. `unlearnt` are the classes that its model never saw."""

    stretch: Stretch
    timeline: Timeline | None
    split: int = 1
    unlearnt: frozenset[str] = frozenset()


class Compared(NamedTuple):
    """A stretch frame by frame: the `truth`, the classes `found` (frames, c), and each frame's row of the `scores`."""

    judged: Judged
    truth: Truth
    found: np.ndarray
    cells: np.ndarray
    scores: np.ndarray

    def tally(self, part: slice = slice(None)) -> Tally:
        """Background that could not be read counts as wrong too."""
        tally = Tally.of(self.truth.classes[part], self.found[part], self.truth.known[part])
        return tally if self.judged.timeline else tally._replace(n_right=0, edits=0)

    def seconds(self, start: int, stop: int) -> tuple[float, float]:
        recording, frames, *_ = self.judged.stretch
        first, last = recording.seconds(range(frames.start + start, frames.start + stop))
        return round(first, 3), round(last, 3)


class Disagreement(NamedTuple):
    """Seconds of a recording. `rows` are those of the bouts there or, in a gap, of the bouts on either side."""

    path: str
    start: float
    end: float
    annotated: list[str]
    predicted: list[str]
    probability: float
    rows: list[str]


def _rows(recording: Recording, frames: range) -> list[str]:
    spans = [(recording.span(bout), bout.rows) for bout in recording.bouts]
    if inside := [row for span, rows in spans if span.start < frames.stop and frames.start < span.stop for row in rows]:
        return inside
    before = [f"after {rows[0]}" for span, rows in spans if rows and span.stop <= frames.start]
    return [*before[-1:], *[f"before {rows[0]}" for span, rows in spans if rows and span.start >= frames.stop][:1]]


def _percent(part: float, whole: float) -> float | None:
    return float(100 * part / whole) if whole else None


def _jackknife(blocks: Sequence[Tally]) -> dict[str, tuple[float, float]]:
    """Student's 95 % interval of each score, from how it varies as each block is left out."""
    total, n = Tally.total(blocks), len(blocks)
    if n < 2:
        return dict.fromkeys(NAMES, (0.0, 100.0))
    without = [Tally(*(whole - part for whole, part in zip(total, block, strict=True))).scores() for block in blocks]  # type: ignore[operator]
    reach = {name: stdtrit(n - 1, 0.975) * np.sqrt((n - 1) * np.var([x[name] for x in without])) for name in NAMES}
    return {
        name: (max(float(x - reach[name]), 0), min(float(x + reach[name]), 100)) for name, x in total.scores().items()
    }


@dataclass(frozen=True)
class TimelineResult:
    """The timelines of held-out stretches. Time that shows a class which its model never saw is not scored."""

    task: Task
    judged: Sequence[Judged]

    def compared(self) -> Iterator[Compared]:
        """One at a time, since each holds every frame."""
        classes = self.task.classes
        for each in self.judged:
            recording, frames, *_ = each.stretch
            shown, known = recording.truth(classes, multi_label=self.task.multi_label).part(frames)
            truth = Truth(shown, known & ~shown[:, [name in each.unlearnt for name in classes]].any(1))
            nothing = Timeline(np.zeros(2), np.zeros((1, len(classes)), bool), np.zeros((1, len(classes))))
            seconds, found, scores, _ = each.timeline or nothing
            edges = [recording.info.frame_at(second) for second in seconds[1:-1]]
            cells = np.searchsorted(edges, np.arange(frames.start, frames.stop), side="right")
            yield Compared(each, truth, found[cells], cells, np.nan_to_num(scores))

    @cached_property
    def tallies(self) -> list[Tally]:
        return [each.tally() for each in self.compared()]

    @cached_property
    def scores(self) -> dict[str, float]:
        """In percent. Classes that overlap also get the mean of their average precisions over frames."""
        areas = [area for area in self._average_precisions if area is not None] if self.task.multi_label else []
        return Tally.total(self.tallies).scores() | ({"mAP": fmean(areas)} if areas else {})

    def _totals(self, keys: Sequence[Any]) -> dict[Any, Tally]:
        sets = defaultdict[Any, list[Tally]](list)
        for key, tally in zip(keys, self.tallies, strict=True):
            sets[key] += [tally] * bool(tally.n_frames)
        return {key: Tally.total(own) for key, own in sets.items() if own}

    @property
    def split_scores(self) -> dict[int, dict[str, float]]:
        return {number: tally.scores() for number, tally in self._totals([x.split for x in self.judged]).items()}

    @cached_property
    def intervals(self) -> dict[str, tuple[float, float]]:
        """Over the groups or, if there is only one, over its stretches or parts of its time."""
        for keys in ([each.stretch.group for each in self.judged], range(len(self.judged))):
            if len(blocks := self._totals(keys)) > 1:
                return _jackknife(list(blocks.values()))
        only = max(self.compared(), key=lambda each: each.truth.known.sum())
        edges = np.linspace(0, len(only.found), BLOCKS_OF_ONE_STRETCH + 1).astype(int)
        parts = [tally for pair in pairwise(edges) if (tally := only.tally(slice(*pair))).n_frames]
        about, own = _jackknife(parts), Tally.total(parts or self.tallies).scores()
        return {
            name: (max(low + self.scores[name] - own[name], 0), min(high + self.scores[name] - own[name], 100))
            for name, (low, high) in about.items()
        }

    @cached_property
    def _average_precisions(self) -> list[float | None]:
        parts = [
            (x.truth.classes[x.truth.known], x.scores.astype(np.float32)[x.cells[x.truth.known]])
            for x in self.compared()
        ]
        truth, scores = map(np.concatenate, zip(*parts, strict=True))
        return [
            100 * precision_recall(own, x).area if own.any() else None for own, x in zip(truth.T, scores.T, strict=True)
        ]

    def per_class(self) -> list[dict[str, Any]]:
        """Recall and precision count frames. The last row, with no name, is any background's."""
        total, rows = Tally.total(self.tallies), []
        rates = [each.stretch.recording.info.rate for each in self.judged]
        seconds = sum(
            np.append(x.frames[:, 0], x.background[0]) / rate for x, rate in zip(self.tallies, rates, strict=True)
        )
        for place, (true, found, both) in enumerate([*total.frames, total.background]):
            is_class = place < len(self.task.classes)
            segments = total.segments[place].tolist() if is_class and true else None
            row = {"name": self.task.classes[place] if is_class else None, "seconds": float(seconds[place])}  # type: ignore[index]
            row |= {
                "bouts": segments[0] if segments else 0,
                "recall": _percent(both, true),
                "precision": _percent(both, found),
            }
            row |= {"average_precision": self._average_precisions[place] if is_class else None}
            rows += [row | (f1_scores(segments) if segments else dict.fromkeys(f1_scores([0] * 5)))] * bool(
                is_class or true
            )
        return rows

    def _differences(self, each: Compared) -> Iterator[tuple[float, Compared, int, int, float]]:
        """Each run of one wrong answer, with its seconds times how much likelier than the annotation it seemed."""
        (shown, known), found = each.truth, each.found
        wrong = known & (shown != found).any(1)
        for start, stop in pairwise(run_edges(np.column_stack([shown, found, wrong])).tolist()):
            if wrong[start] and each.judged.timeline:
                scores = each.scores[each.cells[start:stop]].mean(0)
                none = np.prod(1 - scores) if self.task.multi_label else max(1 - scores.sum(), 0)
                said, true = (scores[row].min() if row.any() else none for row in (found[start], shown[start]))
                yield (
                    (stop - start) / each.judged.stretch.recording.info.rate * (1 + said - true),
                    each,
                    start,
                    stop,
                    said,
                )

    @cached_property
    def disagreements(self) -> list[Disagreement]:
        """The longest and surest first. They are often bouts that the annotation lacks."""
        found: list[tuple[float, Disagreement]] = []
        for compared in self.compared():
            recording, frames, *_ = compared.judged.stretch
            for weight, each, start, stop, said in sorted(self._differences(compared), key=lambda x: -x[0])[
                :N_DISAGREEMENTS
            ]:
                annotated, predicted = (
                    list(compress(self.task.classes, x[start])) for x in (each.truth.classes, each.found)
                )
                rows, path = (
                    _rows(recording, range(frames.start + start, frames.start + stop)),
                    recording.video.name,
                )
                found.append(
                    (weight, Disagreement(path, *each.seconds(start, stop), annotated, predicted, float(said), rows))
                )
        return [each for _, each in sorted(found, key=lambda pair: -pair[0])[:N_DISAGREEMENTS]]

    def strips(self) -> Iterator[dict[str, Any]]:
        """For the report: each stretch's bars, as a class's place, a start and an end."""
        for each, tally in zip(self.compared(), self.tallies, strict=True):
            truth, found = (
                [(place, *each.seconds(*run)) for place, own in enumerate(shown.T) for run in runs(own).tolist()]
                for shown in (each.truth.classes, each.found)
            )
            unknown = [each.seconds(*run) for run in runs(~each.truth.known).tolist()]
            name, seconds = each.judged.stretch.recording.video.name, each.seconds(0, len(each.found))
            yield {"name": name, "seconds": seconds, "truth": truth, "found": found, "unknown": unknown, "tally": tally}

    @property
    def untested(self) -> list[str]:
        return list(compress(self.task.classes, Tally.total(self.tallies).frames[:, 0] == 0))

    def metrics(self) -> dict[str, Any]:
        """As metrics.json has them."""
        return self.scores | {
            "intervals": self.intervals,
            "splits": self.split_scores,
            "per_class": self.per_class(),
            "untested": self.untested,
            "disagreements": [each._asdict() for each in self.disagreements],
        }

    @property
    def headline(self) -> str:
        low, high = self.intervals["accuracy"]
        return f"frame accuracy {self.scores['accuracy']:.1f} % (95 % interval: {low:.1f} to {high:.1f})"

    @property
    def details(self) -> str:
        others = ", ".join(f"{NAMES.get(name, name)} {x:.1f}" for name, x in self.scores.items() if name != "accuracy")
        count = len({each.stretch.recording for each in self.judged})
        seconds = sum(
            x.n_frames / each.stretch.recording.info.rate for x, each in zip(self.tallies, self.judged, strict=True)
        )
        return f"Timelines of {readable_time(seconds)} in {count} recording{'s' * (count > 1)}: {others}."
