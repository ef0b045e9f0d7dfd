"""A pool of variable-sized blocks, for state that grows: windows, payloads and the text of ids.

A block is named by its offset in 8-byte words, so it survives growth; 0 is no block.
Sizes are rounded up to one of eight classes in each doubling, and each class has a free list.

Threads each `borrow` the heap. A borrower frees blocks to lists of its own, and takes from the
owner's only when those are empty. The owner's lists then only shrink, so they need no lock.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros

from stream_cp.native.atomics import compare_and_swap, fetch_and_add
from stream_cp.native.checked import CHECKED, bounded
from stream_cp.native.jit import kernel, macro
from stream_cp.native.outlined import outlined_kernel
from stream_cp.native.pointers import address_of, array_at, move_bytes, numbers_at, record_at
from stream_cp.native.records import Layout, Record, offset_of, record, tagged
from stream_cp.native.tables import TABLE, cell, has_room, row_address

SIZE_CLASSES = 256
HEAP = record(
    words=TABLE,
    free=(np.int32, SIZE_CLASSES),
    unused=np.int64,  # words in the free lists
    owner=np.int64,  # the address of the heap that this one has borrowed, or 0
)
_SIZE_OFFSET = offset_of(HEAP, "words") + offset_of(TABLE, "size")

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
def block_words(heap: Record, block: int) -> int:
    """The words that a block takes, which follow from how many were asked for."""
    return _words_in(cell(heap.words, block - 1, np.int64))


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
    return _take_from_owner(heap, size_class)


@outlined_kernel
def _take_from_owner(heap: Record, size_class: int) -> int:
    owner, cells = owner_of(heap), numbers_at(row_address(heap.words, 0), np.int64)
    block, head = owner.free[size_class], address_of(owner.free) + 4 * size_class
    while block:
        found = compare_and_swap(head, block, np.int32(cells[block]))
        if found == block:
            heap.unused -= _words_in(size_class)
            return block
        block = found
    start = fetch_and_add(address_of(owner) + _SIZE_OFFSET, _words_in(size_class))
    cells[start] = size_class  # in the word before the block
    return start + 1


@kernel
def owner_of(heap: Record) -> Record:
    """The heap whose `words` say how much room is left."""
    return record_at(heap.owner or address_of(heap), HEAP)


@kernel
def borrow(heap: Record, owner: Record) -> None:
    """Make a copy of `owner` a borrower. The owner is not to be used until all have given back."""
    heap.owner, heap.unused, heap.words.size = address_of(owner), 0, owner.words.capacity
    for size_class in range(SIZE_CLASSES):
        heap.free[size_class] = 0


@kernel
def give_back(heap: Record) -> None:
    """Hand a borrower's free blocks to the owner, once no thread allocates."""
    owner, cells = owner_of(heap), numbers_at(row_address(heap.words, 0), np.int64)
    owner.unused += heap.unused
    for size_class in range(SIZE_CLASSES):
        last = np.int64(heap.free[size_class])
        if last:
            while cells[last]:
                last = cells[last]
            cells[last], owner.free[size_class] = owner.free[size_class], heap.free[size_class]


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
