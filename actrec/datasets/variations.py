"""Changes that apply to any data set: person boxes, and fewer training videos."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, takewhile, zip_longest
from pathlib import Path

from actrec.core.errors import ActrecError, first_few
from actrec.datasets.base import Clip, Dataset
from actrec.video.paths import bare_name, find_files

_BOXES = (".bb",)


def _shared_folders(a: Path, b: Path) -> int:
    pairs = zip(reversed(a.parent.parts), reversed(b.parent.parts), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))


def _nearest(path: Path, others: Sequence[Path]) -> list[Path]:
    shared = [_shared_folders(path, other) for other in others]
    best = max(shared, default=0)
    return [other for other, count in zip(others, shared, strict=True) if count == best]


def with_boxes(dataset: Dataset, folder: Path) -> Dataset:
    """Give each video the .bb file of its name. Where names repeat, the folders above them must tell which."""
    if not folder.is_dir():
        raise ActrecError(f"boxes_dir is {folder}, which is not a folder.")
    files: dict[str, list[Path]] = defaultdict(list)
    for file in find_files(folder, _BOXES):
        files[bare_name(file, _BOXES)].append(file)
    videos: dict[str, set[Path]] = defaultdict(set)
    for clip in dataset.clips:
        videos[clip.path.stem].add(clip.path)

    found = {}
    for name, paths in videos.items():
        for path in paths:
            if len(near := _nearest(path, files[name])) == 1 and _nearest(near[0], list(paths)) == [path]:
                found[path] = near[0]
    if missing := sorted({clip.path for clip in dataset.clips} - found.keys()):
        raise ActrecError(
            f"{len(missing)} videos have no box file of their own in {folder}. Expected <video's name>.bb, in the "
            f"videos' folder structure if names repeat:\n{first_few(missing)}"
        )
    return dataset.with_clips(lambda clip: replace(clip, boxes=found[clip.path]))


def few_of_each_class(clips: Sequence[Clip], classes: Sequence[str], count: int, rng: random.Random) -> list[Clip]:
    chosen: set[Clip] = set()
    shuffled = rng.sample(clips, len(clips))
    for label in classes:
        groups = defaultdict(list)
        for clip in shuffled:
            if label in clip.labels:
                groups[clip.group].append(clip)
        in_turn = [clip for clip in chain(*zip_longest(*groups.values())) if clip]
        chosen.update(in_turn[:count])
    return [clip for clip in clips if clip in chosen]


def with_few_training_videos(dataset: Dataset, count: int, *, seed: int) -> Dataset:
    """Draw `count` training videos for each class, from as many groups as possible. The test videos all stay."""
    if not dataset.splits:
        return replace(
            dataset, unsplit=few_of_each_class(dataset.unsplit, dataset.task.classes, count, random.Random(f"{seed} 1"))
        )
    splits = [
        split._replace(
            train=few_of_each_class(split.train, dataset.task.classes, count, random.Random(f"{seed} {split.number}"))
        )
        for split in dataset.splits
    ]
    return replace(dataset, splits=splits, unsplit=(), own_split=False)
