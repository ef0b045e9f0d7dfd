"""Which series, horizon and pool each slot belongs to.

Each is a row in a ledger, found by a hash. It starts as zeros with its first slot, and goes with
its last. A slot stays in its pool until one of its predictions names another.
"""

import numpy as np

from stream_cp.engine.core.batch import POOL_NAME
from stream_cp.engine.core.layout import CORE
from stream_cp.engine.core.ledger import Subject, add, can_add, find, remove
from stream_cp.engine.core.shared_state import HORIZON, POOL, SERIES, SHARED
from stream_cp.engine.core.steps import member_at
from stream_cp.native.hashing import mix
from stream_cp.native.heap import BLOCK, resize
from stream_cp.native.jit import kernel
from stream_cp.native.pointers import address_of, clear_bytes, move_bytes, record_at
from stream_cp.native.records import Record
from stream_cp.native.tables import cell, row, row_address

MOST_HORIZONS = 1024  # in one pool; any more share one row
OTHER_HORIZONS = 2  # no name hashes to this
ENTRY_SIZE, NAME_SIZE = SHARED["entry"].itemsize, POOL_NAME.itemsize


@kernel
def pool_at(state: Record, index: int) -> Record:
    return row(state.pools.rows, index, POOL)


@kernel
def horizon_at(state: Record, index: int) -> Record:
    return row(state.horizons.rows, index, HORIZON)


@kernel
def series_at(state: Record, index: int) -> Record:
    return row(state.series.rows, index, SERIES)


@kernel
def _named_pool(batch: Record, step: Record) -> int:
    """Which of the batch's `pool_names` a prediction gave, or -1."""
    return cell(batch.pools, step.row, np.int32) if batch.pools.size else -1


@kernel
def pool_for(batch: Record, step: Record, membership: Record) -> int:
    """The hash of the pool in which a prediction puts its slot."""
    named = _named_pool(batch, step)
    if named >= 0:
        return mix(row(batch.pool_names, named, POOL_NAME).hash, -1 - step.form) | 1
    return membership.pool or mix(membership.name.version, step.form) | 1


@kernel
def find_row(ledger: Record, pool: int, name: int) -> int:
    return find(ledger, Subject(mix(pool, name), name, pool), False, 0)


@kernel
def _enter(ledger: Record, pool: int, name: int) -> int:
    """Count one more slot in a row, which is added if need be."""
    index = find_row(ledger, pool, name)
    if not index:
        index = add(ledger, Subject(mix(pool, name), name, pool), 0.0, 0)
        clear_bytes(row_address(ledger.rows, index) + ENTRY_SIZE, ledger.rows.stride - ENTRY_SIZE)
    row(ledger.rows, index, SHARED).slots += 1
    return index


@kernel
def can_enrol(state: Record) -> bool:
    return can_add(state.pools, 1) and can_add(state.horizons, 1) and can_add(state.series, 1)


@kernel
def enrol(state: Record, batch: Record, step: Record, pool_hash: int) -> None:
    membership = member_at(state, step.slot).membership
    rows, name = membership.rows, membership.name
    rows.pool = _enter(state.pools, pool_hash, 0)
    pool = pool_at(state, rows.pool)
    if pool.slots == 1 and _named_pool(batch, step) >= 0:
        given = row_address(batch.pool_names, _named_pool(batch, step))
        move_bytes(address_of(pool.name), given, NAME_SIZE)
    if pool.slots == 2:  # most parts have seen none of the lone slot's labels
        pool.published_labels = pool.epoch_labels = 0
    rows.series = _enter(state.series, pool_hash, name.series)
    pool.series += series_at(state, rows.series).slots == 1
    fits = pool.horizons < MOST_HORIZONS or find_row(state.horizons, pool_hash, name.horizon) != 0
    membership.pool, membership.horizon = pool_hash, name.horizon if fits else OTHER_HORIZONS
    rows.horizon, membership.round = _enter(state.horizons, pool_hash, membership.horizon), 0
    if horizon_at(state, rows.horizon).slots == 1:
        horizon_at(state, rows.horizon).length = name.length if fits else np.nan
        _insert_horizon(state, pool, rows.horizon)
        pool.has_new_horizon = pool.published_labels > 0


