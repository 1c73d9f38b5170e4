"""The training of the 480-configuration sweep at UCF-101's size, on generated vectors, beside ordinary Lightning jobs.

    python benchmarks/sweep_gpu.py [--device cuda] [--videos 9537] [--dimensions 4096] [--classes 101] [--epochs 50]

It needs no videos, Hydra or W&B. The vectors stand for those after the PCA, whose time is not counted. The baseline
runs an even tenth of the grid for the same epochs, and its time is multiplied by ten.
"""

import argparse
import time
from itertools import product
from typing import cast

import bare_host  # noqa: F401
import torch
from plain_lightning import even_sample, plain_job
from scale import generated

from actrec.cache.store import make_key
from actrec.classifiers.hybrid import HybridClassifier, Inputs
from actrec.sweep.trials import TrialRunner, stacks

SIGNAL = 0.05


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", type=torch.device, default="cuda")
    for name, default in {"videos": 9537, "dimensions": 4096, "classes": 101, "epochs": 50}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--widths", type=int, nargs="+", default=[512, 1024, 2048, 4096])
    parser.add_argument("--no-baseline", action="store_true")
    options = parser.parse_args()
    device, data = options.device, generated(options.videos, options.dimensions, options.classes, SIGNAL)
    grid = [
        HybridClassifier(batch_size=batch, width=width, depth=depth, dropout=tenths / 10, max_epochs=options.epochs)
        for batch, width, depth, tenths in product((128, 256, 512), options.widths, range(1, 5), range(10))
    ]
    test = data.vectors[: 2 * options.videos // 5]
    given = {"choosing": data.vectors, "final": data.vectors, "test": test}
    runner, epochs = TrialRunner(lambda: (data, test), seed=0, device=device, remember=lambda *_: given), {}
    start = time.perf_counter()
    for stack in stacks(grid, lambda each: each.stack_size(options.dimensions, options.classes, device)):
        for classifier, trial in zip(stack, runner.run(cast(list[HybridClassifier], stack)), strict=True):
            if isinstance(trial, str):
                raise SystemExit(trial)
            epochs[make_key(classifier.key)] = len(trial.curves["refit_loss"])
    ours = time.perf_counter() - start
    print(f"sweep: {ours:.0f} s for {len(grid)} configurations, of which {len(epochs)} differ", flush=True)
    if options.no_baseline:
        return
    sample, start = even_sample(grid), time.perf_counter()
    for each in (grid[number] for number in sample):
        plain_job(each, data, Inputs(data.vectors, data.vectors), epochs[make_key(each.key)], device)
    baseline = (time.perf_counter() - start) * len(grid) / len(sample)
    print(f"baseline: {baseline:.0f} s, which is {baseline / ours:.1f} times the sweep's")


if __name__ == "__main__":
    main()
