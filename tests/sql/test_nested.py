"""SQL's lists, structs, maps and lambdas give what they give in DuckDB."""

import duckdb
import pyarrow as pa
import pytest

import turbine
from turbine import dataframe as tdf
from turbine import functions as fn
from turbine.expr.node import walk
from turbine.planner.fingerprints import fingerprints_of

TABLE = pa.table(
    {
        "xs": [[3, 1, None, 3, 8], [], None, [5], [2, 4]],
        "ys": [[3, 9], [1], [2], None, [4, 2, None]],
        "words": [["b", "A", None], ["é"], [], None, ["a", "a"]],
        "v": [[1.0, 2.0], [0.5, 4.0], [3.0, 4.0], None, [-1.0, 0.0]],
        "n": [2, 0, -1, None, -2],
        "s": ["héllo", "", None, "a", "b"],
        "m": pa.array(
            [{"a": 1, "b": None}, {}, None, {"a": 4}, {"b": 2}], pa.map_(pa.string(), pa.int64())
        ),
        "p": [{"x": 1, "y": 2}, None, {"x": None, "y": 3}, {"x": 4, "y": 4}, {"x": 0, "y": 1}],
    }
)
FAMILIES = {
    "constructors": """[n, 1]; []; [[n], NULL]; {'Key': s, b: [n]}; struct_pack(A := n, s); (n, s);
        row(xs); MAP {coalesce(s, '?'): n}; MAP {t.n IS NULL: 1}; map([1, 2], [s, 'z'])[n];
        range(n); generate_series(3, n, -2); generate_series(n); struct_insert(p, Z := s);
        struct_update(p, x := s); struct_concat(p, {'z': 1}); struct_keys(p); struct_values(p)""",
    "subscripts": """xs[1]; xs[n]; xs[0]; s[n]; s[-1]; xs[2:3]; xs[n:]; xs[:n]; xs[n:-1:2];
        xs[:-:-1]; xs[4:n:-1]; xs[n:1:-1]; xs[2:NULL]; s[2:-2]; s[n:4]; s[-4:3]; m['a']; m[s]; m.b;
        p['x']; (n, s)[2]; list_select(xs, [2, 9, 1]); list_where(xs, [true, false, true]);
        array_pop_back(xs); array_pop_front(xs); list_resize(xs, 3, n); list_zip(xs, words)""",
    "searches": """3 IN xs; 1 NOT IN [n, NULL]; contains(words, 'a'); contains(m, 'b'); xs && ys;
        xs @> ys; xs <@ ys; list_position(xs, n); list_sort(list_intersect(xs, ys));
        list_unique(xs); list_sort(words, 'desc', 'nulls first'); list_reverse_sort(xs);
        list_grade_up(xs); xs = ys; xs < ys; p = {'x': 4, 'y': 4}; (n, 1) IN ((2, 1), (0, 0));
        xs IN ([5], [2, 4]); struct_position((n, 0), 0); map_contains_value(m, 2);
        map_contains_entry(m, 'a', 4)""",
    "summaries": """len(xs); cardinality(m); xs || ys; list_concat(xs, ys, [n]);
        list_prepend(n, xs); concat(xs, [n]); flatten([xs, ys]); array_to_string(xs, ', ');
        list_string_agg(words); list_first(xs); list_last(xs); list_any_value(ys);
        list_aggregate(xs, 'sum'); list_avg(xs); list_aggr(words, 'string_agg', '|');
        list_bool_or([n > 0, NULL]); v <-> [1, 1]; v <=> [3, 4]; list_negative_dot_product(v, v);
        map_extract(m, 'b'); map_entries(m); coalesce(xs, ys)""",
    "casts": """v::INT[]; xs::VARCHAR[]; v::FLOAT[2]; TRY_CAST([s, '7'] AS INT[]); [xs]::DOUBLE[][];
        m::MAP(VARCHAR, DOUBLE); p::STRUCT(y DOUBLE, z INT); NULL::INT[];
        [1.005, 2]::DECIMAL(3, 2)[]; [[2.5]]::INT[][]; ['2024-01-31']::DATE[]""",
    "lambdas": """list_transform(xs, lambda x: x + n); list_filter(xs, lambda x, i: x > i);
        list_transform(words, lambda S: upper(s) || t.s); apply([p], lambda Q: q.x + Q['y']);
        list_transform([xs, ys], lambda x: list_filter(x, lambda y: y < len(x)));
        list_transform([xs], lambda x: list_transform(x, lambda x: -x));
        [n * 2 FOR n IN xs IF n > 1]; [x + i FOR x, i IN xs IF i > 1];
        list_reduce(xs, lambda total, x: total + x, 100);
        list_reduce([1, n, 3], lambda total, x, i: total + x * i)""",
}


