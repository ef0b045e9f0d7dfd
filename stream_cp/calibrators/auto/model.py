"""The life of a key's model: starting it, asking it, teaching it, and refitting it."""

import numpy as np

from stream_cp.buffers.release import unsort_window
from stream_cp.buffers.window import LARGEST_UNSORTED, ranked
from stream_cp.calibrators.auto import (
    cycles,
    features,
    forecaster,
    histogram,
    periods,
    timing,
)
from stream_cp.calibrators.auto.state import MODEL, example_of, model_of, scanner_of, smoothed_score
from stream_cp.calibrators.extent import score_range
from stream_cp.config.score import INTERVAL
from stream_cp.native.heap import allocate, resize
from stream_cp.native.jit import kernel
from stream_cp.native.pointers import address_of, clear_bytes
from stream_cp.native.records import Record
from stream_cp.parts import KNOTS, CalibratorCall

FIRST_FIT, FIRST_COARSE = 16, 64  # labels
SHORTEST_MEMORY = 256
CALM_RUN, LOST_SPREADS = 16, 30
CERTAIN, SHARP = 8, 100  # so clear and so short a period needs no coarse scanner
IDLE_SCORES = 64  # a window stops sorting after a refit with no use for it, for each so many scores
BURST_SHARE, BURST_MEMORY = 0.3, 500

EXAMPLE_WORDS = forecaster.EXAMPLE.itemsize // 8
MODEL_WORDS, SCANNER_WORDS = MODEL.itemsize // 8, periods.SCANNER.itemsize // 8
FORECASTER_SIZE, HISTOGRAM_SIZE = forecaster.FORECASTER.itemsize, histogram.HISTOGRAM.itemsize
_TENTH, _HUNDREDTH = 8, 4  # knots, from either end


@kernel
def forecast(c: CalibratorCall, in_hindsight: bool) -> None:
    """Freeze the forecast for a prediction. One made in hindsight uses no recent label."""
    state, fitted, moment, model = (
        c.state,
        c.settings.fitted,
        c.frozen.moment,
        model_of(c).forecaster,
    )
    waited = np.inf if in_hindsight else np.float64(moment.waited)
    earlier_move = forecaster.follow_prediction(model, fitted, c.event.prediction)
    now = model.scores.slow, model.errors.slow, model.predictions.last
    short = cycles.read(c.heap, fitted, model.short, state.short, moment, now)
    long = cycles.read(c.heap, fitted, model.long, state.long, moment, now)
    if in_hindsight:
        short, long = cycles.from_afar(model.short, short), cycles.from_afar(model.long, long)
    age = (
        1.0
        if in_hindsight
        else (state.timing.predictions - state.timing.labelled) / (1 + state.timing.age)
    )
    by_features = 0.0
    if state.features.length:
        by_features = features.log_stretch(c.heap, state.features, c.frozen.features)
    news = short, long, earlier_move, waited, age, by_features
    if not c.frozen.example.block:
        c.frozen.example.block = allocate(c.heap, EXAMPLE_WORDS)
        c.frozen.example.length = EXAMPLE_WORDS
        clear_bytes(address_of(example_of(c)), 8 * EXAMPLE_WORDS)  # a snapshot saves its gaps too
    forecaster.forecast(model, fitted, c.event, news, c.frozen.forecast, example_of(c))


