"""A 5x5 median filter as a sorting network."""

from typing import Any

import numpy as np

from actrec.core.compiling import kernel
from actrec.core.simd import LANES, clamp, inline, load, maximum, minimum, replicate_edges, store


@inline
def _sort2(a: Any, b: Any) -> Any:
    return minimum(a, b), maximum(a, b)


@inline
def _sort5(a: Any, b: Any, c: Any, d: Any, e: Any) -> Any:
    a, b = _sort2(a, b)
    d, e = _sort2(d, e)
    c, e = _sort2(c, e)
    c, d = _sort2(c, d)
    a, d = _sort2(a, d)
    a, c = _sort2(a, c)
    b, e = _sort2(b, e)
    b, d = _sort2(b, d)
    b, c = _sort2(b, c)
    return a, b, c, d, e


@inline
def _sort_across(ranks: np.ndarray, rank: int, x: int) -> Any:
    left, right = load(ranks, (rank, x - 1)), load(ranks, (rank, x + 1))
    return _sort5(load(ranks, (rank, x - 2)), left, load(ranks, (rank, x)), right, load(ranks, (rank, x + 2)))


@kernel
def median5(image: np.ndarray, ranks: np.ndarray, out: np.ndarray) -> None:
    """Filter `image` (height, width) into `out`, with edges replicated. `ranks` is scratch, (5, width)."""
    height, width = image.shape
    for y in range(height):
        y0, y1, y3, y4 = clamp(y - 2, height), clamp(y - 1, height), clamp(y + 1, height), clamp(y + 2, height)
        for x in range(0, width, LANES):
            above, below = load(image, (y1, x)), load(image, (y3, x))
            column = _sort5(load(image, (y0, x)), above, load(image, (y, x)), below, load(image, (y4, x)))
            for rank in range(5):
                store(ranks, (rank, x), column[rank])
        replicate_edges(ranks)
        for x in range(0, width, LANES):
            # Once sorted both ways, the window has its median on one of the three middle anti-diagonals.
            a, b, c = _sort_across(ranks, 0, x), _sort_across(ranks, 1, x), _sort_across(ranks, 2, x)
            d, e = _sort_across(ranks, 3, x), _sort_across(ranks, 4, x)
            lower = maximum(maximum(a[3], b[2]), maximum(c[1], d[0]))
            middle = _sort5(a[4], b[3], c[2], d[1], e[0])[2]
            upper = minimum(minimum(b[4], c[3]), minimum(d[2], e[1]))
            lower, upper = _sort2(lower, upper)
            store(out, (y, x), minimum(maximum(middle, lower), upper))
