"""The compiled calls. Each runs one event, or returns `UNREAD` and changes nothing.

`address` is that of an `ENTRY`. `slots` is a dict in which to find the event's slot. A caller that
holds the lock gives a tuple instead: the slot, and the id as the answer is to show it.

The answer is an `Interval`, an `Outcome` or `NO_OUTCOME`; or, if there is more to tell, a receipt.
"""

from typing import Any

import numpy as np

from stream_cp.config.score import CLASSES
from stream_cp.engine.core.batch import BATCH, HAS_ID, HAS_KEY, HAS_LABEL, HAS_PREDICTION
from stream_cp.engine.core.hook_arguments import band_at, form_at
from stream_cp.engine.core.layout import CORE
from stream_cp.engine.core.rejections import ISSUED
from stream_cp.engine.loop import NEEDS_ROOM
from stream_cp.engine.single.answering import interval_of, outcome_of
from stream_cp.engine.single.fields import FOUND, read_fields, slot_of_name
from stream_cp.engine.single.layout import ENTRY, NO_OUTCOME, UNREAD
from stream_cp.engine.single.reading import (
    is_none,
    read_class,
    read_id,
    read_number,
    read_time,
    slot_of_key,
)
from stream_cp.engine.single.shapes import SHAPE
from stream_cp.native import objects
from stream_cp.native.jit import kernel, macro
from stream_cp.native.objects import construct, to_python
from stream_cp.native.pointers import ask_hook_for_int, record_at, scratch
from stream_cp.native.records import Record
from stream_cp.native.tables import cell


def offer_point(address: Any, slots: Any, key: Any, id: Any, timestamp: Any, point: Any) -> Any:
    """A point forecast with no other field, under a config that asks for a plain interval."""
    entry, batch, core = _records(address)
    if not _begin(entry, batch, core, HAS_PREDICTION, slots, id, timestamp):
        return to_python(UNREAD)
    entry.row.predictions, is_read = read_number(entry, point)
    if not (is_read and _find_slot(entry, slots, key)):
        return to_python(UNREAD)
    if _run(entry, batch, core):
        return _receipt(entry)
    band = band_at(batch.bands.address, 0)
    shown = _shown_id(entry, slots, id), band.lower, band.upper, band.empty
    return construct(entry.objects.interval, shown)


def offer_fields(
    address: Any,
    slots: Any,
    names: Any,
    key: Any,
    id: Any,
    timestamp: Any,
    packed: Any,
    fields: Any,
) -> Any:
    """A prediction whose `fields` have the `packed` shape. `slots` are by whole names."""
    entry, batch, core = _records(address)
    shape, found = record_at(objects.bytes_of(packed), SHAPE), scratch(FOUND)
    if not _begin(entry, batch, core, shape.flags, slots, id, timestamp):
        return to_python(UNREAD)
    if not read_fields(entry, batch, shape, fields, found):
        return to_python(UNREAD)
    if not _is_prepared(entry, slots):
        entry.row.slots = -1 if shape.is_binned else slot_of_name(entry, slots, names, key, found)
    if entry.row.slots < 0 or (batch.served.size and form_at(core, shape.form).gives == CLASSES):
        return to_python(UNREAD)
    status = _run(entry, batch, core)
    if (
        not _is_usual(batch, status)
        or cell(batch.verdicts, 0, np.uint8) != ISSUED
        or entry.has_paths
    ):
        return _receipt(entry)
    shown = _shown_id(entry, slots, id)
    interval = interval_of(entry, core, batch, objects.borrow(shown), names)
    objects.release(shown)
    return interval


