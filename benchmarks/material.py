"""Real videos, descriptors and vectors for the benchmarks, made once and cached."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from actrec.cache.descriptors import DescriptorStore, Sample
from actrec.cache.store import Cache
from actrec.core.hardware import available_cores
from actrec.core.task import Task
from actrec.datasets.base import Clip
from actrec.datasets.ucf101 import UCF101
from actrec.encoders.base import Encoder
from actrec.encoders.fisher import FisherEncoder
from actrec.extraction.filling import extract_missing
from actrec.extraction.workers import Workers
from actrec.features.idt import IDT
from actrec.training.vectors import fit_encoder
from actrec.video.reader import VideoReader, inspect

N_ROWS = 256_000
CPU = torch.device("cpu")


@dataclass(frozen=True)
class Material:
    root: Path
    cache_dir: Path
    n_clips: int

    def spread(self, count: int) -> list[Clip]:
        """So many clips, evenly spaced."""
        every = sorted(UCF101(root=self.root).read().clips, key=lambda clip: clip.path)
        return list(dict.fromkeys(every[index * len(every) // count] for index in range(count)))

    @cached_property
    def clips(self) -> list[Clip]:
        return self.spread(self.n_clips)

    @cached_property
    def task(self) -> Task:
        return Task(classes=sorted({clip.stratum for clip in self.clips}))

    @cached_property
    def targets(self) -> np.ndarray:
        return self.task.targets(clip.labels for clip in self.clips)

    @cached_property
    def store(self) -> DescriptorStore:
        store = DescriptorStore(Cache(self.cache_dir), IDT(), VideoReader())
        extract_missing(store, {clip: inspect(clip) for clip in self.clips}, workers=Workers(available_cores()))
        return store

    @cached_property
    def sample(self) -> Sample:
        return self.store.sample(self.clips, N_ROWS, seed=0)

    def fitted(self, encoder: Encoder) -> Encoder:
        return fit_encoder(encoder, self.store, self.clips, self.targets, seed=0, device=CPU)

    @cached_property
    def fisher(self) -> FisherEncoder:
        encoder = self.fitted(FisherEncoder())
        assert isinstance(encoder, FisherEncoder)
        return encoder
