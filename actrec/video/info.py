"""What a video holds, and when each of its frames is shown."""

from typing import NamedTuple

import numpy as np

from actrec.errors import VideoError

ASSUMED_RATE = 25
MIN_TIMED_FRAMES = 8
MAX_DRIFT_FRAMES = 2
MAX_PAUSE_SECONDS = 60
MAX_PIXELS = 64 * 10**6
MAX_ASPECT = 20


class VideoInfo(NamedTuple):
    """`shape` is the upright (height, width) in stored pixels, each `pixel_aspect` times as wide as it is high.

    `times` holds each frame's second, if they do not come evenly at the `rate`.
    """

    shape: tuple[int, int]
    pixel_aspect: float
    rate: float
    frames: int
    times: np.ndarray | None = None

    def second_of(self, frame: float) -> float:
        if self.times is None:
            return frame / self.rate
        whole = min(int(frame), self.frames - 1)
        gap = self.times[whole + 1] - self.times[whole] if whole + 1 < self.frames else 1 / self.rate
        return float(self.times[whole] + (frame - whole) * gap)

    def frame_at(self, second: float) -> int:
        if self.times is None:
            return round(second * self.rate)
        return int(np.searchsorted(self.times, second - 0.5 / self.rate))

    @property
    def seconds(self) -> float:
        return self.second_of(self.frames)

    def part(self, span: range) -> "VideoInfo":
        if span.start >= self.frames:
            raise VideoError(f"it ends before frame {span.start}")
        times = None if self.times is None else self.times[span.start : span.stop] - self.times[span.start]
        return self._replace(frames=min(span.stop, self.frames) - span.start, times=times)


def check_size(height: float, width: float) -> None:
    if height * width > MAX_PIXELS or max(height, width) > MAX_ASPECT * min(height, width):
        raise VideoError(
            f"its frames are {width:.0f}x{height:.0f}, and the limits are {MAX_PIXELS // 10**6} megapixels and "
            f"sides of {MAX_ASPECT} to 1"
        )


def timing(declared: float, seconds: np.ndarray) -> tuple[float, np.ndarray | None]:
    """The `rate` and `times` of a video, from its header's rate and its frames' timestamps in order, if it has any.

    Timestamps overrule the header: browsers' recordings claim 1,000 frames a second.
    """
    gaps = np.diff(seconds)
    if np.count_nonzero(gaps) < MIN_TIMED_FRAMES:
        return declared, None
    times, counts = seconds - seconds[0], np.arange(len(seconds))
    for rate, tolerance in ((declared, 1), (float(counts[-1] / times[-1]), MAX_DRIFT_FRAMES)):
        if np.abs(times * rate - counts).max() < tolerance:
            return rate, None
    usual = 1 / float(np.median(gaps[gaps > 0]))
    return usual, times if gaps.max() < MAX_PAUSE_SECONDS else None  # a longer pause is a broken clock
