"""A Gaussian mixture with diagonal covariances.

Letters: n rows, d dimensions, k components. Both steps of EM are one matrix product on the powers [1, x, x^2].
Those run in float32 about the data's centre, and their sums are kept in float64.
"""

import math
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import torch
from torch import Tensor, nn

from actrec.core.linalg import inner, rows_at_once
from actrec.core.threads import Spread, spreading

BLOCK_CHUNKS = 8
PADDING = 64
MIN_MASS = 1e-6
VARIANCE_FLOOR = 1e-3


def _posteriors(coefficients: Tensor, powers: Tensor) -> Tensor:
    """(k, n), in whichever layout is faster on the device."""
    if not powers.is_cpu:
        return (powers.T @ coefficients.T).softmax(1).T
    from actrec.encoders.kernels import softmax_columns  # noqa: PLC0415 (a GPU host needs no Numba)

    softmax_columns((logits := inner(coefficients, powers.T)).numpy())
    return logits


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

    def _powers(self, parts: Sequence[Tensor], extra: Tensor | None = None, origin: Tensor | float = 0) -> Tensor:
        """1, x, x^2 and any `extra` rows, for x (d, n) in `parts`. Zero columns follow, which add to no sum."""
        n, d, n_extra = parts[0].shape[1], len(self.centre), 0 if extra is None else len(extra)
        powers = parts[0].new_empty(1 + 2 * d + n_extra, -(-n // PADDING) * PADDING)
        ones, centred, squares, rest = powers[:, :n].split([1, d, d, n_extra])
        sizes = [len(part) for part in parts]
        for part, centre, target in zip(
            parts, (self.centre + origin)[:, None].split(sizes), centred.split(sizes), strict=True
        ):
            torch.sub(part, centre, out=target)
        ones.fill_(1)
        torch.mul(centred, centred, out=squares)
        if extra is not None:
            rest.copy_(extra)
        powers[:, n:] = 0
        return powers

    def forward(self, x: Tensor) -> Tensor:
        """The log-likelihood (n,) of each row of `x` (n, d)."""
        return inner(self.coefficients, self._powers([x.T]).T).logsumexp(0)[: len(x)]

    def new_sums(self, n_extra: int = 0) -> Tensor:
        return self.weights.new_zeros(len(self.weights), self.coefficients.shape[1] + n_extra)

    def accumulate(
        self, parts: Sequence[Tensor], sums: Tensor, extra: Tensor | None = None, origin: Tensor | float = 0
    ) -> None:
        """Add the posterior-weighted powers of some rows, then any `extra` terms, to `sums` from `new_sums`.

        The rows come transposed, (d, n), and in `parts` of a few dimensions each, so that nothing is copied twice.
        For the same reason, `origin` (d,) is subtracted from them here.
        """
        powers = self._powers(parts, extra, origin)
        sums += inner(powers, _posteriors(self.coefficients, powers[: self.coefficients.shape[1]])).T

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
        for chunk in block.split(step, dim=1):
            gmm.accumulate([chunk], own)
        return own

    sums = reduce(Tensor.add_, spread_over(summed, x.T.split(BLOCK_CHUNKS * step, dim=1)))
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
    x = x.T.contiguous().T
    with spreading(x.device) as spread_over:
        for _ in range(n_iterations):
            gmm = em_step(gmm, x, VARIANCE_FLOOR * spread, spread_over)
    return gmm
