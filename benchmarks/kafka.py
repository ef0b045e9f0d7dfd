"""The Kafka service on a real broker, with transactions on: CPU, latency and restoring."""

import gc
import math
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
import psutil
from confluent_kafka import TopicPartition

from benchmarks.harness import show
from stream_cp_connectors.kafka.clients import connect
from stream_cp_connectors.kafka.inspection import stored_shards
from tests.kafka.deployment import Deployment, committed, eventually
from tests.services.broker import Broker

EVENTS = 1_000_000
FAST = ("confluent", "copy_loop")  # timed on the whole backlog
SECONDS = 2  # the others, on as many events as they manage in this long
UV = Path(sys.executable).with_name("uv")
PEER = Path(__file__).with_name("kafka_peers.py")
PEERS = {
    "copy_loop": [sys.executable, "-m", "benchmarks.kafka_peers"],
    "river_loop": [sys.executable, "-m", "benchmarks.kafka_peers"],
    # -P keeps this folder, whose modules are named after libraries, off the path.
    "quix_app": [
        UV,
        "run",
        "-q",
        "--isolated",
        "--no-project",
        "--with=quixstreams",
        "python",
        "-P",
        PEER,
    ],
}


class Workload(NamedTuple):
    name: str
    keys: int
    delay: int  # predictions between one and its label; 0 puts both in one event


class Speed(NamedTuple):
    per_second: float
    cpu_micros: float


WORKLOADS = [
    Workload("1 key, label with prediction", 1, 0),
    Workload("1 key, labels 1,000 late", 1, 1000),
    Workload("10,000 keys, labels 1,000 late", 10_000, 1000),
]


def events(workload: Workload, count: int) -> Iterator[dict[str, object]]:
    predictions, noise = np.random.default_rng(0).normal(size=(2, count))
    predictions, labels = predictions.tolist(), (predictions + noise).tolist()

    def name(number: int) -> dict[str, object]:
        return {"id": f"e{number}", "key": f"key-{number % workload.keys}"}

    for number in range(count):
        if not workload.delay:
            yield name(number) | {"prediction": predictions[number], "label": labels[number]}
            continue
        yield name(number) | {"prediction": predictions[number]}
        if number >= workload.delay:
            yield name(number - workload.delay) | {"label": labels[number - workload.delay]}


def load(
    deployment: Deployment,
    stream: Iterator[dict[str, object]],
    count: int,
    encode: Callable[[dict[str, object]], bytes] = msgspec.json.encode,
) -> None:
    for event in islice(stream, count):
        deployment.producer.produce(deployment.predictions, encode(event), event["key"])
    deployment.producer.flush()


@contextmanager
def contender(deployment: Deployment, name: str) -> Iterator[psutil.Process]:
    """A peer, or the service with the client of that name."""
    if name not in PEERS:
        yield psutil.Process(deployment.start(f"kafka.client={name}").process.pid)
        return
    for output in ("predictions", "outcomes"):
        deployment.create_topic(f"{deployment.name}.{output}")
    arguments = [name, deployment.broker.address, deployment.predictions, deployment.name]
    process = psutil.Popen([*PEERS[name], *arguments], stderr=subprocess.DEVNULL)
    try:
        yield process
    finally:
        for each in [*process.children(recursive=True), process]:
            each.kill()


def speed(source: Deployment, name: str, count: int = EVENTS) -> Speed:
    """From a commit after start-up and a warm-up, to a later commit, on a backlog."""
    with Deployment(source.broker, source.folder, *source.overrides) as deployment:
        deployment.predictions = deployment.labels = source.predictions
        consumer = deployment.consumer()

        def reading(process: psutil.Process, beyond: int) -> np.ndarray:
            place = [TopicPartition(source.predictions, 0)]
            while (offset := committed(consumer, place)[0]) <= beyond:
                assert process.status() != psutil.STATUS_ZOMBIE, f"{name} has died"
                time.sleep(0.005)
            family = [process, *process.children(recursive=True)]
            return np.array([offset, time.monotonic(), sum(sum(p.cpu_times()[:2]) for p in family)])

        with contender(deployment, name) as process:
            first = last = reading(process, 20_000 if name in FAST else 4000)
            deadline = first[1] + (math.inf if name in FAST else SECONDS)
            while last[0] < count * 0.9 and last[1] < deadline:
                last = reading(process, last[0])
        consumer.close()
    done, seconds, cpu = last - first
    return Speed(done / seconds, cpu / done * 1e6)


