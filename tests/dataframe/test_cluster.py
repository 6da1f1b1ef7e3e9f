"""Frames on a Dask cluster, against DuckDB, plain Python and the local run."""

import os
import threading
from collections.abc import Iterator

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from distributed import Client, LocalCluster

import turbine
from benchmarks import tpch
from tests.aggregates import everywhere
from turbine import ComputeError, ExpressionError
from turbine import aggregates as agg
from turbine import dataframe as tdf
from turbine import functions as fn
from turbine.dataframe.cluster import submitting
from turbine.formats import FileError

ROWS = 3000
n, k, s = map(fn.col, "nks")
TABLE = pa.table(
    {
        "n": np.arange(ROWS),
        "k": [None if row % 11 == 0 else row * 7 % 5 for row in range(ROWS)],
        "s": [f"word {row * row % 13}" for row in range(ROWS)],
    }
)


@pytest.fixture(scope="module")
def client():
    address = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, processes=True, threads_per_worker=1, **address) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(autouse=True)
def deep_trees(monkeypatch):
    monkeypatch.setattr(submitting, "_MERGED_AT_ONCE", 2)


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    pq.write_table(TABLE, folder / "one.parquet", row_group_size=170)
    for number, part in enumerate([TABLE[:1000], TABLE[:0], TABLE[1000:]]):
        (folder / "many" / f"p={number}").mkdir(parents=True)
        pq.write_table(part, folder / "many" / f"p={number}" / "a.parquet", row_group_size=300)
    return {
        "file": tdf.read_parquet(folder / "one.parquet"),
        "folder": tdf.read_parquet(folder / "many").select("n", "k", "s"),
        "table": tdf.from_arrow(TABLE),
    }


@pytest.fixture
def rows(sources):
    return sources["file"]


@pytest.mark.parametrize(
    "query",
    [
        "select * from t",
        "select count(*) from t",
        "select 1 as one from t",
        "select n * 2, upper(s) from t where k > 2",
        "select sum(n), count(*) from t where n < 0",
        "select k, sum(n), max(s), count(distinct s) from t group by k order by k",
        "select max(c) from (select count(*) as c from t group by s)",
        "select * from t order by k desc, s, n",
        "select n from t order by s desc, n desc limit 7",
        "select n from t where k = 1 limit 300",
        "select n from t limit 0",
        "select sum(n) from (select n from t limit 1234)",
    ],
)
def test_a_query_gives_duckdbs_answer(client, sources, query):
    expected = duckdb.from_arrow(TABLE).query("t", query).fetchall()
    for name, source in sources.items():
        frame = tdf.sql(query, t=source)
        found = frame.collect(client=client)
        assert [tuple(row.values()) for row in found.to_pylist()] == expected, name
        assert found.schema == frame.schema, name


def test_now_is_one_value_on_all_the_workers(client):
    query = "SELECT now() AS last, first FROM (SELECT now() AS first FROM t) GROUP BY first"
    (row,) = tdf.sql(query, t=TABLE).collect(client=client).to_pylist()
    assert row["first"] == row["last"]


def test_tpch_q1_compiles_once(client, tmp_path):
    lineitem = tpch.lineitem(0.01)
    pq.write_table(lineitem, tmp_path / "l.parquet", row_group_size=5000)
    frame = tdf.sql(tpch.Q1_TEXT, lineitem=tdf.read_parquet(tmp_path / "l.parquet"))

    def compilations():
        return sum(info.compilations for info in client.run(turbine.cache_info).values())

    frame.collect(client)
    before, found = compilations(), frame.collect(client)
    assert compilations() == before
    assert found["count_order"].to_pylist() == [14876, 348, 29181, 14902]
    assert found.to_pylist() == list(map(pytest.approx, frame.collect().to_pylist()))


def test_arrival_order_is_kept(client, rows):
    ends = rows.agg(first=agg.First(n, by=k), last=agg.Last(n)).collect(client)
    assert ends.to_pylist() == [{"first": 5, "last": ROWS - 1}]
    assert rows.sort(k).limit(3).collect(client)["n"].to_pylist() == [5, 10, 15]


def test_lists_tallies_and_formulas_merge_in_order(client, tmp_path):
    pq.write_table(everywhere.TABLE, tmp_path / "rows.parquet", row_group_size=20)
    frame = tdf.read_parquet(tmp_path / "rows.parquet").group_by(*everywhere.KEYS)
    everywhere.check(frame.agg(everywhere.VALUES).collect(client))


