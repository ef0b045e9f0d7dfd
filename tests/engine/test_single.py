"""The fast entry: it means what the general one does, and survives threads and Ctrl-C."""

import contextlib
import gc
import itertools
import signal
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from stream_cp import Monitor, RejectedEvent
from stream_cp.engine.single.layout import UNREAD
from tests.engine.streams import send, window_monitor
from tests.values.test_one_set_of_rules import ODD_VALUES

PYTHON_VALUES = [
    *(np.float32(0.5), np.int64(3), np.uint8(3), np.True_, np.str_("a"), -1.0),
    *(np.array([0.25, 0.75]), (0.25, 0.75), {"a": 0.25, 1: 0.75}, {("a",): 1.0}, uuid.UUID(int=7)),
    *(datetime(2024, 1, 2, tzinfo=UTC), np.datetime64("2024-01-02", "ns"), np.inf, 10**400),
    *(np.array([0.75, 9, 0.25], np.float32)[::-2], np.array([0.25, 0.75], ">f8"), np.eye(2)),
    *(np.frombuffer(b"-" + np.array([0.25, 0.75]).tobytes(), offset=1), np.array(0.5)),
    *("é" * 200, "\ud800", b"a", object(), ()),
]
POINT, CLASSES = {"prediction": 1.0, "id": "x"}, {"probabilities": {"a": 0.5, "1": 0.5}, "id": "x"}
FIELDS = ("prediction", "id", "key", "timestamp", "horizon", "scale", "samples", "probabilities")
CASES = [
    *[({}, None, POINT, field) for field in FIELDS],
    *[({}, POINT, {"label": 2.0, "id": "x"}, field) for field in ("label", "key", "timestamp")],
    ({}, CLASSES, {"id": "x"}, "label"),
    ({"drift": {"features": ["age"]}}, None, POINT, "age"),
    ({"guarantee": {"bins": {"age": [1]}}}, None, POINT, "age"),
    ({"guarantee": {"bins": {"age": [1]}}}, None, POINT, "group"),
    ({"drift": {"segments": ["region"]}}, None, POINT, "region"),
    *[({}, None, POINT, field) for field in ("pool", "served_lower", "target_time")],
    *[({}, None, POINT | {"timestamp": 3600}, field) for field in ("target_time", "probability")],
    ({}, None, POINT | {"served_lower": 0.5}, "served_upper"),
    ({}, None, {"probability": 0.25}, "prediction"),
    *[({}, POINT, {"label": 2.0}, field) for field in ("target_time", "label_time")],
    ({"calibrator": {"method": "rolling_risk"}}, POINT, {"label": 2.0}, "loss"),
    ({"guarantee": {"covariate_shift": True}}, None, POINT, "weight"),
]


@pytest.mark.parametrize(("settings", "first", "event", "field"), CASES)
def test_an_odd_value_leaves_the_same_state_by_either_entry(settings, first, event, field):
    single, general = window_monitor(**settings), window_monitor(**settings)
    call = single.observe if first else single.predict
    for number, value in enumerate([*ODD_VALUES, *PYTHON_VALUES]):
        odd = event | {"id": f"e{number}"} | {field: value}
        if first:
            single.predict(**first | {"id": odd["id"]})
            send(general, first | {"id": odd["id"]})
        is_rejected = bool(general._entry.process_one({"key": None} | odd).rejected)
        with pytest.raises(RejectedEvent) if is_rejected else contextlib.nullcontext():
            call(**odd)
        assert single.counters() == general.counters(), value
        assert single.snapshot() == general.snapshot(), value


def general_only(monitor):
    """The same monitor, with every event left to the general entry."""
    entry = monitor._entry
    entry.offer_point = entry.offer_label = entry.predict = entry.observe = lambda *_: UNREAD
    return monitor


def plainly(answer):
    """An answer as text, in which NaN equals itself and a number's type shows."""
    shape = getattr(answer, "distribution", None)
    return repr(answer), shape and (shape.tau, shape.points.tolist(), repr(shape.interval()))


def outputs(form, rng):
    centre, chance = rng.normal(), rng.random()
    return {
        "point": {"prediction": centre},
        "named": {"prediction": centre, "model_version": "v2", "horizon": int(rng.integers(2))},
        "quantiles": {"quantiles": [centre - 1, centre, centre + 2], "prediction": centre},
        "samples": {"samples": rng.normal(0, 9, 4)},
        "by class": {"probabilities": {"a": chance / 2, True: chance / 2, 7: 1 - chance}},
        "listed": {"probabilities": np.array([chance, 1 - chance], np.float32)},
        "binary": {"probability": chance, "prediction": int(chance > 0.5)},
        "score": {"score": centre},
        "watched": {"prediction": centre, "region": rng.choice(["eu", "us"]), "pool": "shops"}
        | {"size": [None, "small", 3.5, "04"][rng.integers(4)]},
        "served": {"prediction": centre, "served_lower": centre - 1, "served_upper": centre + 1},
    }[form]


