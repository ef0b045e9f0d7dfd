"""The engine's Python side: it owns the state, feeds the kernels and grows their tables.

1. `Events` reads a caller's columns into plain arrays, and gives each new name a slot.
2. Those arrays, and empty ones for the outputs, become the tables of a `BATCH`.
3. `loop.advance` runs the batch. Whenever it stops for room, tables grow and it is called again.
4. `Results` wraps the outputs, and works out each column only when it is asked for.

Between two batches the state is whole. Within one it is not, so Ctrl-C waits for its end.
"""

import io
import math
from collections.abc import Container, Mapping
from typing import Any, Self

import numba
import numpy as np
from numpy.typing import NDArray

from stream_cp.config import Config
from stream_cp.engine import loop
from stream_cp.engine.assembly import assemble
from stream_cp.engine.core.batch import BATCH, HISTORY, LIVE
from stream_cp.engine.core.rejections import ACCEPTED, Rejection
from stream_cp.engine.core.state import COUNTERS
from stream_cp.engine.forgetting import forget_slots, recount
from stream_cp.engine.inputs.events import Events
from stream_cp.engine.inputs.names import Names
from stream_cp.engine.inputs.served import NOTHING_SERVED, Served, served_in
from stream_cp.engine.join import memory, plan
from stream_cp.engine.join.capacity import least_memory
from stream_cp.engine.outputs.gauges import slot_gauges
from stream_cp.engine.outputs.results import Results
from stream_cp.engine.outputs.room import OutputRoom, add_room_for_sets
from stream_cp.engine.stages import segment, threads
from stream_cp.engine.storage import indexes, windows
from stream_cp.engine.storage.container import Source
from stream_cp.engine.storage.loading import Snapshot
from stream_cp.engine.storage.saving import Saver, SnapshotStream
from stream_cp.engine.storage.under_way import SnapshotsUnderWay
from stream_cp.errors import ConfigError, EngineFailed
from stream_cp.native.cores import thread_limit
from stream_cp.native.entries import run_compiled
from stream_cp.native.hooks import Hook, compile_ahead
from stream_cp.native.interrupts import Uninterrupted
from stream_cp.native.jit import compile_entry
from stream_cp.native.pointers import ask_hook_for_int, record_at
from stream_cp.native.store import Store

_COUNTERS = COUNTERS.names or ()
_BATCH_TYPE = numba.from_dtype(BATCH)
_PLAN, _TIMED_PLAN, _RUN_STEPS, _ADVANCE = (
    Hook(each, _BATCH_TYPE, numba.int64)
    for each in (plan.plan, plan.timed_plan, segment.run_steps, loop.advance)
)
SMALL_HEAP = 2**19  # words; too few to be worth giving back
OUTPUTS = (
    "verdicts",
    "bands",
    "outcomes",
    "alarms",
    "pieces",
    "class_reports",
    "chances",
    "revisions",
    "origins",
    "texts",
)


def _advance(hook: int, batch: int) -> int:
    return ask_hook_for_int(hook, record_at(batch, BATCH))


def expect_times() -> None:
    """Call before making an engine that may keep times, so that all is compiled side by side."""
    compile_ahead(_TIMED_PLAN)


