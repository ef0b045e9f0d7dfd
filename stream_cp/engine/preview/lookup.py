"""Issuing from threshold tables: what a replica runs in place of the two passes.

Events are checked as in any engine, and the same scores turn thresholds into intervals and sets.
Only the thresholds are looked up: between the knots on either side of a prediction, and between
fresh and stale by how many of its key's predictions have passed since the table was made.
"""

from typing import Any

import numpy as np

from stream_cp.config.score import CLASSES, POINT
from stream_cp.engine.core import rejections
from stream_cp.engine.core.batch import BATCH, HAS_PREDICTION
from stream_cp.engine.core.hook_arguments import form_at, thresholds_of
from stream_cp.engine.core.layout import CORE, STEP
from stream_cp.engine.core.state import SLOT, TICKET
from stream_cp.engine.join.admission import find_flaw, find_prediction_flaw, form_of
from stream_cp.engine.join.event import either, time_in
from stream_cp.engine.loop import NEEDS_ROOM
from stream_cp.engine.preview.tables import (
    FRESH,
    HEADER,
    HEADER_WORDS,
    KNOT,
    row_at,
    row_words,
)
from stream_cp.engine.stages.class_sets import FEW
from stream_cp.engine.stages.held_outputs import class_ticket, held_by, hold, release_held
from stream_cp.engine.stages.run import issue_intervals
from stream_cp.engine.stages.sets import issue_sets
from stream_cp.engine.stages.thresholds import select_form
from stream_cp.native.hashing import mix
from stream_cp.native.heap import BLOCK, block_address, resize
from stream_cp.native.jit import kernel
from stream_cp.native.pointers import address_of, move_bytes, numbers_at, record_at, scratch
from stream_cp.native.records import Record, extended, record
from stream_cp.native.tables import TABLE, cell, has_room, row
from stream_cp.scores import residual
from stream_cp.scores.classes import scores_of, top_class
from stream_cp.scores.forecast import SOURCE, support_of

ENTRY = record(
    table=BLOCK,
    source=np.int32,  # which engine it came from
    is_marked=np.bool_,  # to be removed, unless it comes again
    is_pool=np.bool_,
)
CATALOG = record(
    entries=TABLE,  # by slot
    now=np.float64,  # the time of a prediction that has none
    by_class=np.bool_,  # whether a table of classes has a row for each
    young_share=np.bool_,  # whether those are the default sets
)
"""A replica's tables, which lie in its core's heap."""
LOOKUP_BATCH = extended(BATCH, catalog=np.int64)


def issue(batch: Record) -> int:
    """Answer a batch of predictions. The result is as that of `loop.advance`."""
    core = record_at(batch.core, CORE)
    if not batch.under_way:
        batch.planned = batch.rejected = batch.outcomes.size = batch.alarms.size = 0
        batch.pieces.size = batch.class_reports.size = batch.chances.size = 0
        batch.revisions.size = batch.origins.size = batch.texts.size = 0
        batch.under_way = True
    while batch.planned < batch.size:
        verdict = _take(core, batch, batch.planned)
        if verdict == NEEDS_ROOM:
            return NEEDS_ROOM
        numbers_at(batch.verdicts.address, np.uint8)[batch.planned] = verdict
        batch.rejected += verdict > rejections.ACCEPTED
        batch.planned += 1
    batch.under_way = False
    return 2 * batch.rejected


@kernel
def _take(core: Record, batch: Record, at: int) -> int:
    flags, form = cell(batch.flags, at, np.uint8), form_of(batch, at)
    flaw = find_flaw(core.rules, batch, at, flags)
    if not flaw:
        is_prediction = flags & HAS_PREDICTION
        flaw = (
            find_prediction_flaw(core, batch, at, flags, form)
            if is_prediction
            else rejections.EMPTY
        )
    if flaw:
        return flaw
    catalog = record_at(batch.catalog, CATALOG)
    entry = row(catalog.entries, cell(batch.slots, at, np.int32), ENTRY)
    table = block_address(core.state.heap, entry.table.block) if entry.table.length else 0
    if table and record_at(table, HEADER).form != form:
        if not entry.is_pool:
            return rejections.OTHER_FORM
        table = 0
    if form != POINT and not _fits(core, batch, at, form):
        return NEEDS_ROOM
    if form != core.forecast.source.form:
        select_form(core, form)
    step, slot = scratch(STEP), row(core.state.slots, 0, SLOT)
    step.row, step.form, step.slot, step.ticket = at, form, 0, 0
    step.prediction = core.event.prediction = cell(batch.predictions, at, np.float64)
    rows = (entry.table.length - HEADER_WORDS) // row_words(core.calibration.tails.size)
    rows, time = rows if table else 0, time_in(batch.target_times, at)
    time = either(time, either(cell(batch.timestamps, at, np.float64), catalog.now))
    core.event.whole = rows > 0 and record_at(table, HEADER).whole > 0
    slot.rounds = rows > 0 and record_at(table, HEADER).rounds > 0
    _issue(core, batch, step, table, rows, time)
    return rejections.ISSUED


@kernel
def _fits(core: Record, batch: Record, at: int, form: int) -> bool:
    values = row(batch.sources, at, SOURCE).length + 1
    words = core.rules.heap_words + form_at(core, form).heap_words + values * core.rules.value_words
    fits = has_room(core.state.heap.words, words)
    return has_room(batch.pieces, values * core.rules.levels) and fits


