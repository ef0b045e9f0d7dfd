"""`auto` when labels come late or in batches, are whole numbers, or follow the clock."""

import numpy as np
import pytest

from benchmarks.arrivals import Arrival
from stream_cp import Monitor
from tests.calibrators.streams import interval_score, monitor_for, noise, play

DAY = 86_400


def nightly(monitor, labels, batch, times=None, predictions=None):
    """The results when each batch of predictions is followed by all its labels."""
    predictions = np.zeros(len(labels)) if predictions is None else predictions
    return monitor.process(**Arrival("", 0, batch, 0).events(predictions, labels, times))


def score(results, start):
    lower, upper, labels = (results.outcomes[name][start:] for name in ("lower", "upper", "label"))
    return (upper - lower + 20 * np.maximum(lower - labels, labels - upper).clip(0)).mean()


def long_window(batch):
    return monitor_for("window", {"window": 3 * batch})


def test_unbounded_intervals_earn_no_credit():
    runs = [nightly(Monitor(), noise(4000, seed), 1000) for seed in range(20)]
    second = [run.outcomes["covered"][1000:2000].mean() for run in runs]
    assert np.mean(second) == pytest.approx(0.9, abs=0.01)
    assert not any(run.alarms for run in runs)


def test_nor_do_sets_that_hold_every_class():
    scores = Arrival("", 0, 1000, 0).events(np.zeros(3000), noise(3000))
    samples = np.ma.masked_array(np.zeros((6000, 1)), scores.pop("predictions").mask)
    rows = [None if row.mask.any() else [0.0] for row in samples]
    covered = Monitor().process(samples=rows, **scores).outcomes["covered"]
    assert covered[1000:2000].mean() == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize("timed", [False, True])
def test_a_nightly_batch_is_calibrated_for_the_whole_day(timed):
    batch, days = 10_000, 15
    hours = np.arange(batch * days) % batch / batch * 24
    labels = noise(batch * days) * np.where((hours > 6) & (hours < 20), 5, 1)
    times = 1e9 + np.arange(batch * days) * DAY / batch if timed else None
    auto, window = (nightly(each, labels, batch, times) for each in (Monitor(), long_window(batch)))
    covered = auto.outcomes["covered"].reshape(days, batch)[1:]
    assert 0.89 < covered.mean() < 0.91
    assert covered.mean(axis=1).min() > 0.87
    assert score(auto, batch) < 0.9 * score(window, batch)


@pytest.mark.parametrize(("batch", "offset"), [(1000, 0.5), (1000, 1), (1000, 2), (3000, 1)])
def test_a_batch_that_shares_an_offset_counts_as_one_label(batch, offset):
    coverages, scores = [], []
    for seed in range(10):
        labels = noise(30 * batch, seed) + offset * noise(30, 100 + seed).repeat(batch)
        runs = [nightly(each, labels, batch) for each in (Monitor(), long_window(batch))]
        coverages.append(runs[0].outcomes["covered"][batch:].mean())
        scores.append([score(run, batch) for run in runs])
    assert np.mean(coverages) > 0.88
    assert np.divide(*np.mean(scores, axis=0)) < 1.005  # the noise of ten runs


@pytest.mark.parametrize("steps", [3, 7, 28, 90])
def test_overlapping_forecasts_are_covered_while_few_are_independent(steps):
    arrival, rows = Arrival("", steps - 1, 1, steps + 20), 10 * steps + 40
    walks = [noise(rows + steps, seed).cumsum() for seed in range(60)]
    runs = [arrival.events(walk[:-steps], walk[steps:]) for walk in walks]
    score, coverage = np.mean([arrival.score(run) for run in runs], axis=0)
    symmetric = np.mean([arrival.score(run, calibrator={"method": "window"})[0] for run in runs])
    assert 0.87 < coverage < 0.92
    assert score < 1.04 * symmetric


def test_two_unlucky_batches_do_not_blow_the_interval_up():
    offsets = np.append(noise(3), [6, 12, *noise(10, 1)])
    outcomes = nightly(Monitor(), noise(15_000) + offsets.repeat(1000), 1000).outcomes
    assert not outcomes["covered"][3000:5000].any(where=outcomes["label"][3000:5000] > 12)
    assert outcomes["upper"][5000:].max() < 200


def test_a_real_bias_is_believed_though_labels_are_late():
    played = play(Monitor(), 5 + noise(600), delay=28)
    assert played.lower[300:].mean() == pytest.approx(5 - 1.645, abs=0.25)
    assert played.upper[300:].mean() == pytest.approx(5 + 1.645, abs=0.25)


