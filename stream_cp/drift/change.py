"""Placing a proven change, measuring it, and saying which way it went."""

import numpy as np

from stream_cp.drift.block_scores import BLOCK, ROUGHNESS, usual_spread
from stream_cp.drift.chart import deviation, span_out_of_control
from stream_cp.drift.journal import CHANGE, REACH, locate
from stream_cp.native.jit import kernel
from stream_cp.native.records import Record, record

LARGER, SMALLER, ABOVE, BELOW = 1, -1, 2, -2

FINDING = record(
    direction=np.int64,
    evidence=np.float64,
    began=np.int64,  # the number of the event, within its key
    spread=np.float64,  # the values' usual distance from their centre
    change=CHANGE,
)


@kernel
def describe(regime: Record, finding: Record) -> None:
    """Fill in a finding's `change`, `spread` and `direction`."""
    scales, unit, change = regime.scales, regime.unit or 1.0, finding.change
    span, finding.spread = span_out_of_control(regime.chart), usual_spread(scales)
    within = 3 * span + 16 if span else REACH
    size, spread = scales.size.usual / unit, finding.spread / unit
    locate(regime.journal, regime.events, within, size, spread, change)
    before, after = change.before, change.after
    before.size, before.value = before.size * unit, before.value * unit + regime.origin
    after.size, after.value = after.size * unit, after.value * unit + regime.origin

    # A bias moves the mean value at least as far as the mean size. So do a few scaled errors of one
    # sign, but they are rougher too, and seldom close together beside their move.
    grown, moved = after.size - before.size, after.value - before.value
    scatter = _latest_range(regime, min(after.events, BLOCK))
    is_rougher = deviation(regime.chart, ROUGHNESS, 0) > 0.6 or scatter > 5 * finding.spread
    is_rougher &= after.events < BLOCK or scatter > abs(moved) / 3
    if abs(moved) < 0.95 * abs(grown) or (is_rougher and grown > abs(moved) / 2):
        finding.direction = LARGER if grown > 0 else SMALLER
    else:
        finding.direction = ABOVE if moved > 0 else BELOW


@kernel
def _latest_range(regime: Record, count: int) -> float:
    low, high = np.inf, -np.inf
    for event in range(regime.events - count, regime.events):
        value = regime.scales.values[event % BLOCK]
        low, high = min(low, value), max(high, value)
    return high - low
