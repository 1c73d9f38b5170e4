"""One set of training clips, and the cached stages fitted on it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from actrec.cache.descriptor_data import encode, fit_encoder, vectors_key
from actrec.cache.descriptors import DescriptorStore
from actrec.cache.fitted import cached_fit, cached_tensors
from actrec.cache.store import make_key
from actrec.classifiers.base import Classifier, TrainingSet
from actrec.classifiers.svm import LinearSVM
from actrec.datasets.base import Clip
from actrec.datasets.folds import held_out_folds
from actrec.encoders.base import Encoder
from actrec.stage import fingerprint
from actrec.task import Task, top_is_right
from actrec.transfer import Transfer


@dataclass(frozen=True, kw_only=True)
class Fitter:
    """Sees the training `clips` and no others. Its methods take unfitted stages and leave them so."""

    clips: Sequence[Clip]
    task: Task
    transfer: Transfer | None = None
    workers: int
    seed: int
    device: torch.device

    @cached_property
    def targets(self) -> np.ndarray:
        return self.task.targets(clip.labels for clip in self.clips)

    @cached_property
    def folds(self) -> list[np.ndarray]:
        return held_out_folds(self.clips, seed=self.seed)

    @cached_property
    def _key(self) -> str:
        digests, folds = [clip.digest for clip in self.clips], [fold.tolist() for fold in self.folds]
        return make_key(digests, [clip.labels for clip in self.clips], self.task, folds, self.seed)

    def encoder(self, unfitted: Encoder, store: DescriptorStore) -> Encoder:
        if self.transfer:
            return self.transfer.encoder.to(self.device)
        return fit_encoder(unfitted, store, self.clips, seed=self.seed, device=self.device)

    def classifier(self, unfitted: Classifier, encoder: Encoder, store: DescriptorStore) -> Classifier:
        inherited = self.transfer.inherited if self.transfer else {}

        def fit(stage: Classifier) -> None:
            vectors = encode(encoder, store, self.clips, workers=self.workers)
            data = TrainingSet(vectors, torch.as_tensor(self.targets), self.task, self.folds, inherited)
            stage.fit(data, seed=self.seed, device=self.device)

        inputs = [vectors_key(encoder, store), self._key, fingerprint(inherited)]
        return cached_fit(store.cache, unfitted, inputs, fit, self.device)

    def cross_validate(self, encoder: Encoder, *stores: DescriptorStore) -> np.ndarray:
        """Which clips (stores, n) a linear SVM gets right while they are held out. It trains on the first store's."""
        judge = LinearSVM()

        def compute() -> dict[str, Tensor]:
            versions = [encode(encoder, store, self.clips, workers=self.workers) for store in stores]
            return {"scores": torch.as_tensor(judge.cross_validate(versions, self.targets, self.folds, self.device))}

        key = make_key(judge, judge.version, [vectors_key(encoder, store) for store in stores], self._key)
        cache = stores[0].cache
        scores = cached_tensors(cache, cache.path("validation", key), compute)["scores"].numpy()
        return np.array([top_is_right(self.targets, version) for version in scores])
