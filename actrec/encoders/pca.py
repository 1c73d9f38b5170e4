"""Principal component analysis, for many short descriptors and for few long vectors."""

from functools import reduce

import torch
from torch import Tensor, nn

from actrec.core.linalg import BLOCK_COLUMNS, combine, gram, inner

CHUNK_ROWS = 2048
MANY_ROWS = 4096
LONG_VECTOR = 16384


class PCA(nn.Module):
    """Projects (n, d) rows, less their `mean` (d,), on `components` (m, d)."""

    mean: Tensor
    components: Tensor

    def __init__(self, mean: Tensor, components: Tensor) -> None:
        super().__init__()
        self.register_buffer("mean", mean)
        self.register_buffer("components", components)

    def forward(self, x: Tensor) -> Tensor:
        return inner(x - self.mean, self.components)


def _leading_eigenvectors(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """Eigenvalues, largest first, and their vectors as rows, with signs that do not depend on the solver."""
    values, vectors = torch.linalg.eigh(matrix)
    vectors = vectors.T.flip(0)
    vectors *= vectors.gather(1, vectors.abs().argmax(1, keepdim=True)).sign()
    return values.flip(0), vectors


def fit_pca(x: Tensor, n_components: int) -> PCA:
    """From the covariance of `x` (n, d), whose chunks are summed in float64."""
    mean = torch.stack([chunk.sum(0, dtype=torch.float64) for chunk in x.split(CHUNK_ROWS)]).sum(0) / len(x)
    scatter = mean.new_zeros(len(mean), len(mean))
    for chunk in x.split(CHUNK_ROWS):
        centred = (chunk - mean.to(x.dtype)).T.contiguous()
        scatter += inner(centred, centred)
    return PCA(mean.float(), _leading_eigenvectors(scatter)[1][:n_components].float())


def row_products(x: Tensor, max_components: int, device: torch.device) -> Tensor:
    """The (n, n) inner products from which up to so many components are found."""
    # float32 halves the time and memory. It would blur only the smallest components, which are then not kept.
    return gram(x, device, torch.float32 if len(x) > max(2 * max_components, MANY_ROWS) else torch.float64)


def principal_axes(products: Tensor, variance: float, max_components: int) -> tuple[Tensor, Tensor]:
    """The eigenvalues (m, 1) and vectors (m, n) that hold the share `variance`. `products` is centred in place.

    The vectors sum to zero, so they give the same axes when they combine the uncentred rows.
    """
    noise = 1e-6 * products.diagonal().max().clamp(min=1e-30)  # the products are float32 at heart
    products -= products.mean(0, keepdim=True)
    products -= products.mean(1, keepdim=True)
    values, vectors = _leading_eigenvectors(products)
    enough = int((values.cumsum(0) < variance * values.sum()).sum()) + 1
    n_components = max(min(enough, int((values > noise).sum()), max_components), 1)
    return values[:n_components, None].clamp(min=noise), vectors[:n_components].clone()


def fit_whitening(x: Tensor, *, variance: float, max_components: int, device: torch.device) -> PCA:
    """The components that hold the share `variance` of `x` (n, d), scaled to give unit variance. For n far below d."""
    values, vectors = principal_axes(row_products(x, max_components, device), variance, max_components)
    return PCA(x.mean(0).to(device), combine(vectors * (len(x) - 1) ** 0.5 / values, x))


def fit_axes(x: Tensor, max_components: int, device: torch.device) -> PCA:
    """The leading unit components of `x` (n, d), for n far below d."""
    values, vectors = principal_axes(row_products(x, max_components, device), 1, max_components)
    return PCA(x.mean(0).to(device), combine(vectors / values.sqrt(), x))


class Projection(nn.Module):
    """A PCA of long vectors, whose `components` (m, d) are int8, each times one of the `scales`.

    Over so many values the rounding averages out, and it is most of a model's size. With no scales, they are float32.
    """

    mean: Tensor
    components: Tensor
    scales: Tensor | None

    def __init__(self, mean: Tensor, components: Tensor, scales: Tensor | None = None) -> None:
        super().__init__()
        self.register_buffer("mean", mean)
        self.register_buffer("components", components)
        self.register_buffer("scales", scales)

    @classmethod
    def of(cls, pca: PCA) -> Projection:
        """It takes over the PCA's memory. Short vectors gain nothing from rounding, and are left as they are."""
        if len(pca.mean) < LONG_VECTOR:
            return cls(pca.mean, pca.components)
        scales = torch.linalg.vector_norm(pca.components, torch.inf, 1).clamp(min=1e-30) / 127
        return cls(pca.mean, pca.components.div_(scales[:, None]).round_().to(torch.int8), scales)

    def forward(self, x: Tensor) -> Tensor:
        if self.scales is None:
            return inner(x - self.mean, self.components)
        blocks = zip(*(each.split(BLOCK_COLUMNS, -1) for each in (x, self.mean, self.components)), strict=True)
        return reduce(torch.add, (inner(own - mean, axes.to(mean.dtype)) for own, mean, axes in blocks)) * self.scales
