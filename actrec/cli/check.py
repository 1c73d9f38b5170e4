"""The `check` command, which takes the arguments of `train`."""

import sys

from omegaconf import DictConfig

from actrec.cli.config import Builder
from actrec.cli.train import experiment
from actrec.survey import survey


def run(config: DictConfig) -> None:
    builder = Builder(config)
    classifier = builder.build("classifier")
    print(found := survey(experiment(builder), classifier))
    if found.faults:
        sys.exit(1)