LEVELS = {"interval": {"levels": [0.5, 0.99]}}
SHAPED = {"distribution": {"enabled": True, "probability_bins": 4}, "outliers": {"fdr": 0.2}}
WINDOW = {"calibrator": {"method": "window", "window": 30}}
WATCHING = {"drift": {"features": ["size"], "segments": ["region"]}}
ANSWERS = [
    *[(form, LEVELS) for form in ("point", "named", "samples", "by class", "served")],
    *[(form, SHAPED) for form in ("point", "quantiles", "listed", "binary", "score")],
    ("point", WINDOW | {"distribution": {"enabled": True, "window": 20}}),
    ("binary", {"score": {"positive_class": "a"}}),
    ("watched", WINDOW | WATCHING),
]


@pytest.mark.parametrize(("form", "settings"), ANSWERS)
def test_answers_are_the_same_by_either_entry_and_most_need_no_results(form, settings, monkeypatch):
    single, general = Monitor(**settings), general_only(Monitor(**settings))
    rng, slow = np.random.default_rng(0), []
    monkeypatch.setattr(single, "_results", counted(single._results, slow))
    is_class = form in ("by class", "listed", "binary")
    for number in range(120):
        event, id = outputs(form, rng), [number, f"e{number}", None][number % 3]
        label = ["a", 1, 0, np.True_][rng.integers(4)] if is_class else rng.normal()
        calls = [("predict", event), ("observe", {"label": label})][: 1 if form == "score" else 2]
        for name, fields in calls[:: -1 if number % 30 == 7 else 1]:  # some labels come first
            ours, expected = (getattr(m, name)(id=id, key=17, **fields) for m in (single, general))
            assert plainly(ours) == plainly(expected)
    assert single.snapshot() == general.snapshot()
    assert len(slow) < 25  # tables had to grow


def counted(function, calls):
    return lambda *given, **named: calls.append(given) or function(*given, **named)


@pytest.mark.parametrize("as_time", [float, lambda seconds: datetime.fromtimestamp(seconds, UTC)])
def test_forecasts_by_target_time_get_the_same_answers_by_either_entry(as_time, monkeypatch):
    single, general, slow = window_monitor(), general_only(window_monitor()), []
    monkeypatch.setattr(single, "_exclusively", counted(single._exclusively, slow))
    for day in range(40):
        now, calls = as_time(day * 86_400), []
        for lead, id in ((28, None), (1, f"f{day}"), (2, day)):
            target = as_time((day + lead) * 86_400)
            calls.append(("predict", {"prediction": 1.0, "id": id, "target_time": target}))
        calls.append(("observe", {"label": day % 7, "target_time": now}))
        if day % 5 == 0:
            calls.append(("observe", {"label": 3.0, "id": day}))
        for name, fields in calls:
            ours, expected = (
                getattr(each, name)(key="a", timestamp=now, **fields) for each in (single, general)
            )
            assert plainly(ours) == plainly(expected)
    assert single.snapshot() == general.snapshot()
    assert len(slow) < 40


def test_a_horizon_follows_a_unit_that_a_batch_has_made_finer():
    monitor, day = window_monitor(), 86_400
    monitor.predict(1.0, key="b", timestamp=0, target_time=day)
    monitor.predict(1.0, key="b", timestamp=0, target_time=28 * day)
    for start in (0, 1):
        monitor.predict(1.0, key="a", timestamp=start, target_time=start + 28 * day)
    monitor.process([1.0], key="a", timestamp=[2], target_time=[2 + day])
    monitor.predict(1.0, key="a", timestamp=3, target_time=3 + 28 * day)
    horizons = [name.horizon for name in monitor.engine.keys()["names"] if name.key == "a"]
    assert horizons == ["1mo", "1d", "28d"]


@pytest.mark.parametrize("first_lead", [31 * 86_400, 86_400, 60])
def test_one_horizon_is_derived_as_in_a_column(first_lead):
    rng, single, general = np.random.default_rng(0), window_monitor(), window_monitor()
    near_whole = rng.integers(-2, 70, 100) * 86_400 + rng.uniform(-5000, 5000, 100)
    leads = [0, *near_whole, *10 ** rng.uniform(0, 8, 100)]
    keys, leads = np.repeat(range(len(leads)), 2), np.ravel([(first_lead, each) for each in leads])
    general.process(np.ones(len(keys)), key=keys, timestamp=0 * leads, target_time=leads)
    for key, lead in zip(keys.tolist(), leads.tolist(), strict=True):
        single.predict(1.0, key=key, timestamp=0, target_time=lead)
    assert set(single.engine.keys()["names"]) == set(general.engine.keys()["names"])


class OwnZone(tzinfo):
    def utcoffset(self, _):
        return timedelta(hours=3)


@pytest.mark.parametrize(
    "zone", [None, UTC, timezone(-timedelta(0, 12_601, 7)), ZoneInfo("Europe/Berlin"), OwnZone()]
)
def test_a_datetime_is_read_to_the_microsecond(zone):
    days = [(1, 1, 2), (1900, 3, 1), (1969, 12, 31), (2000, 2, 29), (2024, 10, 27), (2100, 3, 1)]
    monitor = window_monitor()
    for id, (day, fold) in enumerate(itertools.product([*days, (5000, 1, 1)], (0, 1))):
        moment = datetime(*day, 2, 30, 59, 999_001, zone, fold=fold)
        monitor.predict(1.0, id, str(id), target_time=0)  # so that the key is known
        monitor.predict(1.0, id + 100, str(id), target_time=moment)
        since = moment.replace(tzinfo=zone or UTC) - datetime(1970, 1, 1, tzinfo=UTC)
        assert monitor.observe(1.0, id + 100).target_time == since.total_seconds()


