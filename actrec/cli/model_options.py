"""The arguments of the commands that use a saved model."""

import argparse
import os
import sys
from datetime import datetime
from pathlib import Path
from typing import NoReturn

from actrec.core.addresses import is_address, without_secrets
lazy from actrec.model.recognizer import Recognizer


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """The arguments that it repeats may hold a camera's password."""
        for argument in filter(is_address, sys.argv):
            message = message.replace(argument, without_secrets(argument))
        super().error(message)


def parser_for(command: str, description: str, written: str, *, model: bool = True) -> argparse.ArgumentParser:
    parser = _Parser(prog=f"actrec {command}", description=description)
    if model:
        parser.add_argument("model", type=Path, help="a model's folder, or its run's")
    folder = Path("outputs", f"{datetime.now():%Y-%m-%d_%H-%M-%S_%f}")
    parser.add_argument(
        "--output-dir", type=Path, default=folder, metavar="DIR", help=f"for {written} (outputs/<time>)"
    )
    parser.add_argument("--rate", type=float, metavar="FPS", help="the videos' true frames a second (their own)")
    parser.add_argument(
        "--trust", action="append", default=[], metavar="MODULE", help="run this module's code, for parts of your own"
    )
    parser.add_argument("--always-label", action="store_true", help="even what is unlike every class")
    parser.add_argument("--device", default="auto", help="auto, cpu, cuda or cuda:N (auto)")
    parser.add_argument("--workers", type=int, metavar="N", help="threads (one for each core)")
    return parser


def load(options: argparse.Namespace) -> Recognizer:
    sys.path += [os.curdir] * bool(options.trust)
    return Recognizer.load(
        options.model,
        device=options.device,
        workers=options.workers,
        refuse=not options.always_label,
        trust=options.trust,
    )
