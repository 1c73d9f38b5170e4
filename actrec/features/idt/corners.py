"""The corner strength that seeds tracks and picks the points for the camera's homography."""

import numpy as np

from actrec.core.compiling import kernel
from actrec.core.simd import LANES, highest, inline, load, maximum, ramp, splat, sqrt, store, where

QUALITY = 0.001


@inline
def mirrored(index: int, size: int) -> int:
    """An index up to one past either end, reflected without repeating the edge."""
    return max(size - 1 - abs(size - 1 - abs(index)), 0)


@inline
def mirror_edges(rows: np.ndarray) -> None:
    """Put the reflected pixel in the margin on both sides of `rows` (n, width)."""
    width = rows.shape[1]
    for row in range(rows.shape[0]):
        store(rows, (row, -LANES), rows[row, mirrored(-1, width)])
        store(rows, (row, width), rows[row, mirrored(width, width)])


@kernel
def corner_strength(image: np.ndarray, ring: np.ndarray, out: np.ndarray) -> float:
    """The structure tensor's smaller eigenvalue (3x3 Sobel, 3x3 box), up to a constant factor.

    `image` is (height, width) and `ring` is scratch, (3, 3, width). Returns the threshold for a usable corner.
    """
    height, width = image.shape
    mirror_edges(image)
    strongest = splat(0)
    for ahead in range(height + 1):
        if ahead < height:
            up, down, slot = mirrored(ahead - 1, height), mirrored(ahead + 1, height), ahead % 3
            for x in range(0, width, LANES):
                falling = load(image, (down, x + 1)) - load(image, (up, x - 1))
                rising = load(image, (up, x + 1)) - load(image, (down, x - 1))
                gx = falling + rising + 2 * (load(image, (ahead, x + 1)) - load(image, (ahead, x - 1)))
                gy = falling - rising + 2 * (load(image, (down, x)) - load(image, (up, x)))
                store(ring, (slot, 0, x), gx * gx)
                store(ring, (slot, 1, x), gx * gy)
                store(ring, (slot, 2, x), gy * gy)
            mirror_edges(ring[slot])
        y = ahead - 1
        if y < 0:
            continue
        slots = (mirrored(y - 1, height) % 3, y % 3, mirrored(y + 1, height) % 3)
        for x in range(0, width, LANES):
            xx, xy, yy = splat(0), splat(0), splat(0)
            for slot in slots:
                xx += load(ring, (slot, 0, x - 1)) + load(ring, (slot, 0, x)) + load(ring, (slot, 0, x + 1))
                xy += load(ring, (slot, 1, x - 1)) + load(ring, (slot, 1, x)) + load(ring, (slot, 1, x + 1))
                yy += load(ring, (slot, 2, x - 1)) + load(ring, (slot, 2, x)) + load(ring, (slot, 2, x + 1))
            strength = xx + yy - sqrt((xx - yy) * (xx - yy) + 4 * xy * xy)
            store(out, (y, x), strength)
            strongest = maximum(strongest, where(ramp() + x < width, strength, 0))
    return QUALITY * highest(strongest)


@kernel
def strongest_in_cells(strength: np.ndarray, threshold: float, cell: int) -> np.ndarray:
    """The strongest pixel of each `cell` x `cell` square, if over `threshold`: (n, 3) rows of x, y and strength."""
    rows, columns = strength.shape[0] // cell, strength.shape[1] // cell
    best = np.empty((rows * columns, 3), np.float32)
    peaks = np.empty((2, strength.shape[1] + LANES), np.float32)
    count = 0
    for top in range(0, rows * cell, cell):
        for x in range(0, strength.shape[1], LANES):
            peak, peak_y = splat(0), splat(0)
            for y in range(top, top + cell):
                value = load(strength, (y, x))
                peak, peak_y = maximum(peak, value), where(value > peak, y, peak_y)
            store(peaks, (0, x), peak)
            store(peaks, (1, x), peak_y)
        for left in range(0, columns * cell, cell):
            x, most = left, peaks[0, np.uint64(left)]
            for other in range(left + 1, left + cell):
                own = peaks[0, np.uint64(other)]
                x, most = other if own > most else x, max(own, most)
            if most > threshold:
                best[count, 0], best[count, 1], best[count, 2] = x, peaks[1, x], peaks[0, x]
                count += 1
    return best[:count]
