"""The weight of HFV's parts, chosen by cross-validating a linear SVM on the training videos."""

from collections.abc import Sequence
from copy import deepcopy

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
from actrec.training.vectors import encode

LLC_WEIGHTS = (1.0, 0.5, 0.25, 0.125, 0.0, 2.0)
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
