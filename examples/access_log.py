"""Summarise a web server's log in combined format, using Turbine expressions alone.

Usage: python examples/access_log.py [LOG]

LOG may be gzipped. Without one, a sample log is generated.
"""

import argparse
import itertools
import random
import sys
import tempfile
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from io import TextIOWrapper
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

import turbine
from turbine import functions as fn

QUOTED = r'(?:[^"\\]|\\.)*'
COMBINED = (
    rf'^(?P<client>\S+) \S+ .+? \[(?P<time>[^\]]+)\] "(?P<request>{QUOTED})" '
    rf'(?P<status>\d{{3}}) (?P<size>\d+|-) "{QUOTED}" "(?P<agent>{QUOTED})"'
)


def part(group: str) -> turbine.Expr:
    """One field of a line. However many are asked for, the pattern runs once."""
    return fn.regex_extract("line", COMBINED, group)


timestamp = fn.parse_ts_or_null(part("time"), "%d/%b/%Y:%H:%M:%S %z")
parse = turbine.compile(
    {
        "client": part("client"),
        "time": timestamp,
        "status": fn.cast(part("status"), "i16"),
        "size": fn.cast_or_default(part("size"), "i64", 0),
        "agent": part("agent"),
    },
    where=fn.is_not_null(timestamp),
)
classify = turbine.compile(
    [
        "time",
        "size",
        fn.regex_match(fn.lower("agent"), "bot|crawler|spider|scraper").alias("is_bot"),
        (fn.col("status") >= 400).alias("is_error"),
    ]
)


def read_lines(path: Path) -> Iterator[pa.RecordBatch]:
    with TextIOWrapper(pa.input_stream(str(path)), "utf-8-sig", errors="replace") as file:
        while lines := list(itertools.islice(filter(str.strip, file), 65_536)):
            yield pa.record_batch({"line": lines})


def summarise(path: Path) -> None:
    started = time.perf_counter()
    lines = rows = bots = errors = size = 0
    times = []
    for batch in read_lines(path):
        requests = classify(parse(batch))
        lines += len(batch)
        rows += len(requests)
        bots += requests["is_bot"].true_count
        errors += requests["is_error"].true_count
        size += pc.sum(requests["size"], min_count=0).as_py()
        times += pc.min_max(requests["time"]).as_py().values() if len(requests) else []
    if not rows:
        sys.exit(f"{path} has no line in combined log format")
    print(f"rows      {rows:>15,}")
    print(f"unparsed  {lines - rows:>15,}")
    print(f"bots      {bots:>15,}  ({bots / rows:.1%})")
    print(f"errors    {errors:>15,}  ({errors / rows:.1%})")
    print(f"bytes     {size:>15,}")
    print(f"from {min(times):%F %T} to {max(times):%F %T} UTC")
    cache = turbine.cache_info()
    kernels = f"{cache.compilations} kernels compiled, {cache.disk_hits} loaded from disk"
    print(f"took {time.perf_counter() - started:.2f} s; {kernels}")


def write_sample(path: Path, lines: int = 100_000) -> None:
    draw = random.Random(0)
    agents = [f"Mozilla/5.0 (X11; Linux x86_64) Firefox/{version}.0" for version in range(90, 130)]
    agents += ["ExampleBot/2.1", "site-crawler/1.0", "Mozilla/5.0 (compatible; LinkSpider)"] * 2
    moment = datetime(2026, 3, 1, tzinfo=UTC)
    with path.open("w") as file:
        for _ in range(lines):
            moment += timedelta(seconds=draw.expovariate(1))
            (status,) = draw.choices([200, 304, 404, 500], [90, 6, 3, 1])
            size = "-" if status == 304 else int(draw.lognormvariate(9, 1.5))
            request = f"GET /page/{draw.randrange(500)} HTTP/1.1"
            print(
                f"192.0.2.{draw.randrange(256)} - - [{moment:%d/%b/%Y:%H:%M:%S %z}]",
                f'"{request}" {status} {size} "-" "{draw.choice(agents)}"',
                file=file,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("log", nargs="?", type=Path, help="plain or .gz; by default, a sample")
    log = parser.parse_args().log
    with tempfile.TemporaryDirectory() as folder:
        if log is None:
            write_sample(log := Path(folder, "sample.log"))
        try:
            summarise(log)
        except OSError as error:
            sys.exit(f"cannot read {log}: {error}")


if __name__ == "__main__":
    main()
