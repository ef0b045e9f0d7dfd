"""Brings each key's events together, whatever partitions they arrived on."""

import zlib
from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from confluent_kafka import murmur2

from stream_cp.engine.inputs.names import DEFAULT_KEY
from stream_cp.tables.batch import CODE, REASON
from stream_cp.tables.joining import column, combine
from stream_cp.tables.reader import no_columns
from stream_cp_connectors.codec.records import MAX_ORIGINAL_BYTES
from stream_cp_connectors.kafka import frames
from stream_cp_connectors.kafka.clients.interface import Messages, Place
from stream_cp_connectors.kafka.events import (
    COPY,
    CUT,
    OFFSET,
    PARTITION,
    TEXT,
    TOPIC,
    fields_of,
    from_bytes,
    lone_labels,
    texts,
    to_bytes,
)

Partitioner = Callable[[str, int], int]


def partition_of(key: str, partitions: int) -> int:
    """Where Kafka's Java client would put the key."""
    return murmur2(key.encode(), partitions)


PARTITIONERS: dict[str, Partitioner] = {
    "murmur2": partition_of,
    "crc32": lambda key, partitions: zlib.crc32(key.encode()) % partitions,
}


def shares(
    events: pa.Table, shards: int, home_of: Partitioner = partition_of
) -> Iterator[tuple[int, pa.Table]]:
    """The events of each shard. Each gets a `COPY` of a label that has an id and no key."""
    keys = texts(events, "key")
    names = keys.fill_null(DEFAULT_KEY).dictionary_encode()
    homes = np.array([home_of(name, shards) for name in names.dictionary.to_pylist()])
    home, keyless = homes[names.indices.to_numpy()], np.zeros(0, np.intp)
    if keys.null_count:
        by_id = pc.and_(lone_labels(fields_of(events)), column(events, "id").is_valid())
        keyless = np.flatnonzero(pc.and_(keys.is_null(), by_id))
    ends = np.bincount(home, minlength=shards).cumsum()
    for shard, own in enumerate(np.split(np.argsort(home, kind="stable"), ends[:-1])):
        if len(rows := np.union1d(own, keyless) if len(keyless) else own):
            yield shard, events.take(rows).append_column(COPY, pa.array(home[rows] != shard))


def route(events: pa.Table, shards: int, record_bytes: int) -> Iterator[tuple[int, list[bytes]]]:
    """The records for each shard."""
    # One byte more than a rejected record shows, so that it still says that it was cut.
    text = pc.binary_slice(events[TEXT], 0, MAX_ORIGINAL_BYTES + 1)
    for shard, bound in shares(events.drop_columns(TEXT).append_column(TEXT, text), shards):
        yield shard, list(_pack(bound, record_bytes))


def arrivals(place: Place, messages: Messages) -> pa.Table:
    """The events in messages that `route` made."""
    return combine([from_bytes(frame.payload()) for frame in frames.unpack_all(place, messages)])


def _pack(events: pa.Table, record_bytes: int) -> Iterator[bytes]:
    half = len(events) // 2
    if events.nbytes <= frames.slice_bytes(record_bytes) or not half:
        record = frames.pack(frames.Kind.EVENTS, to_bytes(events))
        if len(record) <= record_bytes:
            yield record
            return
    if half:
        yield from _pack(events[:half], record_bytes)
        yield from _pack(events[half:], record_bytes)
    else:
        yield frames.pack(frames.Kind.EVENTS, to_bytes(_too_large(events, record_bytes)))


def _too_large(event: pa.Table, record_bytes: int) -> pa.Table:
    """In place of one event, its rejection."""
    reason = f"the event does not fit a {record_bytes:,}-byte record of the repartitioned topic"
    columns = {name: event[name] for name in (TOPIC, PARTITION, OFFSET, COPY)}
    columns[TEXT] = pc.binary_slice(event[TEXT], 0, record_bytes // 4)
    return pa.table(no_columns(1) | columns | {CUT: [True], CODE: ["too_large"], REASON: [reason]})
