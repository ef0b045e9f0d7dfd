"""A calibrator's forecast as a *curve*: the label's quantiles at rising levels, with lines between.

It is the calibrator's quantiles (its *outline*), warped to pass through the thresholds that were
issued (the *anchors*): see `calibrators.outline`.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from stream_cp.calibrators.outline import LEVELS, MOST_ANCHORS, OUTSIDE, along
from stream_cp.distributions.predictive import PredictiveDistribution, as_labels, as_levels
from stream_cp.native.jit import kernel, summing_kernel
from stream_cp.native.pointers import scratch
from stream_cp.native.records import Record, record
from stream_cp.parts import KNOTS
from stream_cp.quantile import Floats, check_share

SAME_LEVEL = 1e-9

CURVE = record(
    count=np.int64,
    whole=np.bool_,  # the label is the nearest whole number to a draw from the curve
    least=np.float64,  # quantiles at or beyond these levels are infinite
    most=np.float64,
    levels=(np.float64, KNOTS + MOST_ANCHORS),
    points=(np.float64, KNOTS + MOST_ANCHORS),
)
_BENT = record(knots=(np.float64, KNOTS))
_ONE = np.uint64(1)  # unsigned, or numba checks for negative indices


@kernel
def draw(curve: Record, outline: Record, anchors: Record, prediction: float) -> None:
    """Fill a `CURVE` with the outline's knots and the anchors, in order."""
    bent, knot, count, last = scratch(_BENT).knots, np.uint64(0), np.uint64(0), -np.inf
    _bend_knots(bent, outline, anchors)
    centre, scale = outline.centre, outline.scale
    for anchor in range(anchors.count + 1):
        is_anchor = anchor < anchors.count
        level = anchors.levels[anchor] if is_anchor else 2.0
        issued = anchors.issued[anchor] if is_anchor else np.inf
        while knot < KNOTS and LEVELS[knot] < level - SAME_LEVEL:
            last = max(prediction + (centre + scale * min(bent[knot], issued)), last)
            curve.levels[count], curve.points[count] = LEVELS[knot], last
            knot, count = knot + _ONE, count + _ONE
        if is_anchor:
            last = max(prediction + (centre + scale * issued), last)
            curve.levels[count], curve.points[count], count = level, last, count + _ONE
            knot += np.uint64(knot < KNOTS and LEVELS[knot] <= level + SAME_LEVEL)
    curve.count, curve.whole = count, outline.whole
    curve.least = max(anchors.least + SAME_LEVEL, curve.levels[0] - SAME_LEVEL)
    curve.most = min(anchors.most - SAME_LEVEL, curve.levels[curve.count - 1] + SAME_LEVEL)


@kernel
def _bend_knots(bent: Any, outline: Record, anchors: Record) -> None:
    """`bend` of every knot, a stretch between two anchors at a time, which runs in SIMD."""
    for passed in range(anchors.count + 1):
        low, slope = max(passed - 1, 0), anchors.stretch
        start, base = anchors.outlined[low], anchors.issued[low]
        if 0 < passed < anchors.count:
            slope = (anchors.issued[passed] - base) / (anchors.outlined[passed] - start)
        for knot in range(KNOTS):
            beyond = outline.knots[knot] - start
            bent[knot] = base + beyond * slope if (beyond > 0) | (passed == 0) else bent[knot]


@kernel
def quantile_of(curve: Record, level: float) -> float:
    if not curve.least < level < curve.most:
        return -np.inf if level <= curve.least else np.inf
    point = along(curve.levels, curve.points, curve.count, level, False, 0.0)
    return np.floor(point + 0.5) if curve.whole else point


@summing_kernel
def crps_of(curve: Record, label: float, minimum: float, maximum: float) -> float:
    """The integral of the squared distance between the distribution function and the label's."""
    points, levels, whole, last = curve.points, curve.levels, curve.whole, curve.count - 1
    total = 0.0
    for at in range(last):
        low, high = (
            _cut(whole, points[at], minimum, maximum),
            _cut(whole, points[at + 1], minimum, maximum),
        )
        slope = (levels[at + 1] - levels[at]) / (points[at + 1] - points[at])
        start, split = levels[at] + slope * (low - points[at]), min(max(label, low), high)
        below = _squared(start, slope, split - low, whole)
        above = _squared(start + slope * (split - low) - 1, slope, high - split, whole)
        total += below + above if high > low else 0.0
    total += max(_cut(whole, points[0], minimum, maximum) - label, 0.0)
    return total + max(label - _cut(whole, points[last], minimum, maximum), 0.0)


