"""The cores, the memory and the device to work on."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from pydantic import Field
lazy import joblib
lazy import psutil
lazy import torch

from actrec.core.errors import ActrecError

CGROUPS, OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")

DeviceName = Annotated[str, Field(pattern=r"^(auto|cpu|cuda(:\d+)?)$")]


def _slurm(name: str) -> int | None:
    return int(value) or None if (value := os.environ.get(f"SLURM_{name}", "")).isdecimal() else None


def available_cores() -> int:
    """The cores to use, within the process's affinity, a container's quota and a SLURM job's share."""
    return min(filter(None, (joblib.cpu_count(), _slurm("CPUS_PER_TASK"))))


def _cgroup_limits() -> Iterator[int]:
    """On the memory of this process's control groups and those above them, in either version of Linux's."""
    lines = OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else []
    for _, controllers, group in (line.split(":", 2) for line in lines):
        folder, name = ("memory", "memory.limit_in_bytes") if controllers else ("", "memory.max")
        own = Path(group.lstrip("/"))
        for level in (own, *own.parents) if not controllers or "memory" in controllers.split(",") else ():
            with suppress(OSError, ValueError):  # it is not mounted here, or is "max"
                yield int((CGROUPS / folder / level / name).read_text())


def available_memory() -> int:
    """The memory to use, in bytes: the machine's, or less within a container or a SLURM job."""
    per_core = (_slurm("MEM_PER_CPU") or 0) * (_slurm("CPUS_ON_NODE") or 1)
    granted = 2**20 * (_slurm("MEM_PER_NODE") or per_core)
    return min(filter(None, (psutil.virtual_memory().total, granted, *_cgroup_limits())))


def choose_device(name: str | torch.device, *, gpu: int = 0) -> torch.device:
    """The device that a setting names. `gpu` is the one that "auto" takes, counted round those that there are."""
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
