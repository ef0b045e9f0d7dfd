"""The pool's forecast of one prediction's error: a centre, a scale and a shape.

Centre and log scale are regressions on the series' history, in the series' unit. Each horizon of a
pool has its own weights and shape. A label that cannot be negative has errors skewed upwards, the
more so the nearer it is to zero.
"""

import numpy as np

from stream_cp.native.jit import kernel
from stream_cp.native.records import Record
from stream_cp.native.simd import (
    WIDTH,
    Lanes,
    clip_lanes,
    lanes,
    larger,
    load,
    rough_log1p,
    store,
)
from stream_cp.parts import KNOTS
from stream_cp.pools import units
from stream_cp.pools.history import LAGS, RING, error_at, holds, label_at
from stream_cp.pools.regression import predict
from stream_cp.pools.state import FULL_WEIGHT, MOST_SERIES
from stream_cp.sharing import PoolCall

STEPS = 24.0  # inputs wait as bytes, in this many steps to 1
LARGEST_INPUT = 5.2
FLOOR = 0.3  # added to a size before its logarithm is taken
LOG_FLOOR = np.log(FLOOR)
LEAST_LOG_SCALE, MOST_LOG_SCALE = -4.0, 6.0
MOST_SEASONS = 16
SHARED = 1.5  # see `_worth`
SMALLEST_UNIT = 1e-290
# The places of some inputs, for the centre and for the scale:
LAST_ERROR, BIAS, MOOD = 1, 4, 13
RECENT_ERROR, USUAL_ERROR, SEASONAL_ERROR, SIZE = 2, 5, 6, 9
PAST_STEPS = LEVEL = 15  # for a point forecast; for an output with a spread
# In a series' errors. A model whose quantiles all but touch would have errors of millions of
# spreads, and those would widen the intervals of every other forecast.
LEAST_SPREAD = 0.5
# An error caps itself at this many. Fewer would cut off the tails: 4 least spreads are 2 mean
# errors, which is the end of a 90% interval.
MOST_SPREADS = 4.0


@kernel
def constants_of(c: PoolCall) -> Record:
    return c.settings.spreads if c.event.recentred else c.settings.points


@kernel
def unit_of(c: PoolCall) -> tuple[float, float]:
    """A prediction's unit, and the log of that over the pool's typical one."""
    history, sizes = c.series.history, c.pool.sizes
    size = history.now.size if history.count else abs(c.event.prediction)
    line = units.line_for(sizes, size)
    log_typical = units.typical_log_error(line, size)
    spread, error = c.event.spread * c.event.recentred, history.now.usual_error
    if spread:
        error = min(error, history.now.recent_error)
    labels = _worth(c, min(history.count, 50), history.now.steps)
    unit = units.shrunk(error, labels, np.exp(log_typical), line.variance)
    if spread:
        unit = max(spread, LEAST_SPREAD * unit)
    if not unit > SMALLEST_UNIT:
        return 0.0, 0.0
    return unit, np.log(unit) - log_typical if line.variance else 0.0


@kernel
def _worth(c: PoolCall, entries: int, steps: float) -> float:
    """In independent errors. Those of one forecast share more, the faster they grow."""
    overlap = SHARED * c.pool.growth * steps
    return max(entries * np.exp(-overlap), 1.0) if overlap and entries else entries


@kernel
def hold_against_errors(c: PoolCall) -> None:
    """A series' first spreads had no errors to be compared with. Use those that have come since."""
    frozen, past = c.frozen, c.series.history
    earlier = past.before.usual_error if past.count > 1 else 0.0
    frozen.unit = max(frozen.unit, LEAST_SPREAD * earlier, abs(c.event.residual) / MOST_SPREADS)
    level = np.log1p(abs(c.event.prediction) / frozen.unit) - 1
    frozen.scale_inputs[LEVEL] = STEPS * min(level, LARGEST_INPUT)
    if past.count > 2:
        size = np.log(past.before.usual_error / frozen.unit + FLOOR)
        frozen.scale_inputs[USUAL_ERROR] = STEPS * min(size, LARGEST_INPUT)


