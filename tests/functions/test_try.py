"""`try_` gives null exactly where its argument would fail."""

import pyarrow as pa
import pytest

import turbine
from turbine import aggregates as agg
from turbine import functions as fn


@turbine.udf
def square_over(a: int, b: int) -> int:
    return a * a // b  # the product passes 64 bits, so the kernel leaves that row to Python


@turbine.udf(return_dtype="i64")
def in_python(text):
    return int(text, 16)


def test_it_keeps_what_a_kernel_leaves_to_python():
    call = fn.try_(square_over("a", "b") + 1)
    a, b = [3, 2**40, 2**40, 5], [1, 2**30, 1, 0]
    assert turbine.evaluate(call, a=a, b=b) == [10, 2**50 + 1, None, None]


def test_it_catches_an_exception_in_python():
    assert turbine.evaluate(in_python("s").try_(), s=["x", "ff", "", "10"]) == [None, 255, None, 16]


def test_it_does_not_cover_what_lies_outside_it():
    with pytest.raises(turbine.ComputeError, match="row 1: division by zero"):
        turbine.evaluate(1 // fn.try_(fn.cast("s", "i64")), s=["x", "0"])


def test_in_sql_on_text_and_in_an_aggregate():
    data = pa.table({"s": ["7", "x", "300"]})
    padded = turbine.parse("TRY('n' || s::TINYINT)")
    assert turbine.compile(padded)(data).to_pylist() == ["n7", None, None]
    total = turbine.Aggregator(agg.Sum(turbine.parse("TRY(s::INT)")))
    total.update(data)
    assert total.result().to_pydict() == {"value": [307]}
