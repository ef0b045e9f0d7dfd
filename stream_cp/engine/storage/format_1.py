"""Reads format 1, which was a copy of an engine's memory, and gives the chunks of format 2.

    "STREAMCP" | version: u32 | CRC-32 of the rest: u32 | header length: u64 | header | arrays

The header is MessagePack: the config, the slots' names, and each array's path, layout and shape.
It does not describe the heap, so what lay there is written down here, and must never change.
"""

import itertools
import struct
import zlib
from collections.abc import Iterator
from typing import Any, ClassVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_cp.config import Config
from stream_cp.engine.assembly import assemble
from stream_cp.engine.inputs.names import Name
from stream_cp.engine.storage.checks import require
from stream_cp.engine.storage.chunking import Chunker, Indices
from stream_cp.engine.storage.container import Chunk, Header, stored_config
from stream_cp.engine.storage.packing import Packer, Rows, spans
from stream_cp.engine.storage.versions import ENGINE, Version, part_fingerprint, stored_parts
from stream_cp.errors import SnapshotError
from stream_cp.native.records import Layout, record, tag_of, tagged
from stream_cp.native.stored import Stored

_START = struct.Struct("<IQ")
_LEDGERS = ("pending", "early", "settled")
_CHUNK_LENGTH = 62  # values in a block of a window's queue, after the link to the next
_RENAMED = {"sheet": "table"}
# By field, the digest of the records in its block, and their words if the field did not say.
_BLOCKS = {
    "model": ("d0e4c2dc2abe7692", 0),
    "past": ("cbfe01ef01d618f8", 0),
    "experts": ("4fe88afe91251e4b", 0),
    "sample": ("7c6cf0f48e5817a9", 32),
    "regime": ("743de124364c6877", 371),
}

_I4, _I8, _F8 = np.int32, np.int64, np.float64
_BLOCK = record(block=_I4, length=_I4)
_DIRECTORY = record(entries=record(cells=_BLOCK, rows=_I4, capacity=_I4))
_TREE = record(root=_I4, height=_I4, count=_I4, newest=_I4, era=_I8, unit=_F8, weight=_F8)
_WINDOW = record(sorted=_TREE, history=record(first=_I4, last=_I4, taken=_I4, filled=_I4))
_ID_HISTORY = record(count=_I8, ids=(_I8, 80))
_LINKS = {"next": (_I4, 3), "previous": (_I4, 3)}
_ENTRY = record(id_low=_I8, id_high=_I8, key=_I8, since=_F8, position=_I4, slot=_I4, **_LINKS)


class _Header(msgspec.Struct):
    config: dict[str, Any]
    partitions: int
    names: list[Name]
    arrays: list[tuple[str, Any, tuple[int, ...]]]


class _Packer(Packer):
    held = record(
        length=_I8, numbers=(_F8, 3), least=_F8, spread=_F8, pieces=_BLOCK, class_tickets=_BLOCK
    )
    piece = record(lower=_F8, upper=_F8, row=_I4, level=np.int16, index=np.uint16)

    def block(self, owners: Rows) -> Stored:
        if words := tag_of(owners.dtype, "words"):
            owners = owners.copy()
            owners["length"] = words
        return super().block(owners)

    def window(self, windows: Rows) -> Stored:
        counts, queue = windows["sorted"]["count"], windows["history"]
        require((counts >= 0).all() and counts.sum() <= len(self.words), "the length of a window")
        require((queue["taken"] >= 0) & (queue["taken"] < _CHUNK_LENGTH), "the start of a window")
        values, ends = np.empty(counts.sum(), np.int64), counts.cumsum()
        left, blocks, skipped = counts.astype(np.int64), queue["first"], queue["taken"]
        while (going := left > 0).any():  # a block of each window at a time
            left, blocks, skipped, ends = left[going], blocks[going], skipped[going], ends[going]
            lengths = np.minimum(left, _CHUNK_LENGTH - skipped)
            values[spans(ends - left, lengths)] = self.gather(blocks + 1 + skipped, lengths)
            left, blocks, skipped = left - lengths, self.gather(blocks, 1), 0 * skipped
        seen = windows["sorted"]["newest"]
        return Stored(count=counts.copy(), seen=seen.copy(), values=values.view(np.float64))

    def id_history(self, histories: Rows) -> Stored:
        return Stored(self.ids(histories["ids"]), count=histories["count"].copy())

    owners: ClassVar[Any] = {
        _BLOCK: block,
        _ENTRY: Packer.entry,
        _DIRECTORY: Packer.directory,
        _ID_HISTORY: id_history,
        _WINDOW: window,
    }


