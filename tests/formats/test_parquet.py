from datetime import datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from turbine import dataframe as tdf
from turbine.formats import FileError

FAR = [datetime(9999, 12, 31), None, datetime(1500, 1, 1, 0, 0, 0, 1)]
NANOS = pa.array([1, None, -1], pa.timestamp("ns"))


def write_as_spark(table, path):
    pq.write_table(table, path, use_deprecated_int96_timestamps=True, store_schema=False)


def test_int96_keeps_its_years_and_its_nanoseconds(tmp_path):
    nested = [{"x": 1.5, "times": [time]} for time in FAR]
    table = pa.table({"far": FAR, "exact": NANOS, "nested": nested, "n": [1, 2, 3]})
    write_as_spark(table, tmp_path / "a.parquet")
    frame = tdf.read_parquet(tmp_path / "a.parquet")
    assert frame.collect()["exact"].combine_chunks() == NANOS
    assert frame.select("nested", "far").collect().to_pydict() == {"nested": nested, "far": FAR}


def test_int96_has_one_unit_in_all_the_files(tmp_path):
    write_as_spark(pa.table({"t": [datetime(2024, 1, 1)]}), tmp_path / "a.parquet")
    write_as_spark(pa.table({"t": FAR}), tmp_path / "b.parquet")
    assert tdf.read_parquet(tmp_path).collect()["t"].to_pylist() == [datetime(2024, 1, 1), *FAR]
    write_as_spark(pa.table({"t": NANOS}), tmp_path / "c.parquet")
    with pytest.raises(FileError, match="'t' has both nanoseconds and years outside"):
        tdf.read_parquet(tmp_path).collect()


def test_names_with_dots(tmp_path):
    table = pa.table({"a": [{"b": 1, "c": 2}], "a.b": [3]})
    pq.write_table(table, tmp_path / "a.parquet")
    for name in table.column_names:
        assert tdf.read_parquet(tmp_path).select(name).collect() == table.select([name])
