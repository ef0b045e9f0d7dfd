"""The rows of the resulting DataFrames, as Arrow tables."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from stream_cp.engine import Rejection, Results
from stream_cp.engine.outputs.tables import by_level
from stream_cp.fields import FieldType
from stream_cp.tables.batch import as_cells
from stream_cp.tables.joining import column, combine, with_columns
from stream_cp_connectors.codec.records import MAX_ORIGINAL_BYTES
from stream_cp_connectors.spark.parcels import Parcel

POSITION = " position"  # of a prediction, among its engine's events
TIMES = ("timestamp", "target_time", "label_time", "change_time")
REJECTED = pa.schema(dict.fromkeys(["code", "reason", "original"], pa.string()))
_IN_PREDICTION = (
    *("row", "id", "key", "model_version", "group", "horizon", "target_time"),
    *("prediction", "lower", "upper", "empty", "threshold", "levels", "revision"),
)


def predictions(results: Results) -> pa.Table:
    """The prediction records, with their `POSITION`."""
    table = results.predictions_table()
    positions = table["row"].to_numpy() + np.int64(results.first_position)
    return table.drop_columns("row").append_column(POSITION, pa.array(positions))


def outcomes(results: Results) -> tuple[pa.Table, pa.Table]:
    """What each outcome adds to the prediction at its `POSITION`; and the revisions."""
    table = results.outcomes_table()
    revisions = table.slice(0, 0)
    if "revision" in table.column_names:
        revised = table["revision"].is_valid()
        table, revisions = table.filter(pc.invert(revised)), table.filter(revised)
    positions = results.outcome_origins.rows["position"]
    if not len(positions):  # each is in its prediction's row
        positions = table["row"].to_numpy() + np.int64(results.first_position)
    added = {
        "label_time" if name == "timestamp" else name: table[name]
        for name in table.column_names
        if name not in _IN_PREDICTION
    }
    if further := results.assembly.config.coverages[1:]:
        added["covered_by_level"] = _covered_by_level(table, further)
    return pa.table(added | {POSITION: positions}), revisions.drop_columns("row")


def settle(issued: pa.Table, judged: pa.Table) -> pa.Table:
    """Predictions, with these outcomes of theirs filled in."""
    wanted, given = issued[POSITION].to_numpy(), judged[POSITION].to_numpy()
    if not np.array_equal(wanted, given):
        places = np.full(len(wanted), -1)
        places[np.searchsorted(wanted, given)] = np.arange(len(given))
        judged = judged.take(pa.array(places, mask=places < 0))
    filled = {
        name: pc.coalesce(issued[name], judged[name])
        if name in issued.schema.names
        else judged[name]
        for name in judged.column_names
        if name != POSITION
    }
    return with_columns(issued, filled)


def with_late_outcomes(ordered: Iterable[Parcel]) -> Iterator[pa.Table]:
    """The intervals in parcels that are each followed by their late outcomes."""
    for _, batch in groupby(ordered, lambda parcel: (parcel.partition, parcel.number)):
        issued, *late = map(Parcel.table, batch)
        yield settle(issued, combine(late)) if late else issued


def rejected(events: pa.Table, rejections: Iterable[tuple[int, Rejection]]) -> pa.Table:
    """A row for each rejection. Cells are shown as text, since NaN may be what was wrong."""
    found = dict(sorted(rejections))
    shown = events.select([name for name in events.column_names if not name.startswith(" ")])
    originals = (
        msgspec.json.encode({name: str(cell) for name, cell in event.items() if cell is not None})
        for event in shown.take(np.array(list(found), np.int64)).to_pylist()
    )
    columns = [
        [each.code for each in found.values()],
        [each.reason for each in found.values()],
        [text[:MAX_ORIGINAL_BYTES].decode(errors="ignore") for text in originals],
    ]
    return pa.table(columns, schema=REJECTED)


def shown_schema(schemas: Iterable[pa.Schema]) -> pa.Schema:
    """The public columns that any of these has, with times as times."""
    fields = pa.unify_schemas(list(schemas), promote_options="permissive")
    moment = pa.timestamp("us", "UTC")
    return pa.schema(
        (field.name, moment if field.name in TIMES else field.type)
        for field in fields
        if field.name != POSITION
    )


def conform(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """The table with just the columns of a `shown_schema`."""
    columns = [column(table, name) for name in schema.names]
    cells = [
        as_cells(FieldType.TIME, values.cast(pa.float64())) if name in TIMES else values
        for name, values in zip(schema.names, columns, strict=True)
    ]
    return pa.table(cells, names=schema.names).cast(schema)


def _covered_by_level(table: pa.Table, further: Sequence[float]) -> pa.Array:
    """Sets have it already. Intervals get it in the same form, beside the `levels` as issued."""
    levels = column(table, "levels")
    absent: NDArray[np.bool_] = levels.is_null().to_numpy(zero_copy_only=False)
    covered = [
        pc.struct_field(pc.list_element(levels, place), "covered") for place in range(len(further))
    ]
    of_intervals = by_level(covered, further, absent)
    return pc.coalesce(of_intervals, column(table, "covered_by_level").cast(of_intervals.type))
