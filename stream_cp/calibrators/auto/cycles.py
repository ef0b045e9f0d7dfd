"""A key's two cycles, and what its scores and predictions have been at each phase of them.

A cycle runs by the clock, by position, or through each batch of predictions. Its table, a block of
`CELL`s, is an average over the last few seasons.
"""

from typing import Any, NamedTuple

import numpy as np

from stream_cp.calibrators.auto import periods, recent
from stream_cp.calibrators.auto.timing import tick
from stream_cp.native.heap import block_address, resize
from stream_cp.native.jit import kernel
from stream_cp.native.pointers import record_at
from stream_cp.native.records import Record, record

NONE, BY_POSITION, BY_CLOCK, BY_BATCH = range(4)
DAY, WEEK, YEAR = 1440.0, 7 * 1440.0, 365.25 * 1440  # in minutes
TICKS = np.array([5.0, 10, 15, 30, 60, 120, 180, 240, 360, 720, DAY, WEEK])
DENSE_TICK = 15.0  # for events that come faster than any of `TICKS`
IRREGULAR = 0.7  # the usual gap over the mean one: 1 on a grid, and 0.56 for random arrivals
MOST_CELLS, BATCH_CELLS = 400, 32
LARGE_BATCH = 200

CELL = record(
    weight=np.float32,
    score=np.float32,
    prediction=np.float32,
    size=np.float32,  # of the error
    error=np.float32,
    last_error=np.float32,
)
CELL_SIZE, CELL_WORDS = CELL.itemsize, CELL.itemsize // 8
CYCLE = record(
    kind=np.int64,
    period=np.float64,
    frequency=np.float64,
    shift=np.float64,  # in periods: it puts regular events in the middle of their cells
    visits=np.float64,  # how many events a cell has in each season
    kept=np.float64,  # of a cell's weight, at each label
    # The table's score at the latest label, and how far the latest predictions were from its own:
    last=np.float64,
    anomaly=np.float64,
    usual_anomaly=np.float64,
)


class Season(NamedTuple):
    """What earlier seasons say of a prediction. Each is 0 where they say nothing."""

    score: float  # above the level
    anomaly: float  # how unusual the prediction is for its phase
    move: float  # and its move
    error: float  # the forecast's own
    last_error: float
    around: float  # the score at the phases on either side, above that at this one
    larger: float  # the share by which the error was larger than usual


Choice = tuple[int, float, int]  # a kind, a period and a number of cells


@kernel
def choose(timing: Record, short: float, long: float) -> tuple[Choice, Choice]:
    """The two cycles to follow, given the periods found by position, which are 0 if none was."""
    minutes, step = tick(timing) / 60, DENSE_TICK
    if 60 * minutes < IRREGULAR * timing.gap:  # then a cell should hold a few events
        minutes = max(minutes, min(3 * timing.gap / 60, 60.0))
    for each in TICKS:
        step = each if minutes > 0.85 * each else step
    first, second = (DAY, WEEK) if step < DAY else (WEEK, YEAR)
    one = other = (NONE, 0.0, 0)
    if step < WEEK:
        one, other = _by_clock(first, step), _by_clock(second, step)
    if short and not (one[0] and _fits_clock(timing, short, first, step)):
        is_guess = long == periods.WEEK * short
        one, other = _by_position(short), one if one[0] and is_guess else _by_position(long)
    spans_cells = one[0] == BY_CLOCK and timing.batch * timing.gap > 4 * 60 * step
    if timing.batch >= LARGE_BATCH and not spans_cells and other[0] != BY_POSITION:
        other = (BY_BATCH, np.float64(timing.batch), BATCH_CELLS)
    return one, other


@kernel
def _cells(steps: float) -> int:
    """A cell for each step, or for each few."""
    return int(steps / np.ceil(steps / MOST_CELLS) + 0.5)


@kernel
def _by_clock(period: float, step: float) -> Choice:
    return BY_CLOCK, period, _cells(period / step)


@kernel
def _by_position(period: float) -> Choice:
    return BY_POSITION, period, _cells(period)


@kernel
def _fits_clock(timing: Record, period: float, cycle: float, step: float) -> bool:
    """Whether a period by position is only the clock's cycle, as gaps and traffic blur it."""
    minutes = timing.gap / 60
    times = period * minutes / cycle
    if times < 0.75:
        if step > 1.5 * minutes:  # the clock's cells are too coarse for it
            return False
        times = 1 / times
    return timing.ticks > 0.5 and (abs(times - np.rint(times)) < 0.12 or times > 40)


