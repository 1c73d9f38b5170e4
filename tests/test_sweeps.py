"""Multiruns in one process."""

import csv
import json
import math
import subprocess
import sys
from collections import Counter
from statistics import fmean

import pytest
from hydra import compose, initialize_config_dir

from actrec import Recognizer
from actrec.classifiers import hybrid
from actrec.classifiers.hybrid import HybridClassifier
from actrec.classifiers.stack import StackModule
from actrec.cli.config import resolved
from actrec.cli.main import CONFIG_DIR
from actrec.cli.multirun import Multirun
from actrec.encoders.fisher import FisherEncoder
from actrec.sweep import plots
from actrec.sweep.table import Row, ranking, top, winners
from tests.runs import call, overrides, read_run, train

QUICK = ["features=idt", "trainer.max_epochs=6"]
GRID = [*QUICK, "classifier.width=16,32", "classifier.depth=1,2", "classifier.dropout=0.0,0.5"]


def read_table(path):
    with path.open(encoding="utf-8", newline="") as table:
        return list(csv.DictReader(table))


def sweep(root, folder, *extra):
    call("train", "-m", *overrides(root, folder, *extra))
    return read_table(folder / "run/sweep.csv")


def spy(monkeypatch, owner, name, note=lambda *_, **__: 1):
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *a, **k: calls.append(note(*a, **k)) or original(*a, **k))
    return calls


def test_hybrid480_is_the_papers_grid_and_composes_as_single_runs_do(monkeypatch, tmp_path):
    plans = []
    monkeypatch.setattr(Multirun, "run", lambda self, _: plans.append(self._plan))
    call("train", "-m", "experiment=hybrid_fv_pca", "sweep=hybrid480", "dataset=ucf101", f"output_dir={tmp_path}")
    [plan] = plans
    names = ("width", "depth", "dropout", "batch_size")
    grid = {tuple(each.settings["classifier"][name] for name in names) for each in plan.configurations}
    assert len(grid) == len(plan.configurations) == 480
    assert [sorted(set(column)) for column in zip(*grid, strict=True)] == [
        [512, 1024, 2048, 4096],
        [1, 2, 3, 4],
        [tenths / 10 for tenths in range(10)],
        [128, 256, 512],
    ]
    assert len(plan.vector_groups) == 1
    with initialize_config_dir(str(CONFIG_DIR), version_base="1.3"):
        assert resolved(compose("config", plan.configurations[317].overrides)) == plan.configurations[317].settings


def test_each_row_is_its_single_run_and_the_winner_is_saved(tiny_set, tmp_path, monkeypatch):
    stacks = spy(monkeypatch, StackModule, "data", lambda self, *_, **__: len(self.members))
    reductions = spy(monkeypatch, hybrid, "fit_whitening")
    rows = sweep(tiny_set, tmp_path, *GRID)
    # Five differ: one at depth 1, and two stacks of two. Each chooses its epoch and is refitted, and so is the winner.
    assert Counter(stacks) == {1: 4, 2: 4}
    assert len(reductions) == 4
    assert len(rows) == 8
    for row in rows[1::2]:
        own = [f"{key}={value}" for key, value in row.items() if key.startswith("classifier.")]
        call("train", *overrides(tiny_set, tmp_path, *QUICK, *own, f"output_dir={tmp_path / 'one'}"))
        metrics, predictions = read_run(tmp_path / "one")
        assert float(row["test_score"]) == pytest.approx(metrics["score"], abs=1e-3)
        assert f"validation videos ({float(row['val_score']):.1f} %)" in " ".join(metrics["notes"])
        for alone, swept in zip(predictions, read_run(tmp_path / "run" / row["number"])[1], strict=True):
            assert float(swept["left"]) == pytest.approx(float(alone["left"]), abs=1e-5)
    [winner] = [row for row in rows if row["winner"] == "1"]
    assert float(winner["val_score"]) == max(float(row["val_score"]) for row in rows)
    metrics, predictions = read_run(tmp_path / "run")
    assert (metrics["score"], predictions) == (
        pytest.approx(float(winner["test_score"]), abs=1e-3),
        read_run(tmp_path / "run" / winner["number"])[1],
    )
    score = Recognizer.load(tmp_path / "run/model").predict(predictions[0]["path"]).scores["left"]
    assert score == pytest.approx(float(predictions[0]["left"]), abs=1e-4)
    svm, _ = train(tiny_set, tmp_path / "svm", *QUICK, "classifier=svm")
    assert float(winner["test_gain"]) == pytest.approx(100 * (metrics["score"] / svm["score"] - 1), abs=1e-3)


