"""Frames as they arrive: from a camera, an address, a pipe or any iterable."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from queue import Empty, Full, Queue
from threading import Event, Thread
from typing import Any, NamedTuple

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter

from actrec.core.addresses import is_address, without_secrets
from actrec.core.errors import ActrecError, VideoError
from actrec.video.arrays import checked_frames
from actrec.video.ffmpeg import Look, demuxed, video_stream
from actrec.video.file import check_rate
from actrec.video.info import ASSUMED_RATE, MAX_RATE, VideoInfo
from actrec.video.source import Picture

log = logging.getLogger(__name__)

MOST_LAG_SECONDS = 1.5
CAUGHT_UP_SECONDS = 0.2
MOST_GAP_SECONDS = 2
WAITING_FRAMES = 64
WAITING_PIXELS = 64 * 640 * 480
SILENT_SECONDS = 10  # after which a source counts as lost
RETRY_SECONDS = 1
POLL_SECONDS = 0.1
IDLE_SECONDS = 0.01  # with no frame for so long, none was waiting
LOST = "the source was lost"

_UNTIMED = {"mpjpeg", "mjpeg", "jpeg_pipe", "image2pipe"}  # FFmpeg makes their times up


class Shot(NamedTuple):
    """A frame of a `video`, whose length is not known, so many seconds after the stream began."""

    second: float
    picture: Picture
    video: VideoInfo


class Break(NamedTuple):
    """Frames are missing from here on, and `note` says why."""

    note: str


def _resized(frame: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    method = cv2.INTER_AREA if shape[0] < len(frame) else cv2.INTER_LINEAR
    return frame if shape == frame.shape[:2] else cv2.resize(frame, shape[::-1], interpolation=method)


def shots_of(frames: Iterable[Any], rate: float) -> Iterator[Shot]:
    """From RGB or grey arrays. They are copied, since a camera's library may fill the same array again."""
    check_rate(rate)
    for number, frame in enumerate(checked_frames(frames)):
        yield Shot(number / rate, partial(_resized, frame.copy()), VideoInfo(frame.shape[:2], 1, rate, 1))


def _from_camera(number: int, rate: float | None) -> Iterator[Shot]:
    camera = cv2.VideoCapture(number)
    try:
        if not camera.isOpened():
            raise VideoError("there is no such camera, or another program has it")
        stated = camera.get(cv2.CAP_PROP_FPS)
        while (read := camera.read())[0]:
            info = VideoInfo(read[1].shape[:2], 1, rate or (stated if 0 < stated < MAX_RATE else ASSUMED_RATE), 1)
            yield Shot(time.monotonic(), partial(_resized, cv2.cvtColor(read[1], cv2.COLOR_BGR2RGB)), info)
    finally:
        camera.release()


def _decoded(stream: av.VideoStream) -> Iterator[av.VideoFrame]:
    for packet in demuxed(stream):
        with suppress(av.FFmpegError):  # such as those before the first key frame
            yield from stream.decode(packet)
    with suppress(av.FFmpegError):
        yield from stream.decode(None)


def _from_container(container: av.container.InputContainer, rate: float | None, *, by_clock: bool) -> Iterator[Shot]:
    """A given `rate` overrules the stream's times. Where it has none, frames that come `by_clock` are timed by that."""
    if not container.streams.video:
        raise VideoError("it has no video")
    stream, reformatter, look = video_stream(container, container.streams.video[0].index), VideoReformatter(), None
    stated = next((float(x) for x in (stream.average_rate, stream.guessed_rate) if x and x < MAX_RATE), ASSUMED_RATE)
    aspect, is_untimed = float(stream.sample_aspect_ratio or 1), container.format.name in _UNTIMED
    for number, frame in enumerate(_decoded(stream)):
        look = look or Look.of(frame)._replace(deep=False)
        shape = (frame.width, frame.height) if look.turns % 2 else (frame.height, frame.width)
        second = number / (rate or stated) if rate or frame.time is None else frame.time
        info = VideoInfo(shape, 1 / aspect if look.turns % 2 else aspect, rate or stated, 1)
        yield Shot(
            time.monotonic() if is_untimed and by_clock and not rate else second,
            partial(look.picture, reformatter, frame),
            info,
        )


