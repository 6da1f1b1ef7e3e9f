"""Every example in the docs runs, and prints what it shows."""

import doctest
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p, "python")], ids=lambda page: page.name
)
def test_python_examples(page, tmp_path, monkeypatch):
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
    targets = re.findall(r"\]\(([\w./-]+)(?:#[\w-]+)?\)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("script", ["generate_catalog.py", "generate_chart.py"])
def test_what_is_generated_is_current(script):
    generator = runpy.run_path(str(ROOT / "docs" / script))
    assert generator["PAGE"].read_text("utf-8") == generator["render"](), "run `make docs`"
