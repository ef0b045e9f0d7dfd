import copy
import pickle

import numpy as np
import pytest

from stream_cp import ConfigError, Monitor, SnapshotError
from tests.engine.streams import window_monitor

LABELS = np.random.default_rng(0).normal(1, 2, size=500)


def trained(monitor):
    monitor.process(0 * LABELS, LABELS)
    return monitor


def test_any_damage_is_found():
    data = trained(window_monitor()).snapshot()
    for place in [*range(40), *range(40, len(data), 97)]:
        with pytest.raises(SnapshotError):
            Monitor.restore(data[:place] + bytes([data[place] ^ 4]) + data[place + 1 :])
        with pytest.raises(SnapshotError):
            Monitor.restore(data[:place])


def test_a_newer_format_is_named():
    data = window_monitor().snapshot()
    with pytest.raises(SnapshotError, match=r"format 9.*newer release"):
        Monitor.restore(data[:8] + b"\x09" + data[9:])


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda it: pickle.loads(pickle.dumps(it))])
def test_a_copy_is_equal_and_independent(clone):
    monitor = trained(Monitor())
    before, other = monitor.snapshot(), clone(monitor)
    assert other.snapshot() == before
    trained(other)
    assert monitor.snapshot() == before


@pytest.mark.parametrize(
    "change",
    [
        {"coverage": 0.5},
        {"calibrator": {"method": "window", "window": 50}},
        {"calibrator": {"method": "nexcp", "window": 200}},
        {"score": {"kind": "signed"}},
        {"limits": {"pending": 10}, "drift": {"false_alarm_labels": 1000}},
    ],
)
def test_a_changed_config_keeps_history_and_pending_predictions(change):
    old = trained(window_monitor())
    issued = old.predict(0.0, id="a")
    new, direct = Monitor.restore(old.snapshot(), **change), trained(window_monitor(**change))
    assert new.predict(0.0, id="b") == direct.predict(0.0, id="b")
    outcome = new.observe(issued.upper, id="a")
    assert (outcome.upper, outcome.covered) == (issued.upper, True)
    direct.process([0], [issued.upper])
    assert new.predict(0.0, id="c") == direct.predict(0.0, id="c")
    assert new.counters()["labels"] == 501


@pytest.mark.parametrize(("before", "after"), [("auto", "aci"), ("window", "auto")])
def test_a_changed_method_starts_calibrated(before, after):
    old = trained(Monitor(calibrator={"method": before}))
    old.process(np.zeros(500), ids=np.arange(5000, 5500))
    new = Monitor.restore(old.snapshot(), calibrator={"method": after})
    assert 5 < new.predict(0.0).width < 9
    assert new.process(labels=LABELS, ids=np.arange(5000, 5500)).labelled.all()
    assert 5 < new.predict(0.0).width < 9


@pytest.mark.parametrize(
    ("change", "name"),
    [
        ({"interval": {"levels": [0.5]}}, "interval.levels"),
        ({"drift": {"features": ["x"]}}, "drift.features"),
    ],
)
def test_a_change_that_would_lose_state_is_refused_by_name(change, name):
    with pytest.raises(ConfigError, match=name):
        Monitor.restore(trained(window_monitor()).snapshot(), **change)


def test_a_restored_state_takes_no_more_memory_than_it_did():
    monitor, labels = Monitor(), np.random.default_rng(0).normal(size=40_000)
    monitor.process(np.zeros(40_000), labels, keys=np.arange(40_000) // 4000)
    before, after = (
        len(core["state.heap.words"]) - core["state.heap.unused"]
        for core in (monitor.engine.core, Monitor.restore(monitor.snapshot()).engine.core)
    )
    assert after <= 1.05 * before


def test_a_reset_key_settles_its_old_predictions_without_learning_from_them():
    monitor = trained(window_monitor())
    monitor.process(np.zeros(30), np.ones(30), key="kept")
    monitor.process(np.zeros(30), ids=np.arange(1000, 1030))
    monitor.reset("default")
    assert not monitor.process(labels=np.full(30, 99), ids=np.arange(1000, 1030)).covered.any()
    assert monitor.predict(0.0).upper == np.inf
    assert monitor.predict(0.0, key="kept").upper == 1


def test_warming_calibrates_without_counting():
    warmed = Monitor()
    warmed.warm(0 * LABELS, LABELS)
    assert warmed.counters()["labels"] == 0
    assert warmed.predict(0.0, id="a") == trained(Monitor()).predict(0.0, id="a")
