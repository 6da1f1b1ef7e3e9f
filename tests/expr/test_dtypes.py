"""Python's own types serve wherever a dtype is taken."""

from collections.abc import Iterator

import pyarrow as pa
import pytest

import turbine
from turbine import dataframe as tdf
from turbine import functions as fn
from turbine.dtypes import resolve, resolve_schema

NAMES = {
    int: "i64",
    float: "f64",
    str: "str",
    bool: "bool",
    bytes: "binary",
    list[int]: "list[i64]",
    dict[str, list[float]]: "map[str,list[f64]]",
}


@pytest.mark.parametrize("kind", NAMES, ids=NAMES.get)
def test_in_schemas_and_declarations(kind):
    expected = pa.schema({"a": resolve(NAMES[kind])})
    assert turbine.compile(["a"]).output_schema({"a": kind}) == expected
    own = turbine.udf(lambda a: a, return_dtype=kind)
    assert turbine.compile({"a": own("a")}).output_schema(expected) == expected


def test_in_casts_and_literals():
    assert repr(fn.col("a").cast(float) + fn.lit(1, int)) == 'cast(col("a"), "f64") + lit(1, "i64")'


def test_in_the_columns_of_a_table_function():
    @tdf.udtf(return_dtype={"n": int, "half": float})
    def halves(n) -> Iterator[tuple]:
        yield n, n / 2

    rows = tdf.from_arrow({"a": [3]}).join_table_function(halves("a"))
    assert rows.collect().to_pylist() == [{"a": 3, "n": 3, "half": 1.5}]


def test_in_the_text_of_a_schema():
    assert resolve_schema("a:int,b:list[float],c:bytes") == resolve_schema(
        {"a": int, "b": list[float], "c": bytes}
    )


@pytest.mark.parametrize("kind", [list, dict[str], list[complex], object, [int]], ids=str)
def test_a_type_that_says_too_little_is_refused(kind):
    with pytest.raises(turbine.ExpressionError, match="a dtype is"):
        fn.cast("a", kind)
