"""Reading a prediction's further fields, by their shape. Each tells whether it could."""

from typing import Any

import numpy as np

from stream_cp.config.score import POINT
from stream_cp.engine.core.batch import ENDS, POOL_NAME
from stream_cp.engine.inputs.binary import is_no_forecast
from stream_cp.engine.single import shapes
from stream_cp.engine.single.horizons import known_horizon
from stream_cp.engine.single.layout import LISTS, LONGEST_LIST
from stream_cp.engine.single.reading import (
    as_text,
    is_name,
    is_none,
    meaning_of,
    read_class,
    read_number,
    read_time,
)
from stream_cp.engine.single.words import FEATURE
from stream_cp.native import objects
from stream_cp.native.jit import kernel
from stream_cp.native.objects import object_at
from stream_cp.native.pointers import address_of, move_bytes, numbers_at, record_at
from stream_cp.native.records import Record, record
from stream_cp.native.tables import row
from stream_cp.parts import TEXT
from stream_cp.values.scalars import EXACT_INTEGERS

FOUND = record(
    qualifiers=(np.int64, len(shapes.QUALIFIERS)),  # the `id` of each
    supported=np.int64,  # the length of the output's support
    decision=np.float64,
    served=(np.float64, 2),
)
"""What some fields say, until all have been read."""
_ARRAY = record(
    header=(np.uint8, object.__basicsize__),
    data=np.int64,
    dimensions=np.int32,
    **dict.fromkeys(("shape", "strides", "base", "dtype"), np.int64),
    flags=np.int32,
)
"""numpy's `PyArrayObject`, whose layout is part of its ABI."""
_ALIGNED = 0x100
_SHAPE_SIZE, _ROLE_SIZE, _TEXT_SIZE = shapes.SHAPE.itemsize, shapes.ROLE.itemsize, TEXT.itemsize
_POOL_SIZE = POOL_NAME.itemsize
_is_no_forecast = kernel(is_no_forecast)


@kernel
def read_fields(entry: Record, batch: Record, shape: Record, fields: Any, found: Record) -> bool:
    source, walk, field = entry.source, objects.start_walk(), -1
    source.form, source.length = shape.form, 0
    source.numbers[0] = source.numbers[1] = source.numbers[2] = 0
    found.qualifiers[0] = found.qualifiers[1] = found.qualifiers[2] = entry.objects.nothing
    found.supported, found.decision, found.served[0], found.served[1] = -1, np.nan, np.nan, np.nan
    for index in range(shape.roles):
        role = record_at(address_of(shape) + _SHAPE_SIZE + index * _ROLE_SIZE, shapes.ROLE)
        while field < role.field and objects.next_item(fields, walk):
            field += 1
        value = object_at(walk.value)
        if role.kind <= shapes.CHANCE:
            if not _read_output(entry, role, value, found):
                return False
        elif not _read_other(entry, batch, role, value, found):
            return False
    batch.sources.size = shape.form != POINT
    entry.row.predictions = entry.row.labels = entry.row.classes = source.numbers[0]
    is_whole = found.supported < 0 or found.supported == source.length
    if not np.isnan(found.decision):
        is_whole &= _is_no_forecast(found.decision, record_at(entry.lists, LISTS).values[1])
    return is_whole and _serve(batch, found)


@kernel
def _read_output(entry: Record, role: Record, value: Any, found: Record) -> bool:
    source, lists = entry.source, record_at(entry.lists, LISTS)
    if role.kind == shapes.NUMBER:
        source.numbers[role.place], is_read = read_number(entry, value)
        return is_read
    if role.kind == shapes.CHANCE:
        chance, source.length = read_number(entry, value)[0], 2
        lists.values[0], lists.values[1] = 1 - chance, chance
        lists.support[0], lists.support[1] = entry.binary_codes[0], entry.binary_codes[1]
        lists.classes[0], lists.classes[1] = entry.objects.negative, entry.objects.positive
        return not np.isnan(chance)
    if role.kind == shapes.CHANCES and objects.type_of(value) == entry.objects.dict:
        return _read_by_class(entry, value, lists)
    length = _read_list(
        entry, value, lists.support if role.kind == shapes.SUPPORT else lists.values
    )
    if role.kind == shapes.SUPPORT:
        found.supported = length
    else:
        source.length = length
    if role.kind != shapes.CHANCES:
        return length >= 0
    for place in range(length):
        lists.support[place], lists.classes[place] = place, 0
    return length > 1  # the general entry knows what one number means


@kernel
def _read_list(entry: Record, values: Any, target: Any) -> int:
    """Copy a list or an array of numbers, and return its length; -1 if that cannot be done."""
    if objects.type_of(values) == entry.objects.array:
        return _read_array(entry.objects, record_at(address_of(values), _ARRAY), target)
    if objects.type_of(values) != entry.objects.list or objects.length_of(values) > LONGEST_LIST:
        return -1
    length = objects.length_of(values)
    for place in range(length):
        target[place], is_read = read_number(entry, objects.list_item(values, place))
        if not is_read:
            return -1
    return length


