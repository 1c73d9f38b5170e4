import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn import decomposition, mixture

from actrec.core.descriptors import Channel, Descriptors, columns
from actrec.core.errors import ActrecError
from actrec.encoders.fisher import FisherEncoder
from actrec.encoders.gmm import GMM, em_step, fit_gmm
from actrec.encoders.pca import Projection, fit_pca, fit_whitening
from actrec.features.idt import IDT
from actrec.nn import FisherVector
from tests import slow

CPU = torch.device("cpu")
CHANNELS = (Channel("a", 6, signed=True), Channel("b", 10))


def descriptors(n, seed=0):
    rng = np.random.default_rng(seed)
    values = rng.random((n, 16)) * np.linspace(1, 0.2, 16)
    return Descriptors(values.astype(np.float32), rng.random((n, 3), np.float32))


def fitted(sample, device=CPU, seed=0, **settings):
    encoder = FisherEncoder(**{"n_components": 5, **settings})
    encoder.fit(sample, CHANNELS, seed=seed, device=device)
    return encoder


def test_pca_is_scikit_learns():
    x = descriptors(40_000).values + 50
    expected = decomposition.PCA(4, svd_solver="full").fit_transform(x.astype(float))
    np.testing.assert_allclose(fit_pca(torch.tensor(x), 4)(torch.tensor(x)), expected, atol=1e-4)


def test_whitening_is_scikit_learns_on_new_rows():
    rng = np.random.default_rng(0)
    x = (rng.normal(size=(40, 30)) * 0.8 ** np.arange(30) @ rng.normal(size=(30, 5000)) + 1).astype(np.float32)
    expected = decomposition.PCA(0.99, whiten=True, svd_solver="full").fit(x[:30].astype(float)).transform(x[30:])
    pca = fit_whitening(torch.tensor(x[:30]), variance=0.99, max_components=100, device=CPU)
    found = pca(torch.tensor(x[30:])).numpy()
    np.testing.assert_allclose(found * np.sign((found * expected).sum(0)), expected, atol=1e-3)


def test_a_long_projection_takes_a_byte_a_weight_and_hardly_changes():
    generator = torch.manual_seed(0)
    x = torch.randn(60, 30, generator=generator) @ torch.randn(30, 20_000, generator=generator)
    expected = (pca := fit_whitening(x[:40], variance=0.99, max_components=100, device=CPU))(x[40:])
    rounded = Projection(**Projection.of(pca).state_dict())
    assert rounded.components.element_size() == 1
    assert (rounded(x[40:]) - expected).norm() < 0.002 * expected.norm()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("offset", [0, 1000])
def test_em_is_scikit_learns_even_far_from_zero(offset):
    rng = np.random.default_rng(0)
    x = (rng.normal(size=(5000, 4)) + rng.integers(0, 3, (5000, 1)) * 2 + offset).astype(np.float32)
    weights, means, variances = np.full(3, 1 / 3), x[:3].astype(float), np.ones((3, 4))
    start = {"weights_init": weights, "means_init": means, "precisions_init": variances}
    expected = mixture.GaussianMixture(3, covariance_type="diag", max_iter=5, tol=0, reg_covar=0, **start)
    expected.fit(x.astype(float))
    gmm = GMM(*map(torch.tensor, (weights, means, variances)))
    for _ in range(5):
        gmm = em_step(gmm, torch.tensor(x), torch.zeros(4))
    np.testing.assert_allclose(gmm.weights, expected.weights_, atol=1e-4)
    np.testing.assert_allclose(gmm.means, expected.means_, atol=1e-3)
    np.testing.assert_allclose(gmm.variances, expected.covariances_, rtol=1e-3)
    np.testing.assert_allclose(gmm(torch.tensor(x)), expected.score_samples(x.astype(float)), atol=1e-2)


def test_fitting_finds_separate_clusters():
    x = torch.tensor([[-3.0, 0], [3, 1]]).repeat(500, 1) + torch.randn(1000, 2, generator=torch.manual_seed(0)) / 2
    gmm = fit_gmm(x, 2, n_iterations=50, generator=torch.manual_seed(1))
    np.testing.assert_allclose(gmm.means[gmm.means[:, 0].argsort()], [[-3, 0], [3, 1]], atol=0.1)
    np.testing.assert_allclose(gmm.variances, 0.25, atol=0.05)


