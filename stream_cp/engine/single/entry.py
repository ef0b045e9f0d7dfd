"""The fast entry for single events: a batch of one row that stays wired to the kernels.

1. An *offer* runs an event of the usual types in one compiled call, with no lock. Anything else it
   leaves `UNREAD`, having changed nothing.
2. All other work on the engine goes through `exclusively`, which holds a lock and makes
   the offers decline.
3. Under that lock, `predict` and `observe` convert what an offer does not read, such as a new key,
   a horizon or a class, and offer it again. What is still `UNREAD` is for `Engine.process`.
4. If an event needs Python to finish, as for an alarm, its offer returns a *receipt* to `claim` it
   with, and no offer takes a further event. Whoever gets the lock next finishes that event and sets
   its results aside. So neither another thread nor Ctrl-C can leave an event half done.
"""

import math
import sys
import threading
import weakref
from collections.abc import Callable
from datetime import UTC, datetime, timezone
from types import MethodType, NoneType
from typing import Any, TypeVar
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa

from stream_cp.config.score import FORMS, POINT
from stream_cp.distributions.issued import IssuedCurve, IssuedResiduals
from stream_cp.engine.core.rejections import LATEST
from stream_cp.engine.engine import OUTPUTS, Engine
from stream_cp.engine.inputs.names import DEFAULT_KEY
from stream_cp.engine.inputs.served import NOT_SERVED, Served
from stream_cp.engine.outputs.results import Results
from stream_cp.engine.single import offers
from stream_cp.engine.single.horizons import KNOWN_HORIZONS, horizon_of
from stream_cp.engine.single.layout import ENTRY, LISTS, NUMBER_TYPES, ROW, UNREAD, WORD_TYPES
from stream_cp.engine.single.shapes import QUALIFIERS, Shape, seconds, shape_of
from stream_cp.engine.single.words import KNOWN_CLASSES, KNOWN_FEATURES, KNOWN_POOLS
from stream_cp.fields import event_fields
from stream_cp.guarantees.mondrian import binned_group
from stream_cp.native import objects
from stream_cp.native.interrupts import Uninterrupted
from stream_cp.native.jit import compile_entry
from stream_cp.native.records import offset_of
from stream_cp.scores.codes import class_code
from stream_cp.values.scalars import EXACT_INTEGERS, Unreadable, read_name, read_text

MOST_SHAPES = 4096
_POINT_ALONE = ("prediction",)
_CONSTANTS = {
    "none": NoneType,
    "text": str,
    "list": list,
    "tuple": tuple,
    "dict": dict,
    "array": np.ndarray,
    "doubles": np.dtype(np.float64),
    "singles": np.dtype(np.float32),
    "known_classes": KNOWN_CLASSES,
    "known_features": KNOWN_FEATURES,
    "known_pools": KNOWN_POOLS,
    "known_horizons": KNOWN_HORIZONS,
    "datetime": datetime,
    "timezone": timezone,
    "zone_info": ZoneInfo,
    "utc": UTC,
    "utc_offset": datetime.utcoffset,
    "issued_curve": IssuedCurve,
    "issued_residuals": IssuedResiduals,
    "issued_attribute": "issued",
    "new_tuple": tuple.__new__,
    "nothing": None,
    "default_key": DEFAULT_KEY,
}

Answer = TypeVar("Answer")


