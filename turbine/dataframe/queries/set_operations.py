"""Translates UNION, INTERSECT and EXCEPT, and the rows that VALUES lists."""

from typing import Any

import pyarrow as pa
from sqlglot import exp

from turbine import aggregates as agg
from turbine import functions as fn
from turbine.dataframe.frame import DataFrame, concat, from_arrow, one_row
from turbine.dataframe.queries.names import look_up, renamed
from turbine.dataframe.queries.scope import Environment, Scope
from turbine.errors import ExpressionError
from turbine.expr import Expr
from turbine.expr.node import LITERAL
from turbine.operators.pieces import spare_names
from turbine.relational.decorrelation import distinct
from turbine.relational.normalising import columns_named
from turbine.sql.syntax import require_only
from turbine.udfs.tables.call import call_table_function

PARTS = ("this", "expression", "distinct", "by_name")


def combine(tree: exp.SetOperation, environment: Environment) -> DataFrame:
    """Translate a set operation, leaving aside any WITH, ORDER BY and LIMIT that it has."""
    operands, first = [tree.expression], tree.this
    while isinstance(tree, exp.Union) and _continues(first, tree):  # a long chain is one step
        operands.append(first.expression)
        first = first.this
    frames = [environment.translate(each) for each in (first, *reversed(operands))]
    frames = _by_name(frames) if tree.args.get("by_name") else _by_position(frames, tree.key)
    names, is_distinct = frames[0].columns, tree.args.get("distinct")
    if isinstance(tree, exp.Union):
        rows = concat(frames)
        return DataFrame(distinct(rows.relation, columns_named(names))) if is_distinct else rows

    is_left, on_left, on_right, number = (
        n for n, _ in zip(spare_names(names), "....", strict=False)
    )
    both = concat([frame.with_column(is_left, frame is frames[0]) for frame in frames])
    counts = {on_left: agg.Count(where=is_left), on_right: agg.Count(where=~fn.col(is_left))}
    groups, left, right = both.group_by(*names).agg(**counts), fn.col(on_left), fn.col(on_right)
    if isinstance(tree, exp.Intersect):
        copies = fn.min2(left, right)
    else:
        copies = fn.when(right == 0).then(left) if is_distinct else left - right
    groups = groups.filter(copies > 0)
    if not is_distinct:
        repeats = call_table_function("sequence", fn.lit(1), copies)
        groups = groups.join_table_function(repeats.alias(f'"{number}"'))
    return groups.select(*names)


def _continues(inner: exp.Expression, outer: exp.Expression) -> bool:
    """Return whether an operand is a UNION of the same kind, with no clauses of its own."""
    options = [
        {k: v for k, v in each.args.items() if v and k in PARTS[2:]} for each in (inner, outer)
    ]
    is_plain = all(key in PARTS for key, value in inner.args.items() if value)
    return isinstance(inner, exp.Union) and is_plain and options[0] == options[1]


def _by_position(frames: list[DataFrame], operation: str) -> list[DataFrame]:
    names = frames[0].columns
    for count in (len(frame.columns) for frame in frames):
        if count != len(names):
            raise ExpressionError(
                f"one side of {operation.upper()} has {len(names)} columns, and another {count}"
            )
    return [renamed(frame, names) for frame in frames]


def _by_name(frames: list[DataFrame]) -> list[DataFrame]:
    """Give frames the same columns, which are null in a frame that lacks them."""
    names: dict[str, str] = {}
    for name in (name for frame in frames for name in frame.columns):
        names.setdefault(name.casefold(), name)

    def completed(frame: DataFrame) -> DataFrame:
        own = {name: fn.col(name) for name in frame.columns}
        return frame.select(**{name: look_up(name, own) for name in names.values()})

    return list(map(completed, frames))


def values(tree: exp.Values, environment: Environment) -> DataFrame:
    """Translate VALUES, whose columns are called col0, col1 and so on."""
    scope = Scope(environment)
    rows = [
        [scope.translate_without_aggregates(cell, "VALUES") for cell in _cells(row)]
        for row in tree.expressions
    ]
    if len({len(row) for row in rows}) > 1:
        raise ExpressionError("the rows of VALUES must all have the same number of columns")
    names = [f"col{number}" for number in range(len(rows[0]))]
    columns = list(map(_plain_column, zip(*rows, strict=True)))
    if all(each is not None for each in columns):
        return from_arrow(pa.table(columns, names))
    return concat(
        [
            scope.complete(one_row(), row).select(**dict(zip(names, row, strict=True)))
            for row in rows
        ]
    )


def _cells(row: exp.Expression) -> list[Any]:
    return require_only(row, ["expressions"]).expressions if isinstance(row, exp.Tuple) else [row]


def _plain_column(cells: tuple[Expr, ...]) -> pa.Array | None:
    """Make an array of constants that have one simple type, and decline any other cells."""
    if any(cell.node.function != LITERAL or cell.node.options["dtype"] for cell in cells):
        return None
    constants = [cell.node.options["value"] for cell in cells]
    given = [each for each in constants if each is not None]
    is_exact = all(type(each) is not int or abs(each) < 2**53 for each in given)
    are_numbers = all(isinstance(each, int | float) and type(each) is not bool for each in given)
    is_simple = {type(each) for each in given} in ({str}, {bool})
    return pa.array(constants) if is_simple or (are_numbers and is_exact) else None
