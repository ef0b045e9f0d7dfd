"""A replica that many threads may ask while one brings it up to date."""

import secrets
from typing import Any

import msgspec

from stream_cp.answers import Interval
from stream_cp.engine.preview.replica import Replica, ReplicaSettings
from stream_cp.monitor import Monitor
from stream_cp_connectors.kafka.calibration.records import Update
from stream_cp_connectors.kafka.errors import StateError


class Copy(Monitor):
    """The tables of all partitions that run under one config. Only `predict` is of use.

    Args:
        settings: A `ReplicaSettings`, in JSON.
    """

    def __init__(self, settings: bytes) -> None:
        self.settings, self.partitions = settings, 1
        self.replica = Replica(msgspec.json.decode(settings, type=ReplicaSettings))
        self.clock: Any = self.replica.clock
        self._opened: set[int] = set()
        self._as_of: dict[int, float] = {}  # of the partitions that have had a whole full round
        self.reopen()

    def reopen(self) -> None:
        """Take a new lock, and new noise for randomised sets, as a forked process must."""
        self.replica.core.update({"rules.seed": secrets.randbits(63), "failed": False})
        self._adopt(self.replica)

    @property
    def as_of(self) -> float:
        """The time up to which it has all of every partition's tables; 0 until it is whole."""
        return min(self._as_of.get(partition, 0.0) for partition in range(self.partitions))

    def predict_in_pool(self, pool: Any, *arguments: Any, **fields: Any) -> Interval:
        def predict() -> Interval:
            self.replica.choose_pool(pool)
            try:
                return self.predict(*arguments, **fields)
            finally:
                self.replica.choose_pool(None)

        return self._exclusively(predict)

    def apply(self, partition: int, update: Update) -> None:
        try:
            self._exclusively(self._apply, partition, update)
        except ValueError as error:
            raise StateError(f"the calibration topic has a damaged record: {error}") from None

    def _apply(self, partition: int, update: Update) -> None:
        if update.opens_full:
            self._opened.add(partition)
            self.replica.mark(partition)
        if update.names:
            self.replica.store(update.names, update.tables, partition)
        is_whole = update.ends_full and partition in self._opened
        if is_whole:
            self._opened.remove(partition)
            self.replica.sweep(partition)
        if update.as_of and (is_whole or partition in self._as_of):
            self._as_of[partition] = update.as_of
        self.partitions = max(update.partitions, 1)
