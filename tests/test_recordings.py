"""Learning from whole recordings, scoring their timelines, and holding out their time."""

import csv
import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import actrec
from actrec.classifiers.guided import GuidedSVM
from actrec.classifiers.svm import LinearSVM
from actrec.core.descriptors import Channel, Descriptors
from actrec.core.errors import ActrecError
from actrec.core.spreadsheet import as_csv
from actrec.datasets.table import Table
from actrec.encoders.average import Average
from actrec.encoders.base import Encoder
from actrec.encoders.fisher import FisherEncoder
from actrec.encoders.rvlad import HFV
from actrec.features.dafs import DAFS
from actrec.features.deep.image import TimmModel
from actrec.features.deep.siglip import SigLIP
from actrec.features.idt import IDT
from actrec.temporal.model import TemporalModel
from actrec.video.reader import VideoReader
from tests.runs import call, read_run
from tests.videos import USUAL, moving_patch, recording, write_recordings, write_video

QUICK = {"width": 16, "layers": 3, "axes": 16, "epochs": 8, "learning_rate": 0.01}
OVERRIDES = ["encoder.n_components=8", "features.strides=[1]", "classifier=svm", "workers=1", "logger.mode=disabled"]
OVERRIDES += [f"temporal.{name}={value}" for name, value in QUICK.items()]


def quick(folder, **others):
    stages = {"encoder": FisherEncoder(n_components=8), "classifier": LinearSVM(), "temporal": TemporalModel(**QUICK)}
    return {"features": IDT(), "cache_dir": folder / "cache", "workers": 1, **stages, **others}


def table(folder, rows, *more):
    (path := folder / "labels.csv").write_text(as_csv([("path", "label", "start", "end", *more), *rows]))
    return path


def recalls(result):
    return {row["name"]: row["recall"] for row in result.timeline.per_class()}


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    """Of five recordings, in which moving down is not annotated."""
    return [row for row in write_recordings(tmp_path_factory.mktemp("recordings"), [USUAL] * 5) if row[1] != "down"]


@pytest.fixture(scope="module")
def trained(rows, tmp_path_factory):
    """A run in which the last recording is tested. One of its bouts is missing from the table."""
    folder, missed = tmp_path_factory.mktemp("trained"), next(x for x in rows if "day4" in x[0] and x[1] == "left")
    path = table(folder, [(*x, "test" if "day4" in x[0] else "train") for x in rows if x != missed], "split")
    call("train", str(path), *OVERRIDES, f"cache_dir={folder}/cache", f"output_dir={folder}/run")
    return folder, missed


def test_a_table_with_times_teaches_timelines_with_background_and_a_still_class(trained):
    folder, missed = trained
    metrics, bouts = read_run(folder / "run")
    timeline, worst = metrics["timeline"], metrics["timeline"]["disagreements"][0]
    assert {row["name"]: row["recall"] > 80 for row in timeline["per_class"] if row["name"]} == dict.fromkeys(
        ("left", "rest", "right"), True
    )
    assert all(low <= timeline[name] <= high for name, (low, high) in timeline["intervals"].items())
    assert (metrics["score"], len(bouts)) == (100, 5)
    assert (worst["annotated"], worst["predicted"]) == ([], ["left"])
    assert (worst["start"], worst["end"]) == pytest.approx(missed[2:], abs=0.3)
    assert "labels.csv, line" in worst["rows"][0]
    assert any("gaps between bouts hold" in note for note in metrics["notes"])
    assert any(re.search("(direction matters to|except for) (left|right)", note) for note in metrics["notes"])
    assert (folder / "run/report.html").read_text().count('aria-label="predicted"') == 1
    assert len(list(folder.glob("cache/v1/descriptors/*/*"))) == 2 * 5  # trajectories and outline, once each


def test_the_saved_model_gives_the_timeline_that_was_scored(trained, capsys):
    folder, missed = trained
    call("predict", str(folder / "run"), missed[0], "--timeline", "--csv", f"--output-dir={folder}/plots")
    text = capsys.readouterr().out
    scored = csv.DictReader((folder / "run/timelines.csv").read_text().splitlines())
    said = [
        [(x["start"], x["end"], x["label"], x["note"]) for x in own]
        for own in (csv.DictReader(text.splitlines()), scored)
    ]
    assert said[0] == said[1]
    assert ("", "no action") in {each[2:] for each in said[0]}
    call("evaluate", str(folder / "run"), str(folder / "labels.csv"), f"--output-dir={folder}/again")
    (again, rows), (first, first_rows) = read_run(folder / "again"), read_run(folder / "run")
    assert again["timeline"]["per_class"] == first["timeline"]["per_class"]
    assert [float(x["left"]) for x in rows] == pytest.approx([float(x["left"]) for x in first_rows], abs=1e-5)
    capsys.readouterr()
    call("predict", str(folder / "run"), missed[0], "--json", "--save=tables", f"--output-dir={folder}/saved")
    for name, content in (("own.csv", text), ("own.jsonl", capsys.readouterr().out), ("saved/bouts.csv", None)):
        if content:
            (folder / name).write_text(content)
        assert actrec.evaluate(folder / "run", folder / name).timeline.scores["accuracy"] == 100


