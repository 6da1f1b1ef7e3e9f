"""Untyped expressions: their nodes, the `Expr` that users hold, and the catalog of functions."""

from turbine.expr.catalog import (
    Comparand,
    DTypeLike,
    Integer,
    Operand,
    OptionalInteger,
    OptionalText,
    Subject,
    Text,
    function,
)
from turbine.expr.wrapper import Expr

__all__ = [
    "Comparand",
    "DTypeLike",
    "Expr",
    "Integer",
    "Operand",
    "OptionalInteger",
    "OptionalText",
    "Subject",
    "Text",
    "function",
]