@given(st.integers(0, 99), st.booleans(), st.booleans(), st.integers(50, 3000))
def test_the_fisher_vector_is_the_slow_one_however_it_is_chunked(seed, sta, double_norm, chunk):
    encoder, (values, positions) = fitted(descriptors(500), sta=sta, double_norm=double_norm), descriptors(3000, seed)
    parts = []
    for layer, span in zip(encoder.channels, columns(CHANNELS).values(), strict=True):
        x = (values[:, span].astype(float) - layer.pca.mean.numpy()) @ layer.pca.components.numpy().T
        model = (tensor.numpy() for tensor in (layer.gmm.weights, layer.gmm.means, layer.gmm.variances))
        parts.append(slow.root_and_l2(slow.fisher_vector(np.c_[x, positions] if sta else x, *model)))
    expected = slow.root_and_l2(np.concatenate(parts)) if double_norm else np.concatenate(parts) / np.sqrt(2)
    found = encoder(Descriptors(values[i : i + chunk], positions[i : i + chunk]) for i in range(0, 3000, chunk)).numpy()
    assert len(found) == encoder.max_size(CHANNELS, 2)
    # Compared before the roots, whose slope at zero is infinite.
    power = 4 if double_norm else 2
    raw, expected_raw = (np.sign(vector) * (vector / expected.max()) ** power for vector in (found, expected))
    np.testing.assert_allclose(raw, expected_raw, atol=1e-3)


@given(st.integers(0, 99), st.booleans())
def test_the_pyramid_and_the_spatial_vector_are_the_slow_ones(seed, spatial):
    encoder = fitted(descriptors(500), sta=False, double_norm=False, pyramid=True, spatial=spatial)
    values, positions = chunk = descriptors(3000, seed)
    _, y, t = positions.T
    cells = [t >= 0, t < 1 / 2, t >= 1 / 2, y < 1 / 3, (y >= 1 / 3) & (y < 2 / 3), y >= 2 / 3]
    parts = []
    for layer, span in zip(encoder.channels, columns(CHANNELS).values(), strict=True):
        x = (values[:, span].astype(float) - layer.pca.mean.numpy()) @ layer.pca.components.numpy().T
        model = [tensor.numpy() for tensor in (layer.gmm.weights, layer.gmm.means, layer.gmm.variances)]
        parts += [slow.fisher_vector(x[cell], *model) for cell in cells]
        parts += [slow.spatial_fisher_vector(x, positions, *model)] * spatial
    expected, found = np.concatenate([*map(slow.root_and_l2, parts)]) / np.sqrt(len(parts)), encoder([chunk]).numpy()
    assert len(found) == encoder.max_size(CHANNELS, 2)
    np.testing.assert_allclose(found * abs(found), expected * abs(expected), atol=1e-5)


@pytest.mark.parametrize("n", [30, 3000])
def test_skipping_negligible_posteriors_hardly_turns_the_vector(n):
    encoder, (values, positions) = fitted(descriptors(5000), n_components=100), descriptors(n, 1)
    exact = FisherVector.from_encoder(encoder).double()(torch.tensor(values)[None], None, torch.tensor(positions)[None])
    assert exact[0] @ encoder([Descriptors(values, positions)]).double() > 0.9999


def test_the_papers_vector_length():
    assert FisherEncoder().max_size(IDT().channels, 101) == 116_736


def test_no_descriptors_give_the_zero_vector():
    assert torch.equal(fitted(descriptors(500))([]), torch.zeros(2 * 5 * (8 + 6)))


@pytest.mark.parametrize("n", [1, 3, 100])
@pytest.mark.parametrize("repeats", [1, 30])
def test_few_or_duplicate_rows_and_a_constant_column_give_a_finite_model(n, repeats):
    values, positions = (np.repeat(array, repeats, axis=0) for array in descriptors(n))
    values[:, 7], positions[:, 2] = 0.5, 0.5
    encoder = fitted(Descriptors(values, positions), n_components=256)
    assert float(encoder([descriptors(50, 1)]).norm()) == pytest.approx(1)
    assert "Too few descriptors for 256" in encoder.notes()[0]


def test_no_sample_is_refused():
    with pytest.raises(ActrecError, match="No training video"):
        fitted(descriptors(0))


def test_the_seed_decides_the_fit():
    first, again, other = (fitted(descriptors(500), seed=seed)([descriptors(99, 1)]) for seed in (0, 0, 1))
    assert torch.equal(first, again)
    assert not torch.allclose(first, other)


def test_encoding_stays_on_the_encoders_device():
    assert fitted(descriptors(500), pyramid=True, spatial=True).to("meta")([descriptors(50)]).device.type == "meta"


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_cuda_agrees_with_the_cpu():
    cpu, cuda = (fitted(descriptors(5000), torch.device(name))([descriptors(999, 1)]) for name in ("cpu", "cuda"))
    assert float(cpu @ cuda.cpu()) > 0.999


def test_encoders_and_classifiers_import_without_hydra_wandb_or_a_decoder():
    modules = "actrec.encoders.fisher, actrec.classifiers.svm, actrec.classifiers.hybrid, actrec.classifiers.stack"
    check = f"import sys, {modules}; print(*{{'hydra', 'wandb', 'av', 'cv2', 'numba'}} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", check], text=True).strip() == ""
