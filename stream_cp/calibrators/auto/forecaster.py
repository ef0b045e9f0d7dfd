"""Forecasts the centre and the scale of a key's next score, with two online regressions.

It works in a unit taken from the key's own scores, so that results do not depend on the user's.
"""

from typing import Any

import numpy as np

from stream_cp.calibrators.auto import ridge
from stream_cp.calibrators.auto.cycles import CYCLE
from stream_cp.native.jit import kernel
from stream_cp.native.pointers import address_of, move_bytes, scratch
from stream_cp.native.records import Record, record
from stream_cp.native.simd import (
    WIDTH,
    Lanes,
    clip_lanes,
    lanes,
    load,
    rough_log1p,
    store,
    total,
)

CENTRE_INPUTS, SCALE_INPUTS = 27, 16
WILD = 10.0  # a step beyond this many scales is cut short: one outlier does little harm
SMALLEST, LARGEST = 1e-9, 1e12  # in units: what 32-bit floats can safely work with
CENTRE_GRAIN, SCALE_GRAIN = 1 / 256, 1 / 32  # frozen inputs are whole numbers of these
SPREAD_PRIOR = 0.8
SLOW_NARROWING = 0.45  # the most by which the slow average holds the scale back as errors grow
LEAST_WHOLE_SCALE = 0.1  # a run of equal whole numbers does not make the next one certain

_AVERAGES = record(fast=np.float64, medium=np.float64, steady=np.float64, slow=np.float64)
_PREDICTIONS = record(
    count=np.int64,
    origin=np.float64,
    last=np.float64,
    move=np.float64,
    recent=np.float64,
    mean=np.float64,
    deviation=np.float64,
    labelled=np.float64,  # the one whose label came last
    moves=_AVERAGES,
)
FORECASTER = record(
    origin=np.float64,
    unit=np.float64,
    per_unit=np.float64,  # 1 / unit: a division would hold up all that follows it
    labels=np.int64,
    first=np.int64,  # the position of the first prediction that it forecast
    block=np.float64,  # labels in the regressions' current block
    steady_rate=np.float64,
    slow_rate=np.float64,
    last_score=np.float64,
    earlier_score=np.float64,
    last_error=np.float64,
    spread=np.float64,  # the steady average of the model's own
    magnitude=np.float64,  # the fast average for the latest labels
    scores=_AVERAGES,
    errors=_AVERAGES,  # absolute
    changes=_AVERAGES,  # absolute, from one error to the next
    predictions=_PREDICTIONS,
    short=CYCLE,
    long=CYCLE,
    centre=ridge.ridge_of(CENTRE_INPUTS),
    scale=ridge.ridge_of(SCALE_INPUTS),
)
FORECAST = record(centre=np.float32, scale=np.float32)  # the scale is 0 if there was none
EXAMPLE = record(
    centre_output=np.int16,  # what each regression answered, in grains
    scale_output=np.int16,
    centre_inputs=(np.int16, WIDTH),
    more_centre_inputs=(np.int16, CENTRE_INPUTS - WIDTH),
    scale_inputs=(np.int8, SCALE_INPUTS),
    padding=np.int32,  # to whole words
)
"""What the regressions need to learn from a forecast's label."""


@kernel
def start(model: Record, origin: float, unit: float, prediction: float) -> None:
    """Set up a cleared forecaster for scores about one `unit` from `origin`."""
    model.origin, model.unit, model.per_unit = origin, unit, 1 / unit
    model.predictions.origin = prediction
    for sizes in (model.errors, model.changes):
        sizes.fast = sizes.medium = sizes.steady = sizes.slow = 1.0


@kernel
def clip(value: float, limit: float) -> float:
    return min(limit, max(-limit, value))


@kernel
def _follow(
    model: Record, fitted: Record, averages: Record, value: float, youth: float, reach: float
) -> None:
    """While `youth` (1 over the count) exceeds its rate, an average is a plain mean.

    The slow average is pulled by no more than `reach`, so that an outage leaves it as it was.
    """
    averages.fast += fitted.fast_rate * (value - averages.fast)
    averages.medium += max(youth, fitted.medium_rate) * (value - averages.medium)
    averages.steady += max(youth, model.steady_rate) * (value - averages.steady)
    averages.slow += max(youth, model.slow_rate) * clip(value - averages.slow, reach)


@kernel
def in_units(model: Record, prediction: float) -> float:
    return clip((prediction - model.predictions.origin) * model.per_unit, LARGEST)


@kernel
def follow_prediction(model: Record, fitted: Record, prediction: float) -> float:
    """Track the user's predictions, whose moves hint at labels that have not arrived yet.

    Returns the move before this one.
    """
    seen = model.predictions
    if not (seen.origin or seen.deviation) and prediction:  # relearning has only predictions of 0
        seen.origin, seen.count = prediction, 0
    value = in_units(model, prediction)
    if not seen.count:
        seen.last = seen.recent = value
    seen.count += 1
    youth, earlier_move = 1 / seen.count, seen.move
    usual = max(seen.moves.fast, seen.deviation, model.errors.steady)
    seen.move = clip(value - seen.last, 5 * WILD * usual)
    seen.last += seen.move
    seen.recent += fitted.prediction_rate * (seen.last - seen.recent)
    seen.mean += max(youth, model.slow_rate) * (seen.last - seen.mean)
    seen.deviation += max(youth, model.slow_rate) * (abs(seen.last - seen.mean) - seen.deviation)
    _follow(model, fitted, seen.moves, abs(seen.move) + SMALLEST, youth, np.inf)
    return earlier_move


