"""Vectors: a few numbers held in the CPU's registers, and worked on by one instruction.

Numba vectorises a simple loop by itself, but it cannot keep a whole tile of running sums in
registers. With the primitives here, a kernel can. Each is written twice: first as NumPy, which
says what it means and runs under ``NUMBA_DISABLE_JIT=1``, then as the instruction it compiles to.
Vectors also take ``+``, ``-``, ``*``, ``abs``, ``len`` and ``vector[lane]``.

A vector is two registers wide, so that four running sums keep both of a core's multipliers busy
and still fit in its registers: 32 float32 lanes with AVX-512, 16 with AVX2, and otherwise 8.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike

from plainlearn.core.arrays import Floats

Vector: TypeAlias = Any


def _register_bytes() -> int:
    chosen = numba.config.CPU_FEATURES
    features = get_host_cpu_features() if chosen is None else chosen
    return 64 if "+avx512f" in features else 32 if "+avx" in features else 16


VECTOR_BYTES = 2 * _register_bytes()
COLUMNS_AT_ONCE = _register_bytes() // 8


def lanes(dtype: DTypeLike) -> int:
    """How many numbers of this type one vector holds."""
    return VECTOR_BYTES // np.dtype(dtype).itemsize


# What the primitives mean


def load(array: Floats, index: tuple[int, ...]) -> Vector:
    """The vector that starts at ``array[index]`` and runs along the last axis."""
    return array[index[:-1]][index[-1] + np.arange(lanes(array.dtype))]


def load_columns(X: Floats, row: int, column: int) -> tuple[Vector, ...]:
    """A few columns from ``X[row, column]`` on, as float64 vectors. Past X's edges lie zeros."""
    tile = np.zeros((lanes(np.float64), COLUMNS_AT_ONCE))
    inside = X[row : row + len(tile), column : column + COLUMNS_AT_ONCE]
    tile[: len(inside), : inside.shape[1]] = inside
    return tuple(tile.T)


def store(array: Floats, index: tuple[int, ...], vector: Vector) -> None:
    """Write a vector from ``array[index]`` on, converted to the array's own type."""
    array[index[:-1]][index[-1] + np.arange(len(vector))] = vector


def splat(like: Floats, value: float) -> Vector:
    """One value in every lane, in the float type of the array ``like``."""
    return np.full(lanes(like.dtype), value, like.dtype)


def multiply_add(a: Vector, b: Vector, c: Vector) -> Vector:
    """``a * b + c``, as one instruction where the CPU has it."""
    return a * b + c


def if_less(a: Vector, b: Vector, then: Vector, otherwise: Vector) -> Vector:
    """Choose lane by lane, without a branch. ``if_less(a, b, a, b)`` is the minimum."""
    return np.where(a < b, then, otherwise)


def at_most(a: Vector, b: Vector) -> int:
    """A whole number with one bit set for each lane where ``a <= b``."""
    return sum(1 << int(lane) for lane in np.flatnonzero(a <= b))


def first_lane(bits: int) -> int:
    """The position of the lowest set bit. ``bits &= bits - 1`` then clears it."""
    return (bits & -bits).bit_length() - 1


# What they compile to


class _VectorType(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype, self.lanes = dtype, lanes(dtype.name)
        super().__init__(f"Vector({dtype} x {self.lanes})")


@register_model(_VectorType)
class _InRegisters(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _VectorType) -> None:
        number = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(number, vector.lanes))


def _compiles(function: Any, takes: tuple[Any, ...], gives: Callable[..., Any]) -> Any:
    """Teach Numba a function: the types it ``takes``, the type it ``gives``, and its code."""

    def result_type(a: Any, b: Any = None, c: Any = None, d: Any = None) -> Any:
        given = [argument for argument in (a, b, c, d) if argument is not None]
        fits = len(given) == len(takes) and all(map(isinstance, given, takes))
        return gives(*given) if fits else None

    type_callable(function)(lambda context: result_type)
    return lower_builtin(function, *takes)


def _same(vector: Any, *others: Any) -> Any:
    return vector


def _vector_of(array: Any, *others: Any) -> Any:
    return _VectorType(array.dtype) if array.layout == "C" else None


def _address(context: Any, builder: Any, signature: Any, args: Any, vector: Any) -> Any:
    """Where ``array[index]`` is. Under NUMBA_BOUNDSCHECK, the last lane is checked as well."""
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, args[0])
    given = zip(cgutils.unpack_tuple(builder, args[1]), index_type, strict=True)
    first = [context.cast(builder, value, kind, types.intp) for value, kind in given]
    last = [*first[:-1], builder.add(first[-1], first[-1].type(vector.count - 1))]
    for index in (last, first):
        pointer = cgutils.get_item_pointer(
            context, builder, array_type, array, index, boundscheck=context.enable_boundscheck
        )
    return builder.bitcast(pointer, vector.as_pointer())


def _call_llvm(builder: Any, name: str, args: Any, suffix: str = "") -> Any:
    kind = args[-1].type
    name = f"llvm.{name}.v{kind.count}{kind.element.intrinsic_name}{suffix}"
    shape = ir.FunctionType(kind, [argument.type for argument in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, shape, name), args)


