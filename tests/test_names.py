"""Names and literals stay text, whatever is in them."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import turbine
from turbine import aggregates as agg
from turbine import dataframe as tdf
from turbine import functions as fn

NAMES = [
    *("'\"); raise SystemExit #", "two\nlines\r", "../a/b", "<b>&amp;</b>[red]", "{0}%s\\", " é "),
    *("a.b", ".a", "[0]", "*", "self", "$0", "$1", "$row", "$rows", "$group", "$exists"),
]
each_name = pytest.mark.parametrize("name", NAMES, ids=repr)


@each_name
def test_in_programs_and_aggregates(name):
    own = turbine.udf(lambda x: x + 1, return_dtype="i64", name=name)
    slow = turbine.udf(lambda x: str(x), return_dtype="str", name=name)
    program = turbine.compile({name: own(name), "text": fn.concat(slow(name), fn.lit(name))})
    for data in ({name: [1]}, pa.record_batch({name: [1]})):
        assert program(data).to_pylist() == [{name: 2, "text": f"1{name}"}]
    compile(program.explain(stage="source"), "<kernels>", "exec")  # so no comment was broken out of
    totals = turbine.Aggregator(agg.Sum(name), name)
    totals.update({name: [2]})
    totals.merge(totals.to_arrow())
    assert totals.result().to_pylist() == [{name: 2, "value": 4}]


@each_name
def test_in_frames_sql_and_parquet(name, tmp_path):
    pq.write_table(pa.table({name: [1, 3, 1], "a": [{"b": 0}] * 3, "z": [7, 8, 9]}), tmp_path / "f")
    quoted, column = '"{}"'.format(name.replace('"', '""')), fn.col(name)
    for rows in (tdf.read_parquet(tmp_path / "f"), tdf.read_parquet(tmp_path)):
        assert rows.sort(-column).select(name).collect().to_pydict() == {name: [3, 1, 1]}
        assert rows.sort(name).limit(1).collect().column_names == [name, "a", "z"]
        query = f"SELECT DISTINCT {quoted} FROM t ORDER BY -{quoted}"
        assert tdf.sql(query, t=rows).collect().to_pydict() == {name: [3, 1]}


@each_name
def test_in_partitions_and_streams(name):
    @tdf.udtf
    def echo(x: int) -> Iterator[int]:
        yield x

    data = {name: [2, 1]}
    call = echo(-fn.col(name)).over(partition_by=name)
    assert tdf.from_arrow(data).join_table_function(call).collect().to_pydict() == {
        name: [1, 2],
        "f0": [-1, -2],
    }
    changes = tdf.from_stream([data]).group_by(name).agg(n=agg.Sum(fn.col(name) * 2))
    if name in ("$row", "$group"):
        with pytest.raises(turbine.ExpressionError, match="reserved"):
            changes.collect()
    else:
        assert changes.collect().to_pydict() == {**data, "n": [4, 2], "_op": ["insert"] * 2}


def test_a_name_that_arrow_would_cut_short_is_refused():
    with pytest.raises(turbine.ExpressionError, match="NUL"):
        turbine.compile({"a\0b": fn.col("a") + 1}, schema="a:i64")
