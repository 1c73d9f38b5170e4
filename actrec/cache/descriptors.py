"""Videos' descriptors in the cache: an entry for each version, with mirrored views derived on reading."""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from actrec.cache.descriptor_file import (
    Extent,
    is_intact,
    read_extent,
    read_into,
    read_rows,
    row_at,
    seal,
    write_rows,
)
from actrec.cache.row_format import Precision, RowFormat
from actrec.cache.store import Cache, make_key
from actrec.cache.windows import rows_between
from actrec.core.descriptors import Descriptors
from actrec.core.errors import ActrecError, VideoError
from actrec.core.streams import shared
from actrec.features.base import Extractor, Features, Version, View
from actrec.video.file import VideoFile, content_of
from actrec.video.info import VideoInfo
from actrec.video.reader import VideoReader

log = logging.getLogger(__name__)

CHUNK_ROWS = 2048
CHUNKS_A_WRITE = 8
SAMPLING_SPAN_ROWS = 2**17

OnFrame = Callable[[], object]


def _thinned(chunks: Iterator[Descriptors], step: int) -> Iterator[Descriptors]:
    seen = 0
    for values, positions in chunks:
        kept = slice(-seen % step, None, step)
        yield Descriptors(values[kept], positions[kept])
        seen += len(values)


class Sample(NamedTuple):
    """Descriptors drawn from many videos. `owners` (n,) holds, for each row, the index of its video."""

    descriptors: Descriptors
    owners: np.ndarray


class Entry:
    """Counts a video's frames as an extractor takes them, and the rows that come back."""

    def __init__(
        self, video: VideoFile, frames: Iterator[np.ndarray], on_frame: OnFrame, path: Path, form: RowFormat
    ) -> None:
        self.video, self._frames, self._on_frame, self._path, self._form = video, frames, on_frame, path, form
        self.n_frames, self._n_rows, self._waiting = 0, 0, list[Descriptors]()

    def frames(self) -> Iterator[np.ndarray]:
        for frame in self._frames:
            self.n_frames += 1
            self._on_frame()
            yield frame

    def write(self, chunk: Descriptors) -> None:
        self._n_rows += len(chunk.values)
        self._waiting += [chunk] * bool(len(chunk.values))
        if len(self._waiting) >= CHUNKS_A_WRITE:
            self._flush()

    def _flush(self) -> None:
        write_rows(self._path, self._form, self._waiting)
        self._waiting.clear()

    def seal(self) -> None:
        self._flush()
        seal(self._path, Extent(self._n_rows, max(self.n_frames, 1)))


