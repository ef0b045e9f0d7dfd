"""`replay` judges the intervals and sets that a file says were served."""

import json

import numpy as np
import pandas as pd
import pytest

from stream_cp_connectors.cli import execute


def summary_of(capsys, path, *settings):
    assert execute(["replay", str(path), "--json", *(f"--set={each}" for each in settings)]) == 0
    return json.loads(capsys.readouterr().out)


def save(table, path):
    if path.suffix == ".jsonl":
        table.to_json(path, orient="records", lines=True)
    else:
        getattr(table, f"to_{path.suffix[1:]}")(path, index=False)
    return path


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_a_models_own_intervals(tmp_path, capsys, suffix):
    labels = np.random.default_rng(0).normal(size=2000).round(3)
    table = pd.DataFrame({"prediction": 0.0, "p10": -0.8, "p90": 0.8, "label": labels})
    mapping = "fields.served_lower=p10", "fields.served_upper=p90"
    summary = summary_of(capsys, save(table, tmp_path / f"own.{suffix}"), "coverage=0.8", *mapping)
    assert summary["coverage"] == pytest.approx((abs(labels) <= 0.8).mean())
    assert summary["alarms"] > 0


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_a_classifiers_own_sets(tmp_path, capsys, suffix):
    sets = [["cat"], ["cat", "dog"], [], ["dog"]] * 25
    chances = [{"cat": 0.5, "dog": 0.3, "cow": 0.2}] * 100
    table = pd.DataFrame({"probabilities": chances, "served_set": sets, "label": "cat"})
    summary = summary_of(capsys, save(table, tmp_path / f"own.{suffix}"))
    assert (summary["labels"], summary["coverage"], summary["rejected"]) == (100, 0.5, 0)
