"""The codebook encoders as layers. Each row is coded as the encoder codes it, and a whole batch is pooled.

A row's nearest words are a choice, and have no gradient. Letters: b videos, n rows in all, d features, m words.
"""

from abc import abstractmethod
from collections.abc import Sequence
from copy import deepcopy
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from actrec.core.settings import setting_names
from actrec.encoders import rvlad, words
from actrec.encoders.codebook import Codebook
from actrec.encoders.normalization import join
from actrec.nn.base import PoolingLayer


def _summed(rows: Tensor, places: Tensor, count: int) -> Tensor:
    return rows.new_zeros(count, rows.shape[1]).index_add(0, places, rows)


class CodebookLayer(PoolingLayer):
    """A layer whose words are parameters.

    Each channel has `n_words`. Further `settings` are those of the encoder of the same name.
    """

    kind: ClassVar[type[words.CodebookEncoder]]

    def __init__(self, n_features: int | Sequence[int], n_words: int, **settings: Any) -> None:
        super().__init__(n_features)
        self.words = nn.ParameterList(torch.randn(n_words, size) for size in self.n_features)
        settings.setdefault("n_words", n_words)
        vars(self)["settings"] = self.kind(**settings)  # an unfitted encoder, and no submodule
        self.size = sum(self.settings.channel_size(n_words, size) for size in self.n_features)

    settings: Any

    @classmethod
    def from_encoder(cls, encoder: words.CodebookEncoder) -> Self:
        """It gives the fitted encoder's vectors."""
        if type(encoder) is not cls.kind or not encoder.codebooks:
            raise ValueError(f"Expected a fitted {cls.kind.__name__} encoder.")
        layer = cls([book.words.shape[1] for book in encoder.codebooks], len(encoder.codebooks[0].words))
        layer.words = nn.ParameterList(book.words.clone() for book in encoder.codebooks)
        vars(layer)["settings"] = cls.kind(**{name: getattr(encoder, name) for name in setting_names(cls.kind)})
        return layer

    def to_encoder(self) -> words.CodebookEncoder:
        """A streaming encoder with a copy of these words."""
        state = {f"channels.{index}.words": own.detach().float().clone() for index, own in enumerate(self.words)}
        (encoder := deepcopy(self.settings)).restore(state | {"asked": torch.tensor(len(self.words[0]))})
        return encoder

    @abstractmethod
    def pooled(self, codebook: Codebook, x: Tensor, owners: Tensor, count: int) -> Tensor:
        """What the encoder's `pool` gives, for each of `count` videos. `owners` (n,) holds each row's."""

    def pool(self, channels: Sequence[Tensor], mask: Tensor, positions: Tensor | None) -> Tensor:
        owners, n_rows, vectors = mask.nonzero()[:, 0], mask.sum(1, keepdim=True).clamp(min=1), []
        for own, x in zip(self.words, channels, strict=True):
            codebook = Codebook(own.view_as(own))
            vectors.append(self.settings.finish(codebook, self.pooled(codebook, x[mask], owners, len(mask)), n_rows))
        return join(vectors, self.settings.normalization, vectors[0].dtype)


class VLAD(CodebookLayer):
    """For each word, the summed offsets of the rows nearest to it: m d values."""

    kind = words.VLAD

    def pooled(self, codebook: Codebook, x: Tensor, owners: Tensor, count: int) -> Tensor:
        nearest, m = codebook(x), len(codebook.words)
        return _summed(x - codebook.words[nearest], m * owners + nearest, count * m).view(count, -1)


def _residuals(codebook: Codebook, x: Tensor, nearest: Tensor, residual: rvlad.Residual) -> Tensor:
    residuals, scales = rvlad.unit_residuals(codebook, x, nearest, residual)
    return residuals * scales[:, None]


def _maxima(codebook: Codebook, nearest: Tensor, weights: Tensor, owners: Tensor, count: int) -> Tensor:
    codes = weights.new_zeros(len(weights), len(codebook.words)).scatter(1, nearest, weights)  # (n, m)
    places = owners[:, None].expand_as(codes)
    return codes.new_zeros(count, codes.shape[1]).scatter_reduce(0, places, codes, "amax", include_self=False)


class RVLAD(CodebookLayer):
    """The mean of the rows' unit residuals: d values."""

    kind = rvlad.RVLAD

    def pooled(self, codebook: Codebook, x: Tensor, owners: Tensor, count: int) -> Tensor:
        return _summed(_residuals(codebook, x, codebook(x), self.settings.residual), owners, count)


class LLC(CodebookLayer):
    """Locality-constrained linear codes, max-pooled: m values."""

    kind = rvlad.LLC

    def pooled(self, codebook: Codebook, x: Tensor, owners: Tensor, count: int) -> Tensor:
        codes = rvlad.llc_codes(codebook, x, self.settings.n_neighbors, self.settings.beta)
        return _maxima(codebook, *codes, owners, count)


class HFV(CodebookLayer):
    """LLC, then R-VLAD: m + d values."""

    kind = rvlad.HFV

    def pooled(self, codebook: Codebook, x: Tensor, owners: Tensor, count: int) -> Tensor:
        nearest, weights = rvlad.llc_codes(codebook, x, self.settings.n_neighbors, self.settings.beta)
        residuals = _summed(_residuals(codebook, x, nearest[:, 0], self.settings.residual), owners, count)
        return torch.cat([_maxima(codebook, nearest, weights, owners, count), residuals], dim=1)
