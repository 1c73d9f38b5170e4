"""The two stencils of Farneback's optical flow ("Two-frame motion estimation based on polynomial expansion", 2003).

An expansion is (height, 5, width): the coefficients bx, by, axx, ayy and axy of a quadratic fitted around each
pixel. A flow is (2, height, width): x then y, in pixels. All arrays come from `simd.planes`.
"""

from typing import Any

import numpy as np

from actrec.simd import (
    LANES,
    absolute,
    clamp,
    floor,
    highest,
    inline,
    kernel,
    load,
    lowest,
    maximum,
    minimum,
    ramp,
    replicate_edges,
    splat,
    store,
    where,
)

SIGMA = 1.5
FIT_RADIUS = 7
SMOOTHING_RADIUS = 5
RING_ROWS = 2 * SMOOTHING_RADIUS + 1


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
def _sample(expansion: np.ndarray, y: int, x: int, u: Any, v: Any, inside: Any) -> Any:
    """Bilinear samples at (x + lane + u, y + v) in the lanes that are `inside`; zero in the others.

    Gathers are slow. Neighbours mostly share a few whole-pixel offsets, so visit each offset that occurs with
    plain loads, and weigh it for each lane by the tent function, which is zero in lanes that do not use it.
    """
    height, _, width = expansion.shape
    done = height + width
    totals = _zeros5()
    # A lane's key orders the whole-pixel offsets by row, then column.
    whole_u, whole_v = floor(u), floor(v)
    right, down = u - whole_u, v - whole_v
    rows = where(inside, whole_v, done)
    dy = lowest(rows)
    while dy < done:
        here = rows <= dy
        columns = where(here, whole_u, done)
        rows = where(here, done, rows)
        upper, lower = where(here, 1 - down, 0), where(here, down, 0)
        for dx in range(int(lowest(columns)), int(highest(where(here, whole_u, -done))) + 2):
            tent = maximum(1 - absolute(u - dx), 0)
            totals = _add5(totals, tent * upper, expansion, y + int(dy), x + dx)
            totals = _add5(totals, tent * lower, expansion, y + int(dy) + 1, x + dx)
        dy = lowest(rows)
    return totals


@inline
def _damping(distance: Any) -> Any:
    """The weight of a pixel's equations, by its distance from one edge."""
    return where(distance < 2, 0.14, where(distance < 5, 0.4472, 1))


@inline
def _equations(first: np.ndarray, second: np.ndarray, flow: np.ndarray, y: int, out: np.ndarray) -> None:
    """Row `y` of the normal equations G d = h, as Gxx, Gxy, Gyy, hx and hy in `out` (5, width)."""
    height, _, width = first.shape
    row_weight = _damping(splat(y)) * _damping(splat(height - 1 - y))
    for x in range(0, width, LANES):
        xs = ramp() + x
        u, v = load(flow, (0, y, x)), load(flow, (1, y, x))
        inside = (u >= 0 - xs) & (u < (width - 1) - xs) & (v >= -y) & (v < height - 1 - y) & (xs < width)
        bx, by, axx, ayy, axy = _sample(second, y, x, u, v, inside)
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


@kernel
def refine(first: np.ndarray, second: np.ndarray, row: np.ndarray, ring: np.ndarray, flow: np.ndarray) -> None:
    """One iteration, in place, on the `flow` between two expansions.

    The equations stream through scratch that stays in the CPU's cache: `row` (5, width), then smoothed across
    into `ring` (RING_ROWS, 5, width), then smoothed down and solved.
    """
    height, _, width = first.shape
    for ahead in range(height + SMOOTHING_RADIUS):
        if ahead < height:
            _equations(first, second, flow, ahead, row)
            replicate_edges(row)
            for c in range(5):
                for x in range(0, width, LANES):
                    total = load(row, (c, x)) * _SMOOTH[0]
                    for k in range(1, SMOOTHING_RADIUS + 1):
                        total += (load(row, (c, x - k)) + load(row, (c, x + k))) * _SMOOTH[k]
                    store(ring, (ahead % RING_ROWS, c, x), total)
        y = ahead - SMOOTHING_RADIUS
        if y < 0:
            continue
        for x in range(0, width, LANES):
            totals = _zeros5()
            for k in range(-SMOOTHING_RADIUS, SMOOTHING_RADIUS + 1):
                totals = _add5(totals, _SMOOTH[abs(k)], ring, clamp(y + k, height) % RING_ROWS, x)
            gxx, gxy, gyy, hx, hy = totals
            scale = 1 / (maximum(gxx * gyy - gxy * gxy, 0) + 0.001)
            store(flow, (0, y, x), _flush((gyy * hx - gxy * hy) * scale))
            store(flow, (1, y, x), _flush((gxx * hy - gxy * hx) * scale))
