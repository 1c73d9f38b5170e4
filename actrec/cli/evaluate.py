"""The `evaluate` command."""

from pathlib import Path

import actrec
from actrec.cli.model_options import load, parser_for


def run(arguments: list[str]) -> None:
    parser = parser_for("evaluate", "Score a saved model on new labelled videos.", "the report")
    parser.add_argument("data", type=Path, help="a folder of class folders, or a table")
    parser.add_argument("--videos", type=Path, metavar="DIR", help="where a table's paths start (its own folder)")
    options = parser.parse_args(arguments)
    model, data = load(options), options.data
    if options.videos:
        from actrec.datasets.table import Table  # noqa: PLC0415 (--help does without)

        data = Table(root=data, videos=options.videos, classes=tuple(model.classes))
    result = actrec.evaluate(model, data, output_dir=options.output_dir)
    print(f"{result}\nReport: {options.output_dir / 'report.html'}")
