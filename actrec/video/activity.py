"""When a video's picture changes at all. This needs no model, and is exact to a frame or two."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import groupby, pairwise, starmap

import cv2
import numpy as np

SHORT_SIDE = 64
FINE_SIDE = 360
GREY_LEVELS = 6
MIN_FLICKER_LEVELS, MAX_FLICKER_LEVELS = 1, 40
MIN_PIXELS = 2
LAG_SECONDS = 0.2
MIN_SECONDS = 0.3


def _small(frame: np.ndarray, side: int = SHORT_SIDE) -> np.ndarray:
    """Averaged, so that a sensor's and a codec's noise count for little."""
    zoom = min(side / min(frame.shape[:2]), 1)
    grey = cv2.cvtColor(frame[..., :3], cv2.COLOR_RGB2GRAY)
    return cv2.blur(cv2.resize(grey, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA), (3, 3))


def _changed(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The pixels whose change no flicker explains: a lamp adds to, or multiplies, all around a pixel alike."""
    changed = cv2.absdiff(a, b) > GREY_LEVELS
    if changed.any() and abs(a.mean() - b.mean()) > MIN_FLICKER_LEVELS:
        change = b.astype(np.float32) - a
        for unit in (1, (a + np.float32(1)) / 128):
            steps = cv2.convertScaleAbs((change / unit).clip(-MAX_FLICKER_LEVELS, MAX_FLICKER_LEVELS), beta=128)
            usual = cv2.medianBlur(steps, min(min(a.shape) // 2, 127) | 1) - np.float32(128)
            changed &= np.abs(change - usual * unit) > 2 * GREY_LEVELS  # flicker is hard on a codec
    return changed


def _differ(a: np.ndarray, b: np.ndarray) -> bool:
    return bool(np.count_nonzero(_changed(a, b)) >= MIN_PIXELS)


def what_moved(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """A uint8 mask of two frames' differences, at up to `FINE_SIDE` pixels and without specks."""
    changed = _changed(_small(before, FINE_SIDE), _small(after, FINE_SIDE))
    return cv2.morphologyEx(changed.view(np.uint8), cv2.MORPH_OPEN, np.ones((2, 2), np.uint8))


def small_actor(frames: Iterable[np.ndarray], limit: float) -> float | None:
    """The most that moves at once, as a share of the short side, if something does and it stays under the `limit`."""
    largest = 0.0
    for changed in starmap(what_moved, pairwise(frames)):
        if (largest := max(largest, max(cv2.boundingRect(changed)[2:]) / min(changed.shape))) >= limit:
            return None
    return largest or None


def is_still(frames: Iterable[np.ndarray]) -> bool:
    """Whether all the frames show one picture. Reading stops at the first change."""
    pictures = map(_small, frames)
    first = next(pictures, None)
    return first is None or not any(_differ(first, picture) for picture in pictures)


class ChangeDetector:
    """Called with each frame in turn, it says whether that differs from the one `lag` frames before."""

    def __init__(self, rate: float) -> None:
        self.lag = max(round(LAG_SECONDS * rate), 1)
        self._recent = deque[np.ndarray](maxlen=self.lag + 1)

    def __call__(self, frame: np.ndarray) -> bool:
        self._recent.append(_small(frame))
        return _differ(self._recent[0], self._recent[-1])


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
    detector, least = ChangeDetector(rate), MIN_SECONDS * rate
    from_past, lag = np.fromiter(map(detector, frames), bool), detector.lag
    moving = from_past & np.append(from_past[lag:], from_past[-lag:])
    for value in (False, True):  # brief pauses are bridged, and then brief flickers dropped
        for run in list(_runs(moving, value)):
            if len(run) < least:
                moving[run.start : run.stop] = not value
    return list(_runs(moving, True)), len(moving)
