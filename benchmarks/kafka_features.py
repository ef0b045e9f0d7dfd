"""What each kind of input costs the Kafka service, beside point forecasts in JSON.

`python -m benchmarks.kafka_features EVENTS` runs it at another size.
"""

import io
import sys
import tempfile
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import fastavro
import msgspec
import numpy as np
from google.protobuf import descriptor_pb2, message_factory, text_format

from benchmarks.harness import show
from benchmarks.kafka import WORKLOADS, events, load, speed
from tests.kafka.deployment import Deployment
from tests.services.broker import Broker
from tests.services.registry import options_for, page, record, serving

Event = dict[str, Any]

DAY, SERIES, HORIZONS, CLASSES = 86_400, 1000, 7, 10
NUMBER = ["null", "double"]
AVRO = record("Event", id="string", key="string", prediction=NUMBER, label=NUMBER)
PROTO = text_format.Parse(
    """name: "event.proto" message_type { name: "Event"
      field { name: "id" number: 1 type: TYPE_STRING }
      field { name: "key" number: 2 type: TYPE_STRING }
      field { name: "prediction" number: 3 type: TYPE_DOUBLE }
      field { name: "label" number: 4 type: TYPE_DOUBLE } }""",
    descriptor_pb2.FileDescriptorProto(),
)
SCHEMAS = {"/schemas/ids/1": page(AVRO), "/schemas/ids/2": page(PROTO, kind="PROTOBUF")}
_PARSED, _MESSAGE = fastavro.parse_schema(AVRO), message_factory.GetMessages([PROTO])["Event"]


def points(size: int) -> Iterator[Event]:
    return events(WORKLOADS[2], size)


def with_segments(size: int) -> Iterator[Event]:
    for number, event in enumerate(points(size)):
        segments = {"country": f"country-{number % 23}", "device": f"device-{number % 3}"}
        yield event | segments if "prediction" in event else event


def forecasts(_: int) -> Iterator[Event]:
    """Each day has every series' actual, and then its forecasts, with no ids."""
    rng = np.random.default_rng(0)
    for now in count(1_700_000_000, DAY):
        for series, values in enumerate(rng.normal(size=(SERIES, HORIZONS + 1)).tolist()):
            name = {"key": f"key-{series}", "timestamp": now}
            yield name | {"target_time": now, "label": values[0]}
            for ahead in range(1, HORIZONS + 1):
                yield name | {"target_time": now + ahead * DAY, "prediction": values[ahead]}


def classified(classes: int) -> Callable[[int], Iterator[Event]]:
    """100 keys, with labels 1,000 late."""

    def stream(size: int) -> Iterator[Event]:
        rng, names = np.random.default_rng(0), [f"class-{each}" for each in range(classes)]
        chances = rng.dirichlet(np.full(classes, 0.3), size)
        truths = (chances.cumsum(axis=1)[:, :-1] < rng.random((size, 1))).sum(axis=1)
        for event in events(WORKLOADS[2]._replace(keys=100), size):
            number, name = int(str(event["id"])[1:]), {"id": event["id"], "key": event["key"]}
            if "label" in event:
                yield name | {"label": names[truths[number]]}
            else:
                output = dict(zip(names, chances[number].round(4).tolist(), strict=True))
                yield name | {"probabilities": output}

    return stream


def as_avro(event: Event) -> bytes:
    body = io.BytesIO()
    fastavro.schemaless_writer(body, _PARSED, event)
    return b"\0\0\0\0\1" + body.getvalue()


def as_protobuf(event: Event) -> bytes:
    return b"\0\0\0\0\2\0" + _MESSAGE(**event).SerializeToString()


class Case(NamedTuple):
    stream: Callable[[int], Iterator[Event]]
    options: tuple[str, ...] = ()
    encode: Callable[[Event], bytes] | None = None  # in a format of the registry


CASES = {
    "point forecasts: 10,000 keys, labels late": Case(points),
    "the same, with two segments": Case(with_segments, ('drift.segments=["country", "device"]',)),
    "the same, in Avro": Case(points, encode=as_avro),
    "the same, in Protobuf": Case(points, encode=as_protobuf),
    "1,000 series by 7 horizons, joined on target_time": Case(forecasts),
    "two classes: 100 keys, labels late": Case(classified(2)),
    "ten classes": Case(classified(CLASSES)),
}


def main(data: Path | None, size: int = 300_000) -> None:
    rows: list[list[Any]] = []
    with (
        tempfile.TemporaryDirectory() as folder,
        Broker(folder) as broker,
        serving(SCHEMAS) as registry,
    ):
        for name, (stream, options, encode) in CASES.items():
            reading = options_for(registry) if encode else []
            source = Deployment(broker, folder, *options, *reading).create_inputs()
            load(source, stream(size), size, encode or msgspec.json.encode)
            cpu = speed(source, "confluent", size).cpu_micros
            rows.append([name, cpu, cpu / rows[0][1] if rows else 1.0])
    show("Kafka: kinds of input", ["input", "CPU us an event", "over the first"], rows)


if __name__ == "__main__":
    main(None, int(sys.argv[1]))
