"""Cutting the planned steps into segments, within which no step can see a pool change.

1. A pool's round ends before a prediction that follows a run of labels for many series: the
   cutoff of a backtest, or a nightly batch. It also ends before a label whose slot has had one in
   this round, if the round is large enough. No times are needed.
2. An epoch ends with a round, unless the pool is old and its steps would lose their long runs for
   each series. It also ends when the pool has grown by a quarter, or meets a new horizon.
3. A segment ends where an epoch does, and where a slot leaves a pool. That work opens the next.
"""

import numpy as np

from stream_cp.engine.core.layout import FORGET, ISSUE, LEARN, STEP
from stream_cp.engine.core.shared_state import NO_NOTE, NOTE, UNSHARED
from stream_cp.engine.core.steps import load_member, member_at
from stream_cp.engine.pools.fold import close_round, has_room_to_publish, publish, show_counts
from stream_cp.engine.pools.membership import (
    can_enrol,
    enrol,
    leave,
    pool_at,
    pool_for,
    series_at,
)
from stream_cp.native.jit import kernel
from stream_cp.native.records import Record
from stream_cp.native.tables import append, has_room, row

SCHEDULED, OPENS_SEGMENT, NO_ROOM = range(3)
LEAST_RUN, LEAST_ROUND = 4, 16  # series; labels
MOST_ROUNDS = 64  # in an epoch


@kernel
def schedule(core: Record, batch: Record) -> bool:
    """Extend the segment as far as it may go. False if a table must grow first."""
    sharing = core.sharing
    while sharing.end < core.steps.size:
        step = row(core.steps, sharing.end, STEP)
        load_member(core, sharing.end + 12)
        step.note = UNSHARED
        verdict = _place(core, batch, step, sharing.end == sharing.start)
        if verdict == SCHEDULED:
            verdict = _count(core, batch, step, sharing.end == sharing.start)
        if verdict != SCHEDULED:
            return verdict == OPENS_SEGMENT
        sharing.end += 1
    return True


@kernel
def _place(core: Record, batch: Record, step: Record, is_first: bool) -> int:
    """Put a step's slot in the right pool, or in none. Doing so twice changes nothing."""
    state, membership = core.state, member_at(core.state, step.slot).membership
    wanted = pool_for(batch, step, membership) if step.actions & ISSUE else membership.pool
    if step.actions & FORGET:
        wanted = 0
    if wanted == membership.pool:
        return SCHEDULED
    if not is_first and membership.pool:
        return OPENS_SEGMENT
    if not can_enrol(state):
        return NO_ROOM
    leave(core, step.slot)
    if wanted:
        enrol(state, batch, step, wanted)
    return SCHEDULED


@kernel
def _count(core: Record, batch: Record, step: Record, is_first: bool) -> int:
    """Count a step in its pool's round and epoch, which may first have to end."""
    membership = member_at(core.state, step.slot).membership
    pool = pool_at(core.state, membership.rows.pool)
    step.is_alone = pool.slots < 2
    if pool.slots < core.sharing.least_slots or not (
        core.sharing.parts.size and step.actions & (ISSUE | LEARN)
    ):
        return SCHEDULED
    if not has_room(core.sharing.notes, 1):
        return NO_ROOM
    predicts, learns = step.actions & ISSUE != 0, step.actions & LEARN != 0
    is_long_run = pool.run >= max(min(LEAST_RUN, pool.series), pool.series // 4)
    after_run = predicts and is_long_run and pool.round_labels >= LEAST_RUN
    repeats = learns and membership.round == np.int32(pool.rounds + 1)
    ends_round = after_run or (repeats and pool.round_labels >= max(LEAST_ROUND, pool.series // 4))
    has_grown = predicts and pool.epoch_labels >= max(LEAST_ROUND, pool.published_labels // 4)
    if after_run or has_grown or pool.has_new_horizon or (ends_round and _ends_epoch(pool)):
        if not is_first:
            return OPENS_SEGMENT
        if not has_room_to_publish(core, batch):
            return NO_ROOM
        if ends_round:
            show_counts(core.sharing.roster, pool)
            close_round(core, batch, step)
            _start_round(pool)
        publish(core, batch, step)
        ends_round = False
    step.note = NO_NOTE
    if predicts:
        pool.run = pool.last_series = 0
    if learns:
        _add_note(core, step, membership, pool, ends_round)
    return SCHEDULED


@kernel
def _ends_epoch(pool: Record) -> bool:
    enough = min(pool.published_labels // 8, MOST_ROUNDS * pool.slots)
    return pool.slots >= 2 * pool.series or pool.epoch_labels >= enough


@kernel
def _start_round(pool: Record) -> None:
    pool.rounds += 1
    pool.round_labels = pool.run = pool.last_series = 0


@kernel
def _add_note(
    core: Record, step: Record, membership: Record, pool: Record, ends_round: bool
) -> None:
    step.note = append(core.sharing.notes)
    note = row(core.sharing.notes, step.note, NOTE)
    note.step, note.ends_round, note.written = core.sharing.end, ends_round, False
    note.series, note.slots = pool.series, pool.slots
    note.rounds, note.labels = pool.rounds, pool.round_labels
    if ends_round:
        _start_round(pool)
    membership.round = pool.rounds + 1
    pool.round_labels += 1
    pool.epoch_labels += 1
    if pool.last_series != membership.name.series:
        _add_to_run(core.state, step, membership, pool)


@kernel
def _add_to_run(state: Record, step: Record, membership: Record, pool: Record) -> None:
    pool.runs += not pool.run
    pool.last_series = membership.name.series
    if step.actions & ISSUE:  # it begins the run, and fetching its series would cost a cache miss
        pool.run = 1
        return
    series = series_at(state, membership.rows.series)
    pool.run += series.run != pool.runs
    series.run = pool.runs
