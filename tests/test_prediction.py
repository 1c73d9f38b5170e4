"""Using a saved model: predict, timelines and evaluate."""

import csv
import io
import json
import re
import shutil
from base64 import b64decode
from fractions import Fraction
from functools import partial

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import actrec
from actrec.cache.descriptors import DescriptorStore
from actrec.cache.store import Cache
from actrec.cache.windows import within
from actrec.classifiers.svm import LinearSVM
from actrec.core.descriptors import Descriptors
from actrec.core.task import Task
from actrec.encoders.average import Average
from actrec.features.dafs import DAFS
from actrec.features.deep.image import TimmModel
from actrec.features.idt import IDT
from actrec.temporal import timeline
from actrec.video.file import VideoFile
from actrec.video.reader import VideoReader
from tests.runs import call, read_run
from tests.test_sweeps import spy
from tests.videos import MOVES, moving_patch, write_video


@pytest.fixture
def predict(run, capsys):
    def printed(*arguments):
        call("predict", str(run / "model"), *map(str, arguments))
        return capsys.readouterr().out

    return printed


def test_each_form_of_output_has_the_runs_probabilities(run, predict, shared_set):
    rows, folder = read_run(run)[1], shared_set / "test"
    lines = [json.loads(line) for line in predict(folder, "--json").splitlines()]
    table = list(csv.DictReader(io.StringIO(predict("--csv", folder))))
    for row, line, cells, text in zip(rows, lines, table, predict(folder).splitlines(), strict=True):
        expected = {name: pytest.approx(float(row[name]), abs=1e-5) for name in MOVES}
        assert line["scores"] == {name: float(cells[name]) for name in MOVES} == expected
        assert line["label"] == cells["label"] == max(line["scores"], key=line["scores"].get) == row["label"]
        assert sum(line["scores"].values()) == pytest.approx(1)
        assert text.split()[:3] == [row["path"], row["label"], f"{100 * float(cells['probability']):.1f}"]


def test_bad_and_still_videos_get_a_row_and_the_rest_go_on(predict, tmp_path, capsys):
    (tmp_path / "a.mp4").write_text("not a video")
    (tmp_path / "._b.MOV").touch()
    write_video(tmp_path / "b.MOV", [np.zeros((80, 100, 3), np.uint8)] * 30)
    write_video(tmp_path / "c.avi", moving_patch((2, 0), n_frames=1))
    write_video(tmp_path / "d.mkv", moving_patch((2, 0), seed=77))
    with pytest.raises(SystemExit, match="1 of 4 videos cannot be read"):
        predict(tmp_path, "--json")
    bad, *still, good = map(json.loads, capsys.readouterr().out.splitlines())
    assert bad["error"].startswith("not a video")
    assert [(each["label"], each["scores"], each["note"]) for each in still] == [(None, {}, "no motion seen")] * 2
    assert good["label"] == "right"
    with pytest.raises(SystemExit, match=r"(?s)no such file.*gone\.mp4"):
        predict(tmp_path / "d.mkv", tmp_path / "gone.mp4")


@pytest.mark.parametrize("name", MOVES)
def test_a_label_survives_other_sizes_rates_and_rotation(model, tmp_path, name):
    frames, slow = moving_patch(MOVES[name], seed=50, n_frames=25), np.divide(MOVES[name], 2.4)
    forms = {
        "large.mkv": ([cv2.resize(frame, (400, 320)) for frame in frames], {}),
        "turned.mov": ([np.rot90(frame, -1).copy() for frame in frames], {"rotation": 90}),
        "slow.avi": (frames[::2], {"rate": Fraction(25, 2)}),
        "fast.mp4": (moving_patch(slow, seed=50, n_frames=60), {"rate": 60}),
    }
    paths = [write_video(tmp_path / form, pictures, **options) for form, (pictures, options) in forms.items()]
    assert [found.label for _, found in model.predict_all(paths)] == [name] * 4


def test_an_array_gives_its_files_scores(model, shared_set):
    path = shared_set / "test/left/100.avi"
    frames = np.stack(list(VideoReader().frames(path)))
    assert model.predict(frames) == model.predict(iter(frames)) == model.predict(path)
    assert model.predict(frames[::2, ..., 0], rate=12.5).label == "left"
    for wrong in (frames / 255, frames.transpose(0, 3, 1, 2), frames[0], [], [frames[0], frames[0, 1:]]):
        with pytest.raises(actrec.ActrecError, match=r"Expected|no frames"):
            model.predict(wrong)


