"""The guided SVM, the weights of a fusion, and the learning curve, on vectors whose truth is known."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.svm import LinearSVC
from torch.nn.functional import normalize

from actrec.classifiers.base import TrainingSet
from actrec.classifiers.guided import GuidedSVM, compared, squared_hinge
from actrec.core.task import Task
from actrec.evaluation.learning_curve import CurvePoint, curve_remark, mean_curve
from actrec.training.fusion import Evidence, choose
from actrec.training.fusion_advice import fusion_advice
from tests.runs import train

CPU = torch.device("cpu")
N_CLASSES = 12
TASK = Task(classes=list("abcdefghijkl"))
CENTRES = normalize(torch.randn(N_CLASSES, 64, generator=torch.Generator().manual_seed(0)))


def drawn(per_class, noise=0.3, seed=1, centres=CENTRES):
    labels = torch.arange(N_CLASSES).repeat(per_class)
    offsets = noise * torch.randn(len(labels), centres.shape[1], generator=torch.Generator().manual_seed(seed))
    return normalize(centres[labels] + offsets), torch.eye(N_CLASSES, dtype=torch.bool)[labels]


def fitted(per_class, *priors, task=TASK):
    data = TrainingSet(*drawn(per_class), task, priors=lambda: [prior - prior.mean(0) for prior in priors])
    (classifier := GuidedSVM()).fit(data, seed=0, device=CPU)
    return classifier


def accuracy(classifier):
    vectors, targets = drawn(100, seed=2)
    return TASK.score(targets.numpy(), classifier.scores(vectors).numpy())


@given(st.integers(0, 99), st.integers(3, 40), st.sampled_from([0.1, 1, 100]))
def test_the_solver_finds_liblinears_optimum(seed, n_videos, c):
    rng = np.random.default_rng(seed)
    vectors, signs = rng.normal(size=(n_videos, 8)) / 3, np.where(np.arange(n_videos) % 3, -1.0, 1.0)
    system = torch.tensor(vectors @ vectors.T + 1 + np.eye(n_videos) / (2 * c))
    found = squared_hinge(system, torch.tensor(signs)[:, None], torch.zeros(n_videos, 1))[:, 0].numpy()
    expected = LinearSVC(C=c, tol=1e-10, dual=False).fit(vectors, signs).decision_function(vectors)
    np.testing.assert_allclose((vectors @ vectors.T + 1) @ found, expected, atol=2e-3)


def test_the_saved_weights_give_the_solvers_margins():
    (vectors, targets), prior = drawn(3), CENTRES - CENTRES.mean(0)
    expected = compared(vectors, [prior], targets, CPU).margins(np.arange(24), np.arange(24, 36))
    torch.testing.assert_close(fitted(2, CENTRES)(vectors[24:]), expected.float(), atol=1e-3, rtol=0)


@pytest.mark.parametrize("per_class", [1, 2, 8])
def test_true_names_help_and_others_cost_nothing(per_class):
    without = accuracy(fitted(per_class))
    assert accuracy(fitted(per_class, CENTRES)) > without + 5
    meaningless = torch.randn(CENTRES.shape, generator=torch.Generator().manual_seed(5))
    for prior in (CENTRES.roll(1, 0), -CENTRES, meaningless, torch.ones_like(CENTRES)):
        assert accuracy(fitted(per_class, prior)) == without
    some_swapped = CENTRES[[1, 0, 3, 2, *range(4, N_CLASSES)]]
    assert accuracy(fitted(per_class, some_swapped)) >= without


def test_several_labels_a_video_and_a_class_in_every_video():
    vectors, targets = drawn(6, noise=0.1)
    targets[:, 0], targets[:, 1] = True, targets[:, 1] | targets[:, 2]
    task = Task(classes=TASK.classes, metric="mAP", multi_label=True)
    data = TrainingSet(vectors, targets, task, np.split(np.arange(72), 3), priors=lambda: [CENTRES])
    (classifier := GuidedSVM()).fit(data, seed=0, device=CPU)
    assert torch.equal(classifier.scores(vectors) > 0.5, targets)


def weights_for(per_class, *branches, groups=None):
    """A branch is its vectors, and then any priors."""
    targets, rows = drawn(per_class)[1], np.arange(per_class * N_CLASSES)
    views = [compared(vectors, priors, targets, CPU) for vectors, *priors in branches]
    folds = np.array_split(rows, min(per_class, 5)) if per_class > 1 else []
    weights, _ = choose(Evidence(views, rows if groups is None else groups), rows, folds, TASK)
    return (weights / weights.sum()).tolist()


def useless(per_class, seed=7):
    return drawn(per_class, 0.05, seed, CENTRES[:1].expand(N_CLASSES, -1))[0]


@pytest.mark.parametrize("per_class", [2, 4, 12])
def test_useful_branches_are_kept_and_useless_ones_dropped_wherever_they_stand(per_class):
    first, second = (drawn(per_class, 0.22, seed)[0] for seed in (1, 2))
    weights = weights_for(per_class, [useless(per_class)], [first], [torch.zeros_like(first)], [second])
    assert weights == pytest.approx([0, 0.5, 0, 0.5], abs=0.2)
    assert weights[0] == weights[2] == 0


def test_a_branch_that_only_recognises_the_source_is_dropped():
    """Each class has two sources, with two videos from each."""
    sources = np.arange(48) % 24
    scenes = normalize(torch.randn(24, 64, generator=torch.Generator().manual_seed(3)))[sources]
    assert weights_for(4, [drawn(4)[0]], [scenes], groups=sources) == [1, 0]


def test_a_branch_that_adds_nothing_to_another_is_dropped():
    vectors = drawn(12, 0.2)[0]
    assert weights_for(12, [vectors], [vectors]) == [1, 0]


def test_with_one_video_a_class_names_or_varied_scenes_vouch_for_a_branch():
    first, varied, prior = drawn(1)[0], drawn(1, 0.1, seed=2)[0], CENTRES - CENTRES.mean(0)
    one_setting = normalize(varied + 0.3)
    assert weights_for(1, [first], [one_setting, prior.roll(1, 0)]) == [1, 0]
    assert min(weights_for(1, [first], [one_setting, prior])) > 0.1
    assert min(weights_for(1, [first], [varied])) > 0.1


def test_curves_are_averaged_at_the_sizes_that_all_splits_have():
    first = [CurvePoint(1, 3, 40), CurvePoint(2, 6, 60), CurvePoint(4, 12, 70), CurvePoint(None, 14, 90)]
    curve = mean_curve([first, [CurvePoint(1, 3, 10), CurvePoint(2, 6, 30), CurvePoint(None, 10, 60)]], [2, 1])
    assert curve == [(1, 3, 30), (2, 6, 50), (None, 12, 80)]
    assert curve_remark(curve, "videos").endswith("The last doubling of the videos gained 30.0 points.")


def test_a_learning_curve_on_request_reads_no_video_and_changes_no_score(tiny_set, tmp_path):
    plain, rows = train(tiny_set, tmp_path, "classifier=svm_guided")
    assert "learning_curve" not in plain
    before = set((tmp_path / "cache").rglob("*"))
    metrics, same_rows = train(tiny_set, tmp_path, "classifier=svm_guided", "learning_curve=true")
    assert (same_rows, set((tmp_path / "cache").rglob("*"))) == (rows, before)
    curve = metrics["learning_curve"]
    assert [(point["per_class"], point["videos"]) for point in curve] == [(1, 3), (2, 6), (4, 12), (None, 15)]
    assert curve[-1]["score"] == metrics["score"]
    assert "<h2>Learning curve</h2>" in (tmp_path / "run/report.html").read_text(encoding="utf-8")


def test_a_poor_validation_score_brings_the_cost_of_fusion(tiny_set, tmp_path, capsys):
    train(tiny_set, tmp_path)
    assert "fusion" not in capsys.readouterr().out
    folders = sorted((tiny_set / "train").iterdir())
    for index, path in enumerate(sorted(tiny_set.glob("train/*/*"))):
        path.rename(folders[index % 3] / f"mixed{chr(97 + index)}.avi")
    train(tiny_set, tmp_path)
    assert "experiment=fusion does much better. It would download 2.3 GB" in capsys.readouterr().out
    assert fusion_advice([float("nan")], [100], 1) == []
