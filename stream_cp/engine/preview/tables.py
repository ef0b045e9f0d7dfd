"""A threshold table: all that is needed to issue one slot's intervals, as a short run of floats.

It starts with a `HEADER`. Each of its rows is then a *knot*, a *fresh* threshold for each tail, and
a *stale* one for each tail. Knots rise.

- A point forecast's knots are predictions. Fresh thresholds are for the slot's next prediction, and
  stale ones for one long after it.
- The knots of classes are their codes, and then infinity for any other class. Fresh thresholds are
  a class's own. Stale ones are those that the young classes share, or NaN if it is not young.
- Any other output has one row, with the same thresholds twice. They are on the output's own score.

Tables are stored in Kafka, so a change to any of this needs a new version of those records.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_cp.native.jit import kernel
from stream_cp.native.pointers import numbers_at
from stream_cp.native.records import record

HEADER = record(
    form=np.float64,
    whole=np.float64,  # 1 if ends are rounded to whole numbers
    rounds=np.float64,  # 1 if ends give way by their last bits
    next_time=np.float64,  # when the next prediction is due, or else the last came; or NaN
    gap=np.float64,  # the usual seconds between two predictions
)
HEADER_SIZE, HEADER_WORDS = HEADER.itemsize, HEADER.itemsize // 8
KNOT, FRESH = 0, 1  # places in a row. The stale thresholds follow the fresh ones


class Tables(NamedTuple):
    """Threshold tables, end to end. One of length 0 stands for a slot that has none."""

    lengths: NDArray[np.int32]
    words: NDArray[np.float64]


@kernel
def row_words(tails: int) -> int:
    return 1 + 2 * tails


@kernel
def row_at(table: int, tails: int, index: int) -> Any:
    """The floats of one row of the table at this address."""
    return numbers_at(table + HEADER_SIZE + 8 * index * row_words(tails), np.float64)
