"""How sharp `auto` is on real streams, and how fast each calibrator is beside its peers."""

import importlib
import itertools
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock, patch

import numpy as np
import pandas as pd

from benchmarks.arrivals import ARRIVALS, Arrival
from benchmarks.harness import fastest, show
from benchmarks.peers import river_loop
from stream_cp import Monitor
from stream_cp.config import parse_config
from stream_cp.config.calibrator import METHODS
from stream_cp.evaluation import comparison

ROWS, WARM_UP = 6000, 500
TARGETS = {0: (0.66, 1.02, 0.01), 50: (0.76, 1.03, 0.02)}  # by delay: mean, worst, coverage gap
ARRIVAL_TARGETS = {"at once": 0.66, "50 late": 0.76, "batches of 24": 0.69, "batches of 500": 0.82}
COUNTERPARTS = {
    "window": "split_conformal.SplitConformal",
    "nexcp": "nex_conformal.NExConformal",
    "dtaci": "faci.FACI",
    "sf_ogd": "ogd.ScaleFreeOGD",
    "saocp": "saocp.SAOCP",
}


def main(data: Path | None) -> None:
    if data:
        sharpness(data)
        arrivals(data)
        german_prices(data / "panels" / "epex_de.parquet")
        published_tracking(data / "tables" / "pid_amzn.csv")
    speed_of_auto()
    speed_of_named_methods()


def scorecards(data: Path) -> pd.DataFrame:
    """Every method on every stream, with its interval score over the best peer's."""
    best = pd.read_csv(data / "peer-scores.csv").groupby(["stream", "delay"]).interval_score.min()
    rows = []
    for (stream, delay), peer_score in best.items():
        table = pd.read_csv(data / "streams" / f"{stream}.csv", nrows=ROWS)
        events = comparison.delay_labels(dict(table[["prediction", "label"]]), delay)
        for method in METHODS:
            config = parse_config({"calibrator": {"method": method}})
            card = comparison.score(config, comparison.outcomes_of(config, [events]), WARM_UP)
            rows.append((method, stream, delay, card.interval_score / peer_score, card.coverage))
    return pd.DataFrame(rows, columns=["method", "stream", "delay", "ratio", "coverage"])


def summary(cards: pd.DataFrame) -> Iterator[str]:
    for _, late in cards.groupby("delay"):
        yield f"{np.exp(np.log(late.ratio).mean()):.3f}"
        yield f"{late.ratio.max():.3f}"
        yield f"{late.coverage.min():.3f}-{late.coverage.max():.3f}"


def sharpness(data: Path) -> None:
    cards = scorecards(data)
    show(
        "auto on each stream: interval score over the best peer's, and coverage",
        ["stream", "labels at once", "coverage", "50 late", "coverage"],
        (
            [stream, *(f"{each:.3f}" for each in rows[["ratio", "coverage"]].to_numpy().flat)]
            for stream, rows in cards[cards.method == "auto"].groupby("stream")
        ),
    )
    targets = [
        text
        for mean, worst, gap in TARGETS.values()
        for text in (f"{mean}", f"{worst}", f"{0.9 - gap:.2f}-{0.9 + gap:.2f}")
    ]
    methods = [[method, *summary(rows)] for method, rows in cards.groupby("method", sort=False)]
    show(
        "Each method over all streams: geometric mean and worst of that ratio, and coverage",
        ["method", "at once", "worst", "coverage", "50 late", "worst", "coverage"],
        [["target for auto", *targets], *methods],
    )


def arrivals(data: Path) -> None:
    """`auto` under each way for labels to arrive, with and without the streams' timestamps."""
    best = pd.read_csv(data / "peer-scores.csv").groupby(["stream", "delay"]).interval_score.min()
    rows = []
    for arrival, timed in itertools.product(ARRIVALS, (False, True)):
        cards = []
        for stream in best.index.unique("stream"):
            table = pd.read_csv(data / "streams" / f"{stream}.csv", nrows=ROWS)
            times = seconds(table.timestamp) if timed and "timestamp" in table else None
            events = arrival.events(table.prediction, table.label, times)
            score, coverage = arrival.score(events)
            peer = best[stream, arrival.delay] if arrival.batch == 1 else arrival.best_rival(events)
            cards.append((score / peer, coverage))
        ratios, coverages = np.transpose(cards)
        figures = np.exp(np.log(ratios).mean()), ratios.max(), *np.sort(coverages)[[0, -2, -1]]
        target = ARRIVAL_TARGETS[arrival.name]
        rows.append([arrival.name, timed, target, *(f"{each:.3f}" for each in figures)])
    show(
        "auto over the best peer, or in batches over the best of four named methods",
        ["labels", "timed", "target", "mean", "worst", "least coverage", "second most", "most"],
        rows,
    )


def seconds(times: pd.Series) -> pd.Series:
    return (pd.to_datetime(times) - pd.Timestamp(0)).dt.total_seconds()


