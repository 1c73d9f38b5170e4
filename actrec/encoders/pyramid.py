"""The spatio-temporal pyramid: the whole video, its two halves in time, and three horizontal bands.

Each descriptor is added to one of six disjoint regions, and the cells are sums of those. So a pyramid costs one pass.
"""

from collections.abc import Iterable, Iterator

import numpy as np
from torch import Tensor

from actrec.core.descriptors import Descriptors

HALVES, BANDS = 2, 3
N_REGIONS = HALVES * BANDS
N_CELLS = 1 + HALVES + BANDS


def regions(chunks: Iterable[Descriptors]) -> Iterator[tuple[int, list[Descriptors]]]:
    """For each chunk, the rows of each region that has any."""
    for chunk in chunks:
        _, y, t = chunk.positions.T
        index = BANDS * (t * HALVES).astype(int).clip(0, HALVES - 1) + (y * BANDS).astype(int).clip(0, BANDS - 1)
        for region in np.unique(index).tolist():
            yield region, [Descriptors(*(array[index == region] for array in chunk))]


def cells(sums: Tensor) -> list[Tensor]:
    """From the regions' statistics to the cells'. A single region stands for no pyramid."""
    if len(sums) == 1:
        return [sums[0]]
    grid = sums.unflatten(0, (HALVES, BANDS))
    return [sums.sum(0), *grid.sum(1), *grid.sum(0)]
