"""An output richer than a point is copied into the heap, and held there until its label comes."""

import numpy as np

from stream_cp.config.score import CLASSES
from stream_cp.engine.core.hook_arguments import bounds_of, forecast_call, form_at
from stream_cp.engine.core.rejections import LARGEST
from stream_cp.engine.core.state import TICKET
from stream_cp.native.heap import BLOCK, allocate, block_address, release, resize
from stream_cp.native.jit import kernel
from stream_cp.native.pointers import call_hook, clear_bytes, move_bytes, record_at
from stream_cp.native.records import Record, record
from stream_cp.native.tables import row
from stream_cp.scores.forecast import PIECE, SOURCE, values_of

HELD = record(
    length=np.int64,
    numbers=(np.float64, 3),
    least=np.float64,
    spread=np.float64,
    pieces=BLOCK,
    class_tickets=BLOCK,  # a ticket for each class, if each has its own threshold
    entropy=np.int64,  # of its prediction
    listing=np.int64,  # the block of its classes' codes, while it is packed
)
"""A held output. Its lists follow."""
HELD_SIZE, PIECE_SIZE = HELD.itemsize, PIECE.itemsize
MANY_CLASSES = 100  # more have their probabilities in single precision, and wait packed


@kernel
def _block_of(core: Record, ticket: Record) -> int:
    """A held output has no use for its ticket's bounds, so the first holds its block's offset."""
    return int(bounds_of(core, ticket, 0)[0])


@kernel
def _held_address(core: Record, ticket: Record) -> int:
    return block_address(core.state.heap, _block_of(core, ticket))


@kernel
def held_by(core: Record, ticket: Record) -> Record:
    return record_at(_held_address(core, ticket), HELD)


@kernel
def count_pieces(held: Record) -> int:
    """How many pieces its issued sets have, over all levels."""
    return 8 * held.pieces.length // PIECE_SIZE


@kernel
def held_piece(heap: Record, held: Record, index: int) -> Record:
    return record_at(block_address(heap, held.pieces.block) + index * PIECE_SIZE, PIECE)


@kernel
def class_ticket(core: Record, ticket: Record, at: int) -> Record:
    first = block_address(core.state.heap, held_by(core, ticket).class_tickets.block)
    return record_at(first + at * core.state.pending.rows.stride, TICKET)


@kernel
def hold(core: Record, batch: Record, step: Record, ticket: Record) -> None:
    """Copy an output out of the batch, and let its score digest it."""
    source = row(batch.sources, step.row, SOURCE)
    form, forecast = form_at(core, step.form), core.forecast
    size = HELD_SIZE + 8 * source.length * (form.lists + form.spare_lists)
    bounds_of(core, ticket, 0)[0] = allocate(core.state.heap, size // 8)
    clear_bytes(_held_address(core, ticket), HELD_SIZE)
    held = held_by(core, ticket)
    held.length, held.spread, held.entropy = source.length, 1.0, core.event.entropy
    for at in range(3):
        held.numbers[at] = source.numbers[at]
    recall_held(core, step, ticket)
    if form.lists > 0:
        move_bytes(forecast.source.values, source.values, 8 * source.length)
    if form.lists > 1:
        move_bytes(forecast.source.support, source.support, 8 * source.length)
    if form.gives == CLASSES and source.length > MANY_CLASSES:
        chances = values_of(forecast)
        for at in range(len(chances)):
            chances[at] = np.float32(chances[at])
    if form.digest:
        call_hook(form.digest, forecast_call(core, batch, form))
    forecast.spread = min(forecast.spread, LARGEST) or 1.0
    held.least, held.spread = forecast.least, forecast.spread
    for at in range(3):
        held.numbers[at] = forecast.source.numbers[at]


@kernel
def recall_held(core: Record, step: Record, ticket: Record) -> None:
    """Make a held output the one that hooks see."""
    held, forecast, source = held_by(core, ticket), core.forecast, core.forecast.source
    source.length, forecast.least, forecast.spread = held.length, held.least, held.spread
    for at in range(3):
        source.numbers[at] = held.numbers[at]
    source.values = _held_address(core, ticket) + HELD_SIZE
    source.support = source.values + 8 * held.length
    forecast.spare = source.values + 8 * held.length * form_at(core, step.form).lists


@kernel
def release_held(core: Record, ticket: Record) -> None:
    heap, held = core.state.heap, held_by(core, ticket)
    resize(heap, held.pieces, 0)
    resize(heap, held.class_tickets, 0)
    release(heap, _block_of(core, ticket))
