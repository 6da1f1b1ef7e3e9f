"""`turbine-compile --warm` fills a cache that other CPUs and users can read."""

import os
import platform
import stat

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from turbine.cli import main
from turbine.native import targets

pytestmark = pytest.mark.skipif(not targets.host_levels(), reason="this CPU is of no known level")

SCRIPT = """
import sys, turbine
from turbine import aggregates as agg, functions as fn
key = fn.regex_extract("s", r"(?P<k>\\d+)", "k").alias("k")
totals = turbine.Aggregator(agg.Sum(fn.col("n") * 2), key)
totals.update({"s": ["a1", "b1"], "n": [1, 2]})
print(totals.result().to_pylist(), sys.argv[1:], "numba" in sys.modules)
"""
COMMAND = "import sys, turbine.cli; turbine.cli.main(sys.argv[1:]); print('numba' in sys.modules)"


@pytest.fixture
def level():
    """Return this CPU's level, for which the fixed routines have been built."""
    return targets.host_levels()[0]


@pytest.fixture
def other_cpu(level):
    """Return the settings for another CPU of that level."""
    return {
        "NUMBA_CPU_NAME": "nehalem" if platform.machine() == "x86_64" else "cortex-a72",
        "NUMBA_CPU_FEATURES": ",".join(f"+{name}" for name in targets.level(level).features),
    }


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TURBINE_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache" / "kernels"


def test_a_script_then_needs_no_compiler_on_another_cpu(
    python, cache, tmp_path, level, other_cpu, capfd
):
    (script := tmp_path / "job.py").write_text(SCRIPT)
    assert main(["--warm", str(script), "--cpu", level, "--", "--rows", "2"]) == 0
    assert capfd.readouterr().out == "[{'k': '1', 'value': 6}] ['--rows', '2'] True\n"
    files = sorted(cache.iterdir())
    assert all(path.stat().st_mode & stat.S_IROTH for path in [cache, *files])
    assert cache.parent.stat().st_mode & stat.S_IXOTH
    cache.chmod(0o555)
    assert python(script, **other_cpu) == "[{'k': '1', 'value': 6}] [] False"
    assert sorted(cache.iterdir()) == files


@pytest.mark.parametrize("text", ["a * 3 - a AS b", "SELECT max(a + 1) AS b FROM t GROUP BY a"])
def test_expressions_are_warmed_from_a_schema(python, cache, tmp_path, level, other_cpu, text):
    assert main(["--warm", text, "--schema", "a:i64", "--cpu", level]) == 0
    data, result = tmp_path / "data.parquet", tmp_path / "result.parquet"
    pq.write_table(pa.table({"a": [1]}), data)
    assert python(COMMAND, text, "--input", data, "--output", result, **other_cpu) == "False"
    assert pq.read_table(result).to_pydict() == {"b": [2]}


def test_a_consumer_that_would_never_end_is_refused(cache, level, tmp_path, capfd):
    (script := tmp_path / "job.py").write_text(
        f"import turbine\napp = turbine.Turbine(directory={os.fspath(tmp_path)!r})\n"
        "app.subscribe('events')(lambda batch: None)\napp.run()"
    )
    assert main(["--warm", str(script), "--cpu", level]) == 1
    assert "needs a script that ends" in capfd.readouterr().err


def test_mistakes_are_named(cache, capfd):
    assert main(["--warm", "absent.py"]) == 1
    assert "there is no script absent.py" in capfd.readouterr().err
    with pytest.raises(SystemExit):
        main(["--warm", "job.py", "--cpu", "pentium"])
    assert "x86-64-v3" in capfd.readouterr().err
