"""Norpix .seq files, in which Olympic Sports is published. FFmpeg does not read them."""

import struct
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from actrec.core.errors import VideoError

HEADER_SIZE = 1024
_HEADER = struct.Struct("<I564xI12xd")
_MAGIC = 0xFEED
_JPEG_FORMATS = (102, 201)
_JPEG_START = b"\xff\xd8\xff"
_LENGTH_SIZE = 4
_STAMP_SIZE = 8


def read_rate(path: Path) -> float:
    """Check the header, and return the frames a second that it gives."""
    try:
        with path.open("rb") as file:
            magic, form, rate = _HEADER.unpack(file.read(_HEADER.size))
    except OSError as error:
        raise VideoError(f"cannot be opened ({error.strerror})") from error
    except struct.error as error:
        raise VideoError("empty, or too short for a Norpix .seq file") from error
    if magic != _MAGIC:
        raise VideoError("not a Norpix .seq file")
    if form not in _JPEG_FORMATS:
        raise VideoError(f"its images are in .seq format {form}, and only JPEG (102 and 201) is read; convert it")
    return rate


def places(path: Path) -> Iterator[range]:
    """The bytes of each frame's JPEG, up to the end of the file or the place where it is broken."""
    start, size = HEADER_SIZE, path.stat().st_size
    with path.open("rb") as file:
        while True:
            # A frame is its length, its image and a time stamp, which has one of two sizes.
            for place in (start, start + _STAMP_SIZE):
                file.seek(place)
                length = int.from_bytes(file.read(_LENGTH_SIZE), "little")
                if file.read(len(_JPEG_START)) == _JPEG_START and _LENGTH_SIZE < length <= size - place:
                    break
            else:
                return
            yield range(place + _LENGTH_SIZE, place + length)
            start = place + length + _STAMP_SIZE


def read_image(path: Path, place: range) -> np.ndarray:
    try:
        bgr = cv2.imdecode(np.fromfile(path, np.uint8, len(place), offset=place.start), cv2.IMREAD_COLOR)
    except (OSError, cv2.error) as error:
        raise VideoError("it cannot be read any more") from error
    if bgr is None:
        raise VideoError("it holds a damaged image")
    return cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)
