"""Changes to a video that keep its class. DAFS stacks the descriptors of the changed versions."""

import hashlib
import inspect
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Annotated

import cv2
import numpy as np
from pydantic import Field
from pydantic.dataclasses import dataclass

from actrec.settings import STRICT


class Transform(ABC):
    """To add one, write a frozen dataclass that derives from this, in a module that workers can import."""

    @property
    def version(self) -> int | str:
        """A part of the cache key. It follows the class's source, so that an edit is never served old descriptors."""
        return hashlib.sha256(inspect.getsource(type(self)).encode()).hexdigest()

    @abstractmethod
    def __call__(self, frames: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
        """From a `VideoReader`'s frames to others, all of one size."""


@dataclass(frozen=True, kw_only=True, config=STRICT)
class Zoom(Transform):
    """Magnify the centre by `factor` and turn it by `degrees` anticlockwise. The frame keeps its size."""

    factor: Annotated[float, Field(ge=1)] = 1.25
    degrees: float = 0

    @property
    def version(self) -> int:
        return 1

    def __call__(self, frames: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
        for frame in frames:
            height, width = frame.shape[:2]
            matrix = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), self.degrees, self.factor)
            yield cv2.warpAffine(frame, matrix, (width, height), borderMode=cv2.BORDER_REPLICATE)
