"""The LightningModule that fine-tunes a backbone. Prediction does not import this."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from actrec.core.epochs import best_epoch
from actrec.core.errors import ActrecError
from actrec.core.stage import State, section
from actrec.core.task import Task
from actrec.features.deep.tunable import Head, Tunable
from actrec.lightning.base import Learner


class TuningModule(Learner):
    """Batch norm keeps its pretrained statistics, which a few correlated windows would only spoil.

    `on_epoch` is given a `snapshot` after each epoch. With validation, `best` holds the best epoch's trained tensors.
    """

    def __init__(self, backbone: Tunable, task: Task, on_epoch: Callable[[dict[str, Tensor]], None]) -> None:
        super().__init__(task)
        self.backbone, self.on_epoch = backbone, on_epoch
        self.best: dict[str, Tensor] = {}
        self.network = backbone.trainable_copy()
        self.head = Head(backbone.channels, len(task.classes)).to(backbone.device)
        backbone.tuned_part(self.network).requires_grad_(True)
        body, settings = [weight for weight in self.network.parameters() if weight.requires_grad], backbone.tuning
        self.optimizer = torch.optim.SGD(
            body, lr=settings.learning_rate, momentum=settings.momentum, weight_decay=settings.weight_decay
        )
        self.optimizer.add_param_group({"params": self.head.parameters(), "lr": settings.head_learning_rate})

    def forward(self, inputs: Tensor) -> Tensor:
        return self.head(self.backbone.embed(self.network, inputs))[:, None]

    @property
    def stalled(self) -> bool:
        [curves] = self.curves
        return "val_score" in curves and self.epochs_done - best_epoch(curves) >= self.backbone.tuning.patience

    def on_train_epoch_end(self) -> None:
        super().on_train_epoch_end()
        if not math.isfinite(self.curves[0]["train_loss"][-1]):
            raise ActrecError("Fine-tuning diverged. Lower features.tuning.learning_rate.")
        if "val_score" in self.curves[0] and best_epoch(self.curves[0]) == self.epochs_done:
            self.best = {name: tensor.clone() for name, tensor in self.trained_tensors().items()}
        self.on_epoch(self.snapshot())
        self.trainer.should_stop = self.stalled

    def _weights(self) -> dict[str, nn.Parameter]:
        return {name: weight for name, weight in self.named_parameters() if weight.requires_grad}

    def trained_tensors(self) -> dict[str, Tensor]:
        return {name: weight.detach().cpu().contiguous() for name, weight in self._weights().items()}

    def snapshot(self) -> dict[str, Tensor]:
        """All that `resume` needs."""
        speeds = {name: self.optimizer.state[weight]["momentum_buffer"] for name, weight in self._weights().items()}
        return {
            **self.trained_tensors(),
            **{f"momentum.{name}": speed.cpu().contiguous() for name, speed in speeds.items()},
            **{f"best.{name}": tensor for name, tensor in self.best.items()},
            **{f"curves.{name}": torch.tensor(values) for name, values in self.curves[0].items()},
        }

    @torch.no_grad()
    def resume(self, snapshot: State) -> None:
        for name, weight in self._weights().items():
            weight.copy_(snapshot[name])
            speed = torch.empty_like(weight).copy_(snapshot[f"momentum.{name}"])
            self.optimizer.state[weight]["momentum_buffer"] = speed
        self.best = section(snapshot, "best")
        self.curves[0].update({name: values.tolist() for name, values in section(snapshot, "curves").items()})
