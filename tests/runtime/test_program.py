"""`compile` and `Program`: what goes in, what comes out, and what is refused."""

import gc
import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import turbine
from turbine import ComputeError, ExpressionError
from turbine import functions as fn

a, b, s = fn.col("a"), fn.col("b"), fn.col("s")
COLUMNS = {"a": [1, 2, None], "b": [2.0, 0.5, 1.0], "s": ["x", None, "Z"]}
BATCH = pa.record_batch(COLUMNS)


def test_result_shapes():
    table = pa.table(BATCH)
    assert turbine.compile(a + 1)(BATCH) == pa.array([2, 3, None])
    assert turbine.compile(a + 1)(table) == pa.chunked_array([[2, 3, None]])
    assert turbine.compile("s")(BATCH) == BATCH["s"]
    expected = {"a": [1, 2, None], "twice": [4.0, 1.0, 2.0], "s": ["x", None, "Z"]}
    for exprs in ({"a": a, "twice": b * 2, "s": "s"}, [a, (b * 2).alias("twice"), "s"]):
        assert turbine.compile(exprs)(BATCH) == pa.record_batch(expected)
        assert turbine.compile(exprs)(table) == pa.table(expected)
    assert turbine.compile({"one": 1, "none": None, "text": fn.lit("s")})(BATCH).to_pydict() == {
        "one": [1] * 3,
        "none": [None] * 3,
        "text": ["s"] * 3,
    }


def test_one_expression_may_be_two_outputs():
    assert turbine.compile({"x": a + 1, "y": a + 1})(BATCH).to_pydict() == {
        "x": [2, 3, None],
        "y": [2, 3, None],
    }


@pytest.mark.parametrize(
    "make",
    [
        dict,
        pl.DataFrame,
        lambda c: pd.DataFrame(c).astype({"a": "Int64"}),
        lambda c: duckdb.from_arrow(pa.table(c)),
    ],
    ids=["dict", "polars", "pandas", "duckdb"],
)
def test_other_libraries_tables(make):
    result = turbine.compile({"n": a * b, "u": fn.upper(s)}, where=b > 0.5)(make(COLUMNS))
    assert result == pa.table({"n": [2.0, None], "u": ["X", "Z"]})


def test_unused_columns_need_not_be_convertible():
    columns = {"a": np.arange(2), "junk": [object(), 1]}
    assert turbine.compile(a + 1)(columns).to_pylist() == [1, 2]
    assert turbine.compile(a + 1)(pd.DataFrame(columns).set_index("a")).to_pylist() == [1, 2]


def test_a_table_with_no_chunks():
    empty = pa.Table.from_batches([], BATCH.schema)
    assert turbine.compile({"n": a / 2, "u": fn.upper(s)})(empty).schema.types == [
        pa.float64(),
        pa.string(),
    ]


@pytest.mark.parametrize(
    "values",
    [
        pa.array([Decimal("1.5"), None, Decimal("2.5")]),
        pa.array(["x" * 20, None, "y"], pa.string_view()),
        pa.array([["x"], None, []], pa.list_(pa.string_view())),
        pa.array(["x", None, "y"]).dictionary_encode(),
        pc.run_end_encode(pa.array([1, 1, None])),
        pa.array([1, None, 3], pa.duration("s")),
        pa.array([1, None, 3], pa.timestamp("ms", "Asia/Tokyo")),
        pa.array([b"0" * 16, None, b"1" * 16], pa.uuid()),
        pa.UnionArray.from_sparse(pa.array([0, 0, 1], pa.int8()), [BATCH["s"], BATCH["b"]]),
        pa.nulls(3),
    ],
    ids=lambda values: str(values.type)[:20],
)
def test_any_column_passes_through(values):
    batch = pa.record_batch({"v": values, "keep": [True, False, True]})
    assert turbine.compile("v")(batch) == values
    kept = turbine.compile("v", where="keep")(batch)
    kept.validate(full=True)
    assert (kept.type, kept.to_pylist()) == (values.type, values.to_pylist()[::2])
    assert turbine.compile(fn.is_null("v"))(batch).to_pylist() == [
        v is None for v in values.to_pylist()
    ]


