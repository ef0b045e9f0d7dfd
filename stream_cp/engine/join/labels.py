"""Taking an event that has only a label."""

import numpy as np

from stream_cp.engine.core import rejections
from stream_cp.engine.core.ledger import A_TIME, ANY_KEY, add, can_add, entry_at, find
from stream_cp.engine.core.state import EARLY_LABEL, MATURING, RETIRED, SETTLED
from stream_cp.engine.core.steps import member_at, ticket_at
from stream_cp.engine.join.admission import find_number_flaw, is_of_classes
from stream_cp.engine.join.event import NO_ROOM, Event, Timed, either, pass_time, vote
from stream_cp.engine.join.expiry import drop_early, in_sample
from stream_cp.engine.join.settling import (
    can_settle,
    hash_label,
    label_for,
    revise,
    revise_unjudged,
    settle,
)
from stream_cp.engine.join.texts import keep_class, keep_label
from stream_cp.engine.join.tickets import alias_of, has_index_room, let_mature, mark_of
from stream_cp.native.jit import kernel
from stream_cp.native.outlined import outlined_kernel
from stream_cp.native.pointers import numbers_at
from stream_cp.native.records import Record
from stream_cp.native.tables import append, cell, has_room, row


@kernel
def take_label(core: Record, batch: Record, event: Event, timed: Timed) -> int:
    state, matches = core.state, core.indexes.matches
    if not _gather_matches(core, event, timed):
        return NO_ROOM
    must_be_number = not matches.size and state.seen_numbers and not state.seen_classes
    for place in range(matches.size):
        must_be_number |= not is_of_classes(core, _match(core, place).form)
    flaw = find_number_flaw(core.rules, event.label)
    if must_be_number and flaw:
        return flaw
    most = matches.size + 1
    if timed is not None and not (has_index_room(core, 1) and can_settle(core, batch, most, timed)):
        return NO_ROOM
    if not matches.size:
        return _take_unmatched(core, batch, event, timed)
    if timed is not None:
        _take_in_time(core, batch, event)
        return rejections.ACCEPTED
    if not can_settle(core, batch, matches.size, None):
        return NO_ROOM
    now = pass_time(core, event)
    for place in range(matches.size):
        settle(core, batch, event, cell(matches, place, np.int32), now, None)
    return rejections.ACCEPTED


@kernel
def _match(core: Record, place: int) -> Record:
    return ticket_at(core.state, cell(core.indexes.matches, place, np.int32))


@kernel
def _gather_matches(core: Record, event: Event, timed: Timed) -> bool:
    """List the tickets of the label's subject, retired ones too. False if the list must grow."""
    pending, matches, subject = core.state.pending, core.indexes.matches, event.subject
    matches.size, index = 0, find(pending, subject, subject.key == ANY_KEY, 0)
    while index:
        if not _add_match(matches, index):
            return False
        index = find(pending, subject, subject.key == ANY_KEY, index)
    if timed is not None and subject.id_high == A_TIME:
        aliases, alias = core.indexes.aliases, alias_of(subject, 0)
        index = find(aliases, alias, True, 0)
        while index:
            if not _add_match(matches, entry_at(aliases, index).key):
                return False
            index = find(aliases, alias, True, index)
    return True


@kernel
def _add_match(matches: Record, ticket: int) -> bool:
    fits = has_room(matches, 1)
    if fits:
        numbers_at(matches.address, np.int32)[append(matches)] = ticket
    return fits


