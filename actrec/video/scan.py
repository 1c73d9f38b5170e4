"""Finding a stream's frames, and when a player shows each.

Decoding is the authority. Reading only the packets is tens of times faster, so they stand for the frames where nothing
suggests that the two differ.
"""

from array import array
from collections import deque
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from actrec.errors import VideoError
from actrec.video.ffmpeg import (
    KEY,
    MAX_REORDER,
    PQ_TRANSFER,
    UNKNOWN,
    Look,
    Track,
    checksum,
    decoded,
    demuxed,
    has_flag,
    opened,
    video_stream,
)
from actrec.video.info import ASSUMED_RATE, MAX_DRIFT_FRAMES, VideoInfo, check_size, timing
from actrec.video.source import Picture

# In these, as in codecs of key frames alone, a whole packet of progressive video shows one frame. MPEG-4 marks a
# repeated frame by a packet too small to hold a picture.
_LEAST_FRAME_BYTES = {
    **dict.fromkeys(("av1", "ffv1", "h264", "hevc", "libdav1d", "mpeg1video", "mpeg2video", "vp9"), 0),
    "mpeg4": 9,
}
_PACKET = np.dtype([(name, np.int64) for name in ("pts", "dts", "position", "size", "key", "hidden", "damaged")])


class Scan(NamedTuple):
    """`packets_mislead` says that the packets alone would give other times, and `needs_proof` that a seek taken on
    trust could give other frames.
    """

    info: VideoInfo
    track: Track
    first: Picture
    interlaced: bool
    pq: bool
    comment: str
    is_first_stream: bool
    packets_mislead: bool
    needs_proof: bool


def _candidates(container: av.container.InputContainer) -> list[int]:
    """The video streams' numbers, with the one that a player takes first."""
    streams = [each for each in container.streams.video if av.stream.Disposition.attached_pic not in each.disposition]
    if not streams or container.format.name == "tty":  # FFmpeg would show a text file as a terminal does
        raise VideoError("the file has no video stream")
    best = container.streams.best("video")
    return [stream.index for stream in sorted(streams, key=lambda stream: stream is not best)]


def _noted(stream: av.VideoStream, rows: "array[int]") -> Iterator[av.Packet]:
    for packet in demuxed(stream):
        places = (UNKNOWN if value is None else value for value in (packet.pts, packet.dts, packet.pos))
        rows.extend((*places, packet.size, packet.is_keyframe, packet.is_discard, packet.is_corrupt))
        yield packet


def _runs(packets: np.ndarray, stamps: np.ndarray) -> np.ndarray:
    """For each packet, how often the clock has restarted, as it does where two files were joined.

    Frames are stored out of order, but not far, and a key frame is always shown after those stored before it.
    """
    known = np.flatnonzero(stamps != UNKNOWN)
    restarts = np.zeros(len(packets), int)
    steps = np.diff(stamps[known])
    far_back = -2 * MAX_REORDER * np.median(np.abs(steps)) if len(steps) else 0
    restarts[known[1:]] = steps < np.where(packets["key"][known[1:]], 0, far_back)
    return restarts.cumsum()


def _are_frames(packets: np.ndarray, stream: av.VideoStream, head: list[av.VideoFrame]) -> np.ndarray | None:
    """The packets' numbers in the order of showing, if each is sure to be one frame and to say truly when."""
    context, stamps = stream.codec_context, packets["pts"]
    least = 0 if context.codec.intra_only else _LEAST_FRAME_BYTES.get(context.name)
    if least is None or packets["size"].min() < least or packets["damaged"].any() or (stamps == UNKNOWN).any():
        return None
    order = np.argsort(stamps, kind="stable")
    order = order[packets["hidden"][order] == 0]  # a trimmed MP4 keeps frames that it does not show
    gaps = np.diff(stamps[order])
    doubts = (
        order[: len(head)].tolist() != [frame.pts for frame in head],
        not gaps.all() or _runs(packets, stamps).any(),
        context.has_b_frames and (np.diff(stamps) > 0).all(),  # as in AVI, which stores no times of showing
        head[0].interlaced_frame and len(gaps) and 2 * gaps.max() > 3 * gaps.min(),  # some packets may be fields
    )
    return None if any(doubts) else order


def _seconds(packets: np.ndarray, shown: np.ndarray, unit: float) -> tuple[float, np.ndarray]:
    """The first frame's time on the file's clock, and each frame's since then. With no timestamps there are none."""
    complete = [name for name in ("pts", "dts") if (packets[name][shown] != UNKNOWN).all()]
    every = packets[(complete or ["pts"])[0]]
    known = np.flatnonzero(every[shown] != UNKNOWN)
    if not (len(known) and unit):
        return 0, np.empty(0)
    stamps, runs = every[shown][known], _runs(packets, every)[shown][known]
    order = np.lexsort((stamps, runs))
    stamps, within = stamps[order], np.diff(runs[order]) == 0
    gaps, steps = np.diff(stamps).astype(float), np.diff(known)
    usual = np.median(gaps[within] / steps[within]) if within.any() else 0
    elapsed = np.concatenate([[0], np.where(within, gaps, usual * steps).cumsum()])
    numbers = np.arange(len(shown))
    times = np.interp(numbers, known, elapsed) + usual * (numbers - numbers.clip(known[0], known[-1]))
    return float((stamps[0] + times[0]) * unit), (times - times[0]) * unit


