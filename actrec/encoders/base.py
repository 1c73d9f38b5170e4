"""What the rest of the pipeline asks of an encoder."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from actrec.descriptors import Channel, Descriptors
from actrec.stage import Stage


class Encoder(Stage):
    """Turns a video's local descriptors into one vector. It is fitted on a sample of `n_samples` descriptors."""

    n_samples: int

    @abstractmethod
    def fit(self, sample: Descriptors, channels: Sequence[Channel], *, seed: int, device: torch.device) -> None: ...

    @abstractmethod
    def forward(self, chunks: Iterable[Descriptors]) -> Tensor:
        """Pool a stream of one video's descriptors. No descriptors give the zero vector."""

    @abstractmethod
    def max_size(self, channels: Sequence[Channel]) -> int:
        """The vector's length, unless a small sample shrinks it."""
