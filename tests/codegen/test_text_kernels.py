"""Text inside kernels: what is fused, what is skipped, what is copied, and how it crosses."""

import collections
import gc
import random
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pyarrow as pa
import pyarrow.compute as pc
import pytest

import turbine
from turbine import aggregates as agg
from turbine import functions as fn
from turbine.ir.text import Prepared
from turbine.planner.plan import KernelStage
from turbine.runtime import direct

method, status, path = fn.col("method"), fn.col("status"), fn.col("path")
SCHEMA = "method:str,status:i64,path:str"


def requests(count, seed=0):
    choose = random.Random(seed).choice
    return [
        {
            "method": choose(["GET", "GET", "POST", None]),
            "status": choose([200, 200, 404, 500, 503, None]),
            "path": choose([f"/API/v{row}", f"/blog/{'é' * (row % 70)}/x", "", f"/İ{row}", None]),
        }
        for row in range(count)
    ]


def as_batch(rows, text=pa.string()):  # noqa: B008
    schema = pa.schema({"method": text, "status": pa.int64(), "path": text})
    return pa.RecordBatch.from_pylist(rows, schema)


def stages_of(program, schema=SCHEMA):
    return [stage.title for stage in program.binding(schema).plan.stages]


def test_a_mixed_rule_is_one_kernel():
    rule = turbine.parse("method = 'GET' AND status >= 500 AND lower(path) LIKE '/api%'")
    assert stages_of(turbine.compile(rule)) == ["fused kernel"]
    rows = requests(300)
    kept = turbine.compile(["path"], where=rule)(as_batch(rows))
    assert kept["path"].to_pylist() == [
        row["path"]
        for row in rows
        if row["method"] == "GET" and (row["status"] or 0) >= 500 and "API" in (row["path"] or "")
    ]


def test_the_source_of_a_text_kernel_reads_well():
    program = turbine.compile(fn.concat(fn.upper(path), "?"), where=status >= 500)
    loop = program.explain(SCHEMA, "source").partition("    for block")[2]
    assert loop == (
        """ in range(blocks):
        m0 = col0_valid[block] & (col0[block] >= k0)
        keep[block] = m0
        m1 = col1_valid[block]
        read_text(t0, col1, first_row + 64 * block)
        change_case(t1, scratch0, as_rows(m0), t0, k1)
        concat(t2, out0.buffer, as_rows(m0 & m1), list_of(t1, k2), 2)
        out0_valid[block] = m1
        append_text(out0, as_rows(m0), t2)
"""
    )


def test_the_cheap_condition_decides_which_rows_the_expensive_one_sees():
    for rule in (
        fn.contains(path, "blog") & (status > 1),
        (status > 1) & fn.contains(path, "blog"),
    ):
        source = turbine.compile(rule).explain(SCHEMA, "source")
        assert source.index(" > k") < source.index("matches(as_rows(")


def test_re2_sees_only_the_rows_that_are_undecided():
    rows, seen, match = requests(20), [], pc.match_substring_regex

    def spy(values, pattern):
        seen.extend(values.drop_null().to_pylist())
        return match(values, pattern)

    pattern = r"\pL\b.*\B\pN$"
    program = turbine.compile(["path"], where=fn.regex_match(path, pattern) & (status == 500))
    with mock.patch.object(pc, "match_substring_regex", spy):
        program(as_batch([row for row in rows if row["status"]]))
    assert seen == [row["path"] for row in rows if row["status"] == 500 and row["path"] is not None]
    assert seen


