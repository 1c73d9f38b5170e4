"""The Fisher vector as a layer. Its mathematics is the encoder's; only the summing is done here, for a whole batch.

Letters: b videos, n rows, d features, k components, r regions.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from actrec.core.settings import setting_names
from actrec.encoders import pyramid
from actrec.encoders.fisher import STA, FisherChannel, FisherEncoder, channel_vector, joined, spatial_terms
from actrec.encoders.gmm import GMM
from actrec.encoders.pca import PCA
from actrec.nn.base import PoolingLayer, listed

MOST_LOG = 36  # one large step would otherwise take a weight or a variance out of float32's range

_OPTIONS = ("sta", "double_norm", "pyramid", "spatial")


class _Parameters(nn.Module):
    """One channel's, in a form that any step of an optimiser leaves valid."""

    def __init__(self, n_features: int, n_reduced: int | None, n_components: int, *, sta: bool) -> None:
        super().__init__()
        width, self.n_features = (n_reduced or n_features) + 3 * sta, n_features
        self.mean = nn.Parameter(torch.zeros(n_features)) if n_reduced else None
        self.components = nn.Parameter(nn.init.orthogonal_(torch.empty(n_reduced, n_features))) if n_reduced else None
        self.log_weights = nn.Parameter(torch.zeros(n_components))
        self.means = nn.Parameter(torch.randn(n_components, width) / width**0.5)
        self.log_variances = nn.Parameter(torch.zeros(n_components, width))

    def reduced(self, x: Tensor) -> Tensor:
        return x if self.mean is None else nn.functional.linear(x - self.mean, self.components)  # type: ignore[arg-type]

    def mixture(self) -> GMM:
        logs = self.log_weights.log_softmax(0), self.log_variances
        weights, variances = (each.clamp(-MOST_LOG, MOST_LOG).exp() for each in logs)
        return GMM(weights, self.means, variances, precision=self.means.dtype)

    def pca(self) -> PCA:
        if self.mean is None or self.components is None:
            return PCA(self.means.new_zeros(self.n_features), torch.eye(self.n_features, device=self.means.device))
        return PCA(self.mean.detach(), self.components.detach())

    @torch.no_grad()
    def take(self, fitted: FisherChannel) -> None:
        gmm, pca = fitted.gmm, fitted.pca
        logs = {"log_weights": gmm.weights.log(), "log_variances": gmm.variances.log()}
        self.load_state_dict({"mean": pca.mean, "components": pca.components, "means": gmm.means, **logs})


class FisherVector(PoolingLayer):
    """The gradients of a mixture of `n_components` diagonal Gaussians, rooted and of unit length: 2 k d values.

    With `n_reduced`, each channel is first projected to so many dimensions. The other options are `FisherEncoder`'s,
    and `sta`, `pyramid` and `spatial` need `positions`. A new layer suits features of about unit variance.
    """

    def __init__(
        self,
        n_features: int | Sequence[int],
        n_components: int,
        *,
        n_reduced: int | Sequence[int] | None = None,
        sta: bool = False,
        double_norm: bool = False,
        pyramid: bool = False,
        spatial: bool = False,
    ) -> None:
        super().__init__(n_features)
        self.sta, self.double_norm, self.pyramid, self.spatial = sta, double_norm, pyramid, spatial
        reduced = listed(n_reduced) if n_reduced else [None] * len(self.n_features)
        channels = [_Parameters(*sizes, n_components, sta=sta) for sizes in zip(self.n_features, reduced, strict=True)]
        self.channels = nn.ModuleList(channels)
        self._settings: dict[str, Any] = {"n_components": n_components} | {name: vars(self)[name] for name in _OPTIONS}
        self.size = self._encoder().size_for([channel.means.shape[1] for channel in channels])

    def _encoder(self) -> FisherEncoder:
        return FisherEncoder(**self._settings)

    def _each(self) -> list[_Parameters]:
        return [channel for channel in self.channels if isinstance(channel, _Parameters)]

    @classmethod
    def from_encoder(cls, encoder: FisherEncoder) -> FisherVector:
        """It gives the fitted encoder's vectors."""
        if not (fitted := encoder.fitted_channels):
            raise ValueError("The encoder has not been fitted.")
        n_reduced, n_features = zip(*(channel.pca.components.shape for channel in fitted), strict=True)
        options = {name: getattr(encoder, name) for name in _OPTIONS}
        layer = cls(n_features, len(fitted[0].gmm.weights), n_reduced=n_reduced, **options)
        for own, channel in zip(layer._each(), fitted, strict=True):
            own.take(channel)
        layer._settings = {name: getattr(encoder, name) for name in setting_names(FisherEncoder)}
        return layer.to(fitted[0].pca.mean.device)

    @torch.no_grad()
    def to_encoder(self) -> FisherEncoder:
        """A streaming encoder with a copy of these parameters."""
        state = {}
        for index, own in enumerate(self._each()):
            for part, module, dtype in (("pca", own.pca(), torch.float32), ("gmm", own.mixture(), torch.float64)):
                for name, tensor in module.state_dict().items():
                    state[f"channels.{index}.{part}.{name}"] = tensor.to(dtype, copy=True)
        (encoder := self._encoder()).restore(state)
        return encoder

    def pool(self, channels: Sequence[Tensor], mask: Tensor, positions: Tensor | None) -> Tensor:
        if positions is None and (self.sta or self.pyramid or self.spatial):
            raise ValueError("This layer needs `positions`: each row's x, y and t, as (batch, rows, 3).")
        places = channels[0][..., :0] if positions is None else positions
        counted, vectors = mask[None], []  # (r, b, n)
        if self.pyramid:
            every = torch.arange(pyramid.N_REGIONS, device=mask.device)[:, None, None]
            counted = counted & (pyramid.region_of(places) == every)
        terms = spatial_terms(places) if self.spatial else places[..., :0]
        for own, x in zip(self._each(), channels, strict=True):
            gmm = own.mixture()
            powers = gmm.powers(torch.cat(STA(self.sta)(own.reduced(x), places), -1))
            summed = torch.cat([powers, terms], -1) if self.spatial else powers
            sums = gmm.posteriors(powers).mT @ (summed * counted[..., None])  # (r, b, k, 1 + 2 d + terms)
            vectors.append(channel_vector(gmm, sums, sums.dtype))
        return joined(vectors, double_norm=self.double_norm)
