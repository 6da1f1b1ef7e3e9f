"""Print Turbine's speed as a ratio to each peer's. BENCH_THREADS sets everyone's threads."""

import argparse
import compileall
import importlib
import importlib.metadata
import platform
import re

import pyarrow as pa

import turbine
from benchmarks import THREADS

SUITES = (
    "catalog",
    "jobs",
    "startup",
    "expressions",
    "overhead",
    "aggregates",
    "udfs",
    "tables",
    "windows",
    "consumers",
    "cluster",
)
LIBRARIES = ("numba", "pyarrow", "polars", "duckdb", "datafusion", "numexpr")

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}")
parser.add_argument("-k", default="", metavar="REGEX", help="only cases whose name matches")
options = parser.parse_args()
if unknown := set(options.suites) - set(SUITES):
    parser.error(f"no such suite: {', '.join(unknown)}")

compileall.compile_dir(turbine.__path__[0], quiet=1)  # as installing it would, for other processes
pa.set_cpu_count(THREADS)
versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in LIBRARIES)
print(f"{platform.machine()}, {THREADS} thread(s), Python {platform.python_version()}, {versions}")
for suite in options.suites or SUITES:
    importlib.import_module(f"benchmarks.{suite}").run(
        lambda name: bool(re.search(options.k, name))
    )