def test_scrambling_the_test_labels_moves_no_choice(tiny_set, tmp_path):
    honest = sweep(tiny_set, tmp_path / "a", *GRID)
    for old, new in (("left", "spare"), ("right", "left"), ("down", "right"), ("spare", "down")):
        (tiny_set / "test" / old).rename(tiny_set / "test" / new)
    scrambled = sweep(tiny_set, tmp_path / "b", *GRID)
    assert [row["test_score"] for row in honest] != [row["test_score"] for row in scrambled]
    assert [(row["val_score"], row["winner"]) for row in honest] == [
        (row["val_score"], row["winner"]) for row in scrambled
    ]
    assert len({(tmp_path / name / "run/model/weights.safetensors").read_bytes() for name in "ab"}) == 1


def test_a_stopped_sweep_keeps_its_finished_configurations(tiny_set, tmp_path, monkeypatch):
    expected, fit, done = sweep(tiny_set, tmp_path / "unbroken", *GRID), HybridClassifier.fit_together, []

    def stop_once(stack, *arguments, **options):
        done.append(len(stack))
        if len(done) == 3:
            raise KeyboardInterrupt
        fit(stack, *arguments, **options)

    monkeypatch.setattr(HybridClassifier, "fit_together", staticmethod(stop_once))
    with pytest.raises(SystemExit, match="130"):
        sweep(tiny_set, tmp_path, *GRID)
    assert sweep(tiny_set, tmp_path, *GRID) == expected
    assert done == [1, 2, 2, 2, 1]  # the third stack again, and the winner's model
    assert sweep(tiny_set, tmp_path, *GRID) == expected
    assert len(done) == 5


def test_failures_are_listed_and_the_rest_go_on(tiny_set, tmp_path, monkeypatch, capsys):
    learn = StackModule.data

    def out_of_memory(self, *arguments, **options):
        if any(member.dropout == 0.25 for member in self.members):
            raise RuntimeError("out of memory <b>")
        return learn(self, *arguments, **options)

    monkeypatch.setattr(StackModule, "data", out_of_memory)
    rows = sweep(tiny_set, tmp_path, *QUICK, "classifier.width=16,90000000000", "classifier.dropout=0.25,0.5")
    assert [bool(row["test_score"]) for row in rows] == [False, True, False, False]
    assert rows[0]["error"] == "out of memory <b>"
    assert "of memory, and this machine has" in rows[3]["error"]
    assert "Failed: 3 of 4" in capsys.readouterr().out
    assert "out of memory &lt;b&gt;" in (tmp_path / "run/report.html").read_text()
    with pytest.raises(SystemExit, match="No configuration finished"):
        sweep(tiny_set, tmp_path, *QUICK, "classifier.width=16,32", "classifier.dropout=0.25")


@pytest.mark.parametrize(
    ("mistakes", "messages"),
    [
        (["classifier.dropout=0.5,1.5", "classifier.depth=2,0"], ["dropout=1.5", "depth=0"]),
        (["classifier.widht=8,16"], ["widht"]),
        (["classifier=hybrid,svm", "classifier.width=8"], ["width"]),
        (["encoder=fisher,fishr"], ["fishr"]),
        (["encoder.pca_fraction=0.5,2"], ["pca_fraction=2"]),
        (["dataset=folder,jhmdb"], ["J-HMDB"]),
        (["features=idt,resnext101"], ["resnext-101-64f-kinetics.pth"]),
        (["classifier.width=8,16", "device=gpu"], ["device=gpu"]),
        (["classifier.width=8,16", "device=cuda:99"], ["CUDA devices"]),
    ],
)
def test_a_mistake_anywhere_in_a_sweep_is_refused_before_any_work(tiny_set, tmp_path, capsys, mistakes, messages):
    with pytest.raises(SystemExit) as stop:
        sweep(tiny_set, tmp_path, *mistakes)
    printed = f"{stop.value.code}{capsys.readouterr().err}"
    assert all(message in printed for message in messages), printed
    assert "Traceback" not in printed
    assert not (tmp_path / "cache").exists()


