"""Filling the descriptor cache from a network, whose batches mix the windows of several videos.

Some threads decode, others run batches, and the calling one writes the rows. Each step holds only a few items, so
memory does not grow with a video's length.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import NamedTuple

from actrec.cache.descriptors import DescriptorStore, Entry
from actrec.core.descriptors import Descriptors
from actrec.core.errors import VideoError
from actrec.core.threads import interleave, map_ahead, single_threaded_pool
from actrec.features.base import BatchExtractor, Version, Window
from actrec.video.file import VideoFile
from actrec.video.source import keeping_places


class _End(NamedTuple):
    """Follows a video's last window. Leaving `closing` stores the entry or, on an error, drops it."""

    closing: ExitStack
    error: VideoError | None = None


_Item = tuple[Entry, Window | _End]


def _items(extractor: BatchExtractor, entry: Entry, closing: ExitStack) -> Iterator[_Item]:
    try:
        yield from ((entry, window) for window in extractor.windows(entry.frames()))
        yield entry, _End(closing)
    except VideoError as error:
        yield entry, _End(closing, error)


def _batches(items: Iterable[_Item], size: int) -> Iterator[list[_Item]]:
    """Runs of items that hold `size` windows."""
    batch: list[_Item] = []
    for item in items:
        batch.append(item)
        if sum(isinstance(content, Window) for _, content in batch) == size:
            yield batch
            batch = []
    yield batch


@keeping_places()
def extract_batched(
    store: DescriptorStore, videos: Iterable[VideoFile], *, workers: int, on_frame: Callable[[], object] = lambda: None
) -> dict[str, str]:
    """Return the cause for each video that could not be read, by its digest."""
    extractor, causes = store.features.base, {}
    assert isinstance(extractor, BatchExtractor)

    def start(video: VideoFile) -> Iterator[_Item]:
        closing = unfinished.enter_context(ExitStack())
        return _items(extractor, closing.enter_context(store.writing(video, Version(), on_frame)), closing)

    def describe(batch: list[_Item]) -> list[tuple[Entry, Descriptors | _End]]:
        windows = [content for _, content in batch if isinstance(content, Window)]
        rows = iter(extractor.describe_batch(windows) if windows else ())
        return [(entry, next(rows) if isinstance(content, Window) else content) for entry, content in batch]

    n_runners = extractor.batches_at_once(workers)
    with ExitStack() as unfinished, ThreadPoolExecutor(workers) as decoders, single_threaded_pool(n_runners) as runners:
        batches = _batches(interleave(decoders, map(start, videos), workers), extractor.batch_size)
        for batch in map_ahead(runners, describe, batches, ahead=n_runners + 1):
            for entry, content in batch:
                if isinstance(content, Descriptors):
                    entry.write(content)
                    continue
                try:
                    with content.closing:
                        if content.error:
                            raise content.error
                except VideoError as error:
                    causes[entry.video.digest] = str(error)
    return causes
