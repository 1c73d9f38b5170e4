"""What a video holds, and when each of its frames is shown."""

from typing import NamedTuple

import numpy as np

from actrec.core.errors import VideoError

ASSUMED_RATE = 25
MAX_RATE = 1000
SAME_RATE = 0.01
MIN_TIMED_FRAMES = 8
MAX_DRIFT_FRAMES = 2
LONG_PAUSE_SECONDS = 60
SHORTENED_PAUSE_SECONDS = 2
MAX_PIXELS = 64 * 10**6
MAX_ASPECT = 20


class Box(NamedTuple):
    """A rectangle of a frame, in pixels."""

    top: int
    left: int
    height: int
    width: int

    def cut(self, frame: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(frame[self.top : self.top + self.height, self.left : self.left + self.width])


class VideoInfo(NamedTuple):
    """A video's size, rate and length.

    `shape` is the upright (height, width) in stored pixels, each `pixel_aspect` times as wide as it is high.

    A player shows the first frame at the second `start`. `times` holds each frame's seconds since then, if they do not
    come evenly at the `rate`. That is only assumed unless the video is `rated`. `picture` lies within black bars.
    """

    shape: tuple[int, int]
    pixel_aspect: float
    rate: float
    frames: int
    times: np.ndarray | None = None
    start: float = 0
    rated: bool = True
    picture: Box | None = None

    def at(self, rate: float | None) -> VideoInfo:
        """With this as its true rate. One that only rounds its own, as 30 does 29.97, changes nothing."""
        if rate is None or (self.rated and abs(rate / self.rate - 1) < SAME_RATE):
            return self
        return self._replace(rate=float(rate), times=None, start=0, rated=True)

    def since_start(self, frame: float) -> float:
        if self.times is None:
            return frame / self.rate
        whole = min(int(frame), self.frames - 1)
        gap = self.times[whole + 1] - self.times[whole] if whole + 1 < self.frames else 1 / self.rate
        return float(self.times[whole] + (frame - whole) * gap)

    def second_of(self, frame: float) -> float:
        return self.start + self.since_start(frame)

    def frame_at(self, second: float) -> int:
        if self.times is None:
            return max(round((second - self.start) * self.rate), 0)
        return int(np.searchsorted(self.times, second - self.start - 0.5 / self.rate))

    @property
    def seconds(self) -> float:
        """From the first frame to the end of the last."""
        return self.since_start(self.frames)

    @property
    def long_pauses(self) -> np.ndarray:
        """The frames that stay for a minute or more, as in a recording that motion sets off."""
        return np.flatnonzero(np.diff(() if self.times is None else self.times) >= LONG_PAUSE_SECONDS)

    def shortened(self) -> VideoInfo:
        """With each long pause cut down, so that reading a night's recording costs no more than its frames do."""
        if self.times is None or not len(pauses := self.long_pauses):
            return self
        gaps = np.diff(self.times, prepend=0)
        gaps[pauses + 1] = SHORTENED_PAUSE_SECONDS
        return self._replace(times=gaps.cumsum())

    def unshortened(self, seconds: np.ndarray) -> np.ndarray:
        """From seconds since the start of the `shortened` video to this one's. A pause is cut in its middle."""
        if (short := self.shortened().times) is None or self.times is None:
            return seconds
        pauses = self.long_pauses
        cut = np.append(0, (self.times - short)[pauses + 1])
        return seconds + cut[np.searchsorted(short[pauses] + SHORTENED_PAUSE_SECONDS / 2, seconds)]

    def part(self, span: range) -> VideoInfo:
        if span.start >= self.frames:
            raise VideoError(f"it ends before frame {span.start}")
        times = None if self.times is None else self.times[span.start : span.stop] - self.times[span.start]
        frames = min(span.stop, self.frames) - span.start
        return self._replace(frames=frames, times=times, start=self.second_of(span.start))


UNREADABLE = VideoInfo((1, 1), 1, ASSUMED_RATE, 2**40)  # it stands in, where times have to become frames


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
    return 1 / float(np.median(gaps[gaps > 0])), times
