"""A replica with an engine's threshold tables issues what that engine would."""

import numpy as np
import pytest

from benchmarks.stale_copies import coverages, serve
from stream_cp import Monitor
from stream_cp.engine.preview.changes import ChangeTracker
from stream_cp.engine.preview.replica import Replica, ReplicaSettings
from stream_cp.engine.preview.tables import Tables
from stream_cp.errors import ConfigError, RejectedEvent
from tests.storage.cases import CASES, send, stream_of

HOUR = 3600.0


class Followed:
    """A monitor, and a replica that `update` brings up to date."""

    def __init__(self, **settings):
        self.monitor = Monitor(**settings)
        self.tracker = ChangeTracker(self.monitor.engine)
        self.replica = Replica(ReplicaSettings.of(self.monitor.config))
        self.ask = Monitor.around(self.replica).predict

    def update(self):
        before = self.monitor.snapshot()
        self.tracker.find()
        changes = self.tracker.take(10**6)
        self.replica.store(*changes)
        self.replica.store(*self.tracker.pools())
        assert self.monitor.snapshot() == before
        return changes.names

    def learn(self, predictions, labels, **columns):
        """Gives the time of the next prediction."""
        times = 1e9 + HOUR * np.arange(len(labels) + 1)
        self.monitor.process(predictions, labels, timestamps=times[:-1], **columns)
        self.update()
        return times[-1]


def following(case):
    before, after = stream_of(case)
    pair = Followed(**CASES[case][0])
    send(pair.monitor, before)
    pair.update()
    return pair, [event for event in after[:300] if "label" not in event]


@pytest.mark.parametrize("case", ["window", "nexcp", "aci", "pid", "by_class", "pac"])
def test_named_methods_and_classes_are_exact(case):
    pair, events = following(case)
    for event in events:
        assert pair.ask(**event).to_dict() == pair.monitor.peek(**event).to_dict()


def test_under_auto_sets_are_exact_and_intervals_are_close_and_nested():
    pair, events = following("forms")
    ratios = []
    for event in events:
        copied, own = pair.ask(**event), pair.monitor.peek(**event)
        if own.set is not None or own.intervals is not None or "score" in event:
            assert copied.to_dict() == own.to_dict()
        else:
            assert copied.lower <= copied.levels[0.5].lower <= copied.levels[0.5].upper
            ratios.append(copied.width / own.width)
    assert 0.9 < np.median(ratios) < 1.2
    assert max(ratios) < np.inf


def test_many_young_classes_share_a_threshold_as_in_the_engine():
    pair, rng = Followed(), np.random.default_rng(0)
    chances = rng.dirichlet(np.full(30, 0.1) + (np.arange(30) < 2), 700)
    labels = [rng.choice(30, p=row) for row in chances[:600]]
    pair.learn(None, labels, probabilities=chances[:600])
    for row in chances[600:].tolist():
        assert pair.ask(probabilities=row).set == pair.monitor.peek(probabilities=row).set


def wandering(size, seed=0):
    """Errors that follow each other closely."""
    errors = np.random.default_rng(seed).normal(size=size)
    for at in range(1, size):
        errors[at] += 0.95 * errors[at - 1]
    return errors


def test_a_fresh_copy_has_the_forecast_and_a_stale_one_widens_to_all_errors():
    pair, errors = Followed(), wandering(3000)
    due = pair.learn(np.zeros(3000), errors)
    fresh, own = (ask(0.0, timestamp=due) for ask in (pair.ask, pair.monitor.peek))
    assert (fresh.lower, fresh.upper) == pytest.approx((own.lower, own.upper), abs=1e-9)
    widths = [pair.ask(0.0, timestamp=due + HOUR * passed).width for passed in (0, 1, 5, 1000)]
    assert widths == sorted(set(widths))
    assert widths[-1] == pytest.approx(np.ptp(np.quantile(errors, [0.05, 0.95])), rel=0.25)
    pair.replica.clock[0] = due + 1000 * HOUR
    assert pair.ask(0.0).width == widths[-1]


def test_a_stale_copy_still_widens_with_the_size_of_independent_predictions():
    pair, rng = Followed(), np.random.default_rng(0)
    predictions = rng.lognormal(3, 0.6, 9000)
    labels = predictions * (1 + 0.1 * rng.normal(size=9000))
    pair.learn(predictions[:5000], labels[:5000])
    later = predictions[5000:]
    band = pair.replica.process({"prediction": later}).bands[:, 0]
    covered = (band["lower"] <= labels[5000:]) & (labels[5000:] <= band["upper"])
    assert covered[later > np.quantile(later, 0.9)].mean() > 0.8  # one width for all gives 0.6
    assert covered.mean() == pytest.approx(0.9, abs=0.04)


