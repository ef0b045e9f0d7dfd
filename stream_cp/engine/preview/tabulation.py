"""Making threshold tables from an engine's state, which stays as it was.

The calibrator's own hooks give the thresholds, on a copy of the slot. Under `auto` those of a point
forecast depend on the prediction, so they are asked for at several.
"""

from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from stream_cp.buffers.directory import BLOCKS, CODES, DIRECTORY
from stream_cp.buffers.sorted_table import column
from stream_cp.buffers.window import quantile, ranked, sort_window
from stream_cp.calibrators.auto import outlook
from stream_cp.calibrators.auto import state as auto
from stream_cp.config.score import CLASSES, POINT
from stream_cp.engine.core.batch import BATCH
from stream_cp.engine.core.hook_arguments import thresholds_of, window_of
from stream_cp.engine.core.layout import CORE, STEP
from stream_cp.engine.core.state import SLOT, TICKET
from stream_cp.engine.core.steps import member_at
from stream_cp.engine.engine import Engine
from stream_cp.engine.pools.calls import call_part, part_at, show_step
from stream_cp.engine.preview.copies import copy_blocks, copy_row, copy_slot, start_afresh
from stream_cp.engine.preview.tables import (
    FRESH,
    HEADER,
    HEADER_WORDS,
    KNOT,
    Tables,
    row_at,
    row_words,
)
from stream_cp.engine.stages.class_sets import has_few_scores, ready_thresholds, shared_threshold
from stream_cp.engine.stages.thresholds import select_form, set_thresholds
from stream_cp.native.heap import BLOCK, block_address
from stream_cp.native.jit import compile_entry, kernel
from stream_cp.native.pointers import address_of, clear_bytes, move_bytes, numbers_at, record_at
from stream_cp.native.records import Record, extended, offset_of, offsets_of
from stream_cp.native.store import Store
from stream_cp.native.tables import TABLE, append, cell, has_room, row, row_address
from stream_cp.parts import TAIL
from stream_cp.pools import state as pooled
from stream_cp.scores import residual

KNOTS, FARTHEST = 7, 12  # the outermost lie this many times as far out as the usual predictions
_SIZES = 2.0 ** np.arange(-20, 41)
NEWCOMER_KNOTS = np.concatenate([-_SIZES[::-1], [0], _SIZES])
_TABLE_SIZE, _EXPECTED_SIZE = TABLE.itemsize, outlook.EXPECTED.itemsize

_JOB = extended(
    BATCH,
    source=np.int64,
    is_auto=np.bool_,
    pooled_part=np.int64,  # its place among the parts with shared state, or -1
    changed_blocks=TABLE,  # offsets in a slot, of those that a point's prediction may change
    of_newcomers=np.bool_,
    asked=TABLE,
    lengths=TABLE,
    words=TABLE,
    step=STEP,
    expected=outlook.EXPECTED,
)


class Tabulator:
    """Makes an engine's tables. Use it between the engine's batches, and on its thread."""

    def __init__(self, engine: Engine) -> None:
        self._engine, assembly = engine, engine.assembly
        self._core = assembly.new_core(engine.partitions)
        for table in ("state.members", "state.slots", "state.series.rows"):
            self._core.resize(table, 1)
        is_auto = engine.config.calibrator.method == "auto"
        blocks = offsets_of(assembly.calibrator.state, BLOCK)
        if is_auto:
            blocks = [offset_of(auto.STATE, name) for name in outlook.CHANGED_BY_PREDICTIONS]
        parts = list(assembly.pool_parts)
        self._job = Store(_JOB, engine.new_outputs(1))
        self._job.update(
            {
                "source": engine.core.address,
                "core": self._core.address,
                "is_auto": is_auto,
                "pooled_part": parts.index("pooled") if "pooled" in parts else -1,
                "changed_blocks": offset_of(assembly.slot, "calibrator") + np.array(blocks, int),
            }
        )
        self._tabulate = compile_entry(_tabulate, numba.int64)

    def of_slots(self, slots: NDArray[Any]) -> Tables:
        """A table for each of these slots. One that is not alive has none."""
        return self._run(slots, of_newcomers=False)

    def of_newcomers(self, slots: NDArray[Any]) -> Tables:
        """For each slot of point forecasts, the table of a new key in its pool, at its horizon."""
        return self._run(slots, of_newcomers=True)

    def _run(self, slots: NDArray[Any], of_newcomers: bool) -> Tables:
        job, source = self._job, self._engine.core
        self._engine.require_whole()
        job.update({"asked": np.array(slots, np.int64), "of_newcomers": of_newcomers})
        job.attach("lengths", np.empty(len(slots), np.int32), 0)
        job.attach("words", np.empty(64 * len(slots)), 0)
        while not self._tabulate(job.address):
            source.grow()
            job.grow()
        return Tables(job["lengths"], job["words"])


