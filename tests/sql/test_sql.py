"""SQL expressions give DuckDB's answers."""

from datetime import date, datetime
from decimal import Decimal

import duckdb
import pyarrow as pa
import pytest

import turbine

DATA = pa.table(
    {
        "i": [7, -7, 0, 25, None, 3],
        "j": [2, 2, -3, 10, 1, None],
        "x": [2.5, -3.5, 0.07, 1.115, None, 1000.0],
        "s": ["Hello World", " a_b%c\t", "", "été,42", None, "aaa"],
        "n": ["1", " -20 ", "x", "300", None, "7"],
        "ok": [True, False, None, True, False, None],
        "d": [
            date(2024, 1, 31),
            date(1994, 6, 1),
            date(1969, 12, 28),
            None,
            date(1995, 1, 1),
            date(1994, 1, 1),
        ],
        "t": [datetime(2024, 2, 29, 23, 59, 58, 5), datetime(1969, 12, 31, 1), None] * 2,
        "xs": [[1, 2, 3], [], None, [4], [None, 5], [6, 7]],
        "geo": [{"city": "Oslo"}, None, {"city": None}] * 2,
        "Odd Name": [1, 2, 3, 4, 5, 6],
    }
)

EXPRESSIONS = r"""
i + j * 2 - -i
i / j
i // j
x // 2
i % j
x % 2
mod(i, j)
divide(i, j)
i ** 2
2 ^ j
pow(x, 2)
-2 ** 2
x = 0.06 + 0.01
x BETWEEN 0.06 - 0.01 AND 0.06 + 0.01
0.1 * 3
0.3 % 0.1
round(2.675, 2)
1e3 * i
round(x)
round(x, 2)
round(i, -1)
CAST(x AS INTEGER)
CAST(2.5 AS INTEGER)
x::VARCHAR
1.50::VARCHAR
TRY_CAST(n AS TINYINT)
ok::INT
i::BOOLEAN
t::DATE
t::VARCHAR
'2024-01-31'::DATE = d
log(abs(x))
log(2, abs(x))
ln(abs(x)) + log2(abs(x)) + exp(j) + sqrt(abs(i)) + pi()
floor(x) + ceil(x) + ceiling(x) + sign(x)
isnan(x) OR isinf(x) OR NOT isfinite(x)
least(i, j, 5)
greatest(i, x)
greatest(s, n)
coalesce(i, j, 0)
ifnull(s, 's')
nullif(i, 7)
if(ok, i, j)
CASE WHEN i > 5 THEN 'big' WHEN i > 0 THEN s END
CASE i WHEN 7 THEN 1 WHEN j THEN 2 ELSE 3 END
ok AND i > 0 OR NOT ok
ok IS TRUE
ok IS NOT FALSE
i IS NOT NULL
i IS DISTINCT FROM j
ok IS NOT DISTINCT FROM NULL
i IN (7, 0, NULL)
i NOT IN (j + 5, 0)
s IN ('aaa', 's')
d IN (DATE '1994-01-01', DATE '1995-01-01')
i NOT BETWEEN j AND 5
i <> j
s || '-' || i
concat(s, NULL, i, 'n')
concat_ws(', ', s, n, i)
upper(s) || lower(s) || length(s)
substring(s, 2)
substring(s, 2, 3)
substring(s FROM 0 FOR 3)
substr(s, -3, 2)
substring(s, -7, 4)
substring(s, 3, -2)
substring(s, -1, -2)
left(s, 2) || left(s, -2) || '|' || right(s, 2) || right(s, -2) || right(s, 0)
trim(s) || '|'
trim(BOTH 'a' FROM s) || trim(LEADING 'H ' FROM s) || rtrim(s, 'd2')
replace(s, 'a', 'bb') || replace(s, '', 'x')
starts_with(s, 'He') OR ends_with(s, '2') OR contains(s, '_')
s LIKE 'H%'
s LIKE '%a'
s NOT LIKE '%_b%'
s LIKE 'aaa'
s LIKE '%'
s LIKE '_t_,%'
s LIKE '%!%c_' ESCAPE '!'
s ILIKE '%WORLD'
s SIMILAR TO 'a+|H'
regexp_matches(s, 'l+o')
s ~ 'l+o'
regexp_extract(s, '\d+')
regexp_extract(s, '(\w)(l+)?', 2)
regexp_replace(s, '(a|l)', '<\1\0>')
regexp_replace(s, 'L', '', 'gi')
string_split(s, ' ')
split_part(s, ',', 2)
split_part(s, ' ', j)
left(s, -1500)
'2024-01-01T23:30:00-05:00'::TIMESTAMP
md5(s) || sha256(s)
xs[1]
xs[-1]
xs[0]
xs[j]
array_length(xs)
geo.city
geo['city']
"Odd Name" + I
year(d) * 100 + month(d) + day(t) + hour(t) + minute(t) + second(t) + quarter(d)
weekday(d) * 10 + isodow(d)
EXTRACT(YEAR FROM t) + EXTRACT(DOW FROM d) + date_part('month', d)
date_trunc('month', d)
date_trunc('hour', t)
date_diff('day', d, t)
date_diff('month', t, d)
date_diff('hour', d, t)
epoch_ms(t)
epoch_ms(i)
t + INTERVAL 90 MINUTE
d - INTERVAL '1' DAY
date_add(t, INTERVAL '2 hours')
d >= DATE '1994-01-01' AND d < DATE '1994-01-01' + INTERVAL '1' YEAR
DATE '2024-01-31' + INTERVAL 1 MONTH
t > '2000-01-01'
strftime(t, '%Y-%m-%d %H:%M:%S.%f %a')
strptime('17/May/2015', '%d/%b/%Y')
try_strptime(n, '%d')
'it''s'
E'a\tb'
""".strip().splitlines()