def test_live_labels_follow_the_timeline_and_look_only_a_bounded_time_ahead(trained):
    model, taken = actrec.Recognizer.load(trained[0] / "run"), []
    frames = (taken.append(frame) or frame for frame in VideoReader().frames(trained[1][0]))
    changes = [(change, len(taken) / 25) for change in model.stream(frames)]
    segments = model.timeline(trained[1][0])
    assert [each.label for each, _ in changes[:-1]] == [each.label for each in segments]
    assert [each.start for each, _ in changes[:-1]] == pytest.approx([each.start for each in segments], abs=0.21)
    assert all(at - each.start < 2.5 for each, at in changes)


def test_it_still_labels_clips_even_still_ones_and_gives_background_no_label(trained):
    model = actrec.Recognizer.load(trained[0] / "run")
    found = [
        model.predict(moving_patch(move, seed=50, n_frames=30)) for move in ((-1.5, 0), (1.5, 0), (0, 0), (0, 1.5))
    ]
    assert [each.label for each in found] == ["left", "right", "rest", None]
    assert (found[-1].note, sorted(found[-1].scores)) == ("no action", ["left", "rest", "right"])


def test_ignored_gaps_are_neither_learnt_nor_scored_and_a_single_bout_is_named(rows, tmp_path):
    only = (*rows[0][:1], "once", *rows[0][2:])
    source = Table(root=table(tmp_path, [only, *rows[1:18]]), gaps="ignore", folds="groups")
    assert "once" in actrec.check(source, **quick(tmp_path)).warnings[0]
    result, model = actrec.train(source, **quick(tmp_path))
    assert (len(result.splits), result.timeline.untested, None in recalls(result)) == (3, ["once"], False)
    assert "once" in str(result)
    assert all(segment.label for segment in model.timeline(rows[-1][0]))
    assert "once" in {segment.label for segment in model.timeline(only[0])}


def test_overlapping_classes_and_a_single_class(rows, tmp_path):
    both = [*rows, *((path, "across", *times) for path, label, *times in rows if label != "rest")]
    result, model = actrec.train(Table(root=table(tmp_path, both), split=1), **quick(tmp_path))
    assert result.timeline.scores["mAP"] > 90
    assert {("across", "left"), ("rest",), ()} <= {tuple(sorted(each.labels)) for each in model.timeline(rows[0][0])}
    model = actrec.fit(table(tmp_path, [row for row in rows if row[1] == "left"]), **quick(tmp_path))
    model.save(tmp_path / "model")
    assert [each.label for each in actrec.Recognizer.load(tmp_path / "model").timeline(rows[0][0])].count("left") == 2
    with pytest.raises(ActrecError, match="All the annotated time shows left"):
        actrec.fit(Table(root=tmp_path / "labels.csv", gaps="ignore"), **quick(tmp_path))


def test_bouts_shorter_than_a_trajectory_are_found_in_a_single_recording(tmp_path):
    script = [(move, 6) if n % 2 else ("rest", 20 + n) for n, move in enumerate(["", "left", "", "down"] * 10)]
    found = [row for row in write_recordings(tmp_path, [script], shuffled=False) if row[1] != "rest"]
    result, _ = actrec.train(Table(root=table(tmp_path, found), folds=2), **quick(tmp_path))
    assert result.timeline.scores["f1_50"] > 90


def test_fusion_with_a_backbone_and_a_codebook(rows, backbones, tmp_path):
    network = TimmModel(**dict(each.removeprefix("features.").split("=", 1) for each in backbones["timm"][1:]))
    others = {"encoder": HFV(n_words=8), "fuse": {"network": {"features": network, "encoder": Average()}}}
    result, model = actrec.train(Table(root=table(tmp_path, rows[:18]), split=1), **quick(tmp_path, **others))
    assert result.timeline.scores["accuracy"] > 80
    assert model.predict(recording([("right", 30)], seed=50)).label == "right"


def test_nothing_is_fitted_on_the_held_out_time(rows, tmp_path):
    """The second half of one recording is tested. Other frames and labels there leave the model as it is."""
    models = []
    for number, last in enumerate((USUAL, USUAL[::-1])):
        own = write_recordings(
            folder := tmp_path / str(number), [[*USUAL, ("rest", 50), *last]], shuffled=False, lossless=True
        )
        sides = [(*row, "train" if index < len(USUAL) else "test") for index, row in enumerate(own)]
        models.append(actrec.train(table(folder, sides, "split"), **quick(folder, features=DAFS(strides=(1, 2)))).model)
        models[-1].save(folder / "model")
    one, other = (json.loads((tmp_path / name / "model/model.json").read_bytes()) for name in "01")
    assert one["weights_fingerprint"] == other["weights_fingerprint"]


