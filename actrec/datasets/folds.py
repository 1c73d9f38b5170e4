"""Stratified folds that keep each group, and copies of one file, on one side."""

import warnings
from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from sklearn.model_selection import StratifiedGroupKFold

from actrec.datasets.base import Clip

MAX_FOLDS = 5
ENOUGH_HELD_OUT = 1000


def _units(clips: Sequence[Clip]) -> list[int]:
    """For each clip, the index of one clip that stands for all that it must stay with."""
    units = DisjointSet(range(len(clips)))
    first: dict[tuple[str, str], int] = {}
    for index, clip in enumerate(clips):
        for tie in (("group", clip.group), ("content", clip.identity)):
            units.merge(first.setdefault(tie, index), index)
    return [units[index] for index in range(len(clips))]


def independent_clips(clips: Sequence[Clip]) -> Counter[str]:
    """For each class, the number of its clips or groups that could go to different sides."""
    return Counter(
        label for label, _ in {(clip.stratum, unit) for clip, unit in zip(clips, _units(clips), strict=True)}
    )


def held_out_folds(clips: Sequence[Clip], *, seed: int) -> list[np.ndarray]:
    """Up to five disjoint sets of indices to hold out. Each leaves every class some clips to train on."""
    labels, units = np.array([clip.stratum for clip in clips]), np.array(_units(clips))
    n_folds = min(MAX_FOLDS, max(independent_clips(clips).values()))
    if n_folds < 2:
        return []
    folds = []
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of classes with fewer clips than folds
        for rest, held in StratifiedGroupKFold(n_folds, shuffle=True, random_state=seed).split(labels, labels, units):
            needed = units[~np.isin(labels, labels[rest])]
            folds.append(held[~np.isin(units[held], needed)])
    return [fold for fold in folds if len(fold)]


def enough_folds(folds: Sequence[np.ndarray]) -> Sequence[np.ndarray]:
    """The first folds, up to a thousand videos: further ones cost as much, and seldom change a choice."""
    return folds[: 1 + int(np.searchsorted(np.cumsum([len(fold) for fold in folds]), ENOUGH_HELD_OUT))]
