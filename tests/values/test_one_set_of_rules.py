"""An event means the same as JSON and as Python objects."""

import json
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from enum import StrEnum
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_cp import Monitor
from stream_cp.fields import FieldType
from stream_cp.values.columns import read_column
from stream_cp_connectors.codec.events import EventDecoder
from stream_cp_connectors.settings import load_settings
from tests.engine.streams import window_monitor

SETTINGS = load_settings()
NOON = datetime(2024, 1, 2, 12, tzinfo=UTC).timestamp()


def as_json(monitor, events):
    messages = [json.dumps(event).encode() for event in events]
    return monitor.engine.process(*EventDecoder(SETTINGS.fields, SETTINGS.input).decode(messages))


def as_lists(monitor, events, column=list):
    fields = {field for event in events for field in event}
    return monitor.engine.process({f: column([event.get(f) for event in events]) for f in fields})


def as_series(monitor, events):
    return as_lists(monitor, events, lambda values: pd.Series(values, dtype=object))


def records(way, events):
    results = way(window_monitor(), events)
    tables = results.predictions_table(), results.outcomes_table()
    rows = [row for table in tables for row in table.to_pylist()]
    filled = [{name: cell for name, cell in row.items() if cell is not None} for row in rows]
    return filled, results.rejected


ODD_VALUES = [
    *("", " ", "a", " a ", "NA", "7", "007", "1.5", "1,5", "1e3", "true", "[1, 2]", '{"a": 1}'),
    *("2024-01-02", "2024/01/02 12:00", "20240102", "2024-W01-2", "02/01/2024", "9999-12-31"),
    *(True, False, 0, -7, 7.0, 1.5, 1e-7, 2**53 + 1, 10**30, 1e30, NOON, NOON * 1e3, NOON * 1e9),
    *([], [1], [0.25, 0.75], [0.5, True], [0.5, None], ["0.5"], {}, {"a": 1, "b": None}, None),
]
EVENTS = {
    **{
        field: {"prediction": 1.0, "label": 2.0}
        for field in ("id", "key", "model_version", "horizon", "timestamp", "prediction", "label")
    },
    "samples": {"label": 2.0},
    "probabilities": {"label": "a"},
}


@pytest.mark.parametrize("field", EVENTS)
def test_each_odd_value_alone(field):
    for value in ODD_VALUES:
        events = [EVENTS[field] | {field: value}]
        assert records(as_lists, events) == records(as_json, events), value


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.sampled_from(list(EVENTS)), st.lists(st.sampled_from(ODD_VALUES), min_size=2, max_size=4))
def test_odd_values_side_by_side(field, values):
    events = [EVENTS[field] | {field: value} for value in values]
    assert records(as_lists, events) == records(as_series, events) == records(as_json, events)


@pytest.mark.parametrize(
    ("field", "value", "meaning"),
    [
        ("key", "", "default"),
        ("key", True, "true"),
        ("id", "", "0"),
        ("id", 1.5, "1.5"),
        ("timestamp", NOON * 1000, NOON),
        ("timestamp", "20240102", NOON - 12 * 3600),
        ("prediction", "1.5", 1.5),
    ],
)
def test_what_they_mean(field, value, meaning):
    (predicted, _), _ = records(as_lists, [EVENTS[field] | {field: value}])
    assert predicted[field] == meaning


@pytest.mark.parametrize(("key", "meaning"), [("", "default"), (True, "true"), (np.int64(7), "7")])
def test_one_key_for_all_rows_and_for_a_single_event(key, meaning):
    monitor = window_monitor()
    assert monitor.process([1], [2], key=key).outcomes_table()["key"].to_pylist() == [meaning]
    monitor.predict(1, id="a", key=key)
    assert monitor.observe(2, id="a", key=key).key == meaning


@pytest.mark.parametrize("way", [as_json, as_lists])
def test_spaces_around_a_class_do_not_make_it_another(way):
    events = [{"probabilities": {" yes": 1.0, "no": 0.0}, "label": " yes"}] * 30
    assert way(window_monitor(), events).covered.all()


def test_a_stored_name_with_stray_spaces_keeps_its_pending_predictions(monkeypatch):
    with monkeypatch.context() as before_names_were_tidied:
        before_names_were_tidied.setattr("stream_cp.engine.inputs.names.read_name", lambda n: n)
        monitor = window_monitor()
        monitor.process([1, 1], ids=["a", "b"], keys=["eu "] * 2, model_versions=["v1"] * 2)
    monitor = type(monitor).restore(monitor.snapshot())
    labels = [{"id": "a", "key": "eu ", "label": 1}, {"id": "b", "key": "eu", "label": 1}]
    assert as_json(monitor, labels).outcomes_table()["key"].to_pylist() == ["eu "] * 2


Region = StrEnum("Region", {"EUROPE": "eu"})


