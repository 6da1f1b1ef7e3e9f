"""Values of one family in the functions, containers and aggregates of another."""

import datetime as dt
import json
import pickle
from decimal import Decimal
from uuid import UUID

import duckdb
import pyarrow as pa
import pytest

import turbine
from turbine import aggregates as agg
from turbine import dataframe as tdf
from turbine import functions as fn
from turbine.errors import ComputeError, ExpressionError

x, y = fn.col("x"), fn.col("y")
A, B = {"a": 1}, "b"
DOCUMENTS = pa.array([json.dumps(A), json.dumps(B)], pa.json_())
LOW, HIGH = UUID("0123abcd-0000-4000-8000-0000000000ef"), UUID(int=2**127 + 5)
ENCODINGS = {
    "plain": lambda values: values,
    "dictionary": lambda values: pa.DictionaryArray.from_arrays(range(len(values)), values),
    "runs": lambda values: pa.RunEndEncodedArray.from_arrays(range(1, len(values) + 1), values),
}


def as_written(table):
    """Return the first row of a table as a reader of its JSON would see it."""
    whole = fn.struct_pack(**{name: name for name in table.column_names})
    return json.loads(turbine.compile(whole.to_json())(table)[0].as_py())


@pytest.mark.parametrize("encode", ENCODINGS.values(), ids=ENCODINGS)
def test_json_stays_json_where_it_is_only_moved(encode):
    pairs = fn.map_from_lists(["p", "q"], x)
    cases = [
        (x, [A, B]),
        (y, A),
        (x[1:], [B]),
        (x.list_reverse(), [B, A]),
        (x.list_sort(), [B, A]),
        (x.list_distinct().list_intersect(x), [A, B]),
        (x.list_concat([], x[:1]), [A, B, A]),
        (x.list_append(y), [A, B, A]),
        (x.list_append("text"), [json.dumps(A), json.dumps(B), "text"]),
        (x.list_filter(lambda item: item != y), [B]),
        (x.list_transform(lambda item: {"k": item}), [{"k": A}, {"k": B}]),
        (x.list_transform(lambda item: item.upper()), ['{"A": 1}', '"B"']),
        (fn.flatten([x, x[:1]]), [A, B, A]),
        (x.list_max(), A),
        (x.coalesce([]), [A, B]),
        (pairs, {"p": A, "q": B}),
        (pairs["q"], B),
        (pairs.map_values(), [A, B]),
        (pairs.map_entries().map_from_entries(), {"p": A, "q": B}),
        (x.cast("list[str]"), [json.dumps(A), json.dumps(B)]),
        (x.cast("list[str]").cast("list[json]"), [A, B]),
    ]
    table = {"x": pa.ListArray.from_arrays([0, 2], encode(DOCUMENTS)), "y": encode(DOCUMENTS[:1])}
    result = turbine.compile({str(n): case for n, (case, _) in enumerate(cases)})(table)
    assert list(as_written(result).values()) == [expected for _, expected in cases]


def test_json_stays_json_through_keys_aggregates_and_stored_state():
    values = agg.Multi(
        first=agg.First(x),
        items=agg.List(x),
        distinct=agg.List(x).distinct(),
        nested=agg.Last(fn.lit({"k": [x]})),
        joined=agg.StringAgg(x, order_by=x),
    )
    totals = turbine.Aggregator(values, key="y")
    totals.update({"x": DOCUMENTS, "y": DOCUMENTS.take([0, 0])})
    restored = totals.blank()
    restored.merge(totals.to_arrow())
    expected = {"y": A, "first": A, "items": [A, B], "distinct": [A, B], "nested": {"k": [B]}}
    for each in (totals, restored):
        assert as_written(each.result()) == expected | {"joined": '"b",{"a": 1}'}
    totals.update({"x": ["not JSON"], "y": DOCUMENTS[:1]})
    assert as_written(totals.result())["items"] == [json.dumps(A), json.dumps(B), "not JSON"]


@pytest.mark.parametrize("encode", ENCODINGS.values(), ids=ENCODINGS)
def test_conditionals_take_lists_of_encoded_items(encode):
    items = pa.ListArray.from_arrays([0, 2, 3], encode(pa.array(["a", None, "c"])))
    chosen = fn.when(y).then(x)
    outputs = {"when": chosen, "coalesce": chosen.coalesce(x), "null_if": x.null_if(["c"])}
    assert turbine.compile(outputs)({"x": items, "y": [True, False]}).to_pydict() == {
        "when": [["a", None], None],
        "coalesce": [["a", None], ["c"]],
        "null_if": [["a", None], None],
    }


