"""Any features with any encoder and any classifier; fusions; and studies."""

import csv
import shutil
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import torch
from hydra import compose, initialize_config_dir

from actrec import Recognizer
from actrec.classifiers.hybrid import HybridClassifier
from actrec.classifiers.svm import LinearSVM
from actrec.cli.config import Builder
from actrec.cli.main import CONFIG_DIR
from actrec.cli.overrides import for_hydra
from actrec.video.file import VideoFile
from tests.runs import call, overrides, read_run, train
from tests.stand_ins import TOY, Toy
from tests.videos import moving_patch, write_classes, write_video

ENCODERS = sorted({path.stem for path in (CONFIG_DIR / "encoder").glob("*.yaml")} - {"own"})
FROZEN_TOY = [*TOY, "features.finetune=false"]


def builder_for(choices):
    with initialize_config_dir(str(CONFIG_DIR), version_base="1.3"):
        return Builder(compose("config", for_hydra("train", choices)))


def assert_predicts_as_in_the_run(folder, rows, **options):
    model = Recognizer.load(shutil.move(folder / "run/model", folder / "moved"), **options)
    for row, ((scores, *_), _) in zip(
        rows, model.score_all([VideoFile(Path(row["path"])) for row in rows]), strict=True
    ):
        assert scores == pytest.approx([float(row[name]) for name in model.classes], abs=1e-4)
    return model


@pytest.mark.parametrize("kind", ["idt", "resnext101", "st_resnet", "xclip", "siglip2", "vjepa2", "timm", "kinetics"])
def test_every_encoder_and_classifier_takes_these_features(kind, backbones, tmp_path):
    write_classes(tmp_path / "videos/train", 2)
    write_classes(tmp_path / "videos/test", 1, first_seed=100)
    choices = [*backbones.get(kind, ["features=idt"]), "encoder=hfv", "classifier=svm"]
    _, rows = train(tmp_path / "videos", tmp_path, *choices)
    builder = builder_for(overrides(tmp_path / "videos", tmp_path, *choices))
    built = builder.experiment()
    for name, classifier in product(ENCODERS, (LinearSVM(), HybridClassifier(width=8, max_epochs=1))):
        experiment = replace(built, encoders={"features": builder_for([f"encoder={name}"]).build("encoder")})
        result, _ = experiment.run(classifier)
        scores = np.array([outcome.scores for outcome in result.outcomes])
        assert scores.shape == (3, 3)
        assert np.isfinite(scores).all(), name
    shutil.rmtree(tmp_path / "cache")
    assert_predicts_as_in_the_run(tmp_path, rows[:1])


def fused_with(backbones, folder):
    weights = shutil.copytree(backbones["xclip"][1].partition("=")[2], folder / "my (weights)")
    return ["experiment=fusion", f"fuse.backbone.features.weights={weights}", "~fuse.siglip2"]


@pytest.mark.parametrize("cached", ["true", "false"])
def test_a_fusion_of_three_keeps_only_the_useful_branch(tiny_set, tmp_path, backbones, cached):
    third = ["+features@fuse.still.features=timm", "+encoder@fuse.still.encoder=vq"]
    third += [each.replace("features.", "fuse.still.features.", 1) for each in backbones["timm"][1:]]
    best = ["classifier=best", "classifier.candidates.hybrid_pca.width=32", f"cache_descriptors={cached}"]
    metrics, rows = train(tiny_set, tmp_path, *fused_with(backbones, tmp_path), *third, *best)
    assert metrics["score"] == 100
    assert any("The classifier is" in note for note in metrics["notes"])
    for gone in ("cache", "my (weights)"):
        shutil.rmtree(tmp_path / gone)
    [kept] = assert_predicts_as_in_the_run(tmp_path, rows[:2]).branches
    assert (kept.features.base.channels[0].name, kept.weight) == ("shape", 1)


