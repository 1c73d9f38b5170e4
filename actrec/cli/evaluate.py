"""The `evaluate` command."""

from pathlib import Path

import actrec
from actrec.cli.model_options import load, parser_for


def run(arguments: list[str]) -> None:
    parser = parser_for("evaluate", "Score a saved model on new labelled videos.", "the report")
    parser.add_argument("data", type=Path, help="a folder of class folders, or a table")
    options = parser.parse_args(arguments)
    result = actrec.evaluate(load(options), options.data, output_dir=options.output_dir)
    print(f"{result}\nReport: {options.output_dir / 'report.html'}")
