"""The unit in which a series' errors are measured, so that series of any size can be pooled.

It is the series' own mean absolute error. While that rests on few labels, it leans on what the
pool's series show of errors at that size of prediction: a line through their logarithms.
"""

import numpy as np

from stream_cp.native.jit import kernel
from stream_cp.native.records import Record, record

SAMPLE = 256  # series; a power of two
_POINTS = record(x=(np.float32, SAMPLE), y=(np.float32, SAMPLE), used=(np.uint8, SAMPLE))
"""`used` is the number of labels that a point rests on, up to 255."""
_LINE = record(**dict.fromkeys(("size", "error", "slope", "variance"), np.float64))
SIZES = record(points=_POINTS, zero_points=_POINTS, line=_LINE, zero_line=_LINE)
"""Log error against log size. Predictions of zero have a flat line of their own."""

MOST_VARIANCE, LEAST_VARIANCE = 9.0, 0.05
LOG_NOISE = 0.3  # by how much the fit finds the log of one absolute error too low
NOISE_VARIANCE = 0.5  # of the log of a mean of absolute errors, times about their number
ITERATIONS = 12


@kernel
def add_series(sizes: Record, key: int, size: float, error: float, labels: int) -> None:
    """Note a series' mean absolute `error` at a prediction's size. A key has one place."""
    points, at = sizes.points if size else sizes.zero_points, key >> 8 & (SAMPLE - 1)
    points.x[at], points.used[at] = np.log(size) if size else 0.0, min(labels, 255)
    points.y[at] = np.log(error) + LOG_NOISE / labels


@kernel
def refit(sizes: Record) -> None:
    _fit(sizes.points, sizes.line)
    _fit(sizes.zero_points, sizes.zero_line)


@kernel
def _fit(points: Record, line: Record) -> None:
    """Least absolute deviations, by reweighting, so that a few wild series move nothing."""
    size = error = slope = 0.0
    spread = 1.0
    for turn in range(ITERATIONS):
        count = deviations = noise = weights = xs = ys = xx = xy = 0.0
        for at in range(SAMPLE):
            if points.used[at]:
                x, y = points.x[at] - size, points.y[at] - error
                deviation = abs(y - slope * x)
                weight = 1 / (max(deviation, 0.5) * (1 + (x / 10) ** 2)) if turn else 1.0
                count, deviations = count + 1, deviations + min(deviation, 2.5 * spread)
                noise += NOISE_VARIANCE / (points.used[at] - 0.45)
                weights, xs, ys = weights + weight, xs + weight * x, ys + weight * y
                xx, xy = xx + weight * x * x, xy + weight * x * y
        if not count:
            return
        xs, ys = xs / weights, ys / weights
        slope = min(max((xy / weights - xs * ys) / (xx / weights - xs * xs + 0.01), 0.0), 1.0)
        size, error = size + xs, error + ys
        spread = (1.25 * deviations + 1) / (count + 1)  # a line through two points proves nothing
    line.size, line.error, line.slope = size, error, slope
    between = spread**2 - noise / (count + 1)  # what the series' few labels do not explain
    line.variance = min(max(between, LEAST_VARIANCE), MOST_VARIANCE)


@kernel
def line_for(sizes: Record, size: float) -> Record:
    use_zero = not sizes.line.variance or (not size and sizes.zero_line.variance)
    return sizes.zero_line if use_zero else sizes.line


@kernel
def typical_log_error(line: Record, size: float) -> float:
    """A zero that the pool has not seen the like of counts as being of the usual size."""
    return line.error + line.slope * (np.log(size) - line.size) if size else line.error


@kernel
def shrunk(own: float, labels: float, typical: float, variance: float) -> float:
    """The mean absolute error of some labels, drawn towards the typical. 0 if neither is known."""
    if not variance:
        return own
    lent = min(1.5 / variance, 3.0)  # how many labels the pool's word is worth
    if own:
        typical = min(typical, 5 * own)
    return (labels * own + lent * typical) / (labels + lent)


@kernel
def doubt(labels: float, variance: float) -> float:
    """The log of the factor by which an uncertain unit widens a 90% interval.

    With no label it is that of a lognormal mixture of normals. It then falls away quickly, since
    the regression on the scale can learn what is left.
    """
    if labels > 8:
        return 0.0
    left = 1 / (1 / (variance or 1.0) + labels)
    return 0.6 * np.sqrt(left * np.sqrt(left)) * (1 - labels / 8)
