"""Standing in for the 2013 tool: its options, its text format and its box files."""

import gzip
import io

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from actrec import Recognizer
from actrec.core.errors import ActrecError, VideoError
from actrec.datasets.folder import Folder
from actrec.datasets.ucf101 import UCF101
from actrec.datasets.variations import with_boxes
from actrec.features.idt import IDT
from actrec.features.idt.export import export, format_rows
from actrec.features.idt.rows import IDTRows
from actrec.features.idt.tracks import END_FRAME, MEAN_X, MEAN_Y
from actrec.video.boxes import check_boxes, read_boxes, with_mask
from actrec.video.file import VideoFile
from actrec.video.reader import VideoReader
from tests.runs import call, train
from tests.test_datasets import touch
from tests.test_idt import REFERENCE, both, joined, pair
from tests.videos import moving_patch, shifted, texture, write_video


@pytest.fixture
def video(tmp_path):
    return write_video(tmp_path / "clip.avi", moving_patch((1.5, 0.5), n_frames=30))


@pytest.fixture
def exported(capfdbinary):
    def run(*arguments):
        call("export", *map(str, arguments))
        return np.loadtxt(io.BytesIO(capfdbinary.readouterr().out))

    return run


@given(arrays(np.float32, (3, 4), elements=st.floats(-1e6, 1e6, width=32)))
def test_numbers_are_written_as_printf_writes_them(rows):
    decimals = np.array([0, 6, 7, 7])
    lines = [
        "".join(f"{value:.{places}f}\t" for value, places in zip(row, decimals, strict=True)) for row in rows.tolist()
    ]
    assert format_rows(rows, decimals).tobytes().decode() == "\n".join(lines) + "\n"


def test_exported_text_has_the_tools_columns(real_data, exported):
    theirs = np.load(real_data / "idt_reference/v_PullUps_g07_c04.npz")
    rows = exported(next(real_data.rglob("v_PullUps_g07_c04.avi")))
    assert rows.shape[1] == 436
    share, cosines = pair(rows[:, :10], rows[:, 10:], theirs["header"], theirs["descriptors"].astype(float))
    assert min(share, *cosines) > 0.99
    np.testing.assert_allclose(np.median(rows[:, :10], axis=0), np.median(theirs["header"], axis=0), rtol=0.005)


def test_the_tools_options(video, exported):
    part = exported(video, "-S", 5, "-E", 24)
    headers, values, _ = joined(REFERENCE.trajectories(list(VideoReader().frames(video))[5:25]))
    np.testing.assert_allclose(part[:, 10:], values, atol=1e-6)
    np.testing.assert_array_equal(part[:, END_FRAME], headers[:, END_FRAME] + 5)
    np.testing.assert_allclose(part[:, 9], (part[:, END_FRAME] - 7.5 - 5) / 20, atol=1e-6)
    other = exported(video, "-L", 8, "-s", 3, "-t", 2, "-N", 24, "-W", 4, "-A", 1, "-I", 5, "--tuned")
    assert other.shape[1] == 10 + 2 * 8 + 33 * 3**2 * 2
    assert set(other[:, END_FRAME]) == {8, 13, 18, 23, 28}
    assert set(other[:, 6]) == {1}
    for wrong, message in {("-L", 0): "length", ("-S", 99): "ends before", ("-S", 9, "-E", 3): "consecutive"}.items():
        with pytest.raises(SystemExit, match=message):
            exported(video, *wrong)


def write_rows(path, video):
    text = b"".join(export(IDT(), VideoFile(video)))
    path.write_bytes(gzip.compress(text) if path.suffix == ".gz" else text)
    return path


@pytest.mark.parametrize("name", ["rows.txt", "rows.features.gz"])
def test_rows_read_back_as_the_descriptors_of_their_video(video, tmp_path, name):
    file = write_rows(tmp_path / name, video)
    values, positions = joined(IDT().extract(VideoReader().frames(video)))
    found = joined(IDTRows().describe(VideoFile(file), []))
    np.testing.assert_allclose(found[0], values, atol=2e-3)  # the root magnifies the rounding of a tiny step
    np.testing.assert_allclose(found[1], positions / (1, 1, 30), atol=1e-5)
    times = joined(IDTRows().describe(VideoFile(file, span=range(4, 24)), []))[1][:, 2]
    inside = positions[(positions[:, 2] >= 11.5) & (positions[:, 2] <= 15.5), 2]
    np.testing.assert_allclose(times, (inside - 4) / 20, atol=1e-6)


