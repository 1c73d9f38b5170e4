"""One video's descriptors on disk: a header, fixed-size rows and a checksum. docs/formats.md gives the layout."""

import os
import struct
from bisect import bisect_left
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
import xxhash

from actrec.cache.row_format import RowFormat
from actrec.core.descriptors import Descriptors
from actrec.core.remembered import remembered

BLOCK_BYTES = 2**18

_HEADER = struct.Struct("<8sQQ")
_MAGIC = b"actrecD2"
_CHECKSUM_SIZES = {b"actrecD1": 0, _MAGIC: 8}


class Extent(NamedTuple):
    rows: int
    frames: int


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
    except FileNotFoundError, KeyError, struct.error:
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


def read_into(path: Path, rows: np.ndarray) -> bool:
    """Fill `rows` with all of a whole file's, as they are stored. Return whether its checksum holds."""
    with path.open("rb") as file:
        digest = xxhash.xxh3_64(header := file.read(_HEADER.size))
        file.readinto(stored := rows.view(np.uint8).data)
        digest.update(stored)
        return file.read() == digest.digest()[: _CHECKSUM_SIZES[header[: len(_MAGIC)]]]


def row_at(path: Path, form: RowFormat, extent: Extent, time: float) -> int:
    """The first row whose t, in frames, is not before `time`. Extractors give rows in the order of t."""
    return bisect_left(np.memmap(path, form.dtype, "r", _HEADER.size, extent.rows)["positions"][:, 2], time)
