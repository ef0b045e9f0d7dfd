"""How a key's events arrive: how late its labels are, in what batches, and at what times.

A *position* counts the key's predictions, so a label that is late or missing shifts nothing.
"""

import numpy as np

from stream_cp.native.jit import kernel
from stream_cp.native.records import Record, record

MEMORY, MEMORY_LAGS = 50, 4  # in events; the second spans a few batches
GAP_MEMORY = 1000

TIMING = record(
    predictions=np.int64,
    labels=np.int64,
    labelled=np.int64,  # the position after the newest that has its label
    lag=np.float64,  # the mean of how many other labels came while a prediction waited
    largest_lag=np.float32,
    age=np.float32,  # the mean of how far a prediction is past `labelled`
    batch=np.float32,  # how many predictions usually come between one label and the next
    waited=np.uint32,  # predictions since the last label
    last_time=np.float64,
    timed=np.float32,  # how many predictions had a time, up to `GAP_MEMORY`
    gap=np.float32,  # the mean seconds between them
    ticks=np.float32,  # the share of gaps that are not zero
    log_tick=np.float32,  # the mean logarithm of those, times that share
)
MOMENT = record(position=np.uint32, waited=np.uint32, minute=np.uint32)
"""When a prediction was made. Counts wrap around; `minute` is 0 if it had no time."""


@kernel
def note_prediction(timing: Record, time: float, moment: Record) -> None:
    moment.position, moment.waited, moment.minute = timing.predictions, timing.waited, 0
    timing.predictions += 1
    timing.waited += 1
    age = timing.predictions - 1 - timing.labelled
    if age != timing.age:
        memory = min(timing.predictions, MEMORY + MEMORY_LAGS * timing.batch)
        timing.age += (age - timing.age) / memory
    if not np.isnan(time):
        moment.minute = np.int64(np.floor(time * (1 / 60) + 0.5))
        _note_time(timing, time)


@kernel
def _note_time(timing: Record, time: float) -> None:
    if timing.timed:
        gap, rate = abs(time - timing.last_time), 1 / timing.timed
        usual = timing.timed < 8 or gap < 100 * timing.gap + 7 * 86_400  # not a wild timestamp
        if usual:
            timing.gap += rate * (gap - timing.gap)
            timing.ticks += rate * ((gap > 0) - timing.ticks)
            timing.log_tick += rate * ((np.log(np.float32(gap)) if gap else 0.0) - timing.log_tick)
    timing.last_time, timing.timed = time, min(timing.timed + 1, GAP_MEMORY)


@kernel
def tick(timing: Record) -> float:
    """The usual seconds between two distinct times; infinite if the clock tells nothing."""
    return np.exp(timing.log_tick / timing.ticks) if timing.ticks > 1e-6 else np.inf


@kernel
def position_of(timing: Record, moment: Record) -> int:
    newer = np.int64(np.uint32(timing.predictions - 1 - np.int64(moment.position)))
    return timing.predictions - 1 - newer


@kernel
def note_label(timing: Record, moment: Record, lag: int) -> None:
    timing.labels += 1
    timing.labelled = max(timing.labelled, position_of(timing, moment) + 1)
    if lag or timing.lag > 1e-3:
        timing.lag += (lag - timing.lag) / min(timing.labels, MEMORY + MEMORY_LAGS * timing.lag)
        timing.largest_lag = max(timing.largest_lag, lag)
    run, timing.waited = np.float64(timing.waited), 0
    if run != timing.batch and run:  # a run weighs by its length, as it does among predictions
        timing.batch += (run - timing.batch) * run / (run + 2 * timing.batch)
