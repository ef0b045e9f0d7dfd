"""One row of a batch as the join sees it, and what it does to the clock."""

from typing import NamedTuple, TypeAlias

import numpy as np

from stream_cp.engine.core.alarm_budget import earn, spend
from stream_cp.engine.core.batch import HAS_ID, HAS_KEY, HAS_PREDICTION, LIVE, RECEIVED
from stream_cp.engine.core.clock import dispute, follows, stamp, tick
from stream_cp.engine.core.ids import identify
from stream_cp.engine.core.ledger import A_TIME, ANY_KEY, Subject, new_subject
from stream_cp.engine.core.steps import member_at
from stream_cp.native.jit import kernel
from stream_cp.native.outlined import outlined_kernel
from stream_cp.native.records import Record
from stream_cp.native.tables import cell

Timed: TypeAlias = bool | None
"""True, or None. Test it only by `is None` or `is not None`, which numba decides as it compiles."""

# In place of a verdict, when the event must be taken again: once tables have grown, or once the
# steps that are planned have run.
NO_ROOM, PAUSE = -1, -2


class Event(NamedTuple):
    """One sound row of a batch. A time that it does not have is NaN."""

    row: int
    flags: int
    slot: int
    subject: Subject
    form: int
    prediction: float
    label: float
    code: float  # the label as a class
    timestamp: float
    target_time: float
    label_time: float


@kernel
def read_event(core: Record, batch: Record, at: int, flags: int, form: int, timed: Timed) -> Event:
    slot, target_time, label_time = cell(batch.slots, at, np.int32), np.nan, np.nan
    key = member_at(core.state, slot).key
    id_low, id_high = identify(batch, at, flags, core.state.position)
    subject = new_subject(id_low, id_high, key if flags & (HAS_KEY | HAS_PREDICTION) else ANY_KEY)
    if timed is not None:
        target_time, label_time = time_in(batch.target_times, at), time_in(batch.label_times, at)
        if not flags & HAS_ID and not np.isnan(target_time):
            subject = subject_at(key, target_time)
    return Event(
        at,
        flags,
        slot,
        subject,
        form,
        cell(batch.predictions, at, np.float64),
        cell(batch.labels, at, np.float64),
        cell(batch.classes, at, np.float64),
        cell(batch.timestamps, at, np.float64),
        target_time,
        label_time,
    )


@kernel
def time_in(column: Record, at: int) -> float:
    return cell(column, at, np.float64) if column.size else np.nan


@kernel
def subject_at(key: int, target_time: float) -> Subject:
    """Times are compared to the millisecond, which floats of any origin agree on."""
    return new_subject(round(1000 * target_time), A_TIME, key)


@kernel
def either(time: float, otherwise: float) -> float:
    return otherwise if np.isnan(time) else time


@kernel
def same_time(first: float, second: float) -> bool:
    return first == second or (np.isnan(first) and np.isnan(second))


@kernel
def stated_time(event: Event) -> float:
    """The timestamp that is part of the row, and so of what a repeat repeats."""
    return np.nan if event.flags & RECEIVED else event.timestamp


@kernel
def issue_time(event: Event) -> float:
    return either(event.timestamp, event.target_time)


@kernel
def default_label_time(rules: Record, event: Event) -> float:
    return either(event.target_time, event.timestamp) + rules.label_delay


@kernel
def pass_time(core: Record, event: Event) -> float:
    """Move the clock on, and return the time at which the event counts as having come."""
    state, rules = core.state, core.rules
    if not np.isnan(event.timestamp):
        is_prediction, doubt = event.flags & HAS_PREDICTION != 0, state.clock.doubt
        seconds = tick(state.clock, event.timestamp, is_prediction, rules.wait, rules.leap)
        if seconds > 0:
            earn(state.prediction_budget, rules.terms, seconds)
            earn(state.label_budget, rules.terms, seconds)
        has_returned = seconds * doubt < 0 and abs(seconds) > rules.leap and not state.clock.doubt
        state.counters.clock_leaps += has_returned
    return stamp(state.clock, event.timestamp)


@kernel
def vote(core: Record, member: Record, timestamp: float) -> None:
    """Count a live slot's own time towards believing a leap of the clock."""
    if core.state.clock.doubt:
        _count_vote(core, member, timestamp)


@outlined_kernel
def _count_vote(core: Record, member: Record, timestamp: float) -> None:
    state, clock = core.state, core.state.clock
    if not follows(clock, timestamp, core.rules.leap):
        if member.key != clock.sole_key:
            dispute(clock, timestamp, core.rules.leap)
    elif member.poll != clock.poll:
        is_sole = member.key == clock.sole_key or not clock.followers
        member.poll, clock.sole_key = clock.poll, member.key if is_sole else 0
        clock.followers += 1
        if 2 * clock.followers > state.live and not (is_sole and _has_other_key(state, member)):
            clock.doubt = 0


@kernel
def _has_other_key(state: Record, member: Record) -> bool:
    for slot in range(state.members.size - 1, -1, -1):
        if member_at(state, slot).live and member_at(state, slot).key != member.key:
            return True
    return False


@kernel
def stake(core: Record, batch: Record, budget: Record) -> float:
    if batch.mode != LIVE:
        return 0.0
    return spend(budget, core.rules.terms, not np.isnan(core.state.clock.now))
