"""Sixteen float32 lanes as one Numba value, for image stencils.

Numba's loop vectoriser gives up on stencils that read many rows. These few operations say outright what it
would have to prove, and LLVM lowers them to whatever the CPU has (AVX-512, AVX2, NEON). Inside a `@kernel`,
lanes take the usual arithmetic and comparison operators, and a scalar operand stands for all sixteen.

Nothing here checks bounds. Allocate images with `planes`, whose margins make it safe to run past a row's ends.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, overload, register_jitable, register_model

LANES = 16
REACH = 5

# Helpers allocate nothing, so they go without reference counts, whose atomic updates would stall the inner loops.
inline = numba.njit(forceinline=True, error_model="numpy", _nrt=False)


@register_jitable
def aligned_zeros(size: int, dtype: type) -> np.ndarray:
    """A flat array that starts on a cache line. Kernels can call this too."""
    memory: np.ndarray = np.zeros(size + 64, dtype)
    start = (64 - np.int64(memory.ctypes.data) % 64) // memory.itemsize
    return memory[start : start + size]


def planes(*shape: int, dtype: type = np.float32) -> np.ndarray:
    """Zeros whose rows are aligned and have a margin of at least `LANES` elements before and after them."""
    *outer, width = shape
    padded = (-(-width // LANES) + 2) * LANES
    return aligned_zeros(math.prod(outer) * padded, dtype).reshape(*outer, padded)[..., LANES : LANES + width]


class _Vector(types.Type):
    def __init__(self, name: str, element: ir.Type) -> None:
        super().__init__(name)
        self.llvm = ir.VectorType(element, LANES)


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        super().__init__(manager, vector, vector.llvm)


_FLOATS = _Vector("lanes", ir.FloatType())
_MASK = _Vector("mask", ir.IntType(1))


def _shuffle(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, picks: Sequence[int]) -> ir.Value:
    return builder.shuffle_vector(a, b, ir.VectorType(ir.IntType(32), len(picks))(list(picks)))


def _broadcast(context: Any, builder: ir.IRBuilder, value: ir.Value, kind: types.Type) -> ir.Value:
    if isinstance(kind, _Vector):
        return value
    scalar = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(_FLOATS.llvm(None), scalar, ir.IntType(32)(0))
    return _shuffle(builder, first, first, [0] * LANES)


def _lanewise(result: types.Type, emit: Callable[..., ir.Value], arity: int) -> Any:
    """A function for kernels that broadcasts its scalar arguments and emits `emit(builder, *arguments)`."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_broadcast(context, builder, value, kind) for value, kind in pairs))

    typers: list[Callable[..., Any]] = [
        lambda _: (result(), generate),
        lambda _, a: (result(a), generate),
        lambda _, a, b: (result(a, b), generate),
        lambda _, a, b, c: (result(a, b, c), generate),
    ]
    return intrinsic(typers[arity])


def _llvm_call(name: str, result: types.Type = _FLOATS) -> Any:
    def emit(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
        kind = ir.FunctionType(value.type if result is _FLOATS else ir.FloatType(), [value.type])
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f32")
        return builder.call(function, [value], fastmath=["nnan", "nsz"])

    return _lanewise(result, emit, 1)


def _bind(symbol: Callable[..., Any], result: types.Type, emit: Callable[..., ir.Value]) -> None:
    operation = _lanewise(result, emit, 2)

    def apply(a: Any, b: Any) -> Any:
        return operation(a, b)

    @overload(symbol, jit_options={"forceinline": True})
    def _(a: Any, b: Any) -> Any:
        return apply if isinstance(a, _Vector) or isinstance(b, _Vector) else None


def _arithmetic(instruction: str) -> Callable[..., ir.Value]:
    return lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"])


def _comparison(relation: str) -> Callable[..., ir.Value]:
    return lambda builder, a, b: builder.fcmp_ordered(relation, a, b)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _bind(getattr(operator, _name), _FLOATS, _arithmetic(_instruction))
    _bind(getattr(operator, f"i{_name}"), _FLOATS, _arithmetic(_instruction))
for _name, _relation in {"lt": "<", "le": "<=", "gt": ">", "ge": ">="}.items():
    _bind(getattr(operator, _name), _MASK, _comparison(_relation))
_bind(operator.and_, _MASK, lambda builder, a, b: builder.and_(a, b))

splat = _lanewise(_FLOATS, lambda _, a: a, 1)
ramp = _lanewise(_FLOATS, lambda _: _FLOATS.llvm([float(lane) for lane in range(LANES)]), 0)
where = _lanewise(_FLOATS, lambda builder, mask, a, b: builder.select(mask, a, b), 3)
minimum = _lanewise(_FLOATS, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b), 2)
maximum = _lanewise(_FLOATS, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b), 2)
bits = _lanewise(
    types.uint64, lambda builder, mask: builder.zext(builder.bitcast(mask, ir.IntType(LANES)), ir.IntType(64)), 1
)
absolute = _llvm_call("fabs")
floor = _llvm_call("floor")
sqrt = _llvm_call("sqrt")
lowest = _llvm_call("vector.reduce.fmin", types.float32)
highest = _llvm_call("vector.reduce.fmax", types.float32)


