"""X-CLIP (Ni et al., ECCV 2022), whose published weights were trained on Kinetics."""

from typing import Any, ClassVar

import torch
from pydantic import PositiveInt
from pydantic.dataclasses import dataclass
from torch import Tensor, nn
lazy from transformers.models.x_clip import XCLIPTextConfig, XCLIPTextModel, XCLIPVisionConfig, modeling_x_clip

from actrec.core.descriptors import Channel
from actrec.core.settings import STRICT
from actrec.core.stage import State
from actrec.features.deep.backbone import as_images, unit_channel
from actrec.features.deep.cells import map_of_tokens
from actrec.features.deep.transformer import TEXT_SETTINGS, WIDTHS, VideoAndText, picked, tensors_under
from actrec.features.deep.weights import without_weights
from actrec.features.deep.windows import Recipe

WINDOW_FRAMES = 64

_SETTINGS = (*WIDTHS, *(f"mit_{name}" for name in WIDTHS), "image_size", "patch_size", "num_frames", "hidden_act")


class VideoTower(nn.Module):
    """Transformers' `XCLIPModel.get_video_features`, without the half of the model that reads text."""

    def __init__(self, settings: dict[str, Any]) -> None:
        super().__init__()
        vision = XCLIPVisionConfig(**settings)
        across_frames = XCLIPVisionConfig(**settings | {name: settings[f"mit_{name}"] for name in WIDTHS})
        across_frames._attn_implementation = vision._attn_implementation = "eager"
        self.vision_model = without_weights(modeling_x_clip.XCLIPVisionModel, vision)
        self.visual_projection = without_weights(nn.Linear, vision.hidden_size, vision.mit_hidden_size, bias=False)
        self.mit = without_weights(modeling_x_clip.XCLIPMultiframeIntegrationTransformer, across_frames)
        embeddings, self.side = self.vision_model.embeddings, vision.image_size // vision.patch_size
        embeddings.position_ids = torch.arange(embeddings.num_positions)[None]

    def last_map(self, clips: Tensor) -> Tensor:
        patches = self.vision_model(pixel_values=as_images(clips)).last_hidden_state[:, 1:]
        return map_of_tokens(self.vision_model.post_layernorm(patches), len(clips), self.side)

    def forward(self, clips: Tensor) -> Tensor:
        frames = self.visual_projection(self.vision_model(pixel_values=as_images(clips)).pooler_output)
        return self.mit(frames.unflatten(0, (len(clips), -1))).pooler_output


class TextTower(nn.Module):
    """Its `get_text_features`. The prompts that X-CLIP derives from each video are left out."""

    def __init__(self, settings: dict[str, Any], n_features: int) -> None:
        super().__init__()
        self.text_model = without_weights(XCLIPTextModel, XCLIPTextConfig(**settings, attn_implementation="eager"))
        self.text_projection = without_weights(nn.Linear, settings["hidden_size"], n_features, bias=False)
        self.text_model.embeddings.position_ids = torch.arange(settings["max_position_embeddings"])[None]

    def forward(self, tokens: Tensor) -> Tensor:
        return self.text_projection(self.text_model(input_ids=tokens).pooler_output)


@dataclass(frozen=True, kw_only=True, eq=False, config=STRICT)
class XCLIP(VideoAndText):
    """A window is the model's number of frames, evenly spaced over 64 or over all of a shorter video."""

    weights: str = "microsoft/xclip-base-patch32"
    step: PositiveInt = 32

    model_type: ClassVar[str] = "xclip"

    @property
    def channels(self) -> tuple[Channel, ...]:
        return (unit_channel("xclip", self.settings["hidden_size" if self.cells else "mit_hidden_size"]),)

    @property
    def recipe(self) -> Recipe:
        size, steps = self.settings["image_size"], self.settings["num_frames"]
        return Recipe(size=size, steps=steps, stride=max(WINDOW_FRAMES // steps, 1), when_short="spread")

    def published(self, config: dict[str, Any]) -> tuple[dict[str, Any], State]:
        settings = picked(XCLIPVisionConfig().to_dict() | config.get("vision_config", {}), _SETTINGS)
        return settings, tensors_under(self.weights, "vision_model.", "visual_projection.", "mit.")

    def tower(self) -> nn.Module:
        return VideoTower(picked(self.settings, _SETTINGS))

    def text_tower(self, config: dict[str, Any]) -> tuple[nn.Module, State, int]:
        settings = picked(XCLIPTextConfig().to_dict() | config.get("text_config", {}), TEXT_SETTINGS)
        network = TextTower(settings, self.settings["mit_hidden_size"])
        state = tensors_under(self.weights, "text_model.", "text_projection.")
        return network, state, settings["max_position_embeddings"]
