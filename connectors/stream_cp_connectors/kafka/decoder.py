"""Turns a partition's messages into a table of events."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_cp.tables.batch import CODE, REASON
from stream_cp.tables.reader import Columns, Refused
from stream_cp_connectors.codec.events import EventDecoder
from stream_cp_connectors.kafka.clients.interface import Messages, Place
from stream_cp_connectors.kafka.deletes import DeleteFinder
from stream_cp_connectors.kafka.events import (
    OFFSET,
    PARTITION,
    RECEIVED,
    TEXT,
    TOPIC,
    are_empty,
    needs_id,
)
from stream_cp_connectors.settings import Settings


class MessageDecoder:
    """Reads JSON or a registry's formats, with Kafka's defaults for the id and the timestamp."""

    def __init__(self, settings: Settings) -> None:
        self._json = EventDecoder(settings.fields, settings.input)
        self._deletes = DeleteFinder(settings)
        self._translator = None
        if settings.kafka.schema_registry:
            from stream_cp_connectors.kafka.registry import Translator  # an optional extra

            self._translator = Translator(settings.kafka.schema_registry, settings.fields)

    def decode(self, place: Place, messages: Messages) -> pa.Table:
        """An event for each message, except a change stream's deletes."""
        values, unreadable = messages.values, Refused()
        if self._translator:
            values, unreadable = self._translator.to_json(values)
        columns, refused = self._json.decode(values)
        offsets = pa.array(messages.offsets, pa.int64())
        _default_ids(columns, place.partition, offsets)
        _note_received(columns, messages.milliseconds)
        origin = {
            TOPIC: pa.repeat(place.topic, len(offsets)),
            PARTITION: pa.repeat(place.partition, len(offsets)),
            OFFSET: offsets,
            TEXT: pa.array(values, pa.large_binary()),
        }
        events = pa.table(columns | origin | _refusal_columns(refused | unreadable, len(offsets)))
        deletes = set(self._deletes.rows(origin[TEXT], are_empty(columns))) - unreadable.keys()
        return events.take(np.delete(np.arange(len(events)), list(deletes))) if deletes else events


def _default_ids(columns: Columns, partition: int, offsets: pa.Array) -> None:
    ids = columns.get("id", pa.nulls(len(offsets)))
    if ids.null_count:
        defaults = pc.binary_join_element_wise(str(partition), offsets.cast(pa.string()), "-")
        defaults = pc.if_else(needs_id(columns), defaults, None)
        columns["id"] = pc.coalesce(ids.cast(pa.string()), defaults)


def _note_received(columns: Columns, milliseconds: list[int]) -> None:
    """A record's time stands in for a timestamp, but does not make two equal rows differ."""
    if "timestamp" not in columns or columns["timestamp"].null_count:
        stamps = np.array(milliseconds, np.int64)
        columns[RECEIVED] = pa.array(stamps / 1000, mask=stamps < 0)


def _refusal_columns(refused: Refused, size: int) -> Columns:
    if not refused:
        return {}
    codes: list[str | None] = [None] * size
    reasons = codes.copy()
    for row, rejection in refused.items():
        codes[row], reasons[row] = rejection.code, rejection.reason
    return {CODE: pa.array(codes, pa.string()), REASON: pa.array(reasons, pa.string())}
