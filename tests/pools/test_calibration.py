"""Pooled calibration, on panels whose right answers are known."""

import numpy as np
import pytest

from benchmarks.forecasts import stream
from benchmarks.panels import Panel, counts, growing, interval_score, judge, split_conformal
from stream_cp import Monitor
from stream_cp.config import parse_config
from stream_cp.engine import Engine
from stream_cp.native.entries import run_compiled
from stream_cp.native.pointers import record_at
from stream_cp.native.simd import load
from stream_cp.pools import history, regression

ALONE = {"calibrator": {"pool": False}}


def walks(series=100, cutoffs=40, horizons=6, seed=0):
    """Random walks of many sizes, forecast by their last value, and each series' step size."""
    random = np.random.default_rng(seed)
    steps = np.exp(random.normal(0, 2, series))
    values = steps * (200 + random.normal(size=(cutoffs + horizons, series)).cumsum(axis=0))
    labels = np.stack([values[1 + ahead :][:cutoffs] for ahead in range(horizons)], axis=2)
    return Panel(np.repeat(values[:cutoffs, :, None], horizons, axis=2), labels), steps


def fit(address, inputs, targets, prior, penalties):
    ridge = record_at(address, regression.REGRESSION)
    for start in range(0, len(targets), 20):
        for at in range(start, start + 20):
            residual = targets[at] - regression.predict(ridge, load(inputs, 16 * at))
            regression.add_example(ridge.batch, load(inputs, 16 * at), residual, 1.0)
        regression.close_batch(ridge, 0.3, ridge.batch.residual / ridge.batch.weight, 1.0)
        regression.refit(ridge, prior, penalties, 1.0)


def count_moves(seasons, series, labels):
    for label in labels:
        own = series[0]
        history.add_entry(own, label, np.nan)
        history.count_moves(seasons[0], own.rises, own.falls, own.count)


def test_seasons_count_how_often_moves_agree_at_each_lag():
    labels, seasons = np.random.default_rng(0).integers(4, size=150), np.zeros(1, history.SEASONS)
    run_compiled(count_moves, seasons, np.zeros(1, history.HISTORY), labels.astype(float))
    moves, lags = np.sign(np.diff(labels)), range(history.LAGS)
    assert list(seasons["agreed"][0]) == [moves[lag:] @ moves[: len(moves) - lag] for lag in lags]
    assert list(seasons["compared"][0]) == [len(moves) - lag for lag in lags]


def test_the_regression_is_generalised_least_squares():
    random, ridge = np.random.default_rng(0), np.zeros(1, regression.REGRESSION)
    inputs, targets = random.normal(1, size=(60, 16)).astype(np.float32), random.normal(size=60)
    prior, penalties = random.normal(size=16), random.uniform(1, 30, 16)
    run_compiled(fit, ridge.ctypes.data, inputs.ravel(), targets, prior, penalties)
    # With this, the mean of 20 examples is worth 20 / (1 + 0.3 * 19) of them.
    covariance = np.eye(60) + np.kron(np.eye(3), np.full((20, 20), 0.3 * 19 / 20))
    weighted = np.linalg.solve(covariance, inputs).T
    system = weighted @ inputs + np.diag(penalties)
    expected = np.linalg.solve(system, weighted @ targets + penalties * prior)
    assert ridge["weights"][0] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(("series", "tables"), [(10, 10), (100, 1)])
@pytest.mark.parametrize("grows", [False, True])
def test_short_tables_are_as_sharp_as_split_conformal_from_the_second_cutoff(series, tables, grows):
    figures = []
    for seed in range(tables):
        panel = walks(series, 4 * 28, 28, seed)[0].apart()
        if not grows:
            noise = np.random.default_rng(seed).normal(size=panel.labels.shape)
            panel = Panel(panel.predictions, panel.predictions * (1 + noise / 20))
        ends, peer = panel.run(1 / 28), split_conformal(panel)
        for scored in (slice(1, 2), slice(1, None)):
            score, coverage = judge(panel, **ends, scored=scored)
            figures.append((score / judge(panel, *peer, scored)[0], coverage.mean()))
    ratios, coverages = np.reshape(figures, (tables, 2, 2)).mean(axis=0).T
    assert ratios.max() < 1.1
    assert coverages[1] == pytest.approx(0.9, abs=0.05)


def test_horizons_whose_first_labels_are_still_to_come_are_covered():
    labels = np.random.default_rng(7).normal(size=(48, 300)).cumsum(axis=0) + 100
    spans = np.lib.stride_tricks.sliding_window_view(labels, 29, axis=0)
    panel = Panel(np.repeat(spans[..., :1], 28, axis=2), spans[..., 1:])
    assert judge(panel, **panel.run(), scored=slice(6, None))[1].mean() > 0.87


def test_one_series_with_many_overlapping_horizons_is_covered():
    panels = [walks(1, 150, 28, seed)[0] for seed in range(40)]
    coverages = [judge(each, **each.run(), scored=slice(30, None))[1].mean() for each in panels]
    assert 0.87 < np.mean(coverages) < 0.92


