"""Latency percentiles for each endpoint, over a file of any size.

Usage: python examples/latency.py [FILE]

FILE is CSV, JSON Lines or Parquet, with the columns path, status and latency_ms. Without one, a
sample is made.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import turbine
from turbine import aggregates as agg
from turbine import dataframe as tdf
from turbine import functions as fn

READERS = {".csv": tdf.read_csv, ".jsonl": tdf.read_json}

# /users/42/orders?page=2 belongs to /users/:id/orders.
endpoint = fn.regex_replace(fn.list_get(fn.split("path", "?"), 0), r"/\d+\b", "/:id")
percentiles = {f"p{n}": agg.TDigestQuantile("latency_ms", n / 100) for n in (50, 95, 99)}


def summary(path: Path) -> pa.Table:
    requests = READERS.get(path.suffix.lower(), tdf.read_parquet)(path)
    errors = agg.Count(where=fn.col("status") >= 500)
    by_endpoint = requests.group_by(endpoint=endpoint).agg(
        requests=agg.Count(), errors=errors, **percentiles
    )
    return by_endpoint.sort(fn.col("p99").desc()).collect()


def write_sample(path: Path, rows: int = 200_000) -> None:
    draw = np.random.default_rng(0)
    forms = ["/health", "/users/{}", "/users/{}/orders?page=2", "/search?q={}"]
    kinds, ids = draw.integers(0, len(forms), rows), draw.integers(1, 2000, rows)
    columns = {
        "path": [forms[kind].format(number) for kind, number in zip(kinds, ids, strict=True)],
        "status": draw.choice([200, 404, 503], rows, p=[0.97, 0.02, 0.01]),
        "latency_ms": draw.lognormal(1 + kinds, 0.6).round(1),
    }
    pq.write_table(pa.table(columns), path)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        if len(sys.argv) > 1:
            path = Path(sys.argv[1])
        else:
            write_sample(path := Path(folder, "requests.parquet"))
        try:
            rows = summary(path).to_pylist()
        except turbine.TurbineError as error:
            sys.exit(str(error))
    print(f"{'endpoint':<30}{'requests':>10}{'errors':>8}", *(f"{name:>8}" for name in percentiles))
    for row in rows:
        times = ("-" if row[name] is None else f"{row[name]:.1f}" for name in percentiles)
        print(
            f"{row['endpoint']!s:<30}{row['requests']:>10,}{row['errors']:>8,}",
            *(f"{t:>8}" for t in times),
        )


if __name__ == "__main__":
    main()
