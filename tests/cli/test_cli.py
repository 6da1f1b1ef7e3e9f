import gzip
import json
import os
import subprocess
import sys
from datetime import date
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

from turbine.cli import main

SALES = pa.table(
    {
        "item": ["Café, large", "tea", None],
        "price": [1234.5, 2.0, None],
        "count": [2, 30, 4],
        "day": [date(2024, 1, 31), date(2024, 2, 1), date(2024, 12, 2)],
    }
)
QUERY = ["upper(item) AS name", "price * count AS total", "month(day) AS m", "--run"]
ANSWER = 'name,total,m\n"CAFÉ, LARGE",2469.0,1\nTEA,60.0,2\n,,12\n'
CLEAN = """\
item,price,count,day
"Café, large",1234.5,2,2024-01-31
tea,2.0,30,2024-02-01
,,4,2024-12-02
"""
JSON_LINES = "".join(json.dumps(row, default=str) + "\n" for row in SALES.to_pylist())


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs the command in an empty folder. Gives what it printed, or its message if it `fails`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())

    def run(*args, fails=False):
        try:
            status = main(args)
        except SystemExit as stop:
            status = stop.code
        printed = capsys.readouterr()
        assert bool(status) == fails, printed.err
        return printed.err if fails else printed.out

    return run


def test_dumps(cli):
    command = ("price * (1 - discount)", "--schema", "price:f64,discount:f64")
    marks = {"plan": "fused kernel", "source": "def kernel", "llvm": "define ", "asm": ".globl"}

    def stages(*args):
        text = cli(*args)
        return [stage for stage, mark in marks.items() if mark in text]

    assert stages(*command) == ["plan"]
    assert (
        stages(*command, "--dump-ir") == stages("--dump-ir", *command) == ["plan", "source", "llvm"]
    )
    assert stages(*command, "--dump-ir=all") == list(marks)
    for stage in marks:
        assert (
            stages(*command, f"--dump-ir={stage}")
            == stages("--dump-ir", stage, *command)
            == [stage]
        )
    assert cli(*command, "--dump-ir=llvm", "--output", "kernel.ll") == ""
    assert "define " in Path("kernel.ll").read_text()


@pytest.mark.skipif(sys.platform == "win32", reason="uses a pseudo-terminal")
def test_a_terminal_gets_colour_and_a_table(tmp_path):
    pq.write_table(SALES, tmp_path / "sales.parquet")
    script = Path(sys.executable).with_name("turbine-compile")
    command = [script, "-count", "--input", tmp_path / "sales.parquet", "--dump-ir=source", "--run"]
    ours, theirs = os.openpty()
    subprocess.run(command, stdout=theirs, check=True, env=os.environ | {"NO_COLOR": ""})
    screen = os.read(ours, 1 << 16).decode()
    assert "\x1b[" in screen and "   -30\r\n" in screen and "(3 rows)" in screen
    assert b"\x1b[" not in subprocess.check_output(command)


def write_stream(table, path):
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table, max_chunksize=1)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.parquet", pq.write_table),
        ("a.arrow", pyarrow.feather.write_feather),
        ("stream.arrow", write_stream),
        ("A.CSV", pyarrow.csv.write_csv),
        ("a.jsonl", lambda _, path: Path(path).write_text(JSON_LINES)),
        ("a.csv.gz", lambda _, path: Path(path).write_bytes(gzip.compress(CLEAN.encode()))),
    ],
)
def test_reads_each_format(cli, name, write):
    write(SALES, name)
    assert cli(*QUERY, "--input", name) == ANSWER
    assert cli("count", "--where", "count > 99", "--input", name, "--run") == "count\n"


@pytest.mark.parametrize(
    "name", ["b.parquet", "b.arrow", "b.arrows", "b.csv", "b.tsv", "b.jsonl.gz"]
)
def test_writes_each_format(cli, name):
    pq.write_table(SALES, "a.parquet")
    cli(*SALES.column_names, "--input", "a.parquet", "--run", "--output", name)
    assert cli(*QUERY, "--input", name) == ANSWER


