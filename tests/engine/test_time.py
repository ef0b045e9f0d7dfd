"""No label is learned before it could be known, and actuals join forecasts by time."""

import numpy as np
import pandas as pd
import pytest

from stream_cp import Monitor, RejectedEvent
from stream_cp.engine.inputs.horizon_lengths import horizon_length
from tests.engine.reference_join import ReferenceJoin
from tests.engine.streams import records, send, window_monitor

DAY = 86_400.0
START = 1.7e9 - 1.7e9 % DAY


def outcomes(results, *fields):
    return [tuple(row.get(field) for field in fields) for row in records(results)[1]]


def forecast(issued, target, **fields):
    times = {"timestamp": START + issued * DAY, "target_time": START + target * DAY}
    return {"prediction": 0.0} | times | fields


def actual(target, label, **fields):
    return {"target_time": START + target * DAY, "label": label} | fields


def tangled_events(seed):
    """Forecasts with and without ids and labels; actuals early, late, repeated and restated."""
    rng, timed = np.random.default_rng(seed), []
    for key, day, horizon, version in np.ndindex(3, 14, 3, 2):
        names = {"key": f"k{key}", "horizon": str(horizon), "model_version": f"v{version}"}
        event = forecast(day, day + horizon, prediction=rng.normal(), **names)
        if rng.random() < 0.3:
            event["id"] = rng.choice([f"order-{'x' * 50}", ""]) + str(10_000 + len(timed))
        labelled = event | {"label": float(rng.integers(2))}
        if rng.random() < 0.2:
            labelled["label_time"] = event["target_time"] + DAY * rng.integers(-1, 4)
        came = day + 4 * (key == 2) + rng.random()  # one key is out of order
        timed.append((came, labelled if rng.random() < 0.5 else event))
        if rng.random() < 0.2:
            timed.append((came + rng.uniform(0, 4), labelled if rng.random() < 0.7 else event))
        if "id" in event and rng.random() < 0.5:
            label = {"key": event["key"], "id": event["id"], "label": float(rng.integers(2))}
            timed.append((came + rng.uniform(-1, 4), label))
    for key, day, _ in np.ndindex(3, 20, 2):
        if rng.random() < 0.5:
            label = actual(day, float(rng.integers(2)), key=f"k{key}")
            timed.append((day + rng.uniform(-4, 6), label))
    return [event for _, event in sorted(timed, key=lambda pair: pair[0])]


def log_of(results):
    """What happened, as the reference logs it. Releases come before their forecast's interval."""
    entries = [
        ((row, 1), ("issued", results.first_position + row)) for row in results.issued["row"]
    ]
    for record in results.outcomes_table().to_pylist():
        kind = "revision" if record.get("revision") else "outcome"
        fields = map(record.get, ("id", "key", "model_version", "horizon", "target_time", "label"))
        entries.append(((record["row"], 0), (kind, *fields)))
    return [entry for _, entry in sorted(entries, key=lambda pair: pair[0])]


def own_outcome_last(log):
    """The reference logs a label that is known at once after its interval, and `log_of` before."""
    return [entry for entry in log if entry[0] != "issued"], [e for e in log if e[0] == "issued"]


@pytest.mark.parametrize("seed", range(8))
def test_equals_the_reference_in_any_batches_and_across_restores(seed):
    events, delay = tangled_events(seed), DAY * (seed % 2)
    reference = ReferenceJoin(delay)
    for event in events:
        reference.take(event)
    reference.flush()

    settings = {"join": {"label_delay": delay}, "coverage": 0.5}
    whole, split = window_monitor(**settings), window_monitor(**settings)
    at_once, pieces = [send(whole, *events)], []
    cuts = np.sort(np.random.default_rng(seed).choice(range(1, len(events)), 12, replace=False))
    for number, part in enumerate(np.split(np.array(events), cuts)):
        pieces.append(send(split, *part))
        if number % 2:
            split = Monitor.restore(split.snapshot())
    assert split.snapshot() == whole.snapshot()
    at_once.append(whole.flush())
    while split.counters()["held_labels"]:
        pieces.append(split.engine.flush(5))

    log = [entry for results in at_once for entry in log_of(results)]
    assert own_outcome_last(log) == own_outcome_last(reference.log)
    assert whole.counters()["repeats"] == reference.repeats > 0
    assert {entry[0] for entry in log} == {"issued", "outcome", "revision"}
    for kind in (0, 1):
        assert [row for each in pieces for row in records(each)[kind]] == [
            row for each in at_once for row in records(each)[kind]
        ]


