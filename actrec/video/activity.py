"""When a video's picture changes at all. This needs no model, and is exact to a frame or two."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import groupby, pairwise

import cv2
import numpy as np

SHORT_SIDE = 64
FINE_SIDE = 360
GREY_LEVELS = 6
MAX_FLICKER = 0.15
MIN_PIXELS = 2
LAG_SECONDS = 0.2
MIN_SECONDS = 0.3


def _small(frame: np.ndarray, side: int = SHORT_SIDE) -> np.ndarray:
    """Averaged, so that a sensor's and a codec's noise count for little."""
    zoom = min(side / min(frame.shape[:2]), 1)
    grey = cv2.cvtColor(frame[..., :3], cv2.COLOR_RGB2GRAY)
    return cv2.blur(cv2.resize(grey, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA), (3, 3))


def _changed(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The pixels whose change no flicker explains. A lamp brightens each by up to about twice the mean's share."""
    brightening = np.clip((b.mean() + 1) / (a.mean() + 1) - 1, -MAX_FLICKER, MAX_FLICKER)
    relit = cv2.convertScaleAbs(a, alpha=1 + 2 * brightening)
    return cv2.max(cv2.subtract(b, cv2.max(a, relit)), cv2.subtract(cv2.min(a, relit), b)) > GREY_LEVELS


def _differ(a: np.ndarray, b: np.ndarray) -> bool:
    return bool(np.count_nonzero(_changed(a, b)) >= MIN_PIXELS)


def small_actor(frames: Iterable[np.ndarray], limit: float) -> float | None:
    """The most that moves at once, as a share of the short side, if something does and it stays under the `limit`."""
    largest = 0.0
    for before, after in pairwise(_small(frame, FINE_SIDE) for frame in frames):
        changed = cv2.morphologyEx(_changed(before, after).view(np.uint8), cv2.MORPH_OPEN, np.ones((2, 2), np.uint8))
        if (largest := max(largest, max(cv2.boundingRect(changed)[2:]) / min(changed.shape))) >= limit:
            return None
    return largest or None


def is_still(frames: Iterable[np.ndarray]) -> bool:
    """Whether all the frames show one picture. Reading stops at the first change."""
    pictures = map(_small, frames)
    first = next(pictures, None)
    return first is None or not any(_differ(first, picture) for picture in pictures)


def _changes(frames: Iterable[np.ndarray], lag: int) -> Iterator[bool]:
    recent: deque[np.ndarray] = deque(maxlen=lag + 1)
    for picture in map(_small, frames):
        recent.append(picture)
        yield _differ(recent[0], picture)


def _runs(marks: np.ndarray, value: bool) -> Iterator[range]:
    start = 0
    for mark, same in groupby(marks.tolist()):
        run = range(start, start := start + sum(1 for _ in same))
        if mark == value:
            yield run


def moving_stretches(frames: Iterable[np.ndarray], rate: float) -> tuple[list[range], int]:
    """The runs of frames in which something moves, and the number of frames.

    A frame must differ from one shortly before it and from one shortly after it, which a cut alone does not cause.
    """
    lag, least = max(round(LAG_SECONDS * rate), 1), MIN_SECONDS * rate
    from_past = np.fromiter(_changes(frames, lag), bool)
    moving = from_past & np.append(from_past[lag:], from_past[-lag:])
    for value in (False, True):  # brief pauses are bridged, and then brief flickers dropped
        for run in list(_runs(moving, value)):
            if len(run) < least:
                moving[run.start : run.stop] = not value
    return list(_runs(moving, True)), len(moving)
