"""Each aggregate's results, and the aggregator's behaviour."""

import multiprocessing
import pickle
import random
import statistics
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime
from decimal import Decimal
from math import inf, nan

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import turbine
from tests.arrow.layouts import LAYOUTS, exactly
from tests.functions.case import MAX, MIN, of
from turbine import Aggregator, ComputeError, ExpressionError, TurbineError
from turbine import aggregates as agg
from turbine import functions as fn
from turbine.dtypes import resolve
from turbine.native.groups import NULL_KEY

x, y, k = map(fn.col, "xyk")
N = None
LONG = "a text that is too long to be its own key, "


def fed(value, *batches, **options):
    totals = Aggregator(value, **options)
    for batch in batches:
        totals.update(batch)
    return totals


def by_key(totals):
    table = totals.result()
    table.validate(full=True)
    rows = [tuple(row.values()) for row in table.to_pylist()]
    keyed = {repr(row[0]): row[1] if len(row) == 2 else row[1:] for row in rows}
    assert len(keyed) == len(rows)
    return keyed


CASES = [  # an aggregate, its type and value, and the columns
    (agg.Count(), "i64", 3, {"x": [1, N, 3]}),
    (agg.Count(x), "i64", 1, {"x": [[1], N, N]}),
    (agg.Count(where=x > 1), "i64", 1, {"x": [1, N, 3]}),
    (agg.Count(x), "i64", 0, {"x": pa.nulls(2)}),
    (agg.Sum(x), "i64", MAX, {"x": [MAX, 1, -1, N]}),
    (agg.Sum(x), "i64", MIN, {"x": [MIN, MIN, MAX, 1]}),
    (agg.Sum(x), "i64", 254, {"x": of("i8", 127, 127)}),
    (agg.Sum(x), "u64", 2**64 - 1, {"x": of("u64", 2**63, N, 2**63 - 1)}),
    (agg.Sum(x), "f64", 2.0**24 + 1, {"x": of("f32", 2**24, 1)}),
    (agg.Sum(x), "f64", nan, {"x": [1.0, nan]}),
    (agg.Sum(x), "i64", 2, {"x": [True, N, True, False]}),
    (agg.Sum(x), "i64", N, {"x": of("i64", N, N)}),
    (agg.Sum(x), "i64", N, {"x": pa.nulls(2)}),
    (agg.Sum(1), "i64", 2, {"x": [5, N]}),
    (agg.Sum(6 // x, where=x != 0), "i64", 9, {"x": [1, 0, 2, N]}),
    (agg.Sum(x.cast("i8"), where=x != "-"), "i64", 3, {"x": ["1", "-", "2"]}),
    (agg.Mean(x), "f64", 2.0**62, {"x": [2**62, 2**62, N]}),
    (agg.Mean(x), "f64", 2.0**64, {"x": of("u64", 2**64 - 1, 2**64 - 1)}),
    (agg.Mean(x), "f64", N, {"x": of("f64", N)}),
    (agg.Min(x), "f64", -inf, {"x": [nan, 1.0, -inf, N]}),
    (agg.Max(x), "f32", -1.0, {"x": of("f32", nan, -1, -2, nan)}),
    (agg.Max(x), "f64", nan, {"x": [nan, N]}),
    (agg.Min(x), "f64", nan, {"x": [nan, N]}),
    (agg.Max(x), "i64", MIN, {"x": [MIN, N]}),
    (agg.Min(x), "u64", 2**64 - 1, {"x": of("u64", 2**64 - 1)}),
    (agg.Min(x), "i8", -128, {"x": of("i8", 5, -128)}),
    (agg.Min(x), "str", "", {"x": ["b", "", N, "a"]}),
    (agg.Max(x), "str", "é", {"x": ["z", "é", LONG, N]}),
    (agg.Max(x), "binary", b"a\0", {"x": [b"a", b"a\0"]}),
    (agg.Min(x), "str", N, {"x": of("str", N)}),
    (agg.Min(x), "null", N, {"x": pa.nulls(1)}),
    (agg.Min(x), "date", date(1969, 1, 1), {"x": [date(2000, 1, 1), date(1969, 1, 1)]}),
    (agg.Max(x), "ts_us", datetime(2001, 1, 1), {"x": [datetime(2001, 1, 1), datetime(1, 1, 1)]}),
    (agg.Variance(x), "f64", 4.0, {"x": [10**9 + 1, N, 10**9 + 5]}),
    (agg.Variance(x, ddof=1), "f64", 8.0, {"x": [1e12 + 1, 1e12 + 5]}),
    (agg.Variance(x, 1), "f64", N, {"x": [1, N]}),
    (agg.Variance(x), "f64", 0.0, {"x": [1e200, 1e200]}),
    (agg.Variance(x), "f64", 1.0, {"x": [2**60 - 1, 2**60 + 1]}),
    (agg.StdDev(x), "f64", 2.0, {"x": [1, 5]}),
    (agg.Covariance(x, y), "f64", -4.0, {"x": [1, 5, 9, N], "y": [5, 1, N, 9]}),
    (agg.Covariance(x, 1 // y), "f64", 0.0, {"x": [1, N], "y": [1, 0]}),
    (agg.Correlation(x, y), "f64", -1.0, {"x": [0, 2, 2, 0, 9], "y": [2, 0, 0, 2, N]}),
    (agg.Correlation(x, y), "f64", nan, {"x": [1, 1], "y": [1, 2]}),
    (agg.Mean(x), "f64", inf, {"x": [1.0, inf, 1e200]}),
    (agg.Sum(x), "f64", nan, {"x": [-inf, 1.0, inf]}),
    (agg.AnyTrue(x), "bool", True, {"x": [False, N, True]}),
    (agg.AnyTrue(x), "bool", N, {"x": pa.nulls(1)}),
    (agg.AllTrue(x), "bool", True, {"x": [True, N]}),
    (agg.AllTrue(x > 1), "bool", False, {"x": [2, 1]}),
    (agg.First(x), "i64", 2, {"x": [N, 2, 3]}),
    (agg.Last(x), "str", "b", {"x": [LONG, "b", N]}),
    (agg.Last(x), "f32", -0.0, {"x": of("f32", 1, -0.0)}),
    (agg.First(x, by=y), "str", "b", {"x": ["a", "b", "c", N, "e"], "y": [2, 1, 1, 0, N]}),
    (agg.Last(x, by=y), "bool", False, {"x": [True, False, True], "y": [0.0, -0.0, -1.0]}),
    (agg.First(x, by=y), "i64", 1, {"x": [1, 2], "y": [MAX, MAX]}),
    (agg.First(x, by=y), "i64", 2, {"x": [1, 2, 3], "y": ["b", "a", "a"]}),
    (agg.Last(x, by=y), "str", "q", {"x": ["p", "q", "r"], "y": ["b", "b", ""]}),
    (agg.TDigestQuantile(x, 0), "f64", 1.0, {"x": [1, 1000, 2, N]}),
    (agg.TDigestQuantile(x, 0.5), "f64", 2.0, {"x": [1, 1000, 2]}),
    (agg.TDigestQuantile(x, 1), "f64", 1000.0, {"x": [1, 1000, 2]}),
    (agg.TDigestQuantile(x, q=0.25), "f64", 1.25, {"x": [2.0, nan, 1.0]}),
    (agg.TDigestQuantile(x, 1), "f64", inf, {"x": [-inf, 0.0, inf]}),
    (agg.TDigestQuantile(x, 0.5), "f64", nan, {"x": [nan]}),
    (agg.TDigestQuantile(x, 0.5), "f64", N, {"x": of("i8", N)}),
    *(
        (count(x), "i64", expected, {"x": values})
        for count in (agg.CountDistinct, agg.ApproxCountDistinct)
        for expected, values in [
            (3, [0.0, -0.0, nan, -nan, 0.5, N]),
            (3, [2**53, 2**53 + 1, -1, -1]),
            (5, ["", "\0", LONG + "1", LONG + "2", LONG + "1", "nine bytes", N]),
            (2, of("ts_ns", 1, 2, 1)),
            (2, [True, False, True]),
            (0, pa.nulls(2)),
        ]
    ),
]


@pytest.mark.parametrize("key", [None, "k"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: repr(case[0]))
def test_in_every_layout_and_split(case, key):
    value, dtype, expected, columns = case
    batch = pa.record_batch(columns)
    batch = batch.append_column("k", pa.array([7] * len(batch)))

    def check(totals):
        result = totals.result()["value"]
        assert (result.type, exactly(result)) == (resolve(dtype), exactly([expected]))

    for arrange in LAYOUTS.values():
        check(fed(value, arrange(batch[:0]), arrange(batch), key=key))
    merged = Aggregator(value, key)
    for row in range(len(batch)):
        merged.merge(pickle.loads(pickle.dumps(fed(value, batch.slice(row, 1), key=key))))
    check(merged)


def test_the_shape_of_a_result():
    values = agg.Multi(agg.Sum(x).alias("total"), n=agg.Count(), where=x > 1)
    totals = Aggregator(values, key=["k", (x % 2).alias("odd")], where=x < 9)
    totals.update({"k": ["a", "a", "a", "b"], "x": [1, 2, 4, 9]})
    first = totals.result()
    assert first.sort_by("odd").to_pydict() == {
        "k": ["a", "a"],
        "odd": [0, 1],
        "total": [6, N],
        "n": [2, 0],
    }
    totals.update(pl.DataFrame({"k": ["a"], "x": [2]}))
    assert (sorted(first["n"].to_pylist()), sorted(totals.result()["n"].to_pylist())) == (
        [0, 2],
        [0, 3],
    )


def test_no_rows():
    values = agg.Multi(
        n=agg.Count(), s=agg.Sum(x), d=agg.CountDistinct(x), q=agg.TDigestQuantile(x, 0.5)
    )
    for batches in ([], [{"x": of("i8"), "k": of("str")}], [{"x": [1], "k": ["a"]}]):
        assert fed(values, *batches, where=x > 1).result().to_pylist() == [
            {"n": 0, "s": N, "d": 0, "q": N}
        ]
        result = fed(values, *batches, key="k", where=x > 1).result()
        assert (result.num_rows, result.column_names) == (0, ["k", "n", "s", "d", "q"])


@pytest.mark.parametrize(
    "keys",
    [
        [0, N, MIN, MAX, NULL_KEY, -1],
        of("u64", NULL_KEY, N, 2**64 - 1),
        of("i8", -128, N, 127),
        [0.0, nan, N, inf, 1.5],
        of("f32", 0.5, N, nan),
        [True, False, N],
        [date(1, 1, 1), N, date(9999, 1, 1)],
        of("ts_ms[Asia/Tokyo]", -1, N, 1),
        [N, *("\0" * size for size in range(40)), *("é" * size for size in range(1, 40))],
        [
            f"{'x' * before}{n}{'x' * after}"
            for before in (0, 6, 7, 8, 15, 16, 40)
            for after in (0, 7, 8, 16, 40)
            for n in "ab"
        ],
        [b"\xff", b"", N, b"\xff" * 15, b"\xff" * 16],
        pa.nulls(1),
    ],
    ids=lambda keys: str(pa.array(keys).type),
)
def test_keys(keys):
    keys = pa.array(keys)
    batch = pa.record_batch({"k": pa.concat_arrays([keys] * 70)})
    totals = fed(agg.Count(), *(arrange(batch) for arrange in LAYOUTS.values()), key="k")
    totals.merge(totals)
    assert by_key(totals) == dict.fromkeys(exactly(keys), 2 * 70 * len(LAYOUTS))
    assert totals.result()["k"].type == keys.type


def test_zeros_are_one_key_and_so_are_nans():
    keys = np.array([0.0, -0.0, nan, -nan, np.int64(NULL_KEY).view(np.float64)])
    assert by_key(fed(agg.Count(), {"k": keys}, key="k")) == {"0.0": 2, "nan": 3}


def test_a_null_in_one_key_differs_from_a_null_in_another():
    pairs = [(a, b) for a in (N, NULL_KEY, 0) for b in (N, NULL_KEY, 0)]
    totals = fed(
        agg.Count(), *[{"x": of("i64", a), "y": of("i64", b)} for a, b in pairs * 2], key=["x", "y"]
    )
    assert {tuple(row.values()) for row in totals.result().to_pylist()} == {
        (*pair, 2) for pair in pairs
    }


def test_dictionaries_may_differ_between_batches():
    def batch(indices, entries, dtype="int8"):
        return pa.record_batch(
            {"k": pa.DictionaryArray.from_arrays(pa.array(indices, dtype), entries)}
        )

    batches = (
        batch([0, 1], ["a", LONG]),
        batch([0, 0, N], [LONG, "unused"], "int64"),
        batch([99], ["a"] * 100),
    )
    assert by_key(fed(agg.Count(), *batches, key="k")) == {"'a'": 2, repr(LONG): 3, "None": 1}


@pytest.mark.parametrize(
    "keys",
    [
        np.arange(200_000),
        np.arange(200_000)[::-1] * 3 - 10**6,
        np.r_[np.arange(100_000), 2**62, np.arange(100_000, 150_000)],
        np.arange(200_000) << 44,
        np.random.default_rng(0).permutation(200_000),
        [f"{LONG[: n % 44]}{n}" for n in range(200_000)],
    ],
    ids=["rising", "falling", "an outlier", "high bits", "shuffled", "text"],
)
def test_the_table_grows(keys):
    table = pa.table({"k": keys, "x": np.arange(len(keys))})
    totals = fed(agg.Sum(x), *table.to_batches(7_001), table, key="k")
    expected = pa.table({"k": keys, "value": 2 * np.arange(len(keys))})
    assert totals.result().sort_by("value").combine_chunks() == expected


def test_an_outlier_ends_direct_indexing_in_mid_chunk():
    for seed in range(100):
        keys = random.Random(seed).sample(range(20_000), 63)
        totals = fed(agg.Count(), {"k": keys}, {"k": [*keys, 10**9]}, key="k")
        assert by_key(totals) == dict.fromkeys(map(str, keys), 2) | {str(10**9): 1}


@pytest.mark.parametrize("seed", range(30))
def test_keys_that_wander(seed):
    draw, totals, expected = random.Random(seed), Aggregator(agg.Count(), "k"), Counter()
    for _ in range(40):
        centre, reach = draw.randrange(10 ** draw.randint(0, seed % 9)), 10 ** draw.randint(0, 4)
        keys = [centre + draw.randint(-reach, reach) for _ in range(draw.randrange(200))]
        keys += draw.choices([N, NULL_KEY, MIN], [200, 1, 1], k=draw.randrange(2))
        draw.shuffle(keys)
        totals.update({"k": of("i64", *keys)})
        expected.update(map(repr, keys))
    assert by_key(totals) == expected


def test_widening_never_joins_two_groups():
    totals = fed(agg.Count(), {"k": [2**53, 2**53 + 1]}, {"k": of("f64")}, key="k")
    with pytest.raises(TurbineError, match=f"cannot widen to f64, as it holds {2**53 + 1}"):
        totals.update({"k": [0.5]})
    assert len(by_key(totals)) == 2
    with pytest.raises(ComputeError, match="cannot hold this one"):
        fed(agg.Count(), {"k": [0.5]}, {"k": [2**53 + 1]}, key="k")


@pytest.mark.parametrize("step", [1, -1])
def test_the_order_of_types_does_not_matter(step):
    batches = [{"x": of("u64", 2**63 + 5), "k": of("ts_ms[Asia/Tokyo]", 0)}, {"x": [N], "k": [N]}]
    totals = fed(agg.Max(x + 1), *batches[::step], key=fn.date_trunc(k, "day").alias("k"))
    assert set(by_key(totals).values()) == {2**63 + 6, N}
    totals = fed(agg.Sum(x), *[batches[0], {"x": [-10]}][::step])
    assert totals.result()["value"].to_pylist() == [2**63 - 5]


def test_state_widens():
    values = agg.Multi(
        s=agg.Sum(x),
        lo=agg.Min(x),
        f=agg.First(x),
        d=agg.CountDistinct(x),
        a=agg.ApproxCountDistinct(x),
    )
    batches = [
        {"x": [N], "k": [N]},
        {"x": of("i8", 1), "k": of("i8", 1)},
        {"x": [2.5, 1.0], "k": [1.0, 1.5]},
        {"x": [1], "k": [1]},
    ]
    expected = {"None": (N, N, N, 0, 0), "1.0": (4.5, 1.0, 1.0, 2, 2), "1.5": (1.0, 1.0, 1.0, 1, 1)}
    merged = Aggregator(values, "k")
    for batch in batches:
        merged.merge(fed(values, batch, key="k"))
    for totals in (fed(values, *batches, key="k"), merged):
        assert repr(sorted(by_key(totals).items())) == repr(sorted(expected.items()))


def test_a_total_past_64_bits_raises_when_read_and_can_come_back():
    totals = fed(agg.Sum(x), {"x": [MAX, MAX, 1], "k": ["big", "big", "small"]}, key="k")
    with pytest.raises(ComputeError, match=f'(?s)total {2 * MAX} overflows.*k is "big"'):
        totals.result()
    widened = pickle.loads(pickle.dumps(totals))
    widened.update({"x": [0.0], "k": ["big"]})
    assert by_key(widened)["'big'"] == 2.0**64
    totals.update({"x": [-MAX], "k": ["big"]})
    assert by_key(totals)["'big'"] == MAX
    with pytest.raises(ComputeError):
        fed(agg.Sum(x), {"x": of("u64", 2**63, 2**63)}).result()


@pytest.mark.parametrize("size", [3, 100_000, 1_200_000])
@pytest.mark.parametrize("chunk", [None, 50_000])
def test_an_update_that_raises_changes_nothing(threads, size, chunk):
    values = agg.Multi(
        s=agg.Sum(x), q=agg.Max(6 // y), t=agg.Last(x.cast("str")), d=agg.CountDistinct(x)
    )
    totals = fed(values, {"k": [0], "x": [1], "y": [1]}, key="k")
    before = totals.to_arrow()
    for numbers in (np.arange(size), np.arange(size) / 2):  # the second would widen the state
        table = pa.table({"k": np.arange(size) % 9, "x": numbers, "y": np.arange(size)[::-1]})
        with pytest.raises(ComputeError, match="division by zero") as failure:
            totals.update(pa.Table.from_batches(table.to_batches(chunk)))
        assert failure.value.row == size - 1
    with pytest.raises(ExpressionError, match="was i64 and is now str"):
        totals.update({"k": ["0"], "x": [1], "y": [1]})
    assert totals.to_arrow().equals(before, check_metadata=True)


def test_a_value_that_the_state_cannot_hold_is_an_error():
    totals = fed(agg.Max(x), {"x": of("ts_s", 2**40)})
    with pytest.raises(TurbineError, match="cannot widen to ts_ns"):
        totals.update({"x": of("ts_ns", 1)})
    with pytest.raises(ComputeError, match="does not fit i64"):
        fed(agg.Max(x), {"x": [-1]}, {"x": of("u64", 2**63)})


def test_rows_that_where_drops_cannot_fail_or_make_groups():
    key = fn.md5(k).alias("k")  # dear enough for the rows to be filtered first
    for keys in (key, (6 // x).alias("k")):
        totals = fed(
            agg.Sum(6 // x), {"k": ["a", "b", "c"], "x": [3, 0, N]}, key=keys, where=x != 0
        )
        assert list(by_key(totals).values()) == [2]


def test_large_inputs_keep_arrival_order(threads):
    rows = np.arange(1_500_001)
    values = agg.Multi(f=agg.First(x), l=agg.Last(x), s=agg.Sum(x), v=agg.Variance(x))
    results = by_key(
        fed(values, {"k": [0], "x": [-1]}, pa.record_batch({"k": rows % 2, "x": rows}), key="k")
    )
    for key, numbers in (("0", np.r_[-1, rows[::2]]), ("1", rows[1::2])):
        assert results[key] == (
            numbers[0],
            numbers[-1],
            numbers.sum(),
            pytest.approx(numbers.var()),
        )


def test_many_aggregates_at_once():
    columns = {f"c{n}": [n, N, 1] for n in range(100)}
    total = sum(map(fn.col, columns))
    values = agg.Multi(all=agg.Sum(total), **{name: agg.Sum(fn.col(name) * 2) for name in columns})
    expected = {"all": 4950 + 100} | {f"c{n}": 2 * n + 2 for n in range(100)}
    assert fed(values, columns).result().to_pylist() == [expected]


@pytest.mark.parametrize(
    "values",
    [
        1e9 + np.random.default_rng(0).random(100_000),
        1.7e12 + np.arange(100_000) // 10_000,
        1_700_000_000_000_000_000 + np.arange(100_000) // 40,
    ],
    ids=["noise", "drift", "nanoseconds"],
)
def test_variance_is_stable(values):
    totals = fed(agg.Variance(x, ddof=1), *pa.table({"x": values}).to_batches(999))
    assert totals.result()["value"][0].as_py() == pytest.approx(
        statistics.variance(values.tolist()), rel=1e-9
    )


def test_threads_share_an_aggregator():
    totals = Aggregator(agg.Count(), "k")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: totals.update({"k": np.arange(n * 100)}), range(100)))
    assert by_key(totals) == {str(key): 99 - key // 100 for key in range(9900)}


def distinct_words(start):
    values = agg.Multi(exact=agg.CountDistinct(x), rough=agg.ApproxCountDistinct(x))
    return fed(
        values, {"k": [LONG] * 300, "x": [f"{LONG}{n}" for n in range(start, start + 300)]}, key="k"
    )


def test_state_from_a_process_with_another_seed_merges():
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        totals = pool.apply_async(distinct_words, [100]).get(120)
    totals.merge(distinct_words(0))
    assert by_key(totals) == {repr(LONG): (400, 400)}


def test_state_survives_a_file(tmp_path):
    totals = distinct_words(0)
    with pa.ipc.new_file(tmp_path / "state", totals.to_arrow().schema) as writer:
        writer.write_table(totals.to_arrow())
    restored = Aggregator(agg.Multi(*reversed(totals.value.members.values())), "k")
    restored.merge(pa.ipc.open_file(tmp_path / "state").read_all())
    assert restored.result().to_pylist() == totals.result().to_pylist()

    latest = fed(agg.Max(x), {"x": of("ts_s", 5)})
    pq.write_table(latest.to_arrow(), tmp_path / "state.parquet")
    restored = Aggregator(agg.Max(x))
    restored.merge(pq.read_table(tmp_path / "state.parquet"))
    assert restored.result() == latest.result()


@pytest.mark.parametrize(
    "value",
    [agg.CountDistinct(x), agg.ApproxCountDistinct(x), agg.TDigestQuantile(x, 0.5)],
    ids=repr,
)
def test_damaged_state_is_refused(value):
    state = fed(value, {"x": [1, 2]}).to_arrow()
    damaged = state.set_column(
        state.num_columns - 1, state.column_names[-1], pa.array([b"\xff" * 9], pa.large_binary())
    )
    for table in (damaged, state.drop_columns(state.column_names[-1])):
        totals = fed(value, {"x": [1]})
        with pytest.raises(TurbineError, match="damaged"):
            totals.merge(table)
        assert totals.result()["value"].to_pylist() == [1]


@pytest.mark.parametrize("types", [b"[", b"[]", b"7", b'["bool", "i6"]', b'["i64"]', b"\xff"])
def test_state_with_damaged_types_is_refused(types):
    totals = fed(agg.Sum(x), {"x": [1]})
    state = totals.to_arrow()
    with pytest.raises(TurbineError, match="damaged"):
        totals.merge(
            state.replace_schema_metadata(state.schema.metadata | {b"turbine.types": types})
        )


def with_stored_set(*words):
    state = fed(agg.CountDistinct(x), {"x": [1]}).to_arrow()
    blobs = pa.array([np.array(words, np.int64).tobytes()], pa.large_binary())
    return state.set_column(state.num_columns - 1, state.column_names[-1], blobs)


def test_a_stored_set_may_begin_with_pairs():
    totals = fed(agg.CountDistinct(x), {"x": [7, 8]})
    totals.merge(with_stored_set(4, 7, 1, 0, 0, -2, 3, 9, 1))
    totals.update({"x": [-2, 0]})
    assert totals.result()["value"].to_pylist() == [len({7, 8, -2, 9, 0})]


@pytest.mark.parametrize("words", [(1, 7), (-1,), (0, -1), (0, 9, 0), (0, 2**63 - 1)])
def test_a_stored_set_that_overruns_is_refused(words):
    with pytest.raises(TurbineError, match="damaged"):
        fed(agg.CountDistinct(x), {"x": [1]}).merge(with_stored_set(*words))


@pytest.mark.parametrize(
    "values",
    [list(range(-500, 500)), ["", "\0", "long" * 50_000, *("é" * n for n in range(1, 300))]],
    ids=["numbers", "texts"],
)
def test_repeats_do_not_pile_up_in_a_set(values):
    totals = fed(agg.CountDistinct(x), {"x": values})
    once = totals.to_arrow()
    for _ in range(30):
        totals.update({"x": values + values[2:3] * 5})
        totals.merge(once)
        assert totals.to_arrow().nbytes < 4.1 * once.nbytes
    assert totals.result()["value"].to_pylist() == [len(set(values))]


def test_state_is_freed(python):
    script = """
import resource, numpy as np, turbine
from turbine import aggregates as agg
values = agg.Multi(a=agg.CountDistinct("k"), b=agg.Last("k"), c=agg.TDigestQuantile("x", 0.5))
keys = [f"{n:0100}" for n in range(5000)]
batch = turbine.RecordBatch.from_pydict({"k": keys, "x": np.ones(5000)})
def peak_after(rounds):
    for _ in range(rounds):
        turbine.Aggregator(values, "k").update(batch)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
print(peak_after(20) / peak_after(400))
"""
    assert float(python(script)) > 0.95


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: Aggregator(x), "expected an aggregate"),
        (lambda: Aggregator(agg.Sum("s")), r'expected a number.*\n  in Sum\(col\("s"\)\)'),
        (lambda: Aggregator(agg.AnyTrue(x)), "expected a condition"),
        (lambda: Aggregator(agg.Count(where=x)), "where: expected a condition"),
        (lambda: Aggregator(agg.Count(), key="xs"), "in the key 'xs'"),
        (lambda: Aggregator(agg.Count(), key=5), "alias"),
        (lambda: Aggregator(agg.Count(), key=[x + 1]), "alias"),
        (lambda: Aggregator(agg.Multi(x=agg.Count()), key="x"), "both named 'x'"),
        (lambda: Aggregator(agg.Sum("prise")), "did you mean 'price'"),
        (lambda: Aggregator(agg.Count(), where=x > agg.Mean(x)), "aggregate is not an expression"),
        (lambda: Aggregator(agg.Sum(x) / x), "must be inside an aggregate"),
        (lambda: agg.Sum(agg.Count()), "aggregate is not an expression"),
        (lambda: agg.Multi(n=agg.Count), "takes aggregates"),
        (lambda: agg.Multi(), "needs an aggregate"),
        (lambda: agg.TDigestQuantile(x, 99), "from 0 to 1"),
        (lambda: agg.Variance(x, -1), "ddof"),
        (lambda: agg.First(x, by=y.desc()), "ascending"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_mistakes_are_named(build, words):
    with pytest.raises(ExpressionError, match=words):
        build().update({"x": [1], "s": ["a"], "price": [Decimal(1)], "xs": [[1]]})


def test_only_like_state_merges():
    totals = fed(agg.Sum(x), {"x": [1]})
    for other in (agg.Sum(y), agg.Sum(x + 1), agg.Sum(x, where=x > 0), agg.Max(x)):
        with pytest.raises(TurbineError, match="other keys, aggregates or filters"):
            totals.merge(Aggregator(other))
    with pytest.raises(TurbineError, match="use update"):
        totals.merge(totals.result())


def test_one_kernel_does_the_filter_the_arguments_and_all_updates():
    values = agg.Multi(
        s=agg.Sum(x * y),
        m=agg.Mean(x * y),
        hi=agg.Max(x),
        p50=agg.TDigestQuantile(x, 0.5),
        p99=agg.TDigestQuantile(x, 0.99),
    )
    totals = Aggregator(values, "k", where=y > 0)
    source = totals.explain("k:str,x:f64,y:f64", "source")
    assert (
        source.count("def kernel"),
        source.count(" fold_add(sum"),
        source.count("add_to_digest"),
    ) == (1, 1, 1)
    assert "updating the groups" in totals.explain() and "define " in totals.explain(stage="llvm")


def test_literals_do_not_make_new_kernels():
    fed(agg.Sum(x * 1.5, where=x > 0), {"x": [1.0]})
    before = turbine.cache_info().compilations
    for n in range(50):
        assert fed(agg.Sum(x * n, where=x > -n), {"x": [1.0]}).result()["value"].to_pylist() == [n]
    assert turbine.cache_info().compilations == before
