"""All that pooled calibration keeps, from a pool down to a prediction that waits."""

from typing import NamedTuple

import numpy as np

from stream_cp.calibrators.auto.histogram import HISTOGRAM
from stream_cp.native.records import record
from stream_cp.native.simd import WIDTH
from stream_cp.parts import KNOTS, MOST_TAILS
from stream_cp.pools.growth import MEANS, SLOPE
from stream_cp.pools.history import HISTORY, SEASONS
from stream_cp.pools.regression import REGRESSION
from stream_cp.pools.units import SIZES


class Constants(NamedTuple):
    """What was chosen by trial. `python -m benchmarks.fit_pools` refits them.

    A penalty holds a weight to its prior, and a pull to the shorter horizon's weight. Both are in
    examples, or if they end in `_rounds`, in examples for each series.
    """

    # The centre's regression
    shrink: float = 0.85  # of its forecast
    centre_correlation: float = 0.8  # between the series of one round
    centre_penalty: float = 30
    centre_penalty_rounds: float = 0.05
    centre_pull_rounds: float = 6
    bias_prior: float = 0.1
    last_error_prior: float = 0.05
    # The log scale's
    scale_correlation: float = 0.1
    scale_penalty: float = 30
    scale_penalty_rounds: float = 0.05
    scale_pull_rounds: float = 3
    level_penalty: float = 6  # these three are for the intercept
    level_pull: float = 100
    level_prior: float = 0.04
    recent_error_prior: float = 0.05
    seasonal_error_prior: float = 0.1
    size_prior: float = 0.3
    spread_doubt_prior: float = 0  # of the series' errors and its level, over the model's spread
    growth_share: float = 1  # of errors' growth with the horizon, which the unit does not follow
    series_doubt: float = 0.1  # widens by this over the series' labels, in logarithms
    overlap: float = 0.6  # the share of an example's worth that each overlapping one repeats
    # The shape
    skew: float = 0.5  # 0 for errors that add to a level, 1 for those that multiply it
    first_shape_rounds: float = 1
    shape_pull_rounds: float = 1000
    mirror_rounds: float = 2  # after so many, a lopsided shape is half believed
    pace: float = 0.003  # of the log stretch, for a round whose misses are twice those allowed
    overlap_doubt: float = 0.04  # widens a long horizon while it has had few independent rounds
    few_series_doubt: float = 0.4  # and by this over all its series' independent errors
    # The blend with a key's own forecast
    first_weight: float = 0.75
    blend_gain: float = 0.03  # a mean of two forecasts errs less than either, so it may be narrower
    first_curvature: float = 1  # how firmly that is held
    weight_labels: float = 100  # how many of a slot's own labels the pool's experience is worth
    weight_memory: float = 400  # in labels


FITTED = {
    "points": Constants(),
    # A model with a spread of its own has already used its series' past.
    "spreads": Constants(
        centre_penalty_rounds=12,
        bias_prior=0,
        last_error_prior=0,
        scale_correlation=0.2,
        scale_penalty_rounds=10,
        level_penalty=1.5,
        level_pull=25,
        level_prior=0,
        recent_error_prior=0,
        seasonal_error_prior=0,
        size_prior=0,
        spread_doubt_prior=0.5,
        growth_share=0.8,
        series_doubt=0,
        overlap=0.1,
        skew=0.8,
        first_shape_rounds=0.5,
        shape_pull_rounds=3,
        mirror_rounds=60,
        pace=0.001,
        first_weight=0.9,
        blend_gain=0,
    ),
}

MOST_SERIES = 2048  # a larger pool learns from a sample of its labels

_CONSTANTS = record(**dict.fromkeys(Constants._fields, np.float64))
SETTINGS = record(
    **dict.fromkeys(FITTED, _CONSTANTS),
    alpha=np.float64,  # of the main level, both sides together
    tails=np.int64,
    # For each tail: its side and miss rate, the knot below its level, and its share of the next.
    sides=(np.float64, MOST_TAILS),
    alphas=(np.float64, MOST_TAILS),
    knots=(np.int64, MOST_TAILS),
    shares=(np.float64, MOST_TAILS),
    main_tails=(np.int64, 2),  # the lower and the upper; -1 if there is none
)