class Trail(tdf.AggregateFunction):
    """Its accumulator is no plain value, and it has no `merge`."""

    def create_accumulator(self):
        return [np.zeros(0, int)]

    def accumulate(self, accumulator, value: int):
        accumulator[0] = np.append(accumulator[0], value)

    def get_value(self, accumulator) -> list[int]:
        return accumulator[0].tolist()


class MergingTrail(Trail):
    def merge(self, accumulator, others):
        accumulator[0] = np.concatenate([accumulator[0], *(other[0] for other in others)])


@pytest.mark.parametrize(
    "trail",
    [
        tdf.udaf(Trail),
        tdf.udaf(MergingTrail),
        tdf.udaf(lambda x: x.tolist(), return_dtype=list[int], func_type="pandas"),
    ],
)
def test_users_aggregates_see_rows_in_order(client, rows, trail):
    odd = tdf.udf(lambda x: x % 2 == 1, return_dtype="bool")
    found = rows.group_by(odd=odd(n)).agg(all=trail(n)).sort("odd").collect(client)
    assert found["all"].to_pylist() == [list(range(0, ROWS, 2)), list(range(1, ROWS, 2))]


@tdf.udtf
class Running(tdf.TableFunction):
    total = 0

    def eval(self, value: int) -> Iterator[int]:
        self.total += value
        yield self.total

    def end_partition(self):
        yield -self.total


@pytest.mark.parametrize("keys", [["k"], ["s", "k"], []])
@pytest.mark.parametrize("order", [[], [n.desc()]])
def test_partitioned_table_functions(client, rows, keys, order):
    call = Running(n).over(partition_by=keys, order_by=order).alias("total")
    frame = rows.join_table_function(call)
    assert frame.collect(client) == frame.collect()
    assert frame.filter(fn.col("total") < 0).agg(v=agg.Sum("total")).collect(client)["v"][
        0
    ].as_py() == -sum(range(ROWS))
    nothing = rows.filter(n < 0).join_table_function(call)
    assert nothing.collect(client) == nothing.collect()


def test_built_in_table_functions(client, rows):
    frame = rows.join_table_function(tdf.call_table_function("split_to_table", s, fn.lit(" ")))
    assert frame.collect(client) == frame.collect()


def test_one_call_that_is_not_deterministic_stays_one(client, rows):
    noise = tdf.udf(lambda x: os.urandom(8), return_dtype="binary", deterministic=False)(n)
    found = rows.select(a=noise, b=fn.coalesce(noise, b"")).collect(client)
    assert found["a"] == found["b"]


def test_the_first_failing_row_is_named(client, rows):
    bad = 1 // ((n - 1700) * (n - 2900))
    for frame in (
        rows.select(v=bad),
        rows.agg(agg.Sum(bad)),
        rows.agg(v=tdf.udaf(Trail)(bad)),
        rows.sort(bad).limit(1),
    ):
        with pytest.raises(ComputeError, match="row 1700: division by zero") as failure:
            frame.collect(client)
        assert failure.value.row == 1700
    assert len(rows.filter(bad < 9).limit(5).collect(client)) == 5


def test_a_users_exception_is_the_cause(client, rows):
    look_up = tdf.udf(lambda x: {}.pop(x) if x == 2500 else x, return_dtype="i64")
    with pytest.raises(ComputeError, match="row 499") as failure:
        rows.sort(n.desc()).select(v=look_up(n)).collect(client)
    assert repr(failure.value.__cause__) == "KeyError(2500)"


def test_mistakes(client, rows, tmp_path):
    lock = threading.Lock()
    locked = tdf.udf(lambda x: lock.locked(), return_dtype="bool")
    for frame, given, words in [
        (rows.select(v=s + 1), client, "str"),
        (rows.select(v=locked(n)), client, "cannot send"),
        (tdf.from_stream([TABLE]), client, "a stream cannot"),
        (rows, "a name", "distributed.Client"),
    ]:
        with pytest.raises(ExpressionError, match=words):
            frame.collect(given)
    with pytest.raises(ComputeError, match="overflows"):
        rows.agg(agg.Sum(n + 2**62)).collect(client)
    pq.write_table(TABLE, path := tmp_path / "torn.parquet")
    path.write_bytes(b"PAR1" + bytes(2000) + path.read_bytes()[2004:])
    with pytest.raises(FileError, match=r"torn\.parquet"):
        tdf.read_parquet(path).collect(client)


