"""Frames to a video file."""

from collections.abc import Iterable
from pathlib import Path

import av
import numpy as np

from actrec.atomic import atomic_path

RATE = 25
BITS_PER_PIXEL = 1.2


def write_video(path: Path, frames: Iterable[np.ndarray]) -> None:
    """Encode (height, width, 3) uint8 RGB frames as MPEG-4 in MP4, which every build of FFmpeg can write."""
    with atomic_path(path) as partial, av.open(str(partial), "w", format="mp4") as container:
        stream = container.add_stream("mpeg4", rate=RATE)
        for index, frame in enumerate(frames):
            if index == 0:
                stream.height, stream.width = frame.shape[:2]
                stream.bit_rate = round(BITS_PER_PIXEL * stream.height * stream.width * RATE)
                stream.thread_count = 1  # the bytes would otherwise depend on the number of cores
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        container.mux(stream.encode())
