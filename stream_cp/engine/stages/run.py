"""The second pass: for each planned step, score, calibrate and detect. Its actions, in order:

1. `ISSUE`: the calibrator sets a threshold for each tail, and the score turns them into bounds.
   The ticket keeps both.
2. `LEARN`: the label is judged against the ticket's bounds, never against newer ones. Its score
   then goes to the calibrator, the window, the add-ons and the detector.
3. `CLOSE` frees the ticket, and `FORGET` clears the slot.

A step changes only its own slot and series, so steps may run in any order that keeps each series'.
"""

import numpy as np

from stream_cp.buffers.window import push, score_of
from stream_cp.config.score import CLASSES, POINT
from stream_cp.engine.core.batch import ALARM, LIVE, OUTCOME
from stream_cp.engine.core.hook_arguments import (
    BAND_SIZE,
    StepCall,
    addon_call,
    band_at,
    bounds_of,
    clip,
    detector_call,
    form_at,
    nearest_whole,
    score_call,
    thresholds_of,
    window_of,
)
from stream_cp.engine.core.layout import (
    ADDON,
    CLOSE,
    FORGET,
    ISSUE,
    LEARN,
    RECALL,
    RELEASED,
    REVISE,
)
from stream_cp.engine.core.ledger import recycle
from stream_cp.engine.core.shared_state import UNSHARED
from stream_cp.engine.core.state import CURRENT, DISOWNED, OUTDATED, SLOT, TICKET
from stream_cp.engine.core.steps import member_at, shown_bands, time_of
from stream_cp.engine.pools.calls import announce, recall_prediction, share_label, share_prediction
from stream_cp.engine.stages.class_sets import covers_each_class
from stream_cp.engine.stages.id_history import recall, remember, remember_time
from stream_cp.engine.stages.served import serve_interval
from stream_cp.engine.stages.slot_reset import clear_slot, clear_ticket
from stream_cp.engine.stages.thresholds import (
    feed_back,
    rank_label,
    select_form,
    set_thresholds,
)
from stream_cp.native.hashing import mix
from stream_cp.native.jit import kernel
from stream_cp.native.pointers import address_of, call_hook, clear_bytes, numbers_at
from stream_cp.native.prefetching import load_some
from stream_cp.native.records import Record
from stream_cp.native.tables import append, cell, row, row_address
from stream_cp.parts import TAIL

OUTCOME_SIZE = OUTCOME.itemsize


@kernel
def run_step(core: Record, batch: Record, step: Record) -> None:
    slot = row(core.state.slots, step.slot, SLOT)
    ticket = row(core.state.pending.rows, step.ticket, TICKET)
    core.event.prediction = step.prediction
    core.event.time = step.timestamp if np.isnan(step.target_time) else step.target_time
    core.event.thresholds = address_of(ticket) + core.wiring.thresholds
    core.event.prior.outline.scale, core.event.pooled, core.event.lean = 0.0, False, False
    if step.form != core.forecast.source.form:
        select_form(core, step.form)
    is_held = step.form != POINT
    if step.actions & ISSUE:
        ticket.labels_before, ticket.standing = slot.labels.count, CURRENT
        _begin(core, step, slot.predictions, 0)
        core.event.stake = step.prediction_stake
        for feature in range(core.rules.features):
            given = numbers_at(row_address(batch.features, step.row), np.float64)
            core.event.features[feature], core.event.texts = given[feature], batch.feature_texts
    if is_held:
        call_hook(form_at(core, step.form).open, StepCall(core, batch, step, slot, ticket))
    load_some(core.event.loads)
    if step.actions & ISSUE:
        ticket.shared = step.note != UNSHARED
        if ticket.shared:
            share_prediction(core, batch, step, ticket)
    is_due = step.actions & ISSUE or (step.actions & LEARN and ticket.standing == OUTDATED)
    if is_due and not covers_each_class(core):
        load_some(core.event.loads)
        set_thresholds(core, slot, ticket)
    if step.actions & ISSUE:
        _issue(core, batch, step, slot, ticket)
    if step.actions & LEARN:
        _learn(core, batch, step, slot, ticket)
    if step.actions & (RECALL | REVISE):
        _show_again(core, batch, step, slot, ticket)
    if is_held:
        call_hook(form_at(core, step.form).close, StepCall(core, batch, step, slot, ticket))
    if step.actions & CLOSE:
        clear_ticket(core, ticket)
        recycle(core.state.pending, step.ticket)
    if step.actions & FORGET:
        clear_slot(core, step.slot)