@kernel
def _issue(core: Record, batch: Record, step: Record, table: int, rows: int, time: float) -> None:
    slot, ticket = row(core.state.slots, 0, SLOT), row(core.state.pending.rows, 0, TICKET)
    if step.form == POINT:
        score = record_at(address_of(slot) + core.wiring.score, residual.STATE)
        score.rounding = residual.ONE_BIT * slot.rounds
        _interpolate(core, thresholds_of(core, ticket), table, rows, time)
        issue_intervals(core, batch, step, slot, ticket)
        return
    core.state.counters.predictions += 1
    core.event.entropy = mix(core.rules.seed, core.state.counters.predictions)
    hold(core, batch, step, ticket)
    catalog = record_at(batch.catalog, CATALOG)
    if core.forecast.gives == CLASSES and catalog.by_class and rows > 0:
        _look_up_classes(core, ticket, table, rows, catalog.young_share)
    else:
        _interpolate(core, thresholds_of(core, ticket), table, rows, time)
    issue_sets(core, batch, step, slot, ticket)
    release_held(core, ticket)


@kernel
def _first_from(table: int, rows: int, tails: int, knot: float) -> int:
    """The first row whose knot is at least this; or else the last."""
    low, high = 0, rows - 1
    while low < high:
        middle = (low + high) // 2
        is_below = row_at(table, tails, middle)[KNOT] < knot
        low, high = (middle + 1, high) if is_below else (low, middle)
    return low


@kernel
def _interpolate(core: Record, thresholds: Any, table: int, rows: int, time: float) -> None:
    tails, prediction = core.calibration.tails.size, core.event.prediction
    if rows <= 0:
        for tail in range(tails):
            thresholds[tail] = np.inf
        return
    index = _first_from(table, rows, tails, prediction)
    below, above = row_at(table, tails, max(index - 1, 0)), row_at(table, tails, index)
    share = 1.0
    if below[KNOT] < prediction < above[KNOT]:
        share = (prediction - below[KNOT]) / (above[KNOT] - below[KNOT])
    staleness = _staleness(record_at(table, HEADER), time)
    for tail in range(tails):
        fresh = _between(below[FRESH + tail], above[FRESH + tail], share)
        stale = _between(below[FRESH + tails + tail], above[FRESH + tails + tail], share)
        thresholds[tail] = _between(fresh, stale, staleness)


@kernel
def _staleness(header: Record, time: float) -> float:
    """From 0, for the prediction that a table was made for, towards 1."""
    if time == header.next_time:
        return 0.0
    passed = np.floor(abs(time - header.next_time) / header.gap + 0.5)
    if time < header.next_time:  # one that comes early is still the next
        passed = max(passed - 1, 0.0)
    return passed / (1 + passed) if passed < np.inf else 1.0


@kernel
def _between(first: float, second: float, share: float) -> float:
    if share == 0 or share == 1 or first == second:
        return second if share else first
    mixed = first + share * (second - first)
    return mixed if abs(mixed) < np.inf else max(first, second)


@kernel
def _look_up_classes(core: Record, ticket: Record, table: int, rows: int, share: bool) -> None:
    """Give each listed class its thresholds, by the rules in `class_sets`."""
    tails, codes, scores = (
        core.calibration.tails.size,
        support_of(core.forecast),
        scores_of(core.forecast),
    )
    words = len(codes) * core.state.pending.rows.stride // 8
    resize(core.state.heap, held_by(core, ticket).class_tickets, words)
    young, is_empty = max(rows - 1 - len(codes), 0), True
    for code in codes:
        young += not np.isnan(_row_of_class(table, rows, tails, code)[FRESH + tails])
    for at in range(len(codes)):
        cells = _row_of_class(table, rows, tails, codes[at])
        first = FRESH + tails if young > FEW and not np.isnan(cells[FRESH + tails]) else FRESH
        for tail in range(tails):
            thresholds_of(core, class_ticket(core, ticket, at))[tail] = cells[first + tail]
        is_empty &= scores[at] > cells[first]
    for tail in range(tails if is_empty and share else 0):
        thresholds_of(core, class_ticket(core, ticket, top_class(core.forecast)))[tail] = np.inf


@kernel
def _row_of_class(table: int, rows: int, tails: int, code: float) -> Any:
    index = _first_from(table, rows, tails, code)
    return row_at(table, tails, index if row_at(table, tails, index)[KNOT] == code else rows - 1)


def store_tables(
    core_address: int, catalog_address: int, slots: Any, lengths: Any, words: Any, source: int
) -> None:
    """Replace these slots' tables. The heap must have room for them all."""
    heap, catalog = record_at(core_address, CORE).state.heap, record_at(catalog_address, CATALOG)
    start = address_of(words)
    for at in range(len(slots)):
        entry = row(catalog.entries, slots[at], ENTRY)
        if entry.source == source or _takes_over(heap, entry.table, start, lengths[at]):
            entry.source, entry.is_marked, table = source, False, entry.table
            if table.length != lengths[at]:
                resize(heap, table, 0)
                resize(heap, table, lengths[at])
            if table.length:
                move_bytes(block_address(heap, table.block), start, 8 * table.length)
        start += 8 * lengths[at]


@kernel
def _takes_over(heap: Record, old: Record, new: int, length: int) -> bool:
    """A key that has moved to another engine lingers in the first, which must not bring it back."""
    if not (old.length and length):
        return length > 0
    old_time = record_at(block_address(heap, old.block), HEADER).next_time
    return not record_at(new, HEADER).next_time < old_time
