"""The engine's predictive distributions and calibrated probabilities, and their evaluation."""

import json

import numpy as np
import pytest
from scipy import stats

from benchmarks.forecasts import FORMS, events_of, stream
from stream_cp import ConfigError, Monitor, evaluation
from stream_cp.distributions import PredictiveDistribution
from stream_cp.evaluation import Evaluation
from tests.scores.helpers import records, with_late_labels

LEVELS, THRESHOLDS = [0.02, 0.5, 0.9], [8, 12]
SPLIT = {"method": "window"}  # `auto` has a forecast of its own
ASKED = {"quantiles": LEVELS, "thresholds": THRESHOLDS, "window": 30}


@pytest.mark.parametrize("delay", [0, 70])
def test_figures_are_those_of_the_distribution_as_issued(delay):
    columns = stream("point", 400)
    columns = {name: column.round() for name, column in columns.items()}  # so that labels tie
    results = Monitor(calibrator=SPLIT, distribution=ASKED).process(
        **with_late_labels(columns, delay)
    )
    residuals, taus = (
        columns["label"] - columns["prediction"],
        results.announced("distribution")["tau"],
    )
    rows = zip(np.flatnonzero(results.predicted), np.flatnonzero(results.labelled), strict=True)
    for at, (issued, judged) in enumerate(rows):
        known, label = residuals[: max(at - delay, 0)][-30:], columns["label"][at]
        expected = PredictiveDistribution(columns["prediction"][at] + known, taus[issued])
        assert results.quantiles[issued] == pytest.approx(expected.quantile(LEVELS))
        assert results.exceedance[issued] == pytest.approx(expected.exceedance(THRESHOLDS))
        figures = [expected.cdf(label), expected.crps(label)] if len(known) else [np.nan] * 2
        assert [results.pit[judged], results.crps[judged]] == pytest.approx(figures, nan_ok=True)


def test_a_split_distribution_keeps_to_the_labels_bounds():
    asked = {"quantiles": [0.1], "thresholds": [-0.1, 1]}
    monitor = Monitor(calibrator=SPLIT, interval={"minimum": 0, "maximum": 1}, distribution=asked)
    monitor.process(np.full(199, 0.5), np.arange(1, 200) / 200)
    results, answer = monitor.process([0.05, 0.95]), monitor.predict(0.05).distribution
    assert results.exceedance.tolist() == [[1, 0], [1, 0]]
    assert answer.exceedance([-0.1, 1]).tolist() == [1, 0]
    assert answer.quantile(0.1) == results.quantiles[0, 0] == answer.narrowest_interval()[0] == 0
    assert answer.interval() == pytest.approx((0, 0.5))
    assert results.announced("distribution")["widths"][0, 2] == pytest.approx(0.5)


def test_a_wild_label_leaves_no_trace_in_the_crps():
    columns, wild = stream("point", 200), stream("point", 200)
    wild["label"][[40, 50]] = 1e30, -1e25
    crps = [
        Monitor(calibrator=SPLIT, distribution=ASKED).process(**each).crps[81:]
        for each in (columns, wild)
    ]
    assert crps[1] == pytest.approx(crps[0])


def test_a_label_later_than_the_limit_has_no_pit():
    columns = with_late_labels(stream("point", 300), delay=20)
    for most, known in [(20, True), (19, False)]:
        results = Monitor(calibrator=SPLIT, distribution=ASKED | {"max_delay": most}).process(
            **columns
        )
        assert (np.isfinite(results.pit[results.labelled][50:]) == known).all()


@pytest.mark.parametrize("form", FORMS[:-2])
def test_the_pit_is_uniform_for_every_form(form):
    columns = stream(form, 6000) | {"key": np.arange(6000) % 600}  # tiny samples test the tau
    alone, pooled = (
        Monitor(calibrator={"pool": pool}, distribution={"enabled": True}).process(**columns).pit
        for pool in (False, True)
    )
    assert stats.kstest(alone[600:], "uniform").pvalue > 0.01
    # A young pool assumes that errors of positive labels are skewed, and these are not.
    assert stats.kstest(pooled[600:], "uniform").statistic < 0.035


def test_a_prediction_carries_its_distribution_even_if_its_label_came_first():
    monitor = Monitor(calibrator=SPLIT, distribution=ASKED)
    for at, event in enumerate(events_of(stream("normalized", 150))):
        label = event.pop("label")
        early = at % 2 and monitor.observe(label, id=at) is None
        answer = monitor.predict(**event, id=at)
        outcome = answer.outcome if early else monitor.observe(label, id=at)
        assert len(answer.distribution.points) == min(at, 30)
        if at:
            expected = answer.distribution.cdf(label), answer.distribution.crps(label)
            assert (outcome.pit, outcome.crps) == pytest.approx(expected)


