"""A network's last map as local descriptors. Letters: b windows, d features, t steps, h by w cells."""

import numpy as np
from torch import Tensor

from actrec.core.descriptors import Descriptors
from actrec.features.base import Window


def map_of_tokens(tokens: Tensor, n_windows: int, side: int) -> Tensor:
    """(b, d, t, h, w), from a transformer's tokens (..., d) in the order of windows, steps, rows and columns."""
    return tokens.reshape(n_windows, -1, side, side, tokens.shape[-1]).movedim(-1, 1)


def cell_descriptors(values: np.ndarray, window: Window) -> Descriptors:
    """A row for each cell of a map (d, t, h, w), in the order of time, less the steps that earlier windows gave."""
    n_features, n_steps, height, width = values.shape
    times = np.array([np.median(own) for own in np.array_split(window.times, n_steps)])
    steps = [step for step in times.argsort(stable=True) if times[step] > window.covered]  # a short video may loop
    across, down = (
        0.5 + share * ((np.arange(count) + 0.5) / count - 0.5)
        for share, count in zip(window.share, (width, height), strict=True)
    )
    t, y, x = np.meshgrid(times[steps], down, across, indexing="ij")
    rows = np.moveaxis(values[:, steps], 0, -1).reshape(-1, n_features)
    return Descriptors(np.ascontiguousarray(rows), np.stack([x, y, t], -1, dtype=np.float32).reshape(-1, 3))
