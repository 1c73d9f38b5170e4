"""A sweep's figures: parallel coordinates, and each setting's effect."""

import io
import math
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from actrec.sweep.table import Row

BLUE, ORANGE = "#1450aa", "#d97706"
MAX_LABEL = 24
STYLE: Any = {"text.parse_math": False, "font.size": 9, "axes.spines.top": False, "axes.spines.right": False}


def _is_number(text: str) -> bool:
    try:
        return math.isfinite(float(text))
    except ValueError:
        return False


def levels(rows: Sequence[Row]) -> dict[str, list[str]]:
    """The values of each setting that differs among the rows: numbers in order, and others as they were given."""
    found = {key: list(dict.fromkeys(row.settings[key] for row in rows)) for key in rows[0].settings}
    return {
        key: sorted(own, key=float) if all(map(_is_number, own)) else own for key, own in found.items() if len(own) > 1
    }


def _short(text: str) -> str:
    return text if len(text) <= MAX_LABEL else f"…{text[1 - MAX_LABEL :]}"


def parallel_coordinates(rows: Sequence[Row]) -> Figure:
    """A line for each configuration, through its settings to its validation and test scores."""
    rows, axes_of = sorted(rows, key=lambda row: row.test_score), levels(rows)
    scores = np.array([(row.val_score, row.test_score) for row in rows])
    low, high = math.floor(np.nanmin(scores)), math.floor(np.nanmax(scores)) + 1
    spread = np.linspace(-0.02, 0.02, len(rows))  # within a value, the better lines lie higher
    places = [[own.index(row.settings[key]) / (len(own) - 1) for row in rows] + spread for key, own in axes_of.items()]
    heights = np.column_stack([*places, (scores - low) / (high - low)])
    scale = [f"{score:.1f}" for score in np.linspace(low, high, 5)]
    marks = {**axes_of, "validation": scale, "test": scale}
    figure = Figure(figsize=(min(1.6 * len(marks) + 2, 16), 4.5), layout="constrained")
    axes = figure.subplots()
    lines = LineCollection([list(enumerate(line)) for line in heights], array=scores[:, 1], linewidths=0.8, alpha=0.7)
    lines.set_clim(
        *np.percentile(scores[:, 1], [35 if len(rows) > 20 else 0, 100])
    )  # the poor ones would hide the rest
    figure.colorbar(axes.add_collection(lines), label="test score, %", extend="min", aspect=40)
    for x, labels in enumerate(marks.values()):
        axes.axvline(x, color="0.3", linewidth=0.8)
        for y, label in zip(np.linspace(0, 1, len(labels)), labels, strict=True):
            box = {"facecolor": "white", "alpha": 0.85, "edgecolor": "none", "pad": 1}
            axes.text(x - 0.04, y, _short(label), ha="right", va="center", bbox=box)
    axes.set(xlim=(-0.5, len(marks) - 0.9), ylim=(-0.05, 1.05), yticks=[], frame_on=False)
    axes.set_xticks(range(len(marks)), list(marks))
    return figure


def effects(rows: Sequence[Row]) -> Figure:
    """For each setting, the mean scores at each of its values. Dots are single test scores, of a row on a split."""
    axes_of = levels(rows)
    widths = [max(len(own), 4) * (0.4 if all(map(_is_number, own)) else 0.7) for own in axes_of.values()]
    figure = Figure(figsize=(min(sum(widths) + 2, 20), 3.8), layout="constrained")
    panels = figure.subplots(1, len(axes_of), sharey=True, squeeze=False, width_ratios=widths)[0]
    for axes, (key, own) in zip(panels, axes_of.items(), strict=True):
        groups = [[row for row in rows if row.settings[key] == value] for value in own]
        for x, group in enumerate(groups):
            dots = [score for row in group for score in row.test_scores]
            axes.plot(x + np.linspace(-0.2, 0.2, len(dots) + 2)[1:-1], dots, ".", color=BLUE, alpha=0.2, markersize=4)
        line = "-" if all(map(_is_number, own)) else ""
        axes.plot([fmean(row.test_score for row in group) for group in groups], f"o{line}", color=BLUE, label="test")
        axes.plot(
            [fmean(row.val_score for row in group) for group in groups],
            f"s{line}",
            color=ORANGE,
            label="validation",
            fillstyle="none",
        )
        axes.set_xticks(range(len(own)), map(_short, own), rotation=0 if line else 30, ha="center" if line else "right")
        axes.set(xlabel=key, xlim=(-0.5, len(own) - 0.5))
        axes.grid(axis="y", alpha=0.3)
    panels[0].set_ylabel("score, %")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper right", ncols=2, frameon=False)
    return figure


def pictures(rows: Sequence[Row]) -> dict[str, bytes]:
    """Both figures as PNG, by name, unless the rows do not differ."""
    found = {}
    with rc_context(STYLE):
        for draw in (parallel_coordinates, effects) if levels(rows) else ():
            draw(rows).savefig(file := io.BytesIO(), format="png", dpi=150, metadata={"Software": None})
            found[draw.__name__] = file.getvalue()
    return found
