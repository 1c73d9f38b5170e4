"""Finished tracks that wait for their histograms.

Most tracks are rejected when they end. Describing a frame only once every track through it has ended means that
histograms are computed for the survivors alone, in one sweep of each level.
"""

from typing import NamedTuple

import numpy as np

from actrec.features.idt.histograms import SLOTS, add_histograms
from actrec.features.idt.layout import Layout, histogram_order
from actrec.features.idt.tracks import END_FRAME, HEADER_SIZE, SCALE
from actrec.simd import clamp, kernel


class Trajectories(NamedTuple):
    """The 2013 tool's rows: `headers` (n, 7) is its first seven columns, and `descriptors` its columns from 10 on."""

    headers: np.ndarray
    descriptors: np.ndarray


class Backlog:
    """A queue of tracks, in the order they were added."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._headers = np.empty((0, HEADER_SIZE), np.float32)
        self._paths = np.empty((0, layout.length, 4), np.float32)
        self._sums = np.empty((0, layout.time_cells, layout.cells**2, SLOTS), np.float32)
        self._head = self._tail = 0

    def add(self, headers: np.ndarray, paths: np.ndarray) -> None:
        if self._tail + len(headers) > len(self._headers):
            self._make_room(len(headers))
        added = slice(self._tail, self._tail + len(headers))
        self._headers[added], self._paths[added], self._sums[added] = headers, paths, 0
        self._tail = added.stop

    def _make_room(self, extra: int) -> None:
        waiting = self._tail - self._head

        def moved(array: np.ndarray) -> np.ndarray:
            needed = 2 * (waiting + extra)
            roomy = array if len(array) >= needed else np.empty((2 * needed, *array.shape[1:]), array.dtype)
            roomy[:waiting] = array[self._head : self._tail]
            return roomy

        self._headers, self._paths, self._sums = moved(self._headers), moved(self._paths), moved(self._sums)
        self._head, self._tail = 0, waiting

    def describe(self, frame: int, scale: float, image: np.ndarray, flow: np.ndarray) -> None:
        """Add the histograms of the step that leaves `frame`, for the tracks of the level at `scale`."""
        layout, waiting = self._layout, slice(self._head, self._tail)
        windows = _windows(
            self._headers[waiting], self._paths[waiting], frame, scale, image.shape, layout.window, layout.time_cells
        )
        if len(windows):
            sums = self._sums[waiting].reshape(-1, layout.cells**2, SLOTS)
            add_histograms(image, flow, windows, layout.cells, layout.window // layout.cells, sums)

    def release(self, frame: int) -> Trajectories:
        """Remove the tracks that ended on or before `frame`, all of whose steps must have been described."""
        count = int(np.searchsorted(self._headers[self._head : self._tail, END_FRAME], frame, side="right"))
        done = slice(self._head, self._head + count)
        self._head = done.stop
        descriptors = _assemble(self._paths[done], self._sums[done], histogram_order(self._layout))
        return Trajectories(self._headers[done].copy(), descriptors)


@kernel
def _windows(
    headers: np.ndarray, paths: np.ndarray, frame: int, scale: float, shape: tuple[int, int], side: int, time_cells: int
) -> np.ndarray:
    length = paths.shape[1]
    windows, count = np.empty((len(headers), 3), np.int64), 0
    for track in range(len(headers)):
        if headers[track, SCALE] != scale:
            continue
        step = frame - (int(headers[track, END_FRAME]) - length)
        time_cell = step // (length // time_cells)
        if 0 <= time_cell < time_cells:
            windows[count, 0] = clamp(round(paths[track, step, 0]) - side // 2, shape[1] - side + 1)
            windows[count, 1] = clamp(round(paths[track, step, 1]) - side // 2, shape[0] - side + 1)
            windows[count, 2] = track * time_cells + time_cell
            count += 1
    return windows[:count]


@kernel
def _assemble(paths: np.ndarray, sums: np.ndarray, order: np.ndarray) -> np.ndarray:
    length = paths.shape[1]
    share = np.float32(1 / (length // sums.shape[1]))
    descriptors = np.empty((len(paths), 2 * length + len(order)), np.float32)
    for track in range(len(paths)):
        travelled = 0.0
        for step in range(length):
            travelled += np.sqrt(paths[track, step, 2] ** 2 + paths[track, step, 3] ** 2)
        for step in range(length):
            descriptors[track, 2 * step] = paths[track, step, 2] / travelled
            descriptors[track, 2 * step + 1] = paths[track, step, 3] / travelled
        histograms, flat = descriptors[track, 2 * length :], sums[track].ravel()
        for column in range(len(order)):
            histograms[column] = flat[np.uint64(order[column])] * share
    return descriptors