@kernel
def teach(c: CalibratorCall) -> None:
    """Learn from a label, whether or not its prediction had a forecast."""
    state, fitted, whole, frozen = c.state, c.settings.fitted, model_of(c), c.frozen.forecast
    model, score = whole.forecaster, smoothed_score(c)
    histogram.count_in_units(whole.scores, score - whole.origin, whole.unit, 1.0)
    level, size = model.scores.slow, model.errors.steady
    usual = state.spread * model.per_unit / 4  # what is often seen is never wild
    has_forecast = frozen.scale > 0 and c.frozen.example.block != 0
    is_current = has_forecast and timing.position_of(state.timing, c.frozen.moment) >= model.first
    if model.first == state.timing.predictions and state.timing.batch > FIRST_FIT:
        forecast(
            c, True
        )  # the rest of a first batch, which would else teach the regressions nothing
        is_current = True
    centre, scale = (frozen.centre, frozen.scale) if is_current else (level, size)
    forecaster.follow_score(model, fitted, c.event, centre, max(scale, usual))
    if is_current:
        forecaster.learn(model, fitted, frozen, example_of(c))
        _count_error(c, (score - model.origin) * model.per_unit - centre, scale)
    error, prediction = abs(model.last_error), model.predictions.labelled
    if state.features.length:
        features.learn(c.heap, state.features, c.frozen.features, error / size)
    reach = 5 * forecaster.WILD * max(model.predictions.deviation, size)
    if model.predictions.count > FIRST_FIT:
        prediction = model.predictions.mean + forecaster.clip(
            prediction - model.predictions.mean, reach
        )
    seen = level, model.last_score, model.last_error, prediction
    cycles.learn(c.heap, fitted, model.short, state.short, c.frozen.moment, seen)
    cycles.learn(c.heap, fitted, model.long, state.long, c.frozen.moment, seen)
    position = timing.position_of(state.timing, c.frozen.moment)
    periods.note(scanner_of(c, state.fine), position, model.last_score, prediction)
    if state.coarse.block:
        periods.note(
            scanner_of(c, state.coarse), position // periods.STRIDE, model.last_score, prediction
        )


@kernel
def is_outage(c: CalibratorCall) -> bool:
    """Whether a run of far errors has filled its share of the rarest tail. It is one event."""
    model = model_of(c)
    return model.burst >= max(BURST_SHARE * c.settings.rarest * model.errors.total, 2.0)


@kernel
def _count_error(c: CalibratorCall, error: float, scale: float) -> None:
    model = model_of(c)
    if not (model.is_far and is_outage(c)):
        histogram.count_in_units(model.errors, error, scale, 1.0)
        model.burst += model.is_far
    if model.burst and not model.is_far:
        model.burst = max(
            model.burst * (1 - 1 / (BURST_MEMORY + 4 * c.state.timing.lag)) - 1e-4, 0.0
        )
    model.is_far = False


@kernel
def refit(c: CalibratorCall, labels: int) -> None:
    """Bring all that changes slowly up to date, `labels` labels after the last time."""
    state, fitted, lag = c.state, c.settings.fitted, c.state.timing.lag
    state.fits += 1
    if not state.model.block:
        _measure_young(c)
        ready = state.scored >= FIRST_FIT and state.spread > 1e-250 and not c.event.pooled
        if not ready or c.event.gives != INTERVAL:
            return
        _start(c)
    model = model_of(c)
    windows, lags = c.windowing.size / 1000, fitted.histogram_lags * lag
    memory = max(fitted.plain_memory * windows + lags, SHORTEST_MEMORY)
    histogram.fade(model.scores, 1 - labels / memory)
    memory = max(fitted.errors_memory * windows + lags, SHORTEST_MEMORY)
    histogram.fade(model.errors, 1 - labels / memory)
    _measure(state, model)
    if _is_lost(state, model.forecaster):
        _start_forecaster(c)
    forecaster.refit(model.forecaster, fitted, lag, labels)
    _choose_cycles(c)
    is_idle = state.fits - state.ranked > 1 + c.window.sorted.count // IDLE_SCORES
    if is_idle and not c.event.recentred and c.windowing.size <= LARGEST_UNSORTED:
        unsort_window(c.heap, c.window)


