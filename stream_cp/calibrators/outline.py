"""One forecast: a calibrator's `OUTLINE`, bent to pass through the thresholds that were issued.

An outline gives the score's quantiles at `LEVELS`. Each finite threshold is an *anchor*: it says
what the quantile at its own level must be. Between anchors the outline is stretched evenly, so the
interval, its levels, the distribution and the p-value cannot disagree.
"""

from typing import Any

import numpy as np

from stream_cp.native.jit import kernel
from stream_cp.native.pointers import numbers_at
from stream_cp.native.records import Record, record
from stream_cp.native.simd_fields import count_at_most, count_less
from stream_cp.native.tables import row
from stream_cp.parts import KNOTS, TAIL

_PER_MILLE = (0.1, 0.5, 2, 5, 10, 25, 50, 75, 100, 150, 200, 250, 300, 350, 400, 465)
_LOWER_LEVELS = np.array(_PER_MILLE) / 1000
LEVELS = np.append(_LOWER_LEVELS, 1 - _LOWER_LEVELS[::-1])
_FINEST = 10_000  # each level is a whole number of these parts
_PASSED = np.searchsorted(LEVELS, (np.arange(_FINEST + 1) + 0.5) / _FINEST).astype(np.int8)
LOGISTIC = np.log(LEVELS / (1 - LEVELS)).astype(np.float32)
"""The knots of a key that has too few labels to show a shape of its own."""

MOST_ANCHORS = 33  # both ends of 16 levels, and the median
FLATTEST = 1e-9
OUTSIDE = 1e-6  # the chance that is left for labels beyond the outermost knots

ANCHORS = record(
    count=np.int64,
    levels=(np.float64, MOST_ANCHORS),  # rising
    outlined=(np.float64, MOST_ANCHORS),  # the outline's quantiles there, in its own scale
    issued=(np.float64, MOST_ANCHORS),
    per_scale=np.float64,
    stretch=np.float64,  # beyond the outermost
    least=np.float64,  # an unbounded end makes the quantiles up to its level infinite
    most=np.float64,
)


@kernel
def along(xs: Any, ys: Any, count: int, x: float, past_ties: bool, outer_slope: float) -> float:
    """The line through the first `count` points at `x`. Where it jumps, either end of the jump."""
    passed = 0
    for at in range(count):
        passed += (xs[at] < x) | (past_ties & (xs[at] == x))
    return _on_line(xs, ys, count, x, passed, outer_slope)


@kernel
def _on_line(xs: Any, ys: Any, count: int, x: float, passed: int, outer_slope: float) -> float:
    """`along`, given how many points lie before `x`."""
    if passed == 0 or passed == count:
        end = max(passed - 1, 0)
        return ys[end] + ((x - xs[end]) * outer_slope if outer_slope else 0.0)
    low, high = np.uint64(passed - 1), np.uint64(passed)  # or numba checks for negative indices
    share = (x - xs[low]) / (np.float64(xs[high]) - xs[low])
    return ys[low] + share * (np.float64(ys[high]) - ys[low])


