"""The `evaluate` command."""

import argparse
from pathlib import Path
from typing import Any

lazy from pydantic import ValidationError

import actrec
from actrec.cli.model_options import load, parser_for
from actrec.core.errors import ActrecError
lazy from actrec.core.settings import faults_of
lazy from actrec.datasets.table import Table

_OF_A_TABLE = (
    *("videos", "encoding", "sheet", "time_unit", "columns", "gaps", "cut"),
    *("annotation_rate", "point_seconds", "class_from", "only"),
)


def _options(arguments: list[str]) -> argparse.Namespace:
    parser = parser_for("evaluate", "Score a saved model on new labelled videos.", "the report")
    parser.add_argument("data", type=Path, help="a folder of class folders, a table, or annotations")
    parser.add_argument(
        "--region", action="append", metavar="NAME=X,Y,W,H", help="a rectangle to cut out (the model's)"
    )
    table = parser.add_argument_group("for a table")
    table.add_argument("--videos", type=Path, metavar="DIR", help="where its paths start (its own folder)")
    table.add_argument("--encoding", help="of its text (utf-8)")
    table.add_argument("--sheet", help="of a workbook")
    table.add_argument("--time-unit", metavar="UNIT", help="seconds, milliseconds, minutes or frames")
    table.add_argument(
        "--column", action="append", default=[], metavar="ROLE=HEADING", help="such as label=behaviour, or start=false"
    )
    table.add_argument("--gaps", help="background or ignore (as the model learnt them)")
    table.add_argument("--cut", action="store_true", default=None, help="score the segments as clips, and no timelines")
    exports = parser.add_argument_group("for a tool's annotations")
    exports.add_argument("--annotation-rate", type=float, metavar="FPS", help="at which they count frames")
    exports.add_argument("--point-seconds", type=float, metavar="S", help="the length of BORIS's point events")
    exports.add_argument("--class-from", metavar="value|tier", help="what names the class in ELAN")
    exports.add_argument("--only", action="append", metavar="NAME", help="an observation, tier or annotator to read")
    return parser.parse_args(arguments)


def _table(options: argparse.Namespace, usual: dict[str, Any]) -> Table | None:
    """If any of its options is given."""
    columns = {role: name != "false" and name for role, _, name in (each.partition("=") for each in options.column)}
    every: dict[str, Any] = vars(options) | {"columns": columns or None}
    given = {name: every[name] for name in _OF_A_TABLE if every[name] is not None}
    try:
        return Table(root=options.data, **usual | given) if given else None
    except ValidationError as error:
        raise ActrecError("; ".join(faults_of(error))) from error


def run(arguments: list[str]) -> None:
    model = load(options := _options(arguments))
    data = _table(options, model.table_settings) or options.data
    result = actrec.evaluate(model, data, rate=options.rate, regions=options.region, output_dir=options.output_dir)
    print(f"{result}\nReport: {options.output_dir / 'report.html'}")
