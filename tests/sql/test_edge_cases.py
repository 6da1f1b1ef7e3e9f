"""Where SQL and the catalog part ways: NaN, ties, infinite times, integers as times and zones."""

from datetime import datetime
from math import inf, nan

import duckdb
import pyarrow as pa
import pytest

import turbine
from tests.arrow.layouts import exactly
from turbine import aggregates as agg
from turbine import dataframe as tdf
from turbine import functions as fn

MOMENTS = [1704046500250000, 1719835200000000, -1500, None]
DATA = pa.table(
    {
        "i": [20240105, 3, 4, 10],
        "k": [1, 2, 2, 1],
        "s": ["a", "b", "c", "d"],
        "x": [1.0, nan, -inf, None],
        "y": [2.0, 1.0, nan, nan],
        "f": pa.array([0.5, 2.0**24, 2.5, None], pa.float32()),
        "t": pa.array([1500, -400, 999_999, None], pa.timestamp("us")),
        # As DuckDB exports 'infinity' and '-infinity'.
        "d": pa.array([2**31 - 1, 1 - 2**31, 45, None], pa.int32()).view(pa.date32()),
        "e": pa.array([2**63 - 1, 1 - 2**63, 10**13, None], pa.timestamp("us")),
    }
)


def ours(query, data=DATA):
    return tdf.sql(query, data=data).collect()


def duckdbs(query, data=DATA, zone="UTC"):
    connection = duckdb.connect(config={"threads": 1})
    connection.execute("SET TimeZone = ?", [zone])
    connection.register("data", data)
    return connection.sql(query).to_arrow_table()


def stored(table):
    """Times as their integers, since Python cannot hold the infinite ones."""
    return [
        exactly(c.cast(f"int{c.type.bit_width}") if pa.types.is_temporal(c.type) else c)
        for c in table.columns
    ]


@pytest.mark.parametrize(
    "outputs",
    [
        "max(x), min(x), max(y), min(y)",
        "least(x, y), least(y, x), greatest(x, y), greatest(y, x), least(y, y, 1.5)",
        "arg_max(s, k), arg_min(s, k), arg_max(i, y), max_by(i, s), arg_max(i, 'same')",
        "year(d), month(e), weekday(d), quarter(e), epoch_ms(d), date_diff('day', d, e)",
        "date_trunc('month', e), e + INTERVAL 1 DAY, e - INTERVAL 1 DAY, e::DATE, d::TIMESTAMP",
        "strptime('2024-30', '%Y-%W'), strptime('2023-30', '%Y-%U'), strptime('03 PM', '%H %p')",
    ],
)
def test_as_duckdb(outputs):
    query = f"SELECT {outputs} FROM data"
    assert stored(ours(query)) == stored(duckdbs(query))


def test_arg_max_keeps_the_first_of_a_tie_through_merges():
    value = agg.First("s", by="k", descending=True)
    totals = turbine.Aggregator(value)
    for row in range(len(DATA)):
        part = totals.blank()
        part.update(DATA.slice(row, 1))
        totals.merge(part.to_arrow())
    assert totals.result()["value"].to_pylist() == ["b"]


@pytest.mark.parametrize("zone", ["UTC", "Europe/Paris", "Asia/Kolkata", "America/St_Johns"])
def test_a_zoned_time_as_text(zone):
    data = pa.table({"z": pa.array(MOMENTS, pa.timestamp("us", zone))})
    query = "SELECT z::VARCHAR, z || '', concat(z, 1), concat_ws('|', z, z) FROM data"
    assert stored(ours(query, data)) == stored(duckdbs(query, data, zone))


@pytest.mark.parametrize(
    ("output", "words"),
    [
        ("year(20240105)", "epoch_ms"),
        ("EXTRACT(DOW FROM i)", "epoch_ms"),
        ("date_trunc('day', i)", "epoch_ms"),
        ("date_diff('day', i, t)", "epoch_ms"),
        ("strftime(i, '%Y')", "epoch_ms"),
        ("i + INTERVAL 1 DAY", "epoch_ms"),
        ("i::TIMESTAMP", "epoch_ms"),
        ("t::BIGINT", "epoch_ms"),
        ("count(* EXCLUDE (s))", "not supported"),
        ("* EXCLUDE ('nope')", "no such column"),
        ("* EXCLUDE (s.a)", "no such column"),
        ("s AS q, * EXCLUDE (q)", "no such column"),
        ("* EXCLUDE (1)", "names of columns"),
        ("* EXCLUDE (k + 1)", "names of columns"),
    ],
)
def test_refused_as_in_duckdb(output, words):
    query = f"SELECT {output} FROM data"
    with pytest.raises(duckdb.Error):
        duckdbs(query)
    with pytest.raises(turbine.ExpressionError, match=words):
        ours(query)