@kernel
def freeze(c: PoolCall) -> None:
    """Fill in the prediction's unit, inputs, centre and scale."""
    frozen, history, horizon = c.frozen, c.series.history, c.horizon
    frozen.unit, oddity = unit_of(c)
    frozen.entries = history.count
    if not frozen.unit:
        return
    variance = units.line_for(c.pool.sizes, abs(c.event.prediction)).variance
    frozen.is_odd = abs(oddity) > 3 + 3 * np.sqrt(variance)
    inputs = _centre_inputs(c, 1 / frozen.unit)
    store(frozen.centre_inputs, 0, inputs * STEPS)
    frozen.centre = centre_of(c, load(frozen.centre_inputs, 0) * (1 / STEPS))
    inputs = _scale_inputs(c, 1 / frozen.unit, inputs, oddity)
    store(frozen.scale_inputs, 0, inputs * STEPS)
    log_scale = log_scale_of(c, load(frozen.scale_inputs, 0) * (1 / STEPS))
    frozen.scale = np.exp(log_scale + doubt_of(c))
    frozen.is_fitted = horizon.examples >= 2 * min(c.pool.series, MOST_SERIES)


@kernel
def centre_of(c: PoolCall, inputs: Lanes) -> float:
    return constants_of(c).shrink * predict(c.horizon.centre, inputs)


@kernel
def log_scale_of(c: PoolCall, inputs: Lanes) -> float:
    return min(max(predict(c.horizon.scale, inputs), LEAST_LOG_SCALE), MOST_LOG_SCALE)


@kernel
def doubt_of(c: PoolCall) -> float:
    """The log of the factor by which a unit that rests on few labels widens the interval."""
    if c.event.recentred:
        return 0.0
    labels = _worth(c, c.frozen.entries & 0xFFFFFFFF, c.frozen.scale_inputs[PAST_STEPS] / STEPS)
    variance = units.line_for(c.pool.sizes, abs(c.event.prediction)).variance
    noise = constants_of(c).series_doubt / (labels + 1) if labels else 0.0
    return units.doubt(labels, variance) + noise


@kernel
def _season_back(c: PoolCall) -> tuple[int, int]:
    """The season, and how far back the latest entry in the target's place in it is, or -1."""
    season = min(max(c.pool.season, 0), LAGS)
    return season, -min(max(c.horizon.ahead, 1), 1 << 20) % season if season else -1


@kernel
def _centre_inputs(c: PoolCall, per_unit: float) -> Lanes:
    history, prediction = c.series.history, c.event.prediction
    now, known = history.now, per_unit * (history.count > 0)
    season, back = _season_back(c)
    last_season = earlier_seasons = trend = count = 0.0
    if holds(history, back):
        last_season = label_at(history, back) - prediction
        end = min(back + MOST_SEASONS * season, history.count, RING)
        for further in range(back + season, end, season):
            earlier_seasons, count = earlier_seasons + label_at(history, further), count + 1
        earlier_seasons = earlier_seasons / count - prediction if count else 0.0
    if season and holds(history, season):
        trend = history.label - label_at(history, season)
    growth = prediction / (abs(now.recent_level) + c.frozen.unit) - 1
    inputs = lanes(
        (
            1.0,
            now.error * known,
            error_at(history, 1) * known,
            now.recent_bias * known,
            now.bias * known,
            now.bias * known * min(max(growth, -1.0), 2.0),
            (history.label - prediction) * known,
            (now.recent_level - prediction) * known,
            (now.level - prediction) * known,
            last_season * known,
            earlier_seasons * known,
            error_at(history, back) * known,
            trend * known,
            c.pool.mood.error,
            c.state.bias,
            c.state.last_error,
        )
    )
    return clip_lanes(inputs, 3.0) * 0.7 + clip_lanes(inputs, 10.0) * 0.3  # outliers count less