@pytest.mark.parametrize("text", [pa.string(), pa.large_string(), pa.string_view()], ids=str)
@pytest.mark.parametrize("count", [0, 1, 63, 64, 65, 1000, 40_000])
def test_keys_labels_and_a_filter(text, count, threads):
    key = fn.concat(method, " ", fn.list_get(fn.split(path, "/"), 1), ":", status)
    label = fn.when(status >= 500).then(fn.upper(path)).otherwise(fn.coalesce(method, "-"))
    program = turbine.compile({"key": key, "label": label, "size": fn.length(path)}, status != 404)
    rows = requests(count + 3, count)
    expected = []
    for verb, code, where in (row.values() for row in rows[3:]):
        if code not in (None, 404):
            parts = (where or "").split("/")
            key = f"{verb} {parts[1]}:{code}" if verb and len(parts) > 1 else None
            label = (verb or "-") if code < 500 else where and where.upper()
            expected.append(
                {"key": key, "label": label, "size": None if where is None else len(where)}
            )
    batch = as_batch(rows, text).slice(3)
    for data in (batch, batch, pa.table(batch)):  # the second run has a guess at the sizes
        result = program(data)
        result.validate(full=True)
        assert result.to_pylist() == expected


@pytest.mark.parametrize(
    "change",
    [fn.lower, fn.trim, lambda text: fn.replace(text, "zz", "y")],
    ids=["lower", "trim", "replace"],
)
def test_a_function_that_changes_nothing_shares_its_input(change):
    values = pa.array([None if n % 9 == 0 else f"row {n}" for n in range(50_001)]).slice(5)
    result = turbine.compile(change("a"))(pa.record_batch({"a": values}))
    assert result == values
    start = values.buffers()[2].address
    assert start <= result.buffers()[2].address < start + 100
    changed = pa.concat_arrays([values, pa.array([" Fizz "])])
    result = turbine.compile(change("a"))(pa.record_batch({"a": changed}))
    assert result[:-1] == values and result[-1].as_py() in (" fizz ", "Fizz", " Fiy ")


def test_several_kernels_and_passed_columns_cross_once():
    outputs = {f"r{n}": fn.contains(path, f"v{n}") & (status > 400 + n) for n in range(40)}
    outputs |= {f"s{n}": fn.upper(method) < f"{n}" for n in range(5)}
    program = turbine.compile({"path": path, "tag": fn.lower(method), **outputs})
    assert len(stages_of(program)) > 1  # the text that many outputs share is written first
    rows, crossing = requests(100), mock.Mock(side_effect=direct._runner(holds_gil=True))
    with mock.patch.object(direct, "_runner", return_value=crossing):
        result = program(batch := as_batch(rows))
    assert crossing.call_count == 1
    assert result["path"].buffers()[2].address == batch["path"].buffers()[2].address
    del batch
    gc.collect()
    for row, got in zip(rows, result.to_pylist(), strict=True):
        assert (got["path"], got["tag"]) == (row["path"], row["method"] and row["method"].lower())
        if None not in (row["path"], row["status"]):
            assert [got[f"r{n}"] for n in range(40)] == [
                f"v{n}" in row["path"] and row["status"] > 400 + n for n in range(40)
            ]


@pytest.mark.parametrize("count", [100, 20_000])
def test_text_keys_and_arguments_fuse_into_an_aggregate(count):
    key = fn.concat(fn.lower(method), fn.substring(path, 0, 20)).alias("key")
    values = agg.Multi(
        blogs=agg.Count(where=fn.contains(path, "blog")), top=agg.Max(fn.upper(method))
    )
    totals, rows = turbine.Aggregator(values, key=key), requests(count)
    totals.update(as_batch(rows))
    assert re.findall("stage .*", totals.explain()) == [
        "stage 1: fused kernel, updating the groups"
    ]
    groups = collections.defaultdict(list)
    for row in rows:
        is_null = None in (row["method"], row["path"])
        groups[None if is_null else row["method"].lower() + row["path"][:20]].append(row)
    assert totals.result().to_pylist() == [
        {
            "key": key,
            "blogs": sum("blog" in (row["path"] or "") for row in members),
            "top": max(filter(None, (row["method"] for row in members)), default=None),
        }
        for key, members in groups.items()
    ]


