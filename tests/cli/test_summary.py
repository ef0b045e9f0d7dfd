import json
import re

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest

from stream_cp_connectors.cli import execute


@pytest.fixture
def replay(tmp_path, capsys, monkeypatch):
    """The JSON summary of some columns, and the one for people with its spaces evened."""
    monkeypatch.setenv("COLUMNS", "200")

    def replay(columns, *options):
        pyarrow.csv.write_csv(pa.table(columns), tmp_path / "events.csv")
        printed = []
        for form in (["--json"], []):
            assert execute(["replay", str(tmp_path / "events.csv"), *options, *form]) == 0
            printed.append(capsys.readouterr().out)
        return json.loads(printed[0]), " ".join(printed[1].split())

    return replay


def test_a_classifiers_summary_fits_80_columns_and_sizes_only_calibrated_sets(replay, monkeypatch):
    """The model is always right and sure, but the first half of the sets come before any label."""
    monkeypatch.setenv("COLUMNS", "80")
    labels = np.arange(4000) % 2
    columns = {"timestamp": 1.7e9 + np.arange(4000), "probability": 0.01 + 0.98 * labels}
    _, text = replay(columns | {"label": labels}, "--set", "join.label_delay=2000")
    assert float(re.search(r"Set size ([\d.]+) on average", text)[1]) < 1.02
    assert "Model AUC avg prec precision recall accuracy log loss Brier all labels" in text


def test_an_incident_that_recurs_says_when_it_last_did(replay):
    errors = np.random.default_rng(0).normal(size=4500)
    errors[2000:2200] *= 10
    errors[4400:] *= 10
    _, text = replay({"prediction": 0 * errors, "label": errors})
    assert re.search(r"open default, since event 200\d .* \d alarms; the last: event 44\d\d", text)


def test_unbounded_intervals_earn_no_credit(replay):
    """Under `window`, each key's first nine are unbounded. Its later errors are the largest yet."""
    keys, labels = np.tile(np.arange(50), 12), np.arange(600.0)
    columns = {"key": keys, "prediction": 0 * labels, "label": labels}
    summary, text = replay(columns, "--set", "calibrator.method=window")
    assert (summary["coverage"], summary["bounded_coverage"], summary["unbounded"]) == (
        0.75,
        0,
        450,
    )
    assert (summary["by_key"][0]["bounded_coverage"], summary["by_key"][0]["unbounded"]) == (0, 9)
    assert "Coverage 0.0% of 150 labels" in text
    assert "450 more had an unbounded interval" in text


def test_labels_that_all_come_at_the_end_show_no_coverage(replay):
    values, absent = [float(at % 7) for at in range(300)], [None] * 300
    columns = {"id": [*range(300)] * 2, "prediction": values + absent, "label": absent + values}
    summary, text = replay(columns)
    assert (summary["bounded_coverage"], summary["unbounded"]) == (None, 300)
    assert "unknown: all 300 labels had an unbounded interval" in text
    assert "100.0%" not in text


def test_keys_with_no_label_are_told(replay):
    labels = [float(at % 7) if at % 10 == 0 else None for at in range(1000)]
    _, text = replay({"key": np.arange(1000) % 10, "prediction": np.zeros(1000), "label": labels})
    assert "9 of 10 keys had no label" in text


def test_a_classifier_gets_its_figures_its_versions_compared_and_estimates(replay):
    random = np.random.default_rng(0)
    chances = random.beta(0.5, 4, 6000)
    labels = [*(random.random(5000) < chances[:5000]).astype(int).tolist(), *[None] * 1000]
    stated = np.column_stack([chances, (chances + random.random(6000)) / 2]).ravel()
    columns = {"id": np.arange(12_000) // 2, "model_version": ["good", "[bad]"] * 6000}
    columns |= {"p_0": 1 - stated, "p_1": stated, "label": np.repeat(np.array(labels), 2).tolist()}
    summary, text = replay(columns, "--set", "fields.probabilities=p_*")
    good, bad = summary["by_version"]
    assert good["performance"]["auc"] > bad["performance"]["auc"]
    assert summary["by_class"]["1"]["labels"] == 2 * sum(labels[:5000])
    estimate = summary["by_key"][0]["estimates"]["auc"]
    assert estimate["lower"] < good["performance"]["auc"] < estimate["upper"]
    assert "good is better than [bad]: Brier score" in text
    assert f"good {good['performance']['auc']:.3f}" in text
    assert f"{estimate['estimate']:.3f} ±{estimate['upper'] - estimate['estimate']:#.3g}" in text


def test_incidents_come_first_and_a_series_has_one_row_for_all_its_horizons(replay):
    day, shop, step = np.indices((80, 24, 3)).reshape(3, -1)
    errors = np.random.default_rng(0).normal(size=len(day))
    errors[(day >= 70) & (shop < 8)] *= 6
    columns = {"key": [f"shop-{each}" for each in shop], "horizon": step + 1}
    columns |= {"region": np.where(shop < 8, "[south]", "north"), "timestamp": 86400 * day}
    columns |= {"prediction": 0 * errors, "label": errors, "label_time": 86400 * day}
    _, text = replay(columns, "--set", 'drift.segments=["region"]')
    incidents, series = text.split("Worst series")
    assert "open region [south], since 1970-03-12 Errors grew in 8 keys" in incidents
    listed = re.findall(r"shop-(\d+) [a-z ]+ 240 ", series)
    assert len(set(listed)) == 10
    assert all(int(shop) < 8 for shop in listed[:5])
    assert "3 horizons" in series
    assert "and 14 more Horizon 1 2 3 coverage" in series


def test_an_incident_stays_in_the_summary_of_a_later_night_with_no_alarm(replay, tmp_path):
    def night(days, scale):
        day, shop = np.indices((len(days), 24)).reshape(2, -1)
        errors = np.random.default_rng(days[0]).normal(size=len(day)) * np.where(shop < 8, scale, 1)
        columns = {"key": shop, "region": np.where(shop < 8, "south", "north")}
        columns |= {"timestamp": 86400 * (day + days[0]), "prediction": 0 * errors, "label": errors}
        return replay(columns, "--set", 'drift.segments=["region"]', f"--state={tmp_path}/state")

    assert night(range(60), 1)[0]["open_incidents"] == []
    assert night(range(60, 65), 4)[0]["open_incidents"][0] == "region south"
    summary, text = night([65], 1)
    assert (summary["alarms"], summary["open_incidents"][0]) == (0, "region south")
    assert "Incidents still open from earlier runs: region south" in text
