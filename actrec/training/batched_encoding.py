"""Encoding many cached videos at a time, as a GPU needs."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from queue import SimpleQueue

import torch
from torch import Tensor

from actrec.cache.batches import StoredVideos
from actrec.encoders.base import Encoder
from actrec.nn import LAYERS

N_STREAMS = 2
MAX_READERS = 4
MAX_BATCH_VIDEOS = 64
MAX_BATCH_VALUES = 2**28
BYTES_PER_VALUE = 64  # several times what a batch takes at its peak, so that the streams leave most memory free


def batches_of(counts: dict[int, int], max_rows: int) -> list[list[int]]:
    """The videos that have up to so many rows, in batches of like counts that hold no more, padding included."""
    batches: list[list[int]] = []
    for index in sorted((index for index in counts if counts[index] <= max_rows), key=lambda index: -counts[index]):
        if not batches or len(batches[-1]) >= min(max_rows // max(counts[batches[-1][0]], 1), MAX_BATCH_VIDEOS):
            batches.append([])
        batches[-1].append(index)
    return batches


def encode_in_batches(
    encoder: Encoder, videos: StoredVideos, wanted: Sequence[int], keep: Callable[[int, Tensor], None], *, workers: int
) -> Iterator[list[int]]:
    """Give `keep` the index and vector of the `wanted` videos, and yield each batch's indices once it is done.

    It leaves out videos too long for a batch, and all of them if the encoder has no layer. Each thread reads a batch,
    takes a CUDA stream to copy and encode it, and keeps the vectors. So those steps overlap.
    """
    if not (wanted and type(encoder) in LAYERS and videos.can_pack):
        return
    layer = LAYERS[type(encoder)].from_encoder(encoder).requires_grad_(False)  # type: ignore[arg-type]
    device, max_values = next(layer.parameters()).device, MAX_BATCH_VALUES
    streams = SimpleQueue[torch.cuda.Stream | None]()
    if on_gpu := device.type == "cuda":
        max_values = min(
            torch.cuda.get_device_properties(device).total_memory // (N_STREAMS * BYTES_PER_VALUE), max_values
        )
        torch.cuda.synchronize(device)
    for _ in range(N_STREAMS):
        streams.put(torch.cuda.Stream(device) if on_gpu else None)

    @contextmanager
    def own_stream() -> Iterator[None]:
        stream = streams.get()
        try:
            with torch.cuda.stream(stream) if stream else nullcontext():
                yield
        finally:
            streams.put(stream)

    def encode(indices: list[int]) -> list[int]:
        packed = videos.packed(indices, pinned=on_gpu)
        with own_stream():
            vectors = torch.empty(len(indices), layer.size, pin_memory=on_gpu).copy_(layer(*packed.to(device)))
        for index, vector in zip(indices, vectors, strict=True):
            keep(index, vector)
        return indices

    counts = {index: videos.store.count(videos.videos[index]) for index in wanted}
    pool = ThreadPoolExecutor(N_STREAMS + min(workers, MAX_READERS))
    try:
        yield from pool.map(encode, batches_of(counts, max_values // sum(layer.n_features)))
    finally:
        pool.shutdown(cancel_futures=True)
