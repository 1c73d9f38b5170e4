"""Cutting a stream of frames into the windows that a network takes. Frames are (height, width, channels) uint8."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

import cv2
import numpy as np

from actrec.features.base import Window

IMAGENET_MEAN, IMAGENET_STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
CENTRE = (0.5, 0.5)

Size = int | tuple[int, int]


def sides(size: Size) -> tuple[int, int]:
    return (size, size) if isinstance(size, int) else size


class Recipe(NamedTuple):
    """The input that a network's weights were trained on.

    It takes `steps` runs of `run` consecutive frames, whose starts are `stride` apart. A video that is too short for
    that is looped, or has the steps spread over it. Of each frame it sees a square of the share `crop` of the short
    side, at `size` pixels, or a rectangle if that is a (height, width). `mean` and `std` are on the scale of 0 to 255.
    """

    size: Size
    steps: int = 1
    stride: int = 1
    run: int = 1
    when_short: Literal["loop", "spread"] = "loop"
    crop: float = 1
    mean: tuple[float, ...] = IMAGENET_MEAN
    std: tuple[float, ...] = IMAGENET_STD

    @property
    def span(self) -> int:
        return (self.steps - 1) * self.stride + self.run

    def pick[T](self, frames: Sequence[T]) -> list[T]:
        """A window's frames, from `span` consecutive ones or from all of a shorter video."""
        starts = np.arange(self.steps) * self.stride
        if len(frames) < self.span and self.when_short == "spread":
            starts = (2 * np.arange(self.steps) + 1) * len(frames) // (2 * self.steps)
        return [frames[(start + offset) % len(frames)] for start in starts.tolist() for offset in range(self.run)]


def cut_shape(shape: Sequence[int], size: Size, share: float, *, squeeze: bool) -> tuple[int, int]:
    """The height and width of what `cut` takes from a frame of this `shape`."""
    rows, columns = sides(size)
    largest = shape if squeeze else (min(shape[0], shape[1] * rows / columns), min(shape[1], shape[0] * columns / rows))
    return max(round(share * largest[0]), 1), max(round(share * largest[1]), 1)


def cut(frame: np.ndarray, size: Size, share: float, *, squeeze: bool, at: Sequence[float] = CENTRE) -> np.ndarray:
    """The `share` of the largest rectangle of the `size`'s form or, with `squeeze`, of each side, scaled to `size`.

    `at` is where it lies, from (0, 0) at the top left to (1, 1).
    """
    shape, (rows, columns) = frame.shape[:2], sides(size)
    height, width = cut_shape(shape, size, share, squeeze=squeeze)
    top, left = round(at[0] * (shape[0] - height)), round(at[1] * (shape[1] - width))
    # Averaging over areas stands for the antialiasing that the networks were trained with. OpenCV has it for colour.
    method = cv2.INTER_AREA if height > rows and width > columns and frame.shape[2] == 3 else cv2.INTER_LINEAR
    return cv2.resize(frame[top : top + height, left : left + width], (columns, rows), interpolation=method)


def padded(frame: np.ndarray, size: Size, colour: Sequence[float]) -> np.ndarray:
    """The picture with borders, in the middle of the smallest rectangle of the `size`'s form."""
    (height, width), (rows, columns) = frame.shape[:2], sides(size)
    down, across = max(round(width * rows / columns) - height, 0), max(round(height * columns / rows) - width, 0)
    margins = down // 2, down - down // 2, across // 2, across - across // 2
    return cv2.copyMakeBorder(frame, *margins, cv2.BORDER_CONSTANT, value=tuple(colour))


def sliding(frames: Iterable[np.ndarray], recipe: Recipe, step: int) -> Iterator[Window]:
    """Windows `step` frames apart, and one flush with the end if half a step or more is left. One frame gives one."""
    recent: deque[np.ndarray] = deque(maxlen=recipe.span)
    count, covered = 0, -1.0

    def window() -> Window:
        nonlocal covered
        times = np.array(recipe.pick(range(count - len(recent), count))) + 0.5
        earlier, covered = covered, times.max()
        return Window(np.stack(recipe.pick(recent)), count - len(recent) / 2, times, earlier)

    for frame in frames:
        recent.append(frame)
        count += 1
        if count >= recipe.span and (count - recipe.span) % step == 0:
            yield window()
    if recent and (count < recipe.span or 2 * ((count - recipe.span) % step) >= step):
        yield window()
