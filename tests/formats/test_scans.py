"""What a query skips of its files, and that its result is the same as from memory."""

import datetime as dt
import math
import os
import random
import types
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import fs

from turbine import Lookup
from turbine import dataframe as tdf
from turbine.formats import FileError, estimate_rows, paths, versions
from turbine.formats.files import File
from turbine.formats.parquet import footers, pages, row_groups
from turbine.functions import col, lit

ROWS, GROUP_ROWS = 400, 100
NOON = dt.datetime(2024, 3, 31, 12, tzinfo=dt.UTC)


def with_nulls(values, dtype):
    return pa.array([None if n % 7 == 3 else value for n, value in enumerate(values)], dtype)


def rising(make, dtype):
    return with_nulls(map(make, range(ROWS)), dtype)


TABLE = pa.table(
    {
        "n": pa.array(range(ROWS)),
        "small": rising(lambda n: n // 2 - 100, pa.int8()),
        "u32": rising(lambda n: n * 10**7, pa.uint32()),
        "u64": rising(lambda n: n * 4 * 10**16, pa.uint64()),
        "x": rising(lambda n: math.nan if n == 5 else n // 100 * 1.0, pa.float64()),
        "price": rising(lambda n: Decimal(n - 200) / 100, pa.decimal128(9, 2)),
        "at": rising(lambda n: NOON + dt.timedelta(hours=n), pa.timestamp("ms", "Europe/Paris")),
        "day": rising(lambda n: dt.date(1969, 6, 1) + dt.timedelta(n), pa.date32()),
        "word": rising(lambda n: "azé€"[n // 100] + str(n % 5), pa.string()),
        "late": pa.array([None] * 300 + ["x"] * 100),
        "flag": pa.array([n >= 250 for n in range(ROWS)]),
        "items": pa.array([[n] for n in range(ROWS)]),
    }
)


@pytest.fixture(autouse=True)
def small_groups_by_column(monkeypatch):
    monkeypatch.setattr(row_groups, "_FEWEST_ROWS", 1)
    monkeypatch.setattr(pages, "_FEWEST_ROWS_PER_PAGE", 1)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("scans") / "t.parquet"
    pq.write_table(TABLE, path, row_group_size=GROUP_ROWS, max_rows_per_page=16)
    return path


@pytest.fixture
def opened(monkeypatch):
    """The paths that are opened, where files count as unchanged as soon as they are written."""
    seen = []
    for tick in ("_FINE_TICK_NS", "_COARSE_TICK_NS"):
        monkeypatch.setattr(versions, tick, -(10**9))

    def recording(method):
        return lambda file, **named: seen.append(file.path) or method(file, **named)

    for name in ("open", "open_seekable"):
        monkeypatch.setattr(File, name, recording(getattr(File, name)))
    return seen


def numbers(frame):
    return frame.collect()["n"].to_pylist()


@pytest.mark.parametrize(
    ("condition", "skipped", "holds"),
    [
        ("small < -60 OR 350 <= n", 2, lambda r: r["n"] >= 350 or (r["small"] or 0) < -60),
        ("u32 > 3000000000", 3, lambda r: (r["u32"] or 0) > 3 * 10**9),
        ("u64 >= 12000000000000000000", 3, lambda r: (r["u64"] or 0) >= 12 * 10**18),
        ("x <> 0", 0, lambda r: r["x"] is not None and r["x"] != 0),
        ("x = 2", 3, lambda r: r["x"] == 2),
        ("price < -1.005", 3, lambda r: (r["price"] or 0) < Decimal("-1.005")),
        ("\"at\" <= TIMESTAMPTZ '2024-04-04 16:00:00+00'", 2, lambda r: r["at"] and r["n"] <= 100),
        ("NOT day >= '1969-06-03'", 3, lambda r: r["n"] < 2),
        ("word LIKE 'é%'", 3, lambda r: (r["word"] or "").startswith("é")),
        ("late IS NOT NULL", 3, lambda r: r["late"]),
        ("flag AND n IN (3, 260)", 3, lambda r: r["n"] == 260),
    ],
)
def test_statistics_skip_row_groups(path, condition, skipped, holds):
    frame = tdf.sql(f"SELECT n FROM t WHERE {condition}", t=tdf.read_parquet(path))
    assert numbers(frame) == [row["n"] for row in TABLE.to_pylist() if holds(row)]
    assert (f"skip {skipped} of 4 row groups" in frame.explain()) == bool(skipped)


@pytest.mark.parametrize(
    "options", [{"write_statistics": False}, {"use_deprecated_int96_timestamps": True}]
)
def test_no_row_group_is_skipped_without_statistics(tmp_path, options):
    pq.write_table(TABLE.select(["n", "at"]), tmp_path / "t.pq", GROUP_ROWS, **options)
    frame = tdf.read_parquet(tmp_path / "t.pq")
    frame = frame.filter(col("at").is_null())
    assert numbers(frame) == list(range(3, ROWS, 7))
    assert "row groups" not in frame.explain()


@pytest.mark.parametrize(
    ("rest", "expected"),
    [
        ("WHERE word = 'z1'", [n for n in range(101, 200, 5) if n % 7 != 3]),
        ("WHERE word = 'z1' ORDER BY u32 DESC LIMIT 3", [196, 191, 186]),
        ("ORDER BY x DESC LIMIT 3", [5, 300, 301]),
        ("ORDER BY late, word DESC LIMIT 2 OFFSET 1", [314, 319]),
        ("ORDER BY flag DESC LIMIT 2", [250, 251]),
        ("WHERE word = 'z9' ORDER BY n LIMIT 2", []),
    ],
)
def test_other_columns_are_fetched_for_the_rows_that_are_kept(path, rest, expected):
    wanted = TABLE.take(pa.array(expected, pa.int64()))
    for source in (tdf.read_parquet(path), tdf.from_arrow(TABLE)):
        result = tdf.sql(f"SELECT * FROM t {rest}", t=source).collect()
        assert result.drop_columns("x").to_pydict() == wanted.drop_columns("x").to_pydict()


def test_a_top_k_opens_only_the_row_groups_that_can_enter_it(path, opened, monkeypatch):
    monkeypatch.setattr(pa, "cpu_count", lambda: 1)
    frame = tdf.sql("SELECT * FROM t ORDER BY n DESC LIMIT 2", t=tdf.read_parquet(path))
    frame.explain()
    opened.clear()
    assert numbers(frame) == [399, 398]
    assert len(opened) == 2  # for the keys of one row group, and then for its other columns


def test_a_count_reads_only_metadata(path, opened):
    frame = tdf.sql("SELECT count(*) AS n FROM t", t=tdf.read_parquet(path))
    assert "read only metadata" in frame.explain()
    opened.clear()
    assert (numbers(frame), opened) == ([ROWS], [])


@pytest.mark.parametrize("format", ["parquet", "ipc", "csv", "json"])
def test_folders_are_skipped(tmp_path, opened, format):
    for part in range(9):
        (folder := tmp_path / f"part={part}").mkdir()
        name = "t.arrow" if format == "ipc" else f"t.{format}"
        getattr(tdf.from_arrow({"n": [part, -part]}), f"write_{format}")(folder / name)
    is_text = format in ("csv", "json")
    rows = getattr(tdf, f"read_{format}")(tmp_path, types="n:i64" if is_text else None)
    frame = rows.filter((col("part") > 6) & (col("part") != 8))
    assert "skip 8 of 9 files by their folders" in frame.explain()
    opened.clear()
    assert frame.collect().to_pydict() == {"n": [7, -7], "part": [7, 7]}
    counts = [sum(f"part={part}" in path for path in opened) for part in (7, 8)]
    # Every header of CSV is read, and all of JSON, where any row could have a field named "part".
    assert counts == {"csv": [2, 1], "json": [1, 1]}.get(format, [1, 0])
    assert (
        9 <= estimate_rows(tmp_path, {"ipc": "arrow", "json": "jsonl"}.get(format, format)) < 2000
    )


def test_types_do_not_depend_on_what_is_skipped(tmp_path):
    for part, table in enumerate([{"n": pa.array([1], pa.int8())}, {"n": [2], "new": ["a"]}]):
        (folder := tmp_path / f"part={part}").mkdir()
        pq.write_table(pa.table(table), folder / "t.parquet")
    rows = tdf.read_parquet(tmp_path)
    assert rows.filter(col("part") == 0).collect() == rows.collect()[:1]


def test_a_file_that_is_written_again_is_read_again(tmp_path, opened):
    frame = tdf.read_parquet(path := tmp_path / "t.parquet").filter(col("n") > 0)
    for values in ([1, 2], [3, 4]):
        pq.write_table(pa.table({"n": values}), tmp_path / "new", row_group_size=1)
        os.utime(tmp_path / "new", (1, 1))
        (tmp_path / "new").replace(path)
        assert numbers(frame) == values


def test_an_updated_lookup_brings_back_what_it_dropped(tmp_path, opened):
    pq.write_to_dataset(pa.table({"n": [1, 2], "part": [1, 2]}), tmp_path, ["part"])
    rows, lookup = tdf.read_parquet(tmp_path), Lookup({"id": [1], "most": [1]}, key="id")
    by_folder = rows.filter(lookup.contains("part"))
    by_statistics = rows.filter(col("n") <= lookup.get(lit(1), "most"))
    assert numbers(by_folder) == numbers(by_statistics) == [1]
    lookup.update({"id": [1, 2], "most": [2, 2]})
    assert numbers(by_folder) == numbers(by_statistics) == [1, 2]


def test_each_run_lists_a_folder_once(tmp_path, opened, monkeypatch):
    pq.write_table(pa.table({"n": [1]}), tmp_path / "a.parquet")
    listings, list_folder = [], paths._files_under
    monkeypatch.setattr(paths, "_files_under", lambda *at: listings.append(at) or list_folder(*at))
    frame = tdf.sql("SELECT n FROM t", t=tdf.read_parquet(tmp_path))
    assert len(listings) == 1
    assert (numbers(frame), len(listings)) == ([1], 2)
    pq.write_table(pa.table({"n": [2]}), tmp_path / "b.parquet")
    assert (numbers(frame), len(listings)) == ([1, 2], 3)


def test_files_that_differ_only_in_their_servers_are_told_apart(tmp_path, monkeypatch):
    servers = {}
    for n in (1, 2):
        (tmp_path / f"{n}/data").mkdir(parents=True)
        pq.write_table(pa.table({f"n{n}": [n]}), path := tmp_path / f"{n}/data/t.parquet")
        os.utime(path, (1, 1))
        files = fs.SubTreeFileSystem(str(tmp_path / str(n)), fs.LocalFileSystem())
        servers[f"s3://data/t.parquet?endpoint_override=127.0.0.1:{n}"] = files, "data/t.parquet"
    stand_in = {**vars(fs), "FileSystem": types.SimpleNamespace(from_uri=servers.get)}
    monkeypatch.setattr(paths, "fs", types.SimpleNamespace(**stand_in))
    results = [tdf.read_parquet(url).collect().to_pydict() for url in servers]
    assert results == [{"n1": [1]}, {"n2": [2]}]


def random_table(draw):
    rows, distinct = draw.choice([1, 70, 900]), draw.choice([1, 3, 700])
    pools = {
        pa.int16(): [draw.randrange(-(2**15), 2**15) for _ in range(distinct)],
        pa.uint64(): [draw.getrandbits(64) for _ in range(distinct)],
        pa.float32(): [draw.random() for _ in range(distinct)],
        pa.decimal128(12, 2): [Decimal(draw.randrange(-999, 999)) for _ in range(distinct)],
        pa.string(): [
            draw.choice(["", "é", "abc"]) * draw.randrange(90) + str(n) for n in range(distinct)
        ],
        pa.binary(): [draw.randbytes(draw.randrange(99)) for _ in range(distinct)],
    }
    nulls = draw.choice([0, 0, 0.1, 1])
    columns = []
    for dtype, pool in pools.items():
        runs = [[None if draw.random() < nulls else draw.choice(pool)] for _ in range(rows)]
        values = [value for run in runs for value in run * draw.choice([1, 1, 1, 20])]
        columns.append(pa.array(values[:rows], dtype))
    is_nullable = bool(nulls) or draw.random() < 0.5
    return pa.table(columns, pa.schema(pa.field(str(t), t, is_nullable) for t in pools))


def random_file(draw, table):
    pq.write_table(
        table,
        sink := pa.BufferOutputStream(),
        compression=draw.choice(["snappy", "snappy", "none", "zstd", "gzip"]),
        data_page_version=draw.choice(["1.0", "2.0"]),
        use_dictionary=draw.random() < 0.8,
        dictionary_pagesize_limit=draw.choice([500, 1 << 20]),
        max_rows_per_page=draw.choice([37, 1000]),
        store_decimal_as_integer=True,
    )
    return sink.getvalue()


def test_pages_decode_to_what_was_written():
    draw = random.Random(0)
    for _ in range(60):
        table = random_table(draw)
        file = pa.BufferReader(random_file(draw, table))
        footer = footers.Footer(pq.read_metadata(file))
        some = pa.array(sorted(draw.sample(range(len(table)), min(3, len(table))))).to_numpy()
        for name in table.column_names:
            column, values = footer.flat_column(name), table[name].combine_chunks()
            for rows, expected in ((None, values), (some, values.take(some))):
                decoded = pages.decode(file, column, 0, len(table), rows)
                for encoded in (False, True):
                    result = decoded.take(slice(None) if rows is None else rows, encoded=encoded)
                    result.validate(full=True)
                    assert result.cast(values.type) == expected


def test_damaged_pages_are_declined_or_stay_within_bounds():
    draw, declined = random.Random(1), 0
    for _ in range(20):
        table = random_table(draw)
        data = random_file(draw, table)
        footer = footers.Footer(pq.read_metadata(pa.BufferReader(data)))
        for _ in range(10):
            damaged = bytearray(data)
            for place in draw.choices(range(len(data)), k=len(data) // 100):
                damaged[place] = draw.randrange(256)
            for column in map(footer.flat_column, table.column_names):
                decoded = pages.decode(pa.BufferReader(damaged), column, 0, len(table), None)
                declined += decoded is None
                assert decoded is None or len(decoded.take(slice(None), encoded=False)) == len(
                    table
                )
    assert declined


def test_a_damaged_page_is_an_error_that_names_its_file(path, tmp_path):
    (tmp_path / "bad.parquet").write_bytes(b"PAR1" + b"\xff" * 40 + path.read_bytes()[44:])
    with pytest.raises(FileError, match=r"cannot read .*bad\.parquet"):
        tdf.read_parquet(tmp_path / "bad.parquet").collect()
