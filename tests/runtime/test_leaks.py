import collections
import ctypes
import gc
import json

import pyarrow as pa
import pytest

import turbine
from tests.conftest import IS_LONG_RUN, ROOT
from turbine import functions as fn
from turbine.codegen import kernels
from turbine.native import cache

SLACK = 2 << 20  # allocators take memory in large steps


def test_memory_stays_flat(python):
    # Arrow's usual allocator keeps megabytes of freed pages, for a time that varies with the load.
    share = "1" if IS_LONG_RUN else "0.02"
    printed = python(ROOT / "tests/runtime/leaking.py", share, ARROW_DEFAULT_MEMORY_POOL="system")
    print(printed)
    growth = json.loads(printed)
    assert growth.pop("a planted leak")[0] > SLACK
    assert {name: grew for name, grew in growth.items() if grew[0] > SLACK or grew[1]} == {}


def test_code_is_freed_once_no_program_uses_it(monkeypatch):
    monkeypatch.setattr(cache, "_recent", collections.OrderedDict())
    monkeypatch.setattr(cache, "MAX_RECENT", 0)
    a, batch = fn.col("a"), pa.record_batch({"a": pa.array([1], pa.uint16()), "s": ["xq7z"]})

    def loaded():
        kernels._typed.cache_clear()  # it has the sources of the last few, and so their matchers
        gc.collect()
        return turbine.cache_info().loaded

    def programs():
        searches = [fn.regex_match("s", rf"^x[p-r]+\d{{{count}}}z") for count in (1, 2)]
        return list(map(turbine.compile, [fn.sign(abs(fn.sign(a + 7) * a)), *searches]))

    for program in programs():  # this loads the fixed routines, which stay
        program(batch)
    del program
    before, kept = loaded(), programs()
    results = [program(batch) for program in kept]
    assert loaded() == before + 5  # three kernels and two matchers
    del kept[::2]
    assert (loaded(), kept[0](batch).to_pylist()) == (before + 2, [True])
    del kept
    assert loaded() == before
    assert [result.to_pylist() for result in results] == [[1], [True], [False]]


COMPILING = """
import ctypes, turbine
from turbine.codegen.kernels import compiled_kernel

class MallocInfo(ctypes.Structure):
    _fields_ = [("counts", ctypes.c_size_t * 10)]

info = ctypes.CDLL(None).mallinfo2
info.restype = MallocInfo
(stage,) = turbine.compile(turbine.functions.col("a") + 1).binding("a:f64").plan.stages
used = []
for _ in range(30):
    compiled_kernel(stage.code).object_code()
    used.append(info().counts[7])  # the bytes in use
print((used[-1] - used[9]) // 20)
"""


@pytest.mark.skipif(not hasattr(ctypes.CDLL(None), "mallinfo2"), reason="it needs a recent glibc")
def test_llvm_keeps_almost_nothing_of_a_kernel(python):
    assert int(python(COMPILING)) < 8000
