"""Loading ledger entries before they are needed. With millions pending, each is a cache miss."""

import numpy as np

from stream_cp.engine.core.batch import HAS_PREDICTION
from stream_cp.engine.core.ledger import BY_AGE, BY_NAME, entry_at, head_address
from stream_cp.engine.core.steps import member_at
from stream_cp.engine.join.event import subject_at
from stream_cp.native.jit import kernel
from stream_cp.native.outlined import outlined_kernel
from stream_cp.native.pointers import address_of, numbers_at, prefetch, scratch
from stream_cp.native.records import Record, record
from stream_cp.native.tables import cell, row_address

MANY_PENDING = 50_000  # fewer fit in the processor's cache
DISTANCE = 4
LABELS_AT_ONCE, MOST_MATCHES = 16, 64
_WALKS = record(first=(np.int32, LABELS_AT_ONCE), at=(np.int32, LABELS_AT_ONCE))


@kernel
def load_coming_events(core: Record, batch: Record, at: int) -> None:
    if core.state.pending.count < MANY_PENDING or at + LABELS_AT_ONCE >= batch.target_times.size:
        return
    if cell(batch.flags, at, np.uint8) & HAS_PREDICTION:
        _load_forecasts(core, batch, at)
    elif not at % LABELS_AT_ONCE:
        _load_matches(core, batch, at)


@kernel
def _bucket_of(core: Record, batch: Record, at: int) -> int:
    """The address of the list that has the tickets for an event's key and target time, or 0."""
    slot, time = cell(batch.slots, at, np.int32), cell(batch.target_times, at, np.float64)
    if slot < 0 or not abs(time) < np.inf:
        return 0
    subject = subject_at(member_at(core.state, slot).key, time)
    return head_address(core.state.pending, BY_NAME, subject)


@outlined_kernel
def _load_forecasts(core: Record, batch: Record, at: int) -> None:
    """A new ticket is linked to its bucket, that list's first entry and its last, found in turn."""
    pending = core.state.pending
    _load_ticket(row_address(pending.rows, entry_at(pending, pending.free).next[BY_AGE]))
    for depth in range(3):
        address = _bucket_of(core, batch, at + (3 - depth) * DISTANCE)
        if depth and address:
            index = numbers_at(address, np.int32)[0]
            if depth > 1:
                index = entry_at(pending, index).previous[BY_NAME]
            address = address_of(entry_at(pending, index).previous)
        prefetch(address)


@outlined_kernel
def _load_matches(core: Record, batch: Record, at: int) -> None:
    """Walk the lists of several labels in step, so that their cache misses overlap."""
    pending, walks = core.state.pending, scratch(_WALKS)
    for label in range(LABELS_AT_ONCE):
        address = _bucket_of(core, batch, at + label)
        walks.first[label] = walks.at[label] = numbers_at(address, np.int32)[0] if address else 0
    for _ in range(MOST_MATCHES):
        walking = 0
        for label in range(LABELS_AT_ONCE):
            if walks.at[label]:
                entry = entry_at(pending, walks.at[label])
                following = entry.next[BY_NAME] if entry.next[BY_NAME] != walks.first[label] else 0
                _load_ticket(row_address(pending.rows, following))
                prefetch(address_of(entry_at(pending, entry.next[BY_AGE]).previous))
                prefetch(address_of(entry_at(pending, entry.previous[BY_AGE]).next))
                prefetch(address_of(member_at(core.state, entry.slot)) + 48)
                walks.at[label], walking = following, walking | following
        if not walking:
            return


@kernel
def load_next_retired(core: Record) -> None:
    """Retired tickets are forgotten oldest first, and one was just now."""
    pending = core.state.pending
    entry = entry_at(pending, entry_at(pending, pending.oldest_retired).next[BY_AGE])
    _load_ticket(row_address(pending.rows, entry.next[BY_AGE]))
    prefetch(address_of(member_at(core.state, entry.slot)) + 64)


@kernel
def _load_ticket(address: int) -> None:
    """The join's part of it."""
    for offset in (0, 64, 120):
        prefetch(address + offset)
