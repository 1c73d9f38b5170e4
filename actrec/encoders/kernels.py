"""Steps for which torch's CPU kernels take longer than the matrix products around them."""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from actrec.core.compiling import kernel
from actrec.core.simd import LANES, aligned_zeros, bits, exp, highest, inline, load, maximum, splat, store, total

LEAST_POSTERIOR = 1e-12


@kernel
def fill_powers(x: np.ndarray, more: np.ndarray, centre: np.ndarray, extra: np.ndarray, out: np.ndarray) -> None:
    """Write 1, z, z^2 and `extra` in each row of `out`, where z is `x` and `more` side by side, less the `centre`."""
    d, first = len(centre), x.shape[1]
    for index in range(len(x)):
        row, own = out[index], x[index]
        centred, squares = row[1 : 1 + d], row[1 + d : 1 + 2 * d]
        row[0] = 1
        for column in range(first):
            centred[column] = own[column] - centre[column]
        for column in range(more.shape[1]):
            centred[first + column] = more[index, column] - centre[first + column]
        for column in range(d):
            squares[column] = centred[column] * centred[column]
        for column in range(extra.shape[1]):
            row[1 + 2 * d + column] = extra[index, column]
    out[len(x) :] = 0


@inline
def _softmax_rows(logits: np.ndarray, scales: np.ndarray, masses: np.ndarray) -> None:
    """Each row times its scale becomes its softmax, which is added to `masses`."""
    for row in range(len(scales)):
        peaks, totals = splat(-np.inf), splat(0)
        for x in range(0, len(masses), LANES):
            peaks = maximum(peaks, load(logits, (row, x)))
        peak = highest(peaks)
        for x in range(0, len(masses), LANES):
            share = exp(load(logits, (row, x)) - peak)
            store(logits, (row, x), share)
            totals += share
        scales[row] = scale = np.float32(1) / total(totals)
        for x in range(0, len(masses), LANES):
            store(masses, (x,), load(masses, (x,)) + load(logits, (row, x)) * scale)


@inline
def _add_rows(shares: Any, scales: Any, bars: Any, powers: Any, scratch: Any, totals: Any) -> None:
    whole = powers.shape[1] // LANES * LANES
    for row in range(len(scales)):
        scale = scales[row]
        for x in range(0, whole, LANES):
            store(scratch, (x,), load(powers, (row, x)) * scale)
        for column in range(whole, powers.shape[1]):
            scratch[np.uint64(column)] = powers[row, np.uint64(column)] * scale
        for start in range(0, len(bars), 4 * LANES):
            marks = np.uint64(0)
            for x in range(start, min(start + 4 * LANES, len(bars)), LANES):
                marks |= bits(load(shares, (row, x)) * scale > load(bars, (x,))) << np.uint64(x - start)
            while marks:
                component = np.uint64(start) + trailing_zeros(marks)
                share, marks = shares[row, component], marks & (marks - np.uint64(1))
                for x in range(0, totals.shape[1], LANES):
                    store(totals, (component, x), load(totals, (component, x)) + share * load(scratch, (x,)))


@kernel
def add_weighted(logits: np.ndarray, powers: np.ndarray, negligible: float, sums: np.ndarray) -> None:
    """Add `softmax(logits).T @ powers` to `sums` (k, p). The logits, (n, a multiple of `LANES`), are overwritten.

    A posterior under the share `negligible` of its component's mean is skipped. Most are, so this beats a product.
    """
    width = -(-powers.shape[1] // LANES) * LANES
    scales, bars = np.empty(len(powers), np.float32), aligned_zeros(logits.shape[1], np.float32)
    scratch, totals = aligned_zeros(width, np.float32), aligned_zeros(len(bars) * width, np.float32).reshape(-1, width)
    _softmax_rows(logits, scales, bars)
    for component in range(len(bars)):
        bars[component] = max(bars[component] * negligible / len(powers), LEAST_POSTERIOR)
    _add_rows(logits, scales, bars, powers, scratch, totals)
    for component in range(len(sums)):
        for column in range(powers.shape[1]):
            sums[component, column] += totals[component, column]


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
