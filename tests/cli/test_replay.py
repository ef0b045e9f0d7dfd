import json
import re
import signal
import subprocess
import sys
import time
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest

import stream_cp
from stream_cp_connectors.cli import execute

COMMAND = [sys.executable, "-c", "from stream_cp_connectors.cli import main; main()"]
NAMES = ("predictions", "outcomes", "alarms", "incidents", "rejected")


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(capsys):
    def run(*arguments):
        status = execute(["replay", *map(str, arguments)])
        return status, *capsys.readouterr()

    return run


def breaking_stream(rows=4000):
    random = np.random.default_rng(0)
    predictions = random.normal(size=rows)
    errors = random.normal(size=rows) * np.where(np.arange(rows) < 3000, 1, 10)
    return {"prediction": predictions, "label": predictions + errors}


def save(path, columns):
    table = pa.table(columns)
    if path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in table.to_pylist()))
    else:
        (pyarrow.csv.write_csv if path.suffix == ".csv" else pyarrow.parquet.write_table)(
            table, path
        )
    return path


def records(folder):
    texts = {name: (folder / f"{name}.jsonl").read_text() for name in NAMES}
    return {name: [json.loads(line) for line in text.splitlines()] for name, text in texts.items()}


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_every_format_gives_what_the_monitor_gives(run, tmp_path, suffix):
    stream = breaking_stream()
    status, out, _ = run(save(tmp_path / f"a.{suffix}", stream), "-o", "out", "--json")
    expected = stream_cp.Monitor().process(predictions=stream["prediction"], labels=stream["label"])
    written, summary = records(tmp_path / "out"), json.loads(out)

    assert status == 0
    assert [record["id"] for record in written["predictions"]] == [str(i) for i in range(4000)]
    uppers = [record["upper"] for record in written["predictions"]]
    assert uppers == [None if upper == np.inf else upper for upper in expected.upper]
    assert [record["p_value"] for record in written["outcomes"]] == expected.p_value.tolist()
    assert [alarm["id"] for alarm in written["alarms"]] == [alarm.id for alarm in expected.alarms]
    assert summary["alarms"] == len(written["alarms"]) > 0
    assert summary["coverage"] == expected.covered.mean()
    assert (summary["labels"], summary["rejected"], summary["pending"]) == (4000, 0, 0)
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == sorted(
        f"{name}.jsonl" for name in NAMES
    )


def test_the_end_of_an_incident_is_recorded(run, tmp_path):
    scales = np.repeat([1, 10, 1], [3000, 300, 9000])
    stream = {"prediction": 0 * scales, "label": np.random.default_rng(0).normal(0, scales)}
    run(save(tmp_path / "a.parquet", stream), "-o", "out")
    written = records(tmp_path / "out")
    assert written["incidents"][0]["incident"] == written["alarms"][0]["incident"]
    assert int(written["incidents"][0]["id"]) > int(written["alarms"][0]["id"])


def test_rejected_events_are_recorded_and_change_nothing(run, tmp_path):
    good = [json.dumps({"id": i, "prediction": 0, "label": i % 7}) for i in range(100)]
    bad = ["{", '{"prediction": "NaN"}', '{"id": "x", "prediction": 1, "label": "high"}']
    (tmp_path / "clean.jsonl").write_text("\n".join(good))
    (tmp_path / "dirty.jsonl").write_text("\n".join(good[:50] + bad + good[50:]))
    assert run("clean.jsonl", "-o", "clean")[0] == run("dirty.jsonl", "-o", "dirty")[0] == 0
    clean, dirty = records(tmp_path / "clean"), records(tmp_path / "dirty")

    rejected = dirty.pop("rejected")
    assert [(r["file"], r["line"], r["original"]) for r in rejected] == [
        ("dirty.jsonl", line, text) for line, text in enumerate(bad, 51)
    ]
    assert dirty | {"rejected": []} == clean


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize(
    ("shape", "gives", "evaluated"),
    [
        ("quantiles", "upper", "size"),
        ("samples", "upper", "size"),
        ("probabilities", "set", "probabilities"),
    ],
)
def test_other_model_outputs_in_every_format(run, tmp_path, suffix, shape, gives, evaluated):
    random = np.random.default_rng(0)
    values, labels = np.sort(random.normal(size=(2000, 3))).tolist(), random.normal(size=2000)
    if shape == "probabilities":
        chances = random.random(2000)
        values = [{"0": 1 - chance, "1": chance} for chance in chances]
        labels = random.random(2000) < chances  # true is the class "1"
    cells = list(map(json.dumps, values)) if suffix == "csv" else values
    path = save(tmp_path / f"a.{suffix}", {shape: cells, "label": labels})
    summary = json.loads(run(path, "-o", "out", "--json")[1])
    assert (summary["labels"], summary["rejected"]) == (2000, 0)
    assert summary["coverage"] == pytest.approx(0.9, abs=0.025)
    assert evaluated in summary["evaluation"]
    assert gives in records(tmp_path / "out")["predictions"][-1]


