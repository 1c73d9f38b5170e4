"""The raw and the camera-compensated flow between successive frames."""

from collections.abc import Sequence
from typing import Literal

import cv2
import numpy as np

from actrec.core.simd import planes
from actrec.features.idt import camera, corners
from actrec.video.flow import Level, PyramidFlow

Homography = Literal["reference", "quick"]
Compensation = Literal["warp", "subtract"]

MAX_CORNERS = 1000
CORNER_SPACING = 3
QUICK_CELL = 6
QUICK_THINNING = 3


class Motion:
    """Call `start` with the first frame, and `step` with each later one. `IDT` explains the settings."""

    def __init__(
        self, levels: Sequence[Level], *, homography: Homography, compensation: Compensation, rough_levels: int
    ) -> None:
        self._quick, self._compensation = homography == "quick", compensation
        self._flow = PyramidFlow(levels, rough_levels=rough_levels)
        self._before, self._after = self._flow.new_expansion(), self._flow.new_expansion()
        if compensation == "warp":
            self._warped, self._steadied = planes(*levels[0].shape, dtype=np.uint8), self._flow.new_expansion()
        self._homography = np.eye(3)
        self.raw = [planes(2, *level.shape) for level in levels]

    def start(self, frame: np.ndarray) -> None:
        self._flow.expand(frame, self._after)

    def step(
        self,
        previous: np.ndarray,
        current: np.ndarray,
        strength: np.ndarray,
        threshold: float,
        mask: np.ndarray | None,
        out: Sequence[np.ndarray],
    ) -> None:
        """Update `raw`, and write the compensated flow to `out`.

        The corner `strength` is the previous frame's. Corners where `mask` is 0 have no say in the camera's motion.
        """
        self._before, self._after = self._after, self._before
        self._flow.expand(current, self._after)
        self._flow.estimate(self._before, self._after, self.raw)
        points = self._points(previous, strength, threshold, mask)
        homography = camera.follow_homography(points, self.raw[0], self._homography) if self._quick else None
        if homography is None:
            homography = camera.fit_homography(points, self.raw[0], quick=self._quick)
        self._homography = homography
        if self._compensation == "warp":
            camera.warp_back(previous, current, homography, self._warped)
            self._flow.expand(self._warped, self._steadied)
            self._flow.estimate(self._before, self._steadied, out)
        else:
            inverse = cv2.invert(homography)[1]
            for index, level in enumerate(self._flow.levels):
                camera.subtract_camera(self.raw[index], self._flow.response(index), inverse, level.scale, out[index])

    def _points(self, image: np.ndarray, strength: np.ndarray, threshold: float, mask: np.ndarray | None) -> np.ndarray:
        if not self._quick:
            found = cv2.goodFeaturesToTrack(image, MAX_CORNERS, corners.QUALITY, CORNER_SPACING, mask=mask)
            return np.empty((0, 2), np.float32) if found is None else found.reshape(-1, 2)
        found = corners.strongest_in_cells(strength, threshold, QUICK_CELL)
        if mask is not None:
            found = found[mask[found[:, 1].astype(np.intp), found[:, 0].astype(np.intp)] > 0]
        ranked = np.argsort(-found[:, 2])[:MAX_CORNERS]
        return found.take(ranked[:: max(QUICK_THINNING * len(ranked) // MAX_CORNERS, 1)], axis=0)[:, :2].copy()
