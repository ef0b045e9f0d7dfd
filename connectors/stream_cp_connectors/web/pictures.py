"""Cells and forecasts, as the columns that the page draws. In JSON, what is not finite is null."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_cp_connectors.web.history import RECENT_MISSES, History

View = dict[str, Any]
Floats = NDArray[np.float64]

FEWEST_MISSES = 2  # that must be expected in a window, for its coverage to be drawn
STRAY = 0.05  # of the whole span: a time that lags further behind is out of order


def stream_picture(history: History, row: int, most: int) -> View | None:
    """One stream's labels, coverage and evidence over time, in at `most` so many points."""
    if not len(cells := history.traces.cells(row, most)):
        return None
    sample = cells["sample"]
    with np.errstate(divide="ignore", invalid="ignore"):
        evidence = np.log10(cells["evidence"].astype(float)).clip(None, 99).round(1)
        sizes = cells["size_sum"].astype(float) / cells["bounded"]
    picture = _axis(cells, history.live) | _coverage(history, cells)
    picture |= {"stride": int(cells["labels"].max()), "evidence": evidence}
    if np.isnan(sample["lower"]).all():
        return _listed(picture | {"size": sizes.round(2)})
    centres = _centres(sample["prediction"], sample["lower"], sample["upper"], sample["label"])
    values = {name: sample[name] for name in ("label", "lower", "upper")} | {"prediction": centres}
    unit = np.abs(sample["label"] - centres)
    return _listed(picture | _rounded(values, unit) | {"outcome": sample["outcome"]})


def fleet_picture(history: History) -> View | None:
    """The coverage of all streams together, over time."""
    if not len(cells := history.together.cells(0)):
        return None
    picture = _axis(cells, history.live) | _coverage(history, cells, len(history.names))
    ends_round = np.append(np.diff(picture["x"]) > 0, True)
    return _listed(picture | {name: picture[name][ends_round] for name in ("x", "coverage", "n")})


def fan(history: History, rows: Sequence[int]) -> View | None:
    """The latest forecast of some horizons, the shortest first, and the labels around it."""
    if len(rows) < 2 or max(rows) >= len(history.forecasts.table):
        return None
    latest = history.forecasts.table[rows]
    issued = np.fmax.reduce(latest["timestamp"][latest["known"]], initial=np.nan)
    # A horizon that the latest forecast left out must not show an older one's interval.
    part = latest["known"] & ~(latest["timestamp"] < issued - _issue_time_slack(latest))
    if part.sum() < 2 or np.isnan(latest["lower"][part]).all():
        return None
    rows, latest = np.array(rows)[part].tolist(), latest[part]
    traces, targets = history.traces.table[rows], latest["target_time"]
    lower, upper = latest["lower"], latest["upper"]
    past = history.traces.cells(rows[0])["sample"]
    past = past[(past["target_time"] < targets[0]) & (past["target_time"] >= _look_back(targets))]
    values = {
        "prediction": _centres(latest["prediction"], lower[:, 0], upper[:, 0], np.nan),
        "lower": lower.T,
        "upper": upper.T,
        "label": np.where(traces["last_target_time"] == targets, traces["last_label"], np.nan),
        "past_label": past["label"],
    }
    with np.errstate(invalid="ignore"):
        values = _rounded(values, (upper - lower).ravel())
    names = {"issued": float(issued), "horizon": [history.names[row].horizon for row in rows]}
    return _listed(names | values | {"time": targets, "past_time": past["target_time"]})


def _issue_time_slack(latest: NDArray[Any]) -> float:
    """The horizons of one forecast may be stamped a little apart."""
    steps = np.diff(np.unique(latest["target_time"]))
    return float(steps[steps > 0].min()) / 2 if (steps > 0).any() else 60.0


def _look_back(targets: Floats) -> float:
    return float(targets[0] - 2 * (targets[-1] - targets[0]))


def _axis(cells: NDArray[Any], live: bool) -> View:
    """Time if it runs forwards, and otherwise the events' positions."""
    times = cells["time"].copy()
    if len(times) > 2:  # one wild time moves nothing
        times[1:-1] = np.median([times[:-2], times[1:-1], times[2:]], axis=0)
    ordered = np.maximum.accumulate(times)
    span = ordered[-1] - ordered[0]
    if span > 0 and (live or np.mean(ordered - times > STRAY * span) < 0.1):
        x = ordered.round(3) if span < 10 * len(times) else ordered.round().astype(np.int64)
        return {"clock": "time", "x": x}
    return {"clock": "position", "x": np.maximum.accumulate(cells["position"])}


def _coverage(history: History, cells: NDArray[Any], least_window: int = 1) -> View:
    """Rolling coverage of the bounded intervals, and their number `n` in each window."""
    labels, bounded, covered = (
        np.append(0, cells[name].cumsum(dtype=np.int64))
        for name in ("labels", "bounded", "covered")
    )
    fewest, total = round(FEWEST_MISSES * history.recent_labels / RECENT_MISSES), int(labels[-1])
    window = max(min(history.recent_labels, total // 4), total // 64, fewest, least_window)
    starts = (labels.searchsorted(labels[1:] - window, "right") - 1).clip(0)
    count = bounded[1:] - bounded[starts]
    coverage = (covered[1:] - covered[starts]) / np.where(count >= fewest, count, np.nan)
    return {"window": window, "coverage": coverage.round(3), "n": count}


def _centres(predictions: Floats, lower: Floats, upper: Floats, fallback: Any) -> Floats:
    """Not every kind of model has a point forecast."""
    with np.errstate(invalid="ignore"):
        centres = np.where(np.isfinite(predictions), predictions, (lower + upper) / 2)
    return np.where(np.isfinite(centres), centres, fallback)


def _rounded(columns: dict[str, Floats], sizes: Floats) -> dict[str, Floats]:
    """To decimals enough for a thousandth of a typical one of `sizes`, whatever the unit."""
    if not len(sizes := sizes[np.isfinite(sizes) & (sizes > 0)]):
        return columns
    digits = min(3 - math.floor(math.log10(np.median(sizes))), 200)
    return {name: column.round(digits) for name, column in columns.items()}


def _listed(view: View) -> View:
    return {
        name: each.tolist() if isinstance(each, np.ndarray) else each for name, each in view.items()
    }
