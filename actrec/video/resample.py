"""Gaussian blur and bilinear resizing in one pass, as a banded matrix along each axis."""

from functools import lru_cache
from typing import Any, NamedTuple

import cv2
import numpy as np

from actrec.core.compiling import kernel
from actrec.core.simd import LANES, inline, load, splat, store, store_fours


class Bands(NamedTuple):
    """A banded matrix: output `g * group + i` is the sum over `j` of `weights[g, j, i] * input[starts[g] + j]`."""

    starts: np.ndarray
    weights: np.ndarray


@lru_cache(256)
def _bands(source: int, target: int, blur: tuple[float, ...], group: int) -> Bands:
    # Running OpenCV on the identity gives exactly its borders and pixel centres.
    blurred = cv2.filter2D(np.eye(source, dtype=np.float32), -1, np.array(blur, np.float32)[:, None])
    matrix = np.pad(cv2.resize(blurred, (source, target)), ((0, -target % group), (0, 0)))
    groups = matrix.reshape(-1, group, source)
    used = (groups != 0).any(axis=1)
    first, end = used.argmax(axis=1), source - used[:, ::-1].argmax(axis=1)
    span = (end - first).max()
    starts = np.minimum(first, source - span)
    weights = [rows[:, start : start + span].T for rows, start in zip(groups, starts, strict=True)]
    return Bands(starts, np.ascontiguousarray(weights))


@inline
def _add4(sums: Any, factors: np.ndarray, lanes: Any) -> Any:
    a, b, c, d = sums
    return a + factors[0] * lanes, b + factors[1] * lanes, c + factors[2] * lanes, d + factors[3] * lanes


@kernel
def _resample(
    source: np.ndarray,
    target: np.ndarray,
    columns: np.ndarray,
    tops: np.ndarray,
    down: np.ndarray,
    lefts: np.ndarray,
    across: np.ndarray,
) -> None:
    """Four target rows at a time, which share their loads and keep four sums in flight."""
    for group, top in enumerate(tops):
        for x in range(0, source.shape[1], LANES):
            sums = splat(0), splat(0), splat(0), splat(0)
            for j in range(down.shape[1]):
                sums = _add4(sums, down[group, j], load(source, (top + j, x)))
            store_fours(columns, (x, 0), sums)
        for block, left in enumerate(lefts):
            sums = splat(0), splat(0), splat(0), splat(0)
            for j in range(across.shape[1]):
                sums = _add4(sums, columns[np.uint64(left + j)], load(across, (block, j, 0)))
            for i in range(4):
                if 4 * group + i < len(target):
                    store(target, (4 * group + i, block * LANES), sums[i])


class Resampler:
    """Correlate with `blur` along both axes (mirror border), resize bilinearly, and multiply by `gain`.

    Shapes are (height, width). Both images must come from `planes`; the source is uint8 or float32.
    """

    def __init__(
        self, source: tuple[int, int], target: tuple[int, int], *, blur: np.ndarray | None = None, gain: float = 1.0
    ) -> None:
        taps = np.ones(1, np.float32) if blur is None else blur.ravel()
        self._down = _bands(source[0], target[0], tuple(taps * gain), group=4)
        self._across = _bands(source[1], target[1], tuple(taps), group=LANES)
        self._columns = np.empty((source[1] + LANES, 4), np.float32)

    def __call__(self, source: np.ndarray, target: np.ndarray) -> None:
        _resample(source, target, self._columns, *self._down, *self._across)  # Numba is slow to take named tuples
