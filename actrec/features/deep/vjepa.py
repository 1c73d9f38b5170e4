"""V-JEPA 2 (Assran et al., 2025), which learnt from video without labels."""

from typing import Annotated, Any, ClassVar

from pydantic import Field, PositiveInt
from pydantic.dataclasses import dataclass
from torch import Tensor, nn
lazy from transformers.models.vjepa2 import VJEPA2Config, modeling_vjepa2

from actrec.core.descriptors import Channel
from actrec.core.settings import STRICT
from actrec.core.stage import State
from actrec.features.deep.backbone import unit_channel
from actrec.features.deep.cells import map_of_tokens
from actrec.features.deep.transformer import Transformer, picked, tensors_under
from actrec.features.deep.weights import without_weights
from actrec.features.deep.windows import Recipe

STEPS, STRIDE = 16, 4
PATCH = 16

_SETTINGS = (
    *("hidden_size", "mlp_ratio", "num_hidden_layers", "num_attention_heads", "hidden_act"),
    *("patch_size", "tubelet_size", "num_pooler_layers"),
)


class Tower(nn.Module):
    """The encoder, then any trained pooler, or else the mean of the tokens."""

    def __init__(self, settings: dict[str, Any], size: int, *, has_pooler: bool) -> None:
        super().__init__()
        config = VJEPA2Config(**settings, crop_size=size, attn_implementation="sdpa")  # positions follow the crop
        self.encoder = without_weights(modeling_vjepa2.VJEPA2Encoder, config)
        self.pooler = without_weights(modeling_vjepa2.VJEPA2AttentivePooler, config) if has_pooler else None
        self.side = size // config.patch_size

    def _tokens(self, clips: Tensor) -> Tensor:
        return self.encoder(clips.transpose(1, 2)).last_hidden_state

    def last_map(self, clips: Tensor) -> Tensor:
        return map_of_tokens(self._tokens(clips), len(clips), self.side)

    def forward(self, clips: Tensor) -> Tensor:
        return self.pooler(self._tokens(clips)) if self.pooler else self._tokens(clips).float().mean(1)


@dataclass(frozen=True, kw_only=True, eq=False, config=STRICT)
class VJEPA2(Transformer):
    """A window is 16 frames of `size` pixels, evenly spaced over 64 or over all of a shorter video.

    The default weights have a pooler that was trained on Something-Something, whose classes are movements of hands.
    They were trained at a `size` of 256, which takes about seven times as long.
    """

    weights: str = "facebook/vjepa2-vitl-fpc16-256-ssv2"
    size: Annotated[int, Field(gt=0, multiple_of=PATCH)] = 128
    step: PositiveInt = STEPS * STRIDE

    model_type: ClassVar[str] = "vjepa2"
    cpu_batch: ClassVar[int] = 1

    @property
    def channels(self) -> tuple[Channel, ...]:
        return (unit_channel("vjepa2", self.settings["hidden_size"]),)

    @property
    def recipe(self) -> Recipe:
        return Recipe(size=self.size, steps=STEPS, stride=STRIDE, when_short="spread")

    def published(self, config: dict[str, Any]) -> tuple[dict[str, Any], State]:
        tensors = tensors_under(self.weights, "encoder.", "vjepa2.encoder.", "pooler.").items()
        settings = picked(VJEPA2Config().to_dict() | config, _SETTINGS)
        return settings, {name.removeprefix("vjepa2."): x for name, x in tensors}

    def tower(self) -> nn.Module:
        return Tower(picked(self.settings, _SETTINGS), self.size, has_pooler="pooler.query_tokens" in self.state)