def german_prices(path: Path) -> None:
    """Each hour is a key. CRPS is twice the mean pinball loss at the deciles, over 2023."""
    table, deciles = pd.read_parquet(path), np.arange(1, 10) / 10
    rows = []
    for method in ("auto", "window"):
        monitor = Monitor(calibrator={"method": method}, distribution={"quantiles": deciles})
        days = Arrival("daily", 0, 24, 0).events(table.prediction, table.label, seconds(table.date))
        results = monitor.process(**days, keys=table.hour.to_numpy()[days["ids"]])
        errors = table.label.to_numpy()[:, None] - results.quantiles[results.predicted]
        losses = np.maximum(deciles * errors, (deciles - 1) * errors)
        rows.append(
            [method, f"{2 * losses[pd.to_datetime(table.date).dt.year == 2023].mean():.2f}"]
        )
    published = [["target", 9.3], ["the best published method; their average", "9.75; 9.25"]]
    show("German day-ahead prices", ["", "CRPS"], [*published, *rows])


def published_tracking(path: Path) -> None:
    table = pd.read_csv(path)
    monitor = Monitor(calibrator={"method": "tracking"}, score={"kind": "signed"})
    judged = monitor.process(table.ar, table.label).outcomes[101:]
    show(
        "Quantile tracking on Amazon's share price (Angelopoulos, Candès and Tibshirani, 2023)",
        ["", "published", "allowed", "measured"],
        [
            ["coverage", 0.894, "0.005 off", judged["covered"].mean()],
            ["mean width", 17.6, "5% off", judged["size"].mean()],
            ["median width", 13.3, "5% off", np.median(judged["size"])],
        ],
    )


def seasonal_stream(size: int) -> tuple[np.ndarray, np.ndarray]:
    """Predictions and labels with a daily cycle, so that all of `auto` is at work."""
    cycle = 10 * np.sin(np.arange(size) * np.pi / 12)
    return 100 + cycle, 100 + 1.2 * cycle + np.random.default_rng(0).normal(size=size)


def processing(method: str, size: int) -> Callable[[], object]:
    predictions, labels = seasonal_stream(size)
    Monitor(calibrator={"method": method})  # compiles
    return lambda: Monitor(calibrator={"method": method}).process(predictions, labels).lower


def speed_of_auto(size: int = 200_000, keys: int = 100) -> None:
    predictions, labels = (column.tolist() for column in seasonal_stream(size))
    ours, river = fastest(processing("auto", size), lambda: river_loop(predictions, labels))
    full = Monitor()
    full.process(*seasonal_stream(5000 * keys), keys=np.arange(keys).repeat(5000))
    show(
        "auto with drift detection, beside river's RegressionJackknife and ADWIN",
        ["", "target", "measured"],
        [
            ["us an event: auto, river", "", f"{ours / size * 1e6:.2f}, {river / size * 1e6:.2f}"],
            ["times as fast", 3.5, river / ours],
            ["KB a full key", 30, len(full.snapshot()) / keys / 1000],
        ],
    )


def online_conformal() -> dict[str, Any]:
    """The package's classes. Its forecasting library needs an old numpy and plays no part here."""
    stand_ins = dict.fromkeys(
        ("merlion.models.forecast.base", "merlion.utils", "tqdm"), MagicMock()
    )
    stand_ins["online_conformal.enbpi"] = MagicMock(EnbMixIn=type("EnbMixIn", (), {}))
    importlib.import_module("scipy.special")  # `patch.dict` forgets what is imported inside it
    with tempfile.TemporaryDirectory() as folder:
        install = ["pip", "install", "--quiet", "--no-deps", "--target", folder]
        subprocess.run(
            [sys.executable, "-m", "uv", *install, "online-conformal==1.0.2"], check=True
        )
        with patch.dict(sys.modules, stand_ins), patch.object(sys, "path", [folder, *sys.path]):
            places = {method: place.split(".") for method, place in COUNTERPARTS.items()}
            return {
                method: getattr(importlib.import_module(f"online_conformal.{module}"), name)
                for method, (module, name) in places.items()
            }


def stepping(predictor: Any, size: int) -> Callable[[], None]:
    predictions, labels = ([pd.Series([value]) for value in each] for each in seasonal_stream(size))

    def run() -> None:
        peer = predictor(None, None, coverage=0.9, max_scale=10)
        for prediction, label in zip(predictions, labels, strict=True):
            peer.predict(horizon=1)
            peer.update(label, prediction, horizon=1)

    return run


def speed_of_named_methods(size: int = 50_000, peer_size: int = 2000) -> None:
    peers, rows = online_conformal(), []
    for method in METHODS:
        rivals = [stepping(peers[method], peer_size)] if method in peers else []
        ours, *theirs = fastest(processing(method, size), *rivals, rounds=3)
        ours *= 1e6 / size
        peer = [each * 1e6 / peer_size for each in theirs]
        rows.append([method, ours, *([peer[0], 50, f"{peer[0] / ours:.0f}"] if peer else [""] * 3)])
    show(
        "Each method with drift detection, beside online-conformal 1.0.2 without",
        ["method", "us an event", "online-conformal", "target", "times as fast"],
        rows,
    )