@pytest.mark.parametrize(
    ("kind", "column", "expected"),
    [
        (FieldType.TEXT, [Region.EUROPE, np.str_(""), np.True_, pd.NA], ["eu", None, "true", None]),
        (FieldType.TEXT, pd.Series(["a", "", None], dtype="category"), ["a", None, None]),
        (FieldType.TEXT, pl.Series(["a", "", None], dtype=pl.Categorical), ["a", None, None]),
        (FieldType.NUMBER, [np.float32(1), Fraction(1, 2), np.array([[2.0]])], [1, 0.5, 2]),
        (FieldType.NUMBER, pd.Series([1.5, np.nan, "2"]), [1.5, None, 2]),
        (FieldType.TIME, np.array(["1970-02", "NaT"], "datetime64[M]"), [31 * 86400, None]),
        (FieldType.TIME, pa.array(["1970-01-02"], pa.large_string()), [86400]),
        (FieldType.NUMBERS, [np.ones(2), None], [[1, 1], None]),
        (FieldType.CLASS_WEIGHTS, [{1: 0.5}, {1.5: 0.5}], [[("1", 0.5)], [("1.5", 0.5)]]),
        (FieldType.CLASS_WEIGHTS, [{1: np.float32(0.5)}], [[("1", 0.5)]]),
        (FieldType.TEXT, [timedelta(days=2), np.timedelta64(10**9, "ns")], ["2d", "1s"]),
        (FieldType.TEXT, pd.to_timedelta(pd.Series(["90min", None, "0h"])), ["90m", None, "0d"]),
    ],
)
def test_the_types_that_only_python_has(kind, column, expected):
    read, faults = read_column(kind, column)
    assert (read.to_pylist(), faults) == (expected, {})


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        (FieldType.CLASS_WEIGHTS, [{"a": 0.5, "b": 1}, None, {"a": None, "b": 2}, {"a": None}]),
        (FieldType.NUMBER, [Decimal(digits).scaleb(-9) for digits in range(0, 10**18, 7**18)]),
        (FieldType.CLASS_WEIGHTS, ["{'a': 0.5, 'é': 1}", "", None, "{'b': 1e-05}", "{}"]),
        (FieldType.CLASS_WEIGHTS, ['{"it\'s": 0.5, "\\u00e9": 1}']),
        (FieldType.CLASS_WEIGHTS, ["[0.25, 0.75]", "[1]"]),
        (FieldType.NUMBERS, ["[0.1, -2]", None, "[3]"]),
        (FieldType.TEXT, [Decimal(10**30), None, Decimal(-7)]),
        (FieldType.LABEL, [Decimal("0.35"), None, Decimal("-1234567.89")]),
        (FieldType.TEXT, [timedelta(hours=36), None, timedelta(milliseconds=-500)]),
    ],
)
def test_these_columns_are_read_whole_and_as_their_values_are(kind, values, monkeypatch):
    expected, _ = read_column(kind, [*values, object()])  # an odd one: so one value at a time
    monkeypatch.delattr("stream_cp.values.columns._one_by_one")
    read, faults = read_column(kind, pa.array(values * 2)[len(values) :])
    assert (read.to_pylist(), faults) == (expected.to_pylist()[:-1], {})


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    st.sampled_from([FieldType.NUMBERS, FieldType.CLASS_WEIGHTS]),
    st.sampled_from(["[%s]", "{%s}", "{'a': %s}", "%s"]),
    st.lists(st.sampled_from(["1", "-0.5", "1e999", "null", "'b'", '"b"', *",: '[]"]), max_size=4),
)
def test_the_text_of_a_list_or_an_object_means_the_same_in_a_column(kind, form, parts):
    cell = form % "".join(parts)
    (alone, faults), (beside_odd, odd_faults) = (
        read_column(kind, [cell, *more]) for more in ([], [object()])
    )
    assert (alone[0].as_py(), 0 in faults) == (beside_odd[0].as_py(), 0 in odd_faults)


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch])
def test_any_kind_of_table_is_a_matrix_of_probabilities_or_of_samples(table):
    rng = np.random.default_rng(0)
    matrix, classes = rng.dirichlet([1, 1, 1], 50), rng.choice(list("cab"), 50)
    given = table(dict(zip("cab", matrix.T.tolist(), strict=True)))
    dicts = [dict(zip("cab", row, strict=True)) for row in matrix]
    for field, plain, labels in (("probabilities", dicts, classes), ("samples", matrix, range(50))):
        found, expected = (
            Monitor().process(labels=labels, **{field: each}) for each in (given, plain)
        )
        assert not found.rejected
        assert found.predictions_table().equals(expected.predictions_table())


def test_a_horizon_given_as_a_length_of_time_is_the_one_that_two_times_give():
    leads = [timedelta(days=2), timedelta(hours=3), timedelta(minutes=90)]
    times = {
        "timestamp": [NOON] * 3,
        "target_time": [NOON + each.total_seconds() for each in leads],
    }
    for columns in (times, {"horizon": leads}):
        table = Monitor().process([1, 1, 1], **columns).predictions_table()
        assert table["horizon"].to_pylist() == ["2d", "3h", "90m"]
