"""Forgetting a slot or a ticket, and giving its blocks back to the heap."""

import numpy as np

from stream_cp.buffers.directory import BLOCKS, DIRECTORY
from stream_cp.buffers.release import clear_window
from stream_cp.buffers.sorted_table import column
from stream_cp.buffers.window import WINDOW
from stream_cp.engine.core.layout import CORE
from stream_cp.engine.core.state import SLOT
from stream_cp.engine.pools.membership import leave
from stream_cp.engine.stages.id_history import release_ids
from stream_cp.native.heap import BLOCK, block_address, release
from stream_cp.native.jit import kernel
from stream_cp.native.outlined import outlined_kernel
from stream_cp.native.pointers import address_of, clear_bytes, record_at
from stream_cp.native.records import Record
from stream_cp.native.tables import cell, row


@kernel
def clear_ticket(core: Record, ticket: Record) -> None:
    """Release the blocks that parts froze with a prediction."""
    blocks = core.wiring.ticket_blocks
    for place in range(blocks.size):
        owner = record_at(address_of(ticket) + cell(blocks, place, np.int64), BLOCK)
        if owner.block:
            release(core.state.heap, owner.block)
            owner.block = owner.length = 0


@outlined_kernel
def clear_slot(core: Record, index: int) -> None:
    """Release and zero all of a slot's state."""
    heap, wiring, slot = core.state.heap, core.wiring, row(core.state.slots, index, SLOT)
    release_ids(heap, slot.predictions)
    release_ids(heap, slot.labels)
    _release_entries(core, address_of(slot) + wiring.classes, True)
    for place in range(wiring.directories.size):
        _release_entries(core, address_of(slot) + cell(wiring.directories, place, np.int64), False)
    _release_from(core, address_of(slot), 0)
    clear_bytes(address_of(slot), core.state.slots.stride)


@kernel
def _release_entries(core: Record, directory: int, calibrated: bool) -> None:
    """Empty a directory. If `calibrated`, each entry is the end of a slot, from its window on."""
    heap, start, table = (
        core.state.heap,
        core.wiring.window,
        record_at(directory, DIRECTORY).entries,
    )
    for block in column(heap, table, BLOCKS):
        if calibrated:
            _release_from(core, block_address(heap, int(block)) - start, start)
        release(heap, int(block))
    table.rows = 0


@kernel
def _release_from(core: Record, slot: int, start: int) -> None:
    heap, wiring = core.state.heap, core.wiring
    clear_window(heap, record_at(slot + wiring.window, WINDOW))
    for place in range(wiring.blocks.size):
        offset = cell(wiring.blocks, place, np.int64)
        block = record_at(slot + offset, BLOCK).block
        if offset >= start and block:
            release(heap, block)


def forget(core_address: int, slot: int) -> None:
    core = record_at(core_address, CORE)
    leave(core, slot)
    clear_slot(core, slot)
