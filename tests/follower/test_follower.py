"""Followers of a real service, on a real broker."""

import json
import math
import multiprocessing
import os
import re
import signal
import subprocess
import sys
import threading
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest
from confluent_kafka.admin import OffsetSpec
from prometheus_client import CollectorRegistry

from stream_cp import Monitor
from stream_cp_connectors import Follower
from stream_cp_connectors.errors import Failure
from stream_cp_connectors.kafka.calibration.records import MARK
from tests.kafka.deployment import PATIENCE, Deployment, eventually
from tests.kafka.events import pairs
from tests.kafka.test_security import allow, sasl
from tests.services.broker import free_ports

pytestmark = pytest.mark.xdist_group("broker")
ROOT = Path(__file__).parents[2]
QUICK = {"calibration.publisher.ROUND_SECONDS": 0.1}


@pytest.fixture
def deployment(broker, tmp_path):
    with Deployment(broker, tmp_path, "kafka.commit_interval_ms=20") as fresh:
        yield fresh


def follow(deployment, *overrides, wait=PATIENCE):
    return Follower(overrides=deployment.options(*overrides), wait=wait)


def errors_of(size, count=30, start=0, **fields):
    return [each | {"label": 10.0 + size} for each in pairs(count, start, **fields)]


@contextmanager
def frozen(broker):
    broker.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        broker.process.send_signal(signal.SIGCONT)


def test_importing_the_connectors_loads_no_engine():
    program = "import sys, stream_cp_connectors; sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_it_follows_labels_resets_and_settings_and_outlasts_the_broker(deployment, broker):
    deployment.create_inputs(2).overrides += ["calibrator.method=window", "calibrator.window=20"]
    deployment.send(errors_of(1, key="a"), partition=0)
    deployment.send(errors_of(2, key="b", model_version="v2"), partition=1)
    service = deployment.start(patches=QUICK)
    with follow(deployment, "kafka.client=kafka-python") as follower:

        def uppers():
            names = {"key": "a"}, {"key": "b", "model_version": "v2"}
            return [follower.interval(0.0, **name).upper for name in names]

        eventually(lambda: uppers() == [1, 2])
        deployment.send(errors_of(3, start=100, key="a"), partition=0)
        eventually(lambda: uppers() == [3, 2])

        registry = CollectorRegistry()
        registry.register(follower)
        with frozen(broker):
            before = follower.staleness
            eventually(lambda: follower.staleness > before + 1)
            assert registry.get_sample_value("stream_cp_follower_staleness_seconds") > before + 1
            assert uppers() == [3, 2]
        assert deployment.command("state", "reset", "a") == 0
        eventually(lambda: uppers() == [math.inf, 2])
        assert registry.get_sample_value("stream_cp_follower_tables") == 1

        service.stop()
        deployment.start("interval.maximum=1.5e6", patches=QUICK)
        eventually(lambda: uppers() == [1.5e6, 2])
        eventually(lambda: follower.staleness < 1)


def test_threads_and_forks_share_one_and_a_new_one_starts_from_the_last_full_round(deployment):
    deployment.create_inputs().overrides += ["calibrator.method=window", "calibrator.window=20"]
    deployment.send(errors_of(1, key="a"))
    often = {"calibration.publisher.LEAST_FULL_BYTES": 0, "calibration.sender.KEEP_SECONDS": 1}
    deployment.start(patches=QUICK | often)
    with follow(deployment) as follower:
        eventually(lambda: follower.interval(0.0, key="a").upper == 1)
        seen, done = set(), threading.Event()

        def ask():
            while not done.wait(0.001):
                seen.update(follower.interval(0.0, key=key).upper for key in ("a", "new", 7))

        def child():
            eventually(lambda: follower.interval(0.0, key="a").upper == 2)

        threads = [threading.Thread(target=ask) for _ in range(3)]
        forked = multiprocessing.get_context("fork").Process(target=child)
        try:
            for each in (*threads, forked):
                each.start()
            deployment.send(pairs(1, number, key=f"k{number}")[0] for number in range(5000))
            deployment.send(errors_of(2, start=10_000, key="a"))
            forked.join(PATIENCE)
            eventually(lambda: 2 in seen)
        finally:
            done.set()
            forked.kill()
        assert (forked.exitcode, seen) == (0, {1, 2, math.inf})

    topic = f"{deployment.name}.calibration"
    eventually(lambda: deployment.ends(topic, OffsetSpec.earliest())[0] > 0)
    with follow(deployment) as late:
        assert late.interval(0.0, key="a").upper == 2
        assert (
            next(each for each in late.collect() if "tables" in each.name).samples[0].value == 5001
        )


