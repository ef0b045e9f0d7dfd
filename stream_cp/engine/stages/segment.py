"""Running a stretch of a segment's steps, for as long as there is room for what they may add."""

from stream_cp.engine.core.class_reports import MOST_LISTED, PERFORMANCE_WORDS
from stream_cp.engine.core.hook_arguments import form_at
from stream_cp.engine.core.layout import CORE, ISSUE, RECALL
from stream_cp.engine.core.state import TICKET
from stream_cp.engine.core.steps import FEW_SLOTS, step_in_order
from stream_cp.engine.stages.held_outputs import held_by
from stream_cp.engine.stages.prefetch import look_ahead
from stream_cp.engine.stages.run import run_step
from stream_cp.engine.stages.served import count_served
from stream_cp.native.heap import owner_of
from stream_cp.native.jit import kernel
from stream_cp.native.pointers import record_at
from stream_cp.native.records import Record
from stream_cp.native.tables import has_room, row
from stream_cp.scores.forecast import SOURCE


def run_steps(batch: Record) -> int:
    """Run the steps from `segment.next` up to `segment.stop`. 0 if a table must grow first."""
    core = record_at(batch.core, CORE)
    segment = core.segment
    while segment.next < segment.stop:
        step = step_in_order(core, segment.next)
        if not _fits(core, batch, step):
            return 0
        if core.state.live > FEW_SLOTS:
            look_ahead(core, batch)
        step.ticket = step.ticket or segment.spare_ticket
        run_step(core, batch, step)
        segment.next += 1
    return 1


@kernel
def _fits(core: Record, batch: Record, step: Record) -> bool:
    """Whether there is room for all that a step may allocate or put out."""
    words = core.rules.heap_words
    if step.form and step.actions & (ISSUE | RECALL) and batch.sources.size:
        values = row(batch.sources, step.row, SOURCE).length + 1 + count_served(core, batch, step)
        words += values * core.rules.value_words
        if not has_room(batch.pieces, values * core.rules.levels):
            return False
    elif step.form and not step.actions & ISSUE:  # a packed output is unpacked
        ticket = row(core.state.pending.rows, step.ticket, TICKET)
        words += held_by(core, ticket).length * core.rules.value_words
    if step.form:
        words += form_at(core, step.form).heap_words + 2 * PERFORMANCE_WORDS
        if not (has_room(batch.class_reports, 2) and has_room(batch.chances, MOST_LISTED)):
            return False
    return has_room(owner_of(core.state.heap).words, words) and has_room(batch.alarms, 2)
