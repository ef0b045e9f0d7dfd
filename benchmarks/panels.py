"""Many short series: pooled calibration against peers, and paths and totals."""

import csv
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from benchmarks.harness import show
from stream_cp.config import parse_config
from stream_cp.engine import Engine

PANELS = ("tourism_monthly", "tourism_quarterly", "m4_hourly", "births_daily", "pizza_daily")
DAY = 86_400.0
Floats = NDArray[np.float64]


class Panel(NamedTuple):
    """Forecasts and their labels, each by cutoff, series and horizon."""

    predictions: Floats
    labels: Floats

    def columns(self, step: float = 1, first: int = 0) -> dict[str, Any]:
        """A row for each forecast, with its label. Cutoffs are a day apart, and horizons `step`."""
        cutoff, series, ahead = np.indices(self.labels.shape).reshape(3, -1)
        return {
            "key": series,
            "horizon": ahead + 1,
            "timestamp": (first + cutoff) * DAY,
            "target_time": np.rint((first + cutoff + step * (ahead + 1)) * DAY),
            "prediction": self.predictions.ravel(),
            "label": self.labels.ravel(),
        }

    def apart(self) -> "Panel":
        """Only cutoffs whose horizons do not overlap. Run them with a step of `1 / horizons`."""
        return Panel(*(each[:: self.labels.shape[2]] for each in self))

    def run(
        self, step: float = 1, outputs: dict[str, Floats] | None = None, **settings: Any
    ) -> dict[str, Floats]:
        """The ends that were issued, by their field's name, in the panel's shape.

        `outputs`, such as quantiles, take the place of the predictions.
        """
        columns = self.columns(step)
        if outputs:
            del columns["prediction"]
            columns |= {name: each.reshape(-1, *each.shape[3:]) for name, each in outputs.items()}
        table = Engine(parse_config(settings)).process(columns).predictions_table()
        ends = (name for name in table.column_names if name.endswith(("lower", "upper")))
        return {
            name: np.asarray(table[name], np.float64).reshape(self.labels.shape) for name in ends
        }


def interval_score(lower: Any, upper: Any, labels: Any) -> Any:
    return upper - lower + 20 * np.maximum(np.maximum(lower - labels, labels - upper), 0)


def smoothed(series: Floats, season: int, cutoffs: int, horizons: int) -> Panel:
    """Seasonal exponential smoothing with fixed rates, at the last cutoffs of some series."""
    level = series[:, :season].mean(axis=1)
    seasonal, forecasts = series[:, :season] - level[:, None], []
    for now in range(season, series.shape[1] - horizons):
        place = now % season
        level = level + 0.3 * (series[:, now] - seasonal[:, place] - level)
        seasonal[:, place] += 0.2 * (series[:, now] - level - seasonal[:, place])
        forecasts.append(level[:, None] + seasonal[:, (now + 1 + np.arange(horizons)) % season])
    labels = sliding_window_view(series, horizons, axis=1)[:, -cutoffs:].swapaxes(0, 1)
    return Panel(np.maximum(forecasts[-cutoffs:], 0), labels)


def growth_series(count: int, length: int, seed: int) -> Floats:
    """Monthly series of many sizes, with trends, seasons and shocks that they share."""
    random, months = np.random.default_rng(seed), np.arange(length)
    steps = random.normal(0, 0.015, (count, length)) + random.normal(0, 0.008, length)
    trend = random.normal(7, 1.5, (count, 1)) + random.normal(0.004, 0.004, (count, 1)) * months
    seasons = random.normal(size=(count, 12)) * random.uniform(0.05, 0.4, (count, 1))
    noise = random.standard_t(5, (count, length)) * random.uniform(0.03, 0.15, (count, 1))
    return np.exp(trend + steps.cumsum(axis=1) + seasons[:, months % 12] + noise)


def growing(count: int = 300, cutoffs: int = 48, horizons: int = 12, seed: int = 0) -> Panel:
    return smoothed(growth_series(count, cutoffs + horizons + 60, seed), 12, cutoffs, horizons)


def sales_series(count: int, length: int, seed: int) -> Floats:
    """Daily sales, many of them zero."""
    random = np.random.default_rng(seed)
    days = 0.15 * np.sin(np.arange(length) * 2 * np.pi / 7) + random.normal(0, 0.15, length)
    drift = random.normal(0, 0.02, (count, length)).cumsum(axis=1)
    rates = np.exp(random.normal(0.2, 1, (count, 1)) + days + drift)
    return random.poisson(rates * random.gamma(8, 1 / 8, rates.shape)).astype(np.float64)


