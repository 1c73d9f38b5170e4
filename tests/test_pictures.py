"""Pictures as a player shows them."""

import cv2
import numpy as np
import pytest
from PIL import Image

from actrec.core.errors import VideoError
from actrec.video.activity import moving_stretches
from actrec.video.index import probe
from tests.videos import encode, error, moving_patch, read, texture, write_video


@pytest.mark.parametrize("matrix", [8, 10, 14], ids=["YCgCo", "BT.2020 constant luminance", "ICtCp"])
def test_any_colour_matrix_is_read(tmp_path, matrix):
    frames = moving_patch((1, 0), n_frames=3)
    assert error(read(encode(tmp_path / "a.mp4", frames, tags={"colorspace": matrix}, crf="10")), frames) < 3


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_a_sensors_bits_fill_the_range(tmp_path, bits):
    frames = np.array(moving_patch((1, 0), n_frames=5))
    deep = (frames[..., 0] / 255 * (2**bits - 1)).round().astype(np.uint16)
    first, *rest = map(Image.fromarray, deep)
    first.save(tmp_path / "a.tif", save_all=True, append_images=rest)
    for path in (encode(tmp_path / "a.avi", deep, "ffv1", pixels="gray16le"), tmp_path / "a.tif"):
        assert error(read(path), frames) < 1


@pytest.mark.parametrize("white", [100, 203])
def test_pq_hdr_keeps_its_contrast(tmp_path, white):
    frames = np.array(moving_patch((1, 0), n_frames=3)).astype(int).clip(40, 200) * 255 // 200
    light = ((frames / 255) ** 2.4 * white / 10_000) ** 0.1593017578125  # SMPTE ST 2084
    coded = 65535 * ((0.8359375 + 18.8515625 * light) / (1 + 18.6875 * light)) ** 78.84375
    tags = {"color_trc": 16, "color_primaries": 9}
    found = read(encode(tmp_path / "a.mkv", coded.astype(np.uint16), "ffv1", pixels="yuv444p10le", tags=tags))
    assert error(found, frames) < 4 < 15 < error(coded // 257, frames)


def test_interlaced_video_is_shrunk_without_its_combing(tmp_path):
    large = [cv2.resize(frame, (400, 320)) for frame in moving_patch((2, 0), n_frames=8)]
    woven = np.array(large[::2])
    woven[:, 1::2] = np.array(large[1::2])[:, 1::2]
    path = encode(tmp_path / "a.mp4", woven, crf="8", flags="+ildct+ilme", **{"x264-params": "tff=1"})
    expected = [cv2.resize(frame, (100, 80), interpolation=cv2.INTER_AREA) for frame in large[::2]]
    assert error(read(path, short_side=80)[:, 26:54, 36:64], np.array(expected)[:, 26:54, 36:64]) < 4


@pytest.mark.parametrize("bars", [((120, 120), (270, 270)), ((0, 0), (100, 100))], ids=["all round", "portrait"])
def test_bars_are_cut_off(model, tmp_path, bars):
    frames = np.array(moving_patch((0, 2), seed=70, shape=(80, 100) if bars[0][0] else (144, 80)))
    path = write_video(tmp_path / "a.avi", np.pad(frames, ((0, 0), *bars, (0, 0))))
    assert error(read(path, short_side=80), frames) < 5
    assert model.predict(path).label == "down"


def test_an_actor_on_a_black_ground_is_not_cut_out(tmp_path):
    frames = np.zeros((30, 80, 100, 3), np.uint8)
    for time, frame in enumerate(frames):
        frame[30:55, 10 + 2 * time : 35 + 2 * time] = texture(np.random.default_rng(0), 25, 25)[..., None]
    assert probe(write_video(tmp_path / "a.avi", frames)).picture is None


def test_an_actor_too_small_in_the_frame_is_named_as_the_cause(model, tmp_path):
    scene = cv2.resize(np.dstack([texture(np.random.default_rng(1), 40, 60)] * 3), (960, 640))
    frames = np.array([scene] * 20)
    frames[:, 200:280, 300:400] = moving_patch((2, 0))
    found = model.predict(path := write_video(tmp_path / "a.avi", frames))
    assert (found.label, found.note[:23]) == (None, "what moves is too small")
    with pytest.raises(VideoError, match="too small"):
        model.timeline(path)
    assert model.predict([scene] * 20).note == "no motion seen"


@pytest.mark.parametrize("lit", [slice(None), slice(40, None)], ids=["all", "a part"])
def test_a_flickering_lamp_is_no_motion(lit):
    moving = moving_patch((2, 0), n_frames=25)
    frames = np.array([*[moving[0]] * 25, *moving, *[moving[-1]] * 25], float)
    frames[:, :, lit] *= 1 + 0.04 * np.sin(np.arange(75) * 2.1)[:, None, None, None]
    [stretch], _ = moving_stretches(frames.clip(0, 255).astype(np.uint8), 25)
    assert (stretch.start, stretch.stop) == pytest.approx((25, 50), abs=2)
