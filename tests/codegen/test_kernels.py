"""What gets generated, cached and shown."""

import itertools
import re
from unittest import mock

import numpy as np
import pyarrow as pa
import pytest

import turbine
from tests.arrow.layouts import guarded_buffer
from turbine import aggregates as agg
from turbine import functions as fn
from turbine.expr import Subject, function
from turbine.expr.node import CATALOG
from turbine.ir.ops import Primitive
from turbine.ir.values import strict
from turbine.runtime import executor

a, b, s = fn.col("a"), fn.col("b"), fn.col("s")


def source(exprs, schema, where=None):
    return turbine.compile(exprs, where).explain(schema, "source")


def test_the_source_reads_well():
    assert source(
        {"net": fn.col("price") * (1 - fn.col("discount"))}, "price:f64,discount:f64"
    ) == (
        """\
# stage 1
# col0 = col("price")
# col1 = col("discount")
# k0 = 1.0
# out0 = "net"
@njit
def kernel(args, blocks):
    col0 = f64_blocks(args[0])
    col0_valid = bool_blocks(args[1])
    col1 = f64_blocks(args[2])
    col1_valid = bool_blocks(args[3])
    k0 = f64_constant(args[4])
    out0 = f64_blocks(args[5])
    out0_valid = bool_blocks(args[6])
    for block in range(blocks):
        out0[block] = col0[block] * (k0 - col1[block])
        out0_valid[block] = col0_valid[block] & col1_valid[block]
"""
    )


def test_outputs_and_where_share_one_kernel_and_their_common_parts():
    exprs = {"x": fn.exp(a) + 1, "y": fn.when(fn.year(b) > 2000).then(fn.exp(a)).cast("i32")}
    text = source(exprs, "a:f64,b:ts_ms", where=fn.exp(a) > 2)
    assert (text.count("def kernel"), text.count("exp(col0")) == (1, 1)


def test_the_plan_shows_stages_and_types():
    flag = fn.when(fn.starts_with(fn.md5(s), "a")).then(1).otherwise(0)
    assert turbine.compile({"flag": flag}).explain("s:str") == (
        """\
input
  "s": str
stage 1: vector, on distinct values where that pays
  %1: str = md5(col("s"))
  %2: bool = starts_with(%1, "a")
stage 2: fused kernel
  %3: i64 = when(%2).then(1).otherwise(0)
output
  "flag": i64 = %3
"""
    )


def test_the_machine_code_is_vectorised():
    program = turbine.compile(fn.when(a > b).then(a * b).otherwise(a), schema="a:f64,b:f64")
    assert re.search(r"fmul <\d+ x double>", program.explain(stage="llvm"))
    assert re.search(r"mulpd|fmul\s+[vz]\d+\.2?d|fmul\.2d", program.explain(stage="asm"))


def test_a_primitive_is_not_mistaken_for_its_namesake():
    def lookalike(body):
        square = Primitive("square", body)

        def declared(x: Subject) -> fn.Expr:
            """Not a square at all."""

        return function(lambda x: strict(x.type, square(x.data), x))(declared)(a)

    with mock.patch.dict(CATALOG):
        assert turbine.evaluate(a**2, a=[3.0]) == [9.0]
        assert turbine.evaluate(lookalike(lambda x: x + 1), a=[3.0]) == [4.0]
        assert turbine.evaluate(lookalike(lambda x: x + 2), a=[3.0]) == [5.0]
        assert turbine.evaluate(lookalike(lambda x: x + 3) - a**2, a=[3.0]) == [-3.0]
        assert turbine.evaluate(a**2, a=[3.0]) == [9.0]


IDENTITIES = """
import gc, turbine.udfs.translation.library
from turbine.ir.ops import Primitive
print(*sorted(each.identity for each in gc.get_objects() if type(each) is Primitive), sep="\\n")
"""


def test_primitives_are_identified_alike_in_every_process(python):
    """Otherwise their kernels would never be found on disk."""
    first, second = (python(IDENTITIES).splitlines() for _ in range(2))
    assert first == second and len(first) > 50


def test_users_text_stays_out_of_the_code():
    name = 'x"\nimport os\r\u2028; 1/0 #'
    program = turbine.compile({name: fn.when(fn.col(name) > 0).then(fn.lit(name))})
    assert program({name: [1]}).to_pydict() == {name: [name]}
    for stage in ("source", "llvm", "asm"):
        lines = program.explain(stage=stage).splitlines()
        assert all(line[0] in "#;" for line in lines if "import os" in line)


