"""The two stencils of Farneback's optical flow ("Two-frame motion estimation based on polynomial expansion", 2003).

An expansion is (height, 5, width): the coefficients bx, by, axx, ayy and axy of a quadratic fitted around each
pixel. A flow is (3, height, width): x and y in pixels, then the response. That is the share of the true motion that
the regularised solution reports: near 1 on texture, and 0 on a blank wall. All arrays come from `simd.planes`.
"""

from typing import Any

import numpy as np

from actrec.core.compiling import kernel
from actrec.core.simd import (
    LANES,
    REACH,
    absolute,
    bits,
    clamp,
    floor,
    highest,
    inline,
    load,
    load_around,
    lowest,
    maximum,
    prefetch,
    ramp,
    replicate_edges,
    splat,
    store,
    where,
)

RESPONSE = 2
SIGMA = 1.5
FIT_RADIUS = 7
SMOOTHING_RADIUS = 5
RING_ROWS = 2 * SMOOTHING_RADIUS + 2


def _gaussian(radius: int) -> np.ndarray:
    taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / SIGMA) ** 2)
    return taps / taps.sum()


def _fit_kernels() -> np.ndarray:
    """The right halves of the kernels that give the weighted least-squares mean, slope and curvature."""
    x, g = np.arange(-FIT_RADIUS, FIT_RADIUS + 1), _gaussian(FIT_RADIUS)
    m2, m4 = g @ x**2, g @ x**4
    return np.array([g, g * x / m2, g * (x**2 - m2) / (m4 - m2**2)], np.float32)[:, FIT_RADIUS:].copy()


_MEAN, _SLOPE, _CURVE = _fit_kernels()
_SMOOTH = _gaussian(SMOOTHING_RADIUS)[SMOOTHING_RADIUS:].astype(np.float32)
_SMOOTH_DOWN = np.pad(_gaussian(SMOOTHING_RADIUS), 1).astype(np.float32)


@kernel
def expand(image: np.ndarray, rows: np.ndarray, expansion: np.ndarray) -> None:
    """Fit the quadratics of `image` (height, width), with edges replicated. `rows` is scratch, (3, width)."""
    height, width = image.shape
    for y in range(height):
        for x in range(0, width, LANES):
            centre = load(image, (y, x))
            mean, slope, curve = centre * _MEAN[0], splat(0), centre * _CURVE[0]
            for k in range(1, FIT_RADIUS + 1):
                above, below = load(image, (max(y - k, 0), x)), load(image, (min(y + k, height - 1), x))
                mean += (below + above) * _MEAN[k]
                slope += (below - above) * _SLOPE[k]
                curve += (below + above) * _CURVE[k]
            store(rows, (0, x), mean)
            store(rows, (1, x), slope)
            store(rows, (2, x), curve)
        replicate_edges(rows)
        for x in range(0, width, LANES):
            bx, axy = splat(0), splat(0)
            axx, by, ayy = load(rows, (0, x)) * _CURVE[0], load(rows, (1, x)) * _MEAN[0], load(rows, (2, x)) * _MEAN[0]
            for k in range(1, FIT_RADIUS + 1):
                left, right = load(rows, (0, x - k)), load(rows, (0, x + k))
                bx += (right - left) * _SLOPE[k]
                axx += (right + left) * _CURVE[k]
                left, right = load(rows, (1, x - k)), load(rows, (1, x + k))
                by += (right + left) * _MEAN[k]
                axy += (right - left) * _SLOPE[k]
                ayy += (load(rows, (2, x - k)) + load(rows, (2, x + k))) * _MEAN[k]
            _store5(expansion, y, x, (bx, by, axx, ayy, axy))


@inline
def _store5(array: np.ndarray, y: int, x: int, values: Any) -> None:
    for c in range(5):
        store(array, (y, c, x), values[c])


