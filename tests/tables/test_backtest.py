import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from stream_cp import InputError, Monitor, backtest
from tests.tables.panels import (
    DAY,
    START,
    WINDOW,
    as_hub,
    cross_validation,
    honest_uppers,
    truth_of,
)

TABLE = cross_validation()
HONEST = honest_uppers(TABLE)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.table])
def test_the_callers_rows_come_back_in_their_order_and_type(convert):
    order = np.random.default_rng(0).permutation(len(TABLE))
    frame = convert(TABLE.iloc[order].reset_index(drop=True))
    found = backtest(frame, **WINDOW)
    assert type(found) is type(frame)
    assert pa.table(found).column_names == [*TABLE.columns, "lower", "upper"]
    assert_allclose(np.asarray(found["y"]), TABLE.y[order])
    assert_allclose(np.asarray(found["upper"]), HONEST[order])


def test_the_default_calibrator_sees_no_label_from_the_future():
    later = START + 30 * DAY
    changed = TABLE.assign(y=TABLE.y + 100 * (TABLE.ds > later))
    before, after = backtest(TABLE).upper, backtest(changed).upper
    assert before[TABLE.cutoff <= later].equals(after[TABLE.cutoff <= later])
    assert np.isfinite(before[TABLE.cutoff == later]).any()
    assert not before.equals(after)


@pytest.mark.parametrize("series", [1, 2, 3, 20])
def test_labels_in_the_rows_and_in_a_table_give_the_same_intervals(series):
    table = cross_validation(series, 30, 5)
    table = table[table.cutoff.dt.day > 7 * (table.unique_id == "s1")]
    apart = backtest(table.drop(columns="y"), truth_of(table))
    assert np.isfinite(apart.upper).any()
    assert backtest(table).upper.tolist() == apart.upper.tolist()


def test_an_index_is_read_and_kept_and_so_is_a_column_named_upper():
    found = backtest(TABLE.assign(upper="mine").set_index("unique_id"), **WINDOW)
    assert found.index.tolist() == TABLE.unique_id.tolist()
    assert set(found.upper) == {"mine"}
    assert_allclose(found.conformal_upper, HONEST)


def test_each_model_column_is_a_version():
    table = TABLE.assign(Zero=0.0, note="text")
    found = backtest(table, **WINDOW)
    assert_allclose(found.Naive_upper, HONEST)
    assert_allclose(found.Zero_upper, honest_uppers(table, "Zero"))


def test_a_models_own_interval_is_what_gets_adjusted():
    spread = 1 + np.arange(len(TABLE)) % 5
    low, high = TABLE.Naive - spread, TABLE.Naive + spread
    own = {"Naive-lo-80": low, "Naive-hi-80": high, "Naive-lo-95": -9.0, "Naive-hi-95": 9.0}
    names = {"unique_id": "key", "cutoff": "timestamp", "ds": "target_time", "y": "label"}
    plain = TABLE.rename(columns=names).assign(quantile_low=low, quantile_high=high)
    prophet = TABLE.rename(columns={"Naive": "yhat"}).assign(yhat_lower=low, yhat_upper=high)
    prophet = prophet[prophet.pop("unique_id") == "s0"]
    expected = backtest(plain, **WINDOW).upper
    assert not np.allclose(expected, HONEST)
    assert_allclose(backtest(TABLE.assign(**own), **WINDOW).upper, expected)
    assert_allclose(backtest(prophet, **WINDOW).upper, expected[prophet.index])


@pytest.mark.parametrize(
    ("names", "label_fields"),
    [
        (["unique_id", "ds", "y"], None),
        (["store", "day", "sales"], None),
        (["a", "b", "c"], {"key": "a", "target_time": "b", "label": "c"}),
    ],
)
def test_labels_in_a_table_with_its_own_names(names, label_fields):
    labels = truth_of(TABLE).set_axis(names, axis=1)[::-1]
    found = backtest(TABLE.drop(columns="y"), labels, label_fields=label_fields, **WINDOW)
    assert_allclose(found.upper, HONEST)


def test_labels_by_id_alone_wait_for_their_target_time():
    table = TABLE.assign(id=np.arange(len(TABLE)))
    assert_allclose(backtest(table.drop(columns="y"), table[["id", "y"]], **WINDOW).upper, HONEST)


