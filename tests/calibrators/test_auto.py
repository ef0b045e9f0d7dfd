"""What `auto` promises beyond the contract of every calibrator."""

import numpy as np
import pytest
from scipy.special import softmax

from stream_cp import Monitor
from tests.calibrators.streams import fight, interval_score, monitor_for, noise, play

SIZE = 6000
TIME = np.arange(SIZE)


def autoregression(weight, shocks):
    values = shocks.copy()
    for t in range(1, len(values)):
        values[t] += weight * values[t - 1]
    return values


def gain_over_window(labels, predictions=None, delay=0, **settings):
    """`auto`'s interval score over that of a plain window of signed residuals."""
    window = monitor_for("window", score={"kind": "signed"})
    played = [play(each, labels, predictions, delay) for each in (Monitor(**settings), window)]
    return interval_score(played[0], labels, 1000) / interval_score(played[1], labels, 1000)


@pytest.mark.parametrize("delay", [0, 25])
@pytest.mark.parametrize(("kind", "tails"), [("signed", 2), ("absolute", 1)])
def test_misses_stay_within_the_bound_against_an_adversary(kind, tails, delay):
    misses = fight(Monitor(score={"kind": kind}), 20_000, delay)
    assert 0.1 * 20_000 < misses <= 0.1 * 20_000 + tails * (151 + 3 * delay)


ORDINARY = {
    "heavy tails": np.random.default_rng(0).standard_cauchy(SIZE),
    "level shift": noise(SIZE) + 1000 * (TIME > 3000),
    "errors explode": noise(SIZE) * np.where(TIME > 3000, 1e4, 1),
    "errors vanish": noise(SIZE) * np.where(TIME > 3000, 1e-4, 1),
    "was perfect": noise(SIZE) * (TIME > 3000),
    "ramp": TIME * 1.0,
    "growth": 1.01**TIME,
    "random walk": noise(SIZE).cumsum(),
    "two values": np.sign(noise(SIZE)),
    "intermittent": np.maximum(noise(SIZE) - 1.2, 0),
    "huge bias": 1e9 + noise(SIZE),
}


@pytest.mark.parametrize("delay", [0, 50])
@pytest.mark.parametrize("coverage", [0.5, 0.9, 0.995])
@pytest.mark.parametrize("name", ORDINARY)
def test_intervals_stay_finite_and_never_empty(name, coverage, delay):
    played = play(Monitor(coverage=coverage), ORDINARY[name], delay=delay)
    window = play(monitor_for("window", coverage=coverage), ORDINARY[name], delay=delay)
    np.testing.assert_array_equal(np.isfinite(played.width), np.isfinite(window.width))
    assert not played.empty.any()
    # Growth by 26 powers of ten restarts the model twice. Rounding decides how many that misses.
    at_once = 0.02 if name == "growth" else 0.015
    assert played.covered.mean() > coverage - (0.06 if delay else at_once)


@pytest.mark.parametrize("delay", [0, 50])
def test_a_perfect_model_is_always_covered(delay):
    values = 100 * noise(SIZE).cumsum()
    played = play(Monitor(), values, values, delay)
    assert played.covered.all()
    assert not played.width[100:].any()


def test_a_model_that_turns_perfect_is_soon_always_covered():
    assert play(Monitor(), (5 + noise(SIZE)) * (TIME < 3000)).covered[3016:].all()


def test_the_usual_label_of_an_intermittent_series_is_always_covered():
    labels = ORDINARY["intermittent"]
    assert play(Monitor(), labels).covered[(labels == 0) & (TIME > 50)].all()


@pytest.mark.parametrize(("count", "recovered"), [(1, 10), (12, 150)])
@pytest.mark.parametrize("column", ["label", "prediction"])
def test_it_recovers_quickly_from_wild_values(column, count, recovered):
    columns = {"prediction": noise(SIZE, 1), "label": noise(SIZE, 1) + noise(SIZE)}
    columns[column][3000 : 3000 + count] = 1e12
    width = play(Monitor(), columns["label"], columns["prediction"]).width
    assert width[3000 + recovered :].max() < 6


def test_the_window_grows_with_the_coverage():
    played = play(Monitor(coverage=0.9995), noise(200_000))
    assert np.isfinite(played.width[2000:]).all()
    assert 1 - played.covered.mean() == pytest.approx(0.0005, rel=0.25)


@pytest.mark.parametrize("delay", [0, 50])
def test_it_costs_little_where_there_is_nothing_to_learn(delay):
    assert gain_over_window(noise(SIZE), delay=delay) < 1.015


def test_it_learns_correlated_errors():
    best = np.sqrt(1 - 0.9**2)
    assert gain_over_window(autoregression(0.9, noise(SIZE))) < 1.05 * best


def test_it_learns_that_errors_grow_with_the_prediction():
    predictions = np.exp(0.7 * noise(SIZE, 1))
    assert gain_over_window(predictions * (1 + 0.2 * noise(SIZE)), predictions, delay=50) < 0.8


