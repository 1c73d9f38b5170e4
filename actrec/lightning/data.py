"""The LightningDataModule over videos' windows, which fine-tuning decodes afresh in each epoch."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch
from pytorch_lightning import LightningDataModule
from torch import Tensor

from actrec.core.threads import map_ahead

Load = Callable[[int, np.random.Generator | None], np.ndarray]


@dataclass(frozen=True)
class _Batches:
    data: "WindowDataModule"
    rows: Sequence[int]
    augment: bool

    def __len__(self) -> int:
        return math.ceil(len(self.rows) / self.data.batch_size)

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        data, seed = self.data, (self.data.seed, self.data.epoch())
        rows = np.random.default_rng(seed).permutation(self.rows) if self.augment else np.array(self.rows)

        def load(row: int) -> np.ndarray:
            return data.load(row, np.random.default_rng((*seed, 1 + row)) if self.augment else None)

        with ThreadPoolExecutor(data.workers) as pool:
            windows = map_ahead(pool, load, rows.tolist(), ahead=data.workers + data.batch_size)
            for batch in np.array_split(rows, len(self)):
                yield torch.from_numpy(np.stack([next(windows) for _ in batch])), torch.from_numpy(data.targets[batch])


class WindowDataModule(LightningDataModule):
    """Validates on the rows `held_out` of `targets` (n, c), and trains on the others. `load` gives a row's window.

    All that is random follows from `seed` and the number that `epoch` gives, so training can resume at any epoch.
    """

    def __init__(
        self,
        load: Load,
        targets: np.ndarray,
        *,
        held_out: Sequence[int],
        epoch: Callable[[], int],
        batch_size: int,
        workers: int,
        seed: int,
    ) -> None:
        super().__init__()
        self.load, self.targets, self.held_out, self.epoch = load, targets, held_out, epoch
        self.batch_size, self.workers, self.seed = batch_size, workers, seed

    def train_dataloader(self) -> _Batches:
        return _Batches(self, sorted(set(range(len(self.targets))) - set(self.held_out)), augment=True)

    def val_dataloader(self) -> _Batches:
        return _Batches(self, self.held_out, augment=False)
