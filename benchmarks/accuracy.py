"""The score of `train.py` over all splits and several seeds, with its time and memory.

    python benchmarks/accuracy.py experiment=fv_svm features=idt dataset=jhmdb dataset.root=DIR --seeds 0 1 2

The runs share `cache_dir`, so only the first extracts.
"""

import argparse
import json
import tempfile
from pathlib import Path
from statistics import fmean

from commands import ACTREC, measure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    arguments, overrides = parser.parse_known_args()
    print(*overrides)
    scores = []
    for seed in arguments.seeds:
        with tempfile.TemporaryDirectory() as folder:
            cost = measure(*ACTREC, "train", "dataset.split=all", *overrides, f"seed={seed}", f"output_dir={folder}")
            metrics = json.loads(Path(folder, "metrics.json").read_bytes())
        scores.append(metrics["score"])
        splits = " ".join(f"{score:.1f}" for score in metrics["splits"].values())
        print(
            f"  seed {seed}: {scores[-1]:.2f} ({splits}) in {cost.wall_seconds:.0f} s, {cost.peak_mb:.0f} MB",
            flush=True,
        )
    print(f"  mean: {fmean(scores):.2f}", flush=True)


if __name__ == "__main__":
    main()
