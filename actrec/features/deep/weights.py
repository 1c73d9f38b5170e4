"""Finding and reading pretrained weights. No code in a file is ever run, and no tensor is left at random."""

import pickle
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from zipfile import is_zipfile

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
lazy import huggingface_hub as hub
lazy from huggingface_hub import errors

from actrec.core.errors import ActrecError, first_few
from actrec.core.stage import State
from actrec.features.deep.old_checkpoint import PLAIN_DICTS, read_old_checkpoint

FILE_SUFFIXES = (".bin", ".pt", ".pth", ".pyth", ".safetensors")
REPOSITORY_FILES = ("model.safetensors", "pytorch_model.bin")


def repository_file(source: str, names: tuple[str, ...] = REPOSITORY_FILES) -> Path:
    """The first of these files in a folder, or in a Hugging Face repository, which is asked only if none is cached.

    `owner/name@revision` takes a branch, tag or commit.
    """
    if (folder := Path(source).expanduser()).is_dir():
        if found := [folder / name for name in names if (folder / name).is_file()]:
            return found[0]
        raise ActrecError(f"The folder {folder} holds no {' or '.join(names)}.")
    repository, _, revision = source.partition("@")
    download = partial(hub.hf_hub_download, repository, revision=revision or None)
    page, advice = f"https://huggingface.co/{repository}", "Check the name and the network"
    # Which HTTP library the client uses depends on its version. The parent of its own errors is that library's.
    failures: tuple[type[Exception], ...] = (OSError, ValueError, *errors.HfHubHTTPError.__bases__)
    try:
        for cached in (True, False):
            for name in names:
                with suppress(errors.LocalEntryNotFoundError if cached else errors.RemoteEntryNotFoundError):
                    return Path(download(name, local_files_only=cached))
        cause = "it has no such file"
    except errors.GatedRepoError:
        cause, advice = "it is gated", "Accept its terms on that page and run `hf auth login`"
    except errors.RevisionNotFoundError:
        cause, advice = f"it has no revision {revision}", "Check what follows the @"
    except failures as error:
        cause = (str(error).strip() or type(error).__name__).splitlines()[0]
    raise ActrecError(
        f"Cannot get {names[0]} of {source}, which is no folder here, from {page} ({cause}). "
        f"{advice}, or download that repository and set features.weights to its folder."
    )


def _content(path: Path) -> Any:
    if path.suffix == ".safetensors":
        return load_file(path)
    if not is_zipfile(path):
        return read_old_checkpoint(path)
    with torch.serialization.safe_globals([(make, name) for name, make in PLAIN_DICTS.items()]):
        return torch.load(path, "cpu", weights_only=True)


def read_weights(source: str | Path) -> dict[str, Tensor]:
    """The tensors in a file, a folder or a Hugging Face repository, without the wrappings of a training checkpoint."""
    path = Path(source).expanduser()
    if not (path.is_file() or path.suffix in FILE_SUFFIXES):
        path = repository_file(str(source))
    try:
        found = _content(path)
    except FileNotFoundError as error:
        raise ActrecError(f"The weights file {path} does not exist.") from error
    except (pickle.UnpicklingError, SafetensorError, RuntimeError, EOFError, KeyError, IndexError, OSError) as error:
        raise ActrecError(
            f"{path} is not a whole file of weights, or it holds code, which is never run. Download it again."
        ) from error
    if not isinstance(found, Mapping):
        raise ActrecError(f"{path} holds a {type(found).__name__}, not named tensors.")
    tensors: Any = found.get("state_dict", found.get("model_state", found))
    return {name.removeprefix("module."): value for name, value in tensors.items() if isinstance(value, Tensor)}


def learnt(state: State) -> dict[str, Tensor]:
    """A network's learnt tensors, without batch norm's counters, which old files lack and nothing here reads."""
    return {name: tensor for name, tensor in state.items() if not name.endswith("num_batches_tracked")}


def without_weights[Network](make: Callable[..., Network], *arguments: Any, **options: Any) -> Network:
    """On the meta device. A lazy import of `make` has ended by then, so its library's own tensors stay real."""
    with torch.device("meta"):
        return make(*arguments, **options)


def load_strictly(network: nn.Module, state: State, source: object) -> None:
    """The network, which may be on the meta device, takes over the tensors. They must fit it exactly."""
    own, given = network.state_dict(), learnt(state)
    needed = learnt(own)
    faults = [f"{name} is missing" for name in needed if name not in given]
    faults += [f"{name} is not expected" for name in given if name not in needed]
    faults += [
        f"{name} is {tuple(given[name].shape)}, not {tuple(tensor.shape)}"
        for name, tensor in needed.items()
        if name in given and given[name].shape != tensor.shape
    ]
    if faults:
        raise ActrecError(f"The weights in {source} are not those of this network:\n{first_few(faults)}")
    tensors = {name: given.get(name, torch.tensor(0)).to(tensor.dtype) for name, tensor in own.items()}
    network.load_state_dict(tensors, assign=True)
