"""A thinning memory of a regime's sizes and values, to place a change and to measure it.

Level n holds the sums of the last 24 stretches of 4**n events. Looking back, the finest level that
still reaches is used: a change is placed to the event at first, and later to within an eighth
of its age.
"""

import math
from typing import Any

import numpy as np

from stream_cp.native.jit import kernel
from stream_cp.native.outlined import outlined_kernel
from stream_cp.native.pointers import scratch
from stream_cp.native.records import Record, record

LEVELS, WIDTH = 4, 24
REACH = (WIDTH - 2) * 4 ** (LEVELS - 1)
_LARGEST = 1e30  # so that sums fit in 32 bits

JOURNAL = record(sizes=(np.float32, (LEVELS, WIDTH)), values=(np.float32, (LEVELS, WIDTH)))

STRETCH = record(events=np.int64, size=np.float64, value=np.float64)
CHANGE = record(before=STRETCH, after=STRETCH)
"""The mean size and value on each side of a change."""

MOVES = record(latest=STRETCH, earlier=STRETCH)
"""How far the means moved into the latest stretch, and at most between earlier ones."""


@kernel
def note(journal: Record, number: int, value: float) -> None:
    """Write down the regime's `number`-th event, counted from 0."""
    value = min(max(value, -_LARGEST), _LARGEST)
    _note_from(journal, 0, number, abs(value), value)


@kernel
def note_four(journal: Record, first: int, values: Any, per_unit: float) -> None:
    """The same for four values, from an event whose number is a multiple of four."""
    start, size, total = np.uint64(first) % np.uint64(WIDTH), 0.0, 0.0
    for index in range(4):
        value: Any = np.float32(min(max(values[index] * per_unit, -_LARGEST), _LARGEST))
        place = start + np.uint64(index)
        journal.sizes[0, place], journal.values[0, place] = abs(value), value
        size, total = size + abs(value), total + value
    _note_from(journal, 1, first // 4, size, total)


@kernel
def _note_from(journal: Record, finest: int, number: int, size: float, value: float) -> None:
    """Write down the sums of a level's `number`-th stretch, and of any coarser that it ends."""
    for level in range(finest, LEVELS):
        place = number % WIDTH
        journal.sizes[level, place], journal.values[level, place] = size, value
        if number % 4 != 3:
            break
        size = value = 0.0
        for earlier in range(place - 3, place + 1):
            size += journal.sizes[level, earlier]
            value += journal.values[level, earlier]
        number //= 4


@kernel
def _level_before(end: int, events: int) -> int:
    """The coarsest level that ends at event `end` and is not too coarse for how long ago it was."""
    level = 0
    while level < LEVELS - 1 and end % (4 << 2 * level) == 0 and events - end >= 16 << 2 * level:
        level += 1
    return level


@kernel
def _add_earlier(stretch: Record, journal: Record, events: int, most: float) -> None:
    """Extend a stretch of sums, which ends with the last of `events`, by one entry."""
    end = events - stretch.events
    level = _level_before(end, events)
    length, place = 1 << 2 * level, ((end >> 2 * level) - 1) % WIDTH
    stretch.events += length
    stretch.size += min(journal.sizes[level, place], most * length)
    stretch.value += min(max(journal.values[level, place], -most * length), most * length)


@kernel
def _split(change: Record, after: Record, whole: Record) -> None:
    before = whole.events - after.events
    change.after.events, change.before.events = after.events, before
    change.after.size, change.after.value = after.size / after.events, after.value / after.events
    change.before.size = max(whole.size - after.size, 0.0) / before
    change.before.value = (whole.value - after.value) / before


@kernel
def _fit(change: Record, spread: float) -> float:
    """The log likelihood of a split, if sizes are exponential and values are normal."""
    before, after = change.before, change.after
    scales = -before.events * math.log(before.size + 1e-3) - after.events * math.log(
        after.size + 1e-3
    )
    weight = before.events * after.events / (before.events + after.events)
    spread = 1.25 * (spread + 1e-9) * max((after.size + 1e-3) / (before.size + 1e-3), 1.0)
    return 1.75 * scales + weight * ((after.value - before.value) / spread) ** 2 / 2


@outlined_kernel
def _sum_last(stretch: Record, journal: Record, events: int, length: int, most: float) -> None:
    stretch.events, stretch.size, stretch.value = 0, 0.0, 0.0
    while stretch.events < length:
        _add_earlier(stretch, journal, events, most)


@outlined_kernel
def locate(
    journal: Record, events: int, within: int, size: float, spread: float, change: Record
) -> None:
    """Find the likeliest change in the last `within` of `events`, of this usual size and spread."""
    length = min(events, max(4 * within, 256), REACH)
    most = size + 8 * spread  # no single outlier may pass for the change
    whole, after = scratch(STRETCH), scratch(STRETCH)
    _sum_last(whole, journal, events, length, most)
    _sum_last(after, journal, events, 1, most)
    best, age = -math.inf, 1
    while after.events <= within and after.events < whole.events - 8:
        _split(change, after, whole)
        fit = _fit(change, spread)
        if fit > best:
            best, age = fit, after.events
        _add_earlier(after, journal, events, most)

    _sum_last(after, journal, events, age, math.inf)
    _sum_last(whole, journal, events, length, math.inf)
    _split(change, after, whole)


@kernel
def mean_of_last(journal: Record, events: int, length: int) -> float:
    """The mean value of about the last `length` of `events`."""
    stretch = scratch(STRETCH)
    _sum_last(stretch, journal, events, min(length, events, REACH), math.inf)
    return stretch.value / stretch.events


@outlined_kernel
def compare_stretches(
    journal: Record, events: int, start: int, length: int, count: int, most: float, moves: Record
) -> int:
    """Cut up to `count` stretches of about `length`, from `start` events ago backwards, and see how
    far each one's means are from the next's. Returns how many the journal holds."""
    whole, stretches, size, value = scratch(STRETCH), 0, 0.0, 0.0
    _sum_last(whole, journal, events, start, most)
    moves.latest.size = moves.latest.value = moves.earlier.size = moves.earlier.value = 0.0
    while stretches < count and whole.events + length <= min(events, REACH):
        start, sizes, values = whole.events, whole.size, whole.value
        while whole.events < start + length:
            _add_earlier(whole, journal, events, most)
        later_size, later_value = size, value
        size = (whole.size - sizes) / (whole.events - start)
        value = (whole.value - values) / (whole.events - start)
        move = moves.latest if stretches == 1 else moves.earlier
        if stretches:
            move.size = max(move.size, abs(later_size - size))
            move.value = max(move.value, abs(later_value - value))
        stretches += 1
    return stretches
