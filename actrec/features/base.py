"""What the rest of the pipeline asks of features."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import count, islice
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from actrec.core.descriptors import Channel, Descriptors
from actrec.core.errors import VideoError
from actrec.core.user_code import is_users
from actrec.features.transforms import Transform
from actrec.video.arrays import Video, checked_frames
from actrec.video.file import VideoFile
from actrec.video.info import VideoInfo
from actrec.video.paths import VIDEO_SUFFIXES
from actrec.video.reader import VideoReader, inspect


class Version(NamedTuple):
    """A video as it is extracted: every `stride`-th frame, and perhaps transformed."""

    stride: int = 1
    transform: Transform | None = None

    @property
    def key(self) -> tuple[object, ...]:
        return (self.stride, self.transform, self.transform.version) if self.transform else (self.stride,)


class View(NamedTuple):
    """A version's descriptors as they are read. Mirrored ones are derived."""

    version: Version = Version()
    mirrored: bool = False


class Features(ABC):
    """An extractor and the views of a video whose descriptors are stacked."""

    @property
    @abstractmethod
    def base(self) -> Extractor: ...

    @property
    def views(self) -> tuple[View, ...]:
        return (View(),)

    @property
    def usual_precision(self) -> Literal["uint4", "uint8"]:
        """What `cache_precision=auto` stands for."""
        return "uint8"

    def suited_to(self, files: Iterable[Path]) -> Features:
        """With any setting that these training files decide."""
        return self

    @property
    def versions(self) -> list[Version]:
        every = [view.version for view in self.views]
        return [version for index, version in enumerate(every) if version not in every[:index]]


class Extractor(Features):
    """Turns files into descriptors. Raise `version` when the same settings start to give other values."""

    version: ClassVar[int]
    suffixes: ClassVar[tuple[str, ...]] = VIDEO_SUFFIXES
    from_network: ClassVar[bool] = False  # then a video has few rows: they are always kept, and encoders shrink to them

    @property
    def base(self) -> Extractor:
        return self

    @property
    def key(self) -> tuple[object, ...]:
        """Stands for all here that decides the descriptors."""
        return self, self.version

    @property
    def reads_video(self) -> bool:
        return self.suffixes == VIDEO_SUFFIXES

    @property
    @abstractmethod
    def channels(self) -> tuple[Channel, ...]: ...

    @property
    def is_bounded(self) -> bool:
        """Whether its values are sure to lie in its channels' ranges, and so may be stored compactly."""
        return not is_users(type(self))

    @property
    def least_frames(self) -> int:
        """The fewest that can give a descriptor."""
        return 1

    def at_side(self, side: int) -> Extractor:
        """For frames of this short side. Extractors that would act alike there become equal, and so share the cache."""
        return self

    def paced(self, n_frames: int) -> Extractor:
        """For a video of so many frames, before any stride. One that has a budget of descriptors spreads it."""
        return self

    def inspect(self, file: VideoFile) -> VideoInfo:
        """Check a file before any work."""
        return inspect(file)

    @abstractmethod
    def describe(self, file: VideoFile, frames: Iterable[np.ndarray]) -> Iterator[Descriptors]:
        """Stream the descriptors of a `file`, in the order of t. Its `frames` are decoded only as they are taken.

        A chunk must follow every few frames, even if it is empty: a video's other versions wait meanwhile.
        """

    def live(self, frames: Iterable[np.ndarray]) -> tuple[Iterator[Descriptors], Callable[[], Descriptors]]:
        """The descriptors of a stream, and a function that gives any which are still held back, as if it ended now."""
        return self.describe(VideoFile(Path()), frames), partial(Descriptors.none, self.channels)

    def descriptors(self, frames: Video) -> Descriptors:
        """All those of a file, or of (height, width, 3) uint8 RGB frames, with t as a fraction: an encoder's input."""
        if isinstance(frames, str | PathLike):
            try:
                return self.descriptors(VideoReader().frames(frames))
            except VideoError as error:
                raise VideoError(f"{frames}: {error}") from error
        counter = count()
        counted = (frame for frame, _ in zip(checked_frames(frames), counter, strict=False))
        values, positions = Descriptors.joined(
            [Descriptors.none(self.channels), *self.describe(VideoFile(Path()), counted)]
        )
        return Descriptors(values, positions / np.array([1, 1, next(counter)], np.float32))

    def times_within(self, start: float, stop: float) -> tuple[float, float]:
        """The range of t, in frames, of the descriptors that stand for these frames."""
        raise NotImplementedError

    def mirror(self, descriptors: Descriptors) -> Descriptors:
        """The descriptors that the horizontally flipped video would give, if they can be derived."""
        raise NotImplementedError

    @abstractmethod
    def typical_rows(self, frames: int, shape: tuple[int, int]) -> int:
        """How many descriptors to expect of a video with frames of this (height, width), for disk estimates."""


class Window(NamedTuple):
    """Frames that a backbone reads together.

    `pixels` is (frames, height, width, channels) uint8. `time` is its middle and `times` are its frames', in frames of
    the video. Earlier windows reached up to `covered`. It shows the middle `share` of the video's width and height.
    """

    pixels: np.ndarray
    time: float
    times: np.ndarray
    covered: float = -1
    share: tuple[float, float] = (1, 1)


class BatchExtractor(Extractor):
    """Describes a video a window at a time. A batch may hold the windows of several videos."""

    from_network: ClassVar[bool] = True

    @property
    @abstractmethod
    def batch_size(self) -> int: ...

    @property
    @abstractmethod
    def reach(self) -> int:
        """The most frames between any frame and the middle of a window."""

    @abstractmethod
    def loaded(self, *, device: Any) -> Self:
        """A copy for a torch device, whose weights have been read and checked."""

    @abstractmethod
    def batches_at_once(self, workers: int) -> int:
        """How many threads should call `describe_batch`."""

    @abstractmethod
    def windows(self, frames: Iterable[np.ndarray]) -> Iterator[Window]: ...

    @abstractmethod
    def describe_batch(self, windows: Sequence[Window]) -> list[Descriptors]:
        """Each window's."""

    def describe(self, file: VideoFile, frames: Iterable[np.ndarray]) -> Iterator[Descriptors]:
        windows = self.windows(frames)
        while batch := list(islice(windows, self.batch_size)):
            yield Descriptors.joined(self.describe_batch(batch))

    def live(self, frames: Iterable[np.ndarray]) -> tuple[Iterator[Descriptors], Callable[[], Descriptors]]:
        """No window waits for a batch to fill."""
        chunks = (self.describe_batch([window])[0] for window in self.windows(frames))
        return chunks, partial(Descriptors.none, self.channels)
