import wave

import av
import numpy as np
import pytest

from actrec.core.errors import VideoError
from actrec.video.index import probe
from actrec.video.info import VideoInfo
from actrec.video.reader import VideoReader
from tests.videos import moving_patch, write_seq, write_video


@pytest.fixture(params=["pyav", "decord"])
def decoder(request):
    if request.param == "decord":
        pytest.importorskip("decord")
    return request.param


def numbered(count, shape=(48, 64)):
    return [np.full((*shape, 3), 20 + 8 * index, np.uint8) for index in range(count)]


def numbers(frames):
    return [round((frame.mean() - 19) / 8) for frame in frames]


@pytest.mark.parametrize("suffix", ["avi", "mp4", "MOV", "mkv"])
def test_frames_come_in_order_at_any_stride(tmp_path, decoder, suffix):
    path = write_video(tmp_path / f"-a: [b] & é.{suffix}", numbered(20))
    assert probe(path) == VideoInfo((48, 64), 1, 25, 20)
    assert numbers(VideoReader(decoder=decoder).frames(path)) == list(range(20))
    assert numbers(VideoReader(decoder=decoder).frames(path, stride=3)) == list(range(0, 20, 3))


def test_colours_are_rgb(tmp_path, decoder):
    path = write_video(tmp_path / "a.avi", [np.full((32, 32, 3), (200, 100, 20), np.uint8)])
    assert next(VideoReader(decoder=decoder).frames(path))[5, 5] == pytest.approx([200, 100, 20], abs=5)


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_rotation_tag_is_applied(tmp_path, decoder, turns):
    upright = moving_patch((1, 0), n_frames=3)
    stored = [np.rot90(frame, -turns).copy() for frame in upright]
    path = write_video(tmp_path / "phone.mp4", stored, rotation=90 * turns)  # counter-clockwise
    assert np.abs(np.array(list(VideoReader(decoder=decoder).frames(path)), int) - upright).mean() < 5


@pytest.mark.parametrize(("rate", "expected"), [(50, [0, 2, 4]), (26, [0, 1, 2, 3, 4, 5]), (10, [0, 0, 1, 1, 2, 2, 2])])
def test_the_working_size_and_rate(tmp_path, decoder, rate, expected):
    path = write_video(tmp_path / "a.avi", numbered(6, (128, 96)), rate=rate)
    frames = list(VideoReader(decoder=decoder, short_side=48, rate=25).frames(path))
    assert frames[0].shape == (64, 48, 3)
    assert numbers(frames)[:7] == expected


def test_the_working_format_is_the_median_within_limits():
    small, large = VideoInfo((120, 160), 1, 25, 9), VideoInfo((3840, 2160), 1, 60, 9)
    assert VideoReader().fitted_to([small, small, large]) == VideoReader(short_side=120, rate=25)
    assert VideoReader().fitted_to([small, large, large]) == VideoReader(short_side=240, rate=30)


def test_nearly_equal_rates_give_one_working_format():
    for rates, usual in (([25] * 5 + [30] * 4, 30), ([25] * 4 + [30] * 5, 30), ([10, 15, 20, 25, 30], 20)):
        assert VideoReader().fitted_to([VideoInfo((240, 320), 1, rate, 9) for rate in rates]).rate == usual
    assert len({VideoReader().fitted_to([VideoInfo((240, 320), 1, rate, 9)]) for rate in (29.86, 29.97, 30)}) == 1


def test_a_bounded_reader_changes_only_what_lies_outside_its_videos():
    own = [VideoInfo((240, 320), 1.1, 25, 100), VideoInfo((226, 400), 1, 29.97, 100)]
    reader, phone = VideoReader().bounded_by(own), VideoInfo((3840, 2160), 1, 60, 100)
    assert [(reader.shape(video), reader.length(video)) for video in own] == [(video.shape, 100) for video in own]
    assert (reader.shape(phone), reader.length(phone)) == ((427, 240), 50)
    small = VideoInfo((113, 200), 1, 12.5, 100)
    assert (reader.shape(small), reader.length(small)) == ((226, 400), 200)


