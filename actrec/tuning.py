"""Fine-tuning a backbone on one set of training clips, as a cached stage that resumes at its last whole epoch."""

import logging
import math
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from actrec.cache.fitted import cached_tensors, store_tensors
from actrec.cache.store import Cache, make_key
from actrec.cache.window_data import WindowDataModule
from actrec.corpus import Corpus
from actrec.epochs import Curves, best_epoch
from actrec.errors import ActrecError, VideoError
from actrec.features.deep.training import TuningModule
from actrec.features.deep.tunable import Head, Tunable
from actrec.fitting import Fitter
from actrec.stage import section
from actrec.video.reader import VideoReader

log = logging.getLogger(__name__)

MAX_GRADIENT_NORM = 40.0


class Tuned(NamedTuple):
    backbone: Tunable
    head: Head
    curves: Curves


def readable_time(seconds: float) -> str:
    return f"{seconds / 3600:.1f} hours" if seconds >= 5400 else f"{math.ceil(seconds / 60)} min"


@dataclass(frozen=True, kw_only=True)
class Tuner:
    """Finds the number of epochs with the first fold held out, then starts again on all the fitter's clips."""

    backbone: Tunable
    fitter: Fitter
    corpus: Corpus
    reader: VideoReader
    cache: Cache

    def tuned(self) -> Tuned:
        backbone = self.backbone
        settings = (backbone.key, backbone.tuning, backbone.tuning.version, self.reader, self._flips)
        key = make_key(*settings, self.fitter.key)
        choice, refit = (self.cache.path("tuning", make_key(key, phase)) for phase in ("choice", "refit"))
        tensors = cached_tensors(self.cache, self.cache.path("fitted", key), lambda: self._tune(choice, refit))
        for checkpoint in (choice, refit):
            checkpoint.unlink(missing_ok=True)
        head = Head(backbone.channels, len(self.fitter.task.classes)).requires_grad_(False)
        head.load_state_dict(section(tensors, "head"))
        curves = {name: values.tolist() for name, values in section(tensors, "curves").items()}
        return Tuned(backbone.loaded({**backbone.state, **section(tensors, "network")}), head, curves)

    @property
    def _flips(self) -> bool:
        """Elsewhere, classes may differ only in direction."""
        return self.corpus.dataset.published

    @property
    def _accumulate(self) -> int:
        """A step's batch goes through the network in so many parts, which frozen batch norm makes equivalent."""
        return math.ceil(self.backbone.tuning.batch_size / self.backbone.batch_size)

    def _load(self, row: int, random: np.random.Generator | None) -> np.ndarray:
        clip = self.fitter.clips[row]
        length = self.reader.length(self.corpus.infos[clip])
        try:
            return self.backbone.training_window(self.reader.frames(clip), length, random, flips=self._flips)
        except VideoError as error:
            raise ActrecError(f"{clip.name}: {error}") from error

    def _start(self, checkpoint: Path, held_out: Sequence[int]) -> tuple[TuningModule, WindowDataModule]:
        module = TuningModule(self.backbone, self.fitter.task, partial(store_tensors, self.cache, checkpoint))
        with suppress(FileNotFoundError, SafetensorError):
            module.resume(load_file(checkpoint))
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

    def _announce(self, checkpoint: Path) -> None:
        """Time the decoding of a batch, and a step on it after one to warm up."""
        module, data = self._start(checkpoint, [])
        self.cache.require_space(5 * sum(x.nbytes for x in module.trained_tensors().values()), "Fine-tuning")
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
            *(len(self.fitter.clips), epoch, readable_time(most), len(self.corpus.dataset.training_sets)),
        )

    def _tune(self, choice: Path, refit: Path) -> dict[str, Tensor]:
        self._announce(choice)
        epochs, curves = self.backbone.tuning.max_epochs, {}
        if folds := self.fitter.folds:
            scout = self._train(choice, folds[0].tolist(), epochs)
            curves = dict(scout.curves[0])
            scout.release()
            epochs = best_epoch(curves)
        module = self._train(refit, [], epochs)
        curves["refit_loss"] = module.curves[0]["train_loss"]
        tensors = module.trained_tensors()
        module.release()
        return tensors | {f"curves.{name}": torch.tensor(values) for name, values in curves.items()}
