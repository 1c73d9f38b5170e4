"""Progress on the standard error: a bar on a terminal, and in a log a line now and then."""

import sys
import time
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm

FIRST_LINE_SECONDS = 10
LINE_SECONDS = 30


class _Lines(tqdm):
    """A process's stages share one clock, so that many short ones write no more than a long one."""

    due = time.monotonic() + FIRST_LINE_SECONDS

    def display(self, msg: str | None = None, pos: int | None = None) -> bool:
        if msg is None and self.n > self.initial and time.monotonic() >= _Lines.due:
            _Lines.due = time.monotonic() + LINE_SECONDS
            print(self, file=sys.stderr, flush=True)
        return False


def progress_bar(items: Iterable[Any] | None = None, *, title: str, **options: Any) -> tqdm[Any]:
    """The `options` are tqdm's."""
    if sys.stderr.isatty():
        return tqdm(items, desc=title, **options)
    known = options.get("total") or hasattr(items, "__len__")
    line = "{desc}: {percentage:.0f} % after {elapsed}, {remaining} left" if known else "{desc}: {n} after {elapsed}"
    options.update(bar_format=line, leave=False, position=0)
    return _Lines(items, desc=title, **options)


def readable_time(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
