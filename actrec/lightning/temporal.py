"""Training a temporal network on recordings' cells. Letters: b sequences, t cells, f features, s states."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from pytorch_lightning import LightningDataModule
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader

from actrec.lightning.base import ClassifierModule, task_of
from actrec.nn.temporal import TemporalNetwork

WEIGHT_DECAY = 0.05
WARM_UP_SHARE = 0.1
SCORED_CELLS = 4096


class TemporalModule(ClassifierModule):
    """A `TemporalNetwork` with its `network` settings, trained by AdamW on one cycle of the learning rate.

    A batch is features (b, t, f), a mask (b, t) of the cells that are no padding, a mask (b, t) of those whose states
    are known, and bool targets (b, t, s). Its scores count the known cells.
    """

    def __init__(
        self, n_features: int, n_states: int, *, multi_label: bool = False, learning_rate: float = 3e-3, **network: Any
    ) -> None:
        super().__init__(task_of(n_states, multi_label))
        self.save_hyperparameters()
        self.network = TemporalNetwork(n_features, n_states, **network)

    def forward(self, features: Tensor, mask: Tensor | None = None) -> Tensor:
        """Both heads' logits (b, t, 2, s)."""
        return self.network(features, mask)

    def all_logits(self, *inputs: Tensor) -> Tensor:
        features, mask, known = inputs
        return self(features, mask)[known][:, None]

    def training_step(self, batch: Sequence[Tensor]) -> Tensor:
        return super().training_step([*batch[:3], batch[3][batch[2]]])

    def validation_step(self, batch: Sequence[Tensor]) -> None:
        super().validation_step([*batch[:3], batch[3][batch[2]]])

    def configure_optimizers(self) -> Any:
        rate, steps = self.hparams["learning_rate"], int(self.trainer.estimated_stepping_batches)
        optimizer = torch.optim.AdamW(self.parameters(), rate, weight_decay=WEIGHT_DECAY, fused=True)

        def share(step: int) -> float:
            return min((step + 1) / (WARM_UP_SHARE * steps), (1 + np.cos(np.pi * min(step / steps, 1))).item() / 2)

        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, share)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}


class CellSequence(NamedTuple):
    """Consecutive cells: their `features` (t, f), which are `known` (t,), and bool `targets` (t, s)."""

    features: Tensor
    known: Tensor
    targets: Tensor

    def part(self, start: int, stop: int) -> CellSequence:
        return CellSequence(*(each[start:stop] for each in self))


class SequenceDataModule(LightningDataModule):
    """An epoch is so many `steps`, each on `batch_size` runs of `length` cells of the `trained` sequences.

    Half of the runs lie about any known cell, and half about a cell of a state that is drawn evenly, so that rare
    bouts in hours of background are met. The runs swap their tails at so many `splices`, which keeps a network from
    learning by heart what came after what. It validates on the `held_out` sequences, whole.
    """

    def __init__(
        self,
        trained: Sequence[CellSequence],
        held_out: Sequence[CellSequence] = (),
        *,
        steps: int,
        batch_size: int = 16,
        length: int = 128,
        splices: int = 0,
        seed: int = 0,
    ) -> None:
        super().__init__()
        self.trained, self.steps, self.batch_size, self.length, self.seed = trained, steps, batch_size, length, seed
        self.splices = splices
        parts = (
            each.part(start, start + SCORED_CELLS)
            for each in held_out
            for start in range(0, len(each.known), SCORED_CELLS)
        )
        self.held_out = [part for part in parts if part.known.any()]
        self._starts = np.cumsum([0, *(len(each.known) for each in trained)])
        known, targets = (torch.cat([each[field] for each in trained]).numpy() for field in (1, 2))
        self._known = np.flatnonzero(known)
        self._by_state = [cells for shown in targets.T if len(cells := np.flatnonzero(shown & known))]

    @staticmethod
    def _batch(runs: Sequence[CellSequence]) -> list[Tensor]:
        features, known, targets = (pad_sequence(list(each), batch_first=True) for each in zip(*runs, strict=True))
        mask = torch.arange(known.shape[1]) < torch.tensor([len(run.known) for run in runs])[:, None]
        return [features.float(), mask, known, targets]

    def _random_batch(self, step: int) -> list[Tensor]:
        random, runs = np.random.default_rng((self.seed, self.trainer.current_epoch if self.trainer else 0, step)), []
        for place in range(self.batch_size):
            cells = (
                self._by_state[random.integers(len(self._by_state))] if place % 2 and self._by_state else self._known
            )
            owner = int(np.searchsorted(self._starts, cell := cells[random.integers(len(cells))], side="right")) - 1
            start = cell - self._starts[owner] - random.integers(self.length)
            start = max(min(start, len(self.trained[owner].known) - self.length), 0)
            runs.append(self.trained[owner].part(start, start + self.length))
        batch = self._batch(runs)
        places = torch.arange(batch[0].shape[1])
        swaps = (places >= torch.as_tensor(random.integers(self.length, size=(self.splices, 1)))).sum(0)
        sources = (torch.arange(self.batch_size)[:, None] + swaps) % self.batch_size
        return [each[sources, places] for each in batch]

    def _loader(self, items: Any, collate: Any) -> Any:
        return DataLoader(
            items, batch_size=None, collate_fn=collate, generator=torch.Generator().manual_seed(self.seed)
        )

    def train_dataloader(self) -> Any:
        return self._loader(range(self.steps), self._random_batch)

    def val_dataloader(self) -> Any:
        return self._loader([[part] for part in self.held_out], self._batch) if self.held_out else []
