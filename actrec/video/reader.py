"""A video as a stream of upright frames, at its own size and rate or at a model's."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from itertools import islice
from os import PathLike
from pathlib import Path
from statistics import median_low
from typing import Literal

import numpy as np
from pydantic import PositiveFloat, PositiveInt
from pydantic.dataclasses import dataclass

from actrec.settings import STRICT
from actrec.video.boxes import check_boxes, read_boxes, with_mask
from actrec.video.decoders import LazyFrame, decord_frames, is_seq, probe, pyav_frames, seq_frames
from actrec.video.file import VideoFile
from actrec.video.info import VideoInfo
from actrec.video.retime import retimed

Decoder = Literal["pyav", "decord"]

MAX_SHORT_SIDE = 240
SIDE_STEP = 40
MAX_RATE = 30.0
RATE_TOLERANCE = 0.05


def inspect(video: VideoFile) -> VideoInfo:
    """Check a video and its boxes, and describe the part of it that is to be used."""
    info = probe(video.path)
    if video.boxes:
        check_boxes(video.boxes, info.frames)
    return info.part(video.span) if video.span else info


def _target(own: float, least: float | None, most: float | None) -> float | None:
    """What a size or rate must become, or None if it may stay."""
    if least is None or most is None:
        return most
    return None if least <= own <= most else min(max(own, least), most)


@dataclass(frozen=True, kw_only=True, config=STRICT)
class VideoReader:
    """Brings videos to a `short_side` in pixels and a `rate` in frames a second, where these are set.

    With `least_side` and `least_rate`, a video between the two sizes, or the two rates, keeps its own.
    """

    decoder: Decoder = "pyav"
    short_side: PositiveInt | None = None
    rate: PositiveFloat | None = None
    least_side: PositiveInt | None = None
    least_rate: PositiveFloat | None = None

    def __post_init__(self) -> None:
        if self.decoder == "decord" and not find_spec("decord"):
            raise ValueError("decord is not installed (it has wheels for x86-64 Linux and Windows); use decoder=pyav")

    def fitted_to(self, videos: Sequence[VideoInfo]) -> "VideoReader":
        """A reader at the videos' median size and rate, up to those for which iDT's thresholds were made."""
        sides = [min(*video.shape, MAX_SHORT_SIDE) for video in videos]
        if 4 * sides.count(short_side := median_low(sides)) < len(sides):  # as of crops, where each fold has its own
            short_side = max(round(short_side / SIDE_STEP), 1) * SIDE_STEP
        rate = min(median_low(video.rate for video in videos), MAX_RATE)
        # Phones give 29.87 or 29.91. Rounded, within the tolerance, all of a set's folds share their cache entries.
        return replace(self, short_side=short_side, rate=round(rate) if rate > 0.5 / RATE_TOLERANCE else rate)

    def bounded_by(self, videos: Sequence[VideoInfo]) -> "VideoReader":
        """A reader that leaves these videos as they are, and brings others within their range of sizes and rates."""
        sides, rates = [min(video.shape) for video in videos], [video.rate for video in videos]
        return replace(self, short_side=max(sides), rate=max(rates), least_side=min(sides), least_rate=min(rates))

    def shape(self, video: VideoInfo) -> tuple[int, int]:
        if (side := _target(min(video.shape), self.least_side, self.short_side)) is None:
            return video.shape
        height, width = video.shape[0], video.shape[1] * video.pixel_aspect
        zoom = side / min(height, width)
        return round(height * zoom), round(width * zoom)

    def _clock(self, video: VideoInfo) -> tuple[VideoInfo, float]:
        """The video's timing as it is taken, and the seconds of it between two frames read.

        29.97 a second passes for 30, since a dropped frame is a jolt.
        """
        if (rate := _target(video.rate, self.least_rate, self.rate)) is None:
            return video._replace(times=None), 1 / video.rate
        speed = video.rate / rate
        return video, (round(speed) if abs(speed - round(speed)) < RATE_TOLERANCE * speed else speed) / video.rate

    def length(self, video: VideoInfo, stride: int = 1) -> int:
        """About how many frames `frames` will give."""
        timing, step = self._clock(video)
        return math.ceil(round(timing.seconds / (step * stride), 6))

    def second_of(self, video: VideoInfo, frame: float) -> float:
        """When the frame that is read as this number is shown."""
        timing, step = self._clock(video)
        return frame * step if timing.times is not None else video.second_of(frame * step * video.rate)

    def frames(self, video: VideoFile | str | PathLike[str], stride: int = 1) -> Iterator[np.ndarray]:
        """Every `stride`-th frame at the working rate, as (height, width, 3) uint8 RGB.

        A video with boxes gets a fourth channel, 0 on people and 255 elsewhere, which so follows any transform.
        """
        video = video if isinstance(video, VideoFile) else VideoFile(Path(video))
        info, span = probe(video.path), video.span
        decode = seq_frames if is_seq(video.path) else {"pyav": pyav_frames, "decord": decord_frames}[self.decoder]
        start = span.start if span else 0
        frames: Iterator[LazyFrame] = islice(decode(video.path, self.shape(info), start), len(span) if span else None)
        if video.boxes:
            boxes = dict(enumerate(read_boxes(video.boxes)))

            def masked(convert: LazyFrame, index: int) -> np.ndarray:
                return with_mask(convert(), boxes.get(index, ()), info.shape)

            frames = (partial(masked, convert, index) for index, convert in enumerate(frames, start))
        for convert in islice(retimed(frames, *self._clock(info.part(span) if span else info)), 0, None, stride):
            yield convert()
