"""The camera's motion between two frames, as a homography, and its removal."""

import cv2
import numpy as np

from actrec.simd import LANES, kernel, load, ramp, store, where

MIN_PAIRS = 51
MIN_INLIERS = 26
RIM = 5


def fit_homography(points: np.ndarray, flow: np.ndarray, method: int) -> np.ndarray:
    """RANSAC on whole-pixel `points` (n, 2) paired by `flow` (2, height, width); the identity if support is thin."""
    if len(points) >= MIN_PAIRS:
        x, y = points.astype(np.intp).T
        homography, inliers = cv2.findHomography(points, points + flow[:, y, x].T, method, 1.0, maxIters=2000 if method == cv2.RANSAC else 200)
        if homography is not None and inliers.sum() >= MIN_INLIERS:
            return homography
    return np.eye(3)


def largest_shift(homography: np.ndarray, shape: tuple[int, int]) -> float:
    """How far, in pixels, the homography moves the corners of a (height, width) frame."""
    height, width = shape
    corners = np.array([[[0, 0], [width, 0], [0, height], [width, height]]], np.float64)
    return float(np.linalg.norm(cv2.perspectiveTransform(corners, homography) - corners, axis=2).max())


@kernel
def warp_back(previous: np.ndarray, current: np.ndarray, homography: np.ndarray, out: np.ndarray) -> None:
    """`current` as seen by the previous frame's camera. Near and past its edges, `previous`, which shows no motion."""
    height, width = current.shape
    h = homography.astype(np.float32)
    source = np.empty((2, width + LANES), np.uint32)
    for y in range(height):
        for x in range(0, width, LANES):
            xs = ramp() + x
            depth = h[2, 0] * xs + h[2, 1] * y + h[2, 2]
            qx = (h[0, 0] * xs + h[0, 1] * y + h[0, 2]) / depth
            qy = (h[1, 0] * xs + h[1, 1] * y + h[1, 2]) / depth
            inside = (qx > RIM) & (qx < width - 1 - RIM) & (qy > RIM) & (qy < height - 1 - RIM)
            store(source, (0, x), where(inside, qx * 32 + 0.5, 0))  # in 32nds of a pixel
            store(source, (1, x), where(inside, qy * 32 + 0.5, 0))
        for x in range(width):
            if source[0, x] == 0:
                out[y, x] = previous[y, x]
                continue
            left, across, top, down = source[0, x] >> 5, source[0, x] & 31, source[1, x] >> 5, source[1, x] & 31
            upper = (32 - across) * current[top, left] + across * current[top, left + 1]
            lower = (32 - across) * current[top + 1, left] + across * current[top + 1, left + 1]
            out[y, x] = ((32 - down) * upper + down * lower + 512) >> 10


@kernel
def subtract_camera(flow: np.ndarray, homography: np.ndarray, scale: float, out: np.ndarray) -> None:
    """The `flow` (2, height, width) of the level at `scale`, with its end points taken back through the homography."""
    h = np.linalg.inv(homography).astype(np.float32)
    for y in range(flow.shape[1]):
        for x in range(0, flow.shape[2], LANES):
            xs = ramp() + x
            qx, qy = (xs + load(flow, (0, y, x))) * scale, (y + load(flow, (1, y, x))) * scale
            depth = (h[2, 0] * qx + h[2, 1] * qy + h[2, 2]) * scale
            store(out, (0, y, x), (h[0, 0] * qx + h[0, 1] * qy + h[0, 2]) / depth - xs)
            store(out, (1, y, x), (h[1, 0] * qx + h[1, 1] * qy + h[1, 2]) / depth - y)
