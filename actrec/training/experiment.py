"""Runs the stages for each of a data set's splits."""

import logging
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import torch

from actrec.classifiers.base import Classifier, Tested
from actrec.classifiers.hybrid import HybridClassifier
from actrec.core.errors import ActrecError
from actrec.core.share import WHOLE, JobShare
from actrec.datasets.base import Clip, Split
from actrec.datasets.checked import CheckedVideos
from actrec.encoders.base import Encoder
from actrec.evaluation.learning_curve import CurvePoint
from actrec.evaluation.results import MAIN, Outcome, Result, SplitResult
from actrec.features.idt import IDT
from actrec.lightning.options import Loggers, TrainerOptions
from actrec.model.branch import Branch
from actrec.model.marks import marks
from actrec.model.places import Places
from actrec.model.recognizer import Recognizer
from actrec.training.end_to_end import EndToEnd
from actrec.training.extraction import Extraction
from actrec.training.fitting import CachedBranch, Fitter
from actrec.training.fusion import settle_fusion
from actrec.training.fusion_advice import fusion_advice
from actrec.training.learning_curve import learning_curve
from actrec.training.mirroring import possible_fits, settle_mirroring
from actrec.training.preflight import check_classes, check_memory, leaks
from actrec.training.transfer import Transfer
from actrec.training.weighting import has_open_weight, settle_llc_weight

log = logging.getLogger(__name__)


class FittedBranches(NamedTuple):
    """All of a model that comes before its classifier, fitted on the clips of `fitter`."""

    fitter: Fitter
    branches: list[CachedBranch]
    notes: list[str]