def test_a_class_prediction_after_a_number_has_no_distribution():
    monitor = Monitor(calibrator=SPLIT, distribution=ASKED)
    for _ in range(2):  # a key's first event takes another way
        assert monitor.predict(samples=[1.0], key="number").distribution is not None
        assert monitor.predict(probabilities={"a": 1.0}, key="class").distribution is None


def test_records_name_their_quantiles_and_evaluating_adds_nothing():
    columns = stream("point", 50)
    issued, outcomes = records(Monitor(calibrator=SPLIT, distribution=ASKED).process(**columns))
    assert list(issued[-1]["quantiles"]) == ["0.02", "0.5", "0.9"]
    assert list(issued[-1]["exceedance"]) == ["8", "12"]
    assert {"pit", "crps"} <= outcomes[-1].keys()
    plain = Monitor().process(**columns)
    assert records(Monitor(distribution={"evaluate": True}).process(**columns)) == records(plain)
    with pytest.raises(ConfigError, match=r"distribution\.enabled"):
        _ = plain.pit


def test_binned_probabilities_are_within_their_bound_and_the_models_own_are_not():
    rng = np.random.default_rng(0)
    said = rng.choice([0.05, 0.35, 0.65, 0.95], 20_000)
    truth = 0.5 + (said - 0.5) / 2
    events = {
        "probabilities": np.column_stack([1 - said, said]),
        "label": rng.random(20_000) < truth,
    }
    monitor = Monitor(distribution={"probability_bins": 10})
    calibrated = monitor.process(**events).predictions_table()["calibrated"].combine_chunks()
    names, chances, bounds = (
        field.to_numpy(zero_copy_only=False) for field in calibrated.flatten()
    )
    top_truth = np.where(names == "1", truth, 1 - truth)
    assert (abs(chances - top_truth) <= bounds).all()
    assert (abs(np.maximum(said, 1 - said) - top_truth) > bounds)[5000:].all()
    answer = monitor.predict(probabilities={False: 0.05, True: 0.95}).calibrated
    assert answer == (
        True,
        pytest.approx(events["label"][said == 0.95].mean()),
        pytest.approx(0.0245, abs=1e-3),
    )


def evaluate(form):
    """One monitor's results, and their summary from two merged halves."""
    columns, settings = stream(form, 3000, width=3), {"distribution": {"evaluate": True}}
    monitor, halves = Monitor(**settings), [Evaluation(), Evaluation()]
    for half, rows in zip(halves, (slice(1000), slice(1000, None)), strict=True):
        half.record(monitor.process(**{name: column[rows] for name, column in columns.items()}))
    halves[0].merge(halves[1])
    summary = json.loads(json.dumps(halves[0].summary(), allow_nan=False))
    return columns, Monitor(**settings).process(**columns), summary


def test_a_run_of_numbers_is_summed_up_as_the_functions_would():
    _, results, summary = evaluate("normalized")
    figures, pits = summary["distribution"], results.pit[1:]
    assert summary.keys() == {"size", "distribution"}
    assert summary["size"] == pytest.approx(evaluation.width_box(results.size), rel=0.008)
    assert figures["crps"] == pytest.approx(results.crps[1:].mean())
    assert figures["pit"]["counts"] == evaluation.pit_histogram(pits).tolist()
    assert figures["validity"]["coverage"] == pytest.approx(evaluation.validity(pits))
    true_widths = [
        1.25 * 1.2 * np.ptp(stats.t.interval(box["confidence"], 6)) for box in figures["widths"]
    ]
    assert [box["mean"] for box in figures["widths"]] == pytest.approx(true_widths, rel=0.08)


def test_a_run_of_classes_is_summed_up_as_the_functions_would():
    columns, results, summary = evaluate("classes")
    figures, (chances, labels) = summary["probabilities"], columns.values()
    # A 90% threshold needs nine labels.
    assert summary["size"] == pytest.approx(
        evaluation.width_box([np.inf] * 9 + [*results.size[9:]])
    )
    assert figures["brier"] == pytest.approx(evaluation.brier_loss(chances, labels))
    assert figures["log_loss"] == pytest.approx(evaluation.log_loss(chances, labels))
    expected = evaluation.reliability(chances.max(axis=1), chances.argmax(axis=1) == labels)
    assert figures["reliability"] == [pytest.approx(row) for row in expected]
