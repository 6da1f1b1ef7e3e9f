"""A large program is cut into pieces that share kernels, and gives what plain Python does."""

import gc
import operator
import random
import statistics

import pyarrow as pa
import pytest

import turbine
from tests.codegen.cutting import cutting_up
from turbine import aggregates as agg
from turbine import functions as fn
from turbine import prebuild

ROWS = 2500  # more than two slabs


@pytest.fixture(scope="module")
def rows():
    draw = random.Random(0)
    makers = {
        "n": lambda: draw.randrange(100),
        "x": draw.random,
        "s": lambda: f"{draw.choice('AbC')}/{draw.randrange(30)}",
    }
    return [
        {name: make() if draw.random() > 0.1 else None for name, make in makers.items()}
        for _ in range(ROWS)
    ]


def term(draw):
    """Return a condition, and a function that gives its value for a row."""
    test, k = draw.choice([operator.lt, operator.ge, operator.eq]), draw.randrange(30)
    column, expr, answer = draw.choice(
        [
            ("n", test(fn.col("n"), k), lambda n: test(n, k)),
            ("n", test(fn.col("n") * 3 - k, 50), lambda n: test(n * 3 - k, 50)),
            ("x", test(fn.col("x"), k / 30), lambda x: test(x, k / 30)),
            ("s", fn.ends_with("s", f"/{k}"), lambda s: s.endswith(f"/{k}")),
            ("s", fn.upper("s") < f"B/{k}", lambda s: s.upper() < f"B/{k}"),
        ]
    )
    return expr, lambda row: None if row[column] is None else answer(row[column])


def rule(seed):
    draw = random.Random(seed)
    exprs, answers = zip(*(term(draw) for _ in range(draw.randint(2, 4))), strict=True)
    decisive = draw.random() < 0.5

    def answer(row):
        found = [each(row) for each in answers]
        return decisive if decisive in found else None if None in found else not decisive

    combined = exprs[0]
    for expr in exprs[1:]:
        combined = combined | expr if decisive else combined & expr
    return combined, answer


def kernels_of(exprs):
    stages = turbine.compile(exprs).binding("n:i64,x:f64,s:str").plan.stages
    return {source for stage in stages for source in stage.sources}


@pytest.mark.parametrize("is_filtered", [False, True])
def test_many_rules_give_pythons_answers(rows, is_filtered):
    rules = {f"rule{seed}": rule(seed) for seed in range(80)}
    exprs = {name: expr for name, (expr, _) in rules.items()} | {"loud": fn.upper("s")}
    where, keeps = rule(1004) if is_filtered else (None, lambda row: True)
    program, batch = turbine.compile(exprs, where), pa.RecordBatch.from_pylist(rows)
    for start, stop in [(0, ROWS), (3, 70)]:
        kept = list(filter(keeps, rows[start:stop]))
        expected = {name: list(map(answer, kept)) for name, (_, answer) in rules.items()}
        expected["loud"] = [row["s"] and row["s"].upper() for row in kept]
        assert kept and program(batch[start:stop]).to_pydict() == expected
        assert program(pa.table(batch[start:stop])).to_pydict() == expected


def test_rules_share_few_kernels_and_an_edit_leaves_them_as_they_are():
    rules = [(f"rule{seed}", rule(seed)[0]) for seed in range(300)]
    kernels = kernels_of(dict(rules))
    assert len(kernels) < 40
    for edited in (rules[1:], [("new", rule(999)[0]), *rules], [*rules, ("rule7", rule(998)[0])]):
        assert len(kernels_of(dict(edited)) - kernels) <= 2


def test_outputs_of_one_shape_share_a_fused_kernel():
    outputs = {f"y{k}": (fn.col("x") * k + 1) / (fn.col("x") - k) for k in range(2, 100)}
    texts = [source.text for source in kernels_of(outputs)]
    assert len(texts) <= 3
    assert sum("*" in text and "/" in text for text in texts) == 1


