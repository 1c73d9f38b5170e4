"""One clock, that of the decoded frames."""

import json
from fractions import Fraction

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from actrec.core import remembered
from actrec.core.errors import ActrecError
from actrec.datasets.table import Table
from actrec.features.idt import IDT
from actrec.video import ffmpeg
from actrec.video.file import VideoFile
from actrec.video.index import probe
from actrec.video.source import keeping_places
from tests.runs import call
from tests.test_timing import write_stamped
from tests.test_video import numbered, numbers
from tests.videos import encode, error, moving_patch, read, write_video

CONTAINERS = {
    "libx264": ["mp4", "mkv", "avi", "ts", "mov", "flv", "h264", "nut"],
    "libx265": ["mp4", "mkv", "ts", "hevc"],
    "mpeg4": ["mp4", "avi", "mkv", "ts", "asf"],
    "mpeg2video": ["ts", "mpg", "mkv", "avi", "m2v"],
    "libvpx": ["webm", "avi"],
    "libvpx-vp9": ["webm", "mp4"],
    "mjpeg": ["avi", "mov"],
    "ffv1": ["mkv", "avi"],
    "wmv2": ["wmv"],
}
FORMS = [(codec, suffix) for codec, suffixes in CONTAINERS.items() for suffix in suffixes]


def plainly_decoded(path):
    with av.open(str(path)) as container:
        container.streams.video[0].cctx.thread_count = 1
        return np.array([frame.to_ndarray(format="rgb24", interpolation="AREA") for frame in container.decode(video=0)])


@pytest.fixture
def decodes(monkeypatch):
    """Gets an item for each frame that is decoded."""
    count, decode = [], ffmpeg.decoded
    monkeypatch.setattr(ffmpeg, "decoded", lambda *given: (count.append(1) or each for each in decode(*given)))
    monkeypatch.setattr(remembered, "SETTLED_SECONDS", 0)
    return count


@pytest.mark.parametrize(("codec", "suffix"), FORMS)
@settings(max_examples=5)
@given(
    b_frames=st.sampled_from([2, 0, 1, 3]),
    key_interval=st.sampled_from([7, 1, 4, 12, 250]),
    open_gop=st.booleans(),
    rate=st.sampled_from([30, 25, Fraction(24000, 1001)]),
    count=st.integers(30, 60),
    starts=st.lists(st.integers(0, 29), min_size=4, max_size=4),
)
def test_a_part_is_the_whole_reads_frames_and_the_whole_is_a_plain_decode(
    tmp_path_factory, codec, suffix, b_frames, key_interval, open_gop, rate, count, starts
):
    options = {"g": str(key_interval)}
    if codec in {"libx264", "libx265"}:
        options[f"{codec[3:]}-params"] = f"bframes={b_frames}:b-adapt=0:open-gop={open_gop:d}:log-level=0"
    elif codec.startswith("mpeg"):
        options["bf"] = str(b_frames)
    elif codec.startswith("libvpx"):
        options |= {"auto-alt-ref": "1", "lag-in-frames": str(8 * b_frames), "cpu-used": "8"}
    frames, pixels = (
        moving_patch((0.4, 0), n_frames=count, shape=(64, 64)),
        "yuvj420p" if codec == "mjpeg" else "yuv420p",
    )
    path = encode(tmp_path_factory.mktemp("form") / f"a.{suffix}", frames, codec, rate=rate, pixels=pixels, **options)
    whole, info = read(path), probe(path)
    np.testing.assert_array_equal(whole, plainly_decoded(path))
    assert len(whole) == info.frames == count
    assert (info.seconds, info.start) == pytest.approx((count / rate, 0), abs=1.1 / rate)
    index = (video := VideoFile(path)).index
    index.source.prepare(path)
    for start in (count - 1 - back for back in starts):
        part = [
            index.convert(picture, info.shape) for picture in index.source.part(video.path, range(start, start + 9))
        ]
        np.testing.assert_array_equal(part, whole[start : start + 9])
    np.testing.assert_array_equal(read(path, range(start, count)), whole[start:])


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("a.avi", "keyint=10"),
        ("a.h264", "keyint=10"),
        ("a.mp4", "keyint=infinite"),
        ("a.mp4", "keyint=10:intra-refresh=1"),
    ],
)
def test_a_recordings_segments_cost_one_pass_even_if_it_cannot_be_sought(tmp_path, decodes, name, parameters):
    frames = moving_patch((0.1, 0), n_frames=200, shape=(48, 64))
    whole = read(path := encode(tmp_path / name, frames, **{"x264-params": f"{parameters}:scenecut=0"}))
    decodes.clear()
    with keeping_places():
        parts = [read(path, range(start, start + 4)) for start in range(0, 200, 5)]
    assert len(decodes) < 2 * 200
    np.testing.assert_array_equal(parts, whole.reshape(40, 5, 48, 64, 3)[:, :4])
    np.testing.assert_array_equal(read(path, range(173, 180)), whole[173:180])


