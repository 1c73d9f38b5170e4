"""Person boxes, in the .bb format of the 2013 iDT tool. docs/cpp_tool.md describes it."""

import logging
import math
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from actrec.core.errors import ActrecError

log = logging.getLogger(__name__)

GROUP = 5
MISSING_LINES_TOLERATED = 5  # decoders disagree by a few frames on a file's length
_EXPECTED = "Expected a line for every frame: its number, then `left top right bottom confidence` for each person."


def _lines(path: Path) -> list[np.ndarray]:
    """The numbers after each frame's own. Headings and comments are passed over, as in the tool."""
    lines: list[np.ndarray] = []
    first = 0
    for number, line in enumerate(path.read_text(encoding="utf-8-sig", errors="replace").splitlines(), start=1):
        frame, *fields = line.split() or [""]
        if not frame.removeprefix("-").isdecimal():
            continue
        first = first if lines else int(frame)
        if int(frame) != first + len(lines):
            raise ActrecError(f"{path}, line {number}: frame {frame} follows {first + len(lines) - 1}. {_EXPECTED}")
        try:
            lines.append(np.asarray_chkfinite(fields, float))
        except ValueError as error:
            raise ActrecError(f"{path}, line {number}: {error}. {_EXPECTED}") from error
    return lines


def check_boxes(path: Path, n_frames: int) -> None:
    lines = _lines(path)
    if len(lines) < max(n_frames - MISSING_LINES_TOLERATED, 1):
        raise ActrecError(f"{path} has {len(lines)} lines for a video of {n_frames} frames. {_EXPECTED}")
    incomplete = sum(len(line) % GROUP > 0 for line in lines)
    if 2 * incomplete > sum(len(line) > 0 for line in lines):
        raise ActrecError(f"The boxes in {path} are not groups of {GROUP} numbers. {_EXPECTED}")
    if incomplete:
        log.warning("%s: %d lines end in an incomplete box, which is left out.", path, incomplete)


def read_boxes(path: Path) -> list[np.ndarray]:
    """For each frame, rows of left, top, right and bottom, in pixels."""
    return [line[: len(line) // GROUP * GROUP].reshape(-1, GROUP)[:, :4] for line in _lines(path)]


def with_mask(frame: np.ndarray, boxes: Iterable[np.ndarray], shape: tuple[int, int]) -> np.ndarray:
    """`frame` with a fourth channel that is 0 inside the `boxes`. Those are given for frames of this `shape`."""
    mask = np.full(frame.shape[:2], 255, np.uint8)
    zoom = np.tile(np.divide(mask.shape, shape)[::-1], 2)
    for box in boxes:
        left, top, right, bottom = box * zoom
        rows = slice(max(math.ceil(top), 0), max(math.floor(bottom) + 1, 0))
        mask[rows, max(math.ceil(left), 0) : max(math.floor(right) + 1, 0)] = 0
    return np.dstack([frame, mask])