@pytest.mark.parametrize(
    ("output", "words"),
    [
        ("strftime(t, '%Z')", "format_ts"),
        ("try_strptime(s, '%Z')", "parse_ts_or_null"),
        ("strptime('EST', '%Z')", "not a time in that format"),
        ("d::VARCHAR", "years 1 to 9999"),
        ("strftime(e, '%Y')", "years 1 to 9999"),
    ],
)
def test_refused_where_the_answer_would_differ(output, words):
    with pytest.raises(turbine.TurbineError, match=words):
        ours(f"SELECT {output} FROM data")


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("f + i", [20240105.5, 2**24 + 3, 6.5, None]),
        ("approx_quantile(k, 0.5)", [1.5]),
        ("epoch_ms(t)", [1, -1, 999, None]),
        ("epoch_ms(t::TIMESTAMP_S)", [0, -1000, 0, None]),
        ("second(i::TIMESTAMP_MS)", [20, 0, 0, 0]),
    ],
)
def test_the_documented_differences(output, expected):
    assert ours(f"SELECT {output} FROM data")[0].to_pylist() == expected


@pytest.mark.parametrize("name", ["('ssn')", "'ssn'", "('SSN')", '("ssn")', "(u.ssn)"])
def test_exclude_drops_a_column_however_it_is_quoted(name):
    query = f"SELECT * EXCLUDE {name} FROM (SELECT s, i AS ssn FROM data) AS u"
    assert ours(query).column_names == duckdbs(query).column_names == ["s"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2024-W10-1", None),
        ("2024-01-05x10:00", None),
        ("2024-01-05T10:00:00.", None),
        ("2024-02-30", None),
        ("20240105", datetime(2024, 1, 5)),
        (" 2024-01-05 ", datetime(2024, 1, 5)),
        ("0001-01-01 00:00:00.0000019", datetime(1, 1, 1, microsecond=1)),
        ("9999-12-31T23:59:59.999999-05:00", datetime.max),
    ],
)
def test_a_constant_is_read_as_a_column_is(text, expected):
    for source in ("s", f"'{text}'"):
        query = f"SELECT TRY_CAST({source} AS TIMESTAMP) AS t, TRY_CAST({source} AS DATE) AS d"
        found = ours(f"{query} FROM data", {"s": [text]}).to_pylist()
        assert found == [{"t": expected, "d": expected and expected.date()}]


def test_state_keeps_its_fingerprint_where_sql_adjusts_a_function():
    """The fingerprint is the one that version 0.1.0 stored."""
    key = "concat(hour(t), date_trunc('day', t + INTERVAL 1 HOUR)) || least(x, y) AS key"
    state = turbine.Aggregator(agg.Count(), turbine.parse(key)).to_arrow()
    assert state.schema.metadata[b"turbine.grouping"] == b"90169c778f00c67fa237425220770620"


def test_but_such_aggregators_share_no_plan():
    for key, expected in ((fn.year("d"), 5881580), (turbine.parse("year(d)"), None)):
        totals = turbine.Aggregator(agg.Count(), key.alias("year"))
        totals.update(DATA.slice(0, 1))
        assert totals.result()["year"].to_pylist() == [expected]


NUMBERS = ", ".join(map(str, range(-40, 4)))
TEXTS = ",".join(f"'{letter}'" for letter in ["a", "it''s", "c,d", "é", *range(40)])


@pytest.mark.parametrize(
    "test",
    [
        f"i IN ({NUMBERS})",
        f"i NOT IN ( {NUMBERS}, NULL )",
        f"f in(0.5,\n-2.5, {NUMBERS})",
        f"i IN ({NUMBERS}, 1e1)",
        f"i IN ({NUMBERS}, 5 + 5)",
        f"s IN ({TEXTS}) OR 'it''s' NOT IN ({TEXTS})",
        f"s IN ('{',' * 40}')",
        f"length('x IN ({NUMBERS})') > 100 AND i IN ({NUMBERS})",
        f"i > 3 -- IN ({NUMBERS})\n",
    ],
    ids=range(9),
)
def test_long_lists(test):
    query = f"SELECT {test} AS found FROM data"
    assert ours(query).to_pydict() == pa.table(duckdbs(query)).to_pydict()


def test_a_long_list_is_in_its_columns_name_and_outside_the_limit_on_length():
    counts = ours(f"SELECT max(s IN ({TEXTS})), max(s IN ({TEXTS[4:]})) AS other FROM data")
    name = "max(s IN ({}))".format(TEXTS.replace("','", "', '"))
    assert counts.to_pylist() == [{name: True, "other": False}]
    many = ", ".join(map(str, range(10**7, 10**7 + 120_000)))
    assert ours(f"SELECT i FROM data WHERE i IN ({many}, 3)").to_pydict() == {"i": [3]}


def test_a_typed_literal_is_cast_to_its_own_type_first():
    query = """SELECT DATE '2024-01-31'::VARCHAR, TIMESTAMP '2024-01-31 10:00:00'::DATE::VARCHAR,
        DECIMAL(5, 2) '1.5'::VARCHAR, TIMESTAMP WITHOUT TIME ZONE '2024-01-31'::VARCHAR, '7'::INT
    """
    (row,) = tdf.sql(query).collect().to_pylist()
    assert tuple(row.values()) == duckdb.sql(query).fetchall()[0]