@inline
def _add5(totals: Any, weight: Any, array: np.ndarray, y: int, x: int) -> Any:
    return (
        totals[0] + weight * load(array, (y, 0, x)),
        totals[1] + weight * load(array, (y, 1, x)),
        totals[2] + weight * load(array, (y, 2, x)),
        totals[3] + weight * load(array, (y, 3, x)),
        totals[4] + weight * load(array, (y, 4, x)),
    )


@inline
def _zeros5() -> Any:
    return splat(0), splat(0), splat(0), splat(0), splat(0)


@inline
def _displacements(flow: np.ndarray, y: int, x: int) -> Any:
    """The flow of sixteen pixels, and which of them land where the second image can be sampled."""
    _, height, width = flow.shape
    xs, u, v = ramp() + x, load(flow, (0, y, x)), load(flow, (1, y, x))
    return u, v, (u >= 0 - xs) & (u < (width - 1) - xs) & (v >= -y) & (v < height - 1 - y) & (xs < width)


@inline
def _whole_range(values: Any, inside: Any) -> tuple[int, int]:
    """The whole offsets that bilinear sampling at `values` reads: the first, and how many (none is negative)."""
    whole = floor(values)
    first = int(lowest(where(inside, whole, 1e6)))
    return first, int(highest(where(inside, whole, -1e6))) + 2 - first


@inline
def _add_box(totals: Any, expansion: np.ndarray, y: int, x: int, u: Any, v: Any, box: Any) -> Any:
    """Add bilinear samples at (x + lane + u, y + v), as tent-weighted loads over a box of whole offsets."""
    left, columns, top, rows = box
    u, v = u - left, v - top
    for row in range(rows):
        height_weight = maximum(1 - absolute(v - row), 0)
        for column in range(columns):
            weight = height_weight * maximum(1 - absolute(u - column), 0)
            totals = _add5(totals, weight, expansion, y + top + row, x + left + column)
    return totals


@inline
def _sample(expansion: np.ndarray, flow: np.ndarray, y: int, x: int, box: Any) -> Any:
    """The expansion at the ends of sixteen flow vectors; zero where they leave the image.

    Gathers are slow, and neighbours mostly share a few whole offsets. So read the `box` that holds them all, and
    go lane by lane only where the flow is too ragged for that.
    """
    u, v, inside = _displacements(flow, y, x)
    u = where(inside, u, 1e6)
    left, columns, top, rows = box
    if 0 < columns <= 3 and rows <= 3 and y + top + 3 <= len(expansion):  # unrolled, and seldom mispredicted
        return _add_box(_zeros5(), expansion, y, x, u, v, (left, 3, top, 3))
    if columns < 0 or columns * rows <= 4 * LANES:
        return _add_box(_zeros5(), expansion, y, x, u, v, box)
    totals = _zeros5()
    for lane in range(LANES):
        alone = inside & (absolute(ramp() - lane) < 1)
        left, columns = _whole_range(u, alone)
        if columns > 0:
            own_box = (left, 2, int(np.floor(flow[1, y, x + lane])), 2)
            totals = _add_box(totals, expansion, y, x, where(alone, u, 1e6), v, own_box)
    return totals


@inline
def _damping(distance: Any) -> Any:
    """The weight of a pixel's equations, by its distance from one edge."""
    return where(distance < 2, 0.14, where(distance < 5, 0.4472, 1))


