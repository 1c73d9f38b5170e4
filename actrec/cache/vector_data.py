"""The LightningDataModule over videos' vectors."""

import math
from collections.abc import Iterator

import torch
from pytorch_lightning import LightningDataModule
from torch import Tensor

from actrec.task import Task


class Batches:
    """The `rows` of the data, in batches of nearly equal size: none is left out, and batch norm never gets just one."""

    def __init__(self, vectors: Tensor, targets: Tensor, rows: Tensor, *, batch_size: int, shuffle: bool) -> None:
        self._vectors, self._targets, self._rows = vectors, targets, rows
        self._batch_size, self._shuffle = batch_size, shuffle

    def __len__(self) -> int:
        return max(min(math.ceil(len(self._rows) / self._batch_size), len(self._rows) // 2), 1)

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        rows = self._rows[torch.randperm(len(self._rows))] if self._shuffle else self._rows
        for batch in rows.tensor_split(len(self)):
            yield self._vectors[batch], self._targets[batch]


class VectorDataModule(LightningDataModule):
    """Validates on the rows `held_out` of `vectors` (n, d) and `targets` (n, c), and trains on the others."""

    def __init__(self, vectors: Tensor, targets: Tensor, task: Task, *, held_out: Tensor, batch_size: int) -> None:
        super().__init__()
        self.vectors, self.targets, self.task = vectors, targets, task
        self.held_out, self.batch_size = held_out, batch_size

    def train_dataloader(self) -> Batches:
        rows = other_rows(len(self.targets), self.held_out)
        return Batches(self.vectors, self.targets, rows, batch_size=self.batch_size, shuffle=True)

    def val_dataloader(self) -> Batches:
        return Batches(self.vectors, self.targets, self.held_out, batch_size=self.batch_size, shuffle=False)


def other_rows(n_rows: int, rows: Tensor) -> Tensor:
    every = torch.arange(n_rows)
    return every[~torch.isin(every, rows)]