COMPARISON = record(slope=np.float32, curvature=np.float32, count=np.float32)
"""Sums that give the interval score as a parabola in the pool's weight."""

_MOOD = record(error=np.float64, size=np.float64, recent_size=np.float64)
POOL = record(
    # Published:
    labels=np.float64,
    series=np.float64,
    slots=np.float64,
    season=np.int64,
    growth=np.float64,
    mood=_MOOD,  # of the last round's errors, in each series' unit
    # Both:
    sizes=SIZES,
    # Folded:
    folded=np.float64,  # labels, and how many there were when the sizes were fitted
    sized=np.float64,
    last_mood=_MOOD,
    round=record(count=np.float64, error=np.float64, size=np.float64),
    seasons=SEASONS,
    slope=SLOPE,
    has_spreads=np.bool_,  # whether its outputs give their own
)

HORIZON = record(
    # Published:
    knots=(np.float32, KNOTS),  # of standardised errors
    stretch=np.float64,  # in logarithms
    allowance=np.float64,  # added to it, for what misses are too slow to show
    examples=np.float64,
    ahead=np.int64,  # by how many of a series' entries
    comparison=COMPARISON,
    rank=np.int64,  # from 1 for the shortest
    # Both: the weights are published.
    centre=REGRESSION,
    scale=REGRESSION,
    # Folded:
    errors=HISTOGRAM,
    lopsided=np.float64,  # the trust in their asymmetry; at 0 each counts on both sides
    fresh=np.float64,  # examples since the last refit
    last_ahead=np.int64,
    judged=np.float64,  # intervals since the last epoch, and their misses
    missed=np.float64,
    is_overlapped=np.bool_,  # whether its forecasts come faster than their labels
    is_steered=np.bool_,
    folded_comparison=COMPARISON,
)

SERIES = record(
    history=HISTORY,
    means=MEANS,
    has_lead=np.bool_,
    lead=np.float64,  # its shortest horizon
    lead_weight=np.float64,  # the pool's, there
)

STATE = record(
    seen=np.int64,  # the count of its series' entries at its last label
    labels=np.float32,
    bias=np.float32,  # the mean of its standardised errors
    excess=np.float32,  # the mean of their sizes, less 1
    last_error=np.float32,
    is_lean=np.bool_,
    comparison=COMPARISON,
)

FULL_WEIGHT = 250
FROZEN = record(
    unit=np.float64,  # 0 if the pool made no forecast
    centre_inputs=(np.int8, WIDTH),
    scale_inputs=(np.int8, WIDTH),
    # In that unit:
    centre=np.float32,
    scale=np.float32,
    own=(np.float32, 2),  # the thresholds of the main level that the key alone would have had
    entries=np.int32,  # the low bits of the count of its series' entries
    weight=np.uint8,  # the pool's, out of `FULL_WEIGHT`
    is_odd=np.bool_,  # whether its unit is so unlike the others' that it must not teach them
    is_fitted=np.bool_,  # whether its horizon had had labels of its own
)

NOTE = record(
    is_entry=np.bool_,
    is_example=np.bool_,
    has_spread=np.bool_,
    slope=SLOPE,
    entries=np.int64,
    rises=np.uint64,
    falls=np.uint64,
    size=np.float64,
    usual_error=np.float64,
    # Changes to the round's sums, since a shorter horizon replaces a longer one's error:
    mood_error=np.float32,
    mood_size=np.float32,
    ahead=np.int64,
    centre_inputs=(np.int8, WIDTH),
    scale_inputs=(np.int8, WIDTH),
    residual=np.float32,
    weight=np.float32,  # for the centre
    worth=np.float32,  # less than 1 if its forecast overlaps others
    scale_residual=np.float32,
    error=np.float32,  # standardised
    judged=np.float32,
    missed=np.float32,
    comparison=COMPARISON,
)
