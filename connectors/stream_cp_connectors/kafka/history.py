"""Warms each key from a history file when its first event comes.

Only then is it known which partition the key lives on, since producers choose their partitioner.
"""

from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow as pa

from stream_cp.engine.inputs.names import DEFAULT_KEY
from stream_cp.tables.joining import combine
from stream_cp_connectors.errors import InputError
from stream_cp_connectors.files.inputs import Inputs
from stream_cp_connectors.kafka import logs
from stream_cp_connectors.kafka.events import fields_of, has_prediction, texts, to_bytes
from stream_cp_connectors.kafka.shard import Shard, Warm
from stream_cp_connectors.kafka.snapshots import Stream
from stream_cp_connectors.settings import Settings


class History:
    """Past events that have both a prediction and its label."""

    def __init__(self, path: Path, settings: Settings) -> None:
        with closing(Inputs(path, None, settings)) as inputs:
            batches = inputs.schedule().all_batches()
        events = combine([pa.table(batch.columns) for batch in batches]).combine_chunks()
        if "label" not in events.column_names:
            raise InputError(f"kafka.history_file: {path} has no labels")
        self._events = events.filter(events["label"].is_valid())
        self._rows = _rows_by_stream(self._events)
        unused = len(events) - len(self._events)
        logs.info(
            "read the history", events=len(self._events), unusable=unused, keys=len(self._rows)
        )

    def warm(self, shard: Shard, events: pa.Table) -> None:
        """Warm the streams in `events` that the shard has neither warmed nor learned about."""
        sources: dict[Stream, Stream] = {}
        predictions = events.filter(has_prediction(fields_of(events)))
        for stream in _rows_by_stream(predictions):
            # History that names no version is of one model: the first version that is seen.
            source = stream if stream in self._rows else (stream[0], None)
            if source in self._rows and source not in shard.warmed:
                sources.setdefault(source, stream)
        if not sources:
            return
        learned = _with_scores(shard)
        cold = {source: stream for source, stream in sources.items() if source not in learned}
        shard.do(Warm(list(sources), to_bytes(self._select(cold)) if cold else b""))

    def _select(self, streams: dict[Stream, Stream]) -> pa.Table:
        rows = [self._rows[source] for source in streams]
        versions = pa.array([version for _, version in streams.values()], pa.string())
        versions = versions.take(np.repeat(np.arange(len(rows)), list(map(len, rows))))
        past = self._events.take(np.concatenate(rows))
        columns = dict(zip(past.column_names, past.columns, strict=True))
        return pa.table(columns | {"model_version": versions})


def _with_scores(shard: Shard) -> set[Stream]:
    """The streams that have scores, each also under its key alone."""
    slots = shard.engine.keys()
    names = [slots["names"][slot] for slot in np.flatnonzero(slots["scores"] * slots["live"])]
    return {(name.key, version) for name in names for version in (name.model_version, None)}


def _rows_by_stream(events: pa.Table) -> dict[Stream, np.ndarray]:
    names = {
        "key": texts(events, "key").fill_null(DEFAULT_KEY),
        "version": texts(events, "model_version"),
        "row": np.arange(len(events)),
    }
    groups = pa.table(names).group_by(["key", "version"], use_threads=False)
    found = groups.aggregate([("row", "list")])
    streams = zip(found["key"].to_pylist(), found["version"].to_pylist(), strict=True)
    return dict(zip(streams, found["row_list"].to_numpy(), strict=True))
