"""Likely mistakes of a newcomer. Each message names the cause and the repair."""

import logging
import math
import subprocess
import sys
from datetime import timedelta

import pyarrow as pa
import pytest

import turbine
from turbine import aggregates as agg
from turbine import dataframe as tdf
from turbine import functions as fn
from turbine import windowing as win
from turbine.testing import Harness

BATCH = pa.record_batch({"price": [1.5, 2.0], "status": [200, 404], "host": ["a", "b"]})
FRAME = tdf.from_arrow(BATCH)
price, status, host = map(fn.col, BATCH.schema.names)


def run(expr, data=BATCH):
    return turbine.compile(expr)(data)


MISTAKES = {
    "Use & for `and`": lambda: price > 1 and status == 200,
    "comparisons in brackets": lambda: price > 1 & status == 200,
    "brackets round each comparison": lambda: run((price > 1) & status == 200),
    "is_in(...) for `in`": lambda: status in [200, 404],
    "max2(...) for `max`": lambda: max(price, status),
    "Use contains(": lambda: "a" in host,
    "Use length(": lambda: len(host),
    "sqrt, log and the like from turbine.functions": lambda: math.sqrt(price),
    "did you mean 'price'": lambda: run(fn.col("pirce")),
    "turbine.parse(": lambda: run("price * 2"),
    'cast(col("host"), "i64")': lambda: run(host > 5),
    'concat(col("host"), "x")': lambda: run(host + "x"),
    "an aggregate is not an expression; compute it with": lambda: FRAME.filter(agg.Sum(price) > 1),
    "agg() takes aggregates such as Sum(x)": lambda: FRAME.group_by("host").agg(price),
    "Multi(": lambda: turbine.Aggregator([agg.Count(), agg.Sum(price)]),
    "update(data), and then result()": lambda: turbine.Aggregator(agg.Count())(BATCH),
    "needs .then(": lambda: run(fn.when(price > 1)),
    'write fn.is_in(col("status"))': lambda: status.isin([200]),
    'aggregate with agg.Sum(col("price"))': lambda: price.sum(),
    "aggregate with agg.Mean(": lambda: agg.Avg("price"),
    "did you mean 'regex_match'": lambda: fn.regx_match("host", "a"),
    "write fn.regex_match(": lambda: fn.regexp_match("host", "a"),
    'agg.Median(col("price"))': lambda: price.median(),
    'agg.StdDev(col("price"), ddof=1)': lambda: price.std(),
    "did you mean 'median'": lambda: turbine.parse("meidan(price)"),
    "write coalesce(a, b)": lambda: turbine.parse("nvl(price, 0)"),
    "no 'log1p'; the manual lists": lambda: fn.log1p(price),
    "write the constant without quotes": lambda: run(status > "99"),
    'from_epoch(col("price"), "s")': lambda: run(fn.year(price)),
    '"%Y-%m-%d %H:%M:%S"': lambda: run(fn.parse_ts(host, "yyyy-MM-dd")),
    "move a time by a timedelta": lambda: run(status + timedelta(days=1)),
    "turbine.udf(": lambda: FRAME.filter(lambda row: row["price"] > 1),
    'return_dtype="f64"': lambda: turbine.udf(lambda x: x + 1),
    "from_pylist": lambda: run(price, [{"price": 1}]),
    '{"price": array}': lambda: run(price, BATCH["price"]),
    "did you mean 'group_by'": lambda: FRAME.groupby("host"),
    "collect().to_pylist": lambda: FRAME.to_pylist(),
    'col("price")': lambda: FRAME["price"],
}


@pytest.mark.parametrize("repair", MISTAKES)
def test_the_message_has_the_repair(repair):
    with pytest.raises(turbine.ExpressionError) as refusal:
        MISTAKES[repair]()
    assert repair in str(refusal.value)
    assert refusal.value.__cause__ is None


def test_a_window_that_is_never_updated_is_pointed_out(caplog):
    class Forgetful:
        def __init__(self):
            self.window = win.InMemoryTumbling(
                self, name="hits", key="host", value=agg.Count(), size_ms=10, on_close=print
            )

        def process(self, batch, state):
            pass

    harness = Harness(Forgetful)
    harness.send(BATCH)
    with caplog.at_level(logging.WARNING, "turbine"):
        harness.finish()
    assert "'hits'" in caplog.text
    assert "update(batch, state)" in caplog.text


SCRIPT = """
from collections.abc import Iterator

import turbine
from turbine import aggregates as agg, dataframe as tdf, functions as fn, windowing as win
from turbine.testing import Harness

@turbine.udf
def twice(n: int) -> int:
    return 2 * n

@turbine.udtf
def words(text: str) -> Iterator[str]:
    yield from text.split()

flag: turbine.Expr = fn.when((fn.col("n") > 1) & ~fn.contains("s", "a")).then(twice("n"))
program = turbine.compile({"flag": flag, "s": fn.lower("s")}, where=fn.col("n") != 3)
rounded: turbine.Expr = flag.abs().round(2).coalesce(0).is_in([1, 2])
seconds: float = program.profile({"n": [1], "s": ["a"]}).seconds
totals = turbine.Aggregator(agg.Multi(n=agg.Count(), sum=agg.Sum(flag)), key=["s"])
frame = tdf.from_arrow({"s": ["a b"]}).join_table_function(words("s")).agg(agg.Count())
names: list[str] = tdf.sql("SELECT * FROM t", t=frame).columns
app = turbine.Turbine()

@app.subscribe("requests", publish_to="out")
class Handler:
    def __init__(self) -> None:
        self.window = win.PersistentSliding(
            self, name="w", key="s", value=agg.Count(), size_ms=10, slide_ms=5, on_close=self.close
        )

    def process(self, batch: turbine.RecordBatch, state: turbine.TurbineState) -> None:
        self.window.update(batch, state)

    def close(self, state: turbine.TurbineState, window: win.Window, value: int) -> dict[str, int]:
        return {"start": window.start_ms, "n": value}

Harness(Handler).finish()
fn.lowr("s")
flag.lowr()
flag.abs().round("2")
fn.substring("s", 1.5)
"""


# None of these appears in a public signature, and reading them would take most of mypy's time.
MYPY_SETTINGS = """
[mypy]
[mypy-confluent_kafka.*,IPython.*,llvmlite.*,numba.*,pandas.*,pygments.*,rich.*,sqlglot.*]
follow_imports = skip
follow_imports_for_stubs = True
"""


def test_mypy_passes_a_users_script_but_for_its_four_mistakes(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    (tmp_path / "mypy.ini").write_text(MYPY_SETTINGS)
    command = [sys.executable, "-m", "mypy", "--strict", "script.py"]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    lines = [int(line.split(":")[1]) for line in printed.splitlines() if ": error:" in line]
    assert lines == [SCRIPT.count("\n") - n for n in (3, 2, 1, 0)], printed
