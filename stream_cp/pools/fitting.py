"""The third pass of pooled calibration: add up the examples, and refit when an epoch ends.

A horizon's weights and shape are drawn towards those of the horizon before it. That one's labels
come sooner, so a horizon that has had none yet already has a forecast.
"""

from typing import Any

import numpy as np

from stream_cp.calibrators.auto import histogram
from stream_cp.calibrators.outline import LOGISTIC
from stream_cp.native.jit import kernel
from stream_cp.native.pointers import scratch
from stream_cp.native.records import Record, record
from stream_cp.native.simd import WIDTH, load, store
from stream_cp.parts import KNOTS
from stream_cp.pools import forecast, growth, history, regression, units
from stream_cp.pools.forecast import STEPS
from stream_cp.pools.regression import mean_prediction
from stream_cp.pools.state import MOST_SERIES
from stream_cp.sharing import PoolCall

FIT_MEMORY, SHAPE_MEMORY = 300, 20  # in rounds
LEAST_MEMORY = 2000  # labels
YOUTH = 0.3  # a horizon remembers at most this share of its life
FEW, LEAST_PULL = 10, 30  # examples
LEAST_CHANGE = 0.02  # in scales
MOST_STRETCH = 0.7  # in logarithms
FIRST_SHAPE = LOGISTIC / np.float32(np.log(4))  # its mean absolute value is 1
_PRIOR = record(weights=(np.float64, WIDTH), penalties=(np.float64, WIDTH))


def fold(c: PoolCall) -> None:
    note, pool, horizon = c.note, c.pool, c.horizon
    pool.round.error += note.mood_error
    pool.round.size += note.mood_size
    pool.slope.squares += note.slope.squares
    pool.slope.products += note.slope.products
    if note.is_entry and note.usual_error:
        pool.folded, pool.has_spreads = pool.folded + 1, note.has_spread
        pool.round.count += note.entries > 1
        labels = max(note.entries - 1, 1)
        units.add_series(pool.sizes, c.roster.key, note.size, note.usual_error, labels)
        history.count_moves(pool.seasons, note.rises, note.falls, note.entries)
    if note.is_example:
        _add_example(c)
    if note.judged:
        horizon.judged += note.judged
        horizon.missed += note.missed
    if note.comparison.count:
        memory = max(SHAPE_MEMORY * c.roster.series, LEAST_MEMORY)
        add_comparison(horizon.folded_comparison, note.comparison, memory)


@kernel
def _add_example(c: PoolCall) -> None:
    note, horizon = c.note, c.horizon
    inputs = load(note.centre_inputs, 0) * (1 / STEPS)
    regression.add_example(horizon.centre.batch, inputs, note.residual, note.worth * note.weight)
    inputs = load(note.scale_inputs, 0) * (1 / STEPS)
    regression.add_example(horizon.scale.batch, inputs, note.scale_residual, note.worth)
    mirrored = 0.5 - horizon.lopsided / 2
    histogram.count(horizon.errors, note.error, note.worth * (1 - mirrored))
    histogram.count(horizon.errors, -note.error, note.worth * mirrored)
    horizon.fresh, horizon.last_ahead = horizon.fresh + 1, note.ahead
    horizon.is_overlapped = note.worth < 1


@kernel
def _constants(c: PoolCall) -> Record:
    return c.settings.spreads if c.pool.has_spreads else c.settings.points


@kernel
def add_comparison(sums: Record, change: Record, memory: float) -> None:
    kept = 1 - 1 / memory
    sums.slope = sums.slope * kept + change.slope
    sums.curvature = sums.curvature * kept + change.curvature
    sums.count = sums.count * kept + 1


def close_round(c: PoolCall) -> None:
    sums, mood = c.pool.round, c.pool.last_mood
    if sums.count:
        mood.error, mood.size = sums.error / (sums.count + 3), sums.size / (sums.count + 3)
        mood.recent_size += 0.2 * (mood.size - mood.recent_size)
    sums.count = sums.error = sums.size = 0


