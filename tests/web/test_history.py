"""What the page is drawn from, against plain references."""

import numpy as np
import pytest

from stream_cp.config import parse_config
from stream_cp.engine import Engine
from stream_cp.evaluation import Figures
from stream_cp.evaluation.slot_map import SlotMap
from stream_cp_connectors.web import history as history_module
from stream_cp_connectors.web import report as report_module
from stream_cp_connectors.web.history import History
from stream_cp_connectors.web.incident_views import incident_view
from stream_cp_connectors.web.pictures import stream_picture
from stream_cp_connectors.web.report import Report
from stream_cp_connectors.web.survey import Survey
from stream_cp_connectors.web.verdict import verdict

CONFIG = parse_config({"calibrator": {"method": "window"}})


def played(*batches, live=False, config=CONFIG):
    """The history of these batches, and their results."""
    engine, figures = Engine(config), Figures(config)
    history = History(config, figures.totals, figures.rows, live=live)
    slots, all_results = SlotMap(figures.rows.__getitem__), list(map(engine.process, batches))
    for results in all_results:
        figures.record(results)
        history.record(results, slots.rows_for(results))
    return history, all_results


def batches_of(keys, labels, size=10**9, **more):
    columns = {"key": keys, "prediction": 0 * labels, "label": labels} | more
    starts = range(0, len(labels), size)
    return [{name: each[at : at + size] for name, each in columns.items()} for at in starts]


def errors(*stretches):
    random = np.random.default_rng(1)
    return np.concatenate([random.normal(0, scale, size) for size, scale in stretches])


def judged(*batches, live=False):
    first = verdict(Survey(played(*batches, live=live)[0]), None)[0]
    return first["tone"], first["headline"], first["detail"]


