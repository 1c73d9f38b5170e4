"""The regions that a model learnt in, which it looks at again in frames of the same size."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from actrec.core.errors import ActrecError, VideoError
from actrec.video.file import VideoFile
from actrec.video.regions import Region, Regions, regions_of

WHOLE = "whole"


class Places(NamedTuple):
    """`shape` is the (height, width) of the frames that the `regions` were cut from."""

    regions: tuple[Region, ...] = ()
    shape: tuple[int, int] | None = None

    @classmethod
    def of(cls, videos: Sequence[VideoFile]) -> Places:
        """Of the training videos, if they are of one size, and each name means one rectangle wherever it is used."""
        regions, shapes = list(dict.fromkeys(video.region for video in videos)), set()
        if None in regions:
            return cls()
        users = defaultdict(set)
        for video in videos:
            users[video.region].add(video.path)
            shapes.add(video.index.info.shape)
        files, own = {video.path for video in videos}, tuple(filter(None, regions))
        is_fixed = len({each.name for each in own}) == len(own) and all(2 * len(x) > len(files) for x in users.values())
        return cls(own, shapes.pop()) if is_fixed and len(shapes) == 1 else cls()

    def regions_in(self, shape: tuple[int, int] | None, given: Regions | None) -> Sequence[Region | None]:
        """Those that are `given`, which may be named as in training, or else its own. None is the whole frame."""
        if given is None:
            return self.regions if self.regions and shape == self.shape else [None]
        is_whole = isinstance(given, str | list | tuple) and list([given] if isinstance(given, str) else given) == [
            WHOLE
        ]
        return [None] if is_whole else regions_of(given, self.regions) or [None]

    def files(self, file: VideoFile, given: Regions | None) -> list[VideoFile]:
        """One for each region. A file that has one already stays as it is."""
        shape = None
        with suppress(VideoError):
            shape = file.index.info.shape if self.regions else None
        return [file] if file.region else [replace(file, region=each) for each in self.regions_in(shape, given)]

    @staticmethod
    def name(file: VideoFile) -> str:
        return file.region.name if file.region else WHOLE

    @staticmethod
    def only(files: Sequence[VideoFile], method: str) -> VideoFile:
        if len(files) > 1:
            names = ", ".join(map(Places.name, files))
            raise ActrecError(f"The model learnt in the regions {names}. Give one, or {WHOLE!r}, or use {method}.")
        return files[0]
