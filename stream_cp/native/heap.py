"""A pool of variable-sized blocks, for state that grows: windows, payloads and the text of ids.

A block is named by its offset in 8-byte words, so it survives growth; 0 is no block.
Sizes are rounded up to one of eight classes in each doubling, and each class has a free list.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros

from stream_cp.native.checked import CHECKED, bounded
from stream_cp.native.jit import kernel, macro
from stream_cp.native.pointers import array_at, move_bytes, numbers_at
from stream_cp.native.records import Layout, Record, record, tagged
from stream_cp.native.tables import TABLE, cell, has_room, row_address

HEAP = record(words=TABLE, free=(np.int32, 256), unused=np.int64)  # words in the free lists

BLOCK = record(block=np.int32, length=np.int32)
"""A field that owns `length` floats. In a key's state it is saved and released with the key."""


def block_of(layout: Layout, whole: bool = True) -> Layout:
    """A `BLOCK` that holds records, so that a snapshot can tell when their layout has changed.

    Unless `whole`, it holds one record or only the start of one.
    """
    return tagged(BLOCK, holds=layout, whole=whole)


@kernel
def block_address(heap: Record, block: int) -> int:
    """Where a block starts. In checked mode, only that block can be reached from there."""
    address = heap.words.address + 8 * block
    if CHECKED:
        end = block
        if 0 < block <= heap.words.size:
            end += _words_in(cell(heap.words, block - 1, np.int64)) - 1
        return bounded(address, address, address + 8 * max(min(end, heap.words.size) - block, 0))
    return address


@kernel
def _words_in(size_class: int) -> int:
    shift = max((size_class >> 3) - 1, 0)
    return (size_class - 8 * shift + 1) << shift


@kernel
def allocate(heap: Record, words: int) -> int:
    """A block of at least `words`, not cleared. The engine keeps room for one event's needs."""
    shift = max(60 - leading_zeros(np.int64(words)), 0)
    size_class = 8 * shift + (words >> shift)
    cells = numbers_at(row_address(heap.words, 0), np.int64)
    block = heap.free[size_class]
    if block:
        heap.free[size_class] = cells[block]
        heap.unused -= _words_in(size_class)
        return block
    block = heap.words.size + 1  # the word before a block holds its class
    heap.words.size += _words_in(size_class)
    cells[block - 1] = size_class
    return block


@kernel
def release(heap: Record, block: int) -> None:
    cells = numbers_at(row_address(heap.words, 0), np.int64)
    size_class = cells[block - 1]
    cells[block] = heap.free[size_class]
    heap.free[size_class] = block
    heap.unused += _words_in(size_class)


@kernel
def copy_block(heap: Record, block: int) -> int:
    """A new block with the same contents, or 0 if the heap must grow first."""
    words = _words_in(cell(heap.words, block - 1, np.int64)) - 1
    if not has_room(heap.words, words + 1):
        return 0
    copy = allocate(heap, words)
    move_bytes(block_address(heap, copy), block_address(heap, block), 8 * words)
    return copy


@macro
def floats(heap: Record, owner: Record) -> Any:
    """The floats of a `BLOCK`, as an array."""
    return array_at(block_address(heap, owner.block), owner.length, np.float64)


@kernel
def resize(heap: Record, owner: Record, length: int) -> None:
    """Give a `BLOCK` this many floats. It keeps those that fit; new ones are zero."""
    old, old_block = floats(heap, owner), owner.block
    owner.block, owner.length = allocate(heap, length) if length else 0, length
    new = floats(heap, owner)
    for index in range(length):
        new[index] = old[index] if index < len(old) else 0.0
    if old_block:
        release(heap, old_block)
