"""Which shards this replica holds, as the group moves partitions to and from it.

Shards are restored in threads, so that those in hand go on working.
"""

import math
import time
from contextlib import ExitStack, closing, suppress
from queue import Empty, SimpleQueue
from threading import Event, Thread

import pyarrow as pa

from stream_cp.config import Config
from stream_cp.errors import ConfigError
from stream_cp_connectors.kafka import logs, state_log
from stream_cp_connectors.kafka.clients import connect
from stream_cp_connectors.kafka.clients.interface import Reader
from stream_cp_connectors.kafka.memory import Target, in_mib
from stream_cp_connectors.kafka.recovery import Recovery
from stream_cp_connectors.kafka.shard import Shard, committed_sequence
from stream_cp_connectors.kafka.topics import Topology
from stream_cp_connectors.prometheus.service import ServiceMetrics
from stream_cp_connectors.settings import Settings

RESTORES_AT_ONCE = 4  # restoring a small shard is mostly waiting
CANCEL_SECONDS = 5


class Restores:
    """The restores of one assignment. `done` gets each shard, or what went wrong.

    `needs` has the memory that partitions are known to need.
    """

    def __init__(
        self,
        settings: Settings,
        topology: Topology,
        metrics: ServiceMetrics,
        partitions: list[int],
        needs: dict[int, int],
    ) -> None:
        self._settings, self._topology, self._metrics = settings, topology, metrics
        self._target, self._needs = Target(settings.engine, topology.shards), needs
        self.left = len(partitions)
        self.done: SimpleQueue[Shard | BaseException] = SimpleQueue()
        self._waiting: SimpleQueue[int] = SimpleQueue()
        for partition in partitions:
            self._waiting.put(partition)
        self._cancelled, self._started = Event(), time.monotonic()
        count = min(self.left, RESTORES_AT_ONCE)
        self._threads = [Thread(target=self._work, daemon=True) for _ in range(count)]
        for thread in self._threads:
            thread.start()

    def cancel(self) -> None:
        """Waits a little, so that their memory is free before the next restores need it."""
        self._cancelled.set()
        deadline = time.monotonic() + CANCEL_SECONDS
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))

    def _work(self) -> None:
        try:
            with ExitStack() as stack, suppress(Empty):
                cluster = stack.enter_context(closing(connect(self._settings.kafka)))
                reader = stack.enter_context(closing(cluster.reader(frugal=True)))
                while not self._cancelled.is_set():
                    partition = self._waiting.get_nowait()
                    recovery = Recovery(cluster, reader, self._topology, partition, self._cancelled)
                    target = self._target._replace(needed=self._needs.pop(partition, math.inf))
                    self.done.put(self._adopt(recovery.run(target)))
        except BaseException as error:
            self.done.put(error)

    def _adopt(self, shard: Shard) -> Shard:
        was_stored = bool(shard.sequence)
        is_large = shard.snapshot_bytes > state_log.LARGE_BYTES
        if is_large and not shard.runs_under(*_wanted(shard, self._target)):
            _check_ours(shard, self._topology)
            self._needs[shard.partition] = shard.engine.memory_needed()
            shard.is_saved, shard.is_provisional = False, True
            logs.info("saving the state, to load it under new settings", partition=shard.partition)
            return shard
        if fit(shard, self._settings, self._topology) and was_stored:
            logs.info("carried the state over to new settings", partition=shard.partition)
        if excess := over_its_share(shard, self._target):
            logs.warning(excess)
        if lost := shard.replayed.turned_away:
            message = "this release rejected predictions in the journal: their labels are lost"
            logs.warning(message, partition=shard.partition, predictions=lost)
        seconds, counts = time.monotonic() - self._started, shard.engine.counters()
        self._metrics.restore_seconds.observe(seconds)
        logs.info(
            "restored" if was_stored else "started with no state",
            partition=shard.partition,
            seconds=round(seconds, 3),
            keys=counts["keys"],
            pending=counts["pending"],
        )
        return shard


