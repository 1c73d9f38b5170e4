"""What the rest of the pipeline asks of a classifier."""

from abc import abstractmethod
from typing import NamedTuple

import torch
from torch import Tensor

from actrec.stage import Stage


class TrainingSet(NamedTuple):
    """`vectors` (n, d) and `labels` (n,), which cover 0 to c - 1, on the CPU.

    `held_out` indexes the rows on which a classifier may make its choices before it refits on all. It may be empty.
    """

    vectors: Tensor
    labels: Tensor
    held_out: Tensor


class Classifier(Stage):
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