@pytest.mark.parametrize("suffix", [".csv", ".jsonl"])
def test_many_keys_are_pooled_and_each_rejection_keeps_its_line(run, tmp_path, monkeypatch, suffix):
    monkeypatch.setattr("stream_cp_connectors.files.text.BLOCK_SIZE", 4096)
    stream, bad = breaking_stream(), list(range(600, 4000, 333))
    keys = np.arange(4000) % 100
    texts = [*map(str, stream["prediction"])]
    for row in bad:
        texts[row] = f"oops{row}"
    file = tmp_path / f"events{suffix}"
    save(file, stream | {"prediction": texts, "key": keys})
    assert run(file, "-o", "out")[0] == 0

    good = np.delete(np.arange(4000), bad)
    expected = stream_cp.Monitor().process(*(stream[n][good] for n in stream), keys=keys[good])
    written = records(tmp_path / "out")
    assert [each["p_value"] for each in written["outcomes"]] == expected.p_value.tolist()
    first_line = 2 if suffix == ".csv" else 1
    assert [each["line"] - first_line for each in written["rejected"]] == bad
    assert all(
        f"oops{row}" in each["original"] for row, each in zip(bad, written["rejected"], strict=True)
    )


def test_labels_in_a_second_file(run, tmp_path):
    (tmp_path / "p.csv").write_text("id,timestamp,prediction\n7,1,1\n007,2,2\n8,3,3\n")
    (tmp_path / "y.csv").write_text("id;timestamp;label\n7;9;1,5\n007;4;2,5\n8;5;\n")
    _, out, _ = run("p.csv", "--labels", "y.csv", "-o", "out", "--json")
    outcomes = records(tmp_path / "out")["outcomes"]
    assert [(o["id"], o["label"]) for o in outcomes] == [("007", 2.5), ("7", 1.5)]
    assert (json.loads(out)["pending"], json.loads(out)["rejected"]) == (1, 0)


def test_the_summary_shows_the_key_in_trouble_and_keeps_its_name_as_text(run, tmp_path):
    stream = breaking_stream()
    stream["key"] = np.where(np.arange(4000) < 500, "calm", "[red]\x1b[2J")
    status, out, _ = run(save(tmp_path / "a.parquet", stream))
    assert status == 0
    bounded = re.search(r"of ([\d,]+) labels, for a target of 90%\s+(\d+) more had an unb", out)
    assert int(bounded[1].replace(",", "")) + int(bounded[2]) == 4000
    assert out.index("[red]\\x1b[2J") < out.index("calm")
    assert "\x1b" not in out