class Tagged(pa.ExtensionType):
    def __init__(self):
        super().__init__(pa.int64(), "tests.tagged")

    def __arrow_ext_serialize__(self):
        return b""

    @classmethod
    def __arrow_ext_deserialize__(cls, storage_type, serialized):
        return cls()


def test_unusual_encodings():
    tagged = pa.ExtensionArray.from_storage(Tagged(), pa.array([1, None]))
    assert turbine.compile(a, where=fn.is_not_null(a))({"a": tagged}).to_pylist() == [1]
    runs = pa.RunEndEncodedArray.from_arrays([2, 3], pa.array(["x", None], pa.string_view()))
    assert turbine.evaluate(fn.upper(a), a=runs[1:]) == ["X", None]
    structs = pa.StructArray.from_arrays([runs], ["x"], mask=pa.array([False, True, False]))
    assert turbine.evaluate(fn.field(a, "x"), a=structs) == ["x", None, None]
    assert turbine.evaluate(fn.length(a), a=pa.array(["{}"], pa.json_())) == [2]


def test_nested_polars_columns():
    frame = pl.DataFrame({"a": [[{"n": "x"}], None], "b": [[{"n": "y"}], [{"n": "z"}]]})
    frame = frame.with_columns(unused=pl.lit(1, pl.Int128))
    program = turbine.compile(fn.field(fn.list_get(fn.coalesce(a, b), 0), "n"))
    assert program(frame).to_pylist() == next(program.stream(frame)).to_pylist() == ["x", "z"]


@pytest.mark.parametrize("dtype", [pa.int32(), pa.uint64(), pa.float32()])
@pytest.mark.parametrize("size", [9, 99])
def test_members_may_be_an_arrow_array(dtype, size):
    members = pa.chunked_array([pa.array(range(size)).cast(dtype)])
    assert turbine.evaluate(fn.is_in(a, members), a=[5, -1, 100]) == [True, False, False]


def test_a_changed_schema_rebinds():
    program = turbine.compile(a * 2)
    for _ in range(2):
        assert program(pa.record_batch({"a": [1], "b": [5]})) == pa.array([2])
        assert program(pa.record_batch({"b": [1], "a": [5]})) == pa.array([10])
        assert program(pa.record_batch({"a": [1.25]})) == pa.array([2.5])
        assert program(pa.record_batch({"a": [None]})).to_pylist() == [None]
        with pytest.raises(ExpressionError):
            program(pa.record_batch({"a": ["1"]}))


def test_a_later_call_never_changes_an_earlier_result():
    program = turbine.compile({"n": a + 1, "big": a > 1})
    results = [program(pa.record_batch({"a": [n, None]})) for n in range(50)]
    del program
    gc.collect()
    assert [r.to_pydict() for r in results] == [
        {"n": [n + 1, None], "big": [n > 1, None]} for n in range(50)
    ]


