"""The live page, as Chromium shows it. `tests/kafka/test_page.py` has it under `run`."""

import json
import re
import time
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import numpy as np
import pytest
from playwright.sync_api import expect

from stream_cp.config import parse_config
from stream_cp.engine import Engine
from stream_cp_connectors.prometheus import metrics
from stream_cp_connectors.settings.metrics import MetricsSettings
from stream_cp_connectors.web import live, pulse
from tests.services.prometheus import Served, get
from tests.web.pages import (
    ACCENT,
    MARKUP,
    PURPLE,
    WINDOW,
    domain,
    drag,
    events,
    pixels,
    region_rounds,
    tone,
)

pytestmark = pytest.mark.xdist_group("browser")


@pytest.fixture(autouse=True)
def always_fresh(monkeypatch):
    monkeypatch.setattr(live, "SURVEY_SHARE", 1e9)


def view_of(served, query=""):
    return json.loads(get(f"{served.url}/live.json?{query}"))


def headline(served):
    return view_of(served)["verdict"][0]["headline"]


def test_it_follows_the_worst_key_until_a_zoom_pins_it_and_tells_the_recovery(page):
    with Served(WINDOW) as served:
        page.goto(served.url)
        expect(page.locator("h1")).to_have_text("Waiting for events")
        for key in "calm", MARKUP:
            served.process(events(key, 900))
        expect(page.locator("h1")).to_have_text("Coverage is on target")

        served.process(events(MARKUP, 100, scale=30))
        expect(page.locator("h1")).to_have_text(f"Errors grew for {MARKUP}")
        expect(page.locator("#series a .name")).to_have_text([MARKUP, "calm"])
        expect(page.locator("#detail h2")).to_have_text(MARKUP)
        assert pixels(page.locator("#evidence"), PURPLE) > 20
        drag(page, 300, 600)
        zoomed = domain(page)
        assert domain(page, "#coverage") == zoomed

        served.process(events(MARKUP, 4000))
        served.process(events("calm", 100, scale=30))
        expect(page.locator("h1")).to_have_text("Errors grew for calm")
        expect(page.locator("#detail > .bar .pill")).to_have_text("recovered")
        expect(page.locator("#alarms")).to_contain_text("is over")
        expect(page.locator("#alarms .pill", has_text="improved")).to_be_visible()
        page.reload()
        expect(page.locator("#detail h2")).to_have_text(MARKUP)
        assert domain(page) == zoomed
        page.click("#follow")
        expect(page.locator("#detail h2")).to_have_text("calm")
        assert pixels(page.locator("#labels"), ACCENT) > 100


def test_with_no_answer_it_greys_and_draws_no_key_under_anothers_name(page):
    with Served(WINDOW) as served:
        for key in "a", "b":
            served.process(events(key, 500))
        page.goto(served.url)
        expect(page.locator("#labels .whose")).to_have_text("a")
        assert tone(page) == "good"
    expect(page.locator("h1")).to_contain_text("No answer from the service for")
    assert tone(page) == "none"
    page.click("#series a[title=b]")
    expect(page.locator("#undrawn")).to_contain_text("does not answer")
    expect(page.locator("#detail chart-view")).to_have_count(0)


@pytest.mark.parametrize(
    ("goes_on", "words"),
    [
        ("", "The service has been stuck for 6 hours"),
        ("loop", "No event for 6 hours"),
        ("loop and predictions", "No label for 6 hours"),
    ],
)
def test_old_figures_are_not_green(page, monkeypatch, goes_on, words):
    with Served(WINDOW) as served:
        served.process(events("a", 500))
        served.scrape()
        monkeypatch.setattr(pulse, "monotonic", lambda: time.monotonic() + 6 * 3600)
        if "loop" in goes_on:
            served.scrape()
        if "predictions" in goes_on:
            served.process({"key": ["a"], "prediction": [0.0]})
        page.goto(served.url)
        expect(page.locator("h1")).to_have_text(words)
        expect(page.locator("#ages")).to_contain_text("last label 6 hours ago")
        assert tone(page) == "none"
        grey = page.locator("#summary").evaluate("node => getComputedStyle(node).color")
        expect(page.locator("#detail .pill")).to_have_css("color", grey)


