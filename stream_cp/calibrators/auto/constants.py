"""`auto`'s fitted constants. `python -m benchmarks.fit_auto` refits them.

Memories are in labels. Each grows by its `_lags` times the usual lag, since labels that come late
or in batches tell less each.
"""

from typing import NamedTuple

import numpy as np

from stream_cp.native.records import record


class Constants(NamedTuple):
    """All are positive."""

    # Moving averages
    fast_rate: float = 0.35
    medium_rate: float = 0.1
    steady_memory: float = 96
    steady_lags: float = 4.6
    slow_memory: float = 580
    slow_lags: float = 5
    recent_rate: float = 0.0094
    level_reach: float = 2.1
    prediction_rate: float = 0.12
    # How many predictions it takes, with no new label, for an average to lose half its say
    last_life: float = 4
    fast_life: float = 9.1
    medium_life: float = 38
    # Cycles
    short_seasons: float = 3.7  # how many are averaged
    long_seasons: float = 3.5
    score_doubt: float = 0.21  # in labels; it shrinks a cell that has had few
    size_doubt: float = 0.7
    # Regressions
    centre_penalty: float = 9.8  # in examples
    centre_relief: float = 11  # how fast the penalty falls for an input that earns a large weight
    centre_memory: float = 590
    scale_penalty: float = 9.7
    scale_relief: float = 2.8
    scale_memory: float = 1700
    regression_lags: float = 15
    huber: float = 3.6  # in scales
    largest_surprise: float = 5.5
    fast_prior: float = 0.049  # the scale's weights before any label
    medium_prior: float = 0.039
    slow_prior: float = 0.95
    season_prior: float = 0.22
    # Calibration
    plain_memory: float = 1100
    errors_memory: float = 1900
    histogram_lags: float = 45
    loss_memory: float = 410
    loss_lags: float = 12
    loss_power: float = 62
    first_trust: float = 0.14
    doubt: float = 0.33  # widens by this over the number of independent labels
    plain_doubt: float = 0.3
    bias_evidence: float = 22  # the squared t statistic at which a bias is half believed
    few_labels: float = 150
    wariness: float = 10
    loss_redundancy: float = 2.5
    # Controller
    pace: float = 0.01  # the share of its half-width that one miss adds to a tail of 5%
    pace_lag: float = 15  # the lag that halves it
    steering_memory: float = 1900
    steering_lags: float = 7.6


CONSTANTS = record(**dict.fromkeys(Constants._fields, np.float64))
FITTED = Constants()
