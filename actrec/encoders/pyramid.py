"""The spatio-temporal pyramid: the whole video, its two halves in time, and three horizontal bands.

Each descriptor is added to one of six disjoint regions, and the cells are sums of those. So a pyramid costs one pass.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from torch import Tensor

from actrec.core.descriptors import Descriptors

HALVES, BANDS = 2, 3
N_REGIONS = HALVES * BANDS
N_CELLS = 1 + HALVES + BANDS


def region_of(positions: Any) -> Any:
    """From an array or tensor (..., 3) of x, y and t."""
    half, band = ((positions[..., axis] * parts).clip(0, parts - 1) // 1 for axis, parts in ((2, HALVES), (1, BANDS)))
    return BANDS * half + band


def regions(chunks: Iterable[Descriptors]) -> Iterator[tuple[int, list[Descriptors]]]:
    """For each chunk, the rows of each region that has any."""
    for chunk in chunks:
        index = region_of(chunk.positions).astype(int)
        for region in np.unique(index).tolist():
            yield region, [Descriptors(*(array[index == region] for array in chunk))]


def cells(sums: Tensor) -> list[Tensor]:
    """From the regions' statistics to the cells'. A single region stands for no pyramid."""
    if len(sums) == 1:
        return [sums[0]]
    grid = sums.unflatten(0, (HALVES, BANDS))
    return [sums.sum(0), *grid.sum(1), *grid.sum(0)]
