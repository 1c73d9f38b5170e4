"""The score from fewer videos a class, which shows what more labels would bring. It needs only the run's vectors."""

import random
from collections.abc import Sequence
from itertools import count, takewhile
from statistics import fmean, median

import numpy as np
import torch
from torch import Tensor

from actrec.classifiers.guided import compared
from actrec.core.task import Task
from actrec.datasets.base import Clip
from actrec.datasets.variations import few_of_each_class
from actrec.evaluation.learning_curve import CurvePoint

DRAWS = 5
MANY_VIDEOS = 1000  # one draw of so many is steady enough


def learning_curve(
    train: Sequence[Clip],
    test: Sequence[Clip],
    vectors: Tensor,
    priors: Sequence[Tensor],
    task: Task,
    *,
    seed: int,
    device: torch.device,
) -> list[CurvePoint]:
    """For 1, 2, 4... videos a class, and then all. `vectors` are the training videos' and then the test videos'."""
    targets = task.targets(clip.labels for clip in (*train, *test))
    videos, tested = compared(vectors, priors, torch.as_tensor(targets), device), np.arange(len(train), len(targets))
    places, usual = {clip: row for row, clip in enumerate(train)}, median(targets[: len(train)].sum(0))

    def score(clips: Sequence[Clip]) -> float:
        return task.score(targets[tested], videos.margins(np.array([places[x] for x in clips]), tested).numpy())

    points = []
    for size in takewhile(lambda size: size < usual, (2**power for power in count())):
        n_draws = DRAWS if size * len(task.classes) < MANY_VIDEOS else 1
        draws = [few_of_each_class(train, task.classes, size, random.Random(f"{seed} {x}")) for x in range(n_draws)]
        points.append(CurvePoint(size, fmean(map(len, draws)), fmean(map(score, draws))))
    return [*points, CurvePoint(None, len(train), score(train))]
