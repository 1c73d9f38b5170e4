"""The weights of a fusion's branches, from the training videos alone. A branch that does not help gets none.

Letters: n videos, b branches.
"""

import math
from collections.abc import Sequence
from copy import deepcopy
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from actrec.cache.fitted import cached_tensors
from actrec.cache.store import make_key
from actrec.classifiers.guided import Compared, Validated, compared, trust_in
from actrec.core.linalg import centred_kernel
from actrec.core.progress import progress_bar
from actrec.core.task import Task
from actrec.datasets.folds import loosened, units
from actrec.encoders.words import CodebookEncoder
from actrec.training.fitting import CachedBranch, Fitter

VERSION = 2
MAX_VIDEOS = 2000
LEAST_NOISE = 0.02  # of the variance: an encoder that has learnt its videos by heart shows none among them
FIRST_BRANCH_ERRORS, FURTHER_BRANCH_ERRORS = 1.5, 3  # the standard errors of separation that keep a branch
CLEAR_TRUST = 0.3
VARIED_SCENES = 0.4  # X-CLIP's mean cosine between videos is 0.2 on J-HMDB, and 0.6 or more in one setting
ENOUGH_TO_VALIDATE = 100
CLEAR_GAIN = 0.01  # of cross-entropy

REASONS = (
    "with no two videos of a class to compare, and neither names that match nor varied scenes, the first is kept",
    "with no two videos of a class to compare, they count alike",
    "from how well each tells the training classes apart",
    "from how well each tells the training classes apart, and checked on validation videos",
)


class Evidence(NamedTuple):
    """Each branch's view of the same videos, of which those with one of the `groups` (n,) share a source."""

    branches: Sequence[Compared]
    groups: np.ndarray

    @property
    def kernels(self) -> Tensor:
        return torch.stack([centred_kernel(each.products) for each in self.branches]).cpu()

    @property
    def even_weights(self) -> Tensor:
        """Those with which each branch's vectors vary as much."""
        spreads = self.kernels.diagonal(dim1=1, dim2=2).mean(1)
        return torch.where(spreads > 1e-9, 1 / spreads, 0)

    def fused(self, weights: Sequence[float]) -> Compared:
        used = [(weight / sum(weights), each) for weight, each in zip(weights, self.branches, strict=True) if weight]
        products = torch.stack([weight * each.products for weight, each in used]).sum(0)
        return Compared(products, torch.cat([each.guesses for _, each in used]), self.branches[0].targets)


def weights_from_pairs(evidence: Evidence, rows: np.ndarray) -> Tensor | None:
    """Fisher's discriminant between two kinds of pairs of videos: of one class, and of two.

    Pairs from one source are left out, since they are alike whatever they show. None if a kind has too few.
    """
    targets, groups = evidence.branches[0].targets[rows].cpu().float(), evidence.groups[rows]
    apart, alike = torch.as_tensor(groups[:, None] != groups).triu(), targets @ targets.T > 0
    kernels = evidence.kernels[:, rows[:, None], rows]
    within, between = kernels[:, apart & alike], kernels[:, apart & ~alike]
    if min(within.shape[1], between.shape[1]) < 2:
        return None
    noise = between.std(1).maximum(LEAST_NOISE * kernels.diagonal(dim1=1, dim2=2).mean(1)).clamp(min=1e-6)
    separations = (within.mean(1) - between.mean(1)) / noise
    needed = torch.tensor([FIRST_BRANCH_ERRORS, *[FURTHER_BRANCH_ERRORS] * (len(kernels) - 1)])
    kept = separations * within.shape[1] ** 0.5 > needed
    return kept * separations / noise if kept.any() else (torch.arange(len(kept)) == separations.argmax()).double()


def _others_are_promising(evidence: Evidence) -> bool:
    """Whether the names match the videos, or a further branch sees varied scenes, where appearance usually tells."""
    named = any((trust_in(each.guesses, each.targets) > CLEAR_TRUST).any() for each in evidence.branches)
    others = ~torch.eye(len(evidence.groups), dtype=torch.bool)
    return named or any(
        each.products.cpu()[others].mean() < VARIED_SCENES * each.products.diagonal().mean().cpu()
        for each in evidence.branches[1:]
    )


