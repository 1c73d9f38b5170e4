"""Rates, timestamps, seeking and limits."""

from fractions import Fraction

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from actrec.core import remembered
from actrec.core.errors import VideoError
from actrec.video import ffmpeg, info
from actrec.video.file import VideoFile
from actrec.video.index import probe
from actrec.video.reader import VideoReader
from actrec.video.retime import retimed
from tests.test_video import numbered, numbers
from tests.videos import moving_patch, shifted, texture, write_video


def write_stamped(path, frames, stamps, codec="mpeg4", **options):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=25, width=frames[0].shape[1], height=len(frames[0]), options=options)
        stream.cctx.bit_rate = 4_000_000
        for pixels, stamp in zip(frames, stamps, strict=True):
            frame = av.VideoFrame.from_ndarray(pixels, format="rgb24")
            frame.pts, frame.time_base = stamp, Fraction(1, 25)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def test_missing_frames_are_made_along_the_motion(tmp_path):
    scene = texture(np.random.default_rng(0), 96, 128)
    truth = np.array([np.dstack([shifted(scene, 2 * time, 0)] * 3) for time in range(9)], int)
    path = write_video(tmp_path / "slow.avi", truth[::2].astype(np.uint8), rate=Fraction(25, 2))
    made = np.array(list(VideoReader(rate=25).frames(path)))
    errors = np.abs(made - truth)[:, 16:-16, 32:-16].mean((1, 2, 3))
    assert errors.max() < 4 < np.abs(truth[1] - (truth[0] + truth[2]) / 2).mean()


def test_a_variable_rate_is_followed_by_its_timestamps(tmp_path):
    stamps = [*range(12), *range(12, 28, 2)]
    path = write_stamped(tmp_path / "a.mkv", [numbered(28)[stamp] for stamp in stamps], stamps)
    assert numbers(VideoReader(rate=25).frames(path)) == list(range(27))
    assert numbers(VideoReader().frames(path)) == stamps
    assert (probe(path).frame_at(20 / 25), probe(path).second_of(16)) == (16, pytest.approx(20 / 25))


@given(st.floats(2, 240), st.floats(10, 30), st.integers(1, 200))
def test_retiming_keeps_the_length_and_the_order(own, wanted, count):
    pictures = (lambda index=index: np.full((2, 2, 3), index, np.uint8) for index in range(count))
    seen = [
        int(convert()[0, 0, 0])
        for convert in retimed(((n / own, each) for n, each in enumerate(pictures)), own, 1 / wanted)
    ]
    assert abs(len(seen) - (count - 0.5) / own * wanted) <= 1
    assert np.abs(seen - np.arange(len(seen)) / wanted * own).max() <= 1


@pytest.mark.parametrize(("suffix", "codec"), [("mp4", "mpeg4"), ("mkv", "mpeg4"), ("ts", "mpeg2video")])
def test_a_late_segment_is_reached_without_decoding_all_before_it(tmp_path, monkeypatch, suffix, codec):
    frames = moving_patch((0.3, 0), n_frames=100)
    path = write_stamped(tmp_path / f"a.{suffix}", frames, range(100), codec, g="10", bf="2")
    whole, decoded, decode = list(VideoReader().frames(path)), [], ffmpeg.decoded
    monkeypatch.setattr(ffmpeg, "decoded", lambda *given: (decoded.append(1) or each for each in decode(*given)))
    np.testing.assert_array_equal(list(VideoReader().frames(VideoFile(path, span=range(83, 90)))), whole[83:90])
    assert len(decoded) < 25


def test_a_settled_file_is_read_once_until_it_changes(tmp_path, monkeypatch):
    reads = []
    read, path = remembered.remembered(lambda path: reads.append(path) or path.read_text()), tmp_path / "a"
    path.write_text("one")
    assert (read(path), read(path), len(reads)) == ("one", "one", 2)
    monkeypatch.setattr(remembered, "SETTLED_SECONDS", 0)
    assert (read(path), read(path), len(reads)) == ("one", "one", 3)
    path.write_text("other")
    assert read(path) == "other"


def test_a_mirroring_tag_is_applied(tmp_path):
    [picture] = moving_patch((0, 0), n_frames=1)
    with av.open(str(tmp_path / "selfie.mp4"), "w") as container:
        stream = container.add_stream("mpeg4", rate=25, width=100, height=80, bit_rate=4_000_000)
        stream.set_display_rotation(0, hflip=True)
        container.mux([*stream.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")), *stream.encode()])
    assert np.abs(next(VideoReader().frames(tmp_path / "selfie.mp4")) - picture[:, ::-1].astype(int)).mean() < 5


def test_frames_past_the_limits_are_refused(tmp_path, monkeypatch):
    with pytest.raises(VideoError, match=r"672x32.*20 to 1"):
        probe(write_video(tmp_path / "strip.avi", numbered(1, (32, 672))))
    path = write_video(tmp_path / "large.avi", numbered(1))
    monkeypatch.setattr(info, "MAX_PIXELS", 3000)
    with pytest.raises(VideoError, match=r"64x48.*megapixels"):
        probe(path)
