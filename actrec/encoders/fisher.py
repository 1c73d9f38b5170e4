"""Improved Fisher vectors, as de Souza et al. (ECCV 2016, section 3) apply them to each channel of descriptors."""

from collections.abc import Iterable, Sequence
from typing import Annotated, ClassVar

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from tqdm import tqdm

from actrec.descriptors import Channel, Descriptors, columns
from actrec.encoders.base import Encoder
from actrec.encoders.gmm import GMM, fit_gmm
from actrec.encoders.pca import PCA, fit_pca
from actrec.errors import ActrecError
from actrec.settings import checked
from actrec.stage import State, section

MIN_ROWS_PER_COMPONENT = 20


def root_and_l2(vector: Tensor) -> Tensor:
    return nn.functional.normalize(vector.sign() * vector.abs().sqrt(), dim=-1)


class STA(nn.Module):
    """Spatio-temporal augmentation: append each descriptor's (x, y, t), or, if not `enabled`, nothing."""

    def __init__(self, enabled: bool) -> None:
        super().__init__()
        self.enabled = enabled

    def forward(self, x: Tensor, positions: Tensor) -> Tensor:
        return torch.cat([x, positions], dim=1) if self.enabled else x


class FisherLayer(nn.Module):
    """One channel: PCA, STA, and the gradients of the mixture's log-likelihood (Perronnin et al., ECCV 2010)."""

    def __init__(self, pca: PCA, sta: STA, gmm: GMM) -> None:
        super().__init__()
        self.pca, self.sta, self.gmm = pca, sta, gmm

    def accumulate(self, values: Tensor, positions: Tensor, sums: Tensor) -> None:
        self.gmm.accumulate(self.sta(self.pca(values), positions), sums)

    def forward(self, sums: Tensor) -> Tensor:
        """The sum-pooled gradients (2 k d,), float64: every component's for the mean, then for the variance."""
        mass, first, second = self.gmm.moments(sums)
        weights, variances = self.gmm.weights[:, None], self.gmm.variances
        by_mean = first / (weights * variances).sqrt()
        by_variance = (second / variances - mass) / (2 * weights).sqrt()
        return torch.cat([by_mean, by_variance]).flatten()


class FisherEncoder(Encoder):
    """A Fisher vector for each channel, with signed root and L2; joined; and with `double_norm`, both again."""

    version: ClassVar[int] = 1

    @checked
    def __init__(
        self,
        *,
        n_components: PositiveInt = 256,
        n_iterations: PositiveInt = 10,
        n_samples: PositiveInt = 256_000,
        pca_fraction: Annotated[float, Field(gt=0, le=1)] = 0.5,
        sta: bool = True,
        double_norm: bool = True,
    ) -> None:
        super().__init__()
        self.n_components, self.n_iterations, self.n_samples = n_components, n_iterations, n_samples
        self.pca_fraction, self.sta, self.double_norm = pca_fraction, sta, double_norm
        self.channels = nn.ModuleList()

    @property
    def _layers(self) -> list[FisherLayer]:
        return [layer for layer in self.channels if isinstance(layer, FisherLayer)]

    def _reduced_size(self, size: int) -> int:
        return max(int(size * self.pca_fraction), 1)

    def max_size(self, channels: Sequence[Channel]) -> int:
        return 2 * self.n_components * sum(self._reduced_size(channel.size) + 3 * self.sta for channel in channels)

    def fit(self, sample: Descriptors, channels: Sequence[Channel], *, seed: int, device: torch.device) -> None:
        if not len(sample.values):
            raise ActrecError(
                "No training video gave any descriptors. Trajectories need visible motion, and with the default "
                "settings at least 16 frames of at least 32x32 pixels."
            )
        n_components = min(self.n_components, max(len(sample.values) // MIN_ROWS_PER_COMPONENT, 1))
        values, positions = (torch.as_tensor(array, device=device) for array in sample)
        generator = torch.Generator().manual_seed(seed)
        self.channels = nn.ModuleList()
        for span in tqdm(columns(channels).values(), desc="Fitting PCA and GMMs", unit="channel"):
            x = values[:, span]
            pca, sta = fit_pca(x, self._reduced_size(x.shape[1])), STA(self.sta)
            gmm = fit_gmm(sta(pca(x), positions), n_components, n_iterations=self.n_iterations, generator=generator)
            self.channels.append(FisherLayer(pca, sta, gmm))

    def forward(self, chunks: Iterable[Descriptors]) -> Tensor:
        layers = self._layers
        sums, sizes = [layer.gmm.new_sums() for layer in layers], [len(layer.pca.mean) for layer in layers]
        for chunk in chunks:
            values, positions = (torch.as_tensor(array, device=sums[0].device) for array in chunk)
            for layer, x, total in zip(layers, values.split(sizes, dim=1), sums, strict=True):
                layer.accumulate(x, positions, total)
        vector = torch.cat([root_and_l2(layer(total)) for layer, total in zip(layers, sums, strict=True)])
        return (root_and_l2(vector) if self.double_norm else nn.functional.normalize(vector, dim=0)).float()

    def restore(self, state: State) -> None:
        self.channels = nn.ModuleList()
        while layer := section(state, f"channels.{len(self.channels)}"):
            self.channels.append(FisherLayer(PCA(**section(layer, "pca")), STA(self.sta), GMM(**section(layer, "gmm"))))

    def notes(self) -> list[str]:
        fitted = len(self._layers[0].gmm.weights)
        shrunk = f"Too few descriptors for {self.n_components} Gaussians, so {fitted} were fitted."
        return [shrunk] if fitted < self.n_components else []
