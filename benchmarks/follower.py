"""Followers on a real broker: how long an answer, an update and a start take, and what they cost.

`BENCH_SCALE=0.05` makes a quick, small run. `stale_copies` has the coverage.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import msgspec
import numpy as np
import psutil
from confluent_kafka import TopicPartition

from benchmarks.harness import show
from benchmarks.kafka import Workload, events, load
from stream_cp_connectors import Follower
from tests.kafka.deployment import Deployment, committed, eventually
from tests.services.broker import Broker

SCALE = float(os.environ.get("BENCH_SCALE", 1))
KEYS, MANY_KEYS = int(10_000 * SCALE), int(100_000 * SCALE)
LABELS_A_KEY = 150  # enough for each key to have a model of its own
STREAM_RATE, SECONDS, PAUSE = 20_000 * SCALE, 6, 0.0005


def throughput(source: Deployment, followers: bool) -> tuple[Deployment, float, float]:
    """Events a second and CPU microseconds an event, over the last two thirds of a backlog."""
    deployment = Deployment(source.broker, source.folder)
    deployment.predictions = deployment.labels = source.predictions
    service, total = (
        deployment.start(f"kafka.followers={str(followers).lower()}"),
        KEYS * LABELS_A_KEY,
    )
    process, consumer = psutil.Process(service.process.pid), deployment.consumer()
    place = [TopicPartition(source.predictions, 0)]

    def reading(beyond: float) -> np.ndarray:
        while (offset := committed(consumer, place)[0]) < beyond:
            assert service.process.is_alive(), deployment.logs()
            time.sleep(0.01)
        return np.array([offset, time.monotonic(), sum(process.cpu_times()[:2])])

    count, seconds, cpu = -reading(total / 3) + reading(total)
    consumer.close()
    return deployment, count / seconds, cpu / count * 1e6


def answer_times(options: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Microseconds for calls back to back, and with a pause between, as in a server."""
    rng, clock = np.random.default_rng(0), time.perf_counter_ns
    keys = [f"key-{number}" for number in rng.integers(KEYS, size=100_000)]
    found = []
    with Follower(overrides=options) as follower:
        for pause in (0, PAUSE):
            times, deadline = [], time.monotonic() + SECONDS / 2
            while time.monotonic() < deadline:
                key = keys[len(times) % len(keys)]
                start = clock()
                interval = follower.interval(0.3, key=key)
                times.append(clock() - start)
                if pause:
                    time.sleep(pause)
            assert interval.width < 10
            found.append(np.array(times) / 1000)
    return found[0], found[1]


def stream(deployment: Deployment, done: threading.Event) -> None:
    """Labels for all keys, at a steady rate."""
    rng, start, sent = np.random.default_rng(1), time.monotonic(), 0
    while not done.wait(0.02):
        while sent < (time.monotonic() - start) * STREAM_RATE:
            sent += 1
            event = {"key": f"key-{sent % KEYS}", "prediction": 0.0, "label": rng.normal()}
            deployment.producer.produce(deployment.predictions, msgspec.json.encode(event), b"any")


def label_delays(deployment: Deployment) -> list[float]:
    """Seconds from sending labels of a new size until a follower's interval shows them."""
    delays = []
    with Follower(overrides=deployment.options()) as follower:
        for turn in range(8):
            time.sleep(0.13 * turn)
            name = {"key": "probe", "model_version": f"v{turn}"}
            labels = [name | {"prediction": 0, "label": label} for label in range(40)]
            start = time.monotonic()
            deployment.send(labels)
            while follower.interval(0.0, **name).upper == np.inf:
                time.sleep(0.005)
            delays.append(time.monotonic() - start)
    return delays


def start_and_memory(options: list[str], empty: list[str]) -> tuple[float, float, int]:
    """Seconds for a second follower to have its copy, the bytes that it adds, and its tables."""
    with Follower(overrides=empty):
        before, start = psutil.Process().memory_info().rss, time.monotonic()
        with Follower(overrides=options) as follower:
            seconds, memory = time.monotonic() - start, psutil.Process().memory_info().rss - before
            tables = [*follower.collect()][1].samples[0].value
    return seconds, memory, int(tables)


def cold_start(options: list[str]) -> float:
    """Seconds for a new process to import, load its kernels, get its copy and answer."""
    program = f"import stream_cp_connectors as c; c.Follower(None, {options!r}).interval(0.0)"
    start = time.monotonic()
    subprocess.run([sys.executable, "-c", program], check=True)
    return time.monotonic() - start


def with_many_keys(broker: Broker, folder: str, apart: ProcessPoolExecutor) -> list[list[object]]:
    with Deployment(broker, folder) as many, Deployment(broker, folder) as empty:
        empty.create_inputs().start()
        load(many.create_inputs(), events(Workload("", MANY_KEYS, 0), 5 * MANY_KEYS), 5 * MANY_KEYS)
        many.start()
        many.await_caught_up()
        with Follower(overrides=many.options()) as follower:
            eventually(lambda: [*follower.collect()][1].samples[0].value >= MANY_KEYS)
            eventually(lambda: follower.staleness < 1)
        seconds, memory, tables = apart.submit(
            start_and_memory, many.options(), empty.options()
        ).result()
        return [
            [f"start with {MANY_KEYS:,} keys, in a new process, s", 5, cold_start(many.options())],
            ["of which reading the copy, s", "", seconds],
            ["bytes a key, with the client's buffers", 1000, round(memory / tables)],
        ]


def main(data: Path | None) -> None:
    spawn = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as folder,
        Broker(folder) as broker,
        ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as apart,
    ):
        source, count = Deployment(broker, folder).create_inputs(), KEYS * LABELS_A_KEY
        load(source, events(Workload("", KEYS, 0), count), count)
        without, plain_rate, plain_cpu = throughput(source, followers=False)
        without.__exit__()
        deployment, rate, cpu = throughput(source, followers=True)
        with deployment, ThreadPoolExecutor() as threads:
            threads.submit(stream, deployment, done := threading.Event())
            try:
                busy, paced = apart.submit(answer_times, deployment.options()).result()
                delays = label_delays(deployment)
            finally:
                done.set()
        rows = [
            [f"an answer among {KEYS:,} keys, back to back: median, us", 5, np.median(busy)],
            ["the same: 99th percentile, us", 100, np.percentile(busy, 99)],
            ["with a sleep before each: median, us", "", np.median(paced)],
            ["the same: 99th percentile, us", 100, np.percentile(paced, 99)],
            ["from a label to the follower: the longest of 8, s", 2, max(delays)],
            ["the service's throughput lost, %", 10, 100 * (1 - rate / plain_rate)],
            ["the same for each CPU second, %", 10, 100 * (1 - plain_cpu / cpu)],
            *with_many_keys(broker, folder, apart),
        ]
    title = f"Followers, while {STREAM_RATE:,.0f} labels a second stream in"
    show(title, ["measure", "target: at most", "measured"], rows)
