"""The records of the calibration topic: a mark, a version, and an `Update` in MessagePack."""

import struct
from collections.abc import Iterator

import msgspec
import numpy as np

from stream_cp.engine.preview.changes import Changes
from stream_cp.engine.preview.replica import TableName
from stream_cp.engine.preview.tables import Tables
from stream_cp_connectors.kafka.errors import StateError

TOPIC = "calibration"
MARK, VERSION = b"SCPT", 1  # the version covers `Update`, `ReplicaSettings` and the tables' layout
UNKNOWN = -1
_HEAD = struct.Struct("<4sH")
_OVERHEAD = 256  # of a record, besides its settings, names and tables


class Update(msgspec.Struct):
    """Some of a round's tables. Only a round's last update has `ends_full` and `as_of`."""

    settings: bytes  # a `ReplicaSettings`, in JSON
    partitions: int  # of the service
    names: list[TableName] = []
    lengths: bytes = b""  # the arrays of a `Tables`, little-endian
    words: bytes = b""
    opens_full: bool = False
    ends_full: bool = False
    as_of: float = 0.0  # epoch seconds; all that the service had done by then has been written
    base: int = UNKNOWN  # the offset to read from

    @property
    def tables(self) -> Tables:
        return Tables(np.frombuffer(self.lengths, "<i4"), np.frombuffer(self.words, "<f8"))


_decode = msgspec.msgpack.Decoder(Update).decode


def pack(update: Update) -> bytes:
    record = bytearray(_HEAD.pack(MARK, VERSION))
    msgspec.msgpack.Encoder().encode_into(update, record, _HEAD.size)
    return bytes(record)


def unpack(record: bytes | None, topic: str) -> Update:
    """Raises `StateError` for a record that is not ours, or is of a newer release."""
    if not record or len(record) < _HEAD.size or not record.startswith(MARK):
        raise StateError(f"{topic} has a record that the service did not write")
    if (version := _HEAD.unpack_from(record)[1]) != VERSION:
        raise StateError(
            f"{topic} has records of version {version}, and this release reads {VERSION}: upgrade"
        )
    try:
        return _decode(memoryview(record)[_HEAD.size :])
    except ValueError as error:
        raise StateError(f"{topic} has a damaged record: {error}") from None


def updates_of(changes: Changes, blank: Update, most_bytes: int) -> Iterator[Update]:
    """Copies of `blank` that hold the changes. A table that fits in no record is sent as gone."""
    names, (lengths, words) = changes
    size = len(msgspec.msgpack.encode(names)) + lengths.nbytes + words.nbytes
    if size + len(blank.settings) + _OVERHEAD <= most_bytes:
        arrays = np.asarray(lengths, "<i4").tobytes(), np.asarray(words, "<f8").tobytes()
        yield msgspec.structs.replace(blank, names=names, lengths=arrays[0], words=arrays[1])
    elif len(names) > 1:
        half = len(names) // 2
        cut = lengths[:half].sum()
        for part in (
            Changes(names[:half], Tables(lengths[:half], words[:cut])),
            Changes(names[half:], Tables(lengths[half:], words[cut:])),
        ):
            yield from updates_of(part, blank, most_bytes)
    else:
        yield msgspec.structs.replace(blank, names=names, lengths=bytes(lengths.nbytes))
