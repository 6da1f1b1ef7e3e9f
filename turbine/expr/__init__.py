"""Untyped expressions: their nodes, the `Expr` that users hold, and the catalog of functions."""

from turbine.expr.catalog import Comparand, DTypeLike, Operand, Subject, function
from turbine.expr.wrapper import Expr

__all__ = ["Comparand", "DTypeLike", "Expr", "Operand", "Subject", "function"]