@pytest.mark.parametrize("claimed", [0.3, 1, 4])
def test_a_models_wrong_spread_is_corrected_once_and_not_twice(claimed):
    labels = 50 + np.random.default_rng(6).normal(size=(6, 100, 4))
    panel = Panel(np.full(labels.shape, 50.0), labels)
    ends = panel.run(1 / 4, {"prediction": panel.predictions, "scale": claimed + 0 * labels})
    widths = (ends["upper"] - ends["lower"]).mean(axis=(1, 2))
    assert widths[1:] == pytest.approx(3.29, rel=0.3)


@pytest.mark.parametrize("has_times", [False, True])
@pytest.mark.parametrize("form", ["point", "quantiles"])
def test_many_new_keys_are_covered_from_their_second_event(form, has_times):
    keys, rounds = 1000, 10
    day, key = np.divmod(np.arange(keys * rounds), keys)
    times = {"timestamp": 1.7e9 + 86_400 * day, "target_time": 1.7e9 + 86_400 * (day + 1)}
    columns = stream(form, len(key), seed=1) | {"key": key} | (times if has_times else {})
    results = Monitor().process(**columns)
    covered = (results.lower <= columns["label"]) & (columns["label"] <= results.upper)
    by_round = covered.reshape(rounds, keys).mean(axis=1)[1:]
    assert by_round[0] > 0.84
    assert 0.85 < by_round.mean() < 0.92


def test_a_pool_of_series_that_are_all_alike_is_covered_in_its_first_rounds():
    rng, monitor, keys, covered = np.random.default_rng(5), Monitor(), np.arange(2000), []
    predictions = rng.lognormal(5, 0.3, len(keys))
    for _ in range(10):
        labels = predictions + rng.normal(size=len(keys))
        issued = monitor.process(prediction=predictions, key=keys, id=keys)
        monitor.process(label=labels, id=keys)
        covered.append(np.mean((issued.lower <= labels) & (labels <= issued.upper)))
    assert 0.88 < np.mean(covered[3:]) < 0.91


def test_short_series_get_nearly_the_true_intervals():
    panel, steps = walks(200)
    reach = 1.645 * steps[:, None] * np.sqrt(np.arange(1, 7))
    best, _ = judge(panel, panel.predictions - reach, panel.predictions + reach)
    ends = panel.run()
    score, coverage = judge(panel, **ends)
    assert np.isfinite(ends["upper"][1:]).all()
    assert score < 1.07 * best
    assert coverage == pytest.approx(0.9, abs=0.02)
    assert np.isinf(panel.run(**ALONE)["upper"][:9]).all()


@pytest.mark.parametrize(
    ("panel", "share"), [(growing(150), 0.85), (counts(60, 120), 0.99)], ids=["growth", "counts"]
)
def test_pooling_beats_each_series_alone_even_once_that_is_bounded(panel, share):
    late, settings = slice(-12, None), {"interval": {"minimum": 0}}
    unit = np.abs(panel.labels - panel.predictions).mean(axis=(0, 2), keepdims=True)
    pooled, alone = (
        (interval_score(**panel.run(**settings, **more), labels=panel.labels) / unit)[late].mean()
        for more in ({}, ALONE)
    )
    assert pooled < share * alone


@pytest.mark.parametrize("proportional", [True, False])
def test_a_new_series_is_covered_from_its_first_forecast(proportional):
    random, monitor = np.random.default_rng(1), Monitor()

    def draw(sizes):
        noise = random.normal(size=len(sizes)) * (sizes / 20 if proportional else 3.0)
        return {"prediction": sizes, "label": sizes + noise}

    sizes = np.exp(random.normal(5, 1.5, 1100))
    monitor.process(key=np.tile(np.arange(100), 30), **draw(np.tile(sizes[:100], 30)))
    widths = []
    for key, (prediction, label) in enumerate(zip(*draw(sizes[100:]).values(), strict=True)):
        interval = monitor.predict(prediction, key=f"new {key}")
        widths.append(
            (label in interval, interval.width / (prediction / 20 if proportional else 3))
        )
    covered, width = np.mean(widths, axis=0)
    assert 0.87 < covered < 0.96
    assert width < 4.3  # 3.29 if the spread were known


def test_segments_change_no_interval_when_new_keys_join_an_old_one():
    rng = np.random.default_rng(0)
    keys, labels = np.r_[np.zeros(5000, int), np.arange(800) % 40 + 1], rng.normal(size=5800)
    plain, watched = (
        monitor.process(np.zeros(5800), labels, keys=keys).upper
        for monitor in (Monitor(), Monitor(drift={"segments": ["region"]}))
    )
    assert np.isinf(plain[5000:]).sum() < 40
    np.testing.assert_array_equal(watched, plain)


