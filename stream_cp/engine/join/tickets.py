"""A ticket's life, and the indexes that follow it: opened, holding a label, retired, closed."""

import numpy as np

from stream_cp.engine.core.batch import LIVE
from stream_cp.engine.core.layout import CLOSE, CORE
from stream_cp.engine.core.ledger import (
    A_TIME,
    Subject,
    add,
    after,
    can_add,
    entry_at,
    find,
    new_subject,
    remove,
    requeue,
    retire,
    withdraw,
    withdraw_retired,
)
from stream_cp.engine.core.state import HELD, HELD_ALONE, MATURING, RETIRED, WAITING
from stream_cp.engine.core.steps import add_step, member_at, ticket_at
from stream_cp.engine.join.event import Event, Timed, issue_time, stated_time, subject_at
from stream_cp.engine.join.memory import ticket_bytes
from stream_cp.engine.join.prefetch import load_next_retired
from stream_cp.engine.join.schedule import book, prune
from stream_cp.engine.join.texts import MOST_PIECES, drop_id, keep_id
from stream_cp.native.hashing import mix
from stream_cp.native.jit import kernel
from stream_cp.native.outlined import outlined_kernel
from stream_cp.native.pointers import record_at
from stream_cp.native.records import Record
from stream_cp.native.tables import has_room

RETIRED_SHARE = 32  # retired tickets take at most one part in this many of the memory
FORGOTTEN_AT_ONCE = 2


@outlined_kernel
def has_index_room(core: Record, tickets: int) -> bool:
    indexes = core.indexes
    return (
        has_room(indexes.schedule, tickets)
        and can_add(indexes.queues, tickets)
        and can_add(indexes.aliases, tickets)
        and can_add(core.state.texts, 2 * MOST_PIECES)
    )


@kernel
def open_ticket(
    core: Record, event: Event, now: float, position: int, output_bytes: int, timed: Timed
) -> int:
    state = core.state
    index = add(state.pending, event.subject, now, position)
    ticket = ticket_at(state, index)
    ticket.entry.slot, ticket.prediction, ticket.form = event.slot, event.prediction, event.form
    ticket.output_bytes = output_bytes
    if timed is not None:  # or else no row has ever had these
        ticket.timed = False
        ticket.timestamp = ticket.target_time = ticket.label_time = ticket.label = ticket.loss = 0.0
    member_at(state, event.slot).pending += 1
    state.output_bytes += output_bytes
    return index


@outlined_kernel
def note_times(core: Record, batch: Record, event: Event, index: int) -> None:
    """Keep with a ticket what its outcome will need, should that come in another event's row."""
    ticket = ticket_at(core.state, index)
    keep_id(core.state.texts, batch, event, ticket)
    if ticket.timed:
        return
    ticket.timed, ticket.timestamp, ticket.target_time = True, stated_time(event), event.target_time
    ticket.loss = np.nan
    member = member_at(core.state, event.slot)
    if event.target_time > member.latest_target:
        member.latest_target = event.target_time
    if _has_alias(ticket):
        add(core.indexes.aliases, _alias(ticket, index), 0.0, 0)


@kernel
def target_of(ticket: Record) -> float:
    return ticket.target_time if ticket.timed else np.nan


@outlined_kernel
def hold(core: Record, event: Event, index: int, label: float, label_time: float) -> None:
    """Put a label in a waiting ticket, which must be the newest, until it is known or mature."""
    state, ticket = core.state, ticket_at(core.state, index)
    ticket.label, ticket.label_time = label, label_time
    is_out_of_order = state.released_until != 0 and issue_time(event) < state.released_until
    ticket.phase = HELD_ALONE if is_out_of_order else HELD
    if not state.held or label_time > state.latest_label_time:
        state.latest_label_time = label_time
    _index_held(core, index)
    prune(core)


@kernel
def let_mature(ticket: Record, label: float, label_time: float) -> None:
    ticket.phase, ticket.label, ticket.label_time = MATURING, label, label_time


@kernel
def _index_held(core: Record, index: int) -> None:
    state, ticket = core.state, ticket_at(core.state, index)
    state.held += 1
    member_at(state, ticket.entry.slot).held += 1
    if ticket.phase == HELD:
        book(core, index)
    else:
        add(core.indexes.queues, _place_in_queue(state, ticket.entry.slot, index), 0.0, 0)


@outlined_kernel
def _let_go_of_label(core: Record, index: int) -> None:
    state, ticket, queues = core.state, ticket_at(core.state, index), core.indexes.queues
    if HELD <= ticket.phase <= HELD_ALONE:
        state.held -= 1
        state.warming &= state.held > 0
        member_at(state, ticket.entry.slot).held -= 1
    if ticket.phase == HELD_ALONE:
        remove(queues, find(queues, _place_in_queue(state, ticket.entry.slot, index), False, 0))
    ticket.phase = WAITING


# An index entry has the slot or the time as its id, and the ticket's row as its key. A search by id
# then lists that slot's or time's tickets in order, and one by id and key finds a single ticket.


@kernel
def _place_in_queue(state: Record, slot: int, index: int) -> Subject:
    return new_subject(member_at(state, slot).name, 0, index)


@kernel
def first_held_alone(core: Record, slot: int) -> int:
    queues = core.indexes.queues
    place = find(queues, _place_in_queue(core.state, slot, 0), True, 0)
    return entry_at(queues, place).key if place else 0


