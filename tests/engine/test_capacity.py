"""What one producer, one burst or one limit may do to the keys that an engine holds."""

import numpy as np
import pytest

from stream_cp import ConfigError, Monitor
from tests.engine.streams import records, send, window_monitor

HOUR, YEAR = 3600.0, 365 * 86_400.0
NOW = 1.7e9


def traffic(monitor, keys, start, rounds=1, labelled=True):
    count = len(keys) * rounds
    times = start + np.arange(count) / count
    labels = np.ones(count) if labelled else None
    return monitor.process(np.zeros(count), labels, keys=np.tile(keys, rounds), timestamps=times)


@pytest.mark.parametrize("events", [5, 3000])
@pytest.mark.parametrize("offset", [3 * HOUR, YEAR, -40 * YEAR])
@pytest.mark.parametrize("producer", ["k0", "new"])
def test_one_producers_clock_destroys_nothing(producer, offset, events):
    monitor = window_monitor(join={"wait": "2h", "idle": "150m"})
    keys = [f"k{number}" for number in range(40)]
    traffic(monitor, keys, NOW, rounds=10)
    traffic(monitor, keys[1:20], NOW + 1, labelled=False)
    for turn in range(3):
        traffic(monitor, [producer], NOW + offset + turn, rounds=events)
        traffic(monitor, keys, NOW + 2 + turn)
    counts = monitor.counters()
    assert (counts["pending"], counts["expired"], counts["expired_keys"]) == (19, 0, 0)
    assert (counts["clock_leaps"] > 0) == (events > 5 or offset > 0)
    traffic(monitor, keys, NOW + 2.2 * HOUR)  # time that really passes still counts
    assert monitor.counters()["pending"] == 0


@pytest.mark.parametrize("horizons", [1, 5])
def test_of_two_keys_the_busier_ones_leap_destroys_nothing(horizons):
    monitor = window_monitor(join={"wait": "2h", "idle": "150m"})
    traffic(monitor, ["quiet"], NOW, rounds=10, labelled=False)
    for start in (NOW, NOW + YEAR):
        for horizon in range(horizons):
            times = np.full(3000, start)
            monitor.process(
                np.zeros(3000), times * 0, key="busy", horizon=horizon, timestamps=times
            )
    counts = monitor.counters()
    assert (counts["pending"], counts["expired"], counts["expired_keys"]) == (10, 0, 0)


@pytest.mark.parametrize(("offset", "drift"), [(3 * HOUR, 0), (0, HOUR)])
def test_a_wrong_clock_is_never_believed_while_another_key_keeps_its_time(offset, drift):
    monitor, minutes = window_monitor(join={"wait": "2h"}), range(0, 600, 2)
    traffic(monitor, ["busy", "quiet"], NOW, rounds=10)
    for minute in minutes:
        now = NOW + 60 * minute
        traffic(monitor, ["busy"], now + offset + drift * minute, rounds=20)
        monitor.predict(0.0, id=minute, key="quiet", timestamp=now)
        if minute >= 90:
            assert monitor.observe(1.0, id=minute - 90, key="quiet", timestamp=now)
    assert monitor.counters()["expired"] == 0


def test_a_leap_that_few_keys_follow_is_believed_in_the_end():
    monitor = window_monitor(join={"wait": "2h", "idle": "5d"})
    traffic(monitor, list("abcde"), NOW, rounds=10, labelled=False)
    for day in range(1, 12):
        traffic(monitor, ["a"], NOW + 24 * HOUR * day, rounds=10)
    assert (monitor.counters()["pending"], monitor.counters()["keys"]) == (0, 1)


def test_a_row_that_is_sent_again_is_counted_and_does_nothing():
    inserted = {"id": "a", "prediction": 1.0, "timestamp": NOW}
    updated, label = inserted | {"label": 2.0}, {"id": "a", "label": 2.0}
    whole = {"id": "b", "prediction": 1.0, "label": 2.0}
    results = send(window_monitor(), inserted, inserted, updated, updated, label, whole, whole)
    issued, judged, _, rejected = records(results)
    assert [row["id"] for row in issued] == [row["id"] for row in judged] == ["a", "b"]
    assert (results.counts["repeats"], rejected) == (4, [])


