import signal

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_predict
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC

from actrec.classifiers.base import TrainingSet
from actrec.classifiers.hybrid import HybridClassifier, chosen_epoch, reduced
from actrec.classifiers.network import Network
from actrec.classifiers.span import fit_span, like_new_videos
from actrec.classifiers.stack import StackModule
from actrec.classifiers.svm import GaussianSVM, LinearSVM
from actrec.core.logits import cross_entropy
from actrec.core.task import Task
from actrec.lightning.data import VectorDataModule

TASK = Task(classes=["a", "b", "c"])
CPU = torch.device("cpu")
reductions = pytest.mark.parametrize("reduction", ["pca", "supervised"])


def blobs(n, seed=0, n_held_out=9):
    """Unit vectors about three centres, with far more dimensions than rows."""
    centres, labels = torch.randn(3, 5000, generator=torch.manual_seed(99)), torch.arange(n) % 3
    vectors = centres[labels] + 3 * torch.randn(n, 5000, generator=torch.manual_seed(seed))
    folds = [np.arange(n_held_out)] if n_held_out else []
    return TrainingSet(torch.nn.functional.normalize(vectors), labels[:, None] == torch.arange(3), TASK, folds)


def labels_of(data):
    return data.targets.int().argmax(1)


def fitted(data, seed=0, device=CPU, **settings):
    classifier = HybridClassifier(**{"width": 256, "max_epochs": 30, **settings})
    classifier.fit(data, seed=seed, device=device)
    return classifier


def test_the_svm_is_scikit_learns_on_the_vectors_themselves():
    train, test = blobs(30), blobs(12, seed=1)
    svm = LinearSVM(C=1)
    svm.fit(train, seed=0, device=CPU)
    expected = OneVsRestClassifier(SVC(C=1, kernel="linear")).fit(train.vectors.numpy(), labels_of(train).numpy())
    np.testing.assert_allclose(svm(test.vectors), expected.decision_function(test.vectors.numpy()), atol=2e-3)


def test_a_still_training_video_does_not_move_the_svm():
    data, plain, padded = blobs(30, n_held_out=0), LinearSVM(), LinearSVM()
    plain.fit(data._replace(vectors=data.vectors[1:], targets=data.targets[1:]), seed=0, device=CPU)
    data.vectors[0] = 0
    padded.fit(data, seed=0, device=CPU)
    torch.testing.assert_close(padded(data.vectors), plain(data.vectors), atol=1e-3, rtol=0)


def test_the_gaussian_svm_and_its_tuning_are_scikit_learns():
    x = torch.randn(120, 2, generator=torch.manual_seed(0))
    labels = torch.bucketize(x.norm(dim=1), torch.tensor([0.9, 1.5]))  # three rings
    folds, gammas = np.arange(120).reshape(4, -1), (0.001, 1.0, 300.0)
    svm = GaussianSVM(C=3, gamma=gammas)
    svm.fit(TrainingSet(x, labels[:, None] == torch.arange(3), TASK, list(folds)), seed=0, device=CPU)
    rivals = [OneVsRestClassifier(SVC(C=3, gamma=gamma)) for gamma in gammas]
    best = max(
        rivals, key=lambda rival: (cross_val_predict(rival, x.numpy(), labels.numpy(), cv=4) == labels.numpy()).sum()
    )
    assert svm.notes() == [f"Tuning on the training videos gave gamma = {best.estimator.gamma:g}."]
    expected = best.fit(x.numpy(), labels.numpy()).decision_function(x.numpy() + 0.1)
    np.testing.assert_allclose(svm(x + 0.1), expected, atol=1e-2)


def test_tuning_c_avoids_one_that_cannot_fit():
    x = (
        torch.cat([torch.eye(3).repeat(8, 1), torch.eye(3)[[0] * 12]])
        + torch.randn(36, 3, generator=torch.manual_seed(0)) / 9
    )
    svm = LinearSVM(C=(1e-6, 10))
    svm.fit(TrainingSet(x, x > 0.5, TASK, [np.arange(start, 36, 4) for start in range(4)]), seed=0, device=CPU)
    assert svm.notes() == ["Tuning on the training videos gave C = 10."]


def test_the_multi_label_loss_is_summed_over_the_classes():
    logits = torch.randn(9, 4, generator=torch.manual_seed(0))
    targets = logits.flip(0) > 0
    expected = 4 * log_loss(targets.ravel(), logits.sigmoid().ravel())
    assert float(cross_entropy(logits, targets, multi_label=True)) == pytest.approx(expected, rel=1e-5)


def test_a_bag_averages_different_networks_and_is_restored_as_one():
    data = blobs(18)
    bag = HybridClassifier(reduction="supervised", width=256, max_epochs=2, n_models=8)
    bag.restore(fitted(data, reduction="supervised", max_epochs=2, n_models=8).tensors())
    votes = torch.stack(
        [Network(one)(reduced(bag.pca, data.vectors)[:, None])[:, 0].softmax(1) for one in bag.network.members()]
    ).detach()
    assert len(votes.unique(dim=0)) == 8
    torch.testing.assert_close(bag(data.vectors).softmax(1), votes.mean(0))


