"""Many processes on one cache, caches that do not fit, forks, and Ctrl-C."""

import platform
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.conftest import ROOT

ADD = """
import turbine
print(turbine.evaluate(turbine.functions.col("a") + 1, a=[1]), turbine.cache_info().compilations)
"""

COLD = """
import multiprocessing, turbine
def add(_):
    return turbine.evaluate(turbine.functions.col("a") + 1, a=[1])
turbine.evaluate(-turbine.functions.col("a"), a=[1])  # so that no child has to start Numba up
with multiprocessing.get_context("fork").Pool(8) as pool:
    print(pool.map(add, range(8), 1))
"""


def test_eight_processes_start_cold_on_one_cache(python, tmp_path):
    assert python(COLD, TURBINE_CACHE_DIR=tmp_path) == str([[2]] * 8)
    assert {path.suffix for path in (tmp_path / "kernels").iterdir()} == {".bin"}
    assert python(ADD, TURBINE_CACHE_DIR=tmp_path) == "[2] 0"


def test_numbas_switch_for_debugging_does_not_stop_kernels(python, tmp_path):
    assert python(ADD, NUMBA_DISABLE_JIT=1, TURBINE_CACHE_DIR=tmp_path) == "[2] 1"


KEY = """
from turbine.codegen.kernels import KernelSource, key_of
from turbine.native import stores, targets
print(stores.file_name(key_of(KernelSource("", {})), targets.host()))
"""
OTHER_CPU = "import llvmlite.binding as llvm; llvm.get_host_cpu_name = lambda: 'another'; "


def test_code_for_another_cpu_or_version_has_another_key(python, tmp_path):
    shutil.copytree(ROOT / "turbine", tmp_path / "turbine", ignore=lambda *_: ["__pycache__"])
    copied = f"import sys; sys.path.insert(0, {str(tmp_path)!r}); {KEY}"
    usual = python(copied)
    assert python(KEY) == usual
    with (tmp_path / "turbine" / "ir" / "ops.py").open("a") as file:
        file.write("# changed\n")
    with ThreadPoolExecutor() as pool:
        assert usual not in pool.map(python, [copied, OTHER_CPU + KEY])


INTERRUPTED = """
import os, signal, sys, threading
import numpy as np, pyarrow as pa, turbine
from turbine import aggregates as agg, functions as fn

@turbine.udf
def spin(turns: int) -> int:
    total = 0
    for turn in range(turns):
        total = (total * 31 + turn) % 1_000_003
    return total

def table(chunks, rows, value):
    return pa.table({"a": pa.chunked_array([np.full(rows, value)] * chunks)})

totals = turbine.Aggregator(agg.Sum(fn.exp("a")))
run, endless = {
    "aggregate": (totals.update, table(100_000, 1 << 22, 1)),
    "compiled loop": (turbine.compile(spin("a")), table(1, 1 << 22, 1_000_000)),
}[sys.argv[1]]
run(table(2, 1, 1))
before = totals.result()
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.alarm(5)
threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
try:
    run(endless)
except KeyboardInterrupt:
    print("interrupted", totals.result() == before)
"""


@pytest.mark.parametrize("work", ["aggregate", "compiled loop"])
def test_ctrl_c_interrupts_long_work(python, work):
    assert python(INTERRUPTED, work) == "interrupted True"


HIDDEN_FEATURES = """
import turbine
a = turbine.functions.col("a")
print("zmm" in turbine.compile(a * a > 3).explain("a:f64", "asm"))
"""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the features are those of x86")
def test_a_feature_that_a_virtual_machine_hides_is_not_used(python):
    cases = {"+avx2,+avx512f": "True", "+avx2,-avx512f": "False"}
    for flags, expected in cases.items():
        assert (
            python(HIDDEN_FEATURES, NUMBA_CPU_NAME="znver4", NUMBA_CPU_FEATURES=flags) == expected
        )