def test_a_service_that_may_not_create_the_topic_goes_on_and_takes_it_up_later(deployment, broker):
    own = f"{deployment.name}."
    deployment.create_inputs().send(errors_of(1))
    deployment.overrides += [*sasl(broker, user="guest"), "calibrator.method=window"]
    for topic in deployment.settings().kafka.own_topics:
        deployment.create_topic(topic, config={"retention.ms": "-1"})
    allow(deployment, "TOPIC", own, "READ", "WRITE", "DELETE", "DESCRIBE_CONFIGS")
    allow(deployment, "TOPIC", deployment.predictions, "READ")
    allow(deployment, "GROUP", deployment.name, "READ")
    allow(deployment, "TRANSACTIONAL_ID", f"{deployment.name}-", "WRITE")
    eventually(lambda: deployment.command("check") == 0)
    service = deployment.start(patches={"calibration.sender.REFUSED_SECONDS": 0.5})
    assert len(deployment.records("outcomes", 30)) == 30
    [warning] = eventually(lambda: service.logged("followers get no updates"))
    assert f"create the topic {own}calibration" in warning["error"]

    with follow(deployment, wait=0) as follower:
        assert (follower.is_ready, follower.staleness) == (False, math.inf)
        assert follower.interval(0.0).upper == math.inf
        deployment.create_topic(own + "calibration")
        eventually(lambda: follower.is_ready)
        assert follower.interval(0.0).upper == 1


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (b"{}", "did not write"),
        (MARK + b"\x02\x00", "version 2"),
        (MARK + b"\x01\x00\xc1", "damaged"),
    ],
)
def test_a_record_that_it_cannot_read_is_named(deployment, record, message):
    deployment.create_topic(topic := f"{deployment.name}.calibration")
    deployment.send([record], topic)
    with pytest.raises(Failure, match=message):
        follow(deployment)


def test_a_start_with_no_service_says_so(deployment):
    follower = follow(deployment, wait=0)
    eventually(lambda: "calibration does not exist" in str(follower._problem))
    follower.close()
    with pytest.raises(Failure, match=r"does not exist|is the service running"):
        follow(deployment, wait=0.2)


def write_config(deployment, folder):
    lines = (option.split("=", 1) for option in deployment.options())
    text = "".join(
        f"{name} = {value if value.isdigit() else repr(value)}\n" for name, value in lines
    )
    (folder / "stream-cp.toml").write_text(text)


@contextmanager
def web_server(folder):
    [port] = free_ports(1)
    command = [sys.executable, "-m", "uvicorn", "--app-dir", ROOT / "examples", "web_server:app"]
    options = [
        f"--port={port}",
        "--workers=2",
        "--timeout-worker-healthcheck=120",
        "--no-access-log",
    ]
    server = subprocess.Popen([*command, *options], cwd=folder, start_new_session=True)

    def call(path, method="POST"):
        assert server.poll() is None
        request = urllib.request.Request(f"http://127.0.0.1:{port}{path}", method=method)
        with urllib.request.urlopen(request, timeout=PATIENCE) as response:
            return json.loads(response.read(), parse_constant=pytest.fail)

    try:
        yield call
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def test_the_example_serves_from_two_workers_and_the_service_judges_what_they_served(
    deployment, tmp_path, monkeypatch
):
    rng, keys = np.random.default_rng(0), ["lisbon", "porto", "faro", "braga"] * 150
    predictions = rng.uniform(15, 40, 600)
    history = zip(keys, predictions, predictions + rng.normal(0, 2, 600), strict=True)
    deployment.create_inputs(1, 1)
    deployment.overrides += ["fields.prediction=model.minutes", "fields.label=taken"]
    deployment.send(
        {"key": key, "model": {"minutes": prediction}, "taken": label}
        for key, prediction, label in history
    )
    deployment.start(patches=QUICK)
    deployment.records("outcomes", 600)
    write_config(deployment, tmp_path)
    with web_server(tmp_path) as call:
        workers, served = set(), {}

        def both_answer():
            with suppress(OSError):
                workers.add(call("/health", "GET")["worker"])
            return len(workers) == 2

        eventually(both_answer)
        eventually(lambda: call("/estimates?city=evora&kilometres=5")["upper"])
        for city in [*keys[:100], "new"]:
            answer = call(f"/estimates?city={city}&kilometres=5")
            minutes = 25 + rng.normal(0, 2)
            call(f"/deliveries?id={answer['id']}&city={city}&minutes={minutes}")
            served[answer["id"]] = answer["lower"], answer["upper"], minutes
        outcomes = {each["id"]: each for each in deployment.records("outcomes", 701)}
    for id, (lower, upper, minutes) in served.items():
        assert 3 < upper - lower < 15
        judged = outcomes[id]["lower"], outcomes[id]["upper"], outcomes[id]["covered"]
        assert judged == (lower, upper, lower <= minutes <= upper)

    monkeypatch.chdir(tmp_path)
    guide = (ROOT / "docs" / "guides" / "web-server.md").read_text()
    names = {}
    exec("\n".join(re.findall(r"^```py\n(.*?)^```", guide, re.DOTALL | re.MULTILINE)), names)
    names["follower"].close()
    assert Monitor().predict(**names["event"]).to_dict() == names["response"]
