"""The behaviour that exactly-once rests on, held against both clients."""

from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest
from kafka import KafkaConsumer, TopicPartition

from stream_cp_connectors.kafka.clients import connect
from stream_cp_connectors.kafka.clients.interface import Bounds, Checkpoint, Place
from stream_cp_connectors.kafka.errors import KafkaFailure
from tests.kafka.deployment import eventually

pytestmark = pytest.mark.xdist_group("broker")


@pytest.fixture
def kafka(deployment, client):
    deployment.create_inputs()
    with ExitStack() as stack:

        def opened(resource):
            return stack.enter_context(closing(resource))

        settings = deployment.settings("kafka.session_timeout_ms=6000").kafka
        cluster, place = opened(connect(settings)), Place(deployment.predictions, 0)
        member = opened(cluster.member([place.topic]))
        yield SimpleNamespace(
            opened=opened,
            cluster=cluster,
            place=place,
            member=member,
            assignment=eventually(member.poll),
            reader=opened(cluster.reader()),
            writer=opened(cluster.writer(deployment.name)),
        )


def write(kafka, *values):
    kafka.writer.begin()
    kafka.writer.send(kafka.place, values)
    kafka.writer.flush()


def read_to(kafka, offset):
    values = []

    def reached():
        for messages in kafka.reader.poll(100, 0.05).values():
            values.extend(messages.values)
        return kafka.reader.position(kafka.place) >= offset

    eventually(reached)
    return values


def test_a_quiet_partition_that_is_started_again_has_a_known_lag(kafka):
    """Or the merge would wait for it, and hold up the other partitions' events."""

    def has_no_lag():
        kafka.reader.poll(100, 0.2)
        return kafka.reader.lag(kafka.place) == 0

    for _ in range(3):
        kafka.reader.start(kafka.place, 0)
        eventually(has_no_lag)
        kafka.reader.poll(100, 0.2)
        kafka.reader.stop([kafka.place])


def test_an_open_transaction_counts_in_the_bounds_but_is_neither_read_nor_lag(kafka):
    write(kafka, b"a", b"b")
    assert kafka.cluster.bounds([kafka.place]) == {kafka.place: Bounds(0, 2)}
    kafka.reader.start(kafka.place, 0)
    assert kafka.reader.lag(kafka.place) is None
    eventually(lambda: not kafka.reader.poll(100, 0.2) and kafka.reader.lag(kafka.place) == 0)
    assert kafka.reader.position(kafka.place) == 0

    kafka.writer.commit({kafka.place: Checkpoint(7, "note")}, kafka.assignment)
    assert read_to(kafka, 3) == [b"a", b"b"]  # the commit marker takes an offset
    assert kafka.reader.checkpoints([kafka.place]) == {kafka.place: Checkpoint(7, "note")}


def test_a_note_ends_in_nul_and_either_client_reads_it_whole(kafka, deployment):
    checkpoints = {kafka.place: Checkpoint(1, "n" * 24)}
    write(kafka, b"a")
    kafka.writer.commit(checkpoints, kafka.assignment)
    for client in ("confluent", "kafka-python"):
        cluster = kafka.opened(connect(deployment.settings(f"kafka.client={client}").kafka))
        assert kafka.opened(cluster.reader()).checkpoints([kafka.place]) == checkpoints
    raw = KafkaConsumer(bootstrap_servers=deployment.broker.address, group_id=deployment.name)
    assert kafka.opened(raw).committed(TopicPartition(*kafka.place), True).metadata[24:] == "\0"


def test_an_older_generation_cannot_commit_and_its_records_are_skipped(kafka, deployment):
    write(kafka, b"stale")
    kafka.opened(deployment.consumer()).subscribe([kafka.place.topic])
    eventually(lambda: kafka.member.poll() not in (None, kafka.assignment))
    with pytest.raises(KafkaFailure, match="cannot commit"):
        kafka.writer.commit({kafka.place: Checkpoint(1, "")}, kafka.assignment)

    kafka.opened(kafka.cluster.writer(deployment.name))  # aborts what its predecessor left open
    kafka.reader.start(kafka.place, 0)
    assert read_to(kafka, 2) == []
    assert kafka.reader.checkpoints([kafka.place]) == {}


def test_lag_pausing_and_starting_again(kafka, deployment):
    deployment.send([b"%d" % number for number in range(10)])
    kafka.reader.start(kafka.place, 2)
    assert eventually(lambda: kafka.reader.poll(3, 1))[kafka.place].offsets == [2, 3, 4]
    assert kafka.reader.lag(kafka.place) == 5
    kafka.reader.pause(kafka.place)
    assert kafka.reader.poll(100, 0.1) == {}
    kafka.reader.resume(kafka.place)
    assert read_to(kafka, 10) == [b"5", b"6", b"7", b"8", b"9"]

    kafka.reader.pause(kafka.place)
    kafka.reader.stop([kafka.place])
    kafka.reader.start(kafka.place, 8)
    assert kafka.reader.position(kafka.place) == 8
    assert read_to(kafka, 10) == [b"8", b"9"]
