"""Ordinary accidents, and clusters that are not set up as ours is."""

import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest
from confluent_kafka.admin import NewPartitions

from stream_cp_connectors.kafka.clients import connect
from stream_cp_connectors.kafka.errors import KafkaRefusal
from stream_cp_connectors.kafka.topics import prepare
from tests.kafka.deployment import PATIENCE, Deployment, eventually
from tests.kafka.events import pairs
from tests.kafka.test_security import allow, sasl

pytestmark = pytest.mark.xdist_group("broker")


def hang(*_):
    time.sleep(3600)


def recreate(deployment):
    topic = deployment.predictions
    deployment.admin.delete_topics([topic])[topic].result()
    eventually(lambda: not deployment.partitions(topic))
    deployment.create_inputs()
    del deployment.producer


def test_a_recreated_input_topic_is_read_from_its_start(deployment, client, capsys):
    deployment.create_inputs().send(pairs(10))
    first = deployment.start()
    deployment.await_caught_up()
    first.stop()
    other = "confluent" if client == "kafka-python" else "kafka-python"
    assert deployment.command("check", overrides=[f"kafka.client={other}"]) == 0
    assert "created again" not in capsys.readouterr().out

    recreate(deployment)
    deployment.send(pairs(30, 10))
    assert deployment.command("check") == 0
    assert "was deleted and created again" in capsys.readouterr().out
    second = deployment.start(patches={"watchdog.METADATA_AGE_MS": 100})
    deployment.records("predictions", 40)
    assert second.logged("created again")

    recreate(deployment)  # under its feet
    deployment.send(pairs(5, 40))
    assert [r["id"] for r in deployment.records("predictions", 45)] == [f"e{n}" for n in range(45)]


def test_a_second_deployment_is_refused_before_it_changes_anything(deployment, client, tmp_path):
    deployment.create_inputs().send(pairs(3))
    deployment.overrides.append("kafka.session_timeout_ms=2000")
    deployment.start()
    deployment.await_caught_up()
    with Deployment(deployment.broker, tmp_path, *deployment.overrides) as second:
        second.create_inputs(3).overrides.append(f"kafka.output_prefix={deployment.name}")
        own_group, same_group = second.start(), second.start(f"kafka.group={deployment.name}")
        assert (own_group.exit_status(), same_group.exit_status()) == (2, 2)
    assert f"belongs to the group {deployment.name}" in own_group.log.read_text()
    assert f"a deployment that reads {deployment.predictions}" in same_group.log.read_text()
    assert deployment.partitions(f"{deployment.name}.state") == 1


def test_a_change_streams_deletes_are_passed_over(deployment):
    row = {"id": 1, "prediction": 1, "label": 2}
    deployment.create_inputs().send(
        [
            {"before": None, "after": row, "op": "c"},
            {"before": None, "after": {"id": 2}, "op": "c"},
            {"before": row, "after": None, "op": "d"},
            None,
        ]
    )
    replica = deployment.start(*(f"fields.{name}=after.{name}" for name in row))
    deployment.await_caught_up()
    assert [record["offset"] for record in deployment.records("rejected", 1)] == [1]
    assert eventually(lambda: replica.metric("stream_cp_deletes_total") == 2)


def test_topics_with_a_low_message_limit_get_every_record(deployment, client):
    small = {"max.message.bytes": "10000"}
    for name in ("predictions", "outcomes", "rejected"):
        deployment.create_topic(f"{deployment.name}.{name}", config=small)
    for name in ("state", "repartitioned"):
        deployment.create_topic(f"{deployment.name}.{name}", config=small | {"retention.ms": "-1"})
    crowd = {f"class-{n}": 1 / 2000 for n in range(2000)}
    events = [*pairs(2000), b"\xff" * 50_000, {"key": "crowd", "probabilities": crowd}]
    deployment.create_inputs().send(events)
    replica = deployment.start("kafka.repartition=true")
    assert len(deployment.records("outcomes", 2000)) == 2000
    rejected = deployment.records("rejected", 2)
    assert [(each["offset"], each["truncated"]) for each in rejected] == [
        (2000, True),
        (2001, True),
    ]
    replica.stop()
    assert not replica.logged("afresh")
    assert deployment.command("check", overrides=["kafka.repartition=true"]) == 0


def test_a_cluster_that_keeps_the_segment_size_to_itself_gets_our_topics(deployment, monkeypatch):
    settings = deployment.create_inputs().settings()
    cluster = connect(settings.kafka)
    create = cluster.create_topic

    def create_as_msk_does(name, partitions, config, **options):
        if "segment.bytes" in config:
            raise KafkaRefusal("segment.bytes cannot be set")
        create(name, partitions, config, **options)

    monkeypatch.setattr(cluster, "create_topic", create_as_msk_does)
    prepare(cluster, settings)
    assert cluster.topic_config(f"{deployment.name}.state")["retention.ms"] == "-1"


def test_check_refuses_a_session_timeout_that_the_brokers_would(deployment, client, capsys):
    too_long = ["kafka.session_timeout_ms=700000"]
    assert deployment.create_inputs().command("check", overrides=too_long) == 2
    assert "the brokers allow only 1000 to 600000" in capsys.readouterr().err
    assert deployment.command("check", overrides=["kafka.session_timeout_ms=2000"]) == 0
    assert "broker.session.timeout.ms is 3000" in capsys.readouterr().out