@kernel
def adopt(
    heap: Record, cycle: Record, table: Record, choice: Choice, timing: Record, seasons: float
) -> bool:
    """Follow a chosen cycle, and tell whether it is a new one, whose table is empty."""
    kind, period, cells = choice
    is_new = kind != cycle.kind or CELL_WORDS * cells != table.length
    is_new |= kind != BY_BATCH and period != cycle.period
    cycle.kind, cycle.period, cycle.frequency = kind, period, 1 / period if period else 0.0
    if is_new:
        resize(heap, table, 0)
        resize(heap, table, CELL_WORDS * cells)
        minute = np.floor(timing.last_time / 60 + 0.5) % 2**32 if kind == BY_CLOCK else 0.0
        cycle.shift = 0.5 / cells - minute * cycle.frequency if kind and kind != BY_BATCH else 0.0
        cycle.last = cycle.anomaly = cycle.usual_anomaly = 0
    if kind:
        events = 60 * period / max(timing.gap, 1e-6) if kind == BY_CLOCK else period
        cycle.visits = max(events / cells, 1.0)
        cycle.kept = 1 - 1 / (seasons * cycle.visits)
    return is_new


@kernel
def fill(
    heap: Record, cycle: Record, table: Record, scanner: Record, stride: int, size: float
) -> None:
    """Start a table by position from what a scanner remembers."""
    for index in range(max(scanner.end - recent.REMEMBERED, 0), scanner.end):
        score, prediction = (
            recent.get(scanner.scores, index),
            recent.get(scanner.predictions, index),
        )
        for position in range(stride * index, stride * (index + 1)):
            if not np.isnan(score):
                cell = _cell(heap, table, _index(cycle, table, position))
                _add(cell, cycle.kept, score, size, prediction)


@kernel
def _index(cycle: Record, table: Record, steps: float) -> int:
    turns, cells = steps * cycle.frequency + cycle.shift, table.length // CELL_WORDS
    return min(max(int((turns - np.floor(turns)) * cells), 0), cells - 1)


@kernel
def _index_at(cycle: Record, table: Record, moment: Record) -> int:
    """The cell of a prediction; -1 if it has none."""
    if not table.length or (cycle.kind == BY_CLOCK and not moment.minute):
        return -1
    steps = np.float64(moment.minute if cycle.kind == BY_CLOCK else moment.position)
    if cycle.kind == BY_BATCH:
        steps = min(np.float64(moment.waited), cycle.period - 1)
    return _index(cycle, table, steps)


@kernel
def _cell(heap: Record, table: Record, index: int) -> Record:
    return record_at(block_address(heap, table.block) + CELL_SIZE * index, CELL)


@kernel
def _add(cell: Record, kept: float, score: float, size: float, prediction: float) -> float:
    """Returns the share of the cell's averages that it makes up."""
    cell.weight = cell.weight * kept + 1
    rate = 1 / cell.weight
    cell.score += rate * (score - cell.score)
    cell.size += rate * (size - cell.size)
    cell.prediction += rate * (prediction - cell.prediction)
    return rate


@kernel
def read(
    heap: Record, fitted: Record, cycle: Record, table: Record, moment: Record, now: Any
) -> Season:
    """Look a prediction up, given the level, the usual error and the prediction itself."""
    level, size, prediction = now
    index, cells = _index_at(cycle, table, moment), table.length // CELL_WORDS
    if index < 0:
        return Season(0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
    cell = _cell(heap, table, index)
    before = _cell(heap, table, index - 1 if index else cells - 1)
    after = _cell(heap, table, index + 1 if index + 1 < cells else 0)
    score, move = _score(fitted, cell, level), 0.0
    around = 0.5 * (_score(fitted, before, level) + _score(fitted, after, level))
    if cell.weight:
        anomaly = prediction - cell.prediction
        move, cycle.anomaly = anomaly - cycle.anomaly, anomaly
        cycle.usual_anomaly += 0.03 * (anomaly - cycle.usual_anomaly)
    near = 0.5 if cells > 12 else 0.0
    weight = cell.weight + near * (before.weight + after.weight)
    sizes = cell.weight * cell.size + near * (
        before.weight * before.size + after.weight * after.size
    )
    larger = (sizes - weight * size) / ((weight + fitted.size_doubt) * size)
    anomaly, error = (
        cycle.anomaly - cycle.usual_anomaly,
        cell.error * cell.weight / (cell.weight + 1),
    )
    return Season(score, anomaly, move, error, np.float64(cell.last_error), around - score, larger)


@kernel
def from_afar(cycle: Record, said: Season) -> Season:
    """The part of what `read` said that no recent label has touched."""
    if cycle.kind == BY_BATCH or cycle.visits > 1.5:
        return Season(0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
    return Season(said.score, said.anomaly, said.move, 0.0, 0.0, 0.0, said.larger)


@kernel
def _score(fitted: Record, cell: Record, level: float) -> float:
    return (cell.score - level) * (cell.weight / (cell.weight + np.float32(fitted.score_doubt)))


@kernel
def learn(
    heap: Record, fitted: Record, cycle: Record, table: Record, moment: Record, seen: Any
) -> None:
    """Count a label, given the level, its score, its error and its prediction."""
    level, score, error, prediction = seen
    index = _index_at(cycle, table, moment)
    if index >= 0:
        cell = _cell(heap, table, index)
        cycle.last = _score(fitted, cell, level)
        rate = _add(cell, cycle.kept, score, abs(error), prediction)
        cell.error, cell.last_error = cell.error + rate * (error - cell.error), error
