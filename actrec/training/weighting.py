"""Weights chosen by cross-validating a linear SVM on the training videos: of HFV's parts, and of fused branches."""

import math
from collections.abc import Sequence
from copy import deepcopy
from functools import cache

import numpy as np
import torch
from torch import Tensor

from actrec.cache.fitted import cached_tensors
from actrec.cache.store import make_key
from actrec.classifiers.base import enough_folds
from actrec.classifiers.svm import DEFAULT_C, held_out_scores
from actrec.core.linalg import gram
from actrec.core.progress import progress_bar
from actrec.encoders.base import Encoder
from actrec.encoders.rvlad import HFV
from actrec.training.fitting import CachedBranch, Fitter
from actrec.training.vectors import encode, vectors_key

LLC_WEIGHTS = (1.0, 0.5, 0.25, 0.125, 0.0, 2.0)
DOUBLINGS = (-1, 1, -2, 2, -3, 3, -4, 4, -6, 6)
VERSION = 1


def _scores(fitter: Fitter, kernel: Tensor, fold: np.ndarray) -> np.ndarray:
    return held_out_scores(kernel.cpu().numpy()[None], fitter.targets, [fold], DEFAULT_C)[0, fold]


def _merit(fitter: Fitter, scores: Sequence[np.ndarray]) -> tuple[float, float]:
    """The score over the first folds. Small sets often tie in it, and then the lower hinge loss wins."""
    targets, margins = fitter.targets[np.concatenate(fitter.folds[: len(scores)])], np.concatenate(scores)
    return fitter.task.score(targets, margins), -float((1 - np.where(targets, margins, -margins)).clip(0).mean())


def has_open_weight(encoder: Encoder) -> bool:
    return isinstance(encoder, HFV) and encoder.llc_weight == "auto"


def settle_llc_weight(branch: CachedBranch, fitter: Fitter) -> tuple[Encoder, list[str]]:
    """Resolve `llc_weight="auto"`. Each fold gets a codebook, since words fit their own videos too well."""
    encoder, store = branch.encoder, branch.validation_store or branch.store
    if not (isinstance(encoder, HFV) and has_open_weight(encoder)):
        return encoder, []
    equal, chosen = deepcopy(encoder), deepcopy(encoder)
    equal.llc_weight = 1.0
    if not fitter.folds:
        return equal, ["LLC's weight is 1: there are too few videos to choose it."]

    def choose() -> dict[str, Tensor]:
        scores: dict[float, list[np.ndarray]] = {weight: [] for weight in LLC_WEIGHTS}
        for fold in progress_bar(
            enough_folds(fitter.unseen_folds([branch])), title="Choosing LLC's weight", unit="fold"
        ):
            fitted = fitter.without(fold).encoder(equal, store)
            assert isinstance(fitted, HFV)
            vectors = encode(fitted, store, fitter.clips, workers=fitter.workers)
            for weight, found in scores.items():
                found.append(_scores(fitter, gram(fitted.reweighted(vectors, weight), fitter.device), fold))
        best = max(scores, key=lambda weight: _merit(fitter, scores[weight]))
        return {"choice": torch.tensor([best, _merit(fitter, scores[best])[0]])}

    path = store.cache.path("validation", make_key(VERSION, *equal.key, store.sample_key, fitter.key))
    chosen.llc_weight, score = cached_tensors(store.cache, path, choose)["choice"].tolist()
    return chosen, [f"LLC's weight of {chosen.llc_weight:g} was best on validation videos ({score:.1f} %)."]


def settle_fusion(branches: dict[str, CachedBranch], fitter: Fitter) -> tuple[list[CachedBranch], list[str]]:
    """Give the branches weights that sum to 1. From equal ones, each in turn is halved or doubled while that gains."""
    if len(branches) == 1:
        return list(branches.values()), []

    judged: Sequence[CachedBranch] = list(branches.values())
    judged = fitter.without_first_fold(judged) if any(branch.validation_store for branch in judged) else judged

    def shares(doublings: Sequence[int]) -> list[float]:
        return [2.0**own / math.fsum(2.0**each for each in doublings) for own in doublings]

    def choose() -> dict[str, Tensor]:
        kernels = [gram(fitter.vectors([branch], fitter.clips), fitter.device) for branch in judged]

        @cache
        def merit(weights: tuple[float, ...]) -> tuple[float, float]:
            bar.update()
            kernel = torch.stack([weight * each for weight, each in zip(weights, kernels, strict=True)]).sum(0)
            return _merit(
                fitter, [_scores(fitter, kernel, fold) for fold in enough_folds(fitter.unseen_folds(branches.values()))]
            )

        best = [0] * len(branches)
        with progress_bar(title="Choosing the weights", unit=" trials") as bar:
            for index in [*range(len(branches))] * min(len(branches) - 1, 2):
                moves = [[*best[:index], best[index] + move, *best[index + 1 :]] for move in DOUBLINGS]
                best = max([best, *moves], key=lambda doublings: merit(tuple(shares(doublings))))
            return {"doublings": torch.tensor(best), "score": torch.tensor(merit(tuple(shares(best)))[0])}

    weights, reason = shares([0] * len(branches)), "there are too few videos to choose them"
    if fitter.folds:
        shared = next(iter(branches.values())).store.cache
        key = make_key(VERSION, [vectors_key(encoder, store) for encoder, store, *_ in judged], fitter.key)
        choice = cached_tensors(shared, shared.path("validation", key), choose)
        weights, reason = shares(choice["doublings"].tolist()), f"best on validation videos ({choice['score']:.1f} %)"
    listed = ", ".join(f"{name} {weight:.3f}" for name, weight in zip(branches, weights, strict=True))
    weighted = [branch._replace(weight=weight) for branch, weight in zip(branches.values(), weights, strict=True)]
    return weighted, [f"The weights are {listed}: {reason}."]
