"""The `export` command, which takes the 2013 C++ tool's options and prints its rows."""

import argparse
import sys
from pathlib import Path

from pydantic import ValidationError

from actrec.core.errors import ActrecError, VideoError
from actrec.core.settings import faults_of
from actrec.features.idt.export import export
from actrec.features.idt.extractor import IDT, WITHOUT_SHORTCUTS
from actrec.video.file import VideoFile

SETTINGS = {
    "-L": ("length", "steps in a trajectory"),
    "-W": ("spacing", "the seeding grid, in pixels"),
    "-N": ("window", "the side of the descriptor window, in pixels"),
    "-s": ("cells", "cells along each side of it"),
    "-t": ("time_cells", "cells in time"),
    "-A": ("max_levels", "the most pyramid levels"),
    "-I": ("seed_every", "frames between seedings"),
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="actrec export", description="Print a video's trajectories in the text format of the 2013 C++ tool."
    )
    parser.add_argument("video", type=Path)
    parser.add_argument("-S", dest="first", type=int, default=0, help="the first frame, counted from 0")
    parser.add_argument("-E", dest="last", type=int, default=2**31, help="the last frame")
    for flag, (name, meaning) in SETTINGS.items():
        parser.add_argument(flag, dest=name, type=int, default=getattr(IDT(), name), help=f"{meaning} (%(default)s)")
    parser.add_argument("-H", dest="boxes", type=Path, help="a .bb file of person boxes")
    parser.add_argument("--tuned", action="store_true", help="use features=idt, far faster, not idt_reference")
    return parser


def run(arguments: list[str]) -> None:
    options = _parser().parse_args(arguments)
    settings = {name: getattr(options, name) for name, _ in SETTINGS.values()}
    try:
        idt = IDT(**settings, **({} if options.tuned else WITHOUT_SHORTCUTS))
    except ValidationError as error:
        raise ActrecError("; ".join(faults_of(error))) from error
    video = VideoFile(options.video, span=range(options.first, options.last + 1), boxes=options.boxes)
    try:
        sys.stdout.buffer.writelines(export(idt, video))
        sys.stdout.flush()
    except VideoError as error:
        raise VideoError(f"{options.video}: {error}") from error