def test_answers_leave_no_object_behind():
    monitor, rng = Monitor(**LEVELS | SHAPED), np.random.default_rng(0)
    events = [outputs(form, rng) for form in ("named", "samples", "by class", "binary")]
    now = datetime(2024, 1, 2, tzinfo=ZoneInfo("Europe/Berlin"))
    events.append({"prediction": 1.0, "timestamp": now, "target_time": now + timedelta(1)})

    def blocks_kept():
        before = sys.getallocatedblocks()
        for _ in range(300):
            for key, event in enumerate(events):
                monitor.observe(1, monitor.predict(key=key + 1000, **event).id, key + 1000)
        return sys.getallocatedblocks() - before

    assert min(blocks_kept() for _ in range(4)) < 100
    assert gc.isenabled()


@pytest.fixture
def frequent_switches():
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(usual)


def play(monitor, key):
    """One key's answers, through every way in. Its tables grow, and some events are rejected."""
    rng, answers = np.random.default_rng(int(key)), []
    for number in range(600):
        answers.append(monitor.predict(0.0, f"{key}-{number}", key).upper)
        answers.append(monitor.predict(samples=[0.0, 1.0], id=number, key=f"{key}s").intervals)
        answers.append(monitor.observe(rng.normal(), f"{key}-{number}", key).p_value)
        answers.append(monitor.observe(rng.normal(), number, f"{key}s").p_value)
        with pytest.raises(RejectedEvent, match="prediction"):
            monitor.predict(np.inf, "bad", key)
        if number % 100 == 0:
            answers += monitor.process(rng.random(50), rng.random(50), key=key).upper.tolist()
            Monitor.restore(monitor.snapshot())
    return answers


@pytest.mark.usefixtures("frequent_switches")
def test_threads_that_share_a_monitor_get_the_answers_that_they_would_alone():
    shared, alone, keys = window_monitor(), window_monitor(), "1234"
    with ThreadPoolExecutor(len(keys)) as pool:
        answers = list(pool.map(lambda key: play(shared, key), keys))
    assert answers == [play(alone, key) for key in keys]
    assert shared.counters() == alone.counters()


def test_a_label_with_no_id_never_goes_to_another_threads_prediction():
    monitor = window_monitor()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(monitor.predict, 1.0).result()
        assert monitor.observe(1.0).id == 0  # one thread may predict, and another observe
        monitor.predict(2.0)
        pool.submit(monitor.predict, 3.0).result()
        with pytest.raises(RejectedEvent, match="give the label's id"):
            monitor.observe(2.0)
        assert pool.submit(monitor.observe, 3.0).result().id == 3


def calls(rng):
    """Calls that add keys, grow tables and are rejected. Each one changes the counters."""
    for number in range(40):
        key, ids = f"k{number}", np.arange(100 * number, 100 * number + 60)
        values = rng.normal(size=60)
        yield lambda m, i=ids, v=values: m.process(v, ids=i, keys=i % 23 + i[0])
        yield lambda m, i=ids, v=values: m.process(labels=v[1:], ids=i[1:])
        yield lambda m, i=ids: m.observe(0.5, int(i[0]))
        yield lambda m, k=key: m.predict(1.0, k, k)
        yield lambda m, k=key: m.predict(np.inf, "bad", k)
        yield lambda m, k=key: m.predict(samples=[0.0, 1.0], id=k + "s", key=k + "s")
        yield lambda m, k=key: m.observe(0.5, k + "s")


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer of microseconds")
@pytest.mark.timeout(300, method="thread")  # the other method uses the same timer
def test_an_interrupted_call_has_taken_all_of_its_events_or_none():
    numbers, interrupted = (signal.SIGALRM, signal.SIGINT), 0
    usual = {number: signal.signal(number, signal.default_int_handler) for number in numbers}
    try:
        for seed in range(8):
            rng, monitor, calm = np.random.default_rng(seed), window_monitor(), window_monitor()
            for call in calls(rng):
                before = monitor.counters()
                try:
                    signal.setitimer(signal.ITIMER_REAL, 10 ** rng.uniform(-6, -3))
                    with contextlib.suppress(RejectedEvent):
                        call(monitor)
                    signal.setitimer(signal.ITIMER_REAL, 0)
                except KeyboardInterrupt:
                    interrupted += 1
                for each in (calm, monitor) if monitor.counters() == before else (calm,):
                    with contextlib.suppress(RejectedEvent):
                        call(each)
                assert monitor.counters() == calm.counters()
            assert monitor.snapshot() == calm.snapshot()
        assert set(map(signal.getsignal, numbers)) == {signal.default_int_handler}
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)
    assert interrupted > 200
