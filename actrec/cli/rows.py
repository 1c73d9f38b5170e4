"""What `predict` prints: a row for each answer, as a table, JSON or CSV."""

import json
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

from tqdm import tqdm

from actrec.core.errors import VideoError
from actrec.core.spreadsheet import as_csv, class_headings

Row = dict[str, Any]

N_SHOWN = 3


def row_of(path: str, found: Any, **first: object) -> Row:
    """From a prediction, a segment, a change or an error."""
    if isinstance(found, VideoError):
        return {"path": path, "label": None, "labels": [], "scores": {}, "error": str(found)}
    place = {"region": found.region.name, "rectangle": str(found.region)} if found.region else {}
    row = {"path": path, **place, **first, "label": found.label, "labels": list(found.labels), "scores": found.scores}
    return row if found.label else row | {"note": found.note}


def _line(row: Row, width: int) -> str:
    ranked = sorted(row["scores"].items(), key=lambda pair: (pair[0] not in row["labels"], -pair[1]))
    numbers = "".join(f" {row[key]:8.2f}" for key in ("start", "end") if key in row)
    numbers += f"  worth {row['value']:.2f}" if "value" in row else ""
    place = f"{row['path']:{width}}" + f" [{row.get('region')}]" * ("region" in row) + numbers
    if not row["label"]:
        return f"{place}  ({row.get('note') or 'unreadable: ' + row['error']})"
    shown = [f"{name} {100 * score:.1f} %" for name, score in ranked[: max(N_SHOWN, len(row["labels"]))]]
    chosen, others = shown[: len(row["labels"])], shown[len(row["labels"]) :]
    return f"{place}  {' + '.join(chosen)}" + f"  (then {', '.join(others)})" * bool(others)


class Printer:
    """`columns` are those of a CSV between the path and the label. `width` is that of a table's paths."""

    def __init__(self, form: str, columns: Sequence[str], classes: Sequence[str], width: int) -> None:
        self._form, self._classes, self._width = form, classes, width
        self._columns = ["path", *columns, "label", "probability", "note"]
        if form == "csv":
            print(as_csv([[*self._columns, *class_headings(classes, self._columns)]]).rstrip("\r\n"))

    def _csv(self, row: Row) -> str:
        own = {"label": ";".join(row["labels"]), "probability": row["scores"].get(row["label"])}
        own |= {"note": row.get("note") or row.get("error"), "region": row.get("rectangle")}
        return as_csv([[*map((row | own).get, self._columns), *map(row["scores"].get, self._classes)]]).rstrip("\r\n")

    def print(self, row: Row) -> None:
        text = (
            self._csv(row)
            if self._form == "csv"
            else json.dumps(row)
            if self._form == "json"
            else _line(row, self._width)
        )
        with tqdm.external_write_mode() if sys.stderr.isatty() else nullcontext():
            print(text, flush=True)
