"""From a batch's columns of names to each row's slot."""

from collections.abc import Mapping
from itertools import repeat
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stream_cp.engine.inputs.names import Names
from stream_cp.fields import NAME_FIELDS

MANY_ROWS = 200  # with fewer, a look-up in Python for each row is quicker than the index


def slots_of_known_keys(names: Names, keys: Any) -> NDArray[np.int32] | None:
    """The slots of a short column of known keys, or of the last call's again; or else None."""
    if len(keys) >= MANY_ROWS:
        return None if names.index is None else names.index.last_round.slots(keys)
    if type(keys) in (np.ndarray, pa.StringArray, pa.LargeStringArray):
        keys = keys.tolist()
    elif type(keys) is not list:
        return None
    try:
        slots = np.fromiter(map(names.bare_keys.__getitem__, keys), np.int32, len(keys))
    except (KeyError, TypeError):
        return None
    return slots if np.count_nonzero(slots) == len(slots) else None  # slot 0 may mean no key


def note_round(names: Names, keys: Any, slots: NDArray[np.int32]) -> None:
    """Keep a column of keys for `slots_of_known_keys`, if it may be one event for each of them."""
    is_round = MANY_ROWS <= len(slots) <= len(names.by_slot) < 2 * len(slots)
    if is_round and names.index is not None and slots.min() > 0:  # slot 0 may mean no key
        names.index.last_round.keep(keys, slots)


def slots_of_rows(
    names: Names, columns: Mapping[str, Any], constants: Mapping[str, str], size: int
) -> NDArray[np.int32]:
    """Each row's slot, or `NO_SLOT`. The fields of names are in `columns` or `constants`."""
    if not columns:
        slot = names.slot_of(tuple(map(constants.get, NAME_FIELDS))) if size else 0
        return np.full(size, slot, np.int32)
    if size < MANY_ROWS or (index := names.index) is None:
        return _look_up(names, columns, constants)

    def look_up_new(rows: NDArray[np.intp]) -> NDArray[np.int32]:
        return _look_up(names, {at: each.take(rows) for at, each in columns.items()}, constants)

    return index.slots(columns, constants, look_up_new)


def _look_up(
    names: Names, columns: Mapping[str, Any], constants: Mapping[str, str]
) -> NDArray[np.int32]:
    parts = [
        _texts(columns[field]) if field in columns else repeat(constants.get(field))
        for field in NAME_FIELDS
    ]
    return np.array(names.slots_of(list(zip(*parts, strict=False))), np.int32)


def _texts(column: Any) -> list[str | None]:
    """In a long column equal texts are one object, which the names of new slots then share."""
    if len(column) >= MANY_ROWS:
        column = column.dictionary_encode()
    if not isinstance(column, pa.DictionaryArray):
        texts = column.to_pylist()
        return texts if not isinstance(column, pa.IntegerArray) else list(map(_text_of, texts))
    if len(column.dictionary) > len(column):  # it is a larger table's
        return _texts(column.dictionary_decode())
    texts = [*map(_text_of, column.dictionary.to_pylist())]
    return [place if place is None else texts[place] for place in column.indices.to_pylist()]


def _text_of(value: str | int | None) -> str | None:
    return value if value is None else str(value)
