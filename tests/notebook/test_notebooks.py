"""Pictures, profiles and progress bars."""

import itertools
import os
import pty
import re
import subprocess
import sys
from xml.etree import ElementTree

import nbformat
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from nbclient import NotebookClient

import turbine
from tests.conftest import ROOT
from turbine import aggregates as agg
from turbine import dataframe as tdf
from turbine import functions as fn
from turbine.cli import main
from turbine.notebook.picture import COLOURS

HOSTILE = '</text><script>"&'
KINDS = {colour: kind for kind, colour in COLOURS.items()}


def page(shown):
    return ElementTree.fromstring(shown._repr_html_())


def boxes(shown):
    """The title, detail and kind of each. No two overlap."""
    picture = page(shown).find(".//svg")
    shapes, texts = picture.findall("rect"), [text.text for text in picture.findall("text")]
    places = sorted([float(shape.get(name)) for name in ("y", "x", "width")] for shape in shapes)
    assert all(a[0] < b[0] or a[1] + a[2] < b[1] for a, b in itertools.pairwise(places))
    return set(zip(texts[::2], texts[1::2], (KINDS[s.get("fill")] for s in shapes), strict=True))


def test_a_program_shows_each_parts_type_and_how_it_runs():
    @turbine.udf
    def twice(n: int) -> int:
        return 2 * n

    @turbine.udf
    def title(text: str) -> str:
        return text.title()

    program = turbine.compile(
        {"a": twice("n") + 1.5, "b": title(fn.trim("s")), "c": fn.split("s", ",")},
        where=fn.col("n") > 0,
        schema="n:i32,s:str",
    )
    assert boxes(program) == {
        ("n", "i32", "input"),
        ("s", "str", "input"),
        ("twice(_)", "i64", "fused"),
        ("_ + 1.5", "f64", "fused"),
        ("_ > 0", "bool", "fused"),
        ("trim(_)", "str", "fused"),
        ('split(_, ",")', "list[str]", "vectorised"),
        ("c", "list[str]", "output"),
        ("title(_)", "str", "Python"),
        ("a", "f64", "output"),
        ("b", "str", "output"),
        ("keep rows", "where", "output"),
    }
    text = "".join(page(program).itertext())
    assert "title runs in Python, because" in text
    assert "def kernel(" in text
    assert "guesses" not in text


def test_without_data_the_types_are_guessed_and_nothing_is_compiled():
    before = turbine.cache_info()
    expr = fn.when("p").then(fn.year("t") + fn.length("s")).otherwise(fn.col("x") * 2)
    inputs = {(name, dtype) for name, dtype, kind in boxes(expr) if kind == "input"}
    assert inputs == {("p", "bool"), ("t", "ts_ms"), ("s", "str"), ("x", "f64")}
    totals = turbine.Aggregator(agg.Sum("x"), key="k")
    assert {("k", "key", "output"), ("value", "Sum(_)", "output")} <= boxes(totals)
    assert turbine.cache_info()[:3] == before[:3]  # the rest may fall, as old code is freed
    program = turbine.compile(expr)
    assert "guesses" in program._repr_html_()
    with pytest.raises(turbine.ExpressionError, match="no data yet"):
        program.explain()
    assert (fn.lower("x") > 1)._repr_html_() is None
    assert sum(map(fn.col, map(str, range(500))))._repr_html_() is None


def test_users_text_stays_text():
    frame = tdf.from_arrow({HOSTILE: [HOSTILE]})
    for shown in ((fn.col(HOSTILE) == HOSTILE).alias(HOSTILE), frame):
        assert page(shown).find(".//script") is None
        assert HOSTILE in list(page(shown).itertext())


def cells(frame):
    return [[cell.text for cell in row] for row in page(frame).iter("tr")]