def _spread(builder: Any, value: Any, vector: Any) -> Any:
    in_lane_0 = builder.insert_element(vector(None), value, cgutils.int32_t(0))
    everywhere = ir.VectorType(cgutils.int32_t, vector.count)(None)
    return builder.shuffle_vector(in_lane_0, in_lane_0, everywhere)


@_compiles(load, (types.Array, types.BaseTuple), _vector_of)
def _load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    vector = context.get_value_type(signature.return_type)
    return builder.load(_address(context, builder, signature, args, vector), align=1, typ=vector)


def _columns_of(X: Any, *place: Any) -> Any:
    return types.UniTuple(_VectorType(types.float64), COLUMNS_AT_ONCE) if X.layout == "C" else None


@_compiles(load_columns, (types.Array, types.Integer, types.Integer), _columns_of)
def _load_columns(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Load two squares row by row. Then swap their corners: single values, pairs, fours."""
    side, width = COLUMNS_AT_ONCE, lanes(np.float64)

    def shuffle(a: Any, b: Any, picks: Any) -> Any:
        return builder.shuffle_vector(a, b, ir.VectorType(cgutils.int32_t, width)(list(picks)))

    rows = [_load_row(context, builder, signature, args, below) for below in range(width)]
    tile = [shuffle(rows[i], rows[side + i], range(width)) for i in range(side)]
    for step in (step for step in (1, 2, 4) if step < side):
        left = [width + lane - step if lane & step else lane for lane in range(width)]
        for i in (i for i in range(side) if not i & step):
            a, b = tile[i], tile[i + step]
            tile[i], tile[i + step] = shuffle(a, b, left), shuffle(a, b, [j + step for j in left])
    return context.make_tuple(builder, signature.return_type, tile)


def _load_row(context: Any, builder: Any, signature: Any, args: Any, below: int) -> Any:
    """One row of the tile. A mask keeps the load from touching memory outside X."""
    X = context.make_array(signature.args[0])(context, builder, args[0])
    n_rows, n_columns = cgutils.unpack_tuple(builder, X.shape)
    row, column = (context.cast(builder, args[i], signature.args[i], types.intp) for i in (1, 2))
    row = builder.add(row, row.type(below))
    places = ir.VectorType(row.type, COLUMNS_AT_ONCE)(list(range(COLUMNS_AT_ONCE)))
    n_left = _spread(builder, builder.sub(n_columns, column), places.type)
    mask = builder.icmp_signed("<", places, n_left)
    mask = builder.select(builder.icmp_signed("<", row, n_rows), mask, mask.type(None))
    kind = ir.VectorType(context.get_value_type(signature.args[0].dtype), COLUMNS_AT_ONCE)
    address = builder.gep(X.data, [builder.add(builder.mul(row, n_columns), column)])
    given = [address, cgutils.int32_t(1), mask, kind(None)]
    values = _call_llvm(builder, "masked.load", given, ".p0")
    return builder.fpext(values, ir.VectorType(ir.DoubleType(), COLUMNS_AT_ONCE))


@_compiles(store, (types.Array, types.BaseTuple, _VectorType), lambda *_: types.none)
def _store(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    wanted, given = signature.args[0].dtype, signature.args[2].dtype
    vector = ir.VectorType(context.get_value_type(wanted), args[2].type.count)
    convert = builder.fptrunc if wanted.bitwidth < given.bitwidth else builder.fpext
    convert = builder.fptosi if isinstance(wanted, types.Integer) else convert
    values = args[2] if wanted == given else convert(args[2], vector)
    builder.store(values, _address(context, builder, signature, args, vector), align=1)
    return context.get_dummy_value()


@_compiles(splat, (types.Array, types.Number), _vector_of)
def _splat(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    value = context.cast(builder, args[1], signature.args[1], signature.return_type.dtype)
    return _spread(builder, value, context.get_value_type(signature.return_type))


@_compiles(multiply_add, (_VectorType,) * 3, _same)
def _multiply_add(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return _call_llvm(builder, "fmuladd", args)


@_compiles(if_less, (_VectorType,) * 4, _same)
def _if_less(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", *args[:2]), *args[2:])


@_compiles(at_most, (_VectorType,) * 2, lambda *_: types.int64)
def _at_most(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    flags = builder.fcmp_ordered("<=", *args)
    return builder.zext(builder.bitcast(flags, ir.IntType(flags.type.count)), ir.IntType(64))


@_compiles(first_lane, (types.Integer,), _same)
def _first_lane(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.cttz(args[0], cgutils.false_bit)


@_compiles(abs, (_VectorType,), _same)
def _abs(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return _call_llvm(builder, "fabs", args)


@_compiles(operator.neg, (_VectorType,), _same)
def _negate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.fneg(args[0])


@_compiles(len, (_VectorType,), lambda _: types.intp)
def _len(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return context.get_constant(types.intp, signature.args[0].lanes)


def _is_instruction(function: Any, name: str, takes: Any, gives: Callable[..., Any]) -> None:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return getattr(builder, name)(*args)

    _compiles(function, (_VectorType, takes), gives)(emit)


_is_instruction(operator.add, "fadd", _VectorType, _same)
_is_instruction(operator.sub, "fsub", _VectorType, _same)
_is_instruction(operator.mul, "fmul", _VectorType, _same)
_is_instruction(operator.getitem, "extract_element", types.Integer, lambda vector, _: vector.dtype)
