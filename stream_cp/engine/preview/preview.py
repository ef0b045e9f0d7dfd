"""An engine that issues what another one would, and leaves that one as it was.

Each prediction goes through the usual two passes, on a copy of its slot and its pool. So whatever a
prediction sets off, such as the end of its pool's epoch, has its effect here too.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numba
import numpy as np

from stream_cp.engine.core.batch import BATCH, HAS_LABEL
from stream_cp.engine.core.layout import CORE, STEP
from stream_cp.engine.core.state import APPOINTMENT
from stream_cp.engine.core.steps import member_at
from stream_cp.engine.engine import Engine
from stream_cp.engine.inputs.names import NO_SLOT, Name, NameList
from stream_cp.engine.join.admission import form_of
from stream_cp.engine.join.event import either, time_in
from stream_cp.engine.loop import NEEDS_ROOM
from stream_cp.engine.pools.membership import pool_for
from stream_cp.engine.preview.copies import HEAP, copy_pool, copy_row, copy_slot, start_afresh
from stream_cp.native.interrupts import Uninterrupted
from stream_cp.native.jit import compile_hook, kernel
from stream_cp.native.pointers import (
    ask_hook_for_int,
    clear_bytes,
    numbers_at,
    record_at,
    scratch,
)
from stream_cp.native.records import Record, extended
from stream_cp.native.store import Store
from stream_cp.native.tables import cell, row, row_address

_NO_LIMIT = 2**60
_NO_WORDS = np.zeros(0, np.int64)
_LINK = np.dtype([("source", np.int64), ("advance", np.int64), ("is_behind", np.int64)])
_BATCH = extended(BATCH, link=np.int64, is_copied=np.bool_)

Answer = TypeVar("Answer")


def _advance(batch: Record) -> int:
    """`loop.advance` for one prediction, on a copy."""
    core, link = record_at(batch.core, CORE), record_at(batch.link, _LINK)
    source, status = record_at(link.source, CORE), NEEDS_ROOM
    if batch.is_copied or _copy(core, source, batch):
        link.is_behind = _releases_labels(source, batch)
        status = ask_hook_for_int(link.advance, batch)
        batch.is_copied = status == NEEDS_ROOM
    batch.under_way = status == NEEDS_ROOM
    source.state.heap.words.wanted, core.state.heap.words.wanted = core.state.heap.words.wanted, 0
    return status


@kernel
def _copy(core: Record, source: Record, batch: Record) -> bool:
    state, slot = core.state, cell(batch.slots, 0, np.int32)
    start_afresh(core, source)
    if 0 <= slot < source.state.members.size:
        copy_row(state.members, 0, source.state.members, slot)
        if not copy_slot(core, source, slot):
            return False
    else:
        copy_row(state.members, 0, state.members, state.members.size - 1)
        clear_bytes(row_address(state.slots, 0), state.slots.stride)
    member, step = member_at(state, 0), scratch(STEP)
    member.pending = member.held = member.retired = 0
    state.live, state.key_bytes, state.unmeasured_bytes = member.live, 0, 0
    step.row, step.form = 0, form_of(batch, 0)
    if not copy_pool(core, source, pool_for(batch, step, member.membership)):
        return False
    numbers_at(batch.slots.address, np.int32)[0] = 0
    numbers_at(batch.flags.address, np.uint8)[0] &= ~HAS_LABEL  # a given score is its own label
    batch.under_way = False
    return True


@kernel
def _releases_labels(source: Record, batch: Record) -> bool:
    time = either(cell(batch.timestamps, 0, np.float64), time_in(batch.target_times, 0))
    schedule = source.indexes.schedule
    if not source.state.held or np.isnan(time):
        return False
    is_due = schedule.size > 0 and row(schedule, 0, APPOINTMENT).label_time <= time
    return is_due or source.indexes.queues.count > 0


class _SourceNames:
    """Looks names up in the source, and never adds one to it."""

    def __init__(self, source: Engine, own: Any) -> None:
        self._source, self._own = source, own

    @property
    def known(self) -> dict[Any, int]:
        return self._source.names.known

    @property
    def bare_keys(self) -> dict[Any, int]:
        return self._source.names.bare_keys

    @property
    def by_slot(self) -> NameList:
        return self._source.names.by_slot

    def slot_of(self, name: tuple[str | None, ...]) -> int:
        """A slot of the source; or one beyond its last, for a name that it does not know."""
        if (slot := self._source.names.find(name)) is not None:
            return slot
        self._own.renumber([Name()])
        return NO_SLOT if self._own.slot_of(name) == NO_SLOT else len(self.by_slot)

    def slots_of(self, names: Sequence[tuple[str | None, ...]]) -> list[int]:
        return list(map(self.slot_of, names))


class Preview(Engine):
    """Takes one prediction at a time, within `run`, while nothing else uses the `source`."""

    def __init__(self, source: Engine) -> None:
        self._source, self._link = source, np.zeros(1, _LINK)
        super().__init__(source.config, source.partitions)
        self._link["source"], self._link["advance"] = source.core.address, self.advance_address
        self.advance_address = compile_hook(_advance, numba.from_dtype(_BATCH), numba.int64)
        self.names = _SourceNames(source, self.names)  # type: ignore[assignment]
        self._is_behind = self._link["is_behind"].data
        self._position, self._source_position = (
            each.core.view("state.position") for each in (self, source)
        )
        self.core.update(
            {
                "state.sample": 0,  # so that no prediction waits
                "wiring.see_prediction": 0,  # the detector has no say in an interval
                "rules": dict.fromkeys(("memory", "most_keys", "safe_keys"), _NO_LIMIT),
            }
        )

    @property
    def is_behind(self) -> bool:
        """Whether the source would have learned from held labels before the last prediction."""
        return bool(self._is_behind[0])

    def run(self, work: Callable[[], Answer]) -> Answer:
        """`work()`, with the source's heap on loan."""
        self._source.require_whole()
        self._position[0] = self._source_position[0]
        self._source.core.lend(HEAP, self.core)
        try:
            return work()
        finally:
            self.core[HEAP] = _NO_WORDS

    def tidy(self) -> None:
        """Nothing here outlasts a prediction."""

    def new_batch(self) -> Store:
        return Store(_BATCH, {"core": self.core.address, "link": self._link.ctypes.data})

    def finish(self, batch: Store) -> None:
        with Uninterrupted():
            while self._advance(self.advance_address, batch.address) == NEEDS_ROOM:
                self._grow_heap()
                self.core.grow()
                batch.grow()

    def _grow_heap(self) -> None:
        """The source grows it, and counts the copy as its own for that moment."""
        source, used, copied = self._source.core, len(self._source.core[HEAP]), len(self.core[HEAP])
        self.core[HEAP] = _NO_WORDS
        source.resize(HEAP, copied)
        try:
            source.grow()
            source.lend(HEAP, self.core)
        finally:
            source.resize(HEAP, used)
