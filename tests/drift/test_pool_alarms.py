"""Alarms of a whole pool, and of its segments."""

import numpy as np
import pytest

from stream_cp import Monitor
from tests.drift.streams import monitor

DAY = 86_400


def panel(rounds, keys, seed=0):
    """Errors by round and key. Keys have their own scales, and move together."""
    rng = np.random.default_rng(seed)
    own, shared = rng.normal(size=(rounds, keys)), rng.normal(size=(rounds, 2))
    return (own + 0.3 * shared[:, :1]) * np.exp(0.1 * shared[:, 1:]) * rng.lognormal(size=keys)


def columns_of(errors, **by_key):
    rounds, keys = errors.shape
    columns = {name: np.tile(values, rounds) for name, values in by_key.items()}
    return columns | {
        "key": np.tile([f"k{key}" for key in range(keys)], rounds),
        "prediction": np.zeros(errors.size),
        "label": errors.ravel(),
        "timestamp": np.repeat(1.7e9 + DAY * np.arange(rounds), keys),
    }


def play(errors, segments=(), **by_key):
    return monitor(kinds=["drift"], segments=segments).engine.process(columns_of(errors, **by_key))


def incidents(alarms):
    return {(a.scope, a.key if a.scope == "key" else str(a.segment), a.incident) for a in alarms}


