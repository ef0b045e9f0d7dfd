"""The core: the one record through which kernels reach the state, the rules and the parts."""

import numpy as np

from stream_cp.buffers.windowing import WINDOWING
from stream_cp.engine.core.alarm_budget import TERMS
from stream_cp.engine.core.shared_state import SHARING
from stream_cp.engine.core.state import INDEXES, STATE
from stream_cp.native.records import record
from stream_cp.native.tables import TABLE
from stream_cp.parts import EVENT
from stream_cp.scores.forecast import FORECAST

# What a step does.
ISSUE, LEARN, CLOSE, FORGET = (1 << bit for bit in range(4))
# It may instead show a ticket's interval again, for a repeat or against a revised label. A label
# that it learns may have been released from the ticket, and so not be in the step's row.
RECALL, REVISE, RELEASED = (1 << bit for bit in range(4, 7))
# What a snapshot under way has yet to save: nothing, some slots and tickets, or everything.
ALL_SAVED, ROWS_UNSAVED, JOIN_UNSAVED = range(3)

STEP = record(
    actions=np.int16,
    form=np.int16,
    row=np.int32,
    slot=np.int32,
    ticket=np.int32,  # 0 is a spare row, for a prediction that does not wait
    outcome=np.int64,
    is_alone=np.bool_,  # in its pool
    note=np.int64,  # its row among the notes for its pool, or `UNSHARED` or `NO_NOTE`
    id=np.int64,
    prediction=np.float64,
    label=np.float64,
    prediction_stake=np.float64,
    label_stake=np.float64,
    timestamp=np.float64,  # these two are the prediction's, or NaN
    target_time=np.float64,
)
"""One piece of work on one slot."""

RULES = record(
    seed=np.int64,
    minimum=np.float64,
    maximum=np.float64,
    wait=np.float64,
    ticket_wait=np.float64,  # `matures`, if that is set
    idle=np.float64,
    leap=np.float64,
    label_delay=np.float64,
    matures=np.float64,
    default_label=np.float64,  # NaN if there is none
    default_code=np.float64,
    memory=np.int64,
    most_keys=np.int64,
    most_pending=np.int64,
    pending_per_key=np.int64,  # this many more may wait for each further key
    most_early=np.int64,
    most_settled=np.int64,
    # Up to this many, nothing expires.
    safe_keys=np.int64,
    safe_pending=np.int64,
    safe_early=np.int64,
    terms=TERMS,
    never_empty=np.bool_,
    per_class=np.bool_,
    by_class=np.bool_,
    positive_class=np.float64,  # its code
    coverage=np.float64,
    decision_threshold=np.float64,
    own_scores=np.int64,  # that end a class's youth; 0 unless sets are the default ones
    all_but_positive=np.float64,  # the code of the negative class if it has no name, or NaN
    most_values=np.int64,
    levels=np.int64,
    features=np.int64,
    heap_words=np.int64,  # the most that a step allocates; and more for each of an output's values
    value_words=np.int64,
)

CALIBRATION = record(
    **dict.fromkeys(("prefetch", "prepare", "issue", "rank", "learn", "absorb"), np.int64),
    settings=np.int64,
    tails=TABLE,
    sides=np.int64,
    signed=np.bool_,
    windowing=WINDOWING,
)
"""A calibrator, set up for point forecasts or for the one-sided scores of other outputs."""

FORM = record(
    **dict.fromkeys(("inspect", "digest", "bound", "measure"), np.int64),  # the score's hooks
    **dict.fromkeys(
        ("open", "issue", "judge", "teach", "recall", "close"), np.int64
    ),  # see `stages.set_hooks`
    settings=np.int64,
    gives=np.int64,
    lists=np.int64,
    spare_lists=np.int64,
    recentred=np.bool_,  # see `stages.recentred`
    heap_words=np.int64,  # the most that a step allocates for it, besides its values
)

ADDON = record(
    announce=np.int64,
    judge=np.int64,
    settings=np.int64,
    # Offsets in the rows of a slot, a ticket, the bands and the outcomes:
    state=np.int64,
    frozen=np.int64,
    announced=np.int64,
    judged=np.int64,
)

WIRING = record(
    # Addresses; 0 if the part has no such hook.
    **dict.fromkeys(("bound", "measure", "see_prediction", "see_label"), np.int64),
    score_settings=np.int64,
    detector_settings=np.int64,
    forms=TABLE,
    addons=TABLE,
    # Offsets in a slot's row:
    score=np.int64,
    detector=np.int64,
    classes=np.int64,
    shared_scores=np.int64,
    window=np.int64,
    own_thresholds=np.int64,
    calibrator=np.int64,
    tracks=np.int64,
    track_size=np.int64,
    blocks=TABLE,
    directories=TABLE,
    # Offsets in a ticket's row:
    bounds=np.int64,
    thresholds=np.int64,
    frozen=np.int64,
    issued=np.int64,
    issued_size=np.int64,
    ticket_blocks=TABLE,
    ticket_block_bytes=np.int64,  # that those may hold
)

SEGMENT = record(
    is_open=np.bool_,  # whether all its steps are scheduled, and sorted if need be
    wants_threads=np.bool_,
    # Empty unless it is sorted: the steps' numbers in order, each one's group, and where those end.
    order=TABLE,
    groups=TABLE,
    group_ends=TABLE,
    # Places in that order:
    next=np.int64,
    stop=np.int64,
    loaded_series=np.int64,  # the last that `stages.prefetch` asked for
    spare_ticket=np.int64,  # the row that stands in for row 0, in a worker's copy
)
"""The steps between `sharing.start` and `sharing.end`, as the stages run them."""

CORE = record(
    state=STATE,
    indexes=INDEXES,
    # The addresses of `join.plan.plan`, of `timed_plan` once it is needed, and of `run_steps`:
    plan=np.int64,
    timed_plan=np.int64,
    run_steps=np.int64,
    rules=RULES,
    wiring=WIRING,
    point_calibration=CALIBRATION,
    other_calibration=CALIBRATION,
    calibration=CALIBRATION,  # a copy of the one that goes with `forecast`
    forecast=FORECAST,
    listing=np.int64,  # the block of the classes that were packed last
    sharing=SHARING,
    steps=TABLE,
    segment=SEGMENT,
    running=np.bool_,
    saving=np.int8,
    failed=np.bool_,  # an exception has left an event half done
    event=EVENT,
)
