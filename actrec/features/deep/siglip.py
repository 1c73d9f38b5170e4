"""SigLIP 2 (Tschannen et al., 2025), a model of images and their captions, in its forms of a fixed size."""

from typing import Any, ClassVar

import torch
from pydantic import PositiveInt
from pydantic.dataclasses import dataclass
from torch import Tensor, nn
lazy from transformers.models.siglip import SiglipTextConfig, SiglipTextModel, SiglipVisionConfig, SiglipVisionModel

from actrec.core.descriptors import Channel
from actrec.core.settings import STRICT
from actrec.core.stage import State
from actrec.features.deep.backbone import as_images, unit_channel
from actrec.features.deep.cells import map_of_tokens
from actrec.features.deep.transformer import TEXT_SETTINGS, WIDTHS, VideoAndText, picked, tensors_under
from actrec.features.deep.weights import without_weights
from actrec.features.deep.windows import Recipe

STEPS, STRIDE = 3, 16
CHANGE_WEIGHT = 1.4
GREY = (127.5,) * 3

_SETTINGS = (*WIDTHS, "image_size", "patch_size", "hidden_act")


def _token_major(_: nn.Module, inputs: tuple[Tensor]) -> Tensor:
    """The layout that torch's attention works in. From the other, it copies its weights once for each token."""
    return inputs[0].transpose(0, 1).contiguous().transpose(0, 1)


class FramesTower(nn.Module):
    """The mean of the frames' unit vectors, and then the last less the first, which tells sitting down from rising."""

    def __init__(self, settings: dict[str, Any]) -> None:
        super().__init__()
        self.vision_model = without_weights(
            SiglipVisionModel, SiglipVisionConfig(**settings, attn_implementation="sdpa")
        )
        self.vision_model.head.register_forward_pre_hook(_token_major)
        self.side = settings["image_size"] // settings["patch_size"]
        self.vision_model.embeddings.position_ids = torch.arange(self.side**2)[None]

    def last_map(self, clips: Tensor) -> Tensor:
        return map_of_tokens(self.vision_model(pixel_values=as_images(clips)).last_hidden_state, len(clips), self.side)

    def forward(self, clips: Tensor) -> Tensor:
        frames = self.vision_model(pixel_values=as_images(clips)).pooler_output.float()
        frames = nn.functional.normalize(frames).unflatten(0, (len(clips), -1))
        return torch.cat([frames.mean(1), CHANGE_WEIGHT * (frames[:, -1] - frames[:, 0])], 1)


class TextTower(nn.Module):
    def __init__(self, settings: dict[str, Any]) -> None:
        super().__init__()
        no_ids = dict.fromkeys(("bos_token_id", "eos_token_id"))  # it has no use for them, and warns of the defaults
        config = SiglipTextConfig(**settings, **no_ids, attn_implementation="sdpa")
        self.text_model = without_weights(SiglipTextModel, config)
        self.text_model.embeddings.position_ids = torch.arange(settings["max_position_embeddings"])[None]

    def forward(self, tokens: Tensor) -> Tensor:
        vectors = self.text_model(input_ids=tokens).pooler_output
        return torch.cat([vectors, torch.zeros_like(vectors)], 1)  # text says nothing of the change


@dataclass(frozen=True, kw_only=True, eq=False, config=STRICT)
class SigLIP(VideoAndText):
    """A window is three frames, 16 apart or spread over a shorter video. It was trained on squeezed pictures."""

    weights: str = "google/siglip2-base-patch16-224"
    step: PositiveInt = STEPS * STRIDE
    squeeze: bool = True

    version: ClassVar[int] = 3
    model_type: ClassVar[str] = "siglip"
    cpu_batch: ClassVar[int] = 1

    @property
    def channels(self) -> tuple[Channel, ...]:
        return (unit_channel("siglip", self.settings["hidden_size"] * (1 if self.cells else 2)),)

    @property
    def recipe(self) -> Recipe:
        size = self.settings["image_size"]
        return Recipe(size=size, steps=STEPS, stride=STRIDE, when_short="spread", mean=GREY, std=GREY)

    def published(self, config: dict[str, Any]) -> tuple[dict[str, Any], State]:
        settings = picked(SiglipVisionConfig().to_dict() | config.get("vision_config", {}), _SETTINGS)
        return settings, tensors_under(self.weights, "vision_model.")

    def tower(self) -> nn.Module:
        return FramesTower(picked(self.settings, _SETTINGS))

    def text_tower(self, config: dict[str, Any]) -> tuple[nn.Module, State, int]:
        usual = SiglipTextConfig(bos_token_id=None, eos_token_id=None).to_dict()
        settings = picked(usual | config.get("text_config", {}), TEXT_SETTINGS)
        network = TextTower(settings | {"projection_size": self.settings["hidden_size"]})
        return network, tensors_under(self.weights, "text_model."), settings["max_position_embeddings"]
