"""Fine-tuning a backbone on one set of training clips, as a cached stage that resumes at its last whole epoch."""

import logging
import math
import shutil
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from pytorch_lightning.callbacks import Callback, EarlyStopping, ModelCheckpoint
from torch import Tensor

from actrec.cache.fitted import cached_tensors
from actrec.cache.store import Cache, make_key
from actrec.core.epochs import Curves
from actrec.core.stage import State, section
from actrec.datasets.base import Dataset
from actrec.features.deep.tunable import Head, Tunable
from actrec.lightning.fitting import fit, whole_checkpoint
from actrec.lightning.options import TrainerOptions
from actrec.lightning.tuning import TuningModule, WindowDataModule
from actrec.training.fitting import Fitter
from actrec.video.reader import VideoReader

log = logging.getLogger(__name__)

MAX_GRADIENT_NORM = 40.0


class Tuned(NamedTuple):
    """A fine-tuned backbone. `without_first_fold` is the backbone of the chosen epoch, which never saw that fold."""

    backbone: Tunable
    head: Head
    curves: Curves
    without_first_fold: Tunable | None


def _curves(tensors: State) -> Curves:
    return {name: values.tolist() for name, values in section(tensors, "curves").items()}


def readable_time(seconds: float) -> str:
    return f"{seconds / 3600:.1f} hours" if seconds >= 5400 else f"{math.ceil(seconds / 60)} min"


@dataclass(frozen=True, kw_only=True)
class Tuner:
    """Finds the number of epochs with the first fold held out, then starts again on all the fitter's clips."""

    backbone: Tunable
    fitter: Fitter
    dataset: Dataset
    reader: VideoReader
    cache: Cache
    trainer: TrainerOptions

    def tuned(self) -> Tuned:
        backbone = self.backbone
        settings = (backbone.key, backbone.tuning, backbone.tuning.version, self.reader, self.dataset.published)
        key, announce = make_key(*settings, self.fitter.key), cache(self._announce)

        def entry(name: str, train: Callable[[Path], dict[str, Tensor]]) -> dict[str, Tensor]:
            def compute() -> dict[str, Tensor]:
                announce()
                return train(checkpoints)

            checkpoints = self.cache.path("tuning", name + "-checkpoints")
            tensors = cached_tensors(self.cache, self.cache.path("fitted", name), compute)
            shutil.rmtree(checkpoints, ignore_errors=True)
            return tensors

        def loaded(tensors: State) -> Tunable:
            return backbone.loaded({**backbone.state, **section(tensors, "network")})

        choice = entry(make_key(key, "choice"), self._choose) if self.fitter.folds else {}
        tensors = entry(key, partial(self._refit, choice))
        head = Head(backbone.channels, len(self.fitter.task.classes)).requires_grad_(False)
        head.load_state_dict(section(tensors, "head"))
        return Tuned(loaded(tensors), head, _curves(tensors), loaded(choice) if choice else None)

    @property
    def _accumulate(self) -> int:
        """A step's batch goes through the network in so many parts, which frozen batch norm makes equivalent."""
        return math.ceil(self.backbone.tuning.batch_size / self.backbone.batch_size)

    def _start(self, held_out: Sequence[int]) -> tuple[TuningModule, WindowDataModule]:
        fitter = self.fitter
        module = TuningModule(self.backbone, len(fitter.task.classes))
        module.task = fitter.task
        data = WindowDataModule(
            self.backbone,
            fitter.clips,
            fitter.targets,
            held_out=held_out,
            reader=self.reader,
            flips=self.dataset.published,  # elsewhere, classes may differ only in direction
            batch_size=math.ceil(self.backbone.tuning.batch_size / self._accumulate),
            threads=fitter.workers,
            seed=fitter.seed,
        )
        return module, data

    def _train(self, checkpoints: Path, held_out: Sequence[int], epochs: int, *callbacks: Callback) -> TuningModule:
        module, data = self._start(held_out)
        fit(
            module,
            data,
            epochs=epochs,
            validate=bool(held_out),
            device=self.backbone.device,
            options=self.trainer,
            checkpoints=checkpoints,
            callbacks=callbacks,
            precision="bf16-mixed" if self.backbone.in_bfloat16 else "32-true",
            accumulate_grad_batches=self._accumulate,
            gradient_clip_val=MAX_GRADIENT_NORM,
        )
        return module

    def _announce(self) -> None:
        """Time the decoding of a batch, and a step on it after one to warm up."""
        module, data = self._start([])
        self.cache.require_space(7 * sum(x.nbytes for x in module.trained_tensors().values()), "Fine-tuning")
        start = time.perf_counter()
        pixels = torch.from_numpy(np.stack([data.window(0, np.random.default_rng(0))] * data.batch_size))
        decoding = (time.perf_counter() - start) / min(self.fitter.workers, data.batch_size)
        for _ in range(2):
            start = time.perf_counter()
            with self.backbone.autocast():
                total = module(pixels.to(self.backbone.device)).sum()
            total.backward()
            total.item()  # waits for a GPU
        epoch = len(self.fitter.clips) * (decoding + (time.perf_counter() - start) / data.batch_size)
        most = epoch * self.backbone.tuning.max_epochs * (2 if self.fitter.folds else 1)
        log.info(
            "Fine-tuning on %d videos takes about %.0f s an epoch, and up to %s unless it stops early. "
            "This run tunes %d such networks in all. features.finetune=false skips it.",
            *(len(self.fitter.clips), epoch, readable_time(most), len(self.dataset.training_sets)),
        )

    def _choose(self, checkpoints: Path) -> dict[str, Tensor]:
        tuning, watching = self.backbone.tuning, {"monitor": "val_merit", "mode": "max"}
        if not whole_checkpoint(best := checkpoints / "best.ckpt"):  # then the last one is of no use
            shutil.rmtree(checkpoints, ignore_errors=True)
        keep = ModelCheckpoint(checkpoints, best.stem, save_weights_only=True, enable_version_counter=False, **watching)  # type: ignore[arg-type]
        stop = EarlyStopping(patience=tuning.patience, **watching)  # type: ignore[arg-type]
        [curves] = self._train(checkpoints, self.fitter.folds[0].tolist(), tuning.max_epochs, stop, keep).curves
        kept = torch.load(best, "cpu")
        tensors = kept["state_dict"] | {"epochs": torch.tensor(kept["epoch"] + 1)}
        return tensors | {f"curves.{name}": torch.tensor(values) for name, values in curves.items()}

    def _refit(self, choice: State, checkpoints: Path) -> dict[str, Tensor]:
        module = self._train(checkpoints, [], int(choice.get("epochs", self.backbone.tuning.max_epochs)))
        curves = {**_curves(choice), "refit_loss": module.curves[0]["train_loss"]}
        return module.trained_tensors() | {f"curves.{name}": torch.tensor(values) for name, values in curves.items()}
