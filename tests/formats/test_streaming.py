"""Text files are read once, and only as far as a query needs them where no type can change."""

import json
from datetime import date, datetime

import pyarrow as pa
import pytest

from turbine import dataframe as tdf
from turbine import udf
from turbine.cli import main
from turbine.formats import FileError, blocks, spool
from turbine.formats.csv import pieces
from turbine.formats.json import documents

ROWS = [{"id": n, "name": f"n{n}", "share": n + 0.5} for n in range(3000)]
each_format = pytest.mark.parametrize("suffix", [".csv", ".jsonl"])


@pytest.fixture
def bytes_read(monkeypatch):
    """A list of the sizes that were read, in pieces of 500 bytes."""
    sizes, fill = [], blocks.BlockReader.fill

    def counting(reader, size):
        before = len(reader.block)
        fill(reader, size)
        sizes.append(len(reader.block) - before)

    monkeypatch.setattr(blocks.BlockReader, "fill", counting)
    monkeypatch.setattr(pieces, "_PIECE_BYTES", 500)
    monkeypatch.setattr(documents, "_PIECE_BYTES", 500)
    monkeypatch.setattr(pa, "cpu_count", lambda: 2)
    return sizes


def save(path, rows):
    if path.suffix == ".csv":
        lines = [",".join(map(str, cells)) for cells in (rows[0], *(r.values() for r in rows))]
    else:
        lines = map(json.dumps, rows)
    path.write_text("\n".join(lines))
    return path


def run(query, path, **options):
    read = tdf.read_csv if path.suffix == ".csv" else tdf.read_json
    return tdf.sql(query, t=read(path, **options)).collect().to_pylist()


@each_format
def test_a_query_reads_a_file_once(tmp_path, bytes_read, suffix):
    path = save(tmp_path / f"a{suffix}", ROWS)
    query = "SELECT sum(t.id) AS total, max(name) AS last FROM t ORDER BY total"
    assert run(query, path) == [{"total": 2999 * 1500, "last": "n999"}]
    assert 1 <= sum(bytes_read) / path.stat().st_size < 1.05


@each_format
def test_a_limit_reads_only_the_start_if_the_types_are_settled(
    tmp_path, bytes_read, suffix, monkeypatch, capsys
):
    monkeypatch.setattr("turbine.formats.combining._BATCH_ROWS", 1)
    path = save(tmp_path / f"a{suffix}", ROWS)
    found = run("SELECT id, name FROM t LIMIT 2", path, types="id:i32,name:str")
    assert found == [{"id": 0, "name": "n0"}, {"id": 1, "name": "n1"}]
    declared = ["--types", "name:str"] if suffix == ".jsonl" else []
    assert main(["SELECT name FROM t LIMIT 1", "--input", str(path), "--run", *declared]) == 0
    assert capsys.readouterr().out == "name\nn0\n"
    assert sum(bytes_read) < path.stat().st_size / 3


@each_format
def test_a_limit_does_not_change_a_type(tmp_path, bytes_read, suffix):
    path = save(tmp_path / f"a{suffix}", [*ROWS, {"id": 0.5, "name": "x", "share": 1}])
    assert repr(run("SELECT id FROM t LIMIT 1", path)) == "[{'id': 0.0}]"


@each_format
def test_an_aggregation_keeps_no_column(tmp_path, bytes_read, suffix, monkeypatch):
    monkeypatch.delattr(spool.Spool, "append")
    rows = [row | {"day": f"2024-01-{1 + row['id'] % 28:02}"} for row in ROWS]
    query = "SELECT max(day) AS day, sum(id) AS n FROM t WHERE share < 100 AND name LIKE 'n%'"
    assert run(query, save(tmp_path / f"a{suffix}", rows)) == [
        {"day": date(2024, 1, 28), "n": 4950}
    ]


@each_format
@pytest.mark.parametrize(
    ("usual", "last", "query", "expected"),
    [
        (1, 0.5, "sum(v)", 300.5),
        (1, 2**63, "max(v)", 2**63),
        (2**40, 0.5, "max(v * v)", 2.0**80),  # as integers, these would overflow
        ("2024-01-31", "2024-02-01 12:00", "min(v)", datetime(2024, 1, 31)),
        ("2024-01-31", "never", "min(upper(v))", "2024-01-31"),
    ],
)
def test_the_last_row_decides_the_types_of_an_aggregation(
    tmp_path, bytes_read, suffix, usual, last, query, expected
):
    path = save(tmp_path / f"a{suffix}", [{"k": "x", "v": v} for v in [usual] * 300 + [last]])
    assert repr(run(f"SELECT {query} AS v FROM t", path)) == repr([{"v": expected}])


