"""Runs the stages for each of a data set's splits."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import psutil
import torch
from torch import Tensor

from actrec.cache.descriptor_data import encode, fit_encoder, vectors_key
from actrec.cache.descriptors import DescriptorStore
from actrec.cache.fitted import cached_fit, cached_tensors
from actrec.cache.store import make_key, readable_size
from actrec.classifiers.base import Classifier, TrainingSet
from actrec.classifiers.svm import LinearSVM
from actrec.corpus import Corpus
from actrec.datasets.base import Clip, Split
from actrec.datasets.folds import held_out_folds
from actrec.encoders.base import Encoder
from actrec.errors import ActrecError, first_few
from actrec.evaluation.results import Outcome, Result, SplitResult
from actrec.recognizer import Recognizer

log = logging.getLogger(__name__)

TOLERATED_RECALL_LOSS = 0.2


class _Model(NamedTuple):
    recognizer: Recognizer
    store: DescriptorStore
    notes: list[str]


def improves(right: np.ndarray, baseline: np.ndarray, labels: np.ndarray) -> bool:
    """Whether more videos are `right` than in the `baseline`, at no class's expense.

    The total alone is not enough: gains in many classes could hide that mirroring has merged two of them.
    """
    gains = right.astype(float) - baseline
    return gains.sum() > 0 and all(gains[labels == label].mean() >= -TOLERATED_RECALL_LOSS for label in set(labels))


@dataclass(frozen=True, kw_only=True)
class Experiment:
    """`encoder` and `classifier` are unfitted, and stay so: each split fits copies."""

    corpus: Corpus
    encoder: Encoder
    classifier: Classifier
    workers: int
    seed: int
    device: torch.device

    def run(self) -> tuple[Result, Recognizer]:
        """The scores, and the model to keep: the first split's or, if the splits are ours, one fitted on every clip."""
        dataset = self.corpus.dataset
        self._check_classes()
        n_features = self.encoder.max_size(self.corpus.features.base.channels)
        self._check_memory(n_features)
        self.corpus.extract(
            workers=self.workers, reserve=4 * n_features * len(dataset.clips) * len(dataset.training_sets)
        )
        self._check_classes()

        splits, notes, kept = [], [], None
        for split in dataset.splits:
            log.info("Split %d", split.number)
            model = self._fit(split.train)
            splits.append(self._test(model, split))
            notes += [f"Split {split.number}: {note}" for note in (*model.notes, *_leaks(split))]
            kept = kept or model.recognizer
            del model
        if dataset.own_split:
            log.info("Refitting on all the videos")
            kept, _, final_notes = self._fit(dataset.clips)
            notes.append(
                f"The saved model was refitted on all {len(self.corpus.readable(dataset.clips))} readable videos."
            )
            notes += [f"Saved model: {note}" for note in final_notes]
        assert kept
        result = Result(
            dataset=dataset.name,
            classes=dataset.classes,
            splits=splits,
            skipped={video.path: cause for video, cause in self.corpus.skipped.items()},
            motionless=[clip.path for clip, count in self.corpus.descriptor_counts().items() if not count],
            notes=notes,
        )
        return result, kept

    def _check_classes(self) -> None:
        classes = self.corpus.dataset.classes
        if len(classes) < 2:
            raise ActrecError(f"Training needs at least two classes, and the only one is {classes[0]}.")
        for split in self.corpus.dataset.splits:
            if untrained := sorted(set(classes) - {clip.label for clip in self.corpus.readable(split.train)}):
                raise ActrecError(
                    f"These classes have no readable training video in split {split.number}. Add some, or remove the "
                    f"class:\n{first_few([*untrained, *self.corpus.skipped_lines()], limit=20)}"
                )

    def _check_memory(self, n_features: int) -> None:
        n_videos = max(map(len, self.corpus.dataset.training_sets))
        needed = 4 * n_videos * n_features + self.classifier.memory_needed(n_videos, n_features)
        if needed > (total := psutil.virtual_memory().total):
            raise ActrecError(
                f"Training on {n_videos} vectors of {n_features:,} values needs about {readable_size(needed)} of "
                f"memory, and this machine has {readable_size(total)}. Lower encoder.n_components, or a network's "
                "classifier.width."
            )

    def _labels(self, clips: Sequence[Clip]) -> Tensor:
        index = {name: position for position, name in enumerate(self.corpus.dataset.classes)}
        return torch.tensor([index[clip.label] for clip in clips])

    def _fit_encoder(self, store: DescriptorStore, train: Sequence[Clip]) -> Encoder:
        return fit_encoder(self.encoder, store, train, seed=self.seed, device=self.device)

    def _validate(self, store: DescriptorStore, train: Sequence[Clip], folds: Sequence[np.ndarray]) -> np.ndarray:
        """Which training clips a linear SVM gets right while their fold is held out."""
        encoder, labels, judge = self._fit_encoder(store, train), self._labels(train), LinearSVM()

        def compute() -> dict[str, Tensor]:
            predicted = judge.cross_validate(
                encode(encoder, store, train, workers=self.workers), labels, folds, self.device
            )
            return {"predicted": torch.as_tensor(predicted)}

        inputs = [clip.digest for clip in train], labels.tolist(), [fold.tolist() for fold in folds]
        path = store.cache.path("validation", make_key(vectors_key(encoder, store), judge, judge.version, inputs))
        return (cached_tensors(store.cache, path, compute)["predicted"] == labels).numpy()

    def _choose_features(
        self, store: DescriptorStore, train: Sequence[Clip], folds: Sequence[np.ndarray]
    ) -> tuple[DescriptorStore, list[str]]:
        alternatives = store.features.alternatives(published=self.corpus.dataset.published)
        chosen, *others = (replace(store, features=features) for features in alternatives)
        if not others:
            return chosen, []
        for other in others if folds else []:
            if improves(
                self._validate(other, train, folds), self._validate(chosen, train, folds), self._labels(train).numpy()
            ):
                chosen = other
        mirrored = any(view.mirrored for view in chosen.features.views)
        return chosen, [
            "Mirroring helped on validation videos, so it is on."
            if mirrored
            else "Mirroring is off: validation videos showed no safe gain."
        ]

    def _fit(self, clips: Sequence[Clip]) -> _Model:
        train = self.corpus.readable(clips)
        folds = held_out_folds(train, seed=self.seed)
        store, notes = self._choose_features(self.corpus.store(clips), train, folds)
        encoder, labels = self._fit_encoder(store, train), self._labels(train)
        held_out = torch.as_tensor(folds[0] if folds else [], dtype=torch.long)

        def fit(stage: Classifier) -> None:
            vectors = encode(encoder, store, train, workers=self.workers)
            stage.fit(TrainingSet(vectors, labels, held_out), seed=self.seed, device=self.device)

        inputs = (
            vectors_key(encoder, store),
            [clip.digest for clip in train],
            labels.tolist(),
            held_out.tolist(),
            self.seed,
        )
        classifier = cached_fit(store.cache, self.classifier, inputs, fit, self.device)
        recognizer = Recognizer(
            reader=store.reader,
            features=store.features,
            precision=store.precision,
            encoder=encoder,
            classifier=classifier,
            classes=self.corpus.dataset.classes,
        )
        return _Model(recognizer, store, [*notes, *encoder.notes(), *classifier.notes()])

    def _test(self, model: _Model, split: Split) -> SplitResult:
        recognizer, readable = model.recognizer, self.corpus.readable(split.test)
        scores = recognizer.score(encode(recognizer.encoder, model.store, readable, workers=self.workers))
        outcomes = {clip: Outcome(clip.path, clip.label) for clip in split.test}
        for clip, row in zip(readable, scores, strict=True):
            outcomes[clip] = Outcome(clip.path, clip.label, recognizer.classes[int(row.argmax())], row.tolist())
        n_train = len(self.corpus.readable(split.train))
        return SplitResult(split.number, n_train, list(outcomes.values()), recognizer.classifier.curves())


def _leaks(split: Split) -> list[str]:
    """What a given split lets from training into testing."""
    digests, groups = {clip.digest for clip in split.train}, {clip.group for clip in split.train}
    leaks = {
        "are copies of training videos": [clip for clip in split.test if clip.digest in digests],
        "share, by name, a source with training videos": [clip for clip in split.test if clip.group in groups],
    }
    return [
        f"Test videos that {fault}, which may flatter the score: {len(clips)}, such as {clips[0].path.name}."
        for fault, clips in leaks.items()
        if clips
    ]
