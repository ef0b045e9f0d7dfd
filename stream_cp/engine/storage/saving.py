"""Saving the state as it was at one moment, piece by piece, while the engine goes on."""

from collections import deque
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_cp.buffers.directory import DIRECTORY
from stream_cp.buffers.window import WINDOW
from stream_cp.engine.assembly import Assembly
from stream_cp.engine.core.ledger import ENTRY
from stream_cp.engine.core.state import ID_HISTORY
from stream_cp.engine.inputs.names import Name, NameList
from stream_cp.engine.stages.held_outputs import HELD
from stream_cp.engine.stages.packed_outputs import LISTING, packed_words
from stream_cp.engine.storage import ledgers, windows
from stream_cp.engine.storage.chunking import Chunker, Indices
from stream_cp.engine.storage.container import Chunk, Encoder, End, Header
from stream_cp.engine.storage.packing import Packer, Rows
from stream_cp.engine.storage.versions import current_versions
from stream_cp.native.heap import BLOCK
from stream_cp.native.records import Layout
from stream_cp.native.store import Store
from stream_cp.native.stored import Stored
from stream_cp.scores.forecast import PIECE


class _LivePacker(Packer):
    held, piece = HELD, PIECE

    def __init__(self, core: Store) -> None:
        super().__init__(core["state.heap.words"])
        self._core = core

    def window(self, rows: Rows) -> Stored:
        tree, values = rows["sorted"], windows.read(self._core, rows)
        return Stored(count=tree["count"].copy(), seen=tree["newest"].copy(), values=values)

    def list_words(self, held: Rows, lists: NDArray[Any], ticket: Layout, stored: Stored) -> Any:
        packed = self.is_packed(held)
        blocks, places = np.unique(held["listing"][packed], return_inverse=True)
        lengths = self.records(blocks, 1, LISTING)["length"]
        codes = np.split(
            self.gather(blocks + LISTING.itemsize // 8, lengths), lengths.cumsum()[:-1]
        )
        numbers: dict[bytes, int] = {}  # by contents and first use, not by place in the heap
        stored["listing"], stored["entropy"] = np.zeros(len(held), np.int64), held["entropy"].copy()
        texts = [each.tobytes() for each in codes]
        stored["listing"][packed] = [
            numbers.setdefault(texts[at], len(numbers) + 1) for at in places
        ]
        stored["listings.length"] = np.array([len(each) // 8 for each in numbers], np.int64)
        stored["listings.codes"] = np.frombuffer(b"".join(numbers), np.float64)
        levels = ticket["bounds"].shape[0]
        return np.where(packed, packed_words(held["length"], levels), held["length"] * lists)

    owners: ClassVar[Any] = {
        BLOCK: Packer.block,
        ENTRY: Packer.entry,
        DIRECTORY: Packer.directory,
        ID_HISTORY: Packer.id_history,
        WINDOW: window,
    }


class _LiveChunker(Chunker):
    """Keeps no view of a table, so that each can still grow in place."""

    ledgers = ledgers.NAMES

    def __init__(self, core: Store, assembly: Assembly, names: list[Name]) -> None:
        self._core, self.lists = core, assembly.held_lists
        super().__init__(names)

    def table(self, path: str) -> NDArray[Any]:
        return self._core[f"state.{path}"]

    def by_age(self, ledger: str) -> Indices:
        return ledgers.by_age(self._core, ledger)

    def packer(self) -> Packer:
        return _LivePacker(self._core)


class _PartialChunker(_LiveChunker):
    """Leaves some keys out, given as their hashes. Slot 0 is in every snapshot."""

    def __init__(
        self, core: Store, assembly: Assembly, names: list[Name], left_out: NDArray[np.int64]
    ) -> None:
        self._left_out = left_out
        super().__init__(core, assembly, names)
        is_left_out = np.isin(self.table("members")["key"][self.slots], left_out)
        self.slots = self.slots[~is_left_out | (self.slots == 0)]
        self._numbers[self.slots] = np.arange(len(self.slots))

    def by_age(self, ledger: str) -> Indices:
        rows, entries = super().by_age(ledger), self.table(f"{ledger}.rows")
        if ledger not in ("pending", "early", "settled", "marks"):
            return rows
        keys = np.ndarray(len(entries), ENTRY, entries, 0, entries.strides)["key"]
        return rows[~np.isin(keys[rows], self._left_out)]


class _Unsaved:
    """Which of a table's rows a snapshot still needs, and their numbers in it."""

    def __init__(self, rows: Indices) -> None:
        self._rows = rows
        self._numbers = np.full(rows.max(initial=0) + 2, -1, np.int32)  # the last is for new rows
        self._numbers[rows] = np.arange(len(rows))

    def numbers_of(self, rows: NDArray[Any]) -> Indices:
        numbers = np.unique(self._numbers.take(rows, mode="clip")).astype(np.int64)
        return numbers[numbers >= 0]

    def take(self, numbers: Indices) -> Indices:
        """Those that are still needed. From now on they are not."""
        rows = self._rows[numbers]
        numbers, self._numbers[rows] = numbers[self._numbers[rows] >= 0], -1
        return numbers


class Saver:
    """The chunks of one snapshot. Call `save_ahead` before changing the state."""

    def __init__(
        self,
        core: Store,
        assembly: Assembly,
        names: NameList,
        partitions: int,
        left_out: NDArray[np.int64] | None = None,
    ) -> None:
        self._chunker = chunker = (
            _LiveChunker(core, assembly, names)
            if left_out is None
            else _PartialChunker(core, assembly, names, left_out)
        )
        self._slots, self._tickets = _Unsaved(chunker.slots), _Unsaved(chunker.tickets)
        header = Header(
            columns=Stored(
                {path: np.array(core[f"state.{path}"]) for path in ledgers.single_values()}
            ),
            config=msgspec.to_builtins(assembly.config),
            partitions=partitions,
            versions=current_versions(assembly, row_layouts(core)),
            horizon_units=names.expired_units(core["state.members"]["live"]),
        )
        self.ahead: deque[Chunk] = deque([header])
        self._join = chunker.join_chunks()
        self._rest = _pack(
            chunker,
            (self._slots, np.arange(len(chunker.slots))),
            (self._tickets, np.arange(len(chunker.tickets))),
        )

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Chunk:
        return self.ahead.popleft() if self.ahead else next(self._join, None) or next(self._rest)

    def save_ahead(self, slots: NDArray[Any], tickets: NDArray[Any]) -> None:
        """Pack all that the first pass may change, and these rows of the slots and tickets."""
        self.ahead.extend(self._join)
        self.ahead.extend(
            _pack(
                self._chunker,
                (self._slots, self._slots.numbers_of(slots)),
                (self._tickets, self._tickets.numbers_of(tickets)),
            )
        )


def _pack(
    chunker: Chunker, slots: tuple[_Unsaved, Indices], tickets: tuple[_Unsaved, Indices]
) -> Iterator[Chunk]:
    for (unsaved, numbers), split, pack in (
        (slots, chunker.slot_chunks, chunker.pack_slots),
        (tickets, chunker.ticket_chunks, chunker.pack_tickets),
    ):
        for group in split(numbers):
            if len(needed := unsaved.take(group)):
                yield pack(needed)


def row_layouts(core: Store) -> dict[str, Any]:
    """The layout of the rows in each of the state's tables."""
    return {path: rows.dtype for path, rows in core.export("state.").items() if rows.dtype.names}


class SnapshotStream:
    """An iterator over the bytes of a snapshot, a few megabytes at a time.

    They hold the state as it was when the stream began, whatever the engine takes meanwhile.
    """

    def __init__(self, saver: Saver) -> None:
        self.saver: Saver | None = saver
        self._encoder = Encoder()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> bytes:
        if not self.saver:
            raise StopIteration
        if (chunk := next(self.saver, None)) is None:
            self.close()
        return self._encoder.encode(chunk or End(columns=Stored()))

    @property
    def backlog(self) -> int:
        """How many pieces had to be copied ahead of a change, and take memory until read."""
        return len(self.saver.ahead) if self.saver else 0

    def close(self) -> None:
        """Give the snapshot up."""
        self.saver = None