def _tabulate(address: int) -> bool:
    """Make the tables that are left. False if the job's tables, or the heap, must grow first."""
    job = record_at(address, _JOB)
    core, source = record_at(job.core, CORE), record_at(job.source, CORE)
    state, words = core.state, core.state.heap.words
    # Steps only read a pool and its horizons, so these need no copy.
    _borrow(state.pools.rows, source.state.pools.rows)
    _borrow(state.horizons.rows, source.state.horizons.rows)
    _borrow(words, source.state.heap.words)
    while job.lengths.size < job.asked.size:
        index, start = cell(job.asked, job.lengths.size, np.int64), job.words.size
        if member_at(source.state, index).live and not _add_table(core, source, job, index):
            source.state.heap.words.wanted, job.words.size = words.wanted, start
            return False
        numbers_at(job.lengths.address, np.int32)[append(job.lengths)] = job.words.size - start
    return True


@kernel
def _borrow(table: Record, source: Record) -> None:
    move_bytes(address_of(table), address_of(source), _TABLE_SIZE)


@kernel
def _add_table(core: Record, source: Record, job: Record, index: int) -> bool:
    copy_row(core.state.members, 0, source.state.members, index)
    form, slot = member_at(core.state, 0).form, row(core.state.slots, 0, SLOT)
    select_form(core, max(form, POINT))
    core.event.prediction, core.event.time, core.event.whole = 0.0, np.nan, False
    core.event.prior.outline.scale, core.event.pooled, core.event.lean = 0.0, False, False
    core.event.thresholds = address_of(_ticket(core)) + core.wiring.thresholds
    for feature in range(core.rules.features):
        core.event.features[feature] = np.nan
    if form <= POINT:
        return _add_point_table(core, source, job, index)
    start_afresh(core, source)
    if not (copy_slot(core, source, index) and _has_heap_room(core, 1)):
        return False
    if core.forecast.gives == CLASSES and (core.rules.own_scores or core.rules.by_class):
        return _add_class_table(core, job, slot)
    table = _open_table(core, job, 1, 1 if core.event.recentred else core.calibration.sides)
    if table and core.event.recentred:
        _read_window(core, job, slot, table)
    elif table:
        set_thresholds(core, slot, _ticket(core))
        _fill_row(core, table, 0, np.inf)
    return table != 0


@kernel
def _ticket(core: Record) -> Record:
    return row(core.state.pending.rows, 0, TICKET)


@kernel
def _has_heap_room(core: Record, calibrators: int) -> bool:
    return has_room(core.state.heap.words, calibrators * core.rules.heap_words)


@kernel
def _track(core: Record, slot: Record, tail: int) -> Record:
    wiring = core.wiring
    return record_at(address_of(slot) + wiring.tracks + tail * wiring.track_size, auto.TRACK)


@kernel
def _open_table(core: Record, job: Record, rows: int, sides: int) -> int:
    """The address of a new table, with the copied slot's header; 0 if there is no room."""
    words = HEADER_WORDS + rows * row_words(sides * core.rules.levels)
    if not has_room(job.words, words):
        return 0
    table, job.words.size = job.words.address + 8 * job.words.size, job.words.size + words
    header, slot = record_at(table, HEADER), row(core.state.slots, 0, SLOT)
    rounding = record_at(address_of(slot) + core.wiring.score, residual.STATE).rounding
    header.form, header.rounds = core.forecast.source.form, slot.rounds or rounding > 0
    header.whole, header.next_time, header.gap = 0.0, member_at(core.state, 0).last_seen, 0.0
    return table


