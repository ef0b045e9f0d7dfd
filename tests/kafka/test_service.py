import json
import math
import random
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from stream_cp_connectors.cli import execute
from tests.kafka.deployment import eventually
from tests.kafka.events import pairs, without

pytestmark = pytest.mark.xdist_group("broker")


def replayed(folder, path, *options):
    out = folder / "replayed"
    assert execute(["replay", str(path), "-o", str(out), *options]) == 0
    lines = {name: (out / f"{name}.jsonl").read_text() for name in ("predictions", "outcomes")}
    return {name: list(map(json.loads, text.splitlines())) for name, text in lines.items()}


def by_id(records):
    return sorted(records, key=lambda record: record["id"])


def test_feed_and_run_give_what_replay_gives(deployment, client, tmp_path):
    rng, path = random.Random(1), tmp_path / "demand.csv"
    rows = [
        f"1998-05-07T{n // 60:02}:{n % 60:02},k{n % 5},{n % 7},{rng.gauss(n % 7, 1)}"
        for n in range(900)
    ]
    path.write_text("\n".join(["timestamp,key,prediction,label", *rows]))
    deployment.create_inputs(3, 3)
    assert deployment.command("feed", path) == 0
    assert deployment.command("check") == 0
    replica = deployment.start()

    for output, expected in replayed(tmp_path, path, *deployment.arguments()).items():
        assert by_id(deployment.records(output, 900)) == by_id(expected)
    [message, *_] = max(deployment.messages(deployment.predictions), key=len)
    assert message.timestamp()[1] > 1.6e12, "retention would delete a record from 1998"
    eventually(lambda: replica.metric("stream_cp_labels_total") == 900)
    replica.stop()


def test_the_installed_command_runs_logs_json_and_stops_on_sigterm(deployment):
    deployment.create_inputs().send(pairs(3))
    command = [Path(sys.executable).with_name("stream-cp"), "run", *deployment.arguments()]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert len(deployment.records("outcomes", 3)) == 3
        finally:
            process.send_signal(signal.SIGTERM)
        log = [json.loads(line) for line in process.stderr if line.startswith("{")]
    assert (process.returncode, log[-1]["message"]) == (0, "stopped")


def test_bad_messages_are_rejected_once_with_their_origin(deployment, client):
    bad = [
        b"{",
        None,
        b"x" * 1_100_000,
        {"prediction": "much"},
        {"label": 1},
        {"prediction": 1e300},
    ]
    deployment.create_inputs().send([*bad, {"prediction": 1}])
    service = deployment.start()
    [issued] = deployment.records("predictions", 1)
    assert (issued["id"], issued["key"], issued["upper"]) == ("0-6", "default", None)
    assert (
        issued["timestamp"]
        == deployment.messages(deployment.predictions)[0][6].timestamp()[1] / 1000
    )

    rejected = deployment.records("rejected", 6)
    assert [record["offset"] for record in rejected] == list(range(6))
    assert [record["code"] for record in rejected[:3]] == ["malformed", "tombstone", "too_large"]
    assert (rejected[0]["topic"], rejected[0]["original"]) == (deployment.predictions, "{")
    assert "needs that prediction's id" in rejected[4]["reason"]

    deployment.send([b"{", {"prediction": 1}])
    deployment.records("rejected", 7)
    service.stop()
    [warning] = service.logged("events were rejected")
    assert (warning["topic"], warning["codes"]["malformed"]) == (f"{deployment.name}.rejected", 1)


def test_labels_join_when_late_early_twice_or_never_and_across_a_crash(deployment):
    deployment.create_inputs(1, 1).send(
        [
            *({"id": id, "prediction": 1} for id in ("late", "twice", "never")),
            {"id": "wild", "prediction": 1, "timestamp": "2999-01-01"},
            {"id": "early", "label": 2},
            {"id": "twice", "label": 3},
        ]
    )
    first = deployment.start("join.wait=1h", "kafka.session_timeout_ms=2000")
    deployment.await_caught_up()
    first.kill()
    later = [
        {"id": "twice", "label": 9},
        {"id": "late", "label": 4},
        {"id": "early", "prediction": 1},
    ]
    deployment.send(later)
    second = deployment.start("join.wait=1h")

    outcomes = deployment.records("outcomes", 3)
    assert [(o["id"], o["label"]) for o in by_id(outcomes)] == [
        ("early", 2),
        ("late", 4),
        ("twice", 3),
    ]
    assert [record["code"] for record in deployment.records("rejected", 1)] == ["second_label"]
    assert eventually(lambda: second.metric("stream_cp_predictions_total")) == 1