def _total(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    for distance in (8, 4, 2, 1):
        value = builder.fadd(value, _shuffle(builder, value, value, [lane ^ distance for lane in range(LANES)]))
    return builder.extract_element(value, ir.IntType(32)(0))


total = _lanewise(types.float32, _total, 1)


def _power_of_two(builder: ir.IRBuilder, whole: ir.Value) -> ir.Value:
    integers = ir.VectorType(ir.IntType(32), LANES)
    biased = builder.add(builder.fptosi(whole, integers), integers([127] * LANES))
    return builder.bitcast(builder.shl(biased, integers([23] * LANES)), _FLOATS.llvm)


_exp2_of_whole = _lanewise(_FLOATS, _power_of_two, 1)


@inline
def exp(x: Any) -> Any:
    """For x up to 0, within a few parts in ten million. It stays above 2**-64, far from the slow denormals."""
    x = maximum(x * math.log2(math.e), -64)
    whole = floor(x + 0.5)
    r = (x - whole) * math.log(2)
    return _exp2_of_whole(whole) * (
        1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720))))))
    )


def _address(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> tuple[ir.Value, ir.VectorType]:
    """The place of `array[index]` and the type of the sixteen elements there. The last axis must be dense."""
    kind, index_kinds = signature.args[:2]
    array = context.make_array(kind)(context, builder, values[0])
    pairs = zip(cgutils.unpack_tuple(builder, values[1]), index_kinds, strict=True)
    *outer, column = (context.cast(builder, value, index_kind, types.intp) for value, index_kind in pairs)
    row = builder.bitcast(array.data, ir.IntType(8).as_pointer())
    for index, stride in zip(outer, cgutils.unpack_tuple(builder, array.strides)[:-1], strict=True):
        row = builder.gep(row, [builder.mul(index, stride)])
    vector = ir.VectorType(context.get_data_type(kind.dtype), LANES)
    element = builder.gep(builder.bitcast(row, vector.element.as_pointer()), [column])
    return builder.bitcast(element, vector.as_pointer()), vector


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """`load(array, (..., x))`: the sixteen float32 or unsigned elements from `x` on. Negative `x` is the margin."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        pointer, vector = _address(context, builder, signature, values)
        loaded = builder.load(pointer, align=1, typ=vector)
        return loaded if array.dtype == types.float32 else builder.uitofp(loaded, _FLOATS.llvm)

    return _FLOATS(array, index), generate


@intrinsic
def load_around(_: Any, array: Any, index: Any) -> Any:
    """`load_around(array, (..., x))[REACH + k]` is `load(array, (..., x + k))`, for float32 and k within `REACH`.

    It shuffles three loads, which is faster than many that each straddle two cache lines.
    """
    kind = types.UniTuple(_FLOATS, 2 * REACH + 1)

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        pointer, vector = _address(context, builder, signature, values)
        left, own, right = (
            builder.load(builder.gep(pointer, [ir.IntType(64)(step)]), align=1, typ=vector) for step in (-1, 0, 1)
        )
        before = [_shuffle(builder, left, own, range(LANES - k, 2 * LANES - k)) for k in range(REACH, 0, -1)]
        after = [_shuffle(builder, own, right, range(k, LANES + k)) for k in range(1, REACH + 1)]
        return context.make_tuple(builder, kind, [*before, own, *after])

    return kind(array, index), generate


@intrinsic
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """`store(array, (..., x), lanes)`: write sixteen elements from `x` on, truncated if the array is of integers."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        pointer, vector = _address(context, builder, signature, values)
        value = _broadcast(context, builder, values[2], lanes)
        builder.store(value if array.dtype == types.float32 else builder.fptoui(value, vector), pointer, align=1)

    return types.void(array, index, lanes), generate


@intrinsic
def load_four(_: Any, array: Any, index: Any) -> Any:
    """`load_four(array, (..., x))`: the four float32 elements from `x` on, repeated to fill the lanes."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        four = ir.VectorType(ir.FloatType(), 4)
        pointer = builder.bitcast(_address(context, builder, signature, values)[0], four.as_pointer())
        return _shuffle(builder, builder.load(pointer, align=1, typ=four), four(None), [0, 1, 2, 3] * 4)

    return _FLOATS(array, index), generate


@intrinsic
def store_fours(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """`store_fours(array, (..., x), (a, b, c, d))`: write a0 b0 c0 d0 a1 b1 ..., 64 float32 elements in all."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        a, b, c, d = cgutils.unpack_tuple(builder, values[2])
        halves = _shuffle(builder, a, b, range(2 * LANES)), _shuffle(builder, c, d, range(2 * LANES))
        mixed = _shuffle(builder, *halves, [source * LANES + lane for lane in range(LANES) for source in range(4)])
        pointer = builder.bitcast(_address(context, builder, signature, values)[0], mixed.type.as_pointer())
        builder.store(mixed, pointer, align=1)

    return types.void(array, index, lanes), generate


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """`prefetch(array, (..., x))`: a hint that these elements will be read soon. Any index is safe."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        pointer, int32 = _address(context, builder, signature, values)[0], ir.IntType(32)
        pointer = builder.bitcast(pointer, ir.IntType(8).as_pointer())
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, int32, int32, int32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [pointer, int32(0), int32(2), int32(1)])  # for reading, into L2, as data

    return types.void(array, index), generate


@inline
def replicate_edges(rows: np.ndarray) -> None:
    """Fill the margins of `rows` (n, width) with each row's first and last value."""
    width = rows.shape[1]
    for row in range(rows.shape[0]):
        store(rows, (row, -LANES), rows[row, 0])
        store(rows, (row, width), rows[row, width - 1])


@inline
def clamp(index: int, size: int) -> int:
    return min(max(index, 0), size - 1)