def offer_label(
    address: Any,
    slots: Any,
    names: Any,
    key: Any,
    id: Any,
    timestamp: Any,
    label: Any,
    loss: Any,
    target_time: Any,
    label_time: Any,
) -> Any:
    """A label. `names` are by slot."""
    entry, batch, core = _records(address)
    flags = HAS_LABEL if is_none(entry, key) else HAS_LABEL | HAS_KEY
    if not _begin(entry, batch, core, flags, slots, id, timestamp):
        return to_python(UNREAD)
    if not (
        _read_label(entry, label, loss, target_time, label_time) and _find_slot(entry, slots, key)
    ):
        return to_python(UNREAD)
    status = _run(entry, batch, core)
    if not _is_usual(batch, status):
        return _receipt(entry)
    if not status:
        return to_python(NO_OUTCOME)
    shown = objects.tuple_item(slots, 1) if _is_prepared(entry, slots) else id
    return outcome_of(entry, core, batch, shown, names)


@macro
def _records(address: Any) -> tuple[Record, Record, Record]:
    entry = record_at(objects.as_int(address), ENTRY)
    batch = record_at(entry.batch, BATCH)
    return entry, batch, record_at(batch.core, CORE)


@kernel
def _is_prepared(entry: Record, slots: Any) -> bool:
    return objects.type_of(slots) == entry.objects.tuple


@kernel
def _begin(
    entry: Record, batch: Record, core: Record, flags: int, slots: Any, id: Any, timestamp: Any
) -> bool:
    """Start a row with nothing but an id and a time, if the engine is free to take one."""
    row, is_prepared = entry.row, _is_prepared(entry, slots)
    if entry.unclaimed or core.failed or (entry.closed and not is_prepared):
        return False
    row.flags, row.predictions = flags, np.nan
    row.target_times = row.label_times = row.losses = np.nan
    batch.sources.size = batch.pools.size = batch.feature_texts.size = batch.served.size = 0
    for place in range(core.rules.features if flags & HAS_PREDICTION else 0):
        entry.features[place] = np.nan
    if is_prepared:
        row.slots = objects.as_int(objects.tuple_item(slots, 0))
    row.timestamps, is_read = read_time(entry, timestamp)
    return is_read and read_id(entry, id)


@kernel
def _find_slot(entry: Record, slots: Any, key: Any) -> bool:
    if not _is_prepared(entry, slots):
        entry.row.slots = slot_of_key(entry, slots, key)
    return entry.row.slots >= 0


@kernel
def _read_label(entry: Record, label: Any, loss: Any, target_time: Any, label_time: Any) -> bool:
    row = entry.row
    row.labels, row.classes, is_read = read_class(entry, label)
    if not is_none(entry, loss):
        row.losses = read_number(entry, loss)[0]
        is_read &= entry.takes_losses and 0 <= row.losses <= 1
    is_timed = not (is_none(entry, target_time) and is_none(entry, label_time))
    if is_timed:
        row.target_times, has_target = read_time(entry, target_time)
        row.label_times, is_known = read_time(entry, label_time)
        is_read &= has_target and is_known and entry.keeps_times
    # A label that is text may be held, and a later record would then need its spelling.
    return is_read and (not (is_timed or entry.spells_labels) or read_number(entry, label)[1])


@kernel
def _run(entry: Record, batch: Record, core: Record) -> int:
    """The answer of `loop.advance`."""
    if entry.row.flags & (HAS_PREDICTION | HAS_ID) == HAS_PREDICTION:
        thread = objects.thread_id()
        entry.unnamed_shared |= entry.unnamed_thread not in (np.uint32(0), thread)
        entry.unnamed_thread = thread
    entry.position = core.state.position
    core.failed = True  # unless the event gets to its end
    status = ask_hook_for_int(entry.advance, batch)
    core.failed = status == NEEDS_ROOM
    return status


@kernel
def _is_usual(batch: Record, status: int) -> bool:
    """Whether the event has run to its end, and has nothing to tell but its own outcomes."""
    return status == batch.outcomes.size and batch.origins.size in (0, status)


@kernel
def _shown_id(entry: Record, slots: Any, id: Any) -> Any:
    if not entry.row.flags & HAS_ID:
        return to_python(entry.position)
    return to_python(objects.tuple_item(slots, 1) if _is_prepared(entry, slots) else id)


@kernel
def _receipt(entry: Record) -> Any:
    entry.receipts += 1
    entry.unclaimed = entry.receipts
    return to_python(entry.receipts)
