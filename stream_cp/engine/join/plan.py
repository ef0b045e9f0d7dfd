"""The join's loop: take a batch's events in order, and plan the steps that they call for."""

import numpy as np

from stream_cp.engine.core import rejections
from stream_cp.engine.core.batch import HAS_LABEL, HAS_PREDICTION, LIVE
from stream_cp.engine.core.layout import CORE
from stream_cp.engine.core.steps import has_enough_steps, has_step_room
from stream_cp.engine.join.admission import (
    default_label,
    find_flaw,
    find_prediction_flaw,
    find_time_flaw,
    form_of,
)
from stream_cp.engine.join.capacity import keep_within_memory
from stream_cp.engine.join.event import NO_ROOM, PAUSE, Timed, read_event
from stream_cp.engine.join.expiry import expire
from stream_cp.engine.join.labels import take_label
from stream_cp.engine.join.memory import must_measure
from stream_cp.engine.join.predictions import take_prediction
from stream_cp.engine.join.prefetch import load_coming_events
from stream_cp.engine.join.settling import flush
from stream_cp.native.jit import kernel
from stream_cp.native.pointers import numbers_at, record_at
from stream_cp.native.records import Record
from stream_cp.native.tables import cell


def plan(batch: Record) -> int:
    """Plan the next stretch of the batch. 0 if a table must grow first."""
    return _plan(record_at(batch.core, CORE), batch, None)


def timed_plan(batch: Record) -> int:
    """`plan`, for an engine that keeps times."""
    core = record_at(batch.core, CORE)
    if batch.is_flush:
        return flush(core, batch) != NO_ROOM
    return _plan(core, batch, True)


@kernel
def _plan(core: Record, batch: Record, timed: Timed) -> bool:
    while True:
        if batch.expiring and not expire(core, batch, timed):
            return False
        batch.expiring = False
        if batch.planned == batch.size or has_enough_steps(core, batch):
            return True
        verdict = _take(core, batch, batch.planned, timed)
        if verdict < 0:
            return verdict == PAUSE
        numbers_at(batch.verdicts.address, np.uint8)[batch.planned] = verdict
        batch.planned, batch.releasing = batch.planned + 1, False
        core.state.position += batch.mode == LIVE
        batch.rejected += verdict > rejections.ACCEPTED
        batch.expiring = batch.mode == LIVE and verdict <= rejections.ACCEPTED


@kernel
def _take(core: Record, batch: Record, at: int, timed: Timed) -> int:
    flags, form = cell(batch.flags, at, np.uint8), form_of(batch, at)
    flaw = find_flaw(core.rules, batch, at, flags)
    if not flaw and flags & HAS_PREDICTION:
        flaw = find_prediction_flaw(core, batch, at, flags, form)
    if flaw:
        return flaw
    has_label = flags & HAS_LABEL != 0 or not np.isnan(default_label(core, form))
    if batch.mode != LIVE and not (flags & HAS_PREDICTION and has_label):
        return rejections.ACCEPTED  # history teaches only where it has both
    if not has_step_room(core, 3):
        return NO_ROOM
    event = read_event(core, batch, at, flags, form, timed)
    if timed is not None:
        load_coming_events(core, batch, at)
        flaw = find_time_flaw(core.rules, event, batch.mode == LIVE)
    if flaw:
        return flaw
    if must_measure(core) and not batch.releasing:
        if core.steps.size:
            return PAUSE
        keep_within_memory(core, timed)
    if not flags & HAS_PREDICTION:
        return take_label(core, batch, event, timed)
    return take_prediction(core, batch, event, timed)
