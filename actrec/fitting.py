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


@dataclass(frozen=True, kw_only=True)
class Fitter:
    """Sees the training `clips` and no others. Its methods take unfitted stages and leave them so."""

    clips: Sequence[Clip]
    classes: Sequence[str]
    workers: int
    seed: int
    device: torch.device

    @cached_property
    def labels(self) -> np.ndarray:
        index = {name: position for position, name in enumerate(self.classes)}
        return np.array([index[clip.label] for clip in self.clips])

    @cached_property
    def folds(self) -> list[np.ndarray]:
        return held_out_folds(self.clips, seed=self.seed)

    @cached_property
    def _key(self) -> str:
        digests, folds = [clip.digest for clip in self.clips], [fold.tolist() for fold in self.folds]
        return make_key(digests, self.labels.tolist(), folds, self.seed)

    def encoder(self, unfitted: Encoder, store: DescriptorStore) -> Encoder:
        return fit_encoder(unfitted, store, self.clips, seed=self.seed, device=self.device)

    def classifier(self, unfitted: Classifier, encoder: Encoder, store: DescriptorStore) -> Classifier:
        def fit(stage: Classifier) -> None:
            vectors = encode(encoder, store, self.clips, workers=self.workers)
            held_out = torch.as_tensor(self.folds[0] if self.folds else [], dtype=torch.long)
            stage.fit(TrainingSet(vectors, torch.as_tensor(self.labels), held_out), seed=self.seed, device=self.device)

        return cached_fit(store.cache, unfitted, [vectors_key(encoder, store), self._key], fit, self.device)

    def cross_validate(self, encoder: Encoder, *stores: DescriptorStore) -> np.ndarray:
        """Which clips (stores, n) a linear SVM gets right while they are held out. It trains on the first store's."""
        judge = LinearSVM()

        def compute() -> dict[str, Tensor]:
            versions = [encode(encoder, store, self.clips, workers=self.workers) for store in stores]
            return {"predicted": torch.as_tensor(judge.cross_validate(versions, self.labels, self.folds, self.device))}

        key = make_key(judge, judge.version, [vectors_key(encoder, store) for store in stores], self._key)
        cache = stores[0].cache
        return cached_tensors(cache, cache.path("validation", key), compute)["predicted"].numpy() == self.labels
