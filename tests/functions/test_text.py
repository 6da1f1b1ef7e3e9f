"""Functions of text: their stored fingerprints, their limits, and rows that leave the fast path."""

import pyarrow as pa
import pytest

import turbine
from turbine import functions as fn
from turbine.expr.node import walk
from turbine.functions.text import padding
from turbine.native.text.characters import RIGHT
from turbine.planner.fingerprints import fingerprints_of
from turbine.planner.plan import KernelStage

A, B = fn.col("a"), fn.col("b")

STORED = {  # expressions, by the start of the fingerprint that existing state has for them
    "19e000eadbbd": """ltrim(s) || rtrim(s, 'xé') || ltrim(s, '') || trim(s)""",
    "3c5a060622b7": """concat_ws('-', left(s, -2), right(s, 2), substring(s, -4, 2), replace(s,
        '', 'x'))""",
    "b7c92037fe00": """split_part(replace(s, 'a', 'b'), ',', 2) || string_split(s, ';')[1]""",
    "366e6f8485e6": """regexp_extract(s, '(a)b', 1) || regexp_replace(s, 'a', 'b', 'si') ||
        regexp_replace(s, 'a', '', 'g')""",
    "3e804478a4c7": """regexp_matches(s, 'a+') OR regexp_full_match(s, 'b') OR s LIKE '%a_' OR
        prefix(s, 'a') OR s LIKE '%b%'""",
}


@pytest.mark.parametrize("stored", STORED)
def test_constant_arguments_keep_their_stored_fingerprints(stored):
    node = turbine.parse(STORED[stored]).node
    assert fingerprints_of(walk([node]), for_storage=True)[node].startswith(stored)


def test_flags_change_the_stored_fingerprint():
    nodes = [fn.regex_match(A, "a", flags).node for flags in ("", "i")]
    fingerprints = fingerprints_of(walk(nodes), for_storage=True)
    assert fingerprints[nodes[0]] != fingerprints[nodes[1]]


def test_a_string_is_text_or_else_names_a_column_of_positions():
    assert repr(fn.lpad("a", "b", "b")) == 'lpad(col("a"), col("b"), fill="b")'
    assert repr(fn.concat("a", "b", sep=B)) == 'concat(col("a"), "b", sep=col("b"))'


def test_arguments_that_are_columns_stay_in_one_kernel():
    part = fn.list_get(fn.split(A, B), "n")
    rule = fn.levenshtein(fn.lpad(fn.trim(part, B), "n"), fn.printf("%x", "n")) > fn.strpos(A, B)
    plan = turbine.compile(rule).binding("a:str,b:str,n:i64").plan
    assert [type(stage) for stage in plan.stages] == [KernelStage]


@pytest.mark.parametrize(
    "expr",
    [
        fn.repeat(fn.lit("ab"), 2**23 + 2),
        fn.repeat(fn.lit("a"), 10**30),
        fn.rpad(fn.lit(""), 2**23 + 1, "é"),
        fn.levenshtein(fn.lit("a" * 10**5), "b" * 10**5),
    ],
    ids=["repeat", "a huge count", "rpad", "levenshtein"],
)
def test_a_row_past_a_limit_fails(expr):
    with pytest.raises(turbine.ComputeError, match="the limit of"):
        turbine.evaluate(expr)
    assert turbine.evaluate(fn.try_(expr)) == [None]


def test_floats_beyond_the_kernel_are_printed_alike():
    rows = [2.675, -1e16, 5e-324, float("nan"), None]
    found = turbine.evaluate(fn.printf("%1$+08.2f %1$.1e", A), a=rows)
    assert found == [
        "+0002.67 2.7e+00",
        "-10000000000000000.00 -1.0e+16",
        "+0000.00 4.9e-324",
        "    +nan nan",
        None,
    ]


@pytest.mark.parametrize(
    ("expr", "words"),
    [
        (fn.chr(0xD800), "surrogate"),
        (fn.hamming(fn.lit("é"), "ab"), "differ in length"),
        (fn.jaccard(fn.lit(""), "a"), "is empty"),
    ],
)
def test_a_row_with_no_answer_fails(expr, words):
    with pytest.raises(turbine.ComputeError, match=words):
        turbine.evaluate(expr)


def test_a_routine_runs_outside_a_kernel_too():
    texts, widths = pa.array(["é", None, "abcd"] * 50), pa.array([3, 3, 2, None, 0] * 30)
    found = padding.pad.function.call(texts, widths, pa.scalar("."), RIGHT, True)
    pairs = zip(texts.to_pylist(), widths.to_pylist(), strict=True)
    assert found.to_pylist() == [None if None in (t, n) else t.ljust(n, ".")[:n] for t, n in pairs]


def test_a_long_part_is_found_in_linear_time():
    text, part = "a" * 3_000_000, "a" * 500_000 + "b" + "a" * 500_000
    assert turbine.evaluate(fn.strpos(fn.lit(f"é{text}b{text}"), part)) == [2_500_001]


def test_a_row_that_backtracks_too_much_is_matched_by_re2():
    rows = ["xxy xy", "x" * 60 + " xy", None]
    found = turbine.compile(fn.regexp_extract_all(A, "(?:x+x*)+y"))(pa.record_batch({"a": rows}))
    assert found.to_pylist() == [["xxy", "xy"], ["xy"], None]
    assert found.type == pa.list_(pa.string())
