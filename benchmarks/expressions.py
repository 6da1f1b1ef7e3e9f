"""The suite of numeric and conditional expressions."""

import functools
import itertools
from collections.abc import Iterator, Sequence

import datafusion
import numexpr
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks import THREADS, gandiva
from benchmarks.harness import CaseFilter, Contest, Peers
from benchmarks.peers import USUAL_PEERS, Projection, Spellings, columns_in, projection_contest
from benchmarks.report import Headline, race, ratios_to_fastest

SIZES = (1_000, 65_536, 4_000_000)
PEERS = [*USUAL_PEERS, "DataFusion", "numexpr", *gandiva.IF_PRESENT]

# pyarrow is faster with scalars that are built beforehand.
ZERO, HALF, ONE, TWO, TEN, NINETY = map(pa.scalar, (0.0, 0.5, 1.0, 2.0, 10.0, 90.0))
INTEGER_ZERO, THREE, SEVEN, FIVE_HUNDRED = map(pa.scalar, (0, 3, 7, 500))

PRICE_WITH_TAX = Projection(
    "price with tax",
    Spellings(
        "p * (1 - d) * (1 + t)",
        lambda b: pc.multiply(pc.multiply(b["p"], pc.subtract(ONE, b["d"])), pc.add(ONE, b["t"])),
        lambda c: c.p * (1 - c.d) * (1 + c.t),
        gandiva="p * (1.0 - d) * (1.0 + t)",
        numexpr="p * (1 - d) * (1 + t)",
    ),
)
DISTANCE = Projection(
    "distance",
    Spellings(
        "sqrt(p * p + d * d)",
        lambda b: pc.sqrt(pc.add(pc.multiply(b["p"], b["p"]), pc.multiply(b["d"], b["d"]))),
        lambda c: (c.p * c.p + c.d * c.d).sqrt(),
        gandiva="sqrt(p * p + d * d)",
        numexpr="sqrt(p * p + d * d)",
    ),
)
LOGISTIC = Projection(
    "logistic",
    Spellings(
        "1 / (1 + exp(-d))",
        lambda b: pc.divide(ONE, pc.add(ONE, pc.exp(pc.negate(b["d"])))),
        lambda c: 1 / (1 + (-c.d).exp()),
        gandiva="1.0 / (1.0 + exp(-d))",
        numexpr="1 / (1 + exp(-d))",
    ),
)
INTEGER_ARITHMETIC = Projection(
    "integer arithmetic",
    Spellings(
        "i * j + i - 3",
        lambda b: pc.subtract(pc.add(pc.multiply(b["i"], b["j"]), b["i"]), THREE),
        lambda c: c.i * c.j + c.i - 3,
        gandiva="i * j + i - 3",
        numexpr="i * j + i - 3",
    ),
)
CASES = [
    PRICE_WITH_TAX,
    DISTANCE,
    LOGISTIC,
    INTEGER_ARITHMETIC,
    Projection(
        "integer division",
        Spellings(
            "(i + j) // 7 * 3",
            lambda b: pc.multiply(pc.divide(pc.add(b["i"], b["j"]), SEVEN), THREE),
            lambda c: (c.i + c.j) // 7 * 3,
            gandiva="(i + j) / 7 * 3",
        ),
    ),
    Projection(
        "predicate",
        Spellings(
            "p > 10 AND p < 90 AND d < 0.5",
            lambda b: pc.and_kleene(
                pc.and_kleene(pc.greater(b["p"], TEN), pc.less(b["p"], NINETY)),
                pc.less(b["d"], HALF),
            ),
            lambda c: (c.p > 10) & (c.p < 90) & (c.d < 0.5),
            gandiva="p > 10.0 and p < 90.0 and d < 0.5",
            numexpr="(p > 10) & (p < 90) & (d < 0.5)",
        ),
    ),
    Projection(
        "two branches",
        Spellings(
            "CASE WHEN d > 0.5 THEN p * 2 ELSE p + t END",
            lambda b: pc.if_else(
                pc.greater(b["d"], HALF).fill_null(False),
                pc.multiply(b["p"], TWO),
                pc.add(b["p"], b["t"]),
            ),
            lambda c: pl.when(c.d > 0.5).then(c.p * 2).otherwise(c.p + c.t),
            gandiva="p * 2.0 if d > 0.5 else p + t",
            numexpr="where(d > 0.5, p * 2, p + t)",
        ),
    ),
    Projection(
        "three branches",
        Spellings(
            "CASE WHEN i > 500 THEN j WHEN j > 500 THEN i ELSE 0 END",
            lambda b: pc.case_when(
                pc.make_struct(pc.greater(b["i"], FIVE_HUNDRED), pc.greater(b["j"], FIVE_HUNDRED)),
                *(b["j"], b["i"], INTEGER_ZERO),
            ),
            lambda c: pl.when(c.i > 500).then(c.j).when(c.j > 500).then(c.i).otherwise(0),
            gandiva="j if i > 500 else i if j > 500 else 0",
            numexpr="where(i > 500, j, where(j > 500, i, 0))",
        ),
    ),
    Projection(
        "defaults for nulls",
        Spellings(
            "coalesce(p, 0) * coalesce(d, 1)",
            lambda b: pc.multiply(pc.coalesce(b["p"], ZERO), pc.coalesce(b["d"], ONE)),
            lambda c: c.p.fill_null(0) * c.d.fill_null(1),
            gandiva="nvl(p, 0.0) * nvl(d, 1.0)",
        ),
    ),
    Projection(
        "filter, then compute",
        Spellings(
            "p * (1 - t)",
            lambda b: pc.multiply(b["p"], pc.subtract(ONE, b["t"])),
            lambda c: c.p * (1 - c.t),
            gandiva="p * (1.0 - t)",
        ),
        Spellings("d < 0.5", lambda b: pc.less(b["d"], HALF), lambda c: c.d < 0.5, "d < 0.5"),
    ),
]


