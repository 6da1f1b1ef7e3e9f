import contextlib
import csv
import gc
import gzip
import io
import json
import random
import tempfile
import tracemalloc
from datetime import date, timedelta

import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

from turbine import formats
from turbine.cli import main
from turbine.formats import FileError, ReadOptions, combining, spool
from turbine.formats.csv import pieces
from turbine.formats.json import documents
from turbine.functions import col
from turbine.planner.columns import References


def source_of(path, *names, options=None, **keywords):
    references = References(col(name).node for name in names)
    keywords.setdefault("everything", not names)
    return formats.open_source(path, references, options or ReadOptions(), **keywords)


def table_of(source):
    batches = list(source.batches())
    assert all(batch.schema == source.schema for batch in batches)
    return pa.Table.from_batches(batches, source.schema)


def shrink(patch, characters, rows):
    patch.setattr(pieces, "_PIECE_BYTES", characters)
    patch.setattr(documents, "_PIECE_BYTES", characters)
    patch.setattr(combining, "_BATCH_ROWS", rows)
    patch.setattr(spool, "_MEMORY_BYTES", 1)


@pytest.fixture
def read(tmp_path):
    """A text's table, or else its error, which must be the same wherever the chunks fall."""

    def outcome(path, names, options):
        try:
            source = source_of(path, *names, options=ReadOptions(**options))
            table = table_of(source)
        except FileError as error:
            return str(error), {}
        assert table_of(source) == table
        return table, source.notes

    def run(name, text, *names, **options):
        path = tmp_path / name
        path.write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
        whole = outcome(path, names, options)
        for characters, rows in ((1, 1), (7, 2), (50, 5)):
            with pytest.MonkeyPatch.context() as patch:
                shrink(patch, characters, rows)
                assert outcome(path, names, options) == whole
        return whole[0]

    return run


def random_rows(count):
    pick = random.Random(0)
    return [
        {
            "n": pick.choice([None, pick.randrange(-99, 99)]),
            "x": pick.random(),
            "s": "s" + "".join(pick.choices('a,"\n\ré ;', k=pick.randrange(6))),
            "day": date(2024, 1, 1) + timedelta(pick.randrange(400)),
        }
        for _ in range(count)
    ]


def as_lines(rows):
    return "".join(json.dumps(row, default=str) + "\n" for row in rows)


@pytest.mark.parametrize("compression", ["", ".gz"])
def test_values_are_those_of_plain_python(read, compression):
    rows = random_rows(120)
    text = io.StringIO()
    csv.writer(text).writerows([rows[0], *(row.values() for row in rows)])
    assert read(f"a.csv{compression}", text.getvalue()).to_pylist() == rows
    assert read(f"a.jsonl{compression}", as_lines(rows)).to_pylist() == rows


@pytest.mark.parametrize(
    ("early", "late", "first", "last"),
    [
        ("1", "2.5", 1.0, 2.5),
        ("1", "007", "1", "007"),
        ("1", str(2**63), 1, 2**63),
        ("1.5", str(2**53 + 1), "1.5", str(2**53 + 1)),
        ("1,234", "1,5", 1.234, 1.5),
        ("NA", "true", None, True),
        ("", "NA", None, "NA"),
        ("", "", None, None),
        ("01/02/2024", "13/02/2024", date(2024, 2, 1), date(2024, 2, 13)),
        ("2024-02-01", "2024-02-30", "2024-02-01", "2024-02-30"),
    ],
)
def test_the_last_cell_decides_the_type(read, early, late, first, last):
    table = read("a.csv", "k|v\n" + f"k|{early}\n" * 110 + f"k|{late}\n", "v")
    assert repr(table["v"].to_pylist()) == repr([first] * 110 + [last])


@pytest.mark.parametrize(
    ("late", "options", "words"),
    [
        ('k,"1,234"', {}, "'1,234' in column 'v' could be 1234 or 1.234"),
        ("k,1,2\nk,1", {}, "'k,1,2' has 3 fields"),
        ('k,"1\nk,2\nk,3', {}, "a quote is left open, at 'k,\"1\\nk,2"),
        ("k,x", {"types": {"v": pa.int64()}}, "'x' in column 'v' is no i64"),
        ("k,45000", {"times": {"v"}}, "day numbers, such as 45000"),
    ],
)
def test_a_late_mistake_in_csv(read, late, options, words):
    assert words in read("a.csv", "k,v\n" + "k,45323\n" * 20 + late, **options)


def test_quotes_count_only_at_the_start_of_a_cell(read):
    table = read("a.csv", 'a,b\n1,2\n\ufeffx,5" nail\n"y\n""\nz",1\n\ufeffx,""\n')
    assert table.to_pydict() == {
        "a": ["1", "\ufeffx", 'y\n"\nz', "\ufeffx"],
        "b": ["2", '5" nail', "1", ""],
    }


def test_an_open_quote_does_not_pull_in_the_file(tmp_path, monkeypatch):
    shrink(monkeypatch, 50, 5)
    monkeypatch.setattr(pieces, "_MAX_ROW_BYTES", 200)
    (tmp_path / "a.csv").write_text('a,b\n1,2\n3,"x\n' + "4,5\n" * 200)
    with pytest.raises(FileError, match=r"quote is left open, or a row is over .* at '3,\"x"):
        source_of(tmp_path / "a.csv")


