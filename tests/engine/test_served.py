"""An engine that is told what another one issued judges just that."""

import numpy as np
import pytest

from stream_cp.config import parse_config
from stream_cp.engine import Engine, Served, issued_in
from tests.engine.streams import columns_of, records, unruly_events

SHOWN = ("lower", "upper", "empty", "set", "intervals", "levels", "set_by_level")
JUDGED = ("id", "lower", "upper", "empty", "covered", "levels", "covered_by_level")


def engine(coverage):
    calibrator = {"method": "aci", "window": 200}
    settings = {"coverage": coverage, "interval": {"levels": [0.5]}, "calibrator": calibrator}
    return Engine(parse_config(settings))


def mixed_events():
    """Points, classes and samples, with labels that come 50 events late."""
    rng, events, labels = np.random.default_rng(0), [], []
    for number in range(900):
        chances = dict(zip("123", rng.dirichlet([1, 1, 1]), strict=True))
        outputs = [{"prediction": 2.0}, {"probabilities": chances}]
        outputs += [{"samples": rng.normal(2, 1, 5).tolist()}]
        name = {"id": str(number), "key": f"k{number % 30}"}
        events += [name | outputs[number % 3], *labels[-50:-49]]
        labels.append(name | {"label": int(rng.integers(1, 4))})
    return events, labels[-50:]


def only(fields, rows):
    return [{name: row[name] for name in fields if name in row} for row in rows]


def test_labels_meet_what_was_served_in_every_form_and_at_every_level():
    events, late = mixed_events()
    first, second = engine(0.9), engine(0.6)
    sent = first.process(columns_of(events))
    replayed = second.process(columns_of(events), served=issued_in(sent))
    own = engine(0.6).process(columns_of(events))
    assert only(SHOWN, records(replayed)[0]) == only(SHOWN, records(sent)[0])
    assert only(SHOWN, records(own)[0]) != only(SHOWN, records(sent)[0])
    assert replayed.counts["covered"] == sent.counts["covered"] != own.counts["covered"]
    outcomes = [records(each.process(columns_of(late)))[1] for each in (first, second)]
    assert len(outcomes[0]) == 50
    assert only(JUDGED, outcomes[0]) == only(JUDGED, outcomes[1])


@pytest.mark.parametrize("events", [unruly_events(1), mixed_events()[0]], ids=["points", "mixed"])
def test_being_told_its_own_intervals_changes_nothing(events):
    first, second = engine(0.9), engine(0.9)
    sent = first.process(columns_of(events))
    assert records(second.process(columns_of(events), served=issued_in(sent))) == records(sent)
    assert records(second.process(columns_of(events))) == records(first.process(columns_of(events)))


def test_pieces_that_do_not_fit_are_refused():
    with pytest.raises(ValueError, match="does not fit"):
        engine(0.9).process({"prediction": [1.0]}, served=Served(np.ones((1, 2)), np.ones((1, 2))))


def test_an_event_may_say_which_interval_was_served():
    first = engine(0.9)
    results = first.process(
        columns_of(
            [
                {"id": "both", "prediction": 1.0, "served_lower": 0.0, "served_upper": 2.0},
                {"id": "upper", "prediction": 1.0, "served_upper": 4.0},
                {"id": "neither", "prediction": 1.0},
                {"prediction": 1.0, "served_lower": 2.0, "served_upper": 0.0},
                {"prediction": 1.0, "served_lower": "low"},
                {"key": "classes", "probabilities": {"a": 1.0}, "served_upper": 1.0},
            ]
        )
    )
    assert [why.code for _, why in results.rejected] == [
        "bad_forecast",
        "wrong_type",
        "bad_forecast",
    ]
    labels = {"id": ["both", "upper", "neither"], "label": [3.0] * 3}
    outcomes = Engine.restore(first.snapshot()).process(labels).outcomes
    assert outcomes[["lower", "upper", "covered"]].tolist() == [
        (0, 2, False),
        (-np.inf, 4, True),
        (-np.inf, np.inf, True),
    ]


def test_served_intervals_that_cover_too_little_raise_the_coverage_alarm():
    labels = np.random.default_rng(0).normal(size=3000)
    events = {"prediction": np.zeros(3000), "label": labels}
    assert engine(0.9).process(events).alarms == []
    results = engine(0.9).process(
        events | {"served_lower": [-1] * 3000, "served_upper": [1] * 3000}
    )
    assert results.counts["covered"] == (abs(labels) <= 1).sum()
    assert {alarm.kind for alarm in results.alarms} == {"coverage"}


