"""Checkpoints from before torch 1.6, such as Hara's, which torch itself reads only by running what they hold.

Such a file is five pickles: a magic number, a version, the writer's system, the content, and the keys of its storages.
Each storage follows, as a count in eight bytes and then its values.
"""

import io
import pickle
import struct
from collections import OrderedDict
from pathlib import Path
from typing import Any, NamedTuple

import torch

_MAGIC_NUMBER = 0x1950A86A20F9469CFC6C
_COUNT = struct.Struct("<Q")
_STORAGES = {"Float": torch.float32, "Double": torch.float64, "Half": torch.float16, "BFloat16": torch.bfloat16}
_STORAGES |= {"Long": torch.int64, "Int": torch.int32, "Short": torch.int16, "Char": torch.int8}
_STORAGES |= {"Byte": torch.uint8, "Bool": torch.bool}


class _Place(NamedTuple):
    """Where a tensor lies in the storage with this `key`."""

    key: str
    offset: int
    size: tuple[int, ...]
    stride: tuple[int, ...]


def _place(storage: tuple[str, int], offset: int, size: tuple[int, ...], stride: tuple[int, ...], *_: Any) -> _Place:
    key, start = storage
    return _Place(key, start + offset, size, stride)


# An optimiser keeps its state in a defaultdict, which could call anything. A dict stands in.
PLAIN_DICTS: dict[str, Any] = {"collections.defaultdict": lambda *_: {}, "builtins.dict": dict}

# All that a file may name. None of it does more than gather its arguments.
_ALLOWED: dict[str, Any] = {
    "collections.OrderedDict": OrderedDict,
    **PLAIN_DICTS,
    "torch._utils._rebuild_tensor": _place,
    "torch._utils._rebuild_tensor_v2": _place,
    "torch._utils._rebuild_parameter": lambda place, *_: place,
    **{f"torch.{name}Storage": dtype for name, dtype in _STORAGES.items()},
}


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, dtypes: dict[str, torch.dtype]) -> None:
        """It enters each storage that it meets in `dtypes`."""
        super().__init__(file, encoding="utf-8")
        self._dtypes = dtypes

    def find_class(self, module: str, name: str) -> Any:
        if (full_name := f"{module}.{name}".replace("__builtin__.", "builtins.")) not in _ALLOWED:
            raise pickle.UnpicklingError(f"it names {full_name}")
        return _ALLOWED[full_name]

    def persistent_load(self, storage: Any) -> tuple[str, int]:
        """Its key, and where it starts if it is a part of that storage."""
        _, dtype, key, _, _, part = storage
        self._dtypes[key] = dtype
        return key, part[1] if part else 0


def _with_tensors(content: Any, storages: dict[str, torch.Tensor]) -> Any:
    if isinstance(content, _Place):
        return storages[content.key].as_strided(content.size, content.stride, content.offset)
    if isinstance(content, dict):
        return {name: _with_tensors(value, storages) for name, value in content.items()}
    return content


def read_old_checkpoint(path: Path) -> Any:
    """The file's content, with the tensors in its dicts on the CPU."""
    file, dtypes = io.BytesIO(path.read_bytes()), dict[str, torch.dtype]()
    try:
        magic_number, _, _, content, keys = (_Unpickler(file, dtypes).load() for _ in range(5))
        if magic_number != _MAGIC_NUMBER:
            raise pickle.UnpicklingError("it is not one of torch's files")
        storages = {}
        for key in keys:
            [count], dtype = _COUNT.unpack(file.read(_COUNT.size)), dtypes[key]
            values = bytearray(file.read(count * dtype.itemsize))
            storages[key] = torch.frombuffer(values, dtype=dtype, count=count) if count else torch.empty(0, dtype=dtype)
        return _with_tensors(content, storages)
    except (AttributeError, OverflowError, TypeError, ValueError, struct.error) as error:
        raise pickle.UnpicklingError(str(error)) from error
