"""How a descriptor is stored as a row of bytes. docs/formats.md gives the layouts."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from actrec.core.compiling import kernel
from actrec.core.descriptors import Channel, Descriptors

Precision = Literal["auto", "uint4", "uint8", "float32"]

POSITION_BYTES = 12
PEAK_STEPS = 255


class RowFormat:
    """A value is stored as a whole code: `zero` plus so many of its channel's `steps`. Zero is always exact.

    In uint8, the steps divide the range from 0 to 1. In uint4 they divide that up to the channel's peak in this row,
    which takes a byte of its own. Fine channels take float16 in place of either.
    """

    def __init__(self, channels: Sequence[Channel], precision: Precision) -> None:
        fine = precision != "float32" and any(channel.fine for channel in channels)
        self.stored = "float16" if fine else precision
        self.edges = np.cumsum([0, *(channel.size for channel in channels)])
        signed, width = np.array([channel.signed for channel in channels]), int(self.edges[-1])
        middle, top = (7, 15) if self.stored == "uint4" else (127, 254)
        self.zero, self.steps = (np.where(signed, middle, other).astype(np.float32) for other in (0, top))
        fields = [("peaks", "u1", (len(channels),)), ("values", "u1", (-(-width // 2),))]
        if self.stored != "uint4":
            fields = [("values", np.dtype(self.stored).newbyteorder("<").str, (width,))]
        self.dtype = np.dtype([("positions", "<f4", 3), *fields])

    def _coded(self, rows: np.ndarray) -> tuple[np.ndarray, ...]:
        """The rows as bytes, and all that decodes them."""
        return rows.view(np.uint8).reshape(-1, rows.itemsize), self.edges, self.steps, self.zero

    def pack(self, descriptors: Descriptors) -> np.ndarray:
        rows = np.empty(len(descriptors.values), self.dtype)
        rows["positions"] = descriptors.positions
        if self.stored.startswith("uint"):
            _to_codes(descriptors.values, *self._coded(rows), self.stored == "uint4")
        else:
            rows["values"] = descriptors.values
        return rows

    def unpack(self, rows: np.ndarray, frames: int) -> Descriptors:
        rows = np.ascontiguousarray(rows)
        if self.stored.startswith("uint"):
            values = _from_codes(*self._coded(rows), self.stored == "uint4")
        else:
            values = rows["values"].astype(np.float32)
        return Descriptors(values, rows["positions"] / np.array([1, 1, frames], np.float32))


@kernel
def _to_codes(
    values: np.ndarray, rows: np.ndarray, edges: np.ndarray, steps: np.ndarray, zero: np.ndarray, halves: bool
) -> None:
    """With `halves`, the first half of the codes take the bytes' low four bits, and the rest their high ones."""
    half = -(-edges[-1] // 2)
    spare = np.zeros(2 * half, np.uint8)
    for index in range(len(rows)):
        row = rows[index, POSITION_BYTES:]
        codes = spare if halves else row
        for channel in range(len(steps)):
            source, target = values[index, edges[channel] : edges[channel + 1]], codes[edges[channel] :]
            factor = steps[channel]
            if halves:
                peak = np.int32(1)
                for column in range(len(source)):
                    peak = max(peak, np.int32(np.ceil(abs(source[column]) * np.float32(PEAK_STEPS))))
                row[channel] = peak = min(peak, np.int32(PEAK_STEPS))
                factor *= np.float32(PEAK_STEPS / peak)
            offset = zero[channel] + np.float32(0.5)  # the cast truncates, so the half makes it round
            for column in range(len(source)):
                target[column] = np.int32(source[column] * factor + offset)
        if halves:
            target, high = row[len(steps) :], codes[half:]
            for column in range(half):
                target[column] = codes[column] | high[column] << 4


@kernel
def _from_codes(rows: np.ndarray, edges: np.ndarray, steps: np.ndarray, zero: np.ndarray, halves: bool) -> np.ndarray:
    half = -(-edges[-1] // 2)
    values, spare = np.empty((len(rows), edges[-1]), np.float32), np.empty(2 * half, np.uint8)
    for index in range(len(rows)):
        codes = row = rows[index, POSITION_BYTES:]
        if halves:
            source, codes, high = row[len(steps) :], spare, spare[half:]
            for column in range(half):
                codes[column] = source[column] & 15
            for column in range(half):
                high[column] = source[column] >> 4
        for channel in range(len(steps)):
            source, target = codes[edges[channel] :], values[index, edges[channel] : edges[channel + 1]]
            divisor = steps[channel] * np.float32(PEAK_STEPS / row[channel]) if halves else steps[channel]
            own_zero = zero[channel]
            for column in range(len(target)):
                target[column] = (np.float32(source[column]) - own_zero) / divisor
    return values