@pytest.mark.parametrize("sql", EXPRESSIONS)
def test_as_duckdb(sql):
    theirs = duckdb.connect().from_arrow(DATA).select(sql).fetchall()
    ours = turbine.compile(turbine.parse(sql))(DATA).to_pylist()
    for value, (expected,) in zip(ours, theirs, strict=True):
        if isinstance(expected, Decimal):
            expected = float(expected)
        if isinstance(expected, float) and "log" in sql:
            expected = pytest.approx(expected, rel=1e-15)
        assert value == expected


@pytest.mark.parametrize(
    "sql",
    [
        *(f"{name}(x)" for name in ("count", "sum", "avg", "min", "max", "any_value", "variance")),
        *(f"{name}(i)" for name in ("stddev", "var_pop", "stddev_pop")),
        *(f"{name}(i, x)" for name in ("covar_samp", "covar_pop", "corr", "arg_min", "max_by")),
        *("count(*)", "count(DISTINCT j)", "bool_and(ok)", "sum(i) FILTER (WHERE ok)"),
        "approx_quantile(i, 0.5)",
    ],
)
def test_aggregates_as_duckdb(sql):
    totals = turbine.Aggregator(turbine.parse(sql))
    totals.update(DATA)
    ((expected,),) = duckdb.connect().from_arrow(DATA).aggregate(sql).fetchall()
    assert totals.result()["value"][0].as_py() == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(
    "sql",
    [
        "date_diff('day', a, b)",
        "date_diff('hour', a, b)",
        "a::TIMESTAMP",
        "hour(b::TIMESTAMPTZ)",
        "b::DATE",
    ],
)
def test_a_columns_zone_acts_as_the_sessions(sql):
    times = pa.array([1704046500, 1704047700], pa.timestamp("s", "Asia/Kolkata"))
    data = pa.table({"a": times[:1], "b": times[1:]})
    connection = duckdb.connect()
    connection.execute("SET TimeZone = 'Asia/Kolkata'")
    ((expected,),) = connection.from_arrow(data).select(sql).fetchall()
    assert turbine.compile(turbine.parse(sql))(data).to_pylist() == [expected]


def test_catalog_functions_keep_their_names():
    expr = turbine.parse(
        "cast_or_default(n, 'i8', -1) + list_get(xs, 0) + divide_or_zero(i, 0) AS v"
    )
    assert turbine.compile([expr])(DATA).to_pydict() == {"v": [2.0, None, None, 3.0, None, 13.0]}
    assert turbine.evaluate(turbine.parse("is_in(a, [1, 2])"), a=[1, 3]) == [True, False]
    assert turbine.evaluate(turbine.parse("split(a, ',', max_splits := 1)[2]"), a=["a,b,c"]) == [
        "b,c"
    ]


def test_an_exact_name_beats_one_in_another_case():
    assert turbine.evaluate(turbine.parse("ab"), ab=[1], AB=[2]) == [1]
    with pytest.raises(turbine.ExpressionError, match="2 columns"):
        turbine.evaluate(turbine.parse("Ab"), ab=[1], AB=[2])


def test_an_integer_zero_divisor_raises():
    for sql in ("a / 0", "a // 0", "a % 0"):
        with pytest.raises(turbine.ComputeError, match="division by zero"):
            turbine.evaluate(turbine.parse(sql), a=[1])


def test_a_long_chain():
    assert turbine.evaluate(turbine.parse(" + ".join(["a"] * 3000)), a=[0.5]) == [1500.0]


@pytest.mark.parametrize(
    ("sql", "words"),
    [
        ("", "has 0"),
        ("a; b", "has 2"),
        ("a +", "syntax error"),
        ("'open", "left open"),
        ("price discount", "operator, or AS"),
        ("SELECT 1", "SELECT is not supported"),
        ("a IN (SELECT 1)", "IN WITH QUERY is not supported"),
        ("lag(a) OVER ()", "WINDOW is not supported"),
        ("a GLOB b", "GLOB pattern must be constant"),
        ("a BETWEEN SYMMETRIC 2 AND 1", "not supported"),
        ("lowr(a)", "did you mean 'lower'"),
        ("regexp_replace(a, '(l)', '\\2')", "group that the pattern lacks"),
        ("a + INTERVAL '--1' DAY", "a number and a unit"),
        ("lower(a, b)", "too many"),
        ("round(a, b)", "constant integer"),
        ("a::DECIMAL(40, 2)", "at most 38"),
        ("date_trunc(a, 'day')", "unit comes first"),
        ("(" * 2000 + "a" + ")" * 2000, "nested too deeply"),
    ],
    ids=lambda text: text[:30],
)
def test_what_is_not_understood_is_named(sql, words):
    with pytest.raises(turbine.ExpressionError, match=words):
        turbine.parse(sql)
