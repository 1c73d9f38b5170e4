"""What the rest of the pipeline asks of a classifier."""

import json
import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from actrec.classifiers.calibration import Calibration
from actrec.core.stage import Stage, State
from actrec.core.task import Task
from actrec.lightning.options import TrainerOptions

BLOCK_ROWS = 256
ENOUGH_HELD_OUT = 1000


def enough_folds(folds: Sequence[np.ndarray]) -> Sequence[np.ndarray]:
    """The first folds, up to a thousand videos: further ones cost as much, and seldom change a choice."""
    return folds[: 1 + int(np.searchsorted(np.cumsum([len(fold) for fold in folds]), ENOUGH_HELD_OUT))]


class TrainingSet(NamedTuple):
    """What a classifier is fitted on: `vectors` (n, d) and bool `targets` (n, c), on the CPU.

    Each of the `folds`, if there are any, indexes rows on which a classifier may make its choices before it refits on
    all. `inherited` holds the tensors of another classifier to start from. `unseen` holds the same videos' vectors from
    encoders that were fitted without the first fold, if that makes a difference. `priors` gives weights (c, d) that
    score the classes with no training, one set for each backbone that reads their names. `unseen_priors` gives
    them for `unseen`, whose vectors may be shorter.
    """

    vectors: Tensor
    targets: Tensor
    task: Task
    folds: Sequence[np.ndarray] = ()
    inherited: State = frozendict()
    unseen: Tensor | None = None
    trainer: TrainerOptions = TrainerOptions()
    priors: Callable[[], Sequence[Tensor]] = list
    unseen_priors: Callable[[], Sequence[Tensor]] = list

    def vectors_without(self, fold: int) -> Tensor:
        """Every video's vector, for use while this fold is held out."""
        return self.vectors if fold or self.unseen is None else self.unseen

    def rest(self, fold: int) -> np.ndarray:
        return np.setdiff1d(np.arange(len(self.targets)), self.folds[fold])

    def without(self, fold: int) -> TrainingSet:
        """The other folds remain, for a classifier's own choices."""
        rest = self.rest(fold)
        targets, others = self.targets[rest], [rows for index, rows in enumerate(self.folds) if index != fold]
        folds = [np.searchsorted(rest, rows) for rows in others]
        usable = [rows for rows in folds if (targets.sum(0) > targets[rows].sum(0)).all()]
        return self._replace(
            vectors=self.vectors_without(fold)[rest],
            targets=targets,
            folds=usable,
            unseen=None,
            priors=self.priors if fold or self.unseen is None else self.unseen_priors,
            trainer=self.trainer.unrecorded(),
        )


class Tested(NamedTuple):
    """A fitted classifier's `scores` (n, c) for some videos, with all else that a result shows of it.

    The validation figures are the first fold's, or NaN.
    """

    scores: Tensor
    curves: dict[str, list[float]]
    notes: list[str]
    val_score: float = math.nan
    val_loss: float = math.nan

    def tensors(self) -> dict[str, Tensor]:
        text = json.dumps([self.val_score, self.val_loss, self.curves, self.notes]).encode()
        return {"scores": self.scores, "rest": torch.frombuffer(bytearray(text), dtype=torch.uint8)}

    @classmethod
    def restored(cls, state: State) -> Tested:
        val_score, val_loss, curves, notes = json.loads(state["rest"].numpy().tobytes())
        return cls(state["scores"].clone(), curves, notes, val_score, val_loss)


class Classifier(Stage):
    calibration: Calibration

    @abstractmethod
    def fit(self, data: TrainingSet, *, seed: int, device: torch.device) -> None: ...

    @abstractmethod
    def forward(self, vectors: Tensor) -> Tensor:
        """Logits (n, c), or margins, for `vectors` (n, d). The highest is the prediction."""

    @abstractmethod
    def memory_needed(self, n_videos: int, n_features: int) -> int:
        """About how many bytes `fit` takes, beside the vectors."""

    @torch.no_grad()
    def scores(self, vectors: Tensor) -> Tensor:
        """Calibrated probabilities (n, c), on the CPU, for any number of vectors on any device."""
        device = next(self.buffers()).device
        return torch.cat([self.calibration(self(block.to(device))).cpu() for block in vectors.split(BLOCK_ROWS)])

    def test(self, vectors: Tensor) -> Tested:
        return Tested(self.scores(vectors), self.curves(), self.notes(), *(self.validation() or ()))

    def validate(self, data: TrainingSet, n_folds: int, *, seed: int, device: torch.device) -> float:
        """The score over the first folds, each held out from a copy of this unfitted classifier."""
        scores = []
        for fold, rows in enumerate(data.folds[:n_folds]):
            (trial := deepcopy(self)).fit(data.without(fold), seed=seed, device=device)
            scores.append(trial.scores(data.vectors_without(fold)[rows]))
        return data.task.score(data.targets[np.concatenate(data.folds[:n_folds])].numpy(), torch.cat(scores).numpy())

    def validation(self) -> tuple[float, float] | None:
        """The score and loss on the first fold, if the fit found them itself."""
        return None

    @property
    def resuming_key(self) -> tuple[object, ...]:
        """Equal for classifiers that may go on from each other's checkpoints."""
        return self.key

    def is_cached(self, trainer: TrainerOptions) -> bool:
        """Whether a fit may come from the cache."""
        return True

    def curves(self) -> dict[str, list[float]]:
        """Values recorded after each epoch of training, by name."""
        return {}