def test_a_seek_in_an_avi_with_b_frames_is_proved_and_not_avoided(tmp_path, decodes):
    path = encode(tmp_path / "a.avi", moving_patch((0.3, 0), n_frames=100), g="10", bf="2")
    whole = read(path)
    VideoFile(path).index.source.prepare(path)
    decodes.clear()
    np.testing.assert_array_equal(read(path, range(83, 90)), whole[83:90])
    assert len(decodes) < 25


def test_a_damaged_packet_moves_no_later_frame(tmp_path):
    path = encode(tmp_path / "a.mp4", numbered(28), "mjpeg", pixels="yuvj420p")
    with av.open(str(path)) as container:
        place, size = [(packet.pos, packet.size) for packet in container.demux()][9]
    with path.open("r+b") as file:
        file.seek(place)
        file.write(bytes(size))
    assert numbers(read(path)) == [*range(9), 8, *range(10, 28)]
    assert numbers(read(path, range(9, 12))) == [8, 10, 11]


@pytest.mark.parametrize("codec", ["libx264", "mpeg2video"])
def test_joined_files_play_one_after_the_other(tmp_path, codec):
    part = encode(tmp_path / "part.ts", moving_patch((1, 0), n_frames=30), codec, g="8", bf="2")
    (path := tmp_path / "joined.ts").write_bytes(3 * part.read_bytes())
    whole = read(path, rate=25)
    assert (probe(path).seconds, len(whole)) == (pytest.approx(3.6), 90)
    assert error(whole, np.tile(read(part), (3, 1, 1, 1))) < 1
    np.testing.assert_array_equal(read(path, range(70, 80)), whole[70:80])


def test_a_long_pause_keeps_later_times_and_costs_no_more_than_its_frames(model, tmp_path):
    frames = [*moving_patch((1.5, 0), n_frames=30, seed=1), *moving_patch((0, 1.5), n_frames=30, seed=2)]
    path = write_stamped(tmp_path / "a.mkv", frames, [*range(30), *range(90_000, 90_030)])
    assert len(read(path, rate=25)) < 120
    found = [(each.label, each.start, each.end) for each in model.timeline(path) if each.label]
    assert [label for label, *_ in found] == ["right", "down"]
    assert [time for _, *times in found for time in times] == pytest.approx([0, 1.2, 3600, 3601.2], abs=0.25)
    (tmp_path / "t.csv").write_text("path,label,start,end\na.mkv,down,1:00:00.2,1:00:01")
    assert Table(root=tmp_path / "t.csv").listing().train[0].span == range(35, 55)


def test_times_are_a_players_when_the_picture_starts_after_the_sound(model, tmp_path):
    with av.open(str(path := tmp_path / "late.mkv"), "w") as container:
        sound = container.add_stream("pcm_s16le", rate=8000, layout="mono")
        stream = container.add_stream("mpeg4", rate=25, width=100, height=80, bit_rate=4_000_000)
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000), np.int16), layout="mono")
        silence.sample_rate, silence.pts = 8000, 0
        container.mux(sound.encode(silence))
        for stamp, pixels in enumerate(moving_patch((1.5, 0), n_frames=30), start=50):
            (frame := av.VideoFrame.from_ndarray(pixels, format="rgb24")).pts = stamp
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    assert [each[:3] for each in model.timeline(path)] == [(2, 3.2, ("right",))]
    (tmp_path / "t.csv").write_text("path,label,start,end\nlate.mkv,a,2.2,3")
    assert Table(root=tmp_path / "t.csv").listing().train[0].span == range(5, 25)
    (tmp_path / "t.csv").write_text("path,label,start,end\nlate.mkv,a,0,1")
    with pytest.raises(ActrecError, match="begins only at 2 s"):
        Table(root=tmp_path / "t.csv").listing()


def test_a_thumbnail_track_is_passed_over_even_if_it_is_the_default(tmp_path):
    with av.open(str(path := tmp_path / "a.mkv"), "w") as container:
        streams = [container.add_stream("mpeg4", rate=25, width=64, height=48) for _ in range(2)]
        streams[0].disposition = av.stream.Disposition.default
        for stream, count in zip(streams, (1, 20), strict=True):
            for pixels in numbered(count):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
            container.mux(stream.encode())
    assert numbers(read(path)) == list(range(20))


def test_a_files_true_rate_can_be_stated(model, tmp_path, capsys):
    path = write_video(tmp_path / "a.avi", moving_patch((0.75, 0), n_frames=60), rate=10)
    assert model.timeline(path, rate=50)[-1].end == pytest.approx(1.2, abs=0.05)
    model.save(tmp_path / "model")
    call("predict", str(tmp_path / "model"), str(path), "--rate", "50", "--json")
    assert json.loads(capsys.readouterr().out)["scores"] == model.predict(path, rate=50).scores
    assert VideoFile(path, rate=50).digest != VideoFile(path).digest == VideoFile(path, rate=10.01).digest


def test_descriptors_come_from_a_path_too(tmp_path):
    path = write_video(tmp_path / "clip.avi", moving_patch((2, 0)))
    np.testing.assert_array_equal(IDT().descriptors(str(path)).values, IDT().descriptors(read(path)).values)
