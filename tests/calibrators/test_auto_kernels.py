"""`auto`'s numerical kernels against numpy."""

import numba
import numpy as np
import pytest

from stream_cp.calibrators.auto import histogram, recent, ridge
from stream_cp.calibrators.outline import LEVELS
from stream_cp.native.entries import run_compiled
from stream_cp.native.simd import larger, load, rough_log1p, store, total


def fit(ridges, inputs, targets, weights, block, most_redundancy):
    for row in range(len(targets)):
        for index in range(len(ridges[0].weights)):
            at = ridge.next_inputs(ridges[0]) + index
            ridges[0].examples.inputs[at] = inputs[ridge.WIDEST * row + index]
        ridge.add_example(ridges[0], 1 / 256, 0.0, targets[row], weights[row])
        if not (row + 1) % block:
            ridge.catch_up(ridges[0], 1 / 256)
            ridge.end_block(ridges[0])
    ridge.refit(ridges[0], 4.0, 1.0, most_redundancy, 1.0)


@pytest.mark.parametrize("most_redundancy", [1, 1000])
@pytest.mark.parametrize("count", [3, 16, 27])
def test_ridge_solves_weighted_least_squares_with_repeated_inputs(count, most_redundancy):
    rng = np.random.default_rng(0)
    padded = rng.normal(0, 256, (500, ridge.WIDEST)).astype(np.int16)
    padded[:, 1] = padded[:, 0]
    inputs, weights = padded[:, :count] / 256, rng.random(500)
    targets = inputs @ rng.normal(size=count) + rng.normal(size=500)
    ridges = np.zeros(1, ridge.ridge_of(count))
    run_compiled(fit, ridges, padded.ravel(), targets, weights, 50, most_redundancy)
    gram, gradients = inputs.T * weights @ inputs, inputs * (weights * targets)[:, None]
    redundancy = (gradients.reshape(10, 50, -1).sum(1) ** 2).sum(0) / (gradients**2).sum(0)
    gram += np.diag(
        4 * redundancy.clip(1, most_redundancy) + ridge.RELATIVE_PENALTY * gram.diagonal()
    )
    expected = np.linalg.solve(gram, gradients.sum(0))
    np.testing.assert_allclose(ridges["weights"][0, :count], expected, atol=1e-4)


@numba.njit
def remembered(records, indices, values):
    recent.forget(records[0], -2 * recent.REMEMBERED, 0)
    end = 0
    for at in range(len(indices)):
        recent.forget(records[0], end, indices[at] + 1)
        recent.put(records[0], indices[at], values[at])
        end = max(end, indices[at] + 1)
    return [recent.get(records[0], index) for index in range(end - recent.REMEMBERED, end)]


@numba.njit
def add_all(totals, records, end):
    recent.add_to(totals, records[0], end, len(totals))


@pytest.mark.parametrize("count", [300, 2000, 2007])
def test_recent_values_keep_their_changes_far_from_zero(count):
    rng = np.random.default_rng(count)
    values = 1e5 + rng.normal(size=count).cumsum()
    order = np.argsort(np.arange(count) + rng.uniform(0, 40, count))  # some come late
    known = order[(order % 100 > 30) | (order == count - 1)]
    expected = np.full(recent.REMEMBERED + count, np.nan)
    expected[recent.REMEMBERED + known] = values[known]
    records, newest_first = np.zeros(1, recent.RECENT), np.ones(recent.REMEMBERED)
    found = remembered(records, known, values[known])
    np.testing.assert_allclose(found, expected[count:], rtol=0, atol=0.04)
    add_all(newest_first, records, count)
    np.testing.assert_array_equal(newest_first[::-1], np.add(found, 1))


@numba.njit
def bound_of(histograms, values, side, coverage):
    for value in values:
        histogram.count(histograms[0], 2 * value + 1, 1.0)
    histogram.rescale(histograms[0], 1.0, 2.0)
    return histogram.bound(histograms[0], side, 1 - coverage)


@pytest.mark.parametrize("coverage", [0.2, 0.5, 0.95, 0.9975])
@pytest.mark.parametrize("side", [-1, 1])
def test_histogram_bounds_are_near_the_quantiles(side, coverage):
    values = np.random.default_rng(0).standard_t(3, 20_000) + 0.5
    found = bound_of(histograms := np.zeros(1, histogram.HISTOGRAM), values, side, coverage)
    knots = np.quantile(values, LEVELS[3:-3])
    assert histograms["knots"][0, 3:-3] == pytest.approx(knots, rel=0.03, abs=0.01)
    assert found == pytest.approx(np.quantile(side * values, coverage), rel=0.02, abs=0.005)
    assert bound_of(np.zeros(1, histogram.HISTOGRAM), values[:15], side, 0.95) == np.inf


@numba.njit
def rough_logs(values):
    store(values, 0, rough_log1p(larger(load(values, 0), -0.5)))
    return total(load(values, 0))


def test_lanes_compute_lane_by_lane():
    values = np.append([np.nan, -3, 0], np.geomspace(0.01, 1e6, 13)).astype(np.float32)
    expected = np.log1p(np.fmax(values, -0.5))
    assert rough_logs(values) == pytest.approx(values.sum())
    np.testing.assert_allclose(values, expected, atol=0.06)