def both(query):
    theirs = duckdb.connect().from_arrow(TABLE).query("t", query).to_arrow_table()
    return tdf.sql(query, t=TABLE).collect(), theirs


@pytest.mark.parametrize("family", FAMILIES)
def test_expressions_match_duckdb(family):
    texts = [text.strip() for text in FAMILIES[family].split(";")]
    ours, theirs = both(
        f"SELECT {', '.join(f'{text} AS c{n}' for n, text in enumerate(texts))} FROM t"
    )
    for text, found, expected in zip(texts, ours.columns, theirs.columns, strict=True):
        assert found.to_pylist() == expected.to_pylist(), text


def test_a_lambda_reads_a_groups_keys_and_aggregates():
    with pytest.raises(turbine.ExpressionError, match="'s' must"):
        tdf.sql("SELECT list_transform([n], lambda x: s) FROM t GROUP BY n", t=TABLE)
    query = """SELECT list_transform([1, n], lambda x: x * n + count(*)) AS r FROM t GROUP BY n
        ORDER BY n"""
    expected = [[-1, 5], [0, 2], [1, 1], [3, 5], [None, None]]
    assert tdf.sql(query, t=TABLE).collect()["r"].to_pylist() == expected


def test_both_spellings_of_a_lambda_are_the_same():
    expected = 'list_filter(col("xs"), lambda x, i: x > (i + 1))'
    for text in ("(a, b) -> a > b", "lambda X, n: x > N"):
        assert repr(turbine.parse(f"list_filter(xs, {text})")) == expected


def test_square_brackets_keep_their_identity_in_stored_state():
    xs, n = fn.col("xs"), fn.col("n")
    index = fn.when(n > 0).then(n - 1).when(n < 0).then(n)
    for text, earlier in {"xs[2]": 1, "xs[-1]": -1, "xs[0]": None, "xs[n]": index}.items():
        nodes = [turbine.parse(text).node, fn.list_get(xs, earlier).node]
        now, then = map(fingerprints_of(walk(nodes), for_storage=True).get, nodes)
        assert now == then, text
    nodes = [turbine.parse(text).node for text in ("n IN [xs, NULL]", "n IN (xs, NULL)")]
    assert len(set(map(fingerprints_of(walk(nodes), for_storage=True).get, nodes))) == 1


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("list_transform(xs, lambda x: sum(x))", "cannot take 'x'"),
        ("list_transform(xs, lambda x, x: x)", "two parameters"),
        ("list_transform(xs, lambda x, y, z: x)", "such as"),
        ("list_transform(xs, lambda x: y)", "no column named 'y'"),
        ("{'a': 1, 'A': 2}", "a name of its own"),
        ("struct_pack(1)", "name := value"),
        ("xs[1:2:n]", "constant integer"),
        ("list_aggregate(xs, 'summ')", "did you mean 'sum'"),
        ("list_sort(xs, 'up')", "'ASC' or 'DESC'"),
        ("v::FLOAT[3]", "does not have 3 items"),
    ],
)
def test_mistakes_are_named(text, words):
    with pytest.raises(turbine.TurbineError, match=words):
        tdf.sql(f"SELECT {text} FROM t", t=TABLE).collect()
