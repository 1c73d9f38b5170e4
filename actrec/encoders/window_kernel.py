"""Fisher vectors of overlapping windows, in one pass. `fisher.channel_vector` is the plain form of its mathematics.

Letters: n rows, k components, d dimensions. A recording has ten windows a second, and each vector is 100,000 long.
"""

from typing import Any

import numpy as np

from actrec.core.compiling import kernel
from actrec.core.simd import LANES, absolute, aligned_zeros, inline, load, splat, sqrt, store, total, where
from actrec.encoders.kernels import add_weighted


@inline
def _rooted(x: Any) -> Any:
    root = sqrt(absolute(x))
    return where(x < 0, 0 - root, root)


@inline
def _gradients(sums: Any, terms: Any, component: int, d: int, rows: Any) -> Any:
    """Write a component's rooted gradients from the `sums` of its powers. The result adds up to their squares.

    The last lanes write zeros, which the next component replaces.
    """
    mass, squares = sums[0], splat(0)
    for x in range(0, d, LANES):
        offsets, linear = load(terms, (0, component, x)), load(sums, (1 + x,))
        first = linear - offsets * mass
        second = load(sums, (1 + d + x,)) - offsets * (linear + first) - load(terms, (1, component, x)) * mass
        first, second = first * load(terms, (2, component, x)), second * load(terms, (3, component, x))
        store(rows, (0, component * d + x), _rooted(first))
        store(rows, (1, component * d + x), _rooted(second))
        squares += absolute(first) + absolute(second)
    return squares


@inline
def _fill_window(
    cells: Any, span: Any, terms: Any, d: int, least_mass: float, twice: bool, sums: Any, rows: Any
) -> None:
    squares = splat(1e-30)
    for component in range(cells.shape[1]):
        for x in range(0, cells.shape[2], LANES):
            own = splat(0)
            for cell in range(span[0], span[1]):
                own += load(cells, (cell, component, x))
            store(sums, (x,), own)
        if sums[0] <= least_mass:
            for x in range(0, len(sums), LANES):
                store(sums, (x,), splat(0))
        squares += _gradients(sums, terms, component, d, rows)
    scale = np.float32(1) / np.sqrt(total(squares))
    for half in range(2):
        for x in range(0, cells.shape[1] * d, LANES):
            unit = load(rows, (half, x)) * scale
            store(rows, (half, x), _rooted(unit) if twice else unit)


@kernel
def fill_windows(
    logits: np.ndarray,
    powers: np.ndarray,
    negligible: float,
    edges: np.ndarray,
    spans: np.ndarray,
    terms: np.ndarray,
    least_mass: float,
    twice: bool,
    out: np.ndarray,
    column: int,
) -> None:
    """Fill `out` from this `column` on.

    `terms` (4, k, d) are the components' offsets from the centre, their variances, and the gradients' two scales.
    """
    _, k, d = terms.shape
    width, padded = -(-powers.shape[1] // LANES) * LANES, np.zeros((4, k, d + LANES), np.float32)
    padded[:, :, :d] = terms
    cells = aligned_zeros((len(edges) - 1) * k * width, np.float32).reshape(-1, k, width)
    for cell in range(len(cells)):
        first, stop = edges[cell], edges[cell + 1]
        if first < stop:
            add_weighted(logits[first:stop], powers[first:stop], negligible, cells[cell])
    sums, rows = aligned_zeros(width + LANES, np.float32), np.zeros((2, k * d + LANES), np.float32)
    for window in range(len(spans)):
        _fill_window(cells, spans[window], padded, d, least_mass, twice, sums, rows)
        for half in range(2):
            source, target = rows[half], out[window, column + half * k * d :]
            for index in range(k * d):
                target[index] = source[index]
