"""Stages on CUDA against the CPU, and on torch's meta device, which refuses a stray tensor without a GPU."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import actrec
from actrec.classifiers.dense import StackAdam
from actrec.classifiers.hybrid import HybridClassifier, reduced
from actrec.classifiers.svm import GaussianSVM, LinearSVM
from actrec.core import linalg
from actrec.core.logits import cross_entropy, fit_calibration
from actrec.encoders import kernels
from actrec.encoders.fisher import FisherEncoder
from actrec.encoders.gmm import fit_gmm
from actrec.encoders.pca import fit_pca
from actrec.encoders.rvlad import HFV, LLC, RVLAD
from actrec.encoders.words import VLAD, SoftAssignment, VectorQuantization
from actrec.sweep.trials import TrialRunner
from tests.test_classifiers import CPU, blobs
from tests.test_encoders import CHANNELS, descriptors

CUDA, META = torch.device("cuda"), torch.device("meta")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def classifiers():
    networks = (HybridClassifier(reduction=kind, width=256, max_epochs=30) for kind in ("pca", "supervised"))
    return [LinearSVM(), GaussianSVM(gamma=1), *networks]


def assert_alike(first, second, tolerance):
    assert torch.equal(first.argmax(1), second.argmax(1))
    assert (first - second).abs().mean() < tolerance


@given(st.integers(0, 99), st.integers(1, 300), st.floats(0.1, 200))
def test_the_cpus_own_kernels_are_torchs(seed, size, spread):
    values = spread * torch.randn(size, 32, generator=torch.manual_seed(seed))
    places = kernels.smallest(values.T.contiguous().numpy(), count := min(size, 5))
    assert places.tolist() == values.T.topk(count, largest=False).indices.tolist()
    powers = torch.rand(size, 1 + seed)
    expected = values.double().softmax(1).T @ powers.double()
    for negligible in (0, 0.01):  # at most that share of a component's mass may be skipped
        kernels.add_weighted(
            values.numpy().copy(), powers.numpy(), negligible, sums := torch.zeros_like(expected).numpy()
        )
        allowed = (negligible + 1e-4) * values.double().softmax(1).sum(0)[:, None] + 1e-9
        assert ((expected - torch.as_tensor(sums)).abs() <= allowed).all()


def test_a_gram_matrix_is_whole_though_half_is_computed(monkeypatch):
    monkeypatch.setattr(linalg, "BAND_ROWS", 7)
    vectors = blobs(30).vectors
    torch.testing.assert_close(linalg.gram(vectors, CPU), vectors.double() @ vectors.double().T, atol=1e-6, rtol=0)


@pytest.mark.parametrize("kind", [VectorQuantization, SoftAssignment, VLAD, LLC, RVLAD, HFV])
def test_codebook_encoders_stay_on_their_device(kind):
    (encoder := kind(codebook="global", n_words=6)).fit(descriptors(200), CHANNELS)
    assert encoder.to(META)([descriptors(50), descriptors(9)]).is_meta


def test_fitting_stays_on_the_datas_device():
    x = torch.empty(500, 8, device=META)
    assert fit_gmm(fit_pca(x, 4)(x), 5, n_iterations=2, generator=torch.manual_seed(0)).means.is_meta
    for several in (False, True):
        assert all(each.is_meta for each in fit_calibration(x[:, None], x > 0, multi_label=several))


@pytest.mark.parametrize("classifier", classifiers())
def test_classifiers_stay_on_their_device(classifier):
    classifier.fit(data := blobs(18), seed=0, device=CPU)
    assert classifier.calibration.to(META)(classifier.to(META)(data.vectors.to(META))).is_meta


def test_a_stacks_training_step_stays_on_its_device(monkeypatch):
    (classifier := classifiers()[3]).fit(data := blobs(18), seed=0, device=CPU)
    network, given = classifier.network.to(META).requires_grad_(), []
    monkeypatch.setattr(torch, "_fused_adam_", lambda *lists, **_: given.extend(x for own in lists for x in own))
    logits = network(reduced(classifier.pca, data.vectors)[:, None].to(META), measure=True)
    cross_entropy(logits, data.targets[:, None].to(META), multi_label=False).sum().backward()
    StackAdam(network, rate=0.1).step()
    assert {each.device for each in given} == {META}


@needs_gpu
@pytest.mark.parametrize("number", range(4))
def test_a_classifier_on_cuda_answers_as_on_the_cpu(number):
    """A GPU draws other random numbers, so a network agrees in its answers and not in their last digits."""
    scores = []
    for device in (CPU, CUDA):
        (classifier := classifiers()[number]).fit(blobs(90, n_held_out=30), seed=0, device=device)
        scores.append(classifier.scores(blobs(30, seed=1).vectors))
    assert_alike(*scores, 1e-3 if number < 2 else 0.1)


@needs_gpu
def test_a_sweeps_stack_on_cuda_answers_as_on_the_cpu():
    stack = [HybridClassifier(width=256, max_epochs=30, dropout=rate) for rate in (0, 0.2, 0.4)]
    on_cpu, on_cuda = (
        TrialRunner(lambda: (blobs(90, n_held_out=30), blobs(30, seed=1).vectors), seed=0, device=device).run(stack)
        for device in (CPU, CUDA)
    )
    for first, second in zip(on_cpu, on_cuda, strict=True):
        assert_alike(first.scores, second.scores, 0.1)


@needs_gpu
def test_a_model_from_a_gpu_predicts_alike_on_both(shared_set, tmp_path):
    result, _ = actrec.train(shared_set, encoder=FisherEncoder(n_components=8), cache_dir=tmp_path, output_dir=tmp_path)
    for device in ("cpu", "cuda"):
        model = actrec.Recognizer.load(tmp_path, device=device)
        found = [list(each.scores.values()) for _, each in model.predict_all(shared_set / "test")]
        assert found == [pytest.approx(outcome.scores, abs=5e-3) for outcome in result.outcomes]
        assert model.timeline(result.outcomes[0].path)[0].label == result.outcomes[0].predicted[0]
