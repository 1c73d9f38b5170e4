"""Running the commands on small settings, in this process or in their own."""

import csv
import json
import re
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

from actrec.cli.main import main

CHECKOUT = Path(__file__).parents[1]
SMALL = ["dataset=folder", "trainer.max_epochs=20", "workers=1", "logger.mode=disabled"]


def overrides(root, folder, *extra):
    other_encoder = any(re.match(r"encoder=(?!fisher)|experiment=hfv|sweep=", each) for each in extra)
    paths = [f"dataset.root={root}", f"cache_dir={folder / 'cache'}", f"output_dir={folder / 'run'}"]
    return [*SMALL, *([] if other_encoder else ["encoder.n_components=8"]), *paths, *extra]


def call(*arguments):
    with patch.object(sys, "argv", ["actrec", *arguments]):
        main()


def read_run(folder):
    with (folder / "predictions.csv").open(encoding="utf-8", newline="") as table:
        return json.loads((folder / "metrics.json").read_bytes()), list(csv.DictReader(table))


def train(root, folder, *extra):
    """The metrics and the predictions of a run."""
    call("train", *overrides(root, folder, *extra))
    return read_run(folder / "run")


def start(script, *arguments, **options):
    command = [sys.executable, CHECKOUT / script, *arguments]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)
