"""Reading what every event has: its slot, id, times and label. Each tells whether it could."""

from typing import Any

import numpy as np

from stream_cp.engine.core.batch import HAS_ID, LONGEST_TEXT, TEXT_ID
from stream_cp.engine.core.ids import MOST_DIGITS
from stream_cp.engine.core.rejections import LATEST
from stream_cp.engine.single.datetimes import epoch_seconds
from stream_cp.engine.single.layout import INTEGER_TYPES, NUMBER_TYPES
from stream_cp.engine.single.words import CLASS
from stream_cp.native import objects
from stream_cp.native.jit import kernel
from stream_cp.native.pointers import address_of, move_bytes, numbers_at, record_at
from stream_cp.native.records import Record
from stream_cp.values.scalars import EXACT_INTEGERS

_ID_LIMIT = 10**MOST_DIGITS
_FLOAT_OFFSET = object.__basicsize__  # of the value in a `float`
_FIRST_INTEGER = len(NUMBER_TYPES) - len(INTEGER_TYPES)


@kernel
def is_none(entry: Record, value: Any) -> bool:
    return objects.type_of(value) == entry.objects.none


@kernel
def _is_among(types: Any, first: int, value: Any) -> bool:
    place = first
    while place < len(types) and objects.type_of(value) != types[place]:
        place += 1
    return place < len(types)


@kernel
def read_number(entry: Record, value: Any) -> tuple[float, bool]:
    if objects.type_of(value) == entry.objects.numbers[0]:
        return numbers_at(address_of(value) + _FLOAT_OFFSET, np.float64)[0], True
    if not _is_among(entry.objects.numbers, 1, value):
        return np.nan, False
    number = objects.as_float(value)
    return number, number != -1 or not objects.failed()


@kernel
def meaning_of(entry: Record, known: int, word: Any) -> int:
    """The address of a text's record among the `Words` at `known`, or 0."""
    if not _is_among(entry.objects.words, 0, word):
        return 0
    return objects.bytes_in(objects.object_at(known), word)


@kernel
def read_class(entry: Record, name: Any) -> tuple[float, float, bool]:
    """A label or a class: as a number, NaN if it is none, and as a code."""
    if objects.type_of(name) != entry.objects.text:
        number, is_read = read_number(entry, name)
        if is_read:
            return number, number, abs(number) < EXACT_INTEGERS  # a float would blur a larger one
    address = meaning_of(entry, entry.objects.known_classes, name)
    if not address:
        return np.nan, np.nan, False
    return record_at(address, CLASS).number, record_at(address, CLASS).code, True


@kernel
def read_time(entry: Record, time: Any) -> tuple[float, bool]:
    """Epoch seconds, a datetime or None, as seconds or NaN."""
    if is_none(entry, time):
        return np.nan, True
    if objects.type_of(time) == entry.objects.datetime:
        seconds = epoch_seconds(entry.objects, time)
        return seconds, not np.isnan(seconds)
    seconds, is_read = read_number(entry, time)
    return seconds, is_read and not abs(seconds) >= LATEST  # a larger one is in another unit


@kernel
def is_name(entry: Record, part: Any) -> bool:
    """Whether a key or a qualifier is None, plain text or a small whole number."""
    if objects.type_of(part) == entry.objects.numbers[_FIRST_INTEGER]:
        return objects.as_int(part) >= 0
    return objects.type_of(part) in (entry.objects.none, entry.objects.text)


@kernel
def as_text(entry: Record, part: Any) -> Any:
    """Such a part, as a name holds it."""
    is_number = objects.type_of(part) == entry.objects.numbers[_FIRST_INTEGER]
    return objects.to_text(part) if is_number else objects.to_python(part)


@kernel
def slot_of_key(entry: Record, bare_keys: Any, key: Any) -> int:
    """-1 if it has none."""
    if objects.type_of(key) in (entry.objects.none, entry.objects.text):
        return objects.int_in(bare_keys, key)
    if not is_name(entry, key):
        return -1
    text = as_text(entry, key)
    slot = objects.int_in(bare_keys, objects.borrow(text))
    objects.release(text)
    return slot


@kernel
def read_id(entry: Record, id: Any) -> bool:
    row = entry.row
    if objects.type_of(id) == entry.objects.text:
        address, length = objects.as_utf8(id)
        if objects.failed() or not 0 < length <= LONGEST_TEXT:
            return False
        move_bytes(address_of(row.id_text), address, length)
        row.flags |= HAS_ID | TEXT_ID
        row.id_offsets[1] = length
        return True
    if _is_among(entry.objects.numbers, _FIRST_INTEGER, id):
        row.flags |= HAS_ID
        row.ids = objects.as_int(id)
        return 0 <= row.ids < _ID_LIMIT
    return is_none(entry, id)
