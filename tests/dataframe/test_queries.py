"""Queries give DuckDB's answers."""

import datetime as dt
import random
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import turbine
from benchmarks import tpch
from tests.udfs.test_udafs import FullMean
from turbine import dataframe as tdf
from turbine.cli import main


def requests(count):
    draw = random.Random(0)

    def pick(*values):
        return draw.choice(values)

    return [
        {
            "id": number,
            "host": pick("a.com", "b.org", "Shop.com", None),
            "method": pick("GET", "GET", "POST", "put"),
            "path": pick("/", "/a/b", "/é/50%", "/api/v1/users", ""),
            "status": pick(200, 200, 304, 404, 500),
            "size": pick(None, 0, draw.randrange(10**6)),
            "ms": pick(None, round(draw.expovariate(0.02), 3), round(draw.random(), 3)),
            "bot": pick(True, False, None),
            "ts": dt.datetime(2024, 2, 27) + dt.timedelta(minutes=draw.randrange(7000)),
            "day": dt.date(2023, 12, 1) + dt.timedelta(draw.randrange(120)),
            "tags": pick(None, [], ["x"], ["x", None, "y"]),
            "geo": pick(None, {"city": "Oslo"}, {"city": "Lima"}),
        }
        for number in range(count)
    ]


LOG = pa.Table.from_pylist(requests(500))

QUERIES = Path(__file__).with_name("queries.sql").read_text("utf-8").splitlines()

MACROS = """
CREATE MACRO explode(l) AS TABLE SELECT unnest(l) AS value;
CREATE MACRO split_to_table(s, sep) AS TABLE SELECT unnest(string_split(s, sep)) AS value;
CREATE MACRO sequence(a, b, step := 1) AS TABLE
    SELECT unnest(generate_series(a, b, step)) AS sequential_number;
"""


def assert_same(ours, theirs, is_ordered):
    def listed(table):
        def plain(value):
            return (
                float(f"{float(value):.10g}") if isinstance(value, float | Decimal | int) else value
            )

        rows = list(zip(*(map(plain, column.to_pylist()) for column in table.columns), strict=True))
        return rows if is_ordered else sorted(rows, key=repr)

    assert listed(ours) == listed(theirs)


@pytest.fixture(scope="module")
def duck():
    connection = duckdb.connect()
    connection.from_arrow(LOG).create("log")
    return connection.execute(MACROS)


@pytest.mark.parametrize("query", QUERIES)
def test_a_query_gives_duckdbs_answer(query, duck):
    frame, theirs = tdf.sql(query, log=LOG), duck.sql(query).to_arrow_table()
    ours = frame.collect()
    assert_same(ours, theirs, is_ordered="ORDER BY" in query.rpartition(")")[2] or "LIMIT" in query)
    assert ours.schema == frame.schema
    assert (
        len(set(theirs.column_names)) < theirs.num_columns
        or ours.column_names == theirs.column_names
    )


@pytest.mark.parametrize("query", [tpch.Q1_TEXT, tpch.Q6_TEXT], ids=["Q1", "Q6"])
def test_tpch(query):
    lineitem = tpch.lineitem(0.01)
    theirs = (
        duckdb.from_arrow(lineitem).query("lineitem", query.replace(" (3)", "")).to_arrow_table()
    )
    ours = tdf.sql(query, lineitem=lineitem).collect()
    assert_same(ours, theirs, is_ordered=True)
    if query == tpch.Q6_TEXT:
        assert ours["revenue"].to_pylist() == [pytest.approx(1193053.2253, abs=1e-4)]
    else:
        assert ours["count_order"].to_pylist() == [14876, 348, 29181, 14902]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("SELECT * FROM log RIGHT JOIN explode(tags) ON TRUE", "RIGHT JOIN"),
        ("SELECT * FROM log ANTI JOIN explode(tags) ON TRUE", "ANTI JOIN"),
        ("SELECT * FROM log LEFT JOIN explode(tags) ON value = 'x'", "only ON TRUE"),
        ("SELECT * FROM log, UNNEST(tags) WITH ORDINALITY", "ORDINALITY"),
        ("SELECT sum(id) OVER (ROWS 1 PRECEDING EXCLUDE GROUP) FROM log", "EXCLUDE"),
        ("SELECT id FROM log QUALIFY id > 1", "QUALIFY"),
        ("SELECT id FROM log LIMIT 10 PERCENT", "LIMIT"),
        ("SELECT id FROM log USING SAMPLE 10", "SAMPLE"),
        ("SELECT id FROM log TABLESAMPLE 10 PERCENT", "SAMPLE"),
        ("SELECT * REPLACE (1 AS id) FROM log", "REPLACE"),
        ("SELECT host FROM log GROUP BY ROLLUP (host)", "ROLLUP"),
        ("SELECT max(id ORDER BY ms) FROM log", "ORDER"),
        ("SELECT abs(id) FILTER (WHERE bot) FROM log", "FILTER"),
        ("SELECT host FROM log ORDER BY host COLLATE nocase", "COLLATE"),
        ("WITH RECURSIVE r AS (SELECT 1) SELECT * FROM r", "RECURSIVE"),
        ("SELECT id FROM log FETCH FIRST 1 ROWS WITH TIES", "TIES"),
        ("SELECT * FROM log, log", "two tables are called 'log'"),
        ("SELECT id FROM log a, log b", "more than one column"),
        ("SELECT * FROM log a JOIN log b USING (hots)", "did you mean 'host'"),
        ("SELECT * FROM log a JOIN log b ON a.id = b.host", "cannot compare"),
        ("SELECT * FROM log a POSITIONAL JOIN log b", "POSITIONAL JOIN"),
        ("SELECT id FROM log UNION SELECT host FROM log", "i64 in one input and str"),
        ("SELECT 1 UNION SELECT 1, 2", "1 columns, and another 2"),
        ("SELECT (SELECT 1, 2)", "must give 1 column"),
        ("SELECT (SELECT max(a.id) FROM log b) FROM log a", "enclosing query"),
        ("SELECT unnest(tags), unnest([1]) FROM log", "only one list"),
        ("VALUES (1), (1, 2)", "same number"),
        ("SELECT * FROM main.log", "DB"),
        ("DELETE FROM log", "DELETE"),
        ("SELECT 1; SELECT 2", "has 2"),
        ("SELECT * FROM logs", "did you mean 'log'"),
        ("SELECT hots FROM log", "did you mean 'host'"),
        ("SELECT x.* FROM log", "not match any table"),
        ("SELECT id FROM log, explode(tags) t(id)", "more than one column"),
        ("SELECT id FROM log GROUP BY host", "'id' must be in GROUP BY"),
        ("SELECT id, count(*) FROM log", "'id' must be in GROUP BY"),
        ("SELECT DISTINCT host FROM log ORDER BY id", "'id' must be selected"),
        ("SELECT id FROM log WHERE count(*) > 1", "WHERE cannot have an aggregate"),
        ("SELECT count(*) FROM log GROUP BY 1", "GROUP BY cannot have"),
        ("SELECT max(count(*)) FROM log", "nested"),
        ("SELECT id FROM log ORDER BY 2", "not the position of an output"),
        ("SELECT * FROM log, nothing(id)", "unknown table function"),
        ("SELECT * FROM explode(1) t(a, b)", "names 2 columns"),
        ("SELECT " + "(" * 5000 + "1" + ")" * 5000, "too deeply"),
    ],
    ids=lambda each: each[:50],
)
def test_what_is_not_supported_is_named(query, message):
    with pytest.raises(turbine.ExpressionError, match=message):
        tdf.sql(query, log=LOG).collect()


