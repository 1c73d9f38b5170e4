"""Videos that are alike by their content: copies that were encoded or sized anew, and parts of one recording.

A fixed camera makes all its clips look alike, so it is their motion that has to agree. Only a video whose first frame
and length are also another's is decoded for that.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import cv2
import numpy as np
from scipy.spatial import KDTree

from actrec.core.errors import VideoError
from actrec.video.examining import for_each
from actrec.video.file import VideoFile

SIDE = 16
N_MOMENTS = 8
BLUR_SECONDS = 0.15
N_NEIGHBOURS = 8
SEARCHED_DIMENSIONS = 24
NOISE_LEVELS = 2
FIRST_FRAME_LEVELS = 16
LENGTH_SECONDS = 0.25
MIN_MOTION = 6
MIN_COSINE = 0.9
MAX_STEP = 1.6
MIN_PROGRESS = 1.35

Pairs = list[tuple[int, int]]


def _neighbours(points: np.ndarray, queries: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each query's number, and those of a few of the points nearest to it, apart from the point of that number."""
    axes = np.random.default_rng(0).standard_normal((points.shape[1], SEARCHED_DIMENSIONS), np.float32)
    tree, ranks = KDTree(points @ axes), list(range(1, min(N_NEIGHBOURS + 1, len(points)) + 1))
    for number, found in enumerate(tree.query(queries @ axes, ranks, eps=1)[1]):
        yield number, found[found != number]


def _centred(thumbnail: np.ndarray, side: int = SIDE) -> np.ndarray:
    small = cv2.resize(thumbnail.astype(np.float32), (side, side), interpolation=cv2.INTER_AREA)
    return (small - small.mean()).ravel()


def _thumbnails(video: VideoFile, numbers: Sequence[int], side: int = SIDE) -> np.ndarray:
    """Zeros, which are like nothing, if they cannot all be read."""
    with suppress(VideoError):
        found = [_centred(video.index.small(each), side) for each in video.index.pictures_at(video.path, numbers)]
        if len(found) == len(numbers):
            return np.array(found)
    return np.zeros((len(numbers), side**2), np.float32)


def _beyond_noise(change: np.ndarray) -> np.ndarray:
    return change - change.clip(-NOISE_LEVELS, NOISE_LEVELS)


def _motion(video: VideoFile) -> np.ndarray:
    """How a few moments differ from their mean, at unit length. A still video's is zero."""
    info = video.index.info
    moments = info.start + (np.arange(N_MOMENTS) + 0.5) / N_MOMENTS * info.seconds
    firsts, lasts = (
        [min(info.frame_at(at + way), info.frames - 1) for at in moments] for way in (-BLUR_SECONDS, BLUR_SECONDS)
    )
    numbers = np.unique(
        [number for first, last in zip(firsts, lasts, strict=True) for number in range(first, last + 1)]
    )
    # Each is a weighted mean of the frames around it, so that a copy at another rate gives the same.
    seconds = np.array([info.second_of(number) for number in numbers])
    weights = (1 - np.abs(moments[:, None] - seconds) / BLUR_SECONDS).clip(1e-6)
    frames = (weights / weights.sum(1, keepdims=True)).astype(np.float32) @ _thumbnails(video, numbers.tolist())
    change = _beyond_noise(frames - frames.mean(0)).ravel()
    return change / size if (size := np.linalg.norm(change)) >= MIN_MOTION else 0 * change


def near_copies(videos: Sequence[VideoFile]) -> Pairs:
    """Pairs of the readable `videos`' numbers, which join all that show the same frames."""
    if len(videos) < 2:
        return []
    firsts = np.array([_centred(video.index.thumbnail) / FIRST_FRAME_LEVELS for video in videos])
    lengths = np.array([video.index.info.seconds / LENGTH_SECONDS for video in videos], np.float32)
    marks = np.column_stack([firsts, lengths])

    def start_alike(one: int, others: np.ndarray) -> np.ndarray:
        return np.abs(marks[others] - marks[one]).max(1) <= 1

    alike = [(one, near[start_alike(one, near)]) for one, near in _neighbours(marks, marks)]
    suspects = np.unique([each for one, near in alike if len(near) for each in (one, *near)])
    if not len(suspects):
        return []
    motions = np.array(for_each(_motion, [videos[each] for each in suspects], "Looking for copies"))
    suspects, motions = suspects[motions.any(1)], motions[motions.any(1)]
    pairs = []
    for one, near in _neighbours(motions, motions) if len(suspects) else ():
        same = (motions[near] @ motions[one] >= MIN_COSINE) & start_alike(suspects[one], suspects[near])
        pairs += [(int(suspects[one]), int(other)) for other in suspects[near[same]]]
    return pairs


def _ends(video: VideoFile) -> np.ndarray:
    frames = video.index.info.frames
    return _thumbnails(video, [0, 1, frames - 2, frames - 1], 2 * SIDE)


def _goes_on(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether something moves from the end of one into the start of the other, as it does from frame to frame."""

    def apart(a: np.ndarray, b: np.ndarray) -> float:
        return float(np.linalg.norm(_beyond_noise(a - b)))

    (*_, before, last), (start, after, *_) = first, second
    gap, steps = apart(last, start), (apart(before, last), apart(start, after))
    across = apart(before, start), apart(last, after)
    onward = min(across) >= 0.95 * gap and sum(across) / 2 >= MIN_PROGRESS * gap
    return max(steps) >= MIN_MOTION and gap <= MAX_STEP * max(steps) and onward


def continuations(videos: Sequence[VideoFile]) -> Pairs:
    """Pairs of the readable `videos`' numbers, of which the second begins where the first ends."""
    numbers = [number for number, video in enumerate(videos) if video.index.info.frames >= 4]
    if len(numbers) < 2:
        return []
    ends = np.array(for_each(_ends, [videos[each] for each in numbers], "Looking for parts"))
    pairs = ((one, other) for one, near in _neighbours(ends[:, 0], ends[:, -1]) for other in near)
    return [(numbers[one], numbers[other]) for one, other in pairs if _goes_on(ends[one], ends[other])]
