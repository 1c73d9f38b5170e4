"""Improved Fisher vectors, as de Souza et al. (ECCV 2016, section 3) apply them to each channel of descriptors."""

from collections.abc import Callable, Iterable, Sequence
from copy import copy
from functools import partial
from itertools import accumulate
from typing import Annotated, Any, ClassVar, Self

import numpy as np
import torch
from pydantic import Field, NonNegativeInt, PositiveInt
from torch import Tensor, nn

from actrec.core.descriptors import Channel, Descriptors, columns
from actrec.core.linalg import inner
from actrec.core.progress import progress_bar
from actrec.core.settings import checked
from actrec.core.stage import State, section, sections
from actrec.encoders import pyramid
from actrec.encoders.base import Encoder, Fitting, regrouped
from actrec.encoders.gmm import GMM, MIN_MASS, fit_gmm, padded_rows
from actrec.encoders.normalization import normalize
from actrec.encoders.pca import PCA, fit_pca
lazy from actrec.encoders.window_kernel import fill_windows

MIN_ROWS_PER_COMPONENT = 20
VIDEO_ROWS_PER_COMPONENT = 16
ROWS_FOR_VARIANCES = 64
SPATIAL_TERMS = 6


class STA(nn.Module):
    """Spatio-temporal augmentation: append each descriptor's (x, y, t), or, if not `enabled`, nothing."""

    def __init__(self, enabled: bool) -> None:
        super().__init__()
        self.enabled = enabled

    def forward(self, x: Tensor, positions: Tensor) -> list[Tensor]:
        """The parts, which are joined as they are used."""
        return [x, positions] if self.enabled else [x]


def spatial_terms(positions: Tensor) -> Tensor:
    """The gradients of a Gaussian over (x, y, t) that has the moments of the unit cube (Krapac et al., ICCV 2011)."""
    standard = (positions - 0.5) * 12**0.5
    return torch.cat([standard, (standard**2 - 1) / 2**0.5], -1)


def gradient_scales(gmm: GMM) -> tuple[Tensor, Tensor]:
    """The factors (k, d) of the gradients for the means, and for the variances."""
    weights = gmm.weights[:, None]
    return (weights * gmm.variances).rsqrt(), (2 * weights).rsqrt() / gmm.variances


