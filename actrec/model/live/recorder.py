"""Saving a stream with its labels drawn on, each from the moment at which it was given."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

import numpy as np

from actrec.core.streams import Fed
from actrec.model.live.changes import Change
from actrec.model.live.following import Watcher
from actrec.temporal.exports.video import BITS_PER_PIXEL, captioned, showing
from actrec.video.live import MOST_GAP_SECONDS, Shot
from actrec.video.writer import DRAWING, write_video

Labelled = tuple[Shot, Sequence[Change]]


def _write(path: Path, given: Iterator[Labelled]) -> None:
    """At an even rate. Time that is missing from the stream is left out."""
    if (first := next(given, None)) is None:
        return
    reader = showing(video := first[0].video)
    shape, rate = reader.shape(video), reader.frame_rate(video)

    def frames() -> Iterator[np.ndarray]:
        due = first[0].second
        for shot, latest in chain([first], given):
            due = shot.second if shot.second - due > MOST_GAP_SECONDS else due
            while due < shot.second + 0.5 / rate:
                frame = shot.picture(shape)
                for change in latest or [Change(0, (), {})]:
                    x, y = change.region[1:3] if change.region else (0, 0)
                    frame = captioned(
                        frame, change.labels, (x * shape[1] // shot.video.shape[1], y * shape[0] // shot.video.shape[0])
                    )
                yield frame
                due += 1 / rate

    write_video(path, frames(), rate=rate, comment=DRAWING, bits_per_pixel=BITS_PER_PIXEL, fragmented=True)


@contextmanager
def recording(path: Path) -> Iterator[Watcher]:
    """The file is complete once the block is left, however that happens."""
    writer = Fed[Labelled, None](lambda given: _write(path, given))
    try:
        yield lambda shot, latest: writer.give((shot, latest))
    finally:
        writer.close()
