"""The plain mean of a video's descriptors, which any encoder has to beat."""

from collections.abc import Iterable, Sequence
from typing import ClassVar

import torch
from torch import Tensor

from actrec.core.descriptors import Channel, Descriptors
from actrec.core.settings import checked
from actrec.core.stage import State
from actrec.encoders.base import Encoder, Fitting
from actrec.encoders.normalization import Normalization, join


class Average(Encoder):
    """The mean of the descriptors. It learns nothing but the channels' sizes."""

    version: ClassVar[int] = 1
    n_samples = 1
    sizes: Tensor

    @checked
    def __init__(self, *, normalization: Normalization = "l2") -> None:
        super().__init__()
        self.normalization: Normalization = normalization

    def max_size(self, channels: Sequence[Channel], n_classes: int) -> int:
        return sum(channel.size for channel in channels)

    def _fit(self, job: Fitting) -> None:
        self.restore({"sizes": torch.tensor([channel.size for channel in job.channels], device=job.device)})

    def forward(self, chunks: Iterable[Descriptors]) -> Tensor:
        sizes, n_rows = self.sizes.tolist(), 0
        total = self.sizes.new_zeros(sum(sizes), dtype=torch.float64)
        for values, _ in chunks:
            total += torch.as_tensor(values, device=total.device).sum(0)
            n_rows += len(values)
        return join((total / max(n_rows, 1)).split(sizes), self.normalization)

    def restore(self, state: State) -> None:
        self.register_buffer("sizes", state["sizes"])