@dataclass(frozen=True, kw_only=True)
class Experiment:
    """Fits and tests models on a data set's splits.

    Each branch of its models has a name, under which it has its `extractions` and `encoders`. Several are fused.

    The encoders, and any classifier, are unfitted and stay so: splits fit copies.
    """

    checked_videos: CheckedVideos
    extractions: Mapping[str, Extraction]
    encoders: Mapping[str, Encoder]
    descriptions: Mapping[str, str] = field(default_factory=dict)
    wants_learning_curve: bool = False
    transfer: Transfer | None = None
    end_to_end: EndToEnd | None = None
    trainer: TrainerOptions = field(default_factory=TrainerOptions)
    workers: int
    seed: int
    device: torch.device
    notes: Sequence[str] = ()
    _fitted: dict[tuple[Clip, ...], FittedBranches] = field(default_factory=dict, init=False)
    _first_model: dict[Classifier, tuple[list[CachedBranch], Classifier]] = field(default_factory=dict, init=False)

    def logging_to(self, loggers: Loggers) -> Experiment:
        for extraction in self.extractions.values():
            extraction.loggers = loggers
        return replace(self, trainer=replace(self.trainer, loggers=loggers))

    def run(self, classifier: Classifier, *, validate: bool = False) -> tuple[Result, Recognizer]:
        """The scores, and the model to keep."""
        self._begin(classifier)
        tested = []
        for split in self.checked_videos.dataset.splits:
            log.info("Split %d", split.number)
            tested.append(self.test(classifier, split, validate=validate))
        recognizer, notes = self.model(classifier)
        return self.result(tested, [*notes, *self._advice(tested)]), recognizer

    def _advice(self, tested: Sequence[Tested]) -> list[str]:
        videos, clips = self.checked_videos, self.checked_videos.dataset.clips
        if len(self.extractions) > 1 or not isinstance(self.extractions[MAIN].features.base, IDT):
            return []
        lengths = map(videos.reader(clips).length, videos.readable_infos(clips).values())
        return fusion_advice([each.val_score for each in tested], lengths, self.workers)

    def fit(self, classifier: Classifier) -> Recognizer:
        self._begin(classifier)
        return self.model(classifier)[0]

    def _begin(self, classifier: Classifier) -> None:
        self.check_memory(classifier)
        self.check(classifier)
        for note in self.checked_videos.small_actor:
            log.warning(note)
        self.prepare()

    @cached_property
    def n_features(self) -> int:
        n_classes, extractions = len(self.checked_videos.dataset.task.classes), self.extractions.items()
        return sum(self.encoders[name].max_size(each.features.base.channels, n_classes) for name, each in extractions)

    @property
    def vector_bytes(self) -> int:
        dataset = self.checked_videos.dataset
        return 4 * self.n_features * len(dataset.clips) * len(dataset.training_sets)

    def check_memory(self, classifier: Classifier) -> None:
        check_memory(self.checked_videos.dataset, classifier, self.n_features)

    def check(self, *classifiers: Classifier) -> None:
        """Refuse what cannot work on any machine."""
        videos, encoders = self.checked_videos, list(self.encoders.values())
        check_classes(videos)
        for name in (name for name, each in self.extractions.items() if not each.keeps_descriptors):
            if has_open_weight(self.encoders[name]):
                raise ActrecError("Choosing llc_weight needs the descriptors. Give it, or use cache_descriptors=true.")
            if self.end_to_end:
                raise ActrecError("end_to_end needs the descriptors. Use cache_descriptors=true.")
        for check in (each.check for each in (self.transfer, self.end_to_end) if each):
            for classifier in classifiers:
                check(encoders, classifier)
        if self.transfer:
            tested = videos.readable([clip for split in videos.dataset.splits for clip in split.test])
            self.transfer.check_unseen(tested, by_name=videos.dataset.published)

    def prepare(self, share: JobShare = WHOLE) -> None:
        """Do all the work that reads videos, for every split."""
        videos, known = self.checked_videos, -1
        for note in self.notes:
            log.info(note)
        while known < len(videos.skipped):  # a video that proves unreadable changes the training sets
            known = len(videos.skipped)
            for name, extraction in self.extractions.items():
                extraction.extract(share, reserve=self.vector_bytes)
                if not extraction.keeps_descriptors:
                    self._encode(name, share)
            check_classes(videos)

    def encode(self, share: JobShare) -> None:
        """Cache a share of the vectors that the models, and their choices, will ask for."""
        self.prepare()
        for name in (name for name, each in self.extractions.items() if each.keeps_descriptors):
            self._encode(name, share)

    def _encode(self, name: str, share: JobShare) -> None:
        extraction, models = self.extractions[name], share.staggered(self.checked_videos.dataset.models)
        with extraction.sampling():
            wanted = [
                (each, [*train, *test]) for train, test in models for each in self._possible_branches(name, train)
            ]
        extraction.encode(wanted, share)

    def fitter(self, clips: Sequence[Clip]) -> Fitter:
        return Fitter(
            clips=self.checked_videos.readable(clips),
            task=self.checked_videos.dataset.task,
            shared_folds=self.checked_videos.dataset.folds_within(clips),
            descriptions=self.descriptions,
            transfer=self.transfer,
            workers=self.workers,
            seed=self.seed,
            device=self.device,
        )

    def _possible_branches(self, name: str, train: Sequence[Clip]) -> Iterator[CachedBranch]:
        fitter, store, encoder = self.fitter(train), self.extractions[name].store(train), self.encoders[name]
        if has_open_weight(encoder):
            yield self._branch(name, train, fitter)[0]
            return
        published = self.checked_videos.dataset.published
        for fit in possible_fits(store.features, published=published, refits=fitter.refits_encoders):
            stores = [replace(store, features=features) for features in fit.features]
            fitted = (fitter.without(fitter.folds[0]) if fit.without_first_fold else fitter).encoder(encoder, stores[0])
            yield from (CachedBranch(fitted, each) for each in stores)

    def _branch(self, name: str, train: Sequence[Clip], fitter: Fitter) -> tuple[CachedBranch, list[str]]:
        extraction, encoder, published = (
            self.extractions[name],
            self.encoders[name],
            self.checked_videos.dataset.published,
        )
        store, mirroring = settle_mirroring(extraction.store(train), encoder, fitter, published=published)
        branch = CachedBranch(encoder, store, validation_store=extraction.validation_store(train))
        encoder, weighting = settle_llc_weight(branch, fitter)
        encoder = fitter.encoder(encoder, store)
        return branch._replace(encoder=encoder), [*extraction.notes(train), *mirroring, *weighting, *encoder.notes()]

    def fitted_branches(self, train: Sequence[Clip]) -> FittedBranches:
        if (clips := tuple(train)) not in self._fitted:
            fitter, named, notes = self.fitter(train), {}, []
            for name in self.extractions:
                named[name], own = self._branch(name, train, fitter)
                notes += [f"{name}: {note}" for note in own] if len(self.extractions) > 1 else own
            branches, fusion = settle_fusion(named, fitter)
            self._fitted[clips] = FittedBranches(fitter, branches, [*notes, *fusion])
        return self._fitted[clips]

    def _trained(self, unfitted: Classifier, train: Sequence[Clip]) -> tuple[list[CachedBranch], Classifier]:
        """The first split's is kept, since it may become the model, and may not be in the cache."""
        dataset, (fitter, branches, _) = self.checked_videos.dataset, self.fitted_branches(train)
        is_first = not dataset.own_split and train == dataset.splits[0].train
        if is_first and unfitted in self._first_model:
            return self._first_model[unfitted]
        trainer = replace(self.trainer, name=dataset.name_of(train))
        trained = branches, fitter.classifier(unfitted, branches, trainer)
        if self.end_to_end and isinstance(unfitted, HybridClassifier):  # and not a sweep's baseline
            trained = self.end_to_end.tuned(fitter, branches[0], unfitted, trained[1], trainer)
        if is_first:
            self._first_model.clear()
            self._first_model[unfitted] = trained
        return trained

    def test(self, unfitted: Classifier, split: Split, *, validate: bool = False) -> Tested:
        """With `validate`, a classifier whose fit finds no validation score is given one."""
        (branches, classifier), fitter = self._trained(unfitted, split.train), self.fitted_branches(split.train).fitter
        tested = classifier.test(fitter.vectors(branches, self.checked_videos.readable(split.test)))
        if validate and fitter.folds and math.isnan(tested.val_score):
            data = fitter.training_set(branches, self.trainer.unrecorded())
            return tested._replace(val_score=unfitted.validate(data, 1, seed=self.seed, device=self.device))
        return tested

    def model(self, unfitted: Classifier) -> tuple[Recognizer, list[str]]:
        """The first split's or, if the splits are ours, one fitted on every clip, with notes on that."""
        videos, dataset = self.checked_videos, self.checked_videos.dataset
        train = dataset.clips if dataset.own_split else dataset.splits[0].train
        if dataset.own_split and dataset.splits:
            log.info("Refitting on all the videos")
        (fitter, _, notes), (branches, classifier) = self.fitted_branches(train), self._trained(unfitted, train)
        recognizer = Recognizer(
            reader=videos.model_reader(train),
            branches=[Branch(store.features, encoder, weight) for encoder, store, weight, _ in branches],
            precision=branches[0].store.precision,
            classifier=classifier,
            classes=dataset.task.classes,
            multi_label=dataset.multi_label,
            workers=self.workers,
            clip_seconds=videos.clip_seconds(train),
            familiarity=fitter.familiarity(branches),
            places=Places.of(fitter.clips),
            knows_stillness=self._knows_stillness(fitter.clips),
            largest_side=videos.largest_side(train),
            trained_on=frozenset(self.transfer.trained_on if self.transfer else ()).union(*map(marks, fitter.clips)),
        )
        refitted = [f"The saved model was refitted on all {len(fitter.clips)} readable videos."] * dataset.own_split
        return recognizer, [*refitted, *(f"Saved model: {note}" for note in (*notes, *classifier.notes()))]

    def _knows_stillness(self, train: Sequence[Clip]) -> bool:
        """Whether most clips of some class show no motion, though they are long enough to."""
        videos, still = self.checked_videos, set(self._motionless)
        least = max(each.features.base.least_frames for each in self.extractions.values())
        reader, votes = videos.reader(train), Counter[str]()
        for clip in train:
            votes[clip.stratum] += 1 if clip.name in still and reader.length(videos.infos[clip]) >= least else -1
        return max(votes.values()) > 0

    @cached_property
    def _motionless(self) -> list[str]:
        return list({clip.name: None for each in self.extractions.values() for clip in each.motionless()})

    @cached_property
    def _network_scores(self) -> list[dict[str, float]]:
        def of(split: Split) -> dict[str, float]:
            own = {name: each.own_score(split.train, split.test) for name, each in self.extractions.items()}
            return {name: score for name, score in own.items() if score is not None}

        return [of(split) for split in self.checked_videos.dataset.splits]

    @cached_property
    def _refused(self) -> list[set[Clip]]:
        """Each split's test videos that are unlike every class."""

        def of(split: Split) -> set[Clip]:
            (fitter, branches, _), test = self.fitted_branches(split.train), self.checked_videos.readable(split.test)
            if not (test and (familiarity := fitter.familiarity(branches))):
                return set()
            return set(compress(test, familiarity.refuses(fitter.vectors(branches, test))))

        return list(map(of, self.checked_videos.dataset.splits))

    @cached_property
    def _learning_curves(self) -> list[list[CurvePoint]]:
        def of(split: Split) -> list[CurvePoint]:
            if not (self.wants_learning_curve and (test := self.checked_videos.readable(split.test))):
                return []
            fitter, branches, _ = self.fitted_branches(split.train)
            vectors, priors = fitter.vectors(branches, [*fitter.clips, *test]), fitter.priors(branches)
            return learning_curve(fitter.clips, test, vectors, priors, fitter.task, seed=self.seed, device=self.device)

        return list(map(of, self.checked_videos.dataset.splits))

    def result(self, tested: Sequence[Tested], last_notes: Sequence[str] = ()) -> Result:
        """From a classifier's answers on each split."""
        videos, dataset = self.checked_videos, self.checked_videos.dataset
        splits, notes = (
            [],
            [*videos.small_actor, *leaks(videos), *self.notes, *([self.transfer.note()] if self.transfer else [])],
        )
        for split, answers, networks, refused, curve in zip(
            dataset.splits, tested, self._network_scores, self._refused, self._learning_curves, strict=True
        ):
            rows = dict(zip(videos.readable(split.test), answers.scores.tolist(), strict=True))
            outcomes = [
                Outcome.of(clip, dataset.task, rows.get(clip, ()), refused=clip in refused) for clip in split.test
            ]
            fitter, _, own = self.fitted_branches(split.train)
            found = answers.curves, networks, answers.val_score, [*own, *answers.notes], curve
            splits.append(SplitResult(split.number, len(fitter.clips), outcomes, *found))
        return Result(
            dataset=dataset.name,
            task=dataset.task,
            splits=splits,
            skipped={video.name: cause for video, cause in videos.skipped.items()},
            motionless=self._motionless,
            pooled=not dataset.published,
            data_notes=videos.notes(),
            notes=[*notes, *last_notes],
        )
