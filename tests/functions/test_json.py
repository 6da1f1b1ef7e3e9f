"""What the JSON functions promise beyond their results: one pass, their limits, and their type."""

import json
from decimal import Decimal

import pyarrow as pa
import pytest

import turbine
from tests.fuzz import json_paths
from turbine import functions as fn
from turbine.formats.json.encoder import encoder_for, json_lines
from turbine.formats.json.writing import json_rows
from turbine.ir.text import RoutineCall

J = fn.col("j")


@pytest.mark.parametrize("seed", range(6))
def test_random_paths_and_damaged_documents(seed):
    json_paths.check(seed)


def passes(program, dtype):
    """Count the readings of a document in a program's plan."""

    def count(plan):
        inner = sum(count(s.inner.plan) for s in plan.stages if getattr(s, "inner", None))
        calls = (op.detail for s in plan.stages for op in s.steps)
        return inner + sum(isinstance(c, RoutineCall) and c.name == "answer_queries" for c in calls)

    return count(program.binding(pa.schema({"j": dtype})).plan)


@pytest.mark.parametrize(
    "dtype", [pa.string(), pa.string_view(), pa.json_(), pa.dictionary(pa.int32(), pa.string())]
)
def test_all_the_paths_of_a_column_share_one_pass(dtype):
    outputs = {
        "chain": J.cast("json").json_extract("a").json_extract_string("b").cast("i64"),
        "cast": J.json_extract("n").cast("f64"),
        "list": J.json_extract_string("$.tags[*]"),
        "length": J.json_array_length("tags"),
    }
    program = turbine.compile(outputs, where=J.json_valid() & J.json_exists("a"))
    # The entries of a dictionary are read once for the filter, and once more after it.
    assert passes(program, dtype) == 1 + pa.types.is_dictionary(dtype)


def test_any_depth_is_read_but_a_search_has_a_limit():
    deep = ['{"a":[' * levels + "7" + "]}" * levels for levels in (400, 50_000)]
    assert turbine.evaluate(J.json_valid(), j=[*deep, deep[1][:-1]]) == [True, True, False]
    searched = turbine.compile(J.json_exists("$..a"))
    assert searched({"j": deep[:1]}).to_pylist() == [[True] * 400]
    with pytest.raises(turbine.ComputeError, match="over 1,000 levels"):
        searched({"j": deep})


def test_json_is_written_as_json_and_other_text_is_quoted():
    inner = J.json_extract("a")
    outputs = {"kept": inner, "nested": fn.to_json({"k": inner}), "text": inner.cast("str")}
    written = json_lines(turbine.compile(outputs)(pa.record_batch({"j": ['{"a": [1]}']})))
    assert json.loads(written.to_pybytes()) == {"kept": [1], "nested": {"k": [1]}, "text": "[1]"}


def test_parsing_keeps_every_digit_and_fails_only_the_rows_that_do_not_fit():
    digits = "0.1234567890123456789012"
    parsed = fn.try_(J.json_parse({"n": "decimal(30,22)", "more": "json"}))
    documents = [f'{{"n": {digits}, "more": [1, 2]}}', '{"n": "x"}', "[]", "", "{}"]
    expected = [
        {"n": Decimal(digits), "more": "[1, 2]"},
        None,
        None,
        None,
        {"n": None, "more": None},
    ]
    assert turbine.evaluate(parsed, j=documents) == expected
    for bad in documents[1:4]:
        with pytest.raises(turbine.ComputeError, match="not JSON that fits"):
            turbine.evaluate(J.json_parse({"n": "decimal(30,22)", "more": "json"}), j=[bad])


def test_a_value_that_json_cannot_hold_fails_its_own_row():
    days = pa.array([[0], [2**31 - 1]], pa.list_(pa.int32())).view(pa.list_(pa.date32()))
    assert turbine.evaluate(fn.try_(fn.to_json("d")), d=days) == ['["1970-01-01"]', None]


@pytest.mark.parametrize("last", ["[1]", "[1, 2]", "[NaN]", "1.50"])
def test_json_in_a_large_batch_is_written_as_in_a_small_one(last):
    batch = pa.record_batch({"j": pa.array(['{"a":"b c"}', None] * 150 + [last], pa.json_())})
    assert encoder_for(batch.schema)(batch).to_pylist() == json_rows(batch)
