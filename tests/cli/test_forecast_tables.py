"""`replay` on tables with times: their order, the table of results, and the nightly state."""

import io
import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from stream_cp import Monitor
from stream_cp_connectors.cli import execute
from stream_cp_connectors.files.draft import Draft
from tests.tables.panels import (
    DAY,
    START,
    WINDOW_OPTIONS,
    as_hub,
    cross_validation,
    honest_uppers,
    truth_of,
)

TABLE = cross_validation()
HONEST = honest_uppers(TABLE)


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr("stream_cp_connectors.files.text.BLOCK_SIZE", 2048)
    monkeypatch.setattr("stream_cp_connectors.files.sorting.RUN_BYTES", 8192)
    monkeypatch.setattr("stream_cp_connectors.files.sorting._CHUNKS_A_RUN", 4)


@pytest.fixture
def run(capsys):
    def run(*arguments, status=0, command="replay"):
        found = execute([command, *map(str, arguments), "--json"])
        out, error = capsys.readouterr()
        assert found == status, error
        return error if status else json.loads(out)

    return run


def save(table, name):
    if name.endswith(".jsonl"):
        table.to_json(name, orient="records", lines=True, date_format="iso")
    else:
        (table.to_csv if name.endswith(".csv") else table.to_parquet)(name, index=False)
    return name


def load(name):
    return pd.read_csv(name) if name.endswith(".csv") else pd.read_parquet(name)


def hourly(errors):
    times = pd.date_range("2024-01-01", periods=len(errors), freq="h")
    return pd.DataFrame({"timestamp": times, "prediction": 0.0, "label": errors.round(4)})


@pytest.mark.parametrize("written", ["out.csv", "out.parquet"])
@pytest.mark.parametrize("read", ["in.csv", "in.jsonl", "in.parquet"])
def test_a_cross_validation_file_runs_as_it_is(run, small_pieces, read, written):
    summary = run(save(TABLE.assign(Zero=0.0), read), "--table", written, *WINDOW_OPTIONS)
    assert (summary["labels"], summary["pending"], summary["keys"]) == (2 * len(TABLE), 0, 12)
    found = load(written)
    assert_allclose(found.y, TABLE.y)
    assert_allclose(found.Naive_upper, HONEST)


def test_layouts_as_a_spreadsheet_saves_them(run):
    large = TABLE.assign(y=TABLE.y + 1500, Naive=TABLE.Naive + 1500)
    large.rename(columns={"Naive": "Naive "}).assign(Zero=0).to_csv(
        "a.csv", float_format="{:,.3f}".format
    )
    run("a.csv", "--table", "out.csv", *WINDOW_OPTIONS)
    assert_allclose(load("out.csv").Naive_upper, HONEST + 1500)
    as_hub(TABLE).to_csv("hub.csv", sep=";", decimal=",", index=False)
    summary = run("hub.csv", "--state", "state")
    assert (summary["predictions"], summary["rejected"]) == (len(TABLE), 0)


def test_a_model_in_full_width_digits_is_read_and_one_in_words_is_named(run):
    wide = {code: code + 0xFEE0 for code in range(0x21, 0x7F)}
    table = TABLE.assign(Wide=TABLE.Naive.map(lambda x: repr(x).translate(wide)), Words="few")
    summary = run(save(table, "in.csv"), "--table", "out.csv", *WINDOW_OPTIONS)
    assert_allclose(load("out.csv").Wide_upper, HONEST)
    assert "Left out, as they do not hold numbers: Words." in summary["notes"]


def test_a_hub_runs_as_it_is_and_names_the_rows_left_out(run, small_pieces):
    truth = truth_of(TABLE).set_axis(["location", "date", "value"], axis=1)
    files = save(as_hub(TABLE), "hub.csv"), "--labels", save(truth, "truth.csv")
    summary = run(*files, "--table", "out.csv", *WINDOW_OPTIONS)
    assert (summary["predictions"], summary["labels"]) == (len(TABLE), len(TABLE))
    assert "left out: 240 mean" in summary["notes"][0]
    assert_allclose(load("out.csv").upper[: len(TABLE)], honest_uppers(TABLE, delay=DAY))