@kernel
def _begin(core: Record, step: Record, history: Record, is_label: int) -> None:
    """Number a prediction or label within its key, and draw its noise."""
    history.count += 1
    core.event.number = history.count
    seed = member_at(core.state, step.slot).name ^ core.rules.seed
    core.event.entropy = mix(seed, 2 * history.count + is_label)


@kernel
def _issue(core: Record, batch: Record, step: Record, slot: Record, ticket: Record) -> None:
    load_some(core.event.loads)
    if step.form == POINT:
        issue_intervals(core, batch, step, slot, ticket)
    else:
        call_hook(form_at(core, step.form).issue, StepCall(core, batch, step, slot, ticket))
    for index in range(core.wiring.addons.size):
        addon = row(core.wiring.addons, index, ADDON)
        if addon.announce:
            call_hook(addon.announce, addon_call(core, batch, step, slot, ticket, addon))
    if ticket.shared:
        announce(core, batch, step)
    _detect(core, batch, step, slot, core.wiring.see_prediction, False)


@kernel
def issue_intervals(
    core: Record, batch: Record, step: Record, slot: Record, ticket: Record
) -> None:
    rules, bands = core.rules, row_address(batch.bands, step.row)
    for first in range(0, core.calibration.tails.size, core.calibration.sides):
        level = row(core.calibration.tails, first, TAIL).level
        band, bounds = band_at(bands, level), bounds_of(core, ticket, level)
        band.lower, band.upper = -np.inf, np.inf
        for tail in range(first, first + core.calibration.sides):
            if row(core.calibration.tails, tail, TAIL).side > 0:
                band.upper = thresholds_of(core, ticket)[tail]
            else:
                band.lower = -thresholds_of(core, ticket)[tail]
        call_hook(core.wiring.bound, score_call(core, slot, band))
        if core.event.whole:
            band.lower, band.upper = nearest_whole(band.lower, band.upper)
        if band.lower <= band.upper and band.lower < np.inf and band.upper > -np.inf:
            bounds[0], bounds[1] = clip(rules, band.lower), clip(rules, band.upper)
        else:
            bounds[0], bounds[1] = np.inf, -np.inf
        if batch.served.size:
            serve_interval(core, batch, step, ticket, level)
        _show(core, ticket, level, band)


@kernel
def _show(core: Record, ticket: Record, level: int, band: Record) -> None:
    """Write out an issued interval. An empty one is shown as the prediction alone."""
    bounds = bounds_of(core, ticket, level)
    band.empty, band.form = bounds[0] > bounds[1], POINT
    if band.empty:
        band.lower = band.upper = clip(core.rules, core.event.prediction)
    else:
        band.lower, band.upper = bounds[0], bounds[1]


@kernel
def _show_again(core: Record, batch: Record, step: Record, slot: Record, ticket: Record) -> None:
    if step.form != POINT:
        call_hook(form_at(core, step.form).recall, StepCall(core, batch, step, slot, ticket))
        return
    for level in range(core.rules.levels):
        band, bounds = band_at(shown_bands(batch, step), level), bounds_of(core, ticket, level)
        _show(core, ticket, level, band)
        if step.actions & REVISE:
            band.covered = (bounds[0] <= step.label) & (step.label <= bounds[1])


