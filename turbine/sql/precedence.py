"""Regroups the operators that sqlglot parses with another precedence than DuckDB's."""

from sqlglot import exp

from turbine.errors import ExpressionError

_ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.IntDiv, exp.Mod, exp.Pow)
_PREFIXES = (exp.Neg, exp.BitwiseNot)


def regrouped(tree: exp.Expr) -> exp.Expr:
    """Return a tree in which `~` takes all the arithmetic after it, so `~a + 1` is `~(a + 1)`."""
    if not (complements := list(tree.find_all(exp.BitwiseNot))):
        return tree
    holder = exp.Paren(this=tree)  # so that the root can be replaced like any other node
    for complement in complements:
        operand: exp.Expr = complement
        while isinstance(outer := operand.parent, _ARITHMETIC + _PREFIXES):
            if isinstance(outer, _ARITHMETIC) and outer.this is operand:
                outer.replace(operand)
                outer.set("this", complement.this)
                complement.set("this", outer)
            else:
                operand = outer
    root: exp.Expr = holder.this.pop()
    return root


def of_abs(node: exp.Abs) -> exp.Expression:
    """Return the operand of `@`, unless sqlglot has given it more than DuckDB would."""
    operand: exp.Expression = node.this
    if isinstance(operand, exp.Binary) and not isinstance(operand, (*_ARITHMETIC, exp.Dot)):
        raise ExpressionError("write abs(...) in place of @, to show how far it reaches")
    return operand
