"""Which unlabelled videos to label next: those that the model is unsure of, or finds strange, and no two alike."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from torch import Tensor

from actrec.core.errors import VideoError
from actrec.model.answers import Prediction

SKETCH_SIZE = 2048
MOST_SPREAD = 1000  # further down the list, videos are not compared with each other


class Ranked(NamedTuple):
    """`value` runs from 0, for a video that would teach nothing, to 1."""

    path: Path
    prediction: Prediction | VideoError
    value: float


def sketch(vector: Tensor) -> np.ndarray:
    """A short vector with about the same inner products: its values, with random signs, added up in a few bins."""
    values = vector.cpu().numpy() * np.random.default_rng(0).choice([-1, 1], len(vector))
    return np.bincount(np.arange(len(values)) % SKETCH_SIZE, values).astype(np.float32)


def _need(found: Prediction, familiarity: float, multi_label: bool) -> float:
    """How narrowly the answer won, or 1 if the video is unlike every class."""
    if not found.scores:
        return 0
    scores = np.array(list(found.scores.values()))
    first, second = np.sort([*scores, max(1 - scores.sum(), 0)])[:-3:-1]
    return 1 if familiarity < 1 else float(1 - (np.abs(2 * scores - 1).min() if multi_label else first - second))


def spread(needs: np.ndarray, sketches: np.ndarray) -> list[tuple[int, float]]:
    """The videos' indices and values, the best first. Each one that is taken lowers the value of those like it."""
    centred = sketches - sketches.mean(0) * (len(sketches) > 2)
    units = centred / np.linalg.norm(centred, axis=1, keepdims=True).clip(1e-12)
    values, order = needs.astype(float), []
    for _ in range(min(len(needs), MOST_SPREAD)):
        order.append((best := int(values.argmax()), float(values[best])))
        values = np.where(values < 0, -1, values * (1 - (units @ units[best]).clip(0, 1)))
        values[best] = -1
    return order + [(index, float(values[index])) for index in np.argsort(-values).tolist() if values[index] >= 0]


def ranked(
    found: Sequence[tuple[Path, tuple[Prediction, float, np.ndarray] | VideoError]], multi_label: bool
) -> list[Ranked]:
    """From each video's prediction, familiarity and sketch."""
    read = [(path, *own) for path, own in found if not isinstance(own, VideoError)]
    needs = np.array([_need(prediction, familiarity, multi_label) for _, prediction, familiarity, _ in read])
    order = spread(needs, np.array([each[-1] for each in read])) if read else []
    unread = [Ranked(path, own, 0) for path, own in found if isinstance(own, VideoError)]
    return [*(Ranked(*read[index][:2], value) for index, value in order), *unread]
