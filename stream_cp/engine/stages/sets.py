"""Issuing and judging the sets of held outputs. A set is kept as its pieces."""

from typing import Any

import numpy as np

from stream_cp.config.score import CLASSES, THRESHOLD
from stream_cp.engine.core.hook_arguments import (
    band_at,
    clip,
    forecast_call,
    form_at,
    thresholds_of,
)
from stream_cp.engine.core.layout import REVISE
from stream_cp.engine.core.rejections import LARGEST
from stream_cp.engine.core.state import CURRENT
from stream_cp.engine.core.steps import shown_bands
from stream_cp.engine.stages.class_sets import add_classes_of, covers_each_class
from stream_cp.engine.stages.held_outputs import (
    PIECE_SIZE,
    class_ticket,
    count_pieces,
    held_by,
    held_piece,
)
from stream_cp.engine.stages.recentred import add_interval
from stream_cp.engine.stages.served import serve_pieces
from stream_cp.native.heap import block_address, resize
from stream_cp.native.jit import kernel
from stream_cp.native.pointers import address_of, ask_hook, call_hook, move_bytes
from stream_cp.native.records import Record
from stream_cp.native.tables import append, row, row_address
from stream_cp.parts import TAIL
from stream_cp.scores.classes import add_class, scores_of
from stream_cp.scores.forecast import PIECE, add_piece, support_of

ROUNDING = 1e-12


