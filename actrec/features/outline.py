"""A coarse picture of each frame, and of where it changed.

Trajectories last half a second and need motion. This tells one still scene from another, and times a brief movement.
"""

from collections.abc import Iterable, Iterator
from typing import ClassVar

import cv2
import numpy as np
from pydantic import PositiveInt
from pydantic.dataclasses import dataclass

from actrec.core.descriptors import Channel, Descriptors
from actrec.core.settings import STRICT
from actrec.features.base import Extractor
from actrec.video.file import VideoFile

PIXELS_A_CELL = 8
RECORDING_WINDOW = 150  # frames of a recording that get as many descriptors as a whole clip does
NOISE_LEVELS = 3  # of grey, by which a sensor and a codec change a still picture


@dataclass(frozen=True, kw_only=True, config=STRICT)
class Outline(Extractor):
    """A descriptor for each frame: the strength of its edges across and down, and of its change, on a grid."""

    rows: PositiveInt = 9
    columns: PositiveInt = 12

    version: ClassVar[int] = 1

    @property
    def channels(self) -> tuple[Channel, ...]:
        cells = self.rows * self.columns
        return Channel("edges", 2 * cells), Channel("change", cells)

    def _pooled(self, differences: np.ndarray) -> np.ndarray:
        strength = cv2.subtract(differences, NOISE_LEVELS).astype(np.float32)  # type: ignore[call-overload]
        return cv2.resize(strength, (self.columns, self.rows), interpolation=cv2.INTER_AREA).ravel()

    def describe(self, file: VideoFile, frames: Iterable[np.ndarray]) -> Iterator[Descriptors]:
        size, before = (PIXELS_A_CELL * self.columns, PIXELS_A_CELL * self.rows), None
        for number, frame in enumerate(frames):
            grey = cv2.resize(cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY), size, interpolation=cv2.INTER_AREA)
            edges = (cv2.Sobel(grey, cv2.CV_16S, dx, 1 - dx, ksize=1) for dx in (1, 0))
            change, before = cv2.absdiff(grey, grey if before is None else before), grey
            values = np.concatenate([self._pooled(each) for each in (*map(cv2.convertScaleAbs, edges), change)])
            yield Descriptors(np.sqrt(values[None] / 255), np.array([[0.5, 0.5, number + 0.5]], np.float32))

    def mirror(self, descriptors: Descriptors) -> Descriptors:
        grids = descriptors.values.reshape(len(descriptors.values), 3 * self.rows, self.columns)
        return Descriptors(grids[..., ::-1].reshape(descriptors.values.shape), descriptors.positions)

    def times_within(self, start: float, stop: float) -> tuple[float, float]:
        return start, stop

    def typical_rows(self, frames: int, shape: tuple[int, int]) -> int:
        return frames


OUTLINE = Outline()
