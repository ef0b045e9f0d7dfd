"""Turns a field's raw values into a typed Arrow column.

A column is converted whole, by Arrow, when all its values are ordinary. Otherwise the stretch
around each odd value is read one value at a time, which also finds the reason for a refusal.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_cp.fields import LIST_TYPES, FieldType
from stream_cp.values import USUAL, Notation, scalars
from stream_cp.values.arrays import NOT_ORDINARY, as_objects, text_offsets, to_arrow, valid_rows
from stream_cp.values.scalars import Unreadable
from stream_cp.values.times import read_time, read_times

Faults = dict[int, Unreadable]

NUMBERS = pa.list_(pa.float64())
CLASS_WEIGHTS = pa.map_(pa.string(), pa.float64())
CLASSES = pa.list_(pa.string())
ARROW_TYPES = {
    FieldType.TEXT: pa.string(),
    FieldType.NUMBER: pa.float64(),
    FieldType.TIME: pa.float64(),
    FieldType.LABEL: pa.float64(),
    FieldType.NUMBERS: NUMBERS,
    FieldType.CLASS_WEIGHTS: CLASS_WEIGHTS,
    FieldType.CLASSES: CLASSES,
}
_STRETCH = 512
_COLLECTION = msgspec.json.Decoder(list[float] | dict[str, float])


def read_column(kind: FieldType, raw: Any, notation: Notation = USUAL) -> tuple[pa.Array, Faults]:
    """Read a list, or a column of numpy, pandas, polars or Arrow.

    Returns:
        The column, with a null for each absent or unreadable value; and what is wrong with the
        latter, by row. Text may stay integers or dictionary-encoded. Labels are floats if all are
        numbers, and else text.
    """
    faults: Faults = {}
    try:
        column = to_arrow(raw)
    except NOT_ORDINARY:
        return _one_by_one(kind, as_objects(raw), 0, notation, faults), faults
    if pa.types.is_list(column.type) and kind not in LIST_TYPES:  # perhaps arrays of one element
        return _one_by_one(kind, as_objects(raw), 0, notation, faults), faults
    with suppress(*NOT_ORDINARY):
        return _whole(kind, column, notation), faults
    if pa.types.is_dictionary(column.type):
        column = column.dictionary.take(column.indices)
    parts = []
    for start in range(0, len(column), _STRETCH):
        stretch = column.slice(start, _STRETCH)
        try:
            parts.append(_whole(kind, stretch, notation))
        except NOT_ORDINARY:
            parts.append(_one_by_one(kind, as_objects(stretch), start, notation, faults))
    return concatenate(parts), faults


def concatenate(parts: Sequence[pa.Array]) -> pa.Array:
    """Pieces of one field's column as one. Ids and labels become text if some of them are."""
    if len({part.type for part in parts}) > 1:
        parts = [part.cast(pa.string()) for part in parts]
    return pa.concat_arrays(parts)


def tidy_names(column: pa.Array) -> pa.Array:
    """A column of plain strings, by `read_name`. Only its distinct odd values reach Python."""
    data = column.buffers()[2]
    if data is None or np.frombuffer(data, np.int8).min(initial=127) > ord(" "):
        return column
    encoded = column.dictionary_encode()
    names = encoded.dictionary
    odd = pc.match_substring_regex(names, r"^ | $|  |[^ -~]")
    tidied = pa.array(map(scalars.read_name, names.filter(odd).to_pylist()), names.type)
    return pc.replace_with_mask(names, odd, tidied).take(encoded.indices)


def by_class(parts: Mapping[str, pa.Array], absent: pa.Array) -> pa.Array:
    """A column of floats for each class, as one column of maps without the nulls."""
    cells = np.column_stack([part.to_numpy(zero_copy_only=False) for part in parts.values()])
    filled = np.column_stack([valid_rows(part) for part in parts.values()])
    offsets = np.append(0, filled.sum(axis=1).cumsum()).astype(np.int32)
    classes = pa.array(list(parts)).take(filled.nonzero()[1])
    return pa.MapArray.from_arrays(offsets, classes, pa.array(cells[filled]), mask=absent)


def is_text(kind: pa.DataType) -> bool:
    """Whether an Arrow type is one of the two that hold text after reading."""
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)


def is_numeric(kind: pa.DataType) -> bool:
    """Whether an Arrow type holds floats or integers."""
    return pa.types.is_floating(kind) or pa.types.is_integer(kind)


def _one_by_one(
    kind: FieldType, objects: Iterable[Any], start: int, notation: Notation, faults: Faults
) -> pa.Array:
    readers: dict[FieldType, Callable[[Any], Any]] = {
        FieldType.TEXT: scalars.read_text,
        FieldType.NUMBER: partial(scalars.read_number, decimal=notation.decimal),
        FieldType.TIME: partial(read_time, notation=notation),
        FieldType.LABEL: scalars.read_label,
        FieldType.NUMBERS: scalars.read_numbers,
        FieldType.CLASS_WEIGHTS: scalars.read_class_weights,
        FieldType.CLASSES: scalars.read_classes,
    }
    read = readers[kind]
    cells: list[Any] = []
    for row, value in enumerate(objects, start):
        try:
            cells.append(None if value is None else read(value))
        except Unreadable as fault:
            cells.append(None)
            faults[row] = fault.with_traceback(None)
    if kind is FieldType.LABEL and str in map(type, cells):
        texts = [cell if cell is None else scalars.class_name(cell) for cell in cells]
        return pa.array(texts, pa.string())
    return pa.array(cells, ARROW_TYPES[kind])


