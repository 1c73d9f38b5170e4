"""Rectangles that are videos of their own."""

import csv
import json

import numpy as np
import pytest

import actrec
from actrec.classifiers.svm import LinearSVM
from actrec.core.errors import ActrecError
from actrec.core.spreadsheet import as_csv
from actrec.datasets.table import Table
from actrec.encoders.fisher import FisherEncoder
from actrec.features.idt import IDT
from actrec.video import ffmpeg
from actrec.video.regions import Region, regions_of
from tests.runs import call
from tests.videos import MOVES, moving_patch, write_video

HALVES = {"a": (0, 0, 100, 80), "b": (100, 0, 100, 80)}
OPTIONS = ["--region=a=0,0,100,80", "--region=b=100,0,100,80"]


def side_by_side(path, one, other, seed=40):
    halves = (moving_patch(MOVES[move], seed=seed + n, n_frames=26) for n, move in enumerate((one, other)))
    return write_video(path, [np.hstack(pair) for pair in zip(*halves, strict=True)])


def small_in_large(path, move, seed=41):
    frames = [np.full((1080, 1920, 3), 90, np.uint8) for _ in range(22)]
    for frame, own in zip(frames, moving_patch(MOVES[move], seed=seed, n_frames=22), strict=True):
        frame[600:680, 1200:1300] = own
    return write_video(path, frames)


def test_each_region_gets_its_own_label_timeline_and_changes_from_one_decoding(run, tmp_path, monkeypatch):
    model, path = actrec.Recognizer.load(run, workers=1), side_by_side(tmp_path / "two.mp4", "left", "down")
    model.predict(path)  # which examines the file
    calls, decoded = [], ffmpeg.decoded
    monkeypatch.setattr(ffmpeg, "decoded", lambda *arguments: calls.append(1) or decoded(*arguments))
    found = model.predict_regions(path, HALVES)
    assert ({name: each.label for name, each in found.items()}, len(calls)) == ({"a": "left", "b": "down"}, 1)
    assert found["b"].scores == model.predict(path, region=HALVES["b"]).scores
    assert [[x.label for x in own if x.label] for own in model.timelines(path, HALVES).values()] == [["left"], ["down"]]
    changes = model.stream(model.reader.frames(path), regions=HALVES)
    assert {(each.region.name, each.label) for each in changes if each.label} == {("a", "left"), ("b", "down")}


def test_saved_files_hold_their_regions(run, tmp_path, capsys):
    path = side_by_side(tmp_path / "two.mp4", "right", "down")
    call("predict", str(run), str(path), *OPTIONS, "--json", "--save=all", f"--output-dir={tmp_path}/out")
    rows = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert {(row["region"], row["label"]) for row in rows if row["label"]} == {("a", "right"), ("b", "down")}
    assert [row["region"] for row in csv.DictReader((tmp_path / "out/bouts.csv").read_text().splitlines())] == [
        x[9:] for x in OPTIONS
    ]
    for name in ("bouts.csv", "timelines.boris", "elan"):
        clips = Table(root=tmp_path / "out" / name).listing().train
        assert [(clip.labels, clip.region) for clip in clips] == [
            (("right",), Region("a", *HALVES["a"])),
            (("down",), Region("b", *HALVES["b"])),
        ]


def test_a_model_learns_in_a_tables_regions_and_looks_there_again(tmp_path):
    rows = [("path", "label", "region")]
    for number, pair in enumerate([("left", "down"), ("down", "left")] * 2):
        side_by_side(tmp_path / f"{number}.mp4", *pair, seed=2 * number)
        rows += [(f"{number}.mp4", move, name) for move, name in zip(pair, HALVES, strict=True)]
    (table := tmp_path / "t.csv").write_text(as_csv(rows))
    stages = {"features": IDT(), "encoder": FisherEncoder(n_components=4), "classifier": LinearSVM()}
    actrec.fit(table, regions=HALVES, cache_dir=tmp_path / "cache", **stages).save(tmp_path / "model")
    model, new = actrec.Recognizer.load(tmp_path / "model"), side_by_side(tmp_path / "new.mp4", "down", "left")
    assert [(x.region.name, x.label) for _, x in model.predict_all(new)] == [("a", "down"), ("b", "left")]
    assert model.predict(new, region="b").label == model.predict(moving_patch(MOVES["left"], seed=30)).label == "left"
    assert model.predict(new, region="whole").region is None
    with pytest.raises(ActrecError, match="learnt in the regions a, b"):
        model.predict(new)
    (table := tmp_path / "bare.csv").write_text("path,label\n0.mp4,left")
    with pytest.raises(ActrecError, match="line 2: it names no region"):
        Table(root=table, regions=HALVES).listing()


def test_a_small_actor_is_named_with_a_region_that_then_gives_its_label(model, tmp_path):
    for number, move in enumerate(["left", "down"] * 2):
        path = small_in_large(tmp_path / "videos" / move / f"{number}.mp4", move, seed=number)
    assert "give a region around it, such as 1" in model.predict(path).note
    assert model.predict(path, region=(1200, 600, 100, 80)).label == "down"
    found = actrec.check(tmp_path / "videos", cache_dir=tmp_path / "cache", features=IDT())
    x, y, width, height = map(int, next(x for x in found.description if "Motion" in x).split()[2].split(","))
    assert 1190 < x < x + width < 1310
    assert 590 < y < y + height < 690
    assert "What moves is too small" in found.warnings[0]


def test_regions_as_people_write_them_and_those_that_cannot_be(model):
    for given in ("1,2,30,40", (1, 2, 30, 40), ["[1, 2, 30, 40]"], [np.array([1, 2, 30, 40])], ["1 2 30 40"]):
        assert regions_of(given) == (Region.at(1, 2, 30, 40),)
    for given in ("1,2,30", "-1,2,30,40", "1,2,3,4", (0.1, 0.2, 0.5, 0.5), ["a=0,0,20,20", "a=5,5,20,20"]):
        with pytest.raises(ActrecError, match=r"Expected x,y,width,height|same name"):
            regions_of(given)
    with pytest.raises(ActrecError, match="does not lie within its 100x80 frames"):
        model.predict(moving_patch((2, 0)), region=(90, 0, 20, 20))
