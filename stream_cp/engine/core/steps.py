"""The list of work that the join plans and the stages carry out."""

import numpy as np

from stream_cp.engine.core.batch import OUTCOME
from stream_cp.engine.core.layout import RELEASED, REVISE, STEP
from stream_cp.engine.core.state import MEMBER, TICKET
from stream_cp.native.jit import kernel
from stream_cp.native.pointers import address_of, prefetch
from stream_cp.native.records import Record
from stream_cp.native.tables import append, cell, has_room, row, row_address

FEW_SLOTS = 16  # their state fits in the processor's cache
STEPS_PER_THREAD = 2048  # fewer do not repay starting one
MEMBER_SIZE, OUTCOME_SIZE = MEMBER.itemsize, OUTCOME.itemsize


@kernel
def member_at(state: Record, slot: int) -> Record:
    return row(state.members, slot, MEMBER)


@kernel
def ticket_at(state: Record, index: int) -> Record:
    return row(state.pending.rows, index, TICKET)


@kernel
def add_step(core: Record, actions: int, slot: int, ticket: int) -> Record:
    step = row(core.steps, append(core.steps), STEP)
    for line in range(2):  # or writing to later steps would stall
        prefetch(address_of(step) + 8 * core.steps.stride + 64 * line)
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
def load_member(core: Record, index: int) -> None:
    """Start loading the member of a planned step, if there is one with that number."""
    if core.state.live > FEW_SLOTS and index < core.steps.size:
        member = address_of(member_at(core.state, row(core.steps, index, STEP).slot))
        for offset in (0, 64, 128, MEMBER_SIZE - 1):
            prefetch(member + offset)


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
def has_enough_steps(core: Record, batch: Record) -> bool:
    """Whether the planned steps that are yet to be scheduled would give each slot a good run.

    A batch with about one event for each slot has no runs, and its stretches should fit the cache.
    Threads plan each stretch while they run the one before, so the first is short.
    """
    live = core.state.live
    wanted = min(max(64 * live, 1024), 1 << 19 if batch.size > 2 * live else 1 << 15)
    if not core.running:
        wanted = min(wanted, max(wanted // 8, 2 * STEPS_PER_THREAD))
    return core.steps.size - core.sharing.end >= wanted