@inline
def _equations(
    first: np.ndarray, second: np.ndarray, flow: np.ndarray, y: int, boxes: np.ndarray, out: np.ndarray
) -> None:
    """Row `y` of the normal equations G d = h, as Gxx, Gxy, Gyy, hx and hy in `out` (5, width)."""
    height, _, width = first.shape
    row_weight = _damping(splat(y)) * _damping(splat(height - 1 - y))
    # Finding all the boxes first takes their long reductions off the path of the branches in `_sample`.
    for block in range(len(boxes)):
        u, v, inside = _displacements(flow, y, block * LANES)
        slow = inside & (maximum(absolute(u), absolute(v)) < 1)
        if 0 < y < height - 1 and bits(slow) == bits(inside):  # the usual case
            boxes[block, 0], boxes[block, 1], boxes[block, 2], boxes[block, 3] = -1, 3, -1, 3
            continue
        boxes[block, 0], boxes[block, 1] = _whole_range(u, inside)
        boxes[block, 2], boxes[block, 3] = _whole_range(v, inside)
    for block in range(len(boxes)):
        x, box = block * LANES, (boxes[block, 0], boxes[block, 1], boxes[block, 2], boxes[block, 3])
        bx, by, axx, ayy, axy = _sample(second, flow, y, x, box)
        xs, (u, v, inside) = ramp() + x, _displacements(flow, y, x)
        own = where(inside, 0.5, 1)
        axx = own * load(first, (y, 2, x)) + 0.5 * axx
        ayy = own * load(first, (y, 3, x)) + 0.5 * ayy
        axy = 0.5 * (own * load(first, (y, 4, x)) + 0.5 * axy)
        rx = 0.5 * (load(first, (y, 0, x)) - bx) + axx * u + axy * v
        ry = 0.5 * (load(first, (y, 1, x)) - by) + axy * u + ayy * v
        weight = row_weight * _damping(xs) * _damping((width - 1) - xs)
        weight *= weight
        store(out, (0, x), weight * (axx * axx + axy * axy))
        store(out, (1, x), weight * (axx + ayy) * axy)
        store(out, (2, x), weight * (ayy * ayy + axy * axy))
        store(out, (3, x), weight * (axx * rx + axy * ry))
        store(out, (4, x), weight * (axy * rx + ayy * ry))


@inline
def _flush(value: Any) -> Any:
    """Zero for vanishing flow: on flat images it would shrink into denormals, which many CPUs handle slowly."""
    return where(absolute(value) < 1e-9, 0, value)


@inline
def _solve(equations: Any, flow: np.ndarray, y: int, x: int) -> None:
    gxx, gxy, gyy, hx, hy = equations
    determinant = maximum(gxx * gyy - gxy * gxy, 0)
    scale = 1 / (determinant + 0.001)
    store(flow, (RESPONSE, y, x), determinant * scale)
    store(flow, (0, y, x), _flush((gyy * hx - gxy * hy) * scale))
    store(flow, (1, y, x), _flush((gxx * hy - gxy * hx) * scale))


@kernel
def refine(first: np.ndarray, second: np.ndarray, row: np.ndarray, ring: np.ndarray, flow: np.ndarray) -> None:
    """One iteration, in place, on the `flow` between two expansions.

    The equations stream through scratch that stays in the CPU's cache: `row` (5, width), then smoothed across
    into `ring` (RING_ROWS, 5, width), then smoothed down and solved, two rows for each read of the ring.
    """
    height, _, width = first.shape
    boxes, slots = np.empty((-(-width // LANES), 4), np.int64), np.empty(RING_ROWS, np.int64)
    ahead = 0
    for y in range(0, height, 2):
        while ahead < min(y + SMOOTHING_RADIUS + 2, height):
            _equations(first, second, flow, ahead, boxes, row)
            replicate_edges(row)
            for x in range(0, width, LANES):
                for c in range(5):
                    prefetch(first, (ahead + 2, c, x))
                    prefetch(second, (ahead + 4, c, x))
                    near = load_around(row, (c, x))
                    total = near[REACH] * _SMOOTH[0]
                    for k in range(1, SMOOTHING_RADIUS + 1):
                        total += (near[REACH - k] + near[REACH + k]) * _SMOOTH[k]
                    store(ring, (ahead % RING_ROWS, c, x), total)
            ahead += 1
        for k in range(RING_ROWS):
            slots[k] = clamp(y + k - SMOOTHING_RADIUS, height) % RING_ROWS
        for x in range(0, width, LANES):
            upper, lower = _zeros5(), _zeros5()
            for k in range(RING_ROWS):
                upper = _add5(upper, _SMOOTH_DOWN[k + 1], ring, slots[k], x)
                lower = _add5(lower, _SMOOTH_DOWN[k], ring, slots[k], x)
            _solve(upper, flow, y, x)
            if y + 1 < height:
                _solve(lower, flow, y + 1, x)
