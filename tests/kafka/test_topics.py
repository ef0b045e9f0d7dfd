import pytest
from confluent_kafka.admin import NewPartitions

from stream_cp_connectors.kafka.copartitioning import SampledEvent, diagnose
from tests.kafka.deployment import eventually
from tests.kafka.events import pairs, without

pytestmark = pytest.mark.xdist_group("broker")


def send_apart(deployment, events, label_partition=1):
    deployment.send(without("label", events), partition=0)
    deployment.send(without("prediction", events), partition=label_partition)


def test_missing_or_unequal_topics_are_named(deployment, client, capsys):
    assert deployment.command("check") == 2
    assert f"the topic {deployment.predictions} does not exist" in capsys.readouterr().err
    deployment.create_inputs(2, 3)
    assert deployment.command("check") == 2
    assert f"has 2 partitions and {deployment.labels} has 3" in capsys.readouterr().err
    assert deployment.command("check", overrides=["kafka.repartition=true"]) == 0
    assert deployment.partitions(f"{deployment.name}.state") == 0, "check must create nothing"


@pytest.mark.parametrize("config", [{}, {"retention.ms": "-1", "cleanup.policy": "compact"}])
def test_a_state_topic_that_would_lose_records_is_refused(deployment, client, capsys, config):
    deployment.create_inputs().create_topic(f"{deployment.name}.state", config=config)
    assert deployment.command("check") == 2
    assert "Kafka would delete records that are still needed" in capsys.readouterr().err


def test_check_warns_of_events_that_do_not_fit_the_fields(deployment, capsys):
    deployment.create_inputs().send([{"forecast": 1}, {"prediction": 1}])
    assert deployment.command("check") == 0
    assert "warning: 1 of 2 recent messages would be rejected" in capsys.readouterr().out


def test_disagreeing_partitioners_refuse_a_first_start(deployment):
    send_apart(deployment.create_inputs(2, 2), pairs(20, key="a"))
    replica = deployment.start()
    assert replica.exit_status() == 2
    assert "20 of 20 recent labels are not on their prediction's partition" in deployment.logs()


def test_labels_that_go_astray_later_are_reported_and_repartitioning_mends_it(deployment):
    first = deployment.create_inputs(2, 2).start().await_ready()
    send_apart(deployment, pairs(20, key="a"))
    eventually(lambda: first.logged("set kafka.repartition = true"))
    assert first.metric("stream_cp_mispartitioned") == 1
    first.stop()

    second = deployment.start("kafka.repartition=true")
    send_apart(deployment, pairs(20, 100, key="a"))
    assert len(deployment.records("outcomes", 20)) == 20
    assert len(deployment.records("predictions")) == 40
    second.stop()
    assert deployment.start().exit_status() == 2
    assert "kafka.repartition cannot be turned off" in deployment.logs()


def test_repartitioning_joins_unequal_topics_and_labels_without_keys(deployment, client):
    deployment.create_inputs(2, 3).overrides.append("kafka.repartition=true")
    events = [event | {"key": f"k{n % 6}"} for n, event in enumerate(pairs(120))]
    for partition in range(2):
        deployment.send(without("label", events[partition * 60 :][:60]), partition=partition)
    deployment.send([b"{", b"x" * 1_100_000], deployment.labels, partition=1)
    first = deployment.start()
    deployment.records("predictions", 120)
    first.stop()

    deployment.send(without("prediction", events[:60]), partition=1)
    keyless = without("key", without("prediction", events[60:]))
    deployment.send([{"id": "e0", "label": 1e300}, *keyless], partition=2)
    deployment.start()
    assert sorted(r["id"] for r in deployment.records("outcomes", 120)) == sorted(
        e["id"] for e in events
    )
    rejected = deployment.records("rejected", 3)
    assert sorted((r["partition"], r["offset"]) for r in rejected) == [(1, 0), (1, 1), (2, 0)]
    assert len(deployment.records("predictions")) == 120


@pytest.mark.parametrize("repartition", ["false", "true"])
def test_added_partitions_are_taken_up(deployment, repartition):
    deployment.create_inputs().send(pairs(50, key="a"))
    deployment.start(f"kafka.repartition={repartition}", patches={"watchdog.METADATA_AGE_MS": 100})
    deployment.records("predictions", 50)
    [added] = deployment.admin.create_partitions(
        [NewPartitions(deployment.predictions, 2)]
    ).values()
    added.result()
    eventually(lambda: deployment.partitions(deployment.predictions) == 2)
    del deployment.producer  # it knows of one partition
    deployment.send(pairs(1, 50, key="a"), partition=0)
    deployment.send(pairs(1, 51, key="a"), partition=1)

    uppers = {record["id"]: record["upper"] for record in deployment.records("predictions", 52)}
    assert uppers["e50"] is not None
    assert (uppers["e51"] is not None) == (repartition == "true")


def test_a_key_shows_where_its_labels_belong_though_they_come_days_late():
    predictions = [SampledEvent("a", f"new{n}", False, None, 0) for n in range(5)]
    assert diagnose([*predictions, SampledEvent("a", "old", True, None, 1)]).misplaced
    assert not any(diagnose([*predictions, SampledEvent("a", "old", True, None, 0)]))


def test_topics_keyed_by_id_work_but_are_pointed_out():
    events = [
        SampledEvent("a", str(n), is_label, None, n % 3)
        for n in range(30)
        for is_label in (False, True)
    ]
    diagnosis = diagnose(events)
    assert not diagnosis.misplaced
    assert "1 of 1 recent keys are spread" in diagnosis.spread
