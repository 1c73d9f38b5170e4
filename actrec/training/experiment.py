"""Runs the stages for each of a data set's splits."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

import torch

from actrec.classifiers.base import Classifier, Tested
from actrec.core.errors import ActrecError
from actrec.core.share import WHOLE, JobShare
from actrec.datasets.base import Clip, Split
from actrec.datasets.checked import CheckedVideos
from actrec.encoders.base import Encoder
from actrec.evaluation.results import Outcome, Result, SplitResult
from actrec.model.branch import Branch
from actrec.model.marks import marks
from actrec.model.recognizer import Recognizer
from actrec.training.extraction import Extraction
from actrec.training.fitting import CachedBranch, Fitter
from actrec.training.mirroring import encodings_needed, settle_mirroring
from actrec.training.preflight import check_classes, check_memory, leaks
from actrec.training.transfer import Transfer
from actrec.training.unkept_extraction import Encoding, UnkeptExtraction
from actrec.training.vectors import encode
from actrec.training.weighting import has_open_weight, settle_fusion, settle_llc_weight

log = logging.getLogger(__name__)


class Pair(NamedTuple):
    """What becomes a branch of each model."""

    extraction: Extraction
    encoder: Encoder


class FittedBranches(NamedTuple):
    """All of a model that comes before its classifier, fitted on the clips of `fitter`."""

    fitter: Fitter
    parts: list[CachedBranch]
    notes: list[str]


@dataclass(frozen=True, kw_only=True)
class Experiment:
    """Several `pairs` are fused. Their encoders, and any classifier, are unfitted and stay so: splits fit copies."""

    checked_videos: CheckedVideos
    pairs: Mapping[str, Pair]
    transfer: Transfer | None = None
    workers: int
    seed: int
    device: torch.device
    _fitted: dict[tuple[Clip, ...], FittedBranches] = field(default_factory=dict, init=False)

    def run(self, classifier: Classifier) -> tuple[Result, Recognizer]:
        """The scores, and the model to keep."""
        self._begin(classifier)
        tested = []
        for split in self.checked_videos.dataset.splits:
            log.info("Split %d", split.number)
            tested.append(self.test(classifier, split))
        recognizer, notes = self.model(classifier)
        return self.result(tested, notes), recognizer

    def fit(self, classifier: Classifier) -> Recognizer:
        self._begin(classifier)
        return self.model(classifier)[0]

    def _begin(self, classifier: Classifier) -> None:
        self.check_memory(classifier)
        self.check(classifier)
        self.prepare()

    @cached_property
    def n_features(self) -> int:
        n_classes = len(self.checked_videos.dataset.task.classes)
        return sum(
            encoder.max_size(extraction.features.base.channels, n_classes)
            for extraction, encoder in self.pairs.values()
        )

    def check_memory(self, classifier: Classifier) -> None:
        check_memory(self.checked_videos.dataset, classifier, self.n_features)

    def check(self, *classifiers: Classifier) -> None:
        """Refuse what cannot work on any machine."""
        checked_videos, pairs = self.checked_videos, self.pairs.values()
        check_classes(checked_videos)
        if any(isinstance(extraction, UnkeptExtraction) and has_open_weight(encoder) for extraction, encoder in pairs):
            raise ActrecError("Choosing llc_weight needs the descriptors. Give it, or use cache_descriptors=true.")
        if self.transfer:
            for classifier in classifiers:
                self.transfer.check([encoder for _, encoder in pairs], classifier)
            tested = checked_videos.readable([clip for split in checked_videos.dataset.splits for clip in split.test])
            self.transfer.check_unseen(tested, by_name=checked_videos.dataset.published)

    def prepare(self, share: JobShare = WHOLE) -> None:
        """Do the extraction for every split."""
        checked_videos, dataset, known = self.checked_videos, self.checked_videos.dataset, -1
        reserve = 4 * self.n_features * len(dataset.clips) * len(dataset.training_sets)
        while known < len(checked_videos.skipped):  # a video that proves unreadable changes the training sets
            known = len(checked_videos.skipped)
            for pair in self.pairs.values():
                if isinstance(pair.extraction, UnkeptExtraction):
                    pair.extraction.encode(partial(self._every_encoding, pair, share), share)
                else:
                    pair.extraction.extract(share, reserve=reserve)
            check_classes(checked_videos)

    def encode(self, share: JobShare) -> None:
        """Cache a share of the vectors that the models, and their choices, will ask for."""
        self.prepare()
        for pair in (pair for pair in self.pairs.values() if not isinstance(pair.extraction, UnkeptExtraction)):
            for train, test in share.staggered(self.checked_videos.dataset.models):
                for encoder, store in self._encodings(pair, train):
                    encode(
                        encoder, store, share.of(self.checked_videos.readable([*train, *test])), workers=self.workers
                    )

    def _fitter(self, clips: Sequence[Clip]) -> Fitter:
        return Fitter(
            clips=self.checked_videos.readable(clips),
            task=self.checked_videos.dataset.task,
            transfer=self.transfer,
            workers=self.workers,
            seed=self.seed,
            device=self.device,
        )

    def _encodings(self, pair: Pair, train: Sequence[Clip]) -> list[Encoding]:
        fitter, published = self._fitter(train), self.checked_videos.dataset.published
        if has_open_weight(pair.encoder):
            return [self._part(pair, train, fitter)[0][:2]]
        return encodings_needed(pair.extraction.store(train), pair.encoder, fitter, published=published)

    def _every_encoding(self, pair: Pair, share: JobShare) -> list[Encoding]:
        training_sets = share.staggered(self.checked_videos.dataset.training_sets)
        return [encoding for train in training_sets for encoding in self._encodings(pair, train)]

    def _part(self, pair: Pair, train: Sequence[Clip], fitter: Fitter) -> tuple[CachedBranch, list[str]]:
        (extraction, encoder), published = pair, self.checked_videos.dataset.published
        store, mirroring = settle_mirroring(extraction.store(train), encoder, fitter, published=published)
        validation_store = extraction.validation_store(train)
        encoder, weighting = settle_llc_weight(CachedBranch(encoder, store, validation_store=validation_store), fitter)
        encoder = fitter.encoder(encoder, store)
        return CachedBranch(encoder, store, validation_store=validation_store), [
            *extraction.notes(train),
            *mirroring,
            *weighting,
            *encoder.notes(),
        ]

    def fitted_branches(self, train: Sequence[Clip]) -> FittedBranches:
        if (clips := tuple(train)) not in self._fitted:
            fitter, named, notes = self._fitter(train), {}, []
            for name, pair in self.pairs.items():
                named[name], own = self._part(pair, train, fitter)
                notes += [f"{name}: {note}" for note in own] if len(self.pairs) > 1 else own
            parts, fusion = settle_fusion(named, fitter)
            self._fitted[clips] = FittedBranches(fitter, parts, [*notes, *fusion])
        return self._fitted[clips]

    def test_vectors(self, split: Split) -> torch.Tensor:
        fitter, parts, _ = self.fitted_branches(split.train)
        return fitter.vectors(parts, self.checked_videos.readable(split.test))

    def test(self, unfitted: Classifier, split: Split) -> Tested:
        fitter, parts, _ = self.fitted_branches(split.train)
        return fitter.classifier(unfitted, parts).test(self.test_vectors(split))

    def model(self, unfitted: Classifier) -> tuple[Recognizer, list[str]]:
        """The first split's or, if the splits are ours, one fitted on every clip, with notes on that."""
        dataset = self.checked_videos.dataset
        train = dataset.clips if dataset.own_split else dataset.splits[0].train
        if dataset.own_split and dataset.splits:
            log.info("Refitting on all the videos")
        fitter, parts, notes = self.fitted_branches(train)
        classifier = fitter.classifier(unfitted, parts)
        recognizer = Recognizer(
            reader=self.checked_videos.model_reader(train),
            branches=[Branch(store.features, encoder, weight) for encoder, store, weight, _ in parts],
            precision=parts[0].store.precision,
            classifier=classifier,
            classes=dataset.task.classes,
            multi_label=dataset.multi_label,
            workers=self.workers,
            clip_seconds=self.checked_videos.clip_seconds(train),
            largest_side=self.checked_videos.largest_side(train),
            trained_on=frozenset(self.transfer.trained_on if self.transfer else ()).union(*map(marks, fitter.clips)),
        )
        refitted = f"The saved model was refitted on all {len(fitter.clips)} readable videos."
        remarks = [refitted, *(f"Saved model: {note}" for note in (*notes, *classifier.notes()))]
        return recognizer, remarks if dataset.own_split else []

    @cached_property
    def _motionless(self) -> list[str]:
        return list({clip.name: None for extraction, _ in self.pairs.values() for clip in extraction.motionless()})

    @cached_property
    def _network_scores(self) -> list[dict[str, float]]:
        def of(split: Split) -> dict[str, float]:
            own = {name: extraction.own_score(split.train, split.test) for name, (extraction, _) in self.pairs.items()}
            return {name: score for name, score in own.items() if score is not None}

        return [of(split) for split in self.checked_videos.dataset.splits]

    def result(self, tested: Sequence[Tested], last_notes: Sequence[str] = ()) -> Result:
        """From a classifier's answers on each split."""
        checked_videos, task = self.checked_videos, self.checked_videos.dataset.task
        splits, notes = [], [self.transfer.note()] if self.transfer else []
        for split, answers, networks in zip(checked_videos.dataset.splits, tested, self._network_scores, strict=True):
            rows = dict(zip(checked_videos.readable(split.test), answers.scores.tolist(), strict=True))
            outcomes = [Outcome.of(clip, task, rows.get(clip, ())) for clip in split.test]
            fitter, _, own = self.fitted_branches(split.train)
            splits.append(SplitResult(split.number, len(fitter.clips), outcomes, answers.curves, networks))
            notes += [f"Split {split.number}: {note}" for note in (*own, *answers.notes, *leaks(checked_videos, split))]
        return Result(
            dataset=checked_videos.dataset.name,
            task=task,
            splits=splits,
            skipped={video.name: cause for video, cause in checked_videos.skipped.items()},
            motionless=self._motionless,
            pooled=not checked_videos.dataset.published,
            data_notes=checked_videos.notes(),
            notes=[*notes, *last_notes],
        )
