"""What `auto` says beyond a key's next prediction, for a copy that may go stale.

A forecast rests on the latest labels, and is worth less with each prediction that passes. In the
end only the plain quantile is left, as when labels come very late. What the prediction itself says
of the error stays, unless predictions form a series, whose moves the copy no longer knows.

These kernels only read.
"""

import numpy as np

from stream_cp.calibrators.auto.state import MODEL
from stream_cp.native.heap import block_address
from stream_cp.native.jit import kernel
from stream_cp.native.pointers import record_at
from stream_cp.native.records import Record, record

CHANGED_BY_PREDICTIONS = ("model", "features")  # of the blocks of its state
SERIES_MOVES, INDEPENDENT_MOVES = 0.9, 1.2  # in deviations. Independent normal ones move by 1.41
DEBT_MEMORY = 50  # misses owed that make a miss rate e times smaller
# Chosen on the development streams, 1,000 events stale. Feedback that late must be gentle at first.
DEBT_PACE = 0.004  # the share of the half-width for each miss owed
KEPT_NARROWING = 0.2  # of that by steering
KEPT_WIDENING = 0.25  # of that by the forecast

EXPECTED = record(
    centre=np.float64,
    step=np.float64,  # the usual distance from it; 0 if thresholds do not depend on the prediction
    lowest=np.float64,
    highest=np.float64,
    independence=np.float64,  # from 0 for a series to 1
    drift=np.float64,  # how far recent scores lie above their median
)
"""Where a key's next predictions and scores are likely to lie."""


@kernel
def expect(heap: Record, state: Record, expected: Record) -> None:
    """Fill in an `EXPECTED`, if the key has a model."""
    if not state.model.block:
        return
    model = record_at(block_address(heap, state.model.block), MODEL).forecaster
    seen = model.predictions
    moves = seen.moves.slow / seen.deviation if seen.deviation else 0.0
    share = (moves - SERIES_MOVES) / (INDEPENDENT_MOVES - SERIES_MOVES)
    expected.independence = min(max(share, 0.0), 1.0)
    centre, step = (seen.mean, 0.7 * seen.deviation) if share > 0 else (seen.last, seen.moves.slow)
    expected.drift = model.origin + model.unit * model.scores.steady - state.median
    reach = max(seen.deviation, model.errors.steady)
    expected.centre = seen.origin + model.unit * centre
    expected.step = model.unit * max(step, reach / 100)
    expected.lowest = seen.origin + model.unit * (min(centre, seen.mean) - 2 * max(reach, step))
    expected.highest = seen.origin + model.unit * (max(centre, seen.mean) + 2 * max(reach, step))


@kernel
def without_moves(expected: Record, fresh: float, usual: float) -> float:
    """What lasts of a `fresh` threshold, given the `usual` one at `expected.centre`."""
    return usual + expected.independence * (fresh - usual) if usual + fresh < np.inf else fresh


@kernel
def stale_threshold(track: Record, expected: Record, side: int, kept: float, usual: float) -> float:
    """A tail's threshold long from now, given what is `kept` of its fresh one."""
    if not (track.plain < np.inf and kept < np.inf and usual < np.inf):
        return kept
    controller = track.controller
    steering = controller.pace * controller.steering
    stretch = DEBT_PACE * controller.debt + steering * (
        steering if steering > 0 else KEPT_NARROWING
    )
    plain = track.plain + stretch * track.half_width + max(side * expected.drift, 0.0)
    level = plain + KEPT_WIDENING * max(usual - plain, 0.0)
    return max(level + kept - usual, track.floor)


@kernel
def steered_alpha(track: Record, alpha: float) -> float:
    """The miss rate to aim at, for a threshold that is read from the window."""
    return alpha * np.exp(-track.controller.debt / DEBT_MEMORY)
