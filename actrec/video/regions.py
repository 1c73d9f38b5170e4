"""Rectangles of a frame, such as cages or lanes, that are each a video of their own."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from actrec.core.errors import ActrecError, VideoError
from actrec.video.info import Box, VideoInfo, check_size

LEAST_SIDE = 16

_TEXT = re.compile(r"(?:(.*\S)\s*=)?[\s(\[]*(\d+)[\s,;]+(\d+)[\s,;]+(\d+)[\s,;]+(\d+)[\s)\]]*")


class Region(NamedTuple):
    """From the pixel `x` across and `y` down of the upright frame, at the file's own size."""

    name: str
    x: int
    y: int
    width: int
    height: int

    @classmethod
    def at(cls, x: int, y: int, width: int, height: int) -> Region:
        """One that is named by its numbers."""
        return cls(f"{x},{y},{width},{height}", x, y, width, height)

    @property
    def numbers(self) -> str:
        return ",".join(map(str, self[1:]))

    def __str__(self) -> str:
        """As `region_of` reads it."""
        return self.numbers if self.name == self.numbers else f"{self.name}={self.numbers}"

    def of(self, info: VideoInfo) -> VideoInfo:
        """The video that it shows."""
        height, width = info.shape
        if self.x + self.width > width or self.y + self.height > height:
            raise VideoError(f"the region {self} does not lie within its {width}x{height} frames")
        check_size(self.height, self.width)
        return info._replace(shape=(self.height, self.width), picture=None)

    def cut(self, frame: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
        """Its part of a full-sized frame, at this (height, width)."""
        method = cv2.INTER_AREA if shape[0] < self.height else cv2.INTER_CUBIC
        return cv2.resize(Box(self.y, self.x, self.height, self.width).cut(frame), shape[::-1], interpolation=method)


RegionLike = Region | str | Sequence[int]
Regions = Mapping[str, str | Sequence[int]] | Iterable[RegionLike]


def is_rectangle(text: str) -> bool:
    return bool(_TEXT.fullmatch(text))


def region_of(given: RegionLike, known: Sequence[Region] = ()) -> Region:
    """From `x,y,width,height`, `name=x,y,width,height`, the four numbers, or the name of a `known` one."""
    if isinstance(given, Region):
        return given
    text = given.strip() if isinstance(given, str) else ",".join(map(str, given)) if np.iterable(given) else str(given)
    if named := [each for each in known if each.name == text]:
        return named[0]
    if not (match := _TEXT.fullmatch(text)) or min(int(match[4]), int(match[5])) < LEAST_SIDE:
        names = f", or one of {', '.join(each.name for each in known)}" * bool(known)
        raise ActrecError(
            f"The region is {text!r}. Expected x,y,width,height in whole pixels, with sides of at least {LEAST_SIDE}, "
            f"as in cage1=0,0,320,240{names}."
        )
    region = Region.at(*map(int, match.groups()[1:]))
    return region._replace(name=match[1] or region.name)


def regions_of(given: Regions | None, known: Sequence[Region] = ()) -> tuple[Region, ...]:
    """From one, a list, or a dictionary by name."""
    if isinstance(given, Mapping):
        return tuple(region_of(own)._replace(name=str(name)) for name, own in given.items())
    listed: list = [given] if isinstance(given, str | Region) else list(given if given is not None else ())
    listed = [listed] if listed and all(isinstance(each, int | np.integer) for each in listed) else listed
    regions = tuple(region_of(each, known) for each in listed)
    if len({each.name for each in regions}) < len(regions):
        raise ActrecError(f"Two regions have the same name: {'; '.join(map(str, regions))}.")
    return regions