@kernel
def _cut(whole: bool, point: float, minimum: float, maximum: float) -> float:
    return min(max(np.floor(point + 0.5) if whole else point, minimum), maximum)


@kernel
def _squared(start: float, slope: float, length: float, stepped: bool) -> float:
    """The integral of a line's square; or of its steps', one for each whole number."""
    middle, rise = start + slope * length / 2, slope * length
    return length * (middle * middle + (rise * rise - slope * slope * stepped) * (1 / 12))


class ForecastDistribution(PredictiveDistribution):
    """The distribution that `auto` forecast, whose central intervals are the ones it issued.

    Its quantile function runs in straight lines through `points`. If the labels have been whole
    numbers, its draws are rounded. What would lie beyond the label's bounds lies on them.
    """

    def __init__(self, curve: Any, tau: float, bounds: tuple[float, float]) -> None:
        self.tau, self._bounds, self._whole = tau, bounds, bool(curve["whole"])
        self._levels = curve["levels"][: curve["count"]].copy()
        self._points = curve["points"][: curve["count"]].copy()
        self._reach = float(curve["least"]), float(curve["most"])

    def __repr__(self) -> str:
        return f"ForecastDistribution(median {self.quantile(0.5):.6g})"

    @property
    def points(self) -> Floats:
        """Where the quantile function bends, in rising order."""
        return self._points

    def cdf(self, label: ArrayLike) -> Floats:
        """The chance of a smaller label, and `tau` of the chance of an equal one."""
        label, half = as_labels(label), self._whole / 2
        below = np.minimum(self._chance(label - half, "left"), 1 - OUTSIDE)
        up_to = np.maximum(self._chance(label + half, "right"), OUTSIDE)
        below = np.where(label <= self._bounds[0], 0.0, below)
        return below + self.tau * (np.where(label >= self._bounds[1], 1.0, up_to) - below)

    def _chance_up_to(self, threshold: Floats) -> Floats:
        chance = self._chance(np.floor(threshold) + 0.5 if self._whole else threshold, "right")
        return np.clip(chance, OUTSIDE, 1 - OUTSIDE)

    def quantile(self, level: ArrayLike) -> Floats:
        """The label at each level; infinite where the forecast does not reach."""
        level = as_levels(level)
        point = self._rounded(np.interp(level, self._levels, self._points))
        beyond = [level <= self._reach[0], level >= self._reach[1]]
        return np.clip(np.select(beyond, [-np.inf, np.inf], point), *self._bounds)

    def interval(self, coverage: float = 0.9) -> tuple[float, float]:
        """The central interval."""
        check_share("coverage", coverage)
        lower, upper = self.quantile([(1 - coverage) / 2, (1 + coverage) / 2])
        return float(lower), float(upper)

    def narrowest_interval(self, coverage: float = 0.9) -> tuple[float, float]:
        """The shortest interval to which it gives at least `coverage`."""
        check_share("coverage", coverage)
        starts = np.append(self._levels, self._levels - coverage).clip(0, 1 - coverage)
        lower, upper = self.quantile(starts), self.quantile(np.minimum(starts + coverage, 1))
        best = np.argmin(upper - lower)
        return float(lower[best]), float(upper[best])

    def crps(self, label: ArrayLike) -> Floats:
        """The exact continuous ranked probability score at each label. Lower is better."""
        label, gaps = as_labels(label), np.diff(self._points)
        ends = np.clip(self._rounded(self._points), *self._bounds)
        slopes = np.divide(np.diff(self._levels), gaps, out=np.zeros_like(gaps), where=gaps > 0)
        low, high = ends[:-1], ends[1:]
        total = np.maximum(ends[0] - label, 0) + np.maximum(label - ends[-1], 0)
        split = np.clip(label[..., None], low, high)
        for start, end, step in ((low, split, 0), (split, high, 1)):
            middle = self._levels[:-1] + slopes * ((start + end) / 2 - self._points[:-1]) - step
            length = end - start
            mean_square = middle**2 + slopes**2 * (length**2 - self._whole) / 12
            total += (length * mean_square).sum(axis=-1)
        return total

    def _rounded(self, points: Floats) -> Floats:
        return np.floor(points + 0.5) if self._whole else points

    def _chance(self, label: Floats, side: Any) -> Floats:
        passed = self._points.searchsorted(label, side)
        at = np.clip(passed, 1, len(self._points) - 1)
        with np.errstate(divide="ignore", invalid="ignore"):
            share = (label - self._points[at - 1]) / (self._points[at] - self._points[at - 1])
            chance = self._levels[at - 1] + share * (self._levels[at] - self._levels[at - 1])
        return np.where(passed == at, chance, passed > 0)
