"""Threads that each run torch on one core. Decoders, OpenCV, our kernels and torch all release the GIL."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from typing import Any

import torch

from actrec.core.hardware import available_cores

Spread = Callable[..., Iterator[Any]]


@contextmanager
def one_torch_thread() -> Iterator[None]:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@contextmanager
def single_threaded_pool(workers: int) -> Iterator[ThreadPoolExecutor]:
    """A job to a thread is faster than torch's threads on each operation, and its sums do not depend on `workers`."""
    threads = torch.get_num_threads()
    pool = ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(1,))
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)


@contextmanager
def spreading(device: torch.device) -> Iterator[Spread]:
    """A `map` that shares a CPU's work among torch's number of threads, and leaves a GPU's in order."""
    with single_threaded_pool(min(torch.get_num_threads(), available_cores())) as pool:
        yield pool.map if device.type == "cpu" else map


def map_ahead[T, R](pool: Executor, function: Callable[[T], R], items: Iterable[T], ahead: int) -> Iterator[R]:
    """`pool.map`, but with only so many items under way beside the one awaited."""
    pending: deque[Future[R]] = deque()
    for item in items:
        pending.append(pool.submit(function, item))
        if len(pending) > ahead:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def interleave[T](pool: Executor, streams: Iterator[Iterator[T]], width: int) -> Iterator[T]:
    """The items of `width` streams at a time, in turn. Each stream works on its next item meanwhile."""
    pending = deque((stream, pool.submit(next, stream, None)) for stream in islice(streams, width))
    while pending:
        stream, future = pending.popleft()
        item = future.result()
        if following := (next(streams, None) if item is None else stream):
            pending.append((following, pool.submit(next, following, None)))
        if item is not None:
            yield item
