"""Changing a number that other threads change too. For use inside kernels only."""

from typing import Any

from llvmlite import ir
from numba import types

from stream_cp.native.pointers import intrinsic


@intrinsic
def fetch_and_add(_: Any, address: Any, amount: Any) -> Any:
    """Add to the int64 at `address`, and return what it was."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        number = builder.inttoptr(arguments[0], ir.IntType(64).as_pointer())
        return builder.atomic_rmw("add", number, arguments[1], "seq_cst")

    return types.int64(types.int64, types.int64), emit


@intrinsic
def compare_and_swap(_: Any, address: Any, expected: Any, new: Any) -> Any:
    """Set the int32 at `address` to `new` if it is `expected`, and return what it was."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        number = builder.inttoptr(arguments[0], ir.IntType(32).as_pointer())
        return builder.extract_value(builder.cmpxchg(number, *arguments[1:], "seq_cst"), 0)

    return types.int32(types.int64, types.int32, types.int32), emit
