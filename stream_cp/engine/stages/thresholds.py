"""Running the calibrator: asking it for thresholds, and telling it how they did."""

import numpy as np

from stream_cp.buffers.window import p_value, sort_window
from stream_cp.config.score import POINT
from stream_cp.engine.core.hook_arguments import (
    band_at,
    calibrator_call,
    form_at,
    thresholds_of,
    window_of,
)
from stream_cp.engine.core.layout import CALIBRATION
from stream_cp.engine.core.state import DISOWNED, OUTDATED, OVERRULED
from stream_cp.engine.stages.served import threshold_as_served
from stream_cp.native.hashing import uniform
from stream_cp.native.jit import kernel
from stream_cp.native.pointers import address_of, ask_hook, call_hook, move_bytes
from stream_cp.native.prefetching import load_some
from stream_cp.native.records import Record
from stream_cp.native.tables import TABLE, row
from stream_cp.parts import TAIL

CALIBRATION_SIZE, TABLE_SIZE = CALIBRATION.itemsize, TABLE.itemsize


@kernel
def select_form(core: Record, form: int) -> None:
    """Set the calibrator up for steps of this form."""
    event = core.event
    event.recentred, event.spread = form_at(core, form).recentred, 0.0
    chosen = core.point_calibration if form == POINT or event.recentred else core.other_calibration
    move_bytes(address_of(event.tails), address_of(chosen.tails), TABLE_SIZE)
    move_bytes(address_of(core.calibration), address_of(chosen), CALIBRATION_SIZE)
    core.forecast.source.form, core.forecast.gives = form, form_at(core, form).gives
    core.forecast.spread, core.event.gives = 1.0, core.forecast.gives


@kernel
def set_thresholds(core: Record, slot: Record, ticket: Record) -> None:
    calibration, thresholds, sides = (
        core.calibration,
        thresholds_of(core, ticket),
        core.calibration.sides,
    )
    if calibration.prepare:
        call_hook(calibration.prepare, calibrator_call(core, slot, ticket, 0))
        load_some(core.event.loads)
    for tail in range(core.calibration.tails.size):
        threshold = ask_hook(calibration.issue, calibrator_call(core, slot, ticket, tail))
        # A wider level contains the narrower ones.
        thresholds[tail] = max(threshold, thresholds[tail - sides]) if tail >= sides else threshold


@kernel
def rank_label(core: Record, slot: Record, ticket: Record) -> float:
    """The label's p-value: by the calibrator's own forecast, or else among the window's scores."""
    calibration = core.calibration
    if calibration.rank and ticket.standing != DISOWNED:
        own = ask_hook(calibration.rank, calibrator_call(core, slot, ticket, 0))
        if not np.isnan(own):
            return own
    return rank_in_window(core, slot)


@kernel
def rank_in_window(core: Record, slot: Record) -> float:
    event, calibration = core.event, core.calibration
    sort_window(core.state.heap, calibration.windowing, window_of(core, slot))
    score = event.value if event.recentred else event.score
    two_sided, noise = calibration.signed and not event.recentred, uniform(event.entropy, 0)
    return p_value(core.state.heap, window_of(core, slot), score, two_sided, noise)


@kernel
def feed_back(core: Record, slot: Record, ticket: Record, bands: int, standing: int) -> None:
    """Tell the calibrator how its thresholds did. Unless `OUTDATED`, `bands` were handed out."""
    for index in range(core.calibration.tails.size if core.calibration.learn else 0):
        tail = row(core.calibration.tails, index, TAIL)
        tail.threshold = thresholds_of(core, ticket)[index]
        tail.score = tail.side * core.event.score
        band = band_at(bands, tail.level)
        tail.served = (standing == OVERRULED) & (tail.level == 0)
        if tail.served:
            tail.threshold = threshold_as_served(core, tail, band)
        tail.missed = (tail.score > tail.threshold) & ~((standing != OUTDATED) & band.covered)
        call_hook(core.calibration.learn, calibrator_call(core, slot, ticket, index))
    if core.calibration.absorb:
        call_hook(core.calibration.absorb, calibrator_call(core, slot, ticket, 0))
