"""The manual's examples run, and its links lead somewhere. The guides have tests of their own."""

import re
from pathlib import Path

import pytest

from stream_cp_connectors.settings import load_settings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
GUIDES = ROOT / "docs" / "guides"


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def pages_with(language, but=None):
    pages = [page for page in PAGES if blocks(page, language) and page.parent != but]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def run_python(page):
    exec(compile("\n".join(blocks(page, "python")), page.name, "exec"), {"__name__": "example"})


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pages_with("python", but=GUIDES)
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
