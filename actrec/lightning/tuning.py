"""Fine-tuning a backbone: the LightningModule, and the DataModule of windows that are decoded afresh in each epoch."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from actrec.core.errors import ActrecError, VideoError
from actrec.features.deep.tunable import Head, Tunable
from actrec.lightning.base import ClassifierModule, Optimizer, task_of
from actrec.lightning.data import VideosDataModule
from actrec.video.file import VideoFile
from actrec.video.reader import VideoReader, inspect


class TuningModule(ClassifierModule):
    """A copy of the backbone's network, of which its `tuned_part` is trained, and a classifier for each channel.

    Batch norm keeps its pretrained statistics, which a few correlated windows would only spoil. `optimizer` takes the
    trained parameters; by default it is the SGD of `backbone.tuning`. It also logs `val_merit`: the score, in which a
    lower loss breaks a tie.
    """

    def __init__(
        self, backbone: Tunable, n_classes: int, *, multi_label: bool = False, optimizer: Optimizer | None = None
    ) -> None:
        super().__init__(task_of(n_classes, multi_label))
        self.backbone, self._optimizer, self.strict_loading = backbone, optimizer, False
        self.network = backbone.trainable_copy()
        self.head = Head(backbone.channels, n_classes).to(backbone.device)
        backbone.tuned_part(self.network).requires_grad_(True)

    def train(self, mode: bool = True) -> Self:
        super().train(mode).network.eval()
        return self

    def forward(self, windows: Tensor) -> Tensor:
        """Logits (n, channels, c), from uint8 (n, frames, height, width, colours)."""
        return self.head(self.backbone.embed(self.network, windows))

    def all_logits(self, *inputs: Tensor) -> Tensor:
        return self(*inputs)[:, None]

    def configure_optimizers(self) -> Any:
        body, own = [weight for weight in self.network.parameters() if weight.requires_grad], self.backbone.tuning
        if self._optimizer:
            return self._optimizer([*body, *self.head.parameters()])
        groups: list[dict[str, Any]] = [
            {"params": body},
            {"params": self.head.parameters(), "lr": own.head_learning_rate},
        ]
        return torch.optim.SGD(groups, lr=own.learning_rate, momentum=own.momentum, weight_decay=own.weight_decay)

    def on_validation_epoch_end(self) -> None:
        super().on_validation_epoch_end()
        if curves := self.curves[0].get("val_score") and self.curves[0]:
            merit = round(curves["val_score"][-1], 1) + 0.05 / (1 + curves["val_loss"][-1])
            self.log("val_merit", merit, sync_dist=True)

    def on_train_epoch_end(self) -> None:
        super().on_train_epoch_end()
        if not math.isfinite(self.curves[0]["train_loss"][-1]):
            raise ActrecError("Fine-tuning diverged. Lower features.tuning.learning_rate.")

    def trained_tensors(self) -> dict[str, Tensor]:
        trained = ((name, weight) for name, weight in self.named_parameters() if weight.requires_grad)
        return {name: weight.detach().cpu().contiguous() for name, weight in trained}

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """The rest is the backbone's own."""
        super().on_save_checkpoint(checkpoint)
        checkpoint["state_dict"] = self.trained_tensors()

    def tuned_backbone(self) -> Tunable:
        """As features, with the weights as they are now."""
        own = {name.removeprefix("network."): x.clone() for name, x in self.trained_tensors().items()}
        return self.backbone.loaded({name: own.get(name, x) for name, x in self.backbone.state.items()})


class WindowDataModule(VideosDataModule):
    """Batches of one window of each video, as the `backbone` takes it: a random one in training, or the middle one.

    `threads` decode a batch. `flips` mirrors half of the training windows.
    """

    def __init__(
        self,
        backbone: Tunable,
        videos: Sequence[VideoFile | str | PathLike[str]],
        targets: ArrayLike,
        *,
        reader: VideoReader | None = None,
        flips: bool = False,
        threads: int = 1,
        batch_size: int = 8,
        **shared: Any,
    ) -> None:
        super().__init__(targets, batch_size=batch_size, **shared)
        self.videos = [video if isinstance(video, VideoFile) else VideoFile(Path(video)) for video in videos]
        self.backbone, self.reader, self.flips, self.threads = backbone, reader or VideoReader(), flips, threads

    def window(self, row: int, random: np.random.Generator | None) -> np.ndarray:
        try:
            length = self.reader.length(inspect(video := self.videos[row]))
            return self.backbone.training_window(self.reader.frames(video), length, random, flips=self.flips)
        except VideoError as error:
            raise ActrecError(f"{self.videos[row].name}: {error}") from error

    def inputs(self, rows: list[int], randoms: Sequence[np.random.Generator | None]) -> Sequence[Tensor]:
        with ThreadPoolExecutor(self.threads) as pool:
            return [torch.from_numpy(np.stack(list(pool.map(self.window, rows, randoms))))]
