"""What the rest of the pipeline asks of a classifier."""

from abc import abstractmethod
from collections.abc import Sequence
from types import MappingProxyType
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from actrec.stage import Stage, State
from actrec.task import Task


class TrainingSet(NamedTuple):
    """`vectors` (n, d) and bool `targets` (n, c), on the CPU.

    Each of the `folds`, if there are any, indexes rows on which a classifier may make its choices before it refits on
    all. `inherited` holds the tensors of another classifier to start from.
    """

    vectors: Tensor
    targets: Tensor
    task: Task
    folds: Sequence[np.ndarray] = ()
    inherited: State = MappingProxyType({})


class Classifier(Stage):
    @property
    @abstractmethod
    def threshold(self) -> float:
        """In a multi-label task, a score above this says that the class is present."""

    @abstractmethod
    def fit(self, data: TrainingSet, *, seed: int, device: torch.device) -> None: ...

    @abstractmethod
    def forward(self, vectors: Tensor) -> Tensor:
        """Scores (n, c) for `vectors` (n, d). The highest is the prediction."""

    @abstractmethod
    def memory_needed(self, n_videos: int, n_features: int) -> int:
        """About how many bytes `fit` takes, beside the vectors."""

    def curves(self) -> dict[str, list[float]]:
        """Values recorded after each epoch of training, by name."""
        return {}
