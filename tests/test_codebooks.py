from typing import get_args

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cluster import KMeans

from actrec.core.descriptors import Descriptors, columns
from actrec.core.errors import ActrecError
from actrec.encoders.average import Average
from actrec.encoders.codebook import fit_codebook, lloyd, seed_words
from actrec.encoders.normalization import Normalization
from actrec.encoders.rvlad import HFV, LLC, RVLAD
from actrec.encoders.words import VLAD, SoftAssignment, VectorQuantization
from tests import slow
from tests.test_encoders import CHANNELS, CPU, descriptors

KINDS = [VectorQuantization, SoftAssignment, VLAD, LLC, RVLAD, HFV]


def fitted(encoder, sample=None, device=CPU):
    sample = sample or descriptors(300)
    targets = np.arange(len(sample.values))[:, None] % 3 == np.arange(3)
    encoder.fit(sample, CHANNELS, seed=0, device=device, targets=targets)
    return encoder


def pieces(video, *cuts):
    return [Descriptors(*parts) for parts in zip(*(np.split(array, cuts) for array in video), strict=True)]


def codebook(x, labels, kind, **sizes):
    targets, generator = torch.tensor(labels[:, None] == np.unique(labels)), torch.Generator().manual_seed(0)
    return fit_codebook(x, targets, kind, n_iterations=50, generator=generator, **sizes).words.numpy()


def test_lloyd_is_scikit_learns():
    x = descriptors(20_000).values
    expected = KMeans(12, init=x[:12], n_init=1, max_iter=5, tol=0).fit(x.astype(float)).cluster_centers_
    np.testing.assert_allclose(lloyd(torch.tensor(x), torch.tensor(x[:12]), 5), expected, atol=2e-3)


def test_seeding_draws_by_squared_distance():
    x = torch.tensor([[0.0], [1.0], [3.0]])
    pairs = np.array([seed_words(x, 2, torch.Generator().manual_seed(seed))[:, 0] for seed in range(1500)])
    assert np.mean(pairs[pairs[:, 0] == 0, 1] == 3) == pytest.approx(9 / 10, abs=0.04)
    assert (pairs[:, 0] != pairs[:, 1]).all()


def test_the_three_codebooks_on_blobs_whose_answer_is_known():
    """Class 0 has blobs at 0 and 10, and class 1 at 1 and 300. Two global words cannot tell the first three apart."""
    labels, centres = np.repeat([0, 0, 1, 1], 50), np.repeat([0.0, 10, 1, 300], 50)
    x = torch.tensor(centres + np.tile([-0.01, 0.01], 100), dtype=torch.float32)[:, None]
    found = {
        kind: sorted(codebook(x, labels, kind, n_words=2, words_per_class=2)[:, 0])
        for kind in ("global", "class_specific", "agglomerative")
    }
    assert found["global"] == pytest.approx([11 / 3, 300], abs=1e-3)
    assert found["class_specific"] == pytest.approx([0, 1, 10, 300], abs=1e-3)
    # Six words become three: the two at 300 merge, and 11/3 joins the words on one side of it.
    merged = ([(1 + 11 / 3) / 3, 10, 300], [0.5, (10 + 11 / 3) / 2, 300])
    assert any(np.allclose(found["agglomerative"], option, atol=1e-3) for option in merged)


@pytest.mark.parametrize("scheme", get_args(Normalization))
@pytest.mark.parametrize(
    ("kind", "reference", "settings"),
    [
        (VectorQuantization, slow.vq, {}),
        (SoftAssignment, slow.soft_assignment, {"beta": 3.0}),
        (VLAD, slow.vlad, {}),
        (VLAD, slow.vlad, {"intra": False}),
        (LLC, slow.llc, {}),
        (LLC, slow.llc, {"n_neighbors": 1}),
        (LLC, slow.llc, {"n_neighbors": 30, "beta": 0.01}),
        (RVLAD, slow.rvlad, {}),
        (RVLAD, slow.rvlad, {"residual": "codeword"}),
        (HFV, slow.hfv, {}),
        (HFV, slow.hfv, {"llc_weight": 0.3, "residual": "codeword", "n_neighbors": 3, "beta": 1.0}),
    ],
)
def test_each_encoder_is_its_slow_version(kind, reference, settings, scheme):
    encoder, video = fitted(kind(n_words=12, normalization=scheme, **settings)), descriptors(25, seed=1)
    spans = zip(columns(CHANNELS).values(), encoder.codebooks, strict=True)
    parts = [reference(video.values[:, s].astype(float), book.words.double().numpy(), **settings) for s, book in spans]
    found = encoder(pieces(video, 7, 7, 20))
    assert len(found) == encoder.max_size(CHANNELS, 3) == len(encoder([]))
    np.testing.assert_allclose(found, slow.normalized(parts, scheme), atol=1e-4)


def test_the_average_is_the_mean():
    video = descriptors(25, seed=1)
    expected = slow.normalized([video.values[:, span].mean(0) for span in columns(CHANNELS).values()], "l2")
    np.testing.assert_allclose(fitted(Average())(pieces(video, 9)), expected, atol=1e-6)


@pytest.mark.parametrize("scheme", get_args(Normalization))
def test_reweighting_a_hybrid_vector_is_encoding_at_that_weight(scheme):
    equal, light = (fitted(HFV(n_words=12, llc_weight=weight, normalization=scheme)) for weight in (1, 0.25))
    video = [descriptors(25, seed=1)]
    torch.testing.assert_close(equal.reweighted(equal(video)[None], 0.25)[0], light(video))


@given(st.sampled_from(KINDS), st.integers(1, 40), st.integers(1, 5), st.integers(0, 99))
def test_any_small_or_repetitive_sample_gives_a_finite_model_that_ignores_order(kind, n_rows, n_distinct, seed):
    distinct = descriptors(n_distinct, seed)
    encoder = fitted(kind(), Descriptors(*(array[np.arange(n_rows) % n_distinct] for array in distinct)))
    assert "Too few descriptors" in encoder.notes()[0]
    assert encoder([distinct]).isfinite().all()
    assert not encoder([]).any()
    (restored := kind()).restore(encoder.tensors())
    video = descriptors(9, seed + 100)
    torch.testing.assert_close(restored([video]), encoder(pieces(video, 4)[::-1]), atol=1e-5, rtol=0)


def test_a_codebook_by_class_asks_for_the_classes():
    with pytest.raises(ActrecError, match="needs `targets`"):
        HFV().fit(descriptors(50), CHANNELS, seed=0, device=CPU)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("kind", [*KINDS, Average])
def test_cuda_gives_the_cpus_vector(kind):
    on_cpu, on_gpu = (fitted(kind(), device=torch.device(name)) for name in ("cpu", "cuda"))
    video = [descriptors(100, seed=1)]
    torch.testing.assert_close(on_gpu(video).cpu(), on_cpu(video), atol=1e-3, rtol=0)