def test_an_outage_of_every_key_is_one_incident_with_an_end():
    errors = panel(140, 200)
    errors[70:100] *= 3
    errors[70:100, 7] *= 1000
    results = play(errors)
    (alarm,) = [alarm for alarm in results.alarms if not alarm.is_joined]
    assert (alarm.scope, alarm.key, alarm.keys, alarm.severity) == ("pool", "*", 200, "critical")
    assert (alarm.direction, alarm.heaviest_keys[0]) == ("larger", "k7")
    assert (int(alarm.change_id) // 200, alarm.change_time) == (70, 1.7e9 + 70 * DAY)
    assert int(alarm.id) <= 72 * 200
    assert alarm.summary.startswith("Errors grew in 200 keys at event 1400")
    assert len(results.alarms) > 1
    assert incidents(results.alarms) == {("pool", "None", 1)}
    assert [(end.scope, end.incident) for end in results.ended] == [("pool", 1)]
    assert results.counts["alarms"] == len(results.alarms)


def test_a_bias_in_every_young_key_is_found():
    errors = panel(24, 300)
    errors[18:] += 2 * abs(errors[:18]).mean(axis=0)
    (alarm,) = play(errors).alarms
    assert (alarm.scope, alarm.direction) == ("pool", "above")


@pytest.mark.parametrize("seed", range(3))
def test_keys_that_move_together_are_quiet(seed):
    assert play(panel(100, 200, seed), ["region"], region=np.arange(200) % 5).alarms == []


def test_one_broken_key_is_not_the_pool():
    errors = panel(250, 12)
    errors[200:, 3] *= 100
    assert incidents(play(errors).alarms) == {("key", "k3", 1)}


@pytest.mark.parametrize("seed", range(5))
def test_the_alarm_names_the_smallest_segment_that_explains_it(seed):
    errors, regions = panel(50, 1000, seed), np.arange(1000) % 10
    errors[40:, regions == 3] *= 2
    names = np.array([f"région {region}" for region in regions])
    fields = {"region": names, "half": regions < 5, "tier": np.arange(1000) // 10 % 3}
    alarms = play(errors, list(fields), **fields).alarms
    assert (alarms[0].segment, alarms[0].keys) == ({"region": "région 3"}, 100)
    assert int(alarms[0].id) <= 45_000
    assert len(incidents(alarms)) == 1


@pytest.mark.parametrize("field", ["group", "horizon"])
def test_groups_and_horizons_are_segments(field):
    errors, values = panel(40, 400), np.array(["1", "2", "3", "4"] * 100)
    errors[30:, values == "2"] *= 4
    columns = columns_of(errors, **{field: values})
    del columns["timestamp"]
    assert monitor(kinds=["drift"]).engine.process(columns).alarms[0].segment == {field: "2"}


def overlapping(series, days, seed=0, horizons=14, steps=1, off_by=0):
    """The alarms on daily forecasts of random walks. `steps` scales each day's step."""
    rng = np.random.default_rng(seed)
    walks = (steps * rng.normal(size=(days + horizons, series))).cumsum(axis=0)
    day, key, horizon = (each.ravel() for each in np.indices((days, series, horizons)))
    predictions = walks[day, key] + np.broadcast_to(off_by, (days, horizons))[day, horizon]
    return (
        monitor(kinds=["drift"])
        .process(
            predictions,
            walks[day + horizon + 1, key],
            keys=key,
            timestamps=1.7e9 + DAY * day,
            target_times=1.7e9 + DAY * (day + horizon + 1),
        )
        .alarms
    )


@pytest.mark.parametrize("series", [1, 2, 4, 8])
def test_overlapping_horizons_do_not_pass_for_independent_keys(series):
    assert [overlapping(series, 400, seed) for seed in range(3)] == [[], [], []]


def test_an_outage_of_overlapping_horizons_is_found_at_once():
    steps = np.where(np.arange(134) < 100, 1, 3)[:, None]
    alarms = overlapping(30, 120, steps=steps)
    assert incidents(alarms) == {("pool", "None", 1)}
    assert alarms[0].timestamp <= 1.7e9 + 102 * DAY


def test_one_broken_horizon_among_overlapping_ones_is_named():
    off_by = np.zeros((130, 14))
    off_by[100:, 2] = 4
    assert incidents(overlapping(50, 130, off_by=off_by)) == {("segment", "{'horizon': '3d'}", 1)}


def test_a_segment_of_one_key_is_named():
    rng = np.random.default_rng(0)
    devices, errors = rng.choice(["web", "ios", "android", "0"], 12_000), rng.normal(size=12_000)
    errors[10_000:] *= np.where(devices[10_000:] == "0", 3, 1)
    results = monitor(kinds=["drift"], segments=["device"]).process(
        0 * errors, errors, device=devices
    )
    assert [alarm.segment for alarm in results.alarms if alarm.key == "*"] == [{"device": "0"}]


def test_pools_share_the_budget_on_exchangeable_errors():
    errors = np.random.default_rng(0).standard_t(3, (2000, 40))
    generous = monitor(kinds=["drift"], segments=["region"], false_alarm_labels=8000)
    columns = columns_of(errors, region=np.arange(40) % 4)
    del columns["timestamp"]
    assert len(generous.engine.process(columns).alarms) <= 10


def test_pool_alarms_do_not_depend_on_batches_or_restarts():
    errors, regions = panel(130, 60), np.array(["north", "south", "east"] * 20)
    errors[60:90, regions == "east"] *= 6
    whole, columns = play(errors, ["region"], region=regions), columns_of(errors, region=regions)
    assert {alarm.scope for alarm in whole.alarms} == {"segment"}
    current, alarms, ended = monitor(kinds=["drift"], segments=["region"]), [], []
    for rows in np.array_split(np.arange(errors.size), 17):
        results = current.engine.process({name: column[rows] for name, column in columns.items()})
        alarms, ended = alarms + results.alarms, ended + results.ended
        current = Monitor.restore(current.snapshot())
    assert (alarms, ended) == (whole.alarms, whole.ended)


def test_an_incident_ends_though_its_field_is_no_longer_watched():
    errors, regions = panel(90, 60), np.array(["north", "south", "east"] * 20)
    errors[40:43, regions == "east"] *= 6
    current = monitor(kinds=["drift"], segments=["region"])
    assert current.engine.process(columns_of(errors[:43], region=regions)).alarms
    settings = {"calibrator": {"method": "window"}, "drift": {"kinds": ["drift"]}}
    later = {name: column[43 * 60 :] for name, column in columns_of(errors).items()}
    (end,) = Monitor.restore(current.snapshot(), **settings).engine.process(later).ended
    assert (end.scope, end.segment) == ("segment", {"": "east"})
