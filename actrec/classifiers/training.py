"""Training the hybrid network. Prediction does not import this."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import update_bn

from actrec.cache.vector_data import VectorDataModule
from actrec.learner import Learner


class HybridModule(Learner):
    def __init__(self, network: nn.Module, data: VectorDataModule, *, rate: float) -> None:
        super().__init__(data.task)
        self.network, self.data, self.rate = network, data, rate

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), lr=self.rate, fused=True)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.network(inputs)[None]

    def _settle_batch_norm(self) -> None:
        """Measure the statistics afresh. With a few steps an epoch, running averages lag far behind the weights."""
        update_bn(self.data.train_dataloader(), self.network, self.device)

    def on_validation_epoch_start(self) -> None:
        self._settle_batch_norm()

    def on_train_end(self) -> None:
        self._settle_batch_norm()


def train(
    network: nn.Module,
    data: VectorDataModule,
    *,
    epochs: int,
    rate: float,
    device: torch.device,
    precision: Literal["32-true", "bf16-mixed"],
) -> dict[str, list[float]]:
    """Train `network` in place at the learning `rate`, and return its curves."""
    module = HybridModule(network, data, rate=rate)
    module.learn(data, epochs=epochs, validate=bool(len(data.held_out)), device=device, precision=precision)
    return module.curves