def test_only_a_rows_own_time_makes_it_differ():
    row = {"id": ["a", "a"], "prediction": [1.0, 1.0], "label": [2.0, 2.0]}
    times = [NOW, NOW + 1]
    assert window_monitor().engine.process(row | {"received": times}).counts["labels"] == 1
    assert window_monitor().engine.process(row | {"timestamp": times}).counts["labels"] == 2


@pytest.mark.parametrize("output", [{"prediction": 1.0}, {"probabilities": {"a": 0.9, "b": 0.1}}])
def test_a_retried_prediction_gets_the_same_answer(output):
    monitor, label = window_monitor(), 3.0 if "prediction" in output else "a"
    send(monitor, *[output | {"label": label}] * 50)
    first = monitor.predict(id="x", **output)
    send(monitor, *[output | {"label": 90.0 if label == 3 else "b"}] * 100)
    assert repr(monitor.predict(id="x", **output)) == repr(first)
    assert monitor.predict(id="y", **output).size > first.size


def test_a_burst_of_ids_as_keys_makes_way_and_trained_keys_stay():
    monitor, trained = window_monitor(limits={"keys": 100}), [f"k{n}" for n in range(50)]
    traffic(monitor, trained, NOW, rounds=20)
    traffic(monitor, [f"id-{n}" for n in range(5000)], NOW, labelled=False)
    assert traffic(monitor, ["new"], NOW, rounds=40).predicted[-20:].all()
    assert np.isfinite(traffic(monitor, [*trained, "new"], NOW).upper).all()
    counts = monitor.counters()
    assert counts["keys"] <= 100
    assert counts["evicted_keys"] > 1000
    assert counts["pending"] <= 50


def test_when_too_many_keys_take_turns_the_same_ones_stay():
    monitor, keys = window_monitor(limits={"keys": 100}), [f"k{n}" for n in range(300)]
    traffic(monitor, keys, NOW, rounds=60)
    last = traffic(monitor, keys, NOW)
    assert np.isfinite(last.upper).sum() >= 90  # dropping the oldest would leave none
    assert last.counts["evicted_keys"] + last.counts["rejected"] >= 200


def test_a_new_key_is_refused_when_all_have_a_history():
    monitor = window_monitor(limits={"keys": 100})
    traffic(monitor, [f"k{n}" for n in range(100)], NOW, rounds=5)
    refused = traffic(monitor, ["new"], NOW, rounds=500)
    assert [why.code for _, why in refused.rejected] == 500 * ["too_many_keys"]


def test_a_reset_frees_the_keys_place():
    monitor = window_monitor(limits={"keys": 1})
    traffic(monitor, ["a"], NOW, rounds=20)
    monitor.predict(0.0, id="open", key="a")
    monitor.reset("a")
    monitor = Monitor.restore(monitor.snapshot())
    monitor.predict(0.0, key="b")
    assert monitor.observe(1.0, id="open").key == "a"
    assert monitor.counters()["keys"] == 1


@pytest.mark.parametrize(("keys", "is_sampled"), [(1, True), (2000, False)])
def test_by_default_more_may_wait_where_there_are_more_keys(keys, is_sampled):
    rows = np.arange(1_100_000)
    results = window_monitor().process(np.zeros(len(rows)), keys=rows % keys)
    assert (results.counts["unsampled"] > 0) == is_sampled


def crowded_events():
    """Keys that grow, outputs that wait and labels that never match: far more than 4 MiB."""
    rng, count = np.random.default_rng(0), 60_000
    is_label, samples = rng.random(count) < 0.2, rng.normal(size=(count, 40))
    waits = ~is_label & (rng.random(count) < 0.3)
    return {
        "id": np.arange(count),
        "key": (300 * rng.random(count) ** 2).astype(int),
        "samples": [None if absent else row for absent, row in zip(is_label, samples, strict=True)],
        "label": np.ma.array(rng.normal(size=count), mask=waits),
    }


