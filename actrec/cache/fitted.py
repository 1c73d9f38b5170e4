"""Tensors in the cache: fitted stages, and videos' vectors."""

from collections.abc import Callable
from contextlib import nullcontext
from copy import deepcopy
from pathlib import Path
from typing import TypeVar

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from actrec.cache.store import Cache, make_key
from actrec.errors import ActrecError
from actrec.stage import Stage

StageT = TypeVar("StageT", bound=Stage)


def write_tensors(tensors: dict[str, Tensor], path: Path) -> None:
    path.touch()
    mode = path.stat().st_mode
    try:
        save_file(tensors, path)
    except SafetensorError as error:
        raise ActrecError(f"Cannot write to {path.parent}: {error}") from error
    path.chmod(mode)  # safetensors makes the file private, which would defeat a shared cache


def is_whole(path: Path) -> bool:
    try:
        with safe_open(path, "pt"):
            return True
    except (FileNotFoundError, SafetensorError):
        return False


def store_tensors(cache: Cache, path: Path, tensors: dict[str, Tensor]) -> None:
    with cache.writing(path) as partial:
        write_tensors(tensors, partial)


def cached_tensors(
    cache: Cache, path: Path, compute: Callable[[], dict[str, Tensor]], *, costly: bool = True
) -> dict[str, Tensor]:
    """The entry at `path`, computed and stored first if it is missing or cut short.

    If it is `costly`, one process computes it while any others that want it wait.
    """
    with cache.locked(path) if costly and not is_whole(path) else nullcontext():
        if is_whole(path):
            return load_file(path)
        store_tensors(cache, path, tensors := compute())
        return tensors


def cached_fit(
    cache: Cache, unfitted: StageT, inputs: object, fit: Callable[[StageT], None], device: torch.device
) -> StageT:
    """A fitted copy of a stage. `inputs` is JSON data that stands for all that `fit` uses.

    A fresh fit is restored from its tensors too, so that a run behaves alike whether or not it found the entry.
    """
    path = cache.path("fitted", make_key(*unfitted.key, inputs))

    def compute() -> dict[str, Tensor]:
        stage = deepcopy(unfitted)
        fit(stage)
        return stage.tensors()

    fitted = deepcopy(unfitted)
    fitted.restore(cached_tensors(cache, path, compute))
    return fitted.to(device)
