"""Local descriptors, as features hand them to the cache and the encoders."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np


class Channel(NamedTuple):
    """A run of `size` columns whose values lie in [0, 1], or in [-1, 1] if `signed`.

    `fine` says that they are too small to store in a byte, as those of a long unit vector are.
    """

    name: str
    size: int
    signed: bool = False
    fine: bool = False


class Descriptors(NamedTuple):
    """Rows of local descriptors.

    `values` (n, d) holds the channels side by side, and `positions` (n, 3) each row's x, y and t. Both float32.

    x and y are fractions of the frame. An extractor gives t in frames, since a stream's length is known only at
    its end; the cache turns it into a fraction of the video.
    """

    values: np.ndarray
    positions: np.ndarray

    @classmethod
    def none(cls, channels: Sequence[Channel]) -> Descriptors:
        return cls(*(np.empty((0, n), np.float32) for n in (sum(channel.size for channel in channels), 3)))

    @classmethod
    def joined(cls, chunks: Iterable[Descriptors]) -> Descriptors:
        return cls(*map(np.concatenate, zip(*chunks, strict=True)))


def columns(channels: Sequence[Channel]) -> dict[str, slice]:
    """Where each channel lies in `Descriptors.values`."""
    ends = np.cumsum([channel.size for channel in channels]).tolist()
    return {channel.name: slice(end - channel.size, end) for channel, end in zip(channels, ends, strict=True)}
