"""What a pool keeps for its alarms: a scope for itself, and one for each segment."""

import numpy as np

from stream_cp.drift.round_chart import CUSUMS, LIMITS, discard_rise
from stream_cp.drift.scopes import ONSET, SCOPE
from stream_cp.native.heap import block_address, block_of
from stream_cp.native.jit import kernel
from stream_cp.native.outlined import outlined_kernel
from stream_cp.native.pointers import record_at
from stream_cp.native.records import Record, record
from stream_cp.native.stored import Conditions, Stored, between
from stream_cp.parts import TEXT
from stream_cp.sharing import PoolCall

MOST_SCOPES = 256  # in a pool
LEAST_SLOTS = 8  # a smaller pool is left to its keys' own alarms, but for `drift.segments`
PLACES = 512

SETTINGS = record(limits=LIMITS, first_feature=np.int64, segments=np.int64, most_scopes=np.int64)
TABLES = record(
    places=(np.uint8, PLACES),  # a hash table of the segments' scopes
    counted=(np.int32, PLACES),  # marks of some of the slots that this round has counted
)
JOINED = record(marks=(np.int32, 16_384))  # of keys' incidents whose alarms all joined a scope's
POOL_STATE = record(
    rounds=np.int64,
    labels=np.int64,  # in the present round
    is_closing=np.bool_,
    signed=np.bool_,
    onset=ONSET,
    scopes=block_of(SCOPE),  # the pool's own is the first
    tables=block_of(TABLES),
    joined=block_of(JOINED),
)
TEXT_WORDS = TEXT.itemsize // 8
_SCOPE_SIZE, SCOPE_WORDS = SCOPE.itemsize, SCOPE.itemsize // 8
TABLES_WORDS, JOINED_WORDS = TABLES.itemsize // 8, JOINED.itemsize // 8


@kernel
def scope_at(c: PoolCall, index: int) -> Record:
    return record_at(block_address(c.heap, c.pool.scopes.block) + index * _SCOPE_SIZE, SCOPE)


@kernel
def scope_count(c: PoolCall) -> int:
    return c.pool.scopes.length // SCOPE_WORDS


@outlined_kernel
def forget_rise(scope: Record) -> None:
    discard_rise(scope.chart)
    scope.due = 0
    for cusum in range(CUSUMS):
        scope.rises[cusum].rounds = 0


def check_stored(stored: Stored) -> Conditions:
    pool = stored.under("pool")
    if not pool:
        return
    counts = pool["scopes.length"] // SCOPE_WORDS
    yield counts <= MOST_SCOPES
    yield pool["tables.length"] == TABLES_WORDS * (counts > 0)
    yield pool["joined.length"] <= JOINED_WORDS
    yield (pool["labels"] == 0) | (counts > 0)
    places, scopes = pool.records("tables", TABLES)["places"], pool.records("scopes", SCOPE)
    yield places < counts[counts > 0, None]
    yield (places > 0).sum(axis=1) < MOST_SCOPES
    yield between(scopes["due"], 0, CUSUMS) & between(scopes["alarmed"], 0, CUSUMS)
