"""Gathering each series' steps, in their order, so that its state is fetched from memory once.

It is a counting sort of the steps' numbers into *groups*. A group has one series, or several where
there are more series than steps. Threads share a segment out by groups.
"""

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros

from stream_cp.engine.core.layout import STEP
from stream_cp.engine.core.steps import FEW_SLOTS, STEPS_PER_THREAD, member_at
from stream_cp.native.jit import kernel
from stream_cp.native.outlined import outlined_kernel
from stream_cp.native.pointers import clear_bytes
from stream_cp.native.records import Record
from stream_cp.native.tables import cells, has_room, row


@kernel
def worth_sorting(core: Record) -> bool:
    steps, series = core.sharing.end - core.sharing.start, core.state.series.rows.size
    return core.state.live > FEW_SLOTS and steps >= min(2 * series, 2 * STEPS_PER_THREAD)


@outlined_kernel
def sort_by_series(core: Record) -> bool:
    """Fill `core.segment` with the order of the steps. False if a table must grow first."""
    state, segment, first = core.state, core.segment, core.sharing.start
    count = core.sharing.end - first
    groups = 1 << (64 - leading_zeros(np.int64(min(state.series.rows.size, count))))
    if not (
        has_room(segment.order, count)
        & has_room(segment.groups, count)
        & has_room(segment.group_ends, groups)
    ):
        return False
    segment.order.size, segment.groups.size, segment.group_ends.size = count, count, groups
    order, group_of = cells(segment.order, np.int32), cells(segment.groups, np.int32)
    ends, forms = cells(segment.group_ends, np.int32), 0
    clear_bytes(segment.group_ends.address, 4 * groups)
    for index in range(count):  # slots that are in no pool share the spare row of the series
        step = row(core.steps, first + index, STEP)
        group_of[index] = member_at(state, step.slot).membership.rows.series & (groups - 1)
        forms |= step.form
    for index in range(count):
        ends[group_of[index]] += 1
    start = 0
    for group in range(groups):
        ends[group], start = start, start + ends[group]
    for index in range(count):
        order[ends[group_of[index]]] = first + index
        ends[group_of[index]] += 1
    segment.wants_threads = count >= 2 * STEPS_PER_THREAD and not forms
    return True
