"""A result as the terminal summary, metrics.json, predictions.csv and report.html."""

import csv
import io
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from actrec.atomic import atomic_path
from actrec.evaluation.results import Result

FORMAT_VERSION = 1
_COLUMNS = ("split", "path", "label", "predicted")


def summary(result: Result) -> str:
    lines = [f"{result.dataset}, {len(result.classes)} classes: {result.metric} {result.score:.1f} %"]
    lines += [
        f"  split {split.number}: {split.score:.1f} % of {len(split.outcomes)} test videos, trained on {split.n_train}"
        for split in result.splits
    ]
    lines += [f"  {remark}" for remark in result.remarks()]
    lines += [f"    {path}: {cause}" for path, cause in result.skipped.items()]
    return "\n".join(lines)


def metrics_json(result: Result, settings: Mapping[str, Any]) -> str:
    metrics = {
        "format_version": FORMAT_VERSION,
        "dataset": result.dataset,
        "metric": result.metric,
        "score": result.score,
        "splits": {str(split.number): split.score for split in result.splits},
        "per_class": [row._asdict() for row in result.per_class()],
        "skipped": [{"path": str(path), "reason": cause} for path, cause in result.skipped.items()],
        "no_trajectories": [str(path) for path in result.motionless],
        "notes": result.remarks(),
        "settings": settings,
    }
    return json.dumps(metrics, indent=2) + "\n"


def _as_text(cell: str) -> str:
    """Keep a spreadsheet from taking a name for a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def predictions_csv(result: Result) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(
        [*_COLUMNS, *(f"{name} (class)" if name in _COLUMNS else _as_text(name) for name in result.classes)]
    )
    for split in result.splits:
        for path, label, predicted, scores in split.outcomes:
            cells = [f"{score:.7g}" for score in scores] or [""] * len(result.classes)
            writer.writerow([split.number, *map(_as_text, (str(path), label, predicted or "")), *cells])
    return text.getvalue()


def report_html(result: Result, settings: Mapping[str, Any]) -> str:
    loader = PackageLoader("actrec.evaluation", "")
    templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    return templates.get_template("report.html.jinja").render(
        result=result, settings=json.dumps(settings, indent=2, ensure_ascii=False)
    )


def write_outputs(result: Result, folder: Path, settings: Mapping[str, Any]) -> None:
    """metrics.json comes last, so a folder that has it is complete."""
    files = {
        "predictions.csv": predictions_csv(result),
        "report.html": report_html(result, settings),
        "metrics.json": metrics_json(result, settings),
    }
    for name, text in files.items():
        with atomic_path(folder / name) as partial:
            partial.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")