class SingleEntry:
    """The fast entry to `engine`.

    Args:
        engine: Nothing else may use it, but through `exclusively`.
        **answers: The classes `interval`, `outcome` and `calibrated`.

    Attributes:
        is_plain: Whether `offer_point` may be used.
        packed_shapes: For `offer_fields`, by the names of the fields.
    """

    def __init__(self, engine: Engine, **answers: type) -> None:
        self._engine, self._names, config = engine, engine.names, engine.config
        self._lock = threading.RLock()  # a signal handler may call in, as to save a snapshot
        self._shapes: dict[tuple[str, ...], Shape | None] = {}
        self.packed_shapes: dict[tuple[str, ...], bytes] = {}
        self._set_aside: dict[int, Results] = {}
        entry = self._entry = np.zeros(1, ENTRY)
        self.offer_point = self._compiled_on_first_call(offers.offer_point)
        self.offer_fields = self._compiled_on_first_call(offers.offer_fields)
        self.offer_label = self._compiled_on_first_call(offers.offer_label)
        self._wire_batch()
        self._note_config(answers)
        has_extras = entry["levels"] > 1 or entry["has_paths"] or entry["distribution"] >= 0
        point = shape_of(_POINT_ALONE, config)
        self.is_plain = bool(point and point.form == POINT and not has_extras)
        self.is_plain &= not config.guarantee.bins and "prediction" not in config.inputs
        entry["closed"] = not getattr(sys, "_is_gil_enabled", lambda: True)()
        self._closed, self._unclaimed, self._unnamed_thread, self._unnamed_shared = (
            entry[field].data
            for field in ("closed", "unclaimed", "unnamed_thread", "unnamed_shared")
        )
        self._keeps_times = entry["keeps_times"].data
        self._position = engine.core.view("state.position")
        self._last_unnamed = engine.core.view("state.last_unnamed")

    def _wire_batch(self) -> None:
        engine, entry = self._engine, self._entry
        self._inputs = {name: entry["row"][name].reshape(-1) for name in ROW.names or ()}
        batch = self._batch = engine.new_batch()
        batch.update({"size": 1, "sources": entry["source"], "features": entry["features"]})
        batch.update(
            {"pool_names": entry["pool_names"], "feature_texts": entry["feature_texts"][0]}
        )
        counts = np.full((1, len(engine.config.coverages)), NOT_SERVED, np.int32)
        counts[0, 0] = 1
        batch.update(Served(counts, np.zeros((1, 2))).tables(*counts.shape))
        batch.update(self._inputs | engine.new_outputs(1))
        entry["advance"], entry["batch"] = engine.advance_address, batch.address

    def _note_config(self, answers: dict[str, type]) -> None:
        entry, config, assembly = self._entry, self._engine.config, self._engine.assembly
        negative, positive = config.score.binary_classes
        self._objects = _CONSTANTS | answers | {"negative": negative, "positive": positive}
        self._objects |= {"coverages": config.coverages, "bounds": config.interval.bounds}
        known = entry["objects"]
        for field, each in self._objects.items():
            known[field] = id(each)
        known["numbers"], known["words"] = [*map(id, NUMBER_TYPES)], [*map(id, WORD_TYPES)]
        addons = {name: place for place, name in enumerate(assembly.addons)}
        entry["distribution"] = addons["distribution"] if config.distribution.published else -1
        for name in ("calibrated", "outliers"):
            entry[name] = addons.get(name, -1)
        entry["window"], entry["levels"] = config.distribution.window, len(config.coverages)
        entry["has_paths"] = "paths" in assembly.pool_parts
        entry["takes_losses"] = "loss" in event_fields(config)
        entry["spells_labels"] = bool(config.join.matures)
        entry["binary_codes"] = class_code(negative), class_code(positive)

    def _compiled_on_first_call(self, offer: Any) -> Callable[..., Any]:
        """It then replaces itself: Python looks up a `cached_property` far more slowly."""
        owner = weakref.proxy(self)

        def first_call(*arguments: Any) -> Any:
            compiled = compile_entry(offer, *[objects.OBJECT] * offer.__code__.co_argcount)
            setattr(owner, offer.__name__, bound := MethodType(compiled, owner._entry.ctypes.data))
            return bound(*arguments)

        return first_call

    def exclusively(self, work: Callable[..., Answer], *arguments: Any) -> Answer:
        """`work(*arguments)`, with no event under way and no other thread in the engine."""
        with self._lock:
            was_closed = self._closed[0]
            try:
                self._closed[0] = True
                if receipt := self._unclaimed[0]:
                    with Uninterrupted():
                        self._set_aside[receipt] = _copied(self._finish())
                return work(*arguments)
            finally:
                self._closed[0] = was_closed

    def predict(self, id: Any, key: Any, timestamp: Any, fields: dict[str, Any]) -> Any:
        """Convert a prediction, and offer it. The answer is the offer's."""
        given = tuple(fields)
        shape = self._shapes[given] if given in self._shapes else self._learn_shape(given)
        if not shape:
            return UNREAD
        try:
            fields = fields | {name: convert(fields[name]) for name, convert in shape.converters}
            text, timestamp = read_text(id), seconds(timestamp)
            name = self._name_of(key, timestamp, fields)
        except Unreadable:
            return UNREAD
        prepared = self._slot_of(name), id
        if self.is_plain and given == _POINT_ALONE:
            return self.offer_point(prepared, None, text, timestamp, fields["prediction"])
        if (target_time := fields.get("target_time")) is not None:
            self._note_time(target_time)
            self._share_horizon_units()
        return self.offer_fields(
            prepared, self._names.by_slot, None, text, timestamp, shape.packed, fields
        )

    def observe(self, label: Any, id: Any, key: Any, timestamp: Any, *rest: Any) -> Any:
        """The same for a label. The `rest` are its loss, its target time and its label time."""
        loss, target_time, label_time = rest
        try:
            key, text = read_name(key), read_text(id)
            timestamp, target_time, label_time = map(seconds, (timestamp, target_time, label_time))
        except Unreadable:
            return UNREAD
        KNOWN_CLASSES.learn(label)
        self._note_time(target_time)
        self._note_time(label_time)
        prepared = self._slot_of((key or DEFAULT_KEY, None, None, None)), id
        event = key, text, timestamp, label, loss, target_time, label_time
        return self.offer_label(prepared, self._names.by_slot, *event)

    def claim(self, receipt: int, id: Any) -> Results:
        """An event's results in full. They last while the lock is held."""
        results = self._finish() if receipt == self._unclaimed[0] else self._set_aside.pop(receipt)
        results.ids = None if id is None else pa.array([read_text(id)], pa.large_string())
        return results

    def process(self, columns: dict[str, Any]) -> Results:
        """Take events by the general entry."""
        results = self._engine.process(columns)
        if self._last_unnamed[0] == self._position[0]:
            self._unnamed_shared[0] |= self._unnamed_thread[0] not in (0, _thread_id())
            self._unnamed_thread[0] = _thread_id()
        return results

    def process_one(self, event: dict[str, Any]) -> Results:
        """The same for one event. Its caller hears of a rejection, so that takes no position."""
        with Uninterrupted():
            results = self.process({field: [value] for field, value in event.items()})
            self._position[0] -= len(results.rejected)
        return results

    def last_id(self) -> int | None:
        """The id of the last event, if that was this caller's prediction and came without one."""
        position = self._position[0]
        if self._last_unnamed[0] != position or not position:
            return None
        if self._unnamed_shared[0] and self._unnamed_thread[0] != _thread_id():
            return None
        return position - 1

    def _note_time(self, time: float | None) -> None:
        if not (self._keeps_times[0] or time is None or math.isnan(time)):
            self._engine.keep_times()
            self._keeps_times[0] = True

    def _share_horizon_units(self) -> None:
        names = self._names.by_slot
        self._entry["horizon_units"] = id(names.horizon_units()), id(names), len(names)
        self._shared_names = names  # keeps both alive

    def _name_of(self, key: Any, timestamp: Any, fields: dict[str, Any]) -> tuple[str | None, ...]:
        """A prediction's whole name, with its bins and its derived horizon."""
        key, bins = read_name(key) or DEFAULT_KEY, self._engine.config.guarantee.bins
        version, group, horizon = map(fields.get, QUALIFIERS)
        if bins:
            values = [fields.get(field, 0) for field in bins]
            if any(type(each) not in NUMBER_TYPES or abs(each) > EXACT_INTEGERS for each in values):
                raise Unreadable("is left to the general entry")
            group = binned_group(bins, fields, read_text(group))
        target_time = fields.get("target_time")
        if target_time is not None and timestamp is not None and read_text(horizon) is None:
            lead = float(target_time) - float(timestamp)
            horizon = horizon_of(lead, key, self._names.by_slot) if abs(lead) < LATEST else None
        return key, read_name(version), read_name(group), read_name(horizon)

    def _slot_of(self, name: tuple[str | None, ...]) -> int:
        if (slot := self._names.known.get(name)) is not None:
            return slot
        with Uninterrupted():
            self._engine.require_whole()
            self._engine.tidy()
            return self._names.slot_of(name)

    def _learn_shape(self, given: tuple[str, ...]) -> Shape | None:
        if len(self._shapes) >= MOST_SHAPES:
            self._shapes.clear()
            self.packed_shapes.clear()
        shape = shape_of(given, self._engine.config)
        if shape:
            with Uninterrupted():
                self._engine.assembly.wire_form(shape.form)
                if FORMS[shape.form].lists and not self._entry["lists"]:
                    self._make_lists()
            self.packed_shapes[given] = shape.packed
        self._shapes[given] = shape
        return shape

    def _make_lists(self) -> None:
        self._lists = np.zeros(1, LISTS)
        address = self._entry["lists"] = self._lists.ctypes.data
        for name in ("values", "support"):
            self._entry["source"][name] = address + offset_of(LISTS, name)

    def _finish(self) -> Results:
        """Run the unclaimed event to its end. Its results last until the next event."""
        engine, batch = self._engine, self._batch
        if batch["under_way"] or batch["rejected"]:
            with Uninterrupted():
                self._unclaimed[0], engine.core["failed"] = 0, False
                if batch["under_way"]:
                    engine.finish(batch)
                engine.rejected += int(batch["rejected"])
                self._position[0] -= int(batch["rejected"])
        self._unclaimed[0] = 0
        outputs = {name: batch[name] for name in OUTPUTS}
        names, position = self._names.by_slot, self._entry["position"].item()
        return Results(engine.assembly, names, {}, position, None, self._inputs, outputs, {})


def _thread_id() -> int:
    return threading.get_ident() % 2**32


def _copied(results: Results) -> Results:
    results.inputs = {name: table.copy() for name, table in results.inputs.items()}
    results.outputs = {name: table.copy() for name, table in results.outputs.items()}
    return results
