"""The entry points. A command's own module loads only once it runs, so `--help` and workers start quickly."""

import argparse
import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

import hydra
from hydra.core.override_parser.types import Quote, QuotedString
from omegaconf import DictConfig

from actrec.errors import ActrecError

CONFIGURED = {"train": "train and score a recogniser", "extract": "fill the descriptor cache"}
PLAIN = {
    "compare": "gather runs into one table",
    "export": "write trajectories as the 2013 C++ tool does",
    "dashboard": "save a W&B workspace",
}
_PATH_KEYS = ("dataset.root", "output_dir", "cache_dir", "boxes_dir", "transfer.model", "features.weights")

# A wheel holds conf/ inside the package; a checkout has it beside the package.
_PACKAGE = Path(__file__).resolve().parents[1]
CONFIG_DIR = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"


def quote_paths(arguments: list[str]) -> list[str]:
    """Let paths be typed as they are. In a multirun a comma still separates values, so those are left to Hydra."""
    multirun = {"-m", "--multirun"} & set(arguments)
    quoted = []
    for argument in arguments:
        key, _, value = argument.partition("=")
        for_hydra = value == "null" or value.startswith(("'", '"')) or (multirun and "," in value)
        plain = re.sub(r"^fuse\.\w+\.", "", key) in _PATH_KEYS and not for_hydra
        quoted.append(f"{key}={QuotedString(value, Quote.single).with_quotes()}" if plain else argument)
    return quoted


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except (ActrecError, OSError) as error:
        sys.exit(f"Error: {error}")


def _show_log() -> None:
    log = logging.getLogger("actrec")
    log.setLevel(logging.INFO)
    log.handlers = [logging.StreamHandler()]
    log.propagate = False


def run(command: str) -> None:
    """Run a command on the arguments of the command line: Hydra's overrides, if it is one of `CONFIGURED`."""

    def task(config: DictConfig) -> object:
        _show_log()  # a launcher may have brought us to a new process
        if "shard" in config:  # a multirun's job, whose errors go back to the sweeper
            return import_module("actrec.cli.shard").run(command, **config.shard)
        with plain_errors():
            return import_module(f"actrec.cli.{command}").run(config)

    vars(task)["command"] = command  # for the sweeper
    _show_log()
    try:
        if command in PLAIN:
            with plain_errors():
                import_module(f"actrec.cli.{command}").run(sys.argv[1:])
        else:
            sys.argv[1:] = quote_paths(sys.argv[1:])
            hydra.main(config_path=str(CONFIG_DIR), config_name="config", version_base="1.3")(task)()
    except KeyboardInterrupt:
        advice = "" if command in PLAIN else " Finished work is cached, and the same command resumes it."
        print(f"\nInterrupted.{advice}", file=sys.stderr)
        sys.exit(130)


def main() -> None:
    parser = argparse.ArgumentParser(prog="actrec", description="Action recognition from little data.")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, purpose in (CONFIGURED | PLAIN).items():
        commands.add_parser(name, help=purpose, add_help=False)
    command = parser.parse_args(sys.argv[1:2]).command
    del sys.argv[1]
    run(command)
