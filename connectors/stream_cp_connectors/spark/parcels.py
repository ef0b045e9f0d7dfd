"""What Spark carries between the stages: parcels of many events or records, a row for each.

Spark shuffles, sorts and caches row by row, at several times the engine's cost for an event. So it
only ever sees Arrow tables as bytes.
"""

from collections.abc import Iterable, Iterator
from enum import IntEnum
from typing import NamedTuple

import pyarrow as pa

from stream_cp_connectors.kafka.events import from_bytes

SCHEMA = "partition int, kind int, number long, payload binary"
CACHED_BYTES = 2**20  # about the most in a parcel of results: see `driver._kept_on_disk`
_ARROW_SCHEMA = pa.schema(
    {"partition": pa.int32(), "kind": pa.int32(), "number": pa.int64(), "payload": pa.binary()}
)


class Kind(IntEnum):
    """What a parcel holds."""

    EVENTS = 0
    INTERVALS = 1
    LATE_OUTCOMES = 2  # for the INTERVALS of the same `number`
    REVISIONS = 3
    REJECTED = 4  # with `number` 1 if from the DataFrame of labels
    STATE = 5  # a piece of a snapshot, in the order of `number`
    SUMMARY = 6


class Parcel(NamedTuple):
    """One row of `SCHEMA`."""

    partition: int
    kind: int
    number: int
    payload: bytes | pa.Buffer

    @classmethod
    def of(cls, partition: int, kind: Kind, table: pa.Table, number: int = 0) -> "Parcel":
        """The parcel that holds a table."""
        # Measured first, since a buffer that grows is copied again and again.
        payload = pa.allocate_buffer(_write(table, pa.MockOutputStream()))
        _write(table, pa.FixedSizeBufferWriter(payload))
        return cls(partition, kind, number, payload)

    def table(self) -> pa.Table:
        """The table that it holds."""
        return from_bytes(self.payload)


def to_spark(parcels: Iterable[Parcel]) -> Iterator[pa.RecordBatch]:
    """Parcels as the output of `mapInArrow`."""
    for *address, payload in parcels:
        buffers = [
            None,
            pa.array([0, len(payload)], pa.int32()).buffers()[1],
            pa.py_buffer(payload),
        ]
        uncopied = pa.Array.from_buffers(pa.binary(), 1, buffers)
        yield pa.record_batch([*([int(each)] for each in address), uncopied], schema=_ARROW_SCHEMA)


def from_spark(batches: Iterable[pa.RecordBatch]) -> Iterator[Parcel]:
    """The input of `mapInArrow` as parcels."""
    for batch in batches:
        for partition, kind, number, payload in zip(*batch.columns, strict=True):
            yield Parcel(partition.as_py(), kind.as_py(), number.as_py(), payload.as_buffer())


def _write(table: pa.Table, sink: pa.NativeFile) -> int:
    with pa.ipc.new_stream(sink, table.schema) as stream:
        stream.write_table(table)
    return sink.tell()
