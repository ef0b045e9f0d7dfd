"""A caller's columns (numpy, pandas, Arrow or lists) as the plain arrays that kernels read."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_cp.engine.core.rejections import Rejection
from stream_cp.fields import FIELDS, FieldType
from stream_cp.values import times
from stream_cp.values.arrays import valid_rows
from stream_cp.values.columns import read_column

Refusals = dict[int, Rejection]


class Numbers(NamedTuple):
    """A column of floats. Where a row has none, `given` is false and the value is NaN."""

    values: NDArray[np.float64]
    given: NDArray[np.bool_] | bool


def refuse(refused: Refusals, rows: NDArray[np.bool_], rejection: Rejection) -> None:
    """Turn rows away. The first reason found for a row stands."""
    for row in np.flatnonzero(rows).tolist():
        refused.setdefault(row, rejection)


def is_numeric_array(column: Any) -> bool:
    """Whether a column is numpy's, of numbers, with none absent."""
    return type(column) is np.ndarray and column.dtype.kind in "fiu"


def read_field(kind: FieldType, column: Any, field: str, refused: Refusals) -> Any:
    """A column as `read_column` gives it. The rows that it cannot read are refused."""
    array, faults = read_column(kind, column)
    for row, fault in faults.items():
        refused.setdefault(row, Rejection(fault.code, f"{field} {fault}"))
    return array


def read_numbers(column: Any, field: str, refused: Refusals) -> Numbers:
    """A column of numbers; or of epoch seconds, if the field is a time."""
    kind = FieldType.TIME if FIELDS.get(field) is FieldType.TIME else FieldType.NUMBER
    if is_numeric_array(column):
        values = column.astype(np.float64, copy=False)
        with suppress(times.BadTime):
            return Numbers(times.as_seconds(values) if kind is FieldType.TIME else values, True)
    array = read_field(kind, column, field, refused)
    values = array.to_numpy(zero_copy_only=False)
    return Numbers(values, array.null_count < len(array) and given(array))


def read_text(column: Any, field: str, refused: Refusals) -> Any:
    """An Arrow array of strings or of integers, perhaps dictionary-encoded."""
    return read_field(FieldType.TEXT, column, field, refused)


def given(array: Any) -> NDArray[np.bool_] | bool:
    """Which rows of an Arrow array are not null."""
    return valid_rows(array) if array.null_count else True
