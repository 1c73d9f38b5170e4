"""The `draw` command."""

import argparse
from pathlib import Path

import actrec
lazy from actrec.video.paths import DRAWING_ENDING


def run(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="actrec draw", description="Draw a video's trajectories over it.")
    parser.add_argument("video", type=Path)
    parser.add_argument(
        "output", type=Path, nargs="?", help="an .mp4, or a .png or .jpg of the busiest frame (NAME.trajectories.mp4)"
    )
    options = parser.parse_args(arguments)
    actrec.draw(options.video, output := options.output or Path(options.video.absolute().stem + DRAWING_ENDING))
    print(output)
