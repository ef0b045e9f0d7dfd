"""Reads the wanted fields of Protobuf messages.

The registry client's deserializer would need a generated class for each type of message.
"""

import base64
import io
from collections.abc import Mapping
from typing import Any

from confluent_kafka.schema_registry import protobuf as _  # noqa: F401 - loads the built-in types
from confluent_kafka.schema_registry.serde import SchemaId
from google.protobuf import descriptor_pool, json_format, message_factory
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message import Message

from stream_cp.fields import PREDICTION_FIELDS, FieldType
from stream_cp.tables.settings import Field
from stream_cp_connectors.kafka.registry.client import Registry, Untranslatable


class Reader:
    """Reads the messages of one schema. Each says which of the schema's types it is of."""

    def __init__(self, registry: Registry, schema: Any, fields: Mapping[str, Field]) -> None:
        self._pool, self._added = descriptor_pool.DescriptorPool(), set[str]()
        built_in = {each.name for each in schema.references or () if _is_built_in(each.name)}
        for name, referred in [*registry.references(schema, built_in), ("event.proto#", schema)]:
            self._file = FileDescriptorProto.FromString(base64.b64decode(referred.schema_str))
            self._file.name = name
            self._add(self._file)
        self._fields = list(fields.values())
        self._types: dict[tuple[int, ...], tuple[Any, list[Field]]] = {}

    def __call__(self, value: bytes) -> dict[str, Any]:
        named = SchemaId("PROTOBUF")
        body = named.from_bytes(io.BytesIO(value)).read()
        indexes = tuple(named.message_indexes or (0,))
        if indexes not in self._types:
            self._types[indexes] = self._type_at(indexes)
        kind, fields = self._types[indexes]
        message, event = kind.FromString(body), dict[str, Any]()
        given, zeros = set(), []
        for field in fields:
            found, is_bare_zero = _value_at(message, field.path)
            if found is None or (is_bare_zero and field.type is FieldType.TIME):
                continue
            given.add(field.name)
            if is_bare_zero and field.name in ("label", *PREDICTION_FIELDS):
                zeros.append(field.source)
            parent = event
            for step in field.path[:-1]:
                parent = parent.setdefault(step, {})
            parent[field.path[-1]] = found
        if zeros and "label" in given and not given.isdisjoint(PREDICTION_FIELDS):
            raise Untranslatable(
                f"{zeros[0]} may be 0 or absent: declare it `optional` in the schema"
            )
        if not given and "op" in message.DESCRIPTOR.fields_by_name:  # perhaps Debezium's delete
            return {"after": None, "op": _value_at(message, ("op",))[0]}
        return event

    def _add(self, file: Any) -> None:
        for name in file.dependency:
            if name not in self._added:
                built_in = descriptor_pool.Default().FindFileByName(name)
                self._add(FileDescriptorProto.FromString(built_in.serialized_pb))
        if file.name not in self._added:
            self._pool.Add(file)
            self._added.add(file.name)

    def _type_at(self, indexes: tuple[int, ...]) -> tuple[Any, list[Field]]:
        """The class of a message, and the fields that it may have."""
        names, types = [self._file.package], self._file.message_type
        for index in indexes:
            names.append(types[index].name)
            types = types[index].nested_type
        descriptor = self._pool.FindMessageTypeByName(".".join(filter(None, names)))
        fields = [each for each in self._fields if each.path[0] in descriptor.fields_by_name]
        return message_factory.GetMessageClass(descriptor), fields


def _is_built_in(name: str) -> bool:
    return name.startswith(("google/protobuf/", "google/type/", "confluent/"))


def _value_at(value: Any, path: tuple[str, ...]) -> tuple[Any, bool]:
    """A value or None; and whether it is a zero that would read the same if it were absent."""
    field = None
    for step in path:
        if isinstance(value, Mapping):
            field, value = None, value.get(step)
            continue
        field = value.DESCRIPTOR.fields_by_name.get(step) if isinstance(value, Message) else None
        if field is None or (field.has_presence and not value.HasField(step)):
            return None, False
        value = getattr(value, step)
    is_bare_zero = field is not None and not field.has_presence and not value
    if is_bare_zero and not isinstance(value, int | float):
        return None, False
    if field is not None and field.enum_type and isinstance(value, int):
        known = field.enum_type.values_by_number.get(value)
        return known.name if known else value, is_bare_zero
    return _plain(value), is_bare_zero


def _plain(value: Any) -> Any:
    if isinstance(value, Message):
        return json_format.MessageToDict(
            value, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
        )
    if isinstance(value, Mapping):  # whose order differs from one process to the next
        return {str(name): _plain(value[name]) for name in sorted(value)}
    if value is None or isinstance(value, str | bytes | int | float):
        return value
    return list(map(_plain, value))