@dataclass(frozen=True)
class DescriptorStore:
    """One extractor's descriptors in the cache.

    With `thinning`, it keeps only one row in so many, which is enough to draw a sample from. If videos are to
    be read a `window` of so many frames at a time, each gets as many descriptors as a video of that length would.
    """

    cache: Cache
    features: Features
    reader: VideoReader
    precision: Precision = "auto"
    thinning: int = 1
    window: int | None = None

    @cached_property
    def _extractor(self) -> Extractor:
        """As it acts at the working size, if all videos are brought to one."""
        base, reader = self.features.base, self.reader
        return base.at_side(reader.short_side) if reader.short_side and not reader.least_side else base

    @property
    def _precision(self) -> Precision:
        """Frames that are too small for shortcuts give few rows, which are worth their bytes."""
        usual = self.features.usual_precision if self._extractor is self.features.base else "uint8"
        return usual if self.precision == "auto" else self.precision

    @cached_property
    def form(self) -> RowFormat:
        base = self.features.base
        return RowFormat(base.channels, self._precision if base.is_bounded else "float32")

    @cached_property
    def _extractor_key(self) -> str:
        window = [self.window] if self.window else []
        return make_key(*self._extractor.key, self.reader, self._precision, self.thinning, *window)

    @cached_property
    def key(self) -> str:
        """Stands for all that decides a video's stacked descriptors, apart from the video."""
        return make_key(self._extractor_key, [(view.version.key, view.mirrored) for view in self.features.views])

    @cached_property
    def _n_views(self) -> list[tuple[Version, int]]:
        views = self.features.views
        return [(version, sum(view.version == version for view in views)) for version in self.features.versions]

    @property
    def sample_key(self) -> str:
        """The same for `sample`."""
        return self.key

    def extractor_for(self, video: VideoInfo) -> Extractor:
        return self.features.base.at_side(min(self.reader.shape(video))).paced(self.window or self.reader.length(video))

    def path(self, video: VideoFile, version: Version) -> Path:
        return self.cache.path("descriptors", make_key(self._extractor_key, video.digest, version.key))

    def missing(self, video: VideoFile) -> list[Version]:
        return [each for each in self.features.versions if read_extent(self.path(video, each), self.form) is None]

    @contextmanager
    def writing(
        self, video: VideoFile, version: Version, on_frame: OnFrame, decoded: Iterator[np.ndarray] | None = None
    ) -> Iterator[Entry]:
        """A new entry, which is stored if the block succeeds. `decoded` are the frames at its stride, if at hand."""
        with self.cache.writing(self.path(video, version)) as partial:
            decoded = decoded or self.reader.frames(video, version.stride)
            frames = version.transform.apply(decoded) if version.transform else decoded
            yield (entry := Entry(video, frames, on_frame, partial, self.form))
            if content_of(video.path) != video.content:
                raise VideoError("the file changed during the run")
            entry.seal()

    def extract(self, video: VideoFile, versions: Sequence[Version], on_frame: OnFrame = lambda: None) -> None:
        extract_together([Wanted(self, video, version) for version in versions], on_frame)

    def complete(self, video: VideoFile, on_frame: OnFrame = lambda: None) -> None:
        if versions := self.missing(video):
            self.extract(video, versions, on_frame)

    def _extent(self, video: VideoFile, version: Version) -> Extent:
        if (extent := read_extent(self.path(video, version), self.form)) is None:
            raise ActrecError(f"The descriptors of {video.path} are not in {self.cache.root}. Run the command again.")
        return extent

    def _repair(self, video: VideoFile, version: Version) -> None:
        log.warning("The cached descriptors of %s are damaged, and are made again.", video.name)
        self.extract(video, [version])

    def _entries(self, video: VideoFile) -> Iterator[tuple[View, Path, Extent]]:
        """Checksums are tested only here, as rows are needed, so a run from cached vectors reads no descriptors."""
        for view in self.features.views:
            path, extent = self.path(video, view.version), self._extent(video, view.version)
            if not is_intact(path):
                self._repair(video, view.version)
                extent = self._extent(video, view.version)
            yield view, path, extent

    def _read(self, view: View, path: Path, extent: Extent, rows: slice | np.ndarray) -> Descriptors:
        descriptors = read_rows(path, self.form, extent, rows)
        return self.features.base.mirror(descriptors) if view.mirrored else descriptors

    def count(self, video: VideoFile) -> int:
        return sum(self._extent(video, version).rows * n_views for version, n_views in self._n_views)

    def read_stored(self, videos: Sequence[VideoFile], allocate: Callable[[int], np.ndarray]) -> list[int]:
        """Put the rows of the videos' versions, with t as a fraction but still packed, in an array from `allocate`.

        Return how many each video has.
        """
        versions = [version for version, _ in self._n_views]
        extents = [[self._extent(video, version) for version in versions] for video in videos]
        counts = [sum(extent.rows for extent in own) for own in extents]
        free = allocate(sum(counts))
        for video, own in zip(videos, extents, strict=True):
            for version, extent in zip(versions, own, strict=True):
                rows, free = free[: extent.rows], free[extent.rows :]
                if not read_into(self.path(video, version), rows):
                    self._repair(video, version)
                    return self.read_stored(videos, allocate)
                rows["positions"][:, 2] /= extent.frames
        return counts

    def chunks(self, video: VideoFile) -> Iterator[Descriptors]:
        """The descriptors of all the video's views, a few thousand at a time."""
        for view, path, extent in self._entries(video):
            for start in range(0, extent.rows, CHUNK_ROWS):
                yield self._read(view, path, extent, slice(start, start + CHUNK_ROWS))

    def between(self, video: VideoFile, part: range, start: float, stop: float) -> Descriptors:
        """As `rows_between` gives them."""
        views = [
            (
                view,
                extent.rows,
                partial(row_at, path, self.form, extent),
                partial(self._read, view, path, extent._replace(frames=1)),
            )
            for view, path, extent in self._entries(video)
        ]
        return rows_between(self.features.base, views, part, start, stop)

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


class Wanted(NamedTuple):
    store: DescriptorStore
    video: VideoFile
    version: Version


def extract_together(wanted: Sequence[Wanted], on_frame: OnFrame = lambda: None) -> None:
    """Entries of one file's regions, for stores with one reader, from one decoding.

    The version that is furthest behind goes next, so few frames are held.
    """
    step, videos = (
        math.gcd(*(each.version.stride for each in wanted)),
        list(dict.fromkeys(each.video for each in wanted)),
    )
    reads_video = wanted[0].store.features.base.reads_video
    regions: list = wanted[0].store.reader.frames_of_regions(videos, step) if reads_video else [()] * len(videos)
    copies = {
        video: shared(own, sum(each.video == video for each in wanted))
        for video, own in zip(videos, regions, strict=True)
    }
    with ExitStack() as entries:
        running = []
        for store, video, version in wanted:
            extractor = store.extractor_for(store.features.base.inspect(video)) if reads_video else store.features.base
            own = islice(copies[video].pop(), 0, None, version.stride // step)
            entry = entries.enter_context(store.writing(video, version, on_frame, own))
            running.append((entry, version.stride, _thinned(extractor.describe(video, entry.frames()), store.thinning)))
        while running:
            entry, _, chunks = behind = min(running, key=lambda each: each[0].n_frames * each[1])
            if (chunk := next(chunks, None)) is None:
                running.remove(behind)
            else:
                entry.write(chunk)
