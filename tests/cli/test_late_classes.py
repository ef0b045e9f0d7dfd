"""`replay` on a rare class whose labels come late, in a file of their own."""

import json

import numpy as np
import pandas as pd
import pytest

import stream_cp
from stream_cp.errors import InputError
from stream_cp_connectors.cli import execute

RANDOM = np.random.default_rng(0)
PAYMENTS = pd.DataFrame(
    {
        "id": 1000 + np.arange(600),
        "created_at": pd.date_range("2026-01-01", periods=600, freq="2h"),
        "probability": RANDOM.beta(0.5, 3, 600).round(3),
    }
)
IS_FRAUD = RANDOM.random(600) < PAYMENTS.probability
CHARGEBACKS = PAYMENTS[IS_FRAUD][["id"]].assign(
    timestamp=PAYMENTS.created_at + pd.Timedelta("2D"), label=1, amount=12.5
)
MATURING = ("join.matures=5d", "join.default_label=0")


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    PAYMENTS.to_csv("payments.csv", index=False)

    def run(labels, *settings, status=0, options=(), **csv):
        labels.to_csv("labels.csv", index=False, **csv)
        arguments = ["replay", "payments.csv", "--labels", "labels.csv", "--json", *options]
        found = execute(arguments + [f"--set={each}" for each in settings])
        out, error = capsys.readouterr()
        assert found == status, error
        return error if status else json.loads(out)

    return run


@pytest.mark.parametrize(
    ("labels", "settings", "csv"),
    [
        (CHARGEBACKS.astype({"id": float}), [], {}),
        (CHARGEBACKS.assign(label=True), ["input.decimal=,"], {"sep": ";", "decimal": ","}),
        (CHARGEBACKS.assign(is_fraud=True).drop(columns="label"), [], {}),
        (CHARGEBACKS.drop(columns="label"), ['label_fields.label=""'], {}),
    ],
    ids=["float ids", "decimal commas", "a label by its values", "a list of positives"],
)
def test_chargebacks_as_people_save_them(run, labels, settings, csv):
    clean = run(CHARGEBACKS, *MATURING)
    assert clean["by_class"]["1"]["labels"] == IS_FRAUD[: clean["labels"]].sum() > 50
    if csv:
        PAYMENTS.to_csv("payments.csv", index=False, **csv)
    assert run(labels, *MATURING, *settings, **csv)["by_class"] == clean["by_class"]


def test_an_amount_is_not_taken_for_the_class(run):
    error = run(CHARGEBACKS.drop(columns="label"), *MATURING, status=2)
    assert 'If every row is a positive, set label_fields.label = ""' in error


def test_unreadable_chargebacks_do_not_all_become_the_default(run, tmp_path):
    options = ["--state", "state"]
    error = run(CHARGEBACKS, *MATURING, status=1, options=options, date_format="%d/%m/%Y")
    assert "labels could not be read, the first on line 2 of labels.csv" in error
    assert not (tmp_path / "state").exists()


def test_chargebacks_that_match_nothing_fail_unless_other_nights_have_their_payments(run):
    labels = CHARGEBACKS.assign(id=[f"pay-{id}" for id in CHARGEBACKS.id])
    error = run(labels, *MATURING, status=1)
    assert f"a label has id '{labels.id.iloc[0]}', and a prediction has id '1000'" in error
    notes = " ".join(run(labels, *MATURING, options=["--state", "state"])["notes"])
    assert "matches a prediction" in notes
    assert "Only one class has been labelled" in notes


def test_backtest_and_compare_refuse_such_chargebacks_too(run, capsys):
    join = {"matures": "5d", "default_label": 0}
    assert len(stream_cp.backtest(PAYMENTS, CHARGEBACKS, join=join)) == len(PAYMENTS)
    with pytest.raises(InputError, match="labels could not be read"):
        stream_cp.backtest(PAYMENTS, CHARGEBACKS.assign(timestamp="01/02/2026"), join=join)
    labels = CHARGEBACKS.assign(id=-CHARGEBACKS.id)
    with pytest.raises(InputError, match="matches a prediction"):
        stream_cp.backtest(PAYMENTS, labels, join=join)
    with pytest.raises(InputError, match="matches a prediction"):  # though some are not sampled
        stream_cp.backtest(PAYMENTS, labels, join=join, limits={"pending": 30})
    labels.to_csv("labels.csv", index=False)
    settings = [f"--set={each}" for each in MATURING]
    assert execute(["compare", "payments.csv", "--labels=labels.csv", *settings]) == 2
    assert "matches a prediction" in capsys.readouterr().err


