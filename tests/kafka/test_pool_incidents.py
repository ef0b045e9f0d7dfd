"""One outage is one incident, however many partitions see it."""

import random

import msgspec
import pytest

from stream_cp.config import parse_config
from stream_cp_connectors.kafka import frames
from stream_cp_connectors.kafka.clients import connect
from stream_cp_connectors.kafka.clients.interface import Messages, Place
from stream_cp_connectors.kafka.pool_incidents import Report
from stream_cp_connectors.kafka.shard import Shard
from tests.kafka.deployment import eventually
from tests.kafka.test_recovery import rebuild


def report(partition, output, pool="shops", **fields):
    record = {"key": "*", "scope": "pool", "pool": pool, "incident": 7, "keys": 10, **fields}
    return frames.pack(
        frames.Kind.REPORT, msgspec.msgpack.encode(Report(partition, output, record))
    )


def published(shard, *reports):
    messages = Messages([0] * len(reports), [0] * len(reports), list(reports))
    return [
        (each.output, each.record["incident"], each.record)
        for each in shard.apply_commands(Place("c", 0), messages)
    ]


def test_an_outage_that_comes_back_keeps_its_number_and_a_new_one_does_not():
    shard = Shard(0)
    shard.configure("group", parse_config({"calibrator": {"method": "window"}}), 3)
    outages = [(1, 7), (1, 7), (1, 8), (2, 7)]  # a partition, and its engine's own number
    reports = [
        report(partition, output, incident=own)
        for partition, own in outages
        for output in ("alarms", "incidents")
    ]
    ends = published(shard, *reports)[1::2]
    assert [(number, end["alarms"]) for _, number, end in ends] == [(1, 1), (1, 2), (2, 1), (3, 1)]


def test_partitions_share_an_incident_until_the_last_has_ended_and_across_a_crash():
    shard = Shard(0)
    shard.configure("group", parse_config({"calibrator": {"method": "window"}}), 3)
    published(shard, report(0, "alarms", severity="critical"))
    shard.seal()
    records = list(shard.snapshot())
    [(_, number, second)] = published(shard, report(2, "alarms", severity="warning"))
    assert (number, second["keys"]) == (1, 20)
    [(_, number, joined)] = published(shard, report(2, "alarms", key="eu", keys=1))
    assert (number, joined["key"], joined["keys"]) == (1, "eu", 1)
    assert published(shard, report(0, "incidents"), report(1, "incidents")) == []

    shard = rebuild(records + shard.seal())
    [(output, number, end)] = published(shard, report(2, "incidents", severity="warning"))
    assert (output, number, end["alarms"], end["severity"]) == ("incidents", 1, 3, "critical")
    later = published(shard, report(1, "alarms"), report(1, "alarms", pool="other"))
    assert [number for _, number, _ in later] == [2, 1]


@pytest.mark.xdist_group("broker")
def test_reports_are_published_once_and_hold_up_no_restart(deployment):
    first = deployment.create_inputs(2).start().await_ready()
    commands = f"{deployment.name}.commands"
    writer = connect(deployment.settings().kafka).writer(deployment.name)
    deployment.send([report(0, "alarms"), report(1, "alarms")], commands)
    assert [each["incident"] for each in deployment.records("alarms", 2)] == [1, 1]
    first.stop()
    writer.begin()
    writer.send(Place(commands, 0), [b"aborted"])
    writer.flush()
    connect(deployment.settings().kafka).writer(deployment.name)

    deployment.send([report(0, "incidents"), report(1, "incidents")], commands)
    deployment.send([{"prediction": 1}])
    deployment.start()
    assert [each["incident"] for each in deployment.records("incidents", 1)] == [1]
    assert (len(deployment.records("predictions", 1)), len(deployment.records("alarms"))) == (1, 2)


@pytest.mark.xdist_group("broker")
def test_an_outage_of_every_key_is_one_incident_over_partitions_and_replicas(deployment):
    deployment.create_inputs(3)
    replicas, rng = [deployment.start().await_ready() for _ in range(2)], random.Random(0)
    for partition in range(3):
        events = [
            {"key": f"shop-{partition}-{key}", "prediction": 0, "label": rng.gauss(0, spread)}
            for spread in [1] * 40 + [3] * 6
            for key in range(100)
        ]
        deployment.send(events, partition=partition)
    deployment.await_caught_up()
    pooled = eventually(
        lambda: _of_pools(deployment.records("alarms"), 3), "each partition's alarm"
    )
    assert {(each["incident"], each["improved"]) for each in pooled} == {(1, False)}
    assert all(replica.process.is_alive() for replica in replicas)


@pytest.mark.xdist_group("broker")
def test_reports_that_a_stop_leaves_unread_are_published_in_order_by_the_next_replica(deployment):
    """The last ones wait behind a transaction that a dead replica left open."""
    rng, first = random.Random(0), deployment.create_inputs().start().await_ready()
    events = [
        {"key": f"shop-{key}", "prediction": 0, "label": rng.gauss(0, spread)}
        for spread in ([1] * 40 + [3] * 6) * 2
        for key in range(30)
    ]
    cluster = connect(deployment.settings("kafka.session_timeout_ms=300000").kafka)
    dead = cluster.writer(deployment.name)
    dead.begin()
    dead.send(Place(f"{deployment.name}.commands", 0), [b"aborted"])
    dead.flush()
    deployment.send(events)
    deployment.await_caught_up()
    first.stop()
    assert (len(first.logged("Errors grew")), deployment.records("alarms")) == (2, [])

    cluster.writer(deployment.name)
    deployment.start()
    [end] = deployment.records("incidents", 1)
    assert (end["incident"], end["alarms"]) == (1, 1)  # so it came before the second alarm
    alarms = deployment.records("alarms", 2)
    assert [(each["scope"], each["incident"]) for each in alarms] == [("pool", 1)] * 2


def _of_pools(alarms, at_least):
    pooled = [{"improved": False} | each for each in alarms if each["scope"] == "pool"]
    return pooled if len(pooled) >= at_least else None