def test_it_reads_late_labels_from_the_predictions():
    labels = autoregression(0.8, noise(SIZE)).cumsum()
    assert gain_over_window(labels, np.append(0, labels[:-1]), delay=50) < 0.65


@pytest.mark.parametrize("period", [7, 24, 96, 288])
@pytest.mark.parametrize("delay", [0, 50])
def test_it_finds_a_season(period, delay):
    labels = 5 * np.resize(noise(period, 1), SIZE) + noise(SIZE)
    assert gain_over_window(labels, delay=delay) < (0.6 if 3 * period < delay else 0.45)


def test_a_season_survives_missing_and_shuffled_labels():
    rng = np.random.default_rng(0)
    labels = 5 * np.resize(noise(24, 1), SIZE) + noise(SIZE)
    labelled = TIME[rng.random(SIZE) < 0.7]
    order = np.argsort(np.append(TIME, labelled + 20 * rng.random(len(labelled))))
    is_label, ids = order >= SIZE, np.append(TIME, labelled)[order]
    predictions = np.ma.masked_where(is_label, np.zeros(len(ids)))
    results = Monitor().process(predictions, np.ma.masked_where(~is_label, labels[ids]), ids=ids)
    assert np.median(results.issued["size"][2000:]) < 5  # without the season, about 16
    assert results.outcomes["covered"].mean() == pytest.approx(0.9, abs=0.01)


def test_a_full_key_takes_under_100_kb_and_a_new_one_far_less():
    def bytes_a_key(labels):
        monitor = Monitor(limits={"settled_ids": 1})
        monitor.process(
            np.zeros(20 * labels), noise(20 * labels), keys=np.arange(20).repeat(labels)
        )
        return len(monitor.snapshot()) / 20

    assert bytes_a_key(10) < 15_000
    assert bytes_a_key(3000) < 100_000


def classifier(sharpness):
    """Probabilities that overstate their confidence by `sharpness`, and the true classes."""
    rng = np.random.default_rng(0)
    logits = 3 * rng.normal(size=(SIZE, 10))
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    return {"probabilities": softmax(sharpness * logits, axis=1), "labels": labels}


@pytest.mark.parametrize("sharpness", [1, 2])
def test_sets_of_classes_are_as_small_as_a_plain_windows(sharpness):
    auto, window = (
        monitor_for(method).process(**classifier(sharpness)).outcomes[500:]
        for method in ("auto", "window")
    )
    assert auto["covered"].mean() == pytest.approx(0.9, abs=0.005)
    assert auto["size"].mean() < 1.03 * window["size"].mean()


@pytest.mark.parametrize("scores", [TIME * 1.0, 1.03**TIME, (TIME // 50) ** 3.0])
def test_the_bound_holds_for_bare_scores_that_keep_rising(scores):
    assert (~Monitor().process(score=scores).covered).sum() <= 0.1 * SIZE + 151


def test_it_follows_the_scale_of_quantile_forecasts():
    labels = noise(SIZE) * np.exp(autoregression(0.99, 0.15 * noise(SIZE, 1)))
    band = {"quantile_low": np.full(SIZE, -1.0), "quantile_high": np.full(SIZE, 1.0)}
    auto, window = (monitor_for(each).process(labels=labels, **band) for each in ("auto", "window"))
    assert not auto.empty.any()
    assert auto.covered[500:].mean() == pytest.approx(0.9, abs=0.01)
    scores = [interval_score(each, labels) for each in (auto, window)]
    assert scores[0] < 0.75 * scores[1]


def test_the_gauge_shows_how_much_the_controller_widens():
    monitor = Monitor()
    monitor.process(np.zeros(500), noise(500))
    calm = monitor.engine.keys()["widening"][0]
    monitor.process(np.zeros(30), 10.0 ** np.arange(30))
    assert abs(calm) < 0.1 < monitor.engine.keys()["widening"][0]


def patchwork(rng):
    """Stretches of very different kinds and sizes, one after another."""
    kinds = [np.zeros, np.ones, np.arange, rng.standard_cauchy, lambda n: np.resize([1, -1, 0], n)]
    sizes = rng.choice([1, 5, 40, 600], 30)
    powers = rng.choice([-200, -20, -3, 0, 0, 0, 3, 20, 90], 30)
    stretches = zip(rng.choice(kinds, 30), sizes, powers, strict=True)
    return np.resize(np.concatenate([kind(n) * 10.0**power for kind, n, power in stretches]), SIZE)


@pytest.mark.parametrize("seed", range(25))
def test_the_bound_holds_and_no_interval_is_empty_on_a_patchwork(seed):
    rng = np.random.default_rng(seed)
    predictions, delay = patchwork(rng), rng.choice([0, 3, 60])
    played = play(Monitor(), predictions + patchwork(rng), predictions, delay)
    assert (played.lower <= played.upper).all()
    assert not played.empty.any()
    assert (~played.covered).sum() <= 0.1 * SIZE + 2 * (151 + 3 * delay)
