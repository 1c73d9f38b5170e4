"""Sharing one iterator among several readers, and feeding a generator an item at a time."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from queue import SimpleQueue
from threading import Thread
from typing import Any

_END: Any = sentinel("_END")


def shared[T](items: Iterable[T], number: int) -> list[Iterator[T]]:
    """As `itertools.tee`, which would hold some fifty frames even while its readers keep in step."""
    source, waiting = iter(items), {id(own): own for own in [deque[T]() for _ in range(number)]}

    def read(own: deque[T]) -> Iterator[T]:
        try:
            while own or (item := next(source, _END)) is not _END:
                for each in waiting.values() if not own else ():
                    each.append(item)
                yield own.popleft()
        finally:  # nothing more is kept for a reader that has left
            del waiting[id(own)]

    return list(map(read, waiting.values()))


class Fed[T, R]:
    """Runs `work`, which reads an iterator at its own pace, on items that are given one by one.

    It has a thread, but runs only while its caller waits: until it asks for an item that has not been given yet.
    """

    def __init__(self, work: Callable[[Iterator[T]], Iterable[R] | None]) -> None:
        self._items, self._paused = SimpleQueue[T](), SimpleQueue[BaseException | None]()
        self._results, self._ended = list[R](), False
        Thread(target=self._run, args=(work,), daemon=True).start()
        self._early = self._wait()

    def _take(self) -> T:
        self._paused.put(None)
        return self._items.get()

    def _run(self, work: Callable[[Iterator[T]], Iterable[R] | None]) -> None:
        failure = None
        try:
            for result in work(self._given()) or ():
                self._results.append(result)
        except BaseException as error:  # noqa: BLE001 (it is raised again in the caller)
            failure = error
        self._ended = True
        self._paused.put(failure)

    def _given(self) -> Iterator[T]:
        while (item := self._take()) is not _END:
            yield item

    def _wait(self) -> list[R]:
        if failure := self._paused.get():
            raise failure
        results, self._results = self._results, []
        return results

    def give(self, item: T) -> list[R]:
        """What the work yields before it wants the next."""
        early, self._early = self._early, []
        if self._ended:
            return early
        self._items.put(item)
        return early + self._wait()

    def close(self) -> list[R]:
        """What it yields once there are no more."""
        return self.give(_END)
