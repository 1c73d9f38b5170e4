"""A folder of the files that people want of their recordings' timelines. docs/recordings.md lists them."""

import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from actrec.core.errors import ActrecError
from actrec.core.ownership import OutputFolder
from actrec.core.task import Task
from actrec.temporal.exports import bouts, tools
from actrec.temporal.exports.bouts import Labelled
from actrec.temporal.exports.video import write_labelled
from actrec.temporal.timeline import Segment
from actrec.video.file import VideoFile
from actrec.video.paths import LABELLED_ENDING

FORMATS = ("tables", "boris", "elan", "subtitles", "video")
USUAL_FORMATS = FORMATS[:-1]
BIN_SECONDS = 60
LEAST_BIN_SECONDS = 0.1

_OF_EACH = {"elan": ("elan", ".eaf"), "subtitles": ("subtitles", ".srt"), "video": ("videos", LABELLED_ENDING)}
_OF_ALL = {"tables": ("bouts.csv", "totals.csv", "bins.csv"), "boris": ("timelines.boris",)}


def _names(videos: Sequence[VideoFile]) -> dict[VideoFile, Path]:
    """A video's stem, and any region's number and name. Files that share a stem get their whole paths."""
    stems = Counter(path.stem.casefold() for path in {video.path for video in videos})
    root = os.path.commonpath([video.path.parent for video in videos]) if max(stems.values(), default=0) > 1 else ""
    seen = Counter[Path]()

    def name(video: VideoFile) -> Path:
        stem = (
            video.path.stem if stems[video.path.stem.casefold()] == 1 else " ".join(video.path.relative_to(root).parts)
        )
        seen[video.path] += 1
        return Path(
            f"{stem}.{seen[video.path]}-{re.sub(r'[^0-9A-Za-z]+', '_', video.region.name)}" if video.region else stem
        )

    return {video: name(video) for video in videos}


class Export:
    """Refuses at once a folder where it would replace anything but its own earlier, unedited files."""

    def __init__(
        self, folder: Path, videos: Sequence[VideoFile], task: Task, formats: Collection[str], bin_seconds: float
    ) -> None:
        if unknown := set(formats) - set(FORMATS):
            raise ActrecError(f"Cannot save {min(unknown)!r}. Expected some of {', '.join(FORMATS)}.")
        if not LEAST_BIN_SECONDS <= bin_seconds < float("inf"):
            raise ActrecError(f"A bin of {bin_seconds:g} s is not possible. Expected at least {LEAST_BIN_SECONDS} s.")
        self._task, self._formats, self._bin_seconds, self._names = task, formats, bin_seconds, _names(videos)
        self._output = OutputFolder(folder, "export of timelines", tuple(video.path for video in videos))
        own = [self._file(kind, name) for kind in formats if kind in _OF_EACH for name in self._names.values()]
        self._output.check(names=[*own, *(name for kind in formats for name in _OF_ALL.get(kind, ()))])

    @staticmethod
    def _file(kind: str, name: Path) -> str:
        return f"{_OF_EACH[kind][0]}/{name}{_OF_EACH[kind][1]}"

    def _texts(self, every: Sequence[Labelled]) -> Iterator[tuple[str, str, Callable[[], str]]]:
        classes, several, place = self._task.classes, self._task.multi_label, self._output.path / "elan"
        yield "tables", "bouts.csv", partial(bouts.bouts_csv, every)
        yield "tables", "totals.csv", partial(bouts.totals_csv, every, classes)
        yield "tables", "bins.csv", partial(bouts.bins_csv, every, classes, self._bin_seconds)
        yield "boris", "timelines.boris", partial(tools.boris_project, every, classes)
        for each in every:
            yield (
                "elan",
                self._file("elan", each.name),
                partial(tools.elan_document, each, classes, place, multi_label=several),
            )
            yield "subtitles", self._file("subtitles", each.name), partial(tools.subtitles, each)

    def write(self, timelines: Mapping[VideoFile, Sequence[Segment]]) -> None:
        every = [Labelled(video, self._names[video], segments) for video, segments in timelines.items()]
        with self._output.replacing() as staging:
            for name, text in ((name, text) for kind, name, text in self._texts(every) if kind in self._formats):
                (staging / name).parent.mkdir(exist_ok=True)
                (staging / name).write_text(text(), encoding="utf-8", errors="backslashreplace", newline="")
            for each in every if "video" in self._formats else ():
                write_labelled(each, staging / self._file("video", each.name))
