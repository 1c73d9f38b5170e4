"""Other libraries' encoders, each giving our vector for one channel, before normalisation."""

import ctypes
import ctypes.util
from functools import cache

import numpy as np
from skimage.feature import fisher_vector
from sklearn.mixture import GaussianMixture

_FLOAT, _L2, _UNNORMALIZED = 1, 1, 4

Mixture = tuple[np.ndarray, np.ndarray, np.ndarray]


def root_and_l2(vector: np.ndarray) -> np.ndarray:
    rooted = np.sign(vector) * np.sqrt(np.abs(vector))
    return rooted / np.linalg.norm(rooted)


@cache
def vlfeat() -> ctypes.CDLL:
    if not (name := ctypes.util.find_library("vl")):
        raise SystemExit("VLFeat is missing. On Debian: apt install libvlfeat1")
    library = ctypes.CDLL(name)
    library.vl_kmeans_new.restype = ctypes.c_void_p
    library.vl_set_num_threads(ctypes.c_size_t(1))
    return library


def _call(name: str, *arguments: np.ndarray | int | None) -> None:
    words = (each.ctypes.data if isinstance(each, np.ndarray) else each for each in arguments)
    getattr(vlfeat(), name)(*map(ctypes.c_void_p, words))


def vlfeat_fisher(x: np.ndarray, mixture: Mixture) -> np.ndarray:
    weights, means, variances = mixture
    out = np.empty(2 * means.size, np.float32)
    _call("vl_fisher_encode", out, _FLOAT, means, x.shape[1], len(means), variances, weights, x, len(x), 0)
    return out


def vlfeat_vlad(x: np.ndarray, words: np.ndarray) -> np.ndarray:
    kmeans, nearest = vlfeat().vl_kmeans_new(_FLOAT, _L2), np.empty(len(x), np.uint32)
    _call("vl_kmeans_set_centers", kmeans, words, *words.shape[::-1])
    _call("vl_kmeans_quantize", kmeans, nearest, np.empty(len(x), np.float32), x, len(x))
    _call("vl_kmeans_delete", kmeans)
    assignments, out = np.zeros((len(x), len(words)), np.float32), np.empty(words.size, np.float32)
    assignments[np.arange(len(x)), nearest] = 1
    _call("vl_vlad_encode", out, _FLOAT, words, *words.shape[::-1], x, len(x), assignments, _UNNORMALIZED)
    return out


def as_scikit_learns(mixture: Mixture) -> GaussianMixture:
    model = GaussianMixture(len(mixture[0]), covariance_type="diag")
    model.weights_, model.means_, model.covariances_ = mixture
    model.precisions_cholesky_ = model.covariances_**-0.5
    return model


def skimage_fisher(x: np.ndarray, model: GaussianMixture) -> np.ndarray:
    """It adds terms for the weights, and negates those for the variances."""
    by_mean, by_variance = np.split(fisher_vector(x, model)[model.n_components :], 2)
    return np.concatenate([by_mean, -by_variance])


def numpy_hfv(x: np.ndarray, words: np.ndarray, n_neighbors: int = 5, beta: float = 0.2) -> np.ndarray:
    distances = (words**2).sum(1) - 2 * x @ words.T
    nearest = np.argpartition(distances, n_neighbors - 1, axis=1)[:, :n_neighbors]
    offsets = words[nearest] - x[:, None]
    products = offsets @ offsets.swapaxes(1, 2)
    products += beta * np.trace(products, axis1=1, axis2=2)[:, None, None] * np.eye(n_neighbors, dtype=np.float32)
    weights = np.linalg.solve(products, np.ones((len(x), n_neighbors, 1), np.float32))[..., 0]
    llc = np.zeros(len(words), np.float32)
    np.maximum.at(llc, nearest.ravel(), (weights / weights.sum(1, keepdims=True)).ravel())
    residuals = x - words.mean(1)[distances.argmin(1), None]
    rvlad = 1 / np.linalg.norm(residuals, axis=1) @ residuals
    return np.concatenate([part / np.linalg.norm(part) for part in (llc, rvlad)])
