"""`auto`: forecast each score's centre and scale, and calibrate what is left.

1. `model` forecasts a centre and a scale for each prediction, and they are frozen with it.
2. `blend` mixes `centre + scale * bound`, for a quantile of past standardised errors, with a plain
   quantile of past scores.
3. `controller` corrects that by the tail's own misses.

docs/methods.md has the whole method and its guarantee.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_cp.buffers.window import LARGEST_UNSORTED, SORTED_WORDS, ranked
from stream_cp.calibrators.auto import (
    blend,
    constants,
    controller,
    cycles,
    dependence,
    features,
    forecaster,
    model,
    periods,
    pooled,
    timing,
)
from stream_cp.calibrators.auto.prefetch import load_model
from stream_cp.calibrators.auto.state import (
    ISSUED,
    LONGEST_RUN,
    SETTINGS,
    STATE,
    TRACK,
    frozen_with,
    model_of,
    smoothed_score,
)
from stream_cp.calibrators.outline import ANCHORS, find_anchors, rank_of_label
from stream_cp.config import Config
from stream_cp.config.score import INTERVAL
from stream_cp.native.hashing import uniform
from stream_cp.native.heap import resize
from stream_cp.native.jit import kernel
from stream_cp.native.pointers import scratch
from stream_cp.native.records import Record, record
from stream_cp.native.stored import Conditions, Stored, between
from stream_cp.parts import OUTLINE, CalibratorCall, Part
from stream_cp.rank import conformal_rank

FIRST_GAP = 8  # labels between refits
AGES = (128, 256, 2048, 8192)  # in labels; the gap doubles at each
EXACT_RUN = 16  # after this many exact predictions in a row, the next interval holds its own
WHOLE_RUN, FRACTION_RUN = 8, 1000  # whole labels in a row make whole ends; more after a fraction
EXTREMES_MEMORY = 2  # in windows
WILD_SPREADS = 10
_ENDS = record(minimum=np.float64, maximum=np.float64)


def prepare(c: CalibratorCall) -> None:
    state, event, frozen = c.state, c.event, c.frozen
    timing.note_prediction(state.timing, event.time, frozen.moment)
    event.whole = frozen.whole = state.whole_run >= WHOLE_RUN and c.settings.signed
    frozen.trust = state.trust
    frozen.forecast.centre = frozen.forecast.scale = event.outline.scale = 0
    if event.gives != INTERVAL:
        return
    if c.settings.features and not event.pooled and not state.features.length:
        resize(c.heap, state.features, features.FEATURE_WORDS * c.settings.features)
    if state.features.length:
        features.freeze(c.heap, state.features, event, frozen.features)
    elif c.settings.features:
        for index in range(len(frozen.features)):
            frozen.features[index] = features.ABSENT
    if state.model.block:
        model.forecast(c, False)


def issue(c: CalibratorCall) -> float:
    state, track, side = c.state, c.track, c.tail.side
    if track.fits != state.fits or state.scored < 2 * model.FIRST_FIT or track.plain == np.inf:
        blend.refresh(c)
    if c.event.gives != INTERVAL:
        return _by_rank(c) if track.plain < np.inf else np.inf
    if c.settings.outlines and c.tail.index == c.event.tails.size - 1:
        _draw_outline(c, c.event.outline)
    threshold, half_width = blend.threshold(c)
    if c.event.prior.outline.scale:
        threshold, half_width = pooled.threshold(c, threshold, half_width)
    if not threshold < np.inf:
        return np.inf
    threshold = max(threshold + controller.widening(track.controller, half_width), track.floor)
    if 0 < c.settings.below_share < 1:
        threshold = max(threshold, side * pooled.middle(c, _middle(c)))
    if c.windowing.folded or state.exact_run >= max(min(EXACT_RUN, state.scored), 1):
        threshold = max(threshold, 0.0)
    return threshold


@kernel
def _draw_outline(c: CalibratorCall, outline: Record) -> None:
    blend.draw_outline(c, outline)
    if c.event.prior.outline.scale:
        pooled.blend_outline(c, outline)


@kernel
def _middle(c: CalibratorCall) -> float:
    """A score that both ends keep between them, so that they never cross."""
    state, forecast = c.state, c.frozen.forecast
    if not forecast.scale:
        return 0.0 if c.event.recentred else state.median
    own = model_of(c).forecaster
    span = state.highest - state.lowest
    centre = min(
        max(own.origin + own.unit * forecast.centre, state.lowest - span), state.highest + span
    )
    plain = 0.0 if c.event.recentred else state.median
    return plain + c.frozen.trust * (centre - plain)


@kernel
def _by_rank(c: CalibratorCall) -> float:
    """The threshold for a set. A small step in its score can add many classes, so move by rank."""
    count, control = c.window.sorted.count, c.track.controller
    if control.barrier == np.inf:
        return np.inf
    skipped = count - conformal_rank(count, 1 - max(controller.steered(control, c.tail.alpha), 0.0))
    threshold = ranked(c.heap, c.window, 1, min(max(skipped, 0), count - 1))
    if skipped < 0:
        threshold += max(controller.widening(control, c.track.half_width), 0.0)
    return threshold


def rank(c: CalibratorCall) -> float:
    outline, anchors, event = scratch(OUTLINE), scratch(ANCHORS), c.event
    if event.gives != INTERVAL:
        return np.nan
    _draw_outline(c, outline)
    if not find_anchors(event, outline, anchors):
        return np.nan
    # Whole numbers often have ends that nobody has declared. The extremes take the chance beyond.
    ends, is_whole = scratch(_ENDS), c.frozen.whole and c.state.repeats > 0.1
    ends.minimum, ends.maximum = c.settings.minimum, c.settings.maximum
    if is_whole and event.score < c.state.lowest + 0.5:
        ends.minimum = event.label
    if is_whole and event.score > c.state.highest - 0.5:
        ends.maximum = event.label
    below = rank_of_label(
        ends, outline, anchors, event.label, event.score, uniform(event.entropy, 0)
    )
    share = c.settings.below_share
    return min(
        below * (1 / share) if share else 1.0, (1 - below) * (1 / (1 - share)) if share < 1 else 1.0
    )


def learn(c: CalibratorCall) -> None:
    tail, missed = c.tail, c.tail.missed
    if c.frozen.whole:  # rounding covers more than was asked, and narrowing for that costs more
        is_smoothed = c.state.model.block and c.track.floor == -np.inf
        missed |= (tail.side * smoothed_score(c) if is_smoothed else tail.score) > tail.threshold
    controller.settle(c.track.controller, tail, missed)
    if c.event.gives == INTERVAL and c.state.model.block and c.issued.bound < np.inf:
        blend.compare(c)


def absorb(c: CalibratorCall) -> None:
    state = c.state
    timing.note_label(state.timing, c.frozen.moment, c.event.lag)
    _follow_runs(c)
    if state.timing.lag > dependence.SHORTEST_LAG or state.scored == 1:  # the first has no lag
        score = c.event.score
        if state.spread:
            score = state.median + forecaster.clip(
                score - state.median, WILD_SPREADS * state.spread
            )
        dependence.add(state.dependence, c.settings.fitted, state.timing, score)
    if state.model.block:
        model.teach(c)
    labels, gap = state.timing.labels, FIRST_GAP
    for age in AGES:
        gap <<= labels > age
    if not labels & (gap - 1) and c.window.sorted.count:
        _forget_extremes(c, gap)
        model.refit(c, gap)


@kernel
def _follow_runs(c: CalibratorCall) -> None:
    state, event, score = c.state, c.event, c.event.score
    if not state.scored:
        state.lowest = state.highest = score
    state.scored = min(state.scored + 1, LONGEST_RUN)
    state.exact_run = min(state.exact_run + 1, LONGEST_RUN) * (score == 0)
    if not np.isnan(event.label):  # as it is while a key relearns from its window
        is_whole = event.label == np.floor(event.label)
        state.whole_run = min(state.whole_run + 1, LONGEST_RUN) if is_whole else -FRACTION_RUN
        state.largest_label = max(state.largest_label, abs(event.label))
    is_calm = abs(score - state.median) <= state.spread
    state.calm_run = min(state.calm_run + 1, LONGEST_RUN) * is_calm
    rate = 1 / state.scored if state.scored < 100 else 0.01
    state.repeats += rate * ((score == state.last_score) + 1e-9 - state.repeats)
    state.last_score = score
    state.lowest, state.highest = min(state.lowest, score), max(state.highest, score)
    state.largest_spread = max(state.largest_spread, event.spread)


@kernel
def _forget_extremes(c: CalibratorCall, labels: int) -> None:
    state = c.state
    lags = c.settings.fitted.histogram_lags * state.timing.lag
    share = labels / (EXTREMES_MEMORY * max(c.windowing.size, 1000) + lags)
    middle = min(max(state.median, state.lowest), state.highest)
    state.lowest += share * (middle - state.lowest)
    state.highest += share * (middle - state.highest)
    state.largest_label *= 1 - share
    state.largest_spread *= 1 - share


def _check(stored: Stored, features_listed: int) -> Conditions:
    has_model = stored["state.model.length"] > 0
    yield stored["state.model.length"] <= model.MODEL_WORDS
    yield (stored["state.fine.length"] > 0) == has_model
    yield stored["state.features.length"] <= features.FEATURE_WORDS * features_listed
    for count in ("predictions", "labels", "labelled"):
        yield between(stored[f"state.timing.{count}"], 0)
    for name in ("fine", "coarse"):
        yield stored[f"state.{name}.length"] <= model.SCANNER_WORDS
        scanners = stored.records(f"state.{name}", periods.SCANNER)
        yield between(scanners["first"], 0) & between(scanners["end"], scanners["first"])
        yield between(scanners["scanned"], scanners["first"], scanners["end"])
        yield between(scanners["short"], 0, periods.LAGS)
        yield between(scanners["long"], 0, periods.WEEK * periods.LAGS)


def build(config: Config) -> Part:
    main, shape = [tail.level == 0 for tail in config.tails], config.interval
    listed, asked = len(config.drift.features), config.distribution
    below = {"both": shape.below_share, "upper": 0.0, "lower": 1.0}[shape.sides]
    sorting = SORTED_WORDS * min(config.window_size, LARGEST_UNSORTED)
    words = model.MODEL_WORDS + 2 * model.SCANNER_WORDS + features.FEATURE_WORDS * listed

    def gauges(_: NDArray[Any], tracks: NDArray[Any]) -> dict[str, NDArray[Any]]:
        control = tracks["controller"][:, main]
        return {
            "widening": (control["pace"] * control["steering"] + control["barrier"])
            .max(axis=1)
            .astype(float)
        }

    return Part(
        {"prefetch": load_model}
        | {hook.__name__: hook for hook in (prepare, issue, rank, learn, absorb)},
        SETTINGS,
        {
            "fitted": constants.FITTED._asdict(),
            "coverages": np.resize(config.coverages, SETTINGS["coverages"].shape),
            "below_share": below if config.signed else 0.0,
            "signed": config.signed,
            "outlines": config.signed and (asked.published or asked.evaluate),
            "minimum": shape.bounds[0] if config.signed else -np.inf,
            "maximum": shape.bounds[1] if config.signed else np.inf,
            "rarest": config.least_alpha,
            "features": listed,
        },
        state=STATE,
        frozen=frozen_with(listed),
        track=TRACK,
        issued=ISSUED,
        heap_words=sorting
        + 2 * (words + 2 * cycles.CELL_WORDS * cycles.MOST_CELLS),  # blocks are rounded up
        version=4,
        check=lambda stored: _check(stored, listed),
        gauges=gauges,
    )
