"""The descriptors of a part of a video, wherever its rows are kept. Times count frames."""

from collections.abc import Callable, Iterable

import numpy as np

from actrec.core.descriptors import Descriptors
from actrec.features.base import BatchExtractor, Extractor, View

# A view, its number of rows, the first row whose t is not before a time, and a way to read some. t is the view's own.
ViewRows = tuple[View, int, Callable[[float], int], Callable[[slice], Descriptors]]


def rows_between(
    extractor: Extractor, views: Iterable[ViewRows], part: range, start: float, stop: float
) -> Descriptors:
    """Those that the `part` would give if it were cut out, and whose times lie from `start` to `stop`.

    All these, and the t that comes back, count frames at the working rate, whatever a view's stride.
    """
    found = [Descriptors.none(extractor.channels)]
    for view, n_rows, row_at, read in views:
        stride = view.version.stride
        first, last = map(row_at, extractor.times_within(part.start / stride, part.stop / stride))
        if (
            first == last and n_rows and isinstance(extractor, BatchExtractor)
        ):  # no window is centred this near to an end
            first, last = min(first, n_rows - 1), min(first, n_rows - 1) + 1
            middle = part.start + len(part) / 2
            if start <= middle < stop:
                found.append(read(slice(first, last)))
                found[-1].positions[:, 2] = middle
        elif first < last:
            first, last = np.clip([row_at(time / stride) for time in (start, stop)], first, last).tolist()
            if first < last:
                found.append(read(slice(first, last)))
                found[-1].positions[:, 2] *= stride
    return Descriptors.joined(found)


Between = Callable[[range, float, float], Descriptors]  # `rows_between` for one video


def within(between: Between, part: range) -> Descriptors:
    """All those of a `part`, with t as a fraction of it: an encoder's input."""
    found = between(part, -np.inf, np.inf)
    found.positions[:, 2] = (found.positions[:, 2] - part.start) / len(part)
    return found
