"""The encoders and axes that are fitted on some stretches of recordings, and the features that they give for any.

A stretch is always described as if it were cut out, so nothing of a held-out stretch reaches its neighbour's features.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from statistics import median

import numpy as np
import torch
from torch import Tensor

from actrec.cache.descriptors import DescriptorStore
from actrec.cache.fitted import cached_fit, cached_tensors
from actrec.cache.store import Cache, make_key
from actrec.core.descriptors import Descriptors
from actrec.core.progress import progress_bar
from actrec.core.stage import fingerprint
from actrec.core.task import Task
from actrec.core.threads import single_threaded_pool
from actrec.datasets.recordings import Recording, Stretch, Truth
from actrec.encoders.base import Encoder
from actrec.features.base import BatchExtractor
from actrec.features.dafs import Flipped
from actrec.features.outline import RECORDING_WINDOW
from actrec.model.timelines import footage_of, working_frames, working_seconds
from actrec.temporal.cells import CLIP_BLOCK_FRAMES, CellReduction, Encoding, Footage, timeless
from actrec.training.vectors import vectors_key
from actrec.training.weighting import has_open_weight
lazy from actrec.lightning.temporal import CellSequence

LEAST_SAMPLE = 100
CELL_SECONDS = 0.2
CELLS_A_BOUT = 3
LEAST_CELL_SECONDS = 0.06

Part = tuple[Recording, range]  # of the file's own frames


def cell_frames(stretches: Sequence[Stretch], rate: float, given: float | None) -> int:
    """A cell's frames at this `rate`: few enough for a usual bout of the briefest class to have several cells."""
    lengths = defaultdict(list)
    for stretch in stretches:
        for bout in stretch.bouts:
            lengths[bout.stratum].append(len(stretch.recording.span(bout)) / stretch.recording.info.rate)
    briefest = min((median(own) for own in lengths.values() if len(own) > 1), default=np.inf)
    return max(round(rate * (given or float(np.clip(briefest / CELLS_A_BOUT, LEAST_CELL_SECONDS, CELL_SECONDS)))), 1)


