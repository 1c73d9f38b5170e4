import json
import shutil
from unittest.mock import Mock

import numpy as np
import pytest

from actrec import Recognizer
from actrec.api import Settings, build
from actrec.cache.descriptors import DescriptorStore
from actrec.core.errors import ActrecError, VideoError
from actrec.datasets.folder import Folder
from actrec.features.dafs import DAFS
from actrec.features.idt import IDT
from actrec.training import fitting
from actrec.training.mirroring import settle_mirroring
from tests.runs import call, overrides, read_run, start, train
from tests.videos import moving_patch, write_video


@pytest.mark.parametrize("experiment", ["fv_svm", "hybrid_fv_pca", "hybrid_fv"])
def test_a_preset_tells_directions_apart_and_its_moved_model_repeats_the_scores(tiny_set, tmp_path, experiment):
    metrics, rows = train(tiny_set, tmp_path, f"experiment={experiment}")
    assert (metrics["metric"], metrics["score"], metrics["splits"]) == ("accuracy", 100, {"1": 100})
    assert list(rows[0]) == ["split", "path", "label", "predicted", "down", "left", "right"]
    assert len(rows) == 6
    assert len({path.stat().st_mode for path in (tmp_path / "run/model").iterdir()}) == 1
    shutil.rmtree(tmp_path / "cache")
    model = Recognizer.load(shutil.move(tmp_path / "run" / "model", tmp_path / "elsewhere"))
    for row in rows:
        [label], scores = model.predict(row["path"])
        assert label == row["predicted"] == row["label"]
        assert scores == pytest.approx({name: float(row[name]) for name in scores}, abs=1e-5)


def test_mirroring_is_off_where_direction_matters(tiny_set, tmp_path):
    metrics, _ = train(tiny_set, tmp_path, "experiment=fv_svm")
    assert "Split 1: Mirroring is off: direction matters to left, right." in metrics["notes"]
    assert Recognizer.load(tmp_path / "run/model").branches[0].features.mirror is False


@pytest.mark.parametrize(
    ("flipped", "stacked", "mirror"),
    [
        ("111110 111110", "111111 111110", True),
        ("111110 111110", "111110 111110", False),
        ("111110 010000", "111111 111111", False),
    ],
    ids=["helps", "ties", "helps, but a class has a direction"],
)
def test_the_rule_for_mirroring(flipped, stacked, mirror):
    def right(*rows):
        return np.array([[mark == "1" for mark in row.replace(" ", "")] for row in rows])

    fitter = Mock(task=Mock(classes=["a", "b"]), targets=np.eye(2, dtype=bool).repeat(6, axis=0))
    fitter.cross_validate.return_value = right("111110 111110", flipped, stacked)
    store = DescriptorStore(None, DAFS(extractor=IDT()), None)
    assert settle_mirroring(store, None, fitter, published=False)[0].features.mirror is mirror


def test_with_enough_other_videos_the_encoder_that_validates_is_the_models(tiny_set, tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "ENOUGH_FOR_ENCODERS", 12)
    seen, fit = [], fitting.fit_encoder
    monkeypatch.setattr(fitting, "fit_encoder", lambda *a, **k: (seen.append(tuple(a[2])), fit(*a, **k))[1])
    assert train(tiny_set, tmp_path)[0]["score"] == 100
    assert [len(clips) for clips in set(seen)] == [12]


def test_paired_folds_share_an_encoder_that_saw_neither(tiny_set, tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "ENOUGH_FOR_ENCODERS", 1)
    experiment = build(Folder(root=tiny_set / "train"), Settings(cache_dir=tmp_path))
    monkeypatch.setattr(fitting, "fit_encoder", lambda _encoder, _store, clips, *a, **k: frozenset(clips))
    splits = experiment.checked_videos.dataset.splits
    seen = [experiment.fitter(split.train).encoder(None, None) for split in splits]
    assert (len(splits), len(set(seen))) == (5, 3)
    assert all(len(clips) == 9 and clips.isdisjoint(split.test) for clips, split in zip(seen, splits, strict=True))


def test_a_class_that_the_first_fold_loses_whole_settles_mirroring_at_once():
    fitter = Mock(task=Mock(classes=["a", "b"]), targets=np.eye(2, dtype=bool).repeat(3, axis=0))
    fitter.cross_validate.side_effect = [np.array([[1, 1, 1, 1, 1, 1], [1, 1, 1, 0, 0, 0]], bool)]
    _, notes = settle_mirroring(DescriptorStore(None, DAFS(), None), None, fitter, published=False)
    assert notes == ["Mirroring is off: direction matters to b."]


def test_test_videos_do_not_move_the_model(tiny_set, tmp_path):
    train(tiny_set, tmp_path / "a")
    shutil.rmtree(tiny_set / "test")
    for index in range(20):  # enough to shift the median size and rate
        write_video(tiny_set / "test/left" / f"{index}.avi", moving_patch((0, 1), shape=(60, 60), seed=index), rate=12)
    train(tiny_set, tmp_path / "b")
    for name in ("model.json", "weights.safetensors"):
        assert (tmp_path / "a/run/model" / name).read_bytes() == (tmp_path / "b/run/model" / name).read_bytes()


