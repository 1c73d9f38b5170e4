"""Tensors in the cache: fitted stages, and videos' vectors."""

from collections.abc import Callable
from contextlib import nullcontext
from copy import deepcopy
from pathlib import Path

import torch
import xxhash
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from actrec.cache.store import Cache, make_key
from actrec.core.errors import ActrecError
from actrec.core.stage import Stage


def write_tensors(tensors: dict[str, Tensor], path: Path, metadata: dict[str, str] | None = None) -> None:
    path.touch()
    mode = path.stat().st_mode
    try:
        save_file(tensors, path, metadata)
    except SafetensorError as error:
        raise ActrecError(f"Cannot write to {path.parent}: {error}") from error
    path.chmod(mode)  # safetensors makes the file private, which would defeat a shared cache


def _checksum(tensors: dict[str, Tensor]) -> dict[str, str]:
    digest = xxhash.xxh3_64()
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        digest.update(tensor.reshape(-1).view(torch.uint8).numpy().data if tensor.numel() else b"")
    return {"checksum": digest.hexdigest()}


def stored_tensors(path: Path) -> dict[str, Tensor] | None:
    """None if the entry is missing or damaged. Those of release 0.1.0 have no checksum."""
    try:
        with safe_open(path, "pt") as file:
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (it is no dict)
            return tensors if file.metadata() in (None, _checksum(tensors)) else None
    except FileNotFoundError, SafetensorError:
        return None


def is_whole(path: Path) -> bool:
    return stored_tensors(path) is not None


def store_tensors(cache: Cache, path: Path, tensors: dict[str, Tensor]) -> None:
    with cache.writing(path) as partial:
        write_tensors(tensors, partial, _checksum(tensors))


def cached_tensors(
    cache: Cache, path: Path, compute: Callable[[], dict[str, Tensor]], *, costly: bool = True
) -> dict[str, Tensor]:
    """The entry at `path`, computed and stored first if it is missing or damaged.

    If it is `costly`, one process computes it while any others that want it wait.
    """
    if (tensors := stored_tensors(path)) is not None:
        return tensors
    with cache.locked(path) if costly else nullcontext():
        if (tensors := stored_tensors(path)) is None:
            store_tensors(cache, path, tensors := compute())
        return tensors


def cached_fit[StageT: Stage](
    cache: Cache | None, unfitted: StageT, inputs: object, fit: Callable[[StageT], None], device: torch.device
) -> StageT:
    """A fitted copy of a stage. `inputs` is JSON data that stands for all that `fit` uses.

    A fresh fit is restored from its tensors too, so that a run behaves alike whether or not it found the entry.
    With no `cache`, it always runs.
    """
    if cache is None:
        fit(fitted := deepcopy(unfitted))
        return fitted
    path = cache.path("fitted", make_key(*unfitted.key, inputs))

    def compute() -> dict[str, Tensor]:
        stage = deepcopy(unfitted)
        fit(stage)
        return stage.tensors()

    fitted = deepcopy(unfitted)
    fitted.restore(cached_tensors(cache, path, compute))
    return fitted.to(device)