def test_memory_stays_within_its_limit_in_any_batches_and_across_restores():
    columns, limit = crowded_events(), 4 * 2**20
    whole, split = (Monitor(limits={"memory": limit}) for _ in range(2))
    expected, sizes, used = whole.engine.process(columns), [], []
    for start in range(0, len(expected), 7001):
        part = {name: column[start : start + 7001] for name, column in columns.items()}
        sizes.append(split.engine.process(part).size)
        used.append(split.engine.memory_used())
        split = Monitor.restore(split.snapshot())
        assert split.engine.memory_used() == used[-1]
    assert np.array_equal(np.concatenate(sizes), expected.size, equal_nan=True)
    assert 0.6 * limit < max(used) <= limit
    counts = whole.counters()
    assert min(counts[name] for name in ("unsampled", "unmatched", "evicted_keys", "rejected")) > 0


def test_the_count_is_close_to_the_memory_in_use():
    # The count allows for sorted windows, and `auto` keeps one this long sorted.
    monitor, rng = Monitor(calibrator={"window": 5000}), np.random.default_rng(0)
    monitor.process(np.zeros(60_000), rng.normal(size=60_000), keys=np.arange(60_000) % 50)
    monitor.process(np.zeros(5000), keys=np.arange(5000) % 50)
    monitor = Monitor.restore(monitor.snapshot())
    tables = sum(each.nbytes for each in monitor.engine.core.export("state.").values())
    assert 0.8 * tables < monitor.engine.memory_used() < 1.3 * tables


def test_the_count_includes_the_watches_of_each_class():
    monitor, rng = Monitor(), np.random.default_rng(0)
    chances, labels = rng.dirichlet(np.ones(10), 6000), rng.integers(10, size=6000)
    monitor.process(probabilities=chances, labels=labels, keys=np.arange(6000) % 200)
    tables = sum(each.nbytes for each in monitor.engine.core.export("state.").values())
    assert 0.8 * tables < monitor.engine.memory_used() < 1.3 * tables


def test_a_state_is_not_opened_under_a_limit_that_would_drop_keys():
    monitor = Monitor()
    monitor.process(np.zeros(60_000), np.ones(60_000), keys=np.arange(60_000) % 300)
    needed = monitor.engine.memory_needed()
    with pytest.raises(ConfigError, match=r"limits\.memory .* needs"):
        Monitor.restore(monitor.snapshot(), limits={"memory": needed // 2})
    fitting = Monitor.restore(monitor.snapshot(), limits={"memory": needed})
    assert (
        fitting.process(np.zeros(300), np.ones(300), keys=np.arange(300)).counts["evicted_keys"]
        == 0
    )


@pytest.mark.parametrize("size", ["2 gigs", "10", "-1GiB"])
def test_a_bad_memory_limit_is_named(size):
    with pytest.raises(ConfigError, match=r"limits\.memory must be a size"):
        Monitor(limits={"memory": size})


def test_what_a_prediction_froze_in_the_heap_goes_with_it():
    monitor, rng, sizes = Monitor(), np.random.default_rng(0), []
    monitor.process(np.zeros(5000), rng.normal(size=5000))
    for turn in range(3):
        ids = np.arange(20_000) + 20_000 * turn
        monitor.process(np.zeros(len(ids)), ids=ids)
        waiting = monitor.engine.core["state.heap.unused"]
        monitor.process(labels=rng.normal(size=len(ids)), ids=ids)
        assert monitor.engine.core["state.heap.unused"] > waiting + 10 * len(ids)
        sizes.append(len(monitor.engine.core["state.heap.words"]))
    assert sizes[-1] < 1.1 * sizes[0]
