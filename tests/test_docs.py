"""Every example in the docs runs, and prints what it shows."""

import contextlib
import doctest
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import ROOT
from tests.streaming.kafka.brokers import MockBroker
from tests.streaming.kafka.registry import Registry

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def anchors(page):
    """Return the link fragments that GitHub makes from a page's headings."""
    prose = re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.M | re.S)
    headings = re.findall(r"^#+ (.*)", prose, re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.fixture
def servers(page, monkeypatch):
    """Start the mock servers whose addresses a page's examples read from the environment."""
    code = "".join(blocks(page, "python"))
    with contextlib.ExitStack() as running:
        if "KAFKA_BROKERS" in code:
            monkeypatch.setenv("KAFKA_BROKERS", running.enter_context(MockBroker()).address)
        if "SCHEMA_REGISTRY_URL" in code:
            monkeypatch.setenv("SCHEMA_REGISTRY_URL", running.enter_context(Registry()).url)
        yield


@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p, "python")], ids=lambda page: page.name
)
def test_python_examples(page, servers, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = blocks(page, "python")
    assert all(example.startswith(">>>") for example in examples)
    test = doctest.DocTestParser().get_doctest("\n".join(examples), {}, page.name, None, 0)
    assert doctest.DocTestRunner().run(test).failed == 0


@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p, "console")], ids=lambda page: page.name
)
def test_console_examples(page, tmp_path):
    path = f"PATH={shlex.quote(str(Path(sys.executable).parent))}:$PATH"
    for block in blocks(page, "console"):
        for command, expected in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block, re.M):
            printed = subprocess.check_output(
                f"{path}; {command}", shell=True, cwd=tmp_path, text=True
            )
            assert printed == expected


@each_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{target.name} has no heading #{anchor}"


@pytest.mark.parametrize("script", sorted(ROOT.glob("docs/generate_*.py")), ids=lambda s: s.name)
def test_what_is_generated_is_current(script):
    generator = runpy.run_path(str(script))
    assert generator["PAGE"].read_text("utf-8") == generator["render"](), "run `make docs`"
