"""How many independent labels a key's scores are worth, when its predictions overlap.

Predictions that wait together can share their error: a nightly batch has one offset, and forecasts
28 days ahead have 27 days in common with the next. A few such spans cannot tell a bias from chance,
and show only a part of the errors' range.
"""

import numpy as np

from stream_cp.native.jit import kernel
from stream_cp.native.records import Record, record

SHORTEST_LAG = 0.25  # below this, hardly any predictions overlap
SPAN_PARTS, YOUNG_PARTS = 4, 6  # `recent` follows such a part of a span, or of all the scores

DEPENDENCE = record(
    count=np.float64,  # of scores, slowly forgotten
    mean=np.float64,
    variance=np.float64,
    recent=np.float64,  # a moving average
    local=np.float64,  # the variance around that, which is the part that scores do not share
)


@kernel
def _span(timing: Record) -> float:
    """How many predictions wait together."""
    return 1 + min(2 * timing.lag, timing.largest_lag)


@kernel
def add(seen: Record, fitted: Record, timing: Record, score: float) -> None:
    if not seen.count:
        seen.recent = score
    seen.count = min(seen.count + 1, fitted.plain_memory + fitted.histogram_lags * timing.lag)
    share, step, miss = 1 / seen.count, score - seen.mean, score - seen.recent
    rate = min(max(SPAN_PARTS / _span(timing), YOUNG_PARTS * share), 1.0)
    seen.mean += share * step
    seen.variance = (1 - share) * (seen.variance + share * step**2)
    seen.recent += rate * miss
    seen.local += share * (miss**2 * (1 - rate / 2) - seen.local)


@kernel
def redundancy(seen: Record, timing: Record, symmetry: float) -> float:
    """How many scores are worth one independent score. A mean that is chance counts as shared."""
    shared = max(1 - seen.local / (seen.variance + symmetry * seen.mean**2 + 1e-300), 0.0)
    return 1 + shared * (_span(timing) - 1)


@kernel
def symmetry(seen: Record, timing: Record, fitted: Record) -> float:
    """From 0 to 1: how likely it is that what looks like a bias is chance."""
    independent = max(seen.count - _span(timing), 0.0) / redundancy(seen, timing, 0.0)
    evidence = independent * seen.mean**2 / (seen.variance + 1e-300)
    by_chance = 1 / (1 + min(evidence / fitted.bias_evidence, 1e9) ** 2)
    return by_chance / (1 + (independent / fitted.few_labels) ** 2)
