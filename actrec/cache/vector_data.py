"""The LightningDataModule over videos' vectors."""

import math
from collections.abc import Iterator

import torch
from pytorch_lightning import LightningDataModule
from torch import Tensor


class Batches:
    """The `rows` of the data, in batches of nearly equal size: none is left out, and batch norm never gets just one."""

    def __init__(self, vectors: Tensor, labels: Tensor, rows: Tensor, *, batch_size: int, shuffle: bool) -> None:
        self._vectors, self._labels, self._rows = vectors, labels, rows
        self._batch_size, self._shuffle = batch_size, shuffle

    def __len__(self) -> int:
        return max(min(math.ceil(len(self._rows) / self._batch_size), len(self._rows) // 2), 1)

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        rows = self._rows[torch.randperm(len(self._rows))] if self._shuffle else self._rows
        for batch in rows.tensor_split(len(self)):
            yield self._vectors[batch], self._labels[batch]


class VectorDataModule(LightningDataModule):
    """Validates on the rows `held_out` of `vectors` (n, d) and `labels` (n,), and trains on the others."""

    def __init__(self, vectors: Tensor, labels: Tensor, *, held_out: Tensor, batch_size: int) -> None:
        super().__init__()
        self.vectors, self.labels, self.held_out, self.batch_size = vectors, labels, held_out, batch_size

    def train_dataloader(self) -> Batches:
        rows = other_rows(len(self.labels), self.held_out)
        return Batches(self.vectors, self.labels, rows, batch_size=self.batch_size, shuffle=True)

    def val_dataloader(self) -> Batches:
        return Batches(self.vectors, self.labels, self.held_out, batch_size=self.batch_size, shuffle=False)


def other_rows(n_rows: int, rows: Tensor) -> Tensor:
    every = torch.arange(n_rows)
    return every[~torch.isin(every, rows)]
