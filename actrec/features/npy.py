"""Features that were made elsewhere: a .npy file in place of each video."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

import numpy as np
from pydantic import PositiveInt
from pydantic.dataclasses import dataclass

from actrec.core.descriptors import Channel, Descriptors
from actrec.core.errors import VideoError
from actrec.core.settings import STRICT
from actrec.features.base import Extractor
from actrec.video.file import VideoFile
from actrec.video.info import VideoInfo

BLOCK_ROWS = 2048


def _rows(path: Path) -> np.ndarray:
    try:
        array = np.load(path, mmap_mode="r", allow_pickle=False)
    except (OSError, ValueError, EOFError) as error:
        raise VideoError(f"not a .npy file of numbers ({error})") from error
    if (
        not isinstance(array, np.ndarray)
        or array.ndim not in {1, 2}
        or array.dtype.kind not in "biuf"
        or not array.shape[-1]
    ):
        raise VideoError("expected numbers as (rows, features) or (features,)")
    return np.atleast_2d(array)


@dataclass(frozen=True, kw_only=True, config=STRICT)
class NpyFeatures(Extractor):
    """A file holds (rows, `size`) numbers in the order of time, or one row. By default `size` is the first file's."""

    size: PositiveInt | None = None

    version: ClassVar[int] = 1
    suffixes: ClassVar[tuple[str, ...]] = (".npy",)
    from_network: ClassVar[bool] = True

    @property
    def channels(self) -> tuple[Channel, ...]:
        return (Channel("values", self.size or 1, signed=True),)

    @property
    def is_bounded(self) -> bool:
        return False

    def suited_to(self, files: Iterable[Path]) -> NpyFeatures:
        for path in () if self.size else files:
            with suppress(VideoError):
                return replace(self, size=_rows(path).shape[1])
        return self

    def inspect(self, file: VideoFile) -> VideoInfo:
        """There are no frames, so for planning each row counts as one."""
        if (shape := _rows(file.path).shape)[1] != self.size:
            raise VideoError(f"it has {shape[1]} features a row, and {self.size} are expected")
        return VideoInfo((1, 1), 1, 1, shape[0])

    def typical_rows(self, frames: int, shape: tuple[int, int]) -> int:
        return frames

    def describe(self, file: VideoFile, frames: Iterable[np.ndarray]) -> Iterator[Descriptors]:
        """Here t is already a fraction of the video."""
        rows = _rows(file.path)[slice(file.span.start, file.span.stop) if file.span else slice(None)]
        for start in range(0, len(rows), BLOCK_ROWS):
            if not np.isfinite(values := np.array(rows[start : start + BLOCK_ROWS], np.float32)).all():
                raise VideoError("it holds NaN or infinity")
            positions = np.full((len(values), 3), 0.5, np.float32)
            positions[:, 2] = (start + np.arange(len(values)) + 0.5) / len(rows)
            yield Descriptors(values, positions)
