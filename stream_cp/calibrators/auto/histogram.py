"""Quantiles from a histogram that slowly forgets.

Counting takes constant time and the memory costs no space, so it can span many large batches.
"""

import numpy as np

from stream_cp.calibrators.outline import LEVELS
from stream_cp.native.jit import kernel
from stream_cp.native.pointers import scratch
from stream_cp.native.records import Record, record
from stream_cp.native.simd import WIDTH, load, store, total
from stream_cp.parts import KNOTS

HALF = 128  # bins on each side of zero
BEND = 4.0  # bins are 0.03 wide at zero, and widen with `(BEND + abs(value)) ** 2`
FARTHEST = 200.0
RESOLVED = 80.0  # beyond this, bins are too wide to read a quantile from

HISTOGRAM = record(
    counts=(np.float32, 2 * HALF),
    knots=(np.float32, KNOTS),  # the quantiles at `LEVELS`, and the count, as of the last `fade`
    total=np.float64,
)


@kernel
def count(histogram: Record, value: float, weight: float) -> None:
    count_in_units(histogram, value, 1.0, weight)


@kernel
def count_in_units(histogram: Record, value: float, unit: float, weight: float) -> None:
    """Count `value / unit`, with no second division to wait for."""
    value = min(FARTHEST * unit, max(-FARTHEST * unit, value))
    place = np.uint8(int(HALF + HALF * (value / (BEND * unit + abs(value)))))
    histogram.counts[place] += weight


@kernel
def _value_at(place: float) -> float:
    """The value at this many bins from the lowest."""
    share = min(max(place / HALF - 1, -0.99), 0.99)
    return BEND * share / (1 - abs(share))


@kernel
def fade(histogram: Record, kept: float) -> None:
    """Forget a little, and bring the knots up to date."""
    sums = load(histogram.counts, 0) * 0.0
    for start in range(0, 2 * HALF, WIDTH):
        counts = load(histogram.counts, start) * kept
        store(histogram.counts, start, counts)
        sums = sums + counts
    histogram.total = total(sums)
    if histogram.total >= 1:
        _find_knots(histogram, -1)
        _find_knots(histogram, 1)


@kernel
def _spare(histogram: Record, alpha: float) -> float:
    """How much may lie beyond a threshold, if a new value is to do so with chance `alpha`."""
    return (histogram.total + 1) * alpha - 0.5


@kernel
def _reach(
    histogram: Record, side: int, spare: float, skipped: int, passed: float
) -> tuple[float, int, float]:
    """The `side * value` that `spare` lies beyond, searching on from bins that hold `passed`."""
    counts = histogram.counts
    while not skipped % WIDTH and skipped < 2 * HALF - WIDTH:
        group = total(load(counts, 2 * HALF - WIDTH - skipped if side > 0 else skipped))
        if passed + group > spare:
            break
        passed, skipped = passed + group, skipped + WIDTH
    while skipped < 2 * HALF:
        held = counts[2 * HALF - 1 - skipped if side > 0 else skipped]
        if passed + held > spare:
            return -_value_at(skipped + (spare - passed) / held), skipped, passed
        passed, skipped = passed + held, skipped + 1
    return -FARTHEST, skipped, passed


@kernel
def bound(histogram: Record, side: int, alpha: float) -> float:
    """The threshold on `side * value` that a new value passes with chance `alpha`.

    It is infinite if there are too few values.
    """
    spare = _spare(histogram, alpha)
    return _reach(histogram, side, spare, 0, 0.0)[0] if spare >= 0.5 else np.inf


@kernel
def _find_knots(histogram: Record, side: int) -> None:
    """Knots too far out for the values so far go on from the last, as in an exponential tail."""
    knots, skipped, passed, unknown = histogram.knots, 0, 0.0, 0
    first = KNOTS - 1 if side > 0 else 0
    for at in range(KNOTS // 2):
        spare = _spare(histogram, LEVELS[at])
        if spare < 0.4 and at < KNOTS // 2 - 2:
            unknown = at + 1
        else:
            reach, skipped, passed = _reach(histogram, side, max(spare, 0.1), skipped, passed)
            knots[first - side * at] = side * reach
    known, inner = knots[first - side * unknown], knots[first - side * (KNOTS // 2 - 1)]
    for at in range(unknown):
        further = (_LOG_LEVELS[unknown] - _LOG_LEVELS[at]) / (
            _LOG_LEVELS[-1] - _LOG_LEVELS[unknown]
        )
        knots[first - side * at] = known + 0.7 * further * (known - inner)


_LOG_LEVELS = np.log(LEVELS[: KNOTS // 2])


@kernel
def rescale(histogram: Record, origin: float, unit: float) -> None:
    """Hold `(value - origin) / unit` in place of each value."""
    old = scratch(HISTOGRAM).counts
    for at in range(2 * HALF):
        old[at], histogram.counts[at] = histogram.counts[at], 0
    for at in range(8 * HALF):
        count(histogram, (_value_at((at + 0.5) / 4) - origin) / unit, old[at // 4] / 4)
    fade(histogram, 1.0)
