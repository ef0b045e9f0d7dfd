"""The list of work that the join plans and the stages carry out."""

import numpy as np

from stream_cp.engine.core.batch import OUTCOME
from stream_cp.engine.core.layout import RELEASED, REVISE, STEP
from stream_cp.engine.core.state import MEMBER, TICKET
from stream_cp.native.jit import kernel
from stream_cp.native.records import Record
from stream_cp.native.tables import append, cell, has_room, row, row_address

FEW_SLOTS = 16  # their state fits in the processor's cache
STEPS_PER_THREAD = 2048  # fewer do not repay starting one
OUTCOME_SIZE = OUTCOME.itemsize


@kernel
def member_at(state: Record, slot: int) -> Record:
    return row(state.members, slot, MEMBER)


@kernel
def ticket_at(state: Record, index: int) -> Record:
    return row(state.pending.rows, index, TICKET)


@kernel
def add_step(core: Record, actions: int, slot: int, ticket: int) -> Record:
    step = row(core.steps, append(core.steps), STEP)
    step.actions, step.slot, step.ticket = actions, slot, ticket
    step.row = step.outcome = step.form = 0
    return step


@kernel
def step_in_order(core: Record, place: int) -> Record:
    """One of the segment's steps, by its place in the order in which they run."""
    order = core.segment.order
    index = cell(order, place, np.int32) if order.size else core.sharing.start + place
    return row(core.steps, index, STEP)


@kernel
def shown_bands(batch: Record, step: Record) -> int:
    """Where a step that shows a ticket again writes its bands."""
    if step.actions & REVISE:
        return row_address(batch.revisions, step.outcome) + OUTCOME_SIZE
    return row_address(batch.bands, step.row)


@kernel
def has_step_room(core: Record, steps: int) -> bool:
    """Whether that many more fit, and then one to end every ticket and every key."""
    state = core.state
    return has_room(core.steps, steps + state.pending.count + state.pending.retired + state.live)


@kernel
def time_of(batch: Record, step: Record) -> float:
    """When a step's event happened. A label that was held back is older than its row."""
    if step.actions & RELEASED:
        time = step.timestamp + row(batch.outcomes, step.outcome, OUTCOME).delay
        if not np.isnan(time):
            return time
    return cell(batch.timestamps, step.row, np.float64)


@kernel
def steps_wanted(state: Record, batch: Record) -> int:
    """How many steps to plan before running them: enough to give each slot a good run.

    A batch with about one event for each slot has no runs, and its stretches should fit the cache.
    """
    return min(max(64 * state.live, 1024), 1 << 19 if batch.size > 2 * state.live else 1 << 15)
