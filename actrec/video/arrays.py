"""Frames in memory. They go through a lossless file, so that they are treated exactly as a file's are."""

from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from actrec.core.errors import ActrecError
from actrec.video.file import check_rate
from actrec.video.info import check_size
from actrec.video.writer import write_video

Video = str | PathLike[str] | Iterable[ArrayLike]


def checked_frames(frames: Iterable[ArrayLike]) -> Iterator[np.ndarray]:
    shape = None
    for frame in map(np.asarray, frames):
        shape = shape or frame.shape
        if frame.dtype != np.uint8 or frame.shape != shape or frame.ndim < 2 or shape[2:] not in {(), (1,), (3,)}:
            raise ActrecError(
                f"Got a {frame.dtype} frame of shape {frame.shape}. Expected a video as (frames, height, width, 3) "
                "uint8 RGB, or as (frames, height, width) grey, with frames of one size."
            )
        if shape[2:] == () and shape[1] == 3:
            raise ActrecError(f"Got one picture, or frames of shape {shape}. Expected (frames, height, width, 3).")
        check_size(*shape[:2])
        yield np.ascontiguousarray(np.broadcast_to(np.atleast_3d(frame), (*shape[:2], 3)))
    if shape is None:
        raise ActrecError("Got a video with no frames.")


def as_file(video: Video, rate: float, place: Path) -> Path:
    """A path as it is, or a new file at `place` that shows the frames at `rate` a second."""
    if isinstance(video, str | PathLike):
        return Path(video).expanduser()
    check_rate(rate)
    write_video(path := place.with_suffix(".nut"), checked_frames(video), rate=rate, lossless=True)
    return path
