"""Batches of cached videos. They travel as the cache's bytes, and are unpacked and mirrored on their device.

Letters: b videos, n rows in the longest, d features.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from actrec.cache.descriptors import DescriptorStore
from actrec.cache.row_format import PEAK_STEPS, POSITION_BYTES, RowFormat
from actrec.core.descriptors import Descriptors
from actrec.video.file import VideoFile

Pick = Callable[[int], np.ndarray]  # from a video's number of rows to those that are wanted


def _viewed(columns: Tensor, dtype: torch.dtype) -> Tensor:
    return columns.reshape(-1).clone().view(dtype).view(*columns.shape[:-1], columns.shape[-1] // dtype.itemsize)


def _codes(form: RowFormat, stored: Tensor) -> tuple[Tensor, Tensor | None]:
    """The rows' codes less their zero, (rows, d), and what each channel's are divided by, (rows, channels)."""
    if not form.stored.startswith("uint"):
        return _viewed(stored, getattr(torch, form.stored)), None
    divisors = torch.as_tensor(form.steps, device=stored.device).expand(len(stored), -1)
    if form.stored == "uint4":
        peaks, pairs = stored.tensor_split([len(form.steps)], 1)
        codes, divisors = torch.cat([pairs & 15, pairs >> 4], 1).view(torch.int8), divisors * (PEAK_STEPS / peaks)
    else:
        codes = stored.short()
    zero = torch.as_tensor(np.repeat(form.zero, np.diff(form.edges)), dtype=codes.dtype, device=codes.device)
    return codes[:, : len(zero)] - zero, divisors


@dataclass(eq=False)
class _Bytes:
    """`rows` (total, bytes) as they are stored, but with t as a fraction. If there is a `mirror`, which holds each
    column's source and sign, their mirror images count as a further `total` rows. `picks` (b, n) index them, or are -1.
    """

    form: RowFormat
    mirror: tuple[np.ndarray, np.ndarray] | None
    rows: Tensor
    picks: Tensor

    def unpacked(self, device: torch.device | str) -> list[Tensor]:
        rows, picks = (each.to(device, non_blocking=True) for each in (self.rows, self.picks))
        positions = _viewed(rows[:, :POSITION_BYTES], torch.float32)
        codes, divisors = _codes(self.form, rows[:, POSITION_BYTES:])
        if self.mirror:
            order, signs = (torch.as_tensor(each, device=device) for each in self.mirror)
            codes = torch.cat([codes, codes.index_select(1, order) * signs.to(codes.dtype)])
            positions = torch.cat([positions, torch.cat([1 - positions[:, :1], positions[:, 1:]], 1)])
        mask, picks = picks >= 0, picks.clamp(min=0)
        if divisors is None:
            return [codes[picks].float(), mask, positions[picks]]
        codes, divisors = codes[picks], divisors[picks % len(rows)]
        values = positions.new_empty(codes.shape)
        for channel, (start, stop) in enumerate(pairwise(self.form.edges.tolist())):
            torch.div(codes[..., start:stop], divisors[..., channel, None], out=values[..., start:stop])
        return [values, mask, positions[picks]]


class PackedBatch:
    """Stands for values (b, n, d), a mask (b, n), positions (b, n, 3), and any further tensors.

    A Trainer calls `to`, which gives those. Anywhere else it unpacks itself as it is read.
    """

    def __init__(self, packed: _Bytes, *further: Tensor) -> None:
        self._packed, self._further = packed, further

    def followed_by(self, *further: Tensor) -> PackedBatch:
        return PackedBatch(self._packed, *self._further, *further)

    def pin_memory(self) -> PackedBatch:
        packed = self._packed
        return PackedBatch(
            replace(packed, rows=packed.rows.pin_memory(), picks=packed.picks.pin_memory()), *self._further
        )

    def to(self, device: torch.device | str, **_: Any) -> list[Tensor]:
        return [*self._packed.unpacked(device), *(each.to(device, non_blocking=True) for each in self._further)]

    @cached_property
    def _on_host(self) -> list[Tensor]:
        return self.to("cpu")

    def __len__(self) -> int:
        return 3 + len(self._further)

    def __iter__(self) -> Iterator[Tensor]:
        return iter(self._on_host)

    def __getitem__(self, index: Any) -> Any:
        return self._on_host[index]


@dataclass(frozen=True)
class StoredVideos(Sequence[Descriptors]):
    """Each video's descriptors, read when they are asked for."""

    store: DescriptorStore
    videos: Sequence[VideoFile]

    def __len__(self) -> int:
        return len(self.videos)

    def __getitem__(self, index: Any) -> Any:
        none = Descriptors.none(self.store.features.base.channels)
        return Descriptors.joined([none, *self.store.chunks(self.videos[index])])

    @cached_property
    def _flips(self) -> list[bool]:
        return sorted({view.mirrored for view in self.store.features.views})

    @property
    def can_pack(self) -> bool:
        """Our extractors mirror by moving and negating columns. A user's may do anything."""
        features = self.store.features
        every_version_alike = len(features.views) == len(features.versions) * len(self._flips)
        return every_version_alike and (features.base.is_bounded or self._flips == [False])

    @cached_property
    def _mirror(self) -> tuple[np.ndarray, np.ndarray] | None:
        if self._flips == [False]:
            return None
        numbers = np.arange(1, self.store.form.edges[-1] + 1, dtype=np.float32)[None]
        [moved] = self.store.features.base.mirror(Descriptors(numbers, np.zeros((1, 3), np.float32))).values
        return np.abs(moved).astype(int) - 1, np.sign(moved)

    def packed(self, indices: Sequence[int], picks: Sequence[Pick] = (), *, pinned: bool = False) -> PackedBatch:
        """These videos' rows: all, or what each one's pick takes."""
        form, rows = self.store.form, torch.empty(0)

        def allocate(total: int) -> np.ndarray:
            nonlocal rows
            rows = torch.empty(total + 1, form.dtype.itemsize, dtype=torch.uint8, pin_memory=pinned)
            rows[-1] = 1  # a row for padding to point at, even where no video has any
            return rows[:-1].numpy().reshape(-1).view(form.dtype)

        counts = self.store.read_stored([self.videos[index] for index in indices], allocate)
        wanted = []
        for index, (start, stop) in enumerate(pairwise([0, *np.cumsum(counts).tolist()])):
            own = np.concatenate([np.arange(start, stop, dtype=np.int32) + flip * len(rows) for flip in self._flips])
            wanted.append(own[picks[index](len(own))] if picks else own)
        table = torch.empty(len(wanted), max(map(len, wanted)), dtype=torch.int32, pin_memory=pinned)
        for target, own in zip(table.numpy(), wanted, strict=True):
            target[: len(own)], target[len(own) :] = own, -1
        return PackedBatch(_Bytes(form, self._mirror, rows, table))
