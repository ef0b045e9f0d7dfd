"""The third pass: fold a segment's notes into their pools in event order, and publish."""

import numpy as np

from stream_cp.engine.core.batch import ALARM, LIVE
from stream_cp.engine.core.hook_arguments import ALARM_SIZE
from stream_cp.engine.core.ids import NOT_A_NUMBER, step_id_text
from stream_cp.engine.core.layout import STEP
from stream_cp.engine.core.shared_state import NOTE
from stream_cp.engine.core.steps import load_member, member_at, time_of
from stream_cp.engine.pools.calls import call_part, part_at, pool_call, show_step
from stream_cp.engine.pools.membership import MOST_HORIZONS, NAME_SIZE, horizon_at, pool_at
from stream_cp.native.jit import kernel
from stream_cp.native.pointers import address_of, call_hook, clear_bytes, move_bytes
from stream_cp.native.prefetching import load_all, load_soon
from stream_cp.native.records import Record
from stream_cp.native.tables import append, has_room, row, row_address
from stream_cp.sharing import MOST_ALARMS_A_ROUND

ROUND_CALLS = MOST_ALARMS_A_ROUND + 2  # of one part, for one step


@kernel
def _has_room(core: Record, batch: Record, calls: int) -> bool:
    return has_room(batch.alarms, ROUND_CALLS * core.sharing.parts.size) and has_room(
        core.state.heap.words, calls * core.sharing.heap_words
    )


@kernel
def has_room_to_publish(core: Record, batch: Record) -> bool:
    return _has_room(core, batch, ROUND_CALLS + 1 + min(core.state.horizons.count, MOST_HORIZONS))


@kernel
def fold(core: Record, batch: Record) -> bool:
    """Work through the segment's notes. False if a table must grow first."""
    sharing, roster = core.sharing, core.sharing.roster
    while sharing.notes_done < sharing.notes.size:
        if not _has_room(core, batch, ROUND_CALLS):
            return False
        _look_ahead(core)
        note = row(sharing.notes, sharing.notes_done, NOTE)
        step = row(core.steps, note.step, STEP)
        roster.series, roster.slots = note.series, note.slots
        roster.rounds, roster.labels = note.rounds, note.labels
        if note.ends_round:
            close_round(core, batch, step)
            roster.rounds, roster.labels = note.rounds + 1, 0
        if note.written:
            _fold_note(core, batch, step, note)
        sharing.notes_done += 1
    sharing.notes.size = sharing.notes_done = 0
    return True


@kernel
def _look_ahead(core: Record) -> None:
    """Other threads have written the notes, so they are not in this core's cache."""
    notes, now, loads = core.sharing.notes, core.sharing.notes_done, core.event.loads
    if now + 12 < notes.size:
        load_soon(loads, row_address(notes, now + 12), notes.stride)
        load_soon(loads, row_address(core.steps, row(notes, now + 8, NOTE).step), core.steps.stride)
        load_all(loads)
        load_member(core, row(notes, now + 4, NOTE).step)


@kernel
def _fold_note(core: Record, batch: Record, step: Record, note: Record) -> None:
    show_step(core, step)
    key_alarm = row_address(batch.alarms, note.alarm) + ALARM_SIZE
    core.sharing.roster.key_alarm = key_alarm if note.alarm >= 0 else 0
    roster = core.sharing.roster
    roster.label_time, roster.id_length = time_of(batch, step), 0
    roster.id = max(step.id, NOT_A_NUMBER)  # a lower one names a place in this batch
    if step.id <= NOT_A_NUMBER:
        roster.id_text, roster.id_length = step_id_text(batch, step)
    if note.alarm >= 0:  # it may join the pool's incident
        _name_pool(core, step, row(batch.alarms, note.alarm, ALARM))
    for index in range(core.sharing.parts.size):
        part = part_at(core, index)
        _call_for_alarm(core, batch, step, part, part.fold)


@kernel
def show_counts(roster: Record, pool: Record) -> None:
    roster.series, roster.slots = pool.series, pool.slots
    roster.rounds, roster.labels = pool.rounds, pool.round_labels


@kernel
def close_round(core: Record, batch: Record, step: Record) -> None:
    """End the round of a step's pool, before that step."""
    show_step(core, step)
    for index in range(core.sharing.parts.size):
        part = part_at(core, index)
        for repeats in range(MOST_ALARMS_A_ROUND):
            core.sharing.roster.repeats = repeats
            if not _call_for_alarm(core, batch, step, part, part.close_round):
                break


@kernel
def _call_for_alarm(core: Record, batch: Record, step: Record, part: Record, hook: int) -> bool:
    """Call a hook, and put out the alarm that it raises. True if it raised one."""
    roster = core.sharing.roster
    roster.raised = roster.is_end = False
    call_part(core, batch, step, part, hook, 0, batch.alarms.size)
    if roster.raised and batch.mode == LIVE:
        alarm = row(batch.alarms, append(batch.alarms), ALARM)
        clear_bytes(address_of(alarm), ALARM_SIZE)
        alarm.row, alarm.slot, alarm.outcome = step.row, step.slot, -1
        alarm.shared, alarm.evidence = True, np.nan
        _name_pool(core, step, alarm)
        core.state.counters.alarms += not roster.is_end
    return roster.raised


@kernel
def _name_pool(core: Record, step: Record, alarm: Record) -> None:
    pool = pool_at(core.state, member_at(core.state, step.slot).membership.rows.pool)
    move_bytes(address_of(alarm.pool), address_of(pool.name), NAME_SIZE)


@kernel
def publish(core: Record, batch: Record, step: Record) -> None:
    """End the epoch of a step's pool. All earlier steps must have run, and been folded."""
    state, roster = core.state, core.sharing.roster
    pool = pool_at(state, member_at(state, step.slot).membership.rows.pool)
    show_counts(roster, pool)
    for index in range(core.sharing.parts.size):
        part = part_at(core, index)
        shorter, horizon = 0, pool.shortest if part.publish_horizon and not step.is_alone else 0
        while horizon:
            roster.horizon = horizon_at(state, horizon).length
            call = pool_call(core, batch, step, part, horizon, shorter, 0, 0)
            call_hook(part.publish_horizon, call)
            shorter, horizon = horizon, horizon_at(state, horizon).longer
        call_part(core, batch, step, part, part.publish, 0, 0)
    pool.published_labels += pool.epoch_labels
    pool.epoch_labels, pool.has_new_horizon = 0, False
