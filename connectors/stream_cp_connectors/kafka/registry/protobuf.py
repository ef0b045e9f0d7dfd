"""Reads the wanted fields of Protobuf messages.

The registry client's deserializer would need a generated class for each type of message.
"""

import base64
import io
from collections.abc import Callable, Mapping
from typing import Any

from confluent_kafka.schema_registry import protobuf as _  # noqa: F401 - loads the built-in types
from confluent_kafka.schema_registry.serde import SchemaId
from google.protobuf import descriptor_pool, json_format, message_factory
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message import Message

from stream_cp.fields import PREDICTION_FIELDS, FieldType
from stream_cp.tables.settings import Field
from stream_cp_connectors.codec.events import as_json_value, descend
from stream_cp_connectors.kafka.registry.client import Registry, Untranslatable

Path = tuple[str, ...]
Convert = Callable[[Any], Any]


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
        self._types: dict[bytes, _Type] = {}  # by the bytes that their messages start with

    def __call__(self, value: bytes) -> dict[str, Any]:
        for start, kind in self._types.items():
            if value.startswith(start):
                return kind.read(value[len(start) :])
        named = SchemaId("PROTOBUF")
        start = value[: named.from_bytes(io.BytesIO(value)).tell()]
        kind = _Type(self._descriptor_at(named.message_indexes or [0]), self._fields)
        if len(start) < len(value):  # or it may have been cut short, and be the start of others
            self._types[start] = kind
        return kind.read(value[len(start) :])

    def _add(self, file: Any) -> None:
        for name in file.dependency:
            if name not in self._added:
                built_in = descriptor_pool.Default().FindFileByName(name)
                self._add(FileDescriptorProto.FromString(built_in.serialized_pb))
        if file.name not in self._added:
            self._pool.Add(file)
            self._added.add(file.name)

    def _descriptor_at(self, indexes: list[int]) -> Any:
        names, types = [self._file.package], self._file.message_type
        for index in indexes:
            names.append(types[index].name)
            types = types[index].nested_type
        return self._pool.FindMessageTypeByName(".".join(filter(None, names)))


class _Type:
    """One type of message, with all that can be worked out before the first of them."""

    def __init__(self, descriptor: Any, fields: list[Field]) -> None:
        self._parse = message_factory.GetMessageClass(descriptor).FromString
        timed = {field.path: field.type is FieldType.TIME for field in fields}
        of_debezium = {("op",): False}  # it tells a delete
        self._convert = _converter(descriptor, of_debezium | timed)
        ours = [field for field in fields if field.path[0] in descriptor.fields_by_name]
        labels = [field for field in ours if field.name == "label"]
        outputs = [field for field in ours if field.name in PREDICTION_FIELDS]
        self._sides = (labels, outputs) if labels and outputs else ()
        self._bare = [field for field in labels + outputs if _is_bare_at(descriptor, field.path)]

    def read(self, body: bytes) -> dict[str, Any]:
        event: dict[str, Any] = self._convert(self._parse(body))
        for field in self._bare if self._sides else ():
            if _at(event, field) == 0 and all(
                any(_at(event, each) is not None for each in side) for side in self._sides
            ):
                raise Untranslatable(
                    f"{field.source} may be 0 or absent: declare it `optional` in the schema"
                )
        return {"after": None} | event if "op" in event else event


def _is_built_in(name: str) -> bool:
    return name.startswith(("google/protobuf/", "google/type/", "confluent/"))


def _at(event: dict[str, Any], field: Field) -> Any:
    return descend([event], field.path)[0]


def _is_bare(field: Any) -> bool:
    """Whether it is a number or an enum whose zero reads the same as no value."""
    return not field.has_presence and isinstance(field.default_value, int | float)


def _is_bare_at(descriptor: Any, path: Path) -> bool:
    field = descriptor and descriptor.fields_by_name.get(path[0])
    if field is None:
        return False
    return _is_bare_at(field.message_type, path[1:]) if path[1:] else _is_bare(field)


def _converter(descriptor: Any, paths: Mapping[Path, bool]) -> Convert:
    """From a message to a dict of the fields on `paths`, which says of each if it is a time."""
    wanted: dict[Any, tuple[str, Convert | None]] = {}
    zeros = {}
    for field in descriptor.fields:
        if inner := {path[1:]: each for path, each in paths.items() if path[0] == field.name}:
            convert = _field_converter(field, inner)
            wanted[field] = field.name, convert
            if _is_bare(field) and not inner.get(()):  # a time of zero is no time
                zero = field.default_value
                zeros[field.name] = convert(zero) if convert else zero

    def as_dict(message: Any) -> dict[str, Any]:
        event = zeros.copy()
        for field, value in message.ListFields():
            if field in wanted:
                name, convert = wanted[field]
                event[name] = convert(value) if convert else value
        return event

    return as_dict


def _field_converter(field: Any, paths: Mapping[Path, bool]) -> Convert | None:
    """None if JSON takes the value as it is."""
    is_single = field.has_presence or field.default_value != []
    inner = field.message_type
    if inner and is_single and () not in paths and inner.full_name != "google.protobuf.Struct":
        return _converter(inner, paths)
    if inner or not is_single or field.type == field.TYPE_BYTES:
        return lambda value: as_json_value(_plain(value))
    if field.enum_type:
        names = {number: each.name for number, each in field.enum_type.values_by_number.items()}
        return lambda value: names.get(value, value)
    if field.type in (field.TYPE_DOUBLE, field.TYPE_FLOAT):
        return as_json_value
    return None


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