def publish_horizon(c: PoolCall) -> None:
    horizon, shorter, fitted = c.horizon, c.shorter, _constants(c)
    series = min(c.roster.series, MOST_SERIES)
    horizon.rank, horizon.comparison = shorter.rank + 1, horizon.folded_comparison
    horizon.ahead = horizon.last_ahead or shorter.ahead + 1
    _close_batches(c)
    if 16 * horizon.fresh >= min(horizon.examples, LEAST_MEMORY):
        horizon.examples += horizon.fresh
        _refit(c, series)
        _reshape(c, series)
        horizon.fresh = 0
    horizon.allowance = _allowance(c, series)
    if horizon.judged:
        rounds = min(horizon.judged / (c.roster.series + 30), 4.0)
        excess = horizon.missed / horizon.judged / c.settings.alpha - 1
        stretch = horizon.stretch + fitted.pace * rounds * min(excess, 9.0)
        horizon.stretch = min(max(stretch, -MOST_STRETCH), MOST_STRETCH)
        horizon.is_steered, horizon.judged, horizon.missed = True, 0, 0
    elif not horizon.is_steered:
        horizon.stretch = shorter.stretch


@kernel
def _allowance(c: PoolCall, series: int) -> float:
    """Wider while overlapping forecasts have shown little; narrower once keys blend theirs in."""
    horizon, fitted, rounds = c.horizon, _constants(c), c.horizon.examples / series
    if not rounds:
        horizon.is_overlapped = c.shorter.is_overlapped
    doubt = fitted.overlap_doubt * np.log(horizon.rank) / (1 + rounds / (4 * horizon.rank))
    independent = series * (1 + rounds / horizon.rank)
    doubt += fitted.few_series_doubt * (1 - 1 / horizon.rank) / independent
    return doubt * horizon.is_overlapped - fitted.blend_gain * min(rounds / 10, 1.0)


@kernel
def _kept(c: PoolCall, memory: float, least: float) -> float:
    """The share of examples that a horizon keeps. Its first came from series with no history."""
    memory = max(min(memory, YOUTH * c.horizon.examples), least)
    return max(1 - c.horizon.fresh / memory, 0.5)


@kernel
def _close_batches(c: PoolCall) -> None:
    centre, scale, fitted = c.horizon.centre, c.horizon.scale, _constants(c)
    if centre.batch.weight:
        residual = centre.batch.residual / centre.batch.weight
        regression.close_batch(centre, fitted.centre_correlation, residual, 1.0)
    if scale.batch.weight:
        # Its residuals are errors' sizes, whose mean should be 1. The logarithm is taken as a
        # straight line through their mean, or a scale that is far off would be overcorrected.
        mean = scale.batch.residual / scale.batch.weight
        near = (scale.batch.residual + FEW) / (scale.batch.weight + FEW)
        residual = np.log(near) + mean / near - 1
        regression.close_batch(scale, fitted.scale_correlation, residual, 1 / near)


@kernel
def _refit(c: PoolCall, series: int) -> None:
    """Refit both regressions. Take what they gain out of the shape, or it would count twice."""
    horizon, kept = c.horizon, _kept(c, FIT_MEMORY * series, 2 * LEAST_MEMORY)
    centre, log_scale = mean_prediction(horizon.centre), mean_prediction(horizon.scale)
    _refit_centre(c, series, kept)
    _refit_scale(c, series, kept)
    shift = (mean_prediction(horizon.centre) - centre) * np.exp(-log_scale)
    shift *= _constants(c).shrink * horizon.lopsided
    widening = min(max(mean_prediction(horizon.scale) - log_scale, -5.0), 5.0)
    if abs(shift) + abs(widening) > LEAST_CHANGE:
        histogram.rescale(horizon.errors, shift, np.exp(widening))


