"""A video with the trajectories that iDT keeps drawn over it."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from os import PathLike
from pathlib import Path

import cv2
import numpy as np

from actrec.core.atomic import atomic_path
from actrec.core.errors import ActrecError, VideoError
from actrec.core.progress import progress_bar
from actrec.features.idt import IDT
from actrec.features.idt.backlog import Trajectories
from actrec.features.idt.tracks import END_FRAME, SCALE
from actrec.video.file import VideoFile
from actrec.video.reader import VideoReader, inspect
from actrec.video.writer import DRAWING, write_video

SHOWN_SIDE = 480
N_HUES = 12
MAX_TRAILS = 1500
FRACTION_BITS = 4

_COLOURS = cv2.cvtColor(
    np.array([[(180 * hue // N_HUES, 220, 255) for hue in range(N_HUES)]], np.uint8), cv2.COLOR_HSV2RGB
)[0]


def trails(batches: Iterable[Trajectories], length: int, n_frames: int) -> Iterator[list[np.ndarray]]:
    """For each frame, the (steps, 2) path so far of each track that passes through it and will be kept."""
    batches, waiting, known = iter(batches), deque[tuple[int, np.ndarray]](), 0
    for frame in range(n_frames):
        while known < frame + 2 * length and (batch := next(batches, None)) is not None:
            starts = batch.headers[:, END_FRAME].astype(int) - length
            waiting.extend(zip(starts.tolist(), (batch.paths + 0.5) * batch.headers[:, SCALE, None, None], strict=True))
            known += 1
        while waiting and waiting[0][0] + length <= frame:
            waiting.popleft()
        yield [path[: frame - start + 1] for start, path in waiting if start < frame]


def _painted(frame: np.ndarray, paths: list[np.ndarray], zoom: float) -> np.ndarray:
    """Colour gives the direction. Where tracks are very dense, an even share of them is shown."""
    picture = cv2.convertScaleAbs(frame, alpha=0.75)
    for path in paths[:: 1 + len(paths) // MAX_TRAILS]:
        dx, dy = path[-1] - path[0]
        colour = _COLOURS[round(np.arctan2(dy, dx) / (2 * np.pi) * N_HUES) % N_HUES].tolist()
        points = ((path * zoom - 0.5) * 2**FRACTION_BITS).astype(np.int32)
        cv2.polylines(picture, [points], False, colour, 1, cv2.LINE_AA, FRACTION_BITS)
    return picture


def draw(video: str | PathLike[str], output: str | PathLike[str]) -> None:
    """Write an .mp4 or, as a .png or .jpg, the frame with the most trajectories. They are those of the working size."""
    file, output, idt = VideoFile(Path(video).expanduser()), Path(output).expanduser(), IDT()
    if (suffix := output.suffix.lower()) not in {".mp4", ".png", ".jpg"}:
        raise ActrecError(f"Cannot write {output}. Expected a name that ends in .mp4, .png or .jpg.")
    if output.exists():
        raise ActrecError(f"{output} exists. Remove it, or give another name.")
    try:
        info = inspect(file)
    except VideoError as error:
        raise VideoError(f"{video}: {error}") from error
    reader = VideoReader().fitted_to([info])
    shown, n_frames = replace(reader, short_side=SHOWN_SIDE), reader.length(info)
    zoom = shown.shape(info)[0] / reader.shape(info)[0]
    paths = trails(idt.trajectories(reader.frames(file)), idt.length, n_frames)
    pairs = progress_bar(
        zip(shown.frames(file), paths, strict=False), total=n_frames, title="Drawing", unit="frame", delay=2
    )
    if suffix == ".mp4":
        write_video(
            output, (_painted(frame, own, zoom) for frame, own in pairs), rate=reader.frame_rate(info), comment=DRAWING
        )
        return
    frame, own = max(pairs, key=lambda pair: sum(map(len, pair[1])))
    busiest = _painted(frame, own, zoom)
    with atomic_path(output) as partial:
        partial.write_bytes(cv2.imencode(suffix, cv2.cvtColor(busiest, cv2.COLOR_RGB2BGR))[1].data)