@kernel
def issue_sets(core: Record, batch: Record, step: Record, slot: Record, ticket: Record) -> None:
    """Turn each level's threshold into pieces, show them, and keep them for the label."""
    pieces, first = batch.pieces, batch.pieces.size
    for tail in range(0, core.calibration.tails.size, core.calibration.sides):
        start, level = pieces.size, row(core.calibration.tails, tail, TAIL).level
        if held_by(core, ticket).class_tickets.block:
            _add_classes(core, batch, ticket, tail)
        elif covers_each_class(core):
            add_classes_of(core, pieces, tail)
        elif core.event.recentred:
            add_interval(core, pieces, ticket, tail)
            _clip_pieces(core, pieces, start, 0.0 if core.event.whole else ROUNDING * slot.rounds)
        else:
            _add_pieces(core, batch, step, slot, thresholds_of(core, ticket)[tail])
        if batch.served.size:
            serve_pieces(core, batch, step, ticket, level, start)
        for index in range(start, pieces.size):
            piece = row(pieces, index, PIECE)
            piece.row, piece.level = step.row, level
    kept = held_by(core, ticket).pieces
    resize(core.state.heap, kept, (pieces.size - first) * PIECE_SIZE // 8)
    move_bytes(
        block_address(core.state.heap, kept.block), row_address(pieces, first), 8 * kept.length
    )
    _show_sets(core, ticket, row_address(batch.bands, step.row), np.nan)


@kernel
def _add_classes(core: Record, batch: Record, ticket: Record, tail: int) -> None:
    scores = scores_of(core.forecast)
    for at in range(len(scores)):
        if scores[at] <= thresholds_of(core, class_ticket(core, ticket, at))[tail]:
            add_class(batch.pieces, core.forecast, at)


@kernel
def _add_pieces(core: Record, batch: Record, step: Record, slot: Record, threshold: float) -> None:
    forecast, form, start = core.forecast, form_at(core, step.form), batch.pieces.size
    forecast.threshold = max(threshold, forecast.least) if core.rules.never_empty else threshold
    if forecast.gives == CLASSES:
        call_hook(form.bound, forecast_call(core, batch, form))
    elif forecast.threshold >= LARGEST:
        add_piece(batch.pieces, -np.inf, np.inf)
    elif forecast.threshold >= forecast.least and forecast.threshold > -np.inf:
        call_hook(form.bound, forecast_call(core, batch, form))
    if forecast.gives < CLASSES:
        _clip_pieces(core, batch.pieces, start, ROUNDING * slot.rounds)


@kernel
def _clip_pieces(core: Record, pieces: Record, start: int, slack: float) -> None:
    """Cut pieces to the label's bounds. If that leaves none, the nearest bound stands for them."""
    rules, end = core.rules, pieces.size
    pieces.size = start
    for index in range(start, end):
        piece = row(pieces, index, PIECE)
        lower, upper = min(piece.lower, piece.upper), piece.upper  # rounding may cross them
        if slack:
            lower -= slack * (abs(lower) + abs(core.event.prediction))
            upper += slack * (abs(upper) + abs(core.event.prediction))
        too_low = upper < rules.minimum and index < end - 1
        if not too_low and (lower <= rules.maximum or pieces.size == start):
            add_piece(pieces, clip(rules, lower), clip(rules, upper))


@kernel
def judge_sets(
    core: Record, batch: Record, step: Record, slot: Record, ticket: Record, bands: int
) -> None:
    """Compare the label with the sets that were issued for it, and score it."""
    event, forecast, form = core.event, core.forecast, form_at(core, step.form)
    if forecast.gives == CLASSES:
        _merge_negative_labels(core.rules, event, support_of(forecast))
    _show_sets(core, ticket, bands, event.label)
    score = ask_hook(form.measure, forecast_call(core, batch, form))
    event.value = event.error = min(max(score, -LARGEST), LARGEST)
    event.residual = np.nan
    if forecast.gives < CLASSES:
        event.residual = event.label - event.prediction
        event.error = max(event.value - forecast.least, 0.0)
        if ticket.standing == CURRENT:
            _note_rounding(core, slot, ticket, bands)


@kernel
def _note_rounding(core: Record, slot: Record, ticket: Record, bands: int) -> None:
    """A miss whose score was within the threshold is due to rounding. Later sets allow for that."""
    event, tails, thresholds = core.event, core.calibration.tails, thresholds_of(core, ticket)
    for first in range(0, tails.size, core.calibration.sides):
        within = event.value <= thresholds[first]
        if event.recentred:
            within = -thresholds[first] <= event.residual <= thresholds[first + 1]
        slot.rounds |= within & ~band_at(bands, row(tails, first, TAIL).level).covered


@kernel
def _merge_negative_labels(rules: Record, event: Record, codes: Any) -> None:
    """Where the negative class has no name of its own, any label but the positive one is of it."""
    if len(codes) == 2 and codes[0] == rules.all_but_positive and event.label != codes[1]:
        event.label = codes[0]


@kernel
def recall_sets(core: Record, batch: Record, step: Record, ticket: Record) -> None:
    """Show the sets that were issued once more: against a revised label, or with their pieces."""
    is_revised, held, pieces = step.actions & REVISE, held_by(core, ticket), batch.pieces
    _show_sets(core, ticket, shown_bands(batch, step), step.label if is_revised else np.nan)
    count = 0 if is_revised else count_pieces(held)
    for index in range(min(count, pieces.capacity - pieces.size)):
        piece, kept = row(pieces, append(pieces), PIECE), held_piece(core.state.heap, held, index)
        move_bytes(address_of(piece), address_of(kept), PIECE_SIZE)
        piece.row = step.row


@kernel
def _show_sets(core: Record, ticket: Record, bands: int, label: float) -> None:
    """Write out each issued set's hull and size, and whether `label` is in it."""
    held, gives = held_by(core, ticket), core.forecast.gives
    for level in range(core.rules.levels):
        lower, upper, length, count, covered = np.inf, -np.inf, 0.0, 0, False
        for index in range(count_pieces(held)):
            piece = held_piece(core.state.heap, held, index)
            if piece.level == level:
                lower, upper = min(lower, piece.lower), max(upper, piece.upper)
                length, count = length + (piece.upper - piece.lower), count + 1
                covered |= (piece.lower <= label) & (label <= piece.upper)
        band = band_at(bands, level)
        band.form, band.empty, band.covered = core.forecast.source.form, not count, covered
        band.lower, band.upper, band.size = lower, upper, length
        if gives == CLASSES:
            band.lower, band.upper, band.size = np.nan, np.nan, count
        elif not count:
            band.lower = band.upper = clip(core.rules, core.event.prediction)
        elif gives == THRESHOLD:
            band.size = np.nan if upper < np.inf else np.inf
