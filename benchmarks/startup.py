"""The suite of start-up times, with a cache that is empty or warm. Each runs in a new process."""

import os
import statistics
import subprocess
import sys
import tempfile
import time

from benchmarks import ROOT
from benchmarks.harness import CaseFilter
from benchmarks.report import Headline, print_columns, print_heading, print_row
from turbine.native.targets import host_levels

_FIRST_RESULT_SCRIPTS = {
    "Turbine": """
import sys
class NoPandas:  # it is optional, but pyarrow imports it if it is installed
    def find_spec(name, *_):
        if name == "pandas":
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, NoPandas)
import pyarrow as pa, turbine
from turbine import functions as fn
batch = pa.record_batch({"a": [1.0, 2.0], "s": ["Bot", "x"]})
print(turbine.compile(fn.col("a") * 2 + 1, where=fn.lower("s") == "bot")(batch)[0])
""",
    "Polars": """
import polars as pl
frame = pl.DataFrame({"a": [1.0, 2.0], "s": ["Bot", "x"]})
print(frame.filter(pl.col.s.str.to_lowercase() == "bot").select(pl.col.a * 2 + 1).item())
""",
}


def _run_script(script: str, *args: object, cache: str) -> str:
    """Run a script with this folder as its kernel cache, and return what it printed."""
    command = [sys.executable, "-c", script, *map(str, args)]
    environment = os.environ | {"TURBINE_CACHE_DIR": cache}
    return subprocess.check_output(command, env=environment, text=True)


def _cpu_seconds(*arguments: object, cache: str) -> float:
    """Run Python with this folder as its kernel cache, and return the CPU time that it took."""
    before = os.times()
    command, environment = (
        [sys.executable, *map(str, arguments)],
        os.environ | {"TURBINE_CACHE_DIR": cache},
    )
    subprocess.run(command, env=environment, check=True, capture_output=True)
    after = os.times()
    return (
        after.children_user + after.children_system - before.children_user - before.children_system
    )


def _print_cold_starts() -> None:
    note = (
        "Each figure is the CPU time of a whole process, as the median of five. The routines that "
        "are built with the package are there in every case."
    )
    print_heading("A cold start", note)
    print_columns("Script", "Warm cache", "Empty cache", "After `--warm`")
    for name in ("access_log.py", "bot_share.py"):
        script, runs = ROOT / "examples" / name, []
        with tempfile.TemporaryDirectory() as warmed:
            command = "import turbine.cli; raise SystemExit(turbine.cli.main())"
            _cpu_seconds("-c", command, "--warm", script, "--cpu", host_levels()[0], cache=warmed)
            for _ in range(5):
                with tempfile.TemporaryDirectory() as empty:
                    runs.append([_cpu_seconds(script, cache=c) for c in (empty, empty, warmed)])
        cold, warm, ahead = map(statistics.median, zip(*runs, strict=True))
        ratios = (f"{seconds:.2f} s, or {seconds / warm:.1f}x" for seconds in (cold, ahead))
        print_row(f"`{name}`", f"{warm:.2f} s", *ratios)


def _print_first_result() -> None:
    times: dict[str, list[float]] = {name: [] for name in _FIRST_RESULT_SCRIPTS}
    with tempfile.TemporaryDirectory() as cache:
        for _ in range(8):
            for name, script in _FIRST_RESULT_SCRIPTS.items():
                start = time.perf_counter()
                if _run_script(script, cache=cache).strip() != "3.0":
                    raise SystemExit(f"{name} disagrees")
                times[name].append(time.perf_counter() - start)
    cold = times["Turbine"][0]
    ours, theirs = (statistics.median(each[1:]) * 1000 for each in times.values())
    note = "The whole process is timed without pandas, which pyarrow would otherwise import."
    print_heading("The first result", note, ["Polars"])
    print(f"\nA script's first result takes {ours:.0f} ms with a warm cache, and ", end="")
    print(f"{cold:.1f} s with an empty one. With Polars it takes {theirs:.0f} ms.")


def run(wanted: CaseFilter) -> list[Headline]:
    if wanted("cold start"):
        _print_cold_starts()
    if wanted("first result"):
        _print_first_result()
    return []
