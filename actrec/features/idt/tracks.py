"""Points seeded on a grid, carried along by the flow, and tested when they have made their last step."""

import numpy as np

from actrec.core.compiling import kernel
from actrec.core.simd import clamp, inline

# Thresholds in full-size pixels.
STATIC_SPREAD = np.sqrt(3)
ERRATIC_SPREAD = 50
JUMP_LENGTH = 20
JUMP_SHARE = 0.7
CAMERA_RESIDUE = 1

# The columns of a finished track's header.
END_FRAME, MEAN_X, MEAN_Y, SPREAD_X, SPREAD_Y, PATH_LENGTH, SCALE = range(7)
HEADER_SIZE = 7

_LOST = -1


class Tracks:
    """The live tracks of one pyramid level.

    Every track lasts `length` steps, so those seeded on one frame form a cohort, and the cohorts take turns in a
    ring. `paths[cohort, step, track]` is the position before that step, then its compensated displacement.
    """

    def __init__(self, shape: tuple[int, int], *, scale: float, length: int, spacing: int) -> None:
        self._scale, self._spacing = scale, spacing
        self._taken = np.zeros((shape[0] // spacing, shape[1] // spacing), np.bool_)
        self._paths = np.empty((length, length + 1, self._taken.size, 4), np.float32)
        self._counts = np.zeros(length, np.int64)

    def seed(self, frame: int, strength: np.ndarray, threshold: float) -> None:
        """Start a track in each free cell whose centre is a good enough corner."""
        cohort = frame % len(self._counts)
        self._counts[cohort] = _seed(strength, threshold, self._taken, self._spacing, self._paths[cohort, 0])

    def advance(self, frame: int, raw: np.ndarray, compensated: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Move every track onto `frame`, and return those that end there and pass the tests.

        They come as headers (n, HEADER_SIZE) and paths (n, length, 4) in the level's pixels.
        """
        _advance(self._paths, self._counts, frame, raw, compensated, self._spacing, self._taken)
        cohort = frame % len(self._counts)
        return _finish(self._paths[cohort], self._counts[cohort], frame, self._scale)


@kernel
def _seed(strength: np.ndarray, threshold: float, taken: np.ndarray, spacing: int, starts: np.ndarray) -> int:
    count = 0
    for row in range(taken.shape[0]):
        for column in range(taken.shape[1]):
            x, y = column * spacing + spacing // 2, row * spacing + spacing // 2
            if not taken[row, column] and strength[y, x] > threshold:
                starts[count, 0], starts[count, 1] = x, y
                count += 1
    return count


@kernel
def _advance(
    paths: np.ndarray,
    counts: np.ndarray,
    frame: int,
    raw: np.ndarray,
    compensated: np.ndarray,
    spacing: int,
    taken: np.ndarray,
) -> None:
    length, (_, height, width) = len(counts), raw.shape
    taken[:] = False
    for step in range(length):
        cohort = (frame - 1 - step) % length
        before, after = paths[cohort, step], paths[cohort, step + 1]
        for track in range(counts[cohort]):
            after[track, 0] = _LOST
            if before[track, 0] == _LOST:
                continue
            column, row = clamp(round(before[track, 0]), width), clamp(round(before[track, 1]), height)
            x, y = before[track, 0] + raw[0, row, column], before[track, 1] + raw[1, row, column]
            if not (0 < x < width and 0 < y < height):
                continue
            before[track, 2], before[track, 3] = compensated[0, row, column], compensated[1, row, column]
            after[track, 0], after[track, 1] = x, y
            row, column = int(y / spacing), int(x / spacing)
            if step + 1 < length and row < taken.shape[0] and column < taken.shape[1]:
                taken[row, column] = True


@inline
def _mean_and_spread(paths: np.ndarray, track: int, axis: int) -> tuple[float, float]:
    total, squares = 0.0, 0.0
    for step in range(len(paths)):
        value = np.float64(paths[step, track, axis])
        total += value
        squares += value * value
    mean = total / len(paths)
    return mean, np.sqrt(max(squares / len(paths) - mean * mean, 0))


@kernel
def _finish(paths: np.ndarray, count: int, frame: int, scale: float) -> tuple[np.ndarray, np.ndarray]:
    length = len(paths) - 1
    headers, kept = np.empty((count, HEADER_SIZE), np.float32), np.empty((count, length, 4), np.float32)
    n = 0
    for track in range(count):
        if paths[length, track, 0] == _LOST:
            continue
        (mean_x, spread_x), (mean_y, spread_y) = _mean_and_spread(paths, track, 0), _mean_and_spread(paths, track, 1)
        if not STATIC_SPREAD <= max(spread_x, spread_y) * scale <= ERRATIC_SPREAD:
            continue
        travelled, longest, residue = 0.0, 0.0, 0.0
        for step in range(length):
            dx = paths[step + 1, track, 0] - paths[step, track, 0]
            dy = paths[step + 1, track, 1] - paths[step, track, 1]
            distance = np.sqrt(dx * dx + dy * dy) * scale
            travelled, longest = travelled + distance, max(longest, distance)
            residue = max(residue, np.sqrt(paths[step, track, 2] ** 2 + paths[step, track, 3] ** 2) * scale)
            for value in range(4):
                kept[n, step, value] = paths[step, track, value]
        if (longest > JUMP_LENGTH and longest > JUMP_SHARE * travelled) or residue <= CAMERA_RESIDUE:
            continue
        headers[n, END_FRAME], headers[n, PATH_LENGTH], headers[n, SCALE] = frame, travelled, scale
        headers[n, MEAN_X], headers[n, MEAN_Y] = mean_x * scale, mean_y * scale
        headers[n, SPREAD_X], headers[n, SPREAD_Y] = spread_x * scale, spread_y * scale
        n += 1
    return headers[:n], kept[:n]
