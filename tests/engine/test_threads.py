"""Large batches run on several threads, with the results of one."""

import multiprocessing
import threading

import numpy as np
import pytest

from stream_cp import ConfigError, Monitor
from stream_cp.engine.stages import threads, workers

KEYS, ROUNDS = 600, 120


def events(delay):
    """Text ids, labels `delay` rounds late, and an outage that makes every key alarm at once."""
    rng, count = np.random.default_rng(0), KEYS * ROUNDS
    ids = np.arange(count)
    labels = rng.normal(size=count) * np.where(ids < count * 3 // 4, 1, 30)
    if not delay:
        return {"predictions": np.zeros(count), "labels": labels, "keys": ids % KEYS}
    is_label = np.tile([False, True], count)
    ids = np.repeat(ids, 2) + np.where(is_label, 0, delay * KEYS)
    return {
        "predictions": np.ma.array(np.zeros(2 * count), mask=is_label),
        "labels": np.ma.array(np.repeat(labels, 2), mask=~is_label),
        "keys": ids % KEYS,
        "ids": np.char.add("order-", ids.astype(str)),
    }


def monitor_with(count, **settings):
    monitor = Monitor(**settings)
    monitor.engine.threads = count
    return monitor


def assert_same(results, expected):
    for table in ("predictions_table", "outcomes_table"):
        assert getattr(results, table)().equals(getattr(expected, table)())
    assert repr(results.alarms) == repr(expected.alarms)


@pytest.fixture
def turns(monkeypatch):
    """The number of threads in each turn."""
    counts, take_turn = [], threads._take_turn
    monkeypatch.setattr(
        threads, "_take_turn", lambda team, count: (counts.append(count), take_turn(team, count))
    )
    return counts


@pytest.mark.parametrize(("method", "delay"), [("auto", 0), ("auto", 3), ("nexcp", 3)])
def test_threads_change_no_result(method, delay, turns):
    one, many = (monitor_with(n, calibrator={"method": method}) for n in (1, 5))
    expected = one.process(**events(delay))
    assert not turns
    assert_same(many.process(**events(delay)), expected)
    assert max(turns) >= 3
    assert len(expected.alarms) > workers.ALARM_ROWS
    assert many.counters() == one.counters()
    assert many.engine.memory_used() == one.engine.memory_used()
    assert_same(Monitor.restore(many.snapshot()).process(**events(0)), one.process(**events(0)))


def test_planning_ahead_changes_no_result_of_forecasts_that_are_held_and_expire(turns):
    """All nights are one batch, with each label in its forecast's row or missing."""
    day, series, horizon = (each.ravel() for each in np.indices((20, 2000, 4)))
    labels = np.random.default_rng(0).normal(size=(30, 2000))[day + horizon, series]
    columns = {
        "labels": np.ma.array(labels, mask=(day + horizon + series) % 7 == 0),
        "keys": series,
        "timestamps": 86_400.0 * day,
        "target_times": 86_400.0 * (day + horizon + 1),
    }
    settings = {"join": {"wait": "3d"}, "limits": {"settled_ids": 3000}}
    one, many = (monitor_with(count, **settings) for count in (1, 3))
    assert_same(many.process(0 * labels, **columns), one.process(0 * labels, **columns))
    assert_same(many.flush(), one.flush())
    assert turns
    assert many.counters() == one.counters()
    assert one.counters()["expired"] > 0


def test_evictions_and_a_snapshot_under_way_change_no_result(turns):
    limits = {"keys": KEYS - 50, "pending": 1000, "memory": "160MiB"}
    one, many = (monitor_with(count, limits=limits) for count in (1, 4))
    assert_same(many.process(**events(3)), one.process(**events(3)))
    pieces, before = many.engine.begin_snapshot(), one.snapshot()
    assert_same(many.process(**events(0)), one.process(**events(0)))
    restored, expected = (Monitor.restore(each) for each in (b"".join(pieces), before))
    assert_same(restored.process(**events(0)), expected.process(**events(0)))
    assert turns
    assert min(one.counters()[name] for name in ("evicted_keys", "unsampled")) > 0


def test_what_threads_free_is_used_again():
    monitor = monitor_with(4, calibrator={"method": "window", "window": 20})
    columns, sizes = events(3), []
    for turn in range(4):
        monitor.process(**columns | {"ids": np.char.add(str(turn), columns["ids"])})
        sizes.append(
            [len(monitor.engine.core[f"state.{t}"]) for t in ("heap.words", "pending.rows")]
        )
    assert sizes[-1][0] < 1.1 * sizes[1][0]
    assert sizes[-1][1] < KEYS * ROUNDS  # as many as one turn has predictions


def test_a_small_call_starts_no_thread_and_a_large_one_leaves_none(turns):
    monitor, before = monitor_with(4), threading.active_count()
    monitor.process(np.zeros(3000), np.ones(3000), keys=np.arange(3000) % KEYS)
    assert not turns
    monitor.process(**events(0))
    assert turns
    assert threading.active_count() == before


def test_the_caller_does_the_work_of_a_thread_that_cannot_start(monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    expected = monitor_with(1).process(**events(0))
    monkeypatch.setattr(threading.Thread, "start", refuse)
    results = monitor_with(3).process(**events(0))
    monkeypatch.undo()
    assert_same(results, expected)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_forked_child_goes_on_with_threads():
    monitor, context = monitor_with(2), multiprocessing.get_context("fork")
    monitor.process(**events(0))
    covered = context.Value("q")

    def go_on():
        covered.value = monitor.process(**events(0)).counts["covered"]

    child = context.Process(target=go_on)
    child.start()
    child.join()
    assert covered.value == monitor.process(**events(0)).counts["covered"]


def test_the_environment_limits_the_threads(monkeypatch):
    monkeypatch.setenv("STREAM_CP_THREADS", "3")
    assert Monitor().engine.threads == 3
    monkeypatch.setenv("STREAM_CP_THREADS", "all")
    with pytest.raises(ConfigError, match="STREAM_CP_THREADS"):
        Monitor()
