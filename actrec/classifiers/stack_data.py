"""The LightningDataModule over videos' vectors, which stay on their device."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from pytorch_lightning import LightningDataModule
from torch import Tensor

Shuffle = Callable[[int], Tensor]


@dataclass(frozen=True)
class Batches:
    """The `rows` of the data, in batches of nearly equal size: none is left out, and batch norm never gets just one."""

    data: "VectorDataModule"
    rows: Tensor
    shuffle: Shuffle | None = None
    least_steps: int = 1

    @property
    def _steps_a_pass(self) -> int:
        return max(min(math.ceil(len(self.rows) / self.data.batch_size), len(self.rows) // 2), 1)

    def __len__(self) -> int:
        return self._steps_a_pass * math.ceil(self.least_steps / self._steps_a_pass)

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        for _ in range(len(self) // self._steps_a_pass):
            rows = self.rows[self.shuffle(len(self.rows))] if self.shuffle else self.rows[:, None]
            for batch in rows.tensor_split(self._steps_a_pass):
                yield self.data.vectors[batch], self.data.targets[batch]


class VectorDataModule(LightningDataModule):
    """Validates on the rows `held_out` of `vectors` (n, d) and `targets` (n, c), and trains on the others.

    `shuffle` gives m orders of so many rows, side by side, and a training batch is then (rows, m, d) and (rows, m, c).
    An epoch passes over the rows as often as it must to take `least_steps`.
    """

    def __init__(
        self,
        vectors: Tensor,
        targets: Tensor,
        *,
        held_out: Tensor,
        batch_size: int,
        shuffle: Shuffle,
        least_steps: int = 1,
    ) -> None:
        super().__init__()
        self.vectors, self.targets, self.batch_size = vectors, targets.to(vectors.device), batch_size
        every, self.held_out = torch.arange(len(targets), device=vectors.device), held_out.to(vectors.device)
        self.rest = every[~torch.isin(every, self.held_out)]
        self._shuffle, self._least_steps = shuffle, least_steps

    def train_dataloader(self) -> Batches:
        return Batches(self, self.rest, self._shuffle, self._least_steps)

    def val_dataloader(self) -> Batches:
        return Batches(self, self.held_out)