@kernel
def _measure_young(c: CalibratorCall) -> None:
    """Take the median and the spread from the window, if that holds the same scores."""
    state, count = c.state, c.window.sorted.count
    if c.event.recentred:
        state.median, state.spread = (
            (state.highest + state.lowest) / 2,
            state.highest - state.lowest,
        )
        return
    state.median = ranked(c.heap, c.window, 1, count // 2)
    state.spread = score_range(c.heap, c.window, count // 10)
    if not state.spread:  # most scores are equal
        state.spread = score_range(c.heap, c.window, min(count // 100 + 1, (count - 1) // 2))


@kernel
def _measure(state: Record, model: Record) -> None:
    """Take the median and the spread from the histogram, and keep its fine bins around them."""
    knots = model.scores.knots
    if model.scores.total < FIRST_FIT / 2:
        return
    median = (np.float64(knots[KNOTS // 2 - 1]) + knots[KNOTS // 2]) / 2
    spread = float(knots[KNOTS - 1 - _TENTH] - knots[_TENTH])
    spread = max(spread, min(float(knots[KNOTS - 1 - _HUNDREDTH] - knots[_HUNDREDTH]) / 20, 3.0))
    if state.repeats > 0.3:  # no bin is fine enough for equal scores
        spread = max(spread, 3.0)
    state.median, state.spread = model.origin + model.unit * median, model.unit * spread
    if (abs(median) > 2 or not 1 < spread < 8) and state.spread > 1e-12 * abs(
        state.median
    ) + 1e-250:
        histogram.rescale(model.scores, median, spread / 3)
        model.origin, model.unit = state.median, state.spread / 3


@kernel
def _start(c: CalibratorCall) -> None:
    state = c.state
    resize(c.heap, state.model, MODEL_WORDS)
    model = model_of(c)
    model.origin, model.unit = state.median, state.spread / 3
    for skipped in range(0 if c.event.recentred else c.window.sorted.count):
        score = ranked(c.heap, c.window, 1, skipped)
        histogram.count(model.scores, (score - model.origin) / model.unit, 1.0)
    _start_forecaster(c)


@kernel
def _start_forecaster(c: CalibratorCall) -> None:
    state, model = c.state, model_of(c)
    clear_bytes(address_of(model.forecaster), FORECASTER_SIZE)
    clear_bytes(address_of(model.errors), HISTOGRAM_SIZE)
    forecaster.start(model.forecaster, state.median, state.spread / 3, c.event.prediction)
    model.forecaster.first, state.calm_run = state.timing.predictions, 0
    resize(c.heap, state.short, 0)
    resize(c.heap, state.long, 0)
    resize(c.heap, state.coarse, 0)
    _start_scanner(c, state.fine, 1)


@kernel
def _start_scanner(c: CalibratorCall, owner: Record, stride: int) -> None:
    resize(c.heap, owner, 0)
    resize(c.heap, owner, SCANNER_WORDS)
    periods.start(scanner_of(c, owner), c.state.timing.labelled // stride)


@kernel
def _is_lost(state: Record, model: Record) -> bool:
    """Whether to start anew, as after a burst of wild labels, which averages forget too slowly."""
    inflated = model.errors.steady * model.unit > LOST_SPREADS * state.spread
    return model.errors.steady > forecaster.LARGEST / 1000 or (
        inflated and state.calm_run >= CALM_RUN
    )


@kernel
def _choose_cycles(c: CalibratorCall) -> None:
    state, fitted, model = c.state, c.settings.fitted, model_of(c).forecaster
    scanner, stride = scanner_of(c, state.fine), 1
    periods.scan(scanner, False)
    if scanner.sigmas > CERTAIN and scanner.short < SHARP:
        resize(c.heap, state.coarse, 0)
    elif state.coarse.block:
        coarse = scanner_of(c, state.coarse)
        periods.scan(coarse, True)
        if coarse.short and (not scanner.short or coarse.sigmas > 1.2 * scanner.sigmas):
            scanner, stride = coarse, periods.STRIDE
    elif model.labels >= FIRST_COARSE:
        _start_scanner(c, state.coarse, periods.STRIDE)
    short, long = cycles.choose(state.timing, stride * scanner.short, stride * scanner.long)
    for cycle, table, choice, seasons in (
        (model.short, state.short, short, fitted.short_seasons),
        (model.long, state.long, long, fitted.long_seasons),
    ):
        is_new = cycles.adopt(c.heap, cycle, table, choice, state.timing, seasons)
        if is_new and cycle.kind == cycles.BY_POSITION:
            cycles.fill(c.heap, cycle, table, scanner, stride, model.errors.slow)
