"""What every reader of a table yields, and the same as one Arrow table that can be sorted."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stream_cp.engine import Rejection
from stream_cp.fields import FieldType
from stream_cp.tables.joining import column
from stream_cp.tables.reader import Columns, Refused, no_columns, size_of
from stream_cp.values.arrays import valid_rows

if TYPE_CHECKING:
    from stream_cp.tables.layouts import Layout

Rows = NDArray[np.intp]

# Columns beside the fields. No field's name starts with a space.
TIME, PLACE, ROW, CODE, REASON = " time", " place", " row", " code", " reason"
_FILE, _LINE, _ORIGINAL = " file", " line", " original"


class Batch(NamedTuple):
    """Consecutive events.

    Attributes:
        columns: At least one field. Refused rows are empty.
        refused: The rows that could not be read.
        origins: For some of the rows, a table of their `file`, `line` and `original` bytes. It is
            a function because few rows are ever asked about.
        progress: The share of the input read so far, where that is known.
        layout: That of the table, in a batch that comes straight from its reader.
        first_line: In a table that is not text, the number of the batch's first row.
        cells: All the table's columns for these rows, if the request was for `whole_rows`.
        rows: The row of the forecasts' table, or list of rows, that each event came from.
    """

    columns: Columns
    refused: Refused
    origins: Callable[[Rows], pa.Table]
    progress: float | None
    layout: "Layout | None" = None
    first_line: int | None = None
    cells: pa.Table | None = None
    rows: pa.Array | None = None

    @property
    def size(self) -> int:
        """The number of events."""
        return size_of(self.columns)


def origin_table(file: str, lines: Rows, originals: pa.Array | list[bytes]) -> pa.Table:
    """The result of `Batch.origins`."""
    names = pa.repeat(file, len(lines))
    return pa.table({"file": names, "line": lines, "original": pa.array(originals, pa.binary())})


def as_cells(kind: FieldType, values: pa.Array) -> pa.Array:
    """A field's column as a table shows it: times as times, and not as seconds."""
    if kind is not FieldType.TIME:
        return values
    micros = np.round(values.to_numpy(zero_copy_only=False) * 1e6)
    return pa.array(micros, from_pandas=True).cast(pa.int64(), safe=False).cast(pa.timestamp("us"))


def as_table(batch: Batch) -> pa.Table:
    """The batch's columns, beside each row's origin and the reason for its refusal."""
    rows = np.arange(batch.size)
    # Where rows have no text, making some up for all would be slow.
    with_text = rows if batch.first_line is None else np.array(sorted({0, *batch.refused}))
    origins = batch.origins(with_text)
    originals = origins["original"].cast(pa.large_binary())
    if len(with_text) < len(rows):
        places = pa.array(with_text.searchsorted(rows), mask=~np.isin(rows, with_text))
        originals = originals.take(places)
    columns = batch.columns | {
        _FILE: pa.DictionaryArray.from_arrays(np.zeros(batch.size, np.int8), [origins["file"][0]]),
        _LINE: origins["line"] if batch.first_line is None else rows + batch.first_line,
        _ORIGINAL: originals,
    }
    if batch.refused:
        refused = np.full(batch.size, -1)
        refused[list(batch.refused)] = np.arange(len(batch.refused))
        which = pa.array(refused, mask=refused < 0)
        columns[CODE] = pa.array([each.code for each in batch.refused.values()]).take(which)
        columns[REASON] = pa.array([each.reason for each in batch.refused.values()]).take(which)
    return pa.table(columns)


def as_batch(table: pa.Table, progress: float) -> Batch:
    """The reverse of `as_table`."""
    rows = np.flatnonzero(valid_rows(column(table, CODE)))
    reasons = (column(table, name).take(rows).to_pylist() for name in (CODE, REASON))
    refused = dict(zip(rows.tolist(), map(Rejection, *reasons), strict=True))
    fields = [name for name in table.column_names if not name.startswith(" ")]
    columns = {name: column(table, name) for name in fields if table[name].null_count < len(table)}
    origins = partial(_origins, table, list(columns))
    return Batch(
        columns or no_columns(len(table)), refused, origins, progress, rows=column(table, ROW)
    )


def _origins(table: pa.Table, fields: list[str], rows: Rows) -> pa.Table:
    """A row with no text of its own is shown as its event's fields."""
    table = table.take(rows)
    originals = table[_ORIGINAL].to_pylist()
    if None in originals:
        for row, event in enumerate(table.select(fields).to_pylist()):
            cells = {name: str(value) for name, value in event.items() if value is not None}
            originals[row] = originals[row] or msgspec.json.encode(cells)
    shown = {"file": table[_FILE].cast(pa.string()), "line": table[_LINE]}
    return pa.table(shown | {"original": pa.array(originals, pa.binary())})