def random_walks(series=1, days=400, horizons=14):
    """A table as `cross_validation` gives it: by series, then cutoff, with the actual beside."""
    walks = np.random.default_rng(0).normal(size=(series, days + horizons)).cumsum(axis=1)
    key, day, ahead = (each.ravel() for each in np.indices((series, days, horizons)))
    times = {"timestamp": START + DAY * day, "target_time": START + DAY * (day + ahead + 1)}
    values = {"prediction": walks[key, day], "label": walks[key, day + ahead + 1]}
    return pd.DataFrame({"key": key} | times | values)


@pytest.mark.parametrize("order", [["timestamp"], ["key", "timestamp"]])
def test_labels_in_their_rows_give_what_labels_on_their_day_give(order):
    table = random_walks(3, 60, 4).sort_values(order, kind="stable", ignore_index=True)
    actuals = table[["key", "target_time", "label"]].drop_duplicates()
    actuals = actuals.assign(timestamp=actuals["target_time"])
    apart = pd.concat([actuals, table.drop(columns="label")]).sort_values(order, kind="stable")
    in_rows, on_time = window_monitor().process(**table), window_monitor().process(**apart)
    assert np.isfinite(in_rows.upper).mean() > 0.7
    assert in_rows.upper.tolist() == on_time.upper[on_time.predicted].tolist()


def test_a_key_that_is_years_ahead_does_not_give_another_its_future():
    alone = random_walks(1, 80, 3)
    ahead = alone.assign(key=1)
    ahead[["timestamp", "target_time"]] += 1000 * DAY
    mixed = pd.concat([alone, ahead]).sort_index(kind="stable")
    together = window_monitor().process(**mixed).upper[mixed["key"] == 0]
    assert together[30:].tolist() == window_monitor().process(**alone).upper[30:].tolist()


def test_long_horizons_get_their_honest_width():
    table, monitor = random_walks(), Monitor()
    results = monitor.process(**table)
    farthest = results.size[13::14][200:]
    assert np.median(farthest) > 0.7 * 2 * 1.645 * 14**0.5
    assert results.labelled[: -14 * 14].all()
    rest = monitor.flush()
    assert results.counts["labels"] + rest.counts["labels"] == len(table)
    assert monitor.counters()["held_labels"] == monitor.counters()["pending"] == 0
    assert len(monitor.flush().outcomes_table()) == 0


def test_a_label_is_known_to_a_forecast_of_its_time_and_later_by_the_delay():
    rows = [{"prediction": 0, "label": day, "timestamp": START + day * DAY} for day in range(5)]
    assert outcomes(send(window_monitor(), *rows), "label") == [(day,) for day in range(5)]
    results = send(window_monitor(join={"label_delay": "2d"}), *rows)
    assert results.outcomes[["row", "label"]].tolist() == [(2, 0), (3, 1), (4, 2)]
    assert outcomes(results, "id", "timestamp")[0] == ("0", START + 2 * DAY)
    assert results.labelled.tolist() == [True, True, True, False, False]


def test_a_delay_needs_times():
    results = window_monitor(join={"label_delay": "1d"}).process([0.0], [1.0])
    assert "needs a timestamp" in results.rejected[0][1].reason


def test_warming_holds_labels_back_too():
    table, warmed, run = random_walks(1, 100, 3), Monitor(), Monitor()
    warmed.warm(**table)
    run.process(**table)
    run.flush()
    assert warmed.counters()["labels"] == warmed.counters()["pending"] == 0
    later = {"timestamp": [START + 200 * DAY], "target_time": [START + 203 * DAY]}
    assert warmed.process([0.0], **later).upper == run.process([0.0], **later).upper


def test_warming_that_ends_with_nothing_held_takes_no_live_label():
    monitor = window_monitor()
    monitor.warm([0, 0], [1, 1], timestamps=[0, DAY], target_times=[DAY, DAY])
    send(monitor, forecast(0, 1, label=2.0))
    assert outcomes(send(monitor, forecast(1, 2)), "label") == [(2.0,)]


