"""A prediction of many classes waits for its label in about four bytes a class.

Packed, it has its probabilities in single precision, and a bit for each class and level that says
whether the set held it. The classes' codes are in a *listing*, which predictions share. Before a
step uses the output, it is unpacked and digested again.
"""

from typing import Any

import numpy as np
from numba.extending import register_jitable

from stream_cp.engine.core.hook_arguments import bounds_of, forecast_call, form_at
from stream_cp.engine.stages.held_outputs import (
    HELD,
    HELD_SIZE,
    MANY_CLASSES,
    PIECE_SIZE,
    count_pieces,
    held_by,
    held_piece,
    recall_held,
)
from stream_cp.native.heap import allocate, block_address, release, resize
from stream_cp.native.jit import kernel, macro
from stream_cp.native.pointers import (
    address_of,
    array_at,
    call_hook,
    clear_bytes,
    move_bytes,
    record_at,
)
from stream_cp.native.records import Record, record
from stream_cp.scores.forecast import support_of, values_of

LISTING = record(users=np.int64, length=np.int64)
"""The codes follow. The core's own `listing`, the latest, is one of the users."""
_LISTING_WORDS = LISTING.itemsize // 8


@register_jitable
def packed_words(length: Any, levels: int) -> Any:
    """The size of a packed output, after its `HELD`."""
    return (length + 1) // 2 + levels * ((length + 63) // 64)


@kernel
def _listing_at(heap: Record, block: int) -> Record:
    return record_at(block_address(heap, block), LISTING)


@macro
def _codes_in(heap: Record, block: int) -> Any:
    address = block_address(heap, block) + 8 * _LISTING_WORDS
    return array_at(address, _listing_at(heap, block).length, np.float64)


@macro
def _chances(held: Record) -> Any:
    return array_at(address_of(held) + HELD_SIZE, held.length, np.float32)


@macro
def _bits(held: Record, level: int) -> Any:
    start = address_of(held) + HELD_SIZE + 8 * packed_words(held.length, level)
    return array_at(start, (held.length + 63) // 64, np.int64)


@kernel
def pack(core: Record, ticket: Record) -> None:
    """Pack the output that hooks see now, if it is of many classes and its sets are of those."""
    heap, held, codes = core.state.heap, held_by(core, ticket), support_of(core.forecast)
    if held.length <= MANY_CLASSES or held.class_tickets.length:
        return
    pieces = count_pieces(held)
    for index in range(pieces):
        piece = held_piece(heap, held, index)
        is_listed = piece.index < len(codes) and codes[piece.index] == piece.lower
        if not (is_listed and 0 <= piece.level < core.rules.levels):
            return
    packed = _moved(core, ticket, held, packed_words(held.length, core.rules.levels))
    packed.listing = _use_listing(core, codes)
    chances, values = _chances(packed), values_of(core.forecast)
    for at in range(len(values)):
        chances[at] = values[at]
    for index in range(pieces):
        piece = held_piece(heap, held, index)
        _bits(packed, piece.level)[piece.index >> 6] |= 1 << (np.int64(piece.index) & 63)
    resize(heap, packed.pieces, 0)
    release(heap, (address_of(held) - heap.words.address) // 8)


@kernel
def unpack(core: Record, batch: Record, step: Record, ticket: Record) -> None:
    """The reverse, for a packed output. It then is the one that hooks see."""
    heap, packed, form = core.state.heap, held_by(core, ticket), form_at(core, step.form)
    held = _moved(core, ticket, packed, packed.length * (form.lists + form.spare_lists))
    held.listing = 0
    recall_held(core, step, ticket)
    values, codes = values_of(core.forecast), support_of(core.forecast)
    chances, listed = _chances(packed), _codes_in(heap, packed.listing)
    for at in range(len(values)):
        values[at], codes[at] = chances[at], listed[at]
    _unpack_sets(core, packed, held, codes)
    entropy, core.event.entropy = core.event.entropy, held.entropy
    call_hook(form.digest, forecast_call(core, batch, form))
    core.event.entropy = entropy
    _leave_listing(heap, packed.listing)
    release(heap, (address_of(packed) - heap.words.address) // 8)


@kernel
def _unpack_sets(core: Record, packed: Record, held: Record, codes: Any) -> None:
    heap, count = core.state.heap, 0
    for writing in range(2):  # count them, then write them
        resize(heap, held.pieces, count * PIECE_SIZE // 8)
        count = 0
        for level in range(core.rules.levels):
            bits = _bits(packed, level)
            for at in range(len(codes)):
                if bits[at >> 6] >> (at & 63) & 1:
                    if writing:
                        piece = held_piece(heap, held, count)
                        piece.lower = piece.upper = codes[at]
                        piece.level, piece.index = level, at
                    count += 1


@kernel
def _moved(core: Record, ticket: Record, held: Record, words: int) -> Record:
    """Give the ticket a new block, with a copy of `held` and then this many cleared words."""
    block = bounds_of(core, ticket, 0)[0] = allocate(core.state.heap, HELD_SIZE // 8 + words)
    address = block_address(core.state.heap, block)
    move_bytes(address, address_of(held), HELD_SIZE)
    clear_bytes(address + HELD_SIZE, 8 * words)
    return record_at(address, HELD)


@kernel
def _use_listing(core: Record, codes: Any) -> int:
    heap = core.state.heap
    if not (core.listing and _are_equal(_codes_in(heap, core.listing), codes)):
        if core.listing:
            _leave_listing(heap, core.listing)
        core.listing = allocate(heap, _LISTING_WORDS + len(codes))
        listing = _listing_at(heap, core.listing)
        listing.users, listing.length = 1, len(codes)
        move_bytes(address_of(_codes_in(heap, core.listing)), address_of(codes), 8 * len(codes))
    _listing_at(heap, core.listing).users += 1
    return core.listing


@kernel
def _leave_listing(heap: Record, block: int) -> None:
    _listing_at(heap, block).users -= 1
    if not _listing_at(heap, block).users:
        release(heap, block)


@kernel
def _are_equal(first: Any, second: Any) -> bool:
    equal = len(first) == len(second)
    for at in range(len(first) if equal else 0):
        equal &= first[at] == second[at]
    return equal
