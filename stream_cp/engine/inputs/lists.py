"""Columns whose cells are lists of numbers or probabilities by class, and columns of labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stream_cp.engine.inputs.columns import Refusals, given, is_numeric_array, read_field
from stream_cp.fields import FieldType
from stream_cp.scores.codes import class_code, plain_number
from stream_cp.values.scalars import EXACT_INTEGERS, LONE_CLASS, class_name


class Lists(NamedTuple):
    """Row `i` has `lengths[i]` of the `values`, from `starts[i]` on. A scalar is for all rows."""

    values: NDArray[np.float64]
    starts: Any
    lengths: Any
    given: Any

    @property
    def addresses(self) -> Any:
        return self.values.ctypes.data + 8 * np.asarray(self.starts, np.int64)


class Classes(NamedTuple):
    """Probabilities, their classes' codes, and beside the codes an Arrow array of the names."""

    chances: Lists
    codes: Lists
    names: Any


class Labels(NamedTuple):
    """Each label as a number, NaN if it is none; as a class's code; and as it was written."""

    values: NDArray[np.float64]
    codes: NDArray[np.float64]
    given: Any
    texts: Any = None  # a dictionary-encoded Arrow array, unless all were numbers


@dataclass(frozen=True)
class ClassTable:
    """A column of probabilities, given as a matrix with a column for each of `classes`."""

    matrix: Any
    classes: Sequence[Any]

    def __len__(self) -> int:
        return len(self.matrix)


def read_labels(column: Any, refused: Refusals, field: str = "label") -> Labels:
    """A column of numbers or classes. The rows that cannot be read are added to `refused`."""
    if is_numeric_array(column):
        values = column.astype(np.float64, copy=False)
        # A float would blur a class that is a larger integer.
        if column.dtype.kind == "f" or (np.abs(values) < EXACT_INTEGERS).all():
            return Labels(values, values, True)
    if isinstance(column, pa.StringArray | pa.LargeStringArray):
        column = column.dictionary_encode()  # so that each class is read once
    array = read_field(FieldType.LABEL, column, field, refused)
    if pa.types.is_floating(array.type):
        values = array.to_numpy(zero_copy_only=False)
        return Labels(values, values, given(array))
    texts = array.dictionary_encode()
    distinct = texts.dictionary.cast(pa.large_string()).to_pylist()
    places = texts.indices.cast(pa.int64()).fill_null(len(distinct)).to_numpy()
    values, codes = (
        np.array([*map(read, distinct), np.nan]) for read in (plain_number, class_code)
    )
    return Labels(values.take(places), codes.take(places), given(array), texts)


def shared_list(values: Sequence[float] | NDArray[Any]) -> Lists:
    """One list for all rows."""
    return Lists(np.array(values, np.float64), 0, len(values), True)


def read_lists(column: Any, field: str, refused: Refusals) -> Lists:
    """A matrix, or a column whose cells are lists of numbers."""
    if _is_table(column) and (matrix := np.asarray(column)).dtype.kind in "fiu":
        return _from_matrix(matrix)
    array = read_field(FieldType.NUMBERS, column, field, refused)
    return _from_arrow(array, array.values)


def _is_table(column: Any) -> bool:
    return len(getattr(column, "shape", ())) == 2


def _from_matrix(matrix: NDArray[Any]) -> Lists:
    rows, width = matrix.shape
    return Lists(np.ascontiguousarray(matrix, np.float64), np.arange(rows) * width, width, True)


def _from_arrow(array: Any, items: Any) -> Lists:
    offsets = array.offsets.to_numpy()
    values = items.to_numpy(zero_copy_only=False).astype(np.float64, copy=False)
    return Lists(values, offsets[:-1], np.diff(offsets), given(array))


def as_column(probabilities: Any) -> Any:
    """A matrix, a data frame or a mapping of columns as a `ClassTable`; anything else as it is."""
    if isinstance(probabilities, Mapping):
        return ClassTable(np.column_stack(list(probabilities.values())), list(probabilities))
    if isinstance(probabilities, pa.Table | pa.RecordBatch):
        return ClassTable(probabilities, probabilities.column_names)
    if _is_table(probabilities):
        classes = getattr(probabilities, "columns", range(probabilities.shape[1]))
        return ClassTable(probabilities, list(classes))
    return probabilities


def read_classes(column: Any, refused: Refusals) -> Classes:
    """A `ClassTable`, or a column whose cells have a probability for each class."""
    if isinstance(column, ClassTable):
        matrix = np.asarray(column.matrix, np.float64)
        if matrix.shape[1:] != (len(column.classes),):
            raise ValueError(f"probabilities must have a column for each of {column.classes}")
        names = [class_name(name) for name in column.classes]
        return _same_classes(_from_matrix(matrix), names if len(names) > 1 else [LONE_CLASS])
    array = read_field(FieldType.CLASS_WEIGHTS, column, "probabilities", refused)
    chances, names = _from_arrow(array, array.items), array.keys
    if shared := _shared_names(chances, names):
        return _same_classes(chances, shared)
    encoded = names.dictionary_encode()
    codes = np.array([class_code(name) for name in encoded.dictionary.to_pylist()], np.float64)
    return Classes(chances, chances._replace(values=codes.take(encoded.indices.to_numpy())), names)


def _same_classes(chances: Lists, names: list[str]) -> Classes:
    codes = shared_list([class_code(name) for name in names])
    return Classes(chances, codes, pa.array(names, pa.string()))


def _shared_names(chances: Lists, names: Any) -> list[str]:
    """The classes, if all rows list the same ones. Comparing bytes is far quicker than hashing."""
    width = int(chances.lengths.max(initial=0))
    if not width or not ((chances.lengths == width) | (chances.lengths == 0)).all():
        return []
    used = names[int(chances.starts[0]) : int(chances.starts[-1] + chances.lengths[-1])]
    return used[:width].to_pylist() if used[width:].equals(used[:-width]) else []
