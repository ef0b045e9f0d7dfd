"""A regime: what is known of one stream of numbers since its last change, and how one begins."""

from typing import Any

import numpy as np

from stream_cp.drift.bets import BETS, restart_bets
from stream_cp.drift.block_scores import (
    BLOCK,
    SCALES,
    WARM_UP,
    median,
    per,
    start_scales,
    usual_spread,
)
from stream_cp.drift.chart import CHART, restart_chart
from stream_cp.drift.journal import JOURNAL, note, note_four
from stream_cp.drift.ranks import RANKS, lay_bins, rank
from stream_cp.native.jit import kernel
from stream_cp.native.records import Record, record

ROUNDING = 1e-12  # a size below this share of the numbers it came from is zero
_LAYING = WARM_UP // 2  # values of the warm-up that lay the bins; the rest are counted in them

REGIME = record(
    events=np.int64,
    origin=np.float64,  # values are distances from here: 0 for errors, the median for an input
    unit=np.float64,  # of the journal
    ranks=RANKS,
    bets=BETS,
    scales=SCALES,
    chart=CHART,
    journal=JOURNAL,
)


@kernel
def distance(value: float, origin: float) -> float:
    """How far a value is above its origin."""
    return value - origin if abs(value - origin) > ROUNDING * abs(origin) else 0.0


@kernel
def begin(regime: Record, values: Any, is_input: bool, magnitude: float) -> None:
    """Start a regime from its first `WARM_UP` values, which it overwrites."""
    regime.origin = median(values, _LAYING, False) if is_input else 0.0
    for index in range(WARM_UP):
        values[index] = distance(values[index], regime.origin)
    for count in (_LAYING, WARM_UP):
        start_scales(regime.scales, values, count, magnitude)
        if count == _LAYING:
            recount(regime)
    for index in range(_LAYING, WARM_UP):
        rank(regime.ranks, values[index], 0.5)
    regime.events, regime.unit = WARM_UP, 0.0
    write_down(regime, values, WARM_UP)
    restart_bets(regime.bets, _is_binary(values))
    restart_chart(regime.chart)


@kernel
def _is_binary(values: Any) -> bool:
    """Whether the values that laid the bins are of two kinds at most."""
    first = other = values[0]
    for index in range(_LAYING):
        if values[index] != first:
            if other != first and values[index] != other:
                return False
            other = values[index]
    return True


@kernel
def recount(regime: Record) -> None:
    """Fit the bins to what is usual now, and start counting ranks again."""
    lay_bins(regime.ranks, regime.scales.centre, per(usual_spread(regime.scales)))


@kernel
def write_down(regime: Record, values: Any, count: int) -> None:
    """Put the regime's latest `count` events in its journal."""
    if not regime.unit:  # as after a run of zeros
        regime.unit = regime.scales.size.usual
    per_unit = 1 / regime.unit if regime.unit else 0.0
    if count == BLOCK:
        note_four(regime.journal, regime.events - BLOCK, values, per_unit)
        return
    for index in range(count):
        note(regime.journal, regime.events - count + index, values[index] * per_unit)