@kernel
def _read_array(known: Record, array: Record, target: Any) -> int:
    if array.dimensions != 1 or array.dtype not in (known.doubles, known.singles):
        return -1
    length, stride = numbers_at(array.shape, np.int64)[0], numbers_at(array.strides, np.int64)[0]
    if length > LONGEST_LIST or not array.flags & _ALIGNED:
        return -1
    for place in range(length):
        if array.dtype == known.doubles:
            target[place] = numbers_at(array.data + place * stride, np.float64)[0]
        else:
            target[place] = numbers_at(array.data + place * stride, np.float32)[0]
    return length


@kernel
def _read_by_class(entry: Record, chances: Any, lists: Record) -> bool:
    walk, count = objects.start_walk(), 0
    while objects.next_item(chances, walk):
        _, code, is_class = read_class(entry, object_at(walk.key))
        chance, is_read = read_number(entry, object_at(walk.value))
        if count == LONGEST_LIST or not (is_class and is_read):
            return False
        lists.support[count] = code + 0.0  # which makes -0.0 the class 0
        lists.values[count], lists.classes[count], count = chance, walk.key, count + 1
    entry.source.length = count
    return count > 0


@kernel
def _read_other(entry: Record, batch: Record, role: Record, value: Any, found: Record) -> bool:
    kind, place = role.kind, role.place
    if kind == shapes.QUALIFIER:
        found.qualifiers[place] = address_of(value)
        return True
    number, is_read = read_number(entry, value)
    if kind in (shapes.REQUIRED, shapes.WEIGHT):
        entry.features[place] = number
        return number >= (0 if kind == shapes.WEIGHT else -np.inf)
    if is_none(entry, value):
        return True
    if kind in (shapes.FEATURE, shapes.SEGMENT):
        entry.features[place] = number
        if is_read:
            return not abs(number) >= EXACT_INTEGERS
        return _read_word(entry, batch, role, value)
    if kind == shapes.POOL:
        address = meaning_of(entry, entry.objects.known_pools, value)
        if address:
            move_bytes(address_of(entry.pool_names), address, _POOL_SIZE)
            batch.pools.size = 1
        return address != 0
    if kind == shapes.TARGET_TIME:
        entry.row.target_times, is_read = read_time(entry, value)
        return is_read and (entry.keeps_times or np.isnan(entry.row.target_times))
    if kind == shapes.SERVED:
        found.served[place] = number
    else:
        found.decision = number
    return is_read


@kernel
def _read_word(entry: Record, batch: Record, role: Record, word: Any) -> bool:
    """Take a feature that is text, and put it among the batch's texts, in order of code."""
    address = meaning_of(entry, entry.objects.known_features, word)
    if not address:
        return False
    meaning, texts = record_at(address, FEATURE), batch.feature_texts
    entry.features[role.place] = meaning.name if role.kind == shapes.SEGMENT else meaning.value
    if meaning.text.code:
        at, texts.size = texts.size, texts.size + 1
        while at and row(texts, at - 1, TEXT).code > meaning.text.code:
            at -= 1
        start = texts.address + at * _TEXT_SIZE
        move_bytes(start + _TEXT_SIZE, start, (texts.size - 1 - at) * _TEXT_SIZE)
        move_bytes(start, address_of(meaning.text), _TEXT_SIZE)
    return True


@kernel
def _serve(batch: Record, found: Record) -> bool:
    """Note the interval that was handed out, if it is an ordinary one."""
    lower, upper = found.served[0], found.served[1]
    if np.isnan(lower) and np.isnan(upper):
        return True
    ends, batch.served.size = row(batch.served_ends, 0, ENDS), batch.served.capacity
    ends.lower, ends.upper = lower, upper
    return lower <= upper and lower < np.inf and upper > -np.inf


@kernel
def slot_of_name(entry: Record, known: Any, names: Any, key: Any, found: Record) -> int:
    """-1 if it has none, or if its horizon has yet to be derived."""
    version, group = object_at(found.qualifiers[0]), object_at(found.qualifiers[1])
    horizon, lead = object_at(found.qualifiers[2]), entry.row.target_times - entry.row.timestamps
    for part in (key, version, group, horizon):
        if not is_name(entry, part):
            return -1
    key_text = as_text(entry, object_at(entry.objects.default_key) if is_none(entry, key) else key)
    if is_none(entry, horizon) and not np.isnan(lead):
        horizon = object_at(known_horizon(entry, names, objects.borrow(key_text), lead))
        if not address_of(horizon):
            objects.release(key_text)
            return -1
    collects = objects.pause_collector()
    qualifiers = as_text(entry, version), as_text(entry, group), as_text(entry, horizon)
    name = objects.to_python((key_text, *qualifiers))
    objects.resume_collector(collects)
    slot = objects.int_in(known, objects.borrow(name))
    objects.release(name)
    return slot
