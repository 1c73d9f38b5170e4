"""The raw and the camera-compensated flow between successive frames."""

from collections.abc import Sequence
from typing import Literal

import cv2
import numpy as np

from actrec.features.idt import camera, corners
from actrec.simd import planes
from actrec.video.flow import Level, PyramidFlow

CameraPoints = Literal["corners", "cells"]


class Motion:
    """Call `start` with the first frame, and `step` with each later one."""

    def __init__(self, levels: Sequence[Level], *, camera_points: CameraPoints, still_camera: float) -> None:
        self._camera_points, self._still_camera = camera_points, still_camera
        self._levels = levels
        self._flow = PyramidFlow(levels)
        self._before, self._after, self._steadied = (self._flow.new_expansion() for _ in range(3))
        self._warped = planes(*levels[0].shape, dtype=np.uint8)
        self.raw = [planes(2, *level.shape) for level in levels]

    def start(self, frame: np.ndarray) -> None:
        self._flow.expand(frame, self._after)

    def step(
        self, previous: np.ndarray, current: np.ndarray, strength: np.ndarray, threshold: float, out: list[np.ndarray]
    ) -> None:
        """Update `raw`, and write the compensated flow to `out`. The corner `strength` is the previous frame's."""
        self._before, self._after = self._after, self._before
        self._flow.expand(current, self._after)
        self._flow.estimate(self._before, self._after, self.raw)
        homography = camera.fit_homography(self._points(previous, strength, threshold), self.raw[0], cv2.RANSAC if self._camera_points == "corners" else cv2.USAC_FAST)
        if camera.largest_shift(homography, previous.shape) < self._still_camera:
            for level, raw, compensated in zip(self._levels, self.raw, out, strict=True):
                camera.subtract_camera(raw, homography, level.scale, compensated)
        else:
            camera.warp_back(previous, current, homography, self._warped)
            self._flow.expand(self._warped, self._steadied)
            self._flow.estimate(self._before, self._steadied, out)

    def _points(self, image: np.ndarray, strength: np.ndarray, threshold: float) -> np.ndarray:
        if self._camera_points == "corners":
            found = cv2.goodFeaturesToTrack(image, 1000, corners.QUALITY, 3)
            return np.empty((0, 2), np.float32) if found is None else found.reshape(-1, 2)
        found = corners.strongest_in_cells(strength, threshold, 8)
        return found[np.argsort(-found[:, 2], kind="stable")[:1000:3], :2]
