"""Forecasts that have a target time and no id, and a service that goes on from a file."""

import json

import numpy as np
import pytest

from stream_cp.engine import Engine
from stream_cp_connectors.kafka.repartition import partition_of
from tests.engine.streams import columns_of, records
from tests.kafka.events import pairs, without

pytestmark = pytest.mark.xdist_group("broker")

DAY, START = 86_400, 1_700_006_400
KEYS = [f"shop-{number}" for number in range(6)]
SHOWN = ("key", "horizon", "target_time", "lower", "upper", "label", "covered")


def days(first, last):
    """Each day's actuals, and then its forecasts for the next two days."""
    for day in range(first, last):
        now, rng = START + day * DAY, np.random.default_rng(day)
        for key in KEYS if day else ():
            yield {"key": key, "timestamp": now, "target_time": now, "label": rng.normal()}
        for key in KEYS:
            for ahead in (DAY, 2 * DAY):
                yield {"key": key, "timestamp": now, "target_time": now + ahead, "prediction": 0.0}


def shown(outcomes):
    rows = ([each.get(name) for name in SHOWN] for each in outcomes)
    return sorted(
        json.dumps([None if cell in (np.inf, -np.inf) else cell for cell in row]) for row in rows
    )


def send_by_key(deployment, events, partitions):
    for partition in range(partitions):
        ours = [each for each in events if partition_of(each["key"], partitions) == partition]
        deployment.send(ours, partition=partition)


def test_actuals_join_on_key_and_target_time_across_two_topics(deployment):
    events = list(days(0, 30))
    expected = records(Engine(deployment.settings().engine).process(columns_of(events)))[1]
    send_by_key(deployment.create_inputs(2, 2), events, 2)
    assert deployment.command("check") == 0
    deployment.start()
    assert shown(deployment.records("outcomes", len(expected))) == shown(expected)


def test_feed_dates_a_files_actuals_so_that_the_service_learns_them_in_time(deployment, tmp_path):
    events, files = (
        list(days(0, 30)),
        {name: tmp_path / f"{name}.jsonl" for name in ("prediction", "label")},
    )
    for name, path in files.items():
        rows = [each for each in events if name in each]
        path.write_text(
            "\n".join(map(json.dumps, without("timestamp", rows) if name == "label" else rows))
        )
    deployment.create_inputs(1, 1)
    assert deployment.command("feed", files["prediction"], "--labels", files["label"]) == 0
    deployment.start()
    expected = records(Engine(deployment.settings().engine).process(columns_of(events)))[1]
    assert shown(deployment.records("outcomes", len(expected))) == shown(expected)


def test_actuals_on_the_wrong_partition_are_noticed_and_repartitioning_mends_it(deployment, capsys):
    events = [
        {name: each[name] for name in each.keys() - {"key"}}
        for each in days(0, 2)
        if each["key"] == KEYS[0]
    ]
    deployment.create_inputs(2, 2).send([each for each in events if "prediction" in each])
    deployment.send([each for each in events if "label" in each], partition=1)
    assert deployment.command("check") == 2
    assert "1 of 1 recent labels are not on their prediction's partition" in capsys.readouterr().err
    deployment.start("kafka.repartition=true")
    [outcome] = deployment.records("outcomes", 1)
    assert outcome["target_time"] == START + DAY


def test_a_row_that_a_change_stream_sends_again_counts_once(deployment):
    deployment.create_inputs().send(pairs(3))
    deployment.start()
    deployment.await_caught_up()
    deployment.send(pairs(3) + pairs(1, 3))
    assert [each["id"] for each in deployment.records("outcomes", 4)] == ["e0", "e1", "e2", "e3"]
    assert deployment.records("rejected") == []


def test_the_service_goes_on_from_a_file_with_each_key_on_its_own_partition(
    deployment, tmp_path, capsys
):
    engine, path = Engine(deployment.settings().engine), tmp_path / "state"
    engine.process(columns_of(list(days(0, 30))))
    path.write_bytes(engine.snapshot())
    deployment.create_inputs(3)
    assert deployment.command("state", "import", path) == 2
    assert "pass --partitioner" in capsys.readouterr().err

    later = list(days(30, 33))
    send_by_key(deployment, later, 3)
    assert deployment.command("state", "import", path, "--partitioner=crc32") == 2
    assert deployment.command("state", "import", path) == 0
    assert deployment.command("state", "import", path) == 2
    capsys.readouterr()
    assert deployment.command("state", "list", "--json") == 0
    streams = list(map(json.loads, capsys.readouterr().out.splitlines()))
    assert [each["partition"] for each in streams] == [
        partition_of(k, 3) for k in KEYS for _ in "12"
    ]
    assert deployment.command("check", overrides=["limits.memory=30MiB"]) == 0
    assert "needs 1 MiB, and limits.memory gives it 10 MiB" in capsys.readouterr().out

    deployment.start()
    expected = records(engine.process(columns_of(later)))[1]
    assert shown(deployment.records("outcomes", len(expected))) == shown(expected)
