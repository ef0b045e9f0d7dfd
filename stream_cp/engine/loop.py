"""The one way into the kernels. It works through a batch in stretches:

1. The join plans a stretch: it takes events in order, changes what keys share, and lists steps.
2. The steps are cut into segments, where a pool publishes what it has learned. With many slots, a
   segment's steps are sorted by series. Each series' own stay in order.
3. The stages run a segment's steps. A step changes only its own series, and only reads its pool.
   So for a large segment `advance` returns, and Python shares the steps among threads.
   One of those first plans the next stretch.
4. The notes that those steps left are folded into the pools, in the order of the events.
5. Before an event is planned or a step is run, there must be room for all that it may add. If not,
   `advance` returns, Python makes room, and the next call goes on from the same place.

So no result depends on where a batch or a stretch ends, on when a table grows, or on threads.
The join and the stages are hooks, called by their addresses, so that each is compiled alone.
"""

from stream_cp.engine.core.layout import CORE, JOIN_UNSAVED
from stream_cp.engine.pools.fold import fold
from stream_cp.engine.pools.schedule import schedule
from stream_cp.engine.pools.sorting import sort_by_series, worth_sorting
from stream_cp.native.jit import kernel
from stream_cp.native.pointers import ask_hook_for_int, move_bytes, record_at
from stream_cp.native.records import Record
from stream_cp.native.tables import row_address

NEEDS_ROOM = -1


def advance(batch: Record) -> int:
    """Work through a batch, or return `NEEDS_ROOM` to be called again after `Engine.finish`
    has grown tables, saved what is about to change, or run a segment on threads.

    Otherwise the result is the number of outcomes, plus two for each alarm, rejection, release or
    revision: so a caller with one event knows from 0 or 1 that nothing is unusual.
    """
    core = record_at(batch.core, CORE)
    if not batch.under_way:
        batch.planned = batch.rejected = batch.outcomes.size = batch.alarms.size = 0
        batch.pieces.size = batch.class_reports.size = batch.chances.size = 0
        batch.revisions.size = batch.origins.size = batch.texts.size = batch.indirect = 0
        batch.under_way = True
    while True:
        if not (core.running or _prepare(core, batch)) or not _run(core, batch):
            return NEEDS_ROOM
        if batch.planned == batch.size and not batch.expiring:
            batch.under_way = False
            return batch.outcomes.size + 2 * (batch.alarms.size + batch.rejected + batch.indirect)


@kernel
def _prepare(core: Record, batch: Record) -> bool:
    if core.saving == JOIN_UNSAVED or not ask_hook_for_int(core.timed_plan or core.plan, batch):
        return False
    core.running = True
    return not core.saving  # the rows that these steps change are saved first


@kernel
def _run(core: Record, batch: Record) -> bool:
    """Run the planned steps, a segment at a time, and fold each segment's notes."""
    sharing, segment = core.sharing, core.segment
    while sharing.start < core.steps.size:
        if not (segment.is_open or _open_segment(core, batch)):
            return False
        if segment.wants_threads or not ask_hook_for_int(core.run_steps, batch):
            return False
        if sharing.notes.size and not fold(core, batch):
            return False
        sharing.start, segment.is_open = sharing.end, False
        segment.order.size = segment.groups.size = segment.group_ends.size = 0
        if 2 * sharing.end >= core.steps.size:
            _drop_steps_run(core)
    core.running = False
    return True


@kernel
def _drop_steps_run(core: Record) -> None:
    steps, sharing = core.steps, core.sharing
    steps.size -= sharing.end
    if steps.size:
        move_bytes(steps.address, row_address(steps, sharing.end), steps.size * steps.stride)
    sharing.start = sharing.end = 0


@kernel
def _open_segment(core: Record, batch: Record) -> bool:
    if not schedule(core, batch) or (worth_sorting(core) and not sort_by_series(core)):
        return False
    segment = core.segment
    segment.next, segment.stop, segment.is_open = 0, core.sharing.end - core.sharing.start, True
    return True
