"""The encoders beside their peers, on real iDT descriptors.

A video is encoded on one thread, as in a run. Fitting has all the cores.
"""

import shutil
import warnings
from collections.abc import Callable, Iterator
from functools import partial

import faiss
import numpy as np
import peers
import torch
from material import Material
from sklearn.cluster import KMeans
from sklearn.mixture import GaussianMixture
from threadpoolctl import ThreadpoolController
from timing import Row, alike, one_thread, race

from actrec.core.descriptors import Descriptors, columns
from actrec.encoders.base import Encoder
from actrec.encoders.codebook import Codebook, fit_codebook
from actrec.encoders.gmm import fit_gmm
from actrec.encoders.rvlad import HFV
from actrec.encoders.words import VLAD, CodebookEncoder
from actrec.features.idt import IDT
from actrec.training.vectors import encode

SIZES = (2_000, 50_000)
SPANS = list(columns(IDT().channels).values())


def _rows(material: Material, size: int) -> Descriptors:
    """Consecutive rows of a few videos."""
    videos = [chunk for clip in material.clips[::4] for chunk in material.store.chunks(clip)]
    return Descriptors(*(array[:size].copy() for array in Descriptors.joined(videos)))


def _against(
    material: Material,
    work: str,
    encoder: Encoder,
    rivals: dict[str, tuple[Callable[[Descriptors], np.ndarray], float]],
) -> Iterator[Row]:
    for size in SIZES:
        rows = _rows(material, size)
        runners = [partial(encoder, [rows]), *(partial(rival, rows) for rival, _ in rivals.values())]
        with one_thread():
            ours, *others = race(*runners, rounds=5)
        for (name, (_, target)), theirs in zip(rivals.items(), others, strict=True):
            label = f"{work}, {len(rows.values):,} rows"
            yield Row(label, name, ours.seconds, theirs.seconds, target, *alike(ours.output, theirs.output, 0.99))


def fisher(material: Material) -> Iterator[Row]:
    """All five channels, with their PCA."""
    layers = material.fisher.fitted_channels
    mixtures = [
        tuple(x.float().numpy() for x in (each.gmm.weights, each.gmm.means, each.gmm.variances)) for each in layers
    ]
    models = list(map(peers.as_scikit_learns, mixtures))  # type: ignore[arg-type]

    def whole(channel: Callable[..., np.ndarray], fitted: list[object], rows: Descriptors) -> np.ndarray:
        parts = []
        for layer, span, model in zip(layers, SPANS, fitted, strict=True):
            reduced = (rows.values[:, span] - layer.pca.mean.numpy()) @ layer.pca.components.numpy().T
            parts.append(peers.root_and_l2(channel(np.hstack([reduced, rows.positions]), model)))
        return peers.root_and_l2(np.concatenate(parts))

    rivals = {
        "scikit-image": (partial(whole, peers.skimage_fisher, [*models]), 4.0),
        "VLFeat": (partial(whole, peers.vlfeat_fisher, [*mixtures]), 10.0),
    }
    yield from _against(material, "Fisher", material.fisher, {**rivals})


def fisher_from_cache(material: Material) -> Iterator[Row]:
    """It includes writing the vectors to the cache."""
    store, clips, encoder = material.store, material.clips[::4], material.fisher
    videos = [list(store.chunks(clip)) for clip in clips]

    def from_cache() -> torch.Tensor:
        shutil.rmtree(store.cache.path("vectors", "any").parents[1], ignore_errors=True)
        return encode(encoder, store, clips, workers=1)

    with one_thread():
        ours, theirs = race(from_cache, lambda: torch.stack([encoder(chunks) for chunks in videos]))
    work = f"Fisher from the cache, {sum(map(store.count, clips)):,} rows"
    yield Row(work, "ours, in memory", ours.seconds, theirs.seconds, 0.7, *alike(ours.output, theirs.output))


