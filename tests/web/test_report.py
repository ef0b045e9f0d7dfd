"""The report of `replay`, as Chromium shows it."""

import re
import subprocess

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from playwright.sync_api import expect

from stream_cp_connectors.cli import execute
from stream_cp_connectors.web import history as history_module
from stream_cp_connectors.web import report as report_module
from tests.web.pages import (
    ACCENT,
    MARKUP,
    RED,
    domain,
    events,
    joined,
    pixels,
    region_rounds,
    tone,
)

pytestmark = pytest.mark.xdist_group("browser")
DAY = 86_400


@pytest.fixture
def open_report(page, tmp_path):
    def replay(columns, *settings):
        source, report = tmp_path / "events.parquet", tmp_path / "report.html"
        pq.write_table(pa.table(columns), source)
        options = [f"--set={each}" for each in ("calibrator.method=window", *settings)]
        assert execute(["replay", str(source), "--report", str(report), *options]) == 0
        page.goto(report.as_uri())
        return report

    return replay


def titles(page):
    return page.locator("h3").evaluate_all("nodes => nodes.map((node) => node.firstChild.data)")


def test_a_regions_incident_comes_first_with_its_onset_and_its_worst_keys(page, open_report):
    rounds = joined(region_rounds(0, 60), region_rounds(60, 12, growth=5))
    open_report(rounds, 'drift.segments=["region"]')
    expect(page.locator("h1")).to_have_text("Errors grew in region eu")
    incident = page.locator("#incidents li").first
    expect(incident).to_contain_text("in 10 keys")
    expect(incident).to_contain_text(re.compile("since 2026-03-0[12]"))
    worst = incident.locator(".chip").all_text_contents()
    assert len(worst) == 5
    assert set(worst) < {f"shop-{index}" for index in range(10)}
    expect(page.locator("#labels .whose")).to_have_text(worst[0])
    expect(page.locator("#pit .whose")).to_have_text("all 40 series")
    for figure, colour in ("#fleet", RED), ("#labels", RED), ("#validity", ACCENT):
        assert pixels(page.locator(figure), colour) > 10

    incident.locator(".chip").nth(1).click()
    page.click("text=Zoom to the incident")
    expect(page.locator("#zoom")).to_have_text("Reset zoom")
    assert re.search(f"#key={worst[1]}&from=2026-02-..T.*&to=2026-03-13", page.url)
    zoomed = domain(page)
    page.reload()
    assert domain(page) == domain(page, "#fleet") == zoomed
    page.go_back()
    expect(page.locator("#zoom")).to_have_text("Zoom to the incident")
    page.evaluate("location.hash += '&from=2020-01-01&to=2020-02-01'")
    expect(page.locator("#outside")).to_be_visible()
    page.click("text=Reset zoom")
    expect(page.locator("#labels")).to_be_visible()


def test_forecasts_by_horizon_and_two_versions(page, open_report):
    random = np.random.default_rng(0)
    day, key, version, step = np.indices((120, 3, 2, 11)).reshape(4, -1)
    truth = 100 + random.normal(size=(132, 3)).cumsum(axis=0)[day + step + 1, key]
    columns = {
        "key": np.array(["a", "b", MARKUP])[key],
        "model_version": np.array(["old", "new"])[version],
        "timestamp": 1767225600 + DAY * day,
        "target_time": 1767225600 + DAY * (day + step + 1),
        "prediction": random.normal(truth, (1 + step) * (2 - version)),
        "label": truth,
    }
    open_report(columns, "interval.levels=[0.5]")
    expect(page.locator("#series a")).to_have_count(3)
    expect(page.locator("#together h3").first).to_contain_text("new is better than old")
    page.locator("#series a", has_text="script").click()
    horizons = page.locator("[aria-label=horizon] a span")
    expect(horizons).to_have_text([f"{days}d" for days in range(1, 12)])
    page.click("[aria-label=version] a:has-text('old')")
    horizons.nth(9).click()
    expect(page.locator("#labels .whose")).to_have_text(f"{MARKUP} · version old · horizon 10d")

    expect(page.locator("#fan h3")).to_contain_text("Forecast of 2026-04-30")
    expect(page.locator("#fan .legend")).to_contain_text("50%, 90%")
    page.locator("#fan chart-view").press("End")
    last = (day == 119) & (key == 2) & (version == 0) & (step == 10)
    shown = re.fullmatch(
        r"horizon 11d, 2026-05-11\n(.*) in \[.*\]\nlabel (.*)", page.inner_text("#fan .tip")
    )
    expected = columns["prediction"][last][0], truth[last][0]
    assert list(map(float, shown.groups())) == pytest.approx(expected, abs=0.01)
    for figure in "#series-coverage", "#series-width", "#all-coverage", "#all-width":
        assert pixels(page.locator(figure), ACCENT) > 100


SIZES = ["Sets by size", "Accuracy, estimated and realised"]
CURVES = ["Classes in a set, on average", "Coverage of the last 250 labels", "Evidence of change"]


@pytest.mark.parametrize(
    ("labelled", "figures"),
    [(1500, [*CURVES, "Coverage by class", *SIZES, "Reliability"]), (3, SIZES), (0, SIZES)],
)
def test_a_classifier_gets_only_charts_that_have_something_to_say(
    page, open_report, labelled, figures
):
    random, classes = np.random.default_rng(0), ["cat", "dog", MARKUP]
    shares = random.dirichlet([0.5] * 3, 1500)
    labels = [random.choice(classes, p=each) for each in shares[:labelled]]
    columns = {
        "probabilities": [dict(zip(classes, each, strict=True)) for each in shares],
        "label": pa.array(labels + [None] * (1500 - labelled), pa.string()),
    }
    open_report(columns, "performance.chunk=200")
    assert titles(page) == figures
    assert tone(page) == ("good" if labelled > 3 else "none")
    sets = page.locator("#series-sizes .quiet").all_text_contents()
    assert sum(int(re.sub(r"\D", "", each)) for each in sets) == 1500
    if labelled > 3:
        assert sorted(page.locator("#series-classes .name").all_text_contents()) == sorted(classes)
        accuracy = np.mean(np.array(classes)[shares.argmax(axis=1)] == labels)
        expect(page.locator("#summary")).to_contain_text(f"accuracy {accuracy:.3g}")
        assert pixels(page.locator("#estimate-accuracy"), ACCENT) > 50


