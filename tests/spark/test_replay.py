"""Backfills on a real cluster, held against one engine for each partition and against Kafka."""

import json
import os
import uuid
import zlib
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from pyspark import TaskContext
from pyspark.sql import functions

from stream_cp import backtest
from stream_cp.config import parse_config
from stream_cp.engine import Engine
from stream_cp.errors import ConfigError, InputError
from stream_cp_connectors.kafka.repartition import partition_of
from stream_cp_connectors.spark import replay
from stream_cp_connectors.spark.compiling import once_an_executor
from stream_cp_connectors.spark.partition import Job
from tests.engine.streams import columns_of, records
from tests.kafka.deployment import Deployment

# The first test starts the cluster and a broker, and may have to compile.
pytestmark = [pytest.mark.xdist_group("spark"), pytest.mark.timeout(1200)]

START, HOUR = 1_700_006_400, 3600
WINDOW = {"calibrator": {"method": "window"}}


def rounds(first, last, keys=60, outage=10**9):
    """Each hour, every key's prediction; and half an hour later its label."""
    for hour in range(first, last):
        rng, now = np.random.default_rng(hour), START + hour * HOUR
        names = [{"id": hour * keys + key, "key": f"shop-{key}"} for key in range(keys)]
        yield from (each | {"timestamp": now, "prediction": 1.0} for each in names)
        for each, label in zip(names, rng.normal(1, 8 if hour >= outage else 1, keys), strict=True):
            yield each | {"timestamp": now + HOUR // 2, "label": label}


def shuffled(spark, table):
    return spark.createDataFrame(table.take(np.random.default_rng(0).permutation(len(table))))


def table_of(events):
    return pa.Table.from_struct_array(pa.array(list(events)))


def by_id(rows, *fields):
    """Records write an unbounded end as null."""
    return {
        each["id"]: [None if each.get(n) in (np.inf, -np.inf) else each.get(n) for n in fields]
        for each in rows
    }


def send(deployment, events, partitions):
    for partition in range(partitions):
        ours = [each for each in events if partition_of(each["key"], partitions) == partition]
        deployment.send(ours, partition=partition)


def test_results_equal_the_services_and_the_state_seeds_it(spark, broker, tmp_path, capsys):
    past, later = list(rounds(0, 66, outage=60)), list(rounds(66, 72, outage=60))
    past, later = past[:-30], past[-30:] + later  # some predictions still wait
    state, shown = tmp_path / "backfill.state", ("lower", "upper", "label", "covered", "p_value")
    result = replay(shuffled(spark, table_of(past)), partitions=3, save_state=state)
    rows, alarms = result.toArrow().to_pylist(), result.alarms.toArrow().to_pylist()
    assert len(rows) == result.counters["predictions"] == 66 * 60
    assert sum(each["covered"] is None for each in rows) == result.counters["pending"] == 30
    of_pools = [each for each in alarms if each["key"] == "*"]
    assert len(of_pools) >= 3
    assert {each["incident"] for each in of_pools} == {1}
    assert of_pools[-1]["keys"] > 40  # more than any partition has

    with Deployment(broker, tmp_path) as whole, Deployment(broker, tmp_path) as seeded:
        send(whole.create_inputs(3), past + later, 3)
        whole.start()
        send(seeded.create_inputs(3), later, 3)
        assert seeded.command("state", "import", state, "--partitioner=crc32") == 2
        assert seeded.command("state", "import", state) == 0
        seeded.start()
        judged = [each for each in rows if each["covered"] is not None]
        judged += seeded.records("outcomes", 6 * 60 + 30)
        assert by_id(judged, *shown) == by_id(whole.records("outcomes", 72 * 60), *shown)
        told = ("key", "kind", "change_id")
        published = by_id(whole.records("alarms", len(alarms)), *told)
        assert by_id(alarms, *told).items() <= published.items()

    with Deployment(broker, tmp_path) as other:
        assert other.create_inputs(2).command("state", "import", state) == 2
        assert "partitions=2" in capsys.readouterr().err
        state.write_bytes(state.read_bytes()[:-100])
        assert other.command("state", "import", state) != 0
        assert "is damaged" in capsys.readouterr().err


def test_a_task_that_fails_half_way_changes_nothing(spark, tmp_path, monkeypatch):
    frame = shuffled(spark, table_of(rounds(0, 30, keys=8))).repartition(3)
    states, play = [tmp_path / "calm", tmp_path / "retried"], Job.play
    calm = replay(frame, partitions=2, save_state=states[0], **WINDOW)

    def play_and_fail_once(job, batches):
        for batch in play(job, batches):
            yield batch
            if not (task := TaskContext.get()).attemptNumber():
                (tmp_path / f"failed-{task.partitionId()}").touch()
                raise OSError("the disk is gone")

    monkeypatch.setattr(Job, "play", property(lambda job: lambda b: play_and_fail_once(job, b)))
    retried = replay(frame, partitions=2, save_state=states[1], **WINDOW)
    assert len(list(tmp_path.glob("failed-*"))) == 2
    assert retried.toArrow().equals(calm.toArrow())
    assert retried.counters == calm.counters
    assert states[0].read_bytes() == states[1].read_bytes()


def test_labels_that_come_batches_later_meet_their_predictions(spark):
    size, lag, rng = 150_000, 70_000, np.random.default_rng(1)
    ids = np.arange(size)
    forecasts = {"id": ids, "key": ids % 5, "timestamp": START + ids, "prediction": ids / 9}
    known = ids[ids % 7 > 0]
    actuals = known / 9 + rng.normal(size=len(known))
    labels = pa.table({"id": known, "timestamp": START + known + lag, "actual": actuals})
    settings = WINDOW | {"interval": {"levels": [0.5]}}
    found = replay(
        shuffled(spark, pa.table(forecasts)),
        shuffled(spark, labels),
        partitions=2,
        partitioner="crc32",
        label_fields={"label": "actual"},
        **settings,
    )
    assert found.counters["events"] == size + len(known)  # though labels went to both partitions
    rows = found.toArrow()
    rows = rows.take(np.argsort(rows["id"].cast(pa.int64())))
    assert rows["label"].drop_null().to_pylist() == actuals.tolist()
    assert rows["label_time"][1].as_py() == datetime.fromtimestamp(START + 1 + lag, UTC)
    homes = np.array([zlib.crc32(str(key).encode()) % 2 for key in range(5)])[ids % 5]
    for own in (homes == 0, homes == 1):
        expected = backtest(
            pa.table(forecasts).filter(own), labels, label_fields={"label": "actual"}, **settings
        )
        assert rows["upper"].filter(own).equals(expected["upper"])
    half = pc.list_element(rows["levels"], 0)
    ends = [pc.struct_field(half, end) for end in ("lower", "upper")]
    inside = pc.and_(pc.less_equal(ends[0], rows["label"]), pc.less_equal(rows["label"], ends[1]))
    assert pc.struct_field(rows["covered_by_level"], "0.5").equals(inside)


def test_a_nixtla_table_learns_no_label_before_its_time(spark):
    rng, day = np.random.default_rng(2), datetime(2025, 1, 1)
    actuals = rng.normal(size=(12, 50)).cumsum(axis=1)
    table = table_of(
        {
            "unique_id": f"s{key}",
            "ds": (day + timedelta(cutoff + step)).date(),
            "cutoff": (day + timedelta(cutoff)).date(),
            "y": actuals[key, cutoff + step],
            "Naive": actuals[key, cutoff],
        }
        for key in range(12)
        for cutoff in range(40)
        for step in (1, 2, 3)
    )
    result = replay(shuffled(spark, table))
    rows = result.orderBy(functions.length("key"), "key", "timestamp", "target_time").toArrow()
    assert rows["upper"].to_pylist() == backtest(table)["upper"].to_pylist()
    assert rows["label"].to_pylist() == table["y"].to_pylist()
    assert result.notes == ["Each model column is a version: Naive."]


def test_a_hubs_quantiles_meet_its_target_data(spark):
    weeks = [(datetime(2025, 1, 4) + timedelta(weeks=week)).date() for week in range(31)]
    forecasts = table_of(
        {"reference_date": issued, "target_end_date": target, "location": place, "target": "flu"}
        | {"output_type": "quantile", "output_type_id": str(level), "value": 100 * level}
        for issued, target in pairwise(weeks)
        for place in ("01", "02")
        for level in (0.05, 0.5, 0.95)
    )
    labels = table_of(
        {"target_end_date": week, "location": place, "observation": float(week.toordinal() % 113)}
        for week in weeks[1:]
        for place in ("01", "02")
    )
    known = labels.append_column("as_of", labels["target_end_date"])
    restated = table_of([known.to_pylist()[0] | {"observation": 777.0, "as_of": weeks[9]}])
    labels_twice = shuffled(spark, pa.concat_tables([known, restated]))
    result = replay(shuffled(spark, forecasts), labels_twice, **WINDOW)
    assert [(each.key, each.label) for each in result.revisions.collect()] == [("01/flu", 777)]
    rows = result.orderBy("timestamp", "key").toArrow()
    assert (
        rows["upper"].to_pylist() == backtest(forecasts, known, **WINDOW)["upper"].to_pylist()[::3]
    )
    assert rows["label"].equals(labels["observation"])


def test_sets_follow_order_by_and_rejected_events_are_kept(spark):
    rng = np.random.default_rng(3)
    events = [
        {"id": f"e{9999 - at}", "probabilities": [p, 1 - p], "label": int(rng.random() > p)}
        for at, p in enumerate(rng.random(300))
    ]
    expected = records(Engine(parse_config(WINDOW)).process(columns_of(events)))[0]
    bad = [{"id": "x", "probabilities": [-1.0, 2.0]}, {"id": "y", "probabilities": [None, 1.0]}]
    table = table_of(
        {
            "id": each["id"],
            "out": {"p": each["probabilities"]},
            "label": each.get("label"),
            "at": at,
        }
        for at, each in [*enumerate(events + bad), (None, events[0] | {"id": "z"})]
    )
    with pytest.warns(UserWarning, match="3 of 303 events were rejected"):
        result = replay(
            shuffled(spark, table), order_by="at", fields={"probabilities": "out.p"}, **WINDOW
        )
    rows = result.toArrow().to_pylist()
    assert by_id(rows, "set") == by_id(expected, "set")
    assert all(each["covered"] == (each["class"] in each["set"]) for each in rows)
    codes = {json.loads(each.original)["id"]: each.code for each in result.rejected.collect()}
    assert codes == {"x": "bad_forecast", "y": "wrong_type", "z": "missing_field"}
    assert result.revisions.count() == result.incidents.count() == 0


def test_a_frame_that_cannot_be_played_rightly_is_refused(spark):
    columns = {"prediction": np.zeros(50), "label": np.arange(50.0)}
    with pytest.raises(InputError, match="have no order"):
        replay(spark.createDataFrame(pa.table(columns)))
    ahead = columns | {"timestamp": START + np.arange(50), "horizon": np.full(50, 7)}
    frame = spark.createDataFrame(pa.table(ahead))
    with pytest.raises(InputError, match="has horizons over one step"):
        replay(frame, **WINDOW)
    targeted = frame.withColumn("target_time", frame["timestamp"])
    with pytest.raises(InputError, match="has horizons over one step"):
        replay(targeted.drop("timestamp", "label"), targeted.drop("prediction"), **WINDOW)
    later = targeted.select((frame["timestamp"] + 99).alias("target_time"), "label")
    with pytest.raises(InputError, match="none of the 50 labels in the DataFrame of labels"):
        replay(targeted.drop("label"), later, **WINDOW)
    with pytest.raises(InputError, match="has no label column"):
        replay(frame.drop("label"))
    with pytest.raises(ConfigError, match="partitioner must be"):
        replay(frame, partitioner="hash")


def test_labels_are_refused_only_if_the_default_would_replace_them_all(spark, tmp_path):
    ids, join = np.arange(200), {"matures": "1h", "default_label": 0}
    forecasts = {"id": ids, "key": ids % 7, "timestamp": START + 60 * ids, "prediction": ids / 9}
    frame = shuffled(spark, pa.table(forecasts))

    def labels(ids):
        columns = {"id": ids, "timestamp": [START + 60 * 200] * len(ids), "label": [1.0] * len(ids)}
        return spark.createDataFrame(pa.table(columns))

    with pytest.raises(InputError, match=r"none of the 3 labels .* a label has id '901'"):
        replay(frame, labels([901, 901, 902]), join=join, **WINDOW)
    # These are still held at the end, and their copies match nothing in the other partition.
    held = replay(
        frame, labels([198, 199]), partitions=2, save_state=tmp_path / "state", join=join, **WINDOW
    )
    assert held.counters["labels"] == held.counters["defaulted"] > 100


def test_an_executor_compiles_once_for_all_its_tasks(spark, tmp_path):
    name, driver = uuid.uuid4().hex, os.getpid()

    def task(batches):
        once_an_executor(name, (tmp_path / uuid.uuid4().hex).touch)
        assert os.getpid() != driver
        for _ in batches:
            yield pa.record_batch({"folder": [str(Path.cwd())]})  # each executor has its own

    executors = set(spark.range(8, numPartitions=8).mapInArrow(task, "folder string").collect())
    assert len(list(tmp_path.iterdir())) == len(executors) <= 2
