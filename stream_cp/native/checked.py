"""Checked mode, which `STREAM_CP_CHECKED=1` turns on: an access out of bounds raises IndexError.

1. The address of a table's row, or of a heap block, carries the bounds of that table or block.
2. Adding or subtracting a number keeps the bounds. Any other use leaves a plain integer.
3. Whatever turns an address into a record, an array or numbers, or copies to or from it, first
   holds the bytes against the bounds. An array then checks its own indices.

With the mode off, addresses are plain integers and none of this is in the machine code.
"""

import operator
import os
from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.typeconv import Conversion
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, lower_cast, models, register_model

CHECKED = os.environ.get("STREAM_CP_CHECKED") == "1"


class _Bounded(types.Type):
    """An address with its bounds: a byte's, or that of the first of some numbers."""

    def __init__(self, dtype: Any = None) -> None:
        self.dtype = dtype
        super().__init__(f"Bounded({dtype})")

    def can_convert_to(self, _: Any, other: Any) -> Any:
        return Conversion.safe if self.dtype is None and other == types.int64 else None

    def unify(self, _: Any, other: Any) -> Any:
        """An address or a constant, such as 0 for none, is a plain integer."""
        return types.int64 if self.dtype is None and types.unliteral(other) == types.int64 else None


@register_model(_Bounded)
class _Model(models.StructModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, [(name, types.int64) for name in ("at", "start", "end")])


_ADDRESS = _Bounded()


@intrinsic
def bounded(_: Any, address: Any, start: Any, end: Any) -> Any:
    """`address`, through which only the bytes from `start` up to `end` may be reached."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return cgutils.make_anonymous_struct(builder, arguments)

    return _ADDRESS(types.int64, types.int64, types.int64), emit


def address_type(given: Any) -> Any:
    """What an intrinsic takes an address as, so that its bounds are not lost."""
    return _ADDRESS if given == _ADDRESS else types.int64


def numbers_type(address: Any, dtype: Any) -> Any:
    return _Bounded(dtype) if address == _ADDRESS else types.CPointer(dtype)


def reach(context: Any, builder: Any, address: Any, size: Any) -> Any:
    """The plain `address`, after code that raises unless `size` bytes from it are in bounds."""
    if address.type == cgutils.intp_t:
        return address
    at, start, end = cgutils.unpack_tuple(builder, address, 3)
    room = builder.sub(end, at)
    starts_outside = builder.icmp_unsigned(">", room, builder.sub(end, start))
    outside = builder.or_(starts_outside, builder.icmp_unsigned(">", size, room))
    with cgutils.if_unlikely(builder, builder.and_(outside, cgutils.is_true(builder, size))):
        message = f"out of the bounds of a table or heap block, in {context.fndesc.qualname}"
        context.call_conv.return_user_exc(builder, IndexError, (message,))
    return at


def _shifted(builder: Any, address: Any, offset: Any) -> Any:
    return builder.insert_value(address, builder.add(builder.extract_value(address, 0), offset), 0)


def _number(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """A pointer to `numbers[index]`."""
    number = context.get_data_type(signature.args[0].dtype)
    width = cgutils.intp_t(context.get_abi_sizeof(number))
    address = _shifted(builder, arguments[0], builder.mul(arguments[1], width))
    return builder.inttoptr(reach(context, builder, address, width), number.as_pointer())


def _load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    pointer = _number(context, builder, signature, arguments)
    return context.unpack_value(builder, signature.return_type, pointer)


def _store(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    pointer = _number(context, builder, signature, arguments)
    context.pack_value(builder, signature.args[2], arguments[2], pointer)


def _define(symbol: Any, typer: Any, emit: Any, *arguments: Any) -> None:
    class Template(AbstractTemplate):
        metadata = {"target": "cpu"}  # noqa: RUF012 - outranks the integers' own, which would fit

        def generic(self, given: Any, _: Any) -> Any:
            fits = len(given) == len(arguments) and all(map(isinstance, given, arguments))
            return typer(given[0]) if fits else None

    infer_global(symbol)(Template)
    lower_builtin(symbol, *arguments)(emit)


def _define_operators() -> None:
    def add(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return _shifted(builder, *arguments)

    def subtract(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return _shifted(builder, arguments[0], builder.neg(arguments[1]))

    def is_set(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return cgutils.is_true(builder, builder.extract_value(arguments[0], 0))

    index, indexed = types.int64, (_Bounded, types.Integer)
    for symbol in (operator.add, operator.iadd):
        _define(symbol, lambda each: each(each, index), add, *indexed)
    for symbol in (operator.sub, operator.isub):
        _define(symbol, lambda each: each(each, index), subtract, *indexed)
    _define(bool, types.boolean, is_set, _Bounded)
    _define(operator.getitem, lambda each: each.dtype(each, index), _load, *indexed)
    setting = _store, *indexed, types.Type
    _define(operator.setitem, lambda each: types.void(each, index, each.dtype), *setting)
    lower_cast(_Bounded, types.Integer)(lambda _, builder, *cast: builder.extract_value(cast[2], 0))


if CHECKED:
    _define_operators()
