"""Fitting an encoder on cached descriptors, and the vectors that it makes of them."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from actrec.cache.descriptors import DescriptorStore
from actrec.cache.fitted import cached_fit, cached_tensors
from actrec.cache.store import Cache, make_key
from actrec.core.descriptors import Descriptors
from actrec.core.stage import fingerprint
from actrec.core.threads import single_threaded_pool
from actrec.encoders.base import Encoder
from actrec.video.file import VideoFile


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
    return cached_fit(store.cache, encoder, inputs, fit, device)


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
    vectors = torch.empty(len(videos), len(encoder([])))
    paths = vector_paths(encoder, store, videos)
    store.cache.require_space(4 * vectors.shape[1] * sum(not path.exists() for path in paths), "The videos' vectors")

    def fill(row: int, chunks: Iterable[Descriptors]) -> None:
        vectors[row] = cached_vector(store.cache, paths[row], encoder, chunks)

    with single_threaded_pool(workers) as pool:
        filled = pool.map(fill, range(len(videos)), map(store.chunks, videos))
        list(tqdm(filled, total=len(videos), desc="Encoding", unit="video", delay=1, smoothing=0.02))
    return vectors
