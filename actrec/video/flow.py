"""Dense optical flow at every level of a pyramid."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from actrec.core.simd import planes
from actrec.video import farneback
from actrec.video.median import median5
from actrec.video.resample import Resampler

SCALE_STEP = 2**0.5
MIN_SIDE, MAX_LEVELS = 32, 8


class Level(NamedTuple):
    scale: float
    shape: tuple[int, int]


def pyramid(shape: tuple[int, int], *, min_side: int, max_levels: int) -> list[Level]:
    """The levels of a (height, width) frame, each smaller by the square root of two. The first always exists."""
    # Accumulating in float32 leaves the fifth scale just under 4, which decides the length of its blur.
    scales = np.cumprod([1.0] + [SCALE_STEP] * (max_levels - 1), dtype=np.float32)
    kept = [scales[0], *(scale for scale in scales[1:] if min(shape) / scale >= min_side)]
    return [Level(float(scale), (round(shape[0] / scale), round(shape[1] / scale))) for scale in kept]


def _blur(scale: float) -> np.ndarray:
    sigma = (scale - 1) / 2
    return cv2.getGaussianKernel(max(round(5 * sigma) | 1, 3), sigma, cv2.CV_32F)


class _Workspace:
    """What one level reuses from frame to frame."""

    def __init__(self, level: Level, full: tuple[int, int], coarser: Level | None) -> None:
        height, width = level.shape
        self.shrink = Resampler(full, level.shape, blur=_blur(level.scale))
        self.enlarge = Resampler(coarser.shape, level.shape, gain=coarser.scale / level.scale) if coarser else None
        self.image = planes(height, width)
        self.flow = planes(3, height, width)
        self.axes = self.flow[0], self.flow[1]
        self.rows = planes(5, width)
        self.three_rows = self.rows[:3]
        self.ring = planes(farneback.RING_ROWS, 5, width)


class PyramidFlow:
    """Farneback flow, median-filtered, in each level's own pixels.

    A level gets two iterations, but the finest `rough_levels`, which start from a good guess, get one.
    Results go into lists of an array for each level: from `new_expansion`, or `planes(2, height, width)` for flow.
    """

    def __init__(self, levels: Sequence[Level], *, rough_levels: int = 0) -> None:
        self.levels = levels
        self._rough_levels = min(rough_levels, len(levels) - 1)
        coarser = [*levels[1:], None]
        self._spaces = [_Workspace(level, levels[0].shape, above) for level, above in zip(levels, coarser, strict=True)]

    def new_expansion(self) -> list[np.ndarray]:
        return [planes(height, 5, width) for _, (height, width) in self.levels]

    def response(self, level: int) -> np.ndarray:
        """The share of the true motion that the last `estimate` reported at each pixel; see `farneback`."""
        return self._spaces[level].flow[farneback.RESPONSE]

    def expand(self, grey: np.ndarray, out: Sequence[np.ndarray]) -> None:
        """Prepare a full-size uint8 frame, held in `planes`, for use on either side of `estimate`."""
        for space, expansion in zip(self._spaces, out, strict=True):
            space.shrink(grey, space.image)
            farneback.expand(space.image, space.three_rows, expansion)

    def estimate(self, first: list[np.ndarray], second: list[np.ndarray], out: Sequence[np.ndarray]) -> None:
        """The flow from one expanded frame to another, coarse to fine."""
        u, v = self._spaces[-1].axes
        for index, space in reversed(list(enumerate(self._spaces))):
            if space.enlarge:
                space.enlarge(u, space.axes[0])
                space.enlarge(v, space.axes[1])
            else:
                space.flow[:2] = 0
            for _ in range(1 if index < self._rough_levels else 2):
                farneback.refine(first[index], second[index], space.rows, space.ring, space.flow)
            u, v = out[index][0], out[index][1]
            median5(space.axes[0], space.rows, u)
            median5(space.axes[1], space.rows, v)


def with_flow(frames: Iterable[np.ndarray]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each RGB frame but the last, with u and v (2, height, width) to the next. A lone frame comes with no motion.

    The flow's array is reused for the next frame.
    """
    frames = iter(frames)
    if (previous := next(frames, None)) is None:
        return
    flow = PyramidFlow(pyramid(previous.shape[:2], min_side=MIN_SIDE, max_levels=MAX_LEVELS))
    grey, fields = planes(*previous.shape[:2], dtype=np.uint8), [planes(2, *level.shape) for level in flow.levels]

    def expanded(frame: np.ndarray, out: list[np.ndarray]) -> list[np.ndarray]:
        grey[:] = cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)
        flow.expand(grey, out)
        return out

    before, spare, lone = expanded(previous, flow.new_expansion()), flow.new_expansion(), True
    for frame in frames:
        flow.estimate(before, expanded(frame, spare), fields)
        yield previous, fields[0]
        previous, before, spare, lone = frame, spare, before, False
    if lone:
        yield previous, fields[0]
