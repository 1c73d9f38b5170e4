"""Data Augmentation by Feature Stacking (de Souza et al., ECCV 2016, section 3.3)."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt
from pydantic.dataclasses import dataclass

from actrec.features.base import Extractor, Features, View
from actrec.settings import STRICT


@dataclass(frozen=True, kw_only=True, config=STRICT)
class DAFS(Features):
    """Stack the descriptors of a video played at several frame strides, plain and mirrored.

    The paper's "7 versions" are read as strides 1 to 4, each also mirrored: seven and the original. Mirroring
    merges classes that differ only in direction, so `mirror="auto"` mirrors published data sets, as the paper does,
    and on others leaves it to the validation videos.
    """

    extractor: Extractor
    strides: Annotated[tuple[PositiveInt, ...], Field(min_length=1)] = (1, 2, 3, 4)
    mirror: bool | Literal["auto"] = "auto"

    @property
    def base(self) -> Extractor:
        return self.extractor

    @property
    def views(self) -> tuple[View, ...]:
        flips = (False, True) if self.mirror is True else (False,)
        return tuple(View(stride, mirrored) for stride in self.strides for mirrored in flips)
