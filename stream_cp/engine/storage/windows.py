"""A window is stored as its values, oldest first. Loading pushes them into a new one.

A part with no usable state learns from the same values on their way in.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_cp.buffers.queue import copy_queue, enqueue
from stream_cp.buffers.window import WINDOW, push, score_of
from stream_cp.config.score import POINT
from stream_cp.engine.core.batch import BATCH
from stream_cp.engine.core.hook_arguments import detector_call, window_of
from stream_cp.engine.core.layout import CORE
from stream_cp.engine.core.state import OUTDATED, SLOT, TICKET
from stream_cp.engine.stages.thresholds import feed_back, select_form, set_thresholds
from stream_cp.native.entries import run_compiled
from stream_cp.native.hashing import mix
from stream_cp.native.heap import block_address
from stream_cp.native.jit import kernel
from stream_cp.native.pointers import address_of, array_at, call_hook, clear_bytes, record_at
from stream_cp.native.records import Layout, Record, record
from stream_cp.native.store import Store
from stream_cp.native.tables import TABLE, cell, has_room, row
from stream_cp.parts import EVENT

TO_FILL = record(
    slot=np.int64,
    entry=np.int64,  # the block of one of the slot's classes; 0 for the slot's own window
    form=np.int64,
    count=np.int64,
    seen=np.int64,
    unsorted=np.bool_,  # whether its sorted copy can wait until it is needed
)
_READING = record(windows=TABLE, values=TABLE)
_FILLING = record(
    windows=TABLE,
    values=TABLE,
    batch=np.int64,  # has a row for the detector to write in, and one of bands that cover nothing
    teach_calibrator=np.bool_,
    teach_detector=np.bool_,
    # Where to go on from, after a stop for room:
    windows_done=np.int64,
    values_done=np.int64,
    pushed=np.int64,  # into the present window
)
_EVENT_SIZE = EVENT.itemsize


def read(core: Store, windows: NDArray[Any]) -> NDArray[np.float64]:
    """The values in some windows, one window after another."""
    values = np.empty(windows["sorted"]["count"].sum())
    if len(values):
        reading = Store(_READING, {"windows": windows, "values": values})
        run_compiled(_read, core.address, reading.address)
    return values


def fill(
    core: Store,
    windows: NDArray[Any],
    values: NDArray[Any],
    outputs: dict[str, Layout],
    **teach: bool,
) -> None:
    """Push `values` into empty windows, each described by a `TO_FILL`."""
    if not len(values):
        return
    batch = Store(BATCH, {name: np.zeros(1, layout) for name, layout in outputs.items()})
    batch.resize("alarms", 0)
    filling = Store(
        _FILLING, {"windows": windows, "values": values, "batch": batch.address} | teach
    )
    while not run_compiled(_fill, core.address, filling.address):
        core.grow()


def _read(core_address: int, address: int) -> None:
    heap, reading = record_at(core_address, CORE).state.heap, record_at(address, _READING)
    target = reading.values.address
    for index in range(reading.windows.size):
        window = row(reading.windows, index, WINDOW)
        if window.sorted.count:
            copy_queue(heap, window.history, array_at(target, window.sorted.count, np.float64))
            target += 8 * window.sorted.count


def _fill(core_address: int, address: int) -> bool:
    core, filling = record_at(core_address, CORE), record_at(address, _FILLING)
    heap = core.state.heap
    clear_bytes(address_of(core.event), _EVENT_SIZE)
    while filling.windows_done < filling.windows.size:
        wanted = row(filling.windows, filling.windows_done, TO_FILL)
        slot = row(core.state.slots, wanted.slot, SLOT)
        if wanted.entry:  # a class's entry is the end of a slot, from its window on
            own_window = record_at(block_address(heap, wanted.entry), WINDOW)
            slot = record_at(address_of(own_window) - core.wiring.window, SLOT)
        window = window_of(core, slot)
        window.sorted.newest = wanted.seen - wanted.count + filling.pushed
        select_form(core, wanted.form)
        while filling.pushed < wanted.count:
            if not has_room(heap.words, core.rules.heap_words):
                return False
            value = cell(filling.values, filling.values_done, np.float64)
            filling.pushed, filling.values_done = filling.pushed + 1, filling.values_done + 1
            if filling.teach_calibrator or filling.teach_detector:
                _teach(core, filling, wanted, slot, value)
            if wanted.unsorted:
                enqueue(heap, window.history, value)
                window.sorted.count, window.sorted.newest = filling.pushed, window.sorted.newest + 1
            else:
                push(heap, core.calibration.windowing, window, value)
        filling.windows_done, filling.pushed = filling.windows_done + 1, 0
    return True


@kernel
def _teach(core: Record, filling: Record, wanted: Record, slot: Record, value: float) -> None:
    """Show the parts this score, for a prediction of 0 made just before. Its label is unknown."""
    event, batch = core.event, record_at(filling.batch, BATCH)
    event.label, event.value, event.loss, event.time = np.nan, value, np.nan, np.nan
    event.score = score_of(core.calibration.windowing, value)
    for feature in range(core.rules.features):
        event.features[feature] = np.nan
    if filling.teach_calibrator and not event.recentred:  # else its thresholds are on another score
        spare = row(core.state.pending.rows, 0, TICKET)
        event.thresholds = address_of(spare) + core.wiring.thresholds
        set_thresholds(core, slot, spare)
        feed_back(core, slot, spare, batch.bands.address, OUTDATED)
    # Only a residual tells the detector all that its label did. With no stake it cannot alarm.
    if filling.teach_detector and wanted.form == POINT:
        event.residual, event.error, event.covered = value, abs(value), True
        event.number = max(slot.labels.count - wanted.count, 0) + filling.pushed
        event.entropy = mix(core.rules.seed, event.number)
        call_hook(core.wiring.see_label, detector_call(core, batch, slot))