def test_a_held_label_keeps_its_own_loss():
    losses, days = np.random.default_rng(0).random(200), DAY * np.arange(200)
    columns = {"predictions": 0 * days, "labels": losses, "losses": losses, "timestamps": days}
    settings = {"calibrator": {"method": "rolling_risk"}}
    held = Monitor(**settings, join={"label_delay": "1d"}).process(**columns)
    assert held.upper.tolist() == Monitor(**settings).process(**columns).upper.tolist()


def test_a_held_class_keeps_its_name_and_its_id():
    rows = [
        forecast(day, day + 1, id=f"é-{day}", label=name, probabilities={"cat": 0.6, "dog": 0.4})
        | {"prediction": None}
        for day, name in enumerate(["cat", "dog", "cat"])
    ]
    monitor = window_monitor()
    send(monitor, *rows[:2])
    monitor = Monitor.restore(monitor.snapshot())
    assert outcomes(send(monitor, rows[2]), "id", "class") == [("é-1", "dog")]
    restated = send(monitor, actual(1, "bird"))
    assert outcomes(restated, "id", "class", "covered", "revision") == [
        ("é-0", "bird", False, True)
    ]


def test_a_restated_actual_is_judged_again_and_teaches_nothing():
    monitor = window_monitor()
    monitor.process(np.zeros(100), np.ones(100), horizon="1d")
    send(monitor, forecast(0, 1), actual(1, 0.5))
    before = monitor.counters()
    results = send(monitor, actual(1, 0.5), actual(1, 7.0))
    assert outcomes(results, "label", "upper", "covered", "revision") == [(7.0, 1.0, False, True)]
    assert monitor.counters() == before | {"repeats": 1, "revisions": 1}
    assert monitor.engine.keys()["labels"].sum() == 101


def test_an_actual_restated_after_its_forecast_is_forgotten_does_not_wait():
    monitor = window_monitor(limits={"settled_ids": 3})
    send(
        monitor,
        *(each for day in range(20) for each in (forecast(day, day + 1), actual(day + 1, 0))),
    )
    [record] = records(send(monitor, actual(2, 9.0)))[1]
    assert record == {"key": "default", "revision": True} | actual(2, 9.0)
    assert monitor.counters()["early_labels"] == 0


def test_an_early_label_settles_every_version_and_horizon():
    names = [{"model_version": version, "horizon": h} for version in "ab" for h in "12"]
    monitor = window_monitor()
    results = send(
        monitor, {"id": "x", "label": 1}, *({"id": "x", "prediction": 0} | n for n in names)
    )
    assert results.counts["labels"] == 4
    assert monitor.counters()["pending"] == monitor.counters()["early_labels"] == 0


def test_a_forecast_waits_from_its_target_time():
    monitor = window_monitor(join={"wait": "2d"})

    def pass_days(first, last):
        hours = START + 3600 * np.arange(24 * first, 24 * last)
        return monitor.process(0 * hours, 0 * hours, timestamps=hours).counts["expired"]

    send(monitor, forecast(0, 20, horizon=None))
    assert (pass_days(0, 22), pass_days(22, 25)) == (0, 1)


def test_single_events_have_times_too():
    monitor = window_monitor()
    for issued in ("2026-03-01", "2026-03-02"):
        monitor.predict(10.0, key="eu", timestamp=issued, target_time="2026-03-03")
    outcome = monitor.observe(11.0, key="eu", target_time="2026-03-03")
    assert (outcome.id, outcome.others[0].id, outcome.revision) == (0, 1, False)
    assert outcome.target_time == pd.Timestamp("2026-03-03", tz="UTC").timestamp()
    assert monitor.observe(12.0, key="eu", target_time="2026-03-03").revision
    assert monitor.observe(12.0, key="eu", target_time="2026-03-03") is None
    with pytest.raises(RejectedEvent, match="target_time"):
        monitor.observe(12.0, key="eu", target_time="soon")


