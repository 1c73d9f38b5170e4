"""A pretrained network as features: one descriptor for each window of a video, or for each cell of its last map.

Letters: b windows, t frames, h by w pixels, c colours, d the sizes of the channels added up.
"""

import math
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Any, ClassVar, Literal, Self

import numpy as np
import torch
from pydantic import PositiveInt
from pydantic.dataclasses import dataclass
from torch import Tensor, nn

from actrec.core.descriptors import Channel, Descriptors
from actrec.core.errors import ActrecError
from actrec.core.linalg import has_bfloat16
from actrec.core.settings import STRICT, describe
from actrec.core.stage import State, fingerprint
from actrec.features.base import BatchExtractor, Window
from actrec.features.deep.cells import cell_descriptors
from actrec.features.deep.inference import InFloat32, for_inference
from actrec.features.deep.windows import Recipe, cut, cut_shape, sides, sliding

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

    With `cells`, each cell and time step of the last map gives a descriptor, and windows do not overlap.
    `dtype="auto"` computes in bfloat16 where the hardware has it. Weights are read when they are first needed.
    """

    step: PositiveInt = 16
    squeeze: bool = False
    dtype: Literal["auto", "float32", "bfloat16"] = "auto"
    cells: bool = False

    added_settings: ClassVar[dict[str, Any]] = {"cells": False}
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

    def last_map(self, network: Any, clips: Tensor) -> Tensor:
        """What the `network` would pool: (b, d, steps, rows, columns). By default the network gives that itself."""
        maps = network(clips)
        if maps.dim() < 4:
            raise ActrecError(f"features.cells needs a feature map, and {type(self).__name__} gives pooled features.")
        return maps if maps.dim() == 5 else maps[:, :, None]

    @property
    def blank_clip(self) -> Tensor:
        return torch.zeros(1, len(self.recipe.mean), self.recipe.steps * self.recipe.run, *sides(self.recipe.size))

    @cached_property
    def map_shape(self) -> tuple[int, ...]:
        """Of `last_map`, without the windows."""
        return tuple(self.last_map(self.network, self.blank_clip).shape[1:])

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
        _ = copy.map_shape if self.cells else copy.network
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
    def _step(self) -> int:
        return max(self.step, self.recipe.steps * self.recipe.stride) if self.cells else self.step

    @property
    def reach(self) -> int:
        return self.recipe.span + self._step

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
            self.network, lambda copy: self._described(copy, noise), precise_width=PRECISE_SHARE * shape[3]
        )
        return self._placed(network, torch.bfloat16 if self.in_bfloat16 else torch.float32)

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.in_bfloat16)

    def _clips(self, pixels: Tensor) -> Tensor:
        mean, std = (torch.tensor(values, device=pixels.device) for values in (self.recipe.mean, self.recipe.std))
        return (pixels - mean).div_(std).permute(0, 4, 1, 2, 3)

    def _unit(self, features: Tensor) -> Tensor:
        """(b, d, ...), at unit length in each channel."""
        parts = features.float().split([channel.size for channel in self.channels], dim=1)
        return torch.cat([nn.functional.normalize(part, dim=1) for part in parts], dim=1)

    def embed(self, network: nn.Module, pixels: Tensor) -> Tensor:
        """The pooled descriptors (b, d), of unit length in each channel, of uint8 `pixels` (b, t, h, w, c)."""
        features = network(self._clips(pixels))
        return self._unit(features.flatten(2).mean(2) if features.dim() > 2 else features)

    def _described(self, network: nn.Module, pixels: Tensor) -> Tensor:
        return self._unit(self.last_map(network, self._clips(pixels))) if self.cells else self.embed(network, pixels)

    def framed(self, frame: np.ndarray) -> np.ndarray:
        """What the network sees of a frame."""
        return cut(frame, self.recipe.size, self.recipe.crop, squeeze=self.squeeze)

    def framed_shape(self, frame: np.ndarray) -> tuple[int, int]:
        """The height and width of that, in the frame's own pixels."""
        return cut_shape(frame.shape, self.recipe.size, self.recipe.crop, squeeze=self.squeeze)

    def windows(self, frames: Iterable[np.ndarray]) -> Iterator[Window]:
        inputs = self.inputs(frames)
        if (first := next(inputs, None)) is not None:
            height, width = np.divide(self.framed_shape(first), first.shape[:2])
            for window in sliding(map(self.framed, chain([first], inputs)), self.recipe, self._step):
                yield window._replace(share=(width, height))

    def describe_batch(self, windows: Sequence[Window]) -> list[Descriptors]:
        # A batch is always full, since its size can change the rounding, and a video must not depend on its company.
        padded = [*windows, *[windows[-1]] * (self.batch_size - len(windows))]
        pixels = torch.from_numpy(np.stack([window.pixels for window in padded])).to(self.device)
        network = self._runner
        with torch.inference_mode(), self.autocast():
            pairs = zip(self._described(network, pixels).cpu().numpy(), windows, strict=False)
        if self.cells:
            return [cell_descriptors(values, window) for values, window in pairs]
        return [Descriptors(values[None], np.array([(0.5, 0.5, window.time)], np.float32)) for values, window in pairs]

    def times_within(self, start: float, stop: float) -> tuple[float, float]:
        """The windows, or cells, that lie inside or, if none is sure to, those about the middle."""
        span = 1 if self.cells else self.recipe.span
        step = self._step / self.map_shape[1] if self.cells else self.step
        middle, reach = (start + stop) / 2, max(stop - start - span, step) / 2
        return middle - reach, middle + reach + 0.5

    def typical_rows(self, frames: int, shape: tuple[int, int]) -> int:
        n_windows = 2 + max(frames - self.recipe.span, 0) // self._step
        return n_windows * (math.prod(self.map_shape[1:]) if self.cells else 1)
