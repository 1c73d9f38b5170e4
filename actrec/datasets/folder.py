"""The user's own videos, in one folder a class, with or without train/ and test/ above them."""

import logging
from dataclasses import replace
from pathlib import Path

from actrec.datasets.base import Clip, Dataset, Source, Split
from actrec.datasets.folds import held_out_folds, independent_clips
from actrec.datasets.sources import source_of
from actrec.errors import ActrecError, first_few
from actrec.video.file import VIDEO_SUFFIXES, find_files, visible

log = logging.getLogger(__name__)

_SIDES = {"training": "train", "testing": "test"}
_EXPECTED = """Expected under dataset.root a folder of videos for each of at least two classes:
  <class>/*.mp4
or, to give your own split:
  train/<class>/*.mp4
  test/<class>/*.mp4"""


def _read_classes(root: Path, suffixes: tuple[str, ...]) -> list[Clip]:
    """Where a class has several subfolders, each is taken for a person or a source."""
    clips = []
    for folder in visible(root):
        if folder.is_dir():
            if not (videos := find_files(folder, suffixes)):
                log.warning("%s holds no videos, so it is not a class.", folder)
            inner = {path: path.relative_to(folder).parts[0] for path in videos if path.parent != folder}
            by_folder = inner if len(set(inner.values())) > 1 else {}
            clips += [
                Clip(path, (folder.name,), by_folder.get(path) or source_of(path, folder.name)) for path in videos
            ]
        elif folder.suffix.lower() in suffixes:
            log.warning("%s is in no class folder, so it is left out.", folder)
    return clips


def _check_classes(root: Path, clips: list[Clip]) -> None:
    if len(labels := {clip.stratum for clip in clips}) < 2:
        hint = f" Did you mean dataset.root={root / labels.pop()} ?" if labels else " Is the root one level too deep?"
        raise ActrecError(f"{root} has fewer than two class folders with videos.{hint}\n{_EXPECTED}")


def _make_splits(clips: list[Clip], source: Source) -> list[Split]:
    # A class with a single source can only be split by file. The run reports the sources that are then shared.
    sources = independent_clips(clips)
    tied = [clip if sources[clip.stratum] > 1 else replace(clip, group=str(clip.path)) for clip in clips]
    if scarce := [label for label, count in independent_clips(tied).items() if count < 2]:
        raise ActrecError(
            f"A class needs two different videos, to train and to test. These have one:\n{first_few(scarce)}"
        )
    folds = [set(fold) for fold in held_out_folds(tied, seed=0)]  # one split for every seed, so that runs compare
    return [
        Split(
            number,
            [clip for index, clip in enumerate(clips) if index not in folds[number - 1]],
            [clip for index, clip in enumerate(clips) if index in folds[number - 1]],
        )
        for number in source.split_numbers(len(folds))
    ]


class Folder(Source):
    """Without train/ and test/, the splits are the folds of a cross-validation."""

    def read(self, suffixes: tuple[str, ...] = VIDEO_SUFFIXES) -> Dataset:
        root = self.root
        if not root.is_dir():
            raise ActrecError(f"{root} is not a folder.\n{_EXPECTED}")
        sides = {_SIDES.get(path.name.lower(), path.name.lower()): path for path in visible(root) if path.is_dir()}
        if {"train", "test"} <= sides.keys():
            for name in sides.keys() - {"train", "test"}:
                log.warning("%s is neither train/ nor test/, so it is left out.", sides[name])
            train, test = _read_classes(sides["train"], suffixes), _read_classes(sides["test"], suffixes)
            _check_classes(sides["train"], train)
            return Dataset(name=root.name, splits=[Split(number, train, test) for number in self.split_numbers(1)])
        if "train" in sides and sides.keys() & {"val", "valid", "validation"}:
            raise ActrecError(f"{root} has train/ but no test/. Name the folder to score on test.\n{_EXPECTED}")
        clips = _read_classes(root, suffixes)
        _check_classes(root, clips)
        return Dataset(name=root.name, splits=_make_splits(clips, self), own_split=True)
