"""Input whose schemas are in a Schema Registry: Avro, Protobuf and JSON Schema.

Each such message is rewritten as JSON, so that all formats meet the same checks. A bad value in a
field that the config does not read does no harm.
"""

import io
from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from stream_cp.engine import Rejection
from stream_cp.errors import ConfigError
from stream_cp.tables.reader import Refused
from stream_cp.tables.settings import Field
from stream_cp_connectors.kafka.errors import KafkaFailure, KafkaRefusal
from stream_cp_connectors.settings.kafka import SchemaRegistry

try:
    from cachetools import TTLCache
    from confluent_kafka.schema_registry.serde import SchemaId

    from stream_cp_connectors.kafka.registry import avro
    from stream_cp_connectors.kafka.registry.client import Registry, Untranslatable
except ImportError:
    raise ConfigError("kafka.schema_registry needs the avro extra to be installed") from None

ASK_AGAIN_SECONDS = 60  # for a schema that the registry did not give
_ID_BYTES = {b"\0": 5, b"\1": 17}  # a number or a GUID, by its first byte. JSON starts with neither

_encode = msgspec.json.Encoder(decimal_format="number").encode


class Translator:
    """Rewrites messages that start with a schema's id as JSON, given the `fields` to read."""

    def __init__(self, settings: SchemaRegistry, fields: Mapping[str, Field]) -> None:
        self._registry, self._fields = Registry(settings), fields
        self._readers: dict[bytes, Callable[[bytes], bytes]] = {}
        self._unreadable: TTLCache[bytes, str] = TTLCache(10_000, ASK_AGAIN_SECONDS)

    def to_json(self, values: list[bytes | None]) -> tuple[list[bytes | None], Refused]:
        """The messages as JSON, and the rows of those that could not be rewritten."""
        translated, refused = values.copy(), {}
        for row, value in enumerate(values):
            if value and (length := _ID_BYTES.get(value[:1])):
                try:
                    if len(value) < length:
                        raise Untranslatable("the message is shorter than a schema's id")
                    prefix = value[:length]
                    translated[row] = (self._readers.get(prefix) or self._reader_for(prefix))(value)
                except KafkaFailure:
                    raise  # the registry's trouble is no fault of the event
                except Untranslatable as error:
                    refused[row] = Rejection("malformed", str(error))
                except Exception as error:  # decoders raise whatever the damage leads to
                    reason = f"the message does not fit its schema: {error!s:.200}"
                    refused[row] = Rejection("malformed", reason)
        return translated, refused

    def _reader_for(self, prefix: bytes) -> Callable[[bytes], bytes]:
        if reason := self._unreadable.get(prefix):
            raise Untranslatable(reason)
        try:
            return self._readers.setdefault(prefix, self._new_reader(prefix))
        except KafkaFailure:
            raise
        except Exception as error:
            reason = self._unreadable[prefix] = f"its schema cannot be used: {error!s:.200}"
            raise Untranslatable(reason) from None

    def _new_reader(self, prefix: bytes) -> Callable[[bytes], bytes]:
        named = SchemaId("")
        named.from_bytes(io.BytesIO(prefix))
        schema = self._registry.schema(named)
        if schema.schema_type == "JSON":
            return lambda value: value[len(prefix) :]
        if schema.schema_type == "PROTOBUF":
            read = _protobuf().Reader(self._registry, schema, self._fields)
            return lambda value: _encode(read(value))
        read_avro = avro.Reader(self._registry, schema, self._fields)
        return lambda value: _encode(read_avro(value, len(prefix)))


def _protobuf() -> Any:
    try:
        from stream_cp_connectors.kafka.registry import protobuf
    except ImportError:
        raise KafkaRefusal("the input is Protobuf: install confluent-kafka[protobuf]") from None
    return protobuf
