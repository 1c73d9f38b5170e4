"""Damaged files, and real clips that were saved in awkward ways."""

import shutil
from itertools import pairwise

import numpy as np
import pytest

import actrec
from actrec.classifiers.svm import LinearSVM
from actrec.encoders.fisher import FisherEncoder
from actrec.features.idt import IDT
from actrec.video.index import probe
from tests.videos import encode, moving_patch, read


def test_no_damage_to_one_file_ends_a_batch(model, tmp_path):
    rng, frames = np.random.default_rng(0), moving_patch((2, 0))
    (folder := tmp_path / "batch").mkdir()
    for suffix in ("mp4", "avi", "mkv", "ts", "h264"):
        whole = np.fromfile(encode(tmp_path / f"a.{suffix}", frames, g="6"), np.uint8)
        for number in range(6):
            damaged = whole[: rng.integers(len(whole) // 2, 2 * len(whole))].copy()
            damaged[rng.integers(len(damaged), size=4**number)] = rng.integers(256, size=4**number)
            damaged.tofile(folder / f"{number}.{suffix}")
    (folder / "a.tif").write_bytes(b"II*\0" + bytes(9))
    (folder / "b.mp4").symlink_to("nowhere")
    shutil.copy(tmp_path / "a.mp4", folder / "z.mp4")
    found = [answer for _, answer in model.predict_all(folder)]
    assert (len(found), found[-1].label) == (33, "right")


@pytest.fixture(scope="module")
def weizmann_model(real_data, tmp_path_factory):
    paths = [
        path for name in ("bend", "jack", "walk", "wave2") for path in sorted(real_data.glob(f"weizmann/{name}/*"))
    ]
    stages = {"features": IDT(), "encoder": FisherEncoder(n_components=16, n_samples=20_000), "classifier": LinearSVM()}
    return actrec.fit(paths, [path.parent.name for path in paths], cache_dir=tmp_path_factory.mktemp("cache"), **stages)


@pytest.mark.parametrize(
    "name",
    [
        "clean.mp4",
        "colour_tag.mp4",
        "flicker.mp4",
        "h264.avi",
        "hidden_frames.webm",
        "joined.ts",
        "late_start.mp4",
        "raw_30fps.h264",
        "thumbnail_first.mkv",
        "xvid_b_frames.avi",
    ],
)
def test_a_real_video_saved_in_awkward_ways_gives_one_timeline(weizmann_model, real_data, name):
    path, delay = real_data / "faults" / name, 1.5 * (name == "late_start.mp4")
    found = weizmann_model.timeline(path)
    assert [each.label for each in found] == [None, "jack", None, "wave2", None]
    assert [found[0].start - delay, *(each.end - delay for each in found)] == pytest.approx(
        [0, 2, 5.6, 7.6, 10.8, 12.8], abs=0.125
    )
    whole = read(path)
    for start, stop in pairwise(range(0, len(whole), 23)):
        np.testing.assert_array_equal(read(path, range(start, stop)), whole[start:stop])


@pytest.mark.parametrize("name", ["jack_fields.mts", "jack_12_bits_in_16.avi"])
def test_a_real_clip_in_fields_or_in_deep_grey_keeps_its_length_and_label(weizmann_model, real_data, name):
    info = probe(path := real_data / "faults" / name)
    assert (info.frames, info.seconds, weizmann_model.predict(path).label) == (40, pytest.approx(1.6), "jack")
