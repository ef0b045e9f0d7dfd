"""A tail's threshold before the controller: the forecast's, mixed with a plain quantile.

The *trust* in the forecast is the share that would lately have had the least pinball loss.
"""

import numpy as np

from stream_cp.buffers.window import quantile, sort_window
from stream_cp.calibrators.auto import controller, dependence, forecaster, histogram
from stream_cp.calibrators.auto.dependence import SHORTEST_LAG
from stream_cp.calibrators.auto.model import is_outage
from stream_cp.calibrators.auto.state import model_of, smoothed_score
from stream_cp.calibrators.extent import largest_size, score_range
from stream_cp.calibrators.outline import LEVELS, LOGISTIC, along
from stream_cp.native.jit import kernel
from stream_cp.native.records import Record
from stream_cp.native.simd import WIDTH, larger, load, store
from stream_cp.parts import KNOTS, CalibratorCall
from stream_cp.rank import conformal_rank

TRUSTS = np.array(
    [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.98, 1, 1, 1], np.float32
)
FARTHEST_PLAIN = 1e4  # in scales
RARE = 0.01  # one outage could fill a tail that is rarer than this
MOST_DOUBT = 0.5


@kernel
def refresh(c: CalibratorCall) -> None:
    """Work out what changes slowly for a tail: its two quantiles, and its trust in the forecast."""
    state, track, alpha = c.state, c.track, c.tail.alpha
    track.fits, track.plain, track.floor = state.fits, np.inf, -np.inf
    track.bound, track.trust, track.symmetry, track.redundancy = np.inf, 0.0, 0.0, 1.0
    if state.model.block:
        _read_histograms(c)
    if not c.event.recentred and (track.plain == np.inf or state.repeats > 0.1):
        _read_window(c)
    if state.timing.lag > SHORTEST_LAG and track.plain < np.inf and track.floor == -np.inf:
        _allow_for_dependence(c)
    controller.tune(track.controller, c.settings.fitted, state.timing, alpha, track.symmetry)
    if track.bound == np.inf:
        track.compared = 0
    else:
        track.trust = _trust(track, c.settings.fitted)
    if c.tail.level == 0:
        state.trust = track.trust


@kernel
def _read_histograms(c: CalibratorCall) -> None:
    track, model, side, alpha = c.track, model_of(c), c.tail.side, c.tail.alpha
    plain, fitted = histogram.bound(model.scores, side, alpha), c.settings.fitted
    if abs(plain) < histogram.RESOLVED or (c.event.recentred and plain < np.inf):
        track.plain = side * model.origin + model.unit * plain
        track.half_width = max(track.plain - side * c.state.median, c.state.spread / 3)
    track.bound = histogram.bound(model.errors, side, alpha)
    track.redundancy = forecaster.redundancy(model.forecaster, c.state.timing.lag)
    doubt = min(fitted.doubt * (track.redundancy - 1) / (model.scores.total + 1), MOST_DOUBT)
    track.bound += doubt * max(track.bound, 1.0) if track.bound < np.inf else 0.0


@kernel
def _allow_for_dependence(c: CalibratorCall) -> None:
    """While the scores are worth few independent labels, believe no bias, and widen."""
    track, state, fitted = c.track, c.state, c.settings.fitted
    if c.settings.signed and c.tail.alpha < 0.25:
        track.symmetry = dependence.symmetry(state.dependence, state.timing, fitted)
        if state.model.block:
            _make_symmetric(track, model_of(c), c.tail)
    redundancy = dependence.redundancy(state.dependence, state.timing, track.symmetry)
    doubt = fitted.plain_doubt * (redundancy - 1) / state.dependence.count
    track.plain += min(doubt, 1.0) * track.half_width


@kernel
def _make_symmetric(track: Record, model: Record, tail: Record) -> None:
    size = _symmetric(model, 2 * tail.alpha)
    track.plain += track.symmetry * (size - track.plain)
    track.half_width += track.symmetry * (size - track.half_width)
    if track.bound < np.inf:
        own = histogram.bound(model.errors, tail.side, tail.alpha)
        other = histogram.bound(model.errors, -tail.side, tail.alpha)
        track.bound += track.symmetry * (other - own) / 2


@kernel
def _symmetric(model: Record, alpha: float) -> float:
    """The size that this share of the scores pass, by bisection."""
    knots, zero = model.scores.knots, -model.origin / model.unit
    low, high = 0.0, max(abs(knots[0] - zero), abs(knots[KNOTS - 1] - zero))
    for _ in range(14):
        size = (low + high) / 2
        inside = along(knots, LEVELS, KNOTS, zero + size, True, 0.0)
        inside -= along(knots, LEVELS, KNOTS, zero - size, False, 0.0)
        low, high = (size, high) if inside < 1 - alpha else (low, size)
    return model.unit * high


@kernel
def _read_window(c: CalibratorCall) -> None:
    """The tail's conformal quantile. A symmetric interval needs fewer scores, so it stands in."""
    track, tail, count, c.state.ranked = c.track, c.tail, c.window.sorted.count, c.state.fits
    sort_window(c.heap, c.windowing, c.window)
    exact = quantile(c.heap, c.windowing, c.window, tail.side, 1 - tail.alpha)
    if exact == np.inf and conformal_rank(count, c.settings.coverages[tail.level]) <= count:
        exact = largest_size(c.heap, c.window)
    # Where one score holds the tail and the median too, any threshold short of it misses by half.
    if count and exact == quantile(c.heap, c.windowing, c.window, tail.side, 0.5):
        track.floor, track.bound = exact, np.inf
    if track.plain == np.inf or track.floor == exact:
        track.plain = exact
        track.half_width = score_range(c.heap, c.window, int(count * min(tail.alpha, 0.25))) / 2


