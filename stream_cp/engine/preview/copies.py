"""Copies of a slot's state in a second core, which a step may change as it likes.

1. The second core has its own small tables, and a copy's rows go there.
2. It borrows the first core's heap, with no free block. So all that it allocates lies beyond the
   end of what the first core uses.
3. Each block that the rows own is copied there too. Only the window is shared: a prediction reads
   it, and only a label changes it.

A kernel that returns False has found no room. It may be called again once the tables have grown.
"""

import numpy as np

from stream_cp.buffers.directory import BLOCKS, DIRECTORY
from stream_cp.buffers.sorted_table import column
from stream_cp.engine.core.ledger import ENTRY, add, can_add, entry_at, subject_of
from stream_cp.engine.core.state import SLOT
from stream_cp.engine.core.steps import member_at
from stream_cp.engine.pools.membership import find_row, horizon_at, pool_at
from stream_cp.native.heap import BLOCK, block_address, copy_block
from stream_cp.native.jit import kernel
from stream_cp.native.pointers import address_of, clear_bytes, move_bytes, record_at
from stream_cp.native.records import Record
from stream_cp.native.tables import cell, row, row_address

HEAP = "state.heap.words"
ENTRY_SIZE = ENTRY.itemsize


@kernel
def start_afresh(core: Record, source: Record) -> None:
    """Drop what the last copy allocated, and all that its spare ticket refers to."""
    heap, tickets = core.state.heap, core.state.pending.rows
    heap.words.size, heap.unused = source.state.heap.words.size, 0
    clear_bytes(address_of(heap.free), heap.free.nbytes)
    clear_bytes(row_address(tickets, 0), tickets.stride)


@kernel
def copy_row(table: Record, index: int, source: Record, source_index: int) -> None:
    move_bytes(row_address(table, index), row_address(source, source_index), table.stride)


@kernel
def copy_blocks(heap: Record, address: int, offsets: Record, start: int) -> bool:
    """Give the row at `address` its own copy of each `BLOCK` from offset `start` on."""
    for place in range(offsets.size):
        offset = cell(offsets, place, np.int64)
        if offset < start:
            continue
        owner = record_at(address + offset, BLOCK)
        if owner.block:
            owner.block = copy_block(heap, owner.block)
            if not owner.block:
                return False
    return True


@kernel
def copy_entries(core: Record, slot: int, offset: int) -> bool:
    """Copy the entries of a slot's directory, whose own table must be a copy already."""
    heap, wiring = core.state.heap, core.wiring
    blocks = column(heap, record_at(slot + offset, DIRECTORY).entries, BLOCKS)
    for at in range(len(blocks)):
        blocks[at] = copy_block(heap, int(blocks[at]))
        if not blocks[at]:
            return False
        if offset == wiring.classes:  # such an entry is the end of a slot
            own_slot = block_address(heap, int(blocks[at])) - wiring.window
            if not copy_blocks(heap, own_slot, wiring.blocks, wiring.window):
                return False
    return True


@kernel
def copy_slot(core: Record, source: Record, index: int) -> bool:
    """Make the core's first slot a copy of one of the source's."""
    state, wiring = core.state, core.wiring
    copy_row(state.slots, 0, source.state.slots, index)
    slot = row(state.slots, 0, SLOT)
    slot.predictions.ids.block = slot.predictions.ids.length = 0  # their text is the source's
    if not copy_blocks(state.heap, row_address(state.slots, 0), wiring.blocks, 0):
        return False
    for place in range(wiring.directories.size):
        offset = cell(wiring.directories, place, np.int64)
        if not copy_entries(core, row_address(state.slots, 0), offset):
            return False
    return True


@kernel
def copy_pool(core: Record, source: Record, name: int) -> bool:
    """Copy the pool with this hash, its horizons, and the series of the core's first slot.

    If that slot is in another pool, it is left in none: its prediction then enrols it.
    """
    state, sharing, membership = core.state, core.sharing, member_at(core.state, 0).membership
    for ledger in (state.pools, state.horizons, state.series):
        ledger.rows.size, ledger.count, ledger.oldest, ledger.free = 1, 0, 0, 0
        clear_bytes(ledger.buckets.address, 4 * ledger.buckets.size)
    if membership.pool != name:
        membership.pool = membership.rows.pool = 0
    pool = find_row(source.state.pools, name, 0)
    if not pool:
        return True
    fits = can_add(state.horizons, pool_at(source.state, pool).horizons)
    if not (fits and can_add(state.pools, 1) and can_add(state.series, 1)):
        return False
    if not _add_copy(core, state.pools, source.state.pools, pool, sharing.pool_blocks):
        return False
    series = find_row(source.state.series, name, membership.name.series)
    if series and not _add_copy(
        core, state.series, source.state.series, series, sharing.series_blocks
    ):
        return False
    horizon, own_horizon = pool_at(state, 1).shortest, membership.rows.horizon
    pool_at(state, 1).shortest = 1
    while horizon:
        if not _add_copy(
            core, state.horizons, source.state.horizons, horizon, sharing.horizon_blocks
        ):
            return False
        added = state.horizons.count
        if membership.pool and horizon == own_horizon:
            membership.rows.pool, membership.rows.series, membership.rows.horizon = 1, 1, added
        horizon = horizon_at(state, added).longer
        horizon_at(state, added).longer = added + 1 if horizon else 0
    return True


@kernel
def _add_copy(core: Record, ledger: Record, source: Record, index: int, blocks: Record) -> bool:
    address = row_address(ledger.rows, add(ledger, subject_of(entry_at(source, index)), 0.0, 0))
    size = ledger.rows.stride - ENTRY_SIZE
    move_bytes(address + ENTRY_SIZE, row_address(source.rows, index) + ENTRY_SIZE, size)
    return copy_blocks(core.state.heap, address, blocks, 0)
