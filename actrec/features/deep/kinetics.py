"""The Kinetics-400 models of pytorchvideo's zoo."""

import warnings
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import torch
from pydantic import PositiveInt
from pydantic.dataclasses import dataclass
from torch import Tensor, nn

from actrec.core.descriptors import Channel
from actrec.core.errors import ActrecError
from actrec.core.settings import STRICT
from actrec.core.stage import State
from actrec.features.deep.backbone import Backbone, unit_channel
from actrec.features.deep.cells import map_of_tokens
from actrec.features.deep.weights import learnt, load_strictly, read_weights
from actrec.features.deep.windows import Recipe

MEAN, STD = (0.45 * 255,) * 3, (0.225 * 255,) * 3
SLOW_STRIDE = 4


class Model(NamedTuple):
    steps: int
    stride: int
    size: int = 256
    crop: float = 1
    n_features: int = 2048


MODELS = {
    "c2d_r50": Model(8, 8),
    "i3d_r50": Model(8, 8),
    "slow_r50": Model(8, 8),
    "slowfast_r50": Model(32, 2, n_features=2304),
    "slowfast_r101": Model(32, 2, n_features=2304),
    "csn_r101": Model(32, 2),
    "r2plus1d_r50": Model(16, 4),
    "x3d_xs": Model(4, 12, size=182),
    "x3d_s": Model(13, 6, size=182),
    "x3d_m": Model(16, 5),
    "x3d_l": Model(16, 5, size=356),
    "mvit_base_16x4": Model(16, 4, size=224, crop=0.875, n_features=768),
    "mvit_base_32x3": Model(32, 3, size=224, crop=0.875, n_features=768),
}


def pytorchvideo(part: str = "models") -> Any:
    """Imported late, since it is slow, and without its warnings of what torch has deprecated.

    Its helper fvcore gives losses that we never use to `torch.jit.script`, which torch no longer has.
    """
    with warnings.catch_warnings(action="ignore"), patch("torch.jit.script", lambda loss: loss, create=True):
        return import_module(f"pytorchvideo.{part}")


class _Pathways(nn.Module):
    def forward(self, clips: Tensor) -> list[Tensor]:
        return [clips[:, :, ::SLOW_STRIDE], clips]


@dataclass(frozen=True, kw_only=True, eq=False, config=STRICT)
class KineticsModel(Backbone):
    """The published checkpoint is downloaded to torch's hub folder, unless `weights` says where it is."""

    name: str = "x3d_m"
    weights: str | None = None
    step: PositiveInt = 32

    def __post_init__(self) -> None:
        if self.name not in MODELS:
            raise ValueError(f"name must be one of {', '.join(MODELS)}")

    @property
    def channels(self) -> tuple[Channel, ...]:
        return (unit_channel(self.name, self.map_shape[0] if self.cells else MODELS[self.name].n_features),)

    @property
    def recipe(self) -> Recipe:
        steps, stride, size, crop, _ = MODELS[self.name]
        return Recipe(size=size, steps=steps, stride=stride, when_short="spread", crop=crop, mean=MEAN, std=STD)

    def _download(self) -> Path:
        builder = getattr(pytorchvideo("models.hub"), self.name)
        url = import_module(builder.__module__).checkpoint_paths[self.name]
        path = Path(torch.hub.get_dir(), "checkpoints", url.rpartition("/")[2])
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                torch.hub.download_url_to_file(url, str(path))
            except OSError as error:
                raise ActrecError(f"Cannot download {url} ({error}). Give a copy as features.weights.") from error
        return path

    def pretrained(self) -> State:
        return learnt(read_weights(self.weights or self._download()))

    def build(self, state: State) -> nn.Module:
        model = getattr(pytorchvideo("models.hub"), self.name)()
        load_strictly(model, state, self.weights or self.name)
        head = model.head if self.name.startswith("mvit") else model.blocks[-1]
        head.proj, head.activation = nn.Identity(), None
        return nn.Sequential(_Pathways(), model) if self.name.startswith("slowfast") else model

    def last_map(self, network: Any, clips: Tensor) -> Tensor:
        if self.name.startswith("mvit"):
            encoding = network.cls_positional_encoding
            tokens, shape = encoding(network.patch_embed(clips)), encoding.patch_embed_shape
            for block in network.blocks:
                tokens, shape = block(tokens, shape)
            return map_of_tokens(network.norm_embed(tokens)[:, 1:], len(clips), shape[-1])
        if self.name.startswith("slowfast"):
            slow, fast = nn.Sequential(network[0], *network[1].blocks[:-2])(clips)
            return torch.cat([slow, fast.unflatten(2, (-1, SLOW_STRIDE)).mean(3)], dim=1)
        return nn.Sequential(*network.blocks[:-1])(clips)
