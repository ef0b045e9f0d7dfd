"""Notices that the input topics have changed, do not fit together, or hold faulty events."""

import time
from collections import Counter
from collections.abc import Iterable

from stream_cp.engine import Results
from stream_cp_connectors.kafka import logs
from stream_cp_connectors.kafka.clients.interface import METADATA_AGE_MS, Cluster
from stream_cp_connectors.kafka.copartitioning import diagnose_newest
from stream_cp_connectors.kafka.decoder import MessageDecoder
from stream_cp_connectors.kafka.shard import Shard
from stream_cp_connectors.kafka.topics import Topology
from stream_cp_connectors.prometheus.service import ServiceMetrics

FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 2, 600
WARNING_PAUSE_SECONDS = 60  # a faulty producer can be in every batch


class Watchdog:
    def __init__(
        self, cluster: Cluster, topology: Topology, decoder: MessageDecoder, metrics: ServiceMetrics
    ) -> None:
        self._cluster, self._topology, self._decoder = cluster, topology, decoder
        self._metrics = metrics
        self._counted = self._examined = time.monotonic()
        self._pause = FIRST_PAUSE_SECONDS
        self._unjoined = 0
        self._warnings_due: dict[tuple[str, int], float] = {}

    def topics_changed(self) -> bool:
        if time.monotonic() - self._counted < METADATA_AGE_MS / 1000:
            return False
        self._counted = time.monotonic()
        for name in self._topology.kafka.user_topics:
            topic = self._cluster.topic(name)
            known = self._topology.counts[name], self._topology.ids[name]
            if topic is None or (topic.partitions, topic.id) != known:
                logs.info("an input topic was deleted, or its partitions changed", topic=name)
                return True
        return False

    def check_rejections(self, shard: Shard, results: Results) -> None:
        """Only codes are logged, since a reason may quote the event."""
        if results.rejected and self._may_warn("rejections", shard):
            logs.warning(
                "events were rejected: the topic has each with its reason",
                topic=self._topology.place("rejected", shard.partition).topic,
                partition=shard.partition,
                codes=dict(Counter(why.code for _, why in results.rejected)),
            )

    def check_clock(self, shard: Shard, results: Results) -> None:
        leaps = results.counts["clock_leaps"]
        if leaps and self._may_warn("clock", shard):
            logs.warning(
                "event time jumped ahead and came back, so some producer's clock is wrong",
                partition=shard.partition,
                leaps=leaps,
                before_offsets={
                    each.topic: shard.offsets[each]
                    for each in self._topology.sources(shard.partition)
                },
            )

    def _may_warn(self, subject: str, shard: Shard) -> bool:
        now, warning = time.monotonic(), (subject, shard.partition)
        if now <= self._warnings_due.get(warning, 0):
            return False
        self._warnings_due[warning] = now + WARNING_PAUSE_SECONDS
        return True

    def check_partitioning(self, shards: Iterable[Shard]) -> None:
        """When labels find no prediction, look for why. Early ones are normal, so back off."""
        if time.monotonic() - self._examined < self._pause:
            return
        counters = [shard.engine.counters() for shard in shards]
        unjoined = sum(each["early_labels"] + each["unmatched"] for each in counters)
        grew, self._unjoined = unjoined > self._unjoined, unjoined
        if grew:
            misplaced = diagnose_newest(self._cluster, self._topology, self._decoder).misplaced
            self._metrics.mispartitioned.set(bool(misplaced))
            self._pause = min(2 * self._pause, LONGEST_PAUSE_SECONDS)
            if misplaced:
                logs.warning(misplaced)
        else:
            self._metrics.mispartitioned.set(False)
        self._examined = time.monotonic()
