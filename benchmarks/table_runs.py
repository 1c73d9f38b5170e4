"""The training runs behind the docs' tables. Each has a folder that is named for its overrides, and is made once."""

import csv
import hashlib
import json
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from commands import ACTREC, measure

SETS = {
    "jhmdb": ("jhmdb", "jhmdb"),
    "egogestar": ("folder", "egogestar/gestures"),
    "ucf16": ("ucf101", "ucf16"),
}


@dataclass(frozen=True)
class Runs:
    """`data` holds the sets. Every run also gets the `shared` overrides, which must not change a score."""

    data: Path
    output: Path
    shared: Sequence[str]

    def root(self, name: str) -> Path:
        return self.data / SETS[name][1]

    def folder(self, *words: str) -> Path:
        return self.output / hashlib.sha256(" ".join(words).encode()).hexdigest()[:12]

    def train(self, name: str, overrides: str, *, keep_model: bool = False) -> Path:
        """Over all the splits of the set with this `name`, unless the `overrides` say otherwise."""
        folder = self.folder(name, *overrides.split())
        if not ((folder / "metrics.json").exists() or (folder / "sweep.csv").exists()):
            data = f"dataset={SETS[name][0]}", f"dataset.root={self.root(name)}", "dataset.split=all"
            places = "logger.mode=disabled", f"output_dir={folder}"
            measure(*ACTREC, "train", *data, *overrides.split(), *self.shared, *places)
            for model in [] if keep_model else list(folder.rglob("model")):
                shutil.rmtree(model)
        return folder

    def metrics(self, name: str, overrides: str) -> dict[str, Any]:
        return json.loads((self.train(name, overrides) / "metrics.json").read_bytes())

    def spread(self, name: str, overrides: str) -> str:
        """The mean and standard deviation over the splits."""
        scores = self.metrics(name, overrides)["splits"].values()
        return f"{fmean(scores):.1f} ± {stdev(scores):.1f}"

    def mean(self, name: str, overrides: str, n_seeds: int = 1) -> str:
        seeded = [overrides, *(f"{overrides} seed={seed}" for seed in range(1, n_seeds))]
        return f"{fmean(self.metrics(name, each)['score'] for each in seeded):.1f}"


def rows_of(table: Path) -> list[dict[str, str]]:
    with table.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))