@kernel
def _fill_row(core: Record, table: int, index: int, knot: float) -> None:
    """From the ticket's thresholds, fresh and stale alike."""
    tails, thresholds = core.calibration.tails.size, thresholds_of(core, _ticket(core))
    cells = row_at(table, tails, index)
    cells[KNOT] = knot
    for tail in range(tails):
        cells[FRESH + tail] = cells[FRESH + tails + tail] = thresholds[tail]


@kernel
def _add_point_table(core: Record, source: Record, job: Record, index: int) -> bool:
    slot, expected, tails = row(core.state.slots, 0, SLOT), job.expected, core.calibration.tails
    if not _copy_for_point(core, source, job, index):
        return False
    next_time, gap = _expect(core, job, slot)
    rows = len(NEWCOMER_KNOTS) if job.of_newcomers else KNOTS if expected.step else 1
    table = _open_table(core, job, rows, core.calibration.sides)
    if not table:
        return False
    for at in range(rows):
        if at and not _copy_for_point(core, source, job, index):
            return False
        core.event.prediction = NEWCOMER_KNOTS[at] if job.of_newcomers else _knot(expected, at)
        _ask(core, job, slot, next_time)
        _fill_row(core, table, at, core.event.prediction)
    header, usual = record_at(table, HEADER), row_at(table, tails.size, rows // 2)
    header.whole, header.next_time, header.gap = core.event.whole, next_time, gap
    for at in range(rows if job.is_auto else 0):
        _add_stale(core, slot, expected, row_at(table, tails.size, at), usual, at in (0, rows - 1))
    return True


@kernel
def _add_stale(
    core: Record, slot: Record, expected: Record, cells: Any, usual: Any, is_far: bool
) -> None:
    """A stale interval is no narrower than a usual fresh one, and holds the narrower levels.

    A prediction that `is_far` from any seen keeps all its width: plain errors say little of it.
    """
    tails, sides = core.calibration.tails, core.calibration.sides
    stale = FRESH + tails.size
    for first in range(0, tails.size, sides):
        lost = 0.0
        for tail in range(first, first + sides):
            track, side, fresh = _track(core, slot, tail), row(tails, tail, TAIL).side, FRESH + tail
            kept = outlook.without_moves(expected, cells[fresh], usual[fresh])
            cells[stale + tail] = outlook.stale_threshold(track, expected, side, kept, usual[fresh])
            lost += (cells[fresh] if is_far else kept) - cells[stale + tail]
        for place in range(stale + first, stale + first + sides):
            cells[place] += lost / sides if lost > 0 else 0.0
            if first:
                cells[place] = max(cells[place], cells[place - sides])


@kernel
def _copy_for_point(core: Record, source: Record, job: Record, index: int) -> bool:
    """Less than `copy_slot`: only the calibrator and the pool's forecast are to run."""
    state, rows = core.state, member_at(core.state, 0).membership.rows
    start_afresh(core, source)
    rows.series = 0
    if job.of_newcomers:
        clear_bytes(row_address(state.slots, 0), state.slots.stride)
        clear_bytes(row_address(state.series.rows, 0), state.series.rows.stride)
    else:
        series = member_at(source.state, index).membership.rows.series
        copy_row(state.slots, 0, source.state.slots, index)
        copy_row(state.series.rows, 0, source.state.series.rows, series)
    is_copied = copy_blocks(state.heap, row_address(state.slots, 0), job.changed_blocks, 0)
    return is_copied and _has_heap_room(core, 1)


@kernel
def _expect(core: Record, job: Record, slot: Record) -> tuple[float, float]:
    """Fill in `job.expected`. Gives the time of the next prediction, and the usual gap."""
    expected = job.expected
    clear_bytes(address_of(expected), _EXPECTED_SIZE)
    if not job.is_auto:
        return member_at(core.state, 0).last_seen, 0.0
    if job.pooled_part >= 0:
        series = row_address(core.state.series.rows, 0) + part_at(core, job.pooled_part).series
        history = record_at(series, pooled.SERIES).history
        expected.centre = history.label - history.now.error
        expected.step = max(2 * history.now.usual_error, abs(expected.centre) / 100)
        reach = max(3 * expected.step, history.now.size / 2)
        expected.lowest, expected.highest = expected.centre - reach, expected.centre + reach
        expected.independence = 1.0
    state = record_at(address_of(slot) + core.wiring.calibrator, auto.STATE)
    outlook.expect(core.state.heap, state, expected)
    timing = state.timing
    return timing.last_time + timing.gap if timing.timed else np.nan, timing.gap


@kernel
def _knot(expected: Record, at: int) -> float:
    centre, step = expected.centre, expected.step
    below, above = expected.lowest - centre, expected.highest - centre
    distances = FARTHEST * below, below, -step, 0.0, step, above, FARTHEST * above
    return centre + distances[at] if step else centre


@kernel
def _ask(core: Record, job: Record, slot: Record, time: float) -> None:
    """Have the pool, and then the calibrator, set the ticket's thresholds."""
    event, step = core.event, job.step
    event.time, event.number = time, slot.predictions.count + 1
    event.prior.outline.scale, event.pooled, event.lean = 0.0, False, False
    if job.pooled_part >= 0 and member_at(core.state, 0).membership.pool:
        part, step.timestamp, step.target_time = part_at(core, job.pooled_part), time, np.nan
        show_step(core, step)
        call_part(core, job, step, part, part.see_prediction, 0, 0)
    set_thresholds(core, slot, _ticket(core))


@kernel
def _read_window(core: Record, job: Record, slot: Record, table: int) -> None:
    """For a recentred output. Its own thresholds depend on all of it, which no table could hold.

    So it is only conformalized, at a level that the controller steers. With too few scores for
    that, it gets no table, and so its pool's.
    """
    heap, calibration, window = core.state.heap, core.calibration, window_of(core, slot)
    cells, levels = row_at(table, core.rules.levels, 0), core.rules.levels
    sort_window(heap, calibration.windowing, window)
    cells[KNOT], threshold = np.inf, -np.inf
    for place in range(levels):
        alpha = steered = 0.0
        for tail in range(2 * place, 2 * place + 2):
            own = row(calibration.tails, tail, TAIL).alpha
            steered += outlook.steered_alpha(_track(core, slot, tail), own)
            alpha += own
        plain = quantile(heap, calibration.windowing, window, 1, 1 - alpha)
        if plain < np.inf:
            plain = quantile(heap, calibration.windowing, window, 1, max(1 - steered, 0.01))
            plain = min(plain, ranked(heap, window, 1, 0))
        elif not row(calibration.tails, 2 * place, TAIL).level:
            job.words.size = (table - job.words.address) // 8
        cells[FRESH + place] = cells[FRESH + levels + place] = threshold = max(plain, threshold)


@kernel
def _add_class_table(core: Record, job: Record, slot: Record) -> bool:
    heap, tails = core.state.heap, core.calibration.tails.size
    entries = record_at(address_of(slot) + core.wiring.classes, DIRECTORY).entries
    table = _open_table(core, job, entries.rows + 1, 1)
    if not table:
        return False
    for at in range(entries.rows + 1):
        cells, shares = row_at(table, tails, at), core.rules.own_scores > 0
        if at == entries.rows:
            for place in range(FRESH + tails):
                cells[place] = np.inf
        elif _has_heap_room(core, 1):
            entry = block_address(heap, int(column(heap, entries, BLOCKS)[at]))
            own_slot = record_at(entry - core.wiring.window, SLOT)
            if shares:
                ready, thresholds = (
                    ready_thresholds(core, own_slot),
                    thresholds_of(core, _ticket(core)),
                )
                for tail in range(tails):
                    thresholds[tail] = ready[tail]
            else:
                set_thresholds(core, own_slot, _ticket(core))
            _fill_row(core, table, at, column(heap, entries, CODES)[at])
            shares &= has_few_scores(core, own_slot)
        else:
            return False
        for tail in range(tails):
            cells[FRESH + tails + tail] = shared_threshold(core, slot, tail) if shares else np.nan
    return True
