"""Descriptors from a backbone that is fine-tuned for each model, on that model's training videos."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from actrec.cache.descriptors import DescriptorStore
from actrec.core.epochs import epoch_note
from actrec.core.logits import probabilities
from actrec.datasets.base import Clip
from actrec.datasets.checked import CheckedVideos
from actrec.features.deep.tunable import Tunable
from actrec.lightning.options import TrainerOptions
from actrec.training.extraction import Extraction
from actrec.training.fitting import Fitter
from actrec.training.preflight import check_classes
from actrec.training.tuning import Tuned, Tuner


class TunedExtraction(Extraction):
    def __init__(self, checked_videos: CheckedVideos, features: Tunable, *, seed: int, **shared: Any) -> None:
        super().__init__(checked_videos, features, **shared)
        check_classes(checked_videos)
        self._backbone, self._seed = features, seed
        self._known: dict[tuple[Clip, ...], Tuned] = {}

    def _tuned(self, train: Sequence[Clip]) -> Tuned:
        checked_videos, backbone = self.checked_videos, self._backbone
        if (clips := tuple(checked_videos.readable(train))) not in self._known:
            task = checked_videos.dataset.task
            fitter = Fitter(
                clips=clips, task=task, workers=self.workers.number, seed=self._seed, device=backbone.device
            )
            trainer = TrainerOptions(loggers=self.loggers, name=f"{checked_videos.dataset.name_of(train)}_tuning")
            tuner = Tuner(
                backbone=backbone,
                fitter=fitter,
                dataset=checked_videos.dataset,
                reader=checked_videos.reader(train),
                cache=self.cache,
                trainer=trainer,
            )
            self._known[clips] = tuner.tuned()
        return self._known[clips]

    def features_for(self, train: Sequence[Clip]) -> Tunable:
        return self._tuned(train).backbone

    def validation_store(self, train: Sequence[Clip]) -> DescriptorStore | None:
        backbone = self._tuned(train).without_first_fold
        return replace(self.store(train), features=backbone) if backbone else None

    def notes(self, train: Sequence[Clip]) -> list[str]:
        return [f"Fine-tuning: {epoch_note(self._tuned(train).curves)}"]

    def own_score(self, train: Sequence[Clip], test: Sequence[Clip]) -> float | None:
        """A video's probabilities are averaged over its windows and the network's streams. Cells do not give them."""
        if self._backbone.cells:
            return None
        task, store, head = self.checked_videos.dataset.task, self.store(train), self._tuned(train).head
        scores = np.full((len(test), len(task.classes)), np.nan)
        for row, clip in zip(scores, test, strict=True):
            if clip not in self.checked_videos.skipped:
                logits = torch.cat([head(torch.from_numpy(values)) for values, _ in store.chunks(clip)])
                row[:] = probabilities(logits, multi_label=task.multi_label).mean((0, 1)).numpy()
        return task.score(task.targets(clip.labels for clip in test), scores)