@kernel
def _is_shorter(first: Record, second: Record) -> bool:
    """Horizons that are no numbers come last, and hashes settle ties."""
    left = np.inf if np.isnan(first.length) else first.length
    right = np.inf if np.isnan(second.length) else second.length
    return left < right or (left == right and first.entry.id_high < second.entry.id_high)


@kernel
def _insert_horizon(state: Record, pool: Record, index: int) -> None:
    added, before, following = horizon_at(state, index), 0, pool.shortest
    while following and _is_shorter(horizon_at(state, following), added):
        before, following = following, horizon_at(state, following).longer
    added.longer = following
    pool.horizons += 1
    if before:
        horizon_at(state, before).longer = index
    else:
        pool.shortest = index


@kernel
def _unlink_horizon(state: Record, pool: Record, index: int) -> None:
    longer, before = horizon_at(state, index).longer, pool.shortest
    pool.horizons -= 1
    if before == index:
        pool.shortest = longer
        return
    while horizon_at(state, before).longer != index:
        before = horizon_at(state, before).longer
    horizon_at(state, before).longer = longer


@kernel
def _quit(heap: Record, ledger: Record, index: int, blocks: Record) -> bool:
    """Count one slot less in a row. True if that was its last, and the row is gone."""
    shared = row(ledger.rows, index, SHARED)
    shared.slots -= 1
    if not shared.slots:
        _drop(heap, ledger, index, blocks)
    return not shared.slots


@kernel
def _drop(heap: Record, ledger: Record, index: int, blocks: Record) -> None:
    shared = row(ledger.rows, index, SHARED)
    for place in range(blocks.size):
        resize(heap, record_at(address_of(shared) + cell(blocks, place, np.int64), BLOCK), 0)
    remove(ledger, index)


@kernel
def leave(core: Record, slot: int) -> None:
    """Take a slot out of its pool. None of the pool's steps or notes may be outstanding."""
    state, sharing = core.state, core.sharing
    membership = member_at(state, slot).membership
    if not membership.pool:
        return
    rows, pool = membership.rows, pool_at(state, membership.rows.pool)
    pool.series -= _quit(state.heap, state.series, rows.series, sharing.series_blocks)
    if _quit(state.heap, state.horizons, rows.horizon, sharing.horizon_blocks):
        _unlink_horizon(state, pool, rows.horizon)
    _quit(state.heap, state.pools, rows.pool, sharing.pool_blocks)
    rows.series = rows.horizon = rows.pool = membership.round = 0
    membership.pool = membership.horizon = 0


def reconnect(core_address: int) -> bool:
    """Work out the row numbers and counts, which are not stored. False if a row is missing."""
    core = record_at(core_address, CORE)
    state, sharing = core.state, core.sharing
    for slot in range(state.members.size):
        membership = member_at(state, slot).membership
        if not membership.pool:
            continue
        rows = membership.rows
        rows.pool = find_row(state.pools, membership.pool, 0)
        rows.series = find_row(state.series, membership.pool, membership.name.series)
        rows.horizon = find_row(state.horizons, membership.pool, membership.horizon)
        if not (rows.pool and rows.series and rows.horizon):
            return False
        pool, series = pool_at(state, rows.pool), series_at(state, rows.series)
        horizon = horizon_at(state, rows.horizon)
        pool.series += not series.slots
        if not horizon.slots:
            _insert_horizon(state, pool, rows.horizon)
        pool.slots += 1
        series.slots += 1
        horizon.slots += 1
    _drop_unused(state.heap, state.series, sharing.series_blocks)
    _drop_unused(state.heap, state.horizons, sharing.horizon_blocks)
    _drop_unused(state.heap, state.pools, sharing.pool_blocks)
    return True


@kernel
def _drop_unused(heap: Record, ledger: Record, blocks: Record) -> None:
    """A snapshot of some keys holds the rows of all."""
    for index in range(1, ledger.rows.size):
        if not row(ledger.rows, index, SHARED).slots:
            _drop(heap, ledger, index, blocks)
