"""The user's own videos, in one folder a class, with or without train/ and test/ above them."""

import logging
from collections.abc import Sequence
from pathlib import Path

from actrec.datasets.base import Clip
from actrec.datasets.own import SIDES, Listing, OwnSource, class_name
from actrec.errors import ActrecError
from actrec.video.file import VIDEO_SUFFIXES, find_files, visible

log = logging.getLogger(__name__)

_EXPECTED = """Expected under dataset.root a folder of videos for each of at least two classes:
  <class>/*.mp4
or, to give your own split:
  train/<class>/*.mp4
  test/<class>/*.mp4"""


def _read_classes(root: Path, suffixes: tuple[str, ...]) -> list[Clip]:
    clips = []
    for folder in visible(root):
        if folder.is_dir():
            if not (videos := find_files(folder, suffixes)):
                log.warning("%s holds no videos, so it is not a class.", folder)
            clips += [Clip(path, (class_name(folder.name),), "") for path in videos]
        elif folder.suffix.lower() in suffixes:
            log.warning("%s is in no class folder, so it is left out.", folder)
    return clips


class Folder(OwnSource):
    def _sides(self) -> dict[str, Path]:
        """Empty if the folders under the root are the classes, one of which may be named train."""
        folders = [path for path in visible(self.root) if path.is_dir()]
        sides = {SIDES[path.name.lower()]: path for path in folders if path.name.lower() in SIDES}
        nested = any(inner.is_dir() for path in sides.values() for inner in visible(path))
        return sides if len(sides) > 1 or nested else {}

    def listing(self, suffixes: tuple[str, ...] = VIDEO_SUFFIXES) -> Listing:
        if not self.root.is_dir():
            hint = " For a table, use dataset=table." if self.root.is_file() else ""
            raise ActrecError(f"{self.root} is not a folder.{hint}\n{_EXPECTED}")
        if not (sides := self._sides()):
            if not (clips := _read_classes(self.root, suffixes)):
                raise ActrecError(
                    f"{self.root} has no class folders with videos. Is it one level too deep?\n{_EXPECTED}"
                )
            return Listing.of(clips)
        for other in (path for path in visible(self.root) if path.is_dir() and path not in sides.values()):
            log.warning("%s is none of train/, val/ and test/, so it is left out.", other)
        found = {name: _read_classes(path, suffixes) for name, path in sides.items()}
        if empty := [sides[name] for name, clips in found.items() if not clips]:
            raise ActrecError(f"{empty[0]} has no class folders with videos.\n{_EXPECTED}")
        return Listing.of(**found)

    def check_classes(self, clips: Sequence[Clip]) -> None:
        if len(labels := {clip.stratum for clip in clips}) < 2:
            root = self._sides().get("train", self.root)
            hint = f" Did you mean dataset.root={root / labels.pop()} ?" if labels else ""
            raise ActrecError(f"{root} has fewer than two class folders with videos to train on.{hint}\n{_EXPECTED}")
