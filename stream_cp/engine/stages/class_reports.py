"""Reporting a classifier's outputs for the figures, and learning what its probabilities mean."""

import math

from stream_cp.engine.core.class_reports import (
    CHANCE,
    CLASS_REPORT,
    MOST_LISTED,
    PERFORMANCE,
    PERFORMANCE_WORDS,
)
from stream_cp.engine.core.hook_arguments import band_at
from stream_cp.engine.core.state import DISOWNED
from stream_cp.engine.core.steps import OUTCOME_SIZE
from stream_cp.engine.stages.held_outputs import held_by
from stream_cp.native.heap import block_address, resize
from stream_cp.native.jit import kernel
from stream_cp.native.pointers import record_at
from stream_cp.native.records import Record
from stream_cp.native.tables import append, row, row_address
from stream_cp.performance import harm
from stream_cp.performance.recalibration import learn, recalibrate
from stream_cp.rank import conformal_rank
from stream_cp.scores.classes import find_class, top_class
from stream_cp.scores.forecast import support_of, values_of


@kernel
def report_prediction(
    core: Record, batch: Record, step: Record, slot: Record, ticket: Record
) -> None:
    report, state = _start(core, batch, step, -1), _state_of(core, slot)
    report.recalibrated = recalibrate(state.recalibration, report.chance)
    held_by(core, ticket).numbers[0] = report.recalibrated  # classes have no number of their own
    _mark_uncalibrated(core, ticket, row_address(batch.bands, step.row))
    threshold = core.rules.decision_threshold if report.binary else math.nan
    harm.see(state.watch, state.recalibration, report.chance, threshold, core.forecast.harm)


@kernel
def report_label(core: Record, batch: Record, step: Record, slot: Record, ticket: Record) -> None:
    report, label = _start(core, batch, step, step.outcome), core.event.label
    chances, codes = values_of(core.forecast), support_of(core.forecast)
    report.recalibrated, report.label = held_by(core, ticket).numbers[0], label
    report.happened = label == (core.rules.positive_class if report.binary else report.decision)
    report.first, report.listed = batch.chances.size, len(codes) * (len(codes) <= MOST_LISTED)
    label_chance = squares = 0.0
    for at in range(len(codes)):
        label_chance = chances[at] if codes[at] == label else label_chance
        squares += chances[at] * chances[at]
        if report.listed:
            listed = row(batch.chances, append(batch.chances), CHANCE)
            listed.code, listed.chance = codes[at], chances[at]
    report.label_chance = label_chance
    report.brier = (squares + 1 - 2 * label_chance) / (2 if len(codes) == 2 else 1)
    _mark_uncalibrated(core, ticket, row_address(batch.outcomes, step.outcome) + OUTCOME_SIZE)
    if ticket.standing != DISOWNED:
        learn(_state_of(core, slot).recalibration, report.chance, report.happened)


@kernel
def _start(core: Record, batch: Record, step: Record, outcome: int) -> Record:
    forecast = core.forecast
    report = row(batch.class_reports, append(batch.class_reports), CLASS_REPORT)
    report.slot, report.outcome, report.classes = step.slot, outcome, forecast.source.length
    watched = find_class(forecast, core.rules.positive_class) if report.classes == 2 else -1
    report.binary = watched >= 0
    if report.binary:
        is_flagged = values_of(forecast)[watched] >= core.rules.decision_threshold
        decided = watched if is_flagged else 1 - watched
    else:
        watched = decided = top_class(forecast)
    report.chance = min(max(values_of(forecast)[watched], 0.0), 1.0)
    report.decision = support_of(forecast)[decided]
    return report


@kernel
def _mark_uncalibrated(core: Record, ticket: Record, bands: int) -> None:
    band, labels = band_at(bands, 0), ticket.labels_before
    too_few = labels >= 0 and conformal_rank(labels, core.rules.coverage) > labels
    band.uncalibrated = too_few and band.size == core.forecast.source.length


@kernel
def _state_of(core: Record, slot: Record) -> Record:
    if not slot.performance.block:
        resize(core.state.heap, slot.performance, PERFORMANCE_WORDS)
    return record_at(block_address(core.state.heap, slot.performance.block), PERFORMANCE)
