"""A new user's first commands, with no kernel compiled yet, and the same commands again."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import show


def write_files(folder: Path) -> None:
    """One stream of errors; and a table as Nixtla's `cross_validation` gives it."""
    rng = np.random.default_rng(0)
    stream = pd.DataFrame({"prediction": 0.0, "label": rng.normal(size=5000)})
    stream.to_csv(folder / "stream.csv", index=False)
    series, cutoff, ahead = np.indices((50, 6, 7)).reshape(3, -1)
    cutoffs = pd.Timestamp("2024-01-01") + pd.to_timedelta(7 * cutoff, "D")
    table = {
        "unique_id": series,
        "ds": cutoffs + pd.to_timedelta(ahead + 1, "D"),
        "cutoff": cutoffs,
        "y": rng.normal(size=len(series)),
        "Naive": 0.0,
        "Naive-lo-90": -1.5,
        "Naive-hi-90": 1.5,
    }
    pd.DataFrame(table).to_csv(folder / "table.csv", index=False)


def first_and_second(folder: Path, *arguments: str) -> list[float]:
    command, seconds = [Path(sys.executable).with_name("stream-cp"), *arguments], []
    settings = os.environ | {"STREAM_CP_CACHE_DIR": tempfile.mkdtemp(dir=folder)}
    for _ in range(2):
        start = time.perf_counter()
        subprocess.run(command, cwd=folder, env=settings, check=True, capture_output=True)
        seconds.append(time.perf_counter() - start)
    return seconds


def main(data: Path | None) -> None:
    commands = {
        "replay of one stream": ("replay", "stream.csv"),
        "replay of a Nixtla table, with the model's own intervals": ("replay", "table.csv"),
        "demo, for one second": ("demo", "--seconds", "1", "--set", "metrics.listen=127.0.0.1:0"),
    }
    with tempfile.TemporaryDirectory() as folder:
        write_files(Path(folder))
        rows = [(name, *first_and_second(Path(folder), *words)) for name, words in commands.items()]
    show("Seconds by the clock", ["command", "first (target: 10)", "second"], rows)
