import csv
import re
from dataclasses import replace

import numpy as np
import pytest
import wandb
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from actrec.core.task import Task
from actrec.evaluation.outputs import report_html, write_outputs
from actrec.evaluation.results import Outcome, Result, SplitResult
from actrec.evaluation.tracking import WandbTracker
from tests.runs import call


def result_of(pairs, curves=None):
    outcomes = [
        Outcome(str(index), [label], *([[guess], [float(name == guess) for name in "abc"]] if guess else []))
        for index, (label, guess) in enumerate(pairs)
    ]
    splits = [SplitResult(1, 9, outcomes, curves or {})]
    return Result(dataset="set", task=Task(classes=["a", "b", "c"]), splits=splits, skipped={}, motionless=[], notes=[])


@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from(["a", "b", "c", None])), min_size=1))
def test_figures_are_scikit_learns(pairs):
    result, truth, predicted = result_of(pairs), [pair[0] for pair in pairs], [pair[1] or "?" for pair in pairs]
    assert result.score == pytest.approx(100 * metrics.accuracy_score(truth, predicted))
    np.testing.assert_array_equal(result.confusion, metrics.confusion_matrix(truth, predicted, labels=[*"abc?"])[:3])
    options = {"labels": [*"abc"], "average": None, "zero_division": np.nan}
    expected = metrics.precision_recall_fscore_support(truth, predicted, **options)
    found = np.array([(row.precision, row.recall) for row in result.per_class()], float)
    np.testing.assert_allclose(found.T / 100, expected[:2])


@given(st.integers(0, 999), st.integers(1, 30))
def test_average_precision_is_scikit_learns_even_with_ties(seed, n):
    rng = np.random.default_rng(seed)
    targets, scores = rng.random((n, 3)) < 0.4, rng.integers(0, 6, (n, 3)) / 5
    targets[0] = True
    expected = [metrics.average_precision_score(*column) for column in zip(targets.T, scores.T, strict=True)]
    assert Task(classes="abc", metric="mAP").score(targets, scores) == pytest.approx(100 * np.mean(expected))
    assert Task(classes="abc", metric="mAP", background="c").score(targets, scores) == pytest.approx(
        50 * sum(expected[:2])
    )


def test_an_unreadable_video_is_never_retrieved():
    assert (
        Task(classes="a", metric="mAP").score(np.array([[True], [True], [False]]), np.array([[1], [np.nan], [0]])) == 50
    )


def test_a_videos_own_classes_are_not_confused_with_each_other():
    outcomes = [Outcome("0", "ab", "ab", [0.9, 0.8, 0.1]), Outcome("1", "ab", "ac", [0.9, 0.2, 0.6])]
    result = replace(result_of([]), splits=[SplitResult(1, 9, outcomes, {})])
    assert result.confusion.tolist() == [[2, 0, 0, 0], [0, 1, 1, 0], [0, 0, 0, 0]]
    assert [row[1:4] for row in result.per_class()] == [(2, 100, 100), (2, 50, 100), (0, None, 0)]


def test_pairs_are_ranked_by_mistakes_both_ways():
    result = result_of([("a", "b")] * 3 + [("b", "c"), ("c", "b")] * 2 + [("a", "a")] * 9)
    assert result.confused_pairs() == [("b", "c", 2, 2), ("a", "b", 3, 0)]


def test_runs_are_gathered_with_their_spread(tmp_path, capsys):
    splits = [
        result_of([("a", "a")] * right + [("a", "b")] * (4 - right)).splits[0]._replace(number=right)
        for right in (1, 2, 4)
    ]
    write_outputs(replace(result_of([]), splits=splits), tmp_path / "10", {}, ["dataset.root=x", "encoder.sta=false"])
    write_outputs(replace(result_of([("a", "a")]), dataset="set"), tmp_path / "9", {}, ["+note=a|b"])
    call("compare", str(tmp_path), str(tmp_path / "9"), "--csv")
    first, second = csv.DictReader(capsys.readouterr().out.splitlines())
    assert (first["settings"], first["sd"], first["split 2"]) == ("'+note=a|b", "", "")
    assert second["settings"] == "encoder.sta=false"
    assert float(second["sd"]) == pytest.approx(np.std([25, 50, 100], ddof=1), abs=1e-3)
    call("compare", str(tmp_path))
    assert re.search(r"a\\\|b .*\n.* 58.3 +\| 38.2 ", capsys.readouterr().out)
    with pytest.raises(SystemExit, match="no finished run"):
        call("compare", str(tmp_path / "absent"))


def test_the_report_shows_the_counts_and_needs_no_network():
    page = report_html(result_of([("a", "a"), ("a", "b"), ("a", "b"), ("b", None)]), {})
    assert re.findall(r'title="(.*?)">(\d+)', page) == [("a as a", "1"), ("a as b", "2"), ("b as (unreadable)", "1")]
    assert "25.0 % accuracy" in page
    assert re.findall(r'class="curve" d="(.*?)"', page) == ["M0 100V0.0H33.3V0.0H100.0V100", "M0 100V100"]
    assert not re.search(r"\bnan\b|https?:|<script|<link", page)


def test_wandb_logs_offline_by_default(tmp_path):
    with WandbTracker().run(tmp_path, {"seed": 1234567}) as run:
        run.log_result(result_of([("a", "a"), ("b", "a")], {"val_loss": [0.75, 0.625]}))
    wandb.teardown()
    [record] = tmp_path.glob("wandb/offline-run-*/*.wandb")
    for text in (b"1234567", b"split1/val_loss", b"0.625", b"split1_score", b"per_class", b"confusion"):
        assert text in record.read_bytes()


def test_one_setting_puts_wandb_online(tmp_path, monkeypatch):
    def init(**options):
        raise wandb.Error(f"asked for {options['mode']}")

    monkeypatch.setattr(wandb, "init", init)
    with (
        pytest.raises(Exception, match=r"(?s)asked for online.*wandb login"),
        WandbTracker(mode="online").run(tmp_path, {}),
    ):
        pass
