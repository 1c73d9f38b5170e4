"""The user's own videos, in one folder a class, with or without train/ and test/ above them."""

import logging
from collections.abc import Sequence
from pathlib import Path

from actrec.core.errors import ActrecError
from actrec.core.ownership import is_output
from actrec.datasets.base import Clip
from actrec.datasets.own import SIDES, Listing, OwnSource, class_name
from actrec.video.examining import readable_files
from actrec.video.paths import VIDEO_SUFFIXES, Finder, ignored_note, is_frame_folder, visible
from actrec.video.writer import DRAWING

log = logging.getLogger(__name__)

_EXPECTED = """Expected under dataset.root a folder of videos for each of at least two classes:
  <class>/*.mp4
or, to give your own split:
  train/<class>/*.mp4
  test/<class>/*.mp4"""


def _is_drawing(clip: Clip) -> bool:
    return clip.index.comment == DRAWING


class Folder(OwnSource):
    def _folders(self, root: Path) -> list[Path]:
        """Without actrec's own, and links that lead back up."""
        folders = (path for path in visible(root) if path.is_dir() and not is_output(path))
        return [path for path in folders if not root.resolve().is_relative_to(path.resolve())]

    def _read_classes(self, root: Path, suffixes: tuple[str, ...], ignored: list[Path]) -> list[Clip]:
        clips, finder = [], Finder(suffixes, taken=(folders := self._folders(root)))
        for folder in folders:
            videos, label = finder.within(folder), class_name(folder.name)
            if not videos:
                log.warning("%s holds no videos, so it is not a class.", folder)
            clips += [Clip(path, (label,), "", rate=self.rate) for path in videos]
        for path in visible(root):
            if not path.is_dir() and finder.wants(path):
                log.warning("%s is in no class folder, so it is left out.", path)
        drawings = set(
            filter(_is_drawing, readable_files([clip for clip in clips if clip.path.suffix.lower() == ".mp4"]))
        )
        ignored += [*finder.ignored, *sorted(clip.path for clip in drawings)]
        return [clip for clip in clips if clip not in drawings]

    def _sides(self) -> dict[str, Path]:
        """Empty if the folders under the root are the classes, one of which may be named train."""
        sides = {SIDES[path.name.lower()]: path for path in self._folders(self.root) if path.name.lower() in SIDES}
        nested = any(not is_frame_folder(inner) for path in sides.values() for inner in self._folders(path))
        return sides if len(sides) > 1 or nested else {}

    def listing(self, suffixes: tuple[str, ...] = VIDEO_SUFFIXES) -> Listing:
        if not self.root.is_dir():
            hint = " For a table, use dataset=table." if self.root.is_file() else ""
            raise ActrecError(f"{self.root} is not a folder.{hint}\n{_EXPECTED}")
        ignored: list[Path] = []
        if not (sides := self._sides()):
            if not (clips := self._read_classes(self.root, suffixes, ignored)):
                raise ActrecError(
                    f"{self.root} has no class folders with videos. Is it one level too deep?\n{_EXPECTED}"
                )
            return Listing.of(clips).in_regions(self.regions).noting(*ignored_note(ignored))
        for other in (path for path in self._folders(self.root) if path not in sides.values()):
            log.warning("%s is none of train/, val/ and test/, so it is left out.", other)
        found = {name: self._read_classes(path, suffixes, ignored) for name, path in sides.items()}
        if empty := [sides[name] for name, clips in found.items() if not clips]:
            raise ActrecError(f"{empty[0]} has no class folders with videos.\n{_EXPECTED}")
        return Listing.of(**found).in_regions(self.regions).noting(*ignored_note(ignored))

    def check_classes(self, clips: Sequence[Clip]) -> None:
        if len(labels := {clip.stratum for clip in clips}) < 2:
            root = self._sides().get("train", self.root)
            hint = f" Did you mean dataset.root={root / labels.pop()} ?" if labels else ""
            raise ActrecError(f"{root} has fewer than two class folders with videos to train on.{hint}\n{_EXPECTED}")
