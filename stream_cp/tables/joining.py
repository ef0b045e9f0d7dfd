"""Joining tables of events end to end, though they have different fields."""

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from stream_cp.values.columns import concatenate


def column(table: pa.Table, name: str) -> pa.Array:
    """A field's column, which is all null if no event has the field."""
    return table[name].combine_chunks() if name in table.column_names else pa.nulls(len(table))


def with_columns(table: pa.Table, columns: Mapping[str, Any]) -> pa.Table:
    """The table with these columns added, or put in the place of those of the same name."""
    return pa.table(dict(zip(table.column_names, table.columns, strict=True)) | dict(columns))


def joined_column(tables: Sequence[pa.Table], name: str) -> pa.Array:
    """One column through all the tables, with nulls for those that lack it."""
    parts = [column(table, name) for table in tables]
    kind = next((part.type for part in parts if part.type != pa.null()), pa.string())
    return concatenate([part.cast(kind) if part.type == pa.null() else part for part in parts])


def combine(tables: Sequence[pa.Table]) -> pa.Table:
    """One table with the rows of all, and every column that any has."""
    tables = [table for table in tables if len(table)] or tables[:1]
    try:
        return pa.concat_tables(tables, promote_options="default")
    except pa.ArrowTypeError:  # ids or labels are numbers in one and text in another
        names = dict.fromkeys(name for table in tables for name in table.column_names)
        return pa.table({name: joined_column(tables, name) for name in names})
