"""A video as a stream of upright frames, at its own size and rate or at a model's."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from statistics import median_low
from typing import Literal

import numpy as np
from pydantic import PositiveFloat, PositiveInt
from pydantic.dataclasses import dataclass

from actrec.errors import VideoError
from actrec.settings import STRICT
from actrec.video.boxes import check_boxes, read_boxes, with_mask
from actrec.video.decoders import VideoInfo, decord_frames, is_seq, probe, pyav_frames, seq_frames
from actrec.video.file import VideoFile

Decoder = Literal["pyav", "decord"]

MAX_SHORT_SIDE = 240
MAX_RATE = 30.0
RATE_TOLERANCE = 0.05


def inspect(video: VideoFile) -> VideoInfo:
    """Check a video and its boxes, and describe the part of it that is to be used."""
    info = probe(video.path)
    if video.boxes:
        check_boxes(video.boxes, info.frames)
    if not video.span:
        return info
    if video.span.start >= info.frames:
        raise VideoError(f"it ends before frame {video.span.start}")
    return info._replace(frames=min(video.span.stop, info.frames) - video.span.start)


@dataclass(frozen=True, kw_only=True, config=STRICT)
class VideoReader:
    """Scales frames to `short_side` pixels, and drops or repeats them to reach `rate` a second, where these are set.

    With `reduce_only`, a video that is already that small, or that slow, keeps its own size or rate.
    """

    decoder: Decoder = "pyav"
    short_side: PositiveInt | None = None
    rate: PositiveFloat | None = None
    reduce_only: bool = False

    def __post_init__(self) -> None:
        if self.decoder == "decord" and not find_spec("decord"):
            raise ValueError("decord is not installed (it has wheels for x86-64 Linux and Windows); use decoder=pyav")

    def fitted_to(self, videos: Sequence[VideoInfo]) -> "VideoReader":
        """A reader at the videos' median size and rate, up to those for which iDT's thresholds were made."""
        short_side = min(median_low(min(video.shape) for video in videos), MAX_SHORT_SIDE)
        rate = min(median_low(video.rate for video in videos), MAX_RATE)
        # Phones give 29.87 or 29.91. Rounded, within the tolerance, all of a set's folds share their cache entries.
        return replace(self, short_side=short_side, rate=round(rate) if rate > 0.5 / RATE_TOLERANCE else rate)

    def bounded_by(self, videos: Sequence[VideoInfo]) -> "VideoReader":
        """A reader that leaves these videos as they are, and brings larger or faster ones down to them."""
        short_side, rate = max(min(video.shape) for video in videos), max(video.rate for video in videos)
        return replace(self, short_side=short_side, rate=rate, reduce_only=True)

    def shape(self, video: VideoInfo) -> tuple[int, int]:
        if self.short_side is None or (self.reduce_only and min(video.shape) <= self.short_side):
            return video.shape
        height, width = video.shape[0], video.shape[1] * video.pixel_aspect
        zoom = self.short_side / min(height, width)
        return round(height * zoom), round(width * zoom)

    def _speed(self, video: VideoInfo) -> float:
        """Frames of the file for each frame read. 29.97 a second passes for 30, since a dropped frame is a jolt."""
        speed = video.rate / (self.rate or video.rate)
        speed = max(speed, 1) if self.reduce_only else speed
        return round(speed) if abs(speed - round(speed)) < RATE_TOLERANCE * speed else speed

    def length(self, video: VideoInfo, stride: int = 1) -> int:
        """About how many frames `frames` will give."""
        return math.ceil(video.frames / (self._speed(video) * stride))

    def frames(self, video: VideoFile | Path, stride: int = 1) -> Iterator[np.ndarray]:
        """Every `stride`-th frame at the working rate, as (height, width, 3) uint8 RGB.

        A video with boxes gets a fourth channel, 0 on people and 255 elsewhere, which so follows any transform.
        """
        video = VideoFile(video) if isinstance(video, Path) else video
        info, boxes = probe(video.path), dict(enumerate(read_boxes(video.boxes) if video.boxes else []))
        decode = seq_frames if is_seq(video.path) else {"pyav": pyav_frames, "decord": decord_frames}[self.decoder]
        start, stop = (video.span.start, video.span.stop) if video.span else (0, None)
        step, given = self._speed(info) * stride, 0
        for index, convert in enumerate(islice(decode(video.path, self.shape(info)), start, stop)):
            while given * step < index + 0.5:
                yield with_mask(convert(), boxes.get(start + index, ()), info.shape) if video.boxes else convert()
                given += 1
