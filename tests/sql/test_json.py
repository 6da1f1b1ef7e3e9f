"""SQL's JSON functions and operators give DuckDB's answers."""

from datetime import date, datetime
from decimal import Decimal

import duckdb
import pyarrow as pa
import pytest

import turbine
from turbine import dataframe as tdf

DOCUMENT = r"""{"a": {"b": [10, "20", {"c": 1.50}]}, "a.b": 2, "": 3, "0": 4, "q\"t": true,
    "a/b": -0, "a": 11, "\u00e9": "x\ty\u001f", "n": null, "day": "2024-01-31", "big": 1e20}"""
DATA = pa.table(
    {
        "j": [DOCUMENT, '[5, [6, 7], {"0": 8}]', '"text"', None],
        "x": [0.1, 1e16, float("nan"), None],
        "s": ['a"\x1f', "é", "", None],
        "price": pa.array([Decimal("19.90"), Decimal(0), Decimal(-1), None], pa.decimal128(9, 2)),
        "t": [datetime(2024, 2, 29, 23, 59, 58, 500), datetime(1969, 1, 1), None, None],
        "d": [date(2024, 1, 31), None, None, None],
    }
)

READING = r"""
j->'a'
j->'a'->'b'->>1
j->>'$.a.b[#-1].c'
j->-1
j->>'a.b'
j->'/'
j->>'/0'
j->'/a~1b'
j->>'$."q\"t"'
j->>'é'
j->>'big'
j->>'0' = '4' AND j->'a'->>'b' IS NOT NULL
upper(j->'é')
coalesce(j->'none', (j)->'n', '{}')
(j->'a'->'b'->1)::INT + (j->>'0')::INT
(j->'n')::INT
(j->'day')::DATE
(j->1)::INT[]
TRY_CAST(s AS JSON)
j::JSON
json(j)
json_extract_path_text(j, ['0', 'none', 'n'])
json_extract(j, '$..c')
json_value(j, '$.*')
json_exists(j, ['n', 'none'])
json_type(j->'a/b')
json_array_length(j, '$[*]')
json_keys(j)
list_transform(json_extract(j, '$.a.b[*]'), lambda v: v->>'c')
json_valid(s)
"""
WRITING = """
to_json(x)
json_quote(s)
to_json(price)
t::JSON
to_json({'k': j->'a', 'day': d, 'items': [j->'n', j->0]})
to_json({'t': t, 'price': price, 'inner': {'k': j->'a'}})
json_object('a"', x, 'b', j->'a', 'c', NULL)
json_array(1, s, [d], (j->'$.a.b[*]')[2])
json_array()
to_json({'k': '[1, 2]'::JSON})
"""


@pytest.mark.parametrize("expressions", [READING, WRITING], ids=["reading", "writing"])
def test_as_duckdb(expressions):
    lines = expressions.strip().splitlines()
    query = (
        "SELECT " + ", ".join(f"({line}) AS c{n}" for n, line in enumerate(lines)) + " FROM data"
    )
    connection = duckdb.connect(config={"arrow_lossless_conversion": True})
    theirs = connection.register("data", DATA).sql(query).to_arrow_table()
    ours = tdf.sql(query, data=DATA).collect()
    for line, our, their in zip(lines, ours.columns, theirs.columns, strict=True):
        assert our.to_pylist() == their.to_pylist(), line
        assert (our.type == pa.json_()) == (their.type == pa.json_()), line


def test_an_unnamed_column_is_named_as_it_was_written():
    assert tdf.sql("SELECT j->>'a', j->0 FROM t", t=DATA).schema.names == ["j ->> 'a'", "j -> 0"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("j->'a' || 'b'", "put brackets"),
        ("j->>s", "must be a constant"),
        ("j->'$.a[x]'", r"malformed at '\[x\]'"),
        ("j->['$.*']", "cannot have a wildcard"),
        ("json_object('a')", "a value after each key"),
        ("to_json([encode('a')])", "first make it text"),
    ],
)
def test_mistakes(text, words):
    with pytest.raises(turbine.ExpressionError, match=words):
        turbine.compile(turbine.parse(text))(DATA)
