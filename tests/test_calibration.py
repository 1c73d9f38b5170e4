"""Probabilities and confidence intervals, against scipy, scikit-learn and simulation."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn.linear_model import LogisticRegression

from actrec.classifiers.base import TrainingSet
from actrec.classifiers.calibration import Calibration
from actrec.classifiers.hybrid import HybridClassifier
from actrec.classifiers.svm import GaussianSVM, LinearSVM
from actrec.core.logits import fit_calibration
from actrec.evaluation.interval import interval
from tests.test_classifiers import CPU, TASK, blobs


def test_a_known_temperature_is_found_for_each_classifier():
    true = 2 * torch.randn(5000, 4, generator=torch.manual_seed(0))
    targets = torch.multinomial(true.softmax(1), 1) == torch.arange(4)
    scales, shifts = fit_calibration(torch.stack([true * 5, true / 8 + 3], dim=1), targets, multi_label=False)
    assert scales.tolist() == pytest.approx([1 / 5, 8], rel=0.05)
    assert not shifts.any()


def test_with_several_labels_it_is_logistic_regression():
    margins = torch.randn(2000, 3, generator=torch.manual_seed(0)) / 3 - 1
    targets = torch.rand(2000, 3) < (6 * margins + 4).sigmoid()
    expected = LogisticRegression(alpha=1e-9).fit(margins.reshape(-1, 1), targets.ravel())
    found = torch.cat(fit_calibration(margins[:, None], targets, multi_label=True))
    assert found.tolist() == pytest.approx([expected.coef_.item(), expected.intercept_.item()], rel=0.02)


@given(st.integers(0, 99), st.integers(1, 30), st.booleans())
def test_the_order_of_the_classes_never_changes(seed, n, several):
    logits = torch.randn(n, 4, generator=torch.manual_seed(seed))
    fitted = fit_calibration(logits[:, None], torch.randint(4, (n, 1)) == torch.arange(4), multi_label=several)
    assert torch.equal(Calibration(*fitted, multi_label=several)(logits).argmax(1), logits.argmax(1))


def test_a_few_right_answers_do_not_justify_certainty():
    targets = torch.eye(3, dtype=torch.bool).repeat(4, 1)
    fitted = fit_calibration(50.0 * targets[:, None], targets, multi_label=False)
    assert float(Calibration(*fitted, multi_label=False)(50.0 * targets).max()) == pytest.approx(13 / 14, abs=1e-3)


@pytest.mark.parametrize("classifier", [LinearSVM(), GaussianSVM(gamma=0.5), HybridClassifier(width=64, max_epochs=15)])
def test_confidence_matches_accuracy_on_new_vectors(classifier):
    labels = torch.arange(2600) % 3
    noise = torch.randn(2600, 800, generator=torch.manual_seed(0))
    vectors, targets = (
        torch.nn.functional.normalize(noise + 2 * torch.eye(800)[labels]),
        labels[:, None] == torch.arange(3),
    )
    classifier.fit(
        TrainingSet(vectors[:600], targets[:600], TASK, [*np.arange(600).reshape(3, -1)]), seed=0, device=CPU
    )
    confidence, predicted = classifier.scores(vectors[600:]).max(1)
    assert float(confidence.mean()) == pytest.approx(float((predicted == labels[600:]).float().mean()), abs=0.08)


@pytest.mark.parametrize("classifier", [LinearSVM(), HybridClassifier(width=64, max_epochs=15)])
def test_it_is_fitted_on_the_vectors_whose_encoder_did_not_see_the_fold(classifier):
    data = blobs(45, n_held_out=21)
    classifier.fit(data._replace(unseen=data.vectors[torch.randperm(45)]), seed=0, device=CPU)
    doubtful = classifier.calibration.scale
    classifier.fit(data, seed=0, device=CPU)
    assert doubtful < classifier.calibration.scale


@given(st.integers(0, 60), st.integers(1, 40))
def test_independent_videos_give_wilsons_interval(n_wrong, n_right):
    right = np.arange(n := n_wrong + n_right) < n_right
    found = interval(100 * right.mean(), n, [*map(str, range(n))], lambda kept: 100 * right[kept].mean())
    expected = binomtest(n_right, n).proportion_ci(method="wilson")
    assert found == pytest.approx(100 * np.array(expected), abs=100 / n)


def test_the_interval_covers_the_truth_when_a_persons_videos_agree():
    rng, groups, covered = np.random.default_rng(0), np.repeat([*map(str, range(20))], 10), []
    for _ in range(300):
        right = rng.random(200) < rng.beta(0.8, 0.2, 20).repeat(10)
        low, high = interval(100 * right.mean(), 200, groups, lambda kept, right=right: 100 * right[kept].mean())
        covered.append(low <= 80 <= high)
    assert 0.9 < np.mean(covered) < 0.99