def test_our_own_split_cross_validates_then_refits_on_everything(tiny_set, tmp_path):
    metrics, rows = train(tiny_set / "train", tmp_path, "features=idt", "trainer.max_epochs=2")
    assert len(metrics["splits"]) == 5
    assert len({row["path"] for row in rows}) == len(rows) == 15
    assert metrics["score"] == pytest.approx(100 * np.mean([row["label"] == row["predicted"] for row in rows]))
    assert "refitted on all 15" in (tmp_path / "run/report.html").read_text()
    assert len(Recognizer.load(tmp_path / "run/model").classifier.pca.components) > 11  # more than 12 videos can span


def test_two_classes_of_two_videos(tiny_set, tmp_path):
    shutil.rmtree(tiny_set / "test/down")
    metrics, rows = train(tiny_set / "test", tmp_path, "dataset.split=1")
    assert len(rows) == 2
    assert [row["videos"] for row in metrics["per_class"]] == [1, 1]
    assert float(rows[0]["left"]) + float(rows[0]["right"]) == pytest.approx(1)


def test_unreadable_and_still_videos_are_counted(tiny_set, tmp_path, capsys):
    (tiny_set / "train/left/empty.mp4").touch()
    (tiny_set / "test/left/text.mp4").write_text("not a video")
    still = write_video(tiny_set / "test/down/still.avi", moving_patch((0, 0)))
    write_video(tiny_set / "train/down/short.avi", moving_patch((0, 1), n_frames=1))
    metrics, rows = train(tiny_set, tmp_path)
    assert [entry["reason"][:11] for entry in metrics["skipped"]] == ["the file is", "not a video"]
    assert len(metrics["no_trajectories"]) == 2
    by_name = {row["path"].rpartition("/")[2]: row for row in rows}
    assert by_name["text.mp4"]["predicted"] == ""
    assert np.isfinite(float(by_name["still.avi"]["down"]))
    assert metrics["score"] == pytest.approx(100 * (6 + (by_name["still.avi"]["predicted"] == "down")) / 8)
    printed = "".join(capsys.readouterr())
    assert printed.count("text.mp4") == printed.count("empty.mp4") == 1
    assert "no trajectories: 2" in printed
    assert "count as wrong: 1" in printed
    model = Recognizer.load(tmp_path / "run/model")
    assert model.predict(still) == ((), {})
    with pytest.raises(VideoError, match=r"text\.mp4: not a video"):
        model.predict(tiny_set / "test/left/text.mp4")


def test_many_unreadable_videos_stop_the_run(tiny_set, tmp_path):
    for index in range(4):
        (tiny_set / f"train/left/bad{index}.mp4").touch()
    with pytest.raises(SystemExit, match=r"(?s)4 of 25 videos cannot be read.*bad3.mp4: the file is empty"):
        train(tiny_set, tmp_path)


def test_a_class_only_among_the_test_videos_is_refused(tiny_set, tmp_path):
    shutil.rmtree(tiny_set / "train/down")
    with pytest.raises(SystemExit, match=r"(?s)no readable training video.*down"):
        train(tiny_set, tmp_path)


def test_a_copy_across_a_given_split_is_reported(tiny_set, tmp_path):
    shutil.copy(tiny_set / "train/left/000.avi", tiny_set / "test/left/twin.avi")
    metrics, _ = train(tiny_set, tmp_path, "experiment=fv_svm")
    assert any("copies of training videos" in note and "twin.avi" in note for note in metrics["notes"])


def test_a_damaged_or_foreign_model_is_refused(tiny_set, tmp_path):
    train(tiny_set, tmp_path, "experiment=fv_svm", "features=idt")
    folder = tmp_path / "run/model"
    settings = json.loads((folder / "model.json").read_bytes())
    faults = {"newer actrec": {"format_version": 3}, "Unknown stage": {"reader": {"kind": "os.system"}}}
    for message, change in {**faults, "does not belong": {"weights_fingerprint": ""}}.items():
        (folder / "model.json").write_text(json.dumps(settings | change))
        with pytest.raises(ActrecError, match=message):
            Recognizer.load(folder)
    (folder / "weights.safetensors").unlink()
    with pytest.raises(ActrecError, match=r"weights\.safetensors"):
        Recognizer.load(folder)


def test_extract_fills_all_that_train_needs(tiny_set, tmp_path, capsys):
    call("extract", *overrides(tiny_set, tmp_path))
    assert "of 21 videos" in capsys.readouterr().out
    assert not (tmp_path / "run").exists()
    train(tiny_set, tmp_path, "experiment=fv_svm")
    assert "descriptors of all 21 videos are cached" in capsys.readouterr().err


def test_the_main_job_on_real_ucf101_files(real_data, tmp_path):
    root = f"dataset.root={real_data / 'ucf101_mini'}"
    process = start("train.py", "experiment=hybrid_fv", "dataset=ucf101", root, cwd=tmp_path)
    printed, _ = process.communicate()
    assert process.returncode == 0, printed
    [folder] = (tmp_path / "outputs").iterdir()
    metrics, rows = read_run(folder)
    assert [row["label"] for row in rows] == ["Diving", "PullUps", "PushUps"]
    assert metrics["score"] > 60
    model = Recognizer.load(folder / "model")
    assert len(model.branches[0].features.views) == 8
    _, scores = model.predict(rows[1]["path"])
    assert scores == pytest.approx({name: float(rows[1][name]) for name in scores}, abs=1e-4)
    assert model.classifier.pca.components.shape[1] == 116_736
