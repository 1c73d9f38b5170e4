"""Runs the stages for each of a data set's splits."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import psutil
import torch

from actrec.cache.descriptor_data import encode
from actrec.cache.descriptors import DescriptorStore
from actrec.cache.store import readable_size
from actrec.classifiers.base import Classifier
from actrec.corpus import Corpus
from actrec.datasets.base import Clip, Split
from actrec.encoders.base import Encoder
from actrec.errors import ActrecError, first_few
from actrec.evaluation.results import Outcome, Result, SplitResult
from actrec.fitting import Fitter
from actrec.mirroring import settle_mirroring
from actrec.recognizer import Recognizer

log = logging.getLogger(__name__)


class _Model(NamedTuple):
    recognizer: Recognizer
    store: DescriptorStore
    notes: list[str]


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
            notes += [f"Split {split.number}: {note}" for note in (*model.notes, *self._leaks(split))]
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
        vectors = 4 * n_videos * n_features
        choosing = 0 if self.corpus.dataset.published else 3 * vectors  # plain and flipped, and the two joined
        needed = vectors + max(choosing, self.classifier.memory_needed(n_videos, n_features))
        if needed > (total := psutil.virtual_memory().total):
            raise ActrecError(
                f"Training on {n_videos} vectors of {n_features:,} values needs about {readable_size(needed)} of "
                f"memory, and this machine has {readable_size(total)}. Lower encoder.n_components, or a network's "
                "classifier.width."
            )

    def _fit(self, clips: Sequence[Clip]) -> _Model:
        dataset, train = self.corpus.dataset, self.corpus.readable(clips)
        fitter = Fitter(clips=train, classes=dataset.classes, workers=self.workers, seed=self.seed, device=self.device)
        store, notes = settle_mirroring(self.corpus.store(clips), self.encoder, fitter, published=dataset.published)
        encoder = fitter.encoder(self.encoder, store)
        classifier = fitter.classifier(self.classifier, encoder, store)
        recognizer = Recognizer(
            reader=self.corpus.model_reader(store),
            features=store.features,
            precision=store.precision,
            encoder=encoder,
            classifier=classifier,
            classes=dataset.classes,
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

    def _leaks(self, split: Split) -> list[str]:
        """What a given split lets from training into testing."""
        train, test = self.corpus.readable(split.train), self.corpus.readable(split.test)
        digests, groups = {clip.digest for clip in train}, {clip.group for clip in train}
        leaks = {
            "are copies of training videos": [clip for clip in test if clip.digest in digests],
            "share, by name, a source with training videos": [clip for clip in test if clip.group in groups],
        }
        return [
            f"Test videos that {fault}, which may flatter the score: {len(clips)}, such as {clips[0].path.name}."
            for fault, clips in leaks.items()
            if clips
        ]
