"""Several runs' scores in one table."""

import json
from collections.abc import Sequence
from pathlib import Path
from statistics import stdev
from typing import NamedTuple

from actrec.core.errors import ActrecError
from actrec.evaluation.outputs import FORMAT_VERSION

# These have a column of their own, or say nothing about the method.
_UNSHOWN = ("dataset", "dataset.root", "dataset.split", "output_dir", "cache_dir", "workers")


class Run(NamedTuple):
    folder: Path
    dataset: str
    overrides: list[str]
    metric: str
    score: float
    splits: dict[str, float]
    skipped: int


def _shown(override: str) -> bool:
    key = override.partition("=")[0]
    return key not in _UNSHOWN and not key.startswith("logger.")


def _read(path: Path) -> Run:
    try:
        found = json.loads(path.read_bytes())
        if (version := found["format_version"]) != FORMAT_VERSION:
            raise ActrecError(f"{path} has format version {version}, which needs a newer actrec.")
        overrides = list(filter(_shown, found["overrides"]))
        dataset, metric, score, splits = (found[key] for key in ("dataset", "metric", "score", "splits"))
        if timeline := found.get("timeline"):
            metric, score = "frame accuracy", timeline["accuracy"]
            splits = {number: own["accuracy"] for number, own in timeline["splits"].items()}
        return Run(path.parent, dataset, overrides, metric, score, splits, len(found["skipped"]))
    except (ValueError, KeyError, TypeError) as error:
        raise ActrecError(f"{path} is not the metrics.json of an actrec run ({error!r}).") from error


def find_runs(places: Sequence[Path]) -> list[Run]:
    """The runs in or under these folders, by data set and then in the order given. A multirun's stay in theirs."""
    paths: dict[Path, Path] = {}
    for place in places:
        found = [place] if place.is_file() else list(place.rglob("metrics.json"))
        found = [path for path in found if path == place or not (path.parent / "winner.html").exists()]  # a copy
        if not found:
            raise ActrecError(f"{place} holds no finished run: there is no metrics.json in or under it.")
        found.sort(key=lambda path: [part.zfill(9) if part.isdecimal() else part for part in path.parts])
        paths |= {path.resolve(): path for path in found}
    return sorted(map(_read, paths.values()), key=lambda run: run.dataset)


def table(runs: Sequence[Run], *, decimals: int) -> list[list[str]]:
    """The heading, then a row a run. `sd` is the sample standard deviation over the splits."""
    numbers = sorted({number for run in runs for number in run.splits}, key=int)
    rows = [["dataset", "settings", "metric", "score", "sd", *(f"split {n}" for n in numbers), "unreadable", "folder"]]
    for run in runs:
        spread = stdev(run.splits.values()) if len(run.splits) > 1 else None
        figures = [run.score, spread, *map(run.splits.get, numbers)]
        cells = ["" if figure is None else f"{figure:.{decimals}f}" for figure in figures]
        rows.append([run.dataset, " ".join(run.overrides), run.metric, *cells, str(run.skipped), str(run.folder)])
    return rows


def as_markdown(rows: list[list[str]]) -> str:
    heading, *body = [[cell.replace("|", r"\|").replace("<", r"\<") for cell in row] for row in rows]
    widths = [max(3, *map(len, column)) for column in zip(heading, *body, strict=True)]
    lines = [heading, ["-" * width for width in widths], *body]
    return "".join(f"| {' | '.join(map(str.ljust, line, widths, strict=True))} |\n" for line in lines)
