"""What the rest of the pipeline asks of an encoder."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from actrec.core.descriptors import Channel, Descriptors
from actrec.core.errors import ActrecError
from actrec.core.linalg import rows_at_once
from actrec.core.stage import Stage


class Fitting(NamedTuple):
    """The arguments of `Encoder.fit`."""

    sample: Descriptors
    channels: Sequence[Channel]
    seed: int
    device: torch.device
    targets: np.ndarray | None


def regrouped(chunks: Iterable[Descriptors], device: torch.device) -> Iterator[tuple[Tensor, Tensor]]:
    """Values and positions on the `device`, cut or joined to about as many rows as suit it."""
    step, waiting, n_waiting = rows_at_once(device), [], 0
    for chunk in chunks:
        values, positions = (torch.as_tensor(array, device=device) for array in chunk)
        if 2 * len(values) >= step:
            yield from zip(values.split(step), positions.split(step), strict=True)
        elif len(values):
            waiting.append((values, positions))
            n_waiting += len(values)
        if 2 * n_waiting >= step:
            yield _joined(waiting)
            waiting, n_waiting = [], 0
    if waiting:
        yield _joined(waiting)


def _joined(pairs: Sequence[tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor]:
    return torch.cat([values for values, _ in pairs]), torch.cat([positions for _, positions in pairs])


class Encoder(Stage):
    """Turns a video's local descriptors into one vector. It is fitted on a sample of `n_samples` descriptors."""

    n_samples: int
    changes: tuple[str, ...] = ()

    def suited_to(self, n_videos: float, rows_per_video: float) -> Self:
        """With settings that suit so many training videos, of so many descriptors. Either number may be infinite."""
        return self

    def _changed(self, why: str, **settings: object) -> Self:
        vars(copy := deepcopy(self)).update(settings, changes=(*self.changes, why))
        return copy

    def notes(self) -> list[str]:
        return list(self.changes)

    @property
    def supervised(self) -> bool:
        """Whether `fit` uses its `targets`."""
        return False

    def fit(
        self,
        sample: Descriptors,
        channels: Sequence[Channel],
        *,
        seed: int = 0,
        device: torch.device | str = "cpu",
        targets: np.ndarray | None = None,
    ) -> None:
        """`targets` (n, c) bool holds the classes of the video that each row of the `sample` came from."""
        if not len(sample.values):
            raise ActrecError(
                "No training video gave any descriptors. Trajectories need visible motion, and with the default "
                "settings at least 16 frames of at least 32x32 pixels."
            )
        self._fit(Fitting(sample, channels, seed, torch.device(device), targets))

    @abstractmethod
    def _fit(self, job: Fitting) -> None: ...

    @abstractmethod
    def forward(self, chunks: Iterable[Descriptors]) -> Tensor:
        """Pool a stream of one video's descriptors. No descriptors give the zero vector."""

    def windows(self, rows: Descriptors, edges: np.ndarray, spans: np.ndarray) -> Tensor:
        """The vectors (n, d) of windows that overlap.

        Cell i holds the `rows` from `edges[i]` to `edges[i + 1]`, and `spans` (n, 2) are the windows' first cells and
        the cells after their last.
        """
        parts = (Descriptors(*(array[first:stop] for array in rows)) for first, stop in edges[spans])
        return torch.stack([self([part] * bool(len(part.values))) for part in parts])

    @abstractmethod
    def max_size(self, channels: Sequence[Channel], n_classes: int) -> int:
        """The vector's length, unless a small sample shrinks it."""