@kernel
def _trust(track: Record, fitted: Record) -> float:
    """The mean of `TRUSTS`, each weighed by how near its loss is to the least."""
    if not track.compared:
        return fitted.first_trust * (1 - track.symmetry * fitted.wariness / (1 + fitted.wariness))
    least, weights, trust = np.inf, 0.0, 0.0
    for at in range(WIDTH):
        least = min(least, track.losses[at])
    independent = track.compared / (1 + fitted.loss_redundancy * (track.redundancy - 1))
    power = fitted.loss_power * min(independent / fitted.loss_memory, 1.0) ** 0.5
    wary = fitted.wariness * track.symmetry  # of a forecast that may be chasing chance
    for at in range(WIDTH):
        weight = max(1 - power * (track.losses[at] / (least + 1e-9) - 1) / 8, 0.0) ** 8
        weight /= (1 + wary * TRUSTS[at]) ** 2
        weights, trust = weights + weight, trust + weight * TRUSTS[at]
    return trust / weights if weights > 0 else 1.0


@kernel
def threshold(c: CalibratorCall) -> tuple[float, float]:
    """The blended threshold, and its distance from the middle."""
    track, side, frozen = c.track, c.tail.side, c.frozen.forecast
    blended, half_width = track.plain, track.half_width
    if c.event.recentred and (blended == np.inf or 4 * c.state.timing.lag < c.windowing.size):
        blended, half_width = c.tail.threshold, c.tail.half_width
    c.issued.bound = np.inf
    if frozen.scale and track.bound < np.inf and blended < np.inf:
        model = model_of(c).forecaster
        centre, scale = (
            side * (model.origin + model.unit * frozen.centre),
            model.unit * frozen.scale,
        )
        reach, span = _reach(c)
        own = min(max(centre + scale * track.bound, reach - 3 * span), reach)
        c.issued.plain = forecaster.clip((blended - centre) / scale, FARTHEST_PLAIN)
        c.issued.bound = forecaster.clip((own - centre) / scale, FARTHEST_PLAIN)
        blended += track.trust * (own - blended)
        half_width += track.trust * (min(scale * max(track.bound, 1.0), span) - half_width)
    return blended, half_width


@kernel
def _reach(c: CalibratorCall) -> tuple[float, float]:
    """How far a forecast may go, which is one span of the recent scores past them; and that span.

    Only a prediction or a spread that is itself beyond all those seen is evidence for more.
    """
    state, event = c.state, c.event
    span, extreme = (
        state.highest - state.lowest,
        state.highest if c.tail.side > 0 else -state.lowest,
    )
    if abs(event.prediction) > state.largest_label > 0:
        span *= abs(event.prediction) / state.largest_label
    if event.spread > state.largest_spread > 0:
        span *= event.spread / state.largest_spread
    return extreme + span, span


@kernel
def compare(c: CalibratorCall) -> None:
    """Follow each blend's loss in scales, so that a past storm does not outweigh today."""
    track, issued, frozen, fitted = c.track, c.issued, c.frozen.forecast, c.settings.fitted
    model = model_of(c).forecaster
    error = ((smoothed_score(c) - model.origin) * model.per_unit - frozen.centre) / frozen.scale
    if c.tail.alpha < RARE and c.tail.side * error > issued.bound:
        model_of(c).is_far = True
        if is_outage(c):
            return
    # Far beyond both thresholds, a score says no more about which is the better.
    lowest = min(issued.plain, issued.bound) - forecaster.WILD
    highest = max(issued.plain, issued.bound) + forecaster.WILD
    error = min(highest, max(lowest, c.tail.side * error))
    excess = load(TRUSTS, 0) * (issued.plain - issued.bound) + (error - issued.plain)
    losses = larger(excess * (1 - c.tail.alpha), excess * -c.tail.alpha)
    memory = fitted.loss_memory + fitted.loss_lags * c.state.timing.lag
    track.compared = min(track.compared + 1, memory)
    past = load(track.losses, 0)
    store(track.losses, 0, past + (losses - past) * (1 / track.compared))


@kernel
def draw_outline(c: CalibratorCall, outline: Record) -> None:
    """The same blend at every level."""
    state, frozen, outline.whole = c.state, c.frozen.forecast, c.frozen.whole
    if not state.model.block or model_of(c).scores.total < 8:
        outline.centre = 0.0 if c.event.recentred else state.median
        outline.scale = (c.event.spread if c.event.recentred else state.spread) / 4 or 1.0
        for at in range(KNOTS):
            outline.knots[at] = LOGISTIC[at]
        return
    model, trust = model_of(c), float(c.frozen.trust if frozen.scale else 0.0)
    if model.errors.total < 8:
        trust = 0.0
    elif c.event.recentred and frozen.scale:  # the plain scores know nothing of the spread
        trust = 1.0
    own = model.forecaster
    plain, forecast = (1 - trust) * model.unit, trust * own.unit * frozen.scale
    outline.centre = model.origin + trust * (own.origin + own.unit * frozen.centre - model.origin)
    outline.scale, share = plain + forecast, forecast / (plain + forecast)
    for start in range(0, KNOTS, WIDTH):
        knots = (
            load(model.scores.knots, start) * (1 - share) + load(model.errors.knots, start) * share
        )
        store(outline.knots, start, knots)
