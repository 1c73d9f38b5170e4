"""The 480-configuration sweep on real vectors, beside the same work as ordinary Lightning jobs.

    python benchmarks/sweep.py OUTPUT_DIR dataset=jhmdb dataset.root=DIR cache_dir=CACHE

The vectors are made first, untimed. The sweep's command is then timed whole, with its files, its W&B runs and the
winner's model. The baseline runs an even tenth of the grid for the same epochs, and its time is multiplied by ten.
"""

import argparse
import sys
import time
from pathlib import Path
from statistics import fmean

from commands import ACTREC, measure
from plain_lightning import even_sample, plain_job

from actrec.cli.config import Builder
from actrec.sweep.group import VectorGroup
from actrec.sweep.plan import Plan


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("overrides", nargs="+")
    folder, overrides = vars(parser.parse_args()).values()
    cache = next((each.partition("=")[2] for each in overrides if each.startswith("cache_dir=")), "cache")
    if any(Path(cache).glob("*/trials/*")):
        sys.exit(
            f"{cache} holds trials of an earlier sweep, which would be reused. Delete its trials and reduced folders."
        )
    measure(*ACTREC, "train", "experiment=fv_svm", *overrides, f"output_dir={folder / 'svm'}", "logger.mode=disabled")
    ours = measure(
        *ACTREC, "train", "-m", "experiment=hybrid_fv_pca", "sweep=hybrid480", *overrides, f"output_dir={folder}"
    )
    print(f"sweep: {ours.wall_seconds:.0f} s, {ours.peak_mb:.0f} MB", flush=True)

    configurations = Plan.load(folder).configurations
    grid = [Builder(each.settings).build("classifier") for each in configurations]
    vector_group = VectorGroup(built := Builder(configurations[0].settings).experiment(), dict(enumerate(grid)))
    epochs = [len(vector_group.trials(number)[0].curves["refit_loss"]) for number in range(len(grid))]
    fitter, parts, _ = built.fitted_branches(built.checked_videos.dataset.splits[0].train)
    _, inputs = grid[0].reduce(data := fitter.training_set(parts), built.device)
    sample, start = even_sample(grid), time.perf_counter()
    for number in sample:
        plain_job(grid[number], data, inputs, epochs[number], built.device)
    baseline = (time.perf_counter() - start) * len(grid) / len(sample)
    print(
        f"refit epochs: {fmean(epochs):.1f} in the grid, {fmean(epochs[number] for number in sample):.1f} in the sample"
    )
    print(f"baseline: {baseline:.0f} s, which is {baseline / ours.wall_seconds:.2f} times the sweep's")


if __name__ == "__main__":
    main()
