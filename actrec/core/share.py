"""The part of the work that falls to one of several jobs."""

from collections.abc import Sequence
from typing import NamedTuple


class JobShare(NamedTuple):
    number: int = 0
    total: int = 1

    def of[T](self, items: Sequence[T]) -> Sequence[T]:
        return items[self.number :: self.total]

    def staggered[T](self, items: Sequence[T]) -> list[T]:
        """All the items, from this job's own first one, so that the jobs do not all wait for the same."""
        start = self.number % len(items)
        return [*items[start:], *items[:start]]


WHOLE = JobShare()