def test_a_copy_that_is_1000_events_stale_covers_and_is_what_is_reported():
    labels = wandering(16_000)
    served = serve(np.zeros(16_000), labels, 1e9 + np.arange(16_000.0), 1000, 100)
    seen, reported, bounded = coverages(served, labels)
    assert seen == reported
    assert bounded == pytest.approx(0.9, abs=0.015)


def shops(pair, **columns):
    rng, keys = np.random.default_rng(0), np.tile(np.arange(40), 50)
    sizes = 10.0 ** (keys % 4)
    pair.learn(sizes, sizes * (1 + 0.1 * rng.normal(size=2000)), keys=keys, **columns)


@pytest.mark.parametrize("prediction", [3.0, 700.0])
def test_an_unknown_key_gets_its_pools_interval(prediction):
    pair = Followed()
    shops(pair, horizon="1", model_version="v1")
    event = {"prediction": prediction, "key": "new", "horizon": "1", "model_version": "v1"}
    copied, own = pair.ask(**event), pair.monitor.peek(**event)
    assert own.width < prediction
    assert (copied.lower, copied.upper) == pytest.approx((own.lower, own.upper), rel=0.02)
    assert pair.ask(**event | {"model_version": "v2"}).width == np.inf


def test_a_named_pool_and_a_pool_of_quantile_models():
    pair, labels = Followed(), np.random.default_rng(0).normal(size=4000)
    ends = {"quantile_low": [-1.0] * 4000, "quantile_high": [1.0] * 4000}
    pair.learn(None, labels, keys=np.arange(4000) % 20, pool="retail", **ends)
    event = {"key": "new", "quantile_low": 9.0, "quantile_high": 11.0}
    assert pair.ask(**event).width == np.inf
    pair.replica.choose_pool("retail")
    assert pair.ask(**event).width == pytest.approx(2 * 1.645, rel=0.15)
    assert pair.ask(1.0, key="new").width == np.inf


def test_versions_groups_bins_and_derived_horizons_have_their_own_tables():
    pair = Followed(calibrator={"method": "window"}, guarantee={"bins": {"size": [5]}})
    names = [
        {"size": 1},
        {"size": 9},
        {"size": 1, "model_version": "v2"},
        {"size": 1, "group": "g", "key": 7},
        {"size": 1, "timestamp": 0.0, "target_time": 2 * HOUR},
    ]
    for error, name in enumerate(names, 1):
        for number in range(20):
            pair.monitor.predict(0.0, id=number, **name)
            pair.monitor.observe(error, id=number)
    pair.update()
    assert [pair.ask(0.0, **name).upper for name in names] == [1, 2, 3, 4, 5]


def test_only_what_has_changed_is_listed_and_what_was_reset_goes():
    pair = Followed(calibrator={"method": "window"})
    pair.learn(np.zeros(60), np.ones(60), keys=["a", "b", "default"] * 20)
    assert (pair.update(), pair.ask(0.0).upper) == ([], 1)
    pair.monitor.predict(0.0, id=1, key="a")
    assert pair.update() == ["a"]
    pair.monitor.observe(1.0, id=1)
    pair.monitor.reset("default")
    assert pair.update() == ["default", "a"]
    assert (len(pair.replica), pair.ask(0.0).upper) == (2, np.inf)
    with pytest.raises(RejectedEvent):
        pair.ask(key="a", probabilities=[0.5, 0.5])
    with pytest.raises(RejectedEvent):
        pair.ask(np.nan, key="a")


def test_a_key_that_has_moved_keeps_its_newer_table_and_a_sweep_spares_other_sources():
    old, new = (Followed(calibrator={"method": "window"}) for _ in range(2))
    old.learn(np.zeros(40), np.ones(40), keys=["moved", "gone"] * 20)
    new.learn(np.zeros(50), np.full(50, 2.0), key="moved")
    replica, ask = old.replica, old.ask
    for source, each in ((1, new), (0, old)):
        each.tracker.find(everything=True)
        replica.store(*each.tracker.take(10), source)
    replica.store(["moved"], Tables(np.zeros(1, np.int32), np.zeros(0)), 0)
    replica.mark(0)
    replica.sweep(0)
    assert [ask(0.0, key=key).upper for key in ("moved", "gone")] == [2, np.inf]


@pytest.mark.parametrize("case", ["class_ratios", "shift", "localized"])
def test_a_guarantee_that_depends_on_each_event_is_refused(case):
    with pytest.raises(ConfigError, match=r"cannot serve guarantee\..*Monitor\.peek"):
        Followed(**CASES[case][0])
