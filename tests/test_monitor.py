import subprocess
import sys
from datetime import UTC, datetime
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from stream_cp import ConfigError, Monitor, RejectedEvent
from tests.engine.streams import window_monitor


@pytest.mark.parametrize(
    ("event", "cause"),
    [
        ({"prediction": np.nan}, "prediction is NaN"),
        ({"prediction": -np.inf}, "prediction is NaN, infinite"),
        ({"prediction": 1e200}, "beyond"),
        ({"prediction": True}, "prediction must be a number"),
        ({"prediction": 1.0, "id": "\ud800"}, "id must be text"),
        ({"prediction": "high"}, "prediction must be a number"),
        ({"prediction": None}, "neither"),
        ({"prediction": 1.0, "id": "x" * 257}, "id is longer"),
        ({"prediction": 1.0, "id": 1e30}, "lost digits"),
        ({"prediction": 1.0, "key": "é" * 200}, "longer than 256 bytes"),
        ({"prediction": 1.0, "key": ["a"]}, "key must be text"),
        ({"prediction": 1.0, "timestamp": 1e21}, "too far from 1970"),
        ({"prediction": 1.0, "timestamp": "soon"}, "not ISO 8601"),
        ({"prediction": 1.0, "id": "a"}, "already pending"),
        ({"label": np.nan, "id": "a"}, "label is NaN"),
        ({"label": [1], "id": "a"}, "label must be"),
        ({"label": 1.0}, "give the label's id"),
    ],
)
def test_a_bad_event_names_its_cause_and_changes_nothing(event, cause):
    monitor = window_monitor()
    monitor.predict(0.0, id="a")
    before = monitor.snapshot()
    with pytest.raises(RejectedEvent, match=cause):
        (monitor.observe if "label" in event else monitor.predict)(**event)
    assert monitor.snapshot() == before


def test_bad_rows_leave_the_others_as_they_would_be():
    labels = np.random.default_rng(0).normal(size=300).tolist()
    clean = Monitor().process([0] * 300, labels)
    dirty = Monitor().process(
        [0] * 100 + [np.nan, 0, "x"] + [0] * 200, [*labels[:100], 1, np.inf, 1, *labels[100:]]
    )
    assert [row for row, _ in dirty.rejected] == [100, 101, 102]
    assert np.isnan(dirty.upper[100:103]).all()
    np.testing.assert_array_equal(dirty.upper[dirty.predicted], clean.upper)
    np.testing.assert_array_equal(dirty.p_value[dirty.labelled], clean.p_value)


@pytest.mark.parametrize(
    "labels",
    [
        [1, None, 3],
        np.ma.array([1, 2, 3], mask=[0, 1, 0]),
        pd.Series([1, np.nan, 3]),
        pa.chunked_array([[1], [None, 3]]),
    ],
)
def test_an_absent_label_leaves_its_prediction_pending(labels):
    monitor = window_monitor()
    assert monitor.process(np.zeros(3, np.float32), labels).labelled.tolist() == [True, False, True]
    assert monitor.observe(2.0, id=1).covered


@pytest.mark.parametrize(
    "moment",
    [86_400, "1970-01-02", datetime(1970, 1, 2, tzinfo=UTC), np.datetime64("1970-01-02T00:00")],
)
def test_timestamps_come_in_the_usual_forms(moment):
    for column in ([moment], np.array([moment])):
        results = window_monitor().process([0], [0], timestamps=column)
        assert results.outcomes["timestamp"].tolist() == [86_400]


@pytest.mark.parametrize(
    "moment", [86_400, "1970-01-02", pd.Timestamp("1970-01-02"), np.datetime64("1970-01-02", "ns")]
)
def test_a_single_event_takes_the_same_timestamps(moment):
    monitor = Monitor()
    monitor.predict(0, id="a", timestamp=moment)
    assert monitor.process(labels=[0], ids=["a"], timestamps=[86_460]).outcomes["delay"] == [60]


@pytest.mark.parametrize("absent", [None, np.nan, pd.NaT, np.datetime64("NaT", "s")])
def test_a_timestamp_may_be_absent(absent):
    monitor = Monitor()
    monitor.predict(0, timestamp=absent)
    assert not monitor.process([0, 0], timestamps=[absent, datetime(2024, 1, 2)]).rejected


def test_a_label_needs_no_id_right_after_its_prediction():
    monitor = window_monitor()
    for _ in range(20):
        interval = monitor.predict(5)
        assert monitor.observe(6).id == interval.id
    assert (interval.lower, interval.upper, 6 in interval, 6.1 in interval) == (4, 6, True, False)


@pytest.mark.parametrize(
    "id", [7, -7, 2**70, 10**18, np.int64(7), 7.0, "é", np.str_("a"), 1.5, UUID(int=7)]
)
def test_an_id_of_any_type_joins_its_text_and_comes_back_as_given(id):
    monitor = Monitor()
    for _ in range(2):  # the first event also grows the tables
        assert monitor.predict(-1.0, id=id).id is id
        assert monitor.process(labels=[-1.0], ids=[str(id).removesuffix(".0")]).labelled[0]
        monitor.predict(np.float32(1), id=id)
        assert monitor.observe(1, id=id).id is id


