"""The classifier of a model that learns from whole recordings. It labels clips, and learns that from the bouts."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, pairwise, starmap, zip_longest
from statistics import median
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from actrec.cache.fitted import cached_fit
from actrec.cache.store import make_key
from actrec.classifiers.base import Classifier, TrainingSet
from actrec.classifiers.familiarity import Familiarity
from actrec.core.task import NO_ACTION
from actrec.datasets.base import Clip
from actrec.datasets.folds import held_out_folds, loosened
from actrec.datasets.recordings import Recording, Stretch
from actrec.lightning.options import TrainerOptions
from actrec.model.timelines import run_means
from actrec.temporal.scores import run_edges, runs
from actrec.training.cell_features import CellFeatures

MAX_BOUTS = 2000
REFUSED_BOUTS = 0.01  # each leaves a hole in a timeline, and found bouts are less typical than annotated ones
LEAST_BACKGROUND_SECONDS = 1
STILL_ROWS_A_FRAME = 0.1


class _Example(NamedTuple):
    """A bout, or a piece of background, with the classes (c,) that cover most of it."""

    recording: Recording
    clip: Clip
    targets: np.ndarray


class BoutClassifier(NamedTuple):
    """Its outputs are for the `learnt` (c,) classes, and then for any background. It is None if there is only one."""

    classifier: Classifier | None
    learnt: np.ndarray
    knows_stillness: bool
    familiarity: Familiarity | None = None

    def scores(self, vectors: Tensor) -> list[list[float]]:
        scores = np.zeros((len(vectors), len(self.learnt)))
        if len(vectors):
            scores[:, self.learnt] = self.classifier.scores(vectors)[:, : self.learnt.sum()] if self.classifier else 1
        return scores.tolist()

    def refuses(self, vectors: Tensor) -> list[bool]:
        return (
            self.familiarity.refuses(vectors).tolist() if self.familiarity and len(vectors) else [False] * len(vectors)
        )

    def notes(self) -> list[str]:
        return [f"Clips: {note}" for note in self.classifier.notes()] if self.classifier else []


def _examples(stretch: Stretch, cells: CellFeatures, piece_seconds: float) -> Iterator[_Example]:
    recording, frames, task, (shown, known) = *stretch[:2], cells.task, cells.truth(stretch)
    for bout in stretch.bouts:
        span, own = recording.span(bout), task.targets([bout.labels[: None if task.multi_label else 1]])[0]
        beside = shown[span.start - frames.start : span.stop - frames.start].mean(0) > 0.5
        yield _Example(recording, replace(bout, span=span), own | (beside & task.multi_label))
    for start, stop in (frames.start + runs(known & ~shown.any(1))).tolist():
        edges = np.linspace(start, stop, 1 + max(round((stop - start) / recording.info.rate / piece_seconds), 1))
        for span in starmap(range, pairwise(edges.astype(int))):
            if span:
                yield _Example(
                    recording, replace(stretch.clip, labels=(NO_ACTION,), span=span), np.zeros(len(task.classes), bool)
                )


def _some_of_each(examples: Sequence[_Example], seed: int) -> list[_Example]:
    """Up to `MAX_BOUTS`, from each class in turn. Background gets no more than all the bouts together."""
    kinds = defaultdict(list)
    for index in np.random.default_rng(seed).permutation(len(examples)).tolist():
        kinds[examples[index].targets.tobytes()].append(index)
    n_bouts = sum(bool(each.targets.any()) for each in examples)
    in_turn = chain(*zip_longest(*(own[: max(n_bouts, 10)] for own in kinds.values())))
    return [examples[index] for index in sorted([index for index in in_turn if index is not None][:MAX_BOUTS])]


def _folds(clips: Sequence[Clip], seed: int) -> list[np.ndarray]:
    return held_out_folds(clips, seed=seed) or held_out_folds(loosened(clips), seed=seed)


def fit_on_bouts(
    unfitted: Classifier, cells: CellFeatures, train: Sequence[Stretch], key: str, trainer: TrainerOptions
) -> BoutClassifier:
    """`key` stands for the features, the stretches and their annotations."""
    seconds = [len(each.recording.span(bout)) / each.recording.info.rate for each in train for bout in each.bouts]
    piece, several = max(median(seconds), LEAST_BACKGROUND_SECONDS), cells.task.multi_label
    examples = _some_of_each([each for stretch in train for each in _examples(stretch, cells, piece)], cells.seed)
    parts = [(each.recording, each.recording.span(each.clip)) for each in examples]
    (vectors, densities), targets = cells.clips(parts), np.array([each.targets for each in examples])
    could_move = [len(cells.working(*part)) > cells.stores[0].features.base.least_frames for part in parts]
    knows_stillness = bool(((densities < STILL_ROWS_A_FRAME) & could_move).any())
    learnt = (targets.sum(0) > 0) & (targets.sum(0) < len(targets) + (not several))
    empty = targets.sum(1, keepdims=True) == 0
    targets = np.hstack([targets[:, learnt], empty[:, : int(empty.any() and not several)]])
    if targets.shape[1] < 2:
        return BoutClassifier(None, learnt, knows_stillness)
    task = replace(cells.task, classes=list(map(str, range(targets.shape[1]))))
    clips = [
        replace(x.clip, labels=tuple(map(str, np.flatnonzero(row))) or ("",))
        for x, row in zip(examples, targets, strict=True)
    ]
    folds = _folds(clips, cells.seed)
    key = make_key(key, cells.places(parts), targets.tolist(), [fold.tolist() for fold in folds])

    def fit(stage: Classifier) -> None:
        data = TrainingSet(vectors, torch.as_tensor(targets), task, folds, trainer=replace(trainer, key=key))
        stage.fit(data, seed=cells.seed, device=cells.device)

    familiarity = Familiarity.fitted(vectors, torch.as_tensor(targets), folds)
    cache = cells.cache if unfitted.is_cached(trainer) else None
    return BoutClassifier(cached_fit(cache, unfitted, key, fit, cells.device), learnt, knows_stillness, familiarity)


def familiarity_of_runs(cells: CellFeatures, train: Sequence[Stretch], *, background: bool) -> Familiarity | None:
    """For a timeline's bouts, from the mean of the cells of each annotated run."""
    means, targets, clips = [], [], []
    for stretch, (features, known, states) in zip(train, cells.sequences(train, background=background), strict=True):
        edges = run_edges(torch.column_stack([states, known]).numpy())
        for mean, start in zip(run_means(cells.reduction.of_branches(features), edges), edges.tolist(), strict=False):
            if known[start] and states[start].any():
                labels = tuple(map(str, np.flatnonzero(states[start])))
                clips.append(
                    replace(stretch.clip, labels=labels, span=range(place := stretch.frames.start + start, place + 1))
                )
                means.append(mean)
                targets.append(states[start])
    if len({clip.labels for clip in clips}) < 2:
        return None
    return Familiarity.fitted(torch.stack(means), torch.stack(targets), _folds(clips, cells.seed), REFUSED_BOUTS)
