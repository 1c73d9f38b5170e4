"""Any of timm's image models, frame by frame."""

from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import PositiveInt
from pydantic.dataclasses import dataclass
from torch import Tensor, nn
lazy import timm

from actrec.core.descriptors import Channel
from actrec.core.errors import ActrecError
from actrec.core.settings import STRICT
from actrec.core.stage import State
from actrec.features.deep.backbone import Backbone, as_images, unit_channel
from actrec.features.deep.weights import learnt, load_strictly, read_weights
from actrec.features.deep.windows import Recipe, cut, cut_shape, padded


class OnImages(nn.Sequential):
    def forward(self, input: Tensor) -> Tensor:
        return super().forward(as_images(input))


@dataclass(frozen=True, kw_only=True, eq=False, config=STRICT)
class TimmModel(Backbone):
    """An image model of timm's.

    `name` is one of `timm.list_pretrained()`. Its weights are downloaded, unless `weights` says where they are.

    With `own_framing`, frames get the form that timm records for the weights, and are cropped, squeezed or padded to it
    as timm says. Without, they are cropped to a square.
    """

    name: str = "resnet50.a1_in1k"
    weights: str | None = None
    step: PositiveInt = 4
    own_framing: bool = True

    added_settings: ClassVar[dict[str, Any]] = {"own_framing": False}
    cpu_batch: ClassVar[int] = 8

    @cached_property
    def _published(self) -> Any:
        """timm's record of the weights. Only its own list is consulted, so a name cannot fetch a config."""
        name = self.name.removeprefix("timm/")
        if name not in timm.list_pretrained() and name not in timm.list_models():
            similar = ", ".join(timm.list_pretrained(f"{name.partition('.')[0][:8]}*")[:5])
            raise ActrecError(f"timm has no model {name}. See timm.list_pretrained(). {similar and f'Some: {similar}'}")
        return timm.get_pretrained_cfg(name)

    def _create(self, **options: Any) -> nn.Module:
        return timm.create_model(self.name.removeprefix("timm/"), num_classes=0, **options)

    @cached_property
    def recipe(self) -> Recipe:
        published = self._published
        mean, std = (tuple(255 * value for value in values) for values in (published.mean, published.std))
        _, height, width = published.input_size
        size = (height, width) if self.own_framing and height != width else width
        return Recipe(size=size, crop=min(published.crop_pct or 1, 1), mean=mean, std=std)

    @property
    def _crop_mode(self) -> str:
        return self._published.crop_mode if self.own_framing and not self.squeeze else "center"

    @cached_property
    def key(self) -> tuple[object, ...]:
        return *super().key, *[self._crop_mode] * (self._crop_mode != "center")

    def _bordered(self, frame: np.ndarray) -> np.ndarray:
        return padded(frame, self.recipe.size, self.recipe.mean) if self._crop_mode == "border" else frame

    @property
    def _squeezes(self) -> bool:
        return self.squeeze or self._crop_mode == "squash"

    def framed(self, frame: np.ndarray) -> np.ndarray:
        return cut(self._bordered(frame), self.recipe.size, self.recipe.crop, squeeze=self._squeezes)

    def framed_shape(self, frame: np.ndarray) -> tuple[int, int]:
        return cut_shape(self._bordered(frame).shape, self.recipe.size, self.recipe.crop, squeeze=self._squeezes)

    def last_map(self, network: Any, clips: Tensor) -> Tensor:
        if not hasattr(model := network[0], "forward_intermediates"):
            raise ActrecError(f"features.cells needs a feature map, and timm gives none for {self.name}.")
        [maps] = model.forward_intermediates(as_images(clips), indices=1, norm=True, intermediates_only=True)
        return maps[:, :, None]

    @cached_property
    def channels(self) -> tuple[Channel, ...]:
        size = self.map_shape[0] if self.cells else self.network(self.blank_clip).shape[1]
        return (unit_channel("image", size),)

    def pretrained(self) -> State:
        published = self._published
        if not (source := self.weights or published.hf_hub_id):
            raise ActrecError(f"timm publishes no weights for {self.name}. Give a file as features.weights.")
        mismatch = ActrecError(f"The weights in {source} are not those of {self.name}.")
        tensors = read_weights(source)
        try:  # timm adapts a checkpoint's names to its model
            first, second = (
                self._create(pretrained=True, pretrained_cfg_overlay={"state_dict": dict(tensors)}).state_dict()
                for _ in range(2)
            )
        except (RuntimeError, KeyError) as error:
            raise mismatch from error
        # Some of its models load loosely. What they leave at random differs between two loads.
        if not all(torch.equal(tensor, second[name]) for name, tensor in first.items()):
            raise mismatch
        return {name: tensor.clone() for name, tensor in learnt(first).items()}

    def build(self, state: State) -> nn.Module:
        _ = self._published
        load_strictly(model := self._create(), state, self.weights or self.name)
        return OnImages(model)
