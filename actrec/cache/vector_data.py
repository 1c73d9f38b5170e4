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

    def __len__(self) -> int:
        return max(min(math.ceil(len(self.rows) / self.data.batch_size), len(self.rows) // 2), 1)

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        rows = self.rows[self.shuffle(len(self.rows))] if self.shuffle else self.rows[:, None]
        for batch in rows.tensor_split(len(self)):
            yield self.data.vectors[batch], self.data.targets[batch]


class VectorDataModule(LightningDataModule):
    """Validates on the rows `held_out` of `vectors` (n, d) and `targets` (n, c), and trains on the others.

    `shuffle` gives m orders of so many rows, side by side, and a training batch is then (rows, m, d) and (rows, m, c).
    """

    def __init__(
        self, vectors: Tensor, targets: Tensor, *, held_out: Tensor, batch_size: int, shuffle: Shuffle
    ) -> None:
        super().__init__()
        self.vectors, self.targets, self.batch_size = vectors, targets.to(vectors.device), batch_size
        every, self.held_out = torch.arange(len(targets), device=vectors.device), held_out.to(vectors.device)
        self.rest = every[~torch.isin(every, self.held_out)]
        self._shuffle = shuffle

    def train_dataloader(self) -> Batches:
        return Batches(self, self.rest, self._shuffle)

    def val_dataloader(self) -> Batches:
        return Batches(self, self.held_out)
