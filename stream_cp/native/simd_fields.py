"""Operations on a whole array field of a record at once, in SIMD registers and with no branch.

LLVM does not find these in plain loops, and they halve the cost of a sorted window.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from stream_cp.native.pointers import intrinsic

_INDEX = ir.IntType(32)


class _Lanes:
    """Emits the instructions for one array of fixed length."""

    def __init__(self, context: Any, builder: Any, kind: Any, array: Any) -> None:
        self.builder, self.width = builder, kind.shape[0]
        vector = ir.VectorType(context.get_value_type(kind.dtype), self.width)
        data = context.make_array(kind)(context, builder, array).data
        self._pointer = builder.bitcast(data, vector.as_pointer())
        self.values = builder.load(self._pointer, align=1)

    def store(self, values: Any) -> None:
        self.builder.store(values, self._pointer, align=1)

    def order(self, indices: Any) -> Any:
        return ir.Constant(ir.VectorType(_INDEX, self.width), list(indices))

    def spread(self, value: Any) -> Any:
        """`value` in every lane."""
        blank = ir.Constant(ir.VectorType(value.type, self.width), ir.Undefined)
        first = self.builder.insert_element(blank, value, _INDEX(0))
        return self.builder.shuffle_vector(first, blank, self.order([0] * self.width))

    def where(self, comparison: str, index: Any) -> Any:
        """The lanes whose own index compares so with `index`."""
        indices = self.spread(self.builder.trunc(index, _INDEX))
        return self.builder.icmp_signed(comparison, self.order(range(self.width)), indices)

    def shifted(self, filler: Any, start: int) -> Any:
        """The lanes from `start` on, with `filler` beyond either end."""
        order = self.order(at % (2 * self.width) for at in range(start, start + self.width))
        return self.builder.shuffle_vector(self.values, self.spread(filler), order)


def _on_lanes(signature: Any, emit: Callable[..., Any]) -> Any:
    def lower(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return emit(_Lanes(context, builder, signature.args[0], arguments[0]), *arguments[1:])

    return signature, lower


def _counter(comparison: str) -> Any:
    def emit(lanes: _Lanes, value: Any) -> Any:
        builder = lanes.builder
        mask = builder.fcmp_ordered(comparison, lanes.values, lanes.spread(value))
        bits = builder.bitcast(mask, ir.IntType(lanes.width))
        return builder.ctpop(builder.zext(bits, cgutils.intp_t))

    return emit


@intrinsic
def count_less(_: Any, array: Any, value: Any) -> Any:
    """`(array < value).sum()`, for floats."""
    return _on_lanes(types.int64(array, array.dtype), _counter("<"))


@intrinsic
def count_at_most(_: Any, array: Any, value: Any) -> Any:
    """`(array <= value).sum()`, for floats."""
    return _on_lanes(types.int64(array, array.dtype), _counter("<="))


@intrinsic
def sum_before(_: Any, array: Any, index: Any) -> Any:
    """`array[:index].sum()`, for 32-bit integers."""

    def emit(lanes: _Lanes, index: Any) -> Any:
        builder, vector = lanes.builder, lanes.values.type
        name = f"llvm.vector.reduce.add.v{lanes.width}i32"
        add = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(_INDEX, [vector]), name
        )
        return builder.call(
            add, [builder.select(lanes.where("<", index), lanes.values, vector(None))]
        )

    return _on_lanes(types.int32(array, types.int64), emit)


@intrinsic
def increment_from(_: Any, array: Any, index: Any) -> Any:
    """`array[index:] += 1`, for integers."""

    def emit(lanes: _Lanes, index: Any) -> None:
        ones = lanes.builder.zext(lanes.where(">=", index), lanes.values.type)
        lanes.store(lanes.builder.add(lanes.values, ones))

    return _on_lanes(types.void(array, types.int64), emit)


@intrinsic
def insert_at(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Put `value` at `index`, moving the rest up. The last element is lost."""

    def emit(lanes: _Lanes, index: Any, value: Any) -> None:
        select = lanes.builder.select
        rest = select(lanes.where(">", index), lanes.shifted(value, -1), lanes.spread(value))
        lanes.store(select(lanes.where("<", index), lanes.values, rest))

    return _on_lanes(types.void(array, types.int64, array.dtype), emit)


@intrinsic
def delete_at(_: Any, array: Any, index: Any, filler: Any) -> Any:
    """Take out the element at `index`, moving the rest down and putting `filler` last."""

    def emit(lanes: _Lanes, index: Any, filler: Any) -> None:
        rest = lanes.shifted(filler, 1)
        lanes.store(lanes.builder.select(lanes.where("<", index), lanes.values, rest))

    return _on_lanes(types.void(array, types.int64, array.dtype), emit)