class _Chunker(Chunker):
    ledgers = _LEDGERS
    lists = np.array([0, 0, 0, 2, 0, 2, 1, 4, 0])

    def __init__(self, arrays: dict[str, NDArray[Any]], names: list[Name]) -> None:
        self._arrays = arrays
        super().__init__(names)

    def table(self, path: str) -> NDArray[Any]:
        return self._arrays[path]

    def by_age(self, ledger: str) -> Indices:
        entries, count = self.table(f"{ledger}.rows"), int(self.table(f"{ledger}.count"))
        while entries.dtype != _ENTRY:
            entries = entries[(entries.dtype.names or ("entry",))[0]]
        require(0 <= count < len(entries), "the length of a ledger")
        following, oldest = entries["next"][:, 2].tolist(), int(self.table(f"{ledger}.oldest"))
        rows = itertools.accumulate(range(count), lambda row, _: following[row], initial=oldest)
        order = np.fromiter(rows, np.int64, count)
        require((order > 0).all() and len(np.unique(order)) == count, "the order of a ledger")
        return order

    def packer(self) -> Packer:
        return _Packer(self.table("heap.words"))


def read_chunks(data: memoryview) -> Iterator[Chunk]:
    """`data` is all that follows the format's number."""
    if len(data) < _START.size or zlib.crc32(data[4:]) != _START.unpack_from(data)[0]:
        raise SnapshotError("the snapshot is damaged or cut short: its checksum is wrong")
    start = _START.size + _START.unpack_from(data)[1]
    header = msgspec.msgpack.decode(data[_START.size : start], type=_Header)
    config, arrays = stored_config(header.config), {}
    for path, description, shape in header.arrays:
        layout = _layout(description, "", config)
        if path == "slots":
            layout = _with_class_entries(layout)
        end = start + layout.itemsize * int(np.prod(shape))
        arrays[path], start = np.frombuffer(data[start:end], layout).reshape(shape), end

    rows = arrays["slots"].dtype, arrays["pending.rows"].dtype
    parts = stored_parts(assemble(config))
    versions = {name: Version(1, _fingerprint(part, *rows)) for name, part in parts.items()}
    tables = ("members", "slots", "heap", "live", *_LEDGERS)
    yield Header(
        columns=Stored({at: each for at, each in arrays.items() if at.split(".")[0] not in tables}),
        config=header.config,
        partitions=header.partitions,
        versions=versions | {ENGINE: Version(1, "")},
    )
    chunker = _Chunker(arrays, header.names)
    yield from chunker.join_chunks()
    yield from map(chunker.pack_slots, chunker.slot_chunks(np.arange(len(chunker.slots))))
    yield from map(chunker.pack_tickets, chunker.ticket_chunks(np.arange(len(chunker.tickets))))


def _fingerprint(part: Any, slot: Layout, ticket: Layout) -> str:
    try:
        return part_fingerprint(part, slot, ticket)
    except KeyError:  # the part is newer than the format
        return ""


def _layout(description: Any, field: str, config: Config) -> np.dtype[Any]:
    if isinstance(description, list):
        return np.dtype((_layout(description[0], field, config), tuple(description[1])))
    if isinstance(description, str):
        require(
            description in ("|b1", "|i1", "|u1") or description[:2] in ("<i", "<u", "<f"), "a type"
        )
        return np.dtype(description[:3])
    fields = dict(description).items()
    layout = record(
        **{_RENAMED.get(name, name): _layout(each, name, config) for name, each in fields}
    )
    if layout == _BLOCK and field in _BLOCKS:
        return tagged(layout, holds=_BLOCKS[field][0], words=_BLOCKS[field][1])
    if layout == _DIRECTORY:
        bins = config.distribution.probability_bins or 1
        return tagged(layout, entry=record(counts=(_F8, (bins, 2))))
    return layout


def _with_class_entries(slot: Layout) -> Layout:
    """A class's entry was the end of a slot, from its window on."""
    fields = {name: slot[name] for name in slot.names or ()}
    entry = record(**{name: slot[name] for name in ("window", "calibrator", "tracks")})
    return record(**fields | {"classes": tagged(_DIRECTORY, entry=entry)})