def test_a_name_is_the_same_whatever_its_type():
    monitor = Monitor()
    for key, version in [(7, 3), ("7", "3"), (np.int64(7), 3.0)]:
        monitor.predict(0, key=key, model_version=version)
        assert monitor.observe(1, key=key).key == "7"
    assert monitor.counters()["keys"] == 1


def test_single_events_past_the_key_limit_leave_no_names_behind():
    monitor = Monitor(limits={"keys": 1})
    monitor.predict(0, id="kept", key="first")
    for key in range(3000):
        with pytest.raises(RejectedEvent, match="keys"):
            monitor.predict(0, key=key)
    assert len(monitor.engine.names.by_slot) < 1100
    assert monitor.observe(0, id="kept").key == "first"


def test_classes_name_a_list_of_probabilities():
    monitor, classes = Monitor(), np.array(["cat", "dog"])
    assert monitor.predict(probabilities=np.array([0.2, 0.8]), classes=classes).set == [
        "cat",
        "dog",
    ]
    assert monitor.observe("dog").covered
    with pytest.raises(RejectedEvent, match="one number for each of the classes"):
        monitor.predict(probabilities=[1.0], classes=classes)


@pytest.mark.parametrize(
    ("classes", "probabilities", "cause"),
    [
        (["a", "b", "a"], [0.2, 0.3, 0.5], "each class once"),
        (3, [0.2, 0.3, 0.5], "must be a list"),
        (["a", "b"], {0: 0.9, 1: 0.1}, "a dict names its own"),
    ],
)
def test_classes_that_would_mislabel_probabilities_are_refused(classes, probabilities, cause):
    with pytest.raises(RejectedEvent, match=cause):
        window_monitor().predict(probabilities=probabilities, classes=classes)
    if isinstance(probabilities, list):
        with pytest.raises(RejectedEvent, match=cause):
            window_monitor().process(probabilities=[probabilities], classes=classes)


@pytest.mark.parametrize("columns", [{"labels": [1], "label": [2]}, {"key": "a", "keys": ["b"]}])
def test_a_column_under_both_of_its_names_is_refused(columns):
    with pytest.raises(TypeError, match="given twice"):
        window_monitor().process([1.0], **columns)


@pytest.mark.parametrize(
    ("key", "version"), [(17, None), (" a ", 2), (UUID(int=7), "v"), (None, None)]
)
def test_reset_takes_a_name_as_events_do(key, version):
    monitor, name = window_monitor(), {"key": key, "model_version": version}
    for label in range(20):
        monitor.observe(label, monitor.predict(0.0, **name).id)
    assert monitor.peek(0.0, **name).upper < np.inf
    monitor.reset(**name)
    assert monitor.peek(0.0, **name).upper == np.inf


def test_a_path_is_not_taken_for_a_file():
    for call in (window_monitor().save, Monitor.restore):
        with pytest.raises(TypeError, match=r"file.*not 'state\.bin'"):
            call("state.bin")


def test_single_events_hold_on_to_no_objects():
    monitor, id, key, number = Monitor(), f"id-{1}", f"key-{1}", float(2**40)

    def references_after(events):
        for _ in range(events):
            monitor.predict(number, id, key)
            monitor.observe(number, id, key)
        return [sys.getrefcount(each) for each in (id, key, number)], sys.getallocatedblocks()

    (before, blocks), (after, more_blocks) = references_after(100), references_after(5000)
    assert after == before
    assert more_blocks - blocks < 1000


def test_no_events_give_no_results():
    results = Monitor().process([], [], keys=[], ids=[])
    assert len(results.lower) == len(results.covered) == len(results.outcomes_table()) == 0


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"predictions": [1, 2], "labels": [1]}, "differ in length"),
        ({"predictions": 1.0}, "must be a column"),
        ({"predictions": [1], "lables": [1]}, "unknown field 'lables'"),
    ],
)
def test_misshapen_columns_are_an_error(columns, cause):
    with pytest.raises(ValueError, match=cause):
        Monitor().process(**columns)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"coverage": 90}, "coverage"),
        ({"coverge": 0.9}, "coverge"),
        ({"calibrator": {"method": "magic"}}, "calibrator.method"),
        ({"calibrator": {"method": "window", "decay": 0.5}}, "calibrator.decay"),
        (
            {"coverage": 0.999, "calibrator": {"method": "window", "window": 100}},
            "calibrator.window",
        ),
        ({"coverage": 0.999, "calibrator": {"method": "nexcp"}}, "too small"),
        ({"interval": {"minimum": 1, "maximum": 0}}, "interval.minimum"),
        ({"join": {"wait": "a while"}}, "join.wait"),
    ],
)
def test_a_senseless_setting_is_named(settings, cause):
    with pytest.raises(ConfigError, match=cause):
        Monitor(**settings)


def test_importing_the_library_loads_nothing_heavy():
    code = "import sys, stream_cp.config; print({'numba', 'river', 'sklearn'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
