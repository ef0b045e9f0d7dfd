"""Registry formats, against a stand-in that speaks the Schema Registry's HTTP interface."""

import io
import math
import uuid
from datetime import UTC, datetime

import fastavro
import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import SerializationContext
from google.protobuf import (
    descriptor_pb2,
    descriptor_pool,
    message_factory,
    text_format,
    timestamp_pb2,
)

from stream_cp_connectors.kafka.clients.interface import Messages, Place
from stream_cp_connectors.kafka.decoder import MessageDecoder
from stream_cp_connectors.kafka.errors import KafkaFailure, KafkaRefusal
from stream_cp_connectors.kafka.events import fields_of, refusals_of
from stream_cp_connectors.settings import load_settings
from tests.kafka.deployment import eventually
from tests.services.registry import options_for, page, record, serving

pytestmark = pytest.mark.xdist_group("broker")


MODEL = record("Model", score="double")
EVENT = record(
    "Event",
    id="long",
    timestamp={"type": "long", "logicalType": "timestamp-millis"},
    model="Model",
    label=["null", "double"],
    unused="double",
)
TEXT = {"type": "fixed", "name": "Text", "namespace": "shop", "size": 2}
LABEL = record(
    "Label",
    spare=TEXT,
    id="string",
    key="shop.Text",
    label="double",
    note="string",
    when={"type": "long", "logicalType": "timestamp-millis"},
)
MODEL_PROTO = """name: "model.proto" package: "shop" syntax: "proto3"
message_type { name: "Model" field { name: "score" number: 1 type: TYPE_DOUBLE } }"""
EVENTS_PROTO = """name: "events.proto" package: "shop" syntax: "proto3"
dependency: ["model.proto", "google/protobuf/timestamp.proto"]
message_type { name: "Prediction"
  field { name: "id" number: 1 type: TYPE_INT64 }
  field { name: "key" number: 2 type: TYPE_BYTES }
  field { name: "model" number: 3 type_name: ".shop.Model" }
  field { name: "timestamp" number: 4 type_name: ".google.protobuf.Timestamp" }
  field { name: "unused" number: 5 type_name: ".google.protobuf.Timestamp" }
  field { name: "samples" number: 6 type: TYPE_DOUBLE label: LABEL_REPEATED }
  nested_type { name: "Label"
    field { name: "id" number: 1 type: TYPE_STRING }
    field { name: "label" number: 2 type: TYPE_DOUBLE } } }
enum_type { name: "Shop" value { name: "WEB" number: 0 } value { name: "STORE" number: 1 } }
message_type { name: "Classes"
  field { name: "key" number: 1 type_name: ".shop.Shop" }
  field { name: "timestamp" number: 2 type: TYPE_INT64 }
  field { name: "probabilities" number: 3 type_name: ".shop.Classes.ProbabilitiesEntry"
    label: LABEL_REPEATED }
  nested_type { name: "ProbabilitiesEntry" options { map_entry: true }
    field { name: "key" number: 1 type: TYPE_STRING }
    field { name: "value" number: 2 type: TYPE_DOUBLE } } }
message_type { name: "Either"
  field { name: "model" number: 1 type_name: ".shop.Model" }
  field { name: "label" number: 2 type: TYPE_DOUBLE } }"""
ROW = record("Row", id="long", label="double", when={"type": "int", "logicalType": "date"})
CHANGE = record("Change", before=["null", ROW], after=["null", "Row"], op="string")
PROTOS = [
    text_format.Parse(text, descriptor_pb2.FileDescriptorProto())
    for text in (MODEL_PROTO, EVENTS_PROTO)
]
CHANGE_PROTO = text_format.Parse(
    """name: "change.proto" syntax: "proto3"
    message_type { name: "Change" field { name: "op" number: 1 type: TYPE_STRING } }""",
    descriptor_pb2.FileDescriptorProto(),
)
GUID = uuid.UUID(int=7)


