"""The default sets of classes, on classifiers as users have them."""

import numpy as np
import pandas as pd
import pytest

from stream_cp import Monitor
from tests.engine.streams import records


def rare_positives(size, seed=0, share=0.01):
    """A calibrated model's chances, and the labels."""
    rng = np.random.default_rng(seed)
    labels = (rng.random(size) < share).astype(int)
    log_odds = np.log(share / (1 - share)) + 2 * (rng.normal(size=size) + 2 * labels - 1)
    return 1 / (1 + np.exp(-log_odds)), labels


def long_tail(size, classes, seed=0):
    """A calibrated model of classes whose shares follow Zipf's law."""
    rng = np.random.default_rng(seed)
    shares = 1 / np.arange(1, classes + 1)
    labels = rng.choice(classes, size, p=shares / shares.sum())
    signs = rng.normal(size=(size, classes))
    signs[np.arange(size), labels] += 3.5
    odds = shares * np.exp(3.5 * signs)
    return odds / odds.sum(axis=1, keepdims=True), labels


def with_late_labels(monitor, chances, labels, batch):
    covered = []
    for ids in np.array_split(np.arange(len(labels)), len(labels) // batch):
        monitor.process(probability=chances[ids], ids=ids)
        covered.append(monitor.process(labels=labels[ids], ids=ids).covered)
    return np.concatenate(covered)


def test_a_rare_class_is_covered_as_promised():
    chances, labels = rare_positives(100_000)
    results = Monitor().process(probability=chances, labels=labels)
    for each in (0, 1):
        assert results.covered[labels == each].mean() == pytest.approx(0.9, abs=0.015)
    assert results.size.min() == 1
    assert results.size.mean() < 1.25


def test_so_it_is_with_labels_in_batches():
    chances, labels = rare_positives(200_000)
    covered = with_late_labels(Monitor(), chances, labels, 5000)[10_000:]
    for each in (0, 1):
        assert covered[labels[10_000:] == each].mean() == pytest.approx(0.9, abs=0.015)


def test_a_named_score_keeps_one_threshold():
    chances, labels = rare_positives(20_000)
    results = Monitor(score={"kind": "lac"}).process(probability=chances, labels=labels)
    assert results.covered.mean() == pytest.approx(0.9, abs=0.01)
    assert results.covered[labels == 1].mean() < 0.1


def test_no_set_is_empty_and_levels_are_nested():
    chances, labels = long_tail(4000, 3)
    monitor = Monitor(coverage=0.5, interval={"levels": [0.2, 0.9]})
    rows = monitor.process(probabilities=chances, labels=labels).predictions_table().to_pylist()
    for row in rows:
        narrow, wide = (set(row["set_by_level"][level]) for level in ("0.2", "0.9"))
        assert set() < narrow <= set(row["set"]) <= wide


def test_rare_ones_of_many_classes_share_a_threshold():
    chances, labels = long_tail(8000, 300)
    shared = Monitor().process(probabilities=chances, labels=labels)
    alone = Monitor(guarantee={"by_class": True}).process(probabilities=chances, labels=labels)
    for some in (labels == 0, (labels > 0) & (labels < 20), labels >= 20):
        assert shared.covered[some].mean() == pytest.approx(0.9, abs=0.03)
    assert shared.size[1000:].mean() < alone.size[1000:].mean() / 5


def test_common_classes_leave_no_scores_for_the_rare_ones_to_share():
    rng = np.random.default_rng(0)
    labels = rng.choice(30, 30_000, p=np.repeat([0.992 / 22, 0.001], [22, 8]))
    chances = rng.random((30_000, 30)) / 1000
    chances[np.arange(30_000), labels] += np.where(labels < 22, 0.9, 0.01) * rng.random(30_000)
    covered = Monitor().process(probabilities=chances, labels=labels).covered
    assert covered[3000:][labels[3000:] >= 22].mean() > 0.85


def test_a_missed_class_has_a_small_p_value():
    chances, labels = rare_positives(60_000)
    results = Monitor().process(probability=chances, labels=labels)
    positives = results.p_value[labels == 1]
    assert np.median(positives) == pytest.approx(0.5, abs=0.06)
    assert np.quantile(results.p_value[~results.covered], 0.99) < 0.2


@pytest.mark.parametrize(
    "columns",
    [
        lambda p: {"probabilities": p},
        lambda p: {"probabilities": p[:, None]},
        lambda p: {"probabilities": pd.DataFrame({"p": p})},
        lambda p: {"probabilities": p[:, None].tolist()},
        lambda p: {"probabilities": np.column_stack([1 - p, p])},
        lambda p: {"probability": p, "predictions": p.round()},
        lambda p: {
            "probability": [each if at % 2 else None for at, each in enumerate(p)],
            "probabilities": [
                None if at % 2 else {0: 1 - each, 1: each} for at, each in enumerate(p)
            ],
        },
    ],
)
def test_one_probability_gives_sets_over_both_classes(columns):
    chances, labels = rare_positives(600, share=0.3)
    expected = Monitor().process(probability=chances, labels=labels)
    assert {tuple(each) for each in expected.sets} == {("0",), ("1",), ("0", "1")}
    assert records(Monitor().process(labels=labels, **columns(chances))) == records(expected)


@pytest.mark.parametrize("field", ["probability", "probabilities"])
def test_single_events_give_the_same(field):
    chances, labels = rare_positives(300, share=0.3)
    monitor, expected = Monitor(), Monitor().process(probability=chances, labels=labels)
    for chance, label, classes, covered in zip(
        chances, labels, expected.sets, expected.covered, strict=True
    ):
        answer = monitor.predict(int(chance > 0.5), **{field: chance})
        assert (answer.set, label in answer) == (classes, covered)
        assert monitor.observe(label).covered == covered


def test_beside_the_forecast_of_a_number_a_probability_is_a_feature():
    results = Monitor().process([20.5] * 30, [21.5] * 30, probability=[0.3] * 30)
    assert (results.upper[-1], results.sets[-1]) == (21.5, None)


def test_any_label_but_the_positive_class_is_the_negative_one():
    chances, labels = rare_positives(2000, share=0.3)
    monitor = Monitor(score={"positive_class": "fraud"})
    named = monitor.process(probability=chances, labels=np.array(["fine", "fraud"])[labels])
    assert (named.covered == Monitor().process(probability=chances, labels=labels).covered).all()
    answer = monitor.predict(probability=0.001)
    assert (answer.set, "fine" in answer, "fraud" in answer) == (["not fraud"], True, False)
    assert monitor.observe("fine").covered


@pytest.mark.parametrize("chances", [[1.0, 0.0, 0.0], [1.0, 1e-20, 1e-30]])
def test_plain_aps_leaves_out_classes_with_no_chance(chances):
    monitor = Monitor(score={"kind": "aps", "randomized": False})
    assert monitor.process(probabilities=[chances] * 50, labels=[0] * 50).sets[-1] == ["0"]


@pytest.mark.parametrize(
    "settings", [{}, {"score": {"kind": "raps"}, "interval": {"levels": [0.5]}}]
)
def test_an_output_of_many_classes_is_the_same_after_its_wait(settings):
    chances, labels = long_tail(300, 150)
    names = np.array([f"c{each}" for each in range(150)])
    at_once, waiting = Monitor(**settings), Monitor(**settings)
    expected = at_once.process(probabilities=chances, classes=names, labels=names[labels])
    for row, label in enumerate(labels):
        waiting.process(probabilities=chances[row : row + 1], classes=names)
        if row % 60 == 0:
            waiting = Monitor.restore(waiting.snapshot())
        outcome = waiting.observe(names[label])
        assert (outcome.covered, outcome.p_value) == (expected.covered[row], expected.p_value[row])


def test_a_pending_prediction_of_1000_classes_takes_5_kb():
    chances, labels = long_tail(400, 1000)
    monitor, names = Monitor(), [f"class {each}" for each in range(1000)]
    monitor.process(probabilities=chances, classes=names, ids=np.arange(400))
    restored = Monitor.restore(monitor.snapshot())
    for each in (monitor, restored):
        assert each.engine.core["state.heap.words"].nbytes < 400 * 5000
    assert len(monitor.snapshot()) < 400 * 5000
    assert restored.process(labels=np.take(names, labels), ids=np.arange(400)).covered.all()


def test_an_unlisted_class_is_ranked_among_the_keys_latest_scores():
    chances, labels = long_tail(1500, 4)
    monitor = Monitor()
    monitor.process(probabilities=chances, labels=labels)
    for worse in range(3):  # each ties with those before it
        monitor.predict(probabilities=chances[0])
        assert 0 < monitor.observe("new").p_value < (worse + 1) / 1001


def test_a_restore_with_sets_pending_changes_nothing_and_one_threshold_can_take_over():
    chances, labels = long_tail(1500, 4)
    steady, restarted = Monitor(), Monitor()
    for rows in np.split(np.arange(1500), 5):
        restarted = Monitor.restore(restarted.snapshot())
        for monitor in (steady, restarted):
            monitor.process(probabilities=chances[rows], ids=rows)
            monitor.process(labels=labels[rows[9:]], ids=rows[9:])
    assert steady.snapshot() == restarted.snapshot()
    marginal = Monitor.restore(steady.snapshot(), score={"kind": "lac"})
    assert 0.87 < marginal.process(probabilities=chances, labels=labels).covered.mean() < 0.96
