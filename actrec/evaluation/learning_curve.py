"""A learning curve over a run's splits, and what it says."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple


class CurvePoint(NamedTuple):
    """The `score` from so many training `videos`: up to `per_class` of each class, or with None all that there are."""

    per_class: int | None
    videos: float
    score: float


def mean_curve(curves: Sequence[Sequence[CurvePoint]], weights: Sequence[float]) -> list[CurvePoint]:
    """At the sizes that all the splits' `curves` have."""
    by_size = [{point.per_class: point for point in curve} for curve in curves]
    shared = [[own[size] for own in by_size] for size in by_size[0] if all(size in own for own in by_size)]
    return [
        CurvePoint(points[0].per_class, fmean(x.videos for x in points), fmean([x.score for x in points], weights))
        for points in shared
    ]


def curve_remark(curve: Sequence[CurvePoint], unit: str) -> str:
    if len(curve) == 1:
        return f"There are too few {unit} for a learning curve."
    listed = ", ".join(f"{point.score:.1f} from {point.per_class or 'all'}" for point in curve)
    half = min(curve[:-1], key=lambda point: abs(math.log2(curve[-1].videos / point.videos) - 1))
    gain = (curve[-1].score - half.score) / math.log2(curve[-1].videos / half.videos)
    return (
        f"Learning curve, by {unit} a class: {listed}. Its first points can be too high, since the encoders saw all. "
        f"The last doubling of the {unit} gained {gain:.1f} points."
    )
