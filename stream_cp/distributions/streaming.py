"""The predictive distribution of each prediction, and how it fared.

Where the calibrator has its own forecast, as `auto` has, the distribution is that: see `curve`.

Otherwise it is the split conformal one, whose points are the prediction plus its spread times each
of the key's latest standardised residuals: see `PredictiveDistribution`. The residuals are kept
sorted, for quantiles, and in order of arrival, so that a late label is judged as it was issued.
"""

import math
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stream_cp.addons import Addon, AddonCall
from stream_cp.buffers.sorted_table import column, table_words
from stream_cp.buffers.sorting import count_up_to
from stream_cp.calibrators.outline import (
    ANCHORS,
    OUTSIDE,
    chance_below,
    find_anchors,
    rank_of_label,
)
from stream_cp.config import Config
from stream_cp.config.distribution import WIDTH_CONFIDENCES
from stream_cp.config.score import UNION
from stream_cp.distributions.curve import CURVE, crps_of, draw, quantile_of
from stream_cp.distributions.issued import IssuedCurve, IssuedResiduals
from stream_cp.distributions.predictive import PredictiveDistribution
from stream_cp.distributions.residuals import RESIDUALS, check_residuals, compare, learn
from stream_cp.native.hashing import uniform
from stream_cp.native.heap import block_address, block_of, floats, resize
from stream_cp.native.jit import kernel
from stream_cp.native.pointers import address_of, move_bytes, numbers_at, record_at, scratch
from stream_cp.native.records import Record, record
from stream_cp.native.tables import TABLE, cell
from stream_cp.parts import OUTLINE
from stream_cp.rank import ROUNDING_GUARD, conformal_rank

FARTHEST = 1e100

SETTINGS = record(
    window=np.int64,
    max_delay=np.int64,
    quantiles=TABLE,
    thresholds=TABLE,
    minimum=np.float64,
    maximum=np.float64,
    published=np.bool_,
)
STATE = record(
    residuals=RESIDUALS,
    waiting=np.int64,  # split conformal ones whose labels have yet to come
    latest=block_of(CURVE),  # for the answer to a single prediction
)
FROZEN = record(
    learned=np.int64,
    tau=np.float64,  # 0 if no distribution was issued
    gaps=np.float64,
    outline=OUTLINE,  # none for a split conformal one
)
OUTLINE_SIZE, CURVE_WORDS = OUTLINE.itemsize, CURVE.itemsize // 8
ANNOUNCED = record(
    learned=np.int64,  # -1 for the calibrator's own forecast
    tau=np.float64,
    spread=np.float64,
    widths=(np.float64, len(WIDTH_CONFIDENCES)),
)
"""The quantiles and the chances of exceeding follow."""
ANNOUNCED_SIZE = ANNOUNCED.itemsize
JUDGED = record(pit=np.float64, crps=np.float64, known=np.bool_)


def announce(c: AddonCall) -> None:
    if c.forecast.gives > UNION:
        return
    anchors = scratch(ANCHORS)
    c.frozen.tau = c.announced.tau = uniform(c.event.entropy, 2)
    move_bytes(address_of(c.frozen.outline), address_of(c.event.outline), OUTLINE_SIZE)
    if find_anchors(c.event, c.frozen.outline, anchors):
        _announce_forecast(c, anchors)
    else:
        c.frozen.outline.scale = 0
        _announce_split(c)


@kernel
def _announce_forecast(c: AddonCall, anchors: Record) -> None:
    curve, outline, out, settings = scratch(CURVE), c.frozen.outline, c.announced, c.settings
    if settings.published:
        if not c.state.latest.block:
            resize(c.heap, c.state.latest, CURVE_WORDS)
        curve = record_at(block_address(c.heap, c.state.latest.block), CURVE)
    draw(curve, outline, anchors, c.event.prediction)
    out.learned = -1
    c.frozen.learned, c.frozen.gaps = 0, 0.0
    for at in range(len(WIDTH_CONFIDENCES)):
        beyond = (1 - WIDTH_CONFIDENCES[at]) / 2
        upper, lower = quantile_of(curve, 1 - beyond), quantile_of(curve, beyond)
        out.widths[at] = _within_bounds(settings, upper) - _within_bounds(settings, lower)
    figures = numbers_at(address_of(out) + ANNOUNCED_SIZE, np.float64)
    for at in range(settings.quantiles.size):
        quantile = quantile_of(curve, cell(settings.quantiles, at, np.float64))
        figures[at] = _within_bounds(settings, quantile)
    for at in range(settings.thresholds.size):
        threshold = cell(settings.thresholds, at, np.float64)
        score = (np.floor(threshold) + 0.5 if outline.whole else threshold) - c.event.prediction
        chance = min(max(chance_below(outline, anchors, score, True), OUTSIDE), 1 - OUTSIDE)
        figures[settings.quantiles.size + at] = _exceedance(settings, threshold, chance)


@kernel
def _exceedance(settings: Record, threshold: float, chance_up_to: float) -> float:
    if threshold < settings.minimum:
        return 1.0
    return (1 - chance_up_to) * (threshold < settings.maximum)


@kernel
def _within_bounds(settings: Record, point: float) -> float:
    return min(max(point, settings.minimum), settings.maximum)


