"""Pooled calibration: one forecast of errors for all the series of a pool, which `auto` blends in.

1. `history` keeps each series' labels and errors, and `units` makes series of any size comparable.
2. `forecast` turns those into a centre, a scale and a shape, with the weights of the horizon.
3. A label becomes an example (here), and at the end of an epoch each horizon is refitted
   (`fitting`). No example can weigh more than a few others, so a wild series spoils nothing.
4. Each slot follows the interval score of the pool's ends against its own, and so finds the weight
   that suits it. In a pool of unrelated models that weight falls to 0.

docs/pools.md has the whole method and its guarantee.
"""

import numpy as np

from stream_cp.calibrators.losses import pinball
from stream_cp.calibrators.outline import LEVELS
from stream_cp.config import Config
from stream_cp.config.score import INTERVAL
from stream_cp.native.hashing import uniform
from stream_cp.native.jit import kernel
from stream_cp.native.simd import load, total
from stream_cp.parts import KNOTS, MOST_TAILS
from stream_cp.pools import fitting, forecast, growth, history, state
from stream_cp.pools.forecast import STEPS
from stream_cp.sharing import PoolCall, PoolPart

YOUNG, MATURE = 32, 512  # labels of a slot
CROWDED = 4096  # slots
LEAST_LEAD_WEIGHT = 0.1
IDLE_WEIGHT, IDLE_TURNS = 0.02, 16  # a mature slot with less use for the pool asks it this seldom
HUBER, MOST_WEIGHT, LEVERAGE = 4.0, 4.0, 8.0
FIRST_WORTH = 0.01  # of an example whose unit was the pool's guess: later ones are unlike it
LARGEST_SIZE = 4.0  # of an error that teaches the scale, in scales


def see_prediction(c: PoolCall) -> None:
    if c.event.gives != INTERVAL:
        return
    weight = forecast.weight_of(c.state.comparison, c.horizon.comparison, forecast.constants_of(c))
    _choose_lean(c, weight)
    if weight < IDLE_WEIGHT and c.state.labels >= MATURE and c.event.number % IDLE_TURNS:
        return
    forecast.freeze(c)
    c.frozen.weight = int(weight * state.FULL_WEIGHT) if weight >= IDLE_WEIGHT else 0
    c.event.prior.own[0] = c.event.prior.own[1] = np.inf
    _offer(c)


@kernel
def _choose_lean(c: PoolCall, weight: float) -> None:
    """In a crowded pool, only the shortest horizon of a series that it suits learns for itself."""
    series, own, horizon = c.series, c.state, c.roster.horizon
    if not np.isnan(horizon) and (horizon <= series.lead or not series.has_lead):
        series.has_lead, series.lead = True, horizon
        series.lead_weight = weight if own.labels >= MATURE // 4 else 1.0
    follows = horizon > series.lead and series.lead_weight >= LEAST_LEAD_WEIGHT
    is_young = c.event.number <= YOUNG
    own.is_lean = follows and c.pool.slots >= CROWDED and (own.is_lean or is_young)


@kernel
def _offer(c: PoolCall) -> None:
    if c.frozen.unit and c.pool.labels:
        forecast.show_prior(c)
        c.event.lean = c.state.is_lean
        is_young = c.state.labels < 4 * YOUNG
        c.event.pooled = c.event.lean or (is_young and c.pool.slots >= CROWDED)


def announce(c: PoolCall) -> None:
    frozen, own = c.frozen, c.event.prior.own
    if frozen.unit:
        frozen.own[0], frozen.own[1] = own[0] / frozen.unit, own[1] / frozen.unit
        if min(own[0], own[1]) == np.inf:
            frozen.weight = state.FULL_WEIGHT


def recall(c: PoolCall) -> None:
    c.event.lean = c.state.is_lean  # also for a forecast from before the pool had one
    if not c.event.prior.outline.scale:  # or the label has come with its prediction
        _offer(c)


