import re

import numpy as np
import pytest
import wandb
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from actrec.evaluation.outputs import report_html
from actrec.evaluation.results import Outcome, Result, SplitResult
from actrec.evaluation.tracking import WandbTracker
from actrec.task import Task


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
    expected = metrics.precision_recall_fscore_support(truth, predicted, labels=[*"abc"], zero_division=np.nan)
    found = np.array([(row.precision, row.recall) for row in result.per_class()], float)
    np.testing.assert_allclose(found.T / 100, expected[:2])


def test_the_report_shows_the_counts_and_needs_no_network():
    page = report_html(result_of([("a", "a"), ("a", "b"), ("a", "b"), ("b", None)]), {})
    assert re.findall(r'title="(.*?)">(\d+)', page) == [("a as a", "1"), ("a as b", "2"), ("b as (unreadable)", "1")]
    assert "25.0 % accuracy" in page
    assert not re.search(r"\bnan\b|https?:|<script|<link", page)


def test_wandb_logs_offline_by_default(tmp_path):
    with WandbTracker().run(tmp_path, {"seed": 1234567}) as log:
        log(result_of([("a", "a"), ("b", "a")], {"val_loss": [0.75, 0.625]}))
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
