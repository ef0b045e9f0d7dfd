"""What ends a wait: event time, maturity, or a sample when too much waits."""

import numpy as np

from stream_cp.engine.core.clock import VOTERS, elapsed
from stream_cp.engine.core.ledger import (
    A_TIME,
    Subject,
    after,
    entry_at,
    remove,
    requeue,
    subject_of,
)
from stream_cp.engine.core.state import EARLY_LABEL, HELD, HELD_ALONE, MATURING
from stream_cp.engine.core.steps import member_at, ticket_at
from stream_cp.engine.join.admission import default_label
from stream_cp.engine.join.capacity import forget
from stream_cp.engine.join.event import Timed
from stream_cp.engine.join.memory import bare_ticket_bytes, spare_bytes
from stream_cp.engine.join.settling import can_settle, release, revise
from stream_cp.engine.join.tickets import drop_ticket, requeue_ticket, target_of
from stream_cp.native.hashing import uniform
from stream_cp.native.jit import kernel
from stream_cp.native.outlined import outlined_kernel
from stream_cp.native.records import Record
from stream_cp.native.tables import row

THINNING = 0.9
UNTIMED_WAIT = 64  # with no timestamps, a prediction waits this many times limits.pending events
SWEEPS_PER_IDLE = 16
IN_TIME, OVERDUE, MISPLACED = range(3)


@kernel
def in_sample(state: Record, subject: Subject) -> bool:
    if state.sample == 1:
        return True
    seed = subject.key if subject.id_high == A_TIME else subject.id_high
    return uniform(seed, subject.id_low) < state.sample


@kernel
def may_wait(core: Record, subject: Subject, output_bytes: int, timed: Timed) -> bool:
    """Whether a prediction may wait for its label, after making room for it if need be.

    Dropping the oldest would drop each prediction just before its label. A sample by id keeps
    some for their whole wait, and is blind to how good they are.
    """
    state, pending = core.state, core.state.pending
    size = bare_ticket_bytes(core) + output_bytes
    if state.sample < 1:
        most = _most_pending(core, size)
        if 2 * pending.count < most:
            state.sample = min(state.sample * (1 + 4 / most), 1.0)
    while _is_full(core, size) and in_sample(state, subject):
        _thin(core, timed)
    admitted = in_sample(state, subject)
    state.counters.unsampled += not admitted
    return admitted


@outlined_kernel
def _thin(core: Record, timed: Timed) -> None:
    state, pending = core.state, core.state.pending
    state.sample *= THINNING
    ticket = pending.oldest
    for _ in range(pending.count):
        following = after(pending, ticket)
        if not in_sample(state, subject_of(entry_at(pending, ticket))):
            drop_ticket(core, ticket, timed)
            state.counters.unsampled += 1
        ticket = following


@kernel
def pending_limit(core: Record) -> int:
    return core.rules.most_pending + core.rules.pending_per_key * max(core.state.live - 1, 0)


@kernel
def _is_full(core: Record, size: int) -> bool:
    count = core.state.pending.count
    return count >= pending_limit(core) or (count > 0 and spare_bytes(core) < size)


@kernel
def _most_pending(core: Record, size: int) -> int:
    fitting = core.state.pending.count + spare_bytes(core) // size
    return min(pending_limit(core), max(fitting, 1))


@outlined_kernel
def drop_early(state: Record, index: int) -> None:
    was_taken = row(state.early.rows, index, EARLY_LABEL).taker != 0
    state.taken_early -= was_taken
    state.counters.unmatched += not was_taken
    remove(state.early, index)


@kernel
def _look_at(core: Record, entry: Record, wait: float) -> int:
    """How the oldest entry of a ledger stands. If it is `MISPLACED`, its wait starts anew."""
    state, clock = core.state, core.state.clock
    age = np.int32(state.position - entry.position)
    if np.isnan(clock.now):
        return OVERDUE if age > UNTIMED_WAIT * core.rules.most_pending else IN_TIME
    if entry.since <= clock.now + wait or 0 <= age < VOTERS or clock.doubt:
        return OVERDUE if elapsed(clock, entry.since) > wait else IN_TIME
    entry.since = clock.now  # its time is wild or missing, and would hold up all behind it
    return MISPLACED


@kernel
def expire(core: Record, batch: Record, timed: Timed) -> bool:
    """End what has waited long enough. False if a table must grow first."""
    state, rules = core.state, core.rules
    while state.pending.count > rules.safe_pending:
        index = state.pending.oldest
        standing = _look_at(core, entry_at(state.pending, index), rules.ticket_wait)
        if timed is not None and standing == OVERDUE and _waits_from_later(core, index):
            standing = MISPLACED
        if standing == IN_TIME:
            break
        if standing == MISPLACED:
            requeue_ticket(core, index, timed)
            continue
        if timed is not None:
            if not can_settle(core, batch, 1, timed):
                return False
            if _settle_overdue(core, batch, index):
                continue
        drop_ticket(core, index, timed)
        state.counters.expired += 1
    while state.early.count > rules.safe_early:
        standing = _look_at(core, entry_at(state.early, state.early.oldest), rules.wait)
        if standing == IN_TIME:
            break
        if standing == MISPLACED:
            requeue(state.early, state.early.oldest)
        else:
            drop_early(state, state.early.oldest)
    believed = state.clock.now - state.clock.doubt
    sweep_due = abs(believed - state.last_sweep) > rules.idle / SWEEPS_PER_IDLE
    if sweep_due and state.live > rules.safe_keys:
        state.last_sweep = believed
        _forget_idle_slots(core)
    return True


@kernel
def _start_of_wait(ticket: Record) -> float:
    """A forecast waits from its target time, and a held label from when it is known."""
    start = ticket.entry.since
    if target_of(ticket) > start:
        start = ticket.target_time
    return max(start, ticket.label_time) if HELD <= ticket.phase <= HELD_ALONE else start


@kernel
def _waits_from_later(core: Record, index: int) -> bool:
    ticket = ticket_at(core.state, index)
    clock, start = core.state.clock, _start_of_wait(ticket)
    if not elapsed(clock, start) <= core.rules.ticket_wait:
        return False
    ticket.entry.since = min(start, clock.now)
    return True


@outlined_kernel
def _settle_overdue(core: Record, batch: Record, index: int) -> bool:
    """Settle a ticket at the end of its wait, if there is a label to settle it with."""
    state, rules, ticket = core.state, core.rules, ticket_at(core.state, index)
    label, label_time, time = ticket.label, ticket.label_time, ticket.label_time
    is_late = False
    if not HELD <= ticket.phase <= HELD_ALONE:
        time = _start_of_wait(ticket) + rules.matures
        is_late = ticket.phase == MATURING and rules.matures > 0 and label_time > time
    settled_by = label
    if is_late or not ticket.phase:
        settled_by = default_label(core, ticket.form)
        if np.isnan(settled_by):
            return False
        state.counters.defaulted += 1
        ticket.loss = np.nan
    release(core, batch, batch.planned - 1, index, settled_by, time)
    if is_late and label != settled_by:
        state.counters.revisions += 1
        revise(core, batch, batch.planned - 1, index, label, label_time)
    return True


@outlined_kernel
def _forget_idle_slots(core: Record) -> None:
    state, clock, idle = core.state, core.state.clock, core.rules.idle
    for slot in range(state.members.size):
        member = member_at(state, slot)
        if not member.last_seen <= clock.now + idle and not clock.doubt:  # wild or missing
            member.last_seen = clock.now
        if member.live and not member.pending and elapsed(clock, member.last_seen) > idle:
            state.counters.expired_keys += 1
            forget(core, slot)
