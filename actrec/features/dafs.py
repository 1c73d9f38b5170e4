"""Data Augmentation by Feature Stacking (de Souza et al., ECCV 2016, section 3.3)."""

import dataclasses
from itertools import product
from typing import Annotated, Literal

from pydantic import Field, PositiveInt
from pydantic.dataclasses import dataclass

from actrec.core.settings import STRICT
from actrec.features.base import BatchExtractor, Extractor, Features, Version, View
from actrec.features.idt.extractor import IDT, LARGE_SIDE
from actrec.features.transforms import Transform

FOR_STACKING = IDT(skip_finest_from=LARGE_SIDE, budget=5500)


@dataclass(frozen=True, kw_only=True, config=STRICT)
class DAFS(Features):
    """Stack the descriptors of a video at each frame stride, as it is and under each transform, plain and mirrored.

    The paper's "7 versions" are read as strides 1 to 4, each also mirrored: seven and the original. Mirroring
    merges classes that differ only in direction, so `mirror="auto"` mirrors published data sets, as the paper does,
    and on others leaves it to the validation videos.
    """

    extractor: Extractor = FOR_STACKING
    strides: Annotated[tuple[PositiveInt, ...], Field(min_length=1)] = (1, 2, 3, 4)
    transforms: tuple[Transform, ...] = ()
    mirror: bool | Literal["auto"] = "auto"

    def __post_init__(self) -> None:
        if isinstance(self.extractor, BatchExtractor):
            raise ValueError("DAFS stacks trajectories; a backbone's augmentation is part of its fine-tuning")
        if not self.extractor.reads_video and self.versions != [Version()]:
            raise ValueError("strides and transforms need videos; descriptors from files can only be mirrored")

    @property
    def base(self) -> Extractor:
        return self.extractor

    @property
    def usual_precision(self) -> Literal["uint4", "uint8"]:
        return "uint4" if isinstance(self.extractor, IDT) and self.extractor.budget else "uint8"

    @property
    def views(self) -> tuple[View, ...]:
        flips = (False, True) if self.mirror is True else (False,)
        choices = product((None, *self.transforms), self.strides, flips)
        return tuple(View(Version(stride, transform), mirrored) for transform, stride, mirrored in choices)


@dataclasses.dataclass(frozen=True)
class Flipped(Features):
    """The features of the mirrored video alone."""

    plain: Features

    @property
    def base(self) -> Extractor:
        return self.plain.base

    @property
    def usual_precision(self) -> Literal["uint4", "uint8"]:
        return self.plain.usual_precision

    @property
    def views(self) -> tuple[View, ...]:
        return tuple(view._replace(mirrored=True) for view in self.plain.views)
