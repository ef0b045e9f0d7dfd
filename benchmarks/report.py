"""What the report costs a replay, what it weighs, and how soon a browser has drawn it."""

import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from playwright.sync_api import Browser, sync_playwright

from benchmarks.harness import show
from stream_cp.config import parse_config
from stream_cp.engine import Engine
from stream_cp.evaluation import Figures
from stream_cp_connectors.web.report import Report

CONFIG = parse_config({"calibrator": {"method": "nexcp"}, "drift": {"segments": ["region"]}})
FLEETS = ((1, 1, 3_000_000), (10_000, 1, 300), (10_000, 7, 40))  # series, horizons and rounds
BATCH = 20_000


def batches(series: int, horizons: int, rounds: int) -> Iterator[dict]:
    """An hour a round. In the last fifth, the errors of one region in ten are five times."""
    random, streams = np.random.default_rng(0), series * horizons
    keys = pa.array([f"store-{index // 100:03}/item-{index:05}" for index in range(series)])
    for start in range(0, streams * rounds, BATCH):
        turn, stream = np.divmod(np.arange(start, min(start + BATCH, streams * rounds)), streams)
        key, horizon = np.divmod(stream, horizons)
        scales = np.where((key % 10 == 0) & (turn >= 0.8 * rounds), 5, 1)
        predictions = random.normal(100, 10, len(key))
        yield {
            "key": keys.take(key),
            "region": key % 10,
            "timestamp": 1.7e9 + 3600.0 * turn / max(1, rounds // 1000),
            "prediction": predictions,
            "label": random.normal(predictions, scales),
        } | ({"horizon": horizon + 1} if horizons > 1 else {})


def opening(browser: Browser, file: Path) -> tuple[float, float]:
    """Seconds until a new tab has drawn the file: by the clock, and of its main thread's CPU."""
    tab = browser.new_page()
    tools = tab.context.new_cdp_session(tab)
    tools.send("Performance.enable", {"timeDomain": "threadTicks"})
    start = time.monotonic()
    tab.goto(file.as_uri())
    tab.wait_for_selector("#labels canvas")
    tab.evaluate("new Promise(requestAnimationFrame)")
    seconds = time.monotonic() - start
    metrics = {
        each["name"]: each["value"] for each in tools.send("Performance.getMetrics")["metrics"]
    }
    tab.close()
    return seconds, metrics["TaskDuration"]


def measured(browser: Browser, file: Path, *fleet: int) -> list[object]:
    engine, figures = Engine(CONFIG), Figures(CONFIG)
    report, spent, events = Report(engine, figures, "benchmark"), np.zeros(2), 0
    for columns in batches(*fleet):
        times = [time.process_time()]
        figures.record(results := engine.process(columns))
        times.append(time.process_time())
        report.record(results)
        spent += np.diff([*times, time.process_time()])
        events += len(results)
    start = time.process_time()
    size = file.write_bytes(report.html().encode())
    writing = time.process_time() - start
    opened = np.median([opening(browser, file) for _ in range(3)], axis=0).tolist()
    costs = (round(1e9 * seconds / events) for seconds in spent)
    return [f"{fleet[0]:,} x {fleet[1]}", f"{events:,}", *costs, writing, size / 1e6, *opened]


def main(data: Path | None) -> None:
    if not (chromium := shutil.which("chromium")):
        print("The report's benchmark needs Chromium.")
        return
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as folder:
        browser, file = playwright.chromium.launch(executable_path=chromium), Path(folder, "r.html")
        measured(browser, file, 10, 2, 100)  # loads the kernels
        rows = [measured(browser, file, *fleet) for fleet in FLEETS]
    costs = ["engine and summary, ns/event", "report, ns/event", "s to write"]
    header = [
        "series x horizons",
        "events",
        *costs,
        "MB (under 5)",
        "s to open (under 2)",
        "of CPU",
    ]
    show("The report", header, rows)
