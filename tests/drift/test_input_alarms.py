import numpy as np
import pytest

from tests.drift.streams import changed, input_alarms, monitor, noise

STEPS = np.arange(20_000)
FORECASTS = {
    "line": STEPS * 0.1,
    "noisy line": STEPS * 0.002 + noise(20_000),
    "growth": np.exp(STEPS / 2000) * (1 + 0.05 * noise(20_000)),
    "random walk": noise(20_000).cumsum(),
    "season": np.sin(STEPS * np.pi / 144) + 0.1 * noise(20_000),
    "season and trend": STEPS * 0.005 + 5 * np.sin(STEPS * np.pi / 144) + noise(20_000),
    "constant": np.full(20_000, 7.0),
}


@pytest.mark.parametrize("name", FORECASTS)
def test_a_moving_forecast_is_reported_once_at_most_and_a_jump_in_it_always(name):
    forecast = FORECASTS[name]
    assert len(input_alarms(forecast)) <= 1
    jump = 2 * np.ptp(forecast[14_000:15_000]) + 1
    alarms = input_alarms(changed(forecast, 15_000, plus=jump))
    assert any(15_000 <= int(alarm.id) < 15_050 for alarm in alarms)


@pytest.mark.parametrize(
    ("change", "direction"),
    [
        ({"plus": 2}, "above"),
        ({"plus": -2}, "below"),
        ({"times": 3}, "wider"),
        ({"times": 0}, "narrower"),
    ],
)
def test_a_change_in_predictions_alarms_with_no_label(change, direction):
    (alarm,) = input_alarms(changed(noise(4000), 2000, **change) + 50)
    assert (alarm.kind, alarm.field, alarm.direction) == ("input", "prediction", direction)
    assert 2000 <= int(alarm.id) < 2040
    assert alarm.mean_before == pytest.approx(50, abs=0.2)
    assert alarm.mean_after == pytest.approx(50 + change.get("plus", 0), abs=1.5)
    assert (", spread " in alarm.summary) == ("times" in change)


@pytest.mark.parametrize(("factor", "direction"), [(100, "above"), (0.01, "below")])
def test_a_change_of_unit_is_a_move_and_not_a_wider_spread(factor, direction):
    for seed in range(10):
        alarm = input_alarms(changed(100 + 5 * noise(2100, seed), 2000, times=factor))[0]
        assert alarm.direction == direction


def test_a_slow_cycle_stops_paging():
    assert len(input_alarms(STEPS % 500)) == 4


def test_the_alarm_names_the_feature_that_moved():
    age = changed(noise(3000, 1), 2000, plus=5)
    results = monitor(features=["income", "age"]).process(
        noise(3000), income=noise(3000, 2), age=age
    )
    (alarm,) = results.alarms
    assert (alarm.field, alarm.direction) == ("age", "above")
    assert alarm.summary.startswith(f"age rose at event {alarm.change_id}: mean ")


def test_a_feature_that_is_often_absent_is_placed_among_all_events():
    age = changed(noise(12_000, 1), 10_000, plus=1.5)
    sparse = [value if row % 5 == 0 else None for row, value in enumerate(age)]
    (alarm,) = monitor(features=["income", "age"]).process(noise(12_000), age=sparse).alarms
    assert abs(int(alarm.change_id) - 10_000) <= 30


def test_features_that_move_together_are_all_named_in_one_incident():
    columns = {name: changed(noise(3000, seed), 2000, plus=9) for seed, name in enumerate("ab")}
    alarms = monitor(features=list(columns)).process(noise(3000, 9), **columns).alarms
    assert [(alarm.field, alarm.incident) for alarm in alarms] == [("a", 1), ("b", 1)]


@pytest.mark.parametrize("period", [24, 96, 288, 1440])
def test_the_first_cycles_of_a_season_are_no_news(period):
    for start in range(8):
        phase = 2 * np.pi * (STEPS[:6000] / period + start / 8)
        assert input_alarms((400 + 50 * np.sin(phase) + 16 * np.sin(2 * phase)).round(1)) == []


@pytest.mark.parametrize("period", [8760, 10_000])
@pytest.mark.parametrize("noisiness", [0.02, 0.3, 1, 3])
def test_a_long_season_raises_nothing_even_in_its_first_cycle(period, noisiness):
    steps = np.arange(40_000)
    for start in range(4):
        phase = 2 * np.pi * (steps / period + start / 4)
        season = (
            np.sin(phase) + np.sin(2 * phase) / 3 + np.sin(steps * np.pi / 12) * (period < 9000) / 3
        )
        assert input_alarms(season + noisiness * noise(len(steps), start)) == []


def test_a_gradual_drift_out_of_the_known_range_is_reported():
    steps = np.arange(40_000)
    (alarm,) = input_alarms(noise(len(steps)) + np.interp(steps, [20_000, 40_000], [0, 2.2]))
    assert (alarm.direction, alarm.severity) == ("above", "info")
    assert alarm.mean_after - alarm.mean_before > 0.8


def test_an_input_that_keeps_going_constant_is_reported_each_time():
    ages = np.where((STEPS > 1999) & (STEPS % 2000 < 200), 0.0, 40 + 10 * noise(len(STEPS)))
    alarms = [alarm for alarm in input_alarms(ages) if alarm.change == "constant"]
    assert [alarm.change_id for alarm in alarms] == [str(at) for at in range(2000, 20_000, 2000)]
    assert alarms[0].summary.startswith("prediction went constant at event 2000")


def test_a_drift_alarm_names_the_inputs_that_moved_before_it():
    age, errors = changed(noise(3000, 1), 2000, plus=5), changed(noise(3000), 2020, times=3)
    watching = monitor(kinds=["drift", "input"], features=["income", "age"])
    _, drift = watching.process(0 * errors, errors, income=noise(3000, 2), age=age).alarms
    assert drift.moved_inputs == ("age",)
    assert drift.summary.endswith("after age moved.")


def test_a_smooth_input_that_freezes_is_found():
    forecast = noise(3000, correlation=0.9)
    (alarm,) = input_alarms(changed(forecast, 2000, times=0, plus=forecast[1999]))
    assert 2000 < int(alarm.id) < 2300
