"""A temporal convolutional network, after Lea et al. (CVPR 2017) and one stage of MS-TCN.

Letters: b sequences, t cells, f features, s states.
"""

import torch
from torch import Tensor, nn


class SequenceDropout(nn.Dropout):
    """Drops a feature of (b, t, f) for a whole sequence, since neighbouring cells would stand in for a single one."""

    def forward(self, x: Tensor) -> Tensor:
        return x * super().forward(torch.ones_like(x[:, :1]))


class TemporalNetwork(nn.Module):
    """Residual layers whose three taps lie 1, 2, 4 and more cells apart, and beside them a linear head with no context.

    The linear head keeps the answer from following only the order in which actions came in training.
    """

    def __init__(
        self,
        n_features: int,
        n_states: int,
        *,
        width: int = 64,
        layers: int = 6,
        dropout: float = 0.3,
        input_dropout: float = 0.4,
    ) -> None:
        super().__init__()
        self.input_dropout, self.input = SequenceDropout(input_dropout), nn.Linear(n_features, width)
        self.layers = nn.ModuleList(
            nn.Sequential(nn.Linear(3 * width, width), nn.ReLU(), nn.Linear(width, width), SequenceDropout(dropout))
            for _ in range(layers)
        )
        self.output, self.linear = nn.Linear(width, n_states), nn.Linear(n_features, n_states)
        nn.init.zeros_(self.linear.weight)

    @property
    def reach(self) -> int:
        """The cells on each side that an answer depends on."""
        return 2 ** len(self.layers) - 1

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        """Both heads' logits (b, t, 2, s), from `x` (b, t, f). Cells outside the bool `mask` (b, t) are padding."""
        x = self.input_dropout(x)
        hidden = self.input(x)
        for depth, layer in enumerate(self.layers):
            hidden, gap = hidden if mask is None else hidden * mask[..., None], 2**depth
            padded = nn.functional.pad(hidden, (0, 0, gap, gap))
            hidden = hidden + layer(torch.cat([padded[:, : -2 * gap], hidden, padded[:, 2 * gap :]], 2))
        return torch.stack([self.output(hidden), self.linear(x)], 2)
