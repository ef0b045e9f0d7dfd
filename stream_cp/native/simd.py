"""Sixteen 32-bit floats as one value, for kernels: `+`, `-`, `*`, `/` and `[]` work on it.

numba leaves short fixed loops scalar, which makes a small regression several times slower. Lanes
compile to the processor's vector instructions, in a fixed order, so every processor rounds alike.
"""

import math
import operator
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from stream_cp.native.jit import kernel
from stream_cp.native.pointers import intrinsic

WIDTH = 16
Lanes: TypeAlias = Any

_INT32 = ir.IntType(32)
_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_BITS = ir.VectorType(_INT32, WIDTH)


class _LanesType(types.Type):
    pass


_LANES = _LanesType("Lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


def _shuffled(builder: Any, vector: Any, order: list[int]) -> Any:
    """The lanes of `vector` in this order. The place just past its end gives zero."""
    places = ir.VectorType(_INT32, len(order))(order)
    return builder.shuffle_vector(vector, vector.type(None), places)


def _vectors(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """The arguments as vectors: a number stands in every lane."""
    for value, kind in zip(arguments, signature.args, strict=True):
        if kind != _LANES:
            number = context.cast(builder, value, kind, types.float32)
            first = builder.insert_element(_FLOATS(None), number, _INT32(0))
            value = _shuffled(builder, first, [0] * WIDTH)
        yield value


def _define(symbol: Any, result: Any, emit: Any) -> None:
    type_callable(symbol)(lambda _: lambda left, right: result if left == _LANES else None)
    lower_builtin(symbol, _LanesType, types.Any)(emit)


_define(operator.add, _LANES, lambda *call: call[1].fadd(*_vectors(*call)))
_define(operator.sub, _LANES, lambda *call: call[1].fsub(*_vectors(*call)))
_define(operator.mul, _LANES, lambda *call: call[1].fmul(*_vectors(*call)))
_define(operator.truediv, _LANES, lambda *call: call[1].fdiv(*_vectors(*call)))
_define(operator.getitem, types.float32, lambda *call: call[1].extract_element(*call[3]))


@intrinsic
def lanes(_: Any, numbers: Any) -> Any:
    """Lanes that start with a tuple's numbers. The rest are zero."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        vector = _FLOATS(None)
        for place, kind in enumerate(numbers):
            value = builder.extract_value(arguments[0], place)
            number = context.cast(builder, value, kind, types.float32)
            vector = builder.insert_element(vector, number, _INT32(place))
        return vector

    return _LANES(numbers), emit


@intrinsic
def joined(_: Any, low: Any, high: Any) -> Any:
    """The first eight lanes of `low`, and then those of `high`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        order = [start + place for start in (0, WIDTH) for place in range(WIDTH // 2)]
        vectors = _vectors(context, builder, signature, arguments)
        return builder.shuffle_vector(*vectors, _BITS(order))

    return _LANES(low, high), emit


@intrinsic
def one_hot(_: Any, place: Any) -> Any:
    """1 in one lane, and 0 in the others."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.insert_element(_FLOATS(None), _FLOATS.element(1), arguments[0])

    return _LANES(types.int64), emit


def _pointer(context: Any, builder: Any, array: Any, arguments: Any, vector: Any) -> Any:
    data = context.make_array(array)(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), vector.as_pointer())


def _stored_as(context: Any, array: Any) -> Any:
    """Floats are stored whole. A short field of integers holds as many lanes as it is long."""
    if array.dtype == types.float32:
        return _FLOATS
    return ir.VectorType(context.get_value_type(array.dtype), min(array.nitems, WIDTH))


@intrinsic
def load(_: Any, array: Any, start: Any) -> Any:
    """The lanes at `start` in a flat array. Bounds are not checked."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        stored = _stored_as(context, array)
        vector = builder.load(_pointer(context, builder, array, arguments, stored), align=1)
        if stored == _FLOATS:
            return vector
        padded = _shuffled(builder, vector, [min(place, stored.count) for place in range(WIDTH)])
        return builder.sitofp(padded, _FLOATS)

    return _LANES(array, types.int64), emit


@intrinsic
def store(_: Any, array: Any, start: Any, values: Any) -> Any:
    """The reverse of `load`. Integers are cut towards zero, and must fit."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        stored, vector = _stored_as(context, array), arguments[2]
        if stored != _FLOATS:
            kept = _shuffled(builder, builder.fptosi(vector, _BITS), list(range(stored.count)))
            vector = builder.trunc(kept, stored)
        builder.store(vector, _pointer(context, builder, array, arguments, stored), align=1)

    return types.void(array, types.int64, _LANES), emit


def _reduction(combine: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        (vector,) = arguments
        while half := vector.type.count // 2:
            halves = (list(range(start, start + half)) for start in (0, half))
            vector = combine(builder, *(_shuffled(builder, vector, order) for order in halves))
        return builder.fpext(builder.extract_element(vector, _INT32(0)), ir.DoubleType())

    return types.float64(_LANES), emit


def _larger(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


@intrinsic
def total(_: Any, values: Any) -> Any:
    """The sum of the lanes."""
    return _reduction(ir.IRBuilder.fadd)


@intrinsic
def largest(_: Any, values: Any) -> Any:
    """The largest of the lanes, if none is NaN."""
    return _reduction(_larger)


@intrinsic
def where_less(_: Any, left: Any, right: Any, if_less: Any, otherwise: Any) -> Any:
    """In each lane, `if_less if left < right else otherwise`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        left, right, *choices = _vectors(context, builder, signature, arguments)
        return builder.select(builder.fcmp_ordered("<", left, right), *choices)

    return _LANES(left, right, if_less, otherwise), emit


@intrinsic
def larger(_: Any, left: Any, right: Any) -> Any:
    """The larger of two values in each lane. Where `left` is NaN, `right`."""
    return _LANES(left, right), lambda *call: _larger(call[1], *_vectors(*call))


@kernel
def smaller(left: Lanes, right: Any) -> Lanes:
    """The smaller of two values in each lane. Where `left` is NaN, `right`."""
    return where_less(left, right, left, right)


@intrinsic
def rough_log1p(_: Any, values: Any) -> Any:
    """`log(1 + value)` within 0.06, and exact at 0: a float's bits are nearly its logarithm."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        one = _FLOATS([1.0] * WIDTH)
        bits = builder.bitcast(builder.fadd(arguments[0], one), _BITS)
        steps = builder.sitofp(builder.sub(bits, builder.bitcast(one, _BITS)), _FLOATS)
        return builder.fmul(steps, _FLOATS([math.log(2) / 2**23] * WIDTH))

    return _LANES(_LANES), emit


@kernel
def clip_lanes(values: Lanes, limit: float) -> Lanes:
    return larger(smaller(values, limit), -limit)
