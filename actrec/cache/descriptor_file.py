"""One video's descriptors on disk: a header, then fixed-size rows. docs/formats.md gives the layout."""

import struct
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from actrec.descriptors import Channel, Descriptors

Precision = Literal["uint8", "float32"]

_HEADER = struct.Struct("<8sQQ")
_MAGIC = b"actrecD1"


class Extent(NamedTuple):
    rows: int
    frames: int


class RowFormat:
    """In uint8, a channel's range is cut into 254 equal steps, so that zero is exact whether or not it is signed.

    Fine channels take float16 in its place.
    """

    def __init__(self, channels: Sequence[Channel], precision: Precision) -> None:
        signed = np.repeat([channel.signed for channel in channels], [channel.size for channel in channels])
        stored = "<f4" if precision == "float32" else "<f2" if any(channel.fine for channel in channels) else "u1"
        self._compact = stored == "u1"
        self._zero = np.where(signed, 127, 0).astype(np.float32)
        self._steps = np.where(signed, 127, 254).astype(np.float32)
        self.dtype = np.dtype([("positions", "<f4", 3), ("values", stored, len(signed))])

    def pack(self, descriptors: Descriptors) -> np.ndarray:
        rows = np.empty(len(descriptors.values), self.dtype)
        rows["positions"] = descriptors.positions
        # The cast truncates, so the half makes it round.
        rows["values"] = descriptors.values * self._steps + (self._zero + 0.5) if self._compact else descriptors.values
        return rows

    def unpack(self, rows: np.ndarray, frames: int) -> Descriptors:
        values = np.array(rows["values"], np.float32)
        if self._compact:
            values -= self._zero
            values /= self._steps
        return Descriptors(values, np.asarray(rows["positions"]) / np.array([1, 1, frames], np.float32))


def write_rows(path: Path, form: RowFormat, chunks: Iterable[Descriptors]) -> int:
    """Add rows to a file, and return their number. `seal` completes it."""
    with path.open("ab") as file:
        if not file.tell():
            file.write(bytes(_HEADER.size))
        return sum(file.write(form.pack(chunk).data) for chunk in chunks) // form.dtype.itemsize


def seal(path: Path, extent: Extent) -> None:
    with path.open("r+b") as file:
        file.write(_HEADER.pack(_MAGIC, *extent))


def read_extent(path: Path, form: RowFormat) -> Extent | None:
    """None if the file is missing, cut short or not ours."""
    try:
        with path.open("rb") as file:
            magic, rows, frames = _HEADER.unpack(file.read(_HEADER.size))
        whole = magic == _MAGIC and path.stat().st_size == _HEADER.size + rows * form.dtype.itemsize
    except (FileNotFoundError, struct.error):
        return None
    return Extent(rows, frames) if whole else None


def read_rows(path: Path, form: RowFormat, extent: Extent, rows: slice | np.ndarray) -> Descriptors:
    """Some of the rows. The map lasts only for the call, so a long video's pages do not stay resident."""
    return form.unpack(np.memmap(path, form.dtype, "r", _HEADER.size, extent.rows)[rows], extent.frames)


def row_at(path: Path, form: RowFormat, extent: Extent, time: float) -> int:
    """The first row whose t, in frames, is not before `time`. Extractors give rows in the order of t."""
    return bisect_left(np.memmap(path, form.dtype, "r", _HEADER.size, extent.rows)["positions"][:, 2], time)