def test_no_choice_depends_on_the_test_videos(tiny_set, tmp_path, backbones):
    choices = [*fused_with(backbones, tmp_path), *TOY, "encoder=hfv", "features.tuning.max_epochs=1"]
    train(tiny_set, tmp_path / "a", *choices)
    for index, path in enumerate(sorted(tiny_set.glob("test/*/*"))):
        write_video(path, moving_patch((0, -1), seed=index, n_frames=30))
    train(tiny_set, tmp_path / "b", *choices)
    first, second = ((tmp_path / name / "run/model/weights.safetensors").read_bytes() for name in "ab")
    assert first == second
    assert len({(tmp_path / name / "run/model/model.json").read_text() for name in "ab"}) == 1


def test_a_backbones_encoder_transfers_only_with_its_weights(tiny_set, tmp_path, backbones):
    choices = [*backbones["xclip"], "encoder=rvlad", "classifier=svm"]
    train(tiny_set, tmp_path / "base", *choices)
    transfer = [f"transfer.model={tmp_path / 'base/run/model'}", "transfer.reuse=encoder"]
    train(tiny_set, tmp_path, *choices, *transfer)
    base, new = (Recognizer.load(folder / "run").classifier for folder in (tmp_path / "base", tmp_path))
    assert torch.equal(base.weight, new.weight)
    with pytest.raises(SystemExit, match="encodes xclip 16, but"):
        train(tiny_set, tmp_path, *backbones["timm"], *choices[2:], *transfer)
    with pytest.raises(SystemExit, match="newly tuned"):
        train(tiny_set, tmp_path, *TOY, *choices[2:], *transfer)


def test_a_backbone_takes_a_single_frame_and_a_still_video(tiny_set, tmp_path):
    write_video(tiny_set / "test/down/one.avi", moving_patch((0, 1), n_frames=1))
    write_video(tiny_set / "test/down/black.avi", np.zeros((9, 20, 300, 3), np.uint8))
    (tiny_set / "train/down/text.avi").write_text("no video")
    metrics, rows = train(tiny_set, tmp_path, *TOY, "encoder=hfv")
    assert len(metrics["skipped"]) == 1
    model = assert_predicts_as_in_the_run(tmp_path, rows, transforms=[Toy])
    assert {path.name for path, found in model.predict_all(tiny_set / "test") if not found.label} == {
        "one.avi",
        "black.avi",
    }


@pytest.mark.parametrize("sweep", sorted({path.stem for path in (CONFIG_DIR / "sweep").glob("*.yaml")} - {"hybrid480"}))
def test_each_study_is_one_command_with_a_table_and_a_plot(tiny_set, tmp_path, sweep):
    call("train", "-m", *overrides(tiny_set, tmp_path, "experiment=hfv_stresnet", *FROZEN_TOY, f"sweep={sweep}"))
    with (tmp_path / "run/sweep.csv").open() as table:
        scores = [float(row["test_score"]) for row in csv.DictReader(table)]
    runs = [read_run(tmp_path / "run" / str(job))[0] for job in range(len(scores))]
    assert len({str(run["settings"]["encoder"]) for run in runs}) == len(runs) >= 3
    assert scores == pytest.approx([run["score"] for run in runs], abs=1e-3)
    assert (tmp_path / "run/effects.png").read_bytes().startswith(b"\x89PNG")


def test_the_resnext_preset_runs_on_real_videos_from_real_weights(hub, real_data, tmp_path):
    hub("timm/resnext50_32x4d.a1h_in1k")
    choices = ["experiment=hfv_resnext", "features=resnext50_imagenet", "dataset=ucf101", "workers=2"]
    quick = ["features.tuning.max_epochs=1", "features.step=128"]
    metrics, rows = train(real_data / "ucf101_mini", tmp_path, *choices, *quick)
    assert_predicts_as_in_the_run(tmp_path, rows[:2])
    assert set(metrics["network_scores"]) == {"features"}
