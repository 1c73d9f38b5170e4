"""What the layers have in common. Letters: b videos, n rows, d features."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import nullcontext

import torch
from torch import Tensor, nn


def listed(sizes: int | Sequence[int]) -> list[int]:
    return list(sizes) if isinstance(sizes, Sequence) else [sizes]


class PoolingLayer(nn.Module, ABC):
    """A layer that pools each video's rows into one vector.

    `n_features` may list the sizes of several channels, which lie side by side in a row and are coded apart.
    """

    size: int

    def __init__(self, n_features: int | Sequence[int]) -> None:
        super().__init__()
        self.n_features = listed(n_features)

    @abstractmethod
    def pool(self, channels: Sequence[Tensor], mask: Tensor, positions: Tensor | None) -> Tensor: ...

    def forward(self, x: Tensor, mask: Tensor | None = None, positions: Tensor | None = None) -> Tensor:
        """From (b, n, d) to (b, size), in the parameters' precision. A video with no rows gives zeros.

        `positions` (b, n, 3) are the rows' x, y and t as fractions, for a layer that uses them.
        """
        mask = x.new_ones(x.shape[:2], dtype=torch.bool) if mask is None else mask
        if x.dim() != 3 or x.shape[2] != sum(self.n_features) or mask.shape != x.shape[:2] or mask.dtype != torch.bool:
            raise ValueError(
                f"Expected x of (batch, rows, {sum(self.n_features)}) and a bool mask of (batch, rows), and got "
                f"{tuple(x.shape)} and a {mask.dtype} {tuple(mask.shape)}."
            )

        def cleaned(rows: Tensor) -> Tensor:  # padding may hold anything
            return torch.where(mask[..., None], rows, 0).to(next(self.parameters()).dtype)

        with nullcontext() if x.is_meta else torch.autocast(x.device.type, enabled=False):
            places = None if positions is None else cleaned(positions)
            vectors = self.pool(cleaned(x).split(self.n_features, 2), mask, places)
        return vectors * mask.any(1, keepdim=True)  # a norm's slope at zero would overflow
