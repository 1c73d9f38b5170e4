"""What users' own data sets share, whether they come as folders, a table or a list: how they are split."""

import logging
import unicodedata
from abc import abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from pydantic import Field
from pydantic.dataclasses import dataclass
from tqdm import tqdm

from actrec.datasets.base import Clip, Dataset, Source, Split
from actrec.datasets.folds import held_out_folds, independent_clips, loosened
from actrec.datasets.sources import source_of
from actrec.errors import ActrecError, first_few
from actrec.settings import STRICT
from actrec.video.file import VIDEO_SUFFIXES

log = logging.getLogger(__name__)

MAX_CROSS_VALIDATED = 500

SIDES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def class_name(text: str) -> str:
    """macOS spells an accent in a folder's name with two characters, and a keyboard with one."""
    return unicodedata.normalize("NFC", text)


def default_groups(videos: Sequence[tuple[Path, str]]) -> list[str]:
    """For paths with their classes: the subfolder under the class's folder, if any class has several; or else the
    source that the file's name gives.
    """

    def subfolder(path: Path, label: str) -> str | None:
        folders = [class_name(part) for part in path.parent.parts]
        return next((inner for outer, inner in reversed(list(pairwise(folders))) if outer == label), None)

    inner = [subfolder(*video) for video in videos]
    counts = Counter(
        label for label, _ in {(label, name) for (_, label), name in zip(videos, inner, strict=True) if name}
    )
    telling = max(counts.values(), default=0) > 1
    groups: dict[Path, str] = {}  # a recording has one, whatever its segments' classes
    for (path, label), name in zip(videos, inner, strict=True):
        if groups.get(path, str(path)) == str(path):
            groups[path] = name.casefold() if telling and name else source_of(path, label)
    return [groups[path] for path, _ in videos]


class Listing(NamedTuple):
    """A user's clips. With no split given, they are all in `train`."""

    train: Sequence[Clip]
    test: Sequence[Clip] = ()

    @classmethod
    def of(cls, train: Sequence[Clip] = (), val: Sequence[Clip] = (), test: Sequence[Clip] = ()) -> "Listing":
        """Training holds out videos by itself, so `val` is trained on, unless there is nothing else to test on.

        Clips whose group is empty get their default one.
        """
        train, test = ([*train, *val], test) if test else (train, val)
        groups = default_groups([(clip.path, clip.labels[0]) for clip in (*train, *test)])
        clips = [replace(clip, group=clip.group or group) for clip, group in zip((*train, *test), groups, strict=True)]
        return cls(clips[: len(train)], clips[len(train) :])


def own_dataset(name: str, listing: Listing, splits: Sequence[Split] = ()) -> Dataset:
    several = any(len(clip.labels) > 1 for side in listing for clip in side)
    return Dataset(
        name=name,
        splits=splits,
        unsplit=() if listing.test else listing.train,
        own_split=not listing.test,
        metric="mAP" if several else "accuracy",
        multi_label=several,
    )


def made_splits(clips: Sequence[Clip]) -> list[Split]:
    """The folds of a cross-validation. They are the same for every seed, so that runs compare."""
    for clip in tqdm(clips, desc="Looking for copies", unit="video", delay=2):
        _ = clip.identity
    tied = loosened(clips)
    if scarce := sorted(label for label, count in independent_clips(tied).items() if count < 2):
        raise ActrecError(
            f"A class needs two different videos, to train and to test. These have one:\n{first_few(scarce)}"
        )
    if not (folds := [set(fold) for fold in held_out_folds(tied, seed=0)]):
        raise ActrecError("No videos can be held out that leave every class some to train on. Add more.")
    if untested := len(clips) - sum(map(len, folds)):
        log.warning("%d videos are never tested: their groups hold all the videos of some class.", untested)
    return [
        Split(number, *([clip for row, clip in enumerate(clips) if (row in fold) == held] for held in (False, True)))
        for number, fold in enumerate(folds, start=1)
    ]


@dataclass(frozen=True, kw_only=True, config=STRICT)
class OwnSource(Source):
    """Where no split is given, `split="auto"` cross-validates a small set, and scores a large one on one fold."""

    split: Annotated[int, Field(gt=0, strict=True)] | Literal["all", "auto"] = "auto"  # type: ignore[assignment]

    @property
    def name(self) -> str:
        return self.root.name

    @abstractmethod
    def listing(self, suffixes: tuple[str, ...] = VIDEO_SUFFIXES) -> Listing: ...

    def check_classes(self, clips: Sequence[Clip]) -> None:
        """For a layout that can tell why there are too few."""

    def read(self, suffixes: tuple[str, ...] = VIDEO_SUFFIXES) -> Dataset:
        train, test = listing = self.listing(suffixes)
        self.check_classes(train)
        splits = [Split(1, train, test)] if test else made_splits(train)
        if self.split == "auto":
            chosen = splits if len(train) <= MAX_CROSS_VALIDATED else splits[:1]
        else:
            chosen = [splits[number - 1] for number in self.split_numbers(len(splits))]
        return own_dataset(self.name, listing, chosen)