def test_uuids_are_compared_cast_and_written_as_literals():
    cases = [
        (x == HIGH, [True, None, False]),
        (x < str(HIGH), [False, None, True]),
        (x.is_in([LOW, str(UUID(int=1))]), [False, None, True]),
        (x.coalesce(LOW), [HIGH, LOW, LOW]),
        (x.null_if(LOW), [HIGH, None, None]),
        (x.min2(LOW), [LOW, None, LOW]),
        (fn.list_contains([LOW], x), [False, None, True]),
        (x.cast("str"), [str(HIGH), None, str(LOW)]),
        (x.cast("binary").cast("uuid"), [HIGH, None, LOW]),
        (y.cast_or_null("uuid"), [LOW, None, HIGH]),
        (y.encode().cast_or_null("uuid"), [None] * 3),
    ]
    table = {
        "x": pa.array([LOW, HIGH, None, LOW], pa.uuid())[1:],
        "y": [LOW.hex.upper(), "x" * 32, f"{{{HIGH}}}"],
    }
    rebuilt = (eval(repr(case), {**vars(fn), "UUID": UUID}) for case, _ in cases)
    program = turbine.compile({str(n): case for n, case in enumerate(rebuilt)})
    result = pickle.loads(pickle.dumps(program))(table)
    assert list(result.to_pydict().values()) == [expected for _, expected in cases]
    with pytest.raises(ComputeError, match="row 1: the text is not a valid uuid"):
        turbine.compile(y.cast("uuid"))(table)
    with pytest.raises(ExpressionError, match='"7" is not a uuid'):
        turbine.compile(x == "7")(table)


def test_the_extremes_of_uuids_survive_a_merge():
    totals = turbine.Aggregator(agg.Multi(least=agg.Min(x), most=agg.Max(x)))
    other = totals.blank()
    totals.update({"x": [HIGH, None]})
    other.update({"x": [LOW]})
    totals.merge(other.to_arrow())
    assert totals.result().to_pylist() == [{"least": LOW, "most": HIGH}]


def test_a_changelog_has_json_keys_and_results():
    batches = [{"x": DOCUMENTS[n : n + 1], "y": DOCUMENTS[:1]} for n in range(2)]
    changes = tdf.from_stream(batches).group_by("y").agg(last=agg.Last(x), items=agg.List(x))
    *_, last = changes.to_batches()
    assert as_written(last[1:]) == {"y": A, "last": B, "items": [A, B], "_op": "update_after"}


def test_a_udf_may_return_lists_of_uuids_or_json():
    for values in (pa.array([LOW, None], pa.uuid()), DOCUMENTS):
        twice = turbine.udf(lambda item: [item, item], return_dtype=pa.list_(values.type))
        result = turbine.compile(twice(x))({"x": values})
        assert result.type == pa.list_(values.type)
        assert result[0].as_py() == [values[0].as_py()] * 2


def test_an_array_of_durations_prints_with_its_unit():
    test = x.is_in(pa.array([1500, None], pa.duration("ms")))
    given = [dt.timedelta(seconds=1.5), dt.timedelta(0)]
    assert turbine.evaluate(eval(repr(test), vars(fn)), x=given) == [True, None]


def test_sql_agrees_with_duckdb():
    table = pa.table(
        {
            "n": [1, 2, None, 3, None],
            "l": [[1, None], [3, None], [1], None, []],
            "d": [Decimal("19.90"), None, Decimal("-0.05"), Decimal(1), Decimal(2)],
            "t": [dt.datetime(2024, 1, 31, 9, 5, second) for second in range(5)],
        }
    )
    outputs = [
        "n = ANY(l)",
        "n <> ALL(l)",
        "n > ANY([1, 2])",
        "n < ALL([3, NULL])",
        "d = ANY([19.9, 2])",
        "to_json([d, NULL])",
        "to_json([{'k': [t]}])",
        "to_json(MAP {'k': d})",
        "to_json(t - TIMESTAMP '2024-01-01')",
        "MAP {'k': d}['k']",
        f"'{LOW.hex}'::UUID::VARCHAR",
    ]
    query = f"SELECT {', '.join(outputs)} FROM t"
    rows = tdf.sql(query, t=table).collect().to_pylist()
    expected = duckdb.from_arrow(table).query("t", query).fetchall()
    assert [tuple(row.values()) for row in rows] == expected
