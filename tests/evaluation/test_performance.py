import json

import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn import metrics

from stream_cp import Monitor
from stream_cp.engine import Engine
from stream_cp.evaluation import Evaluation, Figures, evaluated

QUICK = {"calibrator": {"method": "window"}}


def binary(size, centre=0.0, spread=2.0, seed=0):
    random = np.random.default_rng(seed)
    chances = expit(random.normal(centre, spread, size))
    return chances, (random.random(size) < chances).astype(int)


def table(chances):
    return np.column_stack([1 - chances, chances])


def recorded(batch=10**9, settings=QUICK, classes=None, **columns):
    monitor = Monitor(**settings)
    figures, named = Figures(monitor.config), {"classes": classes} if classes else {}
    for start in range(0, len(columns["labels"]), batch):
        part = {name: column[start : start + batch] for name, column in columns.items()}
        figures.record(monitor.process(**part, **named))
    return figures


def reference(chances, labels, threshold=0.5):
    return {
        "accuracy": metrics.accuracy_score(labels, chances >= threshold),
        "auc": metrics.roc_auc_score(labels, chances),
        "average_precision": metrics.average_precision_score(labels, chances),
        "precision": metrics.precision_score(labels, chances >= threshold),
        "recall": metrics.recall_score(labels, chances >= threshold),
        "log_loss": metrics.log_loss(labels, chances),
        "brier": metrics.brier_score_loss(labels, chances),
    }


@pytest.mark.parametrize(
    ("centre", "spread", "digits", "threshold"),
    [(0, 2, 20, 0.5), (-5.5, 1.5, 20, 0.05), (0, 2, 1, 0.3), (0, 12, 20, 0.5)],
    ids=["balanced", "rare", "ties", "confident"],
)
def test_a_binary_classifier_has_the_figures_of_scikit_learn(centre, spread, digits, threshold):
    chances, labels = binary(40_000, centre, spread)
    chances, keys = chances.round(digits), np.arange(40_000) % 3
    settings = QUICK | {"performance": {"threshold": threshold}}
    summary = recorded(
        7000, settings, probabilities=table(chances), labels=labels, keys=keys
    ).summary()
    assert json.loads(json.dumps(summary, allow_nan=False)) == summary
    assert summary["performance"] == pytest.approx(reference(chances, labels, threshold), abs=0.002)
    assert summary["by_class"]["1"]["labels"] == labels.sum()
    for entry in summary["by_key"]:
        own = keys == int(entry["key"])
        expected = reference(chances[own], labels[own], threshold)
        assert entry["performance"] == pytest.approx(expected, abs=0.002)


def test_scores_that_crowd_together_still_rank():
    chances, labels = binary(30_000)
    squeezed = 0.4999 + chances / 5000
    figures = recorded(probabilities=table(squeezed), labels=labels).overall()["performance"]
    assert figures == pytest.approx(reference(squeezed, labels), abs=0.002)


def test_each_of_many_classes_is_held_against_the_rest():
    random, names = np.random.default_rng(0), ["ant", "bee", "cat", "dog"]
    chances = softmax(random.normal([2, 0, 0, -2], 1.5, (20_000, 4)), axis=1)
    labels = (chances.cumsum(axis=1) < random.random((20_000, 1))).sum(axis=1)
    overall = recorded(
        3000, classes=names, probabilities=chances, labels=np.take(names, labels)
    ).overall()
    decided, hot = chances.argmax(axis=1), np.eye(4)[labels]
    assert overall["performance"] == pytest.approx(
        {
            "accuracy": (decided == labels).mean(),
            "auc": metrics.roc_auc_score(labels, chances, multi_class="ovr"),
            "average_precision": metrics.average_precision_score(hot, chances),
            "precision": metrics.precision_score(labels, decided, average="macro"),
            "recall": metrics.recall_score(labels, decided, average="macro"),
            "log_loss": metrics.log_loss(labels, chances),
            "brier": metrics.brier_score_loss(labels, chances),
        },
        abs=0.002,
    )
    for at, name in enumerate(names):
        expected = reference(chances[:, at], labels == at) | {
            "precision": metrics.precision_score(labels == at, decided == at),
            "recall": metrics.recall_score(labels == at, decided == at),
        }
        del expected["accuracy"]
        assert overall["by_class"][name]["performance"] == pytest.approx(expected, abs=0.002)


