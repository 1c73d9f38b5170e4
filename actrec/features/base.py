"""What the rest of the pipeline asks of features."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import ClassVar, NamedTuple

import numpy as np

from actrec.descriptors import Channel, Descriptors


class View(NamedTuple):
    """One version of a video: every `stride`-th frame, and perhaps mirrored."""

    stride: int = 1
    mirrored: bool = False


class Features(ABC):
    """An extractor and the views of a video whose descriptors are stacked."""

    @property
    @abstractmethod
    def base(self) -> "Extractor": ...

    @property
    def views(self) -> tuple[View, ...]:
        return (View(),)


class Extractor(Features):
    """Turns frames into descriptors. Raise `version` when the same settings start to give other values."""

    version: ClassVar[int]

    @property
    def base(self) -> "Extractor":
        return self

    @property
    @abstractmethod
    def channels(self) -> tuple[Channel, ...]: ...

    @abstractmethod
    def extract(self, frames: Iterable[np.ndarray]) -> Iterator[Descriptors]:
        """Stream the descriptors of (height, width, 3) uint8 RGB frames."""

    @abstractmethod
    def mirror(self, descriptors: Descriptors) -> Descriptors:
        """The descriptors that the horizontally flipped video would give."""

    @abstractmethod
    def typical_rows(self, frames: int, shape: tuple[int, int]) -> int:
        """How many descriptors to expect of a video with frames of this (height, width), for disk estimates."""
