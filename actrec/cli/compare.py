"""The `compare` command."""

import argparse
from pathlib import Path

from actrec.evaluation.comparison import as_csv, as_markdown, find_runs, table


def _picture(name: str) -> Path:
    if Path(name).suffix.lower() not in {".png", ".svg", ".pdf"}:
        raise argparse.ArgumentTypeError(f"{name} should end in .png, .svg or .pdf")
    return Path(name)


def run(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="actrec compare", description="Gather runs into one table, with the spread over splits."
    )
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN", help="a run's output_dir, or a folder above some")
    parser.add_argument("--csv", action="store_true", help="print CSV in place of Markdown")
    parser.add_argument("--plot", type=_picture, metavar="FILE", help="also draw the scores, as .png, .svg or .pdf")
    options = parser.parse_args(arguments)
    runs = find_runs(options.runs)
    if options.plot:
        from actrec.evaluation.plot import save_plot  # noqa: PLC0415 (slow to import)

        save_plot(runs, options.plot)
    print(as_csv(table(runs, decimals=3)) if options.csv else as_markdown(table(runs, decimals=1)), end="")
