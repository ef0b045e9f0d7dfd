"""The live page under `run`, in Chromium."""

import signal

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.kafka.events import pairs
from tests.services.broker import free_ports
from tests.web.pages import ACCENT, drag, pixels, tone

pytestmark = pytest.mark.xdist_group("broker")


def start(deployment, port, patience=3600):
    limits = {"events": (patience, patience), "labels": (3600, 3600), "loop": (3600, 3600)}
    patches = {"web.live.PATIENCE": limits, "web.live.SURVEY_SHARE": 1e9}
    return deployment.start(f"metrics.listen=127.0.0.1:{port}", patches=patches).await_ready()


def test_a_thousand_keys_one_of_which_breaks_and_a_restart(deployment, page):
    (port,) = free_ports(1)
    replica = start(deployment.create_inputs(partitions=2), port)
    for partition in 0, 1:
        noise = np.random.default_rng(partition).normal(size=(12, 500)).tolist()
        rounds = [
            {"key": f"sensor-{500 * partition + at}", "prediction": 0, "label": label}
            for labels in noise
            for at, label in enumerate(labels)
        ]
        deployment.send(rounds, partition=partition)
    deployment.send(pairs(600, key="last"))
    deployment.send(each | {"label": 30 * each["label"]} for each in pairs(60, 600, key="last"))
    deployment.await_caught_up()

    page.goto(f"http://127.0.0.1:{port}")
    expect(page.locator("#totals")).to_contain_text("12,660")
    expect(page.locator("h1")).to_contain_text("for last")
    expect(page.locator("#labels .whose")).to_have_text("last")
    expect(page.locator("#listed")).to_contain_text("200 of 1,001")
    page.fill("#find", "sensor-999 ")
    page.press("#find", "Enter")
    expect(page.locator("#labels .whose")).to_have_text("sensor-999")
    assert pixels(page.locator("#labels"), ACCENT) > 10
    drag(page, 100, 600)

    replica.stop()
    expect(page.locator("h1")).to_contain_text("No answer from the service")
    start(deployment, port)
    expect(page.locator("#notice")).to_contain_text("The zoom was reset")
    expect(page.locator("h1")).to_contain_text("An incident is still open for")
    expect(page.locator("#incidents .name", has_text="last")).to_be_visible()
    deployment.send(pairs(40, key="a newcomer"))
    deployment.send(pairs(25, key="sensor-999"), partition=1)
    expect(page.locator("#totals")).to_contain_text("65labels")
    expect(page.locator("#labels .whose")).to_have_text("sensor-999")
    assert page.locator("#labels chart-view").evaluate("chart => chart.spec.x.length") == 25


def test_a_stalled_topic_and_a_frozen_process_are_not_green(deployment, page):
    (port,) = free_ports(1)
    replica = start(deployment.create_inputs(), port, patience=1)
    deployment.send(pairs(500))
    page.goto(f"http://127.0.0.1:{port}")
    expect(page.locator("#totals")).to_contain_text("500")
    expect(page.locator("h1")).to_contain_text("No event for")
    expect(page.locator("#findings")).to_contain_text("Coverage is on target")
    expect(page.locator("#connection")).to_have_text("stalled")
    assert tone(page) == "none"
    replica.signal(signal.SIGSTOP)
    expect(page.locator("h1")).to_contain_text("No answer from the service")
    replica.signal(signal.SIGCONT)
    expect(page.locator("h1")).to_contain_text("No event for")