@kernel
def _refit_centre(c: PoolCall, series: int, kept: float) -> None:
    fitted, prior, follows = _constants(c), scratch(_PRIOR), c.horizon.rank > 1
    penalty = fitted.centre_penalty + fitted.centre_penalty_rounds * series
    for at in range(WIDTH):
        differs = at not in (0, forecast.MOOD)  # between the series of a round
        pull = (fitted.centre_pull_rounds * series * differs + LEAST_PULL) * follows
        prior.penalties[at] = pull + penalty
        prior.weights[at] = c.shorter.centre.weights[at] * (pull / (pull + penalty))
    if not follows:
        prior.weights[forecast.BIAS] = fitted.bias_prior
        prior.weights[forecast.LAST_ERROR] = fitted.last_error_prior
    regression.refit(c.horizon.centre, prior.weights, prior.penalties, kept)


@kernel
def _refit_scale(c: PoolCall, series: int, kept: float) -> None:
    fitted, prior, rank = _constants(c), scratch(_PRIOR), c.horizon.rank
    pull = (fitted.scale_pull_rounds * series + LEAST_PULL) * (rank > 1)
    for at in range(WIDTH):
        prior.weights[at] = c.shorter.scale.weights[at]
        prior.penalties[at] = pull + fitted.scale_penalty + fitted.scale_penalty_rounds * series
    if c.pool.has_spreads:  # how little they say must show at once
        prior.penalties[forecast.USUAL_ERROR] = prior.penalties[forecast.LEVEL] = pull + FEW
    if rank > 1:
        slope = fitted.growth_share * growth.slope_of(c.pool.slope)
        prior.weights[0] += slope * np.log(rank / (rank - 1))
    else:
        _start_scale(c, prior.weights)
    prior.penalties[0] = fitted.level_pull if rank > 1 else fitted.level_penalty
    regression.refit(c.horizon.scale, prior.weights, prior.penalties, kept)


@kernel
def _start_scale(c: PoolCall, weights: Any) -> None:
    """The shortest horizon's prior."""
    fitted, sums = _constants(c), c.horizon.scale.sums
    weights[0] = fitted.level_prior
    weights[forecast.RECENT_ERROR] = fitted.recent_error_prior
    weights[forecast.SEASONAL_ERROR] = fitted.seasonal_error_prior
    weights[forecast.SIZE] = fitted.size_prior
    if c.pool.has_spreads:
        for at in (forecast.USUAL_ERROR, forecast.LEVEL):
            weights[at] = fitted.spread_doubt_prior
            weights[0] -= weights[at] * sums[at] / sums[0] if sums[0] else 0.0
    else:  # a unit that rests on longer horizons' errors is too large for this one
        weights[forecast.PAST_STEPS] = -growth.slope_of(c.pool.slope)


@kernel
def _reshape(c: PoolCall, series: int) -> None:
    horizon, errors, fitted = c.horizon, c.horizon.errors, _constants(c)
    histogram.fade(errors, _kept(c, SHAPE_MEMORY * series, LEAST_MEMORY))
    horizon.lopsided = 1 - 1 / (1 + (horizon.examples / series / fitted.mirror_rounds) ** 2)
    is_first = horizon.rank == 1
    lent = (
        fitted.first_shape_rounds * series + 20
        if is_first
        else fitted.shape_pull_rounds * series + 50
    )
    share = errors.total / (errors.total + lent) if errors.total >= 8 else 0.0
    for start in range(0, KNOTS, WIDTH):
        prior = load(FIRST_SHAPE, start) if is_first else load(c.shorter.knots, start)
        store(horizon.knots, start, prior * (1 - share) + load(errors.knots, start) * share)


def publish(c: PoolCall) -> None:
    pool, roster = c.pool, c.roster
    pool.labels, pool.series, pool.slots = pool.folded, roster.series, roster.slots
    pool.growth = growth.slope_of(pool.slope)
    pool.mood, pool.season = pool.last_mood, history.find_season(pool.seasons, roster.series)
    if pool.folded - pool.sized > min(pool.sized / 32, LEAST_MEMORY):
        units.refit(pool.sizes)
        pool.sized = pool.folded


HOOKS = fold, close_round, publish_horizon, publish
