"""The geometry of a trajectory's descriptor, and the order of its values."""

from functools import cache
from typing import NamedTuple

import numpy as np

from actrec.core.compiling import kernel
from actrec.core.descriptors import Channel, Descriptors
from actrec.features.idt.histograms import BINS, DIRECTIONS, SLOTS


class Layout(NamedTuple):
    """Shape comes first, as dx, dy for each step. Each histogram channel then runs over (t, x, y, bin)."""

    length: int
    window: int
    cells: int
    time_cells: int

    @property
    def channels(self) -> tuple[Channel, ...]:
        histograms = (Channel(name, len(bins) * self.cells**2 * self.time_cells) for name, bins in BINS.items())
        return (Channel("shape", 2 * self.length, signed=True), *histograms)

    def root_shape(self, values: np.ndarray) -> None:
        """Make the rows RootSIFT, in place. The histograms already are; shape gets L1 and a signed root."""
        _root(values[:, : 2 * self.length])

    def mirror(self, descriptors: Descriptors) -> Descriptors:
        positions = descriptors.positions.copy()
        positions[:, 0] = 1 - positions[:, 0]
        return Descriptors(_permuted(descriptors.values, *mirror_order(self)), positions)


@kernel
def _root(rows: np.ndarray) -> None:
    for row in rows:
        total = np.float32(1e-30)
        for value in row:
            total += abs(value)
        for column, value in enumerate(row):
            row[column] = np.copysign(np.sqrt(abs(value) / total), value)


@kernel
def _permuted(values: np.ndarray, order: np.ndarray, signs: np.ndarray) -> np.ndarray:
    out = np.empty(values.shape, np.float32)
    for row in range(len(values)):
        for column in range(len(order)):
            out[row, column] = values[row, np.uint64(order[column])] * signs[column]
    return out


@cache
def histogram_order(layout: Layout) -> np.ndarray:
    """Where each histogram column lies in a track's flattened sums, (time_cells, cells, cells, SLOTS)."""
    slots = np.arange(layout.time_cells * layout.cells**2 * SLOTS).reshape(-1, SLOTS // 4, 4)
    return np.concatenate([slots[:, bins, channel].ravel() for channel, bins in enumerate(BINS.values())])


@cache
def mirror_order(layout: Layout) -> tuple[np.ndarray, np.ndarray]:
    """The source column and sign of each column of a mirrored video's descriptor."""
    shape, *histograms = layout.channels
    order, start = [np.arange(shape.size)], shape.size
    for channel in histograms:
        index = start + np.arange(channel.size).reshape(layout.time_cells, layout.cells, layout.cells, -1)
        # A flip negates the x part of a vector. MBHx is the gradient of a negated image, so there y is negated.
        half_turn = 0 if channel.name == "mbhx" else DIRECTIONS // 2
        bins = np.arange(index.shape[-1])
        bins[:DIRECTIONS] = (half_turn - bins[:DIRECTIONS]) % DIRECTIONS
        order.append(index[:, ::-1][..., bins].ravel())
        start += channel.size
    signs = np.ones(start, np.float32)
    signs[: shape.size : 2] = -1
    return np.concatenate(order), signs