@kernel
def _announce_split(c: AddonCall) -> None:
    residuals, out, settings = column(c.heap, c.state.residuals.sorted, 0), c.announced, c.settings
    count, centre, spread = len(residuals), c.event.prediction, c.forecast.spread
    tau = out.tau
    c.frozen.learned = out.learned = c.state.residuals.learned
    c.frozen.gaps, out.spread = c.state.residuals.gaps, spread
    c.state.waiting += 1

    for at in range(len(WIDTH_CONFIDENCES)):
        rank = conformal_rank(count, (1 + WIDTH_CONFIDENCES[at]) / 2)
        upper = _within_bounds(settings, centre + spread * _ranked(residuals, rank))
        lower = _within_bounds(settings, centre + spread * _ranked(residuals, count + 1 - rank))
        out.widths[at] = upper - lower
    figures = numbers_at(address_of(out) + ANNOUNCED_SIZE, np.float64)
    for at in range(settings.quantiles.size):
        weight = cell(settings.quantiles, at, np.float64) * (count + 1) - tau
        quantile = centre + spread * _ranked(residuals, math.ceil(weight * ROUNDING_GUARD))
        figures[at] = _within_bounds(settings, quantile)
    for at in range(settings.thresholds.size):
        threshold = cell(settings.thresholds, at, np.float64)
        chance = (count_up_to(residuals, _standardise(c, threshold)) + tau) / (count + 1)
        figures[settings.quantiles.size + at] = _exceedance(settings, threshold, chance)


def judge(c: AddonCall) -> None:
    if c.forecast.gives > UNION:
        return
    if not c.frozen.outline.scale:
        _judge_split(c)
        return
    anchors, curve, event, outline = scratch(ANCHORS), scratch(CURVE), c.event, c.frozen.outline
    if find_anchors(event, outline, anchors):
        residual, settings = event.label - event.prediction, c.settings
        draw(curve, outline, anchors, event.prediction)
        c.judged.pit = rank_of_label(
            settings, outline, anchors, event.label, residual, c.frozen.tau
        )
        c.judged.crps = crps_of(curve, event.label, settings.minimum, settings.maximum)
        c.judged.known = True


@kernel
def _judge_split(c: AddonCall) -> None:
    residuals, frozen, settings = c.state.residuals, c.frozen, c.settings
    lag, count = residuals.learned - frozen.learned, min(frozen.learned, settings.window)
    residual = _standardise(c, c.event.label)
    waits = lag > 0 or c.state.waiting > (frozen.tau > 0)  # this label did, or another may
    kept = settings.window + settings.max_delay * waits
    below, up_to, distance = learn(c.heap, residuals, settings.window, kept, residual)
    c.state.waiting -= frozen.tau > 0
    if not frozen.tau or not count or lag > settings.max_delay:
        return
    if lag:
        end = residuals.filled - 1 - lag
        issued = floats(c.heap, residuals.history)[end - count : end]
        below, up_to, distance = compare(issued, residual)
    c.judged.pit = (below + frozen.tau * (up_to - below + 1)) / (count + 1)
    c.judged.crps = c.forecast.spread * max(distance - frozen.gaps / count, 0.0) / count
    c.judged.known = True


@kernel
def _standardise(c: AddonCall, label: float) -> float:
    return min(max((label - c.event.prediction) / c.forecast.spread, -FARTHEST), FARTHEST)


@kernel
def _ranked(residuals: Any, rank: int) -> float:
    return -np.inf if rank < 1 else np.inf if rank > len(residuals) else residuals[rank - 1]


def issued_words(state: Any, announced: Any, window: int) -> tuple[int, int]:
    """Where in the heap the distribution of the event just taken starts, and its length."""
    if announced["learned"] < 0:
        return state["latest"]["block"], CURVE_WORDS
    residuals, count = state["residuals"], min(announced["learned"], window)
    since = residuals["learned"] - announced["learned"]
    return residuals["history"]["block"] + residuals["filled"] - since - count, count


def as_issued(
    config: Config, words: NDArray[Any], state: np.void, announced: np.void, centre: float
) -> PredictiveDistribution:
    """The distribution of the event just taken, from the heap's `words` and its key's state."""
    start, count = issued_words(state, announced, config.distribution.window)
    kind = IssuedCurve if announced["learned"] < 0 else IssuedResiduals
    tau, spread = float(announced["tau"]), float(announced["spread"])
    return kind(
        (words[start : start + count].tobytes(), tau, centre, spread, config.interval.bounds)
    )


def build(config: Config) -> Addon:
    asked = config.distribution
    lists = {"quantiles": asked.quantiles, "exceedance": asked.thresholds}

    def announced_columns(rows: NDArray[Any]) -> dict[str, Any]:
        absent = pa.array(rows["tau"] == 0)
        return {
            field: pa.StructArray.from_arrays(
                list(rows[field].T), [f"{name:.15g}" for name in names], mask=absent
            )
            for field, names in lists.items()
            if names
        }

    def judged_columns(rows: NDArray[Any]) -> dict[str, Any]:
        names = ("pit", "crps") if asked.published else ()
        return {name: pa.array(rows[name], mask=~rows["known"]) for name in names}

    values = {
        "published": asked.published,
        "window": asked.window,
        "max_delay": asked.max_delay,
        "quantiles": np.array(asked.quantiles, np.float64),
        "thresholds": np.array(asked.thresholds, np.float64),
        "minimum": config.interval.bounds[0],
        "maximum": config.interval.bounds[1],
    }
    return Addon(
        {"announce": announce, "judge": judge},
        SETTINGS,
        values,
        STATE,
        FROZEN,
        heap_words=table_words(1, 2 * asked.window + asked.max_delay + 8) + 2 * CURVE_WORDS,
        version=2,
        migrations={1: lambda stored: stored},
        check=lambda stored: check_residuals(stored.under("state.residuals"), asked.window),
        announced=ANNOUNCED,
        announced_lists={field: len(names) for field, names in lists.items()},
        judged=JUDGED,
        announced_columns=announced_columns,
        judged_columns=judged_columns,
    )
