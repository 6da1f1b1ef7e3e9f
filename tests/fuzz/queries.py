"""Random queries give DuckDB's rows, for any batch size and layout, and whichever rewrites run."""

import collections
import contextlib
import functools
import random
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import ClassVar
from unittest import mock

import duckdb
import pyarrow as pa

from tests.arrow.layouts import LAYOUTS
from tests.fuzz.query_text import Writer
from tests.fuzz.search import shorter
from turbine import dataframe as tdf
from turbine.relational import join_fusion, rewrites
from turbine.relational.rewrites import compaction, eager_aggregation, estimates, semi_joins

KEY_TYPES = {"a": pa.int64(), "b": pa.int32(), "c": pa.float64()}
ENCODINGS = ("plain", "sliced garbage", "dictionary", "null entries", "large_string", "string_view")


@functools.cache
def _connection(is_optimised):
    connection = duckdb.connect(config={"threads": 1})
    return connection if is_optimised else connection.execute("PRAGMA disable_optimizer")


def _random_rows(draw, name):
    keys = [0, 1, 2, 3, 4, *[1.5, 2.5] * (name == "c")]
    values = keys, [0, 1, 2, 3, 5], ["p", "q", "", "a text that is longer than a view"]
    domains = [draw.sample(each, draw.randint(2, len(each))) for each in values]
    domains = [each + [None] * (draw.random() < 0.8) for each in domains]
    count = draw.choice([0, 1, 3, 5, 5, 8, 8, 8, 12, 12, 12, 20])
    return [tuple(map(draw.choice, domains)) for _ in range(count)]


def _rows_of(table, is_ordered):
    def plain(value):
        return round(float(value), 9) if isinstance(value, int | float | Decimal) else value

    rows = zip(*(map(plain, column.to_pylist()) for column in table.columns), strict=True)
    return list(rows) if is_ordered else collections.Counter(rows)


@dataclass(frozen=True)
class Queries:
    name: ClassVar = "queries"

    seed: int
    choices: list[int]  # what the writer of the query decides by
    rows: dict[str, list[tuple]]

    @classmethod
    def from_seed(cls, seed):
        draw = random.Random(seed)
        choices = [draw.randrange(10**6) for _ in range(500)]
        (writer := Writer(choices)).query()
        rows = {name: _random_rows(draw, name) for name in KEY_TYPES}
        return cls(seed, choices[: writer.used], rows)

    def __len__(self):
        return 1

    def __str__(self):
        tables = (f"{name}(k, x, s): {rows}" for name, rows in self.rows.items())
        return "\n".join([Writer(self.choices).query()[0], *tables])

    def smaller(self):
        for name, rows in self.rows.items():
            for fewer in shorter(rows, least=0):
                yield replace(self, rows={**self.rows, name: fewer})
        for place, choice in enumerate(self.choices):
            before, after = self.choices[:place], self.choices[place + 1 :]
            for dropped in range(24 if choice else 0):
                case = replace(self, choices=[*before, 0, *after[dropped:]])
                if len(str(case)) < len(str(self)):
                    yield case

    def batch(self, name):
        schema = pa.schema({"k": KEY_TYPES[name], "x": pa.int64(), "s": pa.string()})
        rows = [dict(zip(schema.names, row, strict=True)) for row in self.rows[name]]
        return pa.RecordBatch.from_pylist(rows, schema)

    def check(self):
        """Run the query with every rewrite, and then without each one that changed its plan."""
        (query, is_ordered), draw = Writer(self.choices).query(), random.Random(self.seed)
        batches, changed = {name: self.batch(name) for name in self.rows}, []
        expected = self._duckdbs(query, batches, is_ordered, is_optimised=True)

        def noting(rewrite, plan):
            if (rewritten := rewrite(plan)) is not plan:
                changed.append(rewrite)
            return rewritten

        def compare(passes, label):
            encoding, size = draw.choice(ENCODINGS), draw.choice([1, 3, 7, 100, 100])
            tables = {name: _laid_out(batch, encoding, size) for name, batch in batches.items()}
            with mock.patch.object(rewrites, "PASSES", passes), _planning(self.seed):
                found = _rows_of(tdf.sql(query, **tables).collect(), is_ordered)
            # DuckDB's optimiser has faults of its own.
            assert found == expected or found == self._duckdbs(query, batches, is_ordered, False), (
                f"with {label}, {encoding} batches of {size}:\n{found}\nbut DuckDB has\n{expected}"
            )

        compare([functools.partial(noting, each) for each in rewrites.PASSES], "every rewrite")
        for skipped in dict.fromkeys(changed):
            others = [each for each in rewrites.PASSES if each is not skipped]
            compare(others, f"no {skipped.__name__}")

    @staticmethod
    def _duckdbs(query, batches, is_ordered, is_optimised):
        connection = _connection(is_optimised)
        for name, batch in batches.items():
            connection.register(name, pa.table(batch))
        return _rows_of(connection.sql(query).to_arrow_table(), is_ordered)


@contextlib.contextmanager
def _planning(seed):
    """Plan half of the queries as if their tables were large, and some with no fused joins."""
    settings = [(join_fusion, "IS_ENABLED", seed % 5 > 0)]
    if seed % 2:
        settings += [
            (estimates, "ROWS_WORTH_SAMPLING", 0),
            (compaction, "ROWS_WORTH_COMPACTING", 0),
            (semi_joins, "ROWS_WORTH_REDUCING", 0),
            (eager_aggregation, "LEAST_ROWS_PER_GROUP", 1),
        ]
    with contextlib.ExitStack() as patches:
        for setting in settings:
            patches.enter_context(mock.patch.object(*setting))
        yield


def _laid_out(batch, encoding, size):
    return pa.Table.from_batches(
        [LAYOUTS[encoding](batch.slice(start, size)) for start in range(0, len(batch) or 1, size)]
    )
