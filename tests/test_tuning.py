import numpy as np
import pytest
import torch

from actrec import Recognizer
from actrec.classifiers.svm import LinearSVM
from actrec.encoders.average import Average
from actrec.features.deep.resnext import ResNeXt3D
from actrec.features.deep.stresnet import STResNet
from actrec.lightning.tuning import TuningModule, WindowDataModule
from actrec.training.tuning import Tuner
from actrec.video.reader import VideoReader
from tests.runs import call, overrides, train
from tests.stand_ins import TOY, Toy
from tests.test_backbones import weights_of
from tests.test_sweeps import spy
from tests.videos import moving_patch, write_video

TUNED = [*TOY, "encoder=average", "classifier=svm"]


def backbone_of(folder):
    return Recognizer.load(folder / "run/model", transforms=[Toy]).branches[0].features


def test_tuning_says_how_long_changes_its_layers_alone_and_is_cached(tiny_set, tmp_path, monkeypatch, capsys):
    call("extract", *overrides(tiny_set, tmp_path, *TUNED))
    said = capsys.readouterr().err
    assert said.index("an epoch, and up to") < said.index("Extracting ")
    assert not list((tmp_path / "cache").glob("*/tuning/*/*"))
    monkeypatch.setattr(Tuner, "_train", lambda *_: pytest.fail("work was repeated"))
    train(tiny_set, tmp_path, *TUNED)
    state, start = backbone_of(tmp_path).state, Toy().state
    assert {name for name in state if not torch.equal(state[name], start[name])} == {
        "3.weight",
        "3.bias",
        "4.weight",
        "4.bias",
    }
    metrics, _ = train(tiny_set, tmp_path, *TUNED, "features.finetune=false")
    torch.testing.assert_close(backbone_of(tmp_path).state, dict(start), atol=0, rtol=0)
    assert metrics["network_scores"] == {}


def test_tuning_learns_and_the_networks_own_score_is_reported(tmp_path):
    for side, seeds in (("train", range(8)), ("test", range(8, 11))):
        for channel, name in enumerate(("red", "green", "blue")):
            for seed in seeds:
                frames = np.array(moving_patch((1, 0), seed=3 * seed + channel, n_frames=8))
                frames[..., channel] |= 128
                write_video(tmp_path / "videos" / side / name / f"{seed}.avi", frames)
    metrics, _ = train(tmp_path / "videos", tmp_path, *TUNED, "features.tuning.max_epochs=12")
    assert metrics["network_scores"] == {"features": 100}
    assert "The fine-tuned network alone scores 100.0 %." in metrics["notes"]


@pytest.mark.parametrize("stop_at", [2, 4])
def test_a_resumed_tuning_is_the_unbroken_one(tiny_set, tmp_path, monkeypatch, stop_at):
    """The first four epochs choose how many to train for, and the refit follows."""
    settings, epochs = [*TUNED, "features.tuning.patience=4"], []
    unbroken = spy(monkeypatch, TuningModule, "on_train_epoch_start")
    train(tiny_set, tmp_path / "unbroken", *settings)

    def count(_):
        epochs.append(None)
        if len(epochs) == stop_at + 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(TuningModule, "on_train_epoch_start", count)
    with pytest.raises(SystemExit):
        train(tiny_set, tmp_path, *settings)
    train(tiny_set, tmp_path, *settings)
    assert len(epochs) == len(unbroken) + 1
    torch.testing.assert_close(backbone_of(tmp_path).state, backbone_of(tmp_path / "unbroken").state, atol=0, rtol=0)


def test_each_split_has_its_own_network_which_never_saw_its_test_videos(tiny_set, tmp_path, monkeypatch):
    seen, start = {}, Tuner._start

    def note(self, held_out):
        module, data = start(self, held_out)
        seen.setdefault(self.fitter.key, set()).update(str(video.path) for video in data.videos)
        return module, data

    monkeypatch.setattr(Tuner, "_start", note)
    settings = [
        *TUNED,
        "features.tuning.max_epochs=1",
        "features.tuning.batch_size=4",
    ]  # a first step moves the head only
    _, rows = train(tiny_set / "train", tmp_path, *settings, "dataset.split=all")
    everything = {row["path"] for row in rows}
    tested = [{row["path"] for row in rows if row["split"] == str(split)} for split in range(1, 6)]
    assert list(seen.values()) == [*(everything - test for test in tested), everything]
    assert (
        len(list((tmp_path / "cache").glob("*/descriptors/*/*"))) == 6 * 15 + 5 * 12 + 15
    )  # those without a fold read training videos only
    (tiny_set / "train/left/000.avi").rename(tiny_set / "train/down/moved.avi")
    train(tiny_set / "train", tmp_path, *settings)
    assert len(seen) > 6  # a new label is a new training set


def test_users_videos_are_never_flipped_but_are_augmented(tmp_path):
    ramp = np.dstack([np.tile(np.arange(100, dtype=np.uint8), (80, 1))] * 3)
    frames = [ramp + 4 * np.uint8(time) for time in range(30)]
    for flips in (False, True):
        windows = [Toy().training_window(frames, 30, np.random.default_rng(seed), flips=flips) for seed in range(20)]
        assert any(window[0, 0, 0, 0] > window[0, 0, -1, 0] for window in windows) == flips
        assert len({window.tobytes() for window in windows}) > 15
    path = write_video(tmp_path / "short.avi", frames[:2])
    assert Toy().training_window(VideoReader().frames(path), 99, None, flips=False).shape == (4, 24, 24, 3)


def test_the_presets_tune_the_layers_that_the_paper_does(backbones):
    def trained(backbone):
        return set(TuningModule(backbone, 2).trained_tensors()) - {"head.weight", "head.bias"}

    resnext = ResNeXt3D(weights=weights_of(backbones, "resnext101"), depth=50)
    assert trained(resnext) == {f"network.blocks.4.{name}" for name, _ in resnext.network.blocks[4].named_parameters()}
    two_streams = STResNet(weights=weights_of(backbones, "st_resnet"))
    assert trained(two_streams) == {f"network.{name}" for name, _ in two_streams.network.named_parameters()}


def test_the_videos_that_choose_and_calibrate_are_unseen_by_the_backbone(tiny_set, tmp_path, monkeypatch):
    sets, tuned = spy(monkeypatch, LinearSVM, "fit", lambda _, data, **__: data), []
    tune, load, taught = Tuner.tuned, WindowDataModule.window, []
    monkeypatch.setattr(Tuner, "tuned", lambda self: tuned.append((self, tune(self))) or tuned[-1][1])
    monkeypatch.setattr(Tuner, "_announce", lambda _: None)
    monkeypatch.setattr(
        WindowDataModule,
        "window",
        lambda self, row, random: (random and taught.append(row), load(self, row, random))[1],
    )
    train(tiny_set, tmp_path, *TUNED, "features.tuning.max_epochs=1")
    [data], [(tuner, found)] = sets, tuned
    [fold] = data.folds
    assert sorted(taught[:12]) == sorted(set(range(15)) - set(fold))
    for backbone, vectors in ((found.without_first_fold, data.unseen), (found.backbone, data.vectors)):
        (average := Average()).fit(described := backbone.descriptors(tuner.fitter.clips[fold[0]].path), Toy.channels)
        torch.testing.assert_close(vectors[fold[0]], average([described]), atol=1e-5, rtol=0)
    assert not torch.equal(data.unseen, data.vectors)