@reductions
@pytest.mark.parametrize("n_held_out", [0, 9])
def test_the_hybrid_learns_and_is_restored_whole(reduction, n_held_out):
    classifier, test = fitted(blobs(45, n_held_out=n_held_out), reduction=reduction), blobs(30, seed=1)
    scores = classifier.scores(test.vectors)
    assert torch.equal(scores.argmax(1), labels_of(test))
    assert scores.sum(1) == pytest.approx(1, abs=1e-5)
    restored = HybridClassifier(reduction=reduction, width=256, max_epochs=30)
    restored.restore(classifier.tensors())
    assert torch.equal(restored.scores(test.vectors), scores)
    assert restored.notes() == classifier.notes()


@pytest.mark.parametrize(("reduction", "depth", "linear"), [("pca", 1, 1), ("pca", 3, 3), ("supervised", 1, 2)])
def test_depth_counts_the_reduction(reduction, depth, linear):
    network = fitted(blobs(18), reduction=reduction, depth=depth, max_epochs=1).network
    assert len([*network.hidden, network.output]) == linear


def test_the_refit_uses_every_video_for_the_best_number_of_epochs():
    data = blobs(45)
    classifier = fitted(data)
    curves = classifier.curves()
    assert len(curves["val_score"]) == 30
    assert len(curves["refit_loss"]) == chosen_epoch(curves)
    torch.testing.assert_close(classifier.pca.mean, data.vectors.mean(0))


def test_the_epoch_is_chosen_on_a_plateau_and_not_a_lone_peak():
    loss = [9, 8, 7, 6, 5, 4, 3, 2, 2.5, 3]
    assert chosen_epoch({"val_score": [41, 62, 54, 53, 53, 59, 59, 59, 59, 59], "val_loss": loss}) == 8
    assert chosen_epoch({"val_score": list(range(10)), "val_loss": loss}) == 10


def test_the_seed_decides_the_network():
    data = blobs(18)
    first, again, other = (fitted(data, seed, max_epochs=3)(data.vectors) for seed in (0, 0, 1))
    assert torch.equal(first, again)
    assert not torch.allclose(first, other)


@pytest.mark.parametrize(("number", "expected"), [(signal.SIGTERM, SystemExit), (signal.SIGINT, KeyboardInterrupt)])
def test_a_signal_during_training_is_never_taken_for_success(monkeypatch, number, expected):
    handlers = {each: signal.signal(each, signal.default_int_handler) for each in [signal.SIGINT]}
    handlers[signal.SIGTERM] = signal.getsignal(signal.SIGTERM)
    monkeypatch.setattr(StackModule, "on_train_epoch_start", lambda _: signal.raise_signal(number))
    with pytest.raises(expected) as stop:
        fitted(blobs(18))
    for each, handler in handlers.items():
        signal.signal(each, handler)
    assert expected is KeyboardInterrupt or stop.value.code == 143


@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed"])
def test_each_precision_learns(precision):
    test = blobs(30, seed=1)
    assert torch.equal(fitted(blobs(45), precision=precision)(test.vectors).argmax(1), labels_of(test))


@given(st.integers(2, 300), st.sampled_from([2, 3, 128, 512]))
def test_every_video_is_in_one_batch_and_none_is_alone(n, batch_size):
    data = VectorDataModule(torch.zeros(n + 1, 1), torch.arange(n + 1), held_out=[n], batch_size=batch_size)
    batches = [labels for _, labels in data.train_dataloader()]
    assert sorted(torch.cat(batches).tolist()) == list(range(n))
    assert all(2 <= len(batch) <= max(batch_size, 3) for batch in batches)


def test_a_training_vector_moves_halfway_to_what_the_others_explain_of_it():
    u, lengths, _ = torch.linalg.svd(torch.randn(12, 12, generator=torch.Generator().manual_seed(0)).double())
    for row, (own, moved) in enumerate(zip(x := u * lengths, like_new_videos(x), strict=True)):
        others = np.delete(x.numpy(), row, 0).T
        explained = others @ np.linalg.lstsq(others, own.numpy())[0]
        assert moved.numpy() == pytest.approx((own.numpy() + explained) / 2)


def test_a_held_out_video_has_the_place_in_the_span_that_a_new_one_would_get():
    data, cpu = blobs(30), torch.device("cpu")
    without, held_out = fit_span(data.without(0), 99, cpu)[0], data.folds[0]
    expected = reduced(without, data.vectors[held_out])
    torch.testing.assert_close(fit_span(data, 99, cpu)[1][held_out], expected, atol=1e-3, rtol=0)
