"""The `compare` command."""

import argparse
from pathlib import Path

from actrec.core.spreadsheet import as_csv
from actrec.evaluation.comparison import as_markdown, find_runs, table


def run(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="actrec compare", description="Gather runs into one table, with the spread over splits."
    )
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN", help="a run's output_dir, or a folder above some")
    parser.add_argument("--csv", action="store_true", help="print CSV in place of Markdown")
    options = parser.parse_args(arguments)
    runs = find_runs(options.runs)
    print(as_csv(table(runs, decimals=3)) if options.csv else as_markdown(table(runs, decimals=1)), end="")