def counts(count: int = 80, cutoffs: int = 250, horizons: int = 7, seed: int = 0) -> Panel:
    return smoothed(sales_series(count, cutoffs + horizons + 60, seed), 7, cutoffs, horizons)


def _read(
    frame: pd.DataFrame, cutoff: str, key: str, time: str, prediction: str, label: str
) -> Panel:
    frame = frame.sort_values([cutoff, key, time])
    shape = frame[cutoff].nunique(), frame[key].nunique(), -1
    return Panel(*(frame[name].to_numpy(np.float64).reshape(shape) for name in (prediction, label)))


def normal_peer(panel: Panel) -> tuple[Floats, Floats]:
    """1.645 times the root mean square of each series' last 100 errors at that horizon."""
    squares, reach = (panel.labels - panel.predictions) ** 2, np.zeros(panel.labels.shape)
    for cutoff, ahead in np.ndindex(squares.shape[::2]):
        if known := max(cutoff - ahead, 0):
            recent = squares[max(known - 100, 0) : known, :, ahead]
            reach[cutoff, :, ahead] = 1.645 * np.sqrt(recent.mean(axis=0))
    return np.maximum(panel.predictions - reach, 0), panel.predictions + reach


def split_conformal(panel: Panel) -> tuple[Floats, Floats]:
    """For cutoffs that do not overlap: one quantile of all past errors, at each horizon.

    Errors are in units of their series' mean absolute error. With fewer than 50 at a horizon,
    its neighbours' are added.
    """
    errors, reach = np.abs(panel.labels - panel.predictions), np.full(panel.labels.shape, np.inf)
    for cutoff, ahead in np.ndindex(errors[1:].shape[::2]):
        past = errors[: cutoff + 1]
        unit, near = past.mean(axis=(0, 2)) + 1e-9, 25 // past[..., 0].size
        scores = np.sort(past[..., max(ahead - near, 0) : ahead + near + 1] / unit[:, None], None)
        rank = min(int(np.ceil(0.9 * (len(scores) + 1))), len(scores))
        reach[cutoff + 1, :, ahead] = scores[rank - 1] * unit
    return np.maximum(panel.predictions - reach, 0), panel.predictions + reach


def judge(
    panel: Panel, lower: Floats, upper: Floats, scored: slice | None = None
) -> tuple[float, Floats]:
    """The mean interval score in each series' mean absolute error, and each horizon's coverage.

    By default, with H horizons, the first H + 1 cutoffs are not `scored`.
    """
    scored = scored or slice(panel.labels.shape[2] + 1, None)
    unit = np.abs(panel.labels - panel.predictions).mean(axis=(0, 2), keepdims=True)
    scores = interval_score(lower, upper, panel.labels) / unit
    covered = (lower <= panel.labels) & (panel.labels <= upper)
    return scores[scored].mean(), covered[scored].mean(axis=(0, 1))


def _panels(data: Path | None) -> Iterator[tuple[str, Panel, float]]:
    """Each panel, and its best peer's score."""
    for name, panel in (("simulated growth", growing()), ("simulated counts", counts())):
        yield name, panel, judge(panel, *normal_peer(panel))[0]
    if data:
        with (data / "panels" / "peer-scores.csv").open() as file:
            peers = list(csv.DictReader(file))
        for name in PANELS:
            frame = pd.read_parquet(data / "panels" / f"{name}.parquet")
            best = min(float(peer["interval_score"]) for peer in peers if peer["panel"] == name)
            yield name, _read(frame, "cutoff", "unique_id", "ds", "SeasonalES", "y"), best


def sharpness(data: Path | None) -> None:
    rows, ratios = [], []
    for name, panel, peer in _panels(data):
        pooled, alone = (
            judge(panel, **panel.run(interval={"minimum": 0}, calibrator={"pool": pool}))
            for pool in (True, False)
        )
        by_horizon = f"{pooled[1].min():.3f}-{pooled[1].max():.3f}"
        rows.append((name, pooled[0] / peer, pooled[1].mean(), by_horizon, alone[0] / peer))
        ratios += [pooled[0] / peer] * (name in PANELS)
    if ratios:
        rows.append(("geometric mean of the real ones", np.exp(np.log(ratios).mean()), "", "", ""))
    header = "panel", "score over the best peer's", "coverage", "by horizon", "with no pool"
    show("Pooled calibration at 90%", header, rows)


