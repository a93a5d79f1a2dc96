"""What the networks' kernels need of the processor, beyond the vectors of ``core/simd.py``.

As there, each primitive is first written in Python, which says what it means, and then as the
instructions it compiles to. Nothing here is about learning.
"""

from math import factorial, log
from threading import Lock
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from scipy.special import expit

from plainlearn.core.arrays import Floats, Ints
from plainlearn.core.simd import Vector, _call_llvm, _compiles, _same, _VectorType, lanes

# What the primitives mean


def get(table: Floats, row: int, column: int) -> Vector:
    """The vector that starts here, with zeros past the row's end. Columns must be adjacent."""
    vector, found = np.zeros(lanes(table.dtype), table.dtype), table[row, column:]
    vector[: len(found)] = found[: len(vector)]
    return vector


def put(table: Floats, row: int, column: int, vector: Vector) -> None:
    """Write as much of a vector as the row has room for. Columns must be adjacent."""
    table[row, column : column + len(vector)] = vector[: table.shape[1] - column]


def sum_lanes(vector: Vector) -> float:
    return vector.sum()


def exp(vector: Vector) -> Vector:
    return np.exp(vector)


def tanh(vector: Vector) -> Vector:
    return np.tanh(vector)


def sigmoid(vector: Vector) -> Vector:
    return expit(vector)


def read(counter: Ints) -> int:
    """A count that other threads raise. All that they wrote before they did so can now be seen."""
    return counter[0]


_counting = Lock()


def advance(counter: Ints, expected: int) -> bool:
    """Add 1 to a count if it is still as expected. Of threads that try at once, one succeeds."""
    with _counting:
        is_as_expected = counter[0] == expected
        counter[0] += is_as_expected
    return is_as_expected


# What they compile to

_PLACE = types.Array, types.Integer, types.Integer
_int32 = ir.IntType(32)


def _reach(context: Any, builder: Any, signature: Any, args: Any, vector: Any) -> tuple[Any, ...]:
    """The address of ``table[row, column]``, whether a whole vector fits, and which lanes do."""
    kind = signature.args[0]
    table = context.make_array(kind)(context, builder, args[0])
    index = [context.cast(builder, args[i], signature.args[i], types.intp) for i in (1, 2)]
    address = cgutils.get_item_pointer(
        context, builder, kind, table, index, boundscheck=context.enable_boundscheck
    )
    room = builder.sub(builder.extract_value(table.shape, 1), index[1])
    counts = ir.VectorType(_int32, vector.count)
    in_lane_0 = builder.insert_element(counts(None), builder.trunc(room, _int32), _int32(0))
    rooms = builder.shuffle_vector(in_lane_0, in_lane_0, counts(None))
    fits = builder.icmp_signed("<", counts(list(range(vector.count))), rooms)
    is_whole = builder.icmp_signed(">=", room, room.type(vector.count))
    return builder.bitcast(address, vector.as_pointer()), is_whole, fits


def _masked(builder: Any, name: str, vector: Any, result: Any, *args: Any) -> Any:
    name = f"llvm.masked.{name}.v{vector.count}{vector.element.intrinsic_name}.p0"
    shape = ir.FunctionType(result, [argument.type for argument in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, shape, name), args)


