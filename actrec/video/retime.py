"""Frames at another rate. Spare ones are dropped, and missing ones are interpolated along the optical flow.

Repeating frames would make all motion stop and start, which trajectories take for another action.
"""

from collections.abc import Callable, Iterator
from functools import cache, lru_cache, partial

import cv2
import numpy as np

LazyFrame = Callable[[], np.ndarray]

WIDE_GAP = 1.1  # in frames of the new rate
MAX_GAP_SECONDS = 0.5
MIN_FLOW_SIDE = 32
NEAR = 0.02


def _flow(solver: Callable[[], cv2.DISOpticalFlow], before: LazyFrame, after: LazyFrame) -> np.ndarray:
    first, second = (cv2.cvtColor(convert()[..., :3], cv2.COLOR_RGB2GRAY) for convert in (before, after))
    if min(first.shape) < MIN_FLOW_SIDE:
        return np.zeros((*first.shape, 2), np.float32)
    solver().setFinestScale(1)  # the preset's, which a call on a small frame changes
    return solver().calc(first, second, None)  # type: ignore[call-overload]


@lru_cache(2)
def _grid(height: int, width: int) -> np.ndarray:
    return np.dstack(np.meshgrid(np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32)))


def _between(before: LazyFrame, after: LazyFrame, flow: LazyFrame, share: float) -> np.ndarray:
    grid = _grid(*flow().shape[:2])
    first, second = (
        cv2.remap(convert(), grid + flow() * way, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
        for convert, way in ((before, -share), (after, 1 - share))
    )
    return cv2.addWeighted(first, 1 - share, second, share, 0)


def retimed(frames: Iterator[tuple[float, LazyFrame]], rate: float, step: float) -> Iterator[LazyFrame]:
    """A frame every `step` seconds, from `frames` at about this `rate`, each with its seconds since the first."""
    if (first := next(frames, None)) is None:
        return
    before, start, given = cache(first[1]), 0.0, 0
    solver = cache(partial(cv2.DISOpticalFlow.create, cv2.DISOPTICAL_FLOW_PRESET_MEDIUM))
    for end, after in ((second, cache(frame)) for second, frame in frames):
        flow = cache(partial(_flow, solver, before, after))
        while given * step < end - NEAR * step:
            share = (given * step - start) / (end - start)
            if end - start > MAX_GAP_SECONDS or share < NEAR:  # a pause, as in a recording of a screen
                yield before
            elif end - start > WIDE_GAP * step:
                yield partial(_between, before, after, flow, share)
            else:
                yield before if share < 0.5 - NEAR else after
            given += 1
        before, start = after, end
    while given * step < start + 0.5 / rate:
        yield before
        given += 1
