"""A timeline as a picture: a row for each class that occurs."""

import hashlib
import os
import warnings
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image

from actrec.core.atomic import atomic_path
from actrec.core.task import NO_ACTION
from actrec.temporal.timeline import Segment
from actrec.video.regions import Region


def _mark(video: Path, region: Region | None) -> str:
    mark = f"actrec's timeline of {hashlib.sha256(os.fsencode(video.resolve())).hexdigest()[:16]}"
    return f"{mark} {region.numbers}" if region else mark


def _is_free_for(path: Path, mark: str) -> bool:
    """Whether there is no such file, or it is an earlier plot of this video."""
    with suppress(OSError), Image.open(path) as image:
        return image.info.get("Source") == mark
    return not path.exists()


def plot_timeline(segments: Sequence[Segment], video: Path, folder: Path) -> Path:
    """Write a PNG that is named for the video, and return its path. A bar's height is its probability."""
    mark = _mark(video, region := segments[0].region)
    paths = (folder / f"{video.stem}{f'-{number}' * (number > 1)}.timeline.png" for number in count(1))
    path, title = (
        next(path for path in paths if _is_free_for(path, mark)),
        video.name.encode(errors="replace").decode() + (f" [{region.name}]" if region else ""),
    )
    names = [*sorted({name for segment in segments for name in segment.labels}), None]
    figure = Figure(figsize=(11, 1.2 + 0.32 * len(names)), layout="constrained")
    axes = figure.subplots()
    for row, name in enumerate(names):
        own = [each for each in segments if name in (each.labels or [None])]
        heights = [0.8 * each.scores[name] if name else 0.8 for each in own]
        widths, starts = [each.end - each.start for each in own], [each.start for each in own]
        axes.barh(row, widths, heights, starts, color=f"C{row % 7}" if name else "0.8")
    axes.set_yticks(range(len(names)), [name or NO_ACTION for name in names], parse_math=False)
    axes.set(xlabel="seconds", xlim=(0, segments[-1].end), ylim=(len(names) - 0.5, -0.5), axisbelow=True)
    axes.set_title(title, loc="left", parse_math=False)
    axes.grid(color="0.92")
    with atomic_path(path) as partial, warnings.catch_warnings():
        warnings.filterwarnings("ignore", message="Glyph")  # of a script that the font lacks
        figure.savefig(partial, format="png", dpi=110, metadata={"Source": mark})
    return path