def test_unbounded_intervals_get_no_band_and_no_green(page, open_report):
    nothing = [None] * 300
    labels = np.random.default_rng(0).normal(size=300).tolist()
    open_report(
        {"id": [*range(300)] * 2, "prediction": [0.0] * 300 + nothing, "label": nothing + labels}
    )
    expect(page.locator("h1")).to_have_text("Most intervals were unbounded")
    assert tone(page) == "warn"
    expect(page.locator("#labels .legend")).to_have_text("unbounded")
    expect(page.locator("#coverage")).to_have_count(0)


@pytest.mark.parametrize("key", ["k2999", f"-x 'it's' \\' $(echo no) `echo no`\n\x1b[0m é{MARKUP}"])
def test_every_key_is_found_and_the_command_shown_draws_it(page, open_report, monkeypatch, key):
    monkeypatch.setattr(report_module, "MOST_BYTES", 0)
    monkeypatch.setattr(report_module, "LEAST_PICTURE_BYTES", 50_000)
    keys = [f"k{index}" for index in range(2999)] + [key]
    columns = events("", 3000 * 25) | {"key": keys * 25}
    columns["label"][2999::3000] = 1 / np.arange(1, 26)  # it never misses, so it ranks low
    open_report(columns, "kafka.group=private")
    expect(page.locator("#listed")).to_contain_text("200 of 3,000")
    page.fill("#find", f" {key[:6].upper()} ")
    page.press("#find", "Enter")
    command = page.text_content("#undrawn pre")
    assert command.isprintable()
    assert "private" not in command
    listing = f"printf '%s\\0' {command}"
    words = subprocess.run(["bash", "-c", listing], capture_output=True, check=True).stdout.decode()
    program, *arguments, _ = words.split("\0")
    assert (program, arguments[-1]) == ("stream-cp", f"--draw={key}")
    assert execute(arguments) == 0
    page.reload()
    assert pixels(page.locator("#labels"), ACCENT) > 100
    assert page.text_content("#labels .whose") == key
    expect(page.locator("#undrawn")).to_have_count(0)


@pytest.mark.parametrize(("key", "charts"), [("a", 1), ("c", 0)])
def test_a_key_that_got_few_points_or_none_has_the_command_too(
    page, open_report, monkeypatch, key, charts
):
    monkeypatch.setattr(history_module, "REPORT_CELLS", 16)
    report = open_report(joined(*(events(each, 300) for each in "abc")))
    page.goto(f"{report.as_uri()}#key={key}")
    expect(page.locator("#undrawn")).to_contain_text(f"--draw={key}")
    expect(page.locator("#labels")).to_have_count(charts)


def test_a_keyboard_reaches_rows_values_and_the_zoom(page, open_report):
    batches = events("first", 300), events("second", 301)
    open_report(joined(*batches))
    page.focus("#find")
    page.keyboard.type("s")
    expect(page.locator("#find")).to_have_value("s")
    page.keyboard.press("Tab")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    key = page.locator("#series a .name").nth(1).text_content()
    expect(page.locator("#detail h2")).to_have_text(key)
    page.keyboard.press("Tab")  # how the labels are shown
    page.keyboard.press("Tab")
    page.keyboard.press("ArrowLeft")
    value = re.search(r"\n(.*) against", page.inner_text("#labels .tip"))[1]
    assert float(value) == pytest.approx(batches[key == "second"]["label"][-2], abs=1e-3)
    whole = np.ptp(domain(page))
    page.keyboard.press("+")
    expect(page.locator("#zoom")).to_have_text("Reset zoom")
    assert np.ptp(domain(page)) == pytest.approx(whole / 2, abs=2)
    page.keyboard.press("0")
    expect(page.locator("#zoom")).to_have_count(0)


def test_on_a_phone_a_long_name_hides_nothing_and_tooltips_stay_on_the_screen(page, open_report):
    page.set_viewport_size({"width": 390, "height": 800})
    name = "a-very-long-name-" * 12
    columns = joined(events("short", 500), events(name, 900), events(name, 100, scale=30))
    open_report(columns | {"label": columns["label"] * 1e9})
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    parts = page.locator("#series a :is(.pill, b), #incidents .pill").all()
    assert len(parts) >= 5
    boxes = [each.bounding_box() for each in parts]
    for figure in "#labels", "#evidence":
        for x in 2, 90, 120, 190:
            page.hover(f"{figure} .u-over", position={"x": x, "y": 50})
            boxes.append(page.locator(f"{figure} .tip").bounding_box())
    assert all(box["x"] >= 0 and box["x"] + box["width"] <= 390 for box in boxes)
    assert min(box["width"] for box in boxes) > 25


def test_draw_needs_a_report_and_says_if_its_key_never_came(tmp_path, capsys):
    source = tmp_path / "events.csv"
    source.write_text("prediction,label\n1,2\n")
    arguments = ["replay", str(source), "--draw", "nobody"]
    assert execute(arguments) == 2
    assert execute([*arguments, "--report", str(tmp_path / "report.html")]) == 0
    assert "cannot draw nobody" in capsys.readouterr().out