@kernel
def _learn(core: Record, batch: Record, step: Record, slot: Record, ticket: Record) -> None:
    event, heap, window = core.event, core.state.heap, window_of(core, slot)
    outcome = row(batch.outcomes, step.outcome, OUTCOME)
    bands = address_of(outcome) + OUTCOME_SIZE
    event.label = event.value = step.label
    event.loss = cell(batch.losses, step.row, np.float64) if batch.losses.size else np.nan
    if step.actions & RELEASED:
        event.loss = ticket.loss
    event.lag = np.int32(slot.labels.count - ticket.labels_before)
    if step.form == POINT:
        _judge(core, slot, ticket, bands)
    else:
        call_hook(form_at(core, step.form).judge, StepCall(core, batch, step, slot, ticket))
    main = band_at(bands, 0)
    event.covered, event.lower, event.upper = main.covered, main.lower, main.upper
    core.state.counters.covered += event.covered & (batch.mode == LIVE)
    if ticket.standing != DISOWNED:
        _begin(core, step, slot.labels, 1)
    else:
        event.entropy = mix(ticket.entry.id_low, core.rules.seed)
    event.score = score_of(core.calibration.windowing, event.value)
    if event.recentred:
        event.score = event.residual
    if step.note != UNSHARED and ticket.standing != DISOWNED:
        recall_prediction(core, batch, step, ticket)
    load_some(core.event.loads)
    is_calibrated_by_key = not covers_each_class(core)
    if is_calibrated_by_key or ticket.standing == DISOWNED:
        outcome.p_value = event.p_value = rank_label(core, slot, ticket)
    outcome.evidence = 0
    if core.wiring.addons.size:
        start = bands + core.rules.levels * BAND_SIZE
        clear_bytes(start, address_of(outcome) + batch.outcomes.stride - start)
    if ticket.standing == DISOWNED:
        return

    load_some(core.event.loads)
    if is_calibrated_by_key:
        feed_back(core, slot, ticket, bands, ticket.standing)
        if not event.lean:
            push(heap, core.calibration.windowing, window, event.value)
    if core.forecast.gives == CLASSES:
        call_hook(form_at(core, step.form).teach, StepCall(core, batch, step, slot, ticket))
    for index in range(core.wiring.addons.size):
        addon = row(core.wiring.addons, index, ADDON)
        call_hook(addon.judge, addon_call(core, batch, step, slot, ticket, addon))
    slot.covered += event.covered
    event.stake, alarms = step.label_stake, batch.alarms.size
    _detect(core, batch, step, slot, core.wiring.see_label, True)
    outcome.evidence = event.evidence
    if step.note != UNSHARED:
        share_label(core, batch, step, bands, alarms if batch.alarms.size > alarms else -1)


@kernel
def _judge(core: Record, slot: Record, ticket: Record, bands: int) -> None:
    """Hold the label against the intervals that were issued for it, and score it."""
    event = core.event
    for level in range(core.rules.levels):
        band, bounds = band_at(bands, level), bounds_of(core, ticket, level)
        _show(core, ticket, level, band)
        band.covered = (bounds[0] <= event.label) & (event.label <= bounds[1])
    call_hook(core.wiring.measure, score_call(core, slot, band_at(bands, 0)))


@kernel
def _detect(
    core: Record, batch: Record, step: Record, slot: Record, hook: int, is_label: bool
) -> None:
    event = core.event
    load_some(event.loads)
    event.change, event.evidence, event.is_end = 0, 0.0, False
    history = slot.labels if is_label else slot.predictions
    times = slot.label_times if is_label else slot.prediction_times
    remember(core.state.heap, history, batch, step, event.lean)
    if hook:
        if not event.lean:
            remember_time(core.state.heap, history, times, time_of(batch, step))
        call_hook(hook, detector_call(core, batch, slot))
    load_some(event.loads)
    if event.change and batch.mode == LIVE:
        alarm = row(batch.alarms, append(batch.alarms), ALARM)
        alarm.row, alarm.slot, alarm.evidence = step.row, step.slot, event.evidence
        alarm.outcome, alarm.shared = step.outcome if is_label else -1, False
        alarm.note = step.note if is_label else UNSHARED
        recall(core.state.heap, history, times, event.change, alarm)
        core.state.counters.alarms += not event.is_end
