"""What the rest of the pipeline asks of an encoder."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from actrec.descriptors import Channel, Descriptors
from actrec.errors import ActrecError
from actrec.stage import Stage


def check_sample(sample: Descriptors) -> None:
    if not len(sample.values):
        raise ActrecError(
            "No training video gave any descriptors. Trajectories need visible motion, and with the default "
            "settings at least 16 frames of at least 32x32 pixels."
        )


class Encoder(Stage):
    """Turns a video's local descriptors into one vector. It is fitted on a sample of `n_samples` descriptors."""

    n_samples: int

    @property
    def supervised(self) -> bool:
        """Whether `fit` uses its `targets`."""
        return False

    @abstractmethod
    def fit(
        self,
        sample: Descriptors,
        channels: Sequence[Channel],
        *,
        seed: int,
        device: torch.device,
        targets: np.ndarray | None = None,
    ) -> None:
        """`targets` (n, c) bool holds the classes of the video that each row of the `sample` came from."""

    @abstractmethod
    def forward(self, chunks: Iterable[Descriptors]) -> Tensor:
        """Pool a stream of one video's descriptors. No descriptors give the zero vector."""

    @abstractmethod
    def max_size(self, channels: Sequence[Channel], n_classes: int) -> int:
        """The vector's length, unless a small sample shrinks it."""