def see_label(c: PoolCall) -> None:
    note = c.note
    note.is_entry = note.is_example = False
    note.mood_error = note.mood_size = note.judged = note.comparison.count = 0
    note.slope.squares = note.slope.products = 0
    if c.event.gives != INTERVAL:
        return
    _extend_history(c)
    if c.state.labels < 2 and c.event.residual:
        growth.note_error(c.series.means, note.slope, np.log(_ahead(c)), abs(c.event.residual))
    if c.frozen.unit:
        if c.event.prior.outline.scale and c.frozen.is_fitted:
            if not c.frozen.is_odd:
                _judge(c)
            _compare(c)
        _make_example(c)
    c.state.labels += 1


@kernel
def _extend_history(c: PoolCall) -> None:
    past, note, event, roster = c.series.history, c.note, c.event, c.roster
    note.is_entry = history.is_new_target(past, event.label, roster.target_time, c.state.seen)
    if note.is_entry:
        history.add_entry(past, event.label, roster.target_time)
    elif roster.horizon < past.horizon:
        _add_mood(c, -1.0)
    c.state.seen = past.count
    if note.is_entry or roster.horizon < past.horizon:
        history.set_error(past, event.prediction, roster.horizon, _ahead(c))
        _add_mood(c, 1.0)
    note.entries, note.rises, note.falls = past.count, past.rises, past.falls
    note.size, note.has_spread = abs(event.prediction), event.recentred
    note.usual_error = past.before.usual_error if past.count > 1 else past.now.usual_error


@kernel
def _ahead(c: PoolCall) -> int:
    """How many entries its series has had since the forecast, with the label's own."""
    return max(np.int32(c.series.history.count - c.frozen.entries), 1)  # type: ignore[return-value]


@kernel
def _add_mood(c: PoolCall, sign: float) -> None:
    past = c.series.history
    if past.before.usual_error:
        error = min(max(past.now.error / past.before.usual_error, -4.0), 4.0)
        c.note.mood_error += sign * error
        c.note.mood_size += sign * np.log(abs(error) + forecast.FLOOR)


@kernel
def _make_example(c: PoolCall) -> None:
    """Hold the label against today's weights: those it was forecast with may be long outdated."""
    frozen, note, own, weights = c.frozen, c.note, c.state, c.horizon.scale.weights
    if c.event.recentred and not frozen.entries:
        forecast.hold_against_errors(c)
    inputs, scale_inputs = load(frozen.centre_inputs, 0), load(frozen.scale_inputs, 0)
    centre = forecast.centre_of(c, inputs * (1 / STEPS))
    log_scale = forecast.log_scale_of(c, scale_inputs * (1 / STEPS))
    scale = np.exp(log_scale + forecast.doubt_of(c))
    target = min(max(c.event.residual / frozen.unit, -1e6), 1e6)
    error = (target - centre) / scale

    rate = max(1 / (own.labels + 4), 0.03)
    size = abs(error) * np.exp(weights[1] * frozen.scale_inputs[1] / STEPS)
    own.excess += rate * (min(size, 5.0) - 1 - own.excess)
    own.bias += rate * (min(max(error, -3.0), 3.0) - own.bias)
    own.last_error = min(max(target, -8.0), 8.0)

    is_sampled = uniform(c.event.entropy, 9) * c.pool.series < state.MOST_SERIES
    note.is_example = is_sampled and not frozen.is_odd
    if note.is_example:
        leverage = max(total(inputs * inputs) / (16 * STEPS**2 * LEVERAGE), 1.0)
        precision = (np.exp(np.float64(weights[0])) / scale) ** 2
        note.weight = min(precision, MOST_WEIGHT) * HUBER / max(abs(error), HUBER) / leverage
        overlapping = max(min(c.event.lag, c.horizon.rank - 1), 0)
        note.worth = 1 / (1 + forecast.constants_of(c).overlap * overlapping)
        if not (frozen.entries or c.event.recentred):
            note.worth *= FIRST_WORTH
        note.residual = target - centre / forecast.constants_of(c).shrink
        note.scale_residual = min(abs(error), LARGEST_SIZE)
        note.error = forecast.unskewed(error, forecast.skew_of(c, centre, scale))
        note.ahead = _ahead(c)
        for at in range(len(note.centre_inputs)):
            note.centre_inputs[at] = frozen.centre_inputs[at]
            note.scale_inputs[at] = frozen.scale_inputs[at]