def test_a_class_earns_nothing_from_sets_that_were_not_calibrated(run):
    summary = run(CHARGEBACKS, *MATURING)
    classes = summary["by_class"].values()
    assert sum(each["bounded_labels"] for each in classes) == summary["bounded_labels"]
    for each in classes:
        unbounded = each["labels"] - each["bounded_labels"]
        assert each["covered"] - each["bounded_covered"] == unbounded > 0


def test_positives_alone_give_no_estimates(run):
    summary = run(CHARGEBACKS, "fields.timestamp=created_at")
    assert summary["pending"] > 30
    assert "estimates" not in summary["by_key"][0]


def test_the_table_has_each_set_as_json(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    odd = 'a "b", \\é'
    labels = np.where(IS_FRAUD, odd, "other")
    rows = PAYMENTS.assign(label=labels, probability=PAYMENTS.probability.mask(PAYMENTS.id == 1300))
    rows.to_csv("in.csv", index=False)
    for name in ("out.csv", "out.parquet"):
        assert (
            execute(["replay", "in.csv", "--table", name, f"--set=score.positive_class={odd}"]) == 0
        )
    as_text, as_lists = pd.read_csv("out.csv").set, pd.read_parquet("out.parquet").set
    assert as_text.isna().sum() == 1
    assert list(map(json.loads, as_text.dropna())) == list(map(list, as_lists.dropna()))
    assert as_lists.dropna().map(len).nunique() == 2


def test_actuals_that_lost_their_keys_fail_though_they_only_revise_each_other(tmp_path, capsys):
    rows = pd.DataFrame({"key": ["a", "b"] * 5, "target_time": 2e9 + np.arange(10) // 2 * 3600})
    rows.assign(prediction=0).to_csv(tmp_path / "forecasts.csv", index=False)
    rows.assign(key=None, label=range(10)).to_csv(tmp_path / "actuals.csv", index=False)
    assert execute(["replay", f"{tmp_path}/forecasts.csv", f"--labels={tmp_path}/actuals.csv"]) == 1
    assert "none of the 10 labels" in capsys.readouterr().err


@pytest.mark.parametrize("csv", [{"na_rep": "NA"}, {"na_rep": "nan", "float_format": "%.18e"}])
def test_classes_and_gaps_as_r_and_numpy_write_them(run, csv):
    labels = pd.DataFrame({"id": PAYMENTS.id, "label": IS_FRAUD.astype(float)})
    labels.loc[::3, "label"] = np.nan
    found = run(labels, **csv)
    assert found == run(labels)
    assert (found["labels"], set(found["by_class"])) == (400, {"0", "1"})


def test_classes_in_full_width_digits(run):
    labels = pd.DataFrame({"id": PAYMENTS.id, "label": IS_FRAUD.astype(int)})
    wide = np.where(IS_FRAUD, "\N{FULLWIDTH DIGIT ONE}", "\N{FULLWIDTH DIGIT ZERO}")
    assert run(labels.assign(label=wide)) == run(labels)


@pytest.mark.parametrize(
    "chances",
    [{"probabilities_NA": 0.7, "probabilities_EU": 0.3}, {"probabilities": '{"NA":0.7,"EU":0.3}'}],
)
def test_a_class_that_is_called_na_stays_one(run, chances):
    PAYMENTS[["id"]].assign(**chances).to_csv("payments.csv", index=False)
    found = run(PAYMENTS[["id"]].assign(label=["NA", "EU", "null"] * 200))
    assert {name: each["labels"] for name, each in found["by_class"].items()} == {
        "NA": 200,
        "EU": 200,
    }


@pytest.mark.parametrize(
    ("outputs", "labels", "classes"),
    [
        ({"probability": 0.3}, ["NA", "1.0e+00", "0"], {"0", "1"}),
        ({"probabilities_NA": 0.7, "probabilities_EU": 0.3}, ["NA", "EU", "null"], {"NA", "EU"}),
        ({"probabilities_US": 0.7, "probabilities_EU": 0.3}, ["NA", "EU", "US"], {"US", "EU"}),
        ({"prediction": 0.3}, ["NA", "1,200.5", "2"], set()),
    ],
)
def test_labels_alone_are_read_as_the_model_in_the_state_needs(
    tmp_path, capsys, outputs, labels, classes
):
    ids = PAYMENTS[["id"]]
    answers = ids.assign(label=labels * 200)
    summaries = []
    for night in ids.assign(**outputs), answers[:300], answers[300:]:
        night.to_csv(tmp_path / "night.csv", index=False)
        assert execute(["replay", f"{tmp_path}/night.csv", f"--state={tmp_path}/s", "--json"]) == 0
        summaries.append(json.loads(capsys.readouterr().out))
    assert [(each["labels"], set(each["by_class"])) for each in summaries[1:]] == [
        (200, classes)
    ] * 2
