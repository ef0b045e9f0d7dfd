"""A threshold for each class: from its own calibrator, or from its weight in a shared one."""

import numpy as np

from stream_cp.buffers.directory import DIRECTORY, entry_for
from stream_cp.buffers.window import push
from stream_cp.engine.core.hook_arguments import thresholds_of, window_of
from stream_cp.engine.core.state import OUTDATED, SLOT
from stream_cp.engine.stages.held_outputs import class_ticket, held_by
from stream_cp.engine.stages.thresholds import feed_back, set_thresholds
from stream_cp.native.heap import resize
from stream_cp.native.jit import kernel
from stream_cp.native.pointers import address_of, record_at
from stream_cp.native.records import Record
from stream_cp.scores.classes import find_class
from stream_cp.scores.forecast import support_of


@kernel
def class_slot(core: Record, slot: Record, code: float) -> int:
    """The address of a slot whose window and calibrator are one class's; the rest is not there.

    It is 0 for a new class of a key that has too many.
    """
    classes = record_at(address_of(slot) + core.wiring.classes, DIRECTORY)
    words = (core.state.slots.stride - core.wiring.window) // 8
    address = entry_for(core.state.heap, classes, code, words)
    return address and address - core.wiring.window


@kernel
def set_class_thresholds(core: Record, slot: Record, ticket: Record) -> None:
    codes, words = support_of(core.forecast), core.state.pending.rows.stride // 8
    resize(core.state.heap, held_by(core, ticket).class_tickets, len(codes) * words)
    for at in range(len(codes)):
        own_ticket, core.event.candidate = class_ticket(core, ticket, at), codes[at]
        address = class_slot(core, slot, codes[at]) if core.rules.by_class else address_of(slot)
        if address:
            own_slot = record_at(address, SLOT)
            own_ticket.labels_before = window_of(core, own_slot).sorted.newest
            set_thresholds(core, own_slot, own_ticket)
        else:
            for tail in range(core.calibration.tails.size):
                thresholds_of(core, own_ticket)[tail] = np.inf


@kernel
def teach_class(core: Record, slot: Record, ticket: Record, bands: int) -> None:
    """Let the true class's own calibrator learn."""
    event, at = core.event, find_class(core.forecast, core.event.label)
    address = class_slot(core, slot, event.label) if at >= 0 else 0
    if not address:
        return
    own_slot, own_ticket, lag = record_at(address, SLOT), class_ticket(core, ticket, at), event.lag
    window = window_of(core, own_slot)
    event.lag = np.int32(window.sorted.newest - own_ticket.labels_before)
    if ticket.standing == OUTDATED:
        set_thresholds(core, own_slot, own_ticket)
    feed_back(core, own_slot, own_ticket, bands, ticket.standing)
    push(core.state.heap, core.calibration.windowing, window, event.value)
    event.lag = lag
