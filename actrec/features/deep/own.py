"""The short way to a backbone of your own."""

from abc import abstractmethod
from functools import cached_property
from typing import ClassVar

import torch
from pydantic import PositiveInt
from pydantic.dataclasses import dataclass
from torch import nn

from actrec.core.descriptors import Channel
from actrec.core.settings import STRICT
from actrec.core.stage import State
from actrec.features.deep.backbone import unit_channel
from actrec.features.deep.image import OnImages
from actrec.features.deep.tunable import Tunable
from actrec.features.deep.weights import learnt, load_strictly
from actrec.features.deep.windows import Recipe


@dataclass(frozen=True, kw_only=True, eq=False, config=STRICT)
class SimpleBackbone(Tunable):
    """Write `create`. Its network takes what the `recipe` says, normalised: images (b, 3, h, w) or, if that has several
    steps, clips (b, 3, t, h, w). It gives (b, d), or a map such as (b, d, h, w), which is averaged unless its
    `cells` are wanted. With `finetune`, all of it is tuned.
    """

    step: PositiveInt = 4

    recipe: ClassVar[Recipe] = Recipe(size=224)

    @abstractmethod
    def create(self) -> nn.Module:
        """With its weights."""

    def _created(self) -> nn.Module:
        with torch.random.fork_rng([]):
            torch.manual_seed(0)  # so that any random weights are the same in each run
            network = self.create()
        return OnImages(network) if self.recipe.span == 1 else network

    def pretrained(self) -> State:
        return learnt(self._created().state_dict())

    def build(self, state: State) -> nn.Module:
        load_strictly(network := self._created(), state, "the model")
        return network

    def tuned_part(self, network: nn.Module) -> nn.Module:
        return network

    @cached_property
    def channels(self) -> tuple[Channel, ...]:
        return (unit_channel("features", self.network(self.blank_clip).shape[1]),)