def test_a_frame_shows_its_first_rows_only_if_that_is_quick(tmp_path):
    numbers = tdf.from_arrow({"n": pa.array(range(2_000_000))})
    assert cells(numbers.with_column("half", fn.col("n") / 2))[:4] == [
        ["n", "half"],
        ["i64", "f64"],
        ["0", "0.0"],
        ["1", "0.5"],
    ]
    assert cells(numbers.agg(total=agg.Sum("n"))) == [["total"], ["i64"]]
    assert cells(numbers.limit(4).agg(total=agg.Sum("n"))) == [["total"], ["i64"], ["6"]]
    assert "division by zero" in numbers.select(x=1 // fn.col("n"))._repr_html_()
    endless = tdf.from_table_function(tdf.call_table_function("sequence", 1, 10**15))
    assert cells(endless)[2] == ["1"]
    assert len(cells(endless.agg(agg.Count()))) == 2

    calls = []
    noting = turbine.udf(lambda n: calls.append(n) or n, return_dtype="i64")
    assert cells(numbers.select(n=noting("n"))) == [["n"], ["i64"]]
    stream = tdf.from_stream(calls.append(n) or {"n": [n]} for n in range(3))
    assert "stream" in stream._repr_html_()
    assert calls == []

    (tmp_path / "a.csv").write_text("n\n1\n")
    assert cells(tdf.read_csv(tmp_path / "a.csv")) == [["n"], ["i64"], ["1"]]
    (tmp_path / "b.csv").write_text("n\n" + "1234567\n" * 2_200_000)
    assert cells(tdf.read_csv(tmp_path / "b.csv")) == [["n"]]


def test_a_profile_accounts_for_each_stage_and_all_the_time():
    @turbine.udf
    def title(text: str) -> str:
        return text.title()

    has_two = fn.length(fn.regex_replace("s", "[aeiou]+", "-")) > 1
    program = turbine.compile({"x": fn.col("n") * 3, "t": title("s")}, where=has_two)
    profile = program.profile(pa.record_batch({"n": range(100), "s": ["ab", "c"] * 50}))
    rows = {(s.title.split(" (")[0].split(",")[0], s.rows_in, s.rows_out) for s in profile.stages}
    assert rows >= {
        ("functions in Python", 100, 100),
        ("vector", 100, 100),
        ("fused kernel", 100, 50),
    }
    assert 0 < profile.compile_seconds + sum(s.seconds for s in profile.stages) < profile.seconds
    assert profile.compile_seconds > 0

    alone = turbine.compile(fn.col("n") + 1)
    alone(batch := pa.record_batch({"n": [1, 2]}))
    (kernel,) = alone.profile(batch).stages
    assert (kernel.rows_in, kernel.rows_out, alone.profile(batch).compile_seconds) == (2, 2, 0)


@pytest.mark.parametrize(
    "job", [["sum(n)", "--group-by", "k"], ["SELECT k, sum(n) FROM t GROUP BY k"]]
)
def test_a_profile_from_the_command_line(job, tmp_path, capfd):
    pq.write_table(pa.table({"k": [1, 2] * 600, "n": range(1200)}), tmp_path / "t.parquet")
    assert main([*job, "--input", str(tmp_path / "t.parquet"), "--run", "--profile"]) == 0
    rows, profile = capfd.readouterr()
    assert sorted(rows.splitlines()[1:]) == ["1,359400", "2,360000"]
    assert re.search(r"1,200 +1,200  read\n", profile)
    assert re.search(r"1,200 +2  fused kernel, updating the groups", profile)


LONG_JOB = """
import numpy, time, turbine.progress
from turbine import dataframe as tdf
turbine.progress.DELAY = 0
slowly = tdf.udf(lambda n: time.sleep(0.1) or n, return_dtype="i64", func_type="arrow")
done = tdf.from_arrow({"n": numpy.arange(3_000_000)}).select(n=slowly("n")).collect()
"""


def test_progress_shows_on_a_terminal_and_not_in_a_pipe():
    command = [sys.executable, "-c", LONG_JOB]
    piped = subprocess.run(command, capture_output=True, check=True, cwd=ROOT)
    assert piped.stdout + piped.stderr == b""
    screen, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    subprocess.run(command, stdout=terminal, stderr=terminal, check=True, cwd=ROOT, env=environment)
    assert b"of 3,000,000 rows" in os.read(screen, 1 << 16)
    os.close(screen), os.close(terminal)


def test_the_tour_runs_and_a_notebook_shows_progress(monkeypatch):
    monkeypatch.setenv(
        "PATH", os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    )
    tour = nbformat.read(ROOT / "examples" / "tour.ipynb", 4)
    tour.cells.append(nbformat.v4.new_code_cell(LONG_JOB))
    client, displayed = NotebookClient(tour, timeout=300), []
    update = client._update_display_id
    client._update_display_id = lambda id, msg: displayed.append(msg["content"]) or update(id, msg)
    client.execute()
    outputs = [output for cell in tour.cells for output in cell.get("outputs", ())]
    assert sum("<svg" in output.get("data", {}).get("text/html", "") for output in outputs) == 2
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert re.match(r"120 windows, ([\d,]+) bots; \1 were made", tour.cells[-2].outputs[0].text)
    assert "<progress" in str(displayed)
