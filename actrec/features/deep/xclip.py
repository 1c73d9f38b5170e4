"""The video half of X-CLIP (Ni et al., ECCV 2022), whose published weights were trained on Kinetics."""

import json
from functools import cached_property
from typing import Any

import torch
from pydantic import PositiveInt
from pydantic.dataclasses import dataclass
from torch import Tensor, nn

from actrec.core.descriptors import Channel
from actrec.core.errors import ActrecError
from actrec.core.settings import STRICT
from actrec.core.stage import State
from actrec.features.deep.backbone import Backbone, as_images, unit_channel
from actrec.features.deep.weights import load_strictly, read_weights, repository_file
from actrec.features.deep.windows import Recipe

WINDOW_FRAMES = 64

_PARTS = ("vision_model.", "visual_projection.", "mit.")
_WIDTHS = ("hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads")
# The only keys of a config that are passed on. Others can make transformers fetch and run code.
_SETTINGS = (*_WIDTHS, *(f"mit_{name}" for name in _WIDTHS), "image_size", "patch_size", "num_frames", "hidden_act")


class VideoTower(nn.Module):
    """Transformers' `XCLIPModel.get_video_features`, without the half of the model that reads text."""

    def __init__(self, settings: dict[str, Any]) -> None:
        from transformers.models.x_clip import XCLIPVisionConfig, modeling_x_clip  # noqa: PLC0415 (slow to import)

        super().__init__()
        vision = XCLIPVisionConfig(**settings)
        across_frames = XCLIPVisionConfig(**settings | {name: settings[f"mit_{name}"] for name in _WIDTHS})
        across_frames._attn_implementation = vision._attn_implementation = "eager"
        with torch.device("meta"):
            self.vision_model = modeling_x_clip.XCLIPVisionModel(vision)
            self.visual_projection = nn.Linear(vision.hidden_size, vision.mit_hidden_size, bias=False)
            self.mit = modeling_x_clip.XCLIPMultiframeIntegrationTransformer(across_frames)
        embeddings = self.vision_model.embeddings
        embeddings.position_ids = torch.arange(embeddings.num_positions)[None]

    def forward(self, clips: Tensor) -> Tensor:
        frames = self.visual_projection(self.vision_model(pixel_values=as_images(clips)).pooler_output)
        return self.mit(frames.unflatten(0, (len(clips), -1))).pooler_output


@dataclass(frozen=True, kw_only=True, eq=False, config=STRICT)
class XCLIP(Backbone):
    """A window is the model's number of frames, evenly spaced over 64 or over all of a shorter video."""

    weights: str = "microsoft/xclip-base-patch32"
    step: PositiveInt = 32

    @cached_property
    def _settings(self) -> dict[str, Any]:
        stored = json.loads(self.state["settings"].numpy().tobytes())
        return {name: stored[name] for name in _SETTINGS}

    @property
    def channels(self) -> tuple[Channel, ...]:
        return (unit_channel("xclip", self._settings["mit_hidden_size"]),)

    @property
    def recipe(self) -> Recipe:
        size, steps = self._settings["image_size"], self._settings["num_frames"]
        return Recipe(size=size, steps=steps, stride=max(WINDOW_FRAMES // steps, 1), when_short="spread")

    def pretrained(self) -> State:
        """The architecture's settings travel with its tensors, as the bytes of their JSON."""
        from transformers.models.x_clip import XCLIPVisionConfig  # noqa: PLC0415 (slow to import)

        path = repository_file(self.weights, ("config.json",))
        try:
            given = XCLIPVisionConfig().to_dict() | json.loads(path.read_bytes())["vision_config"]
        except (ValueError, KeyError) as error:
            raise ActrecError(f"{path} is not the config of an X-CLIP model.") from error
        text = json.dumps({name: given[name] for name in _SETTINGS})
        tensors = read_weights(self.weights).items()
        state = {name: x for name, x in tensors if name.startswith(_PARTS) and not name.endswith("position_ids")}
        return {"settings": torch.tensor(list(text.encode()), dtype=torch.uint8), **state}

    def build(self, state: State) -> nn.Module:
        network = VideoTower(self._settings)
        load_strictly(network, {name: x for name, x in state.items() if name != "settings"}, self.weights)
        return network
