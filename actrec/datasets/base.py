"""What every data set becomes: clips with labels and groups, in numbered splits."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from actrec.errors import ActrecError
from actrec.video.file import VideoFile

SplitChoice = Annotated[int, Field(gt=0, strict=True)] | Literal["all"]


@dataclass(frozen=True)
class Clip(VideoFile):
    """A labelled video. Clips of one `group` share a source or a person, so no split that we make parts them."""

    label: str
    group: str


class Split(NamedTuple):
    number: int
    train: Sequence[Clip]
    test: Sequence[Clip]


@dataclass(frozen=True, kw_only=True)
class Dataset:
    """`published` sets keep their own size and rate, and are mirrored, as in the papers.

    `own_split` says that the splits are ours. They then serve only to score, and the saved model uses every clip.
    """

    name: str
    splits: Sequence[Split]
    published: bool = False
    own_split: bool = False

    def __post_init__(self) -> None:
        for split in self.splits:
            if not (split.train and split.test):
                empty = "test" if split.train else "training"
                raise ActrecError(f"Split {split.number} of {self.name} has no {empty} videos.")

    @property
    def clips(self) -> list[Clip]:
        return list(dict.fromkeys(clip for split in self.splits for clip in (*split.train, *split.test)))

    @property
    def training_sets(self) -> list[Sequence[Clip]]:
        """The clips of each model that a run fits."""
        return [*(split.train for split in self.splits), *([self.clips] if self.own_split else [])]

    @property
    def classes(self) -> list[str]:
        return sorted({clip.label for clip in self.clips})


def split_numbers(choice: SplitChoice, available: int) -> Sequence[int]:
    if choice == "all":
        return range(1, available + 1)
    if choice > available:
        raise ActrecError(
            f"dataset.split is {choice}, but this data set has {available}. Give a number up to that, or all."
        )
    return [choice]
