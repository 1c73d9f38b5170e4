"""A result as the terminal summary, metrics.json, predictions.csv and report.html."""

import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from actrec.core.spreadsheet import as_csv
from actrec.core.task import Curve
from actrec.evaluation.results import Result
from actrec.evaluation.thumbnails import thumbnail
from actrec.evaluation.timelines import NAMES, TimelineResult

FORMAT_VERSION = 1
TIMELINES_FILE = "timelines.csv"


def metrics_json(result: Result, settings: Mapping[str, Any], overrides: Sequence[str]) -> str:
    metrics = {
        "format_version": FORMAT_VERSION,
        "dataset": result.dataset,
        "metric": result.task.metric,
        "score": result.score,
        "interval": result.interval,
        **({"timeline": result.timeline.metrics()} if result.timeline else {}),
        **({"learning_curve": [x._asdict() for x in result.learning_curve]} if result.learning_curve else {}),
        "refused": result.refused,
        "pooled": result.pooled,
        "splits": result.split_scores,
        "network_scores": result.network_scores,
        "per_class": [row._asdict() for row in result.per_class()],
        "confused_pairs": [pair._asdict() for pair in result.confused_pairs()],
        "skipped": [{"path": path, "reason": cause} for path, cause in result.skipped.items()],
        "no_trajectories": result.motionless,
        "notes": result.remarks(),
        "overrides": overrides,
        "settings": settings,
    }
    return json.dumps(metrics, indent=2) + "\n"


def predictions_csv(result: Result) -> str:
    rows = result.table()
    return as_csv([rows[0], *(row.values() for row in rows)])


def timelines_csv(result: TimelineResult) -> str:
    """Each held-out stretch's segments."""
    rows: list[Sequence[object]] = [("fold", "path", "region", "start", "end", "label", "probability", "note")]
    for stretch, timeline, number, _ in result.judged:
        video = stretch.recording.video
        for each in timeline.segments(result.task.classes) if timeline else ():
            said = (";".join(each.labels), each.scores[each.label], None) if each.label else (None, None, each.note)
            rows.append((number, str(video.path), str(video.region or ""), each.start, each.end, *said))
    return as_csv(rows)


def _steps(curve: Curve) -> str:
    """An SVG path in a square of side 100. The area under it is the average precision."""
    path = "".join(f"V{100 - 100 * precision:.1f}H{100 * recall:.1f}" for recall, precision in zip(*curve, strict=True))
    return f"M0 100{path}V100"


_TEMPLATES = Environment(
    loader=PackageLoader("actrec.evaluation", ""), autoescape=True, undefined=StrictUndefined, trim_blocks=True
)
_TEMPLATES.filters |= {"steps": _steps, "thumbnail": thumbnail, "file_name": lambda path: Path(path).name}
_TEMPLATES.globals |= {"score_names": NAMES, "log": math.log}


def render(template: str, **values: object) -> str:
    return _TEMPLATES.get_template(template).render(values)


def report_html(result: Result, settings: Mapping[str, Any]) -> str:
    return render("report.html.jinja", result=result, settings=json.dumps(settings, indent=2, ensure_ascii=False))


def write_texts(folder: Path, files: Mapping[str, str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8", errors="backslashreplace", newline="")


def write_outputs(
    result: Result, folder: Path, settings: Mapping[str, Any], overrides: Sequence[str], *, report: str = "report.html"
) -> None:
    """Write a run's scores, predictions and report. `folder` is one that `OutputFolder.replacing` gave."""
    files = {"predictions.csv": predictions_csv(result), report: report_html(result, settings)}
    files |= {TIMELINES_FILE: timelines_csv(result.timeline)} if result.timeline else {}
    write_texts(folder, files | {"metrics.json": metrics_json(result, settings, overrides)})