@kernel
def find_anchors(event: Record, outline: Record, anchors: Record) -> bool:
    """Fill in `ANCHORS`, and tell whether there is a forecast: an outline, and a threshold."""
    tails, thresholds = event.tails, numbers_at(event.thresholds, np.float64)
    anchors.count, anchors.least, anchors.most = 0, 0.0, 1.0
    if not outline.scale:
        return False
    anchors.per_scale, median, has_median = 1 / outline.scale, _median(outline), False
    for turn in range(2 * tails.size):  # inwards along the lower ends, then outwards
        side, index = (-1, tails.size - 1 - turn) if turn < tails.size else (1, turn - tails.size)
        tail = row(tails, index, TAIL)
        if tail.side != side:
            continue
        level = tail.alpha if side < 0 else 1 - tail.alpha
        issued = (side * thresholds[index] - outline.centre) * anchors.per_scale
        if not abs(issued) < np.inf:
            anchors.least = level if side < 0 else anchors.least
            anchors.most = min(level, anchors.most) if side > 0 else anchors.most
            continue
        if level > 0.5 and not has_median:
            _add_anchor(anchors, 0.5, median, min(median, issued))
        has_median |= level >= 0.5
        _add_anchor(
            anchors,
            level,
            _on_line(LEVELS, outline.knots, KNOTS, level, _PASSED[np.uint64(level * _FINEST)], 0.0),
            issued,
        )
    if not anchors.count:
        return False
    if not has_median:
        _add_anchor(anchors, 0.5, median, median)
    last = anchors.count - 1
    span = anchors.outlined[last] - anchors.outlined[0]
    stretch = (anchors.issued[last] - anchors.issued[0]) / span if span > 0 else 1.0
    anchors.stretch = max(stretch, FLATTEST)
    return True


@kernel
def _median(outline: Record) -> float:
    return (np.float64(outline.knots[KNOTS // 2 - 1]) + outline.knots[KNOTS // 2]) / 2


@kernel
def _add_anchor(anchors: Record, level: float, outlined: float, issued: float) -> None:
    at = anchors.count
    anchors.count, anchors.levels[at], anchors.outlined[at] = at + 1, level, outlined
    anchors.issued[at] = max(issued, anchors.issued[at - 1]) if at else issued


@kernel
def bend(anchors: Record, outlined: float) -> float:
    """Where a quantile of the outline lies in the forecast, still in the outline's scale."""
    return along(anchors.outlined, anchors.issued, anchors.count, outlined, False, anchors.stretch)


@kernel
def chance_below(outline: Record, anchors: Record, score: float, or_equal: bool) -> float:
    """The forecast's chance of a smaller score."""
    issued, count = (score - outline.centre) * anchors.per_scale, anchors.count
    passed = reached = 0
    while reached < count and anchors.issued[np.uint64(reached)] <= issued:
        passed, reached = passed + (anchors.issued[np.uint64(reached)] < issued), reached + 1
    before, slope = reached if or_equal else passed, 1 / anchors.stretch
    outlined = _on_line(anchors.issued, anchors.outlined, count, issued, before, slope)
    before = _knots_before(outline, outlined, or_equal)
    chance = _on_line(outline.knots, LEVELS, KNOTS, outlined, before, 0.0)
    if outlined < outline.knots[0] or outlined > outline.knots[KNOTS - 1]:
        chance = np.rint(chance)
    # Where the outline is flat, or ends short of an anchor:
    chance = max(chance, anchors.levels[np.uint64(passed - 1)]) if passed else chance
    return min(chance, anchors.levels[np.uint64(reached)]) if reached < count else chance


@kernel
def _knots_before(outline: Record, value: float, or_equal: bool) -> int:
    rounded = np.float32(value)
    less, at_most = count_less(outline.knots, rounded), count_at_most(outline.knots, rounded)
    return less + (at_most - less) * ((rounded < value) | (or_equal & (rounded == value)))


@kernel
def rank_of_label(
    settings: Record, outline: Record, anchors: Record, label: float, score: float, tau: float
) -> float:
    """The probability integral transform of the label, whose score is given.

    A label that has a chance of its own, as a whole number or a bound has, takes `tau` of it.
    `settings` has the label's `minimum` and `maximum`.
    """
    half = 0.5 * outline.whole
    below = up_to = chance_below(outline, anchors, score - half, False)
    tied = outline.whole
    for at in range(anchors.count):
        tied |= (score - outline.centre) * anchors.per_scale == anchors.issued[at]
    if tied:
        up_to = chance_below(outline, anchors, score + half, True)
    below = 0.0 if label <= settings.minimum else min(below, 1 - OUTSIDE)
    up_to = 1.0 if label >= settings.maximum else max(up_to, OUTSIDE)
    return below + tau * (up_to - below)