def test_a_class_that_is_not_listed_had_no_chance():
    outputs = [{"a": 0.9, "b": 0.1}, {"b": 0.6, "c": 0.4}, {"a": 0.2, "c": 0.8}, {"b": 1.0}]
    overall = recorded(probabilities=outputs, labels=["a", "a", "c", "b"]).overall()
    expected = metrics.roc_auc_score([1, 1, 0, 0], [0.9, 0, 0.2, 0])
    assert overall["by_class"]["a"]["performance"]["auc"] == expected


def test_too_many_classes_to_rank_give_no_ranking():
    random = np.random.default_rng(0)
    chances, labels = random.dirichlet(np.ones(100), 500), random.integers(100, size=500)
    figures = recorded(probabilities=chances, labels=labels).overall()["performance"]
    assert figures["log_loss"] == pytest.approx(-np.log(chances[np.arange(500), labels]).mean())
    assert "auc" not in figures


def test_batches_change_nothing_and_replicas_add_up():
    chances, labels = binary(30_000)
    whole, cut = (
        recorded(size, probabilities=table(chances), labels=labels) for size in (10**9, 777)
    )
    assert whole.summary() == cut.summary()
    first, second = (
        recorded(probabilities=table(chances[at::2]), labels=labels[at::2]) for at in (0, 1)
    )
    first.merge(second)
    assert first.overall()["performance"] == pytest.approx(whole.overall()["performance"], abs=1e-9)


def test_errors_by_version_and_group():
    random = np.random.default_rng(0)
    versions, groups = random.choice(["old", "new"], 2000), random.choice(["x", "y"], 2000)
    errors = random.normal(1, 1 + (versions == "old"))
    columns = {"model_versions": versions, "groups": groups, "predictions": np.full(2000, 5.0)}
    summary = recorded(300, labels=5 + errors, **columns).summary()
    for part, field, values in (
        ("by_version", "model_version", versions),
        ("by_group", "group", groups),
    ):
        assert len(summary[part]) == 2
        for entry in summary[part]:
            own = errors[values == entry[field]]
            expected = {"mae": abs(own).mean(), "rmse": (own**2).mean() ** 0.5, "bias": own.mean()}
            assert entry["performance"] == pytest.approx(expected)


def test_one_class_alone_gets_a_word():
    chances, labels = binary(200)
    assert not recorded(probabilities=table(chances), labels=labels).summary()["notes"]
    summary = recorded(probabilities=table(chances), labels=0 * labels + 1).summary()
    assert "join.default_label" in summary["notes"][0]
    assert "auc" not in summary["performance"]


def test_the_reliability_table_tells_rare_chances_apart():
    chances, labels = binary(50_000, -5.5, 1.5)
    engine, evaluation = Engine(evaluated(Monitor(**QUICK).config)), Evaluation()
    evaluation.record(engine.process({"probabilities": table(chances), "label": labels}))
    bins = evaluation.summary()["probabilities"]["reliability"]
    assert max(each["count"] for each in bins) < 50_000 / 3
    assert all(abs(each["frequency"] - each["confidence"]) < each["error_bound"] for each in bins)
    assert bins[0]["error_bound"] < 0.002


def test_sets_are_counted_by_size_and_classes_without_their_sketches():
    chances, labels = binary(9000)
    keys = np.resize(["a", "b"], 9000)
    figures = recorded(700, probability=chances, labels=labels, keys=keys)
    sizes = Monitor(**QUICK).process(probability=chances, labels=labels, keys=keys).size
    expected = [np.bincount(sizes[keys == key].astype(int), minlength=11) for key in "ab"]
    assert np.array_equal(figures.performance.set_sizes.table(2), expected)

    counts = figures.performance.classes.counts(np.array([False, True]))
    by_class = figures.by_key()[1]["by_class"]
    assert {name: each[["labels", "covered"]].item() for name, each in counts.items()} == {
        name: (each["labels"], each["covered"]) for name, each in by_class.items()
    }
    past, auc = figures.performance.checks.past(1, "auc"), figures.by_key()[1]["estimates"]["auc"]
    assert len(past) == auc["checks"] == 2
    assert past[-1, [0, 2]] == pytest.approx([auc["last_estimate"], auc["last_realised"]])