def test_totals_are_found_in_a_column_that_is_not_loaded(read):
    text = "item,id,n\n" + "tea,7,2\n" * 10 + "Total,all,{}\n" + ",,\n" * 30
    assert read("a.csv", text.format(20), "id")["id"].to_pylist() == [7] * 10
    assert read("a.csv", text.format(21), "id")["id"].to_pylist() == ["7"] * 10 + ["all"]


@pytest.mark.parametrize(
    "values",
    [
        [1, 2, 2.5],
        [None, None, "x"],
        [1.5, float("inf"), 1],
        [[], [None], [1], [2.5]],
        [{}, {"z": 1}, None, {"a": [{"b": True}], "z": 1.5}],
    ],
)
def test_a_json_field_that_changes_late(read, values):
    table = read("a.jsonl", as_lines([{"k": 1}] * 9 + [{"v": value} for value in values]))
    assert table == pa.table({"k": [1] * 9 + [None] * len(values), "v": [None] * 9 + values})


def test_json_lines_are_counted_across_chunks(read):
    assert "line 21 is not" in read("a.jsonl", '{"a": 1}\n\n' * 10 + "[]\n")


def test_deep_nesting_is_no_crash(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"a": ' + "[" * 800 + "]" * 800 + "}")
    with contextlib.suppress(FileError):  # Python's own limit differs between versions
        source_of(tmp_path / "a.jsonl")


def test_format_and_everything(tmp_path):
    table = pa.table({"z": [1, 2], "a": ["x", "y"]})
    path = tmp_path / "data.dat"
    writers = {
        "csv": lambda: path.write_text("z,a\n1,x\n2,y\n"),
        "jsonl": lambda: path.write_text(as_lines(table.to_pylist())),
        "parquet": lambda: pq.write_table(table, path),
        "arrow": lambda: pyarrow.feather.write_feather(table, path),
    }
    for format, write in writers.items():
        write()
        assert table_of(source_of(path, "a", "absent", format=format, everything=True)) == table
        assert table_of(source_of(path, "a", format=format)) == table.select(["a"])
    with pytest.raises(FileError, match="did you mean 'jsonl'"):
        source_of(path, format="json")


def test_a_parquet_folder(tmp_path, capsys):
    with pytest.raises(FileError, match="no Parquet files"):
        source_of(tmp_path)
    parts = {
        "year=2025/a.parquet": {"n": [4], "late": ["x"]},
        "year=2024/b.parquet": {"n": [3]},
        "year=2024/a.parquet": {"n": [1, 2]},
    }
    for name, columns in parts.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        pq.write_table(pa.table(columns), tmp_path / name, row_group_size=1)
    (tmp_path / "_SUCCESS").touch()
    source = source_of(tmp_path)
    expected = {"n": [1, 2, 3, 4], "late": [None] * 3 + ["x"], "year": [2024] * 3 + [2025]}
    assert table_of(source).to_pydict() == table_of(source).to_pydict() == expected
    assert table_of(source_of(tmp_path, "year")).to_pydict() == {"year": expected["year"]}
    assert main(["n", "--where", "year > 2024", "--input", str(tmp_path), "--run"]) == 0
    assert capsys.readouterr().out == "n\n4\n"


def test_a_partition_key_that_the_files_hold_too(tmp_path):
    table = pa.table({"k": [1], "n": [2]})
    (tmp_path / "k=1").mkdir()
    pq.write_table(table, tmp_path / "k=1" / "a.parquet")
    assert table_of(source_of(tmp_path)) == table


def test_passes_are_independent_and_files_go_with_the_source(tmp_path, monkeypatch):
    shrink(monkeypatch, 10, 2)
    opened, make = [], tempfile.TemporaryFile
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda: opened.append(make()) or opened[-1])
    (tmp_path / "a.jsonl").write_text(as_lines({"n": n} for n in range(20)))
    source = source_of(tmp_path / "a.jsonl")
    assert all(a == b for a, b in zip(source.batches(), source.batches(), strict=True))
    del source
    gc.collect()
    assert opened and all(file.closed for file in opened)


@pytest.mark.parametrize(
    ("name", "header", "row"),
    [("a.csv", "n,s\n", "1,{}\n"), ("a.jsonl", "", '{{"n": 1, "s": "{}"}}\n')],
)
def test_memory_does_not_grow_with_the_file(tmp_path, monkeypatch, name, header, row):
    shrink(monkeypatch, 1 << 16, 200)

    def peak(rows):
        (tmp_path / name).write_text(header + row.format("x" * 300) * rows)
        before = pa.total_allocated_bytes()
        tracemalloc.start()
        try:
            batches = source_of(tmp_path / name).batches()
            in_arrow = max(pa.total_allocated_bytes() for _ in batches) - before
            return in_arrow + tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(10)  # compiles
    assert peak(20_000) < peak(2_000) + 500_000  # the file grows by ten times that
