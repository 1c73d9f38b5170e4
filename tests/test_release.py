"""What users stored with release 0.1.0 opens whole. tests/release/make.py made the files, which must never change.

These tests use only what the docs show, so that no redesign is a reason to edit them.
"""

import csv
import json
import shutil
from pathlib import Path

import pytest

import actrec
from tests.release.make import KEPT
from tests.runs import call, read_run

RELEASE = Path(__file__).parent / "release"
ANSWERS = json.loads((RELEASE / "answers.json").read_bytes())


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASE, tmp_path / "stored"))


def entries(stage="*"):
    return {path: path.read_bytes() for path in Path("cache/v1").glob(f"{stage}/??/*")}


def train_again(name, *data):
    call("train", *data, *KEPT[name], "workers=1", "logger.mode=disabled", f"output_dir=runs/{name}")
    return read_run(Path("runs", name))


@pytest.mark.parametrize("name", ANSWERS)
def test_a_model_gives_the_same_answers_even_once_it_is_saved_again(name, tmp_path):
    actrec.Recognizer.load(RELEASE / name).save(tmp_path)
    for model in map(actrec.Recognizer.load, (RELEASE / name, tmp_path)):
        for video, scores in ANSWERS[name].items():
            # Another processor, or another build of OpenCV, may keep a trajectory more or fewer.
            assert model.predict(RELEASE / video).scores == pytest.approx(scores, abs=0.02)


def test_results_are_compared(capsys):
    call("compare", str(RELEASE / "runs"), "--csv")
    rows = csv.DictReader(capsys.readouterr().out.splitlines())
    assert [(row["dataset"], row["metric"], row["score"]) for row in rows] == [
        ("clips", "accuracy", "100.000"),
        ("segments.csv", "mAP", "100.000"),
    ]


def test_the_caches_keys_have_not_moved_and_a_run_replaces_its_earlier_self(stored):
    before, (old_metrics, old_rows) = entries(), read_run(Path("runs/fisher_svm"))
    metrics, rows = train_again("fisher_svm", "videos/clips")
    assert entries() == before
    assert metrics.keys() >= old_metrics.keys()
    assert (metrics["score"], metrics["per_class"]) == (old_metrics["score"], old_metrics["per_class"])
    assert [float(row["left"]) for row in rows] == pytest.approx([float(row["left"]) for row in old_rows], abs=1e-5)


def test_only_the_entries_that_a_seek_may_have_spoilt_are_made_again(stored):
    """Of nine segments, two begin in the middle of an AVI with B-frames."""
    before = entries("descriptors")
    assert train_again("segments")[0]["score"] == 100
    after = entries("descriptors")
    assert after.items() >= before.items()
    assert len(after) == len(before) + 2
