"""A model has one branch from videos to vectors or, if it is a fusion, several."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from actrec.encoders.base import Encoder
from actrec.features.base import Features


class Branch(NamedTuple):
    features: Features
    encoder: Encoder
    weight: float = 1.0


def fused(vectors: Sequence[Tensor], weights: Sequence[float]) -> Tensor:
    """The branches' vectors side by side, scaled so that their inner products add up by the `weights`."""
    if len(vectors) == 1:
        return vectors[0]
    return torch.cat([vector * weight**0.5 for vector, weight in zip(vectors, weights, strict=True)], dim=-1)
