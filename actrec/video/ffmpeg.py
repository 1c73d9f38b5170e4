"""Reading a file through FFmpeg: its packets, its frames from any place, and their conversion to RGB."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import chain, dropwhile, islice
from pathlib import Path
from typing import NamedTuple

import av
import cv2
import numpy as np
import xxhash
from av.video.reformatter import VideoReformatter

from actrec.core.errors import VideoError
from actrec.video.info import check_size
from actrec.video.source import Picture, Source

UNKNOWN = -(2**62)
MAX_REORDER = 16
KEYS_TRIED = 2
MAX_FAILED_KEYS = 3
PQ_TRANSFER = 16

# `frames` is how many a packet is thought to hold, or -1. A `hidden` one is decoded, but not shown.
PACKET = np.dtype([(name, np.int64) for name in ("pts", "dts", "position", "size", "key", "hidden", "frames")])
# A key packet: the frame that it becomes, its own number, its place and size in bytes, and its times.
_KEY = np.dtype([(name, np.int64) for name in ("frame", "packet", "position", "size", "pts", "dts")])

# The colour matrices that FFmpeg converts. Others are taken for BT.2020's, which keeps their brightness.
_KNOWN_MATRICES = (0, 1, 2, 4, 5, 6, 7, 9)
_BT2020 = 9
_SOUGHT_BY_BYTE = av.format.Flags.ts_discont | av.format.Flags.no_timestamps


@contextmanager
def opened(path: Path) -> Iterator[av.container.InputContainer]:
    try:
        # Absolute, so that a name with a colon is not taken for a protocol.
        container = av.open(str(path.absolute()))
    except OSError as error:
        raise VideoError(f"cannot be opened ({error.strerror})") from error
    except av.FFmpegError as error:
        raise VideoError(f"not a video, or cut off before its index ({error.strerror})") from error
    with container:
        yield container


def has_flag(container: av.container.InputContainer, any_of: av.format.Flags) -> bool:
    return bool(container.format.flags & any_of.value)


def video_stream(container: av.container.InputContainer, number: int) -> av.VideoStream:
    stream = container.streams[number]
    assert isinstance(stream, av.VideoStream)
    if stream.cctx is None:
        raise VideoError("no decoder for its video codec")
    check_size(stream.cctx.height, stream.cctx.width)
    stream.cctx.thread_count = 1
    return stream


def demuxed(stream: av.VideoStream) -> Iterator[av.Packet]:
    """The packets up to the end of the file, or to the place where it is broken."""
    assert isinstance(stream.container, av.container.InputContainer)
    with suppress(av.FFmpegError, IndexError):  # PyAV raises the latter when a stream appears in mid-file
        yield from (packet for packet in stream.container.demux(stream) if packet.size)


def decoded(stream: av.VideoStream, packets: Iterable[av.Packet], first: int = 0) -> Iterator[av.VideoFrame]:
    """A stream's frames. Each frame's `pts` is the number of the packet that it came from, counted from `first`.

    The file's own timestamps cannot name frames: they may be missing, repeated, or guessed anew after a seek.
    """
    for number, packet in enumerate(packets, first):
        packet.pts = number
        with suppress(av.FFmpegError):  # a player skips a damaged packet too
            yield from stream.decode(packet)
    with suppress(av.FFmpegError):
        yield from stream.decode(None)


def checksum(frame: av.VideoFrame) -> int:
    """The checksum of a frame's first plane, without the padding of its rows."""
    plane, form = frame.planes[0], frame.format
    bits = form.components[0].bits if form.is_planar else form.bits_per_pixel
    rows = np.frombuffer(plane, np.uint8)[: plane.height * abs(plane.line_size)].reshape(plane.height, -1)
    return xxhash.xxh3_64_intdigest(np.ascontiguousarray(rows[::2, : plane.width * bits // 8]).data)


class Look(NamedTuple):
    """How a stream's frames are to be shown. `deep` ones keep their 16 bits, for their levels to be measured."""

    turns: int
    flipped: bool
    deep: bool

    @classmethod
    def of(cls, frame: av.VideoFrame) -> Look:
        tag, form = frame.side_data.get("DISPLAYMATRIX"), frame.format  # some front cameras mirror by tag
        flipped = tag is not None and np.linalg.det(np.frombuffer(bytes(tag), np.int32).reshape(3, 3)[:2, :2]) < 0
        from_sensor = form.components[0].bits == 16 and (form.is_rgb or len(form.components) == 1)
        return cls(round(frame.rotation / 90) % 4, bool(flipped), from_sensor or frame.color_trc == PQ_TRANSFER)

    def picture(self, reformatter: VideoReformatter, frame: av.VideoFrame, shape: tuple[int, int]) -> np.ndarray:
        """An interlaced frame is resized from one field, since its two show different moments."""
        height, width = shape[::-1] if self.turns % 2 else shape
        combed = frame.interlaced_frame and height != frame.height
        if frame.colorspace not in _KNOWN_MATRICES:
            frame.colorspace = _BT2020
        size, form = (width, frame.height if combed else height), "rgb48le" if self.deep else "rgb24"
        try:
            rgb: np.ndarray = reformatter.reformat(frame, *size, form, interpolation="AREA", threads=1).to_ndarray()
        except av.FFmpegError as error:
            raise VideoError(f"its {frame.format.name} frames cannot be converted ({error.strerror})") from error
        if combed:
            rgb = cv2.resize(rgb[::2], (width, height), interpolation=cv2.INTER_AREA)
        return np.ascontiguousarray(np.rot90(rgb[::-1] if self.flipped else rgb, self.turns))


@dataclass(frozen=True, eq=False)
class Track(Source):
    """A video stream. `packets` holds the number of each frame's packet, and `keys` is an array of `_KEY`.

    If the stream had to be decoded to find its frames, `checksums` holds one for each, by which a seek is proved.
    """

    stream: int
    look: Look
    packets: np.ndarray
    keys: np.ndarray
    checksums: np.ndarray | None = None
    _failed_keys: set[int] = field(default_factory=set)

    @classmethod
    def of(
        cls, stream: int, look: Look, packets: np.ndarray, shown: np.ndarray, checksums: np.ndarray | None = None
    ) -> Track:
        """From an array of `PACKET`, and the numbers of those that become frames."""
        frames = np.flatnonzero(packets["key"][shown])
        keys = np.empty(len(frames), _KEY)
        keys["frame"], keys["packet"] = frames, shown[frames]
        for name in ("position", "size", "pts", "dts"):
            keys[name] = packets[name][shown[frames]]
        return cls(stream, look, shown, keys, checksums)

    @classmethod
    def by_decoding(cls, path: Path, stream: int, look: Look, packets: np.ndarray) -> Track:
        with opened(path) as container:
            frames = decoded(video := video_stream(container, stream), demuxed(video))
            found = np.fromiter(((frame.pts or 0, checksum(frame)) for frame in frames), "i8,u8")
        return cls.of(stream, look, packets, found["f0"], found["f1"])

    def _keys_up_to(self, start: int) -> int:
        """None count once several have failed, as all do in a stream that refreshes its picture bit by bit."""
        if len(self._failed_keys) > MAX_FAILED_KEYS:
            return 0
        return int(np.searchsorted(self.keys["frame"], start, side="right"))

    def entry(self, start: int) -> int:
        return int(self.keys["frame"][count - 1]) if (count := self._keys_up_to(start)) else 0

    def pictures(self, path: Path, start: int) -> Iterator[Picture]:
        reformatter = VideoReformatter()
        return (partial(self.look.picture, reformatter, frame) for frame in self._frames(path, start))

    def _frames(self, path: Path, start: int) -> Iterator[av.VideoFrame]:
        """From the nearest key frame that proves right, or else from the beginning."""
        for key in range(self._keys_up_to(start) - 1, 0, -1)[:KEYS_TRIED]:
            with opened(path) as container:
                for frame in self._proved(self._sought(video_stream(container, self.stream), key), key, start):
                    start += 1
                    yield frame
            if start == len(self.packets):
                return
            self._failed_keys.add(key)
        with opened(path) as container:
            frames = decoded(stream := video_stream(container, self.stream), demuxed(stream))
            yield from islice(frames if self.checksums is not None else self._with_holds(frames, 0), start, None)

    def _sought(self, stream: av.VideoStream, key: int) -> Iterator[av.VideoFrame]:
        """The frames from this key's packet on, or none if it cannot be found."""
        container, before, wanted = stream.container, self.keys[key - 1], self.keys[key]
        assert isinstance(container, av.container.InputContainer)
        by_time = wanted["position"] == UNKNOWN

        def is_earlier(packet: av.Packet) -> bool:
            own, sought = (packet.pts, wanted["pts"]) if by_time else (packet.pos, wanted["position"])
            return own is None or own < sought or (own == sought and not packet.is_keyframe)

        with suppress(av.FFmpegError):
            for packet in islice(demuxed(stream), 1):  # it may name the encoder, whose faults the decoder must mimic
                stream.decode(packet)
            if has_flag(container, _SOUGHT_BY_BYTE) and before["position"] != UNKNOWN:
                container.seek(int(before["position"]), unsupported_byte_offset=True)
            else:  # a key early, since some formats land late
                container.seek(int(before["pts" if before["dts"] == UNKNOWN else "dts"]), stream=stream)
            packets = dropwhile(is_earlier, demuxed(stream))
            found = next(packets, None)
            if found and found.size == wanted["size"] and (by_time or found.pos == wanted["position"]):
                yield from decoded(stream, chain([found], packets), int(wanted["packet"]))

    def _proved(self, frames: Iterator[av.VideoFrame], key: int, start: int) -> Iterator[av.VideoFrame]:
        """Those of the sought `frames` from `start` on that are sure to be right."""
        if self.checksums is not None:
            wanted = self.packets[start]
            frames = dropwhile(lambda frame: frame.pts != wanted and (frame.pts or 0) < wanted + MAX_REORDER, frames)
            for frame, packet, expected in zip(frames, self.packets[start:], self.checksums[start:], strict=False):
                if (frame.pts, checksum(frame)) != (packet, expected):
                    return
                yield frame
            return
        # Frames may come out before the key's own. The file can be wrong about a key, so the decoder must agree.
        number = int(self.keys["frame"][key])
        first = next((frame for frame in frames if self._number(frame) >= number), None)
        if first and self._number(first) == number and first.key_frame and not first.is_corrupt:
            yield from islice(self._with_holds(chain([first], frames), number), start - number, None)

    @cached_property
    def _numbers(self) -> np.ndarray:
        numbers = np.full(self.packets.max() + 1, -1)
        numbers[self.packets] = np.arange(len(self.packets))
        return numbers

    def _number(self, frame: av.VideoFrame) -> int:
        """Or -1, if it is not shown."""
        return int(self._numbers[frame.pts]) if frame.pts is not None and frame.pts < len(self._numbers) else -1

    def _with_holds(self, frames: Iterator[av.VideoFrame], due: int) -> Iterator[av.VideoFrame]:
        """A frame for each number from `due` on. In place of a damaged one, the last is held, as by a player."""
        shown = None
        for frame in frames:
            while due <= (number := self._number(frame)):
                yield shown if shown and due < number else frame
                due += 1
            shown = frame


class Unordered(Source):
    """A stream whose `packets` tell how many frames it has, but not which is which. AVI's with B-frames are so.

    It is read from its beginning, until it is entered often enough to repay the decoding that makes a `Track` of it.
    """

    def __init__(self, stream: int, look: Look, packets: np.ndarray) -> None:
        self._packets, self._entries = packets, 0
        self._track = Track(stream, look, np.arange(len(packets)), np.empty(0, _KEY), np.empty(0, np.uint64))

    def prepare(self, path: Path) -> None:
        if not len(self._track.keys):
            self._track = Track.by_decoding(path, self._track.stream, self._track.look, self._packets)

    def entry(self, start: int) -> int:
        return self._track.entry(start)

    def pictures(self, path: Path, start: int) -> Iterator[Picture]:
        self._entries += start > 0
        if start and self._entries > 2:
            self.prepare(path)
        return self._track.pictures(path, start)
