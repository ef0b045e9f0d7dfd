"""Finding a weighted quantile among rows that are sorted by score."""

from typing import Any

import numpy as np

from stream_cp.native.jit import kernel


@kernel
def count_within(weights: Any, side: int, most: float) -> int:
    """How many rows weigh at most `most` together.

    `side` is 1 to count from the last row, and -1 from the first. Rows are taken eight at a time
    while they fit, so that most additions need not wait for the one before.
    """
    count, total = 0, 0.0
    while count + 8 <= len(weights):
        at = len(weights) - 8 - count if side > 0 else count
        more = total + (_sum_of_four(weights, at) + _sum_of_four(weights, at + 4))
        if not more <= most:
            break
        count, total = count + 8, more
    while count < len(weights):
        more = total + weights[np.uint64(len(weights) - 1 - count if side > 0 else count)]
        if not more <= most:
            break
        count, total = count + 1, more
    return count


@kernel
def _sum_of_four(weights: Any, at: int) -> float:
    first = weights[np.uint64(at)] + weights[np.uint64(at + 1)]
    return first + (weights[np.uint64(at + 2)] + weights[np.uint64(at + 3)])
