"""Giving predictions their labels: outcomes, revisions, and the release of held labels."""

import numpy as np

from stream_cp.engine.core.batch import LIVE, LONGEST_TEXT, ORIGIN, OUTCOME
from stream_cp.engine.core.ids import IN_ORIGIN, NOT_A_NUMBER, id_text
from stream_cp.engine.core.layout import LEARN, RELEASED, REVISE
from stream_cp.engine.core.ledger import A_TIME, Subject, add, can_add, entry_at, remove, subject_of
from stream_cp.engine.core.state import SETTLED
from stream_cp.engine.core.steps import (
    add_step,
    has_enough_steps,
    has_step_room,
    member_at,
    ticket_at,
)
from stream_cp.engine.join.admission import is_of_classes
from stream_cp.engine.join.event import (
    NO_ROOM,
    PAUSE,
    Event,
    Timed,
    either,
    issue_time,
    stake,
    stated_time,
    vote,
)
from stream_cp.engine.join.memory import may_grow
from stream_cp.engine.join.schedule import first_booked
from stream_cp.engine.join.texts import bits_of, class_subject, id_subject, put, put_kept
from stream_cp.engine.join.tickets import (
    FORGOTTEN_AT_ONCE,
    close_ticket,
    first_held_alone,
    may_be_revised,
    retire_ticket,
    target_of,
)
from stream_cp.native.hashing import mix
from stream_cp.native.jit import kernel
from stream_cp.native.outlined import outlined_kernel
from stream_cp.native.pointers import address_of, clear_bytes, prefetch
from stream_cp.native.records import Record
from stream_cp.native.tables import append, has_room, row

ORIGIN_SIZE = ORIGIN.itemsize


@kernel
def can_settle(core: Record, batch: Record, tickets: int, timed: Timed) -> bool:
    """Whether there is room to settle that many, and to revise them."""
    if timed is not None and not _can_release(core, batch, tickets):
        return False
    return has_room(batch.outcomes, tickets) and can_add(core.state.settled, tickets)


@outlined_kernel
def _can_release(core: Record, batch: Record, tickets: int) -> bool:
    return (
        has_step_room(core, 2 * tickets + 3)
        and has_room(batch.revisions, tickets)
        and has_room(batch.origins, 2 * tickets)
        and has_room(batch.texts, 4 * LONGEST_TEXT * tickets)
        and can_add(core.state.marks, FORGOTTEN_AT_ONCE * tickets)
    )


@kernel
def label_for(core: Record, event: Event, form: int) -> float:
    return event.code if is_of_classes(core, form) else event.label


@kernel
def add_outcome(
    core: Record, batch: Record, step: Record, id: int, label: float, delay: float
) -> None:
    step.actions |= LEARN
    step.label, step.outcome = label, append(batch.outcomes)
    step.label_stake = stake(core, batch, core.state.label_budget)
    outcome = row(batch.outcomes, step.outcome, OUTCOME)
    prefetch(address_of(outcome) + 8 * batch.outcomes.stride)  # or writing to it would stall
    _fill(outcome, step, id, delay)
    core.state.counters.labels += batch.mode == LIVE


@kernel
def _fill(outcome: Record, step: Record, id: int, delay: float) -> None:
    outcome.row, outcome.slot, outcome.delay = step.row, step.slot, 0.0 if delay < 0 else delay
    outcome.id, outcome.prediction, outcome.label = id, step.prediction, step.label


