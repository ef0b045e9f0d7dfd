"""Puts each interval beside the row that it was issued for."""

from collections.abc import Collection, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_cp.engine import Results
from stream_cp.engine.outputs.records import issued_columns
from stream_cp.tables.batch import ROW, Batch
from stream_cp.tables.joining import column
from stream_cp.tables.layouts import Layout
from stream_cp.values.arrays import valid_rows

_ENDS = ("lower", "upper")


def result_columns(batch: Batch, results: Results, layout: Layout) -> Iterator[pa.Table]:
    """What the prediction records add to their events, and in `ROW` the table's row for each.

    Where a row has several models, each one's columns start with its name.
    """
    events = np.flatnonzero(results.predicted)
    if not len(events) or batch.rows is None:
        return
    records, rows = pa.table(issued_columns(results)), batch.rows.take(events)
    if pa.types.is_list(rows.type):
        parents = pc.list_parent_indices(rows).to_numpy()
        events, records, rows = events[parents], records.take(parents), rows.flatten()
    added = _added_columns(records, results.assembly.config.coverages[1:])
    if len(layout.models) < 2:
        yield pa.table({ROW: rows} | added)
        return
    versions = batch.columns["model_version"].take(events)
    for model in layout.models:
        own = pc.or_(pc.equal(versions, model), pc.ends_with(versions, f"/{model}"))
        named = {f"{model}_{name}": values for name, values in added.items()}
        yield pa.table({ROW: rows} | named).filter(own)


def by_row(found: pa.Table, schema: pa.Schema, start: int, stop: int) -> dict[str, pa.Array]:
    """The columns of `schema` for the rows from `start` to `stop`, null where none is found."""
    rows, columns = found[ROW].to_numpy() - start, {}
    for field in schema:
        if field.name != ROW:
            values = column(found, field.name).cast(field.type)
            given = np.flatnonzero(valid_rows(values))
            places = np.full(stop - start, -1)
            places[rows[given]] = given
            columns[field.name] = values.take(pa.array(places, mask=places < 0))
    return columns


def free_name(name: str, taken: Collection[str]) -> str:
    """A name for an added column that leaves the table's own as they are."""
    return free_name(f"conformal_{name}", taken) if name in taken else name


def _added_columns(records: pa.Table, coverages: tuple[float, ...]) -> dict[str, pa.Array]:
    left_out = ("prediction", "levels")
    added = {
        name: column(records, name)
        for name in records.column_names
        if name not in left_out and records[name].null_count < len(records)
    }
    if "lower" in added:
        for place, coverage in enumerate(coverages):
            level = pc.list_element(column(records, "levels"), place)
            added |= {f"{end}_{100 * coverage:g}": pc.struct_field(level, end) for end in _ENDS}
    return added
