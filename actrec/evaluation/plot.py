"""Several runs' scores against the setting in which they differ."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from actrec.evaluation.comparison import Run

INCHES_PER_POINT = 0.75


def _varied(runs: Sequence[Run]) -> list[dict[str, str]]:
    """Each run's settings, without those that all share."""
    settings = [{"dataset": run.dataset} | dict(each.partition("=")[::2] for each in run.overrides) for run in runs]
    keys = dict.fromkeys(key for own in settings for key in own)
    varied = [key for key in keys if len({own.get(key) for own in settings}) > 1] or ["dataset"]
    return [{key: own.get(key, "default") for key in varied} for own in settings]


def figure(runs: Sequence[Run]) -> Figure:
    """The setting with the most values runs along the axis, and the others make the series. Dots are splits."""
    settings = _varied(runs)
    across = max(settings[0], key=lambda key: len({own[key] for own in settings}))
    values = list(dict.fromkeys(own[across] for own in settings))
    series: dict[str, list[tuple[int, Run]]] = {}
    for own, run in zip(settings, runs, strict=True):
        label = " ".join(f"{key}={value}" for key, value in own.items() if key != across)
        series.setdefault(label, []).append((values.index(own[across]), run))
    drawing = Figure(figsize=(min(max(INCHES_PER_POINT * len(values) + 2, 6), 24), 4), layout="constrained")
    axes = drawing.subplots()
    line = "-" if all(value.replace(".", "", 1).isdecimal() for value in values) else ""
    for label, points in series.items():
        [means] = axes.plot(*zip(*sorted((x, run.score) for x, run in points), strict=True), f"o{line}", label=label)
        for x, run in points:
            axes.plot([x] * len(run.splits), list(run.splits.values()), ".", color=means.get_color(), alpha=0.3)
            axes.annotate(f"{run.score:.1f}", (x, run.score), (6, 4), textcoords="offset points", fontsize=8)
    axes.set_xticks(range(len(values)), values)
    metrics, datasets = ({getattr(run, name): 0 for run in runs} for name in ("metric", "dataset"))
    axes.set(
        xlabel=across, ylabel=f"{' or '.join(metrics)} (%)", title=", ".join(datasets), xlim=(-0.5, len(values) - 0.3)
    )
    axes.grid(axis="y", alpha=0.3)
    if len(series) > 1:
        axes.legend(fontsize=8)
    return drawing


def save_plot(runs: Sequence[Run], path: Path) -> None:
    with rc_context({"text.parse_math": False}):  # a name with dollar signs is not a formula
        figure(runs).savefig(path, dpi=150)
