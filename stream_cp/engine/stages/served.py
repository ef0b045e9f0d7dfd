"""Judging what was really handed out, where that is not what this engine would issue.

1. A batch may say, for any prediction and level, which pieces were served: one for an interval,
   none for an empty one, several for a union or a set of classes.
2. They replace the engine's own before anything is shown or kept, so the outcome, the counters and
   the coverage alarm all see the served ones.
3. The calibrator hears of the served main interval's misses, and so steers by them.
4. Pieces that equal the engine's own change nothing at all. So a journal that is replayed by the
   release that wrote it rebuilds the same state, bit for bit.
"""

import numpy as np

from stream_cp.config.score import CLASSES
from stream_cp.engine.core.batch import ENDS, SERVING
from stream_cp.engine.core.hook_arguments import bounds_of
from stream_cp.native.jit import kernel
from stream_cp.native.records import Record
from stream_cp.native.tables import row
from stream_cp.scores.classes import find_class
from stream_cp.scores.forecast import PIECE, add_piece


@kernel
def _serving(core: Record, batch: Record, step: Record, level: int) -> Record:
    return row(batch.served, step.row * core.rules.levels + level, SERVING)


@kernel
def count_served(core: Record, batch: Record, step: Record) -> int:
    """How many pieces were served for a step's prediction, over all levels."""
    count = 0
    for level in range(core.rules.levels if batch.served.size else 0):
        count += max(_serving(core, batch, step, level).count, 0)
    return count


@kernel
def serve_interval(core: Record, batch: Record, step: Record, ticket: Record, level: int) -> None:
    """Put the served interval, if there is one, in place of the ticket's bounds."""
    serving, bounds = _serving(core, batch, step, level), bounds_of(core, ticket, level)
    if serving.count < 0:
        return
    lower, upper = np.inf, -np.inf
    if serving.count:
        ends = row(batch.served_ends, serving.first, ENDS)
        lower, upper = ends.lower, ends.upper
    if lower != bounds[0] or upper != bounds[1]:
        bounds[0], bounds[1], ticket.standing = lower, upper, batch.served_standing


@kernel
def serve_pieces(
    core: Record, batch: Record, step: Record, ticket: Record, level: int, start: int
) -> None:
    """Put the served pieces, if any, in place of the batch's pieces from `start` on."""
    serving, pieces = _serving(core, batch, step, level), batch.pieces
    if serving.count < 0 or _are_same(batch, serving, start):
        return
    pieces.size, ticket.standing = start, batch.served_standing
    for index in range(serving.first, serving.first + serving.count):
        ends = row(batch.served_ends, index, ENDS)
        piece = add_piece(pieces, ends.lower, ends.upper)
        if core.forecast.gives == CLASSES:
            piece.index = max(find_class(core.forecast, ends.lower), 0)


@kernel
def threshold_as_served(core: Record, tail: Record, band: Record) -> float:
    """The threshold nearest to a tail's own that fares with the label as the served `band` did."""
    end = band.upper if tail.side > 0 else -band.lower
    if tail.threshold == np.inf or end == np.inf:
        return np.inf
    is_beyond = core.calibration.sides == 1 or tail.side * core.event.label > end
    if is_beyond and not band.covered:
        return min(tail.threshold, np.nextafter(tail.score, -np.inf))
    return max(tail.threshold, tail.score)


@kernel
def _are_same(batch: Record, serving: Record, start: int) -> bool:
    if batch.pieces.size - start != serving.count:
        return False
    for index in range(serving.count):
        piece = row(batch.pieces, start + index, PIECE)
        ends = row(batch.served_ends, serving.first + index, ENDS)
        if piece.lower != ends.lower or piece.upper != ends.upper:
            return False
    return True
