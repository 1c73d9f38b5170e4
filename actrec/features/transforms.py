"""Changes to a video that keep its class. DAFS stacks the descriptors of the changed versions."""

import hashlib
import inspect
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Annotated, ClassVar

import cv2
import numpy as np
from pydantic import Field
from pydantic.dataclasses import dataclass

from actrec.core.errors import ActrecError
from actrec.core.settings import STRICT


class Transform(ABC):
    """To add one, write a frozen dataclass that derives from this, in a module that workers can import.

    `version` is a part of the cache key. Unless a class sets it, it follows the class's source as it was imported, so
    that an edit is never served old descriptors.
    """

    version: ClassVar[int | str]
    versions_itself: ClassVar[bool] = True

    def __init_subclass__(cls) -> None:
        if "version" not in vars(cls):
            try:
                cls.version = hashlib.sha256(inspect.getsource(cls).encode()).hexdigest()
            except OSError, TypeError:  # typed at a prompt
                cls.version = uuid.uuid4().hex

    def apply(self, frames: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
        """Transform, and check the result: extractors would silently misread any other kind of frame."""
        shape = None
        for frame in self(frame.copy() for frame in frames):  # other versions read the same arrays
            shape = shape or frame.shape
            if frame.dtype != np.uint8 or frame.shape != shape or shape[2:] not in {(3,), (4,)}:
                raise ActrecError(
                    f"{self} gave a {frame.dtype} frame of shape {frame.shape}. Expected uint8 RGB, "
                    "(height, width, 3), of one size throughout a video."
                )
            yield frame

    @abstractmethod
    def __call__(self, frames: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
        """From a `VideoReader`'s frames to others, all of one size."""


@dataclass(frozen=True, kw_only=True, config=STRICT)
class Zoom(Transform):
    """Magnify the centre by `factor` and turn it by `degrees` anticlockwise. The frame keeps its size."""

    factor: Annotated[float, Field(ge=1)] = 1.25
    degrees: float = 0

    version: ClassVar[int] = 1

    def __call__(self, frames: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
        for frame in frames:
            height, width = frame.shape[:2]
            matrix = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), self.degrees, self.factor)
            yield cv2.warpAffine(frame, matrix, (width, height), borderMode=cv2.BORDER_REPLICATE)
