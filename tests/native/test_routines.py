"""Declaring routines and structs, and calling them from Python and from native code."""

import array
import shutil
from typing import Annotated

import pytest

from tests.conftest import ROOT
from turbine.native import Address, Struct, Words, inline, routine, targets
from turbine.native.memory import stack, words_at


class Point(Struct):
    x: int = 0
    weight: float = 0.0


class Segment(Struct):
    start: Point
    end: Point
    marks: Annotated[Words, 3]
    visits: int = 0


@inline
def doubled(value):
    return 2 * value


@routine
def split(number: int, divisor: int) -> tuple[int, int]:
    return number // divisor, number % divisor


@routine
def move(point: Point, distance: int, factor: float) -> None:
    point.x += doubled(distance)
    point.weight *= factor


@routine
def total_of(values: Words, count: int) -> int:
    total = 0
    for index in range(count):
        total += values[index]
    return total


@routine
def stretch(segment: Segment, distances: Address, count: int) -> float:
    whole, rest = split(total_of(words_at(distances), count), divisor=10)
    move(segment.end, whole, 0.5)
    scratch = stack(2 * Point.BYTES)
    Point.at(scratch, 1).x = rest
    segment.visits = words_at(scratch)[2] + (segment.end.address - segment.address)
    segment.marks[2] = count
    return segment.end.weight - segment.start.weight


@routine
def passes_a_float_for_an_integer(number: int) -> int:
    return split(number / 2, 3)[0]


def test_python_and_native_code_share_a_struct():
    point = Point(x=1, weight=3.0)
    move(point, factor=1.5, distance=20)
    assert (point.x, point.weight) == (41, 4.5)
    assert Point.at(point.address).x == point.copy().x == 41


def test_routines_call_each_other():
    segment = Segment(Point(0, 1.0), Point(5, 8.0))
    distances = array.array("q", [30, 7])
    assert stretch(segment, distances.buffer_info()[0], 2) == 3.0
    assert (segment.end.x, segment.visits) == (5 + 2 * 3, 7 + 16)
    assert list(segment.marks) == [0, 0, 2]


def test_arguments_of_the_wrong_type_are_refused():
    with pytest.raises(Exception, match="Point"):
        move(Segment(), 1, 1.0)
    with pytest.raises(Exception, match=r"split\(float64"):
        passes_a_float_for_an_integer(1)
    with pytest.raises(TypeError, match="only native code"):
        doubled(1)


CALL = """
import sys
sys.path.insert(0, sys.argv[1])
from turbine.native.caller import outer
print(outer(1), "numba" in sys.modules)
"""
MODULES = {
    "constant": "STEP = 10",
    "callee": "from turbine.native import routine\n"
    "from turbine.native.constant import STEP\n"
    "@routine\ndef inner(x: int) -> int: return x + STEP",
    "caller": "from turbine.native import callee, routine\n"
    "@routine\ndef outer(x: int) -> int: return 2 * callee.inner(x)",
}


@pytest.fixture
def package(tmp_path):
    """Return a copy of the package that also has the `MODULES`."""
    package = shutil.copytree(ROOT / "turbine", tmp_path / "turbine")
    for name, text in MODULES.items():
        (package / "native" / f"{name}.py").write_text(text)
    return package


def test_only_edits_that_a_routine_imports_recompile_it(python, package, tmp_path):
    def call():
        return python(CALL, tmp_path, TURBINE_CACHE_DIR=tmp_path / "cache")

    assert call() == "22 True"
    with (package / "testing.py").open("a") as file:
        file.write("# changed\n")
    assert call() == "22 False"
    (package / "native" / "constant.py").write_text("STEP = 100")
    assert call() == "202 True"


PREBUILD = """
import sys
sys.path.insert(0, sys.argv[1])
from turbine import prebuild
from turbine.native import caller, callee, stores, targets
prebuild.fixed_routines, prebuild.common_pieces = lambda: [caller.outer, callee.inner], list
prebuild.prebuild(stores.PREBUILT, targets.host_levels()[:1])
"""


@pytest.mark.skipif(not targets.host_levels(), reason="nothing is built ahead for this CPU")
def test_an_edit_outdates_the_code_that_was_built_with_the_package(python, package, tmp_path):
    python(PREBUILD, tmp_path)
    assert python(CALL, tmp_path, TURBINE_CACHE_DIR=tmp_path / "cache") == "22 False"
    (package / "native" / "constant.py").write_text("STEP = 100")
    assert python(CALL, tmp_path, TURBINE_CACHE_DIR=tmp_path / "cache") == "202 True"


EDITED_WHILE_RUNNING = """
import importlib, pathlib, sys, time
sys.path.insert(0, sys.argv[1])
sys.dont_write_bytecode = True
from turbine.native import callee
def edit(old, new):
    time.sleep(0.02)  # a file's times are coarser than the clock
    path = pathlib.Path(callee.__file__)
    path.write_text(path.read_text().replace(old, new))
edit("x + STEP", "x - STEP")
print(callee.inner(1))  # this is still the function that was imported
edit("x - STEP", "x * STEP")
print(importlib.reload(callee).inner(1))
edit("x * STEP", "x - STEP")
"""


def test_an_edit_while_a_process_runs_mixes_up_no_code(python, package, tmp_path):
    cache = tmp_path / "cache"
    assert python(EDITED_WHILE_RUNNING, tmp_path, TURBINE_CACHE_DIR=cache).split() == ["11", "10"]
    assert python(CALL, tmp_path, TURBINE_CACHE_DIR=cache) == "-18 True"


OVERLOADED_BETWEEN = """
import turbine
from turbine.native import routine, targets

@routine
def flip(x: int) -> int: return ~x + -x

flip.compile(targets.level("x86-64-v3"))
a = turbine.functions.col("a")
turbine.compile(~(-a > 0)).explain("a:f64", "llvm")
print("ret" in flip.compile(targets.level("neon")).asm())
"""


def test_a_routine_compiles_for_a_second_cpu_after_a_kernel_has_overloaded_its_operators(python):
    assert python(OVERLOADED_BETWEEN) == "True"
