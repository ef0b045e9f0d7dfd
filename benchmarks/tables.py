"""What each of `replay`'s ways with a table costs, beside the engine alone on the same events."""

import contextlib
import io
import os
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from benchmarks.harness import fastest, show
from stream_cp import Monitor
from stream_cp_connectors.cli import execute

HORIZONS, CUTOFFS = 7, 40
SERIES = (10, 1000)
JOBS = {
    "forecasts": {
        "in time order": "replay sorted.csv",
        "sorted by series": "replay by_series.csv",
        "labels in a file": "replay unlabelled.csv --labels actuals.csv",
        "--table, CSV": "replay sorted.csv --table out.csv",
        "--table, Parquet": "replay sorted.csv --table out.parquet",
        "--state": "replay sorted.csv --state out.state",
        "--json": "replay sorted.csv --json",
        "--report": "replay sorted.csv --report out.html",
        "compare, all methods": "compare sorted.csv",
    },
    "payments": {
        "a rare class, labels in the rows": "replay payments.csv",
        "chargebacks in a file": "replay scores.csv --labels chargebacks.csv -c maturing.toml",
        "the same with --table": "replay scores.csv --labels chargebacks.csv -c maturing.toml "
        "--table out.csv",
    },
}


def forecasts(series: int) -> pd.DataFrame:
    """Naive forecasts of random walks, in time order."""
    cutoff, key, step = np.indices((CUTOFFS, series, HORIZONS)).reshape(3, -1)
    walks = np.random.default_rng(0).normal(size=(series, CUTOFFS + HORIZONS)).cumsum(axis=1)
    days, sales = pd.date_range("2026-01-01", periods=CUTOFFS + HORIZONS), (100 + walks).round(2)
    columns = {"key": np.char.add("s", key.astype(str)), "timestamp": days[cutoff]}
    columns |= {"target_time": days[cutoff + step + 1], "prediction": sales[key, cutoff]}
    return pd.DataFrame(columns | {"label": sales[key, cutoff + step + 1]})


def payments(rows: int) -> pd.DataFrame:
    random = np.random.default_rng(0)
    risk = random.beta(0.1, 8, rows).round(6)
    times = pd.date_range("2026-01-01", "2026-03-01", periods=rows).floor("s")
    columns = {"id": np.char.add("p", np.arange(rows).astype(str)), "timestamp": times}
    return pd.DataFrame(columns | {"probability": risk, "label": 1 * (random.random(rows) < risk)})


def write_files(series: int) -> dict[str, pd.DataFrame]:
    """Into the current folder. Returns each group of jobs' events."""
    table = forecasts(series)
    paid = payments(len(table))
    fraud = paid[paid.label == 1].drop(columns="probability")
    files = {
        "sorted": table,
        "by_series": table.sort_values(["key", "timestamp"], kind="stable"),
        "unlabelled": table.drop(columns="label"),
        "actuals": table[["key", "target_time", "label"]].drop_duplicates(),
        "payments": paid,
        "scores": paid.drop(columns="label"),
        "chargebacks": fraud.assign(timestamp=fraud.timestamp + pd.Timedelta("2D")),
    }
    for name, frame in files.items():
        frame.to_csv(f"{name}.csv", index=False)
    Path("maturing.toml").write_text('[join]\nmatures = "7d"\ndefault_label = 0\n')
    return {"forecasts": table, "payments": paid}


def engine_alone(frame: pd.DataFrame) -> Callable[[], object]:
    table = pa.table(frame).combine_chunks()
    columns = {name: table[name].chunk(0) for name in table.column_names}

    def run() -> None:
        monitor = Monitor()
        monitor.process(**columns)
        monitor.flush()

    return run


def command(line: str) -> None:
    Path("out.state").unlink(missing_ok=True)
    with contextlib.redirect_stdout(io.StringIO()):
        if status := execute(line.split()):
            raise RuntimeError(f"{line} ended with {status}")


def costs(series: int, rounds: int) -> dict[str, str]:
    found = {}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for group, frame in write_files(series).items():
            jobs = {f"{group}: `Monitor.process`": engine_alone(frame)}
            jobs |= {name: partial(command, line) for name, line in JOBS[group].items()}
            seconds = fastest(*jobs.values(), rounds=rounds)
            for name, spent in zip(jobs, seconds, strict=True):
                found[name] = f"{1e6 * spent / len(frame):.1f} ({spent / seconds[0]:.1f})"
    return found


def main(data: Path | None) -> None:
    """`SERIES=10,10000` in the environment sets the sizes."""
    sizes = [int(each) for each in os.environ.get("SERIES", "").split(",") if each] or SERIES
    columns = [costs(series, rounds=3 if series < 100 else 1) for series in sizes]
    show(
        "CPU microseconds a row (times the engine alone)",
        ["", *(f"{series * HORIZONS * CUTOFFS:,} rows" for series in sizes)],
        [[name, *(column[name] for column in columns)] for name in columns[0]],
    )