def gmm(material: Material) -> Iterator[Row]:
    """On HOF. Both start from random rows. Ours starts more softly, so it is also run until it is as likely."""
    layer, (values, positions) = material.fisher.fitted_channels[2], map(torch.as_tensor, material.sample.descriptors)
    x = torch.cat([layer.pca(values[:, SPANS[2]]), positions], dim=1)
    model = GaussianMixture(
        256, covariance_type="diag", max_iter=10, tol=0, init_params="random_from_data", random_state=0
    )

    def fit(n_iterations: int) -> float:
        return float(fit_gmm(x, 256, n_iterations=n_iterations, generator=torch.manual_seed(0))(x).mean())

    counts = (10, 12, 15, 20)
    with warnings.catch_warnings(action="ignore"):
        theirs, *ours = race(lambda: model.fit(x.numpy()), *(partial(fit, count) for count in counts), rounds=2)
    expected = model.score(x.numpy())
    for count, (seconds, found) in zip(counts, ours, strict=True):
        agreement = f"log-likelihood {found:.2f} against {expected:.2f}", found > expected - 0.005 * abs(expected)
        yield Row(
            f"GMM, {len(x):,} rows, {count} iterations", "scikit-learn, 10", seconds, theirs.seconds, 4, *agreement
        )
        if found >= expected:
            break


def codebook(material: Material) -> Iterator[Row]:
    """On HOF: 200 global words and 2 a class, merged into half their number, by 25 iterations each."""
    own_blas = ThreadpoolController().select(threading_layer="pthreads")

    def with_faiss(rows: np.ndarray, size: int) -> np.ndarray:
        kmeans = faiss.Kmeans(rows.shape[1], size, niter=25, min_points_per_centroid=1, max_points_per_centroid=10**6)
        kmeans.train(rows)
        return kmeans.centroids

    def with_scikit_learn(rows: np.ndarray, size: int) -> np.ndarray:
        with own_blas.limit(limits=1):  # as it does itself, unless faiss's BLAS is loaded
            return KMeans(size, max_iter=25, n_init=1, tol=0, random_state=0).fit(rows).cluster_centers_

    def merged(kmeans: Callable[[np.ndarray, int], np.ndarray], x: np.ndarray, targets: np.ndarray) -> Codebook:
        words = np.concatenate([kmeans(x, 200), *(kmeans(x[rows], 2) for rows in targets.T if rows.any())])
        return Codebook(torch.as_tensor(kmeans(words, len(words) // 2)))

    def agglomerative(x: torch.Tensor, targets: torch.Tensor) -> Codebook:
        seeded = torch.manual_seed(0)
        return fit_codebook(
            x, targets, "agglomerative", n_words=200, words_per_class=2, n_iterations=25, generator=seeded
        )

    for size in (10_000, 100_000):
        sample, owners = material.store.sample(material.clips, size, seed=0)
        x, targets = sample.values[:, SPANS[2]].copy(), material.targets[owners]
        tensors = torch.as_tensor(x), torch.as_tensor(targets)
        ours, *others = race(
            partial(agglomerative, *tensors),
            *(partial(merged, kmeans, x, targets) for kmeans in (with_faiss, with_scikit_learn)),
        )
        for name, theirs in zip(("faiss", "scikit-learn"), others, strict=True):
            found, expected = (float(each.output.distances(tensors[0]).amin(1).mean()) for each in (ours, theirs))
            agreement = f"error {found:.4f} against {expected:.4f}", found < 1.02 * expected
            yield Row(f"Agglomerative codebook, {size:,} rows", name, ours.seconds, theirs.seconds, 1, *agreement)


def _with_codebooks(
    encoder: Encoder, channel: Callable[[np.ndarray, np.ndarray], np.ndarray], rows: Descriptors
) -> np.ndarray:
    assert isinstance(encoder, CodebookEncoder)
    pairs = zip(SPANS, encoder.codebooks, strict=True)
    parts = [channel(np.ascontiguousarray(rows.values[:, span]), book.words.numpy()) for span, book in pairs]
    return np.concatenate([part / np.linalg.norm(part) for part in parts])


def vlad(material: Material) -> Iterator[Row]:
    encoder = material.fitted(VLAD(codebook="global", n_words=256, intra=False))
    yield from _against(
        material, "VLAD", encoder, {"VLFeat": (partial(_with_codebooks, encoder, peers.vlfeat_vlad), 3)}
    )


def hfv(material: Material) -> Iterator[Row]:
    encoder = material.fitted(HFV())
    yield from _against(material, "HFV", encoder, {"NumPy": (partial(_with_codebooks, encoder, peers.numpy_hfv), 2)})