def validated(evidence: Evidence, start: Tensor, folds: Sequence[np.ndarray], task: Task) -> Tensor:
    """A branch with no weight comes back if it clearly helps on the `folds`. Then any goes that is not missed."""
    bar = progress_bar(title="Weighing the branches", unit=" trials")

    @cache
    def merit(weights: tuple[float, ...]) -> Validated:
        bar.update()
        return evidence.fused(weights).validated(folds, task)

    def changed(index: int, weight: float) -> tuple[float, ...]:
        return *best[:index], weight, *best[index + 1 :]

    def is_no_worse(fewer: tuple[float, ...], more: tuple[float, ...]) -> bool:
        return merit(fewer).score >= merit(more).score and merit(fewer).loss <= merit(more).loss + CLEAR_GAIN

    best, even = tuple(start.tolist()), evidence.even_weights
    with bar:
        for index in ((start == 0) & (even > 0)).nonzero()[:, 0].tolist():
            trial = changed(index, float(even[index] * (start / even)[start > 0].mean().nan_to_num(1)) / 2)
            if merit(trial).score > merit(best).score and merit(trial).loss < merit(best).loss - CLEAR_GAIN:
                best = trial
        for index in reversed(range(len(best))):
            if best[index] and any(trial := changed(index, 0)) and is_no_worse(trial, best):
                best = trial
    return start.new_tensor(best)


def choose(evidence: Evidence, rows: np.ndarray, folds: Sequence[np.ndarray], task: Task) -> tuple[Tensor, int]:
    """The weights (b,), and which of the `REASONS` holds. Only the videos in `rows` are compared in pairs."""
    if (weights := weights_from_pairs(evidence, rows)) is None:
        if _others_are_promising(evidence) and evidence.even_weights.any():
            return evidence.even_weights, 1
        return (torch.arange(len(evidence.branches)) == 0).double(), 0
    if sum(map(len, folds)) < ENOUGH_TO_VALIDATE:
        return weights, 2
    return validated(evidence, weights, folds, task), 3


def _blind_to_labels(branch: CachedBranch, fitter: Fitter) -> CachedBranch:
    """Words that were fitted on each class's few descriptors would make its videos alike, whatever they show."""
    encoder, store, *_ = branch
    if not (isinstance(encoder, CodebookEncoder) and encoder.supervised and store.features.base.from_network):
        return branch
    (blind := deepcopy(encoder)).codebook = "global"
    return branch._replace(encoder=fitter.encoder(blind, store))


def settle_fusion(branches: dict[str, CachedBranch], fitter: Fitter) -> tuple[list[CachedBranch], list[str]]:
    """The branches that are kept, with weights that sum to 1."""
    if len(branches) == 1:
        return list(branches.values()), []
    is_tuned = any(branch.validation_store for branch in branches.values())
    judged = fitter.without_first_fold(list(branches.values())) if is_tuned else list(branches.values())

    def compute() -> dict[str, Tensor]:
        used = np.sort(np.random.default_rng(fitter.seed).permutation(len(fitter.clips))[:MAX_VIDEOS])
        clips, targets = [fitter.clips[row] for row in used], torch.as_tensor(fitter.targets[used])
        blind = [_blind_to_labels(branch, fitter) for branch in judged]
        views = [compared(fitter.vectors([x], clips), fitter.priors([x]), targets, fitter.device) for x in blind]
        folds = [np.flatnonzero(np.isin(used, fold)) for fold in fitter.unseen_folds(branches.values())]
        rows = folds[0] if is_tuned else np.arange(len(used))
        weights, reason = choose(Evidence(views, np.array(units(loosened(clips)))), rows, folds, fitter.task)
        return {"weights": weights, "reason": torch.tensor(reason)}

    shared = judged[0].store.cache
    choice = cached_tensors(shared, shared.path("validation", make_key(VERSION, fitter.training_key(judged))), compute)
    weights = dict(zip(branches, choice["weights"].tolist(), strict=True))
    kept = {name: weight / math.fsum(weights.values()) for name, weight in weights.items() if weight}
    listed = ", ".join(f"{name} {weight:.3f}" for name, weight in kept.items())
    notes = [f"The weights are {listed}: {REASONS[int(choice['reason'])]}."]
    if dropped := [name for name in branches if name not in kept]:
        notes.append(f"Left out of the model, for lack of any gain: {', '.join(dropped)}.")
    return [branches[name]._replace(weight=weight) for name, weight in kept.items()], notes