def test_rows_saved_another_way_read_the_same_and_faults_name_their_line(video, tmp_path):
    file = VideoFile(write_rows(tmp_path / "rows.txt", video))
    text, clean = file.path.read_text(), joined(IDTRows().describe(file, []))[0]
    file.path.write_bytes(("\ufeff" + text.replace("\t", " ").replace("\n", "\r\n\r\n")).encode())
    np.testing.assert_array_equal(joined(IDTRows().describe(file, []))[0], clean)
    lines = text.splitlines()
    for bad in (lines[2][:-200], "a title", lines[2].rpartition("0.")[0] + "nan", lines[2].rpartition("0.")[0] + "7"):
        file.path.write_text("\n".join([*lines[:2], bad, *lines[3:]]))
        with pytest.raises(VideoError, match=r"line 3 .* 436 numbers"):
            list(IDTRows().describe(file, []))


def test_training_needs_only_the_rows(tiny_set, tmp_path):
    for path in list(tiny_set.rglob("*.avi")):
        write_rows(path.with_suffix(".txt"), path)
        video = path.replace(tmp_path / "clip.avi")
    (tiny_set / "train/left/still.txt").touch()
    metrics, rows = train(tiny_set, tmp_path, "experiment=fv_svm", "features=idt_rows", "workers=2")
    assert (metrics["score"], len(metrics["no_trajectories"]), metrics["skipped"]) == (100, 1, [])
    model = Recognizer.load(tmp_path / "run/model")
    assert model.predict(rows[0]["path"]).scores["down"] == pytest.approx(float(rows[0]["down"]), abs=1e-5)
    with pytest.raises(VideoError, match="actrec export"):
        model.predict(video)


def test_empty_files_do_not_tie_their_people_together(tmp_path):
    touch(tmp_path, *(f"{label}/{person}_{label}.txt" for label in ("run", "sit") for person in "abcde"))
    for person in "abcde":
        (tmp_path / f"sit/{person}_sit_2.txt").touch()
    splits = Folder(root=tmp_path, split="all").read(IDTRows.suffixes).splits
    assert sorted("".join(clip.group for clip in split.test) for split in splits) == [3 * name for name in "abcde"]


def test_a_published_list_finds_rows_in_place_of_its_videos(tmp_path):
    touch(tmp_path, "UCF-101/Run/v_Run_g08_c01.avi.txt", "UCF-101/Run/v_Run_g01_c01.features.gz", "ucfTrainTestlist/x")
    (tmp_path / "ucfTrainTestlist/trainlist01.txt").write_text("Run/v_Run_g08_c01.avi 1")
    (tmp_path / "ucfTrainTestlist/testlist01.txt").write_text("Run/v_Run_g01_c01.avi")
    clips = UCF101(root=tmp_path).read(IDTRows.suffixes).clips
    assert [(clip.path.suffix, clip.group) for clip in clips] == [(".txt", "v_Run_g08"), (".gz", "v_Run_g01")]


@both
def test_boxes_stop_a_large_figure_passing_for_the_camera(idt, tmp_path):
    rng = np.random.default_rng(0)
    scene, figure, frames = texture(rng, 160, 240), texture(rng, 160, 240), []
    for time in range(20):
        frame = scene.copy()
        frame[:, 25 + time : 195 + time] = shifted(figure, time, 0)[:, 25 + time : 195 + time]
        frames.append(cv2.cvtColor(frame, cv2.COLOR_GRAY2RGB))
    path = write_video(tmp_path / "clip.avi", frames)
    (boxes := tmp_path / "clip.bb").write_text(
        "".join(f"{time} {20 + time} -5 {200 + time}.5 999 0.9\n" for time in range(20))
    )

    def on_figure(video):
        headers = np.concatenate(
            [np.empty((0, 7)), *(rows.headers for rows in idt.trajectories(VideoReader().frames(video)))]
        )
        return (np.abs(headers[:, [MEAN_X, MEAN_Y]] - (120, 80)) < 50).all(1).sum()

    assert on_figure(VideoFile(path)) < 20
    assert on_figure(VideoFile(path, boxes=boxes)) > 400


