"""All that has to be known of a video before it is read. Each file is examined once."""

import stat
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from actrec.core.errors import VideoError
from actrec.core.remembered import remembered
from actrec.video.corrections import Levels, has_dark_sides, picture_within_bars
from actrec.video.images import images_of
from actrec.video.info import ASSUMED_RATE, VideoInfo, check_size
from actrec.video.paths import visible
from actrec.video.scan import scan
from actrec.video.source import Picture, Source, keeping_places

THUMBNAIL = (32, 32)
N_SAMPLES = 8


class Index(NamedTuple):
    """Where a file's frames are, and when. `thumbnail` is the first frame in grey, and `comment` the file's own.

    Release 0.1.0 took packets for frames and corrected no picture, so its cache entries for this video may be wrong:
    those of reads that begin at `revised_from` or later and, if `revised_working`, those at a working size and rate.
    """

    info: VideoInfo
    source: Source
    levels: Levels | None = None
    thumbnail: np.ndarray = np.empty(0, np.uint8)
    comment: str = ""
    revised_from: int | None = None
    revised_working: bool = False

    def convert(self, picture: Picture, shape: tuple[int, int]) -> np.ndarray:
        """To (height, width, 3) uint8 RGB."""
        return self.levels(picture(shape)) if self.levels else picture(shape)

    def pictures_at(self, path: Path, numbers: Iterable[int]) -> Iterator[Picture]:
        with keeping_places():
            for number in numbers:
                yield from self.source.part(path, range(number, number + 1))

    def samples(self, path: Path) -> Iterator[Picture]:
        """Spread evenly over the video."""
        middles = (2 * np.arange(N_SAMPLES) + 1) * self.info.frames // (2 * N_SAMPLES)
        return self.pictures_at(path, np.unique(middles).tolist())

    def small(self, picture: Picture) -> np.ndarray:
        """A thumbnail of what lies within any bars."""
        if not (box := self.info.picture):
            return cv2.cvtColor(self.convert(picture, THUMBNAIL), cv2.COLOR_RGB2GRAY)
        grey = cv2.cvtColor(self.convert(picture, self.info.shape), cv2.COLOR_RGB2GRAY)
        return cv2.resize(box.cut(grey), THUMBNAIL, interpolation=cv2.INTER_AREA)


def _opened(path: Path) -> tuple[Index, Picture, bool]:
    """The frames and their times, the first picture, and whether it is PQ HDR."""
    if images := images_of(path, visible):
        source, rate = images
        if not source.frames:
            raise VideoError("no frame could be decoded")
        check_size(*(shape := source.read(path, 0).shape[:2]))
        info = VideoInfo(shape, 1, rate or ASSUMED_RATE, len(source.frames), rated=bool(rate))
        return Index(info, source, revised_working=not rate), next(source.pictures(path, 0)), False
    found = scan(path)
    index = Index(
        found.info,
        found.source,
        comment=found.comment,
        revised_from=found.needs_proof_from if found.is_first_stream else 0,
        revised_working=found.packets_mislead
        or found.interlaced
        or found.info.long_pauses.size > 0
        or not found.info.rated,
    )
    return index, found.first, found.pq


@remembered
def index_of(path: Path) -> Index:
    try:
        status = path.stat()
        if not (status.st_size or stat.S_ISDIR(status.st_mode)):
            raise VideoError("the file is empty")
        index, first, pq = _opened(path)
    except OSError as error:
        raise VideoError(f"cannot be opened ({error.strerror})") from error
    shape = index.info.shape
    if (small := first(THUMBNAIL)).dtype != np.uint8:
        levels = Levels.measured((picture(shape) for picture in (first, *index.samples(path))), pq=pq)
        index, small = index._replace(levels=levels, revised_from=0), levels(small)
    if has_dark_sides(small) and (
        box := picture_within_bars(map(partial(index.convert, shape=shape), index.samples(path)))
    ):
        index = index._replace(info=index.info._replace(picture=box), revised_working=True)
        return index._replace(thumbnail=index.small(first))
    return index._replace(thumbnail=cv2.cvtColor(small, cv2.COLOR_RGB2GRAY))


def probe(path: Path) -> VideoInfo:
    return index_of(path).info
