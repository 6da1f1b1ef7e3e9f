"""Expressions before they meet any data: nodes, their friendly wrapper, and the catalog."""

from turbine.expr.catalog import Comparand, Constants, DTypeLike, Operand, Subject, function
from turbine.expr.wrapper import Expr

__all__ = ["Comparand", "Constants", "DTypeLike", "Expr", "Operand", "Subject", "function"]