@kernel
def forecast(
    model: Record, fitted: Record, event: Record, news: Any, frozen: Record, example: Record
) -> None:
    """Fill a `FORECAST` and its `EXAMPLE` for the prediction just followed.

    `news` has what each cycle says, the earlier move, how many predictions have waited since the
    last label, the age of that label over its usual age, and what the features say.
    """
    short, long, earlier_move, waited, _, _ = news
    seen, scores, level = model.predictions, model.scores, model.scores.slow
    size = model.errors.steady + 0.05 * model.errors.slow
    size = max(size, LEAST_WHOLE_SCALE * model.per_unit * event.whole)
    last = fast = medium = 1.0
    if waited:
        last = 1 / (1 + 0.41 * waited / fitted.last_life) ** 2
        fast, medium = 1 / (1 + waited / fitted.fast_life), 1 / (1 + waited / fitted.medium_life)
    magnitude, labelled = _magnitude(model, seen.last, size), _magnitude(model, seen.labelled, size)
    own = (
        clip(level + model.origin * model.per_unit, 100 * size),
        last * model.last_error,
        last * (model.last_score - level),
        last * (model.earlier_score - level),
        fast * (scores.fast - level),
        medium * (scores.medium - level),
        (scores.steady - level) * (waited < np.inf),
        seen.move,
        earlier_move,
        seen.last - seen.recent,
        seen.last - seen.mean,
        fast * clip(seen.last - seen.labelled, 5 * WILD * max(seen.deviation, size)),
        last * model.short.last,
        last * model.long.last,
        last * (model.last_score - level) * clip(magnitude * (1 / labelled) - 1, 2.0),
        fast * (scores.fast - level) * clip(magnitude / (model.magnitude or magnitude) - 1, 2.0),
    )
    inputs, offset = (
        scratch(ridge.INPUTS).values,
        size * min(event.spread / model.spread - 1, WILD) if model.spread else 0.0,
    )
    store(inputs, 0, lanes(own))
    store(inputs, WIDTH, lanes(short[:6] + long[:4] + (offset,)))
    shift = clip(ridge.predict(model.centre, inputs), LARGEST)

    hints, priors = scratch(ridge.INPUTS).values, _priors(fitted)
    store(hints, 0, _scale_inputs(model, event, news, size, shift, fast, medium))
    learned = clip(ridge.predict(model.scale, hints), 3.0)
    stretch = clip(learned + total(priors * load(hints, 0)), 3.0)
    frozen.centre, frozen.scale = level + shift, size * rough_exp(stretch)
    per_grain = 1 / (CENTRE_GRAIN * frozen.scale)
    example.centre_output = clip(shift * per_grain, 32767)
    example.scale_output = learned / CENTRE_GRAIN
    store(example.centre_inputs, 0, clip_lanes(load(inputs, 0) * per_grain, 32767))
    store(example.more_centre_inputs, 0, clip_lanes(load(inputs, WIDTH) * per_grain, 32767))
    store(example.scale_inputs, 0, load(hints, 0) * (1 / SCALE_GRAIN))


@kernel
def _magnitude(model: Record, prediction: float, size: float) -> float:
    """How far from zero a label is expected. Errors often grow with that."""
    origin = clip((model.predictions.origin + model.origin) * model.per_unit, LARGEST)
    return abs(origin + prediction + model.scores.slow) + size


@kernel
def _priors(fitted: Record) -> Lanes:
    """The scale's weights before any label, in the order of its inputs."""
    errors = fitted.fast_prior, fitted.medium_prior, fitted.slow_prior
    return lanes((*errors, fitted.season_prior, fitted.season_prior, SPREAD_PRIOR, 1.0))


@kernel
def _scale_inputs(
    model: Record, event: Record, news: Any, size: float, shift: float, fast: float, medium: float
) -> Lanes:
    """The inputs for the log of the scale over `size`: mostly logs of ratios that are near 1."""
    short, long, _, _, age, by_features = news
    errors, seen, moves = model.errors, model.predictions, model.predictions.moves
    magnitude, usual = (
        _magnitude(model, seen.last + shift, size),
        _magnitude(model, seen.mean, size),
    )
    by_error, by_move = 0.9 / size, 0.9 / moves.slow  # 0.9 keeps each ratio above a tenth
    changes = lanes(
        (
            fast * (errors.fast - size) * by_error,
            medium * (errors.medium - size) * by_error,
            max((errors.slow - size) * by_error, -SLOW_NARROWING),
            0.95 * short.larger,
            0.95 * long.larger,
            0.98 * (event.spread / model.spread - 1) if model.spread else 0.0,
            0.0,
            abs(shift) * by_error,
            (moves.fast - moves.slow) * by_move,
            0.2 * (abs(short.anomaly) + abs(long.anomaly)) * by_error,
            (magnitude - usual) * (0.97 / usual),
            age - 1,
            0.9 * medium * (model.changes.medium / model.changes.steady - 1),
        )
    )
    place = clip((seen.last - seen.mean) / (2.5 * seen.deviation + SMALLEST), 1.5)
    plain = lanes((0, 0, 0, 0, 0, 0, by_features, 0, 0, 0, 0, 0, 0, 1.0, place, place * place))
    return clip_lanes(rough_log1p(changes) + plain, 127 * SCALE_GRAIN)


