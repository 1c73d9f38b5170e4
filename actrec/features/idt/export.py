"""Trajectories written as the 2013 C++ tool writes them. docs/cpp_tool.md gives the columns."""

from collections.abc import Iterator

import numpy as np

from actrec.core.compiling import kernel
from actrec.features.idt.extractor import IDT
from actrec.features.idt.tracks import END_FRAME, MEAN_X, MEAN_Y
from actrec.video.file import VideoFile
from actrec.video.reader import VideoReader, inspect

LAST_POSITION = 0.999
MAX_CHARACTERS = 21  # a sign, 18 digits, a point and a tab
_TAB, _NEWLINE, _MINUS, _POINT, _ZERO = b"\t\n-.0"


@kernel
def format_rows(rows: np.ndarray, decimals: np.ndarray) -> np.ndarray:
    """The bytes that printf gives for float32 `rows`, each value followed by a tab. np.savetxt is far slower."""
    text, scales = np.empty(len(rows) * (rows.shape[1] * MAX_CHARACTERS + 1), np.uint8), 10.0**decimals
    start = len(text)
    for row in rows[::-1]:  # from the end, since digits come lowest first
        start -= 1
        text[start] = _NEWLINE
        for column in range(len(row) - 1, -1, -1):
            start -= 1
            text[start] = _TAB
            units, place = np.uint64(np.rint(abs(np.float64(row[column])) * scales[column])), 0
            while units or place <= decimals[column]:
                if place and place == decimals[column]:
                    start -= 1
                    text[start] = _POINT
                start -= 1
                text[start] = _ZERO + units % np.uint64(10)
                units, place = units // np.uint64(10), place + 1
            if np.signbit(row[column]):
                start -= 1
                text[start] = _MINUS
    return text[start:]


def export(idt: IDT, video: VideoFile) -> Iterator[bytes]:
    """The text for a video at its own size and rate, a few lines at a time."""
    (height, width), reader = inspect(video).shape, VideoReader()
    n_frames = sum(1 for _ in reader.frames(VideoFile(video.path, span=video.span)))
    shape, *histograms = idt.channels
    decimals = np.repeat([0, 6, 7], [1, 9 + shape.size, sum(channel.size for channel in histograms)])
    for headers, descriptors, _ in idt.trajectories(reader.frames(video)):
        positions = (headers[:, [MEAN_X, MEAN_Y, END_FRAME]] - (0, 0, idt.length / 2)) / (width, height, n_frames)
        rows = np.hstack([headers, positions.clip(0, LAST_POSITION), descriptors], dtype=np.float32)
        rows[:, END_FRAME] += video.span.start if video.span else 0
        yield format_rows(rows, decimals).tobytes()