def test_timestamps_overrule_a_false_rate(tmp_path):
    with av.open(str(tmp_path / "browser.mkv"), "w") as container:
        stream = container.add_stream("mpeg4", rate=1000, width=64, height=48)
        for index, pixels in enumerate(numbered(20)):
            frame = av.VideoFrame.from_ndarray(pixels, format="rgb24")
            frame.pts = 40 * index
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    assert len(list(VideoReader(rate=25).frames(tmp_path / "browser.mkv"))) == 20


def test_a_file_cut_short_gives_the_frames_it_has(tmp_path, decoder):
    path = write_video(tmp_path / "a.avi", moving_patch((1, 1), n_frames=40))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    assert 10 < len(list(VideoReader(decoder=decoder).frames(path))) < 40


def test_unreadable_files_are_named_with_their_cause(tmp_path):
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "text.mp4").write_text("shopping list\n" * 50)
    with wave.open(str(tmp_path / "audio.avi"), "wb") as audio:
        audio.setparams((1, 2, 8000, 0, "NONE", ""))
        audio.writeframes(bytes(16000))
    causes = {"empty.mp4": "empty", "text.mp4": "not a video", "audio.avi": "no video stream", "gone.mp4": "No such"}
    for name, cause in causes.items():
        with pytest.raises(VideoError, match=cause):
            probe(tmp_path / name)


def test_real_files_give_the_frames_that_ffmpeg_decodes(real_data, decoder):
    for path in sorted((real_data / "samples").iterdir()):
        if decoder == "decord" and path.name in {"highFive_0016.avi", "v_biking_01_01.mpg"}:
            with pytest.raises(VideoError, match="use decoder=pyav"):
                list(VideoReader(decoder=decoder).frames(path))
            continue
        with av.open(str(path)) as container:
            expected = [frame.to_ndarray(format="rgb24")[::4, ::4] for frame in container.decode(video=0)]
        found = [frame[::4, ::4] for frame in VideoReader(decoder=decoder).frames(path)]
        assert len(found) == len(expected), path.name
        assert np.abs(np.array(found, int) - expected).mean() < 1.5, path.name


@pytest.mark.parametrize("stamp", [8, 16])
def test_seq_files_give_their_frames_in_colour_even_if_cut_short(tmp_path, stamp):
    frames = [np.full((48, 64, 3), (200, 20 * index, 30), np.uint8) for index in range(9)]
    path = write_seq(tmp_path / "clip.SEQ", frames, stamp=stamp)
    assert probe(path) == VideoInfo((48, 64), 1, 30, 9)
    np.testing.assert_allclose(list(VideoReader().frames(path)), np.array(frames, int), atol=3)
    path.write_bytes(path.read_bytes()[:-100])
    assert [frame.shape for frame in VideoReader(short_side=24).frames(path)] == [(24, 32, 3)] * 8


def test_a_damaged_image_in_a_seq_file_costs_one_frame(tmp_path):
    path = write_seq(tmp_path / "clip.seq", numbered(3))
    content = bytearray(path.read_bytes())
    start = content.rindex(b"\xff\xd8\xff")
    content[start + 3 : start + 600] = bytes(597)
    path.write_bytes(content)
    assert [frame.mean() for frame in VideoReader().frames(path)] == pytest.approx([20, 28, 28], abs=1)


def test_seq_files_that_cannot_be_read_say_why(tmp_path):
    path = write_seq(tmp_path / "clip.seq", [np.zeros((8, 8, 3), np.uint8)], form=103)
    for content, cause in {path.read_bytes(): "format 103", b"": "empty", b"text" * 999: "not a Norpix"}.items():
        path.write_bytes(content)
        with pytest.raises(VideoError, match=cause):
            probe(path)