class LiveSource:
    """A camera's number, an address, `-` for the standard input, or a file. It gives `Shot`s and `Break`s.

    A thread reads it. A camera or an address that drops is opened again, for ever. If whoever iterates falls behind the
    source's own clock, a stretch is left out: single frames would break trajectories. It ends once it is `stopped`.
    """

    def __init__(self, source: str, *, rate: float | None = None, stopped: Event | None = None) -> None:
        check_rate(rate)
        self._source, self._rate, self.stopped = source, rate, stopped or Event()
        self._is_camera = source.isdecimal()
        self._reconnects = self._is_camera or is_address(source)
        self.name = (
            "the standard input"
            if source == "-"
            else f"camera {source}"
            if self._is_camera
            else without_secrets(source)
        )
        self._waiting = Queue[Shot | Break | BaseException | None](WAITING_FRAMES)

    def _connection(self) -> Iterator[Shot]:
        if self._is_camera:
            yield from _from_camera(int(self._source), self._rate)
            return
        place = (
            "pipe:0"
            if self._source == "-"
            else self._source
            if self._reconnects
            else str(Path(self._source).absolute())
        )
        options = {"rtsp_transport": "tcp", "analyzeduration": "500000"}
        try:
            container = av.open(place, options=options, timeout=SILENT_SECONDS if self._reconnects else None)
        except av.FFmpegError as error:
            raise VideoError(
                without_secrets(error.strerror or "it cannot be opened")
            ) from None  # the error holds the address
        with container:
            length, second = (container.duration or 0) / av.time_base, 0.0
            for shot in _from_container(container, self._rate, by_clock=self._reconnects):
                second = shot.second - (container.start_time or 0) / av.time_base
                yield shot
            if length > 0 and second > length - MOST_GAP_SECONDS:  # a file on a server, read to its end
                self._reconnects = False

    def _put(self, item: Shot | Break | BaseException | None) -> None:
        room = max(WAITING_PIXELS // int(np.prod(item.video.shape)), 4) if isinstance(item, Shot) else WAITING_FRAMES
        while not self.stopped.is_set():
            if self._waiting.qsize() < room:
                with suppress(Full):
                    return self._waiting.put_nowait(item)
            time.sleep(0.005)
        return None

    def _read(self) -> None:
        """Seconds run on across connections, and across any jump of the source's times."""
        last: tuple[float, float] | None = None  # the latest frame's second, and the clock then
        while not self.stopped.is_set():
            offset = None
            try:
                for shot in self._connection():
                    if last and offset is None:
                        log.info("Connected to %s again.", self.name)
                    if offset is None or not (
                        last and -MOST_GAP_SECONDS < shot.second + offset - last[0] < SILENT_SECONDS
                    ):
                        offset = (
                            last[0] + max(time.monotonic() - last[1], 1 / shot.video.rate) if last else 0
                        ) - shot.second
                    if not last or shot.second + offset > last[0]:
                        last = shot.second + offset, time.monotonic()
                        self._put(shot._replace(second=last[0]))
                    if self.stopped.is_set():
                        return
            except VideoError:
                if not last:
                    raise
            if not last:
                raise VideoError("no frame could be decoded")
            if not self._reconnects:
                return
            if offset is not None:
                log.warning("Lost %s. Trying to connect again.", self.name)
                self._put(Break(LOST))
            self.stopped.wait(RETRY_SECONDS)

    def _run(self) -> None:
        try:
            self._read()
            self._put(None)
        except VideoError as error:
            self._put(ActrecError(f"Cannot read {self.name}: {error}."))
        except BaseException as error:  # noqa: BLE001 (it is raised again by whoever iterates)
            self._put(error)

    def _arrivals(self) -> Iterator[tuple[Shot | Break, bool]]:
        """Each, and whether it had to be waited for."""
        waited = False
        while not self.stopped.is_set():
            try:
                item = self._waiting.get(timeout=POLL_SECONDS if waited else IDLE_SECONDS)
            except Empty:
                waited = True
                continue
            if isinstance(item, BaseException):
                raise item
            if item is None:
                return
            yield item, waited
            waited = False

    def __iter__(self) -> Iterator[Shot | Break]:
        Thread(target=self._run, daemon=True).start()
        try:
            is_file = not self._reconnects and self._source != "-" and Path(self._source).is_file()  # which can wait
            yield from keeping_up((item, waited or is_file) for item, waited in self._arrivals())
        finally:
            self.stopped.set()


def keeping_up(
    arrivals: Iterable[tuple[Shot | Break, bool]], clock: Callable[[], float] = time.monotonic
) -> Iterator[Shot | Break]:
    """The lag is how much later than ever before a frame is taken. One that had to be waited for has none."""
    earliest, skipped_from, last = np.inf, None, None
    for item, waited in arrivals:
        if isinstance(item, Break):
            earliest, skipped_from, last = np.inf, None, None
            yield item
            continue
        earliest = clock() - item.second if waited else min(earliest, clock() - item.second)
        lag = clock() - item.second - earliest
        if skipped_from is None and lag > MOST_LAG_SECONDS:
            skipped_from = item.second
            yield Break("skipped, to catch up")
        elif skipped_from is None and last is not None and item.second - last > MOST_GAP_SECONDS:
            yield Break("the source sent nothing")
        if skipped_from is not None and lag <= CAUGHT_UP_SECONDS:
            log.warning("Skipped %.1f s to catch up with the source.", item.second - skipped_from)
            skipped_from = None
        if skipped_from is None:
            yield item
        last = item.second
