"""What is particular to JSON in files: their layouts, and types that come from all their rows."""

import json
import tracemalloc

import pyarrow as pa
import pytest

from tests.formats.json_inputs import Topic, as_lines, json_file
from turbine import dataframe as tdf
from turbine import dtypes
from turbine.formats import FileError
from turbine.formats.json import documents

ROWS = [{"n": n, "s": '],{"é\n😀', "l": [n, -1.5e300], "ok": n < 2} for n in range(4)]


@pytest.fixture(params=[1, 40, 1 << 20], ids=lambda size: f"pieces of {size}")
def pieces(request, monkeypatch):
    monkeypatch.setattr(documents, "_PIECE_BYTES", request.param)


def read_text(folder, text, **options):
    (folder / "a.json").write_bytes(text.encode())
    return tdf.read_json(folder / "a.json", **options).collect()


LAYOUTS = {
    "an array": json.dumps(ROWS),
    "an indented array": json.dumps(ROWS, indent=2, ensure_ascii=False),
    "an array from Windows": "\ufeff\r\n" + json.dumps(ROWS, indent="\t").replace("\n", "\r\n"),
    "an array with a row to a line": "[\n" + ",\n".join(as_lines(ROWS)) + "\n]\n",
    "two arrays": json.dumps(ROWS[:1]) + "\n[]\n" + json.dumps(ROWS[1:]),
    "indented objects": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "objects end to end": "".join(as_lines(ROWS)),
    "lines of joined files": "\n\n" + "".join(f"\ufeff{line}\r\n \n" for line in as_lines(ROWS)),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_the_same_rows(tmp_path, pieces, layout):
    assert read_text(tmp_path, LAYOUTS[layout]).to_pylist() == ROWS


def test_a_long_array_on_one_line_is_cut_anywhere(tmp_path, monkeypatch):
    monkeypatch.setattr(documents, "_PIECE_BYTES", 1000)
    for cut in range(1, 90):
        monkeypatch.setattr(documents, "_MAX_FIRST_LINE", cut)
        assert read_text(tmp_path, json.dumps(ROWS), infer_dates=False).to_pylist() == ROWS


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('[{"a": 1},\n{"a": 2}', "ends before its array is closed"),
        ('[{"a": 1},\n{"a": "cut', "line 2 is not a JSON object: unterminated string"),
        ('[{"a": 1},\n\n{\n"a" 2}]', "line 3 is not a JSON object: expecting ':' .* on line 4"),
        ('[{"a": 1},\n2]', "line 2 is not a JSON object: it is a lone value"),
        ('[[{"a": 1}]]', "line 1 is not a JSON object: it is an array"),
        ('[{"a": 1}]\n]', "line 2 is not a JSON object"),
        ('Sales\n{"a": 1}', "line 1 is not a JSON object: expecting value at 'Sales'"),
        ('{"a": 1}\n\n{"a": \n{"a": 3}', "line 3 is not a JSON object"),
        ("[]", "no rows"),
        ("", "no rows"),
    ],
)
def test_a_malformed_file_names_the_line(tmp_path, pieces, text, words):
    with pytest.raises(FileError, match=words):
        read_text(tmp_path, text)


def test_a_file_with_no_rows_has_the_declared_columns(tmp_path):
    assert read_text(tmp_path, "[]", types="a:i8") == pa.table({"a": pa.array([], pa.int8())})


MIXED = [
    [1, 1, "x"],
    [{"a": 1}, {"a": 2}, [1]],
    [2**53 + 1, 2**53 + 3, 0.5],
    [-1, -2, 2**63],
    [1, 2, 10**30],
    ["a", "b", "\ud800"],
]


