"""Runs the stages for each of a data set's splits."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import torch

from actrec.branch import Branch
from actrec.classifiers.base import Classifier
from actrec.corpus import Corpus
from actrec.datasets.base import Clip, Split
from actrec.encoders.base import Encoder
from actrec.errors import ActrecError
from actrec.evaluation.results import Outcome, Result, SplitResult
from actrec.fitting import Fitter, Part
from actrec.mirroring import encodings_needed, settle_mirroring
from actrec.preflight import check_classes, check_memory
from actrec.recognizer import Recognizer
from actrec.supply import Supply
from actrec.transfer import Transfer, marks
from actrec.transient import Encoding, TransientSupply
from actrec.weighting import has_open_weight, settle_fusion, settle_llc_weight

log = logging.getLogger(__name__)


class Pair(NamedTuple):
    """What becomes a branch of each model."""

    supply: Supply
    encoder: Encoder


class _Model(NamedTuple):
    recognizer: Recognizer
    parts: list[Part]
    notes: list[str]


@dataclass(frozen=True, kw_only=True)
class Experiment:
    """Several `pairs` are fused. Their encoders and `classifier` are unfitted, and stay so: each split fits copies."""

    corpus: Corpus
    pairs: Mapping[str, Pair]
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
            motionless=list({clip.name: 0 for supply, _ in self.pairs.values() for clip in supply.motionless()}),
            notes=notes,
        )
        return result, kept

    def _prepare(self) -> None:
        """Refuse what cannot work, then do the extraction for every split."""
        corpus, dataset = self.corpus, self.corpus.dataset
        check_classes(corpus)
        pairs, n_classes = self.pairs.values(), len(dataset.task.classes)
        n_features = sum(encoder.max_size(supply.features.base.channels, n_classes) for supply, encoder in pairs)
        check_memory(dataset, self.classifier, n_features)
        if any(isinstance(supply, TransientSupply) and has_open_weight(encoder) for supply, encoder in pairs):
            raise ActrecError("Choosing llc_weight needs the descriptors. Give it, or use cache_descriptors=true.")
        if self.transfer:
            self.transfer.check([encoder for _, encoder in pairs], self.classifier)
            tested = corpus.readable([clip for split in dataset.splits for clip in split.test])
            self.transfer.check_unseen(tested, by_name=dataset.published)
        known = -1
        while known < len(corpus.skipped):  # a video that proves unreadable changes the training sets
            known = len(corpus.skipped)
            for pair in pairs:
                if isinstance(pair.supply, TransientSupply):
                    pair.supply.encode(partial(self._encodings, pair))
                else:
                    pair.supply.extract(reserve=4 * n_features * len(dataset.clips) * len(dataset.training_sets))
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

    def _encodings(self, pair: Pair) -> list[Encoding]:
        dataset, encodings = self.corpus.dataset, []
        for clips in dataset.training_sets:
            store, fitter = pair.supply.store(clips), self._fitter(clips)
            encodings += encodings_needed(store, pair.encoder, fitter, published=dataset.published)
        return encodings

    def _part(self, pair: Pair, clips: Sequence[Clip], fitter: Fitter) -> tuple[Part, list[str]]:
        supply, encoder = pair
        store, mirroring = settle_mirroring(
            supply.store(clips), encoder, fitter, published=self.corpus.dataset.published
        )
        encoder, weighting = settle_llc_weight(encoder, store, fitter)
        encoder = fitter.encoder(encoder, store)
        return Part(encoder, store), [*supply.notes(clips), *mirroring, *weighting, *encoder.notes()]

    def _fit(self, clips: Sequence[Clip]) -> _Model:
        dataset, fitter = self.corpus.dataset, self._fitter(clips)
        named, notes = {}, []
        for name, pair in self.pairs.items():
            named[name], own = self._part(pair, clips, fitter)
            notes += [f"{name}: {note}" for note in own] if len(self.pairs) > 1 else own
        parts, fusion = settle_fusion(named, fitter)
        classifier = fitter.classifier(self.classifier, parts)
        recognizer = Recognizer(
            reader=self.corpus.model_reader(clips),
            branches=[Branch(store.features, encoder, weight) for encoder, store, weight in parts],
            precision=parts[0].store.precision,
            classifier=classifier,
            classes=dataset.task.classes,
            multi_label=dataset.multi_label,
            trained_on=frozenset(self.transfer.trained_on if self.transfer else ()).union(*map(marks, fitter.clips)),
        )
        return _Model(recognizer, parts, [*notes, *fusion, *classifier.notes()])

    def _test(self, model: _Model, split: Split) -> SplitResult:
        recognizer, readable = model.recognizer, self.corpus.readable(split.test)
        predictions = recognizer.classify(self._fitter(split.train).vectors(model.parts, readable))
        outcomes = {clip: Outcome(clip.name, clip.labels) for clip in split.test}
        for clip, prediction in zip(readable, predictions, strict=True):
            outcomes[clip] = Outcome(clip.name, clip.labels, prediction.labels, list(prediction.scores.values()))
        n_train = len(self.corpus.readable(split.train))
        own = {name: supply.own_score(split.train, split.test) for name, (supply, _) in self.pairs.items()}
        networks = {name: score for name, score in own.items() if score is not None}
        return SplitResult(split.number, n_train, list(outcomes.values()), recognizer.classifier.curves(), networks)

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
