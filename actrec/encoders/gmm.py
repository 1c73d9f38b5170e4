"""A Gaussian mixture with diagonal covariances.

Letters: n rows, d dimensions, k components. Both steps of EM are one matrix product on the powers [1, x, x^2].
Those run in float32 about the data's centre, and their sums are kept in float64.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from actrec.linalg import inner

CHUNK_ROWS = 2048
MIN_POSTERIOR = 1e-6
VARIANCE_FLOOR = 1e-3


class Moments(NamedTuple):
    """Posterior-weighted sums: of 1 (k, 1), and of the offsets from each component's mean and their squares (k, d)."""

    mass: Tensor
    first: Tensor
    second: Tensor


class GMM(nn.Module):
    """`weights` is (k,); `means` and `variances` are (k, d). All are float64."""

    weights: Tensor
    means: Tensor
    variances: Tensor
    centre: Tensor
    coefficients: Tensor

    def __init__(self, weights: Tensor, means: Tensor, variances: Tensor) -> None:
        super().__init__()
        self.register_buffer("weights", weights)
        self.register_buffer("means", means)
        self.register_buffer("variances", variances)
        self.register_buffer("centre", (weights @ means).float(), persistent=False)
        offsets = means - self.centre
        constant = weights.log() - 0.5 * (offsets**2 / variances + (2 * math.pi * variances).log()).sum(1)
        coefficients = torch.cat([constant[:, None], offsets / variances, -0.5 / variances], dim=1)  # (k, 1 + 2d)
        self.register_buffer("coefficients", coefficients.float(), persistent=False)

    def _powers(self, x: Tensor) -> Tensor:
        centred = x - self.centre
        return torch.cat([centred.new_ones(len(x), 1), centred, centred * centred], dim=1)  # (n, 1 + 2d)

    def forward(self, x: Tensor) -> Tensor:
        """The log-likelihood (n,) of each row of `x` (n, d)."""
        return inner(self._powers(x), self.coefficients).logsumexp(1)

    def new_sums(self, n_extra: int = 0) -> Tensor:
        return self.weights.new_zeros(len(self.weights), self.coefficients.shape[1] + n_extra)

    def accumulate(self, x: Tensor, sums: Tensor, extra: Tensor | None = None) -> None:
        """Add the posterior-weighted powers of `x` (n, d), then any `extra` columns, to `sums` from `new_sums`."""
        step = CHUNK_ROWS if x.device.type == "cpu" else 64 * CHUNK_ROWS
        for start in range(0, len(x), step):
            powers = self._powers(x[start : start + step])
            posteriors = inner(powers, self.coefficients).softmax(1)  # (n, k)
            # Vanishing posteriors would be denormal, and a Fisher vector's roots would magnify their noise.
            nn.functional.threshold(posteriors, MIN_POSTERIOR, 0, inplace=True)
            if extra is not None:
                powers = torch.cat([powers, extra[start : start + step]], dim=1)
            sums += inner(powers.T, posteriors.T).T

    def moments(self, sums: Tensor) -> Moments:
        mass, linear, square = sums.split([1, self.means.shape[1], self.means.shape[1]], dim=1)
        offsets = self.means - self.centre
        return Moments(mass, linear - mass * offsets, square - 2 * offsets * linear + mass * offsets**2)


def em_step(gmm: GMM, x: Tensor, floor: Tensor) -> GMM:
    """One iteration. Variances stay above `floor` (d,), and a component that draws no rows stays where it is."""
    sums = gmm.new_sums()
    gmm.accumulate(x, sums)
    mass, first, second = gmm.moments(sums)
    mass = mass.clamp(min=MIN_POSTERIOR)
    shift = first / mass
    return GMM(mass[:, 0] / mass.sum(), gmm.means + shift, (second / mass - shift**2).maximum(floor))


def fit_gmm(x: Tensor, n_components: int, *, n_iterations: int, generator: torch.Generator) -> GMM:
    """EM from random rows of `x` (n, d) as means, each with the data's own variance."""
    spread = x.var(0, correction=0).double()
    spread = spread.clamp(min=1e-6 * spread.max()).clamp(min=1e-12)  # a column, or every one, may be constant
    picks = torch.randperm(len(x), generator=generator)[:n_components].to(x.device)
    gmm = GMM(spread.new_full((n_components,), 1 / n_components), x[picks].double(), spread.repeat(n_components, 1))
    for _ in range(n_iterations):
        gmm = em_step(gmm, x, VARIANCE_FLOOR * spread)
    return gmm
