"""The latest descriptors of a stream, kept in memory just as the cache would keep them."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from actrec.cache.descriptors import DescriptorStore
from actrec.cache.windows import ViewRows, rows_between
from actrec.core.descriptors import Descriptors
from actrec.core.streams import Fed
from actrec.features.base import Extractor, Version, View
from actrec.video.info import VideoInfo


class _VersionRows:
    """One version's packed rows, in the order of t."""

    def __init__(self, store: DescriptorStore, extractor: Extractor, version: Version) -> None:
        self._form, self._chunks = store.form, [np.empty(0, store.form.dtype)]
        self._all: np.ndarray | None = None
        self._pending: Callable[[], Descriptors] | None = None

        def work(frames: Iterator[np.ndarray]) -> Iterator[Descriptors]:
            chunks, self._pending = extractor.live(version.transform.apply(frames) if version.transform else frames)
            return chunks

        self._fed = Fed(work)

    def _keep(self, chunks: list[Descriptors]) -> None:
        self._chunks += [self._form.pack(chunk) for chunk in chunks if len(chunk.values)]
        self._all = None

    def push(self, frame: np.ndarray) -> None:
        self._keep(self._fed.give(frame))

    def close(self) -> None:
        self._keep(self._fed.close())
        self._pending = None

    def forget(self, before: float) -> None:
        """The last chunk stays: it may be a network's nearest window."""
        while len(self._chunks) > 2 and self._chunks[1]["positions"][-1, 2] < before:
            del self._chunks[1]

    @property
    def rows(self) -> np.ndarray:
        """With those that the extractor still holds back."""
        if self._all is None:
            pending = [self._form.pack(self._pending())] if self._pending else []
            self._all = np.concatenate([*self._chunks, *pending])
        return self._all


class LiveRows:
    """Takes a `video`'s working frames one at a time, and gives descriptors as the `store` would for a file."""

    def __init__(self, store: DescriptorStore, video: VideoInfo) -> None:
        self._store, self._n_frames = store, 0
        extractor = store.extractor_for(video)
        self._versions = [(version, _VersionRows(store, extractor, version)) for version in store.features.versions]

    def push(self, frame: np.ndarray) -> None:
        for version, rows in self._versions:
            if self._n_frames % version.stride == 0:
                rows.push(frame)
        self._n_frames += 1

    def close(self) -> None:
        for _, rows in self._versions:
            rows.close()

    def forget(self, before: int) -> None:
        for version, rows in self._versions:
            rows.forget(before / version.stride)

    def _read(self, view: View, packed: np.ndarray, rows: slice) -> Descriptors:
        found = self._store.form.unpack(packed[rows], 1)
        return self._store.features.base.mirror(found) if view.mirrored else found

    def between(self, part: range, start: float, stop: float) -> Descriptors:
        """As `rows_between` gives them."""
        pairs = (
            (view, own.rows) for view in self._store.features.views for x, own in self._versions if x == view.version
        )
        views: list[ViewRows] = [
            (view, len(own), partial(bisect_left, own["positions"][:, 2]), partial(self._read, view, own))
            for view, own in pairs
        ]
        return rows_between(self._store.features.base, views, part, start, stop)
