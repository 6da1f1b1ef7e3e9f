"""The benchmarks refuse results that differ, and a suite rewrites only its own part of the docs."""

import pyarrow as pa
import pytest

from benchmarks import machine, pages
from benchmarks.harness import Contest, measure
from benchmarks.report import Headline
from benchmarks.suites import SUITES

each_suite = pytest.mark.parametrize("suite", SUITES, ids=lambda suite: suite.name)


@pytest.mark.parametrize("theirs", [[1.0, 2.5], [1.0, None], [1.0]])
def test_a_peer_that_disagrees_stops_the_run(theirs):
    peers = {"peer": [lambda: pa.array(theirs)]}
    with pytest.raises(SystemExit, match="peer disagrees"):
        measure(Contest("case", 2, lambda: pa.array([1.0, 2.0]), lambda: peers))


@each_suite
def test_a_suite_replaces_only_its_section(suite):
    page = (pages.DOCS / "benchmarks.md").read_text("utf-8")
    before, heading, rest = page.partition(f"\n## {suite.title}\n")
    _, next_heading, after = rest.partition("\n## ")
    expected = f"{before}{heading}\nNew.\n{next_heading}{after}"
    assert pages.with_section(page, suite, f"## {suite.title}\n\nNew.\n") == expected


def test_a_suite_replaces_only_its_headlines_for_this_cpu(monkeypatch):
    page = (pages.DOCS / "performance.md").read_text("utf-8")
    old = page.splitlines()
    for level, ratios in {"AVX-512": [2.0, 8.0], "AVX2": [3.0, 3.0]}.items():
        monkeypatch.setattr(machine, "vector_level", lambda level=level: level)
        headlines = [Headline("New", ratios), Headline("A peer that is absent", [])]
        page = pages.with_headlines(page, SUITES[0], headlines)
    row = "| [New](benchmarks.md#expressions) | 2 | 3.0x | 4.0x |"
    own = [number for number, line in enumerate(old) if "(benchmarks.md#expressions) | " in line]
    assert page.splitlines() == [*old[: own[0]], row, *old[own[-1] + 1 :]]
