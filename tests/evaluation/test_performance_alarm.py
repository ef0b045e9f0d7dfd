import numpy as np
import pytest
from scipy.special import expit

from stream_cp import Monitor

LABELLED, UNLABELLED = 8000, 3000


def alarms_after(centre, spread, shift, stretch, batch=10**9, **settings):
    """The performance alarms of a calibrated model whose log-odds move once its labels stop."""
    random = np.random.default_rng(0)
    log_odds = random.normal(0, spread, LABELLED + UNLABELLED)
    log_odds[LABELLED:] = shift + stretch * log_odds[LABELLED:]
    chances = expit(centre + log_odds)
    labels = np.ma.array(random.random(len(chances)) < chances, dtype=float)
    labels[LABELLED:] = np.ma.masked
    monitor, alarms = Monitor(**settings), []
    for start in range(0, len(chances), batch):
        part = slice(start, start + batch)
        alarms += monitor.process(probability=chances[part], labels=labels[part]).alarms
        monitor = Monitor.restore(monitor.snapshot())
    return [alarm for alarm in alarms if alarm.kind == "performance"]


@pytest.mark.parametrize(("centre", "spread"), [(0, 2), (-5, 1.4)], ids=["balanced", "rare"])
def test_probabilities_that_lose_their_edge_raise_one_alarm_before_any_label(centre, spread):
    (alarm,) = alarms_after(centre, spread, 0, 0.5)
    assert (alarm.field, alarm.improved) == ("auc", False)
    assert int(alarm.change_id) == pytest.approx(LABELLED, abs=100)
    assert int(alarm.id) < LABELLED + 1000
    assert alarm.estimate_before - alarm.estimate_after > 0.08
    assert "auc has likely fallen" in alarm.summary
    assert alarms_after(centre, spread, 0, 0.5, batch=1700) == [alarm]


@pytest.mark.parametrize(("centre", "spread"), [(0, 2), (-5, 1.4)], ids=["balanced", "rare"])
@pytest.mark.parametrize(("shift", "stretch"), [(0, 1), (0, 1.3), (-1, 1), (0.5, 1)])
def test_a_harmless_shift_raises_none(centre, spread, shift, stretch):
    assert not alarms_after(centre, spread, shift, stretch)


def test_a_rare_class_that_becomes_three_times_as_likely_is_harm():
    (alarm,) = alarms_after(-5.5, 1.4, 1.2, 1)
    assert alarm.field == "accuracy"
    assert alarm.estimate_before - alarm.estimate_after < 0.05
    assert (1 - alarm.estimate_after) / (1 - alarm.estimate_before) == pytest.approx(3, abs=0.5)


def test_it_can_be_switched_on_and_off_alone():
    assert alarms_after(0, 2, 0, 0.5, drift={"kinds": ["performance"]})
    assert not alarms_after(0, 2, 0, 0.5, drift={"kinds": ["drift", "input"]})