@pytest.mark.parametrize("key", [None, "s"])
def test_a_wide_aggregator_gives_pythons_answers(rows, key):
    limits = range(5, 95, 5)
    wide = {f"mean{k}": agg.Mean("x", where=fn.col("n") > k) for k in limits}
    wide |= {f"last{k}": agg.Last(fn.col("n") + k, where=fn.col("x") > 0) for k in limits}
    totals, other = (turbine.Aggregator(agg.Multi(**wide), key) for _ in range(2))
    totals.update(pa.RecordBatch.from_pylist(rows[:1500]))
    other.update(pa.RecordBatch.from_pylist(rows[1500:]))
    totals.merge(other)
    for found in totals.result().to_pylist():
        group = [row for row in rows if row["n"] is not None and row["x"] is not None]
        group = [row for row in group if key is None or row[key] == found[key]]
        for k in limits:
            values = [row["x"] for row in group if row["n"] > k]
            assert found[f"mean{k}"] == (pytest.approx(statistics.mean(values)) if values else None)
            assert found[f"last{k}"] == group[-1]["n"] + k


def test_a_wider_aggregator_needs_no_more_kernels():
    def kernels(count):
        means = agg.Multi(**{f"m{k}": agg.Mean(f"x{k}") for k in range(count)})
        schema = {"key": "i64"} | {f"x{k}": "f64" for k in range(count)}
        return turbine.Aggregator(means, "key").explain(schema, "source").count("def kernel")

    assert kernels(401) == kernels(41) < 15


def test_an_error_names_the_output_at_fault():
    n = fn.col("n")
    outputs = {"guarded": fn.when(n > 0).then(7 // n), "fine": n + 1, "bare": 7 // n}
    with pytest.raises(turbine.ComputeError, match=r"(?s)row 1: .*for the output 'bare'$"):
        turbine.compile(outputs)({"n": [1, 0]})
    with pytest.raises(turbine.ComputeError, match=r"for the output 'bare'$"):
        sums = agg.Multi(**{name: agg.Sum(expr) for name, expr in outputs.items()})
        turbine.Aggregator(sums).update({"n": [1, 0]})
    for mistake in (fn.lower(n), fn.col("absent")):
        with pytest.raises(turbine.ExpressionError, match=r"for the output 'wrong'$"):
            turbine.compile(outputs | {"wrong": mistake}, schema="n:i64")


def test_a_wide_aggregator_may_have_nothing_to_fold():
    maxima = agg.Multi(**{f"m{k}": agg.Max(f"x{k}") for k in range(40)})
    totals = turbine.Aggregator(maxima)
    totals.update(pa.record_batch({f"x{k}": pa.nulls(3) for k in range(40)}))
    assert totals.result().to_pylist() == [{f"m{k}": None for k in range(40)}]


@turbine.udf
def bits_of(number: int) -> int:
    count = 0
    while number:
        number, count = number // 2, count + 1
    return count


def test_a_loop_is_in_one_piece_however_its_results_are_used():
    a, b = bits_of("a"), bits_of("b")
    batch = pa.record_batch(
        {"a": [1, 9, 300], "b": [2, 5, 0], "s": pa.array(["x", "yy", "z"]).dictionary_encode()}
    )
    with cutting_up():
        program = turbine.compile(b * fn.length(fn.upper("s")), where=fn.cast(a + b, "i32") > 3)
        assert program(batch).to_pylist() == [6, 0]


def test_a_long_choice_of_texts_holds_few_of_them_at_once():
    choice = fn.when(fn.col("n") == 0).then(fn.col("s"))
    for k in range(1, 300):
        choice = choice.when(fn.col("n") == k).then(fn.concat(fn.col("s"), fn.lit(f"v{k}")))
    program, live = turbine.compile(choice), set()
    for stage in program.binding("n:i64,s:str").plan.stages:
        live |= {write.array for write in stage.writes if write.array.type == pa.string()}
        assert len(live) < 40
        live -= set(stage.last_use_of)
    assert program({"n": [299, 0, 7, 300], "s": list("abcd")}).to_pylist() == [
        "av299",
        "b",
        "cv7",
        None,
    ]


def test_the_usual_pieces_are_among_those_built_with_the_package():
    n, x = fn.col("n"), fn.col("x")
    rules = {f"rule{k}": ((n > k) & (x <= k / 7)) | (n == -k) for k in range(1, 100)}
    assert kernels_of(rules) <= set(prebuild.common_pieces())


@pytest.mark.parametrize("is_enabled", [True, False])
def test_planning_leaves_the_garbage_collector_as_it_was(is_enabled):
    (gc.enable if is_enabled else gc.disable)()
    try:
        kernels_of({"fine": fn.col("n") + 1})
        with pytest.raises(turbine.ExpressionError):
            kernels_of({"wrong": fn.lower("n")})
        assert gc.isenabled() == is_enabled
    finally:
        gc.enable()