def test_writing_and_other_files(client, rows, tmp_path):
    rows.write_parquet(tmp_path / "out.parquet", client=client)
    assert pq.read_table(tmp_path / "out.parquet") == TABLE
    rows.limit(0).write_parquet(tmp_path / "none.parquet", client=client)
    assert tdf.read_parquet(tmp_path / "none.parquet").collect(client) == TABLE[:0]
    with pytest.raises(ComputeError):
        rows.select(v=1 // (n - 2000)).write_parquet(tmp_path / "no.parquet", client=client)
    assert not (tmp_path / "no.parquet").exists()
    (tmp_path / "a.csv").write_text("a\n1\n2.5\n")
    assert tdf.read_csv(tmp_path / "a.csv").collect(client).to_pydict() == {"a": [1.0, 2.5]}


def test_a_lost_worker_changes_no_result(client, rows, tmp_path):
    @tdf.udf(deterministic=False)
    def fatal(value: int) -> int:
        if value == 2500 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        return value

    found = rows.agg(total=agg.Sum(fatal(n)), rows=agg.Count()).collect(client)
    assert (tmp_path / "died").exists()
    assert found.to_pylist() == [{"total": sum(range(ROWS)), "rows": ROWS}]


def test_globs_and_keys_on_s3(client, s3):
    table = TABLE.select(["n", "k"])
    tdf.from_arrow(table).write_parquet(s3.url("d"), client, partition_by="k")
    assert tdf.read_parquet(s3.url("d/k=*")).sort("n").collect(client) == table
    counts = tdf.read_parquet(s3.url("d")).group_by("k").agg(agg.Count()).sort("k")
    assert counts.collect(client) == counts.collect()


SEVERAL_INPUTS = [
    "select k, sum(m) from t join (select n as m from t) on n * 2 = m group by k order by k",
    "select a.n, b.s from t a full join (select * from t where n > 2000) b on a.n * 2 = b.n + 3",
    "select a.n, b.n from t a asof left join t b on a.s = b.s and a.n > b.n",
    "select n, sum(n) over (partition by s order by k) from t",
    "with g as (select distinct on (s) n from t) select n from g union all select n + 1 from g",
]


@pytest.mark.parametrize(
    ("query", "most_bytes"),
    [*((query, 1 << 20) for query in SEVERAL_INPUTS), *((q, 0) for q in SEVERAL_INPUTS[3:4])],
)
def test_joins_and_windows_give_the_local_rows(client, rows, query, most_bytes, monkeypatch):
    monkeypatch.setattr(submitting, "_MAX_BYTES_UNSHUFFLED", most_bytes)
    monkeypatch.setattr(submitting, "_SPLITS_PER_THREAD", 2)
    frame = tdf.sql(query, t=rows)
    assert frame.collect(client=client).equals(frame.collect())


@pytest.mark.parametrize("most_bytes", [0, 1 << 20])
def test_a_join_has_the_local_errors(client, rows, most_bytes, monkeypatch):
    monkeypatch.setattr(submitting, "_MAX_BYTES_UNSHUFFLED", most_bytes)
    monkeypatch.setattr(submitting, "_SPLITS_PER_THREAD", 2)
    query = (
        "select a.n from t a left join t b on a.n = b.n and 1 // ((a.n + b.n) % 2000 - 1998) < 5"
    )
    with pytest.raises(ComputeError, match="row 999:"):
        tdf.sql(query, t=rows).collect(client=client)
    failing = tdf.concat([rows.select("n"), rows.select(n=1 // (n - 2500))])
    joined = failing.join(rows, on="n", how="left")
    assert joined.limit(3002).collect(client=client)["n"].to_pylist() == [*range(ROWS), -1, -1]
    with pytest.raises(ComputeError, match="row 2500:"):
        joined.collect(client=client)


def test_a_probe_runs_on_the_workers(client, rows):
    process = turbine.udf(lambda s: os.getpid(), return_dtype="i64", deterministic=False)
    joined = rows.join({"k": [1, 2], "name": ["a", "b"]}, on="k").select(pid=process("name"))
    assert os.getpid() not in joined.collect(client=client)["pid"].to_pylist()
    last = rows.unique("s", keep="last")
    assert last.collect(client=client).equals(last.collect())
