"""The `check` command, which takes the arguments of `train`."""

import sys

from omegaconf import DictConfig

from actrec.cli.config import Builder
from actrec.training.overview import overview


def run(config: DictConfig) -> None:
    builder = Builder(config)
    print(found := overview(builder.experiment(), builder.settings.classifier))
    if found.faults:
        sys.exit(1)
