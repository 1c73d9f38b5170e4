"""The public modules in a stock Trainer, and Lightning's settings from the commands."""

import csv
import os
import re
from functools import partial

import pytest
import torch
from pytorch_lightning import Callback, Trainer

import actrec
from actrec.classifiers.hybrid import HybridClassifier
from actrec.core.errors import ActrecError
from actrec.lightning import HybridModule, TuningModule, VectorDataModule, WindowDataModule
from actrec.lightning.options import TrainerOptions
from actrec.nn import FisherVector
from tests.runs import call, overrides, read_run, start, train
from tests.stand_ins import Toy
from tests.test_classifiers import blobs, fitted
from tests.test_groups import small
from tests.test_sweeps import sweep

pytestmark = pytest.mark.filterwarnings("ignore:.*(workers|logging interval|LeafSpec|eval mode|val_dataloader)")

QUICK = ["features=idt", "classifier.width=32", "trainer.max_epochs=6"]


def stock(**arguments):
    quiet = {
        "logger": False,
        "enable_checkpointing": False,
        "enable_progress_bar": False,
        "enable_model_summary": False,
    }
    return Trainer(**quiet | arguments, devices=1)


@pytest.mark.parametrize("optimizer", [None, partial(torch.optim.SGD, lr=0.1), torch.optim.AdamW])
@pytest.mark.parametrize("kind", ["vectors", "descriptors", "windows"])
def test_every_parameter_moves_in_a_stock_trainer(shared_set, tmp_path, kind, optimizer):
    if kind == "vectors":
        data = actrec.vector_data(shared_set, **small(tmp_path))
        module = HybridModule(data.vectors.shape[1], 3, widths=[16, 16], optimizer=optimizer)
    elif kind == "descriptors":
        data = actrec.descriptor_data(shared_set, **small(tmp_path))
        layer = FisherVector.from_encoder(data.encoder)
        module = HybridModule(layer.size, 3, widths=[16], front=layer, optimizer=optimizer)
    else:
        paths = sorted(shared_set.glob("train/*/*"))
        data = WindowDataModule(Toy(), paths, torch.arange(15) // 5, held_out=[0, 5], tested=[10], batch_size=4)
        module = TuningModule(Toy(), 3, optimizer=optimizer)
    before = {name: each.clone() for name, each in module.named_parameters() if each.requires_grad}
    (trainer := stock(max_epochs=2)).fit(module, data)
    assert [name for name, old in before.items() if torch.equal(old, module.get_parameter(name))] == []
    assert trainer.callback_metrics.keys() >= {"train_loss", "val_loss", "val_score"}
    assert len(module.curves[0]["val_score"]) == 2
    assert trainer.test(module, data, verbose=False)[0].keys() == {"test_loss", "test_score"}
    assert torch.cat(trainer.predict(module, data)).sum(1).tolist() == pytest.approx([1] * len(data.targets))


def test_a_hybrid_module_learns_and_comes_back_from_its_checkpoint(tmp_path):
    data, module = blobs(60), HybridModule(5000, 3, widths=[32])
    (trainer := stock(max_epochs=15)).fit(module, VectorDataModule(data.vectors, data.targets, held_out=range(9)))
    trainer.save_checkpoint(tmp_path / "a.ckpt")
    again = HybridModule.load_from_checkpoint(tmp_path / "a.ckpt").eval()
    assert again.curves[0]["val_score"][-1] == 100
    assert torch.equal(again(data.vectors), module.eval()(data.vectors))


@pytest.mark.parametrize("reduction", ["pca", "supervised"])
def test_a_stack_trains_as_the_public_module_does(reduction):
    """They draw other random numbers, so there is no dropout, and one batch."""
    data, settings = (
        blobs(45),
        {"reduction": reduction, "depth": 3, "dropout": 0, "max_epochs": 6, "precision": "32-true"},
    )
    stacked = fitted(data, **settings)
    plain = fitted(data._replace(trainer=TrainerOptions({"log_every_n_steps": 1})), **settings)
    for name, curve in stacked.curves().items():
        assert plain.curves()[name] == pytest.approx(curve, rel=0.01, abs=1e-3), name
    # Adam turns the rounding of a gradient near zero into a part of a step.
    torch.testing.assert_close(plain.scores(data.vectors), stacked.scores(data.vectors), atol=0.01, rtol=0)


class Watcher(Callback):
    """Reads the CSV log while the fit runs, and may stop it."""

    def __init__(self, stop_at=None):
        self.epochs, self.rows, self.stop_at = [], [], stop_at

    def on_train_epoch_start(self, trainer, module):
        if len(self.epochs) == self.stop_at:
            raise KeyboardInterrupt
        self.epochs.append(trainer.current_epoch)
        if trainer.logger and trainer.current_epoch:
            with open(f"{trainer.logger.log_dir}/metrics.csv") as file:  # noqa: PTH123
                self.rows.append(sum(bool(row["train_loss"]) for row in csv.DictReader(file)))


def test_curves_are_logged_while_training_runs_and_a_stopped_fit_resumes(shared_set, tmp_path):
    def run(name, watcher):
        trainer = {"max_epochs": 6, "enable_checkpointing": True, "callbacks": [watcher]}
        settings = small(tmp_path, classifier=HybridClassifier(width=32), trainer=trainer, logger="csv")
        return actrec.train(shared_set, output_dir=tmp_path / name, **settings).result

    unbroken = run("unbroken", first := Watcher())
    assert first.rows[:5] == [1, 2, 3, 4, 5]
    with pytest.raises(KeyboardInterrupt):
        run("stopped", Watcher(stop_at=4))
    assert run("stopped", second := Watcher()).table() == unbroken.table()
    assert (second.epochs, second.rows) == (first.epochs[4:], first.rows[3:])


@pytest.mark.parametrize("logger", ["csv", "tensorboard"])
def test_any_trainer_argument_and_callbacks_from_the_command_line(shared_set, tmp_path, logger):
    stop = "{_target_: pytorch_lightning.callbacks.EarlyStopping, monitor: val_loss, min_delta: 99, patience: 2}"
    best = "{_target_: pytorch_lightning.callbacks.ModelCheckpoint, monitor: val_loss}"
    own = [*QUICK, f"logger={logger}", "trainer.gradient_clip_val=0.5", f"trainer.callbacks=[{stop}, {best}]"]
    call("train", *(each for each in overrides(shared_set, tmp_path, *own) if not each.startswith("logger.")))
    assert re.search(r"Epoch \d of 3 ", " ".join(read_run(tmp_path / "run")[0]["notes"]))
    assert len(list(tmp_path.glob("run/checkpoints/split1-*/epoch=*.ckpt"))) == 1
    assert any(b"val_score" in path.read_bytes() for path in tmp_path.glob("run/logs/split1/*"))


def test_a_wrong_trainer_argument_is_refused_before_any_work(shared_set, tmp_path):
    for trainer, message in (({"epochs": 3}, r"trainer\.epochs"), ({"gradient_clip_val": "x"}, "gradient_clip_val")):
        with pytest.raises(ActrecError, match=message):
            actrec.fit(shared_set, **small(tmp_path / "cache", trainer=trainer))
    assert not (tmp_path / "cache").exists()


def test_a_sweep_over_a_trainers_argument(shared_set, tmp_path):
    sweep(shared_set, tmp_path, *QUICK, "trainer.accumulate_grad_batches=1,3", "classifier.batch_size=4")
    assert len({read_run(tmp_path / "run" / job)[1][0]["left"] for job in "01"}) == 2


class Ranks(Callback):
    def __init__(self, folder):
        self.folder = folder

    def on_train_end(self, trainer, module):
        torch.save(module.output.weight.detach(), f"{self.folder}/{trainer.global_rank}.pt")


def test_two_processes_train_one_network(shared_set, tmp_path):
    ranks = f"trainer.callbacks=[{{_target_: tests.test_lightning.Ranks, folder: {tmp_path}}}]"
    own = [*QUICK, "trainer.strategy=ddp", "trainer.devices=2", "trainer.accelerator=cpu", "logger.mode=offline", ranks]
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if os.uname().sysname == "Darwin" else "lo", "MASTER_ADDR": "127.0.0.1"}
    process = start("train.py", *overrides(shared_set, tmp_path, *own), env=os.environ | loopback)
    printed, _ = process.communicate(timeout=300)
    assert process.returncode == 0, printed
    first, second = (torch.load(tmp_path / f"{rank}.pt") for rank in range(2))
    assert torch.equal(first, second)
    assert torch.equal(actrec.Recognizer.load(tmp_path / "run").classifier.network.output.weight[0], first)
    assert "of 6 was best on validation" in printed


