"""TPC-H Q1 from Parquet on two one-thread Dask workers, against one and `dask.dataframe`."""

import contextlib
import tempfile
from collections.abc import Callable, Iterator
from datetime import date
from pathlib import Path

import dask.dataframe as dd
import pyarrow as pa
import pyarrow.parquet as pq
from distributed import Client, LocalCluster

from benchmarks import tpch
from benchmarks.harness import SECONDS_ON_TWO_CORES, Contest, report
from turbine import dataframe as tdf

SCALES = (1, 3)
FILES = 8


@contextlib.contextmanager
def cluster(workers: int) -> Iterator[Client]:
    address = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=workers, threads_per_worker=1, **address) as local,
        Client(local, set_as_default=False) as client,
    ):
        yield client


def write(folder: str, scale: float) -> int:
    table = tpch.lineitem(scale)
    size = -(-len(table) // FILES)
    for number in range(FILES):
        pq.write_table(table.slice(number * size, size), Path(folder, f"{number}.parquet"))
    return len(table)


def with_dask(folder: str, client: Client, **options: object) -> pa.Table:
    rows = dd.read_parquet(folder, filters=[("l_shipdate", "<=", date(1998, 9, 2))], **options)
    net = rows.l_extendedprice * (1 - rows.l_discount)
    totals = (
        rows.assign(net=net, charge=net * (1 + rows.l_tax))
        .groupby(list(tpch.FLAGS), observed=True)
        .agg(
            sum_qty=("l_quantity", "sum"),
            sum_base_price=("l_extendedprice", "sum"),
            sum_disc_price=("net", "sum"),
            sum_charge=("charge", "sum"),
            avg_qty=("l_quantity", "mean"),
            avg_price=("l_extendedprice", "mean"),
            avg_disc=("l_discount", "mean"),
            count_order=("l_quantity", "count"),
        )
    )
    result = totals.compute(scheduler=client).reset_index().astype(dict.fromkeys(tpch.FLAGS, str))
    return pa.Table.from_pandas(result.sort_values(list(tpch.FLAGS)), preserve_index=False)


def contests(one: Client, two: Client) -> Iterator[Contest]:
    for scale in SCALES:
        with tempfile.TemporaryDirectory() as folder:
            rows = write(folder, scale)
            frame = tdf.sql(tpch.Q1_TEXT, lineitem=tdf.read_parquet(folder))
            contest = Contest(f"TPC-H Q1, scale {scale}", rows, lambda f=frame: f.collect(two))
            contest.seconds_per_round = 2 * SECONDS_ON_TWO_CORES
            contest.add("One worker", lambda f=frame: f.collect(one))
            contest.add("No cluster", frame.collect)
            for options in ({}, {"filesystem": "arrow"}):
                contest.add("dask.dataframe", lambda f=folder, o=options: with_dask(f, two, **o))
            yield contest


def run(wanted: Callable[[str], bool]) -> None:
    if wanted("TPC-H Q1"):
        with cluster(1) as one, cluster(2) as two:
            aside = ["One worker", "No cluster"]
            report("Two Dask workers", ["dask.dataframe"], contests(one, two), aside)
