"""Sends a file's events to the input topics, as a user's producers would."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from datetime import UTC, datetime
from functools import lru_cache
from itertools import groupby
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_cp.engine.inputs.names import DEFAULT_KEY
from stream_cp.fields import FieldType
from stream_cp.tables.batch import Batch
from stream_cp.tables.reader import Columns
from stream_cp_connectors.codec.events import as_json_value
from stream_cp_connectors.codec.records import MAX_ORIGINAL_BYTES
from stream_cp_connectors.kafka.clients.interface import BATCH_BYTES, Cluster, Place, Writer
from stream_cp_connectors.kafka.errors import KafkaFailure
from stream_cp_connectors.kafka.events import lone_labels, needs_id
from stream_cp_connectors.kafka.repartition import partition_of
from stream_cp_connectors.kafka.topics import Topology, await_topics, batch_limit
from stream_cp_connectors.settings import Settings
from stream_cp_connectors.settings.kafka import KafkaSettings


class Event(NamedTuple):
    key: str | None
    id: str | None
    has_label: bool
    is_lone_label: bool
    message: bytes


def send_events(
    cluster: Cluster, settings: Settings, batches: Iterable[Batch]
) -> tuple[Counter[str], int]:
    """Gives the number of messages sent to each topic, and of events that were unreadable."""
    router = Router(settings.kafka, _input_topics(cluster, settings.kafka))
    sent: Counter[str] = Counter()
    position, unreadable, has_timestamps = 0, 0, False
    with closing(cluster.writer(None, _batch_bytes(cluster, settings.kafka))) as writer:
        for batch in batches:
            has_timestamps |= "timestamp" in batch.columns
            columns = _with_dated_actuals(batch, settings) if has_timestamps else batch.columns
            sent += _send(writer, router, _events(batch, columns, position, settings))
            position += batch.size
            unreadable += len(batch.refused)
    return sent, unreadable


class Router:
    """Partitions by key. A label with no key follows the predictions of its id."""

    def __init__(self, kafka: KafkaSettings, counts: dict[str, int]) -> None:
        self._kafka, self._counts = kafka, counts
        self._follows = max(counts.values()) > 1 and not kafka.repartition
        self._waiting: dict[str | None, set[str]] = defaultdict(set)
        self._has_keys = False
        self._place = lru_cache(2**17)(
            lambda topic, key: Place(topic, partition_of(key, counts[topic]))
        )

    def places(self, event: Event) -> Iterable[Place]:
        kafka, key = self._kafka, event.key or DEFAULT_KEY
        topic = kafka.labels_topic if event.is_lone_label else kafka.predictions_topic
        if not self._follows:
            return [self._place(topic, key)]
        self._has_keys |= event.key is not None
        if not event.has_label:
            self._waiting[event.id].add(key)
        elif event.is_lone_label and event.key is None and event.id is not None:
            if keys := self._waiting.pop(event.id, None):
                return {self._place(topic, each) for each in keys}
            if self._has_keys:  # its prediction is not before it in this file: it may be anywhere
                return [Place(topic, partition) for partition in range(self._counts[topic])]
        elif event.id in self._waiting:
            self._waiting[event.id].discard(key)
            if not self._waiting[event.id]:
                del self._waiting[event.id]
        return [self._place(topic, key)]


def _input_topics(cluster: Cluster, kafka: KafkaSettings) -> dict[str, int]:
    """Their partition counts. A missing topic is made to match the other."""
    existing = {
        name: topic.partitions for name in kafka.user_topics if (topic := cluster.topic(name))
    }
    for name in kafka.user_topics:
        if name not in existing:
            cluster.create_topic(name, max(existing.values(), default=-1), {})
    return await_topics(cluster, dict.fromkeys(kafka.user_topics, 1))


def _batch_bytes(cluster: Cluster, kafka: KafkaSettings) -> int:
    with suppress(KafkaFailure):  # feeding needs no permission to read configs
        limits = {name: batch_limit(cluster.topic_config(name)) for name in kafka.user_topics}
        return Topology(kafka, {}, batch_limits=limits).batch_bytes
    return BATCH_BYTES


def _send(writer: Writer, router: Router, events: Iterable[Event]) -> Counter[str]:
    """In the file's order, so that record times rise through it, and a live service sees it so."""
    sent: Counter[str] = Counter()
    routed = ((place, event) for event in events for place in router.places(event))
    for place, pairs in groupby(routed, lambda pair: pair[0]):
        run = [event for _, event in pairs]
        keys = [(event.key or DEFAULT_KEY).encode() for event in run]
        writer.send(place, [event.message for event in run], keys)
        sent[place.topic] += len(run)
    writer.flush()
    return sent


def _with_dated_actuals(batch: Batch, settings: Settings) -> Columns:
    """With no timestamp they would get today's, and so come after all the file's forecasts."""
    columns, absent = batch.columns, pa.nulls(batch.size, pa.float64())
    delay = settings.engine.join.label_delay_seconds
    due = pc.add(columns.get("target_time", absent), delay)
    known = pc.if_else(
        lone_labels(columns), pc.coalesce(columns.get("label_time", absent), due), None
    )
    return columns | {"timestamp": pc.coalesce(columns.get("timestamp", absent), known)}


def _events(batch: Batch, columns: Columns, position: int, settings: Settings) -> Iterator[Event]:
    absent = pa.nulls(batch.size, pa.string())
    lone = lone_labels(columns)
    positions = pa.array(np.arange(position, position + batch.size)).cast(pa.string())
    ids = pc.coalesce(
        columns.get("id", absent).cast(pa.string()), pc.if_else(needs_id(columns), positions, None)
    )
    messages = _messages(columns | {"id": ids}, settings)
    if batch.refused:  # sent as they are, for the service to reject
        rows = sorted(batch.refused)
        originals = batch.origins(np.array(rows))["original"].to_pylist()
        for row, original in zip(rows, originals, strict=True):
            messages[row] = original[:MAX_ORIGINAL_BYTES]
    facts = columns.get("key", absent), ids, columns.get("label", absent).is_valid(), lone
    return map(Event, *(each.to_pylist() for each in facts), messages)


def _messages(columns: dict[str, pa.Array], settings: Settings) -> list[bytes]:
    """JSON under the user's own names, which the service will read with the same settings."""
    records: list[dict[str, Any]] = [{} for _ in columns["id"]]
    for name, field in settings.fields.items():
        if name not in columns:
            continue
        *parents, last = field.path
        values = as_json_value(columns[name].to_pylist(maps_as_pydicts="lossy"))
        if field.type is FieldType.TIME and settings.input.time_format not in (None, "seconds"):
            values = list(map(_iso, values))  # a number would be scaled a second time
        for record, value in zip(records, values, strict=True):
            if value is not None:
                for parent in parents:
                    record = record.setdefault(parent, {})
                record[last] = value
    return list(map(msgspec.json.encode, records))


def _iso(seconds: Any) -> Any:
    with suppress(TypeError, ValueError, OverflowError, OSError):
        return datetime.fromtimestamp(seconds, UTC)
    return None if seconds is None else f"{seconds} seconds"