def test_a_function_sees_each_row_once_and_in_its_final_type(tmp_path, bytes_read):
    seen = []

    @udf
    def note(value: float) -> float:
        seen.append(value)
        return value

    frame = tdf.read_csv(save(tmp_path / "a.csv", [*ROWS[:300], ROWS[0] | {"id": 0.5}]))
    tdf.sql("SELECT sum(note(id)) FROM t", t=frame, note=note).collect()
    assert seen == [*range(300), 0.5]


@each_format
def test_a_streamed_file_still_refuses_a_late_value(tmp_path, bytes_read, suffix):
    path = save(tmp_path / f"a{suffix}", [*ROWS, {"id": 2**40, "name": "x", "share": 1}])
    with pytest.raises(FileError, match=rf"a\{suffix}: .*1099511627776"):
        run("SELECT sum(id) FROM t", path, types="id:i32")


@each_format
def test_streamed_files_have_their_folder_keys(tmp_path, bytes_read, suffix):
    for key, rows in enumerate([ROWS[:200], ROWS[200:300]]):
        (tmp_path / f"k={key}").mkdir()
        save(tmp_path / f"k={key}" / f"a{suffix}", rows)
    found = run("SELECT k, name FROM t", tmp_path / "*" / f"a{suffix}")
    assert found == [{"k": n // 200, "name": f"n{n}"} for n in range(300)]


def test_a_late_field_comes_before_an_alias_as_an_early_one_does(tmp_path, bytes_read):
    path = save(tmp_path / "a.jsonl", [*ROWS[:100], {"id": -1, "late": 7}])
    assert run("SELECT id AS late FROM t WHERE late = 7", path) == [{"late": -1}]
    assert run("SELECT * FROM t WHERE id < 0", path)[0]["late"] == 7


@pytest.mark.parametrize("columns", ["*", "a", "b"])
def test_a_limit_does_not_hide_a_json_value_of_another_kind(
    tmp_path, bytes_read, monkeypatch, columns
):
    monkeypatch.setattr("turbine.formats.combining._BATCH_ROWS", 1)
    path = save(tmp_path / "a.jsonl", [{"a": "x", "b": 1.5}] * 900 + [{"a": 3, "b": "z"}])
    for ending in ("", "LIMIT 1"):
        with pytest.raises(FileError, match="line 901"):
            run(f"SELECT {columns} FROM t {ending}", path)


@pytest.mark.parametrize("threads", [1, 2])
def test_a_json_type_does_not_depend_on_the_threads(tmp_path, monkeypatch, threads):
    monkeypatch.setattr(pa, "cpu_count", lambda: threads)
    rows = [{"p": "x" * 90, "o": {"k": 1}, "q": {"k": 1}} for _ in range(6000)]
    rows[100]["o"]["z"], rows[1000]["p"] = 1, ":" * 200
    for i in range(600):
        rows[5000 + i].update(o={f"a{i}": 1}, q={f"b{i}": 1})
    schema = tdf.read_json(save(tmp_path / "a.jsonl", rows)).schema
    assert pa.types.is_struct(schema.field("o").type)


def test_a_ragged_row_does_not_restart_an_aggregation(tmp_path, bytes_read):
    path = save(tmp_path / "a.csv", [*ROWS, ROWS[0] | {"extra": 1}])
    with pytest.raises(FileError, match="3002"):
        run("SELECT sum(id) FROM t", path)
    assert sum(bytes_read) / path.stat().st_size < 1.5


def test_a_restart_warns_of_a_row_of_totals_once(tmp_path, bytes_read, caplog):
    rows = [{"k": "x", "v": v} for v in [1] * 300 + [0.5]] + [{"k": "Total", "v": 300.5}]
    assert run("SELECT sum(v) AS v FROM t", save(tmp_path / "a.csv", rows)) == [{"v": 300.5}]
    assert caplog.text.count("holds its totals") == 1


def test_grouping_json_by_a_folder_key_reads_it_once(tmp_path, bytes_read):
    (tmp_path / "k=1").mkdir()
    path = save(tmp_path / "k=1" / "a.jsonl", ROWS)
    found = run("SELECT k, max(id) AS id FROM t GROUP BY k", tmp_path / "*" / "a.jsonl")
    assert found == [{"k": 1, "id": 2999}]
    assert sum(bytes_read) / path.stat().st_size < 1.05
