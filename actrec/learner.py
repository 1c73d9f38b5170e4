"""Training a network with Lightning, for the hybrid classifier and for fine-tuning. Prediction does without."""

import logging
import signal
import warnings
from abc import ABC, abstractmethod
from collections import defaultdict
from typing import Literal

import torch
from lightning_fabric.plugins.environments import LightningEnvironment
from pytorch_lightning import LightningDataModule, LightningModule, Trainer
from torch import Tensor
from tqdm import tqdm

from actrec.classifiers.network import cross_entropy, probabilities
from actrec.task import Task

# Lightning announces its hardware and tips at every fit, and a run fits many times.
logging.getLogger("pytorch_lightning.utilities.rank_zero").setLevel(logging.WARNING)


class Learner(LightningModule, ABC):
    """Cross-entropy. `curves` gets each epoch's `train_loss`, `val_loss` and `val_score`."""

    bar: tqdm

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.task = task
        self.curves: dict[str, list[float]] = defaultdict(list)
        self._validated: list[tuple[Tensor, Tensor]] = []

    @abstractmethod
    def forward(self, inputs: Tensor) -> Tensor:
        """Logits (heads, n, c). The heads' losses are averaged, and so are their probabilities."""

    def _loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        return cross_entropy(logits.flatten(0, 1), targets.repeat(len(logits), 1), multi_label=self.task.multi_label)

    def training_step(self, batch: tuple[Tensor, Tensor]) -> Tensor:
        inputs, targets = batch
        loss = self._loss(self(inputs), targets)
        self.log("train_loss", loss, on_step=False, on_epoch=True, batch_size=len(targets))
        return loss

    def validation_step(self, batch: tuple[Tensor, Tensor]) -> None:
        inputs, targets = batch
        self._validated.append((self(inputs).float().cpu(), targets.cpu()))

    def on_validation_epoch_end(self) -> None:
        outputs, truths = zip(*self._validated, strict=True)
        self._validated.clear()
        logits, targets = torch.cat(outputs, dim=1), torch.cat(truths)
        scores = probabilities(logits, multi_label=self.task.multi_label).mean(0)
        self.log("val_loss", self._loss(logits, targets))
        self.log("val_score", self.task.score(targets.numpy(), scores.numpy()))

    def on_train_epoch_end(self) -> None:
        for name, value in self.trainer.callback_metrics.items():
            self.curves[name].append(float(value))
        self.bar.update()

    def learn(
        self,
        data: LightningDataModule,
        *,
        epochs: int,
        validate: bool,
        device: torch.device,
        precision: Literal["32-true", "bf16-mixed"],
        accumulate: int = 1,
        clip: float | None = None,
    ) -> None:
        """Train until `curves` has so many `epochs`."""
        done = len(self.curves["train_loss"])
        warnings.filterwarnings("ignore", message="The `srun` command is available")
        trainer = Trainer(
            max_epochs=epochs - done,
            accelerator=device.type,
            devices=[device.index or 0] if device.type == "cuda" else 1,
            plugins=[LightningEnvironment()],  # one process, even inside a cluster's job
            limit_val_batches=None if validate else 0,
            num_sanity_val_steps=0,
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
            precision=precision,
            accumulate_grad_batches=accumulate,
            gradient_clip_val=clip,
        )
        title = "Choosing the epoch" if validate else "Training"
        with tqdm(initial=done, total=epochs, desc=title, unit="epoch") as self.bar, warnings.catch_warnings():
            warnings.filterwarnings("ignore", message=".*LeafSpec")  # between Lightning and torch; users can do nothing
            warnings.filterwarnings("ignore", message=".*in eval mode")  # fine-tuning freezes batch norm on purpose
            try:
                trainer.fit(self, datamodule=data)
            except SystemExit as stop:  # Lightning's answer to both signals; after SIGTERM its status says success
                raise SystemExit(128 + signal.SIGTERM) if trainer.received_sigterm else KeyboardInterrupt from stop
        self.zero_grad()