def _whole(kind: FieldType, column: pa.Array, notation: Notation) -> pa.Array:
    if column.null_count == len(column):
        return pa.nulls(len(column), ARROW_TYPES[kind])
    if pa.types.is_dictionary(column.type):
        distinct = _whole(kind, column.dictionary, notation)
        if is_text(distinct.type) and not distinct.null_count:
            return pa.DictionaryArray.from_arrays(column.indices, distinct, safe=False)
        return distinct.take(column.indices)
    if pa.types.is_string_view(column.type):
        column = column.cast(pa.large_string())
    if pa.types.is_decimal(column.type) and kind in (FieldType.NUMBER, FieldType.LABEL):
        column = column.cast(pa.string()).cast(pa.float64())  # a direct cast rounds otherwise
    match kind:
        case FieldType.TEXT:
            return _texts(column)
        case FieldType.TIME:
            return read_times(column, notation)
        case FieldType.NUMBER if is_text(column.type):
            return _parse_numbers(column, notation.decimal)
        case FieldType.NUMBER:
            return _numbers(column)
        case FieldType.LABEL if is_text(column.type):
            return _texts(pc.utf8_trim_whitespace(column))
        case FieldType.LABEL:
            return _texts(column) if pa.types.is_boolean(column.type) else _numbers(column)
        case FieldType.NUMBERS:
            return _lists(_parse_collections(column) if is_text(column.type) else column)
        case FieldType.CLASSES:
            return _class_lists(column)
    if not is_text(column.type):
        return _class_weights(column)
    if pc.any(pc.match_substring_regex(column, r"^[\[{]")).as_py():
        return _class_weights(_parse_collections(column))
    return _class_weights(_parse_numbers(column, notation.decimal))


def _texts(column: pa.Array) -> pa.Array:
    if pa.types.is_floating(column.type):
        column = column.cast(pa.int64())  # fails for a fraction
        if pc.max(pc.abs_checked(column)).as_py() >= scalars.EXACT_INTEGERS:
            raise ValueError(column.type)
    if pa.types.is_integer(column.type):
        return column
    if pa.types.is_boolean(column.type) or getattr(column.type, "scale", None) == 0:  # a decimal
        return column.cast(pa.string())
    if pa.types.is_duration(column.type):
        encoded = column.dictionary_encode()
        names = pa.array(map(scalars.read_text, encoded.dictionary.to_pylist()), pa.string())
        return names.take(encoded.indices)
    if not is_text(column.type):
        raise TypeError(column.type)
    offsets = text_offsets(column)
    if np.count_nonzero(is_empty := offsets[1:] == offsets[:-1]):
        return pc.if_else(is_empty, pa.scalar(None, column.type), column)
    return column


def _numbers(column: pa.Array) -> pa.Array:
    if pa.types.is_float64(column.type):
        return column
    if not is_numeric(column.type):
        raise TypeError(column.type)
    return column.cast(pa.float64())  # fails for an integer that a float would blur


def _parse_numbers(column: pa.Array, decimal: str | None) -> pa.Array:
    if decimal == ",":
        if pc.any(pc.match_substring(column, ".")).as_py():
            raise ValueError(decimal)
        column = pc.replace_substring(column, ",", ".")
    return column.cast(pa.float64())


def _parse_collections(column: pa.Array) -> pa.Array:
    """Cells such as `[1, 2]` or `{'a': 1}`, which is how pandas writes them to CSV."""
    if not pc.any(pc.match_substring_regex(column, r'["\\]')).as_py():
        column = pc.replace_substring(column, "'", '"')
    cells = [cell and _COLLECTION.decode(cell) for cell in _texts(column).to_pylist()]
    if [] in cells:  # which is refused, with its reason
        raise ValueError(column.type)
    return to_arrow(cells)


def _lists(column: pa.Array) -> pa.Array:
    if not isinstance(column, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray):
        raise TypeError(column.type)
    if pa.types.is_map(column.type) or _numbers(column.flatten()).null_count:
        raise TypeError(column.type)
    return column.cast(NUMBERS)


def _class_lists(column: pa.Array) -> pa.Array:
    if not isinstance(column, pa.ListArray | pa.LargeListArray) or pa.types.is_map(column.type):
        raise TypeError(column.type)
    if len(items := column.flatten()) and _texts(items).null_count:
        raise TypeError(column.type)
    return column.cast(CLASSES)


def _class_weights(column: pa.Array) -> pa.Array:
    if pa.types.is_struct(column.type):
        parts = zip((field.name for field in column.type), column.flatten(), strict=True)
        return by_class({name: _numbers(part) for name, part in parts}, column.is_null())
    if pa.types.is_map(column.type):
        if _numbers(column.items).null_count:
            raise TypeError(column.type)
        return column.cast(CLASS_WEIGHTS)
    if is_numeric(column.type):
        mask, items = column.is_null(), _numbers(column.drop_null())
        ends = np.cumsum(~mask.to_numpy(zero_copy_only=False))
        column = pa.ListArray.from_arrays(np.append(0, ends).astype(np.int32), items, mask=mask)
    lists = pa.concat_arrays([_lists(column)])  # from offset 0
    offsets = lists.offsets.to_numpy()
    lengths = np.diff(offsets)
    places = np.arange(offsets[-1]) - np.repeat(offsets[:-1] - (lengths > 1), lengths)
    names = pa.array([scalars.LONE_CLASS, *map(str, range(lengths.max(initial=0)))]).take(places)
    return pa.MapArray.from_arrays(offsets, names, lists.values, mask=lists.is_null())
