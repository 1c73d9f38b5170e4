"""What encoders and classifiers have in common: settings given to the constructor, and tensors learnt from data."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Mapping
from itertools import count, takewhile
from typing import ClassVar

from torch import Tensor, nn

State = Mapping[str, Tensor]


class Stage(nn.Module, ABC):
    """Raise `version` when the same settings and data start to give another fit."""

    version: ClassVar[int]

    @property
    def key(self) -> tuple[object, ...]:
        """Stands for all that decides the fit, apart from the data."""
        return self, self.version

    @abstractmethod
    def restore(self, state: State) -> None:
        """Become the fitted stage that had this `state_dict`. Shapes depend on the data, so they come from it."""

    def notes(self) -> list[str]:
        """What the fit chose or had to change, for the run's summary."""
        return []

    def tensors(self) -> dict[str, Tensor]:
        return tensors_of(self)


def tensors_of(module: nn.Module) -> dict[str, Tensor]:
    return {name: tensor.detach().cpu().contiguous() for name, tensor in module.state_dict().items()}


def section(state: State, prefix: str) -> dict[str, Tensor]:
    """The tensors of the submodule at `prefix`, under their own names."""
    return {name.removeprefix(f"{prefix}."): tensor for name, tensor in state.items() if name.startswith(f"{prefix}.")}


def sections(state: State, prefix: str) -> list[dict[str, Tensor]]:
    """The same for each item of the module list at `prefix`."""
    return list(takewhile(bool, (section(state, f"{prefix}.{index}") for index in count())))


def fingerprint(state: State) -> str:
    digest = hashlib.sha256()
    for name in sorted(state):
        digest.update(name.encode())
        digest.update(state[name].numpy().data)
    return digest.hexdigest()
