"""`actrec check`, and the Python interface's own checks."""

import re
import shutil

import numpy as np
import pytest

import actrec
from actrec.classifiers.svm import LinearSVM
from actrec.encoders.average import Average
from actrec.encoders.fisher import FisherEncoder
from actrec.features.deep.xclip import XCLIP
from actrec.features.idt import IDT
from tests.runs import call
from tests.videos import moving_patch, write_video


def stages(folder):
    return {"features": IDT(), "encoder": FisherEncoder(n_components=8), "classifier": LinearSVM(), "cache_dir": folder}


def test_it_names_each_kind_of_trouble_and_caches_nothing(tiny_set, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(tiny_set / "train/left/000.avi", tiny_set / "test/right/twin.avi")
    write_video(tiny_set / "train/down/short.mp4", moving_patch((0, 2), n_frames=8, shape=(160, 90)), rate=50)
    (tiny_set / "train/left/empty.mp4").touch()
    call("check", tiny_set.rename("我的 [clips], #a=1").name, "encoder.n_components=8")
    text = capsys.readouterr().out
    expected = ["24 videos in 3 classes", "8       8       5       3  right", "100x80 (22), 90x160 (1)", "50 fps (1)"]
    expected += ["empty.mp4: the file is empty", "with other labels: 1", "copies of training videos", "short.mp4"]
    assert [each for each in (*expected, "Time:", "Disk:") if each not in text] == []
    assert not (tmp_path / "cache").exists()


def test_what_would_stop_training_is_a_fault_and_the_rest_is_still_shown(tiny_set, capsys):
    for index in range(4):
        (tiny_set / f"train/left/bad{index}.mp4").touch()
    with pytest.raises(SystemExit, match="1"):
        call("check", str(tiny_set))
    text = capsys.readouterr().out
    assert "25 videos in 3 classes" in text
    assert "Error: 4 of 25 videos cannot be read" in text


def test_the_disk_estimate_is_what_training_takes_and_fit_gives_trains_model(tiny_set, tmp_path):
    estimate = actrec.check(tiny_set, **stages(tmp_path / "a")).estimate
    trained = actrec.train(tiny_set, **stages(tmp_path / "a")).model
    taken = sum(path.stat().st_size for path in (tmp_path / "a/v1/descriptors").glob("*/*"))
    assert estimate.descriptors == pytest.approx(taken, rel=0.2)
    again = actrec.check(tiny_set, **stages(tmp_path / "a"))
    assert (again.estimate.extraction, "the cached descriptors" in str(again)) == (0, True)
    video = tiny_set / "test/left/100.avi"
    assert actrec.fit(tiny_set, **stages(tmp_path / "b")).predict(video) == trained.predict(video)


def test_nine_to_one_imbalance_and_numbers_as_labels(tmp_path):
    videos = [moving_patch((2, 0) if seed < 18 else (0, 2), seed=seed) for seed in range(20)]
    model = actrec.fit(videos, [1] * 18 + [7] * 2, encoder=FisherEncoder(n_components=8), cache_dir=tmp_path)
    result = actrec.evaluate(model, [moving_patch(move, seed=99) for move in ((2, 0), (0, 2))], np.array([1, 7]))
    assert [(row.name, row.videos, row.recall) for row in result.per_class()] == [("1", 1, 100), ("7", 1, 100)]


@pytest.mark.parametrize(
    ("arguments", "settings", "message"),
    [
        ((["a.mp4"],), {}, "needs a list of labels"),
        ((["a.mp4", "b.mp4"], ["x"]), {}, "2 videos, 1 labels"),
        ((["a.mp4", "b.mp4"], ["x", None]), {}, "label None"),
        ((["a.mp4", "b.mp4"], "xy"), {}, "2 of the 2 videos are missing"),
        (("nowhere",), {}, "is not a folder"),
        (("nowhere",), {"wokers": 2, "seed": -1}, r"(?s)seed=-1.*wokers=2: no such"),
    ],
)
def test_mistakes_in_python_are_named(arguments, settings, message):
    with pytest.raises(actrec.ActrecError, match=message):
        actrec.fit(*arguments, **settings)


def test_it_says_what_a_backbone_adds_to_the_model(shared_set, backbones, tmp_path):
    features = XCLIP(weights=backbones["xclip"][1].partition("=")[2])
    settings = stages(tmp_path) | {"features": features, "encoder": Average()}
    actrec.fit(shared_set, **settings).save(tmp_path / "model")
    size = re.search(r"weights add up to ([\d.]+) MB", str(actrec.check(shared_set, **settings)))[1]
    saved = sum(path.stat().st_size for path in (tmp_path / "model").iterdir())
    assert 0 < float(size) == pytest.approx(saved / 1e6, abs=0.1)
