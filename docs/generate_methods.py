"""Generates the stub that shows editors the methods of expressions. Run it with `make docs`."""

import ast
import functools
import inspect
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path

from turbine import functions as fn
from turbine.expr.methods import Methods

PAGE = Path(__file__).parents[1] / "turbine" / "expr" / "methods.pyi"
HEADER = "# `make docs` generates this file from the catalog of functions.\n"


@functools.cache
def syntax_of(module: str) -> list[ast.AST]:
    return list(ast.walk(ast.parse(inspect.getsource(sys.modules[module]))))


def as_method(name: str, module: str) -> ast.FunctionDef:
    """Return a function's declaration with `self` for its subject, and with no examples."""
    functions = (each for each in syntax_of(module) if isinstance(each, ast.FunctionDef))
    declared = next(each for each in functions if each.name == name)
    parameters = declared.args
    (parameters.posonlyargs or parameters.args)[:1] = [ast.arg("self")]
    parameters.defaults = [
        default if isinstance(default, ast.Constant | ast.UnaryOp) else ast.Constant(...)
        for default in parameters.defaults[len(parameters.defaults) == len(parameters.args) :]
    ]
    summary = " ".join(ast.get_docstring(declared).partition("\n\n")[0].split())
    declared.body, declared.decorator_list = [ast.Expr(ast.Constant(summary))], []
    return declared


def imports_for(method: ast.FunctionDef, module: str) -> Iterator[str]:
    """Yield an import for each name in a method's annotations that is not built in."""
    known = {name: f"from {module} import {name}" for name in vars(sys.modules[module])}
    for statement in syntax_of(module):
        if isinstance(statement, ast.Import | ast.ImportFrom):
            start = f"from {statement.module} " if isinstance(statement, ast.ImportFrom) else ""
            for each in statement.names:
                known[each.asname or each.name] = f"{start}import {ast.unparse(each)}"
    used = {node.id for node in ast.walk(method) if isinstance(node, ast.Name)}
    return (known[name] for name in used & known.keys())


def render() -> str:
    imports, methods = {}, ["__slots__ = ()"]
    for name in sorted(vars(Methods).keys() & fn.__all__):
        module = getattr(fn, name).__module__
        method = as_method(name, module)
        imports |= {line.split()[-1]: line for line in imports_for(method, module)}
        methods.append(ast.unparse(method))
    body = textwrap.indent("\n".join(methods), "    ")
    return "\n".join([HEADER, *sorted(imports.values()), "", "class Methods:", body, ""])


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
