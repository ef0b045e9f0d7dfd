"""The totals of one key, and the kernels that add predictions and outcomes to them.

Every field is a plain sum, so the totals of keys, batches or replicas add up field by field.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_cp.config import Config
from stream_cp.native.jit import kernel
from stream_cp.native.records import Record, record

ALARM_KINDS = ("drift", "coverage", "input", "performance")
P_VALUE_BINS = 10

TOTALS = record(
    # Of the intervals and sets issued:
    predictions=np.int64,
    unbounded=np.int64,
    width_count=np.int64,
    width_sum=np.float64,
    # Of those that met their label:
    labels=np.int64,
    covered=np.int64,
    above=np.int64,
    below=np.int64,
    bounded_labels=np.int64,  # these two judge the promise: an unbounded interval earns no credit
    bounded_covered=np.int64,
    score_count=np.int64,
    score_sum=np.float64,
    error_count=np.int64,  # of labels that are numbers
    errors_above=np.float64,  # label - prediction, where that is positive; and the reverse
    errors_below=np.float64,
    squared_errors=np.float64,
    delay_count=np.int64,
    delay_sum=np.float64,
    p_value_sum=np.float64,
    p_values=(np.int64, P_VALUE_BINS),
    alarms=(np.int64, len(ALARM_KINDS)),
)

_SHAPE = record(
    two_sided=np.bool_,
    minimum=np.float64,
    maximum=np.float64,
    below_penalty=np.float64,  # the interval score's, for each unit by which a label misses
    above_penalty=np.float64,
)


def shape_of(config: Config) -> NDArray[np.void]:
    """What the kernels need to know of the intervals that `config` asks for."""
    interval, alpha = config.interval, 1 - config.coverage
    two_sided = interval.sides == "both"
    shares = (interval.below_share, 1 - interval.below_share) if two_sided else (1, 1)
    penalties = (1 / (alpha * share) for share in shares)
    return np.array([(two_sided, *interval.bounds, *penalties)], _SHAPE)


def add_predictions(
    table: NDArray[Any],
    rows: NDArray[np.int64],
    predicted: NDArray[np.bool_],
    slots: NDArray[Any],
    bands: NDArray[Any],
    sizes: NDArray[Any],
    shapes: NDArray[Any],
) -> None:
    """Add the events that got an interval or set. `rows` maps their slots into `table`."""
    for event in range(len(predicted)):
        if predicted[event]:
            totals, band, size = table[rows[slots[event]]], bands[event], sizes[event]
            totals.predictions += 1
            unbounded = is_unbounded(band, size, shapes[0])
            totals.unbounded += unbounded
            # A `given` score has no size, nor a lower end. A set of classes has NaN for its ends.
            if not unbounded and 0 <= size < math.inf and band.lower != -math.inf:
                totals.width_count += 1
                totals.width_sum += size


def add_outcomes(
    table: NDArray[Any],
    rows: NDArray[np.int64],
    outcomes: NDArray[Any],
    bands: NDArray[Any],
    sizes: NDArray[Any],
    shapes: NDArray[Any],
    of_numbers: NDArray[np.bool_],
) -> None:
    """Add outcomes, each with the interval or set that was issued. `of_numbers` is by form."""
    for index in range(len(outcomes)):
        outcome, band = outcomes[index], bands[index]
        totals = table[rows[outcome.slot]]
        _add_label(totals, outcome, band)
        if of_numbers[band.form]:
            _add_error(totals, outcome.label - outcome.prediction)
        if not is_unbounded(band, sizes[index], shapes[0]):
            totals.bounded_labels += 1
            totals.bounded_covered += band.covered
        _add_interval_score(totals, outcome.label, band, sizes[index], shapes[0])


def mark_bounded(
    bounded: NDArray[np.bool_], bands: NDArray[Any], sizes: NDArray[Any], shapes: NDArray[Any]
) -> None:
    for index in range(len(bounded)):
        bounded[index] = not is_unbounded(bands[index], sizes[index], shapes[0])


@kernel
def is_unbounded(band: Record, size: float, shape: Record) -> bool:
    """Whether it has an infinite end that was not asked for, or spans all that a label can be.

    A set of classes is, if it holds them all because its key had too few labels for a threshold.
    """
    if math.isnan(band.lower):
        return band.uncalibrated
    everything = band.lower <= shape.minimum and band.upper >= shape.maximum
    return everything or (shape.two_sided and size == math.inf)


@kernel
def _add_label(totals: Record, outcome: Record, band: Record) -> None:
    totals.labels += 1
    if band.covered:
        totals.covered += 1
    elif outcome.label > band.upper:
        totals.above += 1
    elif outcome.label < band.lower:
        totals.below += 1
    # Prometheus's buckets include their upper bounds.
    totals.p_values[max(math.ceil(outcome.p_value * P_VALUE_BINS) - 1, 0)] += 1
    totals.p_value_sum += outcome.p_value
    if not math.isnan(outcome.delay):
        totals.delay_count += 1
        totals.delay_sum += max(outcome.delay, 0)  # a label may come before its prediction


@kernel
def _add_error(totals: Record, error: float) -> None:
    totals.error_count += 1
    totals.errors_above += max(error, 0.0)
    totals.errors_below += max(-error, 0.0)
    totals.squared_errors += error * error


@kernel
def _add_interval_score(
    totals: Record, label: float, band: Record, size: float, shape: Record
) -> None:
    if 0 <= size < math.inf and math.isfinite(band.upper - band.lower):
        below = max(band.lower - label, 0) * shape.below_penalty
        above = max(label - band.upper, 0) * shape.above_penalty
        totals.score_count += 1
        totals.score_sum += size + below + above