@_compiles(get, _PLACE, lambda table, *_: _VectorType(table.dtype))
def _get(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    vector = context.get_value_type(signature.return_type)
    address, is_whole, fits = _reach(context, builder, signature, args, vector)
    found = cgutils.alloca_once(builder, vector)
    with builder.if_else(is_whole) as (whole, part):  # on some CPUs a mask is slow
        with whole:
            builder.store(builder.load(address, align=1, typ=vector), found)
        with part:
            arguments = address, _int32(1), fits, vector(None)
            builder.store(_masked(builder, "load", vector, vector, *arguments), found)
    return builder.load(found)


@_compiles(put, (*_PLACE, _VectorType), lambda *_: types.none)
def _put(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    values = args[3]
    address, is_whole, fits = _reach(context, builder, signature, args, values.type)
    with builder.if_else(is_whole) as (whole, part):
        with whole:
            builder.store(values, address, align=1)
        with part:
            _masked(builder, "store", values.type, ir.VoidType(), values, address, _int32(1), fits)
    return context.get_dummy_value()


@_compiles(sum_lanes, (_VectorType,), lambda vector: vector.dtype)
def _sum_lanes(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    vector = args[0]
    while half := vector.type.count // 2:
        picks = (ir.VectorType(_int32, half)(list(range(at, at + half))) for at in (0, half))
        vector = builder.fadd(*(builder.shuffle_vector(vector, vector, each) for each in picks))
    return builder.extract_element(vector, _int32(0))


def _all(like: Any, value: float) -> Any:
    return like.type([value] * like.type.count)


def _split_exp(builder: Any, x: Any) -> tuple[Any, Any]:
    """2ᵏ and eʳ - 1, where x = k ln 2 + r. So small an r needs few terms of Taylor's series."""
    is_single = isinstance(x.type.element, ir.FloatType)
    n_bits, fraction_bits, bias, n_terms = (32, 23, 127, 7) if is_single else (64, 52, 1023, 13)

    def multiply_add(*vectors: Any) -> Any:
        return _call_llvm(builder, "fmuladd", vectors)

    for beyond, limit in (("<", _all(x, -bias * log(2))), (">", _all(x, (bias + 1) * log(2)))):
        x = builder.select(builder.fcmp_ordered(beyond, x, limit), limit, x)  # 2ᵏ is then 0 or inf
    k, r = _call_llvm(builder, "rint", [builder.fmul(x, _all(x, 1 / log(2)))]), x
    for part in (0.693145751953125, 1.4286068203094173e-06):  # of ln 2; k times the first is exact
        r = multiply_add(k, _all(x, -part), r)
    series = _all(x, 1 / factorial(n_terms))
    for term in range(n_terms - 1, 0, -1):
        series = multiply_add(series, r, _all(x, 1 / factorial(term)))
    # Adding a huge number leaves k + bias in the lowest bits. They become the exponent.
    shifted = builder.fadd(k, _all(x, 2.0**fraction_bits + bias))
    bits = builder.bitcast(shifted, ir.VectorType(ir.IntType(n_bits), x.type.count))
    power = builder.bitcast(builder.shl(bits, _all(bits, fraction_bits)), x.type)
    return power, builder.fmul(series, r)


@_compiles(exp, (_VectorType,), _same)
def _exp(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    power, rest = _split_exp(builder, args[0])
    return builder.fmul(power, builder.fadd(rest, _all(rest, 1)))


@_compiles(sigmoid, (_VectorType,), _same)
def _sigmoid(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    odds = _exp(context, builder, signature, [builder.fneg(args[0])])
    return builder.fdiv(_all(odds, 1), builder.fadd(odds, _all(odds, 1)))


@_compiles(tanh, (_VectorType,), _same)
def _tanh(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """tanh |x| = -t / (t + 2), where t = exp(-2|x|) - 1. That keeps every digit of a small x."""
    x = args[0]
    power, rest = _split_exp(builder, builder.fmul(_call_llvm(builder, "fabs", [x]), _all(x, -2)))
    t = _call_llvm(builder, "fmuladd", [power, rest, builder.fsub(power, _all(x, 1))])
    return _call_llvm(builder, "copysign", [builder.fdiv(t, builder.fadd(t, _all(x, 2))), x])


@_compiles(read, (types.Array,), lambda counter: counter.dtype)
def _read(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    address = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.load_atomic(address, "acquire", 8, typ=ir.IntType(64))


@_compiles(advance, (types.Array, types.Integer), lambda *_: types.boolean)
def _advance(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    address, old = context.make_array(signature.args[0])(context, builder, args[0]).data, args[1]
    outcome = builder.cmpxchg(address, old, builder.add(old, old.type(1)), "acq_rel", "acquire")
    return builder.extract_value(outcome, 1)
