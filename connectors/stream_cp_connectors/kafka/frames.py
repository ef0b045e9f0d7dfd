"""The records of the service's private topics: versioned, checksummed, compressed and small.

A record is `SCP`, a version byte, the CRC-32 of all that follows, a header, and one slice of a
payload, compressed with zstd.
"""

import struct
import zlib
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

import pyarrow as pa

from stream_cp_connectors.kafka.clients.interface import Messages, Place
from stream_cp_connectors.kafka.errors import StateError

MAGIC = b"SCP"
VERSION = 2
SLICE_BYTES = 900_000
MORE_FOLLOW = 0  # `parts`, until a payload's length is known

_PREFIX = struct.Struct("<3sBI")
_HEADER = struct.Struct("<BQIII")
# Twice as fast as level 1, for 10 to 30% more bytes. Events wait while it runs.
_ZSTD = pa.Codec("zstd", compression_level=-5)


class Kind(IntEnum):
    JOURNAL = 1
    SNAPSHOT = 2
    COMMAND = 3
    EVENTS = 4
    REPORT = 5


# Each kind has the version that last changed it, so that in a rolling upgrade the older replicas
# go on reading what they can.
_VERSIONS = {Kind.JOURNAL: 2, Kind.SNAPSHOT: 2, Kind.COMMAND: 1, Kind.EVENTS: 2, Kind.REPORT: 2}


class Frame(NamedTuple):
    """Slice number `part` of `parts`. `sequence` counts a partition's journal entries."""

    offset: int
    milliseconds: int
    version: int
    kind: int
    sequence: int
    part: int
    parts: int
    size: int
    compressed: memoryview

    @property
    def is_last(self) -> bool:
        return self.part + 1 == self.parts

    def payload(self) -> bytes:
        return _ZSTD.decompress(self.compressed, self.size, asbytes=True)


def slice_bytes(record_bytes: int) -> int:
    """How much of a payload fits a record of this size, though compressing may enlarge it."""
    return min(SLICE_BYTES, record_bytes - record_bytes // 128 - 128)


def pack(
    kind: Kind, payload: bytes | memoryview, sequence: int = 0, part: int = 0, parts: int = 1
) -> bytes:
    """One record."""
    body = _HEADER.pack(kind, sequence, part, parts, len(payload))
    body += _ZSTD.compress(payload, asbytes=True)
    return _PREFIX.pack(MAGIC, _VERSIONS[kind], zlib.crc32(body)) + body


def pack_slices(kind: Kind, payload: bytes, sequence: int, size: int) -> Iterator[bytes]:
    """The records of a payload, with `size` bytes of it in each."""
    starts = range(0, len(payload), size)
    for part, start in enumerate(starts):
        yield pack(kind, memoryview(payload)[start : start + size], sequence, part, len(starts))


def unpack_all(place: Place, messages: Messages) -> Iterator[Frame]:
    for offset, milliseconds, record in zip(*messages, strict=True):
        yield _unpack(record, place, offset, milliseconds)


def _unpack(record: bytes | None, place: Place, offset: int, milliseconds: int) -> Frame:
    where = f"the record at offset {offset} of {place.topic}, partition {place.partition},"
    if record is None or len(record) < _PREFIX.size + _HEADER.size or not record.startswith(MAGIC):
        raise StateError(f"{where} is damaged or was not written by stream-cp")
    _, version, checksum = _PREFIX.unpack_from(record)
    if version > VERSION:
        raise StateError(f"{where} has format version {version}: it needs a newer stream-cp")
    body = memoryview(record)[_PREFIX.size :]
    if not version or zlib.crc32(body) != checksum:
        raise StateError(f"{where} is damaged: its checksum does not match")
    kind, sequence, part, parts, size = _HEADER.unpack_from(body)
    compressed = body[_HEADER.size :]
    return Frame(offset, milliseconds, version, kind, sequence, part, parts, size, compressed)
