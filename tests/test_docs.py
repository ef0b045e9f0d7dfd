"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest

from stream_cp_connectors.cli import execute
from stream_cp_connectors.settings import load_settings
from tests.kafka.deployment import Deployment, Replica, eventually
from tests.services.prometheus import need

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
TUTORIAL = ROOT / "docs" / "tutorial.md"


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def pages_with(language):
    pages = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def run_python(page):
    exec(compile("\n".join(blocks(page, "python")), page.name, "exec"), {"__name__": "example"})


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pages_with("python")
def test_python_examples_run(page):
    run_python(page)


@pages_with("toml")
def test_configs_load(page, monkeypatch):
    for name in ("KAFKA_USER", "REGISTRY_PASSWORD"):
        monkeypatch.setenv(name, "example")
    Path("kafka-password").write_text("example")
    for config in blocks(page, "toml"):
        Path("example.toml").write_text(config.replace("/run/secrets/", ""))
        load_settings(Path("example.toml"), None)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (file or page.name)
        assert target.exists()
        assert not anchor or anchor in anchors(target)


@pytest.mark.xdist_group("broker")
def test_the_tutorial_leads_from_a_file_to_metrics(broker, tmp_path, capsys):
    run_python(TUTORIAL)
    Path("stream-cp.toml").write_text(*blocks(TUTORIAL, "toml"))
    commands = re.findall(r"^stream-cp (.*)", "".join(blocks(TUTORIAL, "sh")), re.MULTILINE)
    *steps, service = map(shlex.split, commands)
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

    Path("deploy").symlink_to(ROOT / "deploy")
    Path("prometheus.yml").write_text(*blocks(TUTORIAL, "yaml"))
    subprocess.run([need("promtool"), "check", "config", "prometheus.yml"], check=True)
