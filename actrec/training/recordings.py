"""Runs the stages for each fold of a data set whose recordings are learnt whole."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from actrec.cache.fitted import cached_fit
from actrec.cache.store import make_key
from actrec.classifiers.base import Classifier
from actrec.core.errors import ActrecError, first_few
from actrec.datasets.base import MIN_SHARED_FOLDS, Split
from actrec.datasets.recordings import Fold, Recordings, Stretch
from actrec.datasets.stretches import bouts_of, folds_of
from actrec.evaluation.learning_curve import CurvePoint
from actrec.evaluation.results import Outcome, Result, SplitResult
from actrec.evaluation.timelines import Judged, TimelineResult
from actrec.model.branch import Branch
from actrec.model.marks import marks
from actrec.model.places import Places
from actrec.model.recognizer import Recognizer
from actrec.model.timelines import Temporal
from actrec.temporal.model import Sequences, TemporalModel
from actrec.temporal.order import splices_for
from actrec.training.bouts import BoutClassifier, familiarity_of_runs, fit_on_bouts
from actrec.training.cell_features import CellFeatures, cell_frames
from actrec.training.experiment import Experiment
from actrec.training.extraction import Extraction
from actrec.training.learning_curve import learning_curve
from actrec.training.mirrored_cells import mirror_images
from actrec.training.preflight import leaks

log = logging.getLogger(__name__)


class Trained(NamedTuple):
    cells: CellFeatures
    temporal: Temporal
    bouts: BoutClassifier
    classes: frozenset[str]
    mirroring: list[str]

    def notes(self) -> list[str]:
        return [*self.cells.notes, *self.mirroring, *self.temporal.model.notes(), *self.bouts.notes()]


@dataclass(frozen=True, kw_only=True)
class RecordingExperiment(Experiment):
    """The `temporal` model makes timelines. The classifier learns from the bouts, and labels clips."""

    outline: Extraction
    temporal: TemporalModel
    _last: dict[str, CellFeatures] = field(default_factory=dict, init=False)

    @property
    def recordings(self) -> Recordings:
        assert self.checked_videos.dataset.recordings
        return self.checked_videos.dataset.recordings

    def readable(self, stretches: Sequence[Stretch]) -> list[Stretch]:
        return [each for each in stretches if each.recording.video not in self.checked_videos.skipped]

    @property
    def vector_bytes(self) -> int:
        """The cells' features, and the axes that give them."""
        cells = sum(each.info.frames for each in self.recordings.every) / 4
        return round(2 * self.temporal.axes * (2 * cells * len(self.encoders) + self.n_features) * self.n_reductions)

    @property
    def n_reductions(self) -> int:
        return len({tuple(self._unsupervised(number)) for number in range(len(self.recordings.folds))}) + 1

    def check_memory(self, classifier: Classifier) -> None:
        """It does not depend on the data."""

    def check(self, *classifiers: Classifier) -> None:
        (videos := self.checked_videos).check()
        task, trained = videos.dataset.task, self.readable(self.recordings.trained)
        if untrained := sorted(set(task.classes).difference(*(bout.labels for bout in bouts_of(trained)))):
            raise ActrecError(
                "These classes have no readable bout to train on. Add some, or remove the "
                f"class:\n{first_few([*untrained, *videos.skipped_lines()], limit=20)}"
            )
        truths = (x.recording.truth(task.classes, multi_label=task.multi_label).part(x.frames) for x in trained)
        if everywhere := np.flatnonzero(np.all([shown[known].all(0) for shown, known in truths], 0)).tolist():
            raise ActrecError(
                f"All the annotated time shows {task.classes[everywhere[0]]}. Annotate another class too, or let the "
                "gaps be background."
            )

    def prepare(self, *_: object) -> None:
        for extraction in self.extractions.values():
            extraction.extract(reserve=self.vector_bytes)
        self.outline.extract()
        self.check()

    def _unsupervised(self, index: int) -> Sequence[Stretch]:
        """What a fold's encoders and axes are fitted on. Among many, folds pair up and share those that saw neither."""
        folds = self.recordings.folds
        if (
            len(folds) < MIN_SHARED_FOLDS
            or (index ^ 1) >= len(folds)
            or not all(x.is_whole for x in self.recordings.trained)
        ):
            return folds[index].train
        return [each for each in folds[index].train if each in folds[index ^ 1].train] or folds[index].train

    def _cells(self, train: Sequence[Stretch], seen: Sequence[Stretch]) -> CellFeatures:
        """Only the last are kept, for a fold's partner."""
        bouts, seen = bouts_of(train), self.readable(seen) or self.readable(train)
        stores = [each.store(bouts) for each in (*self.extractions.values(), self.outline)]
        rate = stores[0].reader.frame_rate(seen[0].recording.info)
        cells = CellFeatures(
            stores=stores,
            unfitted=list(self.encoders.values()),
            seen=seen,
            task=self.checked_videos.dataset.task,
            frames=cell_frames(self.readable(train), rate, self.temporal.cell_seconds),
            axes=self.temporal.axes,
            workers=self.workers,
            seed=self.seed,
            device=self.device,
        )
        if cells.key not in self._last:
            self._last.clear()
        return self._last.setdefault(cells.key, cells)

    def _fitted_on(self, unfitted: Classifier, train: Sequence[Stretch], seen: Sequence[Stretch], name: str) -> Trained:
        if not bouts_of(self.readable(train)):
            raise ActrecError(
                f"No recording that {name} trains on can be read:\n{first_few(self.checked_videos.skipped_lines())}"
            )
        task, cells, train = self.checked_videos.dataset.task, self._cells(train, seen), self.readable(train)
        rest, held_out = next(iter(folds_of(train)[0]), Fold(train))
        key = make_key(cells.key, *map(cells.annotated_key, (train, rest, held_out)), self.seed)
        has_background = not task.multi_label and cells.has_background(train)

        images, mirroring = mirror_images(cells, train, background=has_background)

        def fit(stage: TemporalModel) -> None:
            own = partial(cells.sequences, background=has_background)
            splices = splices_for([each.targets[each.known].numpy() for each in own(train)])
            every, others = ([*own(side), *images(side)] for side in (train, rest))
            data = Sequences(every, others, own(held_out), len(task.classes), task.multi_label, splices)
            trainer = replace(self.trainer, name=name, key=make_key(key, *stage.key))
            stage.fit(data, seed=self.seed, device=self.device, trainer=trainer)

        cache = None if self.trainer.arguments else cells.cache  # the user's callbacks must run
        model = cached_fit(cache, self.temporal, key, fit, self.device)
        bouts = fit_on_bouts(unfitted, cells, train, key, replace(self.trainer.unrecorded(), name=name))
        familiarity = familiarity_of_runs(cells, train, background=has_background)
        classes = frozenset(label for bout in bouts_of(train) for label in bout.labels)
        return Trained(cells, Temporal(cells.reduction, model, familiarity), bouts, classes, mirroring)

    def _tested(self, trained: Trained, split: Split, fold: Fold) -> tuple[SplitResult, list[Judged]]:
        task, cells, judged, outcomes = self.checked_videos.dataset.task, trained.cells, [], []
        readable, unlearnt = self.readable(fold.test), frozenset(task.classes) - trained.classes
        features = dict(zip(readable, cells.features(readable), strict=True))
        for stretch in fold.test:
            bouts, timeline = [bout for bout in stretch.bouts if unlearnt.isdisjoint(bout.labels)], None
            scores: Sequence[Sequence[float]] = [()] * len(bouts)
            refused = [False] * len(bouts)
            if stretch in features:
                seconds, frames = cells.seconds(stretch.recording), cells.working(stretch.recording, stretch.frames)
                timeline = trained.temporal.timeline(features[stretch], frames, seconds)
                vectors = cells.clips([(stretch.recording, stretch.recording.span(bout)) for bout in bouts])[0]
                scores, refused = trained.bouts.scores(vectors), trained.bouts.refuses(vectors)
            judged.append(Judged(stretch, timeline, split.number, unlearnt))
            outcomes += [
                Outcome.of(x, task, row, refused=own) for x, row, own in zip(bouts, scores, refused, strict=True)
            ]
        curves = trained.temporal.model.curves()
        val_score = curves.get("val_score", [float("nan")])[-1]
        found = trained.notes(), self._curve_of_bouts(trained, fold) if self.wants_learning_curve else []
        return SplitResult(split.number, len(split.train), outcomes, curves, {}, val_score, *found), judged

    def _curve_of_bouts(self, trained: Trained, fold: Fold) -> list[CurvePoint]:
        train, test = (
            [(x.recording, bout) for x in self.readable(side) for bout in x.bouts if trained.classes >= {*bout.labels}]
            for side in (fold.train, fold.test)
        )
        if not test:
            return []
        vectors = trained.cells.clips([(recording, recording.span(bout)) for recording, bout in (*train, *test)])[0]
        bouts, task = [[bout for _, bout in side] for side in (train, test)], trained.cells.task
        return learning_curve(bouts[0], bouts[1], vectors, [], task, seed=self.seed, device=self.device)

    def _recognizer(self, trained: Trained) -> Recognizer:
        videos, (cells, temporal, bouts, *_) = self.checked_videos, trained
        train, task = videos.readable(bouts_of(self.recordings.trained)), videos.dataset.task
        if not (bouts.classifier and bouts.learnt.all()):
            raise ActrecError(
                f"Every bout shows {task.classes[int(bouts.learnt.argmin())]}. Annotate some that do not."
            )
        return Recognizer(
            reader=videos.model_reader(train),
            branches=[
                Branch(store.features, encoder)
                for store, (_, encoder) in zip(cells.stores, cells.encodings, strict=False)
            ],
            precision=cells.stores[0].precision,
            classifier=bouts.classifier,
            familiarity=bouts.familiarity,
            places=Places.of(train),
            temporal=temporal,
            knows_stillness=bouts.knows_stillness,
            classes=task.classes,
            multi_label=task.multi_label,
            workers=self.workers,
            clip_seconds=videos.clip_seconds(train),
            largest_side=videos.largest_side(train),
            trained_on=frozenset().union(*map(marks, train)),
        )

    def fit(self, classifier: Classifier) -> Recognizer:
        self._begin(classifier)
        return self._recognizer(self._fitted_on(classifier, self.recordings.trained, self.recordings.trained, "all"))

    def _trained_folds(self, classifier: Classifier) -> Iterator[tuple[Split, Fold, Trained]]:
        self._begin(classifier)
        for index, (split, fold) in enumerate(
            zip(self.checked_videos.dataset.splits, self.recordings.folds, strict=True)
        ):
            log.info("Split %d", split.number)
            yield (
                split,
                fold,
                self._fitted_on(classifier, fold.train, self._unsupervised(index), f"split{split.number}"),
            )

    def models_of_folds(self, classifier: Classifier) -> Iterator[tuple[Fold, Recognizer]]:
        """Each must have learnt every class."""
        return ((fold, self._recognizer(trained)) for _, fold, trained in self._trained_folds(classifier))

    def run(self, classifier: Classifier, *, validate: bool = False) -> tuple[Result, Recognizer]:
        """Every split has a validation score: the share of held-out cells that its network gets right."""
        videos, dataset, splits, judged = self.checked_videos, self.checked_videos.dataset, [], []
        for split, fold, trained in self._trained_folds(classifier):
            scored, own = self._tested(trained, split, fold)
            splits += [scored] * bool(scored.outcomes)
            judged += own
        if not splits:
            raise ActrecError(
                "No held-out bout is of a class that was trained on. Annotate more, or test on other folds."
            )
        notes = [*videos.small_actor, *leaks(videos)]
        if dataset.own_split:
            log.info("Refitting on all the recordings")
            trained = self._fitted_on(classifier, self.recordings.trained, self.recordings.trained, "all")
            notes.append("The saved model was refitted on all the readable recordings.")
        result = Result(
            dataset=dataset.name,
            task=dataset.task,
            splits=splits,
            timeline=TimelineResult(dataset.task, judged),
            skipped={video.name: cause for video, cause in videos.skipped.items() if not video.span},
            motionless=[],
            pooled=True,
            data_notes=videos.notes(),
            notes=[*notes, *(f"Saved model: {note}" for note in (*trained.cells.notes, *trained.mirroring))],
        )
        return result, self._recognizer(trained)