PAGES = {
    "/subjects": ["Model"],
    "/subjects/Model/versions/1": page(MODEL),
    "/subjects/Event/versions/1": page(EVENT, "Model"),
    "/subjects/Label/versions/1": page(LABEL),
    "/subjects/model.proto/versions/1": page(PROTOS[0], kind="PROTOBUF"),
    "/schemas/ids/1": page(EVENT, "Model"),
    f"/schemas/guids/{GUID}": page(EVENT, "Model"),
    "/schemas/ids/2": page(["Event", "Label"], "Event", "Label"),
    "/schemas/ids/3": page({"type": "object"}, kind="JSON"),
    "/schemas/ids/4": page(EVENT, "Gone"),
    "/schemas/ids/5": page(PROTOS[1], "model.proto", kind="PROTOBUF"),
    "/schemas/ids/6": page(CHANGE),
    "/schemas/ids/7": page(CHANGE_PROTO, kind="PROTOBUF"),
}


@pytest.fixture
def registry():
    with serving(PAGES) as server:
        yield server


def avro(id, label):
    named, body = {}, io.BytesIO()
    fastavro.parse_schema(MODEL, named)
    moment = datetime(2024, 1, 1, tzinfo=UTC)
    event = {
        "id": id,
        "timestamp": moment,
        "model": {"score": 2.5},
        "label": label,
        "unused": math.nan,
    }
    fastavro.schemaless_writer(body, fastavro.parse_schema(EVENT, named), event)
    return b"\0\0\0\0\1" + body.getvalue()


def settings_for(registry, **options):
    return ["fields.prediction=model.score", *options_for(registry, **options)]


def decode(registry, values, **options):
    """Each message's fields, or why it was refused."""
    decoder = MessageDecoder(load_settings(None, settings_for(registry, **options)))
    events = decoder.decode(Place("t", 0), Messages([0] * len(values), [-1] * len(values), values))
    columns = {name: column.to_pylist() for name, column in fields_of(events).items()}
    refused = refusals_of(events)
    return [
        refused[row].reason
        if row in refused
        else {name: column[row] for name, column in columns.items() if column[row] is not None}
        for row in range(len(values))
    ]


def test_a_union_holds_two_types_and_a_bad_value_in_an_unused_field_does_no_harm(registry):
    label = io.BytesIO()
    raw = record(
        "Label", spare=TEXT, id="string", key="shop.Text", label="double", note="bytes", when="long"
    )
    values = {"spare": b"ab", "id": "1", "key": b"eu", "label": 3.0, "note": b"\xff", "when": 2**62}
    fastavro.schemaless_writer(label, raw, values)
    messages = [b"\0\0\0\0\2\0" + avro(1, None)[5:], b"\0\0\0\0\2\2" + label.getvalue()]
    assert decode(registry, messages) == [
        {"id": "1", "timestamp": 1704067200, "prediction": 2.5},
        {"id": "1", "key": "eu", "label": 3},
    ]


def test_a_change_streams_deletes_are_passed_over(registry):
    def change(op, before, after):
        body = io.BytesIO()
        fastavro.schemaless_writer(body, CHANGE, {"before": before, "after": after, "op": op})
        return b"\0\0\0\0\6" + body.getvalue()

    row = {"id": 1, "label": 2.0, "when": 2**31 - 1}
    protobuf_delete = b"\0\0\0\0\7\0" + b"\x0a\x01d"
    values = [change("u", row, row), change("d", row, None), protobuf_delete]
    fields = ["fields.id=after.id", "fields.label=after.label"]
    decoder = MessageDecoder(load_settings(None, [*settings_for(registry), *fields]))
    events = decoder.decode(Place("t", 0), Messages([0, 1, 2], [0] * 3, values))
    assert events.select(["id", "label"]).to_pylist() == [{"id": "1", "label": 2}]


def test_json_schema(registry):
    assert decode(registry, [b'\0\0\0\0\3{"id": "a", "label": 1}']) == [{"id": "a", "label": 1}]


