"""The list of suites, and the command-line arguments that choose among them and their cases.

A suite's module has a function `run(wanted)`, which prints its tables as Markdown and returns its
headline figures. If its cases can be timed within one process, it also has `contests(wanted)`,
which yields them for `compare.py`.
"""

import argparse
import importlib
from types import ModuleType
from typing import NamedTuple


class Suite(NamedTuple):
    name: str
    title: str  # of its section in docs/benchmarks.md

    def load(self) -> ModuleType:
        return importlib.import_module(f"benchmarks.{self.name}")


SUITES = [
    Suite("expressions", "Expressions"),
    Suite("overhead", "Overhead"),
    Suite("text", "Text"),
    Suite("aggregates", "Aggregates"),
    Suite("catalog.small", "Each function on small batches"),
    Suite("catalog.large", "Each function on large batches"),
    Suite("udfs", "Your own functions"),
    Suite("table_functions", "Table functions and SQL"),
    Suite("clickbench", "ClickBench"),
    Suite("tpch_queries", "TPC-H"),
    Suite("joins", "Joins"),
    Suite("window_functions", "Window functions"),
    Suite("as_of", "As-of joins"),
    Suite("files", "Files"),
    Suite("codecs", "Codecs"),
    Suite("windows", "Windows"),
    Suite("json", "JSON"),
    Suite("consumers", "Consumers"),
    Suite("cluster", "Dask"),
    Suite("interfaces", "Interfaces"),
    Suite("threads", "Two threads"),
    Suite("compiling", "Compiling"),
    Suite("startup", "Starting"),
]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments `suites` and `k`, which choose what runs."""
    parser.add_argument(
        "suites",
        nargs="*",
        type=_named,
        metavar="SUITE",
        help=f"any of {', '.join(suite.name for suite in SUITES)}; by default, all",
    )
    parser.add_argument(
        "-k",
        default="",
        metavar="REGEX",
        help="run only the cases that match; a case reads as 'logistic, 10%% nulls, 1000 rows'",
    )


def chosen(options: argparse.Namespace) -> list[Suite]:
    return [suite for group in options.suites for suite in group] or SUITES


def _named(name: str) -> list[Suite]:
    """Return the suite of that name, or all those in the package of that name."""
    if found := [suite for suite in SUITES if name in (suite.name, suite.name.partition(".")[0])]:
        return found
    raise argparse.ArgumentTypeError(f"there is no suite called {name!r}")
