"""What every data set becomes: clips with labels and groups, in numbered splits."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from pydantic import AfterValidator, Field
from pydantic.dataclasses import dataclass

from actrec.core.errors import ActrecError
from actrec.core.settings import STRICT
from actrec.core.task import Metric, Task
from actrec.video.file import VideoFile
from actrec.video.paths import VIDEO_SUFFIXES
lazy from actrec.datasets.recordings import Recordings

MIN_SHARED_FOLDS = 5


@dataclasses.dataclass(frozen=True)
class Clip(VideoFile):
    """A labelled video. Clips of one `group` share a source or a person, so no split that we make parts them.

    Nor does it part files that were found by their content to share an `original`, or to be parts of one `recording`.
    `rows` say where the user's file lists it.
    """

    labels: tuple[str, ...]
    group: str
    original: str = dataclasses.field(default="", compare=False)
    recording: str = dataclasses.field(default="", compare=False)
    rows: tuple[str, ...] = dataclasses.field(default=(), compare=False)

    @property
    def stratum(self) -> str:
        """The class, or the combination of classes."""
        return ";".join(self.labels)


class Split(NamedTuple):
    number: int
    train: Sequence[Clip]
    test: Sequence[Clip]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Dataset:
    """Labelled clips and their splits.

    `published` sets keep their own size and rate, and are mirrored, as in the papers.

    `own_split` says that the splits are ours. They then serve only to score, and the saved model uses every clip.
    With no score wanted there are no splits, and the clips are `unsplit`. `notes` say how the data was understood,
    and `table` is the file that listed it. Where the clips are bouts of `recordings`, those are learnt whole.
    """

    name: str
    splits: Sequence[Split]
    unsplit: Sequence[Clip] = ()
    published: bool = False
    own_split: bool = False
    metric: Metric = "accuracy"
    multi_label: bool = False
    background: str | None = None
    notes: Sequence[str] = ()
    table: Path | None = None
    recordings: Recordings | None = None

    def __post_init__(self) -> None:
        for split in self.splits:
            if not (split.train and split.test):
                empty = "test" if split.train else "training"
                raise ActrecError(f"Split {split.number} of {self.name} has no {empty} videos.")

    @cached_property
    def clips(self) -> list[Clip]:
        listed = (clip for split in self.splits for clip in (*split.train, *split.test))
        return list(dict.fromkeys([*self.unsplit, *listed]))

    @property
    def videos(self) -> Sequence[Clip]:
        """What is extracted: the clips, or the whole recordings."""
        return [each.video for each in self.recordings.every] if self.recordings else self.clips

    @property
    def files(self) -> tuple[Path, ...]:
        """Those, apart from videos, that no output may replace."""
        return (self.table,) if self.table else ()

    @property
    def models(self) -> list[tuple[Sequence[Clip], Sequence[Clip]]]:
        """The training and test clips of each model that a run fits."""
        return [*((train, test) for _, train, test in self.splits), *([(self.clips, ())] if self.own_split else [])]

    def folds_within(self, train: Sequence[Clip]) -> list[Sequence[Clip]]:
        """If these clips are the training set of one of our folds, the other folds, for it to validate on.

        Folds pair up, and each comes first for its partner. So the two hold out the same clips, and share an encoder.
        """
        own = next((index for index, split in enumerate(self.splits) if split.train == train), None)
        if own is None or not self.own_split or len(self.splits) < MIN_SHARED_FOLDS:
            return []
        others = sorted(set(range(len(self.splits))) - {own}, key=lambda index: (index != own ^ 1, index))
        return [self.splits[index].test for index in others]

    def name_of(self, train: Sequence[Clip]) -> str:
        """Of the model that is trained on these clips, for its logs."""
        return next((f"split{split.number}" for split in self.splits if split.train == train), "all")

    @property
    def training_sets(self) -> list[Sequence[Clip]]:
        return [train for train, _ in self.models]

    @cached_property
    def task(self) -> Task:
        classes = sorted({label for clip in self.clips for label in clip.labels})
        return Task(classes=classes, metric=self.metric, multi_label=self.multi_label, background=self.background)

    def with_clips(self, change: Callable[[Clip], Clip]) -> Dataset:
        """Each clip changed once. It stays one object across the splits, so that its file is hashed once."""
        new = {clip: change(clip) for clip in self.clips}
        splits = [Split(number, *([new[clip] for clip in side] for side in sides)) for number, *sides in self.splits]
        return dataclasses.replace(self, splits=splits, unsplit=[new[clip] for clip in self.unsplit])


@dataclass(frozen=True, kw_only=True, config=STRICT)
class Source(ABC):
    """Where a data set lies, and which of its splits to use."""

    root: Annotated[Path, AfterValidator(lambda path: path.expanduser().resolve())]
    split: Annotated[int, Field(gt=0, strict=True)] | Literal["all"] = 1

    @abstractmethod
    def read(self, suffixes: tuple[str, ...] = VIDEO_SUFFIXES) -> Dataset:
        """`suffixes` are those of the files to look for, which need not be videos."""

    def read_unsplit(self, suffixes: tuple[str, ...] = VIDEO_SUFFIXES) -> Dataset:
        """The training videos alone, with nothing to score."""
        dataset = self.read(suffixes)
        return dataclasses.replace(dataset, splits=(), unsplit=dataset.splits[0].train, own_split=True)

    def split_numbers(self, available: int) -> Sequence[int]:
        if self.split == "all":
            return range(1, available + 1)
        if self.split > available:
            raise ActrecError(
                f"dataset.split is {self.split}, but this data set has {available}. Give a number up to that, or all."
            )
        return [self.split]
