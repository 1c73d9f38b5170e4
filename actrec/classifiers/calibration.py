"""A fitted classifier's way from logits to probabilities."""

import torch
from torch import Tensor, nn

from actrec.core.logits import probabilities


class Calibration(nn.Module):
    """A scale and shift that turn logits into honest probabilities.

    `n_videos` is how many it was fitted on. With none, it leaves the logits as they are.
    """

    scale: Tensor
    shift: Tensor
    n_videos: Tensor

    def __init__(
        self,
        scale: float | Tensor = 1,
        shift: float | Tensor = 0,
        *,
        n_videos: int | Tensor = 0,
        multi_label: bool | Tensor,
    ) -> None:
        super().__init__()
        self.several = bool(multi_label)
        for name, value in {"scale": scale, "shift": shift, "n_videos": n_videos, "multi_label": multi_label}.items():
            self.register_buffer(name, torch.tensor(float(value), dtype=torch.float64))

    def forward(self, logits: Tensor) -> Tensor:
        """In float64, where confident answers still differ and so can be ranked."""
        return probabilities(logits.double() * self.scale + self.shift, multi_label=self.several)

    def notes(self) -> list[str]:
        return [] if self.n_videos else ["Too few videos to hold any out, so the probabilities are not calibrated."]
