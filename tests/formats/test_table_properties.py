"""Random tables read back as they were written, and random text has one set of rows."""

import csv
import random
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest

from turbine import dataframe as tdf
from turbine.formats import FileError
from turbine.formats.csv import pieces


def words(draw):
    return "w" + "".join(draw.choices('ab ,;|\t"\r\né\ufeff#1', k=draw.randrange(5)))


def time(draw):
    return datetime(1, 1, 1) + timedelta(microseconds=draw.randrange(315 * 10**15))


# The types that CSV finds again by itself.
INFERRED = {
    pa.int64(): lambda draw: draw.randrange(-(2**63), 2**63) >> draw.randrange(64),
    pa.float64(): lambda draw: draw.uniform(-1, 1) * 10.0 ** draw.randrange(-30, 30),
    pa.bool_(): lambda draw: draw.random() < 0.5,
    pa.string(): words,
    pa.date32(): lambda draw: date.fromordinal(draw.randrange(1, 3_652_059)),
    pa.timestamp("us"): time,
    pa.timestamp("us", "UTC"): lambda draw: time(draw).replace(tzinfo=UTC),
}
DECLARED = {
    pa.string(): lambda draw: draw.choice(["007", "1", "NA", " x ", "sep=;", "1,5", words(draw)]),
    pa.uint8(): lambda draw: draw.randrange(256),
    pa.float32(): lambda draw: draw.choice([draw.random(), float("inf")]),
    pa.timestamp("ns"): lambda draw: draw.randrange(-(2**62), 2**62),
}
BINARY = {
    **INFERRED,
    **DECLARED,
    pa.binary(): lambda draw: draw.randbytes(draw.randrange(4)),
    pa.decimal128(20, 3): lambda draw: Decimal(draw.randrange(10**20)).scaleb(-3),
    pa.dictionary(pa.int32(), pa.string()): words,
    pa.list_(pa.int64()): lambda draw: [None, 7][: draw.randrange(3)],
    pa.struct({"s": pa.string()}): lambda draw: {"s": words(draw)},
}


def random_table(draw, makers, least_rows=0):
    """Its first row has no null, so that each column shows its type."""
    rows, columns = draw.randrange(least_rows, 12), {}
    for position, dtype in enumerate(draw.choices(list(makers), k=draw.choice([1, 1, 2, 3, 5]))):
        values = [None if n and draw.random() < 0.3 else makers[dtype](draw) for n in range(rows)]
        columns[f"{words(draw)}_{position}"] = pa.array(values, dtype)
    return pa.table(columns)


def in_batches(table, draw):
    return tdf.from_stream(table.to_batches(draw.randrange(1, 9)), table.schema)


def test_csv_reads_back_equal(tmp_path, monkeypatch):
    draw, path = random.Random(0), tmp_path / "a.csv"
    for _ in range(40):
        monkeypatch.setattr(pieces, "_PIECE_BYTES", draw.choice([5, 1000]))
        table = random_table(draw, INFERRED, least_rows=1)
        separator = draw.choice(",;\t|")
        in_batches(table, draw).write_csv(path, separator=separator)
        assert tdf.read_csv(path, decimal=".").collect() == table, path.read_bytes()
        table = random_table(draw, DECLARED)
        in_batches(table, draw).write_csv(path, separator=separator)
        assert tdf.read_csv(path, types=table.schema).collect() == table, path.read_bytes()


@pytest.mark.parametrize(
    ("name", "write", "read"),
    [
        ("a.parquet", tdf.DataFrame.write_parquet, tdf.read_parquet),
        ("a.arrow", tdf.DataFrame.write_ipc, tdf.read_ipc),
        ("a.arrows", tdf.DataFrame.write_ipc, tdf.read_ipc),
    ],
)
def test_binary_formats_read_back_equal(tmp_path, name, write, read):
    draw = random.Random(0)
    for _ in range(50):
        table = random_table(draw, BINARY)
        write(in_batches(table, draw), tmp_path / name)
        assert read(tmp_path / name).collect() == table


def test_a_table_that_python_wrote_is_read_plainly(tmp_path):
    draw, path = random.Random(0), tmp_path / "a.csv"
    for _ in range(150):
        names = [f"name{n}" for n in range(draw.randrange(2, 5))]
        rows = [[words(draw) for _ in names] for _ in range(draw.randrange(6))]
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, delimiter=draw.choice(",;\t|")).writerows([names, *rows])
        table = tdf.read_csv(path).collect()
        assert table.to_pylist() == [dict(zip(names, row, strict=True)) for row in rows]


def test_every_query_sees_the_same_rows(tmp_path):
    draw, path = random.Random(0), tmp_path / "a.csv"
    pool = ["a", "b", "x y", "1", "2", "3", "", " ", "Total", '"q;"', "#", "c; d", "e|f", "g,h"]
    readable = 0
    for _ in range(250):
        separator, width = draw.choice(",;\t|"), draw.randrange(1, 4)
        widths = [width if draw.random() < 0.8 else draw.randrange(4) for _ in range(6)]
        lines = [separator.join(draw.choices(pool, k=k)) for k in widths[: draw.randrange(1, 7)]]
        path.write_bytes(draw.choice(["\n", "\r\n"]).join(lines).encode())

        def run(query):
            return tdf.sql(query, t=tdf.read_csv(path)).collect()

        try:
            whole = run("SELECT * FROM t")
        except FileError:
            with pytest.raises(FileError):
                run("SELECT count(*) FROM t")
            continue
        readable += 1
        assert run("SELECT count(*) FROM t")[0][0].as_py() == len(whole), lines
        name = draw.choice(whole.column_names)
        assert tdf.read_csv(path).select(name).collect() == whole.select([name]), lines
    assert readable > 100