def test_labels_by_id_with_a_later_date_of_their_own_stop():
    table = STEPS[STEPS.horizon == 3].assign(id=range(80), timestamp=STEPS.cutoff)
    forecasts, labels = (
        table[["id", "key", "timestamp", "prediction"]],
        table[["id", "ds", "label"]],
    )
    with pytest.raises(InputError, match=r"label_fields\.label_time"):
        backtest(forecasts, labels)
    found = backtest(forecasts, labels, label_fields={"label_time": "ds"}, **WINDOW)
    assert_allclose(found.upper, HONEST[table.index])


@pytest.mark.parametrize("apart", [False, True])
def test_a_label_delay(apart):
    tables = (TABLE.drop(columns="y"), truth_of(TABLE)) if apart else (TABLE,)
    found = backtest(*tables, join={"label_delay": "2d"}, **WINDOW)
    assert_allclose(found.upper, honest_uppers(TABLE, delay=2 * DAY))


def test_a_hubs_quantile_rows_make_one_forecast_each():
    hub = as_hub(TABLE)
    truth = truth_of(TABLE).set_axis(["location", "target_end_date", "observation"], axis=1)
    other = truth.assign(target="deaths", observation=1e6)
    uppers = backtest(hub, pd.concat([other, truth.assign(target="cases")]), **WINDOW).upper
    # A constant interval around the forecast gives the point forecast's result.
    for level in (0.1, 0.5, 0.9):
        assert_allclose(uppers[hub.output_type_id == level], honest_uppers(TABLE, delay=DAY))
    assert uppers[hub.output_type == "mean"].isna().all()
    assert_allclose(backtest(hub, truth, **WINDOW).upper, uppers)
    with pytest.raises(InputError, match="differ in 'target'"):
        backtest(pd.concat([hub, hub.assign(target="deaths")]), truth)
    with pytest.raises(InputError, match=r"one quantile.*fields\.key"):
        backtest(hub.assign(remark=hub.index, observation=1))


PLAIN = TABLE.rename(columns={"unique_id": "key", "y": "label", "Naive": "prediction"})
STEPS = PLAIN.assign(horizon=(PLAIN.ds - PLAIN.cutoff).dt.days)


@pytest.mark.parametrize(
    ("table", "sign", "settings"),
    [
        (
            PLAIN.rename(columns={"cutoff": "timestamp", "ds": "due"}),
            "second time, 'due'.*fields.target_time",
            {"fields": {"target_time": "due"}},
        ),
        (
            PLAIN.rename(columns={"cutoff": "made", "ds": "timestamp"}),
            "second time, 'made'.*fields.timestamp",
            {"fields": {"timestamp": "made", "target_time": "timestamp"}},
        ),
        (
            STEPS.drop(columns="ds").rename(columns={"cutoff": "timestamp"}),
            "horizons over one step.*input.horizon_step",
            {"input": {"horizon_step": "1d"}},
        ),
        (
            STEPS.drop(columns="cutoff").rename(columns={"ds": "target_time"}),
            "horizons over one step.*input.horizon_step",
            {"input": {"horizon_step": "1d"}},
        ),
    ],
)
def test_a_table_that_shows_late_labels_stops_until_it_says_how_late(table, sign, settings):
    with pytest.raises(InputError, match=sign):
        backtest(table, **WINDOW)
    assert_allclose(backtest(table, **settings, **WINDOW).upper, HONEST)
    assert len(backtest(table, join={"label_delay": 0}, **WINDOW)) == len(table)


@pytest.mark.parametrize(
    "table",
    [
        PLAIN.rename(columns={"cutoff": "origin", "ds": "target_time"}),
        PLAIN.rename(columns={"cutoff": "timestamp", "ds": "target_date"}),
        PLAIN.rename(columns={"ds": "timestamp"}),
        STEPS.assign(horizon=STEPS.horizon.astype(str) + "d", timestamp=STEPS.cutoff).drop(
            columns=["ds", "cutoff"]
        ),
    ],
)
def test_times_under_usual_names_need_no_setting(table):
    assert_allclose(backtest(table, **WINDOW).upper, HONEST)


def test_dates_that_read_in_two_ways_matter_only_out_of_order_or_in_pairs():
    dates = {name: PLAIN[name].dt.strftime("%d/%m/%Y") for name in ("ds", "cutoff")}
    paired = PLAIN.assign(**dates).rename(columns={"ds": "target_date"})
    lone = pd.DataFrame({"date": dates["cutoff"][:120:3], "prediction": 0, "label": range(40)})
    assert len(backtest(lone)) == 40
    for table in (paired, lone[::-1]):
        with pytest.raises(InputError, match=r"input\.time_format"):
            backtest(table)
    assert_allclose(backtest(paired, input={"time_format": "%d/%m/%Y"}, **WINDOW).upper, HONEST)


