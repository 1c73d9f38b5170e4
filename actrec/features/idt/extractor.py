"""The iDT extractor: its settings, and the loop over frames."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Annotated, Any, ClassVar

import cv2
import numpy as np
from pydantic import NonNegativeInt, PositiveInt
from pydantic.dataclasses import dataclass

from actrec.core.descriptors import Channel, Descriptors
from actrec.core.settings import NOT_A_FLAG, STRICT
from actrec.core.simd import planes
from actrec.features.base import Extractor
from actrec.features.idt.backlog import Backlog, Trajectories
from actrec.features.idt.corners import corner_strength
from actrec.features.idt.layout import Layout
from actrec.features.idt.motion import Compensation, Homography, Motion
from actrec.features.idt.tracks import END_FRAME, MEAN_X, MEAN_Y, Tracks
from actrec.video.file import VideoFile
from actrec.video.flow import Level, pyramid

TYPICAL_ROWS_PER_CELL = 0.05  # a frame, on UCF-101
LEAST_PER_FRAME = 16
SMALL_SIDE, LARGE_SIDE = 100, 200
WITHOUT_SHORTCUTS: dict[str, Any] = {
    "homography": "reference",
    "compensation": "warp",
    "rough_levels": 0,
    "skip_finest_from": None,
    "octaves": False,
    "budget": None,
}


@dataclass(frozen=True, kw_only=True, config=STRICT)
class IDT(Extractor):
    """Dense trajectories with shape, HOG, HOF, MBHx and MBHy descriptors, less the camera's motion.

    A track makes `length` steps from a grid of `spacing`, whose gaps are filled every `seed_every` frames. Its
    histograms cover a square of side `window`, in `cells` x `cells` x `time_cells` cells. The settings from
    `homography` on are shortcuts, which docs/methods.md explains. `WITHOUT_SHORTCUTS` gives the authors' method, less
    SURF. The `budget` acts through `paced`, so only where a video's length is known: in training and prediction.
    """

    length: PositiveInt = 15
    spacing: PositiveInt = 5
    window: PositiveInt = 32
    cells: Annotated[PositiveInt, NOT_A_FLAG] = 2
    time_cells: PositiveInt = 3
    max_levels: PositiveInt = 8
    seed_every: PositiveInt = 1
    homography: Homography = "quick"
    compensation: Compensation = "subtract"
    rough_levels: NonNegativeInt = 2
    skip_finest_from: PositiveInt | None = None
    octaves: bool = True
    per_frame: PositiveInt | None = None
    budget: PositiveInt | None = 12000

    version: ClassVar[int] = 2
    added_settings: ClassVar[dict[str, Any]] = {"octaves": False, "per_frame": None, "budget": None}

    def __post_init__(self) -> None:
        if self.time_cells > self.length or self.cells > self.window:
            raise ValueError("time_cells must be at most length, and cells at most window")

    @property
    def layout(self) -> Layout:
        return Layout(self.length, self.window, self.cells, self.time_cells)

    @property
    def channels(self) -> tuple[Channel, ...]:
        return self.layout.channels

    @property
    def least_frames(self) -> int:
        return self.length + 1

    def at_side(self, side: int) -> IDT:
        """Small frames have no levels or tracks to spare.

        They do not reach `LARGE_SIDE`, so that stands for no limit. It is the one that released cache keys hold.
        """
        if side >= SMALL_SIDE or not self.octaves:
            return self
        return replace(self, octaves=False, budget=None, skip_finest_from=self.skip_finest_from or LARGE_SIDE)

    def paced(self, n_frames: int) -> IDT:
        if not self.budget:
            return self
        share = max(self.budget // max(n_frames - self.length, 1), LEAST_PER_FRAME)
        return replace(self, per_frame=min(share, self.per_frame or share), budget=None)

    def levels(self, shape: tuple[int, int]) -> list[Level]:
        """With `octaves`, the coarsest stays too: it decides how fast a motion the flow can follow."""
        levels = pyramid(shape, min_side=self.window, max_levels=self.max_levels)
        skips = self.skip_finest_from is not None and min(shape) >= self.skip_finest_from and len(levels) > 1
        return [*levels[skips : -1 : 1 + self.octaves], levels[-1]]

    def describe(self, file: VideoFile, frames: Iterable[np.ndarray]) -> Iterator[Descriptors]:
        return self.extract(frames)

    def extract(self, frames: Iterable[np.ndarray]) -> Iterator[Descriptors]:
        """Stream the RootSIFT descriptors of (height, width, 3) uint8 RGB frames."""
        return self.live(frames)[0]

    def live(self, frames: Iterable[np.ndarray]) -> tuple[Iterator[Descriptors], Callable[[], Descriptors]]:
        trackers: list[_Tracker] = []

        def described(found: Trajectories) -> Descriptors:
            (headers, values, _), (height, width) = found, trackers[0].shape
            self.layout.root_shape(values)
            positions = (headers[:, [MEAN_X, MEAN_Y, END_FRAME]] - (0, 0, self.length / 2)) / (width, height, 1)
            return Descriptors(values, positions.astype(np.float32))

        def pending() -> Descriptors:
            return described(trackers[0].waiting()) if trackers else Descriptors.none(self.channels)

        return map(described, self._tracked(frames, trackers)), pending

    def mirror(self, descriptors: Descriptors) -> Descriptors:
        return self.layout.mirror(descriptors)

    def times_within(self, start: float, stop: float) -> tuple[float, float]:
        return start + self.length / 2 - 0.5, stop - self.length / 2 - 0.5

    def typical_rows(self, frames: int, shape: tuple[int, int]) -> int:
        cells = math.prod(self.levels(shape)[0].shape) / self.spacing**2
        return round(max(frames - self.length, 0) * min(cells * TYPICAL_ROWS_PER_CELL, self.per_frame or math.inf))

    def trajectories(self, frames: Iterable[np.ndarray]) -> Iterator[Trajectories]:
        """Stream the tracks of a `VideoReader`'s frames, by end frame, then level, then seeding order.

        A batch follows each frame, and holds the tracks that ended `length` - 1 frames before. A last one has the rest.
        """
        return self._tracked(frames, [])

    def _tracked(self, frames: Iterable[np.ndarray], trackers: list[_Tracker]) -> Iterator[Trajectories]:
        """The tracker is made at the first frame, and put in the list."""
        for frame in frames:
            if min(frame.shape[:2]) < self.window:
                return
            if not trackers:
                trackers.append(_Tracker(self.at_side(min(frame.shape[:2])), frame.shape[:2]))
            yield trackers[0].push(frame)
        if trackers:
            yield trackers[0].waiting()


def _mask(frame: np.ndarray, shape: tuple[int, ...]) -> np.ndarray | None:
    if frame.shape[2] < 4:
        return None
    return cv2.resize(frame[..., 3], shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)


class _Tracker:
    """The state of one video. Rings hold the images and compensated flows that have not been described yet."""

    def __init__(self, settings: IDT, shape: tuple[int, int]) -> None:
        self._length, self._seed_every, self._per_frame = settings.length, settings.seed_every, settings.per_frame
        self.shape, self._levels = shape, settings.levels(shape)
        self._motion = Motion(
            [level._replace(scale=level.scale / self._levels[0].scale) for level in self._levels],
            homography=settings.homography,
            compensation=settings.compensation,
            rough_levels=math.ceil(settings.rough_levels / (1 + settings.octaves)),
        )
        self._tracks = [
            Tracks(level.shape, scale=level.scale, length=settings.length, spacing=settings.spacing)
            for level in self._levels
        ]
        self._backlog = Backlog(settings.layout)
        self._images = [
            [planes(*level.shape, dtype=np.uint8) for level in self._levels] for _ in range(settings.length + 1)
        ]
        self._flows = list(zip(*(planes(settings.length + 1, 2, *level.shape) for level in self._levels), strict=True))
        self._strengths = [planes(*level.shape) for level in self._levels]
        self._thresholds = [0.0] * len(self._levels)
        self._scratch = planes(3, 3, shape[1])
        self._frame = -1

    def _slot(self, frame: int) -> int:
        return frame % (self._length + 1)

    def push(self, rgb: np.ndarray) -> Trajectories:
        self._frame += 1
        images = self._images[self._slot(self._frame)]
        for finer, coarser in pairwise([cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), *images]):
            cv2.resize(finer, coarser.shape[::-1], dst=coarser)
        if self._frame == 0:
            self._motion.start(images[0])
        else:
            self._advance(images[0], _mask(rgb, images[0].shape))
        for level, (image, strength) in enumerate(zip(images, self._strengths, strict=True)):
            self._thresholds[level] = corner_strength(image, self._scratch[..., : image.shape[1]], strength)
            bar = np.inf if self._frame % self._seed_every else self._thresholds[level]
            self._tracks[level].seed(self._frame, strength, bar)
        self._describe(self._frame - self._length, self._backlog)
        return self._backlog.release(self._frame - self._length + 1)

    def waiting(self) -> Trajectories:
        """The tracks that have ended but are not released yet, as if the video ended here. Nothing is changed."""
        backlog = self._backlog.copy()
        for frame in range(self._frame - self._length + 1, self._frame):
            self._describe(frame, backlog)
        return backlog.release(self._frame)

    def _advance(self, current: np.ndarray, mask: np.ndarray | None) -> None:
        slot = self._slot(self._frame - 1)
        previous = self._images[slot][0]
        self._motion.step(previous, current, self._strengths[0], self._thresholds[0], mask, self._flows[slot])
        levels = zip(self._tracks, self._motion.raw, self._flows[slot], strict=True)
        ended = [tracks.advance(self._frame, raw, compensated) for tracks, raw, compensated in levels]
        headers, paths = map(np.concatenate, zip(*ended, strict=True))
        if (most := self._per_frame) and len(headers) > most:  # evenly, over the levels and over each one's grid
            kept = np.arange(1, 2 * most, 2) * len(headers) // (2 * most)
            headers, paths = headers[kept], paths[kept]
        self._backlog.add(headers, paths)

    def _describe(self, frame: int, backlog: Backlog) -> None:
        slot = self._slot(frame)
        for level, image, flow in zip(self._levels, self._images[slot], self._flows[slot], strict=True):
            backlog.describe(frame, level.scale, image, flow)