def test_a_box_covers_whole_pixels_and_follows_the_frames_size_and_number(video, tmp_path):
    mask = with_mask(np.zeros((10, 20, 3), np.uint8), np.array([[1.2, 2, 4.9, 3], [-9, -9, -2, -2]]), (10, 20))[..., 3]
    assert np.argwhere(mask == 0).tolist() == [[y, x] for y in (2, 3) for x in (2, 3, 4)]
    (boxes := tmp_path / "clip.bb").write_text("".join(f"{n + 1} {2 * n} 0 {2 * n} 80 1\n" for n in range(30)))
    frames = VideoReader(short_side=40).frames(VideoFile(video, span=range(4, 11), boxes=boxes), 3)
    assert [np.flatnonzero(frame[0, :, 3] == 0).tolist() for frame in frames] == [[4], [7], [10]]


def test_a_box_file_with_a_heading_gaps_and_a_cut_box(tmp_path, caplog):
    (path := tmp_path / "a.bb").write_bytes(
        b"\xef\xbb\xbf# boxes\r\n0\r\n\r\n1\t1 2 3 4 1  5 6 7 8 1\r\n2 1 2 3 4 1 9 9\r\n"
    )
    check_boxes(path, 3)
    assert [boxes.tolist() for boxes in read_boxes(path)] == [[], [[1, 2, 3, 4], [5, 6, 7, 8]], [[1, 2, 3, 4]]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0 1 2 3 4 1\n5 1 2 3 4 1", "line 2: frame 5 follows 0"),
        ("0,1,2,3,4,1", "0 lines"),
        ("0 1 2 3 4\n1 1 2 3 4", "groups of 5"),
        ("0 1 2 3,5 4 1", "line 1"),
        ("0 1 2 nan 4 1", "line 1"),
    ],
)
def test_box_files_that_would_be_misread(tmp_path, text, message):
    (path := tmp_path / "a.bb").write_text(text)
    with pytest.raises(ActrecError, match=message):
        check_boxes(path, 2)


def test_a_video_never_gets_its_namesakes_boxes(tmp_path):
    dataset = Folder(root=touch(tmp_path / "v", "a/1.avi", "a/x.avi", "b/1.avi", "b/y.avi")).read()
    with pytest.raises(ActrecError, match=r"(?s)1 videos have no box file.*b/1.avi"):
        with_boxes(dataset, touch(tmp_path / "bb", "a/1.bb", "x.bb", "y.avi.bb"))
    found = {
        clip.path.relative_to(tmp_path / "v").as_posix(): clip.boxes
        for clip in with_boxes(dataset, touch(tmp_path / "bb", "b/1.bb")).clips
    }
    assert [found[name] for name in ("a/1.avi", "b/1.avi", "b/y.avi")] == [
        tmp_path / "bb" / name for name in ("a/1.bb", "b/1.bb", "y.avi.bb")
    ]


def test_training_with_boxes_and_an_edit_to_one(tiny_set, tmp_path, capsys):
    for path in tiny_set.rglob("*.avi"):
        path.with_suffix(".bb").write_text("".join(f"{frame} 20 20 80 60 1\n" for frame in range(20)))
    metrics, rows = train(tiny_set, tmp_path, "experiment=idt_baseline", f"boxes_dir={tiny_set}")
    assert metrics["score"] == 100
    boxes = tiny_set / "test/down/100.bb"
    scores = Recognizer.load(tmp_path / "run/model").predict(rows[0]["path"], boxes=boxes).scores
    assert scores["down"] == pytest.approx(float(rows[0]["down"]), abs=1e-5)
    boxes.write_text("".join(f"{frame}\n" for frame in range(20)))
    train(tiny_set, tmp_path, "experiment=idt_baseline", f"boxes_dir={tiny_set}")
    assert "Extracting 1 of 21" in capsys.readouterr().err
