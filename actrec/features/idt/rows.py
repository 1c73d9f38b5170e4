"""Descriptors read from the 2013 C++ tool's output, in place of videos. docs/cpp_tool.md gives the columns."""

import gzip
import zlib
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated, ClassVar

import numpy as np
from pydantic import PositiveInt
from pydantic.dataclasses import dataclass

from actrec.core.descriptors import Channel, Descriptors
from actrec.core.errors import VideoError
from actrec.core.settings import NOT_A_FLAG, STRICT
from actrec.features.base import Extractor
from actrec.features.idt.layout import Layout
from actrec.features.idt.tracks import END_FRAME, HEADER_SIZE
from actrec.video.file import VideoFile
from actrec.video.info import VideoInfo

FIRST_VALUE = HEADER_SIZE + 3
BLOCK_LINES = 2048
CHARACTERS_PER_VALUE = 10
GZIP_RATIO = 2.5


def _is_gzip(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


@dataclass(frozen=True, kw_only=True, config=STRICT)
class IDTRows(Extractor):
    """The settings are the tool's -L, -s and -t, which decide the columns."""

    length: PositiveInt = 15
    cells: Annotated[PositiveInt, NOT_A_FLAG] = 2
    time_cells: PositiveInt = 3

    version: ClassVar[int] = 1
    suffixes: ClassVar[tuple[str, ...]] = (".features", ".gz", ".txt")

    @property
    def layout(self) -> Layout:
        return Layout(self.length, self.cells, self.cells, self.time_cells)  # the window does not affect the columns

    @property
    def channels(self) -> tuple[Channel, ...]:
        return self.layout.channels

    @property
    def _n_columns(self) -> int:
        return FIRST_VALUE + sum(channel.size for channel in self.channels)

    def _parse(self, lines: list[tuple[int, str]]) -> np.ndarray:
        try:
            rows = np.loadtxt([line for _, line in lines], np.float32, comments=None, ndmin=2)
        except ValueError:
            rows = np.empty((0, 0), np.float32)
        bounded, histograms = rows[:, HEADER_SIZE:], rows[:, FIRST_VALUE + 2 * self.length :]
        if rows.shape[1] == self._n_columns and (np.abs(bounded) <= 1).all() and (histograms >= 0).all():
            return rows
        if len(lines) > 1:  # find the line at fault
            return np.concatenate([self._parse([line]) for line in lines])
        [(number, line)] = lines
        raise VideoError(
            f"line {number} is not a row of the iDT tool. Expected {self._n_columns} numbers, the descriptors "
            f"normalised, and got {len(line.split())} fields. If the tool had -L, -s or -t, set length, cells or "
            "time_cells to match"
        )

    def _blocks(self, path: Path, size: int) -> Iterator[np.ndarray]:
        if path.suffix.lower() not in self.suffixes:
            raise VideoError(f"expected the iDT tool's rows ({', '.join(self.suffixes)}); `actrec export` makes them")
        try:
            with (gzip.open if _is_gzip(path) else open)(path, "rt", encoding="utf-8-sig") as file:
                lines = ((number, line) for number, line in enumerate(file, start=1) if not line.isspace())
                while block := list(islice(lines, size)):
                    yield self._parse(block)
        except (OSError, EOFError, UnicodeDecodeError, zlib.error) as error:
            raise VideoError(f"cannot be read as UTF-8 text ({error})") from error

    def inspect(self, file: VideoFile) -> VideoInfo:
        """There are no frames, so for planning each row counts as one."""
        next(self._blocks(file.path, 1), None)
        size = file.path.stat().st_size * (GZIP_RATIO if _is_gzip(file.path) else 1)
        return VideoInfo((1, 1), 1, 1, round(size / (CHARACTERS_PER_VALUE * self._n_columns)))

    def typical_rows(self, frames: int, shape: tuple[int, int]) -> int:
        return frames

    def describe(self, file: VideoFile, frames: Iterable[np.ndarray]) -> Iterator[Descriptors]:
        """Here t is already a fraction of the video. A span keeps the tracks that lie wholly inside it."""
        for rows in self._blocks(file.path, BLOCK_LINES):
            if file.span:
                ends = rows[:, END_FRAME] - file.span.start
                rows[:, FIRST_VALUE - 1] = (ends - self.length / 2) / len(file.span)
                rows = rows[(self.length <= ends) & (ends < len(file.span))]
            self.layout.root_shape(values := rows[:, FIRST_VALUE:])
            yield Descriptors(values, rows[:, HEADER_SIZE:FIRST_VALUE])

    def mirror(self, descriptors: Descriptors) -> Descriptors:
        return self.layout.mirror(descriptors)
