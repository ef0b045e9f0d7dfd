"""Decodes JSON events to columns."""

import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from stream_cp.engine import Rejection
from stream_cp.tables.reader import ColumnReader, Columns, Refused, no_columns
from stream_cp.tables.settings import Field
from stream_cp.values.scalars import read_text
from stream_cp_connectors.codec.settings import InputSettings

MAX_NESTING = 256

_STRINGS = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_NOT_FINITE = re.compile(rb"[:,\[]\s*(NaN|-?Infinity)")
_DEPTH_STEP = np.array([(byte in b"[{") - (byte in b"]}") for byte in range(256)], np.int8)


class EventDecoder:
    """Reads batches of events. One that it cannot read becomes an empty row, and is refused.

    The columns hold at least one field, so that they always have the batch's length.
    """

    def __init__(self, fields: Mapping[str, Field], settings: InputSettings) -> None:
        self._fields = list(fields.values())
        self._settings = settings
        self._any_event = _Shape(self._fields, self._fields)
        # A stream uses few of the fields, and each one gathered costs time. This shape gathers
        # those seen so far; an event with another fails to fit it, and widens it.
        self._usual_event = _Shape(self._fields, [])

    @property
    def seen(self) -> set[str]:
        """The fields that any JSON event so far has had."""
        return {field.name for field in self._usual_event.gathered}

    def decode(self, messages: Sequence[bytes | None]) -> tuple[Columns, Refused]:
        """The columns of JSON messages, one event each. None is a tombstone."""
        refused: Refused = {}
        readable = self._within_limits(messages, refused)
        with suppress(ValueError):
            events = list(map(self._usual_event.decode, readable))
            return self._columns(self._usual_event, events, refused)
        events = []
        for row, message in enumerate(readable):
            try:
                events.append(self._any_event.decode(message))
            except ValueError as error:
                events.append(self._any_event.empty)
                refused[row] = _explain(message, error)
        return self._columns(self._any_event, events, refused)

    def _columns(
        self, shape: "_Shape", events: list[Any], refused: Refused
    ) -> tuple[Columns, Refused]:
        reader = ColumnReader(self._settings.notation, refused)
        columns, seen = {}, []
        for field in shape.gathered:
            objects = shape.gather(events, field)
            if objects and (objects[0] is not None or objects.count(None) < len(objects)):
                columns[field.name] = reader.read(field, objects)
                seen.append(field)
        if new := [field for field in seen if field not in self._usual_event.gathered]:
            self._usual_event = _Shape(self._fields, [*self._usual_event.gathered, *new])
        return reader.finish(columns) or no_columns(len(events)), refused

    def _within_limits(self, messages: Sequence[Any], refused: Refused) -> Sequence[bytes]:
        """The messages, with `{}` in place of each that must not reach the parser."""
        with suppress(TypeError):  # a tombstone has no length
            if max(map(len, messages), default=0) <= MAX_NESTING:
                return messages
        readable = list(messages)
        for row, message in enumerate(messages):
            may_be_past = message is None or len(message) > MAX_NESTING
            if may_be_past and (why := _past_limit(message, self._settings.max_event_bytes)):
                readable[row], refused[row] = b"{}", why
        return readable


class _Shape:
    """A msgspec type for events, which takes any value for the `gathered` fields only."""

    def __init__(self, fields: Sequence[Field], gathered: Collection[Field]) -> None:
        self.gathered = gathered
        paths = {field.path for field in fields}
        # A field inside another field's value is found in that value, after decoding.
        self._stems = {path: _shortest_prefix(path, paths) for path in paths}
        # The decoder searches a struct's names in order, so those that events have come first.
        wanted = dict.fromkeys((self._stems[field.path] for field in gathered), Any)
        kind = _struct(wanted | {stem: None for stem in self._stems.values() if stem not in wanted})
        self.decode = msgspec.json.Decoder(kind).decode
        self.empty = kind()

    def gather(self, events: list[Any], field: Field) -> list[Any]:
        """The field's value in each event."""
        stem = self._stems[field.path]
        found = list(map(attrgetter(_attribute(stem[0])), events))
        for step in stem[1:]:
            get = attrgetter(_attribute(step))
            found = [None if parent is None else get(parent) for parent in found]
        return descend(found, field.path[len(stem) :])


def _struct(types: Mapping[tuple[str, ...], Any]) -> Any:
    """A struct type, nested as the paths in `types` are."""
    members = {}
    for name in dict.fromkeys(path[0] for path in types):
        inner = {path[1:]: kind for path, kind in types.items() if path[0] == name}
        members[name] = inner[()] if () in inner else _struct(inner) | None
    return msgspec.defstruct(
        "Event",
        [(_attribute(name), kind, None) for name, kind in members.items()],
        rename={_attribute(name): name for name in members},
        gc=False,
    )


def _attribute(name: str) -> str:
    return f"x{name.encode().hex()}"


def _shortest_prefix(path: tuple[str, ...], paths: Collection[tuple[str, ...]]) -> tuple[str, ...]:
    return next(path[:end] for end in range(1, len(path) + 1) if path[:end] in paths)


def descend(objects: Any, path: Iterable[str]) -> list[Any]:
    """What each of some nested objects has at a path, or None."""
    for step in path:
        objects = [parent.get(step) if isinstance(parent, dict) else None for parent in objects]
    return objects


def as_json_value(value: Any) -> Any:
    """Spell out what JSON would lose: a NaN would pass for absent, and bytes turn to base64."""
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, bytes):
        return read_text(value)
    if isinstance(value, dict):
        return {name: as_json_value(each) for name, each in value.items()}
    if isinstance(value, list):
        return list(map(as_json_value, value))
    return value


_TOMBSTONE = Rejection("tombstone", "the message has no value")


def too_large(limit: int) -> Rejection:
    """Why an event past `input.max_event_bytes` is refused."""
    return Rejection("too_large", f"the event is over {limit:,} bytes (input.max_event_bytes)")


def _past_limit(message: bytes | None, limit: int) -> Rejection | None:
    if message is None:
        return _TOMBSTONE
    if len(message) > limit:
        return too_large(limit)
    if message.count(b"[") + message.count(b"{") > MAX_NESTING:
        brackets = np.frombuffer(_STRINGS.sub(b"", message), np.uint8)
        if _DEPTH_STEP[brackets].cumsum(dtype=np.int32).max(initial=0) > MAX_NESTING:
            return Rejection("too_large", f"the event is nested more than {MAX_NESTING} deep")
    return None


def _explain(message: bytes, error: ValueError) -> Rejection:
    if isinstance(error, msgspec.ValidationError):
        return Rejection("wrong_type", f"the event does not have the expected form: {error}")
    if found := _NOT_FINITE.search(_STRINGS.sub(b'""', message)):
        return Rejection("malformed", f"broken JSON: {found[1].decode()} is not a JSON number")
    return Rejection("malformed", f"broken JSON: {str(error).removeprefix('JSON is malformed: ')}")
