"""A video with its labels drawn on."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from actrec.core.progress import progress_bar
from actrec.temporal.exports.bouts import Labelled
from actrec.video.info import VideoInfo
from actrec.video.reader import MAX_RATE, VideoReader
from actrec.video.writer import DRAWING, write_video

LEAST_SIDE, MOST_SIDE = 360, 720
BITS_PER_PIXEL = 0.2
TEXT_SHARE = 1 / 16  # of the frame's height


def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """Matplotlib's has far more letters than Pillow's own."""
    if (library := find_spec("matplotlib")) and library.origin:
        return ImageFont.truetype(Path(library.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf", size)
    return ImageFont.load_default(size)


@lru_cache(64)
def _caption(text: str, size: int) -> np.ndarray:
    font, margin = _font(size), size // 4
    picture = Image.new("RGB", (round(font.getlength(text)) + 2 * margin, round(1.2 * size) + 2 * margin), (20, 30, 50))
    ImageDraw.Draw(picture).text((margin, margin), text, "white", font)
    return np.asarray(picture)


def captioned(frame: np.ndarray, labels: Sequence[str], corner: tuple[int, int] = (0, 0)) -> np.ndarray:
    """A copy with the labels at this x and y, and with sides that are even, as codecs want them."""
    frame = frame[: len(frame) // 2 * 2, : frame.shape[1] // 2 * 2, :3].copy()
    if labels:
        caption, room = (
            _caption(" + ".join(labels), max(round(TEXT_SHARE * len(frame)), 10)),
            frame[corner[1] :, corner[0] :],
        )
        room[: len(caption), : caption.shape[1]] = caption[: len(room), : room.shape[1]]
    return frame


def showing(info: VideoInfo) -> VideoReader:
    """A reader at a size on which text can be read."""
    return VideoReader(short_side=min(max(min(info.shape), LEAST_SIDE), MOST_SIDE), rate=min(info.rate, MAX_RATE))


def write_labelled(recording: Labelled, path: Path) -> None:
    video, _, segments = recording
    reader, starts = showing(info := video.whole), [segment.start for segment in segments]
    seconds = reader.seconds_of(info, range(reader.length(info) + 1))

    def frames() -> Iterator[np.ndarray]:
        for number, frame in enumerate(
            progress_bar(reader.frames(video), total=len(seconds) - 1, title="Drawing", leave=False)
        ):
            middle = seconds[min(number, len(seconds) - 1)] + 0.5 / reader.frame_rate(info)
            yield captioned(frame, segments[max(bisect_right(starts, middle) - 1, 0)].labels)

    write_video(path, frames(), rate=reader.frame_rate(info), comment=DRAWING, bits_per_pixel=BITS_PER_PIXEL)