@outlined_kernel
def _take_in_time(core: Record, batch: Record, event: Event) -> None:
    """Revise the matches that have another label, and then settle those that wait."""
    state, matches = core.state, core.indexes.matches
    waiting = restated = 0
    for place in range(matches.size):
        ticket = _match(core, place)
        waiting += ticket.phase < MATURING
        restated += ticket.phase >= MATURING and ticket.label != label_for(core, event, ticket.form)
    if not waiting and not restated:
        state.counters.repeats += 1
        return
    now = pass_time(core, event)
    # Where an id waits in one slot, it has been used again since it was settled in another.
    revises = restated > 0 and (not waiting or event.subject.id_high == A_TIME)
    state.counters.revisions += revises
    waiting = 0
    for place in range(matches.size):
        index, ticket = cell(matches, place, np.int32), _match(core, place)
        label = label_for(core, event, ticket.form)
        if ticket.timed or core.rules.matures:
            keep_label(state, batch, event, ticket)
        if ticket.phase < MATURING:
            numbers_at(matches.address, np.int32)[waiting] = index
            waiting += 1
        elif revises and ticket.label != label:
            if ticket.phase == RETIRED:
                time = either(event.label_time, event.timestamp)
                revise(core, batch, event.row, index, label, time)
            ticket.label = label
    early = find(state.early, event.subject, False, 0)
    if early:
        came = row(state.early.rows, early, EARLY_LABEL)
        came.label, came.code = event.label, event.code
    for place in range(waiting):
        index, ticket = cell(matches, place, np.int32), _match(core, place)
        if core.rules.matures and not ticket.phase:
            let_mature(ticket, label_for(core, event, ticket.form), either(event.label_time, now))
            member = member_at(state, ticket.entry.slot)
            if member.live:
                vote(core, member, event.timestamp)
        else:
            settle(core, batch, event, index, now, True)


@outlined_kernel
def _take_unmatched(core: Record, batch: Record, event: Event, timed: Timed) -> int:
    state, subject = core.state, event.subject
    early = find(state.early, subject, False, 0)
    came = row(state.early.rows, early, EARLY_LABEL)
    if subject.id_high != A_TIME:
        verdict = _find_second_label(core, event, early if not came.taker else 0)
        if verdict:
            state.counters.repeats += verdict == rejections.ACCEPTED
            return verdict
    elif early and came.code == event.code:
        state.counters.repeats += 1
        return rejections.ACCEPTED
    if not can_add(state.early, 1):
        return NO_ROOM

    now = pass_time(core, event)
    if timed is not None:
        if subject.id_high == A_TIME or core.rules.matures or core.rules.label_delay:
            keep_class(state, batch, event)
        if subject.id_high == A_TIME and (early or _is_forgotten(state, event)):
            if early:
                came.label, came.code = event.label, event.code
            state.counters.revisions += 1
            revise_unjudged(core, batch, event)
            return rejections.ACCEPTED
    if not in_sample(state, subject):
        state.counters.unsampled_labels += 1
        return rejections.ACCEPTED
    if early:  # it was taken so long ago that its id is free again
        drop_early(state, early)
    while state.early.count >= core.rules.most_early:
        drop_early(state, state.early.oldest)
    came = row(state.early.rows, add(state.early, subject, now, state.position), EARLY_LABEL)
    came.label, came.code, came.taker = event.label, event.code, 0
    came.has_time, came.label_time = not np.isnan(event.label_time), either(event.label_time, 0.0)
    if event.target_time > state.latest_actual:
        state.latest_actual = event.target_time
    return rejections.ACCEPTED


@kernel
def _find_second_label(core: Record, event: Event, early: int) -> int:
    """`ACCEPTED` if the id has just this label already, `SECOND_LABEL` if another, or else 0."""
    state, subject = core.state, event.subject
    if early:
        is_same = row(state.early.rows, early, EARLY_LABEL).code == event.code
        return rejections.ACCEPTED if is_same else rejections.SECOND_LABEL
    verdict, index = 0, find(state.settled, subject, subject.key == ANY_KEY, 0)
    while index:
        first = row(state.settled.rows, index, SETTLED).label_hash
        is_same = first == hash_label(event.code) or first == hash_label(event.label)
        verdict = rejections.ACCEPTED if is_same else rejections.SECOND_LABEL
        index = find(state.settled, subject, subject.key == ANY_KEY, index)
    return verdict


@kernel
def _is_forgotten(state: Record, event: Event) -> bool:
    """Whether the key's forecasts up to this target time were settled, and are no longer kept."""
    mark = find(state.marks, mark_of(event.subject.key), False, 0)
    return mark != 0 and event.target_time <= entry_at(state.marks, mark).since
