"""Windows, and their batched way into the cache."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from actrec.cache.descriptors import DescriptorStore
from actrec.cache.store import Cache
from actrec.extraction.batched import extract_batched
from actrec.features.deep.windows import Recipe, cut, sliding
from actrec.video.file import VideoFile
from actrec.video.reader import VideoReader
from tests.stand_ins import Toy
from tests.videos import moving_patch, write_video


def numbers(n_frames, recipe, step):
    return [window.pixels.tolist() for window in sliding(map(np.array, range(n_frames)), recipe, step)]


def test_windows_slide_and_short_videos_loop_or_spread():
    recipe = Recipe(size=1, steps=3, stride=4, run=2)
    assert numbers(17, recipe, 4) == [[0, 1, 4, 5, 8, 9], [4, 5, 8, 9, 12, 13], [7, 8, 11, 12, 15, 16]]
    assert numbers(7, recipe, 4) == [[0, 1, 4, 5, 1, 2]]
    assert numbers(6, recipe._replace(run=1, when_short="spread"), 4) == [[1, 3, 5]]
    assert numbers(1, recipe, 4) == [[0] * 6]


@given(st.integers(1, 99), st.integers(1, 9), st.integers(1, 5), st.integers(1, 20))
def test_windows_reach_from_the_start_to_within_half_a_step_of_the_end(n_frames, steps, stride, step):
    recipe = Recipe(size=1, steps=steps, stride=stride)
    windows = numbers(n_frames, recipe, step)
    assert windows[0][0] == 0
    assert len({tuple(window) for window in windows}) == len(windows)
    assert n_frames < recipe.span or 2 * (n_frames - 1 - windows[-1][-1]) < step


def test_a_frame_is_cropped_or_squeezed():
    frame = np.dstack([np.tile(np.arange(0, 240, 2, dtype=np.uint8), (40, 1))] * 3)  # (40, 120, 3)
    assert cut(frame, 4, 1, squeeze=False)[0, :, 0].tolist() == [89, 109, 129, 149]
    assert cut(frame, 4, 1, squeeze=True)[0, :, 0].tolist() == [29, 89, 149, 209]
    assert cut(frame, 2, 0.5, squeeze=False, at=(0, 1))[0, :, 0].tolist() == [209, 229]


@pytest.fixture
def store(tmp_path):
    return DescriptorStore(Cache(tmp_path / "cache"), Toy(step=5), VideoReader())


def rows(store, video):
    return np.concatenate([chunk.values for chunk in store.chunks(video)])


@pytest.mark.parametrize("workers", [1, 3])
def test_batches_mix_videos_and_each_gets_its_own_rows(store, tmp_path, monkeypatch, workers):
    lengths = [1, 30, 3, 7, 12, 2]
    paths = [write_video(tmp_path / f"{n}.avi", moving_patch((1, 0), seed=n, n_frames=n)) for n in lengths]
    (tmp_path / "bad.avi").write_text("no video")
    videos, bad = [VideoFile(path) for path in paths], VideoFile(tmp_path / "bad.avi")
    alone = [np.concatenate([c.values for c in store.features.describe(v, store.reader.frames(v))]) for v in videos]
    sizes, describe_batch = [], Toy.describe_batch
    monkeypatch.setattr(
        Toy, "describe_batch", lambda self, batch: sizes.append(len(batch)) or describe_batch(self, batch)
    )
    causes = extract_batched(store, [*videos[:2], bad, *videos[2:]], workers=workers)
    assert list(causes) == [bad.digest]
    assert store.missing(bad)
    assert sorted(sizes) == [2] * (sum(map(len, alone)) // 2)
    for video, expected in zip(videos, alone, strict=True):
        np.testing.assert_allclose(rows(store, video), expected, atol=5e-3)
        extract_batched(other := replace(store, cache=Cache(tmp_path / "other")), [video], workers=2)
        np.testing.assert_array_equal(rows(other, video), rows(store, video))


def test_an_interrupted_extraction_keeps_whole_videos_and_nothing_else(store, tmp_path):
    videos = [VideoFile(write_video(tmp_path / f"{n}.avi", moving_patch((1, 0), n_frames=n))) for n in (10, 150)]
    left = iter(range(120))

    def on_frame():
        if next(left, None) is None:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        extract_batched(store, videos, workers=1, on_frame=on_frame)
    assert [bool(store.missing(video)) for video in videos] == [False, True]
    assert not list(store.cache.root.rglob("*.partial"))


def test_memory_does_not_grow_with_a_videos_length(store, tmp_path):
    peaks = []
    for repeats in (1, 10, 100):
        video = VideoFile(write_video(tmp_path / f"{repeats}.avi", moving_patch((1, 0)) * repeats))
        tracemalloc.start()
        extract_batched(store, [video], workers=2)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.3 * peaks[1]


def test_the_key_follows_the_weights_and_not_their_name(store):
    toy = store.features
    changed = toy.loaded({**toy.state, "0.bias": toy.state["0.bias"] + 1e-6})
    others = (changed, replace(toy, step=6), replace(toy, squeeze=True))
    assert len({store.key, *(replace(store, features=other).key for other in others)}) == 4
    assert len({replace(store, features=replace(toy, dtype=dtype)).key for dtype in ("float32", "bfloat16")}) == 2
    assert replace(store, features=replace(toy, weights="moved")).key == store.key