def test_one_wild_key_does_not_spoil_the_others():
    panel, _ = walks(30, 60)
    random, wild = np.random.default_rng(2), Panel(*(each.copy() for each in panel))
    wild.labels[:, 0] = random.standard_cauchy((60, 6)) * 10.0 ** random.integers(0, 60, (60, 6))
    others = Panel(*(each[:, 1:] for each in panel))
    calm, disturbed = (
        judge(others, **{end: values[:, 1:] for end, values in each.run().items()})[0]
        for each in (panel, wild)
    )
    assert disturbed < 1.02 * calm


def test_a_pool_of_unrelated_models_costs_a_mature_key_under_two_percent():
    random, size = np.random.default_rng(3), 4000
    steps, noise = np.arange(size), random.normal(size=(8, size))
    errors = [
        noise[0],
        1e4 * random.standard_t(3, size),
        random.exponential(size=size) / 1000,
        np.convolve(noise[3], 0.9 ** np.arange(60))[:size],
        np.convolve(noise[4], (-0.8) ** np.arange(60))[:size],
        5 * np.sin(steps * 2 * np.pi / 100) + noise[5],
        noise[6] * np.exp(np.sin(steps / 50)),
        random.uniform(-1, 1, size) + 7,
    ]
    labels = np.transpose(errors)[:, :, None]
    panel = Panel(np.zeros(labels.shape), labels)
    pooled, alone = (
        interval_score(**panel.run(**settings), labels=labels)[1000:].mean(axis=(0, 2))
        for settings in ({}, ALONE)
    )
    assert (pooled < 1.02 * alone).all(), pooled / alone


def test_without_the_pool_a_key_is_as_if_alone():
    panel, _ = walks(5, 60, 1)
    first = Panel(*(each[:, :1] for each in panel))
    assert panel.run(**ALONE)["upper"][:, :1].tolist() == first.run()["upper"].tolist()


def test_the_p_value_agrees_with_a_pooled_interval():
    outcomes = Engine(parse_config({})).process(walks(50, 20)[0].columns()).outcomes_table()
    bounded = np.isfinite(outcomes["upper"])
    covered, p_values = (np.asarray(outcomes[name])[bounded] for name in ("covered", "p_value"))
    assert p_values[~covered].max() <= 0.1 + 1e-6 <= p_values[covered].min() + 2e-6


def test_batches_and_restarts_change_nothing():
    config = parse_config({"interval": {"paths": True, "totals": [2, 4]}})
    columns, fields = (
        growing(24, 40, 4).columns(),
        ["lower", "upper", "path_upper", "total_2_lower"],
    )
    expected = Engine(config).process(columns).predictions_table().select(fields).to_pylist()
    engine, rows = Engine(config), []
    for some in np.split(np.arange(len(expected)), np.arange(1, 16) * 251):
        results = engine.process({name: values[some] for name, values in columns.items()})
        rows += results.predictions_table().select(fields).to_pylist()
        engine = Engine.restore(engine.snapshot())
    assert rows == expected


def test_the_pool_can_be_switched_off_and_on_in_stored_state():
    panel, _ = walks(20, 60, 1)
    past, today = Panel(*(each[:59] for each in panel)), Panel(*(each[59:] for each in panel))
    engine = Engine(parse_config({}))
    engine.process(past.columns())
    for settings in (ALONE, {}):
        engine = Engine.restore(engine.snapshot(), parse_config(settings))
        results = Engine.restore(engine.snapshot()).process(today.columns(first=59))
        assert np.isfinite(results.predictions_table()["upper"]).all()


def test_in_a_crowded_pool_longer_horizons_keep_no_window_and_are_covered():
    panel, _ = walks(150, 60, 28)
    engine = Engine(parse_config({}))
    table = engine.process(panel.columns()).predictions_table()
    ends = (np.asarray(table[end]).reshape(panel.labels.shape) for end in ("lower", "upper"))
    assert judge(panel, *ends)[1] == pytest.approx(0.9, abs=0.04)
    keys = engine.keys()
    is_shortest = np.array([name.horizon == "1" for name in keys["names"]])
    assert (keys["scores"][is_shortest] == 59).all()
    assert not keys["scores"][~is_shortest].any()


def test_quantiles_that_all_but_touch_do_not_widen_the_others():
    random, shape = np.random.default_rng(5), (4, 10, 28)
    cutoff, key, ahead = np.indices(shape).reshape(3, -1)
    half = np.where(random.random(len(key)) < 0.2, 1e-5, 1.6)
    columns = {
        "key": key,
        "horizon": ahead + 1,
        "timestamp": 28 * 86400 * cutoff,
        "target_time": 86400 * (28 * cutoff + ahead + 1),
        "quantile_low": 10 - half,
        "quantile_high": 10 + half,
        "label": random.normal(10, 1, len(key)),
    }
    table = Engine(parse_config({})).process(columns).predictions_table()
    widths = (np.asarray(table["upper"]) - np.asarray(table["lower"]))[cutoff > 0]
    assert widths.mean() < 1.5 * 3.29