@pytest.mark.parametrize(
    ("longest", "budget"), [(1, 4096), (4, 512), (1 << 30, 4096), (1 << 30, 64)]
)
@pytest.mark.parametrize(("size", "batch"), [(1, 1), (2100, 70), (30_001, 9000)])
def test_cells_equal_a_plain_reference(monkeypatch, size, batch, longest, budget):
    """The third key comes late, and so takes room from the others."""
    monkeypatch.setattr(history_module, "LIVE_STRIDE", longest)
    monkeypatch.setattr(history_module, "LIVE_CELLS", budget)
    random = np.random.default_rng(0)
    keys = np.array(list("abc"))[random.integers(2 + (np.arange(size) > size / 2))]
    history, results = played(*batches_of(keys, errors((size, 1)), batch), live=True)
    outcomes = np.concatenate([each.outcomes for each in results])
    for row, name in enumerate(history.names):
        own = outcomes[outcomes["slot"] == results[-1].names.index(name)]
        drawn, cells = stream_picture(history, row, 1024), history.traces.cells(row)
        assert min(len(own), budget // 4 * 3 // 8) <= len(cells) <= max(budget // 4, size == 1)
        edges = len(own) - cells["labels"].sum(dtype=int) + np.append(0, cells["labels"]).cumsum()
        assert edges[0] == 0 or longest < 1 << 30
        for at, cell in enumerate(cells):
            part = own[edges[at] : edges[at + 1]]
            assert cell["sample"][["label", "upper"]].item() in part[["label", "upper"]].tolist()
            assert cell["evidence"] == np.float32(part["evidence"].max())
            assert drawn["x"][at] == np.flatnonzero(keys == name.key)[edges[at + 1] - 1]
            since = edges[edges <= edges[at + 1] - drawn["window"]].max(initial=edges[0])
            window = own[since : edges[at + 1]]
            covered = window["covered"][np.isfinite(window["size"])]
            expected = covered.mean() if len(covered) >= 20 else np.nan
            assert drawn["coverage"][at] == pytest.approx(expected, abs=1e-3, nan_ok=True)


@pytest.mark.parametrize("phase", range(8))
def test_the_sample_shows_its_share_of_misses_on_a_cycle(phase):
    labels = errors((32_000, 1)) * np.where(np.arange(32_000) % 8 == phase, 100, 1)
    history, _ = played({"prediction": 0 * labels, "label": labels})
    assert np.mean(history.traces.cells(0)["sample"]["outcome"] == 0) == pytest.approx(
        0.1, abs=0.04
    )


@pytest.mark.parametrize("batch", [333, 10**9])
@pytest.mark.parametrize("field", [None, "id", "timestamp", "target_time"])
def test_an_onset_and_its_alarm_lie_on_the_charts_own_axis(batch, field):
    times = 1e9 + 60 * np.arange(4000)
    more = {field: [f"e{at}" for at in range(4000)] if field == "id" else times} if field else {}
    labels = errors((3000, 1), (1000, 30))
    history, _ = played(*batches_of(["a", "b"] * 2000, labels, batch, **more))
    clock = stream_picture(history, 0, 1024)["clock"]
    assert clock == ("time" if field in ("timestamp", "target_time") else "position")
    incidents = history.incidents.ranked()
    assert {each.subject for each in incidents} == {"a", "b"}
    for incident in incidents:
        view, alarm = incident_view(history, incident), incident.first
        for place, id in ("onset", alarm.change_id), ("raised", alarm.id):
            position = int(id.removeprefix("e"))
            assert view[place][clock] == (times[position] if clock == "time" else position)


@pytest.mark.parametrize(("unit", "offset"), [(1e-30, 0), (1e30, 0), (1, 1e11)])
def test_rounding_keeps_the_errors_whatever_the_unit(unit, offset):
    labels = offset + errors((100, unit))
    history, _ = played({"prediction": np.full(100, offset), "label": labels})
    assert stream_picture(history, 0, 1024)["label"] == pytest.approx(
        labels, rel=0, abs=unit / 1000
    )


def test_the_cells_go_to_the_worst_key_though_it_comes_last(monkeypatch):
    monkeypatch.setattr(history_module, "REPORT_CELLS", 32)
    monkeypatch.setattr(history_module, "FAVOURITES", 1)
    keys = list("abcdef") * 1000 + ["a"] * 300 + ["f"] * 300
    history, _ = played(*batches_of(keys, errors((6000, 1), (300, 4), (300, 100)), 300))
    cells = [len(history.traces.cells(row)) for row in range(6)]
    assert (max(cells[:4]) <= 8, min(cells[:4]) > 2, cells[4:]) == (True, True, [0, 300])
    assert history.traces.cells(0)["labels"].sum() == 1300


def test_a_report_keeps_the_alarm_of_every_broken_key(monkeypatch):
    monkeypatch.setattr(report_module, "MOST_BYTES", 0)
    monkeypatch.setattr(report_module, "LEAST_PICTURE_BYTES", 0)
    engine, figures = Engine(CONFIG), Figures(CONFIG)
    report = Report(engine, figures, "test")
    for key in range(30):
        columns = batches_of([str(key)] * 700, errors((600, 1), (100, 30)), pool=[str(key)] * 700)
        figures.record(results := engine.process(columns[0]))
        report.record(results)
    view = report.view()
    assert len(view["details"]) == 1
    assert {each["subject"] for each in view["incidents"] if each["changes"]} == set(
        map(str, range(30))
    )


def test_many_healthy_keys_are_all_on_target():
    batches = batches_of([f"k{index}" for index in range(500)] * 200, errors((100_000, 1)))
    assert judged(*batches)[:2] == ("good", "Coverage kept its promise")
    assert judged(*batches, live=True)[:2] == ("good", "Coverage is on target")


def test_the_report_remembers_what_the_live_page_lets_go():
    keys = ["calm"] * 2000 + ["fragile"] * 2150
    during = batches_of(keys, errors((4000, 1), (150, 30)))
    after = batches_of(keys + ["fragile"] * 20_000, errors((4000, 1), (20_150, 30)))
    assert judged(*during, live=True)[:2] == ("bad", "Errors grew for fragile")
    assert judged(*after, live=True)[:2] == ("good", "Coverage is on target")
    assert judged(*after)[:2] == ("warn", "Coverage kept its promise, through 1 incident")


@pytest.mark.parametrize(
    ("columns", "headline"),
    [
        ({"prediction": [np.nan]}, "No event was accepted"),
        ({"prediction": [1.0]}, "No prediction has had a label"),
        ({"prediction": [1.0], "label": [1.0]}, "Too few labels to judge coverage"),
    ],
)
def test_no_evidence_is_not_good_news(columns, headline):
    assert judged(columns)[:2] == ("none", headline)


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize("output", ["prediction", "probability"])
def test_what_was_issued_before_any_label_keeps_no_promise(live, output):
    ids = np.arange(500)
    labels = ids % 2 if output == "probability" else errors((500, 1))
    tone, headline, _ = judged(
        {"id": ids, output: ids / 500}, {"id": ids, "label": labels}, live=live
    )
    assert (tone, headline) == ("warn", f"Most intervals {'are' if live else 'were'} unbounded")


@pytest.mark.parametrize("live", [False, True])
def test_one_labelled_key_in_ten_is_not_good_news(live):
    silent = {"key": list("abcdefghi") * 50, "prediction": np.zeros(450)}
    found = judged(silent, {"prediction": np.zeros(500), "label": errors((500, 1))}, live=live)
    assert found[:2] == (
        "warn",
        "9 of 10 series have had no label" + " since the service started" * live,
    )


@pytest.mark.parametrize(("growth", "tone"), [(1, "good"), (3, "bad")])
def test_short_series_are_judged_together(growth, tone):
    """Each has 9 unbounded intervals, whose credit would hide much of the shortfall."""
    quiet = parse_config({"calibrator": {"method": "window"}, "drift": {"kinds": []}})
    keys = [f"k{index}" for index in range(300)] * 20
    history, _ = played(*batches_of(keys, errors((3000, 1), (3000, growth))), config=quiet)
    (finding,) = verdict(Survey(history), None)
    assert finding["tone"] == tone
    assert "2,700 more had an unbounded interval" in finding["detail"]


@pytest.mark.parametrize("live", [False, True])
def test_one_bad_round_is_not_lost_among_many_good_ones(live):
    keys = [f"k{index}" for index in range(300)] * 121
    tone, headline, _ = judged(*batches_of(keys, errors((36_000, 1), (300, 4))), live=live)
    assert (tone, headline) == (
        "bad",
        f"Coverage {'has just fallen' if live else 'fell at the end'}",
    )
