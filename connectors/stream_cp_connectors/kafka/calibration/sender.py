"""Writes to the calibration topic from a thread of its own, so that the service never waits."""

import time
from collections import deque
from contextlib import closing
from queue import Empty, SimpleQueue
from threading import Event, Thread

from stream_cp.errors import ConfigError
from stream_cp_connectors.kafka import logs
from stream_cp_connectors.kafka.calibration.records import TOPIC, UNKNOWN, Update, pack
from stream_cp_connectors.kafka.clients import connect
from stream_cp_connectors.kafka.clients.interface import BATCH_BYTES, Cluster, Place, Writer
from stream_cp_connectors.kafka.errors import KafkaFailure, KafkaRefusal
from stream_cp_connectors.kafka.topics import (
    BATCH_OVERHEAD,
    KEEP_EVERYTHING,
    SEGMENT_BYTES,
    Topology,
    await_topics,
    batch_limit,
    create,
)

RETRY_SECONDS, REFUSED_SECONDS, CLOSE_SECONDS = 1, 30, 2
KEEP_SECONDS = 30  # what a full round replaces stays this long, for followers that are behind
MOST_QUEUED = 32  # updates
# The size is a backstop, in case old records may not be deleted.
CONFIG = KEEP_EVERYTHING | {"retention.bytes": str(2**31), "segment.bytes": str(SEGMENT_BYTES)}


class Link:
    """One connection's queue. After a failure there is a new one, and all must be sent again."""

    def __init__(self, record_bytes: int) -> None:
        self.record_bytes = record_bytes
        self.queue: SimpleQueue[tuple[int, Update]] = SimpleQueue()

    @property
    def has_room(self) -> bool:
        return self.queue.qsize() < MOST_QUEUED


class Sender:
    """`link` is None for as long as the topic cannot be written."""

    def __init__(self, topology: Topology) -> None:
        self.link: Link | None = None
        self._topology, self._topic = topology, topology.kafka.topic(TOPIC)
        self._closed, self._complaints = Event(), set[str]()
        self._thread = Thread(target=self._run, name="calibration", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closed.set()
        self._thread.join(CLOSE_SECONDS)

    def _run(self) -> None:
        while not self._closed.is_set():
            try:
                with closing(connect(self._topology.kafka)) as cluster:
                    link = Link(self._prepare(cluster))
                    with closing(cluster.writer(None, link.record_bytes)) as writer:
                        self.link = link
                        self._send_all(cluster, writer, link)
            except (KafkaFailure, ConfigError) as failure:
                self.link = None
                self._complain("followers get no updates, but all else goes on", failure)
                is_refused = isinstance(failure, KafkaRefusal | ConfigError)
                self._closed.wait(REFUSED_SECONDS if is_refused else RETRY_SECONDS)

    def _prepare(self, cluster: Cluster) -> int:
        """Create or extend the topic. Gives the size of the largest record to send."""
        shards = self._topology.shards
        if (topic := cluster.topic(self._topic)) is None:
            create(cluster, self._topic, shards, dict(CONFIG), dry_run=False)
        elif topic.partitions < shards:
            cluster.grow_topic(self._topic, shards)
        await_topics(cluster, {self._topic: shards})
        return min(batch_limit(cluster.topic_config(self._topic)) - BATCH_OVERHEAD, BATCH_BYTES)

    def _send_all(self, cluster: Cluster, writer: Writer, link: Link) -> None:
        opened: dict[Place, int] = {}
        bases: dict[Place, int] = {}
        replaced: deque[tuple[float, Place, int]] = deque()
        while not (self._closed.is_set() and link.queue.empty()):
            self._prune(cluster, replaced)
            try:
                partition, update = link.queue.get(timeout=0.2)
            except Empty:
                continue
            place = Place(self._topic, partition)
            if update.opens_full:
                writer.flush()
                opened[place] = cluster.bounds([place])[place].end
            if update.ends_full:
                bases[place] = opened[place]
            update.base = bases.get(place, UNKNOWN)
            writer.send(place, [pack(update)])
            if update.words or update.ends_full or link.queue.empty():
                writer.flush()
            if update.ends_full and update.base:
                replaced.append((time.monotonic() + KEEP_SECONDS, place, update.base))

    def _prune(self, cluster: Cluster, replaced: deque[tuple[float, Place, int]]) -> None:
        offsets = {}
        while replaced and replaced[0][0] <= time.monotonic():
            _, place, offset = replaced.popleft()
            offsets[place] = offset
        try:
            if offsets:
                cluster.delete_before(offsets)
        except KafkaFailure as failure:
            self._complain("old calibration records were not deleted", failure)

    def _complain(self, message: str, failure: Exception) -> None:
        if str(failure) not in self._complaints:
            self._complaints.add(str(failure))
            logs.warning(message, topic=self._topic, error=str(failure))
