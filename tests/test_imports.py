"""A process imports only what it uses, and every name is there when it is needed."""

import ast
import pickle

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import turbine
from tests.conftest import ROOT
from turbine import functions as fn

NEVER_AT_IMPORT = {"numba", "llvmlite", "pandas", "sqlglot", "re2", "confluent_kafka", "rich"}


@pytest.fixture
def imported(python):
    """Return a function that runs a script in a new process, and returns the modules it loaded."""

    def run(script, *args):
        printed = python(f"{script}\nimport sys; print(*sys.modules)", *args)
        return set(printed.splitlines()[-1].split())

    return run


def test_importing_the_package_loads_nothing(imported):
    modules = imported("import turbine")
    assert {name for name in modules if "turbine." in name} == {"turbine.forking"}
    assert not modules & {"numpy", "pyarrow"}


def test_importing_every_name_is_light(imported):
    assert not imported("from turbine import *; Turbine, dataframe.sql") & NEVER_AT_IMPORT


# These are left out even when the kernel cache is empty, and Numba has to be imported.
UNUSED_BY_KERNELS = {
    *("pandas", "pyarrow.compute", "pyarrow.dataset", "msgspec", "confluent_kafka", "rich"),
    *("turbine.streaming", "turbine.windowing", "turbine.notebook"),
    *("turbine.udfs.translation.translator", "turbine.functions.text.matchers"),
}
FIRST_RESULT = """
import sys, pyarrow as pa, turbine
from turbine import functions as fn
batch = pa.ipc.open_file(sys.argv[1]).get_batch(0)
program = turbine.compile(fn.col("a") * 2 + 1, where=fn.lower("s") == "bot")
assert program(batch).to_pylist() == [3.0]
"""
ROWS = pa.table({"a": [1.0, 2.0], "s": ["Bot", "x"]})


def test_a_first_result_imports_only_what_it_uses(imported, tmp_path):
    with pa.ipc.new_file(tmp_path / "rows", ROWS.schema) as file:
        file.write(ROWS)
    unused = {"sqlglot", "re2", "pyarrow.fs", "turbine.dataframe", "turbine.formats"}
    assert not imported(FIRST_RESULT, tmp_path / "rows") & (UNUSED_BY_KERNELS | unused)


COMMAND = "import turbine.cli; assert turbine.cli.main() == 0"


def test_the_command_imports_only_what_it_uses(imported, tmp_path):
    source, result = tmp_path / "rows.parquet", tmp_path / "result.parquet"
    pq.write_table(ROWS, source)
    query = "SELECT a * 2 + 1 AS b FROM t WHERE lower(s) = 'bot'"
    modules = imported(COMMAND, query, "--input", source, "--output", result)
    assert pq.read_table(result).to_pydict() == {"b": [3.0]}
    assert not modules & (UNUSED_BY_KERNELS | {"turbine.formats.csv", "turbine.formats.json"})


def test_the_command_leaves_pandas_to_a_users_code(python, tmp_path):
    (tmp_path / "rules.py").write_text("import pandas, turbine; rule = turbine.parse('a > 1')")
    assert "a" in python(COMMAND, "a", f"--where={tmp_path}/rules.py:rule", "--schema", "a:f64")


def test_type_checkers_see_the_names_that_programs_get():
    tree = ast.parse((ROOT / "turbine" / "__init__.py").read_text())
    declared = {}
    exec(ast.unparse(next(node for node in tree.body if isinstance(node, ast.If)).body), declared)
    del declared["__builtins__"]
    assert declared == {name: getattr(turbine, name) for name in turbine.__all__}
    assert set(declared) <= set(dir(turbine))


def test_submodules_are_attributes_and_other_names_are_errors(python):
    script = "import turbine; print(turbine.errors.__name__, hasattr(turbine, 'nothing'))"
    assert python(script) == "turbine.errors False"
    assert not hasattr(turbine, "a.b")


@pytest.mark.parametrize("expr", [fn.lower("s") == "a", turbine.parse("a // b")], ids=repr)
def test_an_expression_unpickles_in_a_process_that_has_imported_nothing(python, expr):
    script = f"import pickle; e = pickle.loads({pickle.dumps(expr)}); print(-e, e._repr_html_())"
    assert python(script) == f"{-expr} {expr._repr_html_()}"


FORK_WHILE_IMPORTING = """
import os, signal, sys, threading, time, turbine
has_begun = threading.Event()
class Delay:
    def find_spec(name, *_):
        if name == "turbine.errors":
            has_begun.set()
            time.sleep(0.2)
sys.meta_path.insert(0, Delay)
threading.Thread(target=lambda: turbine.Expr).start()
has_begun.wait()
if os.fork() == 0:
    signal.alarm(60)
    print(turbine.Expr.__name__, flush=True)
    os._exit(0)
os.wait()
"""


def test_a_fork_waits_for_an_import_in_another_thread(python):
    assert python(FORK_WHILE_IMPORTING) == "Expr"
