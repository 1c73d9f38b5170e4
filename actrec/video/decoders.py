"""The decoders. Each streams a file in order, and converts only the frames that are asked for."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import dropwhile, islice
from pathlib import Path
from typing import NamedTuple

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter

from actrec.errors import VideoError
from actrec.video import seq
from actrec.video.file import remembered
from actrec.video.info import ASSUMED_RATE, VideoInfo, check_size, timing

LazyFrame = Callable[[], np.ndarray]

SAME_FRAME_DIFFERENCE = 2


class _Index(NamedTuple):
    """The timestamps, in order, of the frames that are shown and of the key frames. Empty if any lacks its own."""

    info: VideoInfo
    stamps: np.ndarray = np.empty(0, int)
    keys: np.ndarray = np.empty(0, int)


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
        check_size(streams[0].height, streams[0].width)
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


def _is_flipped(frame: av.VideoFrame) -> bool:
    """Some front cameras mirror their picture by tag."""
    if (tag := frame.side_data.get("DISPLAYMATRIX")) is None:
        return False
    return bool(np.linalg.det(np.frombuffer(bytes(tag), np.int32).reshape(3, 3)[:2, :2]) < 0)


def is_seq(path: Path) -> bool:
    return path.suffix.lower() == ".seq"


def _probe_seq(path: Path) -> VideoInfo:
    rate, images = seq.read_rate(path), seq.images(path)
    if (first := next(images, None)) is None:
        raise VideoError("no frame could be decoded")
    shape = seq.decode(first).shape[:2]
    return VideoInfo(shape, 1, rate if 0 < rate < math.inf else ASSUMED_RATE, 1 + sum(1 for _ in images))


@remembered
def _index(path: Path) -> _Index:
    if is_seq(path):
        return _Index(_probe_seq(path))
    shown: list[int | None] = []
    keys: list[int | None] = []

    def noted(packet: av.Packet) -> av.Packet:
        if not packet.is_discard:  # a trimmed MP4 keeps frames that it does not show
            shown.append(packet.pts)
        if packet.is_keyframe:
            keys.append(packet.pts)
        return packet

    with _open(path) as stream:
        packets = map(noted, _packets(stream))
        if (first := next(_decode(stream, packets), None)) is None:
            raise VideoError("no frame could be decoded")
        shape, aspect = (first.height, first.width), float(stream.sample_aspect_ratio or 1)
        check_size(first.height, first.width * aspect)
        if _quarter_turns(first) % 2:
            shape, aspect = shape[::-1], 1 / aspect
        deque(packets, maxlen=0)
        timed = stream.time_base and None not in shown + keys
        stamps, key_stamps = (np.sort(np.array(each if timed else [], int)) for each in (shown, keys))
        declared = float(stream.average_rate or stream.guessed_rate or ASSUMED_RATE)
        rate, times = timing(declared, stamps * float(stream.time_base or 0))
        info = VideoInfo(shape, aspect, rate, len(shown), times)
        return _Index(info, stamps, key_stamps) if timed and stamps[0] == first.pts else _Index(info)


def probe(path: Path) -> VideoInfo:
    """Decode one frame and count the packets, since headers often misstate the length."""
    return _index(path).info


def _seek(path: Path, start: int) -> Iterator[av.VideoFrame]:
    """The frames from `start` on, decoded from a key frame shortly before it. None, if the file cannot do that."""
    _, stamps, keys = _index(path)
    if not (start < len(stamps) and len(before := keys[1:][keys[1:] <= stamps[start]])):
        return
    with _open(path) as stream, suppress(av.FFmpegError):
        assert isinstance(stream.container, av.container.InputContainer)
        stream.container.seek(int(keys[len(before) - 1]), stream=stream)  # one early: MPEG streams land late
        frames = _decode(stream, dropwhile(lambda packet: packet.pts != before[-1], _packets(stream)))
        first = next((frame for frame in frames if frame.pts is None or frame.pts >= stamps[start]), None)
        if first and first.pts == stamps[start]:
            yield first
            yield from frames


def _frames_from(path: Path, start: int) -> Iterator[av.VideoFrame]:
    if start and (first := next(frames := _seek(path, start), None)):
        yield first
        yield from frames
    else:
        with _open(path) as stream:
            yield from islice(_decode(stream, _packets(stream)), start, None)


def pyav_frames(path: Path, shape: tuple[int, int], start: int = 0) -> Iterator[LazyFrame]:
    reformatter, pose = VideoReformatter(), None

    def convert(frame: av.VideoFrame, turns: int, flipped: bool) -> np.ndarray:
        height, width = shape[::-1] if turns % 2 else shape
        rgb = reformatter.reformat(frame, width, height, "rgb24", interpolation="AREA", threads=1).to_ndarray()
        return np.ascontiguousarray(np.rot90(rgb[::-1] if flipped else rgb, turns) if turns or flipped else rgb)

    for frame in _frames_from(path, start):
        pose = pose or (_quarter_turns(frame), _is_flipped(frame))
        yield partial(convert, frame, *pose)


def seq_frames(path: Path, shape: tuple[int, int], start: int = 0) -> Iterator[LazyFrame]:
    shown: np.ndarray = np.zeros((*shape, 3), np.uint8)

    def convert(image: bytes) -> np.ndarray:
        nonlocal shown
        with suppress(VideoError):  # a player holds the last picture too
            shown = cv2.resize(seq.decode(image), shape[::-1], interpolation=cv2.INTER_AREA)
        return shown.copy()

    return (partial(convert, image) for image in islice(seq.images(path), start, None))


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


def decord_frames(path: Path, shape: tuple[int, int], start: int = 0) -> Iterator[LazyFrame]:
    for index, frame in enumerate(_decord_arrays(path)):
        if index == 0:  # decord seeks on opening, and in MPEG streams lands some frames in
            expected = next(pyav_frames(path, frame.shape[:2]))()
            if cv2.absdiff(frame, expected).mean() > SAME_FRAME_DIFFERENCE:
                raise VideoError("decord does not start at its first frame; use decoder=pyav")
        if index >= start:  # its own scaling gives some sizes a fourth channel
            yield partial(cv2.resize, frame, shape[::-1], interpolation=cv2.INTER_AREA)
