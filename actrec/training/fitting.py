"""One set of training clips, and the cached stages fitted on it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from actrec.cache.descriptors import DescriptorStore
from actrec.cache.fitted import cached_fit, cached_tensors
from actrec.cache.store import make_key
from actrec.classifiers.base import Classifier, TrainingSet, enough_folds
from actrec.classifiers.familiarity import Familiarity
from actrec.classifiers.svm import LinearSVM
from actrec.core.epochs import LEAST_MULTI_LABEL_STEPS
from actrec.core.stage import State, fingerprint
from actrec.core.task import Task, top_is_right
from actrec.datasets.base import Clip
from actrec.datasets.folds import held_out_folds, loosened
from actrec.encoders.base import Encoder
from actrec.lightning.options import TrainerOptions
from actrec.model.branch import fused
from actrec.training.names import Names
from actrec.training.transfer import Transfer
from actrec.training.vectors import encode, fit_encoder, vectors_key

FEW_VIDEOS = 300
ENOUGH_FOR_ENCODERS = 100


class CachedBranch(NamedTuple):
    """A branch in training: a fitted encoder, and the descriptors that it reads.

    If those come from a fine-tuned backbone, `validation_store` has those of one that never saw the first fold.
    """

    encoder: Encoder
    store: DescriptorStore
    weight: float = 1.0
    validation_store: DescriptorStore | None = None


@dataclass(frozen=True, kw_only=True)
class Fitter:
    """Sees the training `clips` and no others. Its methods take unfitted stages and leave them so.

    `shared_folds` replace its own, if they leave every class some clips to train on.
    """

    clips: Sequence[Clip]
    task: Task
    shared_folds: Sequence[Sequence[Clip]] = ()
    descriptions: Mapping[str, str] = field(default_factory=dict)
    transfer: Transfer | None = None
    workers: int
    seed: int
    device: torch.device

    @cached_property
    def targets(self) -> np.ndarray:
        return self.task.targets(clip.labels for clip in self.clips)

    @cached_property
    def folds(self) -> list[np.ndarray]:
        shared = [np.flatnonzero([clip in held for clip in self.clips]) for held in map(set, self.shared_folds)]
        if shared and all(len(fold) and np.delete(self.targets, fold, 0).any(0).all() for fold in shared):
            return shared
        return held_out_folds(self.clips, seed=self.seed) or held_out_folds(loosened(self.clips), seed=self.seed)

    def without(self, fold: np.ndarray) -> Fitter:
        rest = np.setdiff1d(np.arange(len(self.clips)), fold)
        return replace(self, clips=[self.clips[row] for row in rest], shared_folds=())

    @property
    def _hides_first_fold(self) -> bool:
        """Whether the encoders that validate a classifier on the first fold must not have seen it.

        The Fisher vectors of the videos that a mixture was fitted on sum to zero. Where they are few, a held-out
        one is so pushed away from the rest of its class, as a new video is not.
        """
        return bool(self.folds) and len(self.clips) <= FEW_VIDEOS and not self.transfer

    @property
    def refits_encoders(self) -> bool:
        """If the other folds hold enough videos, the encoders that validate are the model's too."""
        return self._hides_first_fold and len(self.clips) - len(self.folds[0]) < ENOUGH_FOR_ENCODERS

    @cached_property
    def key(self) -> str:
        """Stands for the clips, their labels and folds, and the seed."""
        digests, folds = [clip.digest for clip in self.clips], [fold.tolist() for fold in self.folds]
        return make_key(digests, [clip.labels for clip in self.clips], self.task, folds, self.seed, FEW_VIDEOS)

    def encoder(self, unfitted: Encoder, store: DescriptorStore) -> Encoder:
        if self.transfer:
            return self.transfer.encoder.to(self.device)
        seen = self.without(self.folds[0]) if self._hides_first_fold and not self.refits_encoders else self
        return fit_encoder(unfitted, store, seen.clips, seen.targets, seed=self.seed, device=self.device)

    def vectors(self, branches: Sequence[CachedBranch], clips: Sequence[Clip]) -> Tensor:
        vectors = [encode(encoder, store, clips, workers=self.workers) for encoder, store, *_ in branches]
        return fused(vectors, [branch.weight for branch in branches])

    @property
    def _names(self) -> Names:
        return Names(self.task.classes, self.descriptions)

    def priors(self, branches: Sequence[CachedBranch]) -> list[Tensor]:
        """For each branch that reads text, the weights (c, d) that score `vectors` by the classes' names."""
        parts = [self._names.vectors(encoder, store) for encoder, store, *_ in branches]
        zeros = [torch.zeros(len(self.task.classes), len(branch.encoder([]))) for branch in branches]
        return [
            torch.cat([*zeros[:index], part / branches[index].weight ** 0.5, *zeros[index + 1 :]], 1)
            for index, part in enumerate(parts)
            if part is not None
        ]

    @property
    def _inherited(self) -> State:
        return self.transfer.inherited if self.transfer else {}

    def without_first_fold(self, branches: Sequence[CachedBranch]) -> Sequence[CachedBranch]:
        """The branches on which the first fold validates: fitted without it, where that makes a difference."""
        if not (self.refits_encoders or any(branch.validation_store for branch in branches)):
            return branches
        rest, stores = self.without(self.folds[0]), [branch.validation_store or branch.store for branch in branches]
        pairs = zip(branches, stores, strict=True)
        return [CachedBranch(rest.encoder(branch.encoder, store), store, branch.weight) for branch, store in pairs]

    def unseen_folds(self, branches: Iterable[CachedBranch]) -> list[np.ndarray]:
        """A fine-tuned backbone has seen all but the first."""
        return self.folds[:1] if any(branch.validation_store for branch in branches) else self.folds

    def training_set(self, branches: Sequence[CachedBranch], trainer: TrainerOptions | None = None) -> TrainingSet:
        vectors, targets = self.vectors(branches, self.clips), torch.as_tensor(self.targets)
        unseen = None if (others := self.without_first_fold(branches)) is branches else self.vectors(others, self.clips)
        folds, trainer = self.unseen_folds(branches), trainer or TrainerOptions()
        priors = partial(self.priors, branches), partial(self.priors, others)
        return TrainingSet(vectors, targets, self.task, folds, self._inherited, unseen, trainer, *priors)

    def familiarity(self, branches: Sequence[CachedBranch]) -> Familiarity | None:
        """An encoder of few videos, or a tuned backbone, treats its own apart. The first fold then sets the bar."""
        targets, folds = torch.as_tensor(self.targets), enough_folds(self.folds)
        fitted = Familiarity.fitted(self.vectors(branches, self.clips), targets, folds)
        if fitted and (others := self.without_first_fold(branches)) is not branches:
            fitted.bar = (Familiarity.fitted(self.vectors(others, self.clips), targets, folds[:1]) or fitted).bar
        return fitted

    def training_key(self, branches: Sequence[CachedBranch]) -> str:
        """Stands for the `training_set`, and the seed."""
        sources = [(vectors_key(encoder, store), weight) for encoder, store, weight, _ in branches]
        tuned = [branch.validation_store.key for branch in branches if branch.validation_store]
        steps = [LEAST_MULTI_LABEL_STEPS] * self.task.multi_label
        names = filter(None, (self._names.key(encoder, store) for encoder, store, *_ in branches))
        return make_key(sources, self.key, fingerprint(self._inherited), *tuned, *steps, *names)

    def classifier(self, unfitted: Classifier, branches: Sequence[CachedBranch], trainer: TrainerOptions) -> Classifier:
        key = self.training_key(branches)

        def fit(stage: Classifier) -> None:
            options = replace(trainer, key=make_key(key, unfitted.resuming_key))
            stage.fit(self.training_set(branches, options), seed=self.seed, device=self.device)

        cache = branches[0].store.cache if unfitted.is_cached(trainer) else None
        return cached_fit(cache, unfitted, key, fit, self.device)

    def cross_validate(
        self, encoder: Encoder, plain: DescriptorStore, flipped: DescriptorStore, *, first_only: bool = False
    ) -> np.ndarray:
        """Which clips (3, n) a linear SVM gets right while they are held out.

        One that is trained on plain videos judges those, and then flipped ones. The last has both, pooled.
        With `first_only`, only that fold is flipped and judged, and there is no last.
        """
        judge, folds = LinearSVM(), self.folds[:1] if first_only else self.folds

        def compute() -> dict[str, Tensor]:
            own, rows = (
                encode(encoder, plain, self.clips, workers=self.workers),
                folds[0] if first_only else np.arange(len(self.clips)),
            )
            images = torch.zeros_like(own)
            images[rows] = encode(encoder, flipped, [self.clips[row] for row in rows.tolist()], workers=self.workers)
            trials = [[own, images]] if first_only else [[own, images], [nn.functional.normalize(own + images)]]
            scores = [judge.cross_validate(versions, self.targets, folds, self.device) for versions in trials]
            return {"scores": torch.as_tensor(np.concatenate(scores))}

        key = make_key(*judge.key, [vectors_key(encoder, store) for store in (plain, flipped)], self.key, first_only)
        scores = cached_tensors(plain.cache, plain.cache.path("validation", key), compute)["scores"].numpy()
        return np.array([top_is_right(self.targets, version) for version in scores])
