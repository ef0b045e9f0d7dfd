"""Many keys through `Monitor`, with default settings, by the clock.

python -m benchmarks.fleet --series 30000  # the nightly forecasts at full size: 6.5 GB
"""

import argparse
import itertools
import resource
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from benchmarks.harness import fastest, show
from benchmarks.peers import river_loop
from stream_cp import Monitor
from stream_cp.engine.join.memory import count_bytes
from stream_cp.native.entries import run_compiled

DAY, FIRST_DAY = 86_400.0, 1.7e9
SERIES, HORIZONS, DAYS = 3000, 28, 60
KEYS, ROUNDS = 10_000, 100


def nights(series: int, horizons: int, days: int) -> Iterator[tuple[dict, dict]]:
    """Each night's actuals and forecasts. Sales have a weekly cycle and a wandering level."""
    rng = np.random.default_rng(2027)
    keys = pa.array([f"store-{n % 100}/item-{n // 100}" for n in range(series)])
    forecast_keys = keys.take(np.repeat(np.arange(series), horizons))
    level, leads = rng.lognormal(4, 1, series), np.arange(horizons + 1)
    smoothed = level.copy()
    for day in range(days):
        now, cycle = FIRST_DAY + day * DAY, 1 + 0.2 * np.sin((day + leads) * 2 * np.pi / 7)
        level *= rng.lognormal(0, 0.03, series)
        noisy = level * rng.lognormal(0, 0.15, series)
        smoothed += 0.3 * (noisy - smoothed)
        today = np.full(series, now)
        actuals = {"labels": noisy * cycle[0], "keys": keys, "timestamps": today}
        yield (
            actuals | {"target_times": today},
            {
                "predictions": np.outer(smoothed, cycle[1:]).ravel(),
                "keys": forecast_keys,
                "timestamps": np.full(series * horizons, now),
                "target_times": np.tile(now + leads[1:] * DAY, series),
            },
        )


def peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )


def nightly(series: int = SERIES, horizons: int = HORIZONS, days: int = DAYS) -> None:
    """Each series is forecast for each horizon, every day, and yesterday's actual comes first."""
    for size in (20, series):  # the first only loads the kernels
        monitor, before, seconds, cpu = Monitor(), peak_bytes(), 0.0, 0.0
        for day, (actuals, forecasts) in enumerate(nights(size, horizons, days)):
            start, cpu_start = time.perf_counter(), time.process_time()
            if day:
                monitor.process(**actuals)
            monitor.process(**forecasts)
            seconds += time.perf_counter() - start
            cpu += time.process_time() - cpu_start
    counters, slots = monitor.counters(), series * horizons
    key_bytes, _ = run_compiled(count_bytes, monitor.engine.core.address)
    show(
        f"{series:,} series by {horizons} horizons, daily for {days} days "
        f"({monitor.engine.threads} threads)",
        ["what", "measured", "target at 30,000 series"],
        [
            (
                "forecasts a second, with their labels",
                f"{slots * days / seconds:,.0f}",
                "1,000,000",
            ),
            ("the same, for each second of CPU", f"{slots * days / cpu:,.0f}", ""),
            ("the process's peak memory so far, GB", peak_bytes() / 1e9, "6"),
            ("of that, before the first forecast", before / 1e9, ""),
            ("bytes a series and horizon", key_bytes // slots, "3,000"),
            ("pending at the end", f"{counters['pending']:,}", ""),
            ("unsampled, or rejected", counters["unsampled"] + counters["rejected"], "0"),
            ("coverage", counters["covered"] / counters["labels"], "0.9"),
        ],
    )


def many_keys(keys: int = KEYS, rounds: int = ROUNDS) -> None:
    """Events with their labels: in large calls from a new monitor, and one for each key a call."""
    rng, size = np.random.default_rng(2027), keys * rounds
    predictions = rng.normal(size=(4, size))  # events that came again would look like a cycle
    labels = predictions + rng.normal(size=(4, size))
    names = pa.array([f"sensor-{n}" for n in range(keys)])
    shuffled = names.take(rng.integers(keys, size=size))
    few = predictions[0, : size // 10].tolist(), labels[0, : size // 10].tolist()
    calls, grown, starts = [], Monitor(), itertools.cycle(range(0, size, keys))

    def from_new(**settings):
        monitor = Monitor(**settings)
        for call in range(3):
            start = time.perf_counter()
            monitor.process(predictions[call], labels[call], keys=shuffled)
            calls.append(time.perf_counter() - start)

    def one_each():
        for start in itertools.islice(starts, rounds // 4):
            rows = 3, slice(start, start + keys)
            grown.process(predictions[rows], labels[rows], keys=names)

    Monitor(calibrator={"method": "nexcp"})  # so that no timed call loads its kernels
    for call in range(3):
        grown.process(predictions[call], labels[call], keys=shuffled)
    work = {
        "river, one key": (size // 10, lambda: river_loop(*few), ""),
        f"{size:,} events a call, three calls from new": (3 * size, from_new, "300 ns, or 5x"),
        "the same with nexcp": (3 * size, lambda: from_new(calibrator={"method": "nexcp"}), ""),
        "one event for each key a call": (rounds // 4 * keys, one_each, "2x"),
    }
    times = fastest(*(run for _, run, _ in work.values()), rounds=3, clock=time.perf_counter)
    each = [1e9 * took / events for took, (events, _, _) in zip(times, work.values(), strict=True)]
    show(
        f"{keys:,} text keys (the slowest large call took {max(calls):.2f} s)",
        ["work", "ns an event", "times river's speed", "target"],
        [
            (name, round(ns), each[0] / ns, work[name][2])
            for name, ns in zip(work, each, strict=True)
        ],
    )


def main(data: Path | None) -> None:
    nightly()
    many_keys()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.fleet")
    parser.add_argument("--series", type=int, default=SERIES)
    nightly(parser.parse_args().series)
