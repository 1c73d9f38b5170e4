"""Fine-tuning a backbone on one set of training clips, as a cached stage that resumes at its last whole epoch."""

import logging
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from actrec.cache.fitted import cached_tensors, store_tensors, stored_tensors
from actrec.cache.store import Cache, make_key
from actrec.core.epochs import Curves, best_epoch
from actrec.core.errors import ActrecError, VideoError
from actrec.core.stage import State, section
from actrec.datasets.checked import CheckedVideos
from actrec.features.deep.tunable import Head, Tunable
from actrec.lightning.data import WindowDataModule
from actrec.lightning.tuning import TuningModule
from actrec.training.fitting import Fitter
from actrec.video.reader import VideoReader

log = logging.getLogger(__name__)

MAX_GRADIENT_NORM = 40.0


class Tuned(NamedTuple):
    """The `scout` is the backbone as it was tuned without the first fold, if there is one."""

    backbone: Tunable
    head: Head
    curves: Curves
    scout: Tunable | None


def _curves(tensors: State) -> Curves:
    return {name: values.tolist() for name, values in section(tensors, "curves").items()}


def readable_time(seconds: float) -> str:
    return f"{seconds / 3600:.1f} hours" if seconds >= 5400 else f"{math.ceil(seconds / 60)} min"


@dataclass(frozen=True, kw_only=True)
class Tuner:
    """Finds the number of epochs with the first fold held out, then starts again on all the fitter's clips."""

    backbone: Tunable
    fitter: Fitter
    checked_videos: CheckedVideos
    reader: VideoReader
    cache: Cache

    def tuned(self) -> Tuned:
        backbone = self.backbone
        settings = (backbone.key, backbone.tuning, backbone.tuning.version, self.reader, self._flips)
        key, announce = make_key(*settings, self.fitter.key), cache(self._announce)
        choice, refit = (self.cache.path("tuning", make_key(key, phase)) for phase in ("scout", "refit"))

        def entry(name: str, checkpoint: Path, train: Callable[[], dict[str, Tensor]]) -> dict[str, Tensor]:
            def compute() -> dict[str, Tensor]:
                announce()
                return train()

            tensors = cached_tensors(self.cache, self.cache.path("fitted", name), compute)
            checkpoint.unlink(missing_ok=True)
            return tensors

        def loaded(tensors: State) -> Tunable:
            return backbone.loaded({**backbone.state, **section(tensors, "network")})

        scout = entry(make_key(key, "scout"), choice, partial(self._scout, choice)) if self.fitter.folds else {}
        tensors = entry(key, refit, partial(self._refit, refit, scout))
        head = Head(backbone.channels, len(self.fitter.task.classes)).requires_grad_(False)
        head.load_state_dict(section(tensors, "head"))
        return Tuned(loaded(tensors), head, _curves(tensors), loaded(scout) if scout else None)

    @property
    def _flips(self) -> bool:
        """Elsewhere, classes may differ only in direction."""
        return self.checked_videos.dataset.published

    @property
    def _accumulate(self) -> int:
        """A step's batch goes through the network in so many parts, which frozen batch norm makes equivalent."""
        return math.ceil(self.backbone.tuning.batch_size / self.backbone.batch_size)

    def _load(self, row: int, random: np.random.Generator | None) -> np.ndarray:
        clip = self.fitter.clips[row]
        length = self.reader.length(self.checked_videos.infos[clip])
        try:
            return self.backbone.training_window(self.reader.frames(clip), length, random, flips=self._flips)
        except VideoError as error:
            raise ActrecError(f"{clip.name}: {error}") from error

    def _start(self, checkpoint: Path, held_out: Sequence[int]) -> tuple[TuningModule, WindowDataModule]:
        module = TuningModule(self.backbone, self.fitter.task, partial(store_tensors, self.cache, checkpoint))
        if checkpoint.is_file() and (snapshot := stored_tensors(checkpoint)):
            module.resume(snapshot)
        data = WindowDataModule(
            self._load,
            self.fitter.targets,
            held_out=held_out,
            epoch=lambda: module.epochs_done,
            batch_size=math.ceil(self.backbone.tuning.batch_size / self._accumulate),
            workers=self.fitter.workers,
            seed=self.fitter.seed,
        )
        return module, data

    def _train(self, checkpoint: Path, held_out: Sequence[int], epochs: int) -> TuningModule:
        module, data = self._start(checkpoint, held_out)
        if module.epochs_done < epochs and not module.stalled:
            module.learn(
                data,
                epochs=epochs,
                validate=bool(held_out),
                device=self.backbone.device,
                precision="bf16-mixed" if self.backbone.in_bfloat16 else "32-true",
                accumulate=self._accumulate,
                clip=MAX_GRADIENT_NORM,
            )
        return module

    def _announce(self) -> None:
        """Time the decoding of a batch, and a step on it after one to warm up."""
        module, data = self._start(Path(), [])
        self.cache.require_space(7 * sum(x.nbytes for x in module.trained_tensors().values()), "Fine-tuning")
        start = time.perf_counter()
        pixels = torch.from_numpy(np.stack([self._load(0, np.random.default_rng(0))] * data.batch_size))
        decoding = (time.perf_counter() - start) / self.fitter.workers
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
            *(len(self.fitter.clips), epoch, readable_time(most), len(self.checked_videos.dataset.training_sets)),
        )

    def _scout(self, checkpoint: Path) -> dict[str, Tensor]:
        module = self._train(checkpoint, self.fitter.folds[0].tolist(), self.backbone.tuning.max_epochs)
        module.release()
        return module.best | {f"curves.{name}": torch.tensor(values) for name, values in module.curves[0].items()}

    def _refit(self, checkpoint: Path, scout: State) -> dict[str, Tensor]:
        module = self._train(checkpoint, [], best_epoch(_curves(scout)) if scout else self.backbone.tuning.max_epochs)
        tensors = module.trained_tensors() | {
            name: x.clone() for name, x in scout.items() if name.startswith("curves.")
        }
        module.release()
        return tensors | {"curves.refit_loss": torch.tensor(module.curves[0]["train_loss"])}
