"""Two steps for which torch's CPU kernels take longer than the matrix products around them."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from actrec.simd import LANES, aligned_zeros, bits, exp, highest, kernel, load, maximum, splat, store


@kernel
def softmax_columns(logits: np.ndarray) -> None:
    """In place, down each column of `logits` (k, a multiple of `LANES`)."""
    for x in range(0, logits.shape[1], LANES):
        peak, total = splat(-np.inf), splat(0)
        for row in range(len(logits)):
            peak = maximum(peak, load(logits, (row, x)))
        for row in range(len(logits)):
            share = exp(load(logits, (row, x)) - peak)
            store(logits, (row, x), share)
            total += share
        scale = 1 / total
        for row in range(len(logits)):
            store(logits, (row, x), load(logits, (row, x)) * scale)


@kernel
def smallest(values: np.ndarray, count: int) -> np.ndarray:
    """The places (n, count) of the smallest in each row of `values` (n, k), the least first."""
    row, found = (
        aligned_zeros(-(-values.shape[1] // LANES) * LANES, np.float32),
        np.zeros((len(values), count), np.int64),
    )
    row[:] = -np.inf
    for index in range(len(values)):
        for column in range(values.shape[1]):
            row[column] = -values[index, column]
        for rank in range(count):
            peaks = splat(-np.inf)
            for x in range(0, len(row), LANES):
                peaks = maximum(peaks, load(row, (x,)))
            peak, place = highest(peaks), np.int64(0)
            for x in range(len(row) - LANES, -1, -LANES):
                marks = bits(load(row, (x,)) >= peak)
                place = x + np.int64(trailing_zeros(marks)) if marks else place
            found[index, rank], row[place] = place, -np.inf
    return found
