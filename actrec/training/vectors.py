"""Fitting an encoder on cached descriptors, and the vectors that it makes of them."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import median

import numpy as np
import torch
from torch import Tensor

from actrec.cache.batches import StoredVideos
from actrec.cache.descriptors import DescriptorStore
from actrec.cache.fitted import cached_fit, cached_tensors, store_tensors
from actrec.cache.store import Cache, make_key
from actrec.core.descriptors import Descriptors
from actrec.core.progress import progress_bar
from actrec.core.stage import fingerprint
from actrec.core.threads import single_threaded_pool
from actrec.encoders.base import Encoder
from actrec.training.batched_encoding import encode_in_batches
from actrec.video.file import VideoFile

BATCHING_DEVICES = ("cuda",)  # a CPU is faster on a few rows at a time, which stay in its cache


def fit_encoder(
    encoder: Encoder,
    store: DescriptorStore,
    videos: Sequence[VideoFile],
    targets: np.ndarray,
    *,
    seed: int,
    device: torch.device,
) -> Encoder:
    def fit(stage: Encoder) -> None:
        sample, owners = store.sample(videos, encoder.n_samples, seed=seed)
        stage.fit(sample, store.features.base.channels, seed=seed, device=device, targets=targets[owners])

    labels = [np.argwhere(targets).tolist()] if encoder.supervised else []
    inputs = [store.sample_key, [video.digest for video in videos], seed, *labels]
    rows = median(map(store.count, videos)) if store.features.base.from_network else math.inf
    return cached_fit(store.cache, encoder.suited_to(len(videos), rows), inputs, fit, device)


def vectors_key(encoder: Encoder, store: DescriptorStore) -> str:
    """Made from the encoder's weights, not its history: two hosts may fit the same encoder to different last bits."""
    return make_key(store.key, *encoder.key, fingerprint(encoder.tensors()))


def vector_paths(encoder: Encoder, store: DescriptorStore, videos: Iterable[VideoFile]) -> list[Path]:
    key = vectors_key(encoder, store)
    return [store.cache.path("vectors", make_key(key, video.digest)) for video in videos]


def cached_vector(cache: Cache, path: Path, encoder: Encoder, chunks: Iterable[Descriptors]) -> Tensor:
    return cached_tensors(cache, path, lambda: {"vector": encoder(chunks).cpu()}, costly=False)["vector"]


def encode(encoder: Encoder, store: DescriptorStore, videos: Sequence[VideoFile], *, workers: int) -> Tensor:
    """The videos' vectors (n, d), on the CPU. Each is cached as it is made."""
    vectors = torch.empty(len(videos), len(zero := encoder([])))
    paths = vector_paths(encoder, store, videos)
    missing = [row for row, path in enumerate(paths) if not path.exists()]
    store.cache.require_space(4 * len(zero) * len(missing), "The videos' vectors")

    def keep(row: int, vector: Tensor) -> None:
        vectors[row] = vector
        store_tensors(store.cache, paths[row], {"vector": vectors[row]})

    def fill(row: int) -> None:
        vectors[row] = cached_vector(store.cache, paths[row], encoder, store.chunks(videos[row]))

    with progress_bar(title="Encoding", total=len(videos), unit="video", delay=1, smoothing=0.02) as bar:
        left = set(range(len(videos)))
        batched = missing if zero.device.type in BATCHING_DEVICES else []
        for rows in encode_in_batches(encoder, StoredVideos(store, videos), batched, keep, workers=workers):
            left -= set(rows)
            bar.update(len(rows))
        with single_threaded_pool(workers) as pool:
            for _ in pool.map(fill, sorted(left)):
                bar.update()
    return vectors
