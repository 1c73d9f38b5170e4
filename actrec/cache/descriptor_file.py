"""One video's descriptors on disk: a header, fixed-size rows and a checksum. docs/formats.md gives the layout."""

import os
import struct
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple

import numpy as np
import xxhash

from actrec.core.compiling import kernel
from actrec.core.descriptors import Channel, Descriptors
from actrec.core.remembered import remembered

Precision = Literal["uint8", "float32"]

BLOCK_BYTES = 2**18

_HEADER = struct.Struct("<8sQQ")
_MAGIC = b"actrecD2"
_CHECKSUM_SIZES = {b"actrecD1": 0, _MAGIC: 8}


class Extent(NamedTuple):
    rows: int
    frames: int


class RowFormat:
    """How a descriptor is stored.

    In uint8, a channel's range is cut into 254 equal steps, so that zero is exact whether or not it is signed.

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
        if self._compact:
            _to_bytes(descriptors.values, self._steps, self._zero, rows.view(np.uint8).reshape(-1, rows.itemsize))
        else:
            rows["values"] = descriptors.values
        return rows

    def unpack(self, rows: np.ndarray, frames: int) -> Descriptors:
        rows = np.asarray(rows)
        if self._compact:
            values = _from_bytes(rows.view(np.uint8).reshape(-1, rows.itemsize), self._steps, self._zero)
        else:
            values = rows["values"].astype(np.float32)
        return Descriptors(values, rows["positions"] / np.array([1, 1, frames], np.float32))


@kernel
def _to_bytes(values: np.ndarray, steps: np.ndarray, zero: np.ndarray, rows: np.ndarray) -> None:
    for index in range(len(rows)):
        source, target = values[index], rows[index, -len(steps) :]
        for column in range(len(steps)):  # the cast truncates, so the half makes it round
            target[column] = np.int32(source[column] * steps[column] + (zero[column] + np.float32(0.5)))


@kernel
def _from_bytes(rows: np.ndarray, steps: np.ndarray, zero: np.ndarray) -> np.ndarray:
    values = np.empty((len(rows), len(steps)), np.float32)
    for index in range(len(rows)):
        source, target = rows[index, -len(steps) :], values[index]
        for column in range(len(steps)):
            target[column] = (np.float32(source[column]) - zero[column]) / steps[column]
    return values


def write_rows(path: Path, form: RowFormat, chunks: Iterable[Descriptors]) -> None:
    """Add rows to a file. `seal` completes it."""
    with path.open("ab") as file:
        if not file.tell():
            file.write(bytes(_HEADER.size))
        file.writelines(form.pack(chunk).data for chunk in chunks)


def _checksum(file: BinaryIO, size: int) -> bytes:
    """Of the first `size` bytes, after which it leaves the file."""
    digest = xxhash.xxh3_64()
    for start in range(file.seek(0), size, BLOCK_BYTES):
        digest.update(file.read(min(BLOCK_BYTES, size - start)))
    return digest.digest()


def seal(path: Path, extent: Extent) -> None:
    with path.open("r+b") as file:
        file.write(_HEADER.pack(_MAGIC, *extent))
        file.flush()
        file.write(_checksum(file, file.seek(0, os.SEEK_END)))


def read_extent(path: Path, form: RowFormat) -> Extent | None:
    """None if the file is missing, cut short or not ours."""
    try:
        with path.open("rb") as file:
            magic, rows, frames = _HEADER.unpack(file.read(_HEADER.size))
        whole = path.stat().st_size == _HEADER.size + rows * form.dtype.itemsize + _CHECKSUM_SIZES[magic]
    except (FileNotFoundError, KeyError, struct.error):
        return None
    return Extent(rows, frames) if whole else None


@remembered
def is_intact(path: Path) -> bool:
    """Whether a whole file's checksum holds. Those of release 0.1.0 have none."""
    with path.open("rb") as file:
        size = _CHECKSUM_SIZES[file.read(len(_MAGIC))]
        return not size or _checksum(file, path.stat().st_size - size) == file.read()


def read_rows(path: Path, form: RowFormat, extent: Extent, rows: slice | np.ndarray) -> Descriptors:
    """Some of the rows. The map lasts only for the call, so a long video's pages do not stay resident."""
    return form.unpack(np.memmap(path, form.dtype, "r", _HEADER.size, extent.rows)[rows], extent.frames)


def row_at(path: Path, form: RowFormat, extent: Extent, time: float) -> int:
    """The first row whose t, in frames, is not before `time`. Extractors give rows in the order of t."""
    return bisect_left(np.memmap(path, form.dtype, "r", _HEADER.size, extent.rows)["positions"][:, 2], time)