class Ownership:
    """`shards` has those that are ready for work, by partition."""

    def __init__(
        self, settings: Settings, reader: Reader, topology: Topology, metrics: ServiceMetrics
    ) -> None:
        self._settings, self._reader = settings, reader
        self._topology, self._metrics = topology, metrics
        self.shards: dict[int, Shard] = {}
        self._parked: dict[int, Shard] = {}
        self._restores: Restores | None = None
        self._needs: dict[int, int] = {}

    @property
    def is_restoring(self) -> bool:
        provisional = any(shard.is_provisional for shard in self.shards.values())
        return provisional or bool(self._restores and self._restores.left)

    @property
    def must_reload(self) -> bool:
        """Whether the provisional shards are all saved. The next `claim` restores them."""
        shards, is_busy = self.shards.values(), self._restores and self._restores.left
        are_saved = all(shard.is_saved for shard in shards)
        return are_saved and not is_busy and any(shard.is_provisional for shard in shards)

    def release(self) -> None:
        """A rebalance takes every partition away, and gives most back, so the shards are parked."""
        if self._restores:
            self._restores.cancel()
        self._parked |= {
            at: each
            for at, each in self.shards.items()
            if not (each.is_provisional and each.is_saved)
        }
        self.shards, self._restores = {}, None

    def claim(self, partitions: list[int]) -> list[Shard]:
        """Start on these partitions. Gives the shards that need no restoring."""
        self.shards = {
            partition: shard
            for partition, shard in self._parked.items()
            if partition in partitions and self._is_current(shard)
        }
        self._parked = {}
        for pool in (pa.default_memory_pool(), pa.system_memory_pool()):  # the second is malloc
            pool.release_unused()  # what the shards that were given up have left behind
        missing = [partition for partition in partitions if partition not in self.shards]
        self._restores = Restores(
            self._settings, self._topology, self._metrics, missing, self._needs
        )
        return list(self.shards.values())

    def take_restored(self) -> list[Shard]:
        """The shards that have been restored since the last call."""
        restored = []
        while self._restores and not self._restores.done.empty():
            if isinstance(shard := self._restores.done.get(), BaseException):
                raise shard
            self._restores.left -= 1
            self.shards[shard.partition] = shard
            restored.append(shard)
        return restored

    def _is_current(self, shard: Shard) -> bool:
        checkpoints = self._reader.checkpoints(self._topology.inputs(shard.partition))
        return committed_sequence(checkpoints) == shard.sequence


def fit(shard: Shard, settings: Settings, topology: Topology) -> bool:
    """Bring a shard under these settings, unless they would corrupt it. False if it was already."""
    _check_ours(shard, topology)
    target = Target(settings.engine, topology.shards)
    return shard.configure(topology.kafka.group, *_wanted(shard, target))


def over_its_share(shard: Shard, target: Target) -> str | None:
    """If a shard has had to keep more than its share of `limits.memory`, a sentence on it."""
    if (limit := shard.engine.config.limits.memory_bytes) <= target.share:
        return None
    return (
        f"partition {shard.partition} does not fit its {in_mib(target.share)} of limits.memory, "
        f"and keeps {in_mib(limit)}: the service may pass that limit, so raise it"
    )


def _wanted(shard: Shard, target: Target) -> tuple[Config, int]:
    if not shard.group:
        return target.engine_config(), target.partitions
    target = target._replace(needed=shard.engine.memory_needed())
    return target.engine_config(shard.engine.config), target.partitions


def _check_ours(shard: Shard, topology: Topology) -> None:
    kafka = topology.kafka
    if shard.group not in ("", kafka.group):  # only a group keeps two writers apart
        raise ConfigError(
            f"the state in {kafka.topic('state')} belongs to the group {shard.group}: "
            "change kafka.group back, or choose another kafka.output_prefix"
        )
    was_repartitioned = any(place.topic == kafka.topic("repartitioned") for place in shard.offsets)
    if was_repartitioned and not kafka.repartition:
        raise ConfigError(
            "kafka.repartition cannot be turned off on existing state: "
            "turn it back on, or choose another kafka.output_prefix and kafka.group"
        )