def test_compare_waits_for_labels_too(run):
    table = cross_validation(1, 150, 10)
    found = run(save(table, "a.csv"), "--set=coverage=0.8", "--warm-up=20", command="compare")
    scored = table.cutoff >= START + 20 * DAY
    widths = 2 * (honest_uppers(table) - table.Naive)[scored]
    assert found["methods"]["window"]["width"] == pytest.approx(widths.mean(), rel=0.01)
    save(table.rename(columns={"ds": "due", "y": "label", "Naive": "prediction"}), "b.csv")
    for command in ("compare", "replay"):
        assert "fields.target_time" in run("b.csv", command=command, status=2)


def test_feed_stops_before_it_sends_a_label_too_early(capsys):
    table = TABLE.rename(columns={"ds": "due", "y": "label", "Naive": "prediction"})
    assert execute(["feed", save(table, "a.csv")]) == 2
    assert "fields.target_time" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["a.csv", "a.parquet", "-"])
@pytest.mark.parametrize("order", ["newest first", "by series", "one late row"])
def test_a_file_plays_in_time_order(run, small_pieces, monkeypatch, order, name):
    table = hourly(np.random.default_rng(0).normal(size=400)).assign(
        id=range(400), key=[*"ab"] * 200
    )
    moved = {
        "newest first": table[::-1],
        "by series": table.sort_values("key", kind="stable"),
        "one late row": table.iloc[np.roll(np.arange(400), -1)],
    }[order]
    if name == "-":
        piped = io.BufferedReader(io.BytesIO(Path(save(moved, "a.jsonl")).read_bytes()))
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(piped))
    run(save(table, "sorted.csv"), "-o", "expected")
    assert (
        "were sorted" in run(name if name == "-" else save(moved, name), "-o", "found")["notes"][0]
    )
    assert Path("found/outcomes.jsonl").read_text() == Path("expected/outcomes.jsonl").read_text()


def test_a_sorted_row_keeps_its_place_as_its_id_and_its_line(run):
    table = hourly(np.arange(5.0))[::-1].assign(prediction=[0, np.inf, 0, 0, 0])
    for name, line in [("a.csv", 3), ("a.parquet", 2)]:
        run(save(table, name), "-o", "out")
        assert pd.read_json("out/predictions.jsonl", lines=True).id.tolist() == [4, 3, 2, 0]
        rejected = json.loads(Path("out/rejected.jsonl").read_text())
        assert (rejected["line"], "inf" in rejected["original"]) == (line, True)


def test_a_log_keeps_its_order_unless_its_labels_were_appended(run):
    events = [{"id": i, "timestamp": 10 * i - 15 * (i % 2), "prediction": 0} for i in range(99)]
    labels = [{"id": each["id"], "timestamp": each["timestamp"], "label": 1} for each in events]
    log = events[:50] + [each for pair in zip(labels, events[50:], strict=False) for each in pair]
    for lines, sorted_ in [(log, False), (events[::2] + labels[::2], True)]:
        Path("a.jsonl").write_text("\n".join(map(json.dumps, lines)))
        assert bool(run("a.jsonl")["notes"]) == sorted_


def test_the_summary_says_when_widths_lean_on_prompt_labels(run):
    random = np.random.default_rng(0)
    noise = random.normal(size=2400)
    assert run(save(hourly(noise), "calm.csv"))["assumption"] is None
    persistent = hourly(np.convolve(noise, 0.95 ** np.arange(99))[:2400])
    summary = run(save(persistent, "a.csv"), "--table", "at_once.csv")
    late = run("a.csv", "--set=join.label_delay=1d", "--table", "late.csv")
    widths = (load("late.csv").upper - load("late.csv").lower).replace(np.inf, np.nan)
    assert summary["assumption"]["width_a_day_late"] == pytest.approx(widths.mean(), rel=0.02)
    assert summary["assumption"]["width"] < widths.mean() / 1.5
    assert "join.label_delay" in summary["notes"][-1]
    assert late["assumption"] is None
    dates_only = persistent.assign(timestamp=persistent.timestamp.dt.floor("D"))
    assert run(save(dates_only, "b.csv"))["assumption"]["width_a_day_late"] > widths.mean() / 1.5


