"""The spatio-temporal ResNet of Feichtenhofer et al. (NIPS 2016): two linked ResNet-50s, on colour and on flow.

Letters: b windows, s steps, c channels, h by w pixels.
"""

from collections.abc import Iterable, Iterator
from dataclasses import field
from typing import Any, ClassVar

import cv2
import numpy as np
import torch
from pydantic.dataclasses import dataclass
from torch import Tensor, nn
lazy from torchvision.models import resnet50

from actrec.core.descriptors import Channel
from actrec.core.settings import STRICT
from actrec.core.stage import State
from actrec.features.deep.backbone import as_images, unit_channel
from actrec.features.deep.tunable import Tunable, Tuning
from actrec.features.deep.weights import learnt, load_strictly, read_weights, without_weights
from actrec.features.deep.windows import IMAGENET_MEAN, IMAGENET_STD, Recipe
from actrec.video.flow import with_flow

STEPS, FLOWS, TAPS = 5, 10, 3
TRAINING_STRIDES = range(5, 16)
SHORT_SIDE, MAX_ASPECT = 256, 3
MAX_FLOW, NO_FLOW = 20, 128
STAGES = ("layer1", "layer2", "layer3", "layer4")
TEMPORAL = tuple(f"{stage}.1.{conv}" for stage in STAGES for conv in ("conv1", "conv3"))


class TemporalConv(nn.Conv2d):
    """A 1x1 convolution with three taps in time, on images (b s, c, h, w)."""

    def __init__(self, n_inputs: int, n_outputs: int) -> None:
        super().__init__(n_inputs, n_outputs, (TAPS, 1), padding=(TAPS // 2, 0), bias=False)

    def forward(self, input: Tensor) -> Tensor:
        rows = input.unflatten(0, (-1, STEPS)).transpose(1, 2).flatten(3)  # (b, c, s, h w)
        return as_images(super().forward(rows).unflatten(3, input.shape[2:]))


def _resnet50() -> Any:
    """Without its classifier, and without weights."""
    network = without_weights(resnet50)
    network.fc = nn.Identity()
    return network


def _stream(n_inputs: int) -> Any:
    stream = _resnet50()
    with torch.device("meta"):
        stream.conv1 = nn.Conv2d(n_inputs, 64, 7, stride=2, padding=3, bias=False)
        for name in TEMPORAL:
            conv = stream.get_submodule(name)
            stream.set_submodule(name, TemporalConv(conv.in_channels, conv.out_channels))
    return stream


def _residual(block: Any, x: Tensor) -> Tensor:
    x = block.bn1(block.conv1(x)).relu_()
    x = block.bn2(block.conv2(x)).relu_()
    return block.bn3(block.conv3(x))


class TwoStreams(nn.Module):
    """From clips (b, 5, 10 s, h, w) of colour, u and v to the appearance features, then the motion ones (b, 4096)."""

    def __init__(self) -> None:
        super().__init__()
        self.appearance, self.motion = _stream(3), _stream(2 * FLOWS)

    def last_map(self, clips: Tensor) -> Tensor:
        """(b, 4096, s, h, w)."""
        colour = as_images(clips[:, :3, FLOWS // 2 :: FLOWS])
        flow = as_images(clips[:, 3:]).reshape(len(colour), 2 * FLOWS, *clips.shape[3:])  # u and v alternate
        seen, moved = (
            stream.maxpool(stream.bn1(stream.conv1(x.contiguous(memory_format=torch.channels_last))).relu_())
            for stream, x in ((self.appearance, colour), (self.motion, flow))
        )
        for stage in STAGES:
            appearance, motion = getattr(self.appearance, stage), getattr(self.motion, stage)
            seen, moved = appearance[0](seen), motion[0](moved)
            # Motion enters the second block's residual branch, and not its shortcut.
            seen = appearance[2:]((seen + _residual(appearance[1], seen + moved)).relu_())
            moved = motion[1:](moved)
        return torch.cat([seen, moved], dim=1).unflatten(0, (-1, STEPS)).transpose(1, 2)

    def forward(self, clips: Tensor) -> Tensor:
        return self.last_map(clips).amax(2).float().mean((2, 3))


def _rescaled(frame: np.ndarray) -> np.ndarray:
    height, width = frame.shape[:2]
    top, left = (max(side - MAX_ASPECT * min(height, width), 0) // 2 for side in (height, width))
    zoom = SHORT_SIDE / min(height, width)
    method = cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR
    return cv2.resize(frame[top : height - top, left : width - left], None, fx=zoom, fy=zoom, interpolation=method)


@dataclass(frozen=True, kw_only=True, eq=False, config=STRICT)
class STResNet(Tunable):
    """The two-stream ST-ResNet. Both streams start from the ResNet-50 `weights`, and tuning changes every layer."""

    weights: str = "timm/resnet50.a1_in1k"
    finetune: bool = True
    tuning: Tuning = field(default_factory=lambda: Tuning(max_epochs=10, min_scale=0.75))

    cpu_batch: ClassVar[int] = 1  # already ten images

    @property
    def channels(self) -> tuple[Channel, ...]:
        return unit_channel("appearance", 2048), unit_channel("motion", 2048)

    @property
    def recipe(self) -> Recipe:
        mean, std = (*IMAGENET_MEAN, NO_FLOW, NO_FLOW), (*IMAGENET_STD, *[sum(IMAGENET_STD) / 3] * 2)
        return Recipe(size=224, steps=STEPS, stride=FLOWS, run=FLOWS, crop=224 / SHORT_SIDE, mean=mean, std=std)

    def inputs(self, frames: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Each frame with its flow to the next in two more channels, where 1 and 255 stand for -20 and 20 pixels."""
        for frame, flow in with_flow(map(_rescaled, super().inputs(frames))):
            levels = (flow.clip(-MAX_FLOW, MAX_FLOW) * (127 / MAX_FLOW) + (NO_FLOW + 0.5)).astype(np.uint8)
            yield np.dstack([frame, *levels])

    def pretrained(self) -> State:
        image = {name: x for name, x in learnt(read_weights(self.weights)).items() if not name.startswith("fc.")}
        load_strictly(_resnet50(), image, self.weights)
        for name in (f"{conv}.weight" for conv in TEMPORAL):
            image[name] = image[name].repeat(1, 1, TAPS, 1) / TAPS
        state = {f"{stream}.{name}": x.clone() for stream in ("appearance", "motion") for name, x in image.items()}
        state["motion.conv1.weight"] = image["conv1.weight"].mean(1, keepdim=True).repeat_interleave(2 * FLOWS, 1)
        return state

    def build(self, state: State) -> nn.Module:
        load_strictly(network := TwoStreams(), state, self.weights)
        return network

    def last_map(self, network: Any, clips: Tensor) -> Tensor:
        return network.last_map(clips)

    def tuned_part(self, network: nn.Module) -> nn.Module:
        return network

    def training_stride(self, random: np.random.Generator) -> int:
        return int(random.choice(TRAINING_STRIDES))
