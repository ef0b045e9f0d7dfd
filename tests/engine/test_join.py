import numpy as np
import pytest

from tests.engine.streams import records, send, unruly_events, window_monitor

HOUR = 3600.0


def outcomes(results, *fields):
    return [tuple(row.get(field) for field in fields) for row in records(results)[1]]


def codes(results):
    return [(row, why.code) for row, why in results.rejected]


def traffic(start, count=12, key="default"):
    return [{"prediction": 0, "label": 0, "key": key, "timestamp": start + n} for n in range(count)]


def test_equals_a_join_of_dictionaries():
    events = unruly_events(seed=5)
    pending, early, settled, expected = {}, {}, set(), []
    for event in events:
        id, label = event["id"], event.get("label")
        if np.isnan(event.get("prediction", 0)):
            continue
        if "prediction" in event:
            pending[id] = event["prediction"]
            waiting = early.get(id, [])
            label = waiting.pop(0) if label is None and waiting else label
        if label is not None and id in pending:
            expected.append((id, pending.pop(id), label))
            settled.add(id)
        elif label is not None and id not in settled:
            early.setdefault(id, []).append(label)
    monitor = window_monitor()
    assert outcomes(send(monitor, *events), "id", "prediction", "label") == expected
    assert monitor.counters()["pending"] == len(pending)


def test_a_label_is_judged_against_the_interval_issued_for_it():
    monitor = window_monitor()
    monitor.process(np.zeros(200), np.ones(200))
    issued = monitor.predict(0.0, id="slow")
    monitor.process(np.zeros(200), np.full(200, 50.0))
    outcome = monitor.observe(10.0, id="slow")
    assert (outcome.lower, outcome.upper, outcome.covered) == (issued.lower, issued.upper, False)
    assert 10.0 in monitor.predict(0.0)


def test_a_label_settles_every_version_and_without_a_key_every_key():
    predictions = [
        {"id": id, "key": key, "model_version": version, "prediction": 1}
        for id in "xy"
        for key in "ab"
        for version in "12"
    ]
    labels = {"id": "x", "key": "b", "label": 1}, {"id": "y", "label": 1}
    results = send(window_monitor(), *predictions, *labels)
    settled = ["".join(each) for each in outcomes(results, "id", "key", "model_version")]
    assert settled == ["xb1", "xb2", "ya1", "ya2", "yb1", "yb2"]


def test_one_label_may_settle_thousands():
    monitor = window_monitor()
    monitor.process(np.zeros(5000), ids=["noon"] * 5000, keys=np.arange(5000))
    assert len(monitor.observe(0.0, id="noon").others) == 4999


@pytest.mark.parametrize(
    ("first", "second", "joins"),
    [
        (7, "7", True),
        ("007", 7, False),
        (-3, "-3", True),
        (2**70, str(2**70), True),
        ("é", "e", False),
    ],
)
def test_ids_are_their_text(first, second, joins):
    single, batched = window_monitor(), window_monitor()
    single.predict(0.0, id=first)
    batched.process([0.0], ids=[first])
    assert (single.observe(0.0, id=second) is not None) == joins
    assert batched.process(labels=[0.0], ids=[second]).labelled[0] == joins


def test_repeats_are_rejected_and_the_first_stands():
    results = send(
        window_monitor(),
        {"id": "a", "prediction": 1},
        {"id": "a", "prediction": 2},
        {"id": "a", "label": 3},
        {"id": "a", "label": 4},
        {"id": "b", "label": 5},
        {"id": "b", "label": 6},
        {"id": "b", "prediction": 7},
        {"id": "a", "prediction": 8},  # a settled id is free again
        {"id": "a", "prediction": 8, "label": 9},  # a label, with a copy of its prediction
    )
    assert codes(results) == [(1, "repeated_id"), (3, "second_label"), (5, "second_label")]
    assert outcomes(results, "prediction", "label") == [(1, 3), (7, 5), (8, 9)]
    assert results.counts["predictions"] == 3


