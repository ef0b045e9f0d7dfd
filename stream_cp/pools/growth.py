"""How fast a pool's errors grow with the steps ahead: the slope of one logarithm on the other.

It is fitted within series, so it needs no unit, and the labels of the very first forecasts give it.
It stands in for what each horizon has yet to learn for itself.
"""

import numpy as np

from stream_cp.native.jit import kernel
from stream_cp.native.records import Record, record

MEANS = record(count=np.float32, steps=np.float32, error=np.float32)
"""A series' means of the two logarithms."""
SLOPE = record(squares=np.float64, products=np.float64)
FIRST_SLOPE = 0.3
FIRST_EVIDENCE = 20.0  # in squares: how firmly the slope before any label is held
MOST_EVIDENCE = 100.0  # series that move together cannot show more


@kernel
def note_error(means: Record, change: Record, log_steps: float, size: float) -> None:
    """Add an error's size to its series' means, and put what it adds to the slope in `change`."""
    steps, error = log_steps - means.steps, np.log(size) - means.error
    means.count += 1
    means.steps += steps / means.count
    means.error += error / means.count
    weighted = steps * (1 - 1 / means.count)
    change.squares, change.products = weighted * steps, weighted * min(max(error, -4.0), 4.0)


@kernel
def slope_of(sums: Record) -> float:
    """0.5 for a random walk, and 0 for errors that do not grow."""
    evidence = sums.squares / (1 + sums.squares / MOST_EVIDENCE)
    found = sums.products / sums.squares if evidence else 0.0
    slope = (evidence * found + FIRST_EVIDENCE * FIRST_SLOPE) / (evidence + FIRST_EVIDENCE)
    return min(max(slope, 0.0), 1.0)
