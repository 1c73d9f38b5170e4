"""The `embed` command."""

import os
import sys
from pathlib import Path

lazy import numpy as np

from actrec.cli.model_options import load, parser_for
from actrec.core.errors import ActrecError, VideoError
from actrec.core.ownership import OutputFolder


def run(arguments: list[str]) -> None:
    parser = parser_for("embed", "Write the model's vector of each video as a .npy file.", "the files")
    parser.add_argument("videos", nargs="+", type=Path, metavar="VIDEO", help="files, or folders of them")
    options = parser.parse_intermixed_args(arguments)
    model = load(options)
    paths = list(dict.fromkeys(Path(os.path.abspath(path)) for path in model.files(options.videos)))  # noqa: PTH100 (it follows no links)
    places = [Path(os.path.abspath(place.expanduser())) for place in options.videos]  # noqa: PTH100
    root = os.path.commonpath([place.parent if place in paths else place for place in places])
    names = [path.relative_to(root).with_suffix(".npy") for path in paths]
    if len(set(names)) < len(names):
        raise ActrecError("Some of these videos differ only in their suffix, and would get one file. Embed them apart.")
    (output := OutputFolder(options.output_dir, "embedding", tuple(paths))).check(names=[x.as_posix() for x in names])
    failed = 0
    with output.replacing() as staging:
        for name, (path, vector) in zip(names, model.embed_all(paths, rate=options.rate), strict=True):
            if isinstance(vector, VideoError):
                failed += 1
                print(f"{path}: {vector}", file=sys.stderr)
            else:
                (staging / name).parent.mkdir(parents=True, exist_ok=True)
                np.save(staging / name, vector)
    print(f"{len(paths) - failed} vectors in {options.output_dir}")
    if failed:
        sys.exit(f"Error: {failed} of {len(paths)} videos cannot be read.")
