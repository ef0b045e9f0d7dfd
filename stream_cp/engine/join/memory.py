"""The engine's own count of its bytes.

It counts what is held, not where it lies, so it is the same after a restore and for any batches.
What waits is counted as it comes and goes. Keys grow in the second pass, out of the join's sight:
each event is assumed to add much, and once that could matter, the keys that had any are measured.
"""

import numpy as np

from stream_cp.config.score import CLASSES, POINT
from stream_cp.engine.core.hook_arguments import form_at
from stream_cp.engine.core.layout import CORE
from stream_cp.engine.core.ledger import ENTRY
from stream_cp.engine.core.state import EARLY_LABEL, MEMBER, SETTLED, SLOT, TEXT
from stream_cp.engine.core.steps import member_at
from stream_cp.engine.stages.held_outputs import MANY_CLASSES
from stream_cp.engine.stages.id_history import is_lean
from stream_cp.engine.stages.packed_outputs import packed_words
from stream_cp.engine.stages.slot_size import heap_bytes
from stream_cp.native.jit import kernel
from stream_cp.native.pointers import record_at
from stream_cp.native.records import Record
from stream_cp.native.tables import row
from stream_cp.scores.forecast import PIECE, SOURCE

BUCKET_BYTES = 16  # of a ledger's hash table, for each entry
NAME_BYTES = 300  # a slot's name, in Python's objects
OUTPUT_BYTES = 96  # a held output, before its lists
MEMBER_BYTES, PIECE_BYTES = MEMBER.itemsize, PIECE.itemsize
EARLY_BYTES, SETTLED_BYTES, TEXT_BYTES, INDEX_BYTES = (
    layout.itemsize + BUCKET_BYTES for layout in (EARLY_LABEL, SETTLED, TEXT, ENTRY)
)
# What an event is assumed to add to a key: the first since it was measured, and any other.
FIRST_GROWTH, GROWTH = 32 * 1024, 64
LEAN_GROWTH = 1024  # for each event of a lean slot, which grows only if it stops being one
UNMEASURED_SHARE = 32  # one part in this many of the memory is kept free for that


@kernel
def bare_slot_bytes(state: Record) -> int:
    return state.slots.stride + MEMBER_BYTES + NAME_BYTES


@kernel
def bare_ticket_bytes(core: Record) -> int:
    """Its blocks count whether it has them or not, since the second pass decides that."""
    return core.state.pending.rows.stride + core.wiring.ticket_block_bytes + BUCKET_BYTES


@kernel
def ticket_bytes(core: Record, ticket: Record) -> int:
    return bare_ticket_bytes(core) + ticket.output_bytes


@kernel
def output_bytes(core: Record, batch: Record, at: int, form: int) -> int:
    """What a prediction's output takes while it waits, beside its ticket."""
    if form == POINT:
        return 0
    shape, length = form_at(core, form), row(batch.sources, at, SOURCE).length
    each = 9 * (shape.lists + shape.spare_lists)
    if core.rules.per_class:
        each += core.state.pending.rows.stride
    elif shape.gives == CLASSES and length > MANY_CLASSES:
        return OUTPUT_BYTES + 9 * packed_words(length, core.rules.levels)
    return OUTPUT_BYTES + length * each + core.rules.levels * PIECE_BYTES * (1 + length // 4)


@kernel
def waiting_bytes(core: Record) -> int:
    state, pending, indexes = core.state, core.state.pending, core.indexes
    return (
        (pending.count + pending.retired) * bare_ticket_bytes(core)
        + state.output_bytes
        + state.early.count * EARLY_BYTES
        + state.settled.count * SETTLED_BYTES
        + state.texts.count * TEXT_BYTES
        + (state.marks.count + indexes.aliases.count + indexes.queues.count) * INDEX_BYTES
        + state.held * BUCKET_BYTES
    )


@kernel
def spare_bytes(core: Record) -> int:
    usable = core.rules.memory - core.rules.memory // UNMEASURED_SHARE
    return usable - core.state.key_bytes - waiting_bytes(core)


@kernel
def may_grow(state: Record, member: Record) -> None:
    """Note an event of a slot."""
    growth = FIRST_GROWTH if member.measured and member.live else GROWTH
    state.unmeasured_bytes += LEAN_GROWTH if member.is_lean else growth
    member.measured = False


@kernel
def must_measure(core: Record) -> bool:
    """Whether keys may have grown past the limit, or past their share of it."""
    state, memory = core.state, core.rules.memory
    if state.unmeasured_bytes <= memory // UNMEASURED_SHARE:
        return False
    at_most = state.key_bytes + state.unmeasured_bytes
    return at_most + max(waiting_bytes(core), memory // 4) > memory


@kernel
def measure_keys(core: Record) -> None:
    state = core.state
    for slot in range(state.members.size):
        member = member_at(state, slot)
        if member.live and not member.measured:
            state.key_bytes -= member.bytes
            member.bytes, member.measured = bare_slot_bytes(state) + heap_bytes(core, slot), True
            member.is_lean = is_lean(row(state.slots, slot, SLOT).predictions)
            state.key_bytes += member.bytes
    state.unmeasured_bytes = 0


def count_bytes(core_address: int) -> tuple[int, int]:
    """What the keys take now, and what waits. It changes nothing."""
    core, total = record_at(core_address, CORE), np.int64(0)
    for slot in range(core.state.members.size):
        if member_at(core.state, slot).live:
            total += bare_slot_bytes(core.state) + heap_bytes(core, slot)
    return total, waiting_bytes(core)  # type: ignore[return-value]
