"""Whole jobs on text: the share of bots by host, through each interface, and parsing a log.

They read the real access log if it is beside the checkout, and otherwise a generated one.
"""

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
from benchmarks import THREADS, traffic
from benchmarks.harness import (
    SECONDS_ON_TWO_CORES,
    Contest,
    as_table,
    duckdb_with,
    duration,
    report,
    seconds_per_call,
)
from examples import access_log
from turbine import aggregates as agg
from turbine import dataframe as tdf
from turbine import functions as fn
from turbine import windowing as win
from turbine.testing import Harness

REAL_LOG = Path(__file__).parents[2] / "shared" / "data" / "access.log.gz"
ROWS, PEERS = 1 << 18, ["pyarrow", "Polars", "DuckDB"]
BOTS, TIME = "bot|crawler|spider|scraper", "%d/%b/%Y:%H:%M:%S %z"
IS_BOT = fn.when(fn.regex_match(fn.lower("agent"), BOTS)).then(1).otherwise(0)
SHARE = agg.Multi(bots=agg.Sum(IS_BOT), rows=agg.Count())
QUERY = f"""SELECT host, sum(CASE WHEN regexp_matches(lower(agent), '{BOTS}') THEN 1 ELSE 0 END)
    AS bots, count(*) AS "rows" FROM t GROUP BY host"""
Wanted = Callable[[str], bool]


@functools.cache
def log_lines() -> pa.Array:
    with tempfile.TemporaryDirectory() as folder:
        if not (path := REAL_LOG).exists():
            access_log.write_sample(path := Path(folder, "sample.log"), 10_000)
        (batch,) = access_log.read_lines(path)
    lines = pc.utf8_rtrim(batch["line"], "\n")
    return lines.filter(pc.equal(pc.count_substring(lines, '"'), 6))


def requests(rows: int, *, distinct: bool = False) -> pa.Table:
    agents = access_log.parse({"line": log_lines()})["agent"].combine_chunks()
    agents = agents.take(np.arange(rows) % len(agents))
    if distinct:
        agents = pc.binary_join_element_wise(agents, pa.array(np.arange(rows)).cast("str"), " ")
    return pa.table({"host": traffic.requests(rows, 1000)["host"], "agent": agents})


def by_host(result: Any) -> pa.Table:
    table = as_table(result).rename_columns(["host", "bots", "rows"])
    return table.cast(pa.schema({"host": "str", "bots": "i8", "rows": "i8"})).sort_by("host")


def in_arrow(batch: pa.Table) -> pa.Table:
    agents = pc.dictionary_encode(batch["agent"].combine_chunks())
    bots = pc.match_substring_regex(agents.dictionary, BOTS, ignore_case=True).take(agents.indices)
    grouped = pa.table({"host": batch["host"], "bot": bots}).group_by(
        "host", use_threads=THREADS > 1
    )
    return grouped.aggregate([("bot", "sum"), ([], "count_all")])


def in_polars(frame: pl.LazyFrame) -> list[pl.LazyFrame]:
    agent, words = pl.col.agent, BOTS.split("|")
    tests = (
        agent.str.to_lowercase().str.contains(BOTS),
        agent.str.contains(f"(?i){BOTS}"),
        agent.str.contains_any(words, ascii_case_insensitive=True),
    )
    return [frame.with_columns(test).group_by("host").agg(agent.sum(), pl.len()) for test in tests]


def with_peers(contest: Contest, table: pa.Table) -> Contest:
    contest.add("pyarrow", lambda: in_arrow(table))
    for query in in_polars(pl.from_arrow(table).lazy()):
        contest.add(
            "Polars",
            *(functools.partial(query.collect, engine=e) for e in ("in-memory", "streaming")),
        )
    connection = duckdb_with(table)
    for query in (QUERY, QUERY.replace("lower(agent), '", "agent, '(?i)")):
        contest.add("DuckDB", lambda q=query: connection.sql(q).to_arrow_table())
    return contest


def totals_of(data: Any) -> pa.Table:
    totals = turbine.Aggregator(SHARE, "host")
    totals.update(data)
    return totals.result()


def bot_share(wanted: Wanted) -> Iterator[Contest]:
    """A running total takes one batch after another. A peer is spared merging its results."""
    for kind, rows in itertools.product(("real", "distinct"), (1024, 8192, 65_536, ROWS)):
        if wanted(name := f"bot share, {kind} agents"):
            batches = requests(2 * ROWS, distinct=kind == "distinct").to_batches(rows)
            running, turns = turbine.Aggregator(SHARE, "host"), itertools.cycle(batches)
            contest = Contest(
                name, rows, functools.partial(totals_of, batches[0]), normalise=by_host
            )
            contest.timed = lambda running=running, turns=turns: running.update(next(turns))
            yield with_peers(contest, pa.table(batches[0]))


