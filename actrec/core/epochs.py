"""How long a network trains, which is chosen from the curves of a training with videos held out."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from actrec.core.task import Task

# In an epoch. Sigmoids rank each class's videos long before they can say which classes a video shows.
LEAST_MULTI_LABEL_STEPS = 4

Curves = Mapping[str, Sequence[float]]


class Member(NamedTuple):
    """One network of a stack, and its place in its bag."""

    seed: int
    place: int
    dropout: float
    epochs: int


def passes(steps: int, task: Task) -> int:
    """How often an epoch goes over the videos, if once takes so many `steps`."""
    return math.ceil(LEAST_MULTI_LABEL_STEPS / steps) if task.multi_label else 1


def best_epoch(curves: Curves, *, reach: int = 0) -> int:
    """Counted from 1, by the mean score of the epochs within `reach`. The lower loss breaks a tie."""
    scores = curves["val_score"]
    means = [np.mean(scores[max(epoch - reach, 0) : epoch + reach + 1]) for epoch in range(len(scores))]
    return int(np.lexsort(np.array([curves["val_loss"], -np.round(means, 3)]))[0]) + 1


def epoch_note(curves: Curves) -> str:
    """The summary's sentence on the chosen epoch.

    `curves` also holds the `refit_loss` of the training on every video.
    """
    epochs = len(curves["refit_loss"])
    if "val_score" not in curves:
        return f"Too few videos to hold any out, so the network trained for all {epochs} epochs."
    scores = curves["val_score"]
    return f"Epoch {epochs} of {len(scores)} was best on validation videos ({scores[epochs - 1]:.1f} %)."