@kernel
def settle(core: Record, batch: Record, event: Event, index: int, now: float, timed: Timed) -> None:
    """Settle a ticket with the event's label."""
    ticket = ticket_at(core.state, index)
    member, label = member_at(core.state, ticket.entry.slot), label_for(core, event, ticket.form)
    if timed is not None:
        origin = origin_of_ticket(core, batch, event.row, index, event.subject.id_high & 1 != 0)
        origin.label_in_row, origin.timestamp = True, either(event.label_time, event.timestamp)
        _conclude(core, batch, event.row, index, label, now, stated_time(event))
    else:
        step = close_ticket(core, index, None)
        step.row, step.prediction = event.row, ticket.prediction
        step.id = NOT_A_NUMBER if event.subject.id_high else event.subject.id_low
        step.timestamp, step.target_time = ticket.entry.since, np.nan
        add_outcome(core, batch, step, ticket.entry.id_low, label, now - ticket.entry.since)
        may_grow(core.state, member)
        row_hash = hash_row(member, ticket.prediction, stated_time(event))
        note_settled(core, subject_of(ticket.entry), label, row_hash)
    member.last_seen = now
    if member.live:
        vote(core, member, event.timestamp)


@outlined_kernel
def release(core: Record, batch: Record, at: int, index: int, label: float, time: float) -> None:
    """Settle a ticket with a label that became known, or mature, at `time`."""
    ticket = ticket_at(core.state, index)
    origin = origin_of_ticket(core, batch, at, index, False)
    origin.released, origin.timestamp = True, time
    name_class(core, batch, origin, ticket.form, label)
    stated = ticket.timestamp if ticket.timed else np.nan
    _conclude(core, batch, at, index, label, time, stated).actions |= RELEASED
    batch.indirect += 1


@outlined_kernel
def _conclude(
    core: Record, batch: Record, at: int, index: int, label: float, now: float, stated: float
) -> Record:
    """Plan the outcome of the newest origin."""
    state, ticket = core.state, ticket_at(core.state, index)
    member = member_at(state, ticket.entry.slot)
    if may_be_revised(core, batch, target_of(ticket)):
        retire_ticket(core, index, label)
        step = add_step(core, 0, ticket.entry.slot, index)
    else:
        step = close_ticket(core, index, True)
    _describe(batch, step, at, ticket)
    add_outcome(core, batch, step, ticket.entry.id_low, label, now - step.timestamp)
    may_grow(state, member)
    if batch.mode == LIVE and ticket.entry.id_high != A_TIME:
        row_hash = hash_row(member, ticket.prediction, stated)
        note_settled(core, subject_of(ticket.entry), label, row_hash)
    return step


@kernel
def _describe(batch: Record, step: Record, at: int, ticket: Record) -> None:
    origin = row(batch.origins, batch.origins.size - 1, ORIGIN)
    step.row, step.form, step.prediction = at, ticket.form, ticket.prediction
    step.id = IN_ORIGIN - (batch.origins.size - 1) if origin.id_text.length else origin.id
    step.timestamp = either(ticket.timestamp if ticket.timed else np.nan, ticket.entry.since)
    step.target_time = origin.target_time


@kernel
def add_origin(batch: Record, position: int, target_time: float) -> Record:
    """The origin of the next outcome. Its id is the prediction's position, until one is given."""
    origin = row(batch.origins, append(batch.origins), ORIGIN)
    clear_bytes(address_of(origin), ORIGIN_SIZE)
    origin.outcome, origin.target_time = batch.outcomes.size, target_time
    origin.id = origin.position = position
    return origin


@outlined_kernel
def origin_of_ticket(core: Record, batch: Record, at: int, index: int, id_in_row: bool) -> Record:
    state, ticket = core.state, ticket_at(core.state, index)
    position = state.position - np.int32(state.position - ticket.entry.position)
    origin = add_origin(batch, position, target_of(ticket))
    if not ticket.entry.id_high:
        origin.id = ticket.entry.id_low
    elif id_in_row:
        address, length = id_text(batch, at)
        put(batch, origin.id_text, address, length)
    elif ticket.keeps_id:
        put_kept(state.texts, id_subject(ticket), batch, origin.id_text)
    return origin


@kernel
def name_class(core: Record, batch: Record, origin: Record, form: int, label: float) -> None:
    if is_of_classes(core, form):
        put_kept(core.state.texts, class_subject(label), batch, origin.class_text)


