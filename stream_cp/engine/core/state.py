"""All that an engine remembers between batches, as it lies in memory."""

import numpy as np

from stream_cp.engine.core.alarm_budget import BUDGET
from stream_cp.engine.core.class_reports import PERFORMANCE
from stream_cp.engine.core.clock import CLOCK
from stream_cp.engine.core.ledger import ENTRY, LEDGER
from stream_cp.engine.core.shared_state import MEMBERSHIP
from stream_cp.native.heap import BLOCK, HEAP, block_of
from stream_cp.native.records import record
from stream_cp.native.tables import TABLE

ID_LEVELS, ID_WIDTH = 10, 8

# Whether a pending prediction was issued by its key's present calibrator, by one that a changed
# config has replaced, or before the key was reset. If OVERRULED, its thresholds are the present
# calibrator's, but another interval was handed out.
CURRENT, OUTDATED, DISOWNED, OVERRULED = range(4)
ANY_FORM = -1

# Where a prediction is on the way to its outcome. It has no label yet; it has one that any key's
# forecast may release, or only its own slot's; it has one that must mature; or it is settled.
WAITING, HELD, HELD_ALONE, MATURING, RETIRED = range(5)

TICKET = record(
    entry=ENTRY,
    prediction=np.float64,
    labels_before=np.int32,
    standing=np.int16,
    form=np.int16,
    output_bytes=np.int32,
    phase=np.int8,
    shared=np.bool_,  # whether the parts with shared state saw it
    keeps_id=np.bool_,  # whether the text of its id is in `texts`
    timed=np.bool_,  # whether the rest is filled in
    timestamp=np.float64,  # as its row gave it
    target_time=np.float64,
    label_time=np.float64,
    label=np.float64,
    loss=np.float64,
)
"""A pending prediction. Its bounds, its thresholds and what the calibrator froze follow."""

EARLY_LABEL = record(
    entry=ENTRY,
    label=np.float64,
    code=np.float64,
    taker=np.int64,  # the name of the first slot that took it
    has_time=np.bool_,
    label_time=np.float64,
)

SETTLED = record(entry=ENTRY, label_hash=np.int32, row_hash=np.int32)
"""An id that has had its label. The hashes tell an exact repeat from a second label."""

TEXT = record(entry=ENTRY, length=np.uint8, bytes=(np.uint8, 39))
"""A piece of an id or a class, for a record that is written after its event has gone."""

MEMBER = record(
    key=np.int64,  # hashes of the key alone, and of the whole name
    name=np.int64,
    last_seen=np.float64,
    last_position=np.int64,  # of its latest prediction
    predictions=np.int64,
    latest_target=np.float64,  # none of its tickets is for a later time
    bytes=np.int64,  # as last measured
    pending=np.int32,
    held=np.int32,
    retired=np.int32,
    poll=np.int32,  # the latest leap of the clock that it has followed
    live=np.bool_,
    measured=np.bool_,  # whether it has had no event since `bytes` was taken
    is_lean=np.bool_,  # as it was then
    form=np.int8,  # of its predictions; ANY_FORM after a reset
    membership=MEMBERSHIP,
)
"""What the join knows of a slot."""

ID_HISTORY = record(count=np.int64, ids=BLOCK)  # see `stages.id_history`
SLOT = record(
    covered=np.int64,
    rounds=np.bool_,  # whether rounding has left a label out of a set that its score belonged in
    predictions=ID_HISTORY,
    labels=ID_HISTORY,
    performance=block_of(PERFORMANCE),  # a classifier's
    prediction_times=BLOCK,  # of the events whose ids are kept
    label_times=BLOCK,
)
"""The engine's own state for a slot. Each part's state and the window follow."""

COUNTERS = record(
    predictions=np.int64,
    labels=np.int64,
    covered=np.int64,
    alarms=np.int64,
    expired=np.int64,  # predictions that waited too long
    unsampled=np.int64,  # predictions left out of the sample while too many were pending
    unsampled_labels=np.int64,
    unmatched=np.int64,  # labels whose prediction never came
    expired_keys=np.int64,
    evicted_keys=np.int64,  # made way at a limit
    repeats=np.int64,  # events that only repeated an earlier one
    revisions=np.int64,
    defaulted=np.int64,  # predictions that matured with no label, and got the default
    clock_leaps=np.int64,  # leaps of event time that most keys did not follow
)

STATE = record(
    position=np.int64,
    last_unnamed=np.int64,  # the position after the latest prediction to wait without an id
    counters=COUNTERS,
    live=np.int64,
    seen_numbers=np.bool_,  # whether there has been a prediction of a number; of a class
    seen_classes=np.bool_,
    sample=np.float64,  # the share of ids that may wait for a label
    last_sweep=np.float64,
    clock=CLOCK,
    warming=np.bool_,  # whether the held labels are of history
    history_rows=np.int64,
    held=np.int64,
    taken_early=np.int64,  # early labels that a prediction has taken
    latest_label_time=np.float64,  # of any label held so far
    released_until=np.float64,  # of any label released so far
    latest_actual=np.float64,  # no actual for a later target time has come
    key_bytes=np.int64,
    output_bytes=np.int64,
    unmeasured_bytes=np.int64,  # by how much keys may have grown since they were measured
    prediction_budget=BUDGET,
    label_budget=BUDGET,
    pending=LEDGER,
    early=LEDGER,
    settled=LEDGER,
    texts=LEDGER,
    classes_named=np.int64,
    marks=LEDGER,  # for each key, as `since`, the latest target time that is settled and forgotten
    series=LEDGER,
    horizons=LEDGER,
    pools=LEDGER,
    members=TABLE,
    slots=TABLE,
    heap=HEAP,
)
"""All that a snapshot holds, besides the config and the slots' names."""

APPOINTMENT = record(label_time=np.float64, position=np.int32, ticket=np.int32)

INDEXES = record(
    schedule=TABLE,  # a binary heap, with an APPOINTMENT for each HELD ticket
    queues=LEDGER,  # the HELD_ALONE tickets, by slot
    aliases=LEDGER,  # the tickets that have an id, by target time
    matches=TABLE,  # the tickets that the present label is for
    refusing_period=np.int64,  # the middle of the last period in which no key could make way
)
"""What the join works out from the state, to be quick. No snapshot holds it."""
