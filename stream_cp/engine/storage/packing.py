"""From rows in memory, and the blocks that they own, to named columns."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from stream_cp.config.score import POINT
from stream_cp.errors import SnapshotError
from stream_cp.native.records import Layout, tag_of
from stream_cp.native.stored import Stored

NOT_STORED = {"next", "previous"}  # of a ledger's entry
IN_CLASS_TICKETS = ("engine.labels_before", "thresholds", "frozen.", "issued.")

Rows = NDArray[Any]


def spans(starts: NDArray[Any], lengths: NDArray[Any]) -> NDArray[np.int64]:
    """The indices in each span, one span after another."""
    starts, lengths = starts.astype(np.int64).ravel(), lengths.astype(np.int64).ravel()
    return np.repeat(starts - lengths.cumsum() + lengths, lengths) + np.arange(lengths.sum())


class Packer:
    """Reads the heap through numpy alone, so no offset can lead outside it.

    A subclass says which layouts own blocks, and how windows and held outputs lie.
    """

    owners: ClassVar[Mapping[Layout, Callable[[Any, Rows], Stored]]]
    held: Layout
    piece: Layout

    def __init__(self, words: NDArray[np.int64]) -> None:
        self.words = words

    def pack(self, rows: Rows) -> Stored:
        """The columns of some records."""
        if owner := self.owners.get(rows.dtype):
            return owner(self, rows)
        stored = Stored()
        for name in rows.dtype.names or ():
            if rows[name].dtype.names:
                stored.put(name, self.pack(rows[name]))
            elif rows.dtype[name].itemsize:
                stored[name] = rows[name].copy()
        return stored

    def gather(self, starts: NDArray[Any], lengths: Any, unit: Any = np.int64) -> NDArray[Any]:
        """The contents of some spans of the heap, which is counted in `unit`s."""
        cells, lengths = self.words.view(unit), np.broadcast_to(lengths, starts.shape)
        if (np.minimum(starts, lengths) < 0).any() or lengths.sum() > len(cells):
            raise SnapshotError("the snapshot is damaged: a block lies outside its heap")
        return cells.take(spans(starts, lengths))

    def records(self, starts: NDArray[Any], counts: Any, layout: Layout) -> Rows:
        return self.gather(starts, np.int64(layout.itemsize // 8) * counts).view(layout)

    def block(self, owners: Rows) -> Stored:
        lengths = np.where(owners["block"], owners["length"], 0)
        return Stored(length=lengths, words=self.gather(owners["block"], lengths))

    def entry(self, entries: Rows) -> Stored:
        names = entries.dtype.names or ()
        return Stored({name: entries[name].copy() for name in names if name not in NOT_STORED})

    def directory(self, directories: Rows) -> Stored:
        table = directories["entries"]
        starts, counts = table["cells"]["block"], table["rows"]
        blocks = self.gather(starts + table["capacity"], counts).view(np.float64).astype(np.int64)
        stored = Stored(count=counts.copy(), codes=self.gather(starts, counts).view(np.float64))
        if len(blocks):
            stored.put(
                "entries", self.pack(self.records(blocks, 1, tag_of(directories.dtype, "entry")))
            )
        return stored

    def id_history(self, histories: Rows) -> Stored:
        places = histories["ids"]["length"]
        ids = self.gather(histories["ids"]["block"], places)
        return Stored(self.ids(ids), count=histories["count"].copy(), places=places.copy())

    def ids(self, ids: NDArray[Any]) -> Stored:
        """Some kept ids, with -1 for each that is text, and then those texts."""
        blocks = -ids[ids < 0]
        lengths = self.gather(blocks, 1)
        text = self.gather(8 * (blocks + 1), lengths, np.uint8)
        return Stored(ids=np.maximum(ids, -1), lengths=lengths, text=text)

    def issued(self, tickets: Rows, lists: NDArray[Any]) -> Stored:
        """All of some tickets but their entries. `lists` is how many each form of output holds."""
        columns = self.pack(tickets).items()
        stored = Stored({name: each for name, each in columns if not name.startswith("engine.")})
        forms = tickets["engine"]["form"]
        if (is_held := forms != POINT).any():
            blocks = self.held_blocks(tickets[is_held])
            stored.put("held", self._held(blocks, lists[forms[is_held]], tickets.dtype))
            stored["bounds"][is_held] = 0
        return stored

    def held_blocks(self, tickets: Rows) -> NDArray[np.int64]:
        return np.nan_to_num(tickets["bounds"][:, 0, 0]).clip(0, 2**31).astype(np.int64)

    def is_packed(self, held: Rows) -> Any:
        """Which outputs are in the form of `packed_outputs`."""
        return "listing" in (held.dtype.names or ()) and held["listing"] > 0

    def list_words(self, held: Rows, lists: NDArray[Any], ticket: Layout, stored: Stored) -> Any:
        """How many words follow each held output. What else it owns is added to `stored`."""
        return held["length"] * lists

    def _held(self, blocks: NDArray[Any], lists: NDArray[Any], ticket: Layout) -> Stored:
        held = self.records(blocks, 1, self.held)
        stored = Stored(
            {name: held[name].copy() for name in ("length", "numbers", "least", "spread")}
        )
        starts = blocks + self.held.itemsize // 8
        words = self.list_words(held, lists, ticket, stored)
        stored["lists"] = self.gather(starts, words).view(np.float64)
        for name, layout in (("pieces", self.piece), ("class_tickets", ticket)):
            counts = stored[f"{name}.count"] = held[name]["length"] // (layout.itemsize // 8)
            stored.put(name, self.pack(self.records(held[name]["block"], counts, layout)))
        del stored["pieces.row"]
        for name in stored.under("class_tickets"):
            if not name.startswith(("count", *IN_CLASS_TICKETS)):
                del stored[f"class_tickets.{name}"]
        return stored
