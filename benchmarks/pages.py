"""Writes a suite's results into the docs, and leaves those of the other suites as they are.

The tables go to benchmarks.md. The headline figures go to the summary in performance.md, from
which the chart is drawn.
"""

import re
import runpy
import statistics
from collections.abc import Sequence

from benchmarks import ROOT, machine
from benchmarks.report import Headline
from benchmarks.suites import SUITES, Suite

DOCS = ROOT / "docs"
_SUMMARY_ROWS = re.compile(r"(?:^\| \[.+?\]\(benchmarks\.md#[\w-]+\) \| \d+ \|.*\n)+", re.M)
LEVELS = ("AVX2", "AVX-512")  # the summary has a column for each


def publish(suite: Suite, section: str, headlines: Sequence[Headline]) -> None:
    tables, summary = DOCS / "benchmarks.md", DOCS / "performance.md"
    tables.write_text(with_section(tables.read_text("utf-8"), suite, section), "utf-8")
    summary.write_text(with_headlines(summary.read_text("utf-8"), suite, headlines), "utf-8")
    runpy.run_path(str(DOCS / "generate_chart.py"), run_name="__main__")


def with_section(page: str, suite: Suite, section: str) -> str:
    """Return the page with this suite's section replaced, or added in its place."""
    introduction, *old = re.split(r"^(?=## )", page, flags=re.M)
    sections = {text.partition("\n")[0].removeprefix("## "): text for text in old}
    sections[suite.title] = section
    in_order = [sections[each.title] for each in SUITES if each.title in sections]
    return "\n\n".join(text.strip() for text in (introduction, *in_order)) + "\n"


def with_headlines(page: str, suite: Suite, headlines: Sequence[Headline]) -> str:
    """Return the page with this suite's rows of the summary replaced, in this CPU's column."""
    table = _SUMMARY_ROWS.search(page)
    if table is None:
        raise SystemExit("performance.md has no summary table to update")
    old_rows, rows = table[0].splitlines(keepends=True), []
    for each in SUITES:
        link = f"(benchmarks.md#{each.title.lower().replace(' ', '-')})"
        if each == suite:
            rows += [_summary_row(each, link, old_rows) for each in headlines if each.ratios]
        else:
            rows += [row for row in old_rows if link in row]
    return page[: table.start()] + "".join(rows) + page[table.end() :]


def _summary_row(headline: Headline, link: str, old_rows: Sequence[str]) -> str:
    work, ratio = f"[{headline.work}]{link}", statistics.geometric_mean(headline.ratios)
    figures = dict.fromkeys(LEVELS, "")
    for row in (row for row in old_rows if work in row):
        figures = dict(zip(LEVELS, map(str.strip, row.split("|")[3:-1]), strict=True))
    if machine.vector_level() in figures:
        figures[machine.vector_level()] = f"{ratio:.{1 if ratio >= 0.1 else 2}f}x"
    return f"| {work} | {len(headline.ratios)} | {' | '.join(figures.values())} |\n"