def test_a_dictionary_is_still_computed_once_for_each_entry():
    program = turbine.compile(fn.contains(fn.trim(path), "é"))
    schema = pa.schema({"path": pa.dictionary(pa.int32(), pa.string())})
    stage = program.binding(schema).plan.stages[0]
    assert stage.source.type == schema.types[0]
    assert [type(each) for each in stage.inner.plan.stages] == [KernelStage]


PAIRS = pa.array(["x=1", "y=2", None, "x=3", "no"])


@pytest.mark.parametrize("pairs", [PAIRS, PAIRS.dictionary_encode()], ids=["memo", "dictionary"])
def test_a_filter_on_one_group_and_an_output_of_another(pairs):
    name, value = (fn.regex_extract("a", r"^(?P<k>\w+)=(?P<v>\d+)$", group) for group in "kv")
    outputs = {"value": value, "shape": fn.regex_replace("a", r"\d+", "#")}
    result = turbine.compile(outputs, where=name == "x")(pa.record_batch({"a": pairs}))
    assert result.to_pydict() == {"value": ["1", "3"], "shape": ["x=#", "x=#"]}


@pytest.mark.parametrize(
    "encode",
    [pc.run_end_encode, lambda text: pa.ExtensionArray.from_storage(pa.json_(), text)],
    ids=["runs", "extension"],
)
def test_an_expensive_branch_on_text_that_needs_decoding(encode):
    shape = fn.when(fn.col("n") > 0).then(fn.regex_replace("a", r"\d+", "#"))
    result = turbine.evaluate(shape, a=encode(PAIRS), n=range(5))
    assert result == [None, "y=#", None, "x=#", "no"]


def test_a_few_kept_rows_do_not_keep_their_input_alive():
    program = turbine.compile(["a"], where=fn.col("n") < 100)
    gc.collect()
    before = pa.total_allocated_bytes()
    kept = program({"a": pa.repeat("x" * 100, 100_000), "n": range(100_000)})
    gc.collect()
    assert pa.total_allocated_bytes() - before < 1_000_000
    assert kept["a"].to_pylist() == ["x" * 100] * 100


def test_one_long_row_does_not_inflate_the_next_batch():
    program = turbine.compile(fn.concat("a", fn.col("b")))

    def run(text, rows):
        return program({"a": pa.repeat(text, rows), "b": pa.repeat("b", rows).dictionary_encode()})

    run("x" * 1_000_000, 1)
    with mock.patch.object(pa, "allocate_buffer", wraps=pa.allocate_buffer) as allocate:
        assert run("x", 10_000).to_pylist() == ["xb"] * 10_000
    assert max(call.args[0] for call in allocate.call_args_list) < 10_000_000


def test_threads_that_prepare_a_constant_at_once_get_the_same_one():
    both_started = threading.Barrier(2)
    constant = Prepared(lambda: [both_started.wait(60)], ())
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: constant.value, range(2))
    assert first is second is constant.value


def test_an_empty_slice_of_views_passes_through():
    result = turbine.compile({"path": path, "next": status + 1})(
        as_batch(requests(10), pa.string_view()).slice(5, 0)
    )
    result.validate(full=True)
    assert result.num_rows == 0


def test_no_kernel_grows_with_the_width_of_a_table():
    names = [f"c{n}" for n in range(1000)]
    schema = pa.schema(dict.fromkeys(names, pa.string()))
    for program in (
        turbine.compile(names, fn.col("c0") != ""),
        turbine.compile(fn.concat(*map(fn.col, names))),
    ):
        stages = program.binding(schema).plan.stages
        assert max(each.text.count("args[") for stage in stages for each in stage.sources) < 300


def test_a_concatenation_of_many_parts():
    parts = [each for n in range(33) for each in (method, fn.lit(str(n)))]
    result = turbine.evaluate(fn.concat(*parts[:-1]), method=["é", None, ""])
    assert result == ["é".join(["", *map(str, range(32)), ""]), None, "".join(map(str, range(32)))]
