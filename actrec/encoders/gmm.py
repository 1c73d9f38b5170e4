"""A Gaussian mixture with diagonal covariances.

Letters: n rows, d dimensions, k components. Both steps of EM are linear in the powers [1, x, x^2].
They run in float32 about the data's centre, and their sums are kept in float64.
"""

import math
from functools import reduce
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from actrec.core.linalg import inner, rows_at_once
from actrec.core.threads import Spread, spreading
lazy from actrec.encoders import kernels

BLOCK_CHUNKS = 4
PADDING = 64  # oneDNN compiles, and keeps, a kernel for each new number of rows
MANY_ROWS = 4096
NEGLIGIBLE_POSTERIOR = 1e-3  # of its component's mean
MANY_COMPONENTS = 32  # with fewer, skipping saves no time
MIN_MASS = 1e-6
VARIANCE_FLOOR = 1e-3


def padded_rows(n_rows: int) -> int:
    """One of few numbers that is not much larger."""
    step = PADDING if n_rows <= MANY_ROWS else MANY_ROWS // 4
    return -(-n_rows // step) * step


class Moments(NamedTuple):
    """Posterior-weighted sums: of 1 (k, 1), and of the offsets from each component's mean and their squares (k, d)."""

    mass: Tensor
    first: Tensor
    second: Tensor


class GMM(nn.Module):
    """A mixture of diagonal Gaussians.

    `weights` is (k,); `means` and `variances` are (k, d). They are float64, and rows are of the `precision`.
    """

    weights: Tensor
    means: Tensor
    variances: Tensor
    centre: Tensor
    coefficients: Tensor

    def __init__(
        self, weights: Tensor, means: Tensor, variances: Tensor, *, precision: torch.dtype = torch.float32
    ) -> None:
        super().__init__()
        self.register_buffer("weights", weights)
        self.register_buffer("means", means)
        self.register_buffer("variances", variances)
        self.register_buffer("centre", (weights @ means).detach().to(precision), persistent=False)
        offsets = means - self.centre
        constant = weights.log() - 0.5 * (offsets**2 / variances + (2 * math.pi * variances).log()).sum(1)
        coefficients = torch.cat([constant[:, None], offsets / variances, -0.5 / variances], dim=1)  # (k, 1 + 2d)
        self.register_buffer("coefficients", coefficients.to(precision), persistent=False)

    def powers(self, x: Tensor) -> Tensor:
        """(..., 1 + 2 d) from rows (..., d)."""
        centred = x - self.centre
        return torch.cat([torch.ones_like(centred[..., :1]), centred, centred**2], -1)

    def posteriors(self, powers: Tensor) -> Tensor:
        return (powers @ self.coefficients.T).softmax(-1)

    def forward(self, x: Tensor) -> Tensor:
        """The log-likelihood (n,) of each row of `x` (n, d)."""
        return inner(self.powers(x), self.coefficients).logsumexp(1)

    def new_sums(self, n_extra: int = 0) -> Tensor:
        return self.weights.new_zeros(len(self.weights), self.coefficients.shape[1] + n_extra)

    def accumulate(self, x: Tensor, more: Tensor, extra: Tensor, sums: Tensor, origin: Tensor | float = 0) -> None:
        """Add the posterior-weighted powers of some rows, then their `extra` terms, to `sums` from `new_sums`.

        The rows are `x` and `more` side by side, less the `origin`. They come apart so that nothing is copied twice.
        """
        if not x.is_cpu:
            powers = self.powers(torch.cat([x, more], 1) - origin)
            sums += self.posteriors(powers).T @ (torch.cat([powers, extra], 1) if extra.numel() else powers)
            return
        kernels.add_weighted(*self.for_kernels(x, more, extra, origin), sums.numpy())

    def for_kernels(
        self, x: Tensor, more: Tensor, extra: Tensor, origin: Tensor | float
    ) -> tuple[np.ndarray, np.ndarray, float]:
        """The rows' logits and powers, and the share of a component's mean posterior that may be skipped."""
        n_components, width = self.coefficients.shape
        powers = x.new_empty(padded_rows(len(x)), width + extra.shape[1])
        kernels.fill_powers(*(each.numpy() for each in (x, more, self.centre + origin, extra, powers)))
        coefficients = self.coefficients
        if (spare := -n_components % kernels.LANES) or extra.shape[1]:
            coefficients = nn.functional.pad(coefficients, (0, extra.shape[1], 0, spare))
            coefficients[n_components:, 0] = -1e30
        negligible = NEGLIGIBLE_POSTERIOR * (n_components >= MANY_COMPONENTS)
        return inner(powers, coefficients).numpy(), powers.numpy()[: len(x)], negligible

    def moments(self, sums: Tensor) -> Moments:
        mass, linear, square = sums.split([1, self.means.shape[1], self.means.shape[1]], dim=-1)
        offsets = self.means - self.centre
        first = linear.addcmul(mass, offsets, value=-1)
        return Moments(mass, first, square.addcmul(offsets, linear + first, value=-1))


def em_step(gmm: GMM, x: Tensor, floor: Tensor, spread_over: Spread = map) -> GMM:
    """One iteration. Variances stay above `floor` (d,), and a component that draws no rows stays where it is."""
    step = rows_at_once(x.device)

    def summed(block: Tensor) -> Tensor:
        own = gmm.new_sums()
        for chunk in block.split(step):
            gmm.accumulate(chunk, chunk[:, :0], chunk[:, :0], own)
        return own

    sums = reduce(Tensor.add_, spread_over(summed, x.split(BLOCK_CHUNKS * step)))
    mass, first, second = gmm.moments(sums)
    mass = mass.clamp(min=MIN_MASS)
    shift = first / mass
    return GMM(mass[:, 0] / mass.sum(), gmm.means + shift, (second / mass - shift**2).maximum(floor))


def fit_gmm(x: Tensor, n_components: int, *, n_iterations: int, generator: torch.Generator) -> GMM:
    """EM from random rows of `x` (n, d) as means, each with the data's own variance."""
    spread = x.var(0, correction=0).double()
    spread = spread.clamp(min=1e-6 * spread.max()).clamp(min=1e-12)  # a column, or every one, may be constant
    picks = torch.randperm(len(x), generator=generator)[:n_components].to(x.device)
    gmm = GMM(spread.new_full((n_components,), 1 / n_components), x[picks].double(), spread.repeat(n_components, 1))
    x = x.contiguous()
    with spreading(x.device) as spread_over:
        for _ in range(n_iterations):
            gmm = em_step(gmm, x, VARIANCE_FLOOR * spread, spread_over)
    return gmm