def short_tables(data: Path | None) -> None:
    """Cutoffs that do not overlap, as `cross_validation` has them by default."""
    rows = []
    for name, whole, _ in _panels(data):
        panel = Panel(*(each[:6] for each in whole.apart()))
        ends = panel.run(1 / panel.labels.shape[2], interval={"minimum": 0})
        row: list[object] = [name, len(panel.labels)]
        for scored in (slice(1, 2), slice(1, None)):
            score, coverage = judge(panel, **ends, scored=scored)
            row += [score / judge(panel, *split_conformal(panel), scored)[0], coverage.mean()]
        rows.append(row)
    header = "panel", "cutoffs", "the second", "coverage", "all but the first", "coverage"
    show("Short tables: the score over a pooled split-conformal quantile's", header, rows)


def flusight(data: Path) -> None:
    frame = pd.read_parquet(data / "panels" / "flusight.parquet")
    frame = frame[(frame.model == "FluSight-ensemble") & (frame.location != "US")].dropna()
    frame = frame.sort_values(["reference_date", "location", "horizon"])
    target = pd.to_datetime(frame.target_end_date)
    columns = {
        "key": frame.location,
        "horizon": frame.horizon,
        "timestamp": pd.to_datetime(frame.reference_date),
        "target_time": target,
        "label_time": target + pd.Timedelta(days=1),
        "label": frame.label,
    }
    quantiles = frame.filter(regex=r"^q0\.")
    levels = [float(name[1:]) for name in quantiles]
    ends = {"the hub's own": (frame["q0.05"].to_numpy(), frame["q0.95"].to_numpy())}
    for name, outputs, score in (
        (
            "from two quantiles",
            {"quantile_low": frame["q0.05"], "quantile_high": frame["q0.95"]},
            {},
        ),
        ("from all 23", {"quantiles": quantiles.to_numpy()}, {"levels": levels}),
    ):
        engine = Engine(parse_config({"interval": {"minimum": 0}, "score": score}))
        table = engine.process(columns | outputs).predictions_table()
        ends[name] = np.asarray(table["lower"]), np.asarray(table["upper"])
    labels, issued = frame.label.to_numpy(), frame.reference_date
    for title, scored in (
        ("from September 2024", issued >= "2024-09"),
        ("in its first season, from 20 November", issued.between("2023-11-20", "2024-09")),
    ):
        rows = [
            (
                name,
                float(interval_score(lower, upper, labels)[scored].mean()),
                ((lower <= labels) & (labels <= upper))[scored].mean(),
            )
            for name, (lower, upper) in ends.items()
        ]
        show(f"FluSight's ensemble, {title}", ("interval", "score", "coverage"), rows)


def paths(name: str, panel: Panel, step: float, skipped: int) -> tuple[object, ...]:
    horizons, labels = panel.labels.shape[2], panel.labels
    ends = panel.run(step, interval={"paths": True, "totals": [7]})
    bonferroni = panel.run(step, coverage=1 - 0.1 / horizons)
    unit = np.abs(labels - panel.predictions).mean(axis=0)

    def figures(lower: Floats, upper: Floats) -> str:
        whole = ((lower <= labels) & (labels <= upper)).all(axis=2)[skipped:].mean()
        return f"{whole:.3f}; {np.median(((upper - lower) / unit)[skipped:].mean(axis=2)):.2f}"

    sums = labels[:, :, :7].sum(axis=2)
    held = (ends["total_7_lower"][:, :, 6] <= sums) & (sums <= ends["total_7_upper"][:, :, 6])
    return (
        name,
        figures(ends["lower"], ends["upper"]),
        figures(ends["path_lower"], ends["path_upper"]),
        figures(bonferroni["lower"], bonferroni["upper"]),
        held[skipped:].mean(),
    )


def main(data: Path | None) -> None:
    sharpness(data)
    short_tables(data)
    rows = [paths("simulated growth", growing(), 1, 14)]
    if data:
        flusight(data)
        frame = pd.read_parquet(data / "panels" / "pangu.parquet")
        pangu = _read(frame, "origin", "key", "target_time", "prediction", "label")
        rows.append(paths("Pangu", pangu, 0.25, 365))
    header = "panel", "intervals", "path band", "Bonferroni", "totals of 7 covered"
    show("Whole paths covered; median width, in mean absolute errors", header, rows)
