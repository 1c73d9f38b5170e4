"""The `check` command, which takes the arguments of `train`."""

import sys

from omegaconf import DictConfig

from actrec.cli.config import Builder
from actrec.cli.train import experiment
from actrec.training.overview import overview


def run(config: DictConfig) -> None:
    builder = Builder(config)
    classifier = builder.build("classifier")
    print(found := overview(experiment(builder), classifier))
    if found.faults:
        sys.exit(1)
