"""Steps for which torch's CPU kernels take longer than the matrix products around them."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from actrec.core.compiling import kernel
from actrec.core.simd import LANES, aligned_zeros, bits, exp, highest, inline, load, maximum, splat, store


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
def _padded_row(size: int) -> np.ndarray:
    row = aligned_zeros(-(-size // LANES) * LANES, np.float32)
    row[:] = -np.inf
    return row


@inline
def _first_peak(row: np.ndarray) -> int:
    peaks = splat(-np.inf)
    for x in range(0, len(row), LANES):
        peaks = maximum(peaks, load(row, (x,)))
    peak, place = highest(peaks), np.int64(0)
    for x in range(len(row) - LANES, -1, -LANES):
        marks = bits(load(row, (x,)) >= peak)
        place = x + np.int64(trailing_zeros(marks)) if marks else place
    return place  # type: ignore[return-value]


@kernel
def smallest(values: np.ndarray, count: int) -> np.ndarray:
    """The places (n, count) of the smallest in each row of `values` (n, k), the least first."""
    row, found = _padded_row(values.shape[1]), np.zeros((len(values), count), np.int64)
    for index in range(len(values)):
        for column in range(values.shape[1]):
            row[column] = -values[index, column]
        for rank in range(count):
            found[index, rank] = _first_peak(row)
            row[found[index, rank]] = -np.inf
    return found


@kernel
def gather(products: np.ndarray, squares: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The number (m, 1) and sum (m, d) of the rows of `x` nearest to each word, from their `products` (n, m)."""
    row, counts = _padded_row(len(squares)), np.zeros((len(squares), 1), np.int64)
    sums = np.zeros((len(squares), x.shape[1]), np.float32)
    for index in range(len(x)):
        for word in range(len(squares)):
            row[word] = np.float32(2) * products[index, word] - squares[word]
        nearest = np.uint64(_first_peak(row))
        counts[nearest, 0] += 1
        for column in range(x.shape[1]):
            sums[nearest, column] += x[index, column]
    return counts, sums