@functools.lru_cache(maxsize=1)
def sample(rows: int, has_nulls: bool) -> pa.RecordBatch:
    """Return the floats `p`, `d` and `t` and the integers `i` and `j`, with 10% nulls or none."""
    random = np.random.default_rng(rows)
    columns = {
        "p": random.random(rows) * 100,
        "d": random.random(rows),
        "t": random.random(rows) / 10,
        "i": random.integers(0, 1000, rows),
        "j": random.integers(0, 1000, rows),
    }
    return pa.record_batch(
        {
            name: pa.array(values, mask=random.random(rows) < 0.1 if has_nulls else None)
            for name, values in columns.items()
        }
    )


def contest(name: str, case: Projection, batch: pa.RecordBatch) -> Contest:
    """Return a contest against the usual peers, DataFusion and, if there are no nulls, numexpr."""

    def more_peers() -> Peers:
        config = datafusion.SessionConfig().with_target_partitions(THREADS)
        context = datafusion.SessionContext(config)
        context.register_record_batches("t", [pa.table(batch).to_batches(8192)])
        peers = {"DataFusion": [context.sql(case.query.replace("//", "/")).collect]}
        names = columns_in(case.query, batch.schema)
        if case.value.numexpr and not any(batch[name].null_count for name in names):
            arrays = {name: batch[name].to_numpy() for name in names}
            signature = [(name, values.dtype.type) for name, values in arrays.items()]
            compiled = numexpr.NumExpr(case.value.numexpr, signature)
            peers["numexpr"] = [functools.partial(compiled, *arrays.values())]
        return peers

    return projection_contest(name, case, [batch], more_peers)


def contests(
    wanted: CaseFilter,
    sizes: Sequence[int] = SIZES,
    cases: Sequence[Projection] = CASES,
    nulls: Sequence[bool] = (False, True),
) -> Iterator[Contest]:
    for rows, has_nulls, case in itertools.product(sizes, nulls, cases):
        name = f"{case.name}, 10% nulls" if has_nulls else case.name
        if wanted(name, rows):
            batch = sample(rows, has_nulls)
            yield contest(name, case, batch.select(columns_in(case.query, batch.schema)))
    sample.cache_clear()


def run(wanted: CaseFilter) -> list[Headline]:
    measured = race("Numeric and conditional expressions", PEERS, contests(wanted))
    # Gandiva is optional, so a figure that included it would depend on what is installed.
    others = [peer for peer in PEERS if peer != "Gandiva"]
    return [
        Headline("Numeric and conditional expressions", ratios_to_fastest(measured, others)),
        Headline("The same, against Gandiva", ratios_to_fastest(measured, ["Gandiva"])),
    ]
