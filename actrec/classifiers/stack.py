"""Training a stack of hybrid networks. Prediction does not import this."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from actrec.classifiers.dense import StackAdam
from actrec.classifiers.network import Block, Network
from actrec.classifiers.stack_data import VectorDataModule
from actrec.core.epochs import LEAST_MULTI_LABEL_STEPS, Member
from actrec.core.logits import fit_calibration
from actrec.core.stage import State
from actrec.core.task import Task
from actrec.lightning.base import Learner

MAX_SETTLING_ROWS = 2048


class HybridModule(Learner):
    """Trains the `members`, which must come longest first: the stack then shrinks from its end as they finish.

    All that is random for a member, from its `start` on, comes from the generator of its seed. Members with one seed
    share the draws, and each applies its own dropout rate to them. So none depends on which others are in the stack.
    """

    optimizer: StackAdam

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
        self._dropout = torch.tensor([[member.dropout] for member in members], device=device)

    def _draw(self, draw: Callable[..., Tensor], *size: int) -> Tensor:
        """With a new second axis for the members, of length 1 if they all have one seed."""
        drawn = {seed: draw(*size, generator=own, device=own.device) for seed, own in self._generators.items()}
        members = self.members if len(drawn) > 1 else self.members[:1]
        return torch.stack([drawn[member.seed] for member in members], dim=1)

    def data(self, vectors: Tensor, targets: Tensor, *, held_out: Tensor, batch_size: int) -> VectorDataModule:
        def shuffle(n_rows: int) -> Tensor:
            return self._draw(torch.randperm, n_rows)

        steps = LEAST_MULTI_LABEL_STEPS if self.task.multi_label else 1
        data = VectorDataModule(
            vectors, targets, held_out=held_out, batch_size=batch_size, shuffle=shuffle, least_steps=steps
        )
        self._settling = vectors[data.rest[:: math.ceil(len(data.rest) / MAX_SETTLING_ROWS)], None]
        return data

    def on_train_epoch_start(self) -> None:
        self.optimizer.count = sum(member.epochs > self.current_epoch for member in self.members)

    def forward(self, inputs: Tensor) -> Tensor:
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

    def assess(self, logits: Tensor, targets: Tensor) -> None:
        super().assess(logits, targets)
        scales, shifts = fit_calibration(logits[:, :, 0], targets.flatten(1), multi_label=self.task.multi_label)
        self._record("val_scale", scales.tolist())
        self._record("val_shift", shifts.tolist())

    @torch.no_grad()
    def _settle_batch_norm(self) -> None:
        """Measure the statistics as prediction will meet them: with these weights, and without dropout."""
        if self.network.hidden:
            self.network(self._settling, measure=True)

    def release(self) -> None:
        super().release()
        del self._settling
        for layer in self._layers:
            layer.rounded = None

    def on_validation_epoch_start(self) -> None:
        self._settle_batch_norm()

    def on_train_end(self) -> None:
        if not self.trainer.enable_validation:
            self._settle_batch_norm()