@kernel
def _scale_inputs(c: PoolCall, per_unit: float, centre_inputs: Lanes, oddity: float) -> Lanes:
    history, frozen, mood = c.series.history, c.frozen, c.pool.mood
    now, known = history.now, np.float64(history.count > 0)
    season, back = _season_back(c)
    has_season = np.float64(holds(history, back))
    seasons = 1.0 + holds(history, back + season)
    seasonal_error = (
        abs(error_at(history, back)) + abs(error_at(history, back + season))
    ) / seasons
    sizes = lanes(
        (
            now.recent_error * per_unit / FLOOR,
            abs(now.error) * per_unit / FLOOR,
            abs(now.bias) * per_unit / FLOOR,
            now.usual_error * per_unit / FLOOR,
            seasonal_error * per_unit / FLOOR,
            abs(centre_inputs[9] - frozen.centre) / FLOOR,
            2 * abs(frozen.centre),
            abs(c.event.prediction * per_unit + frozen.centre),
            abs(now.recent_level) * per_unit,
            now.size * per_unit,
            abs(c.event.prediction) * per_unit,
        )
    )
    logs = rough_log1p(clip_lanes(sizes, 1e30))
    inputs = lanes(
        (
            1.0,
            np.log1p(max(c.state.excess, -0.9)),
            (logs[0] + LOG_FLOOR) * known,
            (logs[1] + LOG_FLOOR) * known,
            (logs[2] + LOG_FLOOR) * known,
            (logs[3] + LOG_FLOOR) * known * c.event.recentred,
            (logs[4] + LOG_FLOOR) * has_season,
            (logs[5] + LOG_FLOOR) * has_season,
            logs[6] - np.log(2.0),
            (logs[7] - logs[9]) * known,
            (logs[8] - logs[9]) * known,
            min(max(oddity, -3.0), 3.0) / 2,
            mood.size,
            mood.recent_size,
            has_season - (season > 0),
            logs[10] - 1 if c.event.recentred else now.steps,
        )
    )
    return clip_lanes(inputs, LARGEST_INPUT)


@kernel
def skew_of(c: PoolCall, centre: float, scale: float) -> float:
    """The rate in `skewed`, for a centre and a scale in the prediction's unit."""
    level = c.event.prediction / c.frozen.unit + centre
    if c.series.history.now.level < 0 or c.event.prediction < 0:
        return 0.0
    return constants_of(c).skew * scale / (max(level, 0.0) + scale)


@kernel
def skewed(errors: Lanes, skew: float) -> Lanes:
    """Standardised errors, in scales. They follow a parabola until that would flatten out."""
    return errors * (larger(errors * (skew / 2), -1 / 3) + 1.0)


@kernel
def unskewed(error: float, skew: float) -> float:
    return 2 * error / (1 + np.sqrt(max(1 + 2 * skew * error, 1 / 9)))


@kernel
def show_prior(c: PoolCall) -> None:
    """Put a frozen forecast into `event.prior`, in the label's unit."""
    frozen, prior, settings = c.frozen, c.event.prior, c.settings
    outline, skew = prior.outline, skew_of(c, frozen.centre, frozen.scale)
    outline.centre, prior.weight = frozen.unit * frozen.centre, frozen.weight / FULL_WEIGHT
    outline.scale = frozen.unit * frozen.scale * np.exp(c.horizon.stretch + c.horizon.allowance)
    for start in range(0, KNOTS, WIDTH):
        store(outline.knots, start, skewed(load(c.horizon.knots, start), skew))
    for tail in range(settings.tails):
        below, above = outline.knots[settings.knots[tail]], outline.knots[settings.knots[tail] + 1]
        end = outline.centre + outline.scale * (below + settings.shares[tail] * (above - below))
        is_known = c.pool.labels * settings.alphas[tail] >= 1
        prior.thresholds[tail] = settings.sides[tail] * end if is_known else np.inf


@kernel
def weight_of(comparison: Record, pooled: Record, fitted: Record) -> float:
    """The pool's weight at which a slot's interval score is least, going by the pool's at first."""
    lent = fitted.weight_labels / max(pooled.count, fitted.weight_labels)
    lent *= 1 - comparison.count / fitted.weight_memory  # it fades as the slot's oldest labels do
    curvature = comparison.curvature + lent * pooled.curvature + fitted.first_curvature
    slope = (
        comparison.slope
        + lent * pooled.slope
        + 4 * fitted.first_curvature * (0.5 - fitted.first_weight)
    )
    return min(max(0.5 - slope / (4 * curvature), 0.0), 1.0)
