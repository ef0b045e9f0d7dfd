"""The service at `limits.memory`, in the 2 GiB of the shipped manifests: peaks, and no kill.

Each replica is told that its container has 2 GiB, and its resident memory must stay below that.
RLIMIT_DATA caps it too, with room for what is mapped and never touched. It needs Linux.
`python -m benchmarks.kafka_memory GIB` runs it at another size.
"""

import os
import resource
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil
from confluent_kafka.admin import OffsetSpec

from benchmarks.harness import show
from benchmarks.kafka_state import GIB, PATIENCE, memory
from stream_cp_connectors.kafka.clients import connect
from stream_cp_connectors.kafka.inspection import stored_shards
from tests.kafka.deployment import Deployment, Replica, eventually
from tests.services.broker import Broker

PARTITIONS = 4
KEYS_A_GIB = 20_000  # of the container: more than fit
IDS_A_GIB = 250_000
UNTOUCHED_BYTES = 384 * 2**20  # spare rows and stacks: RLIMIT_DATA counts them, a container not


def traffic(keys: int) -> Iterator[tuple[int, bytes]]:
    """For each key in turn a labelled prediction, and at times an unlabelled or a stray label."""
    rng, number = np.random.default_rng(0), 0
    while True:
        for key, label in enumerate(rng.normal(size=keys).tolist()):
            number += 1
            start = b'{"key":"key-%d","id":"%d' % (key, number)
            yield key % PARTITIONS, start + b'","prediction":0,"label":%f}' % label
            if label > 0.3:
                yield key % PARTITIONS, start + b'p","prediction":0}'
            elif label < -0.8:
                yield key % PARTITIONS, start + b'l","label":0}'


class Run:
    def __init__(self, deployment: Deployment, cap: int) -> None:
        self.deployment, self.cap, self.rows = deployment, cap, list[list[object]]()
        self._keys = int(KEYS_A_GIB * cap / GIB)
        self._traffic = traffic(self._keys)
        self._container = deployment.folder / "memory.max"
        self._container.write_text(str(cap))

    def start(self, *overrides: str) -> Replica:
        patches = {"memory.CONTAINER_LIMITS": [self._container]}
        patches["native.store.DOUBLING_BYTES"] = 0  # the cap counts a table's spare rows
        replica = self.deployment.start(*overrides, patches=patches)
        mapped = self.cap + UNTOUCHED_BYTES
        psutil.Process(replica.process.pid).rlimit(resource.RLIMIT_DATA, (mapped, mapped))
        return replica

    def send(self, rounds: int) -> None:
        producer = self.deployment.producer
        for _, (partition, value) in zip(range(rounds * self._keys), self._traffic, strict=False):
            producer.produce(self.deployment.predictions, value, None, partition)
        producer.flush()

    def send_ids_as_keys(self) -> None:
        producer = self.deployment.producer
        for number in range(int(IDS_A_GIB * self.cap / GIB)):
            value = b'{"key":"order-%d","prediction":0,"label":1}' % number
            producer.produce(self.deployment.predictions, value, None, number % PARTITIONS)
        producer.flush()

    def note(self, step: str, replica: Replica) -> None:
        eventually(replica.is_ready, "a ready replica", PATIENCE)
        self.deployment.await_caught_up(PATIENCE)
        now, peak = (memory(replica.process.pid, each) / GIB for each in ("VmRSS", "VmHWM"))
        self.rows.append([step, now, peak, memory(replica.process.pid, "VmData") / GIB])
        print(*self.rows[-1], file=sys.stderr, flush=True)
        assert peak < self.cap / GIB

    def snapshots(self) -> list[int]:
        return self.deployment.ends(f"{self.deployment.name}.state", OffsetSpec.earliest())


def measure(run: Run) -> None:
    first = run.start()
    run.note("no state", first)
    run.send_ids_as_keys()
    run.note("a burst of ids used as keys", first)
    run.send(64)
    run.note("then filled past the limit, with a backlog and snapshots", first)
    second = run.start()
    run.send(2)
    run.note("a second replica restores half", second)
    run.note("the first has given that half up", first)
    run.send(2)
    first.kill()
    run.send(5)
    run.note("kill -9 of the first: the second restores the rest", second)
    second.kill()
    third = run.start("coverage=0.8")
    run.send(5)
    run.note("kill -9 again, and a new config: all is restored, saved and restored", third)
    run.send_ids_as_keys()
    run.note("another burst of ids", third)
    third.stop()
    assert all(run.snapshots())
    assert not any(each.logged("afresh") for each in run.deployment.replicas)


def main(data: Path | None, gibibytes: float = 2) -> None:
    os.environ["MALLOC_ARENA_MAX"] = "2"  # as in the image
    # Or the cap would count a gibibyte that Arrow sets aside, and 8 MiB for each thread's stack.
    os.environ["MIMALLOC_ARENA_RESERVE"] = "32MiB"
    resource.setrlimit(resource.RLIMIT_STACK, (2**21, resource.getrlimit(resource.RLIMIT_STACK)[1]))
    with (
        tempfile.TemporaryDirectory() as folder,
        Broker(folder) as broker,
        Deployment(broker, folder, "metrics.page=false") as deployment,
    ):
        run = Run(deployment.create_inputs(PARTITIONS), int(gibibytes * GIB))
        measure(run)
        with closing(connect(kafka := deployment.settings().kafka)) as cluster:
            held = [
                (shard.engine.memory_used(), shard.engine.counters())
                for shard in stored_shards(cluster, kafka)
            ]
    show("Kafka: at the memory limit", ["step", "RSS, GiB", "its peak", "mapped"], run.rows)
    names = "keys", "pending", "early_labels", "evicted_keys", "unsampled"
    totals = [f"{sum(counters[name] for _, counters in held):,}" for name in names]
    show("The state", ["GiB counted", *names], [[sum(used for used, _ in held) / GIB, *totals]])


if __name__ == "__main__":
    main(None, float(sys.argv[1]))
