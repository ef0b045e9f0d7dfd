"""Which keys have a place, under `limits.keys` and `limits.memory`.

1. A new key is let in while there is room. Keys may take three quarters of the memory when they
   come, and a little more as they grow: the rest is for what waits.
2. With no room, keys make way that are *young*, with fewer than `YOUNG` predictions, and *stale*,
   unseen for a quarter as many events as there are keys. The last few are spared for 64 times as
   long, so that they can gain a history. If none may go, the new key is refused.
3. Should keys outgrow their share, those with the fewest predictions are forgotten.

Ties are broken by a hash of the name. So if more keys take turns than fit, the same ones keep most
places, and gain a history.
"""

import math

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros

from stream_cp.engine.core.layout import FORGET
from stream_cp.engine.core.ledger import after, entry_at, find, remove
from stream_cp.engine.core.steps import add_step, member_at
from stream_cp.engine.join.event import Timed
from stream_cp.engine.join.memory import (
    UNMEASURED_SHARE,
    bare_slot_bytes,
    measure_keys,
    spare_bytes,
)
from stream_cp.engine.join.tickets import drop_ticket, mark_of
from stream_cp.native.hashing import uniform
from stream_cp.native.jit import kernel
from stream_cp.native.outlined import outlined_kernel
from stream_cp.native.records import Record

YOUNG, SPARED_PERIODS = 5, 64
NEW_KEYS_SHARE, GROWN_KEYS_SHARE = 3 / 4, 13 / 16
ANY_POSITION = 2**62
BISECTIONS = 40


def least_memory(key_bytes: int, waiting_bytes: int) -> int:
    """The smallest limit under which keys and what waits, of these sizes, all stay."""
    whole = (key_bytes + waiting_bytes) / (1 - 1 / UNMEASURED_SHARE)
    return math.ceil(max(key_bytes / NEW_KEYS_SHARE, whole))


@kernel
def bring_to_life(core: Record, member: Record) -> None:
    state = core.state
    state.live += 1
    member.live, member.measured, member.predictions, member.poll = True, True, 0, 0
    member.bytes, member.is_lean = bare_slot_bytes(state), False
    state.key_bytes += member.bytes
    if not member.pending and not member.retired:
        member.latest_target = 0


@outlined_kernel
def forget(core: Record, slot: int) -> None:
    state, member = core.state, member_at(core.state, slot)
    state.live -= 1
    state.key_bytes -= member.bytes
    member.live, member.bytes = False, 0
    mark = find(state.marks, mark_of(member.key), False, 0)
    if mark:
        remove(state.marks, mark)
    add_step(core, FORGET, slot, 0)


@outlined_kernel
def make_room_for_key(core: Record, timed: Timed) -> bool:
    """Whether a new key has a place. If not, nothing has changed."""
    state, memory, size = core.state, core.rules.memory, bare_slot_bytes(core.state)
    taken = state.key_bytes + size
    # With little memory to spare, what waits gives way to keys that have under half.
    fits = taken <= NEW_KEYS_SHARE * memory and (spare_bytes(core) >= size or 2 * taken <= memory)
    if fits and state.live < core.rules.most_keys:
        return True
    period = 1 << (63 - leading_zeros(np.int64(max(state.live // 4, 4))))
    stale_before = (state.position // period - 1) * period
    # Within a period, the stale keys only get fewer. So a refusal holds until its end.
    if stale_before + period // 2 == core.indexes.refusing_period:
        return False
    is_sparing = _count_stale(state, stale_before) <= 2 * (period // 8)
    unseen_since = stale_before - is_sparing * SPARED_PERIODS * period
    if _evict(core, max(state.live // 4, 1) * size, unseen_since, timed):
        return True
    core.indexes.refusing_period = stale_before + period // 2
    return False


@kernel
def _count_stale(state: Record, stale_before: int) -> int:
    count = 0
    for slot in range(state.members.size):
        count += _may_go(member_at(state, slot), stale_before)
    return count


@outlined_kernel
def keep_within_memory(core: Record, timed: Timed) -> None:
    """Measure the keys, whose steps must all have run, and forget some if they have outgrown."""
    state, memory = core.state, core.rules.memory
    measure_keys(core)
    if state.key_bytes > GROWN_KEYS_SHARE * memory:
        _evict(core, state.key_bytes - int(NEW_KEYS_SHARE * memory), ANY_POSITION, timed)


@kernel
def _may_go(member: Record, stale_before: int) -> bool:
    is_young = member.predictions < YOUNG or stale_before == ANY_POSITION
    return member.live and is_young and member.last_position < stale_before


@kernel
def _worth(member: Record, stale_before: int) -> float:
    """From 0 to 1, rising with a key's history; 2 if it may not be evicted."""
    if not _may_go(member, stale_before):
        return 2.0
    return 1 - 1 / (1 + np.log1p(member.predictions + uniform(member.name, 0)))


@outlined_kernel
def _evict(core: Record, wanted: int, stale_before: int, timed: Timed) -> bool:
    """Forget the keys of least worth, to free `wanted` bytes if it can. False if none may go."""
    state, low, cutoff = core.state, 0.0, 1.0
    available = _bytes_up_to(state, cutoff, stale_before)
    if not available:
        return False
    if stale_before != ANY_POSITION:  # the likeliest to gain a history get a chance to
        wanted = min(wanted, (available + 1) // 2)
    for _ in range(BISECTIONS):
        freed = _bytes_up_to(state, (low + cutoff) / 2, stale_before)
        if freed < wanted:
            low = (low + cutoff) / 2
            continue
        cutoff = (low + cutoff) / 2
        if freed <= wanted + wanted // 8:
            break
    ticket = state.pending.oldest
    for _ in range(state.pending.count):
        following = after(state.pending, ticket)
        if _worth(member_at(state, entry_at(state.pending, ticket).slot), stale_before) <= cutoff:
            drop_ticket(core, ticket, timed)
            state.counters.expired += 1
        ticket = following
    for slot in range(state.members.size):
        if _worth(member_at(state, slot), stale_before) <= cutoff:
            state.counters.evicted_keys += 1
            forget(core, slot)
    return True


@outlined_kernel
def _bytes_up_to(state: Record, cutoff: float, stale_before: int) -> int:
    total = 0
    for slot in range(state.members.size):
        member = member_at(state, slot)
        if _worth(member, stale_before) <= cutoff:
            total += max(member.bytes, 1)
    return total
