"""Runs the stages for each of a data set's splits."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch

from actrec.cache.descriptor_data import encode
from actrec.cache.descriptors import DescriptorStore
from actrec.classifiers.base import Classifier
from actrec.corpus import Corpus
from actrec.datasets.base import Clip, Split
from actrec.encoders.base import Encoder
from actrec.evaluation.results import Outcome, Result, SplitResult
from actrec.fitting import Fitter
from actrec.mirroring import encodings_needed, settle_mirroring
from actrec.preflight import check_classes, check_memory
from actrec.recognizer import Recognizer
from actrec.transfer import Transfer, marks
from actrec.transient import Encoding, TransientCorpus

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
    transfer: Transfer | None = None
    workers: int
    seed: int
    device: torch.device

    def run(self) -> tuple[Result, Recognizer]:
        """The scores, and the model to keep: the first split's or, if the splits are ours, one fitted on every clip."""
        dataset = self.corpus.dataset
        self._prepare()
        splits, notes, kept = [], [self.transfer.note()] if self.transfer else [], None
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
            task=dataset.task,
            splits=splits,
            skipped={video.name: cause for video, cause in self.corpus.skipped.items()},
            motionless=[clip.name for clip in self.corpus.motionless()],
            notes=notes,
        )
        return result, kept

    def _prepare(self) -> None:
        """Refuse what cannot work, then do the extraction for every split."""
        corpus, dataset = self.corpus, self.corpus.dataset
        check_classes(corpus)
        n_features = self.encoder.max_size(corpus.features.base.channels)
        check_memory(dataset, self.classifier, n_features)
        if self.transfer:
            self.transfer.check(self.encoder, self.classifier)
            tested = corpus.readable([clip for split in dataset.splits for clip in split.test])
            self.transfer.check_unseen(tested, by_name=dataset.published)
        if isinstance(corpus, TransientCorpus):
            corpus.encode(self._encodings, workers=self.workers)
        else:
            reserve = 4 * n_features * len(dataset.clips) * len(dataset.training_sets)
            corpus.extract(workers=self.workers, reserve=reserve)
        check_classes(corpus)

    def _fitter(self, clips: Sequence[Clip]) -> Fitter:
        return Fitter(
            clips=self.corpus.readable(clips),
            task=self.corpus.dataset.task,
            transfer=self.transfer,
            workers=self.workers,
            seed=self.seed,
            device=self.device,
        )

    def _encodings(self) -> list[Encoding]:
        dataset, encodings = self.corpus.dataset, []
        for clips in dataset.training_sets:
            store, fitter = self.corpus.store(clips), self._fitter(clips)
            encodings += encodings_needed(store, self.encoder, fitter, published=dataset.published)
        return encodings

    def _fit(self, clips: Sequence[Clip]) -> _Model:
        dataset, fitter = self.corpus.dataset, self._fitter(clips)
        store, notes = settle_mirroring(self.corpus.store(clips), self.encoder, fitter, published=dataset.published)
        encoder = fitter.encoder(self.encoder, store)
        classifier = fitter.classifier(self.classifier, encoder, store)
        recognizer = Recognizer(
            reader=self.corpus.model_reader(store),
            features=store.features,
            precision=store.precision,
            encoder=encoder,
            classifier=classifier,
            classes=dataset.task.classes,
            multi_label=dataset.multi_label,
            trained_on=frozenset(self.transfer.trained_on if self.transfer else ()).union(*map(marks, fitter.clips)),
        )
        return _Model(recognizer, store, [*notes, *encoder.notes(), *classifier.notes()])

    def _test(self, model: _Model, split: Split) -> SplitResult:
        recognizer, readable = model.recognizer, self.corpus.readable(split.test)
        predictions = recognizer.classify(encode(recognizer.encoder, model.store, readable, workers=self.workers))
        outcomes = {clip: Outcome(clip.name, clip.labels) for clip in split.test}
        for clip, prediction in zip(readable, predictions, strict=True):
            outcomes[clip] = Outcome(clip.name, clip.labels, prediction.labels, list(prediction.scores.values()))
        n_train = len(self.corpus.readable(split.train))
        return SplitResult(split.number, n_train, list(outcomes.values()), recognizer.classifier.curves())

    def _leaks(self, split: Split) -> list[str]:
        """What a given split lets from training into testing."""
        train, test = self.corpus.readable(split.train), self.corpus.readable(split.test)
        contents, groups = {clip.identity for clip in train}, {clip.group for clip in train}
        leaks = {
            "are copies of training videos": [clip for clip in test if clip.identity in contents],
            "share, by name, a source with training videos": [clip for clip in test if clip.group in groups],
        }
        return [
            f"Test videos that {fault}, which may flatter the score: {len(clips)}, such as {clips[0].path.name}."
            for fault, clips in leaks.items()
            if clips
        ]
