"""TPC-H queries 1 and 6, on the `lineitem` table."""

import subprocess
import sys
import tempfile
from datetime import date
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

import turbine
from turbine import aggregates as agg
from turbine import functions as fn

ROWS_AT_SCALE_1 = 6_001_215
DECIMAL = "decimal(15,2)"  # the type that the specification gives the numbers
NUMBERS = ("l_quantity", "l_extendedprice", "l_discount", "l_tax")
FLAGS = ("l_returnflag", "l_linestatus")
quantity, price, discount, tax, shipped = map(fn.col, (*NUMBERS, "l_shipdate"))

# These are the queries of the TPC-H specification, with its validation parameters.
Q1_TEXT = """
select l_returnflag, l_linestatus, sum(l_quantity) as sum_qty,
    sum(l_extendedprice) as sum_base_price,
    sum(l_extendedprice * (1 - l_discount)) as sum_disc_price,
    sum(l_extendedprice * (1 - l_discount) * (1 + l_tax)) as sum_charge,
    avg(l_quantity) as avg_qty, avg(l_extendedprice) as avg_price, avg(l_discount) as avg_disc,
    count(*) as count_order
from lineitem
where l_shipdate <= date '1998-12-01' - interval '90' day (3)
group by l_returnflag, l_linestatus
order by l_returnflag, l_linestatus;
"""
Q6_TEXT = """
select sum(l_extendedprice * l_discount) as revenue
from lineitem
where l_shipdate >= date '1994-01-01' and l_shipdate < date '1994-01-01' + interval '1' year
    and l_discount between .06 - 0.01 and .06 + 0.01 and l_quantity < 24;
"""


def lineitem(scale: float, dtype: str = "f64") -> pa.Table:
    """Generate the columns of `lineitem` that the two queries read, with numbers of a type."""
    generator = Path(sys.executable).with_name("tpchgen-cli")
    with tempfile.TemporaryDirectory() as folder:
        options = [f"--scale-factor={scale}", "--tables=lineitem", f"--output-dir={folder}"]
        subprocess.run([generator, "parquet", *options], check=True, capture_output=True)
        table = pq.read_table(
            Path(folder, "lineitem.parquet"), columns=[*NUMBERS, *FLAGS, "l_shipdate"]
        )
    numbers = [fn.cast(name, dtype).alias(name) for name in NUMBERS]
    texts = [fn.cast(name, "str").alias(name) for name in FLAGS]
    return turbine.compile([*numbers, *texts, shipped])(table).combine_chunks()


NET = price * (1 - discount)
Q1_WHERE = shipped <= date(1998, 9, 2)
Q1_VALUES = agg.Multi(
    sum_qty=agg.Sum(quantity),
    sum_base_price=agg.Sum(price),
    sum_disc_price=agg.Sum(NET),
    sum_charge=agg.Sum(NET * (1 + tax)),
    avg_qty=agg.Mean(quantity),
    avg_price=agg.Mean(price),
    avg_disc=agg.Mean(discount),
    count_order=agg.Count(),
)
IN_1994 = (shipped >= date(1994, 1, 1)) & (shipped < date(1995, 1, 1))
Q6_WHERE = IN_1994 & fn.between(discount, 0.05, 0.07) & (quantity < 24)


def q1() -> turbine.Aggregator:
    return turbine.Aggregator(Q1_VALUES, key=FLAGS, where=Q1_WHERE)


def q6() -> turbine.Aggregator:
    return turbine.Aggregator(agg.Multi(revenue=agg.Sum(price * discount)), where=Q6_WHERE)
