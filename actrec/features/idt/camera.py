"""The camera's motion between two frames, as a homography, and its removal."""

from typing import Any

import cv2
import numpy as np

from actrec.core.compiling import kernel
from actrec.core.simd import LANES, absolute, inline, load, prefetch, ramp, splat, store, where

MIN_PAIRS = 51
MIN_INLIERS = 26
RIM = 5
INLIER_PIXELS = 1.0
FOLLOWED_SHARE = 0.7


def fit_homography(points: np.ndarray, flow: np.ndarray, *, quick: bool) -> np.ndarray:
    """RANSAC on whole-pixel `points` (n, 2) paired by `flow` (2, height, width); the identity if support is thin.

    `quick` takes OpenCV's USAC, which drops bad hypotheses early and polishes good ones, so it needs far fewer.
    """
    if len(points) >= MIN_PAIRS:
        x, y = points.astype(np.intp).T
        method, rounds = (cv2.USAC_FAST, 200) if quick else (cv2.RANSAC, 2000)
        homography, inliers = cv2.findHomography(
            points, points + flow[:, y, x].T, method, INLIER_PIXELS, maxIters=rounds
        )
        if homography is not None and inliers.sum() >= MIN_INLIERS and abs(np.linalg.det(homography)) > 1e-6:
            return homography
    return np.eye(3)


@kernel
def _normal_equations(points: np.ndarray, flow: np.ndarray, h: np.ndarray) -> tuple[np.ndarray, int]:
    """(8, 9) for the homography through the pairs that `h` fits, and their number."""
    sums, count = np.zeros((8, 9)), 0
    for index in range(len(points)):
        x, y = np.float64(points[index, 0]), np.float64(points[index, 1])
        u, v = x + flow[0, int(y), int(x)], y + flow[1, int(y), int(x)]
        depth = h[2, 0] * x + h[2, 1] * y + h[2, 2]
        dx, dy = (h[0, 0] * x + h[0, 1] * y + h[0, 2]) / depth - u, (h[1, 0] * x + h[1, 1] * y + h[1, 2]) / depth - v
        if dx * dx + dy * dy < INLIER_PIXELS**2:
            count += 1
            across, down = (x, y, 1.0, 0.0, 0.0, 0.0, -u * x, -u * y, u), (0.0, 0.0, 0.0, x, y, 1.0, -v * x, -v * y, v)
            for row in range(8):
                for column in range(9):
                    sums[row, column] += across[row] * across[column] + down[row] * down[column]
    return sums, count


def follow_homography(points: np.ndarray, flow: np.ndarray, last: np.ndarray) -> np.ndarray | None:
    """The `last` one, twice refitted by least squares to the pairs that it fits. None, unless those are most."""
    for _ in range(2):
        sums, count = _normal_equations(points, flow, last)
        if count < max(FOLLOWED_SHARE * len(points), MIN_PAIRS):
            return None
        solved, values = cv2.solve(sums[:, :8], sums[:, 8:], flags=cv2.DECOMP_CHOLESKY)
        if not solved:
            return None
        last = np.append(values, 1).reshape(3, 3)
    return last if cv2.determinant(last) > 0.5 else None


@inline
def _project(h: np.ndarray, x: Any, y: Any) -> Any:
    depth = h[2, 0] * x + h[2, 1] * y + h[2, 2]
    scale = 1 / where(absolute(depth) < 1e-6, 1e-6, depth)
    return (h[0, 0] * x + h[0, 1] * y + h[0, 2]) * scale, (h[1, 0] * x + h[1, 1] * y + h[1, 2]) * scale


@kernel
def warp_back(previous: np.ndarray, current: np.ndarray, homography: np.ndarray, out: np.ndarray) -> None:
    """`current` as seen by the previous frame's camera. Near and past its edges, `previous`, which shows no motion."""
    height, width = current.shape
    h = homography.astype(np.float32)
    source = np.empty((2, width + LANES), np.uint32)
    for y in range(height):
        for x in range(0, width, LANES):
            qx, qy = _project(h, ramp() + x, splat(y))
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
def subtract_camera(flow: np.ndarray, response: np.ndarray, inverse: np.ndarray, scale: float, out: np.ndarray) -> None:
    """The `flow` (2, height, width) of the level at `scale`, its end points taken back by the `inverse` homography.

    The flow holds only the share `response` of the camera's motion. Taking out the whole would make a blank wall
    seem to move against the camera, where a second flow on the warped frame would find it still.
    """
    h = inverse.astype(np.float32)
    for y in range(flow.shape[1]):
        for x in range(0, flow.shape[2], LANES):
            prefetch(out, (0, y + 2, x))
            prefetch(out, (1, y + 2, x))
            u, v, share = load(flow, (0, y, x)), load(flow, (1, y, x)), load(response, (y, x))
            end_x, end_y = ramp() + x + u, y + v
            back_x, back_y = _project(h, end_x * scale, end_y * scale)
            store(out, (0, y, x), u + share * (back_x * (1 / scale) - end_x))
            store(out, (1, y, x), v + share * (back_y * (1 / scale) - end_y))