@outlined_kernel
def revise(core: Record, batch: Record, at: int, index: int, label: float, time: float) -> None:
    """Judge another label against a retired ticket's interval."""
    ticket = ticket_at(core.state, index)
    origin = origin_of_ticket(core, batch, at, index, False)
    origin.outcome, origin.revised, origin.timestamp = append(batch.revisions), True, time
    name_class(core, batch, origin, ticket.form, label)
    step = add_step(core, REVISE, ticket.entry.slot, index)
    _describe(batch, step, at, ticket)
    step.outcome, step.label, ticket.label = origin.outcome, label, label
    revision = row(batch.revisions, origin.outcome, OUTCOME)
    clear_bytes(address_of(revision), batch.revisions.stride)
    batch.indirect += 1
    _fill(revision, step, ticket.entry.id_low, time - step.timestamp)


@outlined_kernel
def revise_unjudged(core: Record, batch: Record, event: Event) -> None:
    """Report a restated actual for which no interval is at hand."""
    origin = add_origin(batch, core.state.position, event.target_time)
    origin.outcome, origin.revised, origin.unjudged = append(batch.revisions), True, True
    origin.label_in_row, origin.timestamp = True, either(event.label_time, event.timestamp)
    revision = row(batch.revisions, origin.outcome, OUTCOME)
    clear_bytes(address_of(revision), batch.revisions.stride)
    revision.row, revision.slot, revision.label = event.row, event.slot, event.label
    batch.indirect += 1


@kernel
def hash_label(label: float) -> int:
    return np.int32(mix(0, bits_of(label)) | 1)  # type: ignore[return-value]


@kernel
def hash_row(member: Record, prediction: float, timestamp: float) -> int:
    seed = member.name + bits_of(either(timestamp, np.inf))
    return np.int32(mix(seed, bits_of(prediction)) | 1)  # type: ignore[return-value]


@kernel
def note_settled(core: Record, subject: Subject, label: float, row_hash: int) -> None:
    settled = core.state.settled
    while settled.count >= core.rules.most_settled:
        remove(settled, settled.oldest)
    note = row(settled.rows, add(settled, subject, np.nan, 0), SETTLED)
    note.label_hash, note.row_hash = hash_label(label), row_hash


@kernel
def release_known(core: Record, batch: Record, event: Event) -> int:
    """Release the labels that a forecast may know. Returns 0, `NO_ROOM` or `PAUSE`.

    A forecast from beyond all held labels may have a wild clock. It counts only if its own slot
    holds one.
    """
    state, time = core.state, issue_time(event)
    if batch.mode != LIVE and not state.warming:
        return 0
    if not batch.releasing:
        is_plausible = time <= state.latest_label_time or member_at(state, event.slot).held > 0
        batch.releasing = state.held > 0 and is_plausible
    return _release_until(core, batch, event.row, event.slot, time) if batch.releasing else 0


@outlined_kernel
def _release_until(core: Record, batch: Record, at: int, slot: int, time: float) -> int:
    """A flush has no slot, and releases up to `batch.to_flush` labels of any."""
    state, queues = core.state, core.indexes.queues
    while slot >= 0 or batch.to_flush:
        index = first_booked(core)
        if not index or not ticket_at(state, index).label_time <= time:
            index = entry_at(queues, queues.oldest).key if queues.count else 0
            if slot >= 0:
                index = first_held_alone(core, slot)
        ticket = ticket_at(state, index)
        if not index or not ticket.label_time <= time:
            break
        if has_enough_steps(core, batch):
            return PAUSE
        if not can_settle(core, batch, 1, True):
            return NO_ROOM
        if not state.released_until or ticket.label_time > state.released_until:
            state.released_until = ticket.label_time
        release(core, batch, at, index, ticket.label, ticket.label_time)
        batch.to_flush -= slot < 0
    return 0


@kernel
def flush(core: Record, batch: Record) -> int:
    """Release held labels whatever their time. Returns 0, `NO_ROOM` or `PAUSE`."""
    stop = _release_until(core, batch, 0, -1, np.inf)
    if not stop:
        batch.planned = batch.size
    return stop
