"""The short way to an encoder of your own."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import ClassVar

import torch
from torch import Tensor

from actrec.core.descriptors import Channel, Descriptors
from actrec.core.stage import State
from actrec.encoders.base import Encoder, Fitting


class SimpleEncoder(Encoder):
    """Write `pool`, and `learn` if there is anything to fit. A video's descriptors are held in memory together."""

    version: ClassVar[int] = 1
    n_samples = 100_000
    no_rows: Tensor

    def learn(self, sample: Tensor) -> dict[str, Tensor]:
        """From training descriptors (n, d) to named tensors, which become attributes and are saved."""
        return {}

    @abstractmethod
    def pool(self, values: Tensor) -> Tensor:
        """From a video's descriptors (n, d), of which there is at least one, to its vector."""

    def _fit(self, job: Fitting) -> None:
        sample = torch.as_tensor(job.sample.values, device=job.device)
        self.restore({name: tensor.detach().clone() for name, tensor in self.learn(sample).items()})
        self.register_buffer("no_rows", torch.zeros_like(self.pool(sample[:64]).flatten().float()))

    def restore(self, state: State) -> None:
        known = self.state_dict().keys() & state.keys()  # of layers that the constructor made
        self.load_state_dict({name: state[name] for name in known}, strict=False)
        for name in state.keys() - known:
            self.register_buffer(name, state[name])

    @torch.no_grad()
    def forward(self, chunks: Iterable[Descriptors]) -> Tensor:
        parts = [torch.as_tensor(values, device=self.no_rows.device) for values, _ in chunks if len(values)]
        return self.pool(torch.cat(parts)).flatten().float() if parts else self.no_rows.clone()

    def max_size(self, channels: Sequence[Channel], n_classes: int) -> int:
        """A guess, for estimates."""
        return sum(channel.size for channel in channels)
