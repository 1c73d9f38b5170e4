"""What our LightningModules share: the loss, the scores, and their curves.

Letters: n videos, m networks, c classes.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import torch
from pytorch_lightning import LightningModule
from torch import Tensor, nn

from actrec.core.logits import cross_entropy, fit_calibration, probabilities
from actrec.core.task import Task

Optimizer = Callable[[Iterable[nn.Parameter]], Any]


def task_of(n_classes: int, multi_label: bool) -> Task:
    classes = [str(number) for number in range(n_classes)]
    return Task(classes=classes, metric="mAP" if multi_label else "accuracy", multi_label=multi_label)


class ClassifierModule(LightningModule, ABC):
    """A batch is the inputs of `forward`, then the targets: class numbers (n,), or bool (n, c).

    It logs `train_loss`, `val_loss` and `val_score` for each epoch, and keeps them in `curves`, with the `val_scale`
    and `val_shift` that calibrate it. That is a list, since a module may train several networks at once.
    """

    def __init__(self, task: Task, n_networks: int = 1) -> None:
        super().__init__()
        self.task = task
        self.curves: list[dict[str, list[float]]] = [{} for _ in range(n_networks)]
        self._trained: list[tuple[Tensor, int]] = []
        self._assessed: list[tuple[Tensor, Tensor]] = []

    @abstractmethod
    def all_logits(self, *inputs: Tensor) -> Tensor:
        """(n, m, heads, c). A network's heads average their losses and their probabilities."""

    def _targets(self, given: Tensor) -> Tensor:
        """As bool (n, 1 or m, 1, c)."""
        given = nn.functional.one_hot(given.long(), len(self.task.classes)) if given.dim() == 1 else given
        return given.bool().view(len(given), -1, 1, given.shape[-1])

    def _losses(self, logits: Tensor, targets: Tensor) -> Tensor:
        return cross_entropy(logits.float(), targets[:, : logits.shape[1]], multi_label=self.task.multi_label).mean(1)

    def _record(self, name: str, values: Sequence[float]) -> None:
        for curves, value in zip(self.curves, values, strict=False):
            curves.setdefault(name, []).append(value)

    def training_step(self, batch: Sequence[Tensor]) -> Tensor:
        *inputs, targets = batch
        losses = self._losses(self.all_logits(*inputs), self._targets(targets))
        self._trained.append((losses.detach(), len(targets)))  # not `log`, which would make a GPU wait
        return losses.sum()

    def on_train_epoch_end(self) -> None:
        losses, sizes = zip(*self._trained, strict=True)
        self._trained.clear()
        every = self.trainer.strategy.reduce(torch.stack(losses)).cpu().numpy()
        self._record("train_loss", means := np.average(every, axis=0, weights=sizes).tolist())
        self.log("train_loss", means[0], prog_bar=True, sync_dist=True)

    def validation_step(self, batch: Sequence[Tensor]) -> None:
        *inputs, targets = batch
        self._assessed.append((self.all_logits(*inputs).float(), self._targets(targets)))

    def test_step(self, batch: Sequence[Tensor]) -> None:
        self.validation_step(batch)

    def predict_step(self, batch: Sequence[Tensor]) -> Tensor:
        """Probabilities (n, c), not calibrated."""
        return probabilities(self.all_logits(*batch[:-1]).float(), multi_label=self.task.multi_label)[:, 0].mean(1)

    def _assess(self, stage: str) -> dict[str, list[float]]:
        """Log the first network's loss and score, and return every network's figures."""
        logits, targets = (torch.cat(parts) for parts in zip(*self._assessed, strict=True))
        self._assessed.clear()
        if self.trainer.world_size > 1:
            logits, targets = (self.trainer.strategy.all_gather(x).flatten(0, 1) for x in (logits, targets))
        several, truth = self.task.multi_label, targets.flatten(1)
        scores = probabilities(logits, multi_label=several).mean(2).cpu().numpy().swapaxes(0, 1)
        scales, shifts = fit_calibration(logits.mean(2), truth, multi_label=several)
        losses, marks = (
            self._losses(logits, targets).tolist(),
            [self.task.score(truth.cpu().numpy(), x) for x in scores],
        )
        self.log_dict({f"{stage}_loss": losses[0], f"{stage}_score": marks[0]}, prog_bar=True, sync_dist=True)
        return {"val_loss": losses, "val_score": marks, "val_scale": scales.tolist(), "val_shift": shifts.tolist()}

    def on_validation_epoch_end(self) -> None:
        figures = self._assess("val")
        if self.trainer.state.fn == "fit" and not self.trainer.sanity_checking:
            for name, values in figures.items():  # of an epoch's several validations, the last counts
                for curves in self.curves:
                    del curves.get(name, [])[self.current_epoch :]
                self._record(name, values)

    def on_test_epoch_end(self) -> None:
        self._assess("test")

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["curves"] = self.curves

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.curves = checkpoint["curves"]
