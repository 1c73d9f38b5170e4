"""The five normalisations that the R-VLAD paper compares. "power" is the signed square root."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn

Normalization = Literal["l1", "l2", "power", "power_l1", "power_l2"]

_ORDERS = {"l1": 1, "l2": 2, "power_l1": 1, "power_l2": 2}


def rooted(vectors: Tensor, scheme: Normalization) -> Tensor:
    if not scheme.startswith("power"):
        return vectors
    if vectors.requires_grad:  # the root's slope is infinite at zero
        return vectors.sign() * vectors.abs().clamp(min=1e-16).sqrt()
    return vectors.abs().sqrt_().copysign_(vectors)


def scaled(vectors: Tensor, scheme: Normalization) -> Tensor:
    return nn.functional.normalize(vectors, p=_ORDERS[scheme], dim=-1) if scheme in _ORDERS else vectors


def normalize(vectors: Tensor, scheme: Normalization) -> Tensor:
    """Along the last axis. Zero stays zero."""
    return scaled(rooted(vectors, scheme), scheme)


def join(channels: Sequence[Tensor], scheme: Normalization, dtype: torch.dtype = torch.float32) -> Tensor:
    """Normalise each channel's vector, so that all count alike, and scale the whole."""
    return scaled(torch.cat([normalize(channel, scheme) for channel in channels], dim=-1), scheme).to(dtype)
