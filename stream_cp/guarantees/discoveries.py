"""Outliers in a stream, with the false discovery rate under control at every time.

A key's first scores are its reference of inliers. It never changes: outliers in a sliding window
would hide each other. Each later score's p-value is tested by LORD++ (Ramdas, Yang, Wainwright and
Jordan 2017), which spends a budget bit by bit and earns more with each discovery. Its spending
sequence here is a mixture of geometric ones, so all past discoveries fit in a few sums.

LORD++ needs independent p-values, and these share a reference. Given the reference they are
independent, and too small by at most a factor whose mean is 1 + 1/4 + 1/9 + ... < pi^2 / 6. So
the rule runs at the asked rate divided by that.
"""

import math
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stream_cp.addons import Addon, AddonCall
from stream_cp.buffers.sorted_table import (
    SORTED_TABLE,
    add_row,
    check_table,
    column,
    reuse_row,
    table_words,
)
from stream_cp.buffers.sorting import count_under, count_up_to
from stream_cp.config import Config
from stream_cp.config.score import POINT
from stream_cp.native.hashing import uniform
from stream_cp.native.jit import kernel
from stream_cp.native.records import Record, record

SHARED_REFERENCE = math.pi**2 / 6
# The budget (alpha-wealth) is kept in parts, `pools`. What it earns is `SPLIT` among them, and each
# test spends these shares of what they have left.
RATES = (1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6)
SPLIT = (0.25, 0.4, 0.2, 0.05, 0.05, 0.05)

SETTINGS = record(rate=np.float64, reference=np.int64)
STATE = record(reference=SORTED_TABLE, pools=(np.float64, len(RATES)), discoveries=np.int64)
JUDGED = record(p_value=np.float64, tested=np.bool_, outlier=np.bool_)


def judge(c: AddonCall) -> None:
    state, table = c.state, c.state.reference
    score = c.event.error if c.forecast.source.form == POINT else c.event.score
    if table.rows < c.settings.reference:
        reuse_row(c.heap, table, 1, add_row(c.heap, table, 1, c.settings.reference), score)
        if table.rows == c.settings.reference:
            _earn(state, c.settings.rate / 2)
        return
    reference = column(c.heap, table, 0)
    below, up_to = count_under(reference, score), count_up_to(reference, score)
    ties = uniform(c.event.entropy, 2) * (up_to - below + 1)
    c.judged.p_value, c.judged.tested = (table.rows - up_to + ties) / (table.rows + 1), True
    if c.judged.p_value <= _spend(state):
        c.judged.outlier = True
        _earn(state, c.settings.rate if state.discoveries else c.settings.rate / 2)
        state.discoveries += 1


@kernel
def _earn(state: Record, amount: float) -> None:
    for pool in range(len(SPLIT)):
        state.pools[pool] += amount * SPLIT[pool]


@kernel
def _spend(state: Record) -> float:
    level = 0.0
    for pool in range(len(RATES)):
        spent = state.pools[pool] * RATES[pool] * (state.pools[pool] > 1e-100)  # no slow subnormals
        state.pools[pool] -= spent
        level += spent
    return level


def _columns(judged: NDArray[Any]) -> dict[str, Any]:
    return {
        "outlier": judged["outlier"],
        "outlier_p_value": pa.array(judged["p_value"], mask=~judged["tested"]),
    }


def build(config: Config) -> Addon:
    fdr, reference = config.outliers.fdr or 0.0, config.outliers.reference
    return Addon(
        {"judge": judge},
        SETTINGS,
        {"rate": fdr / SHARED_REFERENCE, "reference": reference},
        STATE,
        heap_words=table_words(1, reference),
        check=lambda stored: check_table(stored.under("state.reference"), 1, reference),
        judged=JUDGED,
        judged_columns=_columns,
    )