class Engine:
    """Columns of events in; intervals, outcomes and alarms out. Use it from one thread at a time.

    Results depend on the config and on the events in their order: not on how they are cut into
    batches, nor on snapshots in between. `partitions` engines share the alarm budget in time.
    With `free_gil`, other threads run while the kernels do, and must keep off the engine.
    A large batch is shared among up to `threads` threads, and other threads then run too.

    Ctrl-C takes effect once a batch has run. If a hook raises, or memory runs out, in the middle of
    an event, the caller gets that exception, and later events and snapshots raise `EngineFailed`.
    """

    _compiled_ahead: tuple[Hook, ...] = (_RUN_STEPS, _ADVANCE, _PLAN)

    def __init__(self, config: Config, partitions: int = 1, free_gil: bool = False) -> None:
        keeps_times = config.join.matures_seconds or config.join.label_delay_seconds
        if keeps_times:
            expect_times()
        compile_ahead(*self._compiled_ahead)
        self.assembly = assemble(config)
        self.config = self.assembly.config  # an equal one, whose properties are worked out
        self.partitions = partitions
        self.core = self.assembly.new_core(partitions)
        self.advance_address = self._compile_advance()
        self._advance = compile_entry(_advance, numba.int64, numba.int64, free_gil=free_gil)
        self.threads = thread_limit()
        self.names = Names(self.core)
        self.rejected = 0  # not part of the state, which a rejected event leaves as it was
        self._counters = [(name, self.core.view(f"state.counters.{name}")) for name in _COUNTERS]
        self._warming = self.core.view("state.warming")
        self._batch, self._room = self.new_batch(), OutputRoom(self.assembly)
        self._snapshots = SnapshotsUnderWay(self.core)
        if keeps_times:
            self.keep_times()

    def process(
        self,
        columns: Mapping[str, Any],
        refused: Mapping[int, Rejection] | None = None,
        served: Served | None = None,
    ) -> Results:
        """Take events in order. `columns` are named as in `FIELDS`; a null is an absent value.

        `refused` are rows that a decoder could not read. They keep their places in the input.
        `served` is what was really handed out for these events, and so is what labels must meet.
        """
        with Uninterrupted():
            self.end_warming()
            return self._run(columns, refused or {}, LIVE, served)

    def flush(self, most: int | None = None) -> Results:
        """Settle the labels that are held until they could be known, as at the end of a file.

        Labels that have yet to mature stay. The results have one row, which is no event.

        Args:
            most: How many to settle at most, earliest first. By default, all.
        """
        with Uninterrupted():
            self.end_warming()
            return self._flush(LIVE, most)

    def end_warming(self) -> None:
        """Learn from the labels that `warm` still holds. `process` does so by itself."""
        if self._warming[0]:
            with Uninterrupted():
                self._flush(HISTORY, None)

    def warm(
        self, columns: Mapping[str, Any], refused: Mapping[int, Rejection] | None = None
    ) -> list[tuple[int, Rejection]]:
        """Learn from past rows that have a prediction and its label. Returns the rejected ones.

        Nothing is issued or counted, and no alarm is raised.
        """
        with Uninterrupted():
            return self._run(columns, refused or {}, HISTORY).rejected

    def history(self, slot: int) -> NDArray[np.float64]:
        """The values in a slot's window, oldest first. For a point forecast, its residuals."""
        return windows.read(self.core, self.core["state.slots"]["window"][slot : slot + 1])

    def reset(self, key: str, model_version: str | None = None) -> int:
        """Forget what a key, or one version of it, has learned. Returns how many streams that was.

        Its place is free again. Its pending predictions still get outcomes, but teach it nothing.
        """
        self.require_whole()
        live = self.core["state.members"]["live"]
        slots = [
            slot
            for slot, name in enumerate(self.names.by_slot)
            if name.key == key and model_version in (None, name.model_version) and live[slot]
        ]
        with Uninterrupted():
            self._snapshots.save_ahead(slots)
            forget_slots(self.core, slots)
        return len(slots)

    def counters(self) -> dict[str, int]:
        """Totals since the first event, and how much is waiting now."""
        core = self.core
        return self._totals() | {
            "pending": int(core["state.pending.count"]),
            "held_labels": int(core["state.held"]),
            "early_labels": int(core["state.early.count"] - core["state.taken_early"]),
            "keys": int(core["state.live"]),
        }

    def memory_used(self) -> int:
        """The bytes that the state takes now, by the count that `limits.memory` applies to."""
        return sum(run_compiled(memory.count_bytes, self.core.address))

    def memory_needed(self) -> int:
        """The least `limits.memory` under which no key and no pending prediction must go."""
        return least_memory(*run_compiled(memory.count_bytes, self.core.address))

    def keys(self) -> dict[str, Any]:
        """Columns with a row for each slot: `names`, `live`, counts, and the parts' gauges."""
        return {"names": self.names.by_slot} | slot_gauges(self.core, self.assembly)

    def snapshot(self) -> bytes:
        """All state and the config, versioned and checksummed."""
        whole = io.BytesIO()  # joining the pieces would hold them all twice
        whole.writelines(self.begin_snapshot())
        return whole.getvalue()

    def begin_snapshot(self) -> SnapshotStream:
        """The same bytes, piece by piece. The engine may take events between two pieces."""
        return SnapshotStream(self._begin_saving())

    @classmethod
    def restore(
        cls, source: bytes | Source, config: Config | None = None, partitions: int | None = None
    ) -> Self:
        """The engine that made a snapshot.

        Args:
            source: The snapshot's bytes, or a binary file to read them from, piece by piece.
            config: If given, the state is carried over to it.
            partitions: If given, it replaces the stored number.
        """
        return cls.load(Snapshot.open(source), config, partitions)

    @classmethod
    def load(
        cls, snapshot: Snapshot, config: Config | None = None, partitions: int | None = None
    ) -> Self:
        """`restore`, for a caller that has had to read the snapshot's own config first."""
        engine = cls(config or snapshot.config, partitions or snapshot.partitions)
        engine._take_state(snapshot)
        limit = engine.config.limits.memory_bytes
        if limit < snapshot.config.limits.memory_bytes and limit < engine.memory_needed():
            needed = math.ceil(engine.memory_needed() / 2**20)
            raise ConfigError(f'limits.memory is too low: the stored state needs "{needed}MiB"')
        return engine

    def with_only(self, keys: Container[str]) -> Self:
        """A new engine, with a copy of these keys' state. It counts only what they have seen."""
        self.require_whole()
        names = self.names.by_slot
        left_out = self.core["state.members"]["key"][[name.key not in keys for name in names]]
        saver = Saver(self.core, self.assembly, names, self.partitions, left_out)
        engine = self.load(Snapshot(saver))
        if names[0].key not in keys:
            engine.reset(names[0].key)
        recount(engine.core)
        return engine

    def tidy(self) -> None:
        """Give memory back once most of it is unused. Slots may get other numbers."""
        heap = len(self.core["state.heap.words"])
        used = heap - self.core["state.heap.unused"]
        # The old state and the new are both held for a moment.
        if heap > SMALL_HEAP and 4 * used < heap and not self._snapshots:
            self._take_state(Snapshot(self._begin_saving()))
        self.names.tidy()

    def finish(self, batch: Store) -> None:
        """Run a batch to its end, growing tables whenever the kernels ask."""
        try:
            while self._advance(self.advance_address, batch.address) == loop.NEEDS_ROOM:
                self._snapshots.save_ahead()
                self.core.grow()
                batch.grow()
                if self.core["segment.wants_threads"]:
                    threads.share_steps(self.core, batch, self.threads)
        except BaseException:
            self.core["failed"] = True
            raise

    def require_whole(self) -> None:
        """Raise `EngineFailed` if an exception has left an event half done."""
        if self.core["failed"]:
            raise EngineFailed("an earlier error left an event half done: restore a snapshot")

    def new_batch(self) -> Store:
        return Store(BATCH, {"core": self.core.address})

    def new_outputs(self, size: int) -> dict[str, NDArray[Any]]:
        """Empty output tables for a batch of `size` events."""
        return self._room.tables(size, bool(self.core["timed_plan"]))

    def _run(
        self,
        columns: Mapping[str, Any],
        refused: Mapping[int, Rejection],
        mode: int,
        served: Served | None = None,
        to_flush: int | None = None,
    ) -> Results:
        self.require_whole()
        self.tidy()
        config = self.config
        events = Events(columns, dict(refused), config, self.names)
        stated = served_in(columns, events, len(config.coverages))
        served = served or stated
        for form in events.sources.forms if events.sources else ():
            self.assembly.wire_form(form)
        if events.has_times:
            self.keep_times()
        batch, before, position = self._batch, self._totals(), int(self.core["state.position"])
        batch.update({"size": events.size, "mode": mode})
        if self.core["timed_plan"]:
            batch.update({"is_flush": to_flush is not None, "to_flush": to_flush or 0})
            batch.update(events.class_names())
        batch.update(events.inputs | self.new_outputs(events.size))
        batch.update(
            served.tables(events.size, len(config.coverages)) if served else NOTHING_SERVED
        )
        if events.sources:
            add_room_for_sets(batch, events.size, bool(events.sources.classes))
        if to_flush is not None:
            batch["verdicts"][0] = ACCEPTED
        if to_flush is None or to_flush:
            self.finish(batch)
        else:
            batch.update({name: batch[name][:0] for name in OUTPUTS[2:]} | {"rejected": 0})
        self.rejected += int(batch["rejected"]) if mode == LIVE else 0
        counts = {name: total - before[name] for name, total in self._totals().items()}
        outputs = {name: batch[name] for name in OUTPUTS}
        if not len(outputs["alarms"]):  # or the results would keep that room alive
            outputs["alarms"] = self._room.no_alarms
        batch.detach()
        return Results(
            self.assembly,
            self.names.by_slot,
            counts,
            position,
            events.ids,
            events.inputs,
            outputs,
            events.refused,
            events.labels,
            events.sources.classes if events.sources else None,
        )

    def _flush(self, mode: int, most: int | None) -> Results:
        held = int(self.core["state.held"])
        no_event = {"prediction": [None]}
        return self._run(no_event, {}, mode, to_flush=held if most is None else min(held, most))

    def keep_times(self) -> None:
        """Switch to the join that can hold labels, and gives each outcome's `position`.

        Other events it takes just as the first does.
        """
        self.core["timed_plan"] = _TIMED_PLAN.address()

    def _compile_advance(self) -> int:
        """The address of what runs a batch, once all that it calls is ready."""
        self.core["plan"], self.core["run_steps"] = _PLAN.address(), _RUN_STEPS.address()
        return _ADVANCE.address()

    def _totals(self) -> dict[str, int]:
        return {name: view[0] for name, view in self._counters} | {"rejected": self.rejected}

    def _begin_saving(self) -> Saver:
        self.require_whole()
        return self._snapshots.add(
            Saver(self.core, self.assembly, self.names.by_slot, self.partitions)
        )

    def _take_state(self, snapshot: Snapshot) -> None:
        """Replace all state. If the snapshot is refused, nothing has changed."""
        loaded = self.assembly.new_core(self.partitions)
        names = snapshot.load(loaded, self.assembly)
        if indexes.rebuild(loaded):
            self.keep_times()
        self.core.take("state.", loaded)
        self.core.take("indexes.", loaded)
        self.core["listing"] = 0
        self.names.renumber(names, snapshot.horizon_units)
