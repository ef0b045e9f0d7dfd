"""Loading what coming steps need while the present one runs.

With many keys, a step spends most of its time waiting for its slot's state to come from memory.
That state is a chain of addresses, so each link is asked for a little later than the one before.
The lines are only queued here: the step at hand starts a few between its stages.
"""

import numpy as np

from stream_cp.buffers.nodes import BRANCH_WORDS, LEAF_WORDS, node_at
from stream_cp.buffers.window import oldest_score, score_of
from stream_cp.engine.core.hook_arguments import calibrator_call, window_of
from stream_cp.engine.core.layout import ISSUE, LEARN, STEP
from stream_cp.engine.core.shared_state import UNSHARED
from stream_cp.engine.core.state import MEMBER, SLOT, TICKET
from stream_cp.engine.core.steps import member_at, step_in_order
from stream_cp.engine.stages.id_history import place_in
from stream_cp.native.heap import BLOCK, block_address
from stream_cp.native.jit import kernel
from stream_cp.native.outlined import outlined_kernel
from stream_cp.native.pointers import address_of, call_hook, record_at
from stream_cp.native.prefetching import load_all, load_soon
from stream_cp.native.records import Record
from stream_cp.native.simd_fields import count_less
from stream_cp.native.tables import cell, row, row_address

BUSY_BYTES = 1024  # parts keep what each event touches at the start of their blocks
STEP_SIZE, MEMBER_SIZE = STEP.itemsize, MEMBER.itemsize


@kernel
def look_ahead(core: Record, batch: Record) -> None:
    """It looks no further than this thread's steps, since another's trees may be changing."""
    load_all(core.event.loads)
    now, left = core.segment.next, core.segment.stop - core.segment.next
    if left > 12:
        _load(core, address_of(step_in_order(core, now + 12)), STEP_SIZE)
    if left > 6:
        _load_rows(core, batch, step_in_order(core, now + 6), step_in_order(core, now + 5).slot)
    before = step_in_order(core, now).slot
    if left > 1 and step_in_order(core, now + 1).slot == before:
        slot = row(core.state.slots, before, SLOT)
        _load_ids(core, slot.predictions, 2)
        _load_ids(core, slot.labels, 2)
    for distance in range(1, min(4, left)):
        step = step_in_order(core, now + distance)
        if step.slot != before and step.actions & (ISSUE | LEARN):
            _load_state(core, step, distance)
        before = step.slot


@outlined_kernel
def _load_state(core: Record, step: Record, distance: int) -> None:
    state = core.state
    slot, member = row(state.slots, step.slot, SLOT), member_at(state, step.slot)
    if distance == 3:
        _load_blocks(core, slot)
        if step.actions & ISSUE:
            _load_ids(core, slot.predictions, 1)
        if step.actions & LEARN:
            _load_ids(core, slot.labels, 1)
        series = member.membership.rows.series
        if step.note != UNSHARED and series != core.segment.loaded_series:
            _load(core, row_address(state.series.rows, series), state.series.rows.stride)
            core.segment.loaded_series = series
    _load_window(core, slot, step, 3 - distance)


@kernel
def _load(core: Record, address: int, size: int) -> None:
    load_soon(core.event.loads, address, size)


@kernel
def _load_rows(core: Record, batch: Record, step: Record, slot_before: int) -> None:
    if step.slot != slot_before and step.actions & (ISSUE | LEARN):
        _load(core, row_address(core.state.slots, step.slot), core.state.slots.stride)
        _load(core, row_address(core.state.members, step.slot), MEMBER_SIZE)
    if step.actions & ISSUE:
        _load(core, row_address(batch.bands, step.row), 8)
    if step.actions & LEARN:
        _load(core, row_address(batch.outcomes, step.outcome), batch.outcomes.stride)
    if step.note >= 0:
        _load(core, row_address(core.sharing.notes, step.note), core.sharing.notes.stride)
    if step.ticket:
        _load(
            core, row_address(core.state.pending.rows, step.ticket), core.state.pending.rows.stride
        )


@kernel
def _load_ids(core: Record, history: Record, ahead: int) -> None:
    ids = block_address(core.state.heap, history.ids.block)
    _load(core, ids + 8 * place_in(history, history.count + ahead), 8)


@kernel
def _load_blocks(core: Record, slot: Record) -> None:
    hook = core.calibration.prefetch
    end = core.wiring.calibrator if hook else core.state.slots.stride
    for place in range(core.wiring.blocks.size):
        offset = cell(core.wiring.blocks, place, np.int64)
        owner = record_at(address_of(slot) + offset, BLOCK)
        if owner.block and core.wiring.score <= offset < end:
            _load(
                core, block_address(core.state.heap, owner.block), min(8 * owner.length, BUSY_BYTES)
            )
    if hook:
        call_hook(hook, calibrator_call(core, slot, row(core.state.pending.rows, 0, TICKET), 0))


@kernel
def _load_window(core: Record, slot: Record, step: Record, depth: int) -> None:
    heap, window, windowing = core.state.heap, window_of(core, slot), core.calibration.windowing
    tree, queue = window.sorted, window.history
    if not depth and step.actions & LEARN:
        _load(core, block_address(heap, queue.first + 1 + queue.taken), 8)
        _load(core, block_address(heap, queue.last + 1 + queue.filled), 8)
    if not tree.root or depth > tree.height:
        return
    _load_node(core, tree, np.inf, depth)
    if depth and step.actions & LEARN:
        _load_node(core, tree, score_of(windowing, step.label - step.prediction), depth)
        if tree.count == windowing.size:
            _load_node(core, tree, oldest_score(heap, windowing, window), depth)


@kernel
def _load_node(core: Record, tree: Record, score: float, depth: int) -> None:
    """The node at `depth` on the way to `score`. Those above it should be loaded by now."""
    heap, block = core.state.heap, tree.root
    for _ in range(depth):
        node = node_at(heap, block)
        block = node.links[min(count_less(node.keys, score), node.size - 1)]
    _load(
        core, block_address(heap, block), 8 * (BRANCH_WORDS if depth < tree.height else LEAF_WORDS)
    )