def test_stream_is_lazy_and_counts_rows_from_its_start():
    results = turbine.compile(6 // a).stream({"a": values} for values in ([1, 2], [3], [6, 0]))
    assert [next(results).to_pylist() for _ in range(2)] == [[6, 3], [2]]
    with pytest.raises(ComputeError, match="row 4") as failure:
        next(results)
    assert failure.value.row == 4
    reader = pa.RecordBatchReader.from_batches(BATCH.schema, [BATCH, BATCH])
    assert list(turbine.compile(a).stream(reader)) == [BATCH["a"]] * 2


ROWS = 2_000_003


@pytest.fixture(scope="module")
def large():
    random = np.random.default_rng(0)
    words = pa.array(["Bot", "x", None, "robot"]).take(random.integers(0, 4, ROWS + 5))
    numbers = pa.array(random.integers(1, 1000, ROWS + 5), mask=random.random(ROWS + 5) < 0.1)
    return pa.record_batch({"a": numbers, "b": random.random(ROWS + 5), "s": words})[5:]


@pytest.mark.parametrize("chunk", [None, 100_003])
@pytest.mark.parametrize("least", [None, 0.5, 0.999])
@pytest.mark.parametrize("with_text", [False, True])
def test_large_inputs(large, threads, chunk, least, with_text):
    exprs = {"n": a * 3, "big": a > 500, "small": fn.cast_or_null(a, "i8"), "f": b.cast("f32")}
    expected = {
        "n": pc.multiply(large["a"], 3),
        "big": pc.greater(large["a"], 500),
        "small": pc.if_else(pc.less(large["a"], 128), large["a"], None).cast(pa.int8()),
        "f": large["b"].cast(pa.float32()),
    }
    if with_text:
        exprs |= {"s": s, "u": fn.upper(s)}
        expected |= {"s": large["s"], "u": pc.utf8_upper(large["s"])}
    expected = (
        pa.table(expected)
        if least is None
        else pa.table(expected).filter(pc.greater(large["b"], least))
    )
    data = large if chunk is None else pa.Table.from_batches(pa.table(large).to_batches(chunk))
    result = turbine.compile(exprs, where=None if least is None else b > least)(data)
    result.validate(full=True)
    assert pa.table(result) == expected


@pytest.mark.parametrize("chunk", [None, 100_003])
def test_the_first_failing_row_whichever_stage_or_thread_meets_it(threads, chunk):
    divisors, texts = np.ones(ROWS, int), np.zeros(ROWS, int)
    divisors[1_900_000] = 0
    texts[[10, 1_200_001]] = 1
    batch = pa.record_batch(
        {"a": divisors, "s": pa.array(["1", "?"]).take(texts), "b": np.arange(ROWS)}
    )
    data = batch if chunk is None else pa.Table.from_batches(pa.table(batch).to_batches(chunk))
    for program, row in [
        (turbine.compile(b // a), 1_900_000),
        (turbine.compile(s.cast("i8"), where=b // a > 10), 1_200_001),
    ]:
        with pytest.raises(ComputeError) as failure:
            program(data)
        assert failure.value.row == row


POOLS = []  # a thread may let go of a buffer after its test, and the pool must outlast that


def test_no_extra_memory(large, threads):
    program = turbine.compile(b * (1 - b) * (1 + b))
    before, pool = pa.default_memory_pool(), pa.proxy_memory_pool(pa.default_memory_pool())
    POOLS.append(pool)
    pa.set_memory_pool(pool)
    try:
        size = program(large).nbytes
    finally:
        pa.set_memory_pool(before)
    assert size <= pool.max_memory() <= size + 1024


def test_text_past_two_gibibytes_becomes_large():
    megabyte = pa.DictionaryArray.from_arrays(np.zeros(2050, np.int32), ["x" * 2**20])
    result = turbine.compile(fn.concat(s, "!"))(pa.record_batch({"s": megabyte}))
    assert result.type == pa.large_string()
    assert result[-1].as_py() == "x" * 2**20 + "!"


def test_threads_share_a_program():
    program = turbine.compile({"n": a * 2, "big": a > 3})

    def work(n):
        values = [n, n + 0.5][n % 2]
        batch = pa.record_batch({"a": [values] * (n * 1000 + 1)})
        return all(program(batch)["n"].unique().to_pylist() == [values * 2] for _ in range(300))

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(8)))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods()[:2])
def test_programs_travel_to_other_processes(large, threads, method):
    program = turbine.compile(6 // a)
    expected = program(large)
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert pool.apply_async(program, [large]).get(120) == expected
        with pytest.raises(ComputeError) as failure:
            pool.apply_async(program, [{"a": [1, 0]}]).get(120)
    assert failure.value.row == 1
    assert pickle.loads(pickle.dumps(program)).explain() == program.explain()


def test_deep_and_shared_trees():
    deep = doubled = a
    for _ in range(3000):
        deep = deep + 1
    for _ in range(40):
        doubled = doubled + doubled
    program = pickle.loads(pickle.dumps(turbine.compile({"deep": deep, "doubled": doubled})))
    assert program({"a": [1, None]}).to_pydict() == {"deep": [3001, None], "doubled": [2**40, None]}
    assert len(repr(doubled)) < 3000
    with pytest.raises(ComputeError, match="overflows"):
        program({"a": [2**30]})


def test_two_thousand_branches():
    numbers = names = fn
    for n in range(2000):
        numbers, names = numbers.when(a == n).then(n * n), names.when(a == n).then(f"rule {n}")
    result = turbine.compile({"n": numbers, "name": names}, where=a != 5)({"a": [1999, 5, 3, -1]})
    assert result.to_pydict() == {"n": [1999**2, 9, None], "name": ["rule 1999", "rule 3", None]}


def test_equal_python_values_are_different_literals():
    literals = {
        "int": 1,
        "float": 1.0,
        "bool": True,
        "zero": 0.0,
        "minus": -0.0,
        "numpy": np.int8(1),
    }
    (row,) = turbine.compile(literals)({"a": [0]}).to_pylist()
    assert list(map(repr, row.values())) == ["1", "1.0", "True", "0.0", "-0.0", "1"]
    assert turbine.evaluate(np.float64(2) * a, a=[1]) == [2.0]


def test_a_bare_string_is_a_column_a_literal_or_an_error():
    assert turbine.evaluate(fn.lower("s"), s=["A"]) == ["a"]
    assert turbine.evaluate(s == "s", s=["s", "t"]) == [True, False]
    program = turbine.compile(fn.coalesce("nick", "name"))
    assert program(pa.record_batch({"nick": [None, "x"]})).to_pylist() == ["name", "x"]
    for expr in (
        fn.coalesce("nick", "name"),
        fn.concat("nick", "name"),
        fn.when(True).then("name"),
    ):
        for data in (columns := {"nick": [None], "name": ["x"]}, pa.record_batch(columns)):
            with pytest.raises(ExpressionError, match=r'lit\("name"\) or col\("name"\)'):
                turbine.compile(expr)(data)


def test_a_compute_error_says_what_where_and_what_to_do():
    with pytest.raises(ValueError) as failure:
        turbine.evaluate(fn.when(a > 0).then(1 + (a * 2) / b), a=[0, 3, 4], b=[0, 0, 0])
    assert str(failure.value) == (
        "row 1: division by zero; divide_or_null and divide_or_zero allow it\n"
        '  in (col("a") * 2) / col("b")\n'
        '  where col("a") * 2 is 6\n'
        '  where col("b") is 0'
    )


MISTAKES = [
    (lambda: a > 1 and a < 5, "Use & for `and`.*when"),
    (lambda: fn.col("prise"), "did you mean 'price'"),
    (
        lambda: s == 200,
        r'cannot compare col\("s"\) \(str\) with 200 \(int\).*cast\(col\("s"\), "i64"\)',
    ),
    (lambda: a == "200", "cannot compare"),
    (lambda: s + 1, "expected a number"),
    (lambda: a & (b > 1), "expected a condition"),
    (lambda: fn.lower(a), r'cast\(col\("a"\), "str"\)'),
    (lambda: fn.col("price") > fn.col("s"), r'cast\(col\("s"\), "decimal\(9,2\)"\)'),
    (lambda: fn.cast("price", "decimal(39,2)"), "at most 38"),
    (lambda: fn.col("t") + 1, "add_days"),
    (lambda: fn.col("t") > "soon", "not an ISO 8601"),
    (lambda: fn.col("t") > datetime(2020, 1, 1), "time zone"),
    (lambda: fn.year(s), "parse_ts"),
    (lambda: fn.when(a > 1).then(1).otherwise("many"), "cannot mix"),
    (lambda: fn.when(a > 1).otherwise(1), "needs .then"),
    (lambda: fn.when(a > 1), "needs .then"),
    (lambda: fn.regex_match(s, "(a"), "not an RE2 pattern"),
    (lambda: fn.regex_match(s, "(?<=a)b"), "not an RE2 pattern"),
    (lambda: fn.regex_extract(s, "(?P<code>a)", "cod"), "did you mean 'code'"),
    (lambda: fn.regex_extract(s, "(a)", 1.5), "expected str"),
    (lambda: fn.regex_replace(s, "a", r"\1"), "cannot replace"),
    (lambda: fn.format_ts(a, "%Q"), "not a directive"),
    (lambda: fn.parse_ts(s, "%Y%"), "not a directive"),
    (lambda: fn.date_trunc(a, "fortnight"), "expected one of .*'year'"),
    (lambda: fn.cast(a, "f65"), "did you mean 'f64'"),
    (lambda: fn.cast(a, "ts_ms[Nope/Zone]"), "unknown time zone"),
    (lambda: fn.regex_extract(s, r"(?P<x>\C)", "x"), "split a character"),
    (lambda: fn.lit(300, "i8"), "does not fit"),
    (lambda: fn.cast_or_default(a, "i8", 0.5), "does not fit"),
    (lambda: a + 10**30, "too large"),
    (lambda: a + {1}, "not an expression"),
    (lambda: fn.is_in(s, "abc"), "list of values"),
    (lambda: fn.is_in(s, [1]), "cannot compare"),
    (lambda: fn.regex_match(s, s), "not a constant"),
    (lambda: fn.split(s, ""), "empty"),
    (lambda: fn.coalesce(), "at least one"),
    (lambda: fn.field(a, "x"), "expected a struct"),
    (lambda: [a + 1], "alias"),
    (lambda: [a, a], "two outputs"),
    (dict, "no expressions"),
]


@pytest.mark.parametrize(("build", "words"), MISTAKES, ids=[words for _, words in MISTAKES])
def test_mistakes_are_named_before_any_data(build, words):
    schema = {
        "a": "i64",
        "b": "i64",
        "s": "str",
        "price": pa.decimal128(9, 2),
        "t": "ts_s[Asia/Tokyo]",
    }
    with pytest.raises(ExpressionError, match=words):
        turbine.compile(build(), schema=schema)


def test_mistaken_inputs():
    with pytest.raises(TypeError, match="where: expected a condition"):
        turbine.compile(a, where=b)(BATCH)
    with pytest.raises(ExpressionError, match="cannot run on a list"):
        turbine.compile(a)([1, 2])
    with pytest.raises(ExpressionError, match="cannot read the dict"):
        turbine.compile(a)({"a": np.array([1j])})
    with pytest.raises(ExpressionError, match="length"):
        turbine.compile(a + b)({"a": [1], "b": [1, 2]})
    with pytest.raises(ExpressionError, match="2 columns are named 'a'"):
        turbine.compile(a)(pa.record_batch([[1], [2]], ["a", "a"]))


def test_names_and_sort_order():
    key = (a + 1).desc().alias("next")
    assert (key.name, key.descending, key.asc().descending) == ("next", True, False)
    assert repr(key) == '(col("a") + 1).alias("next").desc()'


def test_a_dictionary_is_not_decoded_just_to_find_its_nulls():
    entries, indices = ["a bot", None, "x"], [0, 1, 2, None, 0]
    batch = pa.record_batch({"s": pa.DictionaryArray.from_arrays(indices, entries)})
    kind = fn.when(fn.contains("s", "bot")).then(1).when(fn.is_null("s")).then(2).otherwise(0)
    program = turbine.compile(kind)
    assert program(batch).to_pylist() == [1, 2, 0, 2, 1]
    (search, _) = program.binding().plan.stages
    assert [op.type for op in search.writes] == [pa.bool_()]