SEMICOLONS = """\
item;price;count;day
Café, large;1.234,5;2;31.01.2024
tea;2,0;30;01.02.2024
;;4;02.12.2024
"""


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n").strip(),
        CLEAN.replace("\n", "\n\n,,,\n"),
        "Sales report,,,\nExported,2025-01-01\n\n" + CLEAN,
        CLEAN.replace("item,price,count,day", " ITEM , Price ,count,Day"),
        CLEAN.replace("1234.5", '"1,234.5"').replace(",,4", ",N/A, 4 "),
        CLEAN.replace("2024-01-31", "1/31/2024")
        .replace("2024-02-01", "2/1/2024")
        .replace("2024-12-02", "12/2/2024"),
        CLEAN.replace("2024-01-31", "31 Jan 2024")
        .replace("2024-02-01", "1 FEB 2024")
        .replace("2024-12-02", "2 Dec 2024"),
        CLEAN + "Total,1236.50,36,\n",
        SEMICOLONS,
        SEMICOLONS.replace(";", "; ").replace("; ; 4", ";; 4"),
        "sep=;\n" + SEMICOLONS,
        SEMICOLONS.replace(";", "\t"),
    ],
)
def test_csv_as_people_save_it(cli, text):
    Path("a.csv").write_bytes(text.encode())
    assert cli(*QUERY, "--input", "a.csv") == ANSWER


def test_types_come_from_the_whole_file_and_lose_nothing(cli):
    Path("a.csv").write_text("n,zip,id\n" + "1,10001,1\n" * 200_000 + f"2.5,02134,{10**20 + 1}\n")
    assert cli("n", "zip", "id", "--where", "n > 1", "--input", "a.csv", "--run").endswith(
        f"\n2.5,02134,{10**20 + 1}\n"
    )
    Path("a.jsonl").write_text(
        '\ufeff{"n": 1, "junk": 1}\r\n\r\n{"junk": "x"}\r\n{"n": 2.5}', "utf-8"
    )
    assert cli("n", "--input", "a.jsonl", "--run") == 'n\n1.0\n""\n2.5\n'


def test_ambiguity_is_refused_until_settled(cli):
    Path("a.csv").write_bytes("día;n\n01/02/2024;1.234\n".encode("cp1252"))
    command = ("--input", "a.csv", "--run")
    assert "name its encoding" in cli("n", *command, fails=True)
    command += ("--encoding", "cp1252")
    assert "'1.234' in column 'n' could be 1.234 or 1234" in cli("n", *command, fails=True)
    assert cli("n", *command, "--decimal", ",") == "n\n1234\n"
    assert cli("n", *command, "--types", "n:str") == "n\n1.234\n"
    assert "could be 2024-02-01 or 2024-01-02" in cli("día", *command, fails=True)
    assert cli("month(parse_ts(día, '%d/%m/%Y')) AS m", *command) == "m\n2\n"


def test_declared_types_and_awkward_cells(cli):
    Path("a.csv").write_bytes(b'op,ms,n\n"a\rb",1000,0\n"",2000,0\nsum,4000,0\n')
    assert cli("op", "ms", "--input", "a.csv", "--types", "ms:ts_ms", "--run") == (
        'op,ms\n"a\rb",1970-01-01 00:00:01\n"",1970-01-01 00:00:02\nsum,1970-01-01 00:00:04\n'
    )
    Path("a.jsonl").write_text('{"a": 1, "d": "2024-01-01"}\n{"a": "x", "d": "None"}\n')
    assert (
        cli("a", "d", "--input", "a.jsonl", "--types", "a:str", "--run")
        == "a,d\n1,2024-01-01\nx,None\n"
    )


def test_python_objects(cli):
    Path("a.csv").write_text(CLEAN, "utf-8")
    Path("cli_rules.py").write_text(
        "import turbine\nfrom turbine.functions import col\n"
        "double = col('count') * 2\nboth = {'n': col('count'), 'double': double}\n"
        "program = turbine.compile(both, where=double > 4)\nfew = double < 10\nnumber = 3\n"
    )
    command = ("--input", "a.csv", "--run")
    assert cli("cli_rules.py:double", *command) == "double\n4\n60\n8\n"
    assert cli("cli_rules:program", "--where", "cli_rules:few", *command) == "n,double\n4,8\n"
    assert cli("cli_rules.py:both", "count::TEXT AS t", *command).startswith("n,double,t\n")
    assert "did you mean 'double'" in cli("cli_rules.py:doubel", *command, fails=True)
    assert "of type int" in cli("cli_rules.py:number", *command, fails=True)


