"""The suite of Turbine's interfaces: one job, the share of bots by host, through each of them."""

import functools
import itertools
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import turbine
from benchmarks import THREADS
from benchmarks.bot_share import BOTS
from benchmarks.harness import CaseFilter, Contest, Peers
from benchmarks.peers import USUAL_PEERS
from benchmarks.report import Headline, print_paragraph, race, ratios_to_fastest
from benchmarks.text import bots, samples
from turbine import dataframe as tdf
from turbine import functions as fn
from turbine import windowing as win
from turbine.testing import Harness

ROWS, ROWS_IN_FILE = 1 << 20, 1 << 22
MEMBERS = 200_000
COMMAND_LINE = "command line, Parquet input"
NOTE = """
Each is timed from its input to its result, and the command line as a whole process. A `Program`
only flags each row.
"""
LISTS_NOTE = """
Each run builds the set, and then tests 100 rows. Times are for each member.
"""

CONVERSIONS: dict[str, Callable[[pa.Table], Any]] = {
    "Arrow": lambda table: table,
    "Polars": pl.from_arrow,
    "pandas": pa.Table.to_pandas,
}
AGGREGATING_INTERFACES: dict[str, Callable[[Any], pa.Table]] = {
    "Aggregator": bots.in_turbine,
    "frame": lambda data: tdf.from_arrow(data).group_by("host").agg(bots.SHARE).collect(),
    "SQL": lambda data: tdf.sql(bots.QUERY, t=data).collect(),
}

# The peers' scripts take the input file, the output file and the query as their arguments.
_PEER_SCRIPTS = {
    "DuckDB": f"""import duckdb, sys
c = duckdb.connect(config={{"threads": {THREADS}}})
c.execute("SET enable_progress_bar = false")
c.read_parquet(sys.argv[1]).query("t", sys.argv[3]).write_parquet(sys.argv[2])""",
    "Polars": f"""import polars as pl, sys
is_bot = pl.col.agent.str.contains_any({BOTS.split("|")}, ascii_case_insensitive=True)
rows = pl.scan_parquet(sys.argv[1])
rows.group_by("host").agg(is_bot.sum(), pl.len()).sink_parquet(sys.argv[2])""",
}


class WindowHandler:
    def __init__(self) -> None:
        self.window = win.InMemoryTumbling(
            self, name="share", key="host", value=bots.SHARE, size_ms=60_000, time_column="ms",
            on_close_batch=lambda state, batch: batch.select(["host", "bots", "rows"]),
        )  # fmt: skip

    def process(self, batch: pa.RecordBatch, state: Any) -> None:
        self.window.update(batch, state)


def through_window(table: pa.Table) -> pa.Table:
    harness = Harness(WindowHandler)
    for batch in table.to_batches(65_536):
        harness.send(batch)
    harness.finish()
    return harness.output


def in_process(wanted: CaseFilter) -> Iterator[Contest]:
    table = bots.hosts_and_agents(ROWS)
    peers = functools.cache(functools.partial(bots.peers, table))
    for interface, kind in itertools.product(AGGREGATING_INTERFACES, CONVERSIONS):
        if wanted(name := f"{interface}, {kind} input", ROWS):
            run = functools.partial(AGGREGATING_INTERFACES[interface], CONVERSIONS[kind](table))
            yield Contest(name, ROWS, run, peers, bots.sorted_by_host)

    if wanted(name := "window, Arrow input", ROWS):
        with_times = table.append_column("ms", pa.array(np.arange(ROWS) % 60_000))
        yield Contest(name, ROWS, lambda: through_window(with_times), peers, bots.sorted_by_host)

    def flag_in_polars() -> Peers:
        frame = pl.from_arrow(table)
        is_bot = pl.col.agent.str.contains_any(BOTS.split("|"), ascii_case_insensitive=True)
        return {"Polars": [lambda: frame.select("host", is_bot)]}

    program = turbine.compile({"host": "host", "bot": bots.IS_BOT})
    for kind, convert in CONVERSIONS.items():
        if wanted(name := f"Program, {kind} input", ROWS):
            yield Contest(name, ROWS, functools.partial(program, convert(table)), flag_in_polars)


def command_line(wanted: CaseFilter) -> Iterator[Contest]:
    if not wanted(COMMAND_LINE, ROWS_IN_FILE):
        return
    with tempfile.TemporaryDirectory() as folder:
        source, result = Path(folder, "t.parquet"), Path(folder, "result.parquet")
        pq.write_table(bots.hosts_and_agents(ROWS_IN_FILE), source)

        def run_script(script: str, *args: object) -> pa.Table:
            subprocess.run([sys.executable, "-c", script, *args], check=True)
            return pq.read_table(result)

        arguments = bots.QUERY, "--input", source, "--run", "--output", result
        ours = functools.partial(run_script, "import turbine.cli; turbine.cli.main()", *arguments)
        peers = {
            peer: [functools.partial(run_script, script, source, result, bots.QUERY)]
            for peer, script in _PEER_SCRIPTS.items()
        }
        yield Contest(COMMAND_LINE, ROWS_IN_FILE, ours, lambda: peers, bots.sorted_by_host)


def long_lists(wanted: CaseFilter) -> Iterator[Contest]:
    """Yield contests in which each run sets up `is_in` for a long list, and tests a few rows."""
    numbers = np.random.default_rng(0).integers(0, 1 << 50, MEMBERS)
    arrays = {
        "texts": pa.array([f"host-{number:x}.example.com" for number in numbers.tolist()]),
        "integers": pa.array(numbers),
        "times": pa.array(numbers, pa.timestamp("us")),
    }
    for (kind, array), form in itertools.product(arrays.items(), ("a list", "Arrow")):
        if wanted(name := f"is_in, {kind} from {form}", MEMBERS):
            members = array[50:] if form == "Arrow" else array[50:].to_pylist()
            yield _set_up_contest(name, pa.record_batch({"a": array[:100]}), members)


def _set_up_contest(name: str, batch: pa.RecordBatch, members: list[Any] | pa.Array) -> Contest:
    def in_pyarrow() -> pa.Array:
        return pc.is_in(batch["a"], pa.array(members) if isinstance(members, list) else members)

    return Contest(
        name,
        MEMBERS,
        lambda: turbine.compile(fn.is_in("a", members))(batch),
        lambda: {"pyarrow": [in_pyarrow]},
    )


def contests(wanted: CaseFilter) -> Iterator[Contest]:
    return itertools.chain(in_process(wanted), command_line(wanted), long_lists(wanted))


def run(wanted: CaseFilter) -> list[Headline]:
    print_paragraph(samples.LOG_NOTE)
    jobs = itertools.chain(in_process(wanted), command_line(wanted))
    measured = race("The share of bots through each interface", USUAL_PEERS, jobs, NOTE)
    race("Setting up a long list", ["pyarrow"], long_lists(wanted), LISTS_NOTE)
    ratios = ratios_to_fastest((m for m in measured if m.name == COMMAND_LINE), USUAL_PEERS)
    return [Headline("The command line, as a whole process", ratios)]
