"""`peek` gives what `predict` would, and changes nothing."""

import json
import threading

import msgspec
import numpy as np
import pytest

from stream_cp import Monitor
from stream_cp.errors import RejectedEvent
from tests.storage.cases import CASES, send, stream_of

DAY = 86_400.0


def shown(interval):
    """All that an answer says but for its alarm and outcome, in a form in which NaN equals NaN."""
    curve = interval.distribution and interval.distribution.quantile(0.3)
    plain = msgspec.structs.replace(interval, alarm=None, outcome=None, distribution=None)
    return repr((plain, curve))


def assert_peeks_as_it_predicts(monitor, event):
    before = monitor.snapshot()
    peeked = [monitor.peek(**event) for _ in range(2)]
    assert monitor.snapshot() == before
    assert shown(peeked[0]) == shown(peeked[1]) == shown(monitor.predict(**event))
    return peeked[0]


@pytest.mark.parametrize(
    "case",
    ["auto", "forms", "nexcp", "pid", "inputs", "raps", "by_class", "localized", "distribution"],
)
def test_every_form_and_kind_of_state(case):
    before, after = stream_of(case)
    monitor, untouched = Monitor(**CASES[case][0]), Monitor(**CASES[case][0])
    send(monitor, before)
    send(untouched, before)
    for number, event in enumerate(after[:150]):
        if "label" in event:
            send(monitor, [event])
            send(untouched, [event])
            continue
        if number % 8:
            peeked = monitor.peek(**event)
            monitor.predict(**event)
        else:
            peeked = assert_peeks_as_it_predicts(monitor, event)
        assert shown(peeked) == shown(untouched.predict(**event))
    assert monitor.snapshot() == untouched.snapshot()


def test_a_mature_key_with_cycles_and_text_ids():
    monitor, rng, steps = Monitor(), np.random.default_rng(0), np.arange(3000)
    labels = 3 * np.sin(steps * np.pi / 12) + rng.normal(size=3000)
    ids = [f"id-{step}" for step in steps]
    monitor.process(rng.normal(size=3000), labels, ids=ids, timestamps=3600.0 * steps)
    for step in range(3000, 3020):
        event = {"prediction": 0.5, "id": f"id-{step}", "timestamp": 3600.0 * step}
        assert assert_peeks_as_it_predicts(monitor, event).width < 6


def panel(monitor, rounds=12, keys=12):
    """Forecasts for three days ahead, and then a night's labels, which end the pool's epoch."""
    rng = np.random.default_rng(0)
    for day in range(rounds):
        times = {"timestamps": [day * DAY] * keys, "keys": range(keys)}
        for ahead in (1, 2, 3):
            targets = [(day + ahead) * DAY] * keys
            monitor.process(rng.normal(50, 1, keys), target_times=targets, **times)
        targets = [(day + 1) * DAY] * keys
        monitor.process(labels=rng.normal(50, 3, keys), target_times=targets, keys=range(keys))
    return {"prediction": 50.0, "timestamp": rounds * DAY}


@pytest.mark.parametrize(
    ("name", "days", "is_bounded"),
    [
        ({"key": "3"}, 1, True),
        ({"key": " 3 "}, 2, True),
        ({"key": "new"}, 2, True),
        ({"key": "3"}, 5, True),
        ({"key": "3", "pool": "other"}, 1, True),
        ({"key": "new", "model_version": "v2"}, 1, False),
    ],
)
def test_a_prediction_that_ends_an_epoch_or_brings_a_new_name(name, days, is_bounded):
    monitor = Monitor(interval={"paths": True})
    event = panel(monitor, rounds=24) | name
    event["target_time"] = event["timestamp"] + days * DAY
    assert (assert_peeks_as_it_predicts(monitor, event).width < np.inf) == is_bounded


def test_labels_that_a_forecast_would_release_count():
    monitor, times = Monitor(calibrator={"method": "window"}), np.arange(30) * DAY
    monitor.process(np.zeros(30), np.arange(30.0), timestamps=times, target_times=times + 5 * DAY)
    early, late = (
        monitor.peek(0.0, timestamp=day * DAY, target_time=(day + 5) * DAY) for day in (29.5, 33)
    )
    assert late.upper > early.upper
    event = {"prediction": 0.0, "timestamp": 33 * DAY, "target_time": 38 * DAY}
    assert_peeks_as_it_predicts(monitor, event)


def test_a_bad_event_is_refused_as_by_predict_and_leaves_no_trace():
    monitor = Monitor()
    monitor.predict(1.0, key="numbers")
    before = monitor.snapshot(), monitor.counters()
    for event in (
        {"prediction": np.nan},
        {"prediction": 1.0, "key": "k" * 300},
        {"probabilities": {"a": 0.5, "b": 0.5}, "key": "numbers"},
    ):
        with pytest.raises(RejectedEvent):
            monitor.peek(**event)
    with pytest.raises(TypeError, match="no label"):
        monitor.peek(1.0, label=1.0)
    assert monitor.peek(1.0, key="numbers").width == np.inf
    assert (monitor.snapshot(), monitor.counters()) == before


def test_peeking_threads_do_not_disturb_one_that_learns():
    def learn(monitor):
        for label in np.random.default_rng(0).normal(size=2000):
            monitor.predict(0.0)
            monitor.observe(label)

    monitor, alone = Monitor(), Monitor()
    threads = [threading.Thread(target=learn, args=[monitor])]
    threads += [threading.Thread(target=lambda: [monitor.peek(1.0) for _ in range(3000)])]
    for each in threads:
        each.start()
    learn(alone)
    for each in threads:
        each.join()
    assert monitor.snapshot() == alone.snapshot()


@pytest.mark.parametrize(
    "output",
    [
        {"prediction": 0.0},
        {"samples": [-9.0, 0.0, 9.0]},
        {"probabilities": {np.int64(1): 0.7, "b": 0.3}},
        {"probability": 0.9},
    ],
)
@pytest.mark.parametrize("labels", [0, 50])
def test_an_answer_is_valid_json_and_can_be_judged_as_served(output, labels):
    monitor, other = Monitor(interval={"levels": [0.5]}), Monitor(coverage=0.5)
    for _ in range(labels):
        monitor.predict(**output)
        monitor.observe(1)
    interval = monitor.peek(**output)
    answer, served = json.loads(json.dumps([interval.to_dict(), interval.served], allow_nan=False))
    assert answer.pop("levels").keys() == {"0.5"}
    other.predict(**output, served_lower=None)
    assert other.predict(**output, **served).to_dict() == answer
