"""A command of this checkout beside the same command of another, each timed whole and from an empty cache.

    git worktree add ../before HEAD~1
    python benchmarks/against.py ../before check FOLDER
    python benchmarks/against.py ../before extract dataset=jhmdb dataset.root=DIR

Both run in this environment, so the other must work with its Python and libraries.
"""

import argparse
import os
import tempfile
from functools import partial
from pathlib import Path
from statistics import median

from commands import ACTREC, measure


def megabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


def run(checkout: Path, command: list[str]) -> dict[str, float]:
    os.environ["PYTHONPATH"] = str(checkout.resolve())
    with tempfile.TemporaryDirectory() as folder:
        cost = measure("-P", *ACTREC, *command, f"cache_dir={folder}/cache", f"output_dir={folder}/run")
        return cost._asdict() | {
            "cache_mb": megabytes(Path(folder, "cache")),
            "model_mb": megabytes(Path(folder, "run/model")),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("other", type=Path)
    parser.add_argument("command", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    runners = [partial(run, checkout, options.command) for checkout in (Path(__file__).parents[1], options.other)]
    ours, theirs = zip(*([runner() for runner in runners] for _ in range(options.rounds)), strict=True)
    for name in (name for name in theirs[0] if theirs[0][name]):
        now, then = (median(cost[name] for cost in costs) for costs in (ours, theirs))
        print(f"{name:12} {now:8.1f} against {then:8.1f}: {now / then:.2f}")


if __name__ == "__main__":
    main()