def test_optuna_optimises_the_validation_score(shared_set, tmp_path, capsys):
    search = [
        "hydra/sweeper=optuna",
        "hydra.sweeper.n_trials=3",
        "hydra.sweeper.n_jobs=1",
        "hydra.sweeper.direction=maximize",
    ]
    call(
        "train",
        "-m",
        *overrides(
            shared_set, tmp_path, "features=idt", "classifier=svm", *search, "classifier.C=tag(log,interval(1e-6,100))"
        ),
    )
    scores = [float(each) for each in re.findall(r"Validation score: ([\d.]+)", capsys.readouterr().out)]
    best = re.search(r"best_value: ([\d.]+)", (tmp_path / "run/optimization_results.yaml").read_text())
    assert (len(scores), float(best[1])) == (3, pytest.approx(max(scores), abs=0.1))


def test_end_to_end_tunes_the_fisher_layers_and_saves_what_it_scored(tiny_set, tmp_path):
    train(tiny_set, tmp_path, "experiment=hybrid_fv", *QUICK)
    fixed = actrec.Recognizer.load(tmp_path / "run").branches[0].encoder.tensors()
    metrics, rows = train(tiny_set, tmp_path, "experiment=hybrid_fv_e2e", *QUICK)
    model = actrec.Recognizer.load(tmp_path / "run")
    assert metrics["score"] == 100
    assert [
        name for name, x in model.branches[0].encoder.tensors().items() if torch.allclose(x, fixed[name], 0, 1e-7)
    ] == []
    assert model.predict(rows[0]["path"]).scores["left"] == pytest.approx(float(rows[0]["left"]), abs=1e-4)
    with pytest.raises(SystemExit, match="needs a hybrid classifier"):
        train(tiny_set, tmp_path, "experiment=hybrid_fv_e2e", "classifier=svm")
