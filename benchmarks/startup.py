"""The time to compile, and to a first result. Each figure is from a process of its own."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable

_TURBINE = """
import sys, time, random, turbine
from turbine import functions as fn
schema, draw = "a:f64,b:f64,c:f64", random.Random(0)
turbine.compile(fn.col("a") + fn.col("b"), schema=schema)  # loads Numba, and compiles the driver
expr = fn.col("a")
for _ in range(int(sys.argv[1])):
    expr = draw.choice([fn.add, fn.subtract, fn.multiply, fn.divide])(expr, draw.choice("abc"))
start = time.perf_counter()
turbine.compile(expr, schema=schema)
print(time.perf_counter() - start)
"""
_NUMBA = """
import time, numba
signature = "void(f8[::1], f8[::1], f8[::1], f8[::1])"
@numba.njit(signature, error_model="numpy")
def first(a, b, c, out):
    for n in range(len(out)):
        out[n] = a[n] + b[n]
start = time.perf_counter()
@numba.njit(signature, error_model="numpy")
def second(a, b, c, out):
    for n in range(len(out)):
        x, y, z = a[n], b[n], c[n]
        out[n] = ((((x / y + y) / y / y * z - z) - y) - x) * z * z
print(time.perf_counter() - start)
"""
_FIRST_RESULTS = {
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


def _printed(script: str, *args: object, cache: str) -> str:
    command = [sys.executable, "-c", script, *map(str, args)]
    return subprocess.check_output(
        command, env=os.environ | {"TURBINE_CACHE_DIR": cache}, text=True
    )


def _compiling(script: str, *args: object) -> float:
    def once() -> float:
        with tempfile.TemporaryDirectory() as cache:
            return float(_printed(script, *args, cache=cache))

    return statistics.median(once() for _ in range(3))


def run(wanted: Callable[[str], bool]) -> None:
    if wanted("compile"):
        print("\n### Compiling\n\n| Operations | Turbine |\n|--:|--:|")
        for count in (10, 100, 1000):
            print(f"| {count:,} | {_compiling(_TURBINE, count) * 1000:.0f} ms |", flush=True)
        print(f"\nNumba takes {_compiling(_NUMBA) * 1000:.0f} ms for a hand-written loop of ten.")
    if wanted("first result"):
        times: dict[str, list[float]] = {name: [] for name in _FIRST_RESULTS}
        with tempfile.TemporaryDirectory() as cache:
            for _ in range(8):
                for name, script in _FIRST_RESULTS.items():
                    start = time.perf_counter()
                    if _printed(script, cache=cache).strip() != "3.0":
                        raise SystemExit(f"{name} disagrees")
                    times[name].append(time.perf_counter() - start)
        ours, theirs = (statistics.median(each[1:]) * 1000 for each in times.values())
        print(f"\nA script's first result takes {ours:.0f} ms with a warm cache, and ", end="")
        print(
            f"{times['Turbine'][0]:.1f} s with an empty one. With Polars it takes {theirs:.0f} ms."
        )
