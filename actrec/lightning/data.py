"""DataModules of videos' vectors, and of their local descriptors."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from pytorch_lightning import LightningDataModule
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import BatchSampler, DataLoader, DistributedSampler

from actrec.core.descriptors import Descriptors
from actrec.encoders.base import Encoder


def n_batches(n_rows: int, batch_size: int) -> int:
    """The number of batches, of nearly equal size: no video is left out, and batch norm gets just one only if that is
    the size.
    """
    return n_rows if batch_size == 1 else max(min(math.ceil(n_rows / batch_size), n_rows // 2), 1)


class EvenBatches(BatchSampler):
    def __len__(self) -> int:
        return n_batches(len(self.sampler), self.batch_size)  # type: ignore[arg-type]

    def __iter__(self) -> Iterator[list[int]]:
        """Lazily, since a resumed fit makes its iterator before it sets the sampler's epoch."""
        yield from (batch.tolist() for batch in np.array_split(list(self.sampler), len(self)))


class VideosDataModule(LightningDataModule, ABC):
    """Batches of videos and their targets.

    `targets` are class numbers (n,), or bool (n, classes). It validates on the rows `held_out`, tests on the rows
    `tested`, and trains on the others, in so many `passes` an epoch. All that is random follows from the `seed` and the
    epoch.
    """

    def __init__(
        self,
        targets: ArrayLike,
        *,
        held_out: Sequence[int] = (),
        tested: Sequence[int] = (),
        batch_size: int,
        classes: Sequence[str] = (),
        passes: int = 1,
        num_workers: int = 0,
        seed: int = 0,
    ) -> None:
        super().__init__()
        self.targets, self.held_out, self.tested = torch.as_tensor(targets), [*map(int, held_out)], [*map(int, tested)]
        self.classes = classes
        self.trained = sorted(set(range(len(self.targets))).difference(self.held_out, self.tested))
        self.batch_size, self.num_workers, self.seed, self.passes = batch_size, num_workers, seed, passes

    @abstractmethod
    def inputs(self, rows: list[int], randoms: Sequence[np.random.Generator | None]) -> Sequence[Tensor]:
        """Of a batch. In training, each row has a generator for its augmentation."""

    @property
    def _epoch(self) -> int:
        return self.trainer.current_epoch if self.trainer else 0

    def _randoms(self, rows: list[int], *, training: bool) -> list[np.random.Generator | None]:
        return [np.random.default_rng((self.seed, self._epoch, 1 + row)) if training else None for row in rows]

    def _batch(self, rows: list[int], *, training: bool) -> Any:
        return *self.inputs(rows, self._randoms(rows, training=training)), self.targets[rows]

    def _loader(self, rows: Any, *, training: bool = False) -> Any:
        """With several processes, Lightning divides the training rows among them. Each scores all the others."""
        options = {"collate_fn": partial(self._batch, training=training), "num_workers": self.num_workers}
        options["generator"] = torch.Generator().manual_seed(self.seed)  # or a loader would draw from dropout's
        options["pin_memory"] = bool(self.trainer and self.trainer.strategy.root_device.type == "cuda")
        order = DistributedSampler[int](rows, 1, 0, shuffle=training, seed=self.seed)
        if training:
            return DataLoader(rows, batch_sampler=EvenBatches(order, self.batch_size, drop_last=False), **options)  # type: ignore[arg-type]
        return DataLoader(rows, batch_size=self.batch_size, sampler=order, **options) if rows else []  # type: ignore[arg-type]

    def train_dataloader(self) -> Any:
        return self._loader(self.trained * self.passes, training=True)

    def val_dataloader(self) -> Any:
        return self._loader(self.held_out)

    def test_dataloader(self) -> Any:
        return self._loader(self.tested)

    def predict_dataloader(self) -> Any:
        return self._loader(range(len(self.targets)))


class VectorDataModule(VideosDataModule):
    """Batches of `vectors` (n, d) and their targets."""

    def __init__(self, vectors: ArrayLike, targets: ArrayLike, *, batch_size: int = 128, **shared: Any) -> None:
        super().__init__(targets, batch_size=batch_size, **shared)
        self.vectors = torch.as_tensor(vectors, dtype=torch.float32)

    def inputs(self, rows: list[int], randoms: Sequence[np.random.Generator | None]) -> Sequence[Tensor]:
        return [self.vectors[rows]]


class DescriptorDataModule(VideosDataModule):
    """Batches of values (b, rows, d), a mask (b, rows), positions (b, rows, 3) and targets, for a layer of `actrec.nn`.

    `videos` holds each one's `Descriptors`, and may read them only when asked. A training batch takes a random
    `max_rows` of each video, and the others an even `max_scored_rows`. `encoder` is one that was fitted on them.

    Videos from the cache go to the Trainer's device as its bytes, and are unpacked there.
    """

    def __init__(
        self,
        videos: Sequence[Descriptors],
        targets: ArrayLike,
        *,
        encoder: Encoder | None = None,
        max_rows: int = 2048,
        max_scored_rows: int = 16384,
        batch_size: int = 32,
        **shared: Any,
    ) -> None:
        super().__init__(targets, batch_size=batch_size, **shared)
        self.encoder = encoder
        self.videos, self.max_rows, self.max_scored_rows = videos, max_rows, max_scored_rows

    def _picks(self, random: np.random.Generator | None, count: int) -> np.ndarray:
        if random:
            return random.choice(count, min(count, self.max_rows), replace=False)
        return np.linspace(0, count, min(count, self.max_scored_rows), endpoint=False).astype(int)

    def _rows(self, row: int, random: np.random.Generator | None) -> list[Tensor]:
        picks = self._picks(random, len((descriptors := self.videos[row]).values))
        return [torch.as_tensor(array[picks], dtype=torch.float32) for array in descriptors]

    def _batch(self, rows: list[int], *, training: bool) -> Any:
        videos: Any = self.videos
        if not getattr(videos, "can_pack", False):
            return super()._batch(rows, training=training)
        picks = [partial(self._picks, random) for random in self._randoms(rows, training=training)]
        return videos.packed(rows, picks).followed_by(self.targets[rows])

    def inputs(self, rows: list[int], randoms: Sequence[np.random.Generator | None]) -> Sequence[Tensor]:
        values, positions = map(list, zip(*map(self._rows, rows, randoms, strict=True), strict=True))
        masks = [torch.ones(len(own), dtype=torch.bool) for own in values]
        return [pad_sequence(each, batch_first=True) for each in (values, masks, positions)]