def test_a_grid_over_every_stage_fits_each_shared_one_once(tiny_set, tmp_path, monkeypatch, capsys):
    fits = spy(monkeypatch, FisherEncoder, "fit")
    other = (tiny_set / "train").rename(tmp_path / "=other")
    grid = [f"dataset.root='{other}','{tiny_set / 'test'}'", "encoder.sta=true,false", "classifier=svm,svm_gaussian"]
    monkeypatch.setattr("actrec.training.fitting.FEW_VIDEOS", 0)
    rows = sweep(tiny_set, tmp_path, *QUICK, *grid, "dataset.split=1")
    assert len(fits) == 2 * 2 + 2  # for each data set and encoder, and for each winner's refit on all the videos
    assert [row["dataset"] for row in rows] == ["'=other"] * 4 + ["test"] * 4
    assert [sum(int(row["winner"]) for row in own) for own in (rows[:4], rows[4:])] == [1, 1]
    assert len(read_table(tmp_path / "run/ranking.csv")) == 4
    assert all(Recognizer.load(tmp_path / f"run/dataset{n}/model").classes == ["down", "left", "right"] for n in (1, 2))
    capsys.readouterr()
    call("compare", str(tmp_path / "run"), "--csv")
    assert len(capsys.readouterr().out.splitlines()) == 1 + 8


def test_the_supervised_reduction_sweeps_over_seeds_and_splits(tiny_set, tmp_path):
    grid = ["experiment=hybrid_fv", "classifier.width=8", "classifier.seed=1,2,3", "dataset.split=all"]
    rows = sweep(tiny_set / "train", tmp_path, *QUICK, *grid)
    metrics = json.loads((tmp_path / "run/metrics.json").read_bytes())
    chosen = [note.split()[3] for note in metrics["notes"] if "Configuration" in note]
    assert set(chosen) == {row["number"] for row in rows if row["winner"] == "1"}
    assert metrics["splits"] == {
        str(n): read_run(tmp_path / "run" / own)[0]["splits"][str(n)] for n, own in enumerate(chosen, 1)
    }


def row(number, val, test, *, loss=1.0, contest=0, svm=50.0, trial="", **settings):
    scores = {"val_scores": val, "val_losses": [loss] * len(val), "test_scores": test, "test_score": fmean(test)}
    return Row(
        number=number,
        trial=trial or str(number),
        settings=settings,
        contest=contest,
        dataset="",
        svm=(svm, svm),
        **scores,
    )


def test_each_split_has_its_own_winner_and_twins_count_once():
    rows = [
        row(0, [60, 90], [1, 1]),
        row(1, [70, 10], [9, 9]),
        row(2, [70, 10], [0, 0], loss=0.5),
        row(3, [60, 90], [1, 1], trial="0"),
    ]
    assert [each.number for each in winners(rows)] == [2, 0]
    assert [each.number for each in top(rows)] == [0, 2, 1]


def test_the_ranking_is_by_mean_relative_gain_and_not_by_mean_score():
    scores = {("a", "x"): (22, 20), ("a", "y"): (80, 80), ("b", "x"): (20, 20), ("b", "y"): (84, 80)}
    rows = [
        row(0, [svm], [test], svm=svm, method=method, dataset=name) for (method, name), (test, svm) in scores.items()
    ]
    assert [(each.settings, each.test_gain) for each in ranking(rows)] == [
        ({"method": "a"}, pytest.approx(5)),
        ({"method": "b"}, pytest.approx(2.5)),
    ]


def test_the_figures_show_the_rows():
    rows = [row(0, [50], [60], w="128", k="$x"), row(1, [55], [70], w="16", k="$x"), row(2, [45], [90], w="16", k="b")]
    means = [line.get_ydata() for line in plots.effects(rows).axes[0].lines[-2:]]
    assert [list(each) for each in means] == [[80, 60], [50, 50]]
    lines = plots.parallel_coordinates(rows).axes[0].collections[0].get_segments()
    assert lines[2][:, 1] == pytest.approx([0, 1, 0, 45 / 46], abs=0.03)
    assert set(plots.pictures(rows)) == {"parallel_coordinates", "effects"}


def test_the_sweeps_training_imports_no_hydra_wandb_or_decoder():
    code = "import sys, actrec.sweep.trials, actrec.classifiers.stack; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"hydra", "wandb", "av", "cv2"} & set(loaded)


def test_tied_configurations_are_each_listed_and_an_svm_can_win_a_tie():
    svm, other_svm = (row(number, [90], [80], loss=math.nan) for number in (0, 2))
    worse, better = row(1, [90], [80], loss=0.7), row(3, [90], [80], loss=0.2)
    assert [each.number for each in top([svm, worse, other_svm, better])] == [0, 3, 2, 1]
    assert (winners([svm, better]), winners([worse, other_svm, better])) == ([svm], [better])


def test_configurations_with_other_validation_videos_do_not_compete(shared_set, tmp_path, capsys):
    rows = sweep(shared_set, tmp_path, *QUICK, "train_per_class=2,50", "classifier=svm,svm_gaussian")
    assert [sum(int(row["winner"]) for row in own) for own in (rows[:2], rows[2:])] == [1, 1]
    assert "train_per_class=2: 2 configurations" in capsys.readouterr().out