def test_text_stays_text_in_a_spreadsheet(run):
    keys = ["=1+1", "@SUM(A1)", "+cmd", "-x", "-1.5", "007", 'a,"b"']
    table = pd.DataFrame({"key": keys, "=name": keys, "prediction": -1.5, "label": 2})
    for name in ("a.csv", "a.parquet"):
        run(save(table, name), "--table", "out.csv")
        found = pd.read_csv("out.csv", dtype=str)
        expected = ["'" + key for key in keys[:4]] + keys[4:]
        assert found.key.tolist() == found["'=name"].tolist() == expected
        assert set(found.prediction) == {"-1.5"}


def test_each_reason_for_rejection_is_counted(capsys):
    Path("a.csv").write_text(
        "prediction,label\n1,NaN\n" + "NaN,2\n" * 3 + "x,1\ny,1\n" + "1,2\n" * 9
    )
    execute(["replay", "a.csv"])
    rows = [line.split()[:4] for line in capsys.readouterr().out.splitlines()]
    assert ["3", "3", "the", "prediction"] in rows
    assert ["2", "6", "prediction", "must"] in rows
    assert ["1", "2", "the", "label"] in rows


def test_classes_read_as_numbers_get_a_word_and_no_prediction_fails(run):
    chances = np.linspace(0, 1, 50)
    table = pd.DataFrame({"prediction": chances, "label": (chances > 0.5).astype(int)})
    assert "fields.probability" in run(save(table, "a.csv"))["notes"][0]
    save(table.rename(columns={"prediction": "p_1"}), "p.csv")
    runs = [
        run("p.csv", f"--set=fields.{each}") for each in ("probability=p_1", "probabilities=p_*")
    ]
    assert runs[0] == runs[1]
    assert (runs[0]["notes"], runs[0]["labels"]) == ([], 50)
    save(table.rename(columns={"prediction": "score"}).assign(id=range(50)), "b.csv")
    assert "fields.probability" in run("b.csv", status=1)


def night(day, apart):
    """One day's forecasts; and if labels are apart, the actuals up to that day."""
    forecasts = TABLE[TABLE.cutoff == START + day * DAY]
    if not apart:
        return [save(forecasts, "night.csv")]
    actuals = truth_of(TABLE[TABLE.ds <= START + day * DAY])
    return [save(forecasts.drop(columns="y"), "night.csv"), "--labels", save(actuals, "y.csv")]


@pytest.mark.parametrize("apart", [False, True])
def test_thirty_nights_equal_one_run(run, apart):
    month = TABLE[TABLE.cutoff < START + 30 * DAY]
    labels = ["--labels", save(truth_of(month), "truth.csv")] * apart
    run(save(month.drop(columns=["y"] * apart), "all.csv"), *labels, "--table", "all.parquet")
    nights = []
    for day in range(30):
        summary = run(*night(day, apart), "--state", "state", "--table", "out.parquet")
        assert (summary["predictions"], summary["rejected"]) == (6, 0)
        nights.append(load("out.parquet"))
    found = pd.concat(nights).sort_values(["unique_id", "cutoff", "ds"])
    assert np.isfinite(found.upper).any()
    assert found.upper.tolist() == load("all.parquet").upper.tolist()
    assert Monitor.restore(Path("state").read_bytes()).counters()["predictions"] == len(month)


def test_nights_of_forecasts_with_no_cutoff(run):
    for day in range(10):
        forecasts, *labels = night(day, True)
        save(load(forecasts).drop(columns="cutoff"), forecasts)
        run(forecasts, *labels, "--state", "state", "--table", "out.csv", *WINDOW_OPTIONS)
    assert_allclose(load("out.csv").upper, HONEST[TABLE.cutoff == START + 9 * DAY])
    backwards = save(load(forecasts)[::-1], "backwards.csv")
    assert "`cutoff`" in run(backwards, "--state", "new", status=2)