def audited(half_width, method="auto", size=3000):
    """An engine that was told of fixed intervals, and the width that it would now issue."""
    first = Engine(parse_config({"calibrator": {"method": method}}))
    events = {"prediction": np.zeros(size), "label": np.random.default_rng(0).normal(size=size)}
    if half_width:
        events |= {"served_lower": [-half_width] * size, "served_upper": [half_width] * size}
    first.process(events)
    (issued,) = records(first.process({"prediction": [0.0]}))[0]
    return issued["upper"] - issued["lower"]


@pytest.mark.parametrize("method", ["auto", "tracking"])
def test_the_controller_steers_by_what_was_served(method):
    narrow, own, wide = (audited(half_width, method) for half_width in (1.3, None, 2.5))
    assert narrow > 1.2 * own > 1.2**2 * wide


def test_served_intervals_that_never_answer_cannot_wind_auto_up():
    assert audited(0.1, size=20_000) < 2 * audited(None)


def test_an_unbounded_served_interval_does_not_steer():
    assert audited(np.inf) == pytest.approx(audited(None), rel=0.1)


def test_a_miss_steers_only_its_own_side():
    first, labels = Engine(parse_config({})), np.random.default_rng(0).normal(size=3000)
    served = {"served_lower": [-1.645] * 3000, "served_upper": [0.5] * 3000}
    first.process({"prediction": np.zeros(3000), "label": labels} | served)
    (issued,) = records(first.process({"prediction": [0.0]}))[0]
    assert issued["upper"] > 2.5 > -issued["lower"]


CHANCES = {"cat": 0.5, "big dog": 0.3, "7": 0.2}


@pytest.mark.parametrize(
    ("served", "shown"),
    [
        (["7", "cat", "cat"], ["cat", "7"]),
        ([7], ["7"]),
        ({"big dog"}, ["big dog"]),
        ([], []),
        ("[]", []),
        ('["big dog", "7"]', ["big dog", "7"]),
        ("['cat' 'big dog']", ["cat", "big dog"]),
        ("{cat, 7}", ["cat", "7"]),
        ("cat|big dog", ["cat", "big dog"]),
        ("big dog", ["big dog"]),
        (None, ["cat", "big dog", "7"]),
    ],
)
def test_an_event_may_say_which_set_was_served(served, shown):
    event = {"probabilities": CHANCES, "served_set": served, "label": "cat"}
    other = event | {"served_set": ["cat"]}
    issued, outcomes = records(engine(0.9).process(columns_of([event, other])))[:2]
    assert [each["set"] for each in issued] == [shown, ["cat"]]
    assert [each["covered"] for each in outcomes] == ["cat" in shown, True]


def test_an_event_may_say_which_union_was_served():
    event = {"samples": [0.0, 1.0, 5.0], "served_intervals": [0, 1, 4, 6]}
    events = [event | {"label": 2.0}, event | {"label": 5.0}]
    events += [{"key": "point", "prediction": 1.0, "label": 1.0, "served_intervals": []}]
    outcomes = engine(0.9).process(columns_of(events)).outcomes
    assert outcomes[["covered", "empty"]].tolist() == [(False, False), (True, False), (False, True)]


@pytest.mark.parametrize(
    ("event", "reason"),
    [
        ({"probabilities": CHANCES, "served_set": ["cow"]}, "do not list"),
        ({"probabilities": CHANCES, "served_set": [None]}, "only classes"),
        ({"prediction": 1.0, "served_set": ["cat"]}, "classifier's probabilities"),
        ({"probabilities": CHANCES, "served_intervals": [0, 1]}, "goes in served_set"),
        ({"samples": [1.0, 2.0], "served_intervals": [0, 1, 2]}, "pairs of ends"),
        ({"samples": [1.0, 2.0], "served_intervals": [0, 3, 2, 4]}, "rising order"),
        ({"prediction": 1.0, "served_intervals": [0, 1, 2, 3]}, "only one pair"),
        ({"prediction": 1.0, "served_intervals": [0, 1], "served_upper": 1}, "takes no"),
    ],
)
def test_what_cannot_have_been_served_is_refused_and_spares_its_neighbours(event, reason):
    good = {"key": "good", "prediction": 1.0, "served_lower": 0.0, "served_upper": 2.0}
    results = engine(0.9).process(columns_of([event, good]))
    ((row, why),) = results.rejected
    assert row == 0
    assert reason in why.reason
    assert only(["lower", "upper"], records(results)[0]) == [{"lower": 0.0, "upper": 2.0}]
