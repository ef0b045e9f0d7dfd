"""Smoothed conformal p-values against a whole regime's history, in constant memory.

Values are counted in bins, and ties within a bin are broken by noise. So long as the bins were laid
without a look at the values that they count, exchangeable values give independent uniform p-values.
"""

from typing import Any

import numpy as np

from stream_cp.native.jit import kernel
from stream_cp.native.records import Record, record
from stream_cp.native.simd_fields import increment_from

BINS = 64
_MIDDLE = BINS // 2
_FINE = 24  # bins on each side that are an eighth of an octave wide; the rest are 12 times as wide
_EIGHTHS = 49  # a float's bits from this one up count eighths of an octave
_FIRST_EIGHTH = 1023 << 3  # those bits of 1.0
_OFF_ROUND = 1.0371  # keeps the edges off round ratios, where a change of unit would move ties
_MOST_LUMPED = 5

RANKS = record(
    up_to=(np.int32, BINS),  # how many values fell in each bin or a lower one
    centre=np.float64,
    per_spread=np.float64,
    low=np.float64,  # the ranks that the last value could have had
    high=np.float64,
    lumped=np.int64,  # rises with each held-out value that the bins fail to tell from others
)


@kernel
def lay_bins(ranks: Record, centre: float, per_spread: float) -> None:
    """Start counting afresh, in bins that suit values about one spread from `centre`."""
    ranks.centre, ranks.per_spread, ranks.lumped = centre, per_spread, 0
    for index in range(BINS):
        ranks.up_to[index] = 0


@kernel
def bin_of(ranks: Record, value: float) -> int:
    """Fine bins reach 7 spreads from the centre, and the outermost start near 10,000."""
    distance = abs((value - ranks.centre) * ranks.per_spread)
    bits = np.float64(distance + _OFF_ROUND).view(np.int64)
    steps = (int(bits >> _EIGHTHS) & 0x3FFF) - _FIRST_EIGHTH  # about 8 * log2(1 + distance)
    if steps > _FINE:
        steps = min(_FINE + (steps - _FINE) // 12, _MIDDLE - 1)
    return _MIDDLE + (steps if value > ranks.centre else -steps)


@kernel
def rank(ranks: Record, value: float, noise: float) -> float:
    """Count one more value, and return the share of all that are lower: uniform on (0, 1)."""
    up_to, bin = ranks.up_to, bin_of(ranks, value)
    each = 1 / (up_to[BINS - 1] + 1)
    ranks.low, ranks.high = up_to[bin - 1] * each, (up_to[bin] + 1) * each
    increment_from(up_to, bin)
    return ranks.low + noise * (ranks.high - ranks.low)


@kernel
def rank_among(values: Any, count: int, noise: float) -> float:
    """The same for the last of the first `count` values, with no bins."""
    last, below, tied = values[count - 1], 0, 0
    for index in range(count):
        below += values[index] < last
        tied += values[index] == last
    return (below + noise * tied) / count


@kernel
def bins_fit(ranks: Record, held_out: float) -> bool:
    """Whether the bins still tell values apart. They may not, after a misleading warm-up.

    It asks only values that are not ranked: if ranked ones had a say in when counting starts again,
    their ranks would not be fair.
    """
    if held_out and held_out != ranks.centre:
        steps = abs(bin_of(ranks, held_out) - _MIDDLE)
        ranks.lumped = max(ranks.lumped + (-2 if 1 < steps < _FINE else 1), 0)
    return ranks.lumped < _MOST_LUMPED
