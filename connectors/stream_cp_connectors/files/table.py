"""The table that `replay --table` writes: the file's own rows, with their intervals beside them."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import msgspec
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from stream_cp.engine import Results
from stream_cp.tables.batch import ROW, Batch
from stream_cp.tables.joining import column, combine
from stream_cp.tables.layouts import Layout
from stream_cp.tables.result_columns import by_row, free_name, result_columns
from stream_cp.values.arrays import first_bytes
from stream_cp.values.columns import is_text
from stream_cp_connectors.errors import InputError
from stream_cp_connectors.files.draft import Draft
from stream_cp_connectors.files.events import PARQUET_SUFFIXES
from stream_cp_connectors.files.inputs import Inputs
from stream_cp_connectors.files.sorting import DiskSort

_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_FORMULA_STARTS = np.isin(np.arange(256), list(b"=+-@ \t\n\f\r"))  # spares most cells the regex
_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"


class TableWriter(Draft):
    """Keeps the intervals on disk until the run ends, and then reads the file again beside them."""

    def __init__(self, path: Path, inputs: Iterable[Path]) -> None:
        self._as_parquet = path.suffix.lower() in PARQUET_SUFFIXES
        if not self._as_parquet and path.suffix.lower() != ".csv":
            raise InputError(f"--table writes a .csv or a .parquet file, not {path.name}")
        super().__init__(path.parent, [path.name], inputs)
        self._answers = DiskSort([ROW])
        self._schema = pa.schema({ROW: pa.int64()})

    def record(self, batch: Batch, results: Results, layout: Layout) -> None:
        """Add the intervals of one batch."""
        for table in result_columns(batch, results, layout):
            self._schema = pa.unify_schemas([self._schema, table.schema])
            self._answers.add(table)

    def write(self, inputs: Inputs) -> None:
        """Write the whole table, though not yet under its name."""
        tables = self._joined(inputs.rows(typed=self._as_parquet))
        (_write_parquet if self._as_parquet else _write_csv)(tables, self.files[0])

    def close(self) -> None:
        self._answers.close()
        super().close()

    def _joined(self, batches: Iterator[Batch]) -> Iterator[pa.Table]:
        pieces, found, start = self._answers.tables(), self._schema.empty_table(), 0
        for batch in batches:
            stop, table = start + batch.size, batch.cells
            assert table is not None
            while not len(found) or found[ROW][-1].as_py() < stop:
                if (piece := next(pieces, None)) is None:
                    break
                found = combine([found, piece])
            ours = int(np.searchsorted(column(found, ROW).to_numpy(), stop))
            for name, values in by_row(found[:ours], self._schema, start, stop).items():
                table = table.append_column(free_name(name, table.column_names), values)
            found, start = found[ours:], stop
            yield table


def _write_parquet(tables: Iterator[pa.Table], file: IO[bytes]) -> None:
    first = next(tables)
    with pyarrow.parquet.ParquetWriter(file, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def _write_csv(tables: Iterator[pa.Table], file: IO[bytes]) -> None:
    for number, table in enumerate(tables):
        if not number:
            names = _as_cells(pa.array(table.column_names))
            pl.DataFrame([names.to_pylist()], orient="row").write_csv(file, include_header=False)
        cells = {str(at): _as_cells(each.combine_chunks()) for at, each in enumerate(table.columns)}
        pl.DataFrame(pa.table(cells)).write_csv(file, include_header=False)


def _as_cells(values: pa.Array) -> pa.Array:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    kind = values.type
    if pa.types.is_floating(kind) or pa.types.is_integer(kind):
        return values
    if pa.types.is_dictionary(kind):
        return _as_cells(values.dictionary.take(values.indices))
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        items = values.flatten()
        if is_text(items.type) or pa.types.is_dictionary(items.type):
            return _as_json_lists(values, items)
    if not is_text(kind):
        try:
            values = values.cast(pa.string())
        except pa.ArrowException:
            values = pa.array(map(_as_text, values.to_pylist()), pa.string())
    values = values.cast(pa.string())
    suspect = _FORMULA_STARTS[first_bytes(values)]
    if not suspect.any():
        return values
    texts = values.filter(suspect)
    runs = pc.and_not(*(pc.match_substring_regex(texts, each) for each in (_FORMULA, _NUMBER)))
    guarded = pc.if_else(runs, pc.binary_join_element_wise("'", texts, ""), texts)
    return pc.replace_with_mask(values, suspect, guarded)


def _as_json_lists(lists: pa.Array, items: pa.Array) -> pa.Array:
    """Sets of classes. Each distinct class is encoded once, not once for each row."""
    items = pc.dictionary_encode(items, null_encoding="encode")
    texts = [msgspec.json.encode(each, enc_hook=str) for each in items.dictionary.to_pylist()]
    quoted = pa.array(texts, pa.string()).take(items.indices).fill_null("null")
    offsets = np.append(0, pc.list_value_length(lists).fill_null(0).to_numpy().cumsum())
    joined = pc.binary_join(pa.ListArray.from_arrays(offsets, quoted, mask=lists.is_null()), ",")
    return pc.binary_join_element_wise("[", joined, "]", "")


def _as_text(value: Any) -> str | None:
    if isinstance(value, list | dict):
        return msgspec.json.encode(value, enc_hook=str).decode()
    return None if value is None else str(value)
