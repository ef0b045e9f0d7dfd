"""Python objects inside kernels, for calls so short that numba's own conversions would dominate.

An `OBJECT` is borrowed from the caller. A new one, as from `to_python` or `construct`, must be
returned to Python, put in another object or released, once. The types differ, so mixing them up
does not compile.

Making a tuple, a list or a dict may start the garbage collector, which runs Python code. Where none
may run, call `pause_collector` first.
"""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import NativeValue, box, models, register_model, unbox

from stream_cp.native.jit import kernel, macro
from stream_cp.native.pointers import address_of, intrinsic, numbers_at, scratch
from stream_cp.native.records import Record, record


class _Borrowed(types.Opaque):
    pass


class _New(types.Opaque):
    pass


def _own(_: Any, pointer: Any, boxing: Any) -> Any:
    boxing.pyapi.incref(pointer)
    return pointer


register_model(_Borrowed)(models.OpaqueModel)
register_model(_New)(models.OpaqueModel)
unbox(_Borrowed)(lambda _, pointer, __: NativeValue(pointer))
box(_Borrowed)(_own)
box(_New)(lambda _, pointer, __: pointer)
OBJECT, _NEW = _Borrowed("borrowed object"), _New("new object")

_TYPE_OFFSET = object.__basicsize__ - 8  # the type is the last word of every object's header
_WORD = record(value=np.int64)
_WALK = record(place=np.int64, key=np.int64, value=np.int64)

as_float = types.ExternalFunction("PyFloat_AsDouble", types.float64(OBJECT))
list_item = types.ExternalFunction("PyList_GetItem", OBJECT(OBJECT, types.int64))
tuple_item = types.ExternalFunction("PyTuple_GetItem", OBJECT(OBJECT, types.int64))
item_in = types.ExternalFunction("PyDict_GetItem", OBJECT(OBJECT, OBJECT))  # at 0 if absent
length_of = types.ExternalFunction("PyObject_Size", types.int64(OBJECT))
thread_id = types.ExternalFunction("PyThread_get_thread_ident", types.uint32())
bytes_of = types.ExternalFunction("PyBytes_AsString", types.int64(OBJECT))
to_text = types.ExternalFunction("PyObject_Str", _NEW(OBJECT))
to_bytes = types.ExternalFunction("PyBytes_FromStringAndSize", _NEW(types.int64, types.int64))
from_utf8 = types.ExternalFunction("PyUnicode_FromStringAndSize", _NEW(types.int64, types.int64))
new_tuple = types.ExternalFunction("PyTuple_New", _NEW(types.int64))
new_list = types.ExternalFunction("PyList_New", _NEW(types.int64))
new_dict = types.ExternalFunction("PyDict_New", _NEW())
set_tuple_item = types.ExternalFunction("PyTuple_SetItem", types.int32(_NEW, types.int64, _NEW))
release = types.ExternalFunction("Py_DecRef", types.void(_NEW))
pause_collector = types.ExternalFunction("PyGC_Disable", types.int32())
_enable_collector = types.ExternalFunction("PyGC_Enable", types.int32())
_append = types.ExternalFunction("PyList_Append", types.int32(_NEW, _NEW))
_set_item = types.ExternalFunction("PyDict_SetItem", types.int32(_NEW, OBJECT, _NEW))
_set_attribute = types.ExternalFunction("PyObject_SetAttr", types.int32(_NEW, OBJECT, _NEW))
_allocate = types.ExternalFunction("PyType_GenericAlloc", _NEW(OBJECT, types.int64))
_next_item = types.ExternalFunction("PyDict_Next", types.int32(OBJECT, *[types.int64] * 3))
_as_int = types.ExternalFunction("PyLong_AsLongLongAndOverflow", types.int64(OBJECT, types.int64))
_as_utf8 = types.ExternalFunction("PyUnicode_AsUTF8AndSize", types.int64(OBJECT, types.int64))
_error = types.ExternalFunction("PyErr_Occurred", OBJECT())
_clear_error = types.ExternalFunction("PyErr_Clear", types.void())


@kernel
def type_of(value: Any) -> int:
    """`id(type(value))`."""
    return numbers_at(address_of(value) + _TYPE_OFFSET, np.int64)[0]


@kernel
def as_int(number: Any) -> int:
    """-1 if it does not fit in 64 bits."""
    return _as_int(number, address_of(scratch(_WORD)))


@kernel
def int_in(table: Any, key: Any) -> int:
    """`table.get(key, -1)`, for a dict of integers and a key that can be hashed."""
    found = item_in(table, key)
    return as_int(found) if address_of(found) else -1


@kernel
def bytes_in(table: Any, key: Any) -> int:
    """The address of the bytes at `table[key]`, or 0 if there are none."""
    found = item_in(table, key)
    return bytes_of(found) if address_of(found) else 0


@macro
def start_walk() -> Record:
    """A place before the first item of a dict, for `next_item`."""
    walk = scratch(_WALK)
    walk.place = 0
    return walk


@kernel
def next_item(table: Any, walk: Record) -> bool:
    """Move on, if there is more. `walk.key` and `walk.value` are then the `id` of each."""
    start = address_of(walk)
    return _next_item(table, start, start + 8, start + 16) != 0


@kernel
def as_utf8(text: Any) -> tuple[int, int]:
    """The address and length of a string's bytes, which last as long as it does."""
    length = scratch(_WORD)
    address = _as_utf8(text, address_of(length))
    return address, length.value


@kernel
def failed() -> bool:
    """Whether a conversion has failed. Ask before returning to Python, to clear its exception."""
    if not address_of(_error()):
        return False
    _clear_error()
    return True


@kernel
def resume_collector(was_running: int) -> None:
    """Undo `pause_collector`, given what that returned."""
    if was_running:
        _enable_collector()


@kernel
def append(items: Any, new: Any) -> None:
    _append(items, new)
    release(new)


@kernel
def set_item(table: Any, key: Any, new: Any) -> None:
    _set_item(table, key, new)
    release(new)


@kernel
def instance_with(class_id: int, name_id: int, new: Any) -> Any:
    """An object of a plain class, whose `__init__` has not run, with one attribute."""
    instance = _allocate(object_at(class_id), 0)
    _set_attribute(instance, object_at(name_id), new)
    release(new)
    return instance


@intrinsic
def object_at(_: Any, address: Any) -> Any:
    """The object with this `id`, which something else must keep alive."""
    return OBJECT(types.int64), lambda *call: call[1].inttoptr(call[3][0], cgutils.voidptr_t)


@kernel
def borrow(new: Any) -> Any:
    return object_at(address_of(new))


@intrinsic
def to_python(_: Any, number: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return context.get_python_api(builder).from_native_value(number, arguments[0])

    return _NEW(number), emit


@intrinsic
def construct(_: Any, class_id: Any, values: Any) -> Any:
    """`cls(*values)`, given `id(cls)` and a tuple of numbers, objects, None and such tuples."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        python = context.get_python_api(builder)
        natives = cgutils.unpack_tuple(builder, arguments[1])
        objects = list(map(python.from_native_value, values, natives))
        made = python.call_function_objargs(builder.inttoptr(arguments[0], python.pyobj), objects)
        for each in objects:
            python.decref(each)
        return made

    return _NEW(types.int64, values), emit
