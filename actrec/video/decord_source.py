"""The frames of a file as decord gives them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np
lazy import decord  # it has wheels for few platforms

from actrec.core.errors import VideoError
from actrec.video.source import Picture, Source

SAME_FRAME_DIFFERENCE = 2


def _arrays(path: Path) -> Iterator[np.ndarray]:
    try:
        reader = decord.VideoReader(str(path.absolute()), num_threads=1)
        previous = None
        for left in reversed(range(len(reader))):
            frame = reader.next().asnumpy()  # never seek: that gives wrong frames in some files
            if left or previous is None or not np.array_equal(frame, previous):  # it pads a miscount with a repeat
                yield frame
            previous = frame
    except (decord.DECORDError, RuntimeError, StopIteration) as error:
        raise VideoError("decord cannot decode it; use decoder=pyav") from error


def _resized(frame: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """decord's own scaling gives some sizes a fourth channel."""
    return cv2.resize(frame, shape[::-1], interpolation=cv2.INTER_AREA)


@dataclass(frozen=True)
class Decord(Source):
    """A file's frames through decord. `reference` is the same file's source through PyAV."""

    reference: Source

    def entry(self, start: int) -> int:
        return 0

    def pictures(self, path: Path, start: int) -> Iterator[Picture]:
        for number, frame in enumerate(_arrays(path)):
            if number == 0:  # decord seeks on opening, and in MPEG streams lands some frames in
                expected = next(self.reference.pictures(path, 0))(frame.shape[:2])
                if cv2.absdiff(frame, expected).mean() > SAME_FRAME_DIFFERENCE:
                    raise VideoError("decord does not start at its first frame; use decoder=pyav")
            if number >= start:
                yield partial(_resized, frame)
