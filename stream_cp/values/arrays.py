"""Moves a column into Arrow and out of it, with no value changing its type on the way."""

from collections.abc import Sequence, Set
from datetime import date, timedelta
from itertools import chain
from types import NoneType
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

NOT_ORDINARY = (ValueError, OverflowError, TypeError, pa.ArrowException)
_PLAIN_TYPES = {str: pa.string(), int: pa.int64(), bool: pa.bool_(), float: pa.float64()}


def to_arrow(raw: Any) -> pa.Array:
    """A column whose values have one type, as an Arrow array; else one of `NOT_ORDINARY`."""
    if isinstance(raw, pa.Array):
        return raw
    if not isinstance(raw, pa.ChunkedArray):
        dtype = getattr(raw, "dtype", None)
        if dtype is None or getattr(dtype, "type", None) is np.object_:
            return _from_objects(as_objects(raw))
        raw = _from_typed(raw, dtype)
    if not isinstance(raw, pa.ChunkedArray):
        return raw
    return raw.chunk(0) if raw.num_chunks == 1 else raw.combine_chunks()  # which always copies


def _from_typed(raw: Any, dtype: Any) -> Any:
    if isinstance(raw, np.ndarray):
        # Arrow has no hours or months.
        return pa.array(raw.astype("datetime64[us]") if dtype.kind == "M" else raw)
    if hasattr(raw, "isna") and hasattr(raw, "array"):  # Arrow is slow to unwrap pandas' series
        values = raw.to_numpy() if isinstance(dtype, np.dtype) else raw.array
        if isinstance(values, np.ndarray) or hasattr(values, "__arrow_array__"):
            return pa.array(values, from_pandas=True)
    return raw.to_arrow() if hasattr(raw, "to_arrow") else pa.array(raw)


def text_offsets(texts: pa.Array) -> NDArray[np.integer]:
    """Where each string starts in the array's buffer of bytes, and where the last one ends."""
    kind = np.dtype(np.int64 if isinstance(texts, pa.LargeStringArray) else np.int32)
    if not len(texts):  # it need have no buffers
        return np.zeros(1, kind)
    return np.frombuffer(texts.buffers()[1], kind, len(texts) + 1, texts.offset * kind.itemsize)


def text_buffers(texts: pa.Array) -> tuple[NDArray[np.int64], NDArray[np.uint8]]:
    """`text_offsets` and the bytes, as kernels read them."""
    offsets = text_offsets(texts).astype(np.int64, copy=False)
    return offsets, np.frombuffer(texts.buffers()[2] or b"", np.uint8)


def first_bytes(texts: pa.Array) -> NDArray[np.uint8]:
    """Each string's first byte. An empty or null one gets any."""
    offsets, text = text_buffers(texts)
    return text.take(offsets[:-1], mode="clip") if len(text) else np.zeros(len(texts), np.uint8)


def valid_rows(column: pa.Array) -> NDArray[np.bool_]:
    """Which rows are not null."""
    if not column.null_count:
        return np.ones(len(column), bool)
    return column.is_valid().to_numpy(zero_copy_only=False)


def as_objects(raw: Any) -> Sequence[Any]:
    """A column's values, with None for each that is absent."""
    if isinstance(raw, list):
        return raw
    if isinstance(raw, pa.Array | pa.ChunkedArray):
        return raw.to_pylist(maps_as_pydicts="lossy" if pa.types.is_map(raw.type) else None)
    if type(raw) is np.ndarray and raw.dtype == object and raw.ndim == 1:
        return raw.tolist()
    if hasattr(raw, "isna"):  # pandas
        return raw.to_numpy(object, na_value=None).tolist()
    return list(raw)


def _from_objects(objects: Sequence[Any]) -> pa.Array:
    """Arrow's own inference would read `true` among numbers as 1, so it gets only one type."""
    types = set(map(type, objects)) - {NoneType}
    if len(types) != 1 and _are_numbers(types):
        return pa.array(objects, pa.float64())
    (only,) = types
    if only in _PLAIN_TYPES:
        return to_arrow(pa.array(objects, _PLAIN_TYPES[only]))
    if issubclass(only, np.number | np.str_ | np.ndarray | date | timedelta):
        return to_arrow(pa.array(objects))
    if only not in (list, tuple, dict):
        raise TypeError(only)
    absent = np.array([cell is None for cell in objects])
    present = [cell for cell in objects if cell is not None]
    sizes = np.zeros(len(objects) + 1, np.int32)
    sizes[1:][~absent] = list(map(len, present))
    offsets = sizes.cumsum(dtype=np.int32)
    items = list(chain.from_iterable(map(dict.values, present) if only is dict else present))
    if not _are_numbers(set(map(type, items))):
        raise TypeError(only)
    numbers = pa.array(items, pa.float64())
    if only is not dict:
        return pa.ListArray.from_arrays(offsets, numbers, mask=pa.array(absent))
    names = _from_objects(list(chain.from_iterable(present)))
    if not (pa.types.is_string(names.type) or pa.types.is_integer(names.type)):
        raise TypeError(only)
    return pa.MapArray.from_arrays(offsets, names, numbers, mask=pa.array(absent))


def _are_numbers(types: Set[type]) -> bool:
    return all(each in (float, int) or issubclass(each, np.floating | np.integer) for each in types)