def test_steps_of_a_month_keep_to_its_end():
    ends = pd.date_range("2020-01-31", periods=50, freq="ME")
    monthly = STEPS.assign(timestamp=ends[(STEPS.cutoff - START).dt.days])
    found = backtest(
        monthly.drop(columns=["ds", "cutoff"]), input={"horizon_step": "1mo"}, **WINDOW
    )
    assert_allclose(found.upper, HONEST)


def test_one_label_over_several_rows_stops():
    labels = np.random.default_rng(0).normal(size=200)
    repeated = pd.DataFrame({"prediction": 0.0, "label": labels.repeat(4)})
    stamped = repeated.assign(timestamp=np.arange(200).repeat(4) * 3600)
    unnamed_steps = cross_validation(1, 100, 14)[["Naive", "y"]].set_axis(repeated.columns, axis=1)
    for table in (repeated, stamped, stamped.iloc[np.arange(800) % 8 < 5], unnamed_steps):
        with pytest.raises(InputError, match=r"repeats one label.*join.label_delay"):
            backtest(table)
    found = backtest(stamped, join={"label_delay": "1h"}, **WINDOW).upper.to_numpy()
    assert (found.reshape(-1, 4) == found[::4, None]).all()


@pytest.mark.parametrize(
    "labels",
    [
        np.random.default_rng(0).poisson(0.3, 2000),
        np.random.default_rng(0).poisson(40, 2000),
        np.arange(2000) % 50,
        np.random.default_rng(0).normal(size=2000).cumsum().round(),
    ],
    ids=["mostly zeros", "counts", "periodic", "a rounded walk"],
)
@pytest.mark.filterwarnings("ignore:Each label is taken")
def test_labels_that_repeat_by_nature_do_not_stop(labels):
    hours = pd.date_range("2024-01-01", periods=2000, freq="h")
    unrelated = {"loaded_at": hours + pd.Timedelta("5s"), "date": hours.floor("D")}
    table = pd.DataFrame({"timestamp": hours, "prediction": 0.0, "label": labels, **unrelated})
    assert_allclose(
        backtest(table, **WINDOW).upper, Monitor(**WINDOW).process([0] * 2000, labels).upper
    )


def test_classes_and_further_levels_get_their_columns():
    table = pd.DataFrame({"probabilities_a": [0.9] * 30, "probabilities_b": 0.1, "label": "a"})
    assert list(backtest(table, **WINDOW)["set"].iloc[-1]) == ["a"]
    found = backtest(TABLE, interval={"levels": [0.5]}, **WINDOW).iloc[-1]
    assert found.lower < found.lower_50 < found.upper_50 < found.upper


def test_rejected_rows_are_told_of():
    with pytest.warns(UserWarning, match="1 of 240 events were rejected, first row 7"):
        found = backtest(TABLE.assign(Naive=TABLE.Naive.mask(TABLE.index == 7, np.inf)))
    assert found.upper.isna().tolist() == (TABLE.index == 7).tolist()
    with pytest.raises(InputError, match="prediction must be a number"):
        backtest(pd.DataFrame({"prediction": ["a"], "label": [1]}))


def test_a_monitor_takes_columns_and_single_values_as_networks_give_them():
    labels = np.arange(20, dtype=np.float32)
    expected = Monitor(**WINDOW).process(np.zeros(20), labels).upper
    assert_allclose(Monitor(**WINDOW).process(np.zeros((20, 1)), labels[:, None]).upper, expected)
    monitor = Monitor(**WINDOW)
    for label, upper in zip(labels, expected, strict=True):
        assert monitor.predict(np.zeros((1, 1), np.float32)).upper == upper
        monitor.observe(np.array([label]))


def test_a_matrix_of_steps_needs_its_horizons_and_with_labels_its_times():
    one = TABLE[TABLE.unique_id == "s0"]
    forecasts, labels, targets = (
        one[name].to_numpy().reshape(-1, 3) for name in ("Naive", "y", "ds")
    )
    monitor = Monitor(**WINDOW)
    with pytest.raises(ValueError, match="horizon"):
        monitor.process(forecasts)
    with pytest.raises(ValueError, match="horizon"):
        monitor.predict(forecasts[0])
    with pytest.raises(ValueError, match="target_time"):
        monitor.process(forecasts, labels, horizon=[1, 2, 3])
    times = {"timestamp": one.cutoff[::3], "target_time": targets}
    results = monitor.process(forecasts, labels, horizon=range(1, 4), key="s0", **times)
    assert_allclose(results.upper, HONEST[: len(one)])