def test_a_timeline_finds_the_actions_and_the_gaps_from_one_extraction(predict, tmp_path, monkeypatch):
    frames, rng = [], np.random.default_rng(0)
    for seed, move in enumerate(MOVES.values()):
        frames += moving_patch(np.multiply(move, 0.8), seed=60 + seed, n_frames=35)
        frames += list((frames[-1] + rng.normal(0, 2, (25, 80, 100, 1))).clip(0, 255).astype(np.uint8))
    path, extracted = write_video(tmp_path / "$long$.mp4", frames), spy(monkeypatch, IDT, "extract")
    lines = [json.loads(line) for line in predict(path, "--timeline", "--json", "--output-dir", tmp_path).splitlines()]
    assert [line["label"] for line in lines] == ["left", None, "right", None, "down", None]
    assert [line["end"] for line in lines] == pytest.approx([1.4, 2.4, 3.8, 4.8, 6.2, 7.2], abs=0.25)
    assert [line["start"] for line in lines] == [0, *(line["end"] for line in lines[:-1])]
    assert len(extracted) == 4  # a stride each
    assert cv2.imread(tmp_path / "$long$.timeline.png").std() > 10


def test_a_window_too_short_for_a_trajectory_is_refused(model):
    with pytest.raises(actrec.ActrecError, match=r"at least 0\.64 s"):
        model.timeline(moving_patch((2, 0)), window=0.5)


def test_a_windows_descriptors_are_those_of_the_cut_out_part(tmp_path):
    path = write_video(tmp_path / "a.avi", moving_patch((0.8, 0), n_frames=60))
    store = DescriptorStore(Cache(tmp_path), DAFS(extractor=IDT(), strides=(1, 2)), VideoReader())
    for video in (whole := VideoFile(path), part := VideoFile(path, span=range(40))):
        store.complete(video)
    found, expected = within(partial(store.between, whole), range(40)), Descriptors.joined(store.chunks(part))
    np.testing.assert_array_equal(found.values, expected.values)
    np.testing.assert_allclose(found.positions, expected.positions, atol=1e-6)


@given(st.lists(st.integers(0, 300), unique=True, max_size=8), st.integers(1, 80), st.floats(0, 1))
def test_segments_cover_the_video_whatever_the_window(edges, length, threshold):
    stretches = [range(*pair) for pair in zip(sorted(edges)[::2], sorted(edges)[1::2], strict=False)]

    def judge(windows):
        assert all(any(window[0] in each and window[-1] in each for each in stretches) for window in windows)
        return [([window.start / 300, 1 - window.start / 300], 1) for window in windows]

    cells = timeline.cells(stretches, 300, length, judge)
    found = timeline.Timeline.voted(cells, Task(classes="ab"), np.arange(301) / 10).above(threshold).segments("ab")
    assert [0, *(each.end for each in found)] == [*(each.start for each in found), 30]
    assert all(each.scores[each.label] >= threshold for each in found if each.label)


def test_a_network_sees_no_motion_in_a_still_video_and_has_a_timeline(shared_set, backbones, tmp_path):
    settings = dict(each.removeprefix("features.").split("=", 1) for each in backbones["timm"][1:])
    stages = {"features": TimmModel(**settings), "encoder": Average(), "classifier": LinearSVM()}
    model, frames = actrec.fit(shared_set, cache_dir=tmp_path, **stages), moving_patch((2, 0))
    assert model.predict([frames[0]] * 20) == ((), {})
    assert [bool(each.label) for each in model.timeline([*frames, *[frames[-1]] * 20])] == [True, False]


def test_evaluate_scores_new_videos_and_shows_the_mistakes(run, tiny_set, tmp_path, capsys):
    folder = tiny_set / "test"
    shutil.rmtree(folder / "down")
    shutil.move(folder / "right/100.avi", folder / "left/<b>.avi")
    shutil.copy(tiny_set / "train/left/000.avi", folder / "left")
    (folder / "left/empty.avi").touch()
    call("evaluate", str(run), str(folder), "--output-dir", str(tmp_path))
    metrics, _ = read_run(tmp_path)
    assert metrics["interval"][0] < metrics["score"] == pytest.approx(100 * 4 / 6)
    assert re.search(r"trained on.*: 1, such as 000\.avi", capsys.readouterr().out)
    page = (tmp_path / "report.html").read_text()
    [picture] = re.findall(r'src="data:image/jpeg;base64,(.*?)"', page)
    assert cv2.imdecode(np.frombuffer(b64decode(picture), np.uint8), cv2.IMREAD_COLOR).shape == (112, 3 * 140, 3)
    assert "<b>left</b> taken for <b>right</b>" in page
    assert "&lt;b&gt;.avi" in page
    (folder / "right").rename(folder / "up")
    with pytest.raises(SystemExit, match=r"(?s)does not know.*up"):
        call("evaluate", str(run), str(folder))


def test_trajectories_are_drawn_on_what_moves(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = write_video(tmp_path / "a.avi", moving_patch((1, 0), n_frames=30, shape=(120, 160), pan=(0, 1)))
    call("draw", "a.avi")
    frames = list(VideoReader().frames("a.trajectories.mp4"))
    rows, columns = np.nonzero(np.ptp(frames[15], axis=2) > 80)
    assert len(frames) == 30
    assert (np.median(rows), np.median(columns)) == pytest.approx((240, 320), abs=30)
    actrec.draw(path, "a.png")
    with pytest.raises(actrec.ActrecError, match="exists"):
        actrec.draw(path, "a.png")
