"""Keeps an engine busy: on a thread of its own, and with batches large enough for its keys."""

from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa

from stream_cp.engine import Engine, Results
from stream_cp.tables.batch import Batch, Rows, origin_table
from stream_cp.tables.joining import combine
from stream_cp.tables.reader import no_columns

EVENTS_A_KEY = 16
MOST_BYTES = 2**23  # of columns
MOST_BATCHES = 16  # each also holds its text
_MOST_FLUSHED = 2**16
_NO_EVENTS = Batch(no_columns(0), {}, lambda rows: origin_table("", rows, []), 1.0)


def processed(
    batches: Iterator[Batch], engine: Engine, flush: bool = True
) -> Generator[tuple[Batch, Results], None, None]:
    """Each batch with its results. The engine works on the next while the caller has these.

    With `flush`, the labels that are still held back at the end follow, in batches of no events.
    """
    keys = 0

    def process(batch: Batch) -> tuple[Batch, Results]:
        nonlocal keys
        results = engine.process(batch.columns, batch.refused)
        keys = engine.counters()["keys"]
        return batch, results

    with ThreadPoolExecutor(1) as worker:
        enlarged = _enlarged(batches, lambda: EVENTS_A_KEY * keys)
        running = worker.submit(process, next(enlarged))
        for batch in enlarged:
            done = running.result()
            running = worker.submit(process, batch)
            yield done
        yield running.result()
    while flush and engine.counters()["held_labels"]:
        results = engine.flush(_MOST_FLUSHED)
        if not len(results.outcomes):  # the rest have yet to mature
            break
        yield _NO_EVENTS, results


def _enlarged(batches: Iterator[Batch], wanted: Callable[[], int]) -> Iterator[Batch]:
    """The engine fetches each key's state once a batch, so many keys want many events."""
    parts: list[Batch] = []
    for batch in batches:
        parts.append(batch)
        events = sum(each.size for each in parts)
        size = sum(column.nbytes for each in parts for column in each.columns.values())
        if events >= wanted() or size >= MOST_BYTES or len(parts) == MOST_BATCHES:
            yield _join(parts)
            parts = []
    if parts:
        yield _join(parts)


def _join(parts: Sequence[Batch]) -> Batch:
    if len(parts) == 1:
        return parts[0]
    table = combine([pa.table(batch.columns) for batch in parts])
    starts = np.cumsum([0, *(batch.size for batch in parts)]).tolist()

    def origins(rows: Rows) -> pa.Table:
        homes = np.searchsorted(starts, rows, "right") - 1
        found = [parts[at].origins(rows[homes == at] - starts[at]) for at in np.unique(homes)]
        return pa.concat_tables(found).take(np.argsort(np.argsort(homes, kind="stable")))

    refused = {
        start + row: rejection
        for start, batch in zip(starts, parts, strict=False)
        for row, rejection in batch.refused.items()
    }
    columns = {name: table[name].combine_chunks() for name in table.column_names}
    rows = pa.concat_arrays([batch.rows for batch in parts])
    return Batch(columns, refused, origins, parts[-1].progress, rows=rows)
