"""Frames to a video file."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from actrec.core.atomic import atomic_path

RATE = 25
DRAWING = "Trajectories drawn by actrec"  # the comment of a video that is never to be trained on
BITS_PER_PIXEL = 1.2


def write_video(
    path: Path,
    frames: Iterable[np.ndarray],
    *,
    rate: float = RATE,
    lossless: bool = False,
    comment: str = "",
    bits_per_pixel: float = BITS_PER_PIXEL,
    fragmented: bool = False,
) -> None:
    """Encode (height, width, 3) uint8 RGB frames, with codecs that every build of FFmpeg has.

    They become MPEG-4 in MP4 or, if `lossless`, Ut Video in NUT. A `fragmented` MP4 needs no index in memory.
    """
    form, codec, pixels = ("nut", "utvideo", "gbrp") if lossless else ("mp4", "mpeg4", "yuv420p")
    options = {"movflags": "frag_keyframe+empty_moov+skip_trailer"} if fragmented else {}
    with atomic_path(path) as partial, av.open(str(partial), "w", format=form, options=options) as container:
        container.metadata.update({"comment": comment} if comment else {})
        stream = container.add_stream(codec, rate=1 / Fraction(1 / rate).limit_denominator(2**16 - 1))
        assert isinstance(stream, av.VideoStream)
        for index, frame in enumerate(frames):
            if index == 0:
                (stream.cctx.height, stream.cctx.width), stream.cctx.pix_fmt = frame.shape[:2], pixels
                stream.cctx.bit_rate = round(bits_per_pixel * stream.cctx.height * stream.cctx.width * rate)
                stream.cctx.thread_count = 1  # the bytes would otherwise depend on the number of cores
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        container.mux(stream.encode())
