import numpy as np
import pytest

from stream_cp.config import parse_config
from stream_cp.engine import Engine, Name
from stream_cp_connectors.triage import incidents as incidents_module
from stream_cp_connectors.triage.incidents import Incidents
from stream_cp_connectors.triage.series import Counts, Ranking, Status

WINDOW = {"calibrator": {"method": "window"}}


def errors(*stretches):
    random = np.random.default_rng(1)
    return np.concatenate([random.normal(0, scale, size) for size, scale in stretches])


def play(incidents, labels, batch=10**9, engine=None, settings=WINDOW, **names):
    played = Engine(parse_config(settings))
    columns = {name: np.resize(each, len(labels)) for name, each in names.items()}
    columns |= {"prediction": 0 * labels, "label": labels}
    for start in range(0, len(labels), batch):
        part = {name: column[start : start + batch] for name, column in columns.items()}
        incidents.record(played.process(part), engine)
    return incidents


def region_breaks(incidents, calm_after, engine=None):
    scale = np.ones((80 + calm_after, 40))
    scale[60:80, :10] = 5
    labels = errors((scale.size, 1)) * scale.ravel()
    keys, regions = [f"{engine}-{index}" for index in range(40)], ["eu"] * 10 + ["us"] * 30
    settings = WINDOW | {"drift": {"segments": ["region"]}}
    return play(incidents, labels, engine=engine, settings=settings, key=keys, region=regions)


@pytest.mark.parametrize("batch", [97, 10**9])
@pytest.mark.parametrize(("after", "is_open"), [(0, True), (4000, False)])
def test_the_horizons_of_a_key_share_one_incident_until_it_ends(batch, after, is_open):
    labels = errors((2000, 1), (200, 30), (after, 1))
    (incident,) = play(Incidents(), labels, batch, key=["a"], horizon=["1", "2"]).ranked()
    assert incident.alarm_count >= 2
    assert (incident.subject, incident.hurts, incident.is_open) == ("a", True, is_open)
    assert (incident.end is None) == is_open


def test_a_segment_is_one_incident_until_every_engine_has_ended_it():
    incidents = region_breaks(region_breaks(Incidents(), 0, engine=0), 200, engine=1)
    first = incidents.ranked()[0]
    assert (first.subject, first.affected, first.is_open) == ("region eu", 20, True)
    assert {int(key[2:]) for key in first.keys} <= set(range(10))
    incidents.align([], {})  # the first engine's partition moves away, and back
    assert not first.is_open
    incidents.align([], {(("region", "eu"),): [2]})
    assert first.is_open


def test_open_incidents_come_first_and_are_never_forgotten(monkeypatch):
    monkeypatch.setattr(incidents_module, "CLOSED_KEPT", 1)
    incidents = play(Incidents(), errors((1000, 1), (100, 30)), key=["open"])
    play(incidents, errors((1000, 1), (100, 30), (3000, 1)), key=["ended"])
    play(incidents, errors((1000, 30), (200, 1)), key=["better"])
    assert [each.subject for each in incidents.ranked()] == ["open", "ended"]
    assert incidents.total == 3


def test_series_are_ranked_by_status_and_then_by_excess_misses():
    streams = {
        Name("fine"): (1000, 1000, 905),
        Name("new"): (3, 3, 3),
        Name("one horizon", horizon="10"): (500, 500, 350),
        Name("one horizon", horizon="2"): (9000, 9000, 8200),
        Name("doubtful"): (20, 20, 10),
        Name("silent"): (0, 0, 0),
        Name("unbounded"): (100, 10, 9),
        Name("alarmed"): (1000, 1000, 900),
        **{Name("spread", horizon=str(each)): (30, 30, 18) for each in range(12)},
    }
    incidents = play(Incidents(), errors((1000, 1), (100, 30)), key=["alarmed"]).ranked()
    ranking = Ranking(list(streams), Counts(*np.array([*streams.values()]).T), incidents, 0.9)
    assert list(zip(ranking.keys, ranking.status, strict=True)) == [
        ("spread", Status.BELOW_TARGET),
        ("one horizon", Status.BELOW_TARGET),
        ("alarmed", Status.ERRORS_CHANGED),
        ("unbounded", Status.UNBOUNDED),
        ("doubtful", Status.MAYBE_LOW),
        ("silent", Status.NO_LABELS),
        ("fine", Status.ON_TARGET),
        ("new", Status.TOO_FEW_LABELS),
    ]
    assert ranking.streams(1) == [3, 2]
    assert ranking.impact[0] == pytest.approx(108)


def overlapping_walks(scales):
    """Names and counts of daily forecasts, whose errors are `scales` times those allowed for."""
    random, keys, horizons, days = np.random.default_rng(0), len(scales), 28, 200
    walks = random.normal(size=(keys, days + horizons)).cumsum(axis=1)
    steps = np.arange(1, horizons + 1)
    changes = walks[:, np.arange(days)[:, None] + steps] - walks[:, :days, None]
    changes *= np.reshape(scales, (-1, 1, 1))
    covered = (np.abs(changes) < 1.645 * np.sqrt(steps)).sum(axis=1).ravel()
    names = [Name(str(key), horizon=str(step)) for key in range(keys) for step in steps]
    labels = np.full(len(names), days)
    return names, Counts(labels, labels, covered)


def test_overlapping_horizons_put_only_a_broken_series_below_target():
    ranking = Ranking(*overlapping_walks([4] + [1] * 59), [], 0.9)
    assert np.array(ranking.keys)[ranking.status == Status.BELOW_TARGET].tolist() == ["0"]


def test_a_lone_series_with_overlapping_horizons_is_below_target_only_if_it_is_broken():
    names, counts = overlapping_walks([2.5] * 20 + [1] * 100)
    alone = [slice(start, start + 28) for start in range(0, len(names), 28)]
    rankings = [Ranking(names[at], Counts(*(each[at] for each in counts)), [], 0.9) for at in alone]
    is_short = np.array([each.status[0] == Status.BELOW_TARGET for each in rankings])
    assert is_short[:20].all()
    assert is_short[20:].mean() < 0.05


def test_overlapping_horizons_leave_few_healthy_series_in_doubt_and_few_low_ones_out():
    ranking = Ranking(*overlapping_walks([1.5] * 30 + [1] * 270), [], 0.9)
    is_low = np.array(ranking.keys, int) < 30
    in_doubt = ranking.status >= Status.MAYBE_LOW
    assert in_doubt[~is_low].mean() < 0.1
    assert in_doubt[is_low].mean() > 0.7
