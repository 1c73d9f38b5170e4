"""The decoders. Each streams a file in order, and converts only the frames that are asked for."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter

from actrec.errors import VideoError
from actrec.video import seq

LazyFrame = Callable[[], np.ndarray]

ASSUMED_RATE = 25
MIN_TIMED_FRAMES = 8
SAME_FRAME_DIFFERENCE = 2


class VideoInfo(NamedTuple):
    """`shape` is the upright (height, width) in stored pixels, each `pixel_aspect` times as wide as it is high.

    `frames` may be off by the few that the decoder holds back.
    """

    shape: tuple[int, int]
    pixel_aspect: float
    rate: float
    frames: int


@contextmanager
def _open(path: Path) -> Iterator[av.VideoStream]:
    try:
        if path.stat().st_size == 0:
            raise VideoError("the file is empty")
        # Absolute, so that a name with a colon is not taken for a protocol. HMDB-51's metadata is not UTF-8.
        container = av.open(str(path.absolute()), metadata_errors="ignore")
    except OSError as error:
        raise VideoError(f"cannot be opened ({error.strerror})") from error
    except av.FFmpegError as error:
        raise VideoError(f"not a video, or cut off before its index ({error.strerror})") from error
    with container:
        streams = [s for s in container.streams.video if av.stream.Disposition.attached_pic not in s.disposition]
        if not streams:
            raise VideoError("the file has no video stream")
        if streams[0].codec_context is None:
            raise VideoError("no decoder for its video codec")
        streams[0].codec_context.thread_count = 1
        yield streams[0]


def _packets(stream: av.VideoStream) -> Iterator[av.Packet]:
    """The packets up to the end of the file, or to the place where it is broken."""
    assert isinstance(stream.container, av.container.InputContainer)
    with suppress(av.FFmpegError):
        yield from (packet for packet in stream.container.demux(stream) if packet.size)


def _decode(stream: av.VideoStream, packets: Iterator[av.Packet]) -> Iterator[av.VideoFrame]:
    for packet in packets:
        with suppress(av.FFmpegError):  # a player skips a damaged packet too
            yield from stream.decode(packet)
    with suppress(av.FFmpegError):
        yield from stream.decode(None)


def _quarter_turns(frame: av.VideoFrame) -> int:
    return round(frame.rotation / 90) % 4


def _rate(stream: av.VideoStream, stamps: list[int | None]) -> float:
    """The header's rate, unless the timestamps contradict it: browsers' recordings claim 1,000 frames a second."""
    declared = float(stream.average_rate or stream.guessed_rate or ASSUMED_RATE)
    gaps = np.diff(sorted({stamp for stamp in stamps if stamp is not None}))
    if len(gaps) < MIN_TIMED_FRAMES or None in stamps or not stream.time_base:
        return declared
    measured = 1 / (float(np.median(gaps)) * float(stream.time_base))
    return declared if math.isclose(declared, measured, rel_tol=0.1) else measured


def is_seq(path: Path) -> bool:
    return path.suffix.lower() == ".seq"


def _probe_seq(path: Path) -> VideoInfo:
    rate, images = seq.read_rate(path), seq.images(path)
    if (first := next(images, None)) is None:
        raise VideoError("no frame could be decoded")
    shape = seq.decode(first).shape[:2]
    return VideoInfo(shape, 1, rate if 0 < rate < math.inf else ASSUMED_RATE, 1 + sum(1 for _ in images))


def probe(path: Path) -> VideoInfo:
    """Decode one frame and count the packets, since headers often misstate the length."""
    if is_seq(path):
        return _probe_seq(path)
    with _open(path) as stream:
        packets = _packets(stream)
        first = next(_decode(stream, packets), None)
        if first is None:
            raise VideoError("no frame could be decoded")
        shape, aspect = (first.height, first.width), float(stream.sample_aspect_ratio or 1)
        if _quarter_turns(first) % 2:
            shape, aspect = shape[::-1], 1 / aspect
        stamps = [packet.pts for packet in packets]
        return VideoInfo(shape, aspect, _rate(stream, stamps), 1 + len(stamps))


def pyav_frames(path: Path, shape: tuple[int, int]) -> Iterator[LazyFrame]:
    reformatter = VideoReformatter()

    def convert(frame: av.VideoFrame, turns: int) -> np.ndarray:
        height, width = shape[::-1] if turns % 2 else shape
        rgb = reformatter.reformat(frame, width, height, "rgb24", interpolation="AREA", threads=1)
        return np.ascontiguousarray(np.rot90(rgb.to_ndarray(), turns))

    with _open(path) as stream:
        turns = None
        for frame in _decode(stream, _packets(stream)):
            turns = _quarter_turns(frame) if turns is None else turns
            yield partial(convert, frame, turns)


def seq_frames(path: Path, shape: tuple[int, int]) -> Iterator[LazyFrame]:
    shown: np.ndarray = np.zeros((*shape, 3), np.uint8)

    def convert(image: bytes) -> np.ndarray:
        nonlocal shown
        with suppress(VideoError):  # a player holds the last picture too
            shown = cv2.resize(seq.decode(image), shape[::-1], interpolation=cv2.INTER_AREA)
        return shown.copy()

    return (partial(convert, image) for image in seq.images(path))


def _decord_arrays(path: Path) -> Iterator[np.ndarray]:
    import decord  # noqa: PLC0415 (it has wheels for few platforms)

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


def decord_frames(path: Path, shape: tuple[int, int]) -> Iterator[LazyFrame]:
    for index, frame in enumerate(_decord_arrays(path)):
        if index == 0:  # decord seeks on opening, and in MPEG streams lands some frames in
            expected = next(pyav_frames(path, frame.shape[:2]))()
            if cv2.absdiff(frame, expected).mean() > SAME_FRAME_DIFFERENCE:
                raise VideoError("decord does not start at its first frame; use decoder=pyav")
        # Its own scaling gives some sizes a fourth channel.
        yield partial(cv2.resize, frame, shape[::-1], interpolation=cv2.INTER_AREA)
