"""The engine's own records for state that keys share. `stream_cp.sharing` has the rules."""

import numpy as np

from stream_cp.engine.core.batch import POOL_NAME
from stream_cp.engine.core.ledger import ENTRY
from stream_cp.native.records import record
from stream_cp.native.tables import TABLE
from stream_cp.sharing import ROSTER

NAME_HASHES = record(
    series=np.int64,
    version=np.int64,
    horizon=np.int64,
    length=np.float64,
    group=np.int64,
    horizon_name=np.int64,
)
"""What follows from a slot's name. `length` is its horizon as a number."""

ROWS = record(series=np.int32, horizon=np.int32, pool=np.int32)
"""Where a slot's shared state is. Row numbers do not outlast a restart."""

MEMBERSHIP = record(
    rows=ROWS,
    round=np.int32,  # the low bits of the number, from 1, of the last round with a label for it
    pool=np.int64,  # the hashes under which it is enrolled; 0 if it is not
    horizon=np.int64,
    name=NAME_HASHES,
)

SHARED = record(entry=ENTRY, slots=np.int64)
"""How each row of a series, a horizon or a pool starts. Each part's state follows the whole."""

SERIES = record(entry=ENTRY, slots=np.int64, run=np.int64)  # the last run that had a label of it
HORIZON = record(entry=ENTRY, slots=np.int64, length=np.float64, longer=np.int64)
POOL = record(
    entry=ENTRY,
    slots=np.int64,
    series=np.int64,
    horizons=np.int64,
    shortest=np.int64,  # the head of a list of its horizons' rows
    rounds=np.int64,
    round_labels=np.int64,
    epoch_labels=np.int64,
    published_labels=np.int64,
    runs=np.int64,  # numbers the runs of labels that no prediction or round divides
    run=np.int64,  # how many series the present one has
    last_series=np.int64,
    has_new_horizon=np.bool_,  # since the last epoch
    name=POOL_NAME,
)

UNSHARED, NO_NOTE = -2, -1
"""In place of a step's note: its pool calls no hook; it calls them, but there is no label."""

NOTE = record(
    step=np.int32,
    alarm=np.int32,  # the row of the alarm that its step raised, or -1
    series=np.int32,
    slots=np.int32,
    rounds=np.int64,
    labels=np.int64,  # in the round before this label; if `ends_round`, in the round that it ends
    ends_round=np.bool_,
    written=np.bool_,  # not for a label that teaches nothing
)
"""What a label's step leaves for the third pass. Each part's note follows."""

STEP_HOOKS = ("see_prediction", "announce", "recall", "see_label")
FOLD_HOOKS = ("fold", "close_round", "publish_horizon", "publish")
POOL_PART = record(
    **dict.fromkeys((*STEP_HOOKS, *FOLD_HOOKS, "settings"), np.int64),
    # Offsets in the rows of the same name:
    **dict.fromkeys(
        ("state", "frozen", "series", "horizon", "pool", "note", "announced"), np.int64
    ),
    frozen_size=np.int64,
    works_alone=np.bool_,
)

SHARING = record(
    parts=TABLE,
    least_slots=np.int64,  # of a pool for which any hook is called
    # Offsets of the fields that own blocks of the heap:
    series_blocks=TABLE,
    horizon_blocks=TABLE,
    pool_blocks=TABLE,
    heap_words=np.int64,  # the most that one call of each part allocates
    # The segment at hand, within the planned steps:
    start=np.int64,
    end=np.int64,
    notes=TABLE,
    notes_done=np.int64,
    roster=ROSTER,
)