@pytest.mark.parametrize(
    ("columns", "options", "said"),
    [
        ({"prediction": [0] * 5, "label": range(5)}, [], True),
        ({"prediction": [0] * 5, "label": range(5)}, ["--set=interval.sides=upper"], True),
        ({"prediction": [0] * 50, "label": range(50)}, ["--set=interval.sides=upper"], False),
        ({"score": range(50)}, [], False),
        (
            {"prediction": [0] * 5, "label": range(5)},
            ["--set=interval.sides=upper", "--set=interval.minimum=0"],
            True,
        ),
    ],
)
def test_the_summary_blames_too_few_labels_only_when_it_is_so(
    run, tmp_path, columns, options, said
):
    status, out, _ = run(save(tmp_path / "events.csv", columns), *options)
    assert (status, "too few labels" in out) == (0, said)


def test_a_report_is_written_whole(run, tmp_path):
    assert run(save(tmp_path / "a.csv", breaking_stream()), "--report", "new/report.html")[0] == 0
    (report,) = (tmp_path / "new").iterdir()
    assert report.name == "report.html"
    assert report.read_text(encoding="utf-8").rstrip().endswith("</html>")


def test_a_run_that_rejects_most_events_fails_and_keeps_earlier_results(run, tmp_path):
    (tmp_path / "good.csv").write_text("prediction,label\n1,2\n")
    (tmp_path / "bad.csv").write_text("timestamp,prediction,label\n" + "01/02/2024,1,2\n" * 3)
    run("good.csv", "-o", "out")
    earlier = records(tmp_path / "out")
    status, _, error = run("bad.csv", "-o", "out")

    assert status == 1
    assert "3 of 3 events were rejected" in error
    assert "input.time_format" in error
    assert records(tmp_path / "out") == earlier
    assert len(records(tmp_path / "out" / "failed")["rejected"]) == 3


def test_a_long_file_with_no_good_event_is_not_read_to_its_end(run, tmp_path):
    (tmp_path / "a.csv").write_text("prediction,label\n" + "nan,1.0000000000\n" * 300_000)
    status, _, error = run("a.csv")
    assert (status, "events were rejected" in error, "300,000" in error) == (1, True, False)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Missing argument"),
        (["nowhere.csv"], "cannot read nowhere.csv: No such file"),
        (["."], "Is a directory"),
        (["predictions.jsonl", "--nonsense"], "No such option"),
        (["predictions.jsonl", "--set", "coverage=2"], "coverage"),
        (["predictions.jsonl", "-c", "none.toml"], "none.toml"),
        (["predictions.jsonl", "--set", "fields.prediction=y"], "found: 'prediction'"),
        (["predictions.jsonl", "-o", "."], "is an input"),
        (["predictions.jsonl", "-o", "predictions.jsonl"], "cannot write in the folder"),
    ],
)
def test_bad_usage_is_one_line_and_status_2(run, tmp_path, arguments, message):
    (tmp_path / "predictions.jsonl").write_text('{"prediction": 1}\n')
    status, out, error = run(*arguments)
    assert (status, out, error.count("\n")) == (2, "", 1)
    assert message in error


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_run_leaves_earlier_results_as_they_were(run, tmp_path, stop):
    run(save(tmp_path / "a.csv", breaking_stream(10)), "-o", "out")
    folder = tmp_path / "out"
    earlier = records(folder)
    command = [*COMMAND, "replay", "-", "-o", "out"]
    as_from_a_terminal = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, stdin=subprocess.PIPE, preexec_fn=as_from_a_terminal) as process:
        process.stdin.write(b'{"prediction": 1, "label": 2}\n' * 100_000)
        process.stdin.flush()
        while not any(path.stat().st_size for path in folder.glob(".*/*")):
            assert process.poll() is None
            time.sleep(0.05)
        time.sleep(0.5)  # until it waits for more input
        process.send_signal(stop)
        assert process.wait(60) == 128 + stop
    assert records(folder) == earlier
    assert len(list(folder.iterdir())) == len(NAMES)


def test_help_imports_nothing_heavy():
    code = (
        "import sys; from stream_cp_connectors.cli import execute; execute(['--help']);"
        "sys.exit(bool({'numpy', 'numba', 'pyarrow', 'polars'} & set(sys.modules)))"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, "replay" in done.stdout) == (0, True)
