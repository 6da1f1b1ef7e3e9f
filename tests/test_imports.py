"""A process imports only what it uses, and every name is there when it is needed."""

import ast
import pickle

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