def everything():
    return {path: path.read_bytes() for path in Path().glob("kept/**/*") if path.is_file()}


KEPT = ["--state", "kept/state", "-o", "kept/records", "--table", "kept/out.csv", *WINDOW_OPTIONS]


def test_a_night_run_again_changes_nothing(run):
    run(save(TABLE[TABLE.cutoff < START + 20 * DAY], "past.csv"), *KEPT)
    run(*night(20, False), *KEPT)
    first = everything()
    for _ in range(2):
        assert "stays as it is" in run(*night(20, False), *KEPT)["notes"][-1]
        assert everything() == first
    assert "only the last run" in run("past.csv", *KEPT, status=2)
    assert "replay the runs in order" in run(*night(5, True), *KEPT, status=2)
    assert everything() == first


def test_a_night_saved_in_another_way_is_the_same_night(run):
    run(save(TABLE[TABLE.cutoff < START + 20 * DAY].drop(columns="y"), "past.csv"), *KEPT)
    forecasts, _, labels = night(20, True)
    run(forecasts, "--labels", labels, *KEPT)
    first, before = load("kept/out.csv"), Monitor.restore(Path("kept/state").read_bytes())
    assert "came with more labels" in run(forecasts, *KEPT, status=2)
    run(save(load(forecasts)[::-1], "again.parquet"), "--labels", labels, *KEPT)
    assert np.isfinite(first.upper).all()
    assert load("kept/out.csv").upper[::-1].tolist() == first.upper.tolist()
    assert Monitor.restore(Path("kept/state").read_bytes()).counters() == before.counters()
    others = load(forecasts).replace({"s0": "s2", "s1": "s3"})
    assert "in its place" not in str(run(save(others, "others.csv"), *KEPT)["notes"])


def test_state_and_results_change_together_or_not_at_all(run, monkeypatch):
    run(*night(0, False), *KEPT)
    before = everything()
    run(save(TABLE.assign(Naive=np.inf), "bad.csv"), "--state", "kept/state", status=1)

    def full_disk(draft):
        if draft.files[0].name.endswith("state"):
            raise OSError("No space left on device")

    monkeypatch.setattr(Draft, "finish", full_disk)
    assert "No space" in run(*night(1, False), *KEPT, status=1)
    assert everything() == before


KILLED_AFTER_RENAMES = """
import itertools, os, pathlib, signal, sys
from stream_cp_connectors.cli import execute

def rename_or_die(source, target, rename=pathlib.Path.replace, done=itertools.count()):
    if "kept" in str(target) and next(done) == int(sys.argv[1]):
        os.kill(os.getpid(), signal.SIGKILL)
    return rename(source, target)

pathlib.Path.replace = rename_or_die
execute(["replay", *sys.argv[2:], "--json"])
"""


@pytest.mark.parametrize("renames", [0, 3, 7])
def test_a_run_that_is_killed_between_its_renames_happened_or_did_not(run, renames):
    run(*night(0, False), *KEPT)
    before = everything()
    command = [sys.executable, "-c", KILLED_AFTER_RENAMES, str(renames), *night(1, False), *KEPT]
    assert subprocess.run(command, check=False).returncode == -signal.SIGKILL
    assert Path("kept/state").read_bytes() == before[Path("kept/state")]
    summary = run(*night(2, False), "--state", "kept/state", *WINDOW_OPTIONS)
    happened = renames > 0
    assert ("was stopped" in str(summary["notes"])) == happened
    predictions = Monitor.restore(Path("kept/state").read_bytes()).counters()["predictions"]
    assert predictions == 6 * (2 + happened)
    for path in map(Path, ("kept/out.csv", "kept/records/predictions.jsonl")):
        assert (path.read_bytes() != before[path]) == happened
    assert not (happened and list(Path("kept").glob("**/.*")))


@pytest.mark.parametrize("content", [b"", b"notes of mine"])
def test_a_file_that_is_no_state_is_left_alone(run, content):
    Path("state").write_bytes(content)
    assert "snapshot" in run(*night(0, False), "--state", "state", status=1)
    assert Path("state").read_bytes() == content
