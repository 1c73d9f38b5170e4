"""HOG, HOF, MBHx and MBHy in windows of one frame.

One sweep down the image keeps each column's running histogram. A cell is the difference between the sums of its
columns at its bottom and top rows, so no integral image is stored, and pixels under no window are skipped.
"""

from typing import Any

import numpy as np

from actrec.features.idt.corners import mirror_edges, mirrored
from actrec.simd import LANES, absolute, floor, inline, kernel, load, maximum, minimum, ramp, splat, sqrt, store, where

DIRECTIONS = 8
STILL_FLOW = 0.4
BIN_FLOOR = 0.05

# A cell's histograms lie side by side, padded to whole vectors: where HOG, HOF, MBHx and MBHy start, and the end.
BOUNDS = (0, 8, 17, 25, 33)
SLOTS = 3 * LANES


@inline
def _direction(x: Any, y: Any) -> Any:
    """atan2(y, x) in eighths of a turn, from 0 to 8, within 1e-5 radians (Abramowitz and Stegun, 4.4.47)."""
    width, height = absolute(x), absolute(y)
    t = minimum(width, height) / maximum(maximum(width, height), 1e-30)
    s = maximum(t, 1e-4) * maximum(t, 1e-4)
    angle = t * (4 / np.pi) * (0.9998660 + s * (-0.3302995 + s * (0.1801410 + s * (-0.0851330 + s * 0.0208351))))
    angle = where(height > width, 2 - angle, angle)
    angle = where(x < 0, 4 - angle, angle)
    return where(y < 0, DIRECTIONS - angle, angle)


@inline
def _vote(channel: int, x: Any, y: Any, column: int, slots: np.ndarray, weights: np.ndarray) -> None:
    """Share each vector's length between the two bins beside its direction."""
    length, angle = sqrt(x * x + y * y), _direction(x, y)
    low = minimum(floor(angle), DIRECTIONS - 1)
    high = where(low < DIRECTIONS - 1, low + 1, 0)
    high_weight = length * (angle - low)
    low_weight = length - high_weight
    if channel == 1:
        still = length <= STILL_FLOW
        low, low_weight, high_weight = where(still, DIRECTIONS, low), where(still, 1, low_weight), where(still, 0, high_weight)
    first = (ramp() + column) * SLOTS + BOUNDS[channel]
    store(slots, (2 * channel, column), first + low)
    store(slots, (2 * channel + 1, column), first + high)
    store(weights, (2 * channel, column), low_weight)
    store(weights, (2 * channel + 1, column), high_weight)


@inline
def _vote_gradient(channel: int, image: np.ndarray, y: int, x: int, slots: np.ndarray, weights: np.ndarray) -> None:
    up, down = mirrored(y - 1, len(image)), mirrored(y + 1, len(image))
    across = load(image, (y, x + 1)) - load(image, (y, x - 1))
    _vote(channel, across, load(image, (down, x)) - load(image, (up, x)), x, slots, weights)


@inline
def _add_normalised(edges: np.ndarray, window: int, cell_sums: np.ndarray, scales: np.ndarray, out: np.ndarray) -> None:
    """Add a window's RootSIFT histograms to `out` (cells * cells, SLOTS), x being the slower index of its cells."""
    cells = edges.shape[2]
    for slot in range(0, SLOTS, LANES):
        total = splat(0)
        for cx in range(cells):
            for cy in range(cells):
                difference = load(edges, (window, cy + 1, cx, slot)) - load(edges, (window, cy, cx, slot))
                value = maximum(difference, 0) + BIN_FLOOR
                store(cell_sums, (cx * cells + cy, slot), value)
                total += value
        store(scales, (0, slot), total)
    for channel in range(4):
        mass = np.float32(0)
        for slot in range(BOUNDS[channel], BOUNDS[channel + 1]):
            mass += scales[0, slot]
        store(scales, (1, BOUNDS[channel]), 1 / mass)  # the next channel overwrites the excess
    for cell in range(cells * cells):
        for slot in range(0, SLOTS, LANES):
            root = sqrt(load(cell_sums, (cell, slot)) * load(scales, (1, slot)))
            store(out, (cell, slot), load(out, (cell, slot)) + root)


@kernel
def add_histograms(
    image: np.ndarray, flow: np.ndarray, windows: np.ndarray, cells: int, cell_size: int, out: np.ndarray
) -> None:
    """Add the normalised histograms of square windows of `image` (height, width) and its `flow` (2, height, width).

    A row of `windows` (n, 3) is a window's left, its top, and its index in `out` (m, cells * cells, SLOTS).
    """
    height, width = image.shape
    side, strips = cells * cell_size, -(-width // LANES)
    u, v = flow[0], flow[1]
    mirror_edges(image)
    mirror_edges(u)
    mirror_edges(v)

    # Chain the windows by their top row, and note where each strip of columns enters and leaves them.
    first, following = np.full(height + 1, -1), np.empty(len(windows), np.int64)
    changes, covering = np.zeros((height + 1, strips), np.int32), np.zeros(strips, np.int32)
    for window in range(len(windows)):
        left, top = windows[window, 0], windows[window, 1]
        following[window], first[top] = first[top], window
        for strip in range(left // LANES, (left + side - 1) // LANES + 1):
            changes[top, strip] += 1
            changes[top + side, strip] -= 1

    running = np.zeros(strips * LANES * SLOTS, np.float32)
    slots, weights = np.empty((8, strips * LANES), np.uint32), np.empty((8, strips * LANES), np.float32)
    edges = np.empty((len(windows), cells + 1, cells, SLOTS), np.float32)
    cell_sums, scales = np.empty((cells * cells, SLOTS), np.float32), np.zeros((2, SLOTS), np.float32)
    for y in range(height + 1):
        for edge in range(min(cells, y // cell_size) + 1):
            window = first[y - edge * cell_size]
            while window >= 0:
                for cx in range(cells):
                    left = windows[window, 0] + cx * cell_size
                    a, b, c = splat(0), splat(0), splat(0)
                    for start in range(left * SLOTS, (left + cell_size) * SLOTS, SLOTS):
                        a += load(running, (start,))
                        b += load(running, (start + LANES,))
                        c += load(running, (start + 2 * LANES,))
                    store(edges, (window, edge, cx, 0), a)
                    store(edges, (window, edge, cx, LANES), b)
                    store(edges, (window, edge, cx, 2 * LANES), c)
                if edge == cells:
                    _add_normalised(edges, window, cell_sums, scales, out[windows[window, 2]])
                window = following[window]
        for strip in range(strips):
            covering[strip] += changes[y, strip]
            if covering[strip]:
                x = strip * LANES
                _vote_gradient(0, image, y, x, slots, weights)
                _vote(1, load(u, (y, x)), load(v, (y, x)), x, slots, weights)
                _vote_gradient(2, u, y, x, slots, weights)
                _vote_gradient(3, v, y, x, slots, weights)
        for strip in range(strips):
            if covering[strip]:
                for x in range(np.uint64(strip * LANES), np.uint64((strip + 1) * LANES)):
                    for vote in range(8):
                        running[slots[vote, x]] += weights[vote, x]
