"""The 3D ResNeXt of Hara et al. (CVPR 2018), from pytorchvideo's blocks."""

import os
import re
from collections import OrderedDict
from dataclasses import field
from pathlib import Path
from typing import Any, Literal

import torch
from pydantic.dataclasses import dataclass
from torch import Tensor, nn

from actrec.core.descriptors import Channel
from actrec.core.errors import ActrecError
from actrec.core.settings import STRICT
from actrec.core.stage import State
from actrec.features.deep.backbone import unit_channel
from actrec.features.deep.kinetics import pytorchvideo
from actrec.features.deep.tunable import Tunable
from actrec.features.deep.weights import learnt, load_strictly, read_weights
from actrec.features.deep.windows import Recipe

DEPTHS = {50: (3, 4, 6, 3), 101: (3, 4, 23, 3)}
KINETICS_MEAN = (114.7748, 107.7354, 99.4750)

_MISSING = """{path} does not exist. It should be resnext-101-64f-kinetics.pth, which its authors publish under
"old pretrained models" in github.com/kenshohara/3D-ResNets-PyTorch:
  https://drive.google.com/drive/folders/1zvl89AgFAApbH0At-gMuZSeQB_LpNP-M
Put it there, or give its path as features.weights. Or start from ImageNet weights, which are downloaded from timm
and inflated: features=resnext101_imagenet, or the smaller features=resnext50_imagenet."""

# Hara's names, which are also timm's, and pytorchvideo's.
_RENAMES = {
    r"^conv1": "blocks.0.conv",
    r"^bn1": "blocks.0.norm",
    r"^layer(\d)": r"blocks.\1.res_blocks",
    r"downsample\.0": "branch1_conv",
    r"downsample\.1": "branch1_norm",
    **{f"conv{number}": f"branch2.conv_{letter}" for number, letter in enumerate("abc", 1)},
    **{f"bn{number}": f"branch2.norm_{letter}" for number, letter in enumerate("abc", 1)},
}


def pytorchvideo_name(name: str) -> str:
    for pattern, replacement in _RENAMES.items():
        name = re.sub(pattern, replacement, name)
    return name


def resnext3d(depth: int) -> nn.Module:
    """Clips (b, 3, 64, 112, 112) pass through `blocks` to maps (b, 2048, 4, 4, 4), and are pooled."""
    models = pytorchvideo()
    blocks = nn.Sequential(
        models.stem.create_res_basic_stem(
            in_channels=3,
            out_channels=64,
            conv_kernel_size=(7, 7, 7),
            conv_stride=(1, 2, 2),
            conv_padding=(3, 3, 3),
            pool_kernel_size=(3, 3, 3),
            pool_stride=(2, 2, 2),
            pool_padding=(1, 1, 1),
        )
    )
    for stage, n_blocks in enumerate(DEPTHS[depth]):
        blocks.append(
            models.resnet.create_res_stage(
                depth=n_blocks,
                dim_in=128 << stage if stage else 64,
                dim_inner=128 << stage,
                dim_out=256 << stage,
                bottleneck=models.resnet.create_bottleneck_block,
                # pytorchvideo's own networks stride over time here, which takes the same weights and gives nonsense.
                conv_a_kernel_size=(1, 1, 1),
                conv_a_stride=(1, 1, 1),
                conv_a_padding=(0, 0, 0),
                conv_b_kernel_size=(3, 3, 3),
                conv_b_stride=(2, 2, 2) if stage else (1, 1, 1),
                conv_b_padding=(1, 1, 1),
                conv_b_num_groups=32,
            )
        )
    return nn.Sequential(OrderedDict(blocks=blocks, pool=nn.AdaptiveAvgPool3d(1), flatten=nn.Flatten()))


def inflated(tensor: Tensor) -> Tensor:
    """A square kernel as the centre tap of a cubic one, so that a still clip gives the image's features."""
    if tensor.dim() != 4:
        return tensor
    return nn.functional.pad(tensor[:, :, None], (0, 0, 0, 0, *[tensor.shape[-1] // 2] * 2))


@dataclass(frozen=True, kw_only=True, eq=False, config=STRICT)
class ResNeXt3D(Tunable):
    """The 3D ResNeXt.

    `weights` are Hara's checkpoint or, with `pretraining="imagenet"`, a 2D ResNeXt's. Tuning changes conv5.
    """

    weights: str = field(
        default_factory=lambda: f"{os.environ.get('ACTREC_DATA', 'data')}/resnext-101-64f-kinetics.pth"
    )
    depth: Literal[50, 101] = 101
    pretraining: Literal["kinetics", "imagenet"] = "kinetics"
    finetune: bool = True

    @property
    def channels(self) -> tuple[Channel, ...]:
        return (unit_channel("resnext", 2048),)

    @property
    def recipe(self) -> Recipe:
        recipe = Recipe(size=112, steps=64)
        return recipe._replace(mean=KINETICS_MEAN, std=(1, 1, 1)) if self.pretraining == "kinetics" else recipe

    def pretrained(self) -> State:
        if self.pretraining == "kinetics" and not (path := Path(self.weights).expanduser()).is_file():
            raise ActrecError(_MISSING.format(path=path))
        return {
            pytorchvideo_name(name): inflated(tensor) if self.pretraining == "imagenet" else tensor
            for name, tensor in learnt(read_weights(self.weights)).items()
            if not name.startswith("fc.")
        }

    def build(self, state: State) -> nn.Module:
        pytorchvideo()  # imported before the meta device can catch its constants
        with torch.device("meta"):
            network = resnext3d(self.depth)
        load_strictly(network, state, self.weights)
        return network

    def last_map(self, network: Any, clips: Tensor) -> Tensor:
        return network.blocks(clips)

    def tuned_part(self, network: nn.Module) -> nn.Module:
        return network.get_submodule("blocks.4")
