"""R-VLAD, LLC, and the hybrid feature vector that joins them (the R-VLAD paper, section 2.3).

Letters: n rows, d dimensions, m words, k neighbours.
"""

from typing import Any, Literal

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from actrec.core.settings import checked
from actrec.encoders.codebook import Codebook, smallest
from actrec.encoders.normalization import normalize, rooted, scaled
from actrec.encoders.words import CodebookEncoder

Residual = Literal["scalar", "codeword"]

MIN_RIDGE = 1e-9


def unit_residuals(codebook: Codebook, x: Tensor, nearest: Tensor, residual: Residual) -> tuple[Tensor, Tensor]:
    """The rows' residuals (n, d) from their `nearest` words, and the scales (n,) that give them unit length."""
    centres = codebook.words.mean(1, keepdim=True) if residual == "scalar" else codebook.words
    residuals = x - centres[nearest]
    return residuals, torch.linalg.vector_norm(residuals, dim=1).clamp(min=1e-12).reciprocal()


def summed_residuals(codebook: Codebook, x: Tensor, nearest: Tensor, residual: Residual) -> Tensor:
    residuals, scales = unit_residuals(codebook, x, nearest, residual)
    return scales @ residuals


def _solve_for_ones(matrices: Tensor) -> Tensor:
    """Gauss-Jordan elimination of positive definite `matrices` (k, k, n), all at once. It gives (k, n)."""
    if matrices.requires_grad:
        return torch.linalg.solve(matrices.permute(2, 0, 1), torch.ones_like(matrices[0].T)[..., None])[..., 0].T
    system = torch.cat([matrices, matrices.new_ones(len(matrices), 1, matrices.shape[2])], dim=1)
    for step in range(len(system)):
        pivot = system[step, step + 1 :] / system[step, step]
        system[:, step + 1 :].addcmul_(system[:, step, None], pivot, value=-1)
        system[step, step + 1 :] = pivot
    return system[:, -1]


def llc_codes(codebook: Codebook, x: Tensor, n_neighbors: int, beta: float) -> tuple[Tensor, Tensor]:
    """Each row's nearest words (n, k), nearest first, and the weights (n, k), summing to 1, that best rebuild it.

    This is the approximate solution of Wang et al. (CVPR 2010), whose ridge is `beta` times the trace.
    """
    every, m = codebook.distances(x), len(codebook.words)
    nearest = smallest(every, min(n_neighbors, m))
    words, distances = nearest.T.contiguous(), every.gather(1, nearest).T.contiguous()  # (k, n)
    # The inner products of the offsets from a row to its words follow from the distances, whatever d is.
    between = codebook.distances(codebook.words).flatten().index_select(0, (m * words[:, None] + words).flatten())
    products = (distances[:, None] + distances).sub_(between.view(len(words), *words.shape)).div_(2).double()
    products.diagonal().add_(beta * distances.sum(0)[:, None] + MIN_RIDGE)
    weights = _solve_for_ones(products)
    return nearest, (weights / weights.sum(0)).T.to(x.dtype)


def max_pooled(codebook: Codebook, nearest: Tensor, weights: Tensor) -> Tensor:
    """A word's weight is 0 for each row that does not use it, and so the least that it can get, unless all rows do."""
    words = nearest.flatten()
    floor = torch.where(codebook.counts(words) < len(nearest), 0, -torch.inf)
    return floor.scatter_reduce_(0, words, weights.flatten(), "amax")


class RVLAD(CodebookEncoder):
    """The mean unit residual: d values.

    The paper subtracts "the mean of the assigned codeword", "a unique value", which is `residual="scalar"`. The other
    reading subtracts the word itself, and with it most of what tells the class.
    """

    @checked
    def __init__(self, *, residual: Residual = "scalar", **shared: Any) -> None:
        super().__init__(**shared)
        self.residual: Residual = residual

    def pool(self, codebook: Codebook, x: Tensor) -> Tensor:
        return summed_residuals(codebook, x, codebook(x), self.residual)

    def channel_size(self, n_words: int, n_features: int) -> int:
        return n_features


class LLC(CodebookEncoder):
    """Locality-constrained linear coding, max-pooled: m values."""

    @checked
    def __init__(self, *, n_neighbors: PositiveInt = 5, beta: PositiveFloat = 0.2, **shared: Any) -> None:
        super().__init__(**shared)
        self.n_neighbors, self.beta = n_neighbors, beta

    def pool(self, codebook: Codebook, x: Tensor) -> Tensor:
        return max_pooled(codebook, *llc_codes(codebook, x, self.n_neighbors, self.beta))

    def merge(self, codebook: Codebook, first: Tensor, second: Tensor) -> Tensor:
        return first.maximum(second)

    def finish(self, codebook: Codebook, pooled: Tensor, n_rows: int) -> Tensor:
        return pooled


class HFV(LLC):
    """LLC at the length `llc_weight`, then R-VLAD at length 1: m + d values.

    The paper gives no weight. An experiment replaces "auto" with the best on validation videos; elsewhere it is 1.
    """

    @checked
    def __init__(
        self, *, llc_weight: NonNegativeFloat | Literal["auto"] = "auto", residual: Residual = "scalar", **shared: Any
    ) -> None:
        super().__init__(**shared)
        self.llc_weight = llc_weight
        self.residual: Residual = residual

    def pool(self, codebook: Codebook, x: Tensor) -> Tensor:
        nearest, weights = llc_codes(codebook, x, self.n_neighbors, self.beta)
        residuals = summed_residuals(codebook, x, nearest[:, 0], self.residual)
        return torch.cat([max_pooled(codebook, nearest, weights), residuals])

    def merge(self, codebook: Codebook, first: Tensor, second: Tensor) -> Tensor:
        m = len(codebook.words)
        return torch.cat([first[:m].maximum(second[:m]), first[m:] + second[m:]])

    def finish(self, codebook: Codebook, pooled: Tensor, n_rows: int) -> Tensor:
        llc, rvlad = (normalize(part, "l2") for part in pooled.split(list(codebook.words.shape), -1))
        return torch.cat([llc * (1.0 if self.llc_weight == "auto" else self.llc_weight), rvlad], -1)

    def channel_size(self, n_words: int, n_features: int) -> int:
        return n_words + n_features

    def reweighted(self, vectors: Tensor, factor: float) -> Tensor:
        """What this encoder's `vectors`, a row a video, would be with `factor` times the weight."""
        shapes, scheme = [codebook.words.shape for codebook in self.codebooks], self.normalization
        gain, channels = rooted(torch.tensor(factor), scheme), vectors.split([m + d for m, d in shapes], dim=1)
        changed = [torch.cat([gain * x[:, :m], x[:, m:]], dim=1) for x, (m, _) in zip(channels, shapes, strict=True)]
        return scaled(torch.cat([scaled(channel, scheme) for channel in changed], dim=1), scheme)
