"""A backfill on Spark, beside a pandas UDF that gives intervals and alarms with river.

`python -m benchmarks.spark --events 50000000 --alone` runs ours alone, at full size.
"""

import argparse
import contextlib
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.parquet
from pyspark.sql import DataFrame
from river import conf, drift

from benchmarks.harness import show
from benchmarks.peers import GivenForecast
from stream_cp_connectors.spark import replay
from tests.services.spark import cluster

KEYS, PARTITIONS, CORES = 1000, 4, 2
FILE_ROWS, WARM_UP_ROWS = 1_000_000, 200_000
RIVER_SCHEMA = (
    "id long, key string, timestamp timestamp, prediction double, label double, "
    "lower double, upper double, covered boolean, alarm boolean"
)


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    java_seconds: float  # the part of them that is Spark's own
    worker_bytes: int  # the peak of the largest Python worker
    total_bytes: int  # and of all processes together


def write_events(folder: Path, events: int) -> None:
    """Each minute, a prediction and its label for every key."""
    folder.mkdir()
    rng, keys = np.random.default_rng(0), pa.array([f"shop-{key}" for key in range(KEYS)])
    for start in range(0, events, FILE_ROWS):
        ids = np.arange(start, min(start + FILE_ROWS, events))
        predictions = rng.normal(100, 10, len(ids))
        columns = {
            "id": ids,
            "key": keys.take(ids % KEYS),
            "timestamp": pa.array((1_700_000_000 + ids // KEYS * 60) * 10**6).cast(
                pa.timestamp("us", "UTC")
            ),
            "prediction": predictions,
            "label": predictions + rng.normal(size=len(ids)) * (1 + ids % KEYS % 5),
        }
        pyarrow.parquet.write_table(pa.table(columns), folder / f"{start:012}.parquet")


def with_stream_cp(frame: DataFrame) -> None:
    result = replay(frame, partitions=PARTITIONS)
    for output in (result, result.alarms):
        output.write.format("noop").mode("overwrite").save()
    result.release()


def with_river(frame: DataFrame) -> None:
    def one_key(events: pd.DataFrame) -> pd.DataFrame:
        events = events.sort_values("timestamp")
        model = conf.RegressionJackknife(GivenForecast(), confidence_level=0.9, window_size=1000)
        detector, rows = drift.ADWIN(), []
        for prediction, label in zip(
            events["prediction"].tolist(), events["label"].tolist(), strict=True
        ):
            features = {"prediction": prediction}
            interval = model.predict_one(features, with_interval=True)
            model.learn_one(features, label)
            detector.update(abs(label - prediction))
            rows.append((interval.lower, interval.upper, detector.drift_detected))
        events["lower"], events["upper"], events["alarm"] = zip(*rows, strict=True)
        return events.assign(covered=events["label"].between(events["lower"], events["upper"]))

    result = frame.groupBy("key").applyInPandas(one_key, RIVER_SCHEMA)
    result.write.format("noop").mode("overwrite").save()


def cost_of(job: Callable[[DataFrame], None], frame: DataFrame) -> Cost:
    """Over the driver, the executors and their Python workers."""
    us, done, peaks = psutil.Process(), threading.Event(), [0, 0]
    cpu: dict[tuple[bool, int], float] = {}

    def sample() -> None:
        total = 0
        for process in [us, *us.children(recursive=True)]:
            with contextlib.suppress(psutil.Error), process.oneshot():
                cpu[process.name() == "java", process.pid] = sum(process.cpu_times()[:2])
                total += (size := process.memory_info().rss)
                if "pyspark.daemon" in process.cmdline():
                    peaks[0] = max(peaks[0], size)
        peaks[1] = max(peaks[1], total)

    def watch() -> None:
        while not done.wait(1):
            sample()

    sample()
    before, start, watcher = cpu.copy(), time.perf_counter(), threading.Thread(target=watch)
    watcher.start()
    try:
        job(frame)
    finally:
        seconds = time.perf_counter() - start
        done.set()
        watcher.join()
    sample()
    spent = {process: total - before.get(process, 0) for process, total in cpu.items()}
    in_java = sum(each for (is_java, _), each in spent.items() if is_java)
    return Cost(seconds, sum(spent.values()), in_java, *peaks)


def main(data: Path | None = None, events: int = 5_000_000, alone: bool = False) -> None:
    jobs = {"stream_cp": with_stream_cp} | ({} if alone else {"pandas UDF with river": with_river})
    options = {"spark.sql.shuffle.partitions": str(PARTITIONS)}
    with tempfile.TemporaryDirectory() as folder, cluster(folder, 1, CORES, options) as spark:
        frames = []
        for name, size in (("warm-up", min(WARM_UP_ROWS, events)), ("events", events)):
            write_events(Path(folder, name), size)
            frames.append(spark.read.parquet(f"{folder}/{name}"))
        costs = {}
        for name, job in jobs.items():
            job(frames[0])
            costs[name] = cost_of(job, frames[1])
    ours = costs["stream_cp"]
    show(
        f"Spark: {events:,} events of {KEYS:,} keys from Parquet, on {CORES} cores",
        [
            "",
            "seconds",
            "x ours",
            "CPU seconds",
            "x ours",
            "in Java",
            "largest worker, MB",
            "all, MB",
        ],
        (
            [
                *(name, cost.seconds, cost.seconds / ours.seconds),
                *(cost.cpu_seconds, cost.cpu_seconds / ours.cpu_seconds, cost.java_seconds),
                *(cost.worker_bytes // 10**6, cost.total_bytes // 10**6),
            ]
            for name, cost in costs.items()
        ),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.spark")
    parser.add_argument("--events", type=int, default=5_000_000)
    parser.add_argument("--alone", action="store_true", help="leave out the pandas UDF")
    main(**vars(parser.parse_args()))
