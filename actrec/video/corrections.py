"""What is measured on a few of a video's frames, and then put right in all: its levels, and black bars around it."""

import math
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from actrec.video.info import Box

BLACK = 24
MAX_PICTURE_SHARE = 0.9
WHITE_NITS = (100, 400)

_BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)


@lru_cache(1)
def _nits() -> np.ndarray:
    """The light that each 16-bit level of SMPTE ST 2084 stands for."""
    root = np.linspace(0, 1, 2**16) ** (32 / 2523)
    return (10_000 * ((root - 107 / 128).clip(0) / (2413 / 128 - 2392 / 128 * root)) ** (8192 / 1305)).astype("f4")


class Levels(NamedTuple):
    """From deep frames to uint8. `white` is a value of theirs or, if they are `pq` HDR, in nits."""

    white: float
    pq: bool = False

    @classmethod
    def measured(cls, samples: Iterable[np.ndarray], *, pq: bool) -> Levels:
        """Cameras store 10, 12 or 14 bits in 16 without saying so, and HDR leaves the brightness of white open."""
        if pq:
            brightest = max(np.percentile(_nits()[sample.max(2)], 99.5) for sample in samples)
            return cls(float(np.clip(brightest, *WHITE_NITS)), pq=True)
        brightest = max(float(sample.max()) for sample in samples)
        return cls(1 if brightest <= 1 else 2 ** max(2 * math.ceil(math.log2(brightest + 1) / 2), 8) - 1)

    def __call__(self, frame: np.ndarray) -> np.ndarray:
        if self.pq:
            light = cv2.transform(_nits()[frame], _BT2020_TO_BT709 / self.white)
            return cv2.convertScaleAbs(cv2.pow(light.clip(0), 1 / 2.4), alpha=255)
        return cv2.convertScaleAbs(frame.clip(0), alpha=255 / self.white)


def has_dark_sides(frame: np.ndarray) -> bool:
    return bool(frame[:, [0, -1]].max() <= BLACK)


def picture_within_bars(samples: Iterable[np.ndarray]) -> Box | None:
    """Where the picture lies, if bars at its sides make it smaller than the frame, as it would be seen without them.

    An actor on a black ground is no picture within bars: a picture is lit along most of each of its edges.
    """
    masks = []
    for sample in samples:
        if not has_dark_sides(sample):
            return None
        if (lit := cv2.cvtColor(sample, cv2.COLOR_RGB2GRAY) > BLACK).any():
            masks.append(lit)
    if not masks:
        return None
    usual, ever = np.mean(masks, axis=0) >= 0.5, np.any(masks, axis=0)
    rows, columns = (np.flatnonzero(ever.mean(axis) > 0.02) for axis in (1, 0))
    if min(len(rows), len(columns)) < 16:
        return None
    box = Box(int(rows[0]), int(columns[0]), int(rows[-1] - rows[0]) + 1, int(columns[-1] - columns[0]) + 1)
    inside = usual[box.top + 2 : box.top + box.height - 2, box.left + 2 : box.left + box.width - 2]
    framed = min(edge.mean() for edge in (inside[0], inside[-1], inside[:, 0], inside[:, -1])) >= 0.5
    return box if framed and min(box.height, box.width) < MAX_PICTURE_SHARE * min(usual.shape) else None
