"""Backbones that can be fine-tuned: the settings, the augmentation and the classifier. `tuning` does the training."""

from abc import abstractmethod
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import field
from itertools import islice
from typing import Annotated, ClassVar

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from pydantic.dataclasses import dataclass
from torch import Tensor, nn

from actrec.core.descriptors import Channel
from actrec.core.settings import STRICT
from actrec.features.deep.backbone import Backbone
from actrec.features.deep.windows import CENTRE, cut

N_SCALES = 5
PLACES = (CENTRE, (0, 0), (0, 1), (1, 0), (1, 1))
LOGIT_SCALE = 16


@dataclass(frozen=True, kw_only=True, config=STRICT)
class Tuning:
    """SGD with momentum. An epoch takes one window of each video, cropped to as little as `min_scale` of it.

    Training stops when `patience` epochs have brought no gain on validation videos.
    """

    max_epochs: PositiveInt = 30
    patience: PositiveInt = 3
    batch_size: PositiveInt = 8
    learning_rate: PositiveFloat = 1e-3
    head_learning_rate: PositiveFloat = 1e-2
    momentum: Annotated[float, Field(gt=0, lt=1)] = 0.9
    weight_decay: NonNegativeFloat = 1e-5
    min_scale: Annotated[float, Field(gt=0, le=1)] = 0.5

    version: ClassVar[int] = 2


class Head(nn.Module):
    """A linear classifier for each channel. It reads unit descriptors, so cached ones give the network's own answer."""

    def __init__(self, channels: Sequence[Channel], n_classes: int) -> None:
        super().__init__()
        self.sizes = [channel.size for channel in channels]
        self.weight = nn.Parameter(torch.zeros(n_classes, sum(self.sizes)))
        self.bias = nn.Parameter(torch.zeros(len(channels), n_classes))

    def forward(self, descriptors: Tensor) -> Tensor:
        """Logits (n, channels, classes)."""
        pairs = zip(descriptors.split(self.sizes, dim=1), self.weight.split(self.sizes, dim=1), strict=True)
        return LOGIT_SCALE * torch.stack([x @ weight.T for x, weight in pairs], dim=1) + self.bias


@dataclass(frozen=True, kw_only=True, eq=False, config=STRICT)
class Tunable(Backbone):
    """A backbone that can be fine-tuned.

    With `finetune`, an experiment tunes a copy on each split's training videos.
    """

    finetune: bool = False
    tuning: Tuning = field(default_factory=Tuning)

    @abstractmethod
    def tuned_part(self, network: nn.Module) -> nn.Module: ...

    def training_stride(self, random: np.random.Generator) -> int:
        return self.recipe.stride

    def training_window(
        self, frames: Iterable[np.ndarray], length: int, random: np.random.Generator | None, *, flips: bool
    ) -> np.ndarray:
        """A random window (t, h, w, c) from about `length` frames or, with no `random`, the middle one."""
        recipe, when, scale, place, flip = self.recipe, 0.5, self.recipe.crop, CENTRE, False
        if random:
            recipe, when = recipe._replace(stride=self.training_stride(random)), random.random()
            scale = random.choice(np.geomspace(1, self.tuning.min_scale, N_SCALES))
            place, flip = PLACES[random.integers(len(PLACES))], flips and random.random() < 0.5
        needed = recipe.span + 1  # the last frame's flow needs one more
        start = int(when * (max(length - needed, 0) + 1))
        stretch = deque(islice(frames, start + needed), maxlen=needed)
        inputs = list(self.inputs(frame[:, ::-1] if flip else frame for frame in stretch))
        return np.stack(
            [cut(frame, recipe.size, scale, squeeze=self.squeeze, at=place) for frame in recipe.pick(inputs)]
        )
