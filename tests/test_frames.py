"""One clock, that of the decoded frames, and pictures as a player shows them."""

import json
import shutil
from fractions import Fraction
from itertools import pairwise

import av
import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import actrec
from actrec.classifiers.svm import LinearSVM
from actrec.core import remembered
from actrec.core.errors import ActrecError, VideoError
from actrec.datasets.folder import Folder
from actrec.datasets.table import Table
from actrec.encoders.fisher import FisherEncoder
from actrec.features.idt import IDT
from actrec.video import ffmpeg
from actrec.video.activity import moving_stretches
from actrec.video.file import VideoFile
from actrec.video.index import probe
from actrec.video.reader import VideoReader
from actrec.video.source import keeping_places
from tests.runs import call
from tests.test_timing import write_stamped
from tests.test_video import numbered, numbers
from tests.videos import moving_patch, texture, write_video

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


def encode(path, frames, codec="libx264", *, rate=25, pixels="yuv420p", tags=None, **options):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=rate, options=options)
        (stream.height, stream.width), stream.pix_fmt, stream.thread_count = frames[0].shape[:2], pixels, 1
        for name, value in (tags or {}).items():
            setattr(stream.codec_context, name, value)
        for frame in frames:
            form = "rgb24" if frame.dtype == np.uint8 else "rgb48le" if frame.ndim == 3 else "gray16le"
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format=form)))
        container.mux(stream.encode())
    return path


def read(path, span=None, **settings):
    return np.array(list(VideoReader(**settings).frames(VideoFile(path, span=span))))


def plainly_decoded(path):
    with av.open(str(path)) as container:
        container.streams.video[0].thread_count = 1
        return np.array([frame.to_ndarray(format="rgb24", interpolation="AREA") for frame in container.decode(video=0)])


def error(found, expected):
    return np.abs(np.asarray(found, int) - expected).mean()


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


def write_frames(folder, frames, name="img_{}.png"):
    folder.mkdir(parents=True, exist_ok=True)
    for number, frame in enumerate(frames, start=1):
        Image.fromarray(frame).save(folder / name.format(number))
    return folder


def test_a_folder_of_frames_and_a_tiff_stack_are_videos(model, tmp_path, caplog):
    frames = moving_patch((2, 0), seed=80)
    folder = write_frames(tmp_path / "new/clip", frames)
    write_frames(folder, frames[::-1], "flow_x_{}.jpg")
    first, *rest = map(Image.fromarray, frames)
    first.save(tmp_path / "new/stack.tif", save_all=True, append_images=rest, compression="tiff_lzw")
    first.save(tmp_path / "new/photo.tif")
    found = dict(model.predict_all(tmp_path / "new"))
    assert found == dict.fromkeys([folder, tmp_path / "new/stack.tif"], model.predict(frames))
    assert "are taken as 25 frames a second" in caplog.text
    assert "ignored, as no videos or as drawings: 1, such as photo.tif" in caplog.text
    for path in found:
        np.testing.assert_array_equal(read(path, range(9, 12)), frames[9:12])
        assert model.timeline(path, rate=12.5)[-1].end == pytest.approx(1.6, abs=0.05)
    before = VideoFile(folder).digest
    Image.fromarray(frames[0]).save(folder / "img_7.png")
    assert VideoFile(folder).digest != before
    write_frames(folder, frames, "other_{}.png")
    with pytest.raises(VideoError, match="several series"):
        model.predict(folder)


def test_training_takes_folders_of_frames_at_the_rate_given(tiny_set, tmp_path):
    for path in list(tiny_set.glob("*/*/*.avi")):
        write_frames(path.with_suffix(""), read(path), "{:05}.jpg")
        path.unlink()
    stages = {"features": IDT(), "encoder": FisherEncoder(n_components=8), "classifier": LinearSVM()}
    result, model = actrec.train(tiny_set, cache_dir=tmp_path, **stages)
    assert (result.score, model.reader.rate) == (100, 25)
    assert "are taken as 25 frames a second" in str(result)
    result, model = actrec.train(tiny_set, rate=15, cache_dir=tmp_path, **stages)
    assert (result.score, model.reader.rate, "taken as" in str(result)) == (100, 15, False)


def test_class_folders_take_every_kind_of_video_and_count_the_rest(tmp_path):
    names = [
        f"{label}/1.{suffix}"
        for label in "ab"
        for suffix in ["h264", "h265", "mjpeg", "gif", "asf", "dav", "mod", "dv"]
    ]
    for name in (*names, "a/notes.txt", "b/cover.jpg"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    listing = Folder(root=tmp_path).listing()
    assert {clip.path for clip in listing.train} == {tmp_path / name for name in names}
    assert "drawings: 2, such as notes.txt, cover.jpg" in listing.notes[-1]


def test_descriptors_come_from_a_path_too(tmp_path):
    path = write_video(tmp_path / "clip.avi", moving_patch((2, 0)))
    np.testing.assert_array_equal(IDT().descriptors(str(path)).values, IDT().descriptors(read(path)).values)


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
