"""The routines that read regular CSV and plain values give what the general routes give."""

import random

import pyarrow as pa
import pytest

from turbine import dataframe as tdf
from turbine.formats import FileError, plain
from turbine.formats.csv import cells, pieces

ROUNDS = 150
USUAL = [
    ["0", "7", "-12", "123456789012345", "1234567890123456", "-9223372036854775808"],
    ["1.5", "-0.25", "1.234", "12", "1e-05", "2.5E10", "NaN", "-inf", "0.1234567890123456789"],
    ["1.234", "12", "nan"],
    ["true", "False", "TRUE"],
    ["2024-02-29", "1999-12-31"],
    ["2024-01-31", "2024-01-31T12:30", "2024-01-31 23:59:59", "1969-01-31 00:00:00.123456"],
    ["2024-01-31T12:30Z", "2024-01-31 12:30:01.5+01:00", "2024-01-31T12:30:00-0130"],
]
MISSING = ["", "NA", "null", "\\N"]
ODD = ["-0", "007", "12E3", "1e400", "9223372036854775808", "2023-02-29", "2024-01-31T12", "1,5"]
DECLARED = ["i64", "u8", "f64", "f32", "bool", "date", "ts_s", "ts_us", "ts_ns", "str"]


def outcome(path, **options):
    try:
        table = tdf.read_csv(path, header=True, skip_rows=0, **options).collect()
    except FileError as error:
        return str(error)
    return table.schema, [column.cast(pa.string()).to_pylist() for column in table.columns]


def mutated(draw, cell):
    at = draw.randrange(len(cell) + 1)
    return cell[:at] + draw.choice(["", *"0169.-+e: TZ"]) + cell[at + draw.randrange(2) :]


def test_plain_values_are_inferred_as_the_general_route_infers_them(tmp_path, monkeypatch):
    draw, path, typed = random.Random(0), tmp_path / "a.csv", 0
    for _ in range(ROUNDS):
        pool = draw.sample(kind := draw.choice(USUAL), draw.randrange(1, len(kind) + 1))
        column = draw.choices([*pool, draw.choice(MISSING)], k=draw.choice([1, 3, 70]))
        if draw.random() < 0.6:
            odd = draw.choice([*ODD, *(mutated(draw, draw.choice(pool)) for _ in range(20))])
            column.insert(draw.randrange(len(column) + 1), odd)
        separator = draw.choice(",;")
        path.write_text("".join(f'k{separator}"{cell}"\n' for cell in ["v", *column]))
        options = {"separator": separator, "decimal": draw.choice([None, None, None, ".", ","])}
        if draw.random() < 0.25:
            options["types"] = f"v:{draw.choice(DECLARED)}"
        with monkeypatch.context() as patch:
            patch.setattr(plain, "convert", lambda text, *_: plain.PlainChunk(text, 0))
            expected = outcome(path, **options)
        with monkeypatch.context() as patch:
            patch.setattr(pieces, "_PIECE_BYTES", draw.choice([30, 500, 1 << 20]))
            assert outcome(path, **options) == expected, (column, options)
        typed += not isinstance(expected, str) and expected[0].field("v").type != pa.string()
    assert typed > ROUNDS // 3


def test_regular_rows_are_split_as_arrow_splits_them(tmp_path, monkeypatch):
    draw, path, accepted = random.Random(0), tmp_path / "a.csv", []
    usual = ["", "x", '""', '"a,b"', '"a""b"', '""""', '"\n"', '"\r\n"', "é" * 20, f'"{"y" * 70}"']
    split = cells._split_regular

    def counting(*args):
        accepted.append(split(*args))
        return accepted[-1]

    for _ in range(ROUNDS):
        names, ending = list("abcd"[: draw.randrange(1, 5)]), draw.choice(["\n", "\r\n"])
        rows = [draw.choices(usual, k=len(names)) for _ in range(draw.choice([1, 5, 70]))]
        text = ending.join(map(",".join, rows)) + draw.choice(["", ending])
        if draw.random() < 0.5:
            at = draw.randrange(len(text) + 1)
            text = text[:at] + draw.choice(["", *'",\r\nx']) + text[at + draw.randrange(2) :]
        path.write_bytes((",".join(names) + ending + text).encode())
        with monkeypatch.context() as patch:
            patch.setattr(pieces, "_PIECE_BYTES", draw.choice([30, 500, 1 << 20]))
            patch.setattr(cells, "_split_regular", counting)
            found = outcome(path, separator=",")
            patch.setattr(pieces, "find_rows", lambda *_: False)
            assert outcome(path, separator=",") == found, text
    assert sum(map(bool, accepted)) > ROUNDS


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_bytes_that_are_not_text_are_refused_in_a_column_that_is_not_read(tmp_path, encoding):
    text = ("a,b\n" + "1,x\n" * 9000 + "2,").encode(encoding) + b"\x00\xdc\xff\xff"
    (tmp_path / "a.csv").write_bytes(text)
    with pytest.raises(FileError, match=f"a.csv: it is not {encoding} text"):
        tdf.read_csv(tmp_path / "a.csv", encoding=encoding).select("a").collect()