def test_a_refresh_keeps_selected_text_and_the_focus(page):
    with Served(WINDOW) as served:
        for key in "first", "second", "third":
            served.process(events(key, 900))
        page.goto(served.url)
        page.focus("#series a[title=third]")
        select = "node => getSelection().selectAllChildren(node)"
        page.locator("#series a[title=third] .name").evaluate(select)
        served.process(events("third", 100, scale=30))
        expect(page.locator("#series a .name")).to_have_text(["third", "first", "second"])
        assert page.evaluate("String(getSelection())") == "third"
        expect(page.locator("#series a[title=third]")).to_be_focused()


def test_horizons_classes_and_versions_are_live_too(page):
    random = np.random.default_rng(0)
    with Served(WINDOW | {"performance": {"chunk": 200}}) as served:
        ids, truth = np.arange(900), random.normal(size=900)
        for version, error in ("old", 2), ("new", 1):
            for horizon in "1", "2":
                names = {"key": "load", "model_version": version, "horizon": horizon}
                served.process(
                    {"id": ids, "prediction": random.normal(truth, error), "label": truth}
                    | {field: [name] * 900 for field, name in names.items()}
                )
        chances = random.random(900)
        labels = (random.random(900) < chances).astype(int)
        served.process({"key": ["fraud"] * 900, "probability": chances, "label": labels})
        page.goto(f"{served.url}#key=load&version=old&horizon=2")
        expect(page.locator("#labels .whose")).to_have_text("load · version old · horizon 2")
        expect(page.locator("#fan .whose")).to_have_text("load · version old")
        expect(page.locator("#together")).to_contain_text("new is better than old")
        page.click("#series a[title=fraud]")
        expect(page.locator("#series-classes .name")).to_have_count(2)
        assert pixels(page.locator("#estimate-auc"), ACCENT) > 50


def test_a_regions_incident_outlasts_a_move_of_its_partition_and_a_restart():
    config = WINDOW | {"drift": {"segments": ["region"]}}
    with Served(config) as served, Served(config) as restarted:
        served.process(region_rounds(0, 60))
        served.process(region_rounds(60, 8, growth=5))
        assert headline(served) == "Errors grew in region eu"
        served.metrics.refresh([])
        assert not view_of(served)["incidents"][0]["open"]
        served.engine = restarted.engine = Engine.restore(served.engine.snapshot())
        for each in served, restarted:
            each.scrape()
        assert headline(served) == "Errors grew in region eu"
        assert re.match("An incident is still open for region eu", headline(restarted))
        restarted.process(region_rounds(68, 700))
        restarted.scrape()
        assert headline(restarted) == "Coverage is on target"


def test_an_incident_that_began_while_its_key_was_away_is_told():
    with Served(WINDOW) as served:
        for size, scale in (900, 1), (100, 30), (4000, 1):
            served.process(events("a", size, scale))
        served.scrape()
        assert headline(served) == "Coverage is on target"
        served.engine.process(events("a", 100, scale=30))  # on another replica
        served.scrape()
        assert headline(served) == "An incident is still open for a"


@pytest.mark.parametrize(
    ("listen", "page_setting", "shown"),
    [("localhost:1", None, True), ("[::1]:1", None, True), ("0.0.0.0:1", None, False),
     (":1", None, False), ("0.0.0.0:1", True, True), ("127.0.0.1:1", False, False)],
)  # fmt: skip
def test_raw_values_leave_the_machine_only_when_asked(monkeypatch, listen, page_setting, shown):
    monkeypatch.setattr(metrics, "serving", lambda host, port, routes: routes)
    routes = metrics.Metrics(MetricsSettings(listen, page=page_setting), parse_config({})).serve()
    assert ("/" in routes, "/live.json" in routes) == (shown, shown)


def test_the_page_is_read_only_and_answers_only_to_local_names():
    with Served(WINDOW) as served:
        served.process(events("a", 1))
        assert view_of(served, "key=nonsense")["details"] == []
        with pytest.raises(HTTPError, match="403"):
            urlopen(Request(f"{served.url}/live.json", headers={"Host": "rebound.example"}))
        with pytest.raises(HTTPError, match="501"):
            urlopen(Request(served.url, method="POST"))


def test_streams_past_the_limit_are_counted_as_one(monkeypatch):
    monkeypatch.setattr(live, "MOST_STREAMS", 2)
    with Served(WINDOW) as served:
        for key in "abcd":
            served.process(events(key, 100))
        labels = {line[0]: line[3] for line in view_of(served)["lines"]}
        assert labels == {"a": 100, "b": 100, "(all further keys)": 200}
