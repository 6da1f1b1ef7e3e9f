"""Every function that has a subject is a method of it."""

import inspect

import turbine
from turbine import functions as fn
from turbine.expr.node import CATALOG


def test_methods_chain():
    x, s = fn.col("x"), fn.col("s")
    assert turbine.evaluate(x.abs().round(2), x=[-1.234, None]) == [1.23, None]
    assert turbine.evaluate(s.lower().is_in(["a"]), s=["A", "B"]) == [True, False]
    assert turbine.evaluate(s.coalesce("?").concat("!"), s=["A", None]) == ["A!", "?!"]
    assert turbine.evaluate(fn.when(x > 0).then(x).when(x < 0).then(0).if_null(9), x=[0]) == [9]


def test_only_functions_with_no_subject_are_left_out():
    for name in set(fn.__all__) & CATALOG.keys() - {"when"}:
        first = next(iter(inspect.signature(getattr(fn, name)).parameters.values()), None)
        has_subject = first is not None and "Expr" in repr(CATALOG[name].parameters[0].annotation)
        has_subject = has_subject and first.kind is not first.VAR_KEYWORD
        assert (getattr(fn.Expr, name, None) is getattr(fn, name)) == has_subject, name
