"""The files in deploy/ hold together. tests/prometheus/test_end_to_end.py runs them."""

import re
import subprocess

import kubernetes_validate
import pytest
import yaml

from deploy.grafana.generate import render
from stream_cp_connectors.kafka import memory
from stream_cp_connectors.settings import load_settings
from tests.services.prometheus import DEPLOY, need

RULES = yaml.safe_load((DEPLOY / "prometheus/rules.yml").read_text())
ALERTS = [rule for group in RULES["groups"] for rule in group["rules"] if "alert" in rule]


@pytest.mark.parametrize(
    "command",
    [
        "promtool check config prometheus.yml",
        "promtool test rules rules_test.yml",
        "amtool check-config alertmanager.yml",
    ],
)
def test_prometheus_tools_accept_the_files(command):
    program, *arguments = command.split()
    subprocess.run([need(program), *arguments], cwd=DEPLOY / "prometheus", check=True)


@pytest.mark.parametrize("alert", ALERTS, ids=lambda alert: alert["alert"])
def test_each_alert_is_tested_and_has_a_runbook_entry(alert):
    page, anchor = alert["annotations"]["runbook_url"].split("#")
    assert anchor == alert["alert"].lower()
    assert f"\n## {alert['alert']}\n" in (DEPLOY.parent / page).read_text()
    assert alert["alert"] in (DEPLOY / "prometheus/rules_test.yml").read_text()


def test_the_dashboards_are_the_generated_ones():
    committed = {file.name: file.read_text() for file in DEPLOY.glob("grafana/*.json")}
    assert committed == render(), "run: python -m deploy.grafana.generate"


def test_the_manifests_match_the_kubernetes_schemas():
    kustomization = yaml.safe_load((DEPLOY / "kubernetes/kustomization.yaml").read_text())
    for name in kustomization["resources"]:
        manifest = yaml.safe_load((DEPLOY / "kubernetes" / name).read_text())
        kubernetes_validate.validate(manifest, kubernetes_validate.latest_version(), strict=True)


@pytest.mark.parametrize("folder", ["demo", "kubernetes"])
def test_the_example_configs_load(folder):
    settings = load_settings(DEPLOY / folder / "config.toml", None)
    assert settings.kafka.bootstrap_servers == "kafka:9092"


def test_a_pod_can_hold_every_partition_at_the_memory_limit(monkeypatch):
    settings = load_settings(DEPLOY / "kubernetes/config.toml", None)
    pod = yaml.safe_load((DEPLOY / "kubernetes/deployment.yaml").read_text())["spec"]["template"]
    limit = int(pod["spec"]["containers"][0]["resources"]["limits"]["memory"].removesuffix("Gi"))
    monkeypatch.setattr(memory, "container_bytes", lambda: limit * 2**30)
    for partitions in (1, 3, 48):
        share = memory.Target(settings.engine, partitions).engine_config().limits.memory_bytes
        assert share == 768 * 2**20 // partitions
        assert memory.replica_bytes(partitions * share) <= limit * 2**30


def test_compose_mounts_files_that_exist_and_publishes_on_loopback_only():
    services = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"].values()
    for service in services:
        assert all(
            (DEPLOY / volume.split(":")[0]).exists() for volume in service.get("volumes", [])
        )
        assert all(re.fullmatch(r"127\.0\.0\.1:\d+:\d+", port) for port in service.get("ports", []))
