"""A batch as the kernels see it: its input tables, and the rows that they write out."""

import numpy as np

from stream_cp.native.records import record
from stream_cp.native.tables import TABLE

LONGEST_TEXT = 256  # bytes in an id, key, version, group or horizon

# What an event has.
HAS_PREDICTION, HAS_LABEL, HAS_ID, TEXT_ID, HAS_KEY, REFUSED = (1 << bit for bit in range(6))
RECEIVED = 1 << 6  # its timestamp is only the time at which it was received
# What a batch is: live events, or history to learn from in silence.
LIVE, HISTORY = range(2)

POOL_NAME = record(hash=np.int64, length=np.int64, text=(np.uint8, LONGEST_TEXT))
"""What events call a pool. A default pool has no name, and a `length` of 0."""

BATCH = record(
    core=np.int64,  # its address
    size=np.int64,
    mode=np.int64,
    # In, a row for each event:
    flags=TABLE,
    slots=TABLE,
    ids=TABLE,
    id_offsets=TABLE,
    id_text=TABLE,
    timestamps=TABLE,
    target_times=TABLE,  # these two have no rows unless some are given
    label_times=TABLE,
    predictions=TABLE,
    labels=TABLE,  # as numbers; NaN for text
    losses=TABLE,  # no rows unless some are given
    classes=TABLE,  # the same labels, as the codes of classes
    class_places=TABLE,  # and as places in the next two; no rows unless labels are text
    class_offsets=TABLE,
    class_text=TABLE,
    features=TABLE,
    pools=TABLE,  # a row of the next, or -1; no rows unless some are named
    pool_names=TABLE,
    feature_texts=TABLE,
    sources=TABLE,  # empty if all outputs are point forecasts
    served=TABLE,  # a SERVING for each event and level; no rows unless some were served
    served_ends=TABLE,
    served_standing=np.int64,  # of a ticket whose own interval they replace
    # Out:
    verdicts=TABLE,
    bands=TABLE,  # a row for each event, with a BAND for each level
    outcomes=TABLE,
    alarms=TABLE,
    pieces=TABLE,
    class_reports=TABLE,
    chances=TABLE,
    revisions=TABLE,  # like outcomes
    origins=TABLE,  # for each outcome and revision; no rows unless the engine keeps times
    texts=TABLE,
    rejected=np.int64,
    indirect=np.int64,  # how many outcomes were released or revised
    is_flush=np.bool_,  # if so, it has one row, which is no event
    to_flush=np.int64,  # how many held labels it may yet release
    # Where to go on from, after a stop for room:
    under_way=np.bool_,
    planned=np.int64,
    releasing=np.bool_,
    expiring=np.bool_,
)

SERVING = record(first=np.int32, count=np.int32)
"""Which rows of `served_ends` were handed out. A negative count leaves the engine's own."""
ENDS = record(lower=np.float64, upper=np.float64)

OUTCOME = record(
    row=np.int32,
    slot=np.int32,
    id=np.int64,  # the same for all versions that predict one id, or one target time
    prediction=np.float64,
    label=np.float64,
    delay=np.float64,
    p_value=np.float64,
    evidence=np.float64,
)
"""A BAND for each level follows, and then each add-on's record."""

SPAN = record(start=np.int64, length=np.int64)
"""Some bytes of a batch's `texts`."""

ORIGIN = record(
    outcome=np.int64,  # a row of the outcomes, or of the revisions
    revised=np.bool_,
    unjudged=np.bool_,  # a revision whose interval is no longer kept
    released=np.bool_,  # whether the event in the outcome's row only let time pass
    label_in_row=np.bool_,
    position=np.int64,  # of the prediction
    target_time=np.float64,
    timestamp=np.float64,  # of the label
    id=np.int64,  # unless it is text
    id_text=SPAN,
    class_text=SPAN,
)
"""Which prediction and label an outcome is of, since they need not be in its row."""

ALARM = record(
    row=np.int32,
    slot=np.int32,
    outcome=np.int64,  # -1 if a prediction raised it
    note=np.int64,  # its step's, if a label raised it; or else below 0
    evidence=np.float64,
    change_time=np.float64,
    change_id=np.int64,
    change_length=np.int64,
    change_text=(np.uint8, LONGEST_TEXT),
    shared=np.bool_,  # whether a pool raised it, in the third pass
    pool=POOL_NAME,  # if so
)
"""The detector's own record follows."""
