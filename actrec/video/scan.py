"""Finding a stream's frames, and when a player shows each.

Decoding is the authority. Reading only the packets is tens of times faster, so they stand for the frames where nothing
suggests that the two differ.
"""

from array import array
from collections import deque
from collections.abc import Callable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from actrec.core.errors import VideoError
from actrec.video.ffmpeg import (
    MAX_REORDER,
    PACKET,
    PQ_TRANSFER,
    UNKNOWN,
    Look,
    Track,
    Unordered,
    decoded,
    demuxed,
    has_flag,
    opened,
    video_stream,
)
from actrec.video.info import ASSUMED_RATE, MAX_DRIFT_FRAMES, VideoInfo, check_size, timing
from actrec.video.source import Picture

HEAD_FRAMES = 24

# In these, as in codecs of key frames alone, a whole packet of progressive video shows one frame.
_ONE_FRAME_A_PACKET = ("av1", "ffv1", "h264", "hevc", "libdav1d", "mpeg1video", "mpeg2video", "vp9")
_MPEG4_PICTURE, _MPEG4_LEAST_BYTES = b"\0\0\1\xb6", 9


class Scan(NamedTuple):
    """What a pass over a file's packets found.

    `packets_mislead` says that the packets alone would give other times, and `needs_proof_from` from which frame on a
    seek that is taken on trust could give other frames.
    """

    info: VideoInfo
    source: Track | Unordered
    first: Picture
    interlaced: bool
    pq: bool
    comment: str
    is_first_stream: bool
    packets_mislead: bool
    needs_proof_from: int | None


def _candidates(container: av.container.InputContainer) -> list[int]:
    """The video streams' numbers, with the one that a player takes first."""
    streams = [each for each in container.streams.video if av.stream.Disposition.attached_pic not in each.disposition]
    if not streams or container.format.name == "tty":  # FFmpeg would show a text file as a terminal does
        raise VideoError("the file has no video stream")
    best = container.streams.best("video")
    return [stream.index for stream in sorted(streams, key=lambda stream: stream is not best)]


def _counter(context: av.VideoCodecContext) -> Callable[[av.Packet], int]:
    """Tells how many frames a packet holds, or -1. MPEG-4 may pack a B-frame with another, and has empty packets."""
    if context.name != "mpeg4":
        frames = 1 if context.codec.intra_only or context.name in _ONE_FRAME_A_PACKET else -1
        return lambda _: frames
    if context.has_b_frames:
        return lambda packet: bytes(packet).count(_MPEG4_PICTURE) * (packet.size >= _MPEG4_LEAST_BYTES)
    return lambda packet: packet.size >= _MPEG4_LEAST_BYTES


def _noted(stream: av.VideoStream, rows: array[int]) -> Iterator[av.Packet]:
    count = _counter(stream.cctx)
    for packet in demuxed(stream):
        pts, dts, position = packet.pts, packet.dts, packet.pos
        rows.extend(
            (
                UNKNOWN if pts is None else pts,
                UNKNOWN if dts is None else dts,
                UNKNOWN if position is None else position,
            )
        )
        rows.extend((packet.size, packet.is_keyframe, packet.is_discard, -1 if packet.is_corrupt else count(packet)))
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


def _is_regular(packets: np.ndarray, first: av.VideoFrame) -> bool:
    """Whether there is a whole frame for each packet, on one clock."""
    stamps = packets["pts"]
    if packets["frames"].min() < 0 or packets["frames"].sum() != len(packets) or stamps.min() == UNKNOWN:
        return False
    gaps = np.diff(np.sort(stamps))
    some_fields = first.interlaced_frame and len(gaps) and 2 * gaps.max() > 3 * gaps.min()
    return bool(gaps.all() and not some_fields and not _runs(packets, stamps).any())


def _source(
    path: Path, stream: av.VideoStream, packets: np.ndarray, head: list[av.VideoFrame]
) -> tuple[Track | Unordered, np.ndarray]:
    """And the numbers of the packets that become frames. `head` holds the first few frames."""
    look, stamps, sources = Look.of(head[0]), packets["pts"], [frame.pts for frame in head]
    if _is_regular(packets, head[0]):
        shown = np.argsort(stamps)
        shown = shown[packets["hidden"][shown] == 0]  # a trimmed MP4 keeps frames that it does not show
        unordered = stream.cctx.has_b_frames and (packets["frames"].max() > 1 or (np.diff(stamps) > 0).all())
        if not unordered and shown[: len(head)].tolist() == sources:
            return Track.of(stream.index, look, packets, shown), shown
        if unordered and len(shown) == len(packets) and set(range(HEAD_FRAMES - MAX_REORDER)) <= set(sources):
            return Unordered(stream.index, look, packets), shown
    track = Track.by_decoding(path, stream.index, look, packets)
    return track, track.packets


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


def _scan(path: Path, container: av.container.InputContainer, number: int) -> Scan:
    stream, rows = video_stream(container, number), array("q")
    frames = decoded(stream, unread := _noted(stream, rows))
    if (first := next(frames, None)) is None:
        raise VideoError("no frame could be decoded")
    look, aspect = Look.of(first), float(stream.sample_aspect_ratio or 1)
    check_size(first.height, first.width * aspect)
    # Files that store no times of showing, such as AVI, give packets rising ones.
    early = np.frombuffer(rows.tobytes(), PACKET)["pts"]
    doubtful = stream.cctx.has_b_frames and (np.diff(early) > 0).all()
    head = [first, *islice(frames, HEAD_FRAMES - 1 if doubtful else int(first.interlaced_frame))]
    deque(unread, maxlen=0)
    source, shown = _source(path, stream, packets := np.frombuffer(rows, PACKET), head)
    trusted = isinstance(source, Track) and source.checksums is None
    trusted &= not (stream.cctx.name == "h264" and "444" in first.format.name)
    keys = np.flatnonzero(packets["key"][shown])

    # FFmpeg makes up a rate, and times, for a stream that has no container.
    bare = has_flag(container, av.format.Flags.no_timestamps) or container.format.name.endswith("_pipe")
    unit = float(stream.time_base or 0)
    headers = stream.average_rate or stream.guessed_rate
    declared = stream.cctx.framerate if bare else headers
    first_second, seconds = _seconds(packets, shown, 0 if bare else unit)
    rate, times = timing(float(declared or ASSUMED_RATE), seconds)
    shape = (first.width, first.height) if look.turns % 2 else (first.height, first.width)
    delay, rated = _delay(stream, packets, first_second), bool(declared or len(seconds))
    info = VideoInfo(shape, 1 / aspect if look.turns % 2 else aspect, rate, len(shown), times, delay, rated)

    return Scan(
        info,
        source,
        lambda shape: look.picture(VideoReformatter(), first, shape),
        interlaced=any(frame.interlaced_frame for frame in head),
        pq=first.color_trc == PQ_TRANSFER,
        comment=container.metadata.get("comment", ""),
        is_first_stream=number == min(_candidates(container)),
        packets_mislead=not _timed_alike(info, packets, float(headers or ASSUMED_RATE), unit),
        needs_proof_from=None if trusted or len(keys) < 2 else int(min(keys[1], shown[keys[1]])),
    )


def scan(path: Path) -> Scan:
    """Read the packets of a file's first stream, in a player's order, that is more than a thumbnail."""
    with opened(path) as container:
        preferred, *others = _candidates(container)
        found = _scan(path, container, preferred)

    def scanned(number: int) -> Scan:
        with opened(path) as container:
            return _scan(path, container, number)

    return next((each for each in chain([found], map(scanned, others)) if each.info.frames > 1), found)
