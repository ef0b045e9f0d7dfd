"""Finds the fields among a table's columns, and reads them."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from stream_cp.engine import Rejection
from stream_cp.errors import InputError
from stream_cp.fields import PREDICTION_FIELDS, FieldType
from stream_cp.tables.header import find_spread, missing_column, plain_name
from stream_cp.tables.reader import ColumnReader, Columns, Refused, no_columns
from stream_cp.tables.settings import Field
from stream_cp.values.arrays import valid_rows
from stream_cp.values.columns import by_class

_ENOUGH_ROWS = 1000


def predicts_numbers(names: Collection[str]) -> bool:
    """Whether the labels of events with these fields are numbers, not classes."""
    return {"probabilities", "probability"}.isdisjoint(names) and any(
        name in names for name in PREDICTION_FIELDS if name != "score"
    )


class ColumnMap:
    """Which of a table's columns hold each field.

    A list, or a number for each class, is either in one column or spread over several.
    """

    def __init__(self, file: str, header: Sequence[str], fields: Mapping[str, Field]) -> None:
        self._file = file
        self._header = header
        self._fields = dict(fields)
        self.single: dict[str, int] = {}
        self._spread: dict[str, dict[str, int]] = {}
        plain = [plain_name(name) for name in header]
        for field in fields.values():
            if (place := self._find(field, plain)) is not None:
                self.single[field.name] = place
            elif places := find_spread(field, header):
                self._spread[field.name] = places
        labels = set(self._spread.get("label", {}).values())  # `p*` also fits `p1_outcome`
        for name in self._spread.keys() - {"label"}:
            self._spread[name] = {k: at for k, at in self._spread[name].items() if at not in labels}
        self.names = {*self.single, *self._spread}

    def places(self, *types: FieldType) -> list[int]:
        """The columns in use: all, or those that hold single values of the given types."""
        return sorted(place for place, kind in self.types().items() if kind in (types or FieldType))

    def types(self) -> dict[int, FieldType]:
        """The type of the values in each column that is in use."""
        spread = {
            at: FieldType.NUMBER for places in self._spread.values() for at in places.values()
        }
        return spread | {place: self._fields[name].type for name, place in self.single.items()}

    def check(self, required: Sequence[str]) -> None:
        """Stop at a missing column, also one in `[fields]`: a slip there would change results."""
        predicts = not self.names.isdisjoint(PREDICTION_FIELDS)
        found = self.names | ({"prediction"} if predicts else set())
        if self.names.intersection(PREDICTION_FIELDS) == {"score"}:
            found.add("label")  # the user's own `score` needs none
        needed = [*required, *([] if "label" in found else ["prediction"])]
        if predicts:  # a file of labels alone has few of the fields
            mapped = [name for name, field in self._fields.items() if field.source != name]
            needed += [name for name in mapped if name != "label"]
        for name in needed:
            if name not in found:
                raise missing_column(self._file, name, self._fields, self._header)

    def read_labels_as_numbers(self) -> None:
        """Read text in the label column as numbers, with the file's decimal mark."""
        if "label" in self.single:
            self._fields["label"] = self._fields["label"]._replace(type=FieldType.NUMBER)

    def read(self, column_at: Callable[[int], Any], rows: int, reader: ColumnReader) -> Columns:
        """The fields' columns for one stretch of the table."""
        columns = {
            name: reader.read(self._fields[name], column_at(place))
            for name, place in self.single.items()
        }
        for name, places in self._spread.items():
            parts = {
                item: reader.read(Field(name, FieldType.NUMBER, self._header[i]), column_at(i))
                for item, i in places.items()
            }
            field = self._fields[name]
            if name == "label":
                columns[name] = _marked_class(parts, field.source, reader.refused)
            else:
                columns[name] = _gather(parts, field.type)
        columns = reader.finish(columns)
        for name, rejections in reader.unrelated.items():
            # Reading a whole column only to ignore it would be slow.
            is_all_ignored = len(rejections) == rows and rejections[0] is not reader.refused.get(0)
            if is_all_ignored and rows > _ENOUGH_ROWS:
                del self.single[name]
        return columns or no_columns(rows)

    def _find(self, field: Field, plain: Sequence[str]) -> int | None:
        wanted = plain_name(field.source)
        places = [i for i, name in enumerate(self._header) if name == field.source]
        places = places or [i for i, name in enumerate(plain) if name == wanted]
        if len(places) > 1 and field.source.strip():
            numbers = " and ".join(str(place + 1) for place in places[:2])
            raise InputError(
                f"{self._file} has {field.source!r} twice, as columns {numbers}: rename one of them"
            )
        return places[0] if places else None


def _marked_class(parts: Mapping[str, pa.Array], source: str, refused: Refused) -> pa.Array:
    """The class whose column has a 1. A row of zeros or empty cells has no label yet."""
    marks = np.nan_to_num(np.column_stack([each.to_numpy(False) for each in parts.values()]))
    marked = (marks != 0).sum(axis=1)
    odd = Rejection("wrong_type", f"{source} must have one 1 in a row, and else 0")
    for row in np.flatnonzero((marked > 1) | (marks.sum(axis=1) != marked)).tolist():
        refused.setdefault(row, odd)
    return pa.array(list(parts)).take(pa.array(marks.argmax(axis=1), mask=marked == 0))


def _gather(parts: Mapping[str, pa.Array], kind: FieldType) -> pa.Array:
    """Columns of numbers as one column of lists or maps, without the empty cells."""
    filled = np.column_stack([valid_rows(part) for part in parts.values()])
    absent = ~filled.any(axis=1)
    if kind is not FieldType.NUMBERS:
        return by_class(parts, pa.array(absent))
    # A gap would shift the later items, so it stays, as NaN, for the engine to reject.
    sizes = np.where(absent, 0, len(parts) - filled[:, ::-1].argmax(axis=1))
    cells = np.column_stack([part.to_numpy(zero_copy_only=False) for part in parts.values()])
    offsets = np.append(0, sizes.cumsum()).astype(np.int32)
    numbers = pa.array(cells[np.arange(len(parts)) < sizes[:, None]])
    return pa.ListArray.from_arrays(offsets, numbers, mask=pa.array(absent))