def test_functions_of_all_three_kinds():
    @tdf.udf
    def scale(x: int, by: int = 2) -> int:
        return x * by

    @tdf.udtf
    def letters(word: str) -> Iterator[tuple[int, str]]:
        yield from enumerate(word)

    query = """
        SELECT letter, AVG(Scale(n, by := 10) + i) AS mean, avg(n) FILTER (WHERE i = 0) AS first
        FROM words, LATERAL letters(word) AS l(i, letter) GROUP BY letter ORDER BY letter
    """
    words = {"word": ["ab", "b", None], "n": [1, 2, 3]}
    frame = tdf.sql(query, words=words, scale=scale, letters=letters, avg=tdf.udaf(FullMean))
    assert frame.collect().to_pydict() == {
        "letter": ["a", "b"],
        "mean": [10, 15.5],
        "first": [1, 2],
    }
    assert "FullMean is compiled" in frame.explain()
    for bound, message in ((letters, "after LATERAL"), (len, "declare it")):
        with pytest.raises(turbine.ExpressionError, match=message):
            tdf.sql("SELECT f(word) FROM words", words=words, f=bound)


def test_a_query_is_one_fused_plan_and_text_stays_text():
    frame = tdf.sql(
        "SELECT sum(size * 2) AS s FROM log WHERE coalesce(host, 'path') != 'id'", log=LOG
    )
    assert frame.explain().splitlines()[:2] == [
        "read table of 500 rows: 'host', 'size'",
        "aggregate",
    ]
    assert frame.collect()["s"].to_pylist() == [2 * sum(filter(None, LOG["size"].to_pylist()))]


def test_a_query_on_a_stream_emits_changes():
    stream = tdf.from_stream([{"k": ["a", "b"]}, {"k": ["a"]}])
    counts = "SELECT max(n) AS most FROM (SELECT k, count(*) AS n FROM s GROUP BY k)"
    assert tdf.sql(counts, s=stream).collect().to_pydict() == {
        "most": [1, 1, 2],
        "_op": ["insert", "update_before", "update_after"],
    }
    assert tdf.sql("SELECT DISTINCT k FROM s", s=stream).collect()["k"].to_pylist() == ["a", "b"]


def test_queries_on_files_and_from_the_command_line(tmp_path, capsys):
    (tmp_path / "a.csv").write_text(
        "Report\n\nHOST;day;size\na;01/02/2024;1\nb;03/02/2024;2\na;05/02/2024;4\n"
    )
    (tmp_path / "a.jsonl").write_text(
        '{"host": "a", "size": 5}\n{"size": 2, "host": "b", "day": 1}\n'
    )
    pq.write_table(pa.table({"host": ["a", "b"], "size": [5, 2]}), tmp_path / "a.parquet")
    query = "SELECT host AS h, sum(size) AS s FROM t GROUP BY host ORDER BY h"
    for name, read in (
        ("a.csv", tdf.read_csv),
        ("a.jsonl", tdf.read_json),
        ("a.parquet", tdf.read_parquet),
    ):
        assert tdf.sql(query, t=read(tmp_path / name)).collect().to_pydict() == {
            "h": ["a", "b"],
            "s": [5, 2],
        }
        assert main([query, "--input", str(tmp_path / name), "--run"]) == 0
        assert capsys.readouterr().out == "h,s\na,5\nb,2\n"
    days = "select max(day(strptime(day, '%d/%m/%Y'))) as d from anything"
    assert main([days, "--input", str(tmp_path / "a.csv"), "--run"]) == 0
    assert capsys.readouterr().out == "d\n5\n"
    assert main([query, "--schema", "host:str,size:i32", "--dump-ir=source"]) == 0
    assert "def kernel" in capsys.readouterr().out
    assert main([query, "--schema", "host:str", "--where", "true"]) == 1
