"""From named columns to rows in memory, with new blocks for all that they own."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stream_cp.buffers.directory import DIRECTORY, MOST_ENTRIES
from stream_cp.buffers.window import WINDOW
from stream_cp.config.score import MOST_VALUES, POINT
from stream_cp.engine.core.batch import LONGEST_TEXT
from stream_cp.engine.core.ledger import ENTRY
from stream_cp.engine.core.state import ID_HISTORY, ID_LEVELS, ID_WIDTH
from stream_cp.engine.stages.held_outputs import HELD
from stream_cp.engine.stages.packed_outputs import LISTING, packed_words
from stream_cp.engine.storage.checks import require
from stream_cp.engine.storage.packing import NOT_STORED, Rows, spans
from stream_cp.native.entries import run_compiled
from stream_cp.native.heap import BLOCK, HEAP, allocate
from stream_cp.native.pointers import record_at
from stream_cp.native.records import Layout, tag_of
from stream_cp.native.store import Store
from stream_cp.native.stored import Stored, between
from stream_cp.scores.forecast import PIECE

_HELD_VALUES = ("length", "numbers", "least", "spread", "entropy", "listing")


def column(stored: Stored, name: str, dtype: Any, shape: tuple[int, ...]) -> NDArray[Any]:
    """A column that must have this shape and fit this type. An absent one is added, as zeros."""
    found = stored.get(name)
    if found is None:
        found = np.zeros(shape, dtype)
    require(found.shape == shape and np.can_cast(found.dtype, dtype), f"the shape of {name}")
    stored[name] = (
        found.view(np.uint8) != 0 if found.dtype == bool else found.astype(dtype, copy=False)
    )
    return stored[name]


def _contents(stored: Stored, name: str, dtype: Any, lengths: NDArray[Any]) -> NDArray[Any]:
    """A column whose length follows from others. It must be there, or it could claim any memory."""
    total = int(lengths.sum(dtype=np.int64))
    require((lengths >= 0).all() and (name in stored or not total), f"the length of {name}")
    return column(stored, name, dtype, (total,))


class Unpacker:
    """Fills cleared rows. It checks each length, and adds the columns that were absent."""

    def __init__(self, core: Store) -> None:
        self._core = core
        self._owners = {
            BLOCK: self._block,
            DIRECTORY: self._directory,
            ID_HISTORY: self._id_history,
            WINDOW: self._window,
        }

    def unpack(self, stored: Stored, rows: Rows) -> Stored:
        """Returns the columns that the rows now hold. Windows are left for `windows.fill`."""
        if owner := self._owners.get(rows.dtype):
            return owner(stored, rows)
        used = Stored()
        for name in rows.dtype.names or ():
            field = rows[name]
            if field.dtype.names:
                used.put(name, self.unpack(stored.under(name), field))
            elif rows.dtype[name].itemsize and not (rows.dtype == ENTRY and name in NOT_STORED):
                field[...] = used[name] = column(stored, name, field.dtype, field.shape)
        return used

    def entry_blocks(self, directories: Rows) -> NDArray[np.int64]:
        """The block of each entry of some directories that were just unpacked."""
        starts, counts = directories["entries"]["cells"]["block"], directories["entries"]["rows"]
        return self._words[spans(starts + counts, counts)].view(np.float64).astype(np.int64)

    def held(self, stored: Stored, tickets: Rows, lists: NDArray[Any]) -> Stored:
        """Put back the outputs that these tickets hold, given how many lists each form has."""
        is_held = tickets["engine"]["form"] != POINT
        held = np.zeros(is_held.sum(), HELD)
        for name in _HELD_VALUES:
            held[name] = column(stored, name, held[name].dtype, held[name].shape)
        require(between(held["length"], 0, MOST_VALUES), "the length of an output")
        lengths = held["length"] * lists[tickets["engine"]["form"][is_held]]
        packed = packed_words(held["length"], tickets["bounds"].shape[1])
        lengths = np.where(held["listing"], packed, lengths)
        self._listings(stored.under("listings"), held)
        values = _contents(stored, "lists", np.float64, lengths)
        self._records(stored, held, "pieces", PIECE)
        self._records(stored, held, "class_tickets", tickets.dtype)
        head = np.full(len(held), HELD.itemsize // 8)
        blocks = tickets["bounds"][is_held, 0, 0] = self._allocate(head + lengths)
        self._words[spans(blocks, head)] = held.view(np.int64)
        self._words[spans(blocks + head, lengths)] = values.view(np.int64)
        return stored

    @property
    def _words(self) -> NDArray[np.int64]:
        return self._core["state.heap.words"]

    def _allocate(self, lengths: NDArray[Any]) -> NDArray[np.int64]:
        """A block of each length; 0 for none."""
        blocks = lengths.astype(np.int64, order="C")
        if total := int(blocks.sum()):
            self._core.reserve("state.heap.words", total + total // 8 + 2 * blocks.size)
            heap = self._core.address_of("state.heap.words")
            run_compiled(_allocate_each, heap, blocks.reshape(-1))
        return blocks

    def _place(self, words: NDArray[Any], lengths: NDArray[Any]) -> NDArray[np.int64]:
        blocks = self._allocate(lengths)
        self._words[spans(blocks, lengths)] = words.view(np.int64)
        return blocks

    def _listings(self, stored: Stored, held: Rows) -> None:
        """Replace the number of each packed output's listing with its block."""
        numbers, packed = held["listing"], held["listing"] != 0
        lengths = column(stored, "length", np.int64, (len(np.unique(numbers[packed])),))
        require(between(numbers, 0, len(lengths)), "an output's classes")
        require(lengths[numbers[packed] - 1] == held["length"][packed], "an output's classes")
        codes, head = _contents(stored, "codes", np.float64, lengths), LISTING.itemsize // 8
        listings, blocks = np.zeros(len(lengths), LISTING), self._allocate(head + lengths)
        listings["users"], listings["length"] = np.bincount(numbers[packed])[1:], lengths
        self._words[spans(blocks, np.full(len(blocks), head))] = listings.view(np.int64)
        self._words[spans(blocks + head, lengths)] = codes.view(np.int64)
        held["listing"] = np.append(0, blocks)[numbers]

    def _records(self, stored: Stored, held: Rows, name: str, layout: Layout) -> None:
        counts = column(stored, f"{name}.count", np.int64, held.shape)
        require(between(counts, 0, 16 * (MOST_VALUES + 1)), f"the number of {name}")
        longest = max(each.size for each in stored.under(name).values())
        require(counts.sum() <= longest, f"the number of {name}")
        rows = np.zeros(counts.sum(), layout)
        self.unpack(stored.under(name), rows)
        lengths = held[name]["length"] = counts * (layout.itemsize // 8)
        held[name]["block"] = self._place(rows, lengths)

    def _block(self, stored: Stored, owners: Rows) -> Stored:
        lengths = owners["length"] = column(stored, "length", np.int32, owners.shape)
        if (layout := tag_of(owners.dtype, "holds")) is not None:
            words = layout.itemsize // 8
            fits = lengths % words == 0 if tag_of(owners.dtype, "whole") else lengths <= words
            require(fits, "the length of a block")
        owners["block"] = self._place(_contents(stored, "words", np.int64, lengths), lengths)
        return stored

    def _window(self, stored: Stored, windows: Rows) -> Stored:
        column(stored, "seen", np.int32, windows.shape)
        counts = column(stored, "count", np.int32, windows.shape)
        require(np.isfinite(_contents(stored, "values", np.float64, counts)), "a window's values")
        return stored

    def _directory(self, stored: Stored, directories: Rows) -> Stored:
        counts = column(stored, "count", np.int32, directories.shape)
        codes = _contents(stored, "codes", np.float64, counts)
        layout = tag_of(directories.dtype, "entry")
        if not len(codes):
            return stored
        owners = np.repeat(np.arange(counts.size), counts.ravel())
        require(counts <= MOST_ENTRIES, "the number of classes")
        require((codes[:-1] < codes[1:]) | (owners[:-1] < owners[1:]), "the order of classes")
        entries = np.zeros(len(codes), layout)
        stored.put("entries", self.unpack(stored.under("entries"), entries))
        blocks = self._place(entries, np.full(len(codes), layout.itemsize // 8))
        table = directories["entries"]
        table["rows"], table["capacity"], table["cells"]["length"] = counts, counts, 2 * counts
        starts = table["cells"]["block"] = self._allocate(2 * counts)
        self._words[spans(starts, counts)] = codes.view(np.int64)
        self._words[spans(starts + counts, counts)] = blocks.astype(np.float64).view(np.int64)
        return stored

    def _id_history(self, stored: Stored, histories: Rows) -> Stored:
        histories["count"] = column(stored, "count", np.int64, histories.shape)
        places = histories["ids"]["length"] = column(stored, "places", np.int32, histories.shape)
        require(np.isin(places, (0, ID_LEVELS, ID_LEVELS * ID_WIDTH)), "the number of a key's ids")
        ids = _contents(stored, "ids", np.int64, places).copy()
        lengths = column(stored, "lengths", np.int64, (int((ids < 0).sum()),))
        require(between(histories["count"], 0), "the count of a key's events")
        require(lengths <= LONGEST_TEXT, "the length of an id")
        text, ends = _contents(stored, "text", np.uint8, lengths), np.append(0, lengths.cumsum())
        texts = pa.LargeStringArray.from_buffers(
            len(lengths), pa.py_buffer(ends), pa.py_buffer(text)
        )
        texts.validate(full=True)
        blocks = self._allocate(1 + (lengths + 7) // 8)
        self._words[blocks] = lengths
        self._words.view(np.uint8)[spans(8 * (blocks + 1), lengths)] = text
        ids[ids < 0] = -blocks
        histories["ids"]["block"] = self._place(ids, places)
        return stored


def _allocate_each(heap: int, blocks: NDArray[np.int64]) -> None:
    """Replace each length with a block of that length."""
    for index in range(len(blocks)):
        if blocks[index]:
            blocks[index] = allocate(record_at(heap, HEAP), blocks[index])