def test_protobuf_as_the_clients_own_serializer_writes_it(registry):
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(timestamp_pb2.DESCRIPTOR.serialized_pb)
    for file in PROTOS:
        pool.Add(file)
    client = SchemaRegistryClient.new_client({"url": "mock://"})

    def written(name, **fields):
        kind = message_factory.GetMessageClass(pool.FindMessageTypeByName(f"shop.{name}"))
        write = ProtobufSerializer(kind, client, {"use.deprecated.format": False})
        return b"\0\0\0\0\5" + write(kind(**fields), SerializationContext(name, "value"))[5:]

    times = {"timestamp": {"seconds": 1704067200}, "unused": {"seconds": 2**60}}
    messages = [
        written("Prediction", id=7, key=b"eu", model={"score": 0.0}, **times),
        written("Prediction", id=8, samples=[1.0, 2.0]),
        written("Prediction.Label", id="7", label=0.0),
        written("Either", model={"score": 1.0}, label=2.0),
        written("Either", model={"score": 1.0}),
        written("Classes", probabilities={"b": 0.25, "a": 0.75}),
        written("Prediction", id=9, model={"score": math.nan}),
    ]
    *events, not_finite = decode(registry, messages)
    assert math.isnan(not_finite["prediction"])  # and not absent: the engine rejects it
    assert events == [
        {"id": "7", "key": "eu", "timestamp": 1704067200, "prediction": 0},
        {"id": "8", "samples": [1, 2]},
        {"id": "7", "label": 0},
        {"id": "0-0", "prediction": 1, "label": 2},
        "label may be 0 or absent: declare it `optional` in the schema",
        {"id": "0-0", "key": "WEB", "probabilities": [("a", 0.75), ("b", 0.25)]},
    ]


def test_a_schema_that_cannot_be_had_rejects_its_messages_and_is_asked_for_once(registry):
    registry.forbidden = "/schemas/ids/2"
    reasons = decode(registry, [b"\0\0\0\0" + bytes([id, 0]) for id in (9, 2, 4)] * 50)
    assert "the registry has no schema 9" in reasons[-3]
    assert "forbids us schema 2" in reasons[-2]
    assert "the registry has no version 1 of Gone" in reasons[-1]
    assert len(registry.asked) == len(set(registry.asked))


def test_a_registry_that_forbids_everything_is_waited_for_and_a_wrong_password_is_not(registry):
    registry.forbidden = "/"
    with pytest.raises(KafkaFailure, match="status 403") as raised:
        decode(registry, [avro(1, 1.0)])
    assert not isinstance(raised.value, KafkaRefusal)
    with pytest.raises(KafkaRefusal, match="status 401"):
        decode(registry, [avro(1, 1.0)], password="wrong")


@pytest.mark.parametrize("client", ["confluent", "kafka-python"])
def test_a_schemas_id_may_be_in_a_header(deployment, registry, client):
    headers = [("trace", b"x"), ("__value_schema_id", b"\1" + GUID.bytes)]
    deployment.create_inputs()
    deployment.producer.produce(deployment.predictions, avro(1, 3.0)[5:], headers=headers)
    deployment.send([{"id": 2, "model": {"score": 1}, "label": 4}], deployment.predictions)
    deployment.start(*settings_for(registry), f"kafka.client={client}")
    assert sorted(outcome["label"] for outcome in deployment.records("outcomes", 2)) == [3, 4]


def test_avro_is_read_and_a_registry_outage_rejects_nothing(deployment, registry):
    broken = [avro(3, math.nan), avro(4, 1)[:-3], b"\0\0\0\0\x09x", b"\0"]
    registry.is_down = True
    deployment.create_inputs().send([avro(1, 3.0), avro(2, None), *broken, {"id": 2, "label": 4}])
    replica = deployment.start(*settings_for(registry))
    eventually(lambda: replica.logged("afresh"))
    registry.is_down = False

    outcomes = deployment.records("outcomes", 2)
    assert [(o["id"], o["prediction"], o["label"]) for o in outcomes] == [
        ("1", 2.5, 3),
        ("2", 2.5, 4),
    ]
    assert outcomes[0]["timestamp"] == 1704067200
    rejected = deployment.records("rejected", 4)
    assert [record["offset"] for record in rejected] == [2, 3, 4, 5]
    assert "the registry has no schema 9" in rejected[2]["reason"]
    assert "hush" not in deployment.logs()