@pytest.mark.parametrize("values", MIXED, ids=ascii)
def test_values_of_no_one_type_are_json_unless_the_query_names_them(tmp_path, pieces, values):
    frame = json_file(tmp_path, [{"v": v, "o": {"k": 1, "v": v}} for v in values])
    texts = list(map(json.dumps, values))
    assert frame.collect().to_pylist() == [{"v": t, "o": {"k": 1, "v": t}} for t in texts]
    assert frame.schema.field("v").type == dtypes.JSON
    assert tdf.sql("SELECT sum(o.k) AS k FROM t", t=frame).collect().to_pylist() == [{"k": 3}]
    with pytest.raises(FileError, match=r"line 3: the field 'v' is .*such as str or json"):
        frame.select("v").collect()


def test_a_field_that_is_kept_as_json_is_logged(tmp_path, caplog):
    json_file(tmp_path, [{"o": {"l": [1, "a"]}, "n": 1}]).collect()
    assert set(caplog.messages) == {"no one type holds the field 'o.l', so it is kept as JSON text"}


def test_what_is_nested_too_deeply_for_a_type_is_json(tmp_path):
    value = json_file(tmp_path, ['{"a":' * 100 + "1" + "}" * 100]).collect().to_pylist()[0]
    for _ in range(32):
        value = value["a"]
    assert value == '{"a":' * 68 + "1" + "}" * 68


def test_a_field_is_found_late_among_many_that_are_not_wanted(tmp_path, pieces):
    rows = [{f"k{n}": n, "id": n} for n in range(200)] + [{"Late": 1, "id": 200}]
    table = json_file(tmp_path, rows).select("id", "late").collect()
    assert table.to_pydict() == {"id": list(range(201)), "late": [None] * 200 + [1]}


def test_an_object_with_ever_new_keys_is_a_map(tmp_path):
    table = json_file(tmp_path, [{"m": {f"u{n}": n}} for n in range(4000)]).collect()
    assert table["m"].type == pa.map_(pa.string(), pa.int64())
    assert table["m"].to_pylist() == [[(f"u{n}", n)] for n in range(4000)]


def test_ever_new_keys_within_ever_new_keys(tmp_path):
    rows = [{"m": {f"a{n % 300}": {f"b{n}": n}}} for n in range(3000)]
    column = json_file(tmp_path, rows).collect()["m"]
    assert dtypes.name(column.type) == "map[str,map[str,i64]]"
    assert column.to_pylist(maps_as_pydicts="strict") == [row["m"] for row in rows]


def test_a_wide_file_keeps_its_fields(tmp_path):
    wide = {f"k{n}": n for n in range(1200)}
    assert json_file(tmp_path, [wide | {"o": wide}]).collect().to_pylist() == [wide | {"o": wide}]


def test_ever_new_columns_are_refused_unless_some_are_selected(tmp_path):
    frame = json_file(tmp_path, [{"id": n, f"u{n}": n} for n in range(3000)])
    with pytest.raises(FileError, match=r"over 1,000 different fields.*select the columns"):
        frame.collect()
    assert frame.select("id").collect()["id"].to_pylist() == list(range(3000))


@pytest.mark.parametrize("way_in", ["file", "topic"])
def test_memory_for_ever_new_keys_grows_in_proportion(tmp_path, way_in):
    def peak(count):
        lines = as_lines({"m": {f"u{n}": n}} for n in range(count))
        frame = json_file(tmp_path, lines)
        tracemalloc.start()
        try:
            table = frame.collect() if way_in == "file" else Topic().send(lines)
            return table.nbytes + tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(1)  # loads the code
    assert peak(12_000) < 9 * peak(2_000)


def test_a_file_that_changes_between_its_two_readings(tmp_path, monkeypatch):
    monkeypatch.setattr(documents, "_PIECE_BYTES", 1)
    frame, split = json_file(tmp_path, [{"x": 1}] * 5 + [{"x": 0.5}]), documents.split

    def split_and_then_empty(*args):
        yield from split(*args)
        (tmp_path / "rows.jsonl").write_text("")

    monkeypatch.setattr(documents, "split", split_and_then_empty)
    with pytest.raises(FileError, match="changed while it was being read"):
        frame.collect()
