"""What a key keeps for its default sets of classes; `stages.class_sets` says how it is used."""

import numpy as np

from stream_cp.buffers.sorted_table import SORTED_TABLE
from stream_cp.native.records import record

OWN_THRESHOLDS = record(
    untested_until=np.int32,  # until the key had this many labels, sets did not rest on them
    ready=np.bool_,
    _=(np.float64, 0),
)
"""For each class. A threshold for each tail follows."""

SHARED_SCORES = record(table=SORTED_TABLE)
SCORES, CODES, ARRIVALS, SHARED_COLUMNS = range(4)
TAIL_SCORES = 5  # a class is rare until this many of its scores lie beyond its threshold
MOST_SHARED_SCORES = 1000