def test_misses_stay_within_the_bound_when_each_batch_evades_its_intervals():
    batch, monitor, misses = 500, Monitor(interval={"sides": "upper"}), 0
    for night in range(40):
        ids = night * batch + np.arange(batch)
        upper = monitor.process(np.zeros(batch), ids=ids).upper
        labels = np.where(np.isfinite(upper), upper + 1 + noise(batch) ** 2, 0)
        misses += (~monitor.process(labels=labels, ids=ids).covered).sum()
    assert 0.1 * 40 * batch < misses <= 0.1 * 40 * batch + 151 + 3 * batch


@pytest.mark.parametrize("seed", range(10))
def test_a_burst_of_sales_does_not_blow_the_interval_up(seed):
    days = np.arange(320)
    sales = np.random.default_rng(seed).poisson(0.05 + 6 * np.exp(-(((days - 60) / 15) ** 2)))
    smoothed = np.convolve(sales, 0.1 * 0.9**days)[: len(days)]
    predictions = np.append(np.zeros(14), smoothed[:-14])
    upper = play(Monitor(interval={"minimum": 0}), sales, predictions, delay=13).upper
    assert upper[30:].max() < 3.3 * sales.max()


@pytest.mark.parametrize("delay", [0, 30])
@pytest.mark.parametrize("rate", [0.02, 0.1, 0.4, 1, 3, 20])
def test_whole_labels_get_whole_ends(rate, delay):
    rng = np.random.default_rng(0)
    rates = rate * np.exp(0.3 * noise(6000))
    labels = rng.poisson(rates)
    auto, window = (
        play(monitor_for(method, interval={"minimum": 0}), labels, rates, delay)
        for method in ("auto", "window")
    )
    ends = np.array([auto.lower, auto.upper])[:, 50:]
    np.testing.assert_array_equal(ends, ends.round())
    assert (auto.lower <= auto.upper).all()
    assert auto.covered.mean() > 0.895
    assert interval_score(auto, labels) < interval_score(window, labels)


def test_a_fraction_ends_the_rounding():
    labels = np.append((3 * noise(300)).round(), [0.5, *(3 * noise(100)).round()])
    upper = play(Monitor(), labels).upper
    assert not (upper[50:301] % 1).any()
    assert (upper[301:] % 1).all()


@pytest.mark.parametrize("delay", [50, 500])
@pytest.mark.parametrize("length", [100, 500])
@pytest.mark.parametrize("fault", ["shift", "noise"])
def test_one_outage_is_forgotten_at_a_high_coverage(fault, length, delay):
    labels, outage = noise(32_000), slice(20_000, 20_000 + length)
    calm = play(Monitor(coverage=0.999), labels, delay=delay).width
    labels[outage] = labels[outage] + 50 if fault == "shift" else 20 * labels[outage]
    width = play(Monitor(coverage=0.999), labels, delay=delay).width
    later = slice(30_000 + length, 31_000 + length)
    assert width[later].mean() < 1.3 * calm[later].mean()


@pytest.mark.parametrize("traffic", ["gaps", "irregular", "dense"])
def test_cycles_follow_the_clock(traffic):
    rng = np.random.default_rng(0)
    gaps = {
        "gaps": 3600 * rng.geometric(0.7, 6000),
        "irregular": rng.exponential(900, 6000),
        "dense": rng.exponential(100, 20_000),
    }
    times = 1e9 + gaps[traffic].cumsum()
    phase = np.sin(2 * np.pi * times / DAY)
    labels = 4 * phase + noise(len(times)) * np.exp(phase / 2)
    timed, untimed = (nightly(Monitor(), labels, 300, each) for each in (times, None))
    assert score(timed, 3000) < 5.3  # 4.4 with the cycle known
    assert score(timed, 3000) < 0.9 * score(untimed, 3000)


@pytest.mark.parametrize("listed", [2, 16])
def test_listed_features_inform_the_scale(listed):
    features = {f"x{at}": 100 + 7 * noise(8000, at + 1) for at in range(listed)}
    labels = noise(8000) * np.exp(0.8 * noise(8000, listed))
    monitors = Monitor(drift={"features": list(features)}), Monitor()
    informed = monitors[0].process(np.zeros(8000), labels, **features)
    assert score(informed, 2000) < 0.7 * score(monitors[1].process(np.zeros(8000), labels), 2000)


def test_features_that_say_nothing_or_are_absent_cost_little():
    features = {"x": noise(6000, 1), "y": np.where(noise(6000, 2) > 0, noise(6000, 3), np.nan)}
    listed = Monitor(drift={"features": ["x", "y"]}).process(
        np.zeros(6000), noise(6000), **features
    )
    assert score(listed, 500) < 1.01 * score(Monitor().process(np.zeros(6000), noise(6000)), 500)