@kernel
def rough_exp(value: float) -> float:
    return ((1 + value / 8) + value * value / 128) ** 8


@kernel
def follow_score(model: Record, fitted: Record, event: Record, centre: float, scale: float) -> None:
    """Bring the moving averages up to date. A score many `scale`s from `centre` is cut short."""
    error = (event.score - model.origin) * model.per_unit - centre
    error = clip(error, min(WILD * max(scale, model.errors.fast), LARGEST))
    change, model.last_error = abs(error - model.last_error), error
    model.earlier_score, model.last_score = model.last_score, centre + error
    model.predictions.labelled = in_units(model, event.prediction)
    magnitude = _magnitude(model, model.predictions.labelled, model.errors.steady)
    model.magnitude += (
        fitted.fast_rate * (magnitude - model.magnitude) if model.labels else magnitude
    )
    model.labels += 1
    youth, reach = 1 / (model.labels + 8), WILD * model.errors.slow
    recent = model.scores.steady
    _follow(model, fitted, model.scores, model.last_score, youth, fitted.level_reach * reach)
    model.scores.steady = recent + max(youth, fitted.recent_rate) * (model.last_score - recent)
    _follow(model, fitted, model.errors, abs(error) + SMALLEST, youth, reach)
    _follow(model, fitted, model.changes, change + SMALLEST, youth, reach)
    spread = min(event.spread, 3 * WILD * model.spread) if model.spread else event.spread
    model.spread += (
        max(youth, model.steady_rate) * (spread - model.spread) if model.spread else spread
    )


@kernel
def learn(model: Record, fitted: Record, frozen: Record, example: Record) -> None:
    """Learn from the score just followed, which had this forecast."""
    scale = np.float64(frozen.scale)
    surprise = model.last_error / scale

    # Large errors count less (Huber); stormy times count more, as they do in the interval score.
    weight = np.float64(np.sqrt(np.float32(scale / model.errors.slow)))
    if abs(model.last_error) > fitted.huber * scale:
        weight *= fitted.huber / abs(surprise)
    inputs, at = model.centre.examples.inputs, ridge.next_inputs(model.centre)
    move_bytes(address_of(inputs) + 2 * at, address_of(example.centre_inputs), 2 * WIDTH)
    more = address_of(example.more_centre_inputs)
    move_bytes(address_of(inputs) + 2 * (at + WIDTH), more, 2 * (CENTRE_INPUTS - WIDTH))
    inputs[at + ridge.WIDEST - 1] = 1 / CENTRE_GRAIN
    output = example.centre_output * CENTRE_GRAIN
    ridge.add_example(model.centre, CENTRE_GRAIN, output, surprise, weight)

    # One Newton step of a log-link regression of the absolute error.
    store(
        model.scale.examples.inputs, ridge.next_inputs(model.scale), load(example.scale_inputs, 0)
    )
    excess = min(abs(surprise), fitted.largest_surprise) - 1
    ridge.add_example(model.scale, SCALE_GRAIN, example.scale_output * CENTRE_GRAIN, excess, 1.0)


@kernel
def refit(model: Record, fitted: Record, lag: float, labels: int) -> None:
    """Bring the rates and the regressions up to date, `labels` labels after the last time."""
    model.steady_rate = 1 / (fitted.steady_memory + fitted.steady_lags * lag)
    model.slow_rate = 1 / (fitted.slow_memory + fitted.slow_lags * lag)
    ridge.catch_up(model.centre, CENTRE_GRAIN)
    ridge.catch_up(model.scale, SCALE_GRAIN)
    model.block += labels
    if model.block >= 2 * lag:
        model.block = 0
        ridge.end_block(model.centre)
        ridge.end_block(model.scale)
    most, longer = 1 + 2 * lag, fitted.regression_lags * lag
    kept = 1 - labels / (fitted.centre_memory + longer)
    ridge.refit(model.centre, fitted.centre_penalty, fitted.centre_relief, most, kept)
    kept = 1 - labels / (fitted.scale_memory + longer)
    ridge.refit(model.scale, fitted.scale_penalty, fitted.scale_relief, most, kept)


@kernel
def redundancy(model: Record, lag: float) -> float:
    """How many errors are worth one independent error. The last lane is a constant input."""
    return ridge.redundancy(model.centre, ridge.WIDEST - 1, 1 + 2 * lag)
