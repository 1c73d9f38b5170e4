"""Training many hybrid networks at once: the fast path, tested equal to `HybridModule`. Prediction does without."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from pytorch_lightning import LightningDataModule
from torch import Tensor

from actrec.classifiers.dense import StackAdam
from actrec.classifiers.network import Block, Network
from actrec.classifiers.replay import Replayer
from actrec.core.epochs import Member, passes
from actrec.core.stage import State
from actrec.core.task import Task
from actrec.lightning.base import ClassifierModule
from actrec.lightning.data import n_batches
from actrec.lightning.hybrid import MAX_SETTLING_ROWS


@dataclass(frozen=True)
class _Batches:
    """Of these `rows`' numbers, on their device. `shuffle` gives m orders side by side, so a batch is (rows, m)."""

    rows: Tensor
    steps: int
    passes: int = 1
    shuffle: Callable[[int], Tensor] | None = None

    def __len__(self) -> int:
        return self.steps * self.passes

    def __iter__(self) -> Iterator[Tensor]:
        for _ in range(self.passes):
            rows = self.rows[self.shuffle(len(self.rows))] if self.shuffle else self.rows[:, None]
            yield from rows.tensor_split(self.steps)


class _Data(LightningDataModule):
    def __init__(self, training: _Batches, validation: _Batches) -> None:
        super().__init__()
        self._training, self._validation = training, validation

    def train_dataloader(self) -> _Batches:
        return self._training

    def val_dataloader(self) -> _Batches:
        return self._validation


class StackModule(ClassifierModule):
    """Trains the `members`, which must come longest first: the stack then shrinks from its end as they finish.

    All that is random for a member, from its `start` on, comes from the generator of its seed. Members with one seed
    share the draws, and each applies its own dropout rate to them. So none depends on which others are in the stack.
    """

    def __init__(
        self,
        members: Sequence[Member],
        start: Callable[[torch.Generator, int], State],
        task: Task,
        *,
        rate: float,
        device: torch.device,
        mixed: bool = False,
        drops_inputs: bool = False,
    ) -> None:
        super().__init__(task, len(members))
        self.members, self._drops_inputs = members, drops_inputs
        self._generators = {member.seed: torch.Generator(device).manual_seed(member.seed) for member in members}
        starts = {seed: start(self._generators[seed], index) for seed, index in {m[:2] for m in members}}
        self.network = Network.stacked([starts[member.seed] for member in members])
        self._layers = [block.dense for block in self.network.modules() if isinstance(block, Block)]
        self._dtype = torch.bfloat16 if mixed else torch.float32
        for layer in self._layers if mixed else ():
            layer.rounded = layer.weight.detach().bfloat16()
        self.optimizer = StackAdam(self.network, rate=rate)
        self.automatic_optimization, self._replayer = False, Replayer(self._generators.values())
        self._dropout = torch.tensor([[member.dropout] for member in members], device=device)

    def _draw(self, draw: Callable[..., Tensor], *size: int) -> Tensor:
        """With a new second axis for the members, of length 1 if they all have one seed."""
        drawn = {seed: draw(*size, generator=own, device=own.device) for seed, own in self._generators.items()}
        members = self.members if len(drawn) > 1 else self.members[:1]
        return torch.stack([drawn[member.seed] for member in members], dim=1)

    def data(self, vectors: Tensor, targets: Tensor, *, held_out: Sequence[int], batch_size: int) -> _Data:
        def shuffle(n_rows: int) -> Tensor:
            return self._draw(torch.randperm, n_rows)

        every, targets = torch.arange(len(targets), device=vectors.device), targets.to(vectors.device)
        rest = every[~torch.isin(every, held := every[list(held_out)])]
        self._settling = vectors[rest[:: math.ceil(len(rest) / MAX_SETTLING_ROWS)], None]
        steps = n_batches(len(rest), batch_size)
        self._vectors, self._labels, self._batch = vectors, targets, vectors.new_empty(0)
        training = _Batches(rest, steps, passes(steps, self.task), shuffle)
        return _Data(training, _Batches(held, n_batches(len(held), batch_size if held.is_cpu else MAX_SETTLING_ROWS)))

    def configure_optimizers(self) -> StackAdam:
        return self.optimizer

    def on_train_epoch_start(self) -> None:
        self.optimizer.count = sum(member.epochs > self.current_epoch for member in self.members)

    def _gathered(self, rows: Tensor) -> Tensor:
        """On a CPU, each step's vectors take the last one's memory. New memory would cost more than the copy."""
        if not rows.is_cpu:
            return self._vectors[rows]
        batch = self._batch.resize_(rows.numel(), self._vectors.shape[1])
        return torch.index_select(self._vectors, 0, rows.flatten(), out=batch).unflatten(0, rows.shape)

    def _step(self, rows: Tensor) -> Tensor:
        losses = self._losses(self.all_logits(self._gathered(rows)), self._targets(self._labels[rows]))
        losses.sum().backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        return losses.detach()

    def training_step(self, batch: Any) -> Any:
        self._trained.append((self._replayer(self._step, batch, self.optimizer.count), len(batch)))

    def validation_step(self, batch: Any) -> None:
        super().validation_step([self._vectors[batch], self._labels[batch]])

    def all_logits(self, *given: Tensor) -> Tensor:
        [inputs] = given
        if not self.training:
            return self.network(inputs)[:, :, None]
        count = self.optimizer.count
        rate, inputs = self._dropout[:count], inputs[:, :count]

        def mask(width: int) -> Tensor:
            noise = self._draw(torch.rand, len(inputs), width)[:, :count]
            return (noise >= rate).to(self._dtype).mul_((1 / (1 - rate)).to(self._dtype))

        masks = [mask(layer.weight.shape[1]) for layer in self._layers]
        inputs = inputs * mask(inputs.shape[2]) if self._drops_inputs else inputs
        return self.network(inputs, count, masks=masks, measure=True)[:, :, None]

    @torch.no_grad()
    def _settle_batch_norm(self) -> None:
        """Measure the statistics as prediction will meet them: with these weights, and without dropout."""
        if self.network.hidden:
            self.network(self._settling, measure=True)

    def release(self) -> None:
        """Free the tensors now, and not when the collector finds this module and its trainer."""
        for weight in self.parameters():
            weight.data = weight.new_empty(0)
        del self._settling, self._vectors, self._batch
        self._replayer.clear()
        for layer in self._layers:
            layer.rounded = None

    def on_validation_epoch_start(self) -> None:
        self._settle_batch_norm()

    def on_train_end(self) -> None:
        if not self.trainer.enable_validation:
            self._settle_batch_norm()
