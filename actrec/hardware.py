"""The cores and the device to work on."""

import os
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from actrec.errors import ActrecError

if TYPE_CHECKING:
    import torch

DeviceName = Annotated[str, Field(pattern=r"^(auto|cpu|cuda(:\d+)?)$")]


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def choose_device(name: "str | torch.device", *, gpu: int = 0) -> "torch.device":
    """`gpu` is the one that "auto" takes, counted round those that there are."""
    import torch  # noqa: PLC0415 (extracting trajectories does without)

    if name == "auto":
        return (
            torch.device("cuda", gpu % torch.cuda.device_count()) if torch.cuda.is_available() else torch.device("cpu")
        )
    try:
        device = torch.device(name)
    except RuntimeError as error:
        raise ActrecError(f"device is {name}. Expected auto, cpu, cuda or cuda:N.") from error
    if device.type == "cuda" and (device.index or 0) >= (count := torch.cuda.device_count()):
        raise ActrecError(f"device is {device}, but torch sees {count} CUDA devices. Use device=cpu or auto.")
    return device
