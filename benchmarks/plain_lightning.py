"""A baseline: a configuration as an ordinary Lightning job, with torch's layers, loader and default Adam."""

import logging
import warnings

import numpy as np
import torch
from pytorch_lightning import LightningModule, Trainer
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset

from actrec.classifiers.base import TrainingSet
from actrec.classifiers.hybrid import HybridClassifier, Inputs

logging.getLogger("pytorch_lightning").setLevel(logging.ERROR)


class Plain(LightningModule):
    def __init__(self, settings: HybridClassifier, n_inputs: int, n_classes: int) -> None:
        super().__init__()
        self.layers = nn.Sequential()
        for _ in range(settings.depth - (settings.reduction == "pca")):
            self.layers.extend([nn.Linear(n_inputs, settings.width, bias=False), nn.BatchNorm1d(settings.width)])
            self.layers.extend([nn.ReLU(), nn.Dropout(settings.dropout)])
            n_inputs = settings.width
        self.layers.append(nn.Linear(n_inputs, n_classes))

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters())

    def training_step(self, batch: tuple[Tensor, Tensor]) -> Tensor:
        return nn.functional.cross_entropy(self.layers(batch[0]), batch[1])

    def validation_step(self, batch: tuple[Tensor, Tensor]) -> None:
        self.log("val_score", (self.layers(batch[0]).argmax(1) == batch[1]).float().mean())


def plain_fit(
    settings: HybridClassifier, data: TrainingSet, epochs: int, device: torch.device, *, validate: bool = False
) -> Plain:
    def loader(rows: np.ndarray | slice, *, shuffle: bool) -> DataLoader:
        pairs = TensorDataset(data.vectors.cpu()[rows], data.targets.int().argmax(1)[rows])
        return DataLoader(pairs, settings.batch_size, shuffle)

    module = Plain(settings, data.vectors.shape[1], data.targets.shape[1])
    training = loader(data.rest(0) if validate else slice(None), shuffle=True)
    quiet = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False)
    with warnings.catch_warnings(action="ignore"):
        trainer = Trainer(max_epochs=epochs, accelerator=device.type, devices=1, num_sanity_val_steps=0, **quiet)  # type: ignore[arg-type]
        trainer.fit(module, training, loader(data.folds[0], shuffle=False) if validate else None)
    return module


def plain_job(settings: HybridClassifier, data: TrainingSet, inputs: Inputs, epochs: int, device: torch.device) -> None:
    """All the epochs with a fold held out, then a refit of so many `epochs`. The reduction is given to it free."""
    plain_fit(settings, data._replace(vectors=inputs.choosing), settings.max_epochs, device, validate=True)
    plain_fit(settings, data._replace(vectors=inputs.final), epochs, device)


def even_sample(grid: list[HybridClassifier]) -> list[int]:
    """A tenth of hybrid480: each batch size, width and depth once, with the dropout rates in turn."""
    return [first + (first // 10) % 10 for first in range(0, len(grid), 10)]
