"""Reads Avro messages with fastavro.

The registry client's deserializer takes three times as long, and fails on a bad date in any field.
"""

import io
import json
from collections.abc import Mapping
from math import isfinite
from typing import Any

import fastavro

from stream_cp.tables.settings import Field
from stream_cp_connectors.codec.events import as_json_value
from stream_cp_connectors.kafka.registry.client import Registry

BAD_TEXT = "backslashreplace"  # as for bytes
_AS_IN_JSON = {str, int, type(None)}

Paths = frozenset[tuple[str, ...]]  # the empty path is the whole of a value


class Reader:
    """Reads the messages of one schema: a record, or a union of several."""

    def __init__(self, registry: Registry, schema: Any, fields: Mapping[str, Field]) -> None:
        self._types: dict[str, Any] = {}
        self._names: dict[tuple[str, Paths], str] = {}
        self._field_names: set[str] = set()
        for _, referred in registry.references(schema, set()):
            fastavro.parse_schema(json.loads(referred.schema_str), self._types)
        written = fastavro.parse_schema(json.loads(schema.schema_str), self._types)
        paths = frozenset(field.path for field in fields.values())
        self._schema = fastavro.parse_schema(self._lenient(written, paths))
        self._wanted = {path[0] for path in paths} & self._field_names

    def __call__(self, message: bytes, start: int) -> Any:
        body = io.BytesIO(message[start:])
        event: Any = fastavro.schemaless_reader(
            body, self._schema, None, handle_unicode_errors=BAD_TEXT
        )
        if body.read(1):
            raise ValueError("it is longer than the schema accounts for")
        if not isinstance(event, dict):
            return event
        for name in self._wanted:
            value = event.get(name)
            if not (isfinite(value) if type(value) is float else type(value) in _AS_IN_JSON):
                event[name] = as_json_value(value)
        return event

    def _lenient(self, schema: Any, paths: Paths) -> Any:
        """`schema` with its references spelt out, and with logical types only on `paths`."""
        if isinstance(schema, list):
            return [self._lenient(each, paths) for each in schema]
        if isinstance(schema, str) and schema not in self._types:
            return schema
        schema = self._types[schema] if isinstance(schema, str) else schema
        dropped = ("__", "aliases") if paths else ("__", "aliases", "logicalType")
        schema = {key: value for key, value in schema.items() if not key.startswith(dropped)}
        if "name" in schema:  # a type may be wanted in one place, and not in another
            if (use := (schema["name"], paths)) in self._names:
                return self._names[use]
            schema["name"] = self._names[use] = f"types.t{len(self._names)}"
        for part in {"items", "values"} & schema.keys():
            schema[part] = self._lenient(schema[part], frozenset([()] if paths else []))
        if "fields" in schema:
            self._field_names.update(each["name"] for each in schema["fields"])
            schema["fields"] = [
                {"name": each["name"], "type": self._lenient(each["type"], _within(each, paths))}
                for each in schema["fields"]
            ]
        return schema


def _within(field: dict[str, Any], paths: Paths) -> Paths:
    return frozenset(path[1:] for path in paths if path[:1] in ((), (field["name"],)))
