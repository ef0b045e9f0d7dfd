"""From a batch's columns of names to each row's slot. Python sees no name more than once."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stream_cp.engine.inputs.names import Names
from stream_cp.fields import NAME_FIELDS

MANY_ROWS = 512  # with fewer, a look-up in Python for each name is quick enough


def slots_of_known_keys(names: Names, keys: Any) -> NDArray[np.int32] | None:
    """The slots of a short list of keys that were all met before; for any other column, None."""
    if type(keys) is not list or len(keys) >= MANY_ROWS or set(map(type, keys)) != {str}:
        return None
    slots = list(map(names.bare_keys.get, keys))
    return None if None in slots else np.array(slots, np.int32)


def slots_of_rows(
    names: Names, columns: Mapping[str, Any], constants: Mapping[str, str], size: int
) -> NDArray[np.int32]:
    """Each row's slot, or `NO_SLOT`. The fields of names are in `columns` or `constants`."""
    if not size:
        return np.zeros(0, np.int32)
    if not columns:
        return np.full(size, names.slot_of(tuple(map(constants.get, NAME_FIELDS))), np.int32)
    if size < MANY_ROWS or (index := names.index) is None:
        return _look_up(names, columns, constants)

    def look_up_new(rows: NDArray[np.int64]) -> NDArray[np.int32]:
        return _look_up(names, {at: each.take(rows) for at, each in columns.items()}, constants)

    return index.slots(columns, constants, look_up_new)


def _look_up(
    names: Names, columns: Mapping[str, Any], constants: Mapping[str, str]
) -> NDArray[np.int32]:
    places, parts = _distinct(columns)
    if parts.keys() == {"key"} and not constants:
        slots: list[Any] = list(map(names.bare_keys.get, parts["key"]))
        if None not in slots:
            return np.array(slots, np.int32).take(places)
    count = len(next(iter(parts.values())))
    fields = (parts.get(field) or [constants.get(field)] * count for field in NAME_FIELDS)
    return np.array(names.slots_of(list(zip(*fields, strict=True))), np.int32).take(places)


def _distinct(columns: Mapping[str, Any]) -> tuple[Any, dict[str, list[str | None]]]:
    """Each row's place among the distinct names; and by field, those names."""
    places: Any = None
    parts: dict[str, NDArray[Any]] = {}
    for field, column in columns.items():
        own, values = _encode(column)
        if parts:
            pairs = pa.array(places.astype(np.int64) * len(values) + own).dictionary_encode()
            earlier, added = np.divmod(pairs.dictionary.to_numpy(), len(values))
            parts = {name: part[earlier] for name, part in parts.items()}
            own, values = pairs.indices.to_numpy(), values[added]
        places, parts[field] = own, values
    return places, {field: part.tolist() for field, part in parts.items()}


def _encode(column: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    """Each row's place among the column's distinct values, and those as Python's text."""
    encoded = column.dictionary_encode()
    places, values = encoded.indices, encoded.dictionary
    if len(values) > len(places):  # its dictionary is a larger table's
        used = places.dictionary_encode()
        places, values = used.indices, values.take(used.dictionary)
    texts = values.cast(pa.large_string()).to_numpy(zero_copy_only=False)
    if places.null_count:
        places, texts = places.cast(pa.int64()).fill_null(len(texts)), np.append(texts, [None])
    return places.to_numpy(), texts
