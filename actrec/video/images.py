"""Videos that are stored as pictures: a folder of numbered frames, a TIFF stack, or a Norpix .seq file."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from actrec.core.errors import VideoError
from actrec.video import seq
from actrec.video.info import check_size
from actrec.video.source import Picture, Source

TIFF_SUFFIXES = (".tif", ".tiff")
IMAGE_SUFFIXES = (".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".webp", *TIFF_SUFFIXES)
TIFF_DESCRIPTION = 270

_NUMBERED = re.compile(r"(.*?)(\d+)(\D*)")
_FLOW = re.compile(r"(flow_?)?[xy]_|flow_")  # as the field's tools store it beside the frames


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as image:
            yield image
    except (OSError, ValueError, TypeError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
        raise VideoError(f"{path.name} is not a whole image ({error})") from error


def _pixels(image: Image.Image) -> np.ndarray:
    """RGB as uint8, or grey in the file's own deeper numbers."""
    check_size(image.height, image.width)
    if image.mode.startswith(("I", "F")):
        return np.nan_to_num(np.asarray(image).astype(np.float32 if image.mode == "F" else np.int32))
    return np.asarray(ImageOps.exif_transpose(image).convert("RGB"))


def _resized(pixels: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    if pixels.ndim == 2:
        return np.dstack([cv2.resize(pixels.astype(np.float32), shape[::-1], interpolation=cv2.INTER_AREA)] * 3)
    return cv2.resize(pixels, shape[::-1], interpolation=cv2.INTER_AREA)


def is_stack(path: Path) -> bool:
    """A damaged TIFF counts as one, so that it is reported."""
    with suppress(VideoError), _opened(path) as image:
        return getattr(image, "is_animated", False) or "\nimages=" in _description(image)
    return True


def _description(image: Image.Image) -> str:
    return str(image.getexif().get(TIFF_DESCRIPTION, ""))


def numbered_series(files: Sequence[Path]) -> list[list[Path]]:
    """The images among these `files` whose names differ only in their last number, in its order."""
    series = defaultdict(list)
    for path in files:
        if path.suffix.lower() in IMAGE_SUFFIXES and (name := _NUMBERED.fullmatch(path.stem)):
            series[name[1], name[3], path.suffix.lower()].append((int(name[2]), path))
    wanted = [each for (prefix, *_), each in series.items() if len(each) > 1 and not _FLOW.fullmatch(prefix)]
    return [[path for _, path in sorted(each)] for each in wanted]


class _Images(Source):
    """Frames that are decoded one by one. In place of a damaged one, the last whole one is held, as by a player."""

    frames: Sequence[object]

    def read(self, path: Path, number: int) -> np.ndarray:
        raise NotImplementedError

    def _picture(self, path: Path, number: int, shape: tuple[int, int]) -> np.ndarray:
        for earlier in range(number, 0, -1):
            with suppress(VideoError):
                return _resized(self.read(path, earlier), shape)
        return _resized(self.read(path, 0), shape)

    def pictures(self, path: Path, start: int) -> Iterator[Picture]:
        return (partial(self._picture, path, number) for number in range(start, len(self.frames)))


@dataclass(frozen=True, eq=False)
class FrameFolder(_Images):
    """A folder of images as a video. `frames` are the files' names."""

    frames: Sequence[str]

    @classmethod
    def of(cls, files: Sequence[Path]) -> FrameFolder:
        if not (series := numbered_series(files)):
            raise VideoError("it is a folder, and holds no numbered frames")
        if len(series) > 1:
            names = " and ".join(each[0].name for each in series[:2])
            raise VideoError(f"it holds several series of frames, such as {names}; give each a folder of its own")
        return cls([path.name for path in series[0]])

    def read(self, path: Path, number: int) -> np.ndarray:
        with _opened(path / self.frames[number]) as image:
            return _pixels(image)


@dataclass(frozen=True, eq=False)
class SeqFile(_Images):
    """A .seq file as a video. `frames` are the places of the JPEGs in the file."""

    frames: Sequence[range]

    def read(self, path: Path, number: int) -> np.ndarray:
        return seq.read_image(path, self.frames[number])


@dataclass(frozen=True, eq=False)
class TiffStack(_Images):
    """A TIFF stack as a video. Its pages form a chain, which has to be followed from the first."""

    frames: range

    @classmethod
    def of(cls, path: Path) -> TiffStack:
        with _opened(path) as image:
            sizes = {name: int(n) for name, n in re.findall(r"^(\w+)=(\d+)$", _description(image), re.MULTILINE)}
            count = 1
            with suppress(OSError, ValueError, TypeError, SyntaxError, EOFError):  # its end, or where it is cut off
                while True:
                    image.seek(count)
                    count += 1
        if sizes.get("channels", 1) > 1 or min(sizes.get("slices", 1), sizes.get("frames", 1)) > 1:
            raise VideoError("it is an ImageJ hyperstack; save one channel and slice of it, or convert it to RGB")
        if count == 1 < sizes.get("images", 1):
            raise VideoError("it is an ImageJ stack without pages; save it as an image sequence or an AVI")
        return cls(range(count))

    def entry(self, start: int) -> int:
        return 0

    def read(self, path: Path, number: int) -> np.ndarray:
        with _opened(path) as image:
            image.seek(number)
            return _pixels(image)

    def pictures(self, path: Path, start: int) -> Iterator[Picture]:
        with _opened(path) as image:
            for number in self.frames[start:]:
                picture: Callable[..., np.ndarray] = partial(self._picture, path, number)
                with suppress(OSError, ValueError):
                    image.seek(number)
                    picture = partial(_resized, _pixels(image))
                yield picture


def images_of(path: Path, files: Callable[[Path], Sequence[Path]]) -> tuple[_Images, float | None] | None:
    """The source and its frames a second, if it states them. None for any other kind of video."""
    if path.is_dir():
        return FrameFolder.of(files(path)), None
    if path.suffix.lower() in TIFF_SUFFIXES:
        return TiffStack.of(path), None
    if path.suffix.lower() == ".seq":
        rate = seq.read_rate(path)
        return SeqFile(list(seq.places(path))), rate if 0 < rate < np.inf else None
    return None