def channel_vector(gmm: GMM, sums: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
    """A unit vector of the mixture's gradients (Perronnin et al., ECCV 2010), from `sums` (regions, ..., k, terms).

    Each cell has every component's gradients for the mean, then for the variance. Each cell, and any spatial part,
    is rooted and normalised first.
    """
    weights, variances, width = gmm.weights[:, None], gmm.variances, gmm.coefficients.shape[1]
    scales, parts = gradient_scales(gmm), []
    for cell in pyramid.cells(sums):
        mass, first, second = gmm.moments(cell[..., :width])
        offsets = first, second.addcmul(mass, variances, value=-1)
        used = mass > MIN_MASS  # the roots would magnify what little a component gets from far-off rows
        parts.append(
            torch.cat(
                [(x * scale).to(dtype).mul(used).flatten(-2) for x, scale in zip(offsets, scales, strict=True)], -1
            )
        )
    if sums.shape[-1] > width:
        parts.append((sums.sum(0)[..., width:] / weights.sqrt()).flatten(-2).to(dtype))
    units = [normalize(part, "power_l2") for part in parts]
    return normalize(torch.cat(units, -1), "l2") if len(units) > 1 else units[0]


def joined(channels: Sequence[Tensor], *, double_norm: bool) -> Tensor:
    return normalize(torch.cat(list(channels), -1), "power_l2" if double_norm else "l2")


class FisherChannel(nn.Module):
    """One channel's PCA, STA and mixture, which add up a stream of its descriptors."""

    origin: Tensor

    def __init__(self, pca: PCA, sta: STA, gmm: GMM, *, spatial: bool) -> None:
        super().__init__()
        self.pca, self.sta, self.gmm, self.spatial = pca, sta, gmm, spatial
        # Not a matrix product, whose rounding would depend on where a file put the tensors in memory.
        origin = torch.cat(sta((pca.components * pca.mean).sum(1), pca.mean.new_zeros(3)))
        self.register_buffer("origin", origin, persistent=False)

    def new_sums(self, n_regions: int) -> Tensor:
        return self.gmm.new_sums(SPATIAL_TERMS * self.spatial).repeat(n_regions, 1, 1)

    def _parts(self, values: Tensor, positions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        none = positions[:, :0]
        more, terms = positions if self.sta.enabled else none, spatial_terms(positions) if self.spatial else none
        padded = (
            nn.functional.pad(values, (0, 0, 0, padded_rows(len(values)) - len(values))) if values.is_cpu else values
        )
        return inner(padded, self.pca.components)[: len(values)], more, terms

    def accumulate(self, values: Tensor, positions: Tensor, sums: Tensor) -> None:
        """Add descriptors to one region's `sums`."""
        self.gmm.accumulate(*self._parts(values, positions), sums, self.origin)

    def window_filler(
        self, values: Tensor, positions: Tensor, edges: np.ndarray, spans: np.ndarray
    ) -> Callable[..., None]:
        """The kernel that writes each window's `channel_vector`, with all but its last three arguments."""
        gmm = self.gmm
        terms = torch.stack([gmm.means - gmm.centre, gmm.variances, *gradient_scales(gmm)]).float().numpy()
        return partial(
            fill_windows, *gmm.for_kernels(*self._parts(values, positions), self.origin), edges, spans, terms, MIN_MASS
        )


class FisherEncoder(Encoder):
    """A Fisher vector for each channel, with signed root and L2; joined; and with `double_norm`, both again.

    `pyramid` and `spatial` are the paper's STP and SFV, the older ways than `sta` to say where a descriptor lies.
    A `spherical` Gaussian has its largest variance in every direction. A run with under `em_from` training videos
    does no EM. `exact` turns `suited_to` off.
    """

    added_settings: ClassVar[dict[str, Any]] = {"spherical": False, "exact": False, "em_from": 0}
    version: ClassVar[int] = 2

    @checked
    def __init__(
        self,
        *,
        n_components: PositiveInt = 256,
        n_iterations: NonNegativeInt = 10,
        n_samples: PositiveInt = 256_000,
        pca_fraction: Annotated[float, Field(gt=0, le=1)] = 0.5,
        sta: bool = True,
        double_norm: bool = True,
        pyramid: bool = False,
        spatial: bool = False,
        spherical: bool = False,
        exact: bool = False,
        em_from: NonNegativeInt = 0,
    ) -> None:
        super().__init__()
        self.n_components, self.n_iterations, self.n_samples = n_components, n_iterations, n_samples
        self.pca_fraction, self.sta, self.double_norm = pca_fraction, sta, double_norm
        self.pyramid, self.spatial, self.spherical, self.exact = pyramid, spatial, spherical, exact
        self.em_from = em_from
        self.channels = nn.ModuleList()

    @property
    def key(self) -> tuple[object, ...]:
        """`em_from` acts only through `n_iterations`, so large sets share their vectors whatever it is."""
        (plain := copy(self)).em_from = 0
        return plain, self.version

    def suited_to(self, n_videos: float, rows_per_video: float) -> Self:
        """Two videos compare only in the Gaussians that both fill.

        And EM makes the training videos' gradients sum to zero, so a Gaussian that follows one video erases it.
        """
        suited, most = self, max(rows_per_video / VIDEO_ROWS_PER_COMPONENT, 1)
        if self.exact:
            return self
        if most < self.n_components:
            why = f"A video has about {rows_per_video:.0f} descriptors, so the Gaussians are cut to {int(most)}."
            suited = suited._changed(why, n_components=int(most))
        if rows_per_video < ROWS_FOR_VARIANCES and not self.spherical:
            why = "The Gaussians are spherical: with so few descriptors, the small directions would be noise."
            suited = suited._changed(why, spherical=True)
        if self.n_iterations and n_videos < self.em_from:
            why = f"The Gaussians are sampled and not trained, which suits under {self.em_from} videos."
            suited = suited._changed(why, n_iterations=0)
        return suited

    @property
    def fitted_channels(self) -> list[FisherChannel]:
        return [layer for layer in self.channels if isinstance(layer, FisherChannel)]

    def _reduced_size(self, size: int) -> int:
        return max(int(size * self.pca_fraction), 1)

    def size_for(self, widths: Sequence[int]) -> int:
        """The vector's length, for mixtures of so many dimensions."""
        n_cells = pyramid.N_CELLS if self.pyramid else 1
        return self.n_components * (2 * n_cells * sum(widths) + SPATIAL_TERMS * self.spatial * len(widths))

    def max_size(self, channels: Sequence[Channel], n_classes: int) -> int:
        return self.size_for([self._reduced_size(channel.size) + 3 * self.sta for channel in channels])

    def _fit(self, job: Fitting) -> None:
        sample, channels, seed, device, _ = job
        n_components = min(self.n_components, max(len(sample.values) // MIN_ROWS_PER_COMPONENT, 1))
        values, positions = (torch.as_tensor(array, device=device) for array in sample)
        generator = torch.Generator().manual_seed(seed)
        self.channels = nn.ModuleList()
        for span in progress_bar(columns(channels).values(), title="Fitting PCA and GMMs", unit="channel"):
            x = values[:, span]
            # Past the rank of a small sample, the axes would be arbitrary.
            pca, sta = fit_pca(x, min(self._reduced_size(x.shape[1]), max(len(x) - 1, 1))), STA(self.sta)
            rows = torch.cat(sta(pca(x), positions), 1)
            gmm = fit_gmm(rows, n_components, n_iterations=self.n_iterations, generator=generator)
            if self.spherical:
                gmm = GMM(gmm.weights, gmm.means, gmm.variances.amax(1, keepdim=True).repeat(1, rows.shape[1]))
            self.channels.append(FisherChannel(pca, sta, gmm, spatial=self.spatial))

    def forward(self, chunks: Iterable[Descriptors]) -> Tensor:
        layers = self.fitted_channels
        sums = [layer.new_sums(pyramid.N_REGIONS if self.pyramid else 1) for layer in layers]
        sizes = [len(layer.pca.mean) for layer in layers]
        for region, rows in pyramid.regions(chunks) if self.pyramid else [(0, chunks)]:
            for values, positions in regrouped(rows, sums[0].device):
                for layer, x, total in zip(layers, values.split(sizes, dim=1), sums, strict=True):
                    layer.accumulate(x, positions, total[region])
        vectors = [channel_vector(layer.gmm, total) for layer, total in zip(layers, sums, strict=True)]
        return joined(vectors, double_norm=self.double_norm)

    def windows(self, rows: Descriptors, edges: np.ndarray, spans: np.ndarray) -> Tensor:
        """A window's statistics are the sum of its cells'."""
        layers = self.fitted_channels
        if self.pyramid or self.spatial or not layers[0].origin.is_cpu:
            return super().windows(rows, edges, spans)
        values, positions = map(torch.as_tensor, rows)
        sizes = [2 * layer.gmm.means.numel() for layer in layers]
        vectors = torch.empty(len(spans), sum(sizes))
        inputs = values.split([len(layer.pca.mean) for layer in layers], dim=1)
        for layer, x, column in zip(layers, inputs, accumulate([0, *sizes]), strict=False):
            layer.window_filler(x, positions, edges, spans)(self.double_norm, vectors.numpy(), column)
        return vectors.div_(torch.linalg.vector_norm(vectors, dim=1, keepdim=True).clamp(min=1e-12))

    def restore(self, state: State) -> None:
        self.channels = nn.ModuleList()
        for layer in sections(state, "channels"):
            pca, gmm = PCA(**section(layer, "pca")), GMM(**section(layer, "gmm"), precision=torch.float32)
            self.channels.append(FisherChannel(pca, STA(self.sta), gmm, spatial=self.spatial))

    def notes(self) -> list[str]:
        fitted = len(self.fitted_channels[0].gmm.weights)
        shrunk = f"Too few descriptors for {self.n_components} Gaussians, so {fitted} were fitted."
        return [*self.changes, *[shrunk] * (fitted < self.n_components)]
