"""The bytes of a snapshot, format 2.

    snapshot = "STREAMCP" | version: u32 | chunk ...
    chunk    = length: u32 | checksum: u32 | MessagePack

Numbers are little-endian. Each checksum is the CRC-32 of all chunks' MessagePack so far, so a chunk
that is lost or moved shows too. A `Header` comes first and an `End` last. Nothing is ever executed.
"""

import struct
import zlib
from collections.abc import Iterator
from typing import Annotated, Any, Literal, Protocol

import msgspec
import numpy as np

from stream_cp.config import Config, parse_config
from stream_cp.engine.inputs.names import Name
from stream_cp.engine.storage.versions import Version
from stream_cp.errors import ConfigError, SnapshotError
from stream_cp.native.stored import Stored

MAGIC = b"STREAMCP"
FORMAT = 2
PREFIX = struct.Struct("<8sI")
_FRAME = struct.Struct("<II")
_LONGEST_READ = 2**24  # a damaged length must not reserve gigabytes

_NumberType = Literal["|b1", "|i1", "|u1", "<i2", "<u2", "<i4", "<u4", "<i8", "<u8", "<f4", "<f8"]
_Column = tuple[_NumberType, tuple[int, ...], memoryview]


class Source(Protocol):
    """A binary file, or anything else that bytes can be read from."""

    def read(self, size: int = ..., /) -> bytes: ...


class Chunk(msgspec.Struct, tag=True, kw_only=True):
    """Columns for some rows of one table."""

    columns: Stored


class Header(Chunk):
    """Its columns are the engine's single values: the position, counters, clock and budgets."""

    config: dict[str, Any]
    partitions: int
    versions: dict[str, Version]
    horizon_units: dict[str, Annotated[int, msgspec.Meta(ge=0, le=1)]] = {}  # of expired slots


def stored_config(settings: dict[str, Any]) -> Config:
    try:
        return parse_config(settings)
    except ConfigError as error:
        raise SnapshotError(f"the snapshot's config is not valid: {error}") from None


class Keys(Chunk):
    """What the join knows of the next slots. These chunks number the slots, and come second."""

    names: list[Name]


class Entries(Chunk):
    """The next entries of a ledger, oldest first. These chunks come third."""

    ledger: str


class Slots(Chunk):
    """All that some slots have learned, in any order. The column `number` says which they are."""


class Issued(Chunk):
    """What was issued for some pending predictions. `number` is their place in their ledger."""


class End(Chunk):
    """Nothing follows."""


def _to_wire(stored: Stored) -> dict[str, Any]:
    return {
        name: (column.dtype.str, column.shape, column.ravel().view(np.uint8).data)
        for name, column in stored.items()
    }


def _from_wire(_: type, columns: Any) -> Stored:
    typed = msgspec.convert(columns, dict[str, _Column], builtin_types=[memoryview])
    return Stored(
        {
            name: np.frombuffer(data, dtype).reshape(shape).copy()  # the copy is aligned
            for name, (dtype, shape, data) in typed.items()
        }
    )


_decoder = msgspec.msgpack.Decoder(
    Header | Keys | Entries | Slots | Issued | End, dec_hook=_from_wire
)


class Encoder:
    """Turns chunks into the pieces of one snapshot, which must be kept in this order."""

    def __init__(self) -> None:
        self._prefix, self._checksum = PREFIX.pack(MAGIC, FORMAT), 0

    def encode(self, chunk: Chunk) -> bytes:
        body = msgspec.msgpack.encode(
            msgspec.structs.replace(chunk, columns=_to_wire(chunk.columns))
        )
        prefix, self._prefix, self._checksum = self._prefix, b"", zlib.crc32(body, self._checksum)
        return b"".join([prefix, _FRAME.pack(len(body), self._checksum), body])


def read_format(source: Source) -> int:
    """Read the bytes that every format starts with, and return its number."""
    magic, version = PREFIX.unpack(_read(source, PREFIX.size))
    if magic != MAGIC:
        raise SnapshotError("this is not a stream_cp snapshot")
    if not 1 <= version <= FORMAT:
        raise SnapshotError(
            f"the snapshot has format {version}, and this release reads up to format {FORMAT}: "
            "it is damaged, or was written by a newer release"
        )
    return version


def read_chunks(source: Source) -> Iterator[Chunk]:
    """The chunks that follow the format's number, without the `End`."""
    checksum = 0
    while True:
        length, expected = _FRAME.unpack(_read(source, _FRAME.size))
        body = _read(source, length)
        if (checksum := zlib.crc32(body, checksum)) != expected:
            raise SnapshotError("the snapshot is damaged: its checksum is wrong")
        if isinstance(chunk := _decoder.decode(body), End):
            return
        yield chunk


def _read(source: Source, size: int) -> bytes:
    pieces = []
    while size:
        if not (piece := source.read(min(size, _LONGEST_READ))):
            raise SnapshotError("the snapshot is cut short, or is not a stream_cp snapshot")
        pieces.append(piece)
        size -= len(piece)
    return b"".join(pieces)
