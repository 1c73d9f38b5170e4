"""A video as a stream of upright frames, at its own size and rate or at a model's."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from importlib.util import find_spec
from itertools import islice
from os import PathLike
from pathlib import Path
from statistics import median_low
from typing import Literal

import numpy as np
from pydantic import PositiveFloat, PositiveInt
from pydantic.dataclasses import dataclass

from actrec.core.settings import STRICT
from actrec.core.streams import shared
from actrec.video.boxes import check_boxes, read_boxes, with_mask
from actrec.video.decord_source import Decord
from actrec.video.ffmpeg import Track, Unordered
from actrec.video.file import VideoFile
from actrec.video.info import ASSUMED_RATE, Box, VideoInfo
from actrec.video.regions import Region
from actrec.video.retime import LazyFrame, retimed
from actrec.video.source import Picture, Source

Decoder = Literal["pyav", "decord"]

MAX_SHORT_SIDE = 240
SIDE_STEP = 40
MAX_RATE = 30.0
RATE_TOLERANCE = 0.05


def inspect(video: VideoFile) -> VideoInfo:
    """Check a video and its boxes, and describe the part of it that is to be used."""
    info = video.whole
    if video.boxes:
        check_boxes(video.boxes, info.frames)
    return info.part(video.span) if video.span else info


def _target(own: float, least: float | None, most: float | None) -> float | None:
    """What a size or rate must become, or None if it may stay."""
    if least is None or most is None:
        return most
    return None if least <= own <= most else min(max(own, least), most)


def _working_rate(videos: Sequence[VideoInfo]) -> float:
    """The highest that over a third of them share, or else the median. A set's folds should agree, and so extract once.

    Phones give 29.87 or 29.91, so rates are rounded. Half from each of two cameras would tip the median either way.
    """
    stated = [min(video.rate, MAX_RATE) for video in videos if video.rated] or [ASSUMED_RATE]
    rates = [round(rate) if rate > 0.5 / RATE_TOLERANCE else rate for rate in stated]
    return max((rate for rate, count in Counter(rates).items() if 3 * count > len(rates)), default=median_low(rates))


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

    def fitted_to(self, videos: Sequence[VideoInfo]) -> VideoReader:
        """A reader at the videos' usual size and rate, up to those for which iDT's thresholds were made."""
        sides = [min(*(video.picture[2:] if video.picture else video.shape), MAX_SHORT_SIDE) for video in videos]
        if 4 * sides.count(short_side := median_low(sides)) < len(sides):  # as of crops, where each fold has its own
            short_side = max(round(short_side / SIDE_STEP), 1) * SIDE_STEP
        return replace(self, short_side=short_side, rate=_working_rate(videos))

    def bounded_by(self, videos: Sequence[VideoInfo]) -> VideoReader:
        """A reader that leaves these videos as they are, and brings others within their range of sizes and rates."""
        sides, rates = [min(video.shape) for video in videos], [video.rate for video in videos]
        return replace(self, short_side=max(sides), rate=max(rates), least_side=min(sides), least_rate=min(rates))

    def _layout(self, video: VideoInfo) -> tuple[tuple[int, int], Box | None]:
        """The (height, width) to which frames are resized, and the part of them to keep, if they have bars."""
        if (side := _target(min(video.shape), self.least_side, self.short_side)) is None:
            return video.shape, None
        top, left, height, width = video.picture or Box(0, 0, *video.shape)
        down = side / min(height, width * video.pixel_aspect)
        across = down * video.pixel_aspect
        shape = round(video.shape[0] * down), round(video.shape[1] * across)
        if not video.picture:
            return shape, None
        height, width = round(height * down), round(width * across)
        return shape, Box(
            min(round(top * down), shape[0] - height), min(round(left * across), shape[1] - width), height, width
        )

    def shape(self, video: VideoInfo) -> tuple[int, int]:
        shape, box = self._layout(video)
        return (box.height, box.width) if box else shape

    def timed(self, video: VideoInfo) -> VideoInfo:
        """A video that states no rate is taken to have this reader's."""
        return video if video.rated else video.at(self.rate)

    def _clock(self, video: VideoInfo) -> tuple[VideoInfo, float]:
        """The video's timing as it is taken, and the seconds of it between two frames read.

        29.97 a second passes for 30, since a dropped frame is a jolt.
        """
        video = self.timed(video)
        if (rate := _target(video.rate, self.least_rate, self.rate)) is None:
            return video._replace(times=None), 1 / video.rate
        speed = video.rate / rate
        speed = round(speed) if abs(speed - round(speed)) < RATE_TOLERANCE * speed else speed
        return video.shortened(), speed / video.rate

    def frame_rate(self, video: VideoInfo) -> float:
        """How many frames `frames` gives for a second."""
        return 1 / self._clock(video)[1]

    def length(self, video: VideoInfo, stride: int = 1) -> int:
        """About how many frames `frames` will give."""
        timing, step = self._clock(video)
        return math.ceil(round(timing.seconds / (step * stride), 6))

    def seconds_of(self, video: VideoInfo, frames: Sequence[int]) -> list[float]:
        """When a player shows the frames that are read as these numbers."""
        (timing, step), video = self._clock(video), self.timed(video)
        if timing.times is None:
            return [video.second_of(frame * step * video.rate) for frame in frames]
        return (video.start + video.unshortened(np.multiply(frames, step))).tolist()

    def _source(self, video: VideoFile) -> Source:
        """decord reads only what needs no correction."""
        index = video.index
        plain = (
            isinstance(index.source, Track | Unordered)
            and index.revised_from != 0
            and (video.as_it_is or not index.revised_working)
        )
        return Decord(index.source) if self.decoder == "decord" and plain else index.source

    def frames(self, video: VideoFile | str | PathLike[str], stride: int = 1) -> Iterator[np.ndarray]:
        """Every `stride`-th frame at the working rate, as (height, width, 3) uint8 RGB.

        A video with boxes gets a fourth channel, 0 on people and 255 elsewhere, which so follows any transform.
        """
        video = video if isinstance(video, VideoFile) else VideoFile(Path(video).expanduser())
        yield from self.frames_of_regions([video], stride)[0]

    def frames_of_regions(self, videos: Sequence[VideoFile], stride: int = 1) -> list[Iterator[np.ndarray]]:
        """The `frames` of videos that differ only in their region, from one decoding. Read them in step."""
        video, span = videos[0], videos[0].span
        source, full = self._source(video), video.index.info.at(video.rate)
        people = dict(enumerate(read_boxes(video.boxes))) if video.boxes else None
        timing = self._clock(full.part(span) if span else full)[0]

        def convert(number: int, picture: Picture, shape: tuple[int, int]) -> np.ndarray:
            frame = video.index.convert(picture, shape)
            return frame if people is None else with_mask(frame, people.get(number, ()), full.shape)

        decoded = source.part(video.path, span) if span else source.pictures(video.path, 0)
        first = span.start if span else 0
        pictures = ((timing.since_start(n), partial(convert, first + n, each)) for n, each in enumerate(decoded))
        streams = self.working(pictures, full.part(span) if span else full, [each.region for each in videos])
        return [(frame() for frame in islice(stream, 0, None, stride)) for stream in streams]

    def working(
        self, pictures: Iterable[tuple[float, Picture]], video: VideoInfo, regions: Sequence[Region | None]
    ) -> list[Iterator[LazyFrame]]:
        """Each region's frames at the working size and rate, from a `video`'s pictures and their seconds."""
        (timing, step), at_full_size = self._clock(video), lru_cache(4)(lambda picture: picture(video.shape))

        def frames(own: Iterator[tuple[float, Picture]], region: Region | None) -> Iterator[LazyFrame]:
            shape, within_bars = self._layout(region.of(video) if region else video)

            def convert(picture: Picture) -> np.ndarray:
                frame = region.cut(at_full_size(picture), shape) if region else picture(shape)
                return within_bars.cut(frame) if within_bars else frame

            return retimed(((second, partial(convert, picture)) for second, picture in own), timing.rate, step)

        return list(map(frames, shared(pictures, len(regions)), regions, strict=True))


def rate_note(videos: Mapping[VideoFile, VideoInfo], reader: VideoReader) -> list[str]:
    if not (unrated := [video for video, info in videos.items() if not info.rated]):
        return []
    return [
        f"Videos that state no rate, such as {unrated[0].path.name}, are taken as {reader.rate or ASSUMED_RATE:g} "
        "frames a second. Give the true one with dataset.rate, --rate or rate=."
    ]
