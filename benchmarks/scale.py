"""The classifiers at UCF-101's size, on generated vectors. Each runs in a process of its own.

    python benchmarks/scale.py [pca svm span epoch] [--videos 13320] [--device cpu]

All the vectors are trained on, and stay in memory throughout. Some more are tested on. Linux only.
"""

import argparse
import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor

import bare_host  # noqa: F401
import numpy as np
import torch

from actrec.classifiers.base import TrainingSet
from actrec.classifiers.hybrid import HybridClassifier, reduced
from actrec.classifiers.svm import LinearSVM
from actrec.core.task import Task

N_FEATURES, N_CLASSES, N_TESTED = 116_736, 101, 303
SIGNAL = 0.03
JOBS = ("pca", "svm", "span", "epoch")


def generated(n_videos: int, n_features: int, n_classes: int, signal: float) -> TrainingSet:
    """Unit vectors about their classes' centres, near enough to be confused. A fifth are a fold."""
    torch.manual_seed(0)
    labels, centres = torch.arange(n_videos) % n_classes, signal * torch.randn(n_classes, n_features)
    vectors = torch.empty(n_videos, n_features)
    for block, own in zip(vectors.split(256), labels.split(256), strict=True):
        torch.nn.functional.normalize(block.normal_() + centres[own], out=block)
    task, targets = Task(classes=[*map(str, range(n_classes))]), labels[:, None] == torch.arange(n_classes)
    return TrainingSet(vectors, targets, task, [np.arange(n_videos // 5)])


def run(job: str, n_train: int, device: torch.device) -> str:
    every = generated(n_train + N_TESTED, N_FEATURES, N_CLASSES, SIGNAL)
    data = TrainingSet(every.vectors[:n_train], every.targets[:n_train], every.task)
    start = time.perf_counter()
    if job == "pca":
        pca, _ = HybridClassifier().reduce(data, device)
        outcome = f"{reduced(pca, every.vectors[n_train:]).shape[1]} dimensions"
    else:
        classifier = {
            "svm": LinearSVM(),
            "span": HybridClassifier(reduction="supervised", width=512),
            "epoch": HybridClassifier(reduction="supervised", span=False, width=512, max_epochs=1),
        }[job]
        classifier.fit(data._replace(folds=[np.arange(n_train // 5)] * (job != "epoch")), seed=0, device=device)
        scores = classifier.scores(every.vectors[n_train:]).numpy()
        outcome = f"accuracy {every.task.score(every.targets[n_train:].numpy(), scores):.1f}"
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return f"{job}: {time.perf_counter() - start:.0f} s, {peak:.1f} GB, {outcome}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("jobs", nargs="*", default=JOBS)
    parser.add_argument("--videos", type=int, default=13320)
    parser.add_argument("--device", type=torch.device, default="cpu")
    options = parser.parse_args()
    for job in options.jobs:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            print(pool.submit(run, job, options.videos, options.device).result(), flush=True)


if __name__ == "__main__":
    main()