def test_explain_needs_a_schema_and_a_known_stage():
    with pytest.raises(turbine.ExpressionError, match="pass a schema"):
        turbine.compile(a + 1).explain()
    with pytest.raises(turbine.ExpressionError, match="plan, source, llvm, asm"):
        turbine.compile(a + 1).explain("a:i8", "ir")


@pytest.mark.parametrize("encode", [lambda values: values, pa.Array.dictionary_encode])
def test_text_functions_run_once_per_distinct_value(monkeypatch, encode):
    seen, run = [], executor._InnerCall.__call__

    def counting(plan, arrays_by_op, rows):
        seen.append(rows)
        return run(plan, arrays_by_op, rows)

    monkeypatch.setattr(executor._InnerCall, "__call__", counting)
    turbine.compile(fn.md5(fn.lower(s)))(
        {"s": encode(pa.array([f"v{n % 50}" for n in range(10_000)]))}
    )
    assert seen == [50]


COUNTING = """
import sys, pyarrow as pa, turbine
from turbine import aggregates as agg
from turbine import functions as fn
for k in range(int(sys.argv[1])):
    batch = pa.record_batch({f"x{k}": pa.array([1, None, 4999][: 3 - 2 * (k % 2)])})
    assert turbine.compile(fn.col(f"x{k}") > k)(batch)[0].as_py() == (1 > k)
print(*turbine.cache_info()[:3], "numba" in sys.modules)
"""


def test_one_kernel_for_all_literals_and_names_and_none_in_a_second_process(python, tmp_path):
    assert python(COUNTING, "5000", TURBINE_CACHE_DIR=tmp_path) == "1 0 4999 True"
    assert python(COUNTING, "2", TURBINE_CACHE_DIR=tmp_path) == "0 1 1 False"

    for entry in (tmp_path / "kernels").iterdir():
        entry.write_bytes(entry.read_bytes()[:-20])
    assert python(COUNTING, "1", TURBINE_CACHE_DIR=tmp_path) == "1 0 0 True"
    assert python(COUNTING, "1", TURBINE_CACHE_DIR=tmp_path) == "0 1 0 False"

    (tmp_path / "kernels").chmod(0o777)  # anyone could have put code there
    assert python(COUNTING, "1", TURBINE_CACHE_DIR=tmp_path) == "1 0 0 True"


def test_an_unusable_cache_costs_only_a_compile(python, tmp_path):
    (tmp_path / "file").touch()
    assert python(COUNTING, "1", TURBINE_CACHE_DIR=tmp_path / "file") == "1 0 0 True"


@pytest.fixture(params=["start", "end"])
def guarded(request):
    return lambda data: guarded_buffer(data, request.param)


def test_aggregates_read_nothing_outside_their_text(guarded):
    values = agg.Multi(n=agg.Count(), d=agg.CountDistinct(s), most=agg.Max(s))
    for rows, size in itertools.product((1, 63, 64, 65), (0, 1, 7, 8, 15, 16, 33)):
        buffers = [
            None,
            guarded((np.arange(rows + 1, dtype="i4") * size).tobytes()),
            guarded(b"x" * rows * size),
        ]
        totals = turbine.Aggregator(values, "s")
        for _ in range(2):
            totals.update({"s": pa.Array.from_buffers(pa.string(), rows, buffers)})
        assert totals.result().to_pylist() == [
            {"s": "x" * size, "n": 2 * rows, "d": 1, "most": "x" * size}
        ]


def test_kernels_read_nothing_outside_their_buffers(guarded):
    program = turbine.compile(fn.when(b).then(a + 1), where=fn.is_not_null(a))
    for size in (1, 7, 8, 9, 63, 64, 65, 128, 131, 500):
        ones = b"\xff" * -(-size // 8)
        numbers = [guarded(ones), guarded(np.arange(size).tobytes())]
        for offset in {0, 3, 8} & set(range(size)):
            columns = {
                "a": pa.Array.from_buffers(pa.int64(), size - offset, numbers, 1, offset),
                "b": pa.Array.from_buffers(
                    pa.bool_(), size - offset, [None, guarded(ones)], 0, offset
                ),
            }
            for data in (columns, pa.record_batch(columns)):
                assert program(data).to_pylist() == list(range(offset + 1, size + 1))
