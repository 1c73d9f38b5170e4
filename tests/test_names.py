"""Classes' names and descriptions: alone, and as a prior in training."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import actrec
from actrec.datasets.descriptions import read_descriptions
from actrec.features.deep.prompts import TEMPLATES, sentences_for
from actrec.features.deep.siglip import SigLIP
from actrec.features.deep.xclip import XCLIP
from actrec.model import named
from tests.runs import call, train
from tests.test_backbones import weights_of
from tests.test_matrix import assert_predicts_as_in_the_run
from tests.videos import moving_patch, write_video

COLOURS = {"left": (1, 0.2, 0.2), "right": (0.2, 1, 0.2), "down": (0.2, 0.2, 1)}


@pytest.fixture
def small(backbones, monkeypatch):
    both = XCLIP(weights=weights_of(backbones, "xclip")), SigLIP(weights=weights_of(backbones, "siglip2"))
    monkeypatch.setattr(named, "BACKBONES", both)
    return both


def test_names_become_words_in_templates_and_descriptions_stay_as_they_are():
    found = sentences_for(["brush_hair", "PullUps", "{0} 5%", "G1"], {"G1": "A hand {waves}"})
    assert [own[0] for own in found] == ["brush hair", "Pull Ups", "{0} 5%", "A hand {waves}"]
    assert list(map(len, found)) == [len(TEMPLATES)] * 3 + [1]


def test_names_alone_score_by_the_mean_cosine_and_the_model_saves(small, shared_set, tmp_path):
    video, texts = next(shared_set.glob("test/left/*")), {"one": "left", "two": "a person moving down"}
    model = actrec.from_names(descriptions=texts)
    parts = np.split(model.embed(video) * 2**0.5, [16])
    cosines = [each.text_vectors(list(texts.values())) @ torch.tensor(x) for each, x in zip(small, parts, strict=True)]
    expected = dict(zip(texts, (50 * sum(cosines)).softmax(0).tolist(), strict=True))
    model.save(tmp_path)
    for each in (model, actrec.Recognizer.load(tmp_path)):
        assert each.predict(video).scores == pytest.approx(expected, abs=1e-4)


def test_the_command_takes_classes_or_descriptions_in_place_of_a_model(small, shared_set, run, tmp_path, capsys):
    video = str(next(shared_set.glob("test/left/*")))
    (file := tmp_path / "classes.txt").write_text("G1: left\nup, then down: a person: down\n")
    for options, classes in (
        (["--classes", "moving left, down"], ["moving left", "down"]),
        ([f"--descriptions={file}"], ["G1", "up, then down"]),
    ):
        call("predict", video, *options, "--json", video)
        assert set(json.loads(capsys.readouterr().out.splitlines()[0])["scores"]) == set(classes)
    call("predict", "--classes", "left,down", video, "--timeline", "--output-dir", str(tmp_path))
    assert next(tmp_path.glob("*.timeline.png"))
    for classes in ("left", "left,", "left,,down"):
        with pytest.raises(SystemExit):
            call("predict", "--classes", classes, video)
        assert "with commas, in quotes" in capsys.readouterr().err
    for arguments, message in (
        (["predict", "--classes", "a,a", video], "given twice"),
        (["predict", "--descriptions", "none.txt", video], "none.txt is not a file"),
    ):
        with pytest.raises(SystemExit, match=message):
            call(*arguments)
    with pytest.raises(SystemExit):
        call("predict", str(run), video, "--classes", "left,down")
    assert "and not both" in capsys.readouterr().err
    with pytest.raises(actrec.ActrecError, match="Expected a list"):
        actrec.from_names("left,down")


def test_a_file_of_descriptions_as_editors_save_it(tmp_path):
    (path := tmp_path / "classes.txt").write_bytes("\ufeffG1 : café, at 5:30 \r\n\r\nG2:b\r\n".encode())
    assert read_descriptions(path) == {"G1": "café, at 5:30", "G2": "b"}
    for content, message in (
        (b"G1: a\nG2 b", "line 2: expected"),
        (b"G1: a\nG1: b", "described twice"),
        ("G1: a".encode("utf-16"), "not UTF-8"),
        ("G1: a".encode("utf-16-le"), "in UTF-8"),
        (b"\n", "is empty"),
    ):
        path.write_bytes(content)
        with pytest.raises(actrec.ActrecError, match=message):
            read_descriptions(path)


@pytest.fixture
def coloured(tmp_path):
    """Each class has its own colour, which even a network of random weights sees."""
    for number, (name, colour) in enumerate([*COLOURS.items()] * 5):
        frames = np.uint8(np.array(moving_patch((1, 0), seed=number)) * colour)
        write_video(tmp_path / "videos" / ("train" if number < 12 else "test") / name / f"{number}.avi", frames)
    return tmp_path / "videos"


def test_a_fusion_learns_from_descriptions_and_its_model_needs_no_text(
    backbones, small, coloured, tmp_path, monkeypatch
):
    means = {name: small[1].descriptors(next(coloured.glob(f"train/{name}/*"))).values[0] for name in COLOURS}

    def text_vectors(_, texts):
        return torch.tensor(np.array([means.get(text.removeprefix("it goes "), means["left"]) for text in texts]))

    monkeypatch.setattr(SigLIP, "text_vectors", text_vectors)
    weights = [
        f"fuse.{name}.features.weights={x.weights}" for name, x in zip(("backbone", "siglip2"), small, strict=True)
    ]
    choices, file = ["experiment=fusion", *weights, f"descriptions={tmp_path / 'said.txt'}"], tmp_path / "said.txt"
    file.write_text("left: it goes down\nright: it goes left\ndown: it goes right\n")
    assert any("do not clearly match" in note for note in train(coloured, tmp_path, *choices)[0]["notes"])
    file.write_text("".join(f"{name}: it goes {name}\n" for name in COLOURS))
    metrics, rows = train(coloured, tmp_path, *choices)
    assert any("names of 3 of the 3 classes match" in note for note in metrics["notes"])
    assert metrics["score"] == 100
    monkeypatch.setattr(SigLIP, "text_vectors", None)
    assert {type(x.features) for x in assert_predicts_as_in_the_run(tmp_path, rows).branches} >= {XCLIP, SigLIP}
    file.write_text("up: it goes up\n")
    with pytest.raises(SystemExit, match=r"are not classes:\n.*up"):
        train(coloured, tmp_path, *choices)


def test_descriptions_that_nothing_would_read_are_refused(shared_set, tmp_path):
    with pytest.raises(actrec.ActrecError, match="a backbone that reads text"):
        actrec.fit(shared_set, descriptions={"left": "it goes left"}, cache_dir=tmp_path)


def test_a_folder_of_weights_with_no_tokenizer_trains_without_names(small, coloured, tmp_path):
    (Path(shutil.copytree(small[0].weights, folder := tmp_path / "weights")) / "tokenizer.json").unlink()
    choices = ["features=xclip", f"features.weights={folder}", "encoder=average", "classifier=svm_guided"]
    assert train(coloured, tmp_path, *choices)[0]["score"] == 100


def test_real_weights_name_real_videos(hub, real_data):
    for backbone in named.BACKBONES:
        hub(backbone.weights)
    folders = sorted({path.parent for path in (real_data / "ucf101_mini").rglob("*.avi")})
    model = actrec.from_names([*(folder.name for folder in folders), "climbing stairs", "waving"])
    for folder in folders:
        assert model.predict(min(folder.iterdir()), frames=range(40)).label == folder.name


def test_a_model_of_names_follows_a_stream_and_ranks(small, shared_set):
    model = actrec.from_names(["left", "down"])
    changes = list(model.stream(moving_patch((1, 0), n_frames=90), rate=25))
    assert {"left", "down"} & {change.label for change in changes}
    assert len(model.rank(shared_set / "test")) == 6
