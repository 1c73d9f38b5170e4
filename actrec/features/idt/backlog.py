"""Finished tracks that wait for their histograms.

Most tracks are rejected when they end. Describing a frame only once every track through it has ended means that
histograms are computed for the survivors alone, in one sweep of each level.
"""

from typing import NamedTuple

import numpy as np

from actrec.core.compiling import kernel
from actrec.core.simd import aligned_zeros, clamp
from actrec.features.idt.histograms import SLOTS, add_histograms
from actrec.features.idt.layout import Layout, histogram_order
from actrec.features.idt.tracks import END_FRAME, HEADER_SIZE, SCALE


class Trajectories(NamedTuple):
    """The 2013 tool's rows: `headers` (n, 7) is its first seven columns, and `descriptors` its columns from 10 on.

    `paths` (n, length, 2) holds x and y before each step, in the pixels of the track's level.
    """

    headers: np.ndarray
    descriptors: np.ndarray
    paths: np.ndarray


class Backlog:
    """A queue of tracks, kept in circular arrays. `_waiting` lists the places in use, oldest first."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._headers = np.empty((1, HEADER_SIZE), np.float32)
        self._paths = np.empty((1, layout.length, 4), np.float32)
        self._sums = np.empty((1, layout.time_cells, layout.cells, layout.cells, SLOTS), np.float32)
        self._waiting = np.empty(0, np.intp)

    def add(self, headers: np.ndarray, paths: np.ndarray) -> None:
        if (needed := len(self._waiting) + len(headers)) > len(self._headers):
            self._headers, self._paths, self._sums = (
                self._enlarged(array, 2 * needed) for array in (self._headers, self._paths, self._sums)
            )
            self._waiting = np.arange(len(self._waiting))
        start = self._waiting[-1] + 1 if len(self._waiting) else 0
        places = np.arange(start, start + len(headers)) % len(self._headers)
        self._headers[places], self._paths[places], self._sums[places] = headers, paths, 0
        self._waiting = np.concatenate([self._waiting, places])

    def copy(self) -> Backlog:
        other, size = Backlog(self._layout), max(len(self._waiting), 1)
        other._headers, other._paths, other._sums = (
            self._enlarged(x, size) for x in (self._headers, self._paths, self._sums)
        )
        other._waiting = np.arange(len(self._waiting))
        return other

    def _enlarged(self, array: np.ndarray, size: int) -> np.ndarray:
        larger = aligned_zeros(size * array[0].size, np.float32).reshape(size, *array.shape[1:])
        array.take(self._waiting, axis=0, out=larger[: len(self._waiting)], mode="clip")  # "clip" writes unbuffered
        return larger

    def describe(self, frame: int, scale: float, image: np.ndarray, flow: np.ndarray) -> None:
        """Add the histograms of the step that leaves `frame`, for the tracks of the level at `scale`."""
        _, side, cells, time_cells = self._layout
        windows = _windows(self._headers, self._paths, self._waiting, frame, scale, image, side, time_cells)
        if len(windows):
            add_histograms(image, flow, windows, side // cells, self._sums.reshape(-1, cells, cells, SLOTS))

    def release(self, frame: int) -> Trajectories:
        """Remove the tracks that ended on or before `frame`, all of whose steps must have been described."""
        count = np.searchsorted(self._headers[self._waiting, END_FRAME], frame, side="right")
        done, self._waiting = self._waiting[:count], self._waiting[count:]
        descriptors = _assemble(self._paths, self._sums, done, histogram_order(self._layout))
        return Trajectories(self._headers[done], descriptors, self._paths[done][..., :2])


@kernel
def _windows(
    headers: np.ndarray,
    paths: np.ndarray,
    tracks: np.ndarray,
    frame: int,
    scale: float,
    image: np.ndarray,
    side: int,
    time_cells: int,
) -> np.ndarray:
    """The windows of this level's tracks on `frame`, as `add_histograms` takes them."""
    length, shape = paths.shape[1], image.shape
    windows, count = np.empty((len(tracks), 3), np.int64), 0
    for track in tracks:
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
def _assemble(paths: np.ndarray, sums: np.ndarray, tracks: np.ndarray, order: np.ndarray) -> np.ndarray:
    length = paths.shape[1]
    share = np.float32(1 / (length // sums.shape[1]))
    descriptors = np.empty((len(tracks), 2 * length + len(order)), np.float32)
    for row, track in enumerate(tracks):
        travelled = 0.0
        for step in range(length):
            travelled += np.sqrt(paths[track, step, 2] ** 2 + paths[track, step, 3] ** 2)
        for step in range(length):
            descriptors[row, 2 * step] = paths[track, step, 2] / travelled
            descriptors[row, 2 * step + 1] = paths[track, step, 3] / travelled
        histograms, flat = descriptors[row, 2 * length :], sums[track].ravel()
        for column in range(len(order)):
            histograms[column] = flat[np.uint64(order[column])] * share
    return descriptors