@kernel
def _has_alias(ticket: Record) -> bool:
    return not np.isnan(target_of(ticket)) and ticket.entry.id_high != A_TIME


@kernel
def alias_of(time: Subject, index: int) -> Subject:
    return new_subject(mix(time.key, time.id_low), time.key, index)


@kernel
def _alias(ticket: Record, index: int) -> Subject:
    return alias_of(subject_at(ticket.entry.key, ticket.target_time), index)


@outlined_kernel
def _requeue_in_indexes(core: Record, index: int) -> None:
    ticket, aliases, queues = (
        ticket_at(core.state, index),
        core.indexes.aliases,
        core.indexes.queues,
    )
    if _has_alias(ticket):
        requeue(aliases, find(aliases, _alias(ticket, index), False, 0))
    if ticket.phase == HELD_ALONE:
        place = _place_in_queue(core.state, ticket.entry.slot, index)
        requeue(queues, find(queues, place, False, 0))


@kernel
def requeue_ticket(core: Record, index: int, timed: Timed) -> None:
    requeue(core.state.pending, index)
    if timed is not None:
        _requeue_in_indexes(core, index)


@kernel
def close_ticket(core: Record, index: int, timed: Timed) -> Record:
    """End a ticket. Its row is reused only after the returned step has run."""
    state, ticket = core.state, ticket_at(core.state, index)
    member = member_at(state, ticket.entry.slot)
    if timed is not None and ticket.phase == RETIRED:
        withdraw_retired(state.pending, index)
        member.retired -= 1
    else:
        withdraw(state.pending, index)
        member.pending -= 1
    if timed is not None:
        _unindex(core, index)
    state.output_bytes -= ticket.output_bytes
    step = add_step(core, CLOSE, ticket.entry.slot, index)
    step.form = ticket.form
    return step


@outlined_kernel
def drop_ticket(core: Record, index: int, timed: Timed) -> None:
    """End a ticket with no outcome."""
    close_ticket(core, index, timed)


@outlined_kernel
def _unindex(core: Record, index: int) -> None:
    ticket, aliases = ticket_at(core.state, index), core.indexes.aliases
    _let_go_of_label(core, index)
    if _has_alias(ticket):
        remove(aliases, find(aliases, _alias(ticket, index), False, 0))
    if ticket.keeps_id:
        drop_id(core.state.texts, ticket)


@kernel
def may_be_revised(core: Record, batch: Record, target_time: float) -> bool:
    return batch.mode == LIVE and (core.rules.matures > 0 or not np.isnan(target_time))


@outlined_kernel
def retire_ticket(core: Record, index: int, label: float) -> None:
    """Keep a settled ticket for a revision, in place of the oldest that were kept."""
    state, rules, ticket = core.state, core.rules, ticket_at(core.state, index)
    most = min(rules.most_settled, rules.memory // RETIRED_SHARE // ticket_bytes(core, ticket))
    for _ in range(min(state.pending.retired + 1 - max(most, 1), FORGOTTEN_AT_ONCE)):
        _forget_oldest_retired(core)
    _let_go_of_label(core, index)
    ticket.phase, ticket.label = RETIRED, label
    _move_to_retired(core, index)
    _requeue_in_indexes(core, index)
    if target_of(ticket) > state.latest_actual:
        state.latest_actual = ticket.target_time


@kernel
def _move_to_retired(core: Record, index: int) -> None:
    retire(core.state.pending, index)
    member = member_at(core.state, ticket_at(core.state, index).entry.slot)
    member.pending -= 1
    member.retired += 1


@kernel
def mark_of(key: int) -> Subject:
    return new_subject(0, A_TIME, key)


@outlined_kernel
def _forget_oldest_retired(core: Record) -> None:
    state, index = core.state, core.state.pending.oldest_retired
    ticket, marks = ticket_at(state, index), state.marks
    if not np.isnan(target_of(ticket)) and member_at(state, ticket.entry.slot).live:
        subject, time = mark_of(ticket.entry.key), ticket.target_time
        mark = entry_at(marks, find(marks, subject, False, 0) or add(marks, subject, time, 0))
        mark.since = max(mark.since, time)
    drop_ticket(core, index, True)
    load_next_retired(core)


def rebuild_indexes(core_address: int) -> bool:
    """After a restore, which leaves all tickets in one list. False if a table must grow first."""
    core = record_at(core_address, CORE)
    state, index = core.state, core.state.pending.oldest
    aliased = booked = queued = 0
    while index:
        ticket, index = ticket_at(state, index), after(state.pending, index)
        aliased += _has_alias(ticket)
        booked += ticket.phase == HELD
        queued += ticket.phase == HELD_ALONE
    indexes = core.indexes
    if not (
        has_room(indexes.schedule, booked)
        and can_add(indexes.queues, queued)
        and can_add(indexes.aliases, aliased)
    ):
        return False
    index = state.pending.oldest
    for _ in range(state.pending.count):
        ticket, following = ticket_at(state, index), after(state.pending, index)
        if _has_alias(ticket):
            add(indexes.aliases, _alias(ticket, index), 0.0, 0)
        if HELD <= ticket.phase <= HELD_ALONE:
            _index_held(core, index)
        elif ticket.phase == RETIRED:
            _move_to_retired(core, index)
        index = following
    return True
