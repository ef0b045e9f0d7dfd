"""Cutting an engine's tables into chunks of a few megabytes."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_cp.config.score import POINT
from stream_cp.engine.inputs.names import Name
from stream_cp.engine.storage.container import Chunk, Entries, Issued, Keys, Slots
from stream_cp.engine.storage.packing import Packer
from stream_cp.engine.storage.shared import without_derived
from stream_cp.native.heap import BLOCK
from stream_cp.native.records import offsets_of
from stream_cp.native.stored import Stored

CHUNK_BYTES = 2**21
CHUNK_ROWS = 2**14
DERIVED = ("pending", "held", "retired", "predictions")  # a key's counts, which loading works out

Indices = NDArray[np.int64]


class Chunker(ABC):
    """Numbers the slots and pending predictions that there are now, and packs them on demand."""

    ledgers: Sequence[str]
    lists: NDArray[Any]  # how many each form of output holds

    def __init__(self, names: Sequence[Name]) -> None:
        members = self.table("members")
        kept, self.tickets = members["live"].copy(), self.by_age("pending")
        kept[0] = kept[self.table("pending.rows")["engine"]["entry"]["slot"][self.tickets]] = True
        self.slots, self._numbers = np.flatnonzero(kept), np.cumsum(kept) - 1
        self._names = names

    @abstractmethod
    def table(self, path: str) -> NDArray[Any]:
        """The rows of one of the state's tables."""

    @abstractmethod
    def by_age(self, ledger: str) -> Indices:
        """The rows of a ledger's entries, oldest first."""

    @abstractmethod
    def packer(self) -> Packer:
        """For the heap as it is now."""

    def join_chunks(self) -> Iterator[Chunk]:
        """The keys and the ledgers: all that the first pass changes."""
        for slots in _runs(self.slots):
            columns = self.packer().pack(self.table("members").take(slots))
            kept = Stored({name: each for name, each in columns.items() if name not in DERIVED})
            yield Keys(
                columns=without_derived(kept), names=[self._names[slot] for slot in slots.tolist()]
            )
        for ledger in self.ledgers:
            for rows in _runs(self.tickets if ledger == "pending" else self.by_age(ledger)):
                yield Entries(columns=self._entries(ledger, rows), ledger=ledger)

    def slot_chunks(self, numbers: Indices) -> Iterator[Indices]:
        """These slots' numbers, in groups that each fill a chunk."""
        slots, rows = self.table("slots"), self.slots[numbers]
        scores = slots["window"]["sorted"]["count"][rows].astype(np.int64)
        classes = slots["classes"]["entries"]["rows"][rows].astype(np.int64)
        words = scores + np.minimum(classes * scores, slots["engine"]["labels"]["count"][rows])
        for offset in offsets_of(slots.dtype, BLOCK):
            words += np.ndarray(len(slots), BLOCK, slots, offset, slots.strides)["length"][rows]
        return _groups(numbers, (1 + classes) * slots.itemsize + 8 * words)

    def ticket_chunks(self, numbers: Indices) -> Iterator[Indices]:
        """The same for pending predictions."""
        for some in _runs(numbers):
            yield from _groups(some, self._ticket_sizes(some))

    def pack_slots(self, numbers: Indices) -> Slots:
        columns = self.packer().pack(self.table("slots").take(self.slots[numbers]))
        return Slots(columns=Stored(columns, number=numbers))

    def pack_tickets(self, numbers: Indices) -> Issued:
        tickets = self.table("pending.rows").take(self.tickets[numbers])
        return Issued(columns=Stored(self.packer().issued(tickets, self.lists), number=numbers))

    def _entries(self, ledger: str, indices: Indices) -> Stored:
        rows = self.table(f"{ledger}.rows").take(indices)
        if ledger != "pending":
            return without_derived(self.packer().pack(rows))
        columns = self.packer().pack(rows["engine"])
        return Stored(
            columns | {"entry.slot": self._numbers[columns["entry.slot"]].astype(np.int32)}
        )

    def _ticket_sizes(self, numbers: Indices) -> NDArray[Any]:
        tickets, packer = self.table("pending.rows").take(self.tickets[numbers]), self.packer()
        sizes, is_held = np.full(len(tickets), tickets.itemsize), tickets["engine"]["form"] != POINT
        held = packer.records(packer.held_blocks(tickets[is_held]), 1, packer.held)
        entry_bytes = np.where(packer.is_packed(held), 5, 64)  # at most, for each value or class
        ticket_words = held["class_tickets"]["length"].astype(np.int64)
        sizes[is_held] += entry_bytes * held["length"] + 8 * ticket_words
        return sizes


def _runs(indices: Indices) -> Iterator[Indices]:
    return (indices[start : start + CHUNK_ROWS] for start in range(0, len(indices), CHUNK_ROWS))


def _groups(numbers: Indices, sizes: NDArray[Any]) -> Iterator[Indices]:
    ends = np.flatnonzero(np.diff(sizes.cumsum() // CHUNK_BYTES)) + 1
    return (group for group in np.split(numbers, ends) if len(group))
