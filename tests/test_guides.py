"""Each guide is followed from top to bottom, and what it says will happen does."""

import json
import re
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from stream_cp_connectors.cli import execute
from stream_cp_connectors.settings import load_settings
from tests.kafka.deployment import Deployment, Replica, eventually
from tests.services.prometheus import need
from tests.test_docs import GUIDES, ROOT, blocks, run_python


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def prepare(guide):
    """Make the guide's files, and return its commands."""
    run_python(guide)
    Path("stream-cp.toml").write_text(*blocks(guide, "toml"))
    commands = re.findall(r"^stream-cp (.*)", "".join(blocks(guide, "sh")), re.MULTILINE)
    return list(map(shlex.split, commands))


def summary_of(command, capsys):
    capsys.readouterr()
    assert execute([*command, "--json", "--no-evaluation"]) == 0
    return json.loads(capsys.readouterr().out)


def test_a_table_of_forecasts(capsys):
    guide = GUIDES / "forecasts.md"
    history, tonight = (summary_of(command, capsys) for command in prepare(guide))
    assert history["bounded_coverage"] == pytest.approx(0.9, abs=0.02)
    assert history["unbounded"] == 40 * 7
    assert (tonight["unbounded"], tonight["open_incidents"]) == (0, [])
    table = pd.read_csv("tonight-intervals.csv")
    widths = (table.upper - table.lower).groupby(table.ds).mean()
    assert np.all(np.diff(widths) > 0)
    settings = re.findall(r"`([a-z]+\.[a-z_]+=[^`]+)`", guide.read_text())
    assert len(settings) > 4
    load_settings(None, settings)


def test_a_fraud_model(capsys):
    (command,) = prepare(GUIDES / "fraud.md")
    summary = summary_of([*command, "-o", "out"], capsys)
    for figures in summary["by_class"].values():
        assert figures["bounded_coverage"] == pytest.approx(0.9, abs=0.03)
    assert "recall" in summary["by_key"][0]["estimates"]
    assert set(pd.read_csv("sets.csv").set) == {'["0"]', '["1"]', '["0","1"]'}

    assert summary["open_incidents"] == ["default"]
    (alarm,) = map(json.loads, Path("out/alarms.jsonl").read_text().splitlines())
    days = (alarm["timestamp"] - pd.Timestamp("2026-04-20").timestamp()) / 86400
    assert alarm["kind"] == "performance"
    assert 0 < days < 2


@pytest.mark.xdist_group("broker")
def test_a_kafka_deployment(broker, tmp_path, capsys):
    guide = GUIDES / "kafka.md"
    *steps, service = prepare(guide)
    with Deployment(broker, tmp_path) as deployment:
        for step in steps:
            assert execute(step + deployment.arguments()) == 0
        assert re.search(r"porto, since .*\s+Labels rose", capsys.readouterr().out)

        replica = Replica(service + deployment.arguments(), tmp_path / "run.log", {})
        deployment.replicas.append(replica)
        eventually(lambda: replica.metric("stream_cp_labels_total") == 8000)
        assert replica.metric("stream_cp_covered_total") == pytest.approx(7200, abs=80)
        alarms = {(alarm["key"], alarm["kind"]) for alarm in deployment.records("alarms", 1)}
        assert alarms == {("porto", "drift")}

        prediction, label = blocks(guide, "json")[0].encode().splitlines()
        deployment.send([prediction])
        deployment.send([label], deployment.labels)
        outcome = deployment.records("outcomes", 8001)[-1]
        assert (outcome["id"], outcome["covered"]) == ("order-17", True)

    Path("deploy").symlink_to(ROOT / "deploy")
    Path("prometheus.yml").write_text(*blocks(guide, "yaml"))
    subprocess.run([need("promtool"), "check", "config", "prometheus.yml"], check=True)