def test_a_replica_that_never_restores_reports_the_waiting_input_and_can_be_ended(deployment):
    deployment.create_inputs(2).send(pairs(7))
    transactional = connect(deployment.settings().kafka).writer(deployment.name)
    transactional.begin()
    transactional.send((deployment.predictions, 1), [b"aborted"])
    transactional.flush()
    connect(deployment.settings().kafka).writer(deployment.name)

    stuck = {"service._compile": hang, "stopping.STOP_SECONDS": 0.2}
    late, twice = (
        deployment.start(patches=stuck),
        deployment.start(patches={"service._compile": hang}),
    )
    for replica in (late, twice):
        assert eventually(lambda: replica.metric("stream_cp_group_waiting_messages")) == 7  # noqa: B023
        replica.signal(signal.SIGTERM)
    twice.signal(signal.SIGINT)
    assert late.exit_status() == 128 + signal.SIGTERM
    assert twice.exit_status() > 128


AS_PROCESS_1 = ["unshare", "--pid", "--fork", "--kill-child"]
STUCK_SERVICE = """
import os, sys, time, types
from stream_cp_connectors.cli import main
from stream_cp_connectors.kafka import stopping

def serve(*_):
    print(os.getpid(), flush=True)
    time.sleep(3600)

stopping.STOP_SECONDS = float(sys.argv.pop())
sys.modules["stream_cp_connectors.kafka.service"] = types.SimpleNamespace(serve=serve)
main()
"""


@pytest.mark.parametrize(
    ("deadline", "signals"), [(0.1, [signal.SIGTERM]), (3600, [signal.SIGTERM, signal.SIGINT])]
)
def test_the_deadline_and_a_second_signal_end_process_1(deadline, signals):
    if not shutil.which("unshare") or subprocess.call([*AS_PROCESS_1, "true"]):
        pytest.skip("this user cannot make a namespace of process ids")
    command = [*AS_PROCESS_1, sys.executable, "-c", STUCK_SERVICE, "run", str(deadline)]
    with psutil.Popen(command, stdout=subprocess.PIPE) as outer:
        try:
            assert outer.stdout.readline() == b"1\n"
            for number in signals:
                outer.children()[0].send_signal(number)
            assert outer.wait(PATIENCE) - 128 in signals
        finally:
            if outer.poll() is None:
                outer.kill()


def test_a_wrong_clock_is_logged(deployment):
    now, year = 1.7e9, 3e7
    events = [
        {"key": key, "prediction": 0, "timestamp": now + number + year * (key == "wrong")}
        for number, key in enumerate([*"abcd" * 5, *["wrong"] * 8, *"abcd" * 5])
    ]
    deployment.create_inputs().send(events)
    replica = deployment.start()
    [line] = eventually(lambda: replica.logged("clock is wrong"))
    assert (line["partition"], line["leaps"]) == (0, 1)


@pytest.mark.parametrize("large", [0, 2**30], ids=["large", "small"])
def test_added_partitions_take_no_state_from_a_container_at_its_limit(deployment, tmp_path, large):
    (limit := tmp_path / "memory.max").write_text(str(32 * 2**20))  # 4 MiB for the engines
    patches = {"memory.CONTAINER_LIMITS": [limit], "watchdog.METADATA_AGE_MS": 100}
    patches["state_log.LARGE_BYTES"] = large
    deployment.create_inputs(2)
    deployment.send(event for key in range(1000) for event in pairs(6, 6 * key, key=key))
    deployment.send(pairs(6), partition=1)
    first = deployment.start(patches=patches)
    deployment.await_caught_up()
    keys = eventually(lambda: first.metric("stream_cp_keys"))
    first.stop()
    assert 100 < keys < 1000

    [added] = deployment.admin.create_partitions(
        [NewPartitions(deployment.predictions, 4)]
    ).values()
    added.result()
    eventually(lambda: deployment.partitions(deployment.predictions) == 4)
    second = deployment.start(patches=patches).await_ready()
    assert eventually(lambda: second.metric("stream_cp_keys") >= keys)
    [warning] = second.logged("does not fit")
    assert "partition 0 does not fit its 1 MiB of limits.memory, and keeps 2" in warning["message"]


def test_a_state_topic_that_cannot_be_pruned_is_reported(deployment, broker):
    deployment.create_inputs().send(pairs(3))
    allow(deployment, "TOPIC", deployment.name, "CREATE", "READ", "WRITE", "DESCRIBE_CONFIGS")
    allow(deployment, "GROUP", deployment.name, "READ")
    allow(deployment, "TRANSACTIONAL_ID", deployment.name, "WRITE")
    guest = sasl(broker, user="guest")
    eventually(lambda: deployment.command("check", overrides=guest) == 0)
    replica = deployment.start(*guest, patches={"shard.MIN_JOURNAL_BYTES": 0})
    eventually(lambda: replica.metric("stream_cp_unpruned_state"))
