"""Training the hybrid network with Lightning. Prediction does not import this."""

import logging
import signal
import warnings
from collections import defaultdict
from collections.abc import Callable
from typing import Literal

import torch
from lightning_fabric.plugins.environments import LightningEnvironment
from pytorch_lightning import LightningModule, Trainer
from torch import Tensor, nn
from torch.optim.swa_utils import update_bn
from tqdm import tqdm

from actrec.cache.vector_data import VectorDataModule
from actrec.classifiers.network import cross_entropy, probabilities

# Lightning announces its hardware and tips at every fit, and a run fits many times.
logging.getLogger("pytorch_lightning.utilities.rank_zero").setLevel(logging.WARNING)


class HybridModule(LightningModule):
    """Cross-entropy and Adam. `curves` gets each epoch's `train_loss`, `val_loss` and `val_score`."""

    def __init__(
        self, network: nn.Module, data: VectorDataModule, *, rate: float, on_epoch: Callable[[], object]
    ) -> None:
        super().__init__()
        self.network, self.data, self.task, self.rate, self.on_epoch = network, data, data.task, rate, on_epoch
        self._validated: list[tuple[Tensor, Tensor]] = []
        self.curves: dict[str, list[float]] = defaultdict(list)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), lr=self.rate, fused=True)

    def training_step(self, batch: tuple[Tensor, Tensor]) -> Tensor:
        vectors, targets = batch
        loss = cross_entropy(self.network(vectors), targets, multi_label=self.task.multi_label)
        self.log("train_loss", loss, on_step=False, on_epoch=True, batch_size=len(targets))
        return loss

    def validation_step(self, batch: tuple[Tensor, Tensor]) -> None:
        vectors, targets = batch
        self._validated.append((self.network(vectors).float(), targets))

    def on_validation_epoch_end(self) -> None:
        logits, targets = (torch.cat(parts).cpu() for parts in zip(*self._validated, strict=True))
        self._validated.clear()
        scores = probabilities(logits, multi_label=self.task.multi_label)
        self.log("val_loss", cross_entropy(logits, targets, multi_label=self.task.multi_label))
        self.log("val_score", self.task.score(targets.numpy(), scores.numpy()))

    def _settle_batch_norm(self) -> None:
        """Measure the statistics afresh. With a few steps an epoch, running averages lag far behind the weights."""
        update_bn(self.data.train_dataloader(), self.network, self.device)

    def on_validation_epoch_start(self) -> None:
        self._settle_batch_norm()

    def on_train_epoch_end(self) -> None:
        for name, value in self.trainer.callback_metrics.items():
            self.curves[name].append(float(value))
        self.on_epoch()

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
    trainer = Trainer(
        max_epochs=epochs,
        accelerator=device.type,
        devices=[device.index or 0] if device.type == "cuda" else 1,
        plugins=[LightningEnvironment()],  # one process, even inside a cluster's job
        limit_val_batches=None if len(data.held_out) else 0,
        num_sanity_val_steps=0,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        precision=precision,
    )
    title = "Choosing the epoch" if len(data.held_out) else "Training"
    with tqdm(total=epochs, desc=title, unit="epoch") as bar, warnings.catch_warnings():
        module = HybridModule(network, data, rate=rate, on_epoch=bar.update)
        warnings.filterwarnings("ignore", message=".*LeafSpec")  # between Lightning and torch; users can do nothing
        try:
            trainer.fit(module, datamodule=data)
        except SystemExit as stop:  # Lightning's answer to both signals; after SIGTERM its status says success
            raise SystemExit(128 + signal.SIGTERM) if trainer.received_sigterm else KeyboardInterrupt from stop
    network.zero_grad()
    return module.curves
