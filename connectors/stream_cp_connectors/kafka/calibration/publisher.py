"""Makes the rounds of the calibration topic between the service's turns, on a budget of time."""

import math
import time
from collections.abc import Collection

import msgspec

from stream_cp.engine import Engine
from stream_cp.engine.preview.changes import Changes, ChangeTracker
from stream_cp.engine.preview.replica import ReplicaSettings
from stream_cp_connectors.kafka.calibration.records import Update, updates_of
from stream_cp_connectors.kafka.calibration.sender import Link, Sender
from stream_cp_connectors.kafka.shard import Shard
from stream_cp_connectors.kafka.topics import Topology

ROUND_SECONDS, POOL_SECONDS = 0.8, 5.0
BUSY_SHARE, IDLE_SHARE = 0.04, 0.25  # of the service's time, with a backlog and without
LONGEST_PAUSE = 0.05  # seconds, in one turn
TABLES_AT_ONCE = 2000
LEAST_FULL_BYTES, UPDATE_BYTES = 2**20, 500  # reading any update takes as long as so many bytes


class Rounds:
    """Cuts one engine's changes into updates."""

    def __init__(self, engine: Engine, partitions: int, record_bytes: int) -> None:
        self.tracker, self._record_bytes = ChangeTracker(engine), record_bytes
        self._blank = Update(msgspec.json.encode(ReplicaSettings.of(engine.config)), partitions)
        self._began = self._pools_at = -math.inf
        self._as_of = 0.0
        self._is_full, self._are_pools_stale = False, True
        self._full_bytes, self._other_bytes = 0, math.inf

    @property
    def due(self) -> float:
        """When, by `time.monotonic`, it has more to send."""
        return self._began + (0 if self.tracker.waiting else ROUND_SECONDS)

    def next_updates(self) -> list[Update]:
        """The next piece of this round, or else the first of a new one."""
        tracker = self.tracker
        is_new = tracker.is_renumbered or not tracker.waiting
        if is_new:
            self._begin()
        updates = self._updates_of(tracker.take(TABLES_AT_ONCE))
        updates[0].opens_full = is_new and self._is_full
        if not tracker.waiting:
            is_time = self._are_pools_stale and time.monotonic() > self._pools_at + POOL_SECONDS
            if self._is_full or is_time:
                updates += self._updates_of(pools := tracker.pools())
                self._are_pools_stale = False
                self._pools_at = time.monotonic() if pools.names else -math.inf
            updates[-1].ends_full, updates[-1].as_of = self._is_full, self._as_of
        size = sum(len(each.words) + UPDATE_BYTES for each in updates)
        self._full_bytes += size * self._is_full
        self._other_bytes += size * (not self._is_full)
        return updates

    def _begin(self) -> None:
        is_outweighed = self._other_bytes > max(self._full_bytes, LEAST_FULL_BYTES)
        self._is_full = is_outweighed or self.tracker.is_renumbered
        if self._is_full:
            self._full_bytes = self._other_bytes = 0
        self._began, self._as_of = time.monotonic(), time.time()
        self.tracker.find(everything=self._is_full)
        self._are_pools_stale |= self.tracker.waiting > 0

    def _updates_of(self, changes: Changes) -> list[Update]:
        return list(updates_of(changes, self._blank, self._record_bytes))


class Publisher:
    """Serves one session. It does nothing while the topic cannot be written."""

    def __init__(self, topology: Topology) -> None:
        self._partitions, self._sender = topology.shards, Sender(topology)
        self._link: Link | None = None
        self._rounds: dict[int, Rounds] = {}
        self._credit, self._credited = LONGEST_PAUSE, time.monotonic()

    def publish(self, shards: Collection[Shard], is_busy: bool) -> None:
        """Send what is due. All that the shards have done must have been committed."""
        link, now = self._sender.link, time.monotonic()
        if link is not self._link:
            self._link, self._rounds = link, {}
        earned = (BUSY_SHARE if is_busy else IDLE_SHARE) * (now - self._credited)
        self._credit, self._credited = min(self._credit + earned, LONGEST_PAUSE), now
        if not link:
            return
        self._rounds = {each.partition: self._rounds_of(each, link) for each in shards}
        while self._rounds and self._credit > 0 and link.has_room:
            partition, rounds = min(self._rounds.items(), key=lambda each: each[1].due)
            if rounds.due > now:
                break
            started = time.thread_time()
            for update in rounds.next_updates():
                link.queue.put((partition, update))
            self._credit -= time.thread_time() - started

    def forget(self) -> None:
        """Let go of the shards' engines."""
        self._rounds = {}

    def close(self) -> None:
        self._sender.close()

    def _rounds_of(self, shard: Shard, link: Link) -> Rounds:
        rounds = self._rounds.get(shard.partition)
        if rounds and rounds.tracker.engine is shard.engine:
            return rounds
        return Rounds(shard.engine, self._partitions, link.record_bytes)
