"""Videos' descriptors in the cache: an entry for each version, with mirrored views derived on reading."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from actrec.cache.descriptor_file import Extent, Precision, RowFormat, read_extent, read_rows, seal, write_rows
from actrec.cache.store import Cache, make_key
from actrec.descriptors import Descriptors
from actrec.errors import ActrecError, VideoError
from actrec.features.base import Features, Version, View
from actrec.video.file import VideoFile
from actrec.video.reader import VideoReader

CHUNK_ROWS = 2048
SAMPLING_SPAN_ROWS = 2**17


def _thinned(chunks: Iterator[Descriptors], step: int) -> Iterator[Descriptors]:
    seen = 0
    for values, positions in chunks:
        kept = slice(-seen % step, None, step)
        yield Descriptors(values[kept], positions[kept])
        seen += len(values)


class Sample(NamedTuple):
    """`owners` (n,) holds, for each row, the index of its video."""

    descriptors: Descriptors
    owners: np.ndarray


class Entry:
    """Counts a video's frames as an extractor takes them, and the rows that come back."""

    def __init__(
        self,
        video: VideoFile,
        frames: Iterator[np.ndarray],
        on_frame: Callable[[], object],
        path: Path,
        form: RowFormat,
    ) -> None:
        self.video, self._frames, self._on_frame, self._path, self._form = video, frames, on_frame, path, form
        self._n_frames, self._n_rows = 0, write_rows(path, form, [])

    def frames(self) -> Iterator[np.ndarray]:
        for frame in self._frames:
            self._n_frames += 1
            self._on_frame()
            yield frame

    def write(self, chunks: Iterable[Descriptors]) -> None:
        self._n_rows += write_rows(self._path, self._form, chunks)

    def seal(self) -> None:
        seal(self._path, Extent(self._n_rows, max(self._n_frames, 1)))


@dataclass(frozen=True)
class DescriptorStore:
    """With `thinning`, it keeps only one row in so many, which is enough to draw a sample from."""

    cache: Cache
    features: Features
    reader: VideoReader
    precision: Precision = "uint8"
    thinning: int = 1

    @cached_property
    def form(self) -> RowFormat:
        return RowFormat(self.features.base.channels, self.precision)

    @cached_property
    def _extractor_key(self) -> str:
        return make_key(*self.features.base.key, self.reader, self.precision, self.thinning)

    @cached_property
    def key(self) -> str:
        """Stands for all that decides a video's stacked descriptors, apart from the video."""
        return make_key(self._extractor_key, [(view.version.key, view.mirrored) for view in self.features.views])

    @property
    def sample_key(self) -> str:
        """The same for `sample`."""
        return self.key

    def path(self, video: VideoFile, version: Version) -> Path:
        return self.cache.path("descriptors", make_key(self._extractor_key, video.digest, version.key))

    def missing(self, video: VideoFile) -> list[Version]:
        return [each for each in self.features.versions if read_extent(self.path(video, each), self.form) is None]

    @contextmanager
    def writing(self, video: VideoFile, version: Version, on_frame: Callable[[], object]) -> Iterator[Entry]:
        """A new entry, which is stored if the block succeeds."""
        with self.cache.writing(self.path(video, version)) as partial:
            decoded = self.reader.frames(video, version.stride)
            frames = version.transform.apply(decoded) if version.transform else decoded
            yield (entry := Entry(video, frames, on_frame, partial, self.form))
            if replace(video).digest != video.digest:
                raise VideoError("the file changed during the run")
            entry.seal()

    def extract(self, video: VideoFile, version: Version, on_frame: Callable[[], None] = lambda: None) -> None:
        with self.writing(video, version, on_frame) as entry:
            chunks = self.features.base.describe(video, entry.frames())
            entry.write(chunks if self.thinning == 1 else _thinned(chunks, self.thinning))

    def complete(self, video: VideoFile, on_frame: Callable[[], None] = lambda: None) -> None:
        for version in self.missing(video):
            self.extract(video, version, on_frame)

    def _entries(self, video: VideoFile) -> Iterator[tuple[View, Path, Extent]]:
        for view in self.features.views:
            path = self.path(video, view.version)
            if (extent := read_extent(path, self.form)) is None:
                raise ActrecError(
                    f"The descriptors of {video.path} are not in {self.cache.root}. Run the command again."
                )
            yield view, path, extent

    def _read(self, view: View, path: Path, extent: Extent, rows: slice | np.ndarray) -> Descriptors:
        descriptors = read_rows(path, self.form, extent, rows)
        return self.features.base.mirror(descriptors) if view.mirrored else descriptors

    def count(self, video: VideoFile) -> int:
        return sum(extent.rows for *_, extent in self._entries(video))

    def chunks(self, video: VideoFile) -> Iterator[Descriptors]:
        """The descriptors of all the video's views, a few thousand at a time."""
        for view, path, extent in self._entries(video):
            for start in range(0, extent.rows, CHUNK_ROWS):
                yield self._read(view, path, extent, slice(start, start + CHUNK_ROWS))

    def sample(self, videos: Sequence[VideoFile], size: int, *, seed: int) -> Sample:
        """Up to `size` rows, drawn evenly and without replacement from all the videos' views."""
        entries = [entry for video in videos for entry in self._entries(video)]
        ends = np.cumsum([extent.rows for *_, extent in entries], dtype=int)
        total = int(ends[-1]) if entries else 0
        picks = np.sort(np.random.default_rng(seed).choice(total, min(size, total), replace=False))
        width = sum(channel.size for channel in self.features.base.channels)
        sample = Descriptors(np.empty((len(picks), width), np.float32), np.empty((len(picks), 3), np.float32))
        offset = 0
        for view, path, extent in entries:
            for start in range(0, extent.rows, SAMPLING_SPAN_ROWS):
                span = slice(
                    *np.searchsorted(picks, offset + np.minimum([start, start + SAMPLING_SPAN_ROWS], extent.rows))
                )
                sample.values[span], sample.positions[span] = self._read(view, path, extent, picks[span] - offset)
            offset += extent.rows
        return Sample(sample, np.searchsorted(ends, picks, side="right") // len(self.features.views))