class Windowed:
    def __init__(self) -> None:
        self.window = win.InMemoryTumbling(
            self, name="share", key="host", value=SHARE, size_ms=60_000, time_column="ms",
            on_close_batch=lambda state, batch: batch.select(["host", "bots", "rows"]),
        )  # fmt: skip

    def process(self, batch: pa.RecordBatch, state: Any) -> None:
        self.window.update(batch, state)


def windowed(table: pa.Table) -> pa.Table:
    harness = Harness(Windowed)
    for batch in table.to_batches(65_536):
        harness.send(batch)
    harness.finish()
    return harness.output


def interfaces(wanted: Wanted) -> Iterator[Contest]:
    """Each from nothing but its input to the result."""
    table, program = requests(4 * ROWS), turbine.compile({"host": "host", "bot": IS_BOT})
    timed = table.append_column("ms", pa.array(np.arange(len(table)) % 60_000))
    frames = {"Arrow": table, "Polars": pl.from_arrow(table), "pandas": table.to_pandas()}
    ways: dict[str, Callable[[Any], Any]] = {
        "Aggregator": totals_of,
        "frame": lambda data: tdf.from_arrow(data).group_by("host").agg(SHARE).collect(),
        "SQL": lambda data: tdf.sql(QUERY, t=data).collect(),
    }
    runs = {
        f"{way}, {kind} input": functools.partial(run, data)
        for way, run in ways.items()
        for kind, data in frames.items()
    }
    runs["window, Arrow input"] = lambda: windowed(timed)
    peers = with_peers(Contest("", 0, list), table).peers
    yield from (
        Contest(name, len(table), run, peers, by_host) for name, run in runs.items() if wanted(name)
    )

    polars, flags = (
        frames["Polars"],
        pl.col.agent.str.contains_any(BOTS.split("|"), ascii_case_insensitive=True),
    )
    for kind, data in frames.items():
        if wanted(name := f"Program, {kind} input"):
            theirs = {"Polars": [lambda: polars.select("host", flags)]}
            yield Contest(name, len(table), functools.partial(program, data), theirs)


def command_line(wanted: Wanted) -> Iterator[Contest]:
    def process(*command: Any) -> pa.Table:
        subprocess.run(command, check=True)
        return pq.read_table(result)

    if not wanted(name := "command line, Parquet input"):
        return
    with tempfile.TemporaryDirectory() as folder:
        source, result = Path(folder, "t.parquet"), Path(folder, "result.parquet")
        pq.write_table(requests(16 * ROWS), source)
        arguments = [
            sys.executable,
            "-c",
            "import turbine.cli; turbine.cli.main()",
        ]
        ours = [*arguments, QUERY, "--input", source, "--run", "--output", result]
        duckdb = f"""import duckdb, sys; c = duckdb.connect(config={{"threads": {THREADS}}})
c.execute("SET enable_progress_bar = false")
c.read_parquet(sys.argv[1]).query("t", sys.argv[3]).write_parquet(sys.argv[2])"""
        polars = f"""import polars as pl, sys
is_bot = pl.col.agent.str.contains_any({BOTS.split("|")}, ascii_case_insensitive=True)
rows = pl.scan_parquet(sys.argv[1])
rows.group_by("host").agg(is_bot.sum(), pl.len()).sink_parquet(sys.argv[2])"""
        peers = {
            peer: [functools.partial(process, sys.executable, "-c", script, source, result, QUERY)]
            for peer, script in (("DuckDB", duckdb), ("Polars", polars))
        }
        yield Contest(name, 16 * ROWS, functools.partial(process, *ours), peers, by_host)


PATTERN = (
    r'^(?P<client>[^ ]+) [^ ]+ [^ ]+ \[(?P<time>[^\]]+)\] "[^"]*" '
    r'(?P<status>\d+) (?P<size>[^ ]+) "[^"]*" "(?P<agent>[^"]*)"'
)
FIELDS = ("client", "time", "status", "size", "agent")


def typed(client: Any, time: Any, status: Any, size: Any, agent: Any) -> turbine.Program:
    numbers = {"status": fn.cast(status, "i16"), "size": fn.cast_or_null(size, "i64")}
    return turbine.compile(
        {"client": client, "time": fn.parse_ts(time, TIME), **numbers, "agent": agent}
    )


def typed_in_polars(client: Any, time: Any, status: Any, size: Any, agent: Any) -> dict[str, Any]:
    numbers = status.cast(pl.Int16), size.cast(pl.Int64, strict=False)
    time = time.str.to_datetime(TIME, time_unit="ms")
    return dict(zip(FIELDS, (client, time, *numbers, agent), strict=True))


