"""How many bytes a slot has in the heap, by what it holds and not by where that lies."""

import numpy as np

from stream_cp.buffers.directory import BLOCKS, DIRECTORY
from stream_cp.buffers.nodes import LEAF_WORDS
from stream_cp.buffers.queue import CHUNK_WORDS
from stream_cp.buffers.sorted_table import column
from stream_cp.buffers.window import WINDOW
from stream_cp.engine.core.state import SLOT
from stream_cp.engine.core.steps import member_at
from stream_cp.engine.pools.membership import series_at
from stream_cp.engine.stages.id_history import ids_of
from stream_cp.native.heap import BLOCK, block_address, block_words
from stream_cp.native.jit import kernel
from stream_cp.native.pointers import address_of, numbers_at, record_at
from stream_cp.native.records import Record
from stream_cp.native.tables import cell, row

WORD_BYTES = 9  # blocks are rounded up by at most an eighth
SCORE_BYTES = 32  # in the queue, and in a tree whose nodes are a little over half full
WINDOW_BYTES = WORD_BYTES * (LEAF_WORDS + CHUNK_WORDS)


@kernel
def heap_bytes(core: Record, index: int) -> int:
    heap, wiring, slot = core.state.heap, core.wiring, row(core.state.slots, index, SLOT)
    total = _id_bytes(heap, slot.predictions) + _id_bytes(heap, slot.labels)
    total += _bytes_from(core, address_of(slot), 0) + _share_of_series(core, index)
    classes = record_at(address_of(slot) + wiring.classes, DIRECTORY).entries
    if classes.rows:
        for block in column(heap, classes, BLOCKS):
            total += WORD_BYTES * (core.state.slots.stride - wiring.window) // 8
            address = address_of(record_at(block_address(heap, int(block)), WINDOW)) - wiring.window
            total += _bytes_from(core, address, wiring.window)
    for place in range(wiring.directories.size):
        offset = cell(wiring.directories, place, np.int64)
        entries = record_at(address_of(slot) + offset, DIRECTORY).entries
        if offset != wiring.classes and entries.rows:  # all of a directory's are of one size
            total += 8 * entries.rows * block_words(heap, int(column(heap, entries, BLOCKS)[0]))
    return total


@kernel
def _share_of_series(core: Record, index: int) -> int:
    series = series_at(core.state, member_at(core.state, index).membership.rows.series)
    total, blocks = core.state.series.rows.stride, core.sharing.series_blocks
    for place in range(blocks.size):
        owner = record_at(address_of(series) + cell(blocks, place, np.int64), BLOCK)
        total += WORD_BYTES * owner.length
    return total // series.slots if series.slots else 0


@kernel
def _id_bytes(heap: Record, history: Record) -> int:
    words = 0
    for kept in ids_of(heap, history):
        if kept < 0:
            words += 3 + numbers_at(block_address(heap, -kept), np.int64)[0] // 8
    return 8 * words


@kernel
def _bytes_from(core: Record, slot: int, start: int) -> int:
    wiring = core.wiring
    scores = record_at(slot + wiring.window, WINDOW).sorted.count
    total = WINDOW_BYTES + SCORE_BYTES * scores if scores else 0
    for place in range(wiring.blocks.size):
        offset = cell(wiring.blocks, place, np.int64)
        if offset >= start and not _is_directory(wiring, offset):
            total += WORD_BYTES * record_at(slot + offset, BLOCK).length
    return total


@kernel
def _is_directory(wiring: Record, offset: int) -> bool:
    """A directory's own block has spare rows, and fewer after a restore."""
    found = False
    for place in range(wiring.directories.size):
        found |= cell(wiring.directories, place, np.int64) == offset
    return found
