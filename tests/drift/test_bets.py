"""The detector's kernels. The budget rests on two facts: ranks are uniform, and bets are fair."""

import itertools
import math

import numba
import numpy as np
import pytest
from scipy import stats

from stream_cp.drift import bets, block_scores, chart, journal, ranks


@numba.njit
def rank_all(counts, values, noise):
    ranks.lay_bins(counts[0], 0.0, 1.0)
    bins = np.array([ranks.bin_of(counts[0], value) for value in values])
    shares = [ranks.rank(counts[0], values[at], noise[at]) for at in range(len(values))]
    early = [ranks.rank_among(bins, at + 1, noise[at]) for at in range(32)]
    return bins, np.array(shares), np.array(early)


def test_ranks_equal_a_plain_reference_and_are_uniform():
    rng = np.random.default_rng(0)
    values, noise = rng.standard_cauchy(5000).round(), rng.random(5000)
    values[-2:] = 1e300, -1e300
    bins, shares, early = rank_all(np.zeros(1, ranks.RANKS), values, noise)
    assert (np.diff(bins[values.argsort()]) >= 0).all()
    assert (bins.min(), bins.max()) == (1, ranks.BINS - 1)
    expected = [
        ((bins[:at] < bin).sum() + noise[at] * (bins[: at + 1] == bin).sum()) / (at + 1)
        for at, bin in enumerate(bins)
    ]
    assert shares == pytest.approx(expected)
    assert early == pytest.approx(expected[:32])
    assert stats.kstest(shares, "uniform").pvalue > 0.01
    assert stats.pearsonr(shares[1:], shares[:-1]).pvalue > 0.01


def test_bets_are_fair_and_spend_one_stake():
    for payoffs in (bets.SCALE_PAYOFFS, bets.SHIFT_PAYOFFS):
        assert payoffs.min() >= 0
        assert payoffs.mean(axis=0, dtype=float) == pytest.approx(1)
    assert bets.SHARES.sum() == pytest.approx(1)


@numba.njit
def bet_once(states, low, high):
    bets.bet_on_ties(states[0], low, high, 1.0)


@pytest.mark.parametrize("cut", [0.001, 0.3, 0.5, 0.97])
def test_bets_on_ties_are_fair_wherever_the_two_values_part(cut):
    states = np.zeros((2, 1), bets.BETS)
    bet_once(states[0], 0.0, cut)
    bet_once(states[1], cut, 1.0)
    assert [cut, 1 - cut] @ states["cusums"][:, 0] == pytest.approx(1 / 16, rel=1e-5)


@numba.njit
def plot_all(charts, limits, scores):
    for block in range(len(scores)):
        chart.plot(charts[0], limits[0], scores[block], block + 1, True)


def test_the_chart_equals_a_plain_reference():
    scores = np.random.default_rng(0).normal(size=(300, 4)).astype(np.float32)
    charts, limits = np.zeros(1, chart.CHART), np.zeros(1, chart.LIMITS)
    for name, value in chart.limits_of(chart.TUNING._replace(memory=1000)).items():
        limits[name] = value
    plot_all(charts, limits, scores)

    def smoothed(values, rate):
        means = [0.0]
        for count, value in enumerate(values, 1):
            means.append(means[-1] + max(rate, 1 / count) * (value - means[-1]))
        return np.array(means[1:])

    for lane, (score, span) in enumerate(itertools.product(scores.T, chart.SPANS)):
        fast = smoothed(score, 2 / (1 + span))
        slow = smoothed(fast, limits["baseline_rates"][0, lane])
        deviations = (fast - slow)[math.ceil(1.5 * span) :]
        variances = np.cumsum(deviations**2) / np.arange(1, len(deviations) + 1)
        last_calm = np.flatnonzero(deviations**2 <= variances)[-1]
        assert charts["baseline"][0, lane] == pytest.approx(slow[-1], abs=1e-5)
        assert charts["settled"]["variance"][0, lane] == pytest.approx(variances[last_calm], 1e-3)


@numba.njit
def locate(journals, changes, values):
    for number, value in enumerate(values):
        journal.note(journals[0], number, value)
    journal.locate(journals[0], len(values), journal.REACH, 1.0, 1.0, changes[0])


@pytest.mark.parametrize("events", [1500, 4096, 5004])
@pytest.mark.parametrize("age", [1, 7, 16, 50, 200, 700])
def test_the_journal_places_a_clean_step_and_gives_exact_means(events, age):
    values = np.repeat([1.0, -3.0], [events - age, age])
    changes = np.zeros(1, journal.CHANGE)
    locate(np.zeros(1, journal.JOURNAL), changes, values)
    before, after = changes[0]
    assert abs(after["events"] - age) <= (age // 5 if age > 16 else 0)
    split = events - after["events"]
    assert after["value"] == pytest.approx(values[split:].mean())
    assert before["size"] == pytest.approx(abs(values[split - before["events"] : split]).mean())


def test_the_quick_logarithm_is_near_the_exact_one():
    quick_log = numba.njit(lambda values: [block_scores.quick_log(each) for each in values])
    values = np.append(np.geomspace(1e-290, 1e290, 5001), np.linspace(0.5, 2, 1001))
    np.testing.assert_allclose(quick_log(values), np.log(values), rtol=0, atol=1e-5)