def latencies(deployment: Deployment, rate: float, seconds: int = 5) -> np.ndarray:
    """From producing each prediction until a `read_committed` consumer has its interval."""
    deployment.start().await_ready()
    count = int(rate * seconds)
    stream = list(zip(range(count), events(WORKLOADS[1], count), strict=False))
    values = [msgspec.json.encode(event) for _, event in stream]
    rows = np.array([row for row, event in stream if "prediction" in event])
    gc.freeze()  # or walking these events would stall this process, and count as latency
    consumer = deployment.consumer()
    consumer.assign([TopicPartition(f"{deployment.name}.predictions", 0, 0)])
    deployment.send([{"prediction": 0}])  # every connection is open before the clock starts
    eventually(lambda: consumer.poll(0.1))

    def produce(start: float) -> None:
        step = max(int(rate / 200), 1)
        for first in range(0, count, step):
            time.sleep(max(start + first / rate - time.monotonic(), 0))
            for value in values[first : first + step]:
                deployment.producer.produce(deployment.predictions, value, b"key-0", 0)
            deployment.producer.poll(0)

    start, arrivals = time.monotonic(), []
    with ThreadPoolExecutor(1) as pool:
        pool.submit(produce, start)
        while len(arrivals) < len(rows):  # one partition keeps their order
            arrived = len(consumer.consume(100_000, 0.005))
            arrivals += [time.monotonic()] * arrived
    consumer.close()
    # Counted from when each was due, so that a producer that falls behind hides nothing.
    return np.array(arrivals) - (start + rows / rate)


def restoring(deployment: Deployment) -> tuple[float, float, float]:
    """Seconds to restore after a crash and after a stop, and bytes for a pending prediction."""
    deployment.overrides.append("kafka.session_timeout_ms=6000")
    million = 1_000_000
    load(deployment, events(Workload("", 10_000, 0), million), million)
    replica = deployment.start()
    deployment.await_caught_up(600)
    replica.stop()
    before = stored_bytes(deployment)
    unlabelled = (
        {"id": f"p{n}", "key": f"key-{n % 10_000}", "prediction": n} for n in range(million)
    )
    load(deployment, unlabelled, million)
    replica = deployment.start()
    deployment.await_caught_up(600)
    seconds = []
    for end in ("kill", "stop"):
        getattr(replica, end)()
        replica = deployment.start()
        [restored] = eventually(lambda replica=replica: replica.logged("restored"))
        assert (restored["keys"], restored["pending"]) == (10_000, million)
        seconds.append(restored["seconds"])
    return *seconds, (stored_bytes(deployment) - before) / million


def stored_bytes(deployment: Deployment) -> int:
    """The engine's state, before compression."""
    kafka = deployment.settings().kafka
    with closing(connect(kafka)) as cluster:
        return sum(len(shard.engine.snapshot()) for shard in stored_shards(cluster, kafka))


def compare_speeds(broker: Broker, folder: str) -> float:
    """Gives the service's top rate, with late labels."""
    rows, ratios, rates = [], [], []
    for workload in WORKLOADS:
        source = Deployment(broker, folder).create_inputs()
        load(source, events(workload, EVENTS), EVENTS)
        speeds = {name: speed(source, name) for name in ("confluent", "kafka-python", *PEERS)}
        for name in FAST * 2:  # their ratio is the closest, so each gets the best of three turns
            speeds[name] = min(speeds[name], speed(source, name), key=lambda s: s.cpu_micros)
        for name, (rate, cpu) in speeds.items():
            rows.append(
                [
                    workload.name,
                    name if name in PEERS else f"stream-cp, {name}",
                    f"{rate:,.0f}",
                    cpu,
                ]
            )
        cpu = {
            name: each.cpu_micros / speeds["confluent"].cpu_micros for name, each in speeds.items()
        }
        ratios.append([workload.name, cpu["quix_app"], cpu["river_loop"], 1 / cpu["copy_loop"]])
        rates.append(speeds["confluent"].per_second)
    show("Kafka: a backlog", ["workload", "contender", "events a second", "CPU us an event"], rows)
    targets = [
        "x Quix Streams (15 or more)",
        "x river loop (5 or more)",
        "CPU / copy loop (2.5 or less)",
    ]
    show("Kafka: throughput for each CPU second", ["workload", *targets], ratios)
    return rates[1]


def main(data: Path | None) -> None:
    with tempfile.TemporaryDirectory() as folder, Broker(folder) as broker:
        rate = compare_speeds(broker, folder) / 2
        with Deployment(broker, folder) as deployment:
            median, tail = (
                np.percentile(latencies(deployment.create_inputs(), rate), [50, 99]) * 1000
            )
        with Deployment(broker, folder) as deployment:
            after_crash, after_stop, pending_bytes = restoring(deployment.create_inputs())
    rows = [
        [f"latency at {rate:,.0f} events a second: median, ms", "", median],
        ["the same: 99th percentile, ms", "under 250", tail],
        ["restore 10,000 keys and a million pending, after kill -9, s", "under 10", after_crash],
        ["the same after a clean stop, s", "under 10", after_stop],
        ["bytes for a pending prediction", "under 200", pending_bytes],
    ]
    show("Kafka: latency and restoring", ["measure", "target", "measured"], rows)
