"""The record that the compiled calls share with Python: a batch's one row, and what they need."""

import numpy as np

from stream_cp.engine.core.batch import LONGEST_TEXT, POOL_NAME
from stream_cp.native.records import record
from stream_cp.parts import MOST_INPUTS, TEXT
from stream_cp.scores.forecast import SOURCE

INTEGER_TYPES = (int, np.int64, np.int32)
NUMBER_TYPES = (float, np.float64, np.float32, *INTEGER_TYPES)
WORD_TYPES = (str, bool, np.str_, np.bool_)  # as classes or features, these are text
LONGEST_LIST = 4096  # a longer one takes the general way, whose fixed cost no longer matters
UNREAD, NO_OUTCOME = -1, 0

ROW = record(
    flags=np.uint8,
    slots=np.int32,
    timestamps=np.float64,
    target_times=np.float64,
    label_times=np.float64,
    predictions=np.float64,
    labels=np.float64,
    losses=np.float64,
    classes=np.float64,
    pools=np.int32,
    ids=np.int64,
    id_offsets=(np.int64, 2),
    id_text=(np.uint8, LONGEST_TEXT),
)
"""One event. Each field is the table of its name in a `BATCH`."""

OBJECTS = record(
    **dict.fromkeys(("none", "text", "list", "tuple", "dict", "array"), np.int64),  # types
    **dict.fromkeys(("doubles", "singles"), np.int64),  # dtypes
    numbers=(np.int64, len(NUMBER_TYPES)),
    words=(np.int64, len(WORD_TYPES)),
    **dict.fromkeys(("known_classes", "known_features", "known_pools"), np.int64),  # see `words`
    known_horizons=np.int64,  # see `horizons`
    **dict.fromkeys(("datetime", "timezone", "zone_info", "utc", "utc_offset"), np.int64),
    **dict.fromkeys(("interval", "outcome", "calibrated", "new_tuple"), np.int64),
    **dict.fromkeys(("issued_curve", "issued_residuals", "issued_attribute"), np.int64),
    **dict.fromkeys(("nothing", "default_key", "coverages", "bounds"), np.int64),
    **dict.fromkeys(("negative", "positive"), np.int64),  # a binary classifier's classes
)
"""The `id` of each Python object that the kernels use."""

LISTS = record(
    values=(np.float64, LONGEST_LIST),
    support=(np.float64, LONGEST_LIST),
    classes=(np.int64, LONGEST_LIST),  # the `id` of each one's name; 0 if that is its place
)

ENTRY = record(
    advance=np.int64,
    batch=np.int64,
    objects=OBJECTS,
    # What the config asks for. An add-on is given by its row in the wiring, or -1:
    distribution=np.int64,
    calibrated=np.int64,
    outliers=np.int64,
    window=np.int64,  # of the distribution
    levels=np.int64,  # that an answer shows
    has_paths=np.bool_,
    takes_losses=np.bool_,
    spells_labels=np.bool_,  # whether a later record may need a class's name
    binary_codes=(np.float64, 2),
    # What has happened:
    keeps_times=np.bool_,
    # The `id` of `NameList.horizon_units()`, and the `id` and length that the list then had:
    horizon_units=record(by_key=np.int64, names=np.int64, count=np.int64),
    closed=np.bool_,  # while a thread holds the lock
    unclaimed=np.int64,  # the receipt for the results in the batch, until Python has read them
    receipts=np.int64,
    position=np.int64,
    unnamed_thread=np.uint32,  # the last to send a prediction with no id
    unnamed_shared=np.bool_,  # whether several have
    # The event:
    row=ROW,
    source=SOURCE,
    lists=np.int64,  # the address of its `LISTS`, once an output has had any
    features=(np.float64, MOST_INPUTS),
    feature_texts=(TEXT, (MOST_INPUTS,)),
    pool_names=POOL_NAME,
)