def typed_in_sql(client: str, time: str, status: str, size: str, agent: str) -> str:
    numbers = f"{status}::SMALLINT, try_cast({size} AS BIGINT)"
    return f"SELECT {client}, strptime({time}, '{TIME}'), {numbers}, {agent}"


def parsing(wanted: Wanted) -> Iterator[Contest]:
    def part(text: Any, separator: str, index: int) -> Any:
        return fn.list_get(fn.split(text, separator), index)

    head, codes = part("line", '"', 0), part("line", '"', 2)
    programs = {
        "by splitting": typed(
            part(head, " ", 0),
            fn.substring(head, -28, 26),
            part(codes, " ", 1),
            part(codes, " ", 2),
            part("line", '"', 5),
        ),
        "by a pattern": typed(*(fn.regex_extract("line", PATTERN, name) for name in FIELDS)),
    }
    for way, rows in itertools.product(programs, (1024, 65_536)):
        if not wanted(name := f"parse the log {way}"):
            continue
        numbers = np.arange(2 * 65_536)  # one in front makes each line distinct
        lines = pc.binary_join_element_wise(
            pa.array(numbers).cast("str"), log_lines().take(numbers % len(log_lines())), ""
        )
        batches = pa.table({"line": lines}).to_batches(rows)
        program, turns = programs[way], itertools.cycle(batches)
        contest = Contest(name, rows, functools.partial(program, batches[0]))
        contest.timed = lambda program=program, turns=turns: program(next(turns))
        frame, connection = pl.from_arrow(batches[0]).lazy(), duckdb_with(batches[0])
        if way == "by a pattern":
            groups = frame.select(pl.col.line.str.extract_groups(PATTERN)).unnest("line")
            query = groups.select(**typed_in_polars(*map(pl.col, FIELDS)))
            sql = typed_in_sql(*(f"g.{name}" for name in FIELDS))
            sql += f" FROM (SELECT regexp_extract(line, '{PATTERN}', {list(FIELDS)}) AS g FROM t)"
        else:
            quoted = frame.select(pl.col.line.str.split_exact('"', 5)).unnest("line")
            quoted = quoted.with_columns(pl.col.field_2.str.split_exact(" ", 2))
            client = pl.col.field_0.str.split_exact(" ", 0).struct[0]
            numbers = pl.col.field_2.struct[1], pl.col.field_2.struct[2]
            query = quoted.select(
                **typed_in_polars(
                    client, pl.col.field_0.str.slice(-28, 26), *numbers, pl.col.field_5
                )
            )
            numbers = "split_part(q[3], ' ', 2)", "split_part(q[3], ' ', 3)"
            sql = typed_in_sql("split_part(q[1], ' ', 1)", "q[1][-28:-3]", *numbers, "q[6]")
            sql += """ FROM (SELECT string_split(line, '"') AS q FROM t)"""
        contest.add(
            "Polars",
            *(functools.partial(query.collect, engine=e) for e in ("in-memory", "streaming")),
        )
        contest.add("DuckDB", lambda c=connection, sql=sql: c.sql(sql).to_arrow_table())
        yield contest


def threads() -> None:
    def on(count: int, run: Callable[[], Any]) -> None:
        pa.set_cpu_count(count)
        run()

    print("\n### Two threads\n\n| Case | Rows | One thread | Two are |\n|---|--:|--:|--:|")
    table = requests(4 * ROWS, distinct=True)
    table = table.append_column("x", pa.array(np.linspace(1, 2, len(table))))
    jobs = {
        "pow": turbine.compile(fn.col("x") ** fn.col("x")),
        "sha256": turbine.compile(fn.sha256("agent")),
        "a pattern": turbine.compile(fn.regex_match("agent", r"[a-f]/\d+\.[05]\b")),
        "bot share": totals_of,
    }
    for (name, job), rows in itertools.product(jobs.items(), (1024, 16_384, len(table))):
        turns = itertools.cycle(table.to_batches(rows))
        run = lambda job=job, turns=turns: job(next(turns))  # noqa: E731
        runs = [functools.partial(on, count, run) for count in (1, 2)]
        one, two = seconds_per_call(runs, SECONDS_ON_TWO_CORES if rows > 100_000 else 0.05)
        print(f"| {name} | {rows:,} | {duration(one)} | {one / two:.2f}x |", flush=True)
    pa.set_cpu_count(THREADS)


def run(wanted: Wanted) -> None:
    print(f"\nThe log is {'the real one' if REAL_LOG.exists() else 'generated'}.")
    report("The share of bots, a batch at a time", PEERS, bot_share(wanted))
    every_way = itertools.chain(interfaces(wanted), command_line(wanted))
    report("The share of bots, through each interface", PEERS, every_way)
    report("Parsing the log", PEERS[1:], parsing(wanted))
    if wanted("two threads"):
        threads()
