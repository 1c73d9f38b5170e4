"""Training a network with Lightning, for the hybrid classifier and for fine-tuning. Prediction does without."""

import logging
import os
import signal
import warnings
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from lightning_fabric.plugins.environments import LightningEnvironment
from pytorch_lightning import LightningDataModule, LightningModule, Trainer
from pytorch_lightning.strategies import SingleDeviceStrategy
from torch import Tensor
from tqdm import tqdm

from actrec.core.logits import cross_entropy, probabilities
from actrec.core.task import Task

# Lightning announces its hardware and tips at every fit, and a run fits many times.
logging.getLogger("pytorch_lightning.utilities.rank_zero").setLevel(logging.WARNING)
logging.getLogger("pytorch_lightning.accelerators.cuda").setLevel(logging.WARNING)


class _InPlace(SingleDeviceStrategy):
    def teardown(self) -> None:
        """Lightning's would copy the weights and the optimizer's state to the host, which can outlast the training."""


@contextmanager
def _tensor_cores() -> Iterator[None]:
    """TF32 products, without which a GPU's tensor cores stay idle. The caller's own settings come back afterwards.

    torch has an old and a new way to set this. The old getter, which Lightning calls, raises while the two disagree.
    """
    backends: list[Any] = [torch.backends.cuda.matmul, torch.backends.mkldnn.matmul]  # type: ignore[attr-defined]
    old, new = "highest", [backend.fp32_precision for backend in backends]
    with suppress(RuntimeError):
        old = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("high")
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(old)
        for backend, precision in zip(backends, new, strict=True):
            backend.fp32_precision = precision


class Learner(LightningModule, ABC):
    """Cross-entropy, for m networks at once. Each has `curves` of `train_loss`, `val_loss` and `val_score` by epoch."""

    bar: tqdm
    optimizer: torch.optim.Optimizer

    def __init__(self, task: Task, n_networks: int = 1) -> None:
        super().__init__()
        self.task = task
        self.curves: list[dict[str, list[float]]] = [defaultdict(list) for _ in range(n_networks)]
        self._trained: list[tuple[Tensor, int]] = []
        self._validated: list[tuple[Tensor, Tensor]] = []

    @abstractmethod
    def forward(self, inputs: Tensor) -> Tensor:
        """Logits (n, m, heads, c) of the first m networks. A network's heads average their losses and probabilities."""

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return self.optimizer

    @property
    def epochs_done(self) -> int:
        return len(self.curves[0]["train_loss"])

    def _losses(self, logits: Tensor, targets: Tensor) -> Tensor:
        targets = targets.view(len(targets), -1, 1, targets.shape[-1])[:, : logits.shape[1]]
        return cross_entropy(logits.float(), targets, multi_label=self.task.multi_label).mean(1)

    def _record(self, name: str, values: Iterable[float]) -> None:
        for curves, value in zip(self.curves, values, strict=False):
            curves[name].append(value)

    def training_step(self, batch: tuple[Tensor, Tensor]) -> Tensor:
        inputs, targets = batch
        losses = self._losses(self(inputs), targets)
        self._trained.append((losses.detach(), len(targets)))  # not `log`, which would make a GPU wait
        return losses.sum()

    def validation_step(self, batch: tuple[Tensor, Tensor]) -> None:
        inputs, targets = batch
        self._validated.append((self(inputs), targets))

    def on_validation_epoch_end(self) -> None:
        logits, targets = (torch.cat(parts) for parts in zip(*self._validated, strict=True))
        self._validated.clear()
        self.assess(logits, targets)

    def assess(self, logits: Tensor, targets: Tensor) -> None:
        """Record an epoch's figures on the validation videos."""
        scores = probabilities(logits.float(), multi_label=self.task.multi_label).mean(2).cpu().numpy()
        truth = targets.flatten(1).cpu().numpy()
        self._record("val_loss", self._losses(logits, targets).tolist())
        self._record("val_score", [self.task.score(truth, own) for own in scores.swapaxes(0, 1)])

    def on_train_epoch_end(self) -> None:
        losses, sizes = zip(*self._trained, strict=True)
        self._trained.clear()
        self._record("train_loss", np.average(torch.stack(losses).cpu().numpy(), axis=0, weights=sizes).tolist())
        self.bar.update()

    def release(self) -> None:
        """Free the tensors now. The trainer and this module refer to each other, and so outlive their use."""
        self.optimizer.state.clear()
        self.optimizer.param_groups.clear()
        self.zero_grad()
        for weight in self.parameters():
            weight.data = weight.new_empty(0)

    def learn(
        self,
        data: LightningDataModule,
        *,
        epochs: int,
        validate: bool,
        device: torch.device,
        precision: Literal["32-true", "bf16-mixed"] = "32-true",
        accumulate: int = 1,
        clip: float | None = None,
    ) -> None:
        """Train until `curves` has so many `epochs`."""
        done = self.epochs_done
        warnings.filterwarnings("ignore", message="The `srun` command is available")
        warnings.filterwarnings("ignore", message="GPU available but not used")
        trainer = Trainer(
            max_epochs=epochs - done,
            accelerator=device.type,
            devices=[device.index or 0] if device.type == "cuda" else 1,
            strategy=_InPlace(torch.device("cuda", device.index or 0) if device.type == "cuda" else device),
            plugins=[LightningEnvironment()],  # one process, even inside a cluster's job
            limit_val_batches=None if validate else 0,
            num_sanity_val_steps=0,
            # Under SLURM, Lightning resumes any hpc_ckpt_* in this folder, so it is one that cannot exist.
            default_root_dir=Path(os.devnull, "actrec"),
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
            precision=precision,
            accumulate_grad_batches=accumulate,
            gradient_clip_val=clip,
        )
        title = "Choosing the epoch" if validate else "Training"
        with (
            _tensor_cores() if device.type == "cuda" else nullcontext(),
            tqdm(initial=done, total=epochs, desc=title, unit="epoch", leave=None) as self.bar,
            warnings.catch_warnings(),
        ):
            warnings.filterwarnings("ignore", message=".*LeafSpec")  # between Lightning and torch; users can do nothing
            warnings.filterwarnings("ignore", message=".*in eval mode")  # fine-tuning freezes batch norm on purpose
            try:
                trainer.fit(self, datamodule=data)
            except SystemExit as stop:  # Lightning's answer to both signals; after SIGTERM its status says success
                raise SystemExit(128 + signal.SIGTERM) if trainer.received_sigterm else KeyboardInterrupt from stop