def test_a_model_of_cut_clips_gives_timelines_with_its_still_class_and_they_are_scored(rows, tmp_path):
    path = table(tmp_path, rows)
    model = actrec.fit(Table(root=path, cut=True), **quick(tmp_path))
    assert (model.temporal, model.predict(moving_patch((0, 0))).label) == (None, "rest")
    assert recalls(actrec.evaluate(model, Table(root=table(tmp_path, rows[:6]), gaps="ignore")))["rest"] > 80
    assert "train_per_class works on clips" in str(
        actrec.check(table(tmp_path, rows), **quick(tmp_path, train_per_class=3))
    )


def test_an_unreadable_recording_is_named_once_and_counts_as_wrong(rows, tmp_path):
    (broken := tmp_path / "broken.mp4").write_text("no video")
    sides = [
        *((*row, "train") for row in rows[:12]),
        (str(broken), "left", 0, 5, "test"),
        (str(broken), "right", 6, 9, "test"),
    ]
    result, _ = actrec.train(table(tmp_path, sides, "split"), **quick(tmp_path))
    assert (list(result.skipped), result.timeline.scores["accuracy"], result.score) == ([str(broken)], 0, 0)


@pytest.fixture(scope="module")
def long_video(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("long") / "long.mp4", [np.zeros((32, 32, 3), np.uint8)] * 3000)


@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(1, 5), st.integers(0, 3)), min_size=6, max_size=12), st.booleans()
)
def test_held_out_time_is_tested_once_and_keeps_a_margin_from_training(long_video, bouts, grouped):
    rows, second = [], 0
    for number, (gap, length, group) in enumerate([*bouts, (0, 2, 4), (0, 2, 5)]):
        rows.append(
            (
                str(long_video),
                "a" if group > 3 else "ab"[number % 2],
                second + gap,
                second + gap + length,
                f"p{group}" * grouped,
            )
        )
        second += gap + length
    folds = Table(root=table(long_video.parent, rows, "group")).read().recordings.folds
    assert sorted(frame for fold in folds for each in fold.test for frame in each.frames) == list(range(3000))
    for train, test in folds:
        held = {frame + step for each in test for frame in each.frames for step in (-6, 0, 6)}
        assert all(held.isdisjoint(each.frames) for each in train)
        assert not grouped or {each.group for each in train}.isdisjoint(each.group for each in test)


@pytest.mark.parametrize(("folds", "expected"), [(None, 5), (3, 3), ("groups", 7)])
def test_the_number_of_folds_of_clips(tiny_set, folds, expected):
    videos = sorted(tiny_set.rglob("*.avi"), key=lambda path: path.parent.name)
    path = tiny_set / "t.csv"
    path.write_text(
        as_csv([("path", "label", "group"), *((str(x), x.parent.name, n % 7) for n, x in enumerate(videos))])
    )
    assert len(Table(root=path, folds=folds).read().splits) == expected
    with pytest.raises(ActrecError, match="only 7 groups"):
        replace(Table(root=path), folds=8).read()


@given(st.integers(0, 100), st.booleans())
def test_a_fisher_vector_from_cells_equals_that_of_the_windows_rows(seed, double_norm):
    rng = np.random.default_rng(seed)
    rows = Descriptors(rng.random((400, 46), np.float32), rng.random((400, 3), np.float32))
    encoder = FisherEncoder(n_components=5, n_iterations=2, double_norm=double_norm)
    encoder.fit(rows, [Channel("a", 6), Channel("b", 40)])
    edges, spans = np.array([0, 0, 30, 31, 200, 400]), np.array([[0, 1], [0, 3], [1, 5], [3, 4]])
    found, expected = encoder.windows(rows, edges, spans), Encoder.windows(encoder, rows, edges, spans)
    assert not found[0].any()
    assert torch.cosine_similarity(found, expected)[1:].min() > 0.9995


def test_the_demo_draws_recordings_that_its_table_describes(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("ACTREC_DATA", str(tmp_path))
    call("check", "dataset=demo_recordings", *OVERRIDES, f"cache_dir={tmp_path}/cache")
    assert "40 bouts in 5 recordings" in capsys.readouterr().out
    assert Path(tmp_path, "demo_recordings/new/actor05.mp4").exists()


def test_a_fusion_of_recordings_gives_a_learning_curve_of_bouts(rows, backbones, tmp_path):
    path = table(tmp_path, [(*x, "test" if "day4" in x[0] else "train") for x in rows], "split")
    siglip = SigLIP(weights=backbones["siglip2"][1].partition("=")[2])
    stages = {"classifier": GuidedSVM(), "fuse": {"siglip": {"features": siglip, "encoder": Average()}}}
    result, _ = actrec.train(path, **quick(tmp_path, learning_curve=True, **stages))
    assert [point.per_class for point in result.learning_curve] == [1, 2, 4, None]
    assert result.learning_curve[-1].score == 100
    assert "by bouts a class" in str(result)
