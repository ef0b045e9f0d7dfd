"""How well intervals from a stale copy cover, when the engine is told what was served."""

from collections import deque
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.harness import show
from stream_cp import Monitor
from stream_cp.config import parse_config
from stream_cp.engine import Engine
from stream_cp.engine.preview.changes import ChangeTracker
from stream_cp.engine.preview.replica import Replica, ReplicaSettings

ROWS, WARM_UP, FRESH_ROWS = 6000, 500, 500
STALE, UPDATE_EVERY = 1000, 20  # events
COVERAGE = 0.9


class Served(NamedTuple):
    """Each row's interval, and how many labels the engine counted as covered."""

    lower: np.ndarray
    upper: np.ndarray
    reported: int


def serve(
    predictions: np.ndarray, labels: np.ndarray, times: np.ndarray, stale: int, every: int
) -> Served:
    """Answer from tables made `stale` events ago, and new ones after `every` events."""
    config = parse_config({"coverage": COVERAGE})
    engine, replica = Engine(config), Replica(ReplicaSettings.of(config))
    tracker, in_flight, ends = ChangeTracker(engine), deque(), []
    for start in range(0, len(labels), every):
        tracker.find()
        in_flight.append(tracker.take(1))
        if len(in_flight) > stale // every:
            replica.store(*in_flight.popleft())
        rows = slice(start, start + every)
        events = {"prediction": predictions[rows], "timestamp": times[rows]}
        band = replica.process(events).bands[:, 0]
        ends.append(served := {"served_lower": band["lower"], "served_upper": band["upper"]})
        engine.process(events | served | {"label": labels[rows]})
    lower, upper = (np.concatenate([each[end] for each in ends]) for end in ends[0])
    return Served(lower, upper, engine.counters()["covered"])


def coverages(served: Served, labels: np.ndarray) -> tuple[float, float, float]:
    """Of all rows as clients saw it, and as reported; and of bounded ones after the warm-up."""
    covered = (served.lower <= labels) & (labels <= served.upper)
    bounded = np.isfinite(served.upper - served.lower)
    return (
        covered.mean(),
        served.reported / len(labels),
        covered[WARM_UP:][bounded[WARM_UP:]].mean(),
    )


def fresh_score_ratio(predictions: np.ndarray, labels: np.ndarray, times: np.ndarray) -> float:
    """Over the last rows, the interval score of a copy that misses no event, over the engine's."""
    monitor, past = Monitor(coverage=COVERAGE), slice(-FRESH_ROWS)
    monitor.process(predictions[past], labels[past], timestamps=times[past])
    replica, tracker = Replica(ReplicaSettings.of(monitor.config)), ChangeTracker(monitor.engine)
    copy, scores = Monitor.around(replica), np.zeros(2)
    for prediction, label, time in np.column_stack([predictions, labels, times])[-FRESH_ROWS:]:
        tracker.find()
        replica.store(*tracker.take(1))
        for place, each in enumerate((copy, monitor)):
            interval = each.predict(prediction, timestamp=time)
            miss = max(interval.lower - label, label - interval.upper, 0)
            scores[place] += interval.width + 2 / (1 - COVERAGE) * miss
        monitor.observe(label)
    return scores[0] / scores[1]


def main(data: Path | None) -> None:
    if not data:
        return
    rows = []
    for path in sorted((data / "streams").glob("*.csv")):
        table = pd.read_csv(path, nrows=ROWS)
        predictions, labels = table["prediction"].to_numpy(float), table["label"].to_numpy(float)
        stream = predictions, labels, 1e9 + np.arange(len(labels))
        seen, reported, behind = coverages(serve(*stream, STALE, UPDATE_EVERY), labels)
        assert seen == reported
        *_, renewed = coverages(serve(*stream, 0, STALE), labels)
        figures = (f"{each:.3f}" for each in (behind, renewed, fresh_score_ratio(*stream)))
        rows.append([path.stem, len(labels), *figures])
    show(
        f"Coverage as served and as reported; the target is {COVERAGE} ± 0.015",
        ["stream", "rows", "always 1,000 behind", "renewed every 1,000", "a fresh copy's score"],
        rows,
    )
