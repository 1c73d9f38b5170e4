"""HOG, HOF, MBHx and MBHy in windows of one frame.

One sweep down the image keeps each column's running histogram. A cell is the difference between the sums of its
columns at its bottom and top rows, so no integral image is stored, and pixels under no window are skipped.

The four histograms are interleaved in three vectors: slot `4 * bin + channel`. Bins 0 to 7 are the directions.
Bin 8 is a full turn, and is folded into bin 0. HOF counts still pixels in `STILL_BIN`, out of the others' reach.
"""

from typing import Any

import numpy as np

from actrec.core.compiling import kernel
from actrec.core.simd import (
    LANES,
    absolute,
    aligned_zeros,
    floor,
    inline,
    load,
    load_four,
    maximum,
    minimum,
    prefetch,
    ramp,
    splat,
    sqrt,
    store,
    store_fours,
    where,
)
from actrec.features.idt.corners import mirror_edges, mirrored

DIRECTIONS = 8
STILL_BIN = 10
SLOTS = 3 * LANES
BINS = {
    "hog": range(DIRECTIONS),
    "hof": [*range(DIRECTIONS), STILL_BIN],
    "mbhx": range(DIRECTIONS),
    "mbhy": range(DIRECTIONS),
}

STILL_FLOW = 0.4
BIN_FLOOR = 0.05
_IN_USE = np.array([slot // 4 in [*BINS.values()][slot % 4] for slot in range(SLOTS)], np.float32)


@inline
def _polar(x: Any, y: Any) -> Any:
    """Length, and direction in eighths of a turn (Abramowitz and Stegun's arctangent, good to 1e-5 radians)."""
    width, height = absolute(x), absolute(y)
    t = minimum(width, height) / maximum(maximum(width, height), 1e-30)
    s = t * t
    angle = t * (4 / np.pi) * (0.9998660 + s * (-0.3302995 + s * (0.1801410 + s * (-0.0851330 + s * 0.0208351))))
    angle = where(height > width, 2 - angle, angle)
    angle = where(x < 0, 4 - angle, angle)
    return sqrt(x * x + y * y), where(y < 0, DIRECTIONS - angle, angle)


@inline
def _polar_gradient(image: np.ndarray, y: int, x: int) -> Any:
    up, down = mirrored(y - 1, len(image)), mirrored(y + 1, len(image))
    prefetch(image, (y + 4, x))
    return _polar(load(image, (y, x + 1)) - load(image, (y, x - 1)), load(image, (down, x)) - load(image, (up, x)))


@inline
def _cast_votes(image: np.ndarray, u: np.ndarray, v: np.ndarray, y: int, x: int, votes: np.ndarray) -> None:
    """Write sixteen pixels' four lengths to `votes[0]`, and their four directions to `votes[1]`."""
    hog, mbhx, mbhy = _polar_gradient(image, y, x), _polar_gradient(u, y, x), _polar_gradient(v, y, x)
    speed, heading = _polar(load(u, (y, x)), load(v, (y, x)))
    still = speed <= STILL_FLOW
    store_fours(votes, (0, 4 * x), (hog[0], where(still, 1, speed), mbhx[0], mbhy[0]))
    store_fours(votes, (1, 4 * x), (hog[1], where(still, STILL_BIN, heading), mbhx[1], mbhy[1]))


@inline
def _count_votes(votes: np.ndarray, x: int, running: np.ndarray) -> None:
    """Share each length of one pixel between the two bins beside its direction."""
    lengths, angles = load_four(votes, (0, 4 * x)), load_four(votes, (1, 4 * x))
    for slot in range(0, SLOTS, LANES):
        share = maximum(1 - absolute(angles - floor((ramp() + slot) / 4)), 0)
        store(running, (x, slot), load(running, (x, slot)) + share * lengths)


@inline
def _sum_columns(running: np.ndarray, left: int, right: int, out: np.ndarray) -> None:
    a, b, c = splat(0), splat(0), splat(0)
    for x in range(left, right):
        a, b, c = a + load(running, (x, 0)), b + load(running, (x, LANES)), c + load(running, (x, 2 * LANES))
    store(out, (0,), a + where(ramp() < 4, c, 0))
    store(out, (LANES,), b)
    store(out, (2 * LANES,), c)


@inline
def _cell(edges: np.ndarray, cx: int, cy: int, slot: int) -> Any:
    total = maximum(load(edges, (cy + 1, cx, slot)) - load(edges, (cy, cx, slot)), 0)
    return (total + BIN_FLOOR) * load(_IN_USE, (slot,))


@inline
def _add_normalised(edges: np.ndarray, scratch: np.ndarray, out: np.ndarray) -> None:
    """Add a window's RootSIFT histograms to `out` (cells, cells, SLOTS), whose first index is x."""
    cells, totals = len(out), splat(0)
    for cx in range(cells):
        for cy in range(cells):
            for slot in range(0, SLOTS, LANES):
                totals += _cell(edges, cx, cy, slot)
    store(scratch, (0,), totals)
    scale = 1 / (
        load_four(scratch, (0,)) + load_four(scratch, (4,)) + load_four(scratch, (8,)) + load_four(scratch, (12,))
    )
    for cx in range(cells):
        for cy in range(cells):
            for slot in range(0, SLOTS, LANES):
                store(out, (cx, cy, slot), load(out, (cx, cy, slot)) + sqrt(_cell(edges, cx, cy, slot) * scale))


@kernel
def _index_windows(windows: np.ndarray, side: int, height: int, strips: int) -> tuple[np.ndarray, ...]:
    """Chain the windows by their top row, and count how many start or stop covering each strip on each row."""
    first, following = np.full(height + 1, -1), np.empty(len(windows), np.int64)
    changes = np.zeros((height + 1, strips), np.int32)
    for window in range(len(windows)):
        left, top = windows[window, 0], windows[window, 1]
        following[window], first[top] = first[top], window
        for strip in range(left // LANES, (left + side - 1) // LANES + 1):
            changes[top, strip] += 1
            changes[top + side, strip] -= 1
    return first, following, changes


@inline
def _sweep(image: Any, flow: Any, windows: Any, index: Any, cell_size: int, scratch: Any, out: Any) -> None:
    (first, following, changes), (covering, votes, running, edges, totals) = index, scratch
    cells, u, v = out.shape[1], flow[0], flow[1]
    for y in range(len(image) + 1):
        for edge in range(min(cells, y // cell_size) + 1):
            window = first[y - edge * cell_size]
            while window >= 0:
                left, target = windows[window, 0], windows[window, 2]
                if edge == cells:
                    for slot in range(0, cells * cells * SLOTS, LANES):
                        prefetch(out, (target, 0, 0, slot))
                for cx in range(cells):
                    _sum_columns(running, left + cx * cell_size, left + (cx + 1) * cell_size, edges[window, edge, cx])
                if edge == cells:
                    _add_normalised(edges[window], totals, out[target])
                window = following[window]
        for strip in range(len(covering)):
            covering[strip] += changes[y, strip]
            if covering[strip]:
                _cast_votes(image, u, v, y, strip * LANES, votes)
        for strip in range(len(covering)):
            if covering[strip]:
                for lane in range(LANES):
                    _count_votes(votes, strip * LANES + lane, running)


@kernel
def add_histograms(image: np.ndarray, flow: np.ndarray, windows: np.ndarray, cell_size: int, out: np.ndarray) -> None:
    """Add the normalised histograms of square windows of `image` (height, width) and its `flow` (2, height, width).

    A row of `windows` (n, 3) is a window's left, its top, and its index in `out` (m, cells, cells, SLOTS).
    """
    (height, width), cells = image.shape, out.shape[1]
    strips = -(-width // LANES)
    mirror_edges(image)
    mirror_edges(flow[0])
    mirror_edges(flow[1])
    covering = np.zeros(strips, np.int32)
    votes = aligned_zeros(8 * strips * LANES, np.float32).reshape(2, -1)
    running = aligned_zeros(strips * LANES * SLOTS, np.float32).reshape(-1, SLOTS)
    edges = np.empty((len(windows), cells + 1, cells, SLOTS), np.float32)
    scratch = (covering, votes, running, edges, np.empty(LANES, np.float32))
    _sweep(image, flow, windows, _index_windows(windows, cells * cell_size, height, strips), cell_size, scratch, out)
