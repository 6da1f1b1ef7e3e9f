"""Text becomes a number or a time only if nothing is lost."""

from datetime import date, datetime

import pyarrow as pa
import pytest

from turbine import dataframe as tdf
from turbine.formats import FileError


@pytest.fixture
def column(tmp_path):
    def read(cells, separator=",", **options):
        rows = "".join(f'k{separator}"{cell}"\n' for cell in cells)
        (tmp_path / "a.csv").write_text(f"k{separator}v\n{rows}", "utf-8")
        return tdf.read_csv(tmp_path / "a.csv", **options).collect()["v"]

    return read


@pytest.mark.parametrize("separator", ",;")
@pytest.mark.parametrize(
    "cells",
    [
        ["192.168.100.200", "10.120.130.140"],
        ["192.168.100.200", "0"],
        ["1.100.200", "2.300.400"],
        ["41E0207", "12E0001"],
        ["12E3", "456"],
        ["12e34", "5e678"],
        ["+4722334455", "+14155550123", "112"],
        ["+47 223 344 556"],
        ["555 123 456", "555123457"],
        ["110 001", "400 001"],
        ["007", "7"],
        ["1.5", "1e999"],
        ["1.5", "1.0e-999"],
        ["12345678901234567890.123"],
        ["1234567890123456.78"],
        ["9,007,199,254,740,993", "1.5"],
        ["\u22129007199254740993", "1.5"],
        ["1.2.3", "1.2.24"],
        ["2024-01-01 00:00:00.1234567", "2024-01-01 00:00:00.1234568", "9999-12-31 00:00:00"],
        ["2024-01-01T00:00:00.1234567Z", "9999-12-31T23:59:59.9999999Z"],
        ["31/01/2024 00:00:00.1234567", "31/01/2024 00:00:00.1234568"],
        ["2024-01-01 00:00:00.1234567891"],
    ],
)
def test_it_stays_text(column, cells, separator):
    assert column(cells, separator).to_pylist() == cells


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["+5", "-3", "+12345678"], [5, -3, 12345678]),
        (["+51.507351", "+4.5"], [51.507351, 4.5]),
        (["2.000E+03", "+1.234"], [2000.0, 1.234]),
        (["\u22123.75", "12"], [-3.75, 12.0]),
        (["\u22121 234", "555 123"], [-1234, 555123]),
        (["1e6", "2e3"], [1e6, 2e3]),
        (["1E+05", "12E3", "2.5e-3"], [1e5, 12e3, 0.0025]),
        (["5e-324", "0.0e0", "9.123456789012345"], [5e-324, 0.0, 9.123456789012345]),
        (["1.000000000000000056e-01", "9500000000000000.0"], [0.1, 9.5e15]),
        (["1,234,567"], [1234567]),
        (["1.234.567", "17"], [1234567, 17]),
        (["10.120.130.140", "1.234,5"], [10120130140.0, 1234.5]),
        (["1 234 567", "3 000"], [1234567, 3000]),
        (["123\xa0456", "1'234'567"], [123456, 1234567]),
        (["31.1.2024"], [date(2024, 1, 31)]),
        (["31/01/2024 1:02:03.5"], [datetime(2024, 1, 31, 1, 2, 3, 500_000)]),
        (["9999-12-31 00:00:00.1234560"], [datetime(9999, 12, 31, 0, 0, 0, 123_456)]),
    ],
)
def test_it_is_a_value(column, cells, values):
    assert repr(column(cells).to_pylist()) == repr(values)


def test_seven_digit_fractions_are_nanoseconds(column):
    times = column(["1970-01-01 00:00:00.1234567", "1970-01-01 00:00:00.1234568"])
    assert times.cast(pa.int64()).to_pylist() == [123_456_700, 123_456_800]


def test_the_user_has_the_last_word(column):
    assert column(["10.120.130.140"], decimal=",").to_pylist() == [10_120_130_140]
    assert column(["+4722334455"], types="v:i64").to_pylist() == [4_722_334_455]
    assert column(["12E3"], types="v:f64").to_pylist() == [12_000.0]


@pytest.mark.parametrize("zeros", [0, 3, 6, 9])
@pytest.mark.parametrize(("unit", "own"), [("s", 0), ("ms", 3), ("us", 6), ("ns", 9)])
def test_an_integer_counts_the_unit_of_a_declared_timestamp(tmp_path, unit, own, zeros):
    (tmp_path / "a.csv").write_text(f"t,n\n1700000000{'0' * zeros},1\nNA,2\n")
    frame = tdf.read_csv(tmp_path / "a.csv", types=f"t:ts_{unit}")
    if zeros == own:
        assert frame.collect()["t"].to_pylist() == [datetime(2023, 11, 14, 22, 13, 20), None]
    else:
        with pytest.raises(FileError, match=r"in column 't', .* this one looks like"):
            frame.collect()


@pytest.mark.parametrize("dtype", ["date", "list[i64]"])
def test_a_declared_type_that_the_cells_cannot_have(tmp_path, dtype):
    (tmp_path / "a.csv").write_text("t\n45323\n")
    with pytest.raises(FileError, match="of column 't' cannot be read as"):
        tdf.read_csv(tmp_path / "a.csv", types=f"t:{dtype}").collect()


def test_cells_that_are_declared_json_must_be_valid(tmp_path):
    (tmp_path / "a.csv").write_text('t\n45323\n"[1, 2]"\n')
    frame = tdf.read_csv(tmp_path / "a.csv", types="t:json")
    assert frame.collect()["t"].type == pa.json_()
    assert frame.collect()["t"].to_pylist() == ["45323", "[1, 2]"]
    (tmp_path / "a.csv").write_text("t\n{cut\n")
    with pytest.raises(FileError, match="in column 't' is no json"):
        frame.collect()


@pytest.mark.parametrize("selected", [["zip"], ["n"], ["zip", "n"]])
@pytest.mark.parametrize(
    ("read", "text"), [(tdf.read_csv, "zip,n\n1,2\n"), (tdf.read_json, '{"zip": 1, "n": 2}\n')]
)
def test_a_mistyped_name_in_types_is_refused(tmp_path, read, text, selected):
    (path := tmp_path / "a").write_text(text)
    with pytest.raises(FileError, match=r"names 'zipp', which is not a column; did you mean 'zip'"):
        read(path, types="zipp:str").select(*selected).collect()


def test_types_may_name_a_key_or_a_column_of_one_file_in_any_case(tmp_path):
    for folder, text in (("k=1", "a,n\nx,1\n"), ("k=2", "a,b\ny,2\n")):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "part.csv").write_text(text)
    rows = tdf.read_csv(tmp_path, types="B:str,K:str").select("b", "k").collect().to_pylist()
    assert rows == [{"b": None, "k": "1"}, {"b": "2", "k": "2"}]


def test_types_may_name_a_json_field_that_no_row_has(tmp_path):
    (path := tmp_path / "a.jsonl").write_text('{"n": 2}\n')
    assert tdf.read_json(path, types="coupon:str").collect().to_pylist() == [{"n": 2}]