@dataclass(frozen=True, kw_only=True)
class CellFeatures:
    """Fits on the stretches that are `seen`. The last of the `stores` is the outline's, and has no encoder."""

    stores: Sequence[DescriptorStore]
    unfitted: Sequence[Encoder]
    seen: Sequence[Stretch]
    task: Task
    frames: int
    axes: int
    workers: int
    seed: int
    device: torch.device
    _seconds: dict[Recording, np.ndarray] = field(default_factory=dict, init=False)

    @property
    def cache(self) -> Cache:
        return self.stores[0].cache

    def seconds(self, recording: Recording) -> np.ndarray:
        """Of each frame at the working rate, and of the last one's end."""
        if recording not in self._seconds:
            self._seconds[recording] = working_seconds(recording.video, recording.info, self.stores[-1])
        return self._seconds[recording]

    def working(self, recording: Recording, frames: range) -> range:
        return working_frames(frames, recording.info, self.seconds(recording))

    def _footage(self, recording: Recording, frames: range) -> Footage:
        return footage_of(recording.video, self.stores, self.working(recording, frames))

    def truth(self, stretch: Stretch, edges: np.ndarray | None = None) -> Truth:
        """Of its own frames or, by the majority of those, of the cells between some `edges` at the working rate."""
        whole = stretch.recording.truth(self.task.classes, multi_label=self.task.multi_label)
        if edges is None:
            return whole.part(stretch.frames)
        frames = np.array([stretch.recording.info.frame_at(x) for x in self.seconds(stretch.recording)[edges]])
        starts = frames[:-1].clip(stretch.frames.start, stretch.frames.stop - 1)
        stops = frames[1:].clip(starts + 1, stretch.frames.stop)
        sums = np.vstack([np.zeros((1, len(self.task.classes) + 1), int), np.column_stack(whole)]).cumsum(0, np.int32)
        shown, known = np.split(sums[stops] - sums[starts], [-1], axis=1)
        if self.task.multi_label:
            return Truth((2 * shown >= known) & (shown > 0), known[:, 0] > 0)
        best = np.column_stack([shown, known - shown.sum(1, keepdims=True)]).argmax(1)
        return Truth((best[:, None] == np.arange(shown.shape[1])) & (known > 0), known[:, 0] > 0)

    def has_background(self, stretches: Sequence[Stretch]) -> bool:
        return any((known & ~shown.any(1)).any() for shown, known in map(self.truth, stretches))

    @staticmethod
    def places(parts: Sequence[Part]) -> list[object]:
        return [(recording.video.digest, frames.start, frames.stop) for recording, frames in parts]

    def annotated_key(self, stretches: Sequence[Stretch]) -> str:
        """Stands for their frames and all that is true of those."""
        truths = (dict(zip(Truth._fields, map(torch.as_tensor, self.truth(x)), strict=True)) for x in stretches)
        places, groups = self.places([each[:2] for each in stretches]), [each.group for each in stretches]
        return make_key(
            places, np.unique(groups, return_inverse=True)[1].tolist(), list(map(fingerprint, truths)), self.task
        )

    @cached_property
    def _seen_key(self) -> str:
        labelled = any(encoder.supervised for encoder in self.unfitted)
        return self.annotated_key(self.seen) if labelled else make_key(self.places([x[:2] for x in self.seen]))

    @cached_property
    def key(self) -> str:
        """Stands for all that decides the features."""
        stages = [store.key for store in self.stores], [encoder.key for encoder in self.unfitted]
        return make_key(*stages, self._seen_key, self.frames, self.axes, self.seed)

    def _rows(self, branch: int) -> Iterator[tuple[Descriptors, np.ndarray]]:
        """All that is seen, a block at a time, with the classes (n, c) of each row's frame."""
        for stretch in self.seen:
            footage = self._footage(*stretch[:2])
            shown = self.truth(stretch, footage.edges(1)).classes
            for start, stop in pairwise([-np.inf, *footage.edges(CLIP_BLOCK_FRAMES)[1:-1].tolist(), np.inf]):
                rows = footage.branches[branch](start, stop)
                yield rows, shown[(rows.positions[:, 2].astype(int) - footage.frames.start).clip(0, len(shown) - 1)]

    def _sample(self, branch: int, size: int) -> tuple[Descriptors, np.ndarray]:
        """Each row has the same chance, and about `size` are drawn."""
        store, random, count = self.stores[branch], np.random.default_rng(self.seed), 0
        expected = sum(store.count(x.recording.video) * len(x.frames) / x.recording.info.frames for x in self.seen)
        wanted, none = (
            max(size, LEAST_SAMPLE),
            (*Descriptors.none(store.features.base.channels), np.empty((0, len(self.task.classes)), bool)),
        )
        drawn = [
            np.empty((2 * wanted, each.shape[1]), each.dtype) for each in none
        ]  # pages that stay empty cost nothing
        for rows, targets in self._rows(branch):
            picks = np.flatnonzero(random.random(len(targets)) * expected < wanted)[: 2 * wanted - count]
            for whole, own in zip(drawn, (*rows, targets), strict=True):
                whole[count : count + len(picks)] = own[picks]
            count += len(picks)
        values, positions, targets = (each[:count] for each in drawn)
        return timeless(Descriptors(values, positions)), targets

    @cached_property
    def encodings(self) -> list[Encoding]:
        def fitted(branch: int) -> Encoding:
            store, encoder = self.stores[branch], deepcopy(self.unfitted[branch])
            if (base := store.features.base).from_network:
                encoder = encoder.suited_to(math.inf, base.typical_rows(RECORDING_WINDOW, (1, 1)))
            if has_open_weight(encoder):
                encoder.llc_weight = 1.0  # type: ignore[assignment]

            def fit(stage: Encoder) -> None:
                sample, targets = self._sample(branch, stage.n_samples)
                stage.fit(sample, store.features.base.channels, seed=self.seed, device=self.device, targets=targets)

            inputs = ["cells", store.key, self._seen_key, self.seed]
            return Encoding(store.features.base, cached_fit(self.cache, encoder, inputs, fit, self.device))

        return list(map(fitted, range(len(self.unfitted))))

    @cached_property
    def _vectors_key(self) -> str:
        pairs = zip(self.encodings, self.stores, strict=False)
        return make_key([vectors_key(encoder, store) for (_, encoder), store in pairs], self.stores[-1].key)

    @cached_property
    def reduction(self) -> CellReduction:
        def fit(stage: CellReduction) -> None:
            with single_threaded_pool(self.workers) as pool:
                stage.fit(self.encodings, [self._footage(*x[:2]) for x in self.seen], pool=pool, device=self.device)

        unfitted = CellReduction(frames=self.frames, axes=self.axes)
        return cached_fit(self.cache, unfitted, [self._vectors_key, self._seen_key], fit, self.device)

    @cached_property
    def mirrored(self) -> CellFeatures:
        """Gives the features of the recordings' mirror images. A backbone's stay as they are."""
        stores = [
            x if isinstance(x.features, BatchExtractor) else replace(x, features=Flipped(x.features))
            for x in self.stores
        ]
        vars(images := replace(self, stores=stores)).update(encodings=self.encodings, reduction=self.reduction)
        return images

    @property
    def notes(self) -> list[str]:
        return [note for _, encoder in self.encodings for note in encoder.notes()]

    @cached_property
    def _features_key(self) -> str:
        return make_key(self._vectors_key, *self.reduction.key, fingerprint(self.reduction.tensors()))

    def features(self, stretches: Sequence[Stretch]) -> list[Tensor]:
        """Each one's cells, (n, f) in float16."""
        key, found = self._features_key, []
        with single_threaded_pool(self.workers) as pool:
            for stretch in progress_bar(stretches, title="Encoding", unit="recording", delay=1):

                def compute(stretch: Stretch = stretch) -> dict[str, Tensor]:
                    blocks = self.reduction.blocks(self.encodings, self._footage(*stretch[:2]), pool, self.workers)
                    return {"cells": torch.cat(list(blocks))}

                path = self.cache.path("cells", make_key(key, self.places([stretch[:2]])))
                found.append(cached_tensors(self.cache, path, compute)["cells"])
        return found

    def sequences(self, stretches: Sequence[Stretch], *, background: bool) -> list[CellSequence]:
        """With `background`, that is the last state."""
        found = []
        for stretch, features in zip(stretches, self.features(stretches), strict=True):
            shown, known = map(torch.as_tensor, self.truth(stretch, self._footage(*stretch[:2]).edges(self.frames)))
            targets = torch.column_stack([shown, known & ~shown.any(1)]) if background else shown
            found.append(CellSequence(features, known, targets))
        return found

    def clips(self, parts: Sequence[Part]) -> tuple[Tensor, np.ndarray]:
        """Each part's vector as a clip, and its descriptors a frame."""
        key = self._features_key

        def of(part: Part) -> dict[str, Tensor]:
            def compute() -> dict[str, Tensor]:
                vector, density = self.reduction.clip(self.encodings, self._footage(*part))
                return {"vector": vector, "density": torch.tensor(density)}

            return cached_tensors(
                self.cache, self.cache.path("vectors", make_key(key, self.places([part]))), compute, costly=False
            )

        with single_threaded_pool(self.workers) as pool:
            found = list(pool.map(of, parts))
        vectors = torch.stack([each["vector"] for each in found]) if found else torch.empty(0)
        return vectors, np.array([float(each["density"]) for each in found])
