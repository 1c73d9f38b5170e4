import shutil

import pytest
import torch

from actrec import Recognizer
from tests.runs import train
from tests.videos import moving_patch, write_classes, write_video

QUICK = ["features=idt", "classifier.width=64"]


@pytest.fixture(scope="module")
def bases(shared_set, tmp_path_factory):
    """A model of three classes for each reduction."""
    folders = {name: tmp_path_factory.mktemp(name) for name in ("hybrid_fv_pca", "hybrid_fv")}
    for name, folder in folders.items():
        train(shared_set, folder, f"experiment={name}", *QUICK)
    return {name: folder / "run/model" for name, folder in folders.items()}


@pytest.fixture(scope="module")
def target(tmp_path_factory):
    """Other videos, of two classes."""
    root = tmp_path_factory.mktemp("target")
    for side, count, first_seed in (("train", 5, 200), ("test", 2, 300)):
        shutil.rmtree(write_classes(root / side, count, first_seed=first_seed) / "down")
    return root


@pytest.mark.parametrize(
    ("experiment", "reuse"),
    [
        ("hybrid_fv_pca", "encoder"),
        ("hybrid_fv_pca", "reduction"),
        ("hybrid_fv_pca", "hidden"),
        ("hybrid_fv", "hidden"),
    ],
)
def test_each_kind_takes_its_layers_and_no_more(bases, target, tmp_path, experiment, reuse):
    choices = [f"transfer.model={bases[experiment]}", f"transfer.reuse={reuse}", "trainer.max_epochs=2"]
    train(target, tmp_path, f"experiment={experiment}", *QUICK, *choices, "seed=1")
    base, model = Recognizer.load(bases[experiment]), Recognizer.load(tmp_path / "run/model")
    torch.testing.assert_close(*(each.branches[0].encoder.tensors() for each in (model, base)), rtol=0, atol=0)
    if experiment == "hybrid_fv_pca":
        assert torch.equal(model.classifier.pca.components, base.classifier.pca.components) == (reuse != "encoder")
    old, new = (each.classifier.network for each in (base, model))
    if reuse != "encoder":
        moved = float((new.hidden[0].dense.weight - old.hidden[0].dense.weight).detach().abs().max())
        # Only the second step reaches past the zeroed output. Adam then moves 0.744 of the rate, a tenth of 0.001.
        assert (moved == pytest.approx(0.744e-4, rel=0.02)) == (reuse == "hidden")
    assert (old.output.weight.shape[1], new.output.weight.shape[1]) == (3, 2)
    assert len(model.trained_on) >= len(base.trained_on) + 10


def test_a_bag_is_fine_tuned_from_one_network_and_cached_apart_from_a_plain_run(bases, target, tmp_path):
    choices = [*QUICK, "classifier.n_models=2", f"transfer.model={bases['hybrid_fv_pca']}"]
    (_, plain), (metrics, tuned) = (
        train(target, tmp_path, *choices, f"transfer.reuse={r}") for r in ("encoder", "hidden")
    )
    assert metrics["score"] == 100
    assert tuned != plain


@pytest.mark.parametrize(
    ("base", "choices", "message"),
    [
        ("hybrid_fv", ["transfer.reuse=reduction"], "supervised reduction"),
        ("hybrid_fv", ["transfer.reuse=hidden"], r"(?s)classifier.reduction=supervised.*classifier.width=64"),
        ("hybrid_fv", ["transfer.reuse=hidden", "experiment=fv_svm"], "needs a hybrid classifier"),
        ("hybrid_fv", ["transfer.reuse=encoder", "encoder.n_components=4"], "encoder.n_components=8"),
        ("hybrid_fv", ["transfer.reuse=encoder", "features.extractor.length=12"], "shape 30.*shape 24"),
        ("hybrid_fv", [], r"transfer.reuse=None.*'encoder'"),
    ],
)
def test_transfers_that_cannot_work_are_refused(bases, target, tmp_path, base, choices, message):
    with pytest.raises(SystemExit, match=message):
        train(target, tmp_path, f"transfer.model={bases[base]}", *choices)
    assert not (tmp_path / "cache").exists()


def test_a_model_that_was_fitted_on_the_test_videos_is_refused(bases, tiny_set, tmp_path):
    with pytest.raises(SystemExit, match="fitted on 15 of this run's test videos"):
        train(tiny_set / "train", tmp_path, f"transfer.model={bases['hybrid_fv']}", "transfer.reuse=encoder")


def test_in_a_published_set_a_seen_name_is_enough(bases, tmp_path):
    (root := tmp_path / "jhmdb").joinpath("splits").mkdir(parents=True)
    for label in "ab":
        for index, name in enumerate(("000", "new")):
            write_video(root / f"ReCompress_Videos/{label}/{name}.avi", moving_patch((1, index), seed=ord(label)))
        (root / f"splits/{label}_test_split1.txt").write_text("new.avi 1\n000.avi 2")
    with pytest.raises(SystemExit, match="fitted on 2 of"):
        train(root, tmp_path, "dataset=jhmdb", f"transfer.model={bases['hybrid_fv']}", "transfer.reuse=encoder")
