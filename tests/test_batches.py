"""Cached videos as batches of bytes, which is how they reach a GPU. Without one, the same code runs on the CPU."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from actrec.cache.batches import StoredVideos
from actrec.cache.descriptors import DescriptorStore
from actrec.cache.store import Cache
from actrec.encoders.fisher import FisherEncoder
from actrec.encoders.rvlad import HFV
from actrec.features.dafs import DAFS, Flipped
from actrec.features.idt import IDT
from actrec.lightning import DescriptorDataModule
from actrec.training import batched_encoding, vectors
from actrec.video.file import VideoFile
from actrec.video.reader import VideoReader
from tests.videos import moving_patch, write_video

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
PLAIN, STACKED = (DAFS(extractor=IDT(), strides=(1, 2), mirror=mirror) for mirror in (False, True))


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    """The second is still."""
    folder, moves = tmp_path_factory.mktemp("videos"), {(1.5, 0): 40, (0, 0): 20, (0, 1): 34, (-1, 1): 22}
    return [VideoFile(write_video(folder / f"{n}.avi", moving_patch(move, n_frames=n))) for move, n in moves.items()]


def filled(folder, videos, features=STACKED, precision="uint4"):
    store = DescriptorStore(Cache(folder), features, VideoReader(), precision)
    for video in videos:
        store.complete(video)
    return store


def in_order(values, positions):
    rows = np.hstack([positions, values])
    return rows[np.lexsort(rows.round(3).T[::-1])]


@pytest.mark.parametrize("precision", ["uint4", "uint8", "float32"])
def test_a_batch_unpacks_to_the_rows_that_are_streamed(videos, tmp_path, precision):
    store = filled(tmp_path, videos, precision=precision)
    for features in (PLAIN, STACKED, Flipped(PLAIN)):
        stored = StoredVideos(replace(store, features=features), videos)
        for own, values, mask, positions in zip(stored, *stored.packed(range(4)).to(DEVICE), strict=True):
            np.testing.assert_allclose(in_order(values[mask].cpu(), positions[mask].cpu()), in_order(*own), atol=1e-6)
    assert [each.shape[:2] for each in stored.packed([1])] == [(1, 0)] * 3


def test_a_damaged_entry_is_made_again(videos, tmp_path):
    stored = StoredVideos(store := filled(tmp_path, videos), videos)
    expected, entry = list(stored.packed([2, 0])), store.path(videos[0], STACKED.versions[1])
    entry.write_bytes(entry.read_bytes()[:100] + b"damage" + entry.read_bytes()[106:])
    torch.testing.assert_close(list(stored.packed([2, 0])), expected, atol=0, rtol=0)


@pytest.mark.parametrize("workers", [0, 1])
def test_the_data_module_draws_each_videos_own_rows(videos, tmp_path, workers):
    stored = StoredVideos(filled(tmp_path, videos), videos)
    [batch] = DescriptorDataModule(stored, range(4), max_rows=20, num_workers=workers).train_dataloader()
    for values, mask, _, number in zip(*batch, strict=True):
        own = torch.tensor(stored[number].values)
        assert len(values[mask].unique(dim=0)) == min(len(own), 20)
        assert all((own - row).abs().amax(1).min() < 1e-6 for row in values[mask])


@pytest.mark.parametrize("encoder", [FisherEncoder(n_components=8), HFV(codebook="global", n_words=8, llc_weight=1)])
def test_batches_give_the_streamed_vectors_and_leave_long_videos_to_the_stream(videos, tmp_path, monkeypatch, encoder):
    store, batches, packed = filled(tmp_path, videos), [], StoredVideos.packed
    # Not on these videos: their gradients at a mixture's optimum would be only rounding, which the roots magnify.
    encoder.fit(IDT().descriptors(moving_patch((1, 1), seed=1, n_frames=40)), IDT().channels)
    expected = torch.stack([encoder(store.chunks(video)) for video in videos])
    monkeypatch.setattr(vectors, "BATCHING_DEVICES", (DEVICE,))
    monkeypatch.setattr(batched_encoding, "MAX_BATCH_VALUES", 426 * (max(map(store.count, videos)) - 1))
    monkeypatch.setattr(StoredVideos, "packed", lambda *a, **k: (batches.append(a[1]), packed(*a, **k))[1])
    found = vectors.encode(encoder.to(DEVICE), store, videos, workers=2)
    assert (found * expected).sum(1).tolist() == pytest.approx([1, 0, 1, 1], abs=1e-3)
    assert torch.equal(vectors.encode(encoder, store, videos, workers=2), found)
    assert batches == [[2, 3, 1]]