def test_aggregates(cli):
    Path("a.csv").write_text(CLEAN, "utf-8")
    values = (
        "count(*) AS n",
        "sum(price) FILTER (WHERE count < 9) AS p",
        "count(DISTINCT item) AS d",
    )
    assert cli(*values, "--input", "a.csv", "--run") == "n,p,d\n3,1234.5,2\n"
    rows = cli(*values, "--group-by", "count > 2 AS many", "--input", "a.csv", "--run").splitlines()
    assert (rows[0], sorted(rows[1:])) == ("many,n,p,d", ["false,1,1234.5,1", "true,2,,1"])
    dump = cli("sum(a + b)", "--group-by", "k", "--schema", "k:str,a:f64,b:f64", "--dump-ir")
    assert all(mark in dump for mark in ("group by", "find_or_create_groups(", "fadd <"))
    Path("totals.py").write_text(
        "import turbine\nfrom turbine import aggregates as agg, functions as fn\n"
        "most = agg.Max('count')\nby_item = turbine.Aggregator(most, 'item', fn.col('count') > 9)\n"
    )
    assert cli("totals.py:most", "--input", "a.csv", "--run") == "most\n30\n"
    assert cli("totals.py:by_item", "--input", "a.csv", "--run") == "item,by_item\ntea,30\n"


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ("a+ --schema a:i8", "syntax error"),
        ("prise --schema price:i8", "did you mean 'price'"),
        ("a --schema a", "not name:dtype"),
        ("a --schema a:f65", "unknown dtype"),
        ("a+1 --schema a:str", "expected a number"),
        ("a", "--schema --input"),
        ("a --schema a:i8 --run", "--input"),
        ("a --schema a:i8 --dump-ir=mlir", "plan, source, llvm, asm"),
        ("missing.py:x --schema a:i8", "cannot load missing.py"),
        ("a --input missing.csv --run", "no file missing.csv"),
        ("a --input a.xlsx --run", "cannot tell the format"),
        ("a --input bad.parquet --run", "cannot read bad.parquet"),
        ("a --input bad.jsonl --run", "line 2"),
        ("a --input mixed.jsonl --run", "line 2: the field 'a' is \"x\", which does not fit i64"),
        ("a --input ragged.csv --run", "'1,2,3' has 3 fields"),
        ("a --input empty.csv --run", "no header"),
        ("b+1 --input a.csv --run", "text because it has '12 kg'"),
        ("year(a) --input days.csv --run", "expected a date or timestamp"),
        ("a sum(a) --schema a:i8", "--group-by"),
        ("sum(a)+a --schema a:i8", "must be inside an aggregate"),
        ("sum(6//a) --input a.csv --run", "row 2: division by zero"),
        ("a --input open.csv --run", "quote is left open"),
        ("price --input pairs.csv --run", "no column named 'price'"),
        ("n --input marks.csv --run --types n:f64 --decimal ,", "'1.5'"),
        ("n --input marks.csv --run --types m:f64", "not used"),
        ("a+1 --input long.csv --run", "text because it has '9007199254740993'"),
        ("b --input nested.jsonl --run --types b:i64", "'b' is 1.7, which does not fit i64"),
        ("a --input a.csv --run --output out.parquet.gz", "only CSV and JSON Lines"),
        ("a --input a.csv --run --encoding hex", "unknown encoding"),
        ("aa --input a.csv --run", "did you mean 'a'"),
        ("6//a --input a.csv --run --output out.csv", "row 2: division by zero"),
        ("a --input a.csv --run --output nowhere/out.csv", "cannot write"),
    ],
)
def test_a_mistake_gives_one_message(cli, args, words):
    files = {
        "a.csv": "a,b\n1,1\n2,2\n0,12 kg\n",
        "bad.parquet": "not parquet",
        "bad.jsonl": '{"a": 1}\n{"a": \n',
        "mixed.jsonl": '{"a": 1}\n{"a": "x"}\n',
        "ragged.csv": "a,b\n1,2\n1,2,3\n",
        "empty.csv": "",
        "open.csv": 'a,b\n1,"x\n2,y\n',
        "pairs.csv": "metric,value\nprice,5\ntax,1\n",
        "marks.csv": "n;k\n1.5;a\n2,25;b\n",
        "long.csv": "a\n9007199254740993\n1.5\n",
        "nested.jsonl": '{"a": {"x": 1.5}, "b": 1.7}\n{"a": {"x": true}}\n',
        "days.csv": "a\n45323\n",
    }
    for name, text in files.items():
        Path(name).write_text(text)
    message = cli(*args.split(), fails=True)
    assert words in message and message.count("error:") == 1
    assert sorted(os.listdir()) == sorted(files)
