"""What users' own data sets share, whether they come as folders, a table or a list: how they are split."""

import dataclasses
import unicodedata
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field
from pydantic.dataclasses import dataclass

from actrec.core.errors import ActrecError, first_few
from actrec.core.settings import STRICT
from actrec.datasets.annotations.base import Mark
from actrec.datasets.base import Clip, Dataset, Source, Split
from actrec.datasets.folds import Folds, independent_clips, loosened, testing_folds
from actrec.datasets.grouping import with_groups
from actrec.datasets.ties import with_ties
from actrec.video.info import MAX_RATE
from actrec.video.paths import VIDEO_SUFFIXES
from actrec.video.regions import Region, regions_of

MAX_CROSS_VALIDATED = 500


SIDES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def class_name(text: str) -> str:
    """macOS spells an accent in a folder's name with two characters, and a keyboard with one."""
    return unicodedata.normalize("NFC", text)


@dataclasses.dataclass(frozen=True)
class Listing:
    """A user's clips, with `notes` on how they were understood. With no split given, they are all in `train`.

    `marked` are parts of recordings that have no class.
    """

    train: Sequence[Clip]
    test: Sequence[Clip] = ()
    notes: Sequence[str] = ()
    table: Path | None = None
    marked: Sequence[tuple[Clip, Mark]] = ()

    def __iter__(self) -> Iterator[Sequence[Clip]]:
        return iter((self.train, self.test))

    @classmethod
    def of(cls, train: Sequence[Clip] = (), val: Sequence[Clip] = (), test: Sequence[Clip] = ()) -> Listing:
        """Training holds out videos by itself, so `val` is trained on, unless there is nothing else to test on.

        Clips whose group is empty get their default one.
        """
        train, test = ([*train, *val], test) if test else (train, val)
        clips, how = with_groups([*train, *test])
        return cls(clips[: len(train)], clips[len(train) :], [how])

    def in_regions(self, regions: Sequence[Region]) -> Listing:
        """Each clip once for each of these, if there are any."""
        train, test = ([replace(clip, region=own) for clip in side for own in regions] for side in self)
        return replace(self, train=train, test=test) if regions else self

    def noting(self, *notes: str) -> Listing:
        return replace(self, notes=[*self.notes, *notes])

    def with_ties(self) -> Listing:
        clips, notes = with_ties([*self.train, *self.test])
        return replace(self, train=clips[: len(self.train)], test=clips[len(self.train) :]).noting(*notes)


def own_dataset(name: str, listing: Listing, splits: Sequence[Split] = ()) -> Dataset:
    several = any(len(clip.labels) > 1 for side in listing for clip in side)
    return Dataset(
        name=name,
        splits=splits,
        unsplit=() if listing.test else listing.train,
        own_split=not listing.test,
        metric="mAP" if several else "accuracy",
        multi_label=several,
        notes=listing.notes,
        table=listing.table,
    )


def made_splits(clips: Sequence[Clip], folds: Folds = None) -> tuple[list[Split], list[str]]:
    """The folds of a cross-validation, and any note on them. They are the same for every seed, so that runs compare."""
    tied = loosened(clips)
    if scarce := sorted(label for label, count in independent_clips(tied).items() if count < 2):
        raise ActrecError(
            f"A class needs two different videos, to train and to test. These have one:\n{first_few(scarce)}"
        )
    splits = [
        Split(number, *([clip for row, clip in enumerate(clips) if (row in fold) == held] for held in (False, True)))
        for number, fold in enumerate(map(set, testing_folds(tied, folds)), start=1)
    ]
    lone = sorted(label for label, count in independent_clips(clips).items() if count < 2)
    return splits, [f"Classes that lie in one group are split clip by clip: {', '.join(lone)}."] * bool(lone)


@dataclass(frozen=True, kw_only=True, config=STRICT)
class OwnSource(Source):
    """A user's own videos.

    Where no split is given, `split="auto"` cross-validates a small set, and scores a large one on one fold.
    `folds` is their number, or "groups" to leave each out in turn. Each of the `regions` is a video of its own.

    `rate` is the videos' true number of frames a second, if their files state none or a wrong one.
    """

    split: Annotated[int, Field(gt=0, strict=True)] | Literal["all", "auto"] = "auto"  # type: ignore[assignment]
    rate: Annotated[float, Field(ge=1 / MAX_RATE, le=MAX_RATE)] | None = None
    folds: Folds = None
    regions: Annotated[Any, AfterValidator(regions_of)] = ()

    @property
    def name(self) -> str:
        return self.root.name

    @abstractmethod
    def listing(self, suffixes: tuple[str, ...] = VIDEO_SUFFIXES) -> Listing: ...

    def check_classes(self, clips: Sequence[Clip]) -> None:
        """For a layout that can tell why there are too few."""

    def chosen[T](self, splits: Sequence[T], *, is_large: bool = False) -> Sequence[T]:
        """Those that `split` asks for."""
        if self.split == "auto":
            return splits[:1] if is_large and not self.folds else splits
        return [splits[number - 1] for number in self.split_numbers(len(splits))]

    def dataset(self, listing: Listing, *, scored: bool, are_videos: bool) -> Dataset:
        listing = listing if scored else replace(listing, test=())
        self.check_classes(listing.train)
        train, test = listing = listing.with_ties() if are_videos else listing
        if not scored:
            return own_dataset(self.name, listing)
        splits, notes = ([Split(1, train, test)], []) if test else made_splits(train, self.folds)
        return own_dataset(
            self.name, listing.noting(*notes), self.chosen(splits, is_large=len(train) > MAX_CROSS_VALIDATED)
        )

    def read(self, suffixes: tuple[str, ...] = VIDEO_SUFFIXES) -> Dataset:
        if (listing := self.listing(suffixes)).test and self.folds:
            raise ActrecError(f"{self.root} gives its own split, so leave out dataset.folds, or the split.")
        return self.dataset(listing, scored=True, are_videos=suffixes == VIDEO_SUFFIXES)

    def read_unsplit(self, suffixes: tuple[str, ...] = VIDEO_SUFFIXES) -> Dataset:
        return self.dataset(self.listing(suffixes), scored=False, are_videos=suffixes == VIDEO_SUFFIXES)