def test_a_backlog_on_two_topics_is_merged_by_time(deployment, client, tmp_path):
    events = []
    for number, event in enumerate(pairs(3000)):
        events += [
            *without("label", [event | {"timestamp": 1.7e9 + number}]),
            *without("prediction", [event | {"timestamp": 1.7e9 + number + 20.5}]),
        ]
    events.sort(key=lambda event: event["timestamp"])
    path = tmp_path / "events.jsonl"
    path.write_text("\n".join(map(json.dumps, events)))
    deployment.create_inputs(1, 1).send(events)
    deployment.start(patches={"intake.MAX_HELD_EVENTS": 500, "session.MAX_BATCH": 300})
    for output, expected in replayed(tmp_path, path, *deployment.arguments()).items():
        assert deployment.records(output, 3000) == expected


def test_state_follows_its_partitions_and_counters_stay_with_the_process(deployment, client):
    deployment.create_inputs(2).overrides.append("kafka.session_timeout_ms=4000")

    def send(start):
        for partition in range(2):
            deployment.send(pairs(50, start, key=f"k{partition}"), partition=partition)
        return deployment.records("predictions", 2 * start + 100)

    first = deployment.start()
    send(0)
    second = deployment.start().await_ready()
    issued = send(50)
    assert all(record["upper"] is not None for record in issued if int(record["id"][1:]) >= 50)
    eventually(lambda: first.metric("stream_cp_predictions_total") == 150)
    eventually(lambda: second.metric("stream_cp_predictions_total") == 50)
    assert first.logged("restored") == [], "a shard that stays needs no restoring"

    second.stop()
    assert len(send(100)) == 300
    assert len(first.logged("restored")) == 1
    assert first.metric("stream_cp_aborted_transactions_total") == 0


def test_mapped_fields_versions_and_labels_without_keys(deployment, tmp_path):
    deployment.create_inputs(2, 2).overrides += [
        *("fields.id=meta.ref", "fields.key=meta.shop", "fields.label=truth"),
        *("fields.prediction=model.score", "fields.model_version=model.name"),
        *("fields.timestamp=at", "input.time_format=milliseconds"),
    ]
    events = []
    for n in range(80):
        model = {"score": 0, "name": "old" if n < 60 else "new"}
        events.append({"meta": {"ref": n, "shop": f"s{n % 2}"}, "model": model, "at": 1.7e12 + n})
        events.append({"meta": {"ref": n}, "truth": math.sin(n), "at": 1.7e12 + n})
    path = tmp_path / "events.jsonl"
    path.write_text("\n".join(map(json.dumps, events)) + "\n{broken")
    assert deployment.command("feed", path) == 0
    deployment.start()

    outcomes = {record["id"]: record for record in deployment.records("outcomes", 80)}
    assert outcomes["59"]["upper"] is not None
    assert (outcomes["60"]["model_version"], outcomes["60"]["upper"]) == ("new", None)
    assert outcomes["60"]["timestamp"] == 1.7e9 + 0.06
    assert [record["original"] for record in deployment.records("rejected", 1)] == ["{broken"]


def test_history_warms_each_key_once(deployment, tmp_path):
    path = tmp_path / "history.csv"
    path.write_text(
        "key,prediction,label\n" + "".join(f"a,0,{n}\nb,0,{-2 * n}\n" for n in range(1, 100))
    )
    deployment.create_inputs(2).overrides.append(f"kafka.history_file={path}")
    deployment.send([{"id": "1", "key": key, "prediction": 0} for key in ("a", "c")])
    deployment.send([{"id": "1", "key": "b", "prediction": 0, "model_version": "v1"}], partition=1)
    first = deployment.start()
    issued = deployment.records("predictions", 3)
    assert {record["key"]: record["upper"] for record in issued} == {"a": 90, "b": 180, "c": None}
    assert first.metric("stream_cp_labels_total") == 0
    assert deployment.command("state", "reset", "a") == 0
    first.stop()

    deployment.send([{"id": "2", "key": "a", "prediction": 0}])
    deployment.send([{"id": "2", "key": "b", "prediction": 0, "model_version": "v2"}], partition=1)
    deployment.start()
    assert [r["upper"] for r in deployment.records("predictions", 5) if r["id"] == "2"] == [
        None,
        None,
    ]


def test_class_sets_and_a_record_too_large_for_kafka(deployment):
    crowd = {f"class-{n}": 1 / 200 for n in range(200)}  # unbounded: the set has them all
    deployment.create_inputs(1, 1)
    deployment.send(
        [
            {"id": "huge", "probabilities": crowd},
            {"id": "small", "probabilities": {"cat": 0.75, "dog": 0.25}},
            {"id": "small", "label": "dog"},
        ]
    )
    deployment.start(patches={"outbox.MAX_RECORD_BYTES": 1000})
    [outcome] = deployment.records("outcomes", 1)
    assert (outcome["id"], outcome["covered"]) == ("small", True)
    assert [record["set"] for record in deployment.records("predictions")] == [["cat", "dog"]]
    assert [(r["offset"], r["code"]) for r in deployment.records("rejected", 1)] == [
        (0, "record_too_large")
    ]