def test_waiting_ends_in_event_time():
    monitor = window_monitor(join={"wait": "1h"})
    send(monitor, *traffic(0), {"id": "a", "prediction": 0}, {"id": "b", "label": 0})
    assert send(monitor, *traffic(HOUR - 100)).counts["expired"] == 0
    counts = send(monitor, *traffic(HOUR + 100)).counts
    assert (counts["expired"], counts["unmatched"]) == (1, 1)
    assert monitor.observe(0.0, id="a") is None


def test_a_prediction_after_a_long_silence_gets_its_full_wait():
    monitor = window_monitor(join={"wait": "1h"})
    fresh = {"id": "a", "prediction": 0, "timestamp": 9 * HOUR}
    send(monitor, *traffic(0), fresh, *traffic(9 * HOUR))
    assert monitor.observe(0.0, id="a", timestamp=9.5 * HOUR)


@pytest.mark.parametrize("wild", [-4e9, 4e9])
def test_wild_timestamps_neither_expire_everything_nor_stop_expiry(wild):
    monitor = window_monitor(join={"wait": "1h"})
    strays = [{"id": f"w{n}", "prediction": 0, "timestamp": wild} for n in range(3)]
    send(monitor, *traffic(0), *strays, {"id": "a", "prediction": 0}, *traffic(20))
    assert monitor.counters()["pending"] == 4
    send(monitor, *traffic(2 * HOUR))
    assert monitor.counters()["pending"] == 0


def test_the_clock_comes_back_after_a_wild_burst():
    monitor = window_monitor(join={"wait": "1h"})
    send(monitor, *traffic(0), *traffic(4e9), *traffic(50), {"id": "a", "prediction": 0})
    assert send(monitor, *traffic(2 * HOUR)).counts["expired"] == 1


def test_by_default_a_slow_stream_loses_nothing():
    month = 30 * 24 * HOUR
    events = [
        event | {"timestamp": n * 4 * month}
        for n in range(100)
        for event in ({"id": n + 12, "prediction": 0}, {"id": n, "label": 1})
    ]
    monitor = window_monitor()
    assert send(monitor, *events).counts["labels"] == 88
    assert monitor.predict(0.0).upper == 1


def test_when_full_a_sample_waits_and_the_rest_is_counted():
    monitor, delay, count = window_monitor(limits={"pending": 1000}), 5000, 40_000
    events = [{"id": n, "prediction": 0} for n in range(delay)]
    for n in range(count):
        events += {"id": n + delay, "prediction": 0}, {"id": n, "label": 1}
    results, counts = send(monitor, *events), monitor.counters()
    assert results.predicted.sum() == delay + count
    assert counts["pending"] <= 1000
    assert counts["predictions"] == counts["labels"] + counts["unsampled"] + counts["pending"]
    assert count == counts["labels"] + counts["unsampled_labels"] + counts["early_labels"]
    joined, _ = np.histogram(results.outcomes["row"], bins=20)
    assert joined.min() > 0.1 * count / 20  # evenly over time, near the fifth that fits


def test_an_idle_key_is_forgotten_and_makes_room():
    monitor = window_monitor(join={"idle": "1h"}, limits={"keys": 2})
    send(monitor, *traffic(0, 30, "a"), *traffic(30, 30, "b"))
    assert codes(send(monitor, *traffic(60, 1, "c"))) == [(0, "too_many_keys")]
    send(monitor, *(traffic(60 * minute, 1, "b")[0] for minute in range(1, 80)))
    assert monitor.counters()["expired_keys"] == 1
    assert monitor.predict(0.0, key="b").upper == 0
    assert monitor.predict(0.0, key="a").upper == np.inf


def test_memory_stays_flat_as_keys_and_ids_come_and_go():
    monitor = window_monitor(join={"wait": "1h", "idle": "2h"}, limits={"settled_ids": 100})
    sizes = []
    for day in range(40):
        numbers = np.arange(2000) + 2000 * day
        results = monitor.process(
            np.zeros(2000),
            np.ma.array(np.ones(2000), mask=numbers % 2),
            ids=[f"id-{n}" for n in numbers],
            keys=numbers // 4,
            timestamps=numbers * 60.0,
        )
        assert outcomes(results, "key")[-1] == (str(numbers[-2] // 4),)
        sizes.append(len(monitor.snapshot()))
    assert max(sizes[20:]) < 1.1 * max(sizes[:20])
