"""Reading the calibration topic, from its newest full rounds on."""

import time
from collections.abc import Generator
from contextlib import closing

from stream_cp_connectors.kafka.calibration.records import TOPIC, Update, unpack
from stream_cp_connectors.kafka.clients.interface import (
    REQUEST_SECONDS,
    Bounds,
    Cluster,
    Place,
    Reader,
)
from stream_cp_connectors.kafka.errors import KafkaFailure
from stream_cp_connectors.settings.kafka import KafkaSettings

POLL_RECORDS, POLL_SECONDS = 4, 0.1


def follow(
    cluster: Cluster, kafka: KafkaSettings
) -> Generator[tuple[list[tuple[int, Update]], bool], None, None]:
    """For each poll, the updates by partition, and whether all that was there at first has come.

    It ends when the service has more partitions than it reads.
    """
    name = kafka.topic(TOPIC)
    if (topic := cluster.topic(name)) is None:
        raise KafkaFailure(
            f"the topic {name} does not exist: the service makes it, if kafka.followers is on and "
            "it may create topics"
        )
    bounds = cluster.bounds([Place(name, partition) for partition in range(topic.partitions)])
    with closing(cluster.reader(frugal=True)) as reader:
        bases = _bases(reader, bounds)
        for place, (start, end) in bounds.items():
            reader.start(place, min(max(bases.get(place, start), start), end))
        behind = {place: end for place, (start, end) in bounds.items() if start < end}
        while True:
            updates = []
            for place, messages in reader.poll(POLL_RECORDS, POLL_SECONDS).items():
                updates += [(place.partition, unpack(each, name)) for each in messages.values]
                if messages.offsets[-1] + 1 >= behind.get(place, 0):
                    behind.pop(place, None)
            yield updates, not behind
            if any(update.partitions > topic.partitions for _, update in updates):
                return


def _bases(reader: Reader, bounds: dict[Place, Bounds]) -> dict[Place, int]:
    """Where each partition's last record says to read from."""
    waiting = {place for place, (start, end) in bounds.items() if start < end}
    for place in waiting:
        reader.start(place, bounds[place].end - 1)
    bases, deadline = {}, time.monotonic() + REQUEST_SECONDS
    while waiting:
        if time.monotonic() > deadline:
            raise KafkaFailure(f"cannot read {min(waiting).topic}: no answer")
        for place, messages in reader.poll(len(waiting), POLL_SECONDS).items():
            bases[place] = unpack(messages.values[-1], place.topic).base
            waiting.discard(place)
    reader.stop(bases)
    return bases
