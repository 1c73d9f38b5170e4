"""The entry points. A command's own module loads only once it runs, so `--help` and workers start quickly."""

import argparse
import atexit
import gc
import io
import logging
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

lazy import hydra

from actrec.core.errors import ActrecError
lazy from actrec.cli import hints, overrides

COMMANDS = {
    "check": "describe a data set, find its faults, and estimate time and disk",
    "train": "train and score a recogniser",
    "predict": "label videos with a saved model",
    "evaluate": "score a saved model on new labelled videos",
    "embed": "write each video's vector as a .npy file",
    "draw": "draw a video's trajectories over it",
    "extract": "fill the descriptor cache",
    "compare": "gather runs into one table",
    "export": "write trajectories as the 2013 C++ tool does",
    "dashboard": "save a W&B workspace",
}
YOUNG_OBJECTS = 50_000  # at Python's 700, the collector slows the imports, and the exit, by a fifth
CONFIGURED = ("check", "train", "extract")

# A wheel holds conf/ inside the package; a checkout has it beside the package.
_PACKAGE = Path(__file__).resolve().parents[1]
CONFIG_DIR = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (ActrecError, OSError) as error:
        sys.exit(f"Error: {error}")
    except ModuleNotFoundError as error:
        sys.exit(f"Error: {error}. A small install only predicts, from trajectories: `pip install .` adds the rest.")


def _skip_last_collection() -> None:
    """It is slow. But without it, Triton reports its own objects as leaks."""
    if "triton" not in sys.modules:
        gc.freeze()


def _show_log() -> None:
    log = logging.getLogger("actrec")
    log.setLevel(logging.INFO)
    log.handlers = [logging.StreamHandler()]
    log.propagate = False


def _run_with_hydra(command: str, task: Callable[[Any], object]) -> None:
    with plain_errors():
        hints.refuse_settings_as_options(sys.argv[1:], CONFIG_DIR)
        sys.argv[1:] = overrides.for_hydra(command, sys.argv[1:])
    with hints.hinting(sys.argv[1:], CONFIG_DIR):
        hydra.main(config_path=str(CONFIG_DIR), config_name="config", version_base="1.3")(task)()


def run(command: str) -> None:
    """Run a command on the arguments of the command line: Hydra's overrides, if it is one of `CONFIGURED`."""

    def task(config: Any) -> object:
        _show_log()  # a launcher may have brought us to a new process
        if "shard" in config:  # a multirun's job, whose errors go back to the sweeper
            return import_module("actrec.cli.shard").run(command, **config.shard)
        with plain_errors():
            return import_module(f"actrec.cli.{command}").run(config)

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # names in any script, on any terminal
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that temporary files are removed
    gc.set_threshold(YOUNG_OBJECTS)
    atexit.register(_skip_last_collection)
    vars(task)["command"] = command  # for the sweeper
    _show_log()
    try:
        if command in CONFIGURED:
            _run_with_hydra(command, task)
        else:
            with plain_errors():
                import_module(f"actrec.cli.{command}").run(sys.argv[1:])
    except KeyboardInterrupt:
        advice = " Finished work is cached, and the same command resumes it." * (command in {"train", "extract"})
        print(f"\nInterrupted.{advice}", file=sys.stderr)
        sys.exit(130)


def main() -> None:
    parser = argparse.ArgumentParser(prog="actrec", description="Action recognition from little data.")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, purpose in COMMANDS.items():
        commands.add_parser(name, help=purpose, add_help=False)
    command = parser.parse_args(sys.argv[1:2]).command
    del sys.argv[1]
    run(command)