@pytest.mark.parametrize(
    ("frequency", "zone", "expected"),
    [
        ("15min", "UTC", ["15m", "30m", "45m", "1h"]),
        ("h", "Europe/Berlin", [f"{hours}h" for hours in range(1, 24)] + ["1d", "25h"]),
        ("D", "Europe/Berlin", [f"{days}d" for days in range(1, 32)]),
        ("W", "America/New_York", ["7d", "14d", "21d", "28d", "35d"]),
        ("MS", "America/New_York", [f"{months}mo" for months in range(1, 14)]),
        ("ME", "UTC", ["1mo", "2mo", "3mo"]),
        ("BME", "UTC", ["1mo", "2mo", "3mo"]),
        ("QS", "UTC", ["3mo", "6mo", "9mo", "12mo"]),
        ("YS", "UTC", ["12mo", "24mo"]),
    ],
)
def test_a_horizon_follows_from_the_two_times(frequency, zone, expected):
    times = pd.date_range("2026-02-01", periods=70 + len(expected), freq=frequency, tz=zone)
    cutoff, ahead = (each.ravel() for each in np.indices((70, len(expected))))
    table = pd.DataFrame({"timestamp": times[cutoff], "target_time": times[cutoff + ahead + 1]})
    monitor, horizons = window_monitor(), []
    for part in (table[:2], table[2:50], table[50:]):
        results = monitor.process(np.zeros(len(part)), **part)
        horizons += results.predictions_table()["horizon"].to_pylist()
    assert horizons == 70 * expected
    assert (np.diff([horizon_length(each) for each in expected]) > 0).all()


@pytest.mark.parametrize("stays", [False, True], ids=["whole key", "finer horizon"])
def test_derived_horizons_are_the_same_after_a_restore_though_a_finer_one_expired(stays):
    monitor = window_monitor(join={"idle": "5d", "wait": "1d"})
    monitor.predict(0.0, key="eu", timestamp=0, target_time=3600)
    for day in range(1, 40):
        key = "eu" if stays else "us"
        monitor.predict(0.0, key=key, timestamp=day * DAY, target_time=(day + 1) * DAY)
    keys = monitor.engine.keys()
    assert not keys["live"][[name.horizon == "1h" for name in keys["names"]]].any()
    restored = Monitor.restore(Monitor.restore(monitor.snapshot()).snapshot())
    for each in (monitor, restored):
        results = each.process([0.0], key="eu", timestamp=[40 * DAY], target_time=[68 * DAY])
        assert results.predictions_table()["horizon"].to_pylist() == ["28d"]


@pytest.mark.parametrize(
    ("first", "lead", "expected"),
    [
        ({"target_time": 3 * DAY + 7201}, DAY - 1800, ["4d", "1d"]),
        ({"target_time": 3600, "horizon": "1h"}, 28 * DAY, ["1h", "28d"]),
        ({"target_time": DAY, "key": " eu"}, 28 * DAY, ["1d", "28d"]),
    ],
    ids=["rounded up to days", "a stated horizon", "stray spaces"],
)
@pytest.mark.parametrize("size", [1, 2])
def test_a_derived_horizon_does_not_depend_on_the_batches(first, lead, expected, size):
    usual = {"prediction": 0.0, "timestamp": 0, "key": "eu ", "horizon": None}
    events, monitor, horizons = [usual | first, usual | {"target_time": lead}], window_monitor(), []
    for start in range(0, 2, size):
        horizons += send(monitor, *events[start : start + size]).predictions_table()["horizon"]
    assert [each.as_py() for each in horizons] == expected


def test_a_whole_horizon_is_one_however_it_is_spelled():
    monitor = window_monitor()
    results = monitor.process(np.zeros(4), horizon=["1", "1.0", " 1.00", "1.5"])
    assert results.predictions_table()["horizon"].to_pylist() == ["1", "1", "1", "1.5"]
    for horizon in (1, 1.0, "1.0"):
        monitor.predict(0.0, horizon=horizon)
    assert monitor.engine.keys()["live"].sum() == 2


def test_a_job_that_starts_a_little_late_keeps_its_horizons():
    late = np.random.default_rng(0).uniform(5, 1500, 50)
    events = [
        forecast(day + (9 * 3600 + late[day]) / DAY, day + ahead)
        for day in range(50)
        for ahead in (1, 2, 3)
    ]
    assert send(window_monitor(), *events).predictions_table()["horizon"].to_pylist() == 50 * [
        "15h",
        "39h",
        "3d",
    ]
