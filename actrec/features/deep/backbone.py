"""A pretrained network as features: one descriptor for each window of a video.

Letters: b windows, t frames, h by w pixels, c colours, d the sizes of the channels added up.
"""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import cached_property
from typing import ClassVar, Literal, Self

import numpy as np
import torch
from pydantic import PositiveInt
from pydantic.dataclasses import dataclass
from torch import Tensor, nn

from actrec.core.descriptors import Channel, Descriptors
from actrec.core.linalg import has_bfloat16
from actrec.core.settings import STRICT, describe
from actrec.core.stage import State, fingerprint
from actrec.features.base import BatchExtractor, Window
from actrec.features.deep.inference import InFloat32, for_inference
from actrec.features.deep.windows import Recipe, cut, sides, sliding

GPU_BATCH_FACTOR = 8
PRECISE_SHARE = 1 / 4  # maps of this share of the frame's width, and larger, stay in float32

_LAYOUTS = {4: torch.channels_last, 5: torch.channels_last_3d}
_NOT_IN_KEY = ("weights", "dtype", "finetune", "tuning", "own_framing")


def unit_channel(name: str, size: int) -> Channel:
    return Channel(name, size, signed=True, fine=True)


def as_images(clips: Tensor) -> Tensor:
    return clips.transpose(1, 2).flatten(0, 1)  # (b, c, t, h, w) to (b t, c, h, w)


@dataclass(frozen=True, kw_only=True, eq=False, config=STRICT)
class Backbone(BatchExtractor):
    """Windows start `step` frames apart. With `squeeze` a frame is squeezed to a square, not cropped to one.

    `dtype="auto"` computes in bfloat16 where the hardware has it. Weights are read when they are first needed.
    """

    step: PositiveInt = 16
    squeeze: bool = False
    dtype: Literal["auto", "float32", "bfloat16"] = "auto"

    version: ClassVar[int] = 2
    cpu_batch: ClassVar[int] = 2

    @property
    @abstractmethod
    def recipe(self) -> Recipe: ...

    @abstractmethod
    def pretrained(self) -> State:
        """Read, or download, all the tensors that `build` needs."""

    @abstractmethod
    def build(self, state: State) -> nn.Module:
        """The network, from normalised clips (b, c, t, h, w) to pooled features (b, d)."""

    def inputs(self, frames: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """What windows are cut from. The mask of people is for iDT alone."""
        return (frame[..., :3] for frame in frames)

    @cached_property
    def state(self) -> State:
        return {name: tensor.contiguous() for name, tensor in self.pretrained().items()}

    @cached_property
    def device(self) -> torch.device:
        return torch.device("cpu")

    @cached_property
    def network(self) -> nn.Module:
        """In float32 on the CPU. It shares the tensors of `state`, so change only a copy."""
        return self.build(self.state).eval().requires_grad_(False)

    def loaded(self, state: State | None = None, *, device: torch.device | str | None = None) -> Self:
        """A copy with other tensors, or on another device, whose weights have been read and checked."""
        copy = replace(self)
        vars(copy).update(state=self.state if state is None else state, device=torch.device(device or self.device))
        _ = copy.network
        return copy

    @property
    def in_bfloat16(self) -> bool:
        return has_bfloat16(self.device) if self.dtype == "auto" else self.dtype == "bfloat16"

    @cached_property
    def key(self) -> tuple[object, ...]:
        """It holds the weights' hash, not their name, so a network tuned on one split cannot serve another."""
        settings = {name: value for name, value in describe(self, for_key=True).items() if name not in _NOT_IN_KEY}
        return settings, self.version, self.recipe, self.in_bfloat16, fingerprint(self.state)

    @property
    def batch_size(self) -> int:
        return self.cpu_batch * (1 if self.device.type == "cpu" else GPU_BATCH_FACTOR)

    @property
    def reach(self) -> int:
        return self.recipe.span + self.step

    def batches_at_once(self, workers: int) -> int:
        return workers if self.device.type == "cpu" else 2  # one computes while the other is copied

    def _placed(self, network: nn.Module, dtype: torch.dtype) -> nn.Module:
        """On the device, with the weights of its products in `dtype` and laid out as frames are."""
        precise = [layer[0] for layer in network.to(self.device).modules() if isinstance(layer, InFloat32)]
        for layer in network.modules():
            if isinstance(layer, nn.Linear | nn.Conv2d | nn.Conv3d):
                layout = _LAYOUTS.get(layer.weight.dim(), torch.contiguous_format)
                layer.weight.data = layer.weight.data.to(
                    torch.float32 if layer in precise else dtype, memory_format=layout
                )
        return network

    def trainable_copy(self) -> nn.Module:
        return self._placed(deepcopy(self.network), torch.float32)

    @cached_property
    def _runner(self) -> nn.Module:
        recipe = self.recipe
        shape = (1, recipe.steps * recipe.run, *sides(recipe.size), len(recipe.mean))
        noise = torch.randint(256, shape, generator=torch.Generator().manual_seed(0), dtype=torch.uint8)
        network = for_inference(
            self.network, lambda copy: self.embed(copy, noise), precise_width=PRECISE_SHARE * shape[3]
        )
        return self._placed(network, torch.bfloat16 if self.in_bfloat16 else torch.float32)

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.in_bfloat16)

    def embed(self, network: nn.Module, pixels: Tensor) -> Tensor:
        """The descriptors (b, d), of unit length in each channel, of uint8 `pixels` (b, t, h, w, c)."""
        mean, std = (torch.tensor(values, device=pixels.device) for values in (self.recipe.mean, self.recipe.std))
        features = network((pixels - mean).div_(std).permute(0, 4, 1, 2, 3)).float()
        parts = features.split([channel.size for channel in self.channels], dim=1)
        return torch.cat([nn.functional.normalize(part, dim=1) for part in parts], dim=1)

    def framed(self, frame: np.ndarray) -> np.ndarray:
        """What the network sees of a frame."""
        return cut(frame, self.recipe.size, self.recipe.crop, squeeze=self.squeeze)

    def windows(self, frames: Iterable[np.ndarray]) -> Iterator[Window]:
        return sliding(map(self.framed, self.inputs(frames)), self.recipe, self.step)

    def describe_batch(self, windows: Sequence[Window]) -> Descriptors:
        # A batch is always full, since its size can change the rounding, and a video must not depend on its company.
        padded = [*windows, *[windows[-1]] * (self.batch_size - len(windows))]
        pixels = torch.from_numpy(np.stack([window.pixels for window in padded])).to(self.device)
        network = self._runner
        with torch.inference_mode(), self.autocast():
            values = self.embed(network, pixels)[: len(windows)].cpu().numpy()
        return Descriptors(values, np.array([(0.5, 0.5, window.time) for window in windows], np.float32))

    def times_within(self, start: float, stop: float) -> tuple[float, float]:
        """The windows that lie inside or, if none is sure to, those about the middle."""
        middle, reach = (start + stop) / 2, max(stop - start - self.recipe.span, self.step) / 2
        return middle - reach, middle + reach + 0.5

    def typical_rows(self, frames: int, shape: tuple[int, int]) -> int:
        return 2 + max(frames - self.recipe.span, 0) // self.step
