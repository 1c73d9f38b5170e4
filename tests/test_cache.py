import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from actrec.cache import descriptors as descriptors_module
from actrec.cache.descriptors import DescriptorStore
from actrec.cache.row_format import RowFormat
from actrec.cache.store import Cache
from actrec.core.descriptors import Descriptors, columns
from actrec.core.errors import ActrecError
from actrec.extraction.filling import extract_missing, missing_bytes
from actrec.extraction.workers import Workers
from actrec.features.base import Version
from actrec.features.dafs import DAFS
from actrec.features.idt import IDT
from actrec.video.file import VideoFile
from actrec.video.index import probe
from actrec.video.reader import VideoReader
from tests.test_idt import joined
from tests.videos import moving_patch, texture, write_video


@pytest.fixture
def store(tmp_path):
    return DescriptorStore(Cache(tmp_path / "cache"), IDT(), VideoReader())


@pytest.fixture
def video(tmp_path):
    return VideoFile(write_video(tmp_path / "cat" / "000.avi", moving_patch((1.5, 0), n_frames=40)))


def fill(store, *videos, workers=1):
    return extract_missing(store, {video: probe(video.path) for video in videos}, workers=Workers(workers, True))


def entries(store):
    return [path for path in store.cache.root.rglob("*") if path.is_file()]


@given(st.integers(0, 99), st.sampled_from([("uint8", 438), ("uint4", 230)]))
def test_a_compact_row_is_small_and_within_half_a_step(seed, kind):
    (precision, size), rng, spans = kind, np.random.default_rng(seed), columns(IDT().channels).values()
    form, values = RowFormat(IDT().channels, precision), rng.uniform([-1] * 30 + [0] * 396, 1, (20, 426))
    values = (values * rng.random((20, 1))).astype(np.float32)
    values[0], values[1], values[2, :30] = 0, 1, -1
    found = form.unpack(form.pack(Descriptors(values, np.ones((20, 3), np.float32))), frames=4)
    steps = np.repeat([1 / 127, 1 / 254], [30, 396])
    if precision == "uint4":
        peaks = np.hstack(
            [abs(values[:, span]).max(1, keepdims=True).repeat(span.stop - span.start, 1) for span in spans]
        )
        steps = (peaks + 1 / 255) / np.repeat([7, 15], [30, 396])
    assert form.dtype.itemsize == size
    assert (np.abs(found.values - values) <= steps / 2 + 1e-6).all()
    np.testing.assert_array_equal(found.values[:2], values[:2])
    np.testing.assert_array_equal(found.positions[0], [1, 1, 0.25])


def test_dafs_stacks_each_stride_plain_and_mirrored(store, video):
    store = replace(store, features=DAFS(extractor=IDT(), mirror=True), precision="float32")
    fill(store, video)
    frames, expected = list(VideoReader().frames(video.path)), []
    for stride in (1, 2):  # 3 and 4 leave under 16 frames
        values, positions = joined(IDT().extract(frames[::stride]))
        plain = Descriptors(values, positions / (1, 1, 40 / stride))
        expected += [plain, IDT().mirror(plain)]
    for found, wanted in zip(joined(store.chunks(video)), joined(expected), strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-6)
    assert len(entries(store)) == 4
    assert replace(store, features=IDT()).missing(video) == []


def test_a_budget_is_spread_over_a_video_or_over_each_window_of_it(store, tmp_path):
    bands = np.split(texture(np.random.default_rng(0), 120, 200), 4)  # no camera could explain their motion
    frames = [np.vstack([np.roll(band, n * (-1) ** row, 1) for row, band in enumerate(bands)]) for n in range(75)]
    video = VideoFile(write_video(tmp_path / "busy.avi", [np.dstack([frame] * 3) for frame in frames]))
    counts = []
    for budget, window in ((None, None), (1200, None), (1200, 45)):
        (own := replace(store, features=IDT(budget=budget), window=window)).complete(video)
        counts.append(own.count(video))
        assert not budget or counts[-1] <= missing_bytes(replace(own, precision="float32"), {video: video.whole}) / 1716
    assert counts[0] > counts[2] > 1200 >= counts[1] > 600


def test_a_sample_is_distinct_rows_from_all_videos(store, video, tmp_path, monkeypatch):
    monkeypatch.setattr(descriptors_module, "SAMPLING_SPAN_ROWS", 50)
    videos = [video, VideoFile(write_video(tmp_path / "dog" / "000.avi", moving_patch((0, 1.5), n_frames=40)))]
    fill(store, *videos, workers=2)
    owned = [{row.tobytes() for row in np.hstack(joined(store.chunks(each)))} for each in videos]
    drawn = {row.tobytes() for row in np.hstack(store.sample(videos, 100, seed=0).descriptors)}
    assert len(drawn) == sum(len(drawn & rows) for rows in owned) == 100
    assert min(len(drawn & rows) for rows in owned) > 20
    everything, owners = store.sample(videos, 10**6, seed=0)
    assert [{row.tobytes() for row in np.hstack(everything)[owners == index]} for index in (0, 1)] == owned


def test_an_entry_follows_the_content_and_the_settings(store, video, tmp_path, monkeypatch):
    fill(store, video)
    assert store.missing(VideoFile(shutil.copy(video.path, tmp_path / "moved.avi"))) == []
    for change in ({"features": IDT(spacing=6)}, {"reader": VideoReader(rate=10)}, {"precision": "float32"}):
        assert replace(store, **change).missing(video) == [Version()]
    write_video(video.path, moving_patch((0, 1)))
    assert store.missing(VideoFile(video.path)) == [Version()]
    monkeypatch.setattr(IDT, "version", IDT.version + 1)
    assert replace(store).missing(video) == [Version()]


@pytest.mark.parametrize("kept", [0, 10, -438])
def test_an_entry_cut_short_is_made_again(store, video, kept):
    fill(store, video)
    [entry] = entries(store)
    whole = entry.read_bytes()
    entry.write_bytes(whole[:kept])
    fill(store, video)
    assert entry.read_bytes() == whole


def test_a_video_replaced_during_the_run_is_not_cached_under_its_old_content(store, video):
    assert video.digest
    write_video(video.path, moving_patch((0, 1)))
    assert fill(store, video) == {video: "the file changed during the run"}
    assert entries(store) == []


def test_work_that_will_not_fit_is_refused_before_it_starts(store, video, monkeypatch):
    usage = shutil.disk_usage(video.path)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=1000))
    with pytest.raises(ActrecError, match=r"will take about .* cache_dir"):
        fill(store, video)
    assert entries(store) == []
