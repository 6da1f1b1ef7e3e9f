"""Functions of numbers and operators on bits give DuckDB's answers, types and errors."""

import duckdb
import pyarrow as pa
import pytest

import turbine
from turbine import functions as fn
from turbine.expr.node import walk
from turbine.planner.fingerprints import fingerprints_of

DATA = pa.table(
    {
        "i": [7, -8, 0, 25, None, 2**40],
        "k": pa.array([3, 64, -1, 0, 5, 31], pa.int32()),
        "tiny": pa.array([1, -128, 127, 0, 6, None], pa.int8()),
        "x": [2.5, -3.5, 0.29, -0.0, None, 1.0],
        "f": pa.array([0.5, -2.5, 3, 100, 1, None], pa.float32()),
        "ok": [True, False, None, True, False, None],
    }
)

OUTPUTS = """
i & k | 8; 1 | i & 4; xor(i, k); xor(tiny, 3); tiny & 15; ~tiny; i & NULL; i & 3 = 1
~i + 1; ~i * 2 - k; ~i & 3; k * ~tiny::INT + 1; ~ ~i - 1; (~i) + 1; - ~k + 1; 1 & ~k + 1 & 4
i >> k; tiny >> 7; tiny >> 8; tiny >> k; abs(i) << 2 + 1; 1 | abs(i) << 1; 0 << abs(k); 1 << 4
bit_count(i); bit_count(tiny); bit_count(-1); bit_count(~5); bit_count(-3000000000)
@i; @i - 30; @(k) * 2; (@i) & 3; 2 ^ 3 ^ 2; -2 ^ x; 2 * k ** 2
sin(f); degrees(f); atan2(f, f); acos(x); cot(x); gamma(x); lgamma(k)
trunc(x); trunc(x, 2); trunc(f, 1); trunc(i, -1); trunc(tiny, -3); trunc(0.29, 2)::DOUBLE
round_even(x, 0); roundbankers(i, -1); round_even(2.45, 1)::DOUBLE; even(x); even(i)
fdiv(i, k); fdiv(f, f); fmod(i, k); fmod(x, 0.1); fmod(f, 2); signbit(x); nextafter(f, 2)
gcd(i, k); least_common_multiple(i, tiny); add(i, k); subtract(i, k); multiply(x, k)
"""


def test_as_duckdb():
    outputs = [sql.strip() for line in OUTPUTS.strip().splitlines() for sql in line.split(";")]
    ours = turbine.compile({sql: turbine.parse(sql) for sql in outputs})(DATA)
    theirs = duckdb.connect().from_arrow(DATA).select(", ".join(outputs)).to_arrow_table()
    for sql, expected in zip(outputs, theirs.columns, strict=True):
        assert ours[sql].type == expected.type, sql
        for found, value in zip(ours[sql].to_pylist(), expected.to_pylist(), strict=True):
            if isinstance(value, float):
                value = pytest.approx(value, rel=1e-15, abs=0, nan_ok=True)
            assert found == value, sql


@pytest.mark.parametrize(
    ("sql", "words"),
    [
        ("i << 1", "negative number"),
        ("1 << k", "overflows"),
        ("1 << 31", "overflows i32"),
        ("0 << k", "count of a shift is negative"),
        ("ok & ok", "expected an integer"),
        ("~ok", "expected an integer"),
        ("xor(ok, ok)", "expected an integer"),
        ("i | x", "expected an integer"),
        ("gcd(x, 2)", "expected an integer"),
    ],
)
def test_refused_as_in_duckdb(sql, words):
    with pytest.raises(duckdb.Error):
        duckdb.connect().from_arrow(DATA).select(sql).fetchall()
    with pytest.raises(turbine.TurbineError, match=words):
        turbine.compile(turbine.parse(sql))(DATA)


@pytest.mark.parametrize("sql", ["i AND k", "1 OR 2", "NOT i", "i & 1 AND k", "NOT ~i", "ok OR i"])
def test_logic_is_never_bitwise(sql):
    with pytest.raises(turbine.ExpressionError, match="expected a condition"):
        turbine.compile(turbine.parse(sql), schema=DATA.schema)


def test_logic_keeps_the_fingerprint_of_stored_state():
    a, b = fn.col("a"), fn.col("b")
    roots = [turbine.parse("NOT a OR a AND b").node, (~a | a & b).node]
    fingerprints = fingerprints_of(walk(roots), for_storage=True)
    assert fingerprints[roots[0]] == fingerprints[roots[1]]


def test_an_absolute_value_whose_reach_is_unclear_is_refused():
    with pytest.raises(turbine.ExpressionError, match="write abs"):
        turbine.parse("@i & 3")
