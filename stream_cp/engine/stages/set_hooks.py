"""The stages of a step whose output is richer than a point.

They are hooks, so that an engine which only meets point forecasts never compiles them.
"""

from stream_cp.config.score import CLASSES
from stream_cp.engine.core.batch import OUTCOME
from stream_cp.engine.core.hook_arguments import StepCall
from stream_cp.engine.core.layout import CLOSE, ISSUE, LEARN
from stream_cp.engine.core.steps import OUTCOME_SIZE
from stream_cp.engine.stages.class_reports import report_label, report_prediction
from stream_cp.engine.stages.class_sets import (
    covers_each_class,
    find_levels,
    keep_score,
    teach_own_class,
)
from stream_cp.engine.stages.classwise import set_class_thresholds, teach_class
from stream_cp.engine.stages.held_outputs import held_by, hold, recall_held, release_held
from stream_cp.engine.stages.packed_outputs import pack, unpack
from stream_cp.engine.stages.recentred import offer_hints
from stream_cp.engine.stages.sets import issue_sets, judge_sets, recall_sets
from stream_cp.native.pointers import address_of, clear_bytes
from stream_cp.native.tables import row, row_address


def open_output(c: StepCall) -> None:
    if c.step.actions & ISSUE:
        hold(c.core, c.batch, c.step, c.ticket)
    elif held_by(c.core, c.ticket).listing:
        unpack(c.core, c.batch, c.step, c.ticket)
    else:
        recall_held(c.core, c.step, c.ticket)
    if c.core.event.recentred:
        offer_hints(c.core, c.batch, c.step, c.slot, c.ticket)


def issue(c: StepCall) -> None:
    if c.core.rules.per_class:
        set_class_thresholds(c.core, c.slot, c.ticket)
    elif covers_each_class(c.core):
        find_levels(c.core, c.slot, c.ticket)
        if c.step.ticket:  # no calibrator fills these in, and stale bytes would reach a snapshot
            wiring = c.core.wiring
            clear_bytes(address_of(c.ticket) + wiring.frozen, wiring.issued - wiring.frozen)
    issue_sets(c.core, c.batch, c.step, c.slot, c.ticket)
    if c.core.forecast.gives == CLASSES:
        report_prediction(c.core, c.batch, c.step, c.slot, c.ticket)


def judge(c: StepCall) -> None:
    bands = row_address(c.batch.outcomes, c.step.outcome) + OUTCOME_SIZE
    judge_sets(c.core, c.batch, c.step, c.slot, c.ticket, bands)
    if c.core.forecast.gives == CLASSES and c.step.actions & LEARN:
        report_label(c.core, c.batch, c.step, c.slot, c.ticket)


def teach(c: StepCall) -> None:
    bands = row_address(c.batch.outcomes, c.step.outcome) + OUTCOME_SIZE
    if c.core.rules.by_class:
        teach_class(c.core, c.slot, c.ticket, bands)
    elif covers_each_class(c.core):
        outcome = row(c.batch.outcomes, c.step.outcome, OUTCOME)
        outcome.p_value = teach_own_class(c.core, c.slot, c.ticket, bands)
        c.core.event.p_value = outcome.p_value
        keep_score(c.core, c.slot)


def recall(c: StepCall) -> None:
    recall_sets(c.core, c.batch, c.step, c.ticket)


def close(c: StepCall) -> None:
    if c.step.actions & CLOSE or not c.step.ticket:
        release_held(c.core, c.ticket)
    elif c.core.forecast.gives == CLASSES:
        pack(c.core, c.ticket)


HOOKS = {
    "open": open_output,
    "issue": issue,
    "judge": judge,
    "teach": teach,
    "recall": recall,
    "close": close,
}
