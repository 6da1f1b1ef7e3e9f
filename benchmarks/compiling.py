"""The suite of compile times, in CPU time and with an empty cache.

Each case runs in a fork of a process that has compiled only a few small expressions.
"""

import gc
import multiprocessing
import operator
import os
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import psutil
import pyarrow as pa

import turbine
from benchmarks.catalog import samples
from benchmarks.catalog.cases import AGGREGATES, FUNCTIONS
from benchmarks.harness import CaseFilter
from benchmarks.report import Headline, print_columns, print_heading, print_paragraph, print_row
from turbine import aggregates as agg
from turbine import functions as fn

_NUMBERS = "a:f64,b:f64,c:f64"
_REQUESTS = "status:i32,size:i64,ms:f64,items:i64,price:f64,method:str,path:str,agent:str,at:ts_ms"
_CATALOG = [*FUNCTIONS, *AGGREGATES]


def _seconds(work: Callable[..., object], *args: object, **named: object) -> float:
    gc.collect()
    start = time.process_time()
    work(*args, **named)
    return time.process_time() - start


def _formula(draw: random.Random, operations: int) -> turbine.Expr:
    expr = fn.col("a")
    for _ in range(operations):
        expr = draw.choice([fn.add, fn.subtract, fn.multiply, fn.divide])(expr, draw.choice("abc"))
    return expr


def _time_formula(operations: int, seed: int = 0) -> float:
    return _seconds(turbine.compile, _formula(random.Random(seed), operations), schema=_NUMBERS)


def _rule(draw: random.Random) -> turbine.Expr:
    """Return a condition of two to four terms, on numbers, times and text."""

    def term() -> turbine.Expr:
        test = getattr(operator, draw.choice(["lt", "le", "gt", "ge", "eq", "ne"]))
        choices = [
            test(fn.col("status"), draw.randrange(600)),
            test(fn.col("size"), draw.randrange(10**6)),
            test(fn.col("ms"), 1000 * draw.random()),
            test(fn.col("price") * fn.col("items"), 1000 * draw.random()),
            test(fn.col("items") * draw.randrange(2, 90), fn.col("size")),
            fn.is_in("status", draw.sample(range(200, 505), 3)),
            fn.is_null("size"),
            fn.hour("at") == draw.randrange(24),
            fn.col("method") == draw.choice(["GET", "POST", "HEAD"]),
            fn.starts_with("path", f"/blog/{draw.randrange(999)}"),
            fn.contains(fn.lower("agent"), f"firefox/{draw.randrange(99)}"),
        ]
        return draw.choice(choices)

    rule = term()
    for _ in range(draw.randint(1, 3)):
        rule = draw.choice([operator.and_, operator.and_, operator.or_])(rule, term())
    return rule


def _time_rules(count: int, changes: bool) -> list[float]:
    """Return the time to compile some rules, and then to edit, to add and to delete one."""
    draw = random.Random(0)
    rules = {f"rule {number}": _rule(draw) for number in range(count)}
    versions = [rules]
    if changes:
        versions += rules | {"rule 7": _rule(draw)}, {"new": _rule(draw)} | rules
        versions.append({name: rule for name, rule in rules.items() if name != "rule 9"})
    return [_seconds(turbine.compile, each, schema=_REQUESTS) for each in versions]


def _time_means(count: int) -> tuple[float, float]:
    """Return the time for an aggregator's first batch, and the process's peak memory in MB."""
    batch = pa.record_batch({"key": [1, 2]} | {f"x{n}": [1.0, 2.0] for n in range(count)})
    means = agg.Multi(**{f"mean{n}": agg.Mean(f"x{n}") for n in range(count)})
    seconds = _seconds(lambda: turbine.Aggregator(means, "key").update(batch))
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def _time_first_use(number: int) -> float:
    case, is_function = _CATALOG[number], number < len(FUNCTIONS)
    batch, *_ = samples.batches(["key", *case.columns], samples.Variant(1 << 16, ()))
    run = turbine.compile(case.expr) if is_function else turbine.Aggregator(case.expr, "key").update
    return _seconds(run, batch[:100])


def _growth_over_shapes(first: int, total: int) -> float:
    """Return the MB by which the process grows after some shapes, each of which is dropped."""
    sizes = []
    for seed in range(100, 100 + total):
        turbine.compile(_formula(random.Random(seed), 10), schema=_NUMBERS)
        if seed - 99 in (first, total):
            gc.collect()
            sizes.append(psutil.Process().memory_info().rss)
    return (sizes[1] - sizes[0]) / 2**20


def _in_fork(function: Callable[..., Any], *args: object) -> Any:
    with tempfile.TemporaryDirectory() as cache:
        os.environ["TURBINE_CACHE_DIR"] = cache
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
            return pool.submit(function, *args).result()


def _programs(wanted: CaseFilter) -> Iterator[tuple[str, float]]:
    for count in (100, 1000):
        if wanted(name := f"An expression of {count:,} operations"):
            yield name, _in_fork(_time_formula, count)
    if wanted("500 rules"):
        names = "500 rules", "Editing one of them", "Adding one", "Deleting one"
        yield from zip(names, _in_fork(_time_rules, 500, True), strict=True)
    if wanted(name := "10,000 rules"):
        yield name, *_in_fork(_time_rules, 10_000, False)
    for count in (200, 2000):
        if wanted(name := f"{count:,} means"):
            seconds, peak = _in_fork(_time_means, count)
            yield f"{name}, in a process of {peak:.0f} MB", seconds
    if wanted("first use"):
        firsts = sorted((_in_fork(_time_first_use, n), c.name) for n, c in enumerate(_CATALOG))
        yield "First use of a function or an aggregate: the median", firsts[len(firsts) // 2][0]
        yield from ((f"First use of `{name}`", seconds) for seconds, name in firsts[:-6:-1])


def _measure(wanted: CaseFilter) -> None:
    unit = statistics.median(_time_formula(10, seed) for seed in range(15))
    note = (
        f"A *unit* is the time to compile a new expression of ten operations: {unit * 1000:.0f} ms."
        " A rule has two to four terms, of eleven kinds. The five slowest first uses are listed."
    )
    print_heading("Compile times", note)
    print_columns("Program", "Seconds", "Units")
    for name, seconds in _programs(wanted):
        print_row(name, f"{seconds:.2f}", f"{seconds / unit:.1f}")
    if wanted("5,000 shapes"):
        growth = _in_fork(_growth_over_shapes, 500, 5000)
        print_paragraph(
            "When 5,000 different expressions are compiled and dropped, the process grows by "
            f"{growth:.0f} MB after the first 500."
        )


def run(wanted: CaseFilter) -> list[Headline]:
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, "-m", __name__, wanted.pattern]
        environment = os.environ | {"TURBINE_CACHE_DIR": cache}
        print(subprocess.check_output(command, env=environment, text=True), end="")
    return []


if __name__ == "__main__":
    _measure(CaseFilter(sys.argv[1]))
