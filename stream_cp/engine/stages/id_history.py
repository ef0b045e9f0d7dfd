"""A thinning memory of a key's ids and times, so that an alarm can say where a change began.

Event number n is kept on the level of its lowest set bit, so each level reaches twice as far back
as the one before. The last 16 events are all there; up to 8,192 back, one within a tenth of the
distance is. A lean slot, or one with just two events, keeps only the latest on each level.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from stream_cp.engine.core.ids import NOT_A_NUMBER, step_id_text
from stream_cp.engine.core.state import ID_LEVELS, ID_WIDTH
from stream_cp.native.heap import allocate, block_address, floats, release, resize
from stream_cp.native.jit import kernel, macro
from stream_cp.native.outlined import outlined_kernel
from stream_cp.native.pointers import address_of, array_at, move_bytes, numbers_at
from stream_cp.native.records import Record

_PLACES = ID_LEVELS * ID_WIDTH
_FEW = 2  # events, which are each on a level of their own
_UNKEPT = 2**63 - 1  # no id is this large
_FIRST_TIMED = 24  # no change can be found this early, so young keys keep no times


@kernel
def _place(number: int) -> int:
    level = min(trailing_zeros(number), ID_LEVELS - 1)
    turn = number >> min(level + 1, ID_LEVELS - 1)
    return level * ID_WIDTH + (turn & (ID_WIDTH - 1))


@kernel
def place_in(history: Record, number: int) -> int:
    """Where in its block a history keeps the id of an event."""
    return _place(number) if history.ids.length == _PLACES else _place(number) // ID_WIDTH


@kernel
def is_lean(history: Record) -> bool:
    """Whether the slot was lean at its latest event."""
    return history.count > _FEW and history.ids.length == ID_LEVELS


@macro
def ids_of(heap: Record, history: Record) -> Any:
    """A number is kept as it is, and text as minus its block."""
    return array_at(block_address(heap, history.ids.block), history.ids.length, np.int64)


@kernel
def remember(heap: Record, history: Record, batch: Record, step: Record, lean: bool) -> None:
    """Keep the id of the event that was counted last."""
    length = ID_LEVELS if lean or history.count <= _FEW else _PLACES
    if history.ids.length != length:
        _rearrange(heap, history, length)
    ids, place = ids_of(heap, history), place_in(history, history.count)
    if ids[place] < 0:
        release(heap, -ids[place])
    ids[place] = step.id if step.id > NOT_A_NUMBER else -_keep_text(heap, batch, step)


@outlined_kernel
def _keep_text(heap: Record, batch: Record, step: Record) -> int:
    address, length = step_id_text(batch, step)
    block = allocate(heap, 1 + (length + 7) // 8)
    numbers_at(block_address(heap, block), np.int64)[0] = length
    move_bytes(block_address(heap, block) + 8, address, length)
    return block


@outlined_kernel
def _rearrange(heap: Record, history: Record, length: int) -> None:
    """Move the latest id of each level to a block of another length."""
    old, block = ids_of(heap, history), allocate(heap, length)
    new = array_at(block_address(heap, block), length, np.int64)
    for place in range(length):
        new[place] = _UNKEPT
    for level in range(ID_LEVELS if len(old) else 0):
        steps = (history.count - 1) >> level  # the latest event has no id yet
        if steps > 0:
            wide = _place((steps if level == ID_LEVELS - 1 else (steps - 1) | 1) << level)
            source, target = (level, wide) if length == _PLACES else (wide, level)
            new[target], old[source] = old[source], _UNKEPT
    release_ids(heap, history)
    if history.ids.block:
        release(heap, history.ids.block)
    history.ids.block, history.ids.length = block, length


@kernel
def remember_time(heap: Record, history: Record, times: Record, time: float) -> None:
    """Keep the time of the latest event. A time of 0 is one that is not known."""
    if times.length != _PLACES:
        if np.isnan(time) or history.count < _FIRST_TIMED:
            return
        resize(heap, times, _PLACES)
    floats(heap, times)[_place(history.count)] = time


@kernel
def _is_kept(heap: Record, history: Record, number: int) -> bool:
    if not 1 <= number < history.count:
        return number == history.count
    reach = history.ids.length // ID_LEVELS << min(trailing_zeros(number) + 1, ID_LEVELS - 1)
    is_near = history.count - number < reach
    return is_near and ids_of(heap, history)[place_in(history, number)] != _UNKEPT


@outlined_kernel
def recall(heap: Record, history: Record, times: Record, number: int, alarm: Record) -> None:
    """Write into `alarm` the id and time of the kept event nearest to the `number`-th."""
    number = min(max(number, history.count - (ID_WIDTH << (ID_LEVELS - 1)), 1), history.count)
    offset = 0
    while not _is_kept(heap, history, number + offset):
        offset = -offset if offset > 0 else 1 - offset
    kept = ids_of(heap, history)[place_in(history, number + offset)]
    time = floats(heap, times)[_place(number + offset)] if times.length == _PLACES else 0.0
    alarm.change_time = time if time else np.nan
    alarm.change_id, alarm.change_length = max(kept, NOT_A_NUMBER), 0
    if kept < 0:
        alarm.change_length = numbers_at(block_address(heap, -kept), np.int64)[0]
        move_bytes(
            address_of(alarm.change_text), block_address(heap, -kept) + 8, alarm.change_length
        )


@kernel
def release_ids(heap: Record, history: Record) -> None:
    """Release the text of ids, but not the block that names them."""
    for kept in ids_of(heap, history):
        if kept < 0:
            release(heap, -kept)
