"""Bands for whole paths and intervals for totals, on random walks."""

import numpy as np
import pytest
from scipy import stats

from stream_cp import Monitor
from stream_cp.config import parse_config
from stream_cp.engine import Engine
from stream_cp.errors import ConfigError
from tests.pools.test_calibration import walks

BOTH = {"paths": True, "totals": [3, 12]}
LATE = slice(30, None)


@pytest.fixture(scope="module")
def played():
    panel, steps = walks(150, 80, 12)
    return panel, steps[:, None], panel.run(interval=BOTH)


def test_whole_paths_are_covered_by_a_band_narrower_than_bonferronis(played):
    panel, steps, ends = played
    lower, upper, labels = ends["path_lower"][LATE], ends["path_upper"][LATE], panel.labels[LATE]
    assert ((lower <= labels) & (labels <= upper)).all(axis=2).mean() == pytest.approx(
        0.9, abs=0.02
    )
    bonferroni = 2 * stats.norm.isf(0.05 / 12) * steps * np.sqrt(np.arange(1, 13))
    assert ((upper - lower) / bonferroni).mean() < 0.95
    assert (ends["path_lower"] <= ends["lower"])[1:].all()


@pytest.mark.parametrize("count", BOTH["totals"])
def test_a_total_is_on_its_last_horizon_and_has_the_true_width(played, count):
    panel, steps, ends = played
    lower, upper = (ends[f"total_{count}_{end}"][LATE] for end in ("lower", "upper"))
    assert np.isnan(np.delete(lower, count - 1, axis=2)).all()
    lower, upper = lower[:, :, count - 1], upper[:, :, count - 1]
    sums = panel.labels[LATE, :, :count].sum(axis=2)
    assert ((lower <= sums) & (sums <= upper)).mean() == pytest.approx(0.9, abs=0.025)
    spread = steps.T * np.sqrt((np.arange(1, count + 1) ** 2).sum())
    assert ((upper - lower) / spread).mean() == pytest.approx(3.29, rel=0.1)


def test_horizons_that_come_longest_first_are_summed_from_the_shortest():
    panel, _ = walks(60, 40, 6)
    columns = panel.columns()
    order = np.lexsort((-columns["horizon"], columns["key"], columns["timestamp"]))
    engine = Engine(parse_config({"interval": {"totals": [2]}}))
    table = engine.process(
        {name: each[order] for name, each in columns.items()}
    ).predictions_table()
    lower, upper = (
        np.asarray(table[f"total_2_{end}"], float).reshape(panel.labels.shape)[10:, :, -1]
        for end in ("lower", "upper")
    )
    sums = panel.labels[10:, :, :2].sum(axis=2)
    assert ((lower <= sums) & (sums <= upper)).mean() == pytest.approx(0.9, abs=0.03)


def test_an_upper_bound_alone_by_a_named_method():
    panel, _ = walks(60, 70, 4)
    ends = panel.run(interval={"paths": True, "sides": "upper"}, calibrator={"method": "window"})
    assert (ends["path_lower"][1:] == -np.inf).all()
    covered = (panel.labels <= ends["path_upper"]).all(axis=2)[LATE]
    assert covered.mean() == pytest.approx(0.9, abs=0.03)


def test_a_single_prediction_has_them_too():
    monitor = Monitor(interval={"paths": True, "totals": [2]})
    monitor.process(**walks(20, 30, 2)[0].columns())
    first, second = (monitor.predict(200.0, key="new", horizon=ahead) for ahead in (1, 2))
    assert -np.inf < first.path_lower <= first.lower < first.upper <= first.path_upper < np.inf
    assert first.totals is None
    assert second.totals[2][0] < 400 < second.totals[2][1]


def test_the_first_path_of_a_new_pool_has_no_total():
    monitor = Monitor(interval={"totals": [2]})
    totals = [monitor.predict(200.0, horizon=ahead).totals for ahead in (1, 2, 3) * 2]
    assert totals == [None, None, None, None, {2: (-np.inf, np.inf)}, None]


def test_paths_leave_the_intervals_of_a_fleet_that_began_as_one_key_as_they_are():
    keys = ["first"] * 2000 + list(map(str, range(40))) * 20
    labels = np.random.default_rng(0).normal(size=len(keys))
    plain, with_paths = (
        Monitor(interval=each).process(np.zeros(len(keys)), labels, keys=keys).upper
        for each in ({}, BOTH)
    )
    assert np.array_equal(plain, with_paths)


def test_totals_must_rise():
    with pytest.raises(ConfigError, match=r"interval\.totals"):
        parse_config({"interval": {"totals": [7, 7]}})


@pytest.mark.parametrize(
    ("paths", "count", "expected"),
    [
        ([[1, 5, 6, 2, 3, 4]] * 2, 3, [[], [3]]),  # as text sorts 1, 10, 11, 2
        ([[3, 2, 1]] * 2, 1, [[], [1]]),
        ([[1, 2, 3, 4], [1, 3, 4, 2], [1, 2, 3, 4]], 3, [[3], [2], [3]]),
        ([[1, 2, 3, 4], [1, 3, 4], [1, 3, 4], [1, 2, 3]], 3, [[3], [], [], [3]]),
        ([[2, 4, 6]] * 2, 2, [[], [4]]),
        ([[1, 2, 3], [1, 2, 5], [1, 4, 5], [1, 2, 3]], 3, [[3], [5], [5], [3]]),  # working days
    ],
)
def test_a_total_waits_for_the_shortest_horizons(paths, count, expected):
    monitor = Monitor(interval={"totals": [count]})
    monitor.process(**walks(20, 30, 7)[0].columns())
    found = [
        [ahead for ahead in path if monitor.predict(200.0, key="new", horizon=ahead).totals]
        for path in paths
    ]
    assert found == expected