def _keys(packets: np.ndarray, shown: np.ndarray) -> np.ndarray:
    frames = np.flatnonzero(packets["key"][shown])
    keys = np.empty(len(frames), KEY)
    keys["frame"], keys["packet"] = frames, shown[frames]
    for name in ("position", "size", "pts", "dts"):
        keys[name] = packets[name][shown[frames]]
    return keys


def _delay(stream: av.VideoStream, packets: np.ndarray, first_second: float) -> float:
    """From the start of the file, which may be that of its sound, to the first frame."""
    stamps, container = packets["pts"][(packets["pts"] != UNKNOWN) & (packets["hidden"] == 0)], stream.container
    assert isinstance(container, av.container.InputContainer)
    if stream.start_time is None or container.start_time is None or not (len(stamps) and stream.time_base):
        return 0
    undecodable = max(first_second - float(stamps[:64].min() * stream.time_base), 0)
    return max(round(float(stream.start_time * stream.time_base) - container.start_time / 1e6 + undecodable, 5), 0)


def _timed_alike(info: VideoInfo, packets: np.ndarray, declared: float, unit: float) -> bool:
    """Whether the packets' timestamps, taken for those of frames, give this timing."""
    stamps = np.sort(packets["pts"][packets["hidden"] == 0])
    rate, times = timing(declared, np.empty(0) if UNKNOWN in stamps else stamps * unit)
    if times is None or info.times is None:
        return times is info.times and abs(rate - info.rate) * info.seconds <= MAX_DRIFT_FRAMES
    return times.shape == info.times.shape and np.allclose(times, info.times)


def _decode_all(path: Path, number: int) -> tuple[np.ndarray, np.ndarray]:
    """Each frame's packet, and its checksum."""
    with opened(path) as container:
        frames = decoded(stream := video_stream(container, number), demuxed(stream))
        found = np.fromiter(((frame.pts or 0, checksum(frame)) for frame in frames), "i8,u8")
    return found["f0"], found["f1"]


def _scan(path: Path, container: av.container.InputContainer, number: int) -> Scan:
    stream, rows = video_stream(container, number), array("q")
    frames = decoded(stream, unread := _noted(stream, rows))
    if (first := next(frames, None)) is None:
        raise VideoError("no frame could be decoded")
    look, aspect = Look.of(first), float(stream.sample_aspect_ratio or 1)
    check_size(first.height, first.width * aspect)
    head = [first, *islice(frames, int(first.interlaced_frame))]
    deque(unread, maxlen=0)
    packets, checksums = np.frombuffer(rows, _PACKET), None
    if (shown := _are_frames(packets, stream, head)) is None:
        shown, checksums = _decode_all(path, number)

    # FFmpeg makes up a rate, and times, for a stream that has no container.
    bare = has_flag(container, av.format.Flags.no_timestamps) or container.format.name.endswith("_pipe")
    unit = float(stream.time_base or 0)
    headers = stream.average_rate or stream.guessed_rate
    declared = stream.codec_context.framerate if bare else headers
    first_second, seconds = _seconds(packets, shown, 0 if bare else unit)
    rate, times = timing(float(declared or ASSUMED_RATE), seconds)
    shape = (first.width, first.height) if look.turns % 2 else (first.height, first.width)
    delay, rated = _delay(stream, packets, first_second), bool(declared or len(seconds))
    info = VideoInfo(shape, 1 / aspect if look.turns % 2 else aspect, rate, len(shown), times, delay, rated)

    return Scan(
        info,
        Track(number, look, shown, _keys(packets, shown), checksums),
        lambda shape: look.picture(VideoReformatter(), first, shape),
        interlaced=any(frame.interlaced_frame for frame in head),
        pq=first.color_trc == PQ_TRANSFER,
        comment=container.metadata.get("comment", ""),
        is_first_stream=number == min(_candidates(container)),
        packets_mislead=not _timed_alike(info, packets, float(headers or ASSUMED_RATE), unit),
        needs_proof=checksums is not None or (stream.codec_context.name == "h264" and "444" in first.format.name),
    )


def scan(path: Path) -> Scan:
    """Of the first stream, in a player's order, that is more than a thumbnail."""
    with opened(path) as container:
        preferred, *others = _candidates(container)
        found = _scan(path, container, preferred)

    def scanned(number: int) -> Scan:
        with opened(path) as container:
            return _scan(path, container, number)

    return next((each for each in chain([found], map(scanned, others)) if each.info.frames > 1), found)
