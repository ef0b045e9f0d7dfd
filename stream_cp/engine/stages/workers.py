"""What lets several threads run one segment's steps. `threads` is the Python side.

1. Each worker has a copy of the core and the batch. The copies name the same tables, so a step
   finds its slot, its ticket and its output rows as it always does.
2. What any step may write is a worker's own: the event, the tails, a spare ticket, the counters,
   some rows for alarms, and lists of the blocks and tickets that it has freed.
3. Workers take the sorted steps a few groups at a time, so no two ever have one series.
4. Meanwhile one thread may plan the next steps, on the core itself. The join changes nothing that
   a planned step needs, or results would depend on where a stretch ends.
5. When all have stopped, what was their own is merged into the core. One that stopped for room
   keeps its place, and goes on in the next turn.

Only the numbers of rows and blocks depend on which worker ran what, and no result depends on those.
"""

import numpy as np

from stream_cp.engine.core.batch import ALARM, BATCH
from stream_cp.engine.core.layout import CORE
from stream_cp.engine.core.ledger import BY_AGE, entry_at
from stream_cp.engine.core.shared_state import NOTE
from stream_cp.engine.core.state import ANY_FORM, COUNTERS, TICKET
from stream_cp.engine.stages.slot_reset import clear_ticket
from stream_cp.native.atomics import fetch_and_add
from stream_cp.native.heap import borrow, give_back
from stream_cp.native.jit import kernel
from stream_cp.native.pointers import (
    address_of,
    ask_hook_for_int,
    clear_bytes,
    move_bytes,
    numbers_at,
    record_at,
)
from stream_cp.native.records import Record, record
from stream_cp.native.tables import TABLE, append, cell, has_room, row, row_address
from stream_cp.parts import MOST_TAILS, TAIL

ALARM_ROWS = 256  # for each worker and turn
STEPS_AT_ONCE = 512
_APART = (np.uint8, 128)  # keeps what two threads write in different cache lines

WORKER = record(
    before=_APART,
    core=CORE,
    batch=BATCH,
    tails=(np.uint8, MOST_TAILS * TAIL.itemsize),
    first_alarm=np.int64,
    last_free_ticket=np.int64,
)
TEAM = record(next_group=np.int64, after=_APART, batch=np.int64, workers=TABLE)
_CORE_SIZE, _BATCH_SIZE, _COUNTERS_SIZE = CORE.itemsize, BATCH.itemsize, COUNTERS.itemsize


def begin_turn(address: int) -> bool:
    """Give each worker of a `TEAM` its copies. False if a table must grow first."""
    team = record_at(address, TEAM)
    batch, count = record_at(team.batch, BATCH), team.workers.size
    core = record_at(batch.core, CORE)
    tickets = core.state.pending.rows
    if not (
        has_room(core.state.heap.words, 2 * count * core.rules.heap_words)
        & has_room(tickets, 2 * count)
        & has_room(batch.alarms, count * ALARM_ROWS)
    ):
        return False
    for number in range(count):
        worker = row(team.workers, number, WORKER)
        _copy_core(core, worker)
        worker.core.rules.heap_words *= count  # all may allocate at once
        worker.core.segment.spare_ticket = tickets.capacity - 2 * number - 1
        move_bytes(address_of(worker.batch), address_of(batch), _BATCH_SIZE)
        worker.batch.core = address_of(worker.core)
        worker.first_alarm = worker.batch.alarms.size = batch.alarms.size + number * ALARM_ROWS
        worker.batch.alarms.capacity = worker.first_alarm + ALARM_ROWS
    tickets.capacity -= 2 * count  # the last rows are the spare tickets
    return True


@kernel
def _copy_core(core: Record, worker: Record) -> None:
    own, tails = worker.core, core.point_calibration.tails
    place, stop = own.segment.next, own.segment.stop
    move_bytes(address_of(own), address_of(core), _CORE_SIZE)
    own.segment.next, own.segment.stop = place, stop
    move_bytes(address_of(worker.tails), tails.address, tails.size * tails.stride)
    own.point_calibration.tails.address = address_of(worker.tails)
    own.forecast.source.form = ANY_FORM  # so that the first step takes up those tails
    clear_bytes(address_of(own.state.counters), _COUNTERS_SIZE)
    own.state.pending.free = worker.last_free_ticket = 0
    borrow(own.state.heap, core.state.heap)


def work(address: int, number: int) -> None:
    """Run steps until none is left to take, or a table must grow. The first worker plans ahead."""
    team = record_at(address, TEAM)
    if not number:
        _plan_ahead(record_at(team.batch, BATCH))
    worker = row(team.workers, number, WORKER)
    core, pending, segment = worker.core, worker.core.state.pending, worker.core.segment
    ends = segment.group_ends
    groups = max(STEPS_AT_ONCE * ends.size // segment.order.size, 1)
    while True:
        had_room = ask_hook_for_int(core.run_steps, worker.batch)
        following = 0 if worker.last_free_ticket else pending.free
        while following:
            worker.last_free_ticket = following
            following = entry_at(pending, following).next[BY_AGE]
        first = fetch_and_add(address, groups) if had_room else ends.size
        if first >= ends.size:
            return
        segment.next = cell(ends, first - 1, np.int32) if first else 0
        segment.stop = cell(ends, min(first + groups, ends.size) - 1, np.int32)


@kernel
def _plan_ahead(batch: Record) -> None:
    """If it stops for room, it does so again in the loop, which sees to that."""
    core = record_at(batch.core, CORE)
    if batch.planned < batch.size and not core.saving:
        ask_hook_for_int(core.timed_plan or core.plan, batch)


def end_turn(address: int) -> bool:
    """Merge what the workers have done into the core. True if all steps have now run."""
    team, is_done = record_at(address, TEAM), True
    batch = record_at(team.batch, BATCH)
    core = record_at(batch.core, CORE)
    state = core.state
    state.pending.rows.capacity += 2 * team.workers.size
    for number in range(team.workers.size):
        worker = row(team.workers, number, WORKER)
        own = worker.core
        is_done &= own.segment.next == own.segment.stop
        _merge_alarms(core, batch, worker)
        totals = numbers_at(address_of(state.counters), np.int64)
        for counter in range(_COUNTERS_SIZE // 8):
            totals[counter] += numbers_at(address_of(own.state.counters), np.int64)[counter]
        if worker.last_free_ticket:
            entry_at(state.pending, worker.last_free_ticket).next[BY_AGE] = state.pending.free
            state.pending.free = own.state.pending.free
        spare = row(state.pending.rows, own.segment.spare_ticket, TICKET)
        clear_ticket(core, spare)
        clear_bytes(address_of(spare), state.pending.rows.stride)
        give_back(own.state.heap)
    if is_done:
        core.segment.next = core.segment.stop
    return is_done


@kernel
def _merge_alarms(core: Record, batch: Record, worker: Record) -> None:
    alarms = batch.alarms
    for index in range(worker.first_alarm, worker.batch.alarms.size):
        place = append(alarms)
        move_bytes(row_address(alarms, place), row_address(alarms, index), alarms.stride)
        note = row(alarms, place, ALARM).note
        if note >= 0 and row(core.sharing.notes, note, NOTE).alarm == index:
            row(core.sharing.notes, note, NOTE).alarm = place
