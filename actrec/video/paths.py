"""Finding videos on disk."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path

from actrec.core.errors import ActrecError, first_few
from actrec.core.ownership import is_output
from actrec.video.images import TIFF_SUFFIXES, is_stack, numbered_series

log = logging.getLogger(__name__)

VIDEO_SUFFIXES = (
    *(".264", ".265", ".3g2", ".3gp", ".asf", ".avi", ".dav", ".divx", ".dv", ".f4v", ".flv", ".gif", ".h264"),
    *(".h265", ".hevc", ".ivf", ".m2t", ".m2ts", ".m2v", ".m4v", ".mjpeg", ".mjpg", ".mkv", ".mod", ".mov", ".mp4"),
    *(".mpeg", ".mpg", ".mts", ".mxf", ".nut", ".ogv", ".qt", ".rm", ".rmvb", ".seq", ".tod", ".ts", ".vob"),
    *(".webm", ".wmv", ".y4m", *TIFF_SUFFIXES),
)
TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx")
ANNOTATION_SUFFIXES = (".boris", ".eaf", ".json", ".jsonl", ".srt", ".txt", *TABLE_SUFFIXES)
DRAWING_ENDING, LABELLED_ENDING = ".trajectories.mp4", ".labelled.mp4"


def visible(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX")))


def _is_video(path: Path) -> bool:
    suffix = path.suffix.lower()
    return suffix in VIDEO_SUFFIXES and (suffix not in TIFF_SUFFIXES or is_stack(path))


def is_frame_folder(path: Path) -> bool:
    """Whether it is itself a video: it holds numbered images, and no videos or folders."""
    if not (path.is_dir() and (series := numbered_series(inside := visible(path)))):
        return False
    frames = {frame for each in series for frame in each[1:]}
    return not any(each.is_dir() or _is_video(each) for each in inside if each not in frames)


class Finder:
    """Finds files with the `suffixes` at any depth, in a fixed order, and keeps those that it `ignored`.

    It passes over actrec's own outputs. It follows no link to a folder that it has been in, or to one in `taken`,
    which are for other searches.
    """

    def __init__(self, suffixes: tuple[str, ...] = VIDEO_SUFFIXES, taken: Iterable[Path] = ()) -> None:
        self._suffixes, self._videos = suffixes, suffixes == VIDEO_SUFFIXES
        self._taken = {folder.resolve() for folder in taken}
        self.ignored: list[Path] = []

    def wants(self, path: Path) -> bool:
        if path.is_dir():
            return self._videos and is_frame_folder(path)
        if self._videos:
            return _is_video(path) and not path.name.endswith((DRAWING_ENDING, LABELLED_ENDING))
        return path.suffix.lower() in self._suffixes

    def _leads_back(self, folder: Path, been: set[Path]) -> bool:
        real = folder.resolve()
        return real in been or (
            folder.is_symlink() and (real in self._taken or real in folder.parent.resolve().parents)
        )

    def _within(self, folder: Path, been: set[Path]) -> list[Path]:
        been.add(folder.resolve())
        found = []
        for path in visible(folder):
            if path.is_dir() and is_output(path):
                continue
            if path.is_dir() and self._leads_back(path, been):
                log.warning("%s leads to a folder that is read elsewhere, so it is left out.", path)
            elif self.wants(path):
                found.append(path)
            elif path.is_dir():
                found += self._within(path, been)
            else:
                self.ignored.append(path)
        return found

    def within(self, folder: Path) -> list[Path]:
        return self._within(folder, set())


def find_files(folder: Path, suffixes: tuple[str, ...] = VIDEO_SUFFIXES) -> list[Path]:
    return Finder(suffixes).within(folder)


def files_in(places: Sequence[Path], suffixes: tuple[str, ...]) -> list[Path]:
    """These files, and those with the `suffixes` in these folders."""
    if missing := [place for place in places if not place.exists()]:
        raise ActrecError(f"There is no such file or folder:\n{first_few(missing)}")
    finder, found = Finder(suffixes), []
    for place in places:
        found += finder.within(place) if place.is_dir() and not finder.wants(place) else [place]
    if not found:
        raise ActrecError(f"Found no files that end in {', '.join(suffixes)} under:\n{first_few(places)}")
    for note in ignored_note(finder.ignored):
        log.warning(note)
    return found


def ignored_note(ignored: Sequence[Path]) -> list[str]:
    if not ignored:
        return []
    examples = ", ".join(list({path.suffix.lower(): path.name for path in ignored}.values())[:4])
    return [f"Files that were ignored, as no videos or as drawings: {len(ignored)}, such as {examples}."]


def annotation_files(folder: Path) -> list[Path]:
    """Those in the folder itself or, as DeepEthogram keeps them, each in a folder of its video's name."""
    inside = visible(folder)
    nested = [path for each in inside if (path := each / f"{each.name}_labels.csv").is_file()]
    return nested or [path for path in inside if path.suffix.lower() in ANNOTATION_SUFFIXES and path.is_file()]


def is_table(path: Path) -> bool:
    """Whether a user's data is a table or annotations, rather than class folders, beside which notes may lie."""
    if not (path := path.expanduser()).is_dir():
        return path.is_file() or path.suffix.lower() in ANNOTATION_SUFFIXES
    if not (files := annotation_files(path)):
        return False
    folders = [each for each in visible(path) if each.is_dir() and not is_output(each) and find_files(each)]
    is_plain = any(file.suffix.lower() in {".boris", ".eaf"} for file in files)
    return files[0].parent != path or len(folders) <= is_plain


def bare_name(path: Path, suffixes: tuple[str, ...] = ()) -> str:
    """The name of the clip behind `clip.avi` or, given their `suffixes`, behind `clip.txt.gz` and `clip.avi.bb`."""
    while path.suffix.lower() in suffixes:
        path = path.with_suffix("")
    return path.stem if path.suffix.lower() in VIDEO_SUFFIXES else path.name