@kernel
def _judge(c: PoolCall) -> None:
    """Would the blend miss under today's stretch? Asked so, late feedback cannot overshoot."""
    frozen, weight, missed = c.frozen, c.event.prior.weight, False
    for end in range(2):
        tail = c.settings.main_tails[end]
        if tail >= 0:
            threshold, own = c.event.prior.thresholds[tail], frozen.own[end] * frozen.unit
            if threshold == np.inf:
                return
            if own < np.inf:
                threshold = own + weight * (threshold - own)
            missed |= (2 * end - 1) * c.event.residual > threshold
    c.note.judged, c.note.missed = weight, weight * missed


@kernel
def _compare(c: PoolCall) -> None:
    """The loss of the pool's ends, of the key's own and of those halfway gives a parabola."""
    frozen, settings, change = c.frozen, c.settings, c.note.comparison
    slope = curvature = widths = gaps = 0.0
    for end in range(2):
        tail = settings.main_tails[end]
        if tail >= 0:
            own, pooled = np.float64(frozen.own[end]), c.event.prior.thresholds[tail] / frozen.unit
            score, alpha = (2 * end - 1) * c.event.residual / frozen.unit, settings.alphas[tail]
            score = min(max(score, min(own, pooled)), max(own, pooled))  # farther adds to all alike
            with_own, with_pool = pinball(score - own, alpha), pinball(score - pooled, alpha)
            slope += with_pool - with_own
            curvature += with_own + with_pool - 2 * pinball(score - (own + pooled) / 2, alpha)
            widths, gaps = widths + (own + pooled) / 2, gaps + abs(own - pooled)
    per_size = 1 / (settings.alpha * max(widths, gaps / 2))
    if gaps < np.inf and 0 < per_size < np.inf:
        change.slope, change.curvature, change.count = slope * per_size, curvature * per_size, 1
        fitting.add_comparison(c.state.comparison, change, forecast.constants_of(c).weight_memory)


def build(config: Config) -> PoolPart:
    _, sides, alphas = map(np.array, zip(*config.tails, strict=True))
    places = np.interp(np.where(sides < 0, alphas, 1 - alphas), LEVELS, np.arange(KNOTS))
    knots = np.minimum(places.astype(int), KNOTS - 2)
    main = {tail.side: at for at, tail in enumerate(config.tails) if tail.level == 0}
    # Beyond the outermost knot the pool has nothing to say.
    by_tail = {"sides": sides, "alphas": alphas * (alphas >= LEVELS[0]), "knots": knots}
    by_tail["shares"] = places - knots
    values = {name: np.resize(each, MOST_TAILS) for name, each in by_tail.items()}
    hooks = see_prediction, announce, recall, see_label, *fitting.HOOKS
    return PoolPart(
        {hook.__name__: hook for hook in hooks},
        state.SETTINGS,
        values
        | {kind: constants._asdict() for kind, constants in state.FITTED.items()}
        | {
            "alpha": 1 - config.coverage,
            "tails": len(sides),
            "main_tails": (main.get(-1, -1), main.get(1, -1)),
        },
        state=state.STATE,
        frozen=state.FROZEN,
        series=state.SERIES,
        horizon=state.HORIZON,
        pool=state.POOL,
        note=state.NOTE,
        version=2,
    )
