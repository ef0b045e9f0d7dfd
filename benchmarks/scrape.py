"""What metrics and the live page cost the engine."""

import subprocess
import sys
import time
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import pyarrow as pa

from benchmarks.harness import show
from stream_cp.config import parse_config
from stream_cp.engine import Engine
from stream_cp_connectors.prometheus.metrics import Metrics
from stream_cp_connectors.settings.metrics import MetricsSettings

KEYS = 10_000
BATCH = 20_000
SECONDS = 8
CONFIG = parse_config({"calibrator": {"method": "nexcp"}})
SCRAPER = """
import sys, time, urllib.request
while True:
    due = time.monotonic() + 1
    print(len(urllib.request.urlopen(sys.argv[1]).read()), flush=True)
    time.sleep(max(due - time.monotonic(), 0))
"""


def batches(keys: int):
    """Endless healthy traffic, spread over `keys` keys."""
    random = np.random.default_rng(0)
    names = pa.array([f"sensor-{index}" for index in range(keys)])
    while True:
        predictions = random.normal(size=BATCH)
        labels = predictions + random.normal(size=BATCH)
        picks = random.integers(keys, size=BATCH)
        yield {"key": names.take(picks), "prediction": predictions, "label": labels}


def scraped(settings: MetricsSettings) -> list[object]:
    """Run the engine flat out while another process scrapes it each second.

    Every CPU second that the process spends outside the loop's thread is charged to scraping, as if
    there were one core. So are the loop's calls to `refresh`.
    """
    engine, metrics, traffic = Engine(CONFIG), Metrics(settings, CONFIG), batches(KEYS)
    engine.threads = 1  # the CPU time of other threads counts as lost
    for _ in range(50):
        metrics.record(engine.process(next(traffic)))
    spent = np.zeros(3)
    with metrics.serve() as url:
        metrics.refresh([engine])
        urlopen(f"{url}/metrics").read()
        command = [sys.executable, "-c", SCRAPER, f"{url}/metrics"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as scraper:
            end, events = time.monotonic() + SECONDS, 0
            elsewhere = time.thread_time() - time.process_time()
            while time.monotonic() < end:
                spent += _turn(engine, metrics, next(traffic))
                events += BATCH
            elsewhere += time.process_time() - time.thread_time()
            scraper.kill()
            sizes = [int(line) for line in scraper.stdout]
    processing, recording, refreshing = spent
    return [
        f"{sizes[-1] / 1e6:.1f}",
        1e3 * elsewhere / len(sizes),
        f"{(elsewhere + refreshing) / (elsewhere + spent.sum()):.1%}",
        "under 5%",
        *(round(1e9 * seconds / events) for seconds in (processing, recording)),
    ]


def _turn(engine: Engine, metrics: Metrics, columns: dict) -> np.ndarray:
    times = [time.thread_time()]
    results = engine.process(columns)
    times.append(time.thread_time())
    metrics.record(results)
    times.append(time.thread_time())
    metrics.refresh([engine])
    return np.diff([*times, time.thread_time()])


def main(data: Path | None) -> None:
    cases = {
        "default cap, live page on": MetricsSettings("127.0.0.1:0"),
        "default cap": MetricsSettings("127.0.0.1:0", page=False),
        "every key exported": MetricsSettings("127.0.0.1:0", max_keys=KEYS, page=False),
    }
    show(
        f"Scraping {KEYS:,} keys each second",
        [
            "",
            "MB",
            "ms a scrape",
            "throughput lost",
            "target",
            "engine ns/event",
            "counting ns/event",
        ],
        [[name, *scraped(settings)] for name, settings in cases.items()],
    )
