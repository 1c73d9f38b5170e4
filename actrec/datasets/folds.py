"""Stratified folds that keep each group, and copies of one file, on one side."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
from pydantic import Field
from scipy.cluster.hierarchy import DisjointSet
from sklearn.model_selection import StratifiedGroupKFold

from actrec.core.errors import ActrecError
from actrec.datasets.base import Clip

MAX_FOLDS = 5

Folds = Annotated[int, Field(ge=2, strict=True)] | Literal["groups"] | None


def copies(clips: Sequence[Clip]) -> list[list[int]]:
    """The indices of each set of clips that show the same frames: near-copies of a file, or segments that overlap."""
    by_content = defaultdict(list)
    for index, clip in enumerate(clips):
        by_content[clip.original or clip.identity, clip.region and clip.region[1:]].append(
            (clip.span or range(2**62), index)
        )
    found: list[list[int]] = []
    for parts in by_content.values():
        end = 0
        for span, index in sorted(parts, key=lambda part: part[0].start):
            if span.start >= end:
                found.append([])
            found[-1].append(index)
            end = max(end, span.stop)
    return [indices for indices in found if len(indices) > 1]


def units(clips: Sequence[Clip]) -> list[int]:
    """For each clip, the index of one clip that stands for all that it must stay with."""
    tied = DisjointSet(range(len(clips)))
    first: dict[tuple[str, str], int] = {}
    for index, clip in enumerate(clips):
        for tie in [("group", clip.group), *[("recording", clip.recording)] * bool(clip.recording)]:
            tied.merge(first.setdefault(tie, index), index)
    for one, *others in copies(clips):
        for other in others:
            tied.merge(one, other)
    return [tied[index] for index in range(len(clips))]


def independent_clips(clips: Sequence[Clip]) -> Counter[str]:
    """For each class, the number of its clips or groups that could go to different sides."""
    pairs = {(label, unit) for clip, unit in zip(clips, units(clips), strict=True) for label in clip.labels}
    return Counter(label for label, _ in pairs)


def loosened(clips: Sequence[Clip]) -> list[Clip]:
    """A class that has a single source can only be split clip by clip, so its clips become groups of their own."""
    sources = independent_clips(clips)

    def is_free(clip: Clip) -> bool:
        return min(map(sources.__getitem__, clip.labels)) < 2

    return [replace(clip, group=clip.name, recording="") if is_free(clip) else clip for clip in clips]


def held_out_folds(clips: Sequence[Clip], *, seed: int, number: int | None = None) -> list[np.ndarray]:
    """Disjoint sets of indices to hold out: this `number`, or up to five. Each leaves every class some to train on.

    A clip with several labels is balanced by its rarest.
    """
    tied, counts = np.array(units(clips)), independent_clips(clips)
    strata = np.array([min(clip.labels, key=counts.__getitem__) for clip in clips])
    n_folds = min(MAX_FOLDS, max(Counter(name for name, _ in set(zip(strata, tied, strict=True))).values()))
    n_folds = number or n_folds
    if n_folds < 2:
        return []
    folds = []
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of classes with fewer clips than folds
        for rest, held in StratifiedGroupKFold(n_folds, shuffle=True, random_state=seed).split(strata, strata, tied):
            kept = {label for index in rest for label in clips[index].labels}
            needed = tied[[index for index in held if not kept.issuperset(clips[index].labels)]]
            folds.append(held[~np.isin(tied[held], needed)])
    return [fold for fold in folds if len(fold)]


def check_number(wanted: Folds, n_groups: int) -> None:
    if isinstance(wanted, int) and wanted > n_groups:
        raise ActrecError(f"dataset.folds is {wanted}, and there are only {n_groups} groups. Give fewer, or groups.")


def testing_folds(clips: Sequence[Clip], wanted: Folds) -> list[np.ndarray]:
    """Folds that hold every clip once, given that each class has two `independent_clips`.

    What `held_out_folds` leaves out, since it would take the last of a class with it, joins another fold or a new one.
    """
    tied, total = np.array(units(clips)), Counter(label for clip in clips for label in clip.labels)
    check_number(wanted, len(set(tied)))
    if wanted == "groups" or wanted == len(set(tied)):
        return [np.flatnonzero(tied == unit) for unit in dict.fromkeys(tied)]
    if wanted and wanted > max(total.values()):
        raise ActrecError(f"dataset.folds is {wanted}, and no class has so many videos. Give fewer.")
    folds = held_out_folds(clips, seed=0, number=wanted)

    def leaves_every_class(fold: np.ndarray) -> bool:
        held = Counter(label for index in fold for label in clips[index].labels)
        return all(count < total[label] for label, count in held.items())

    for unit in np.unique(np.delete(tied, [index for fold in folds for index in fold])):
        own = np.flatnonzero(tied == unit)
        fitting = [number for number, fold in enumerate(folds) if leaves_every_class(np.append(fold, own))]
        if (number := min(fitting, key=lambda number: len(folds[number]), default=None)) is None:
            folds.append(own)
        else:
            folds[number] = np.append(folds[number], own)
    return folds
